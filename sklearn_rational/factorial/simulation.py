"""Series drawn from a model."""

import numpy as np

from sklearn_rational._typing import BoolArray, FloatArray
from sklearn_rational.factorial import prior
from sklearn_rational.factorial.chains import Parameters
from sklearn_rational.factorial.emissions.sources import SourceModel, draw_variances


def simulate(
    parameters: Parameters, n_steps: int, rng: np.random.Generator
) -> tuple[FloatArray, BoolArray]:
    """Values and states of a window cut from the running process."""
    weights, baseline, noise, on_rate, stay_rate, _ = parameters
    states = prior.draw_window(on_rate, stay_rate, n_steps, rng)
    sources = states.astype(float)
    load = weights.T @ sources
    scale = np.sqrt(noise.width(load))
    return baseline[:, None] + load + scale * rng.standard_t(noise.dof, load.shape), states


def simulate_sources(
    model: SourceModel, n_steps: int, rng: np.random.Generator
) -> tuple[FloatArray, BoolArray]:
    """The same under the ICA likelihood."""
    states = prior.draw_window(model.on_rate, model.stay_rate, n_steps, rng)
    amplitudes = rng.normal(scale=np.sqrt(draw_variances(model.source_shape, states.shape, rng)))
    signal = model.baseline[:, None] + model.weights.T @ (states * amplitudes)
    return rng.normal(signal, np.sqrt(model.noise_variance)[:, None]), states

"""Series drawn from a model."""

import numpy as np

from sklearn_rational._typing import BoolArray, FloatArray
from sklearn_rational.factorial import prior
from sklearn_rational.factorial.chains import Parameters
from sklearn_rational.factorial.emissions.sources import draw_variances


def simulate(
    parameters: Parameters, n_steps: int, rng: np.random.Generator
) -> tuple[FloatArray, BoolArray]:
    """Values and states of a window cut from the running process."""
    weights, baseline, noise, on_rate, stay_rate, shape = parameters
    already_on = rng.random(len(weights)) < prior.stationary_share(on_rate, stay_rate)
    first = np.where(already_on, 0, rng.geometric(on_rate))
    states = prior.draw_paths(on_rate, stay_rate, first, n_steps, rng)
    sources = states.astype(float)
    if shape is not None:
        sources *= rng.normal(scale=np.sqrt(draw_variances(shape, states.shape, rng)))
    load = weights.T @ sources
    scale = np.sqrt(noise.width(load))
    return baseline[:, None] + load + scale * rng.standard_t(noise.dof, load.shape), states

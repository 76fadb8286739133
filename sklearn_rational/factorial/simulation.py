"""Series drawn from a model."""

import numpy as np
from scipy.signal import lfilter

from sklearn_rational._typing import BoolArray, FloatArray, IntArray
from sklearn_rational.factorial import prior
from sklearn_rational.factorial.emissions.model import RAREST, Groups, Model, gradual_transitions
from sklearn_rational.factorial.emissions.sources import SourceModel, draw_variances


def simulate(
    model: Model, is_binary: BoolArray, n_steps: int, rng: np.random.Generator
) -> tuple[FloatArray, BoolArray]:
    """The values and chains of a window cut from the running additive model, without spikes."""
    groups, background, n = model.groups, model.background, model.n_gaussian
    chains = groups.untied()
    states = _draw_levels(chains, n_steps, rng)
    regime, starts = _draw_regimes(model.regime_rates, n_steps, rng), np.arange(n_steps) == 0
    weights, lag = chains.weights[:, :n].T, background.lag[:, None]
    moves = np.diff(states, prepend=states[:, :1], axis=1)

    sizes = rng.normal(0, np.sqrt(chains.size_variance[:, None] * np.abs(moves)))
    shocks = rng.normal(0, np.sqrt(background.drift[regime].T)) + (1 - lag) * weights @ sizes
    level = draw_background(shocks, background.memory, background.spread, starts, rng)
    level += model.baseline[:n, None]
    floor = model.floor[:, None]
    level += 2 * np.maximum(floor - level, 0)

    load = weights @ states
    for d in np.flatnonzero(background.lag):
        load[d] = lfilter(1 - lag[d], [1, -lag[d, 0]], load[d], zi=lag[d] * load[d, 0])[0]
    unseen = rng.random(n_steps) * (rng.random(n_steps) < model.blur)
    load -= (1 - lag) * weights @ (moves * unseen)
    noise = background.noise[regime].T + (weights**2 * chains.chain_noise) @ (states - moves)
    gaussian = model.rotation.undo(rng.normal(level + load, np.sqrt(noise)))

    rates = model.baseline[n:, None] + chains.weights[:, n:].T @ states
    for rate, dispersion in zip(
        rates, np.broadcast_to(model.dispersion, len(is_binary))[n:], strict=True
    ):
        if dispersion:
            rate[:] = rng.gamma(rate / dispersion, dispersion)
    events = rng.poisson(rates)
    return np.vstack([gaussian, np.where(is_binary[n:, None], events > 0, events)]), states > 0


def draw_background(
    shocks: FloatArray,
    memory: FloatArray,
    spread: FloatArray,
    starts: BoolArray,
    rng: np.random.Generator,
) -> FloatArray:
    """b_t = memory · (b_(t-1), b_(t-2)) + shock_t, from a level of variance ``spread``."""
    level = shocks.copy()
    for d in np.flatnonzero(memory.any(axis=0)):
        a, b = memory[:, d]
        for piece in np.split(level[d], np.flatnonzero(starts)[1:]):
            before = rng.normal(0, np.sqrt(spread[d]))
            piece[:] = lfilter([1], [1, -a, -b], piece, zi=[(a + b) * before, b * before])[0]
    return level


def _draw_levels(chains: Groups, n_steps: int, rng: np.random.Generator) -> FloatArray:
    states = 1.0 * prior.draw_window(chains.on_rate, chains.stay_rate, n_steps, rng)
    for m in np.flatnonzero(chains.grades > 1):
        rates, shares = gradual_transitions(chains, int(m))
        path = _draw_markov(rates, rng.choice(len(shares), p=shares), n_steps, rng)
        states[m] = chains.levels[m, path] / chains.grades[m]
    for m in np.flatnonzero(chains.duration[:, 1]):  # these runs are log-normal, not geometric
        t = 0 if states[m, 0] else int(rng.geometric(chains.on_rate[m]))
        states[m] = False
        while t < n_steps:
            length = max(1, round(rng.lognormal(*chains.duration[m])))
            states[m, t : t + length] = True
            t += length + int(rng.geometric(chains.on_rate[m]))
    return states


def _draw_regimes(rates: FloatArray, n_steps: int, rng: np.random.Generator) -> IntArray:
    """The regimes' chain as it is seen when the spikes, its last state, are cut out."""
    after_spike = rates[-1, :-1] / rates[-1, :-1].sum()
    return _draw_markov(rates[:-1, :-1] + np.outer(rates[:-1, -1], after_spike), 0, n_steps, rng)


def _draw_markov(rates: FloatArray, z: int, n_steps: int, rng: np.random.Generator) -> IntArray:
    """A Markov chain that starts in state z, one stay at a time."""
    leaving = np.cumsum(rates * (1 - np.eye(len(rates))), axis=1)
    path, t = np.empty(n_steps, int), 0
    while t < n_steps:
        length = int(rng.geometric(np.clip(leaving[z, -1], RAREST, 1)))
        path[t : t + length] = z
        z, t = int(np.searchsorted(leaving[z], rng.random() * leaving[z, -1])), t + length
    return path


def simulate_sources(
    model: SourceModel, n_steps: int, rng: np.random.Generator
) -> tuple[FloatArray, BoolArray]:
    """The same under the ICA likelihood."""
    states = prior.draw_window(model.on_rate, model.stay_rate, n_steps, rng)
    amplitudes = rng.normal(scale=np.sqrt(draw_variances(model.source_shape, states.shape, rng)))
    signal = model.baseline[:, None] + model.weights.T @ (states * amplitudes)
    return rng.normal(signal, np.sqrt(model.noise_variance)[:, None]), states

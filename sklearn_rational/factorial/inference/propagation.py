"""Filtering and smoothing of the ICA model by expectation propagation (Minka 2001).

Within a step, each source's prior, which is zero or heavy-tailed, is stood in for by a Gaussian
*site*. Taking one site out leaves a Gaussian likelihood for that source, the *cavity*. The cavity
times the true prior is a one-dimensional problem, which gives the odds that the chain is on and the
mean square that the new site must match. Sites are centred on zero like the priors, which keeps the
updates stable with more sources than channels. Between steps each chain passes its own forward and
backward messages. A step therefore costs the cube of the number of chains, not 2 to its power. The
chains' probabilities and the likelihood are exact for one source, or for orthogonal ones.
"""

import math
from typing import NamedTuple

import numpy as np

from sklearn_rational._compile import inlined, kernel
from sklearn_rational._typing import BoolArray, FloatArray
from sklearn_rational.factorial import prior
from sklearn_rational.factorial.emissions.sources import (
    MEAN_VARIANCE,
    SourceModel,
    absorb,
    log_spike_odds,
    observe,
    step_ranges,
    variance_grid,
)
from sklearn_rational.factorial.inference.recursions import transition_matrices
from sklearn_rational.factorial.series import Readings, Tick, unwatched

SITE_UPDATES = 2  # of each source at each step
SMOOTHING_PASSES = 4
LARGEST_RATIO = 1e100


class Beliefs(NamedTuple):
    """What one forward pass finds."""

    on: FloatArray  # (chains, steps), P(on)
    ratios: FloatArray  # (chains, steps), p(step | on) / p(step | off)
    sources: FloatArray  # (chains, steps), E[amplitude], which is zero where a chain is off
    evidence: FloatArray  # (steps,), log p(step | the earlier ones), if no later ones were given
    odds: FloatArray  # (chains,), of being on at the last step


def filter_sources(
    series: Readings,
    model: SourceModel,
    odds: FloatArray | None = None,
    later: FloatArray | None = None,
    tick: Tick = unwatched,
) -> Beliefs:
    """Pass forwards, going on from ``odds`` unless the first step starts a series.

    ``later`` is p(later steps | on) / p(later steps | off). Without it the beliefs are causal.
    """
    (n_chains, n_channels), n_steps = model.weights.shape, len(series.starts)
    on, ratios, sources = np.empty((3, n_chains, n_steps))
    odds = np.ones(n_chains) if odds is None else np.array(odds, float)
    beliefs = Beliefs(on, ratios, sources, np.empty(n_steps), odds)
    centred = series.values - model.baseline[:, None]
    spike_odds = log_spike_odds(series, model.spike_rate)
    later = np.ones_like(on) if later is None else later
    grid, matrices = variance_grid(model.source_shape), _matrices(model)
    square, (pull, column, sites, prior_odds) = (n_chains, n_chains), np.empty((4, n_chains))
    for start, stop in step_ranges(model.weights, n_steps):
        tick()
        _forward(
            centred, series.starts, spike_odds, model.weights, model.noise_variance, grid, matrices,
            later, start, stop, np.zeros(n_channels, bool), np.zeros(square), np.empty(square),
            pull, column, sites, prior_odds, *beliefs,
        )  # fmt: skip
    beliefs.evidence[:] += np.log1p(-model.spike_rate)
    return beliefs


def smooth_sources(
    series: Readings, model: SourceModel, n_passes: int = SMOOTHING_PASSES, tick: Tick = unwatched
) -> Beliefs:
    """The beliefs given the whole series."""
    beliefs = filter_sources(series, model, tick=tick)
    for _ in range(n_passes):
        _backward(beliefs.ratios, series.starts, _matrices(model))
        beliefs = filter_sources(series, model, later=beliefs.ratios, tick=tick)
    return beliefs


def _matrices(model: SourceModel) -> FloatArray:
    """For a window cut from the running process, in which chains may already be on."""
    share = prior.stationary_share(model.on_rate, model.stay_rate)
    return transition_matrices(model.on_rate, model.stay_rate, share)


@inlined
def _predict(matrices: FloatArray, starts: bool, m: int, odds: float) -> float:
    """The odds that chain m is on, from its odds one step earlier."""
    kind = 1 if starts else 0
    on = matrices[kind, m, 0, 1] + odds * matrices[kind, m, 1, 1]
    return on / (matrices[kind, m, 0, 0] + odds * matrices[kind, m, 1, 0])


@inlined
def _tilt(grid: FloatArray, own: float, pull: float) -> tuple[float, float, float]:
    """Integrate exp(pull x - own x² / 2) over the amplitude x of a source that is on.

    Return the integral as exp(top) * total, and then E[x²].
    """
    top = pull * pull / (1 / grid[0, -1] + own) / 2
    total = square = 0.0
    for j in range(grid.shape[1]):
        shrink = 1 / (1 + grid[0, j] * own)
        variance = grid[0, j] * shrink
        weight = grid[1, j] * math.sqrt(shrink) * math.exp(variance * pull * pull / 2 - top)
        total += weight
        square += weight * variance * (1 + variance * pull * pull)
    return top, total, square / total


@inlined
def _matching_variance(own: float, pull: float, square: float) -> float:
    """The site under which E[x²] is ``square``; heavy tails can ask for an infinite one."""
    narrowed = 2 * square / (1 + math.sqrt(1 + 4 * pull * pull * square))
    return min(narrowed / max(1 - narrowed * own, 1e-14), MEAN_VARIANCE + square)


@kernel
def _forward(
    centred: FloatArray,
    starts: BoolArray,
    spike_odds: FloatArray,
    weights: FloatArray,
    noise_variance: FloatArray,
    grid: FloatArray,
    matrices: FloatArray,
    later: FloatArray,
    start: int,
    stop: int,
    seen: BoolArray,
    bare_gram: FloatArray,
    gram: FloatArray,
    pull: FloatArray,
    column: FloatArray,
    sites: FloatArray,
    prior_odds: FloatArray,
    on: FloatArray,
    ratios: FloatArray,
    sources: FloatArray,
    evidence: FloatArray,
    odds: FloatArray,
) -> None:
    n_chains, log_peak = len(weights), 0.0
    for t in range(start, stop):
        log_peak, fit = observe(
            centred, t, weights, noise_variance, seen, log_peak, bare_gram, pull
        )
        for m in range(n_chains):
            for j in range(n_chains):
                gram[m, j] = bare_gram[m, j]
        for m in range(n_chains):
            odds[m] = _predict(matrices, starts[t], m, odds[m])
            prior_odds[m] = odds[m] * later[m, t]
            sites[m] = MEAN_VARIANCE / (1 + 1 / prior_odds[m])
            fit += absorb(m, sites[m], gram, pull, column)

        for turn in range(SITE_UPDATES):
            for m in range(n_chains):
                left = max(1 - sites[m] * gram[m, m], 1e-14)  # takes the site out
                own = max(gram[m, m] / left, 1e-100)
                cavity = pull[m] / left
                top, total, square = _tilt(grid, own, cavity)
                if_off = math.exp(-top)
                ratios[m, t] = total / (if_off + total / LARGEST_RATIO)
                total *= prior_odds[m]
                on[m, t] = total / (if_off + total)
                variance = _matching_variance(own, cavity, on[m, t] * square)
                if turn == SITE_UPDATES - 1:  # the true prior's integral in place of the site's
                    widening = 1 + variance * own
                    fit += top - variance * cavity * cavity / widening / 2
                    fit += math.log((if_off + total) * math.sqrt(widening) / (1 + prior_odds[m]))
                fit += absorb(m, variance - sites[m], gram, pull, column)
                sites[m] = variance

        lesser = math.exp(-abs(fit - spike_odds[t]))
        evidence[t] = max(fit, spike_odds[t]) + math.log1p(lesser)
        share = (1 if fit > spike_odds[t] else lesser) / (1 + lesser)
        for m in range(n_chains):
            sources[m, t] = share * sites[m] * pull[m]
            # A spike says nothing of the chains.
            if_off = share * (1 + prior_odds[m]) / (1 + prior_odds[m] * ratios[m, t])
            ratios[m, t] = (if_off * ratios[m, t] + (1 - share)) / (if_off + (1 - share))
            odds[m] *= ratios[m, t]
            on[m, t] = 1 / (1 + 1 / (prior_odds[m] * ratios[m, t]))


@kernel
def _backward(ratios: FloatArray, starts: BoolArray, matrices: FloatArray) -> None:
    """Replace each step's own ratio by that of all the later steps."""
    for m in range(len(ratios)):
        later = 1.0
        for t in range(len(starts) - 1, -1, -1):
            both, ratios[m, t] = ratios[m, t] * later, later
            if_on = matrices[0, m, 1, 0] + matrices[0, m, 1, 1] * both
            later = (
                1.0 if starts[t] else if_on / (matrices[0, m, 0, 0] + matrices[0, m, 0, 1] * both)
            )

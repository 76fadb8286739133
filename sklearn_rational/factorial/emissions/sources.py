"""Gaussian sources integrated out of one step of the ICA likelihood.

A source's amplitude is Gaussian given its variance v, and v is gamma distributed with mean 2.
Shape 1 makes the amplitude Laplace(0, 1), and a smaller shape gives heavier tails. A chain that is
off has v = 0. With C the covariance of a step given the variances, all that is needed of the
sources is ``gram`` = W C⁻¹ W' and ``pull`` = W C⁻¹ (values - baseline). Both take in one source at
a time by a rank-one update.
"""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy.special import gammainc, logit

from sklearn_rational._compile import inlined, kernel
from sklearn_rational._storage import record
from sklearn_rational._typing import BoolArray, FloatArray
from sklearn_rational.factorial.series import Readings

MEAN_VARIANCE = 2.0
CHUNK_WORK = 20_000_000


@record("factorial_sources")
class SourceModel(NamedTuple):
    """A fitted ICA model, in standard units."""

    weights: FloatArray  # (chains, channels)
    baseline: FloatArray  # (channels,)
    noise_variance: FloatArray  # (channels,)
    on_rate: FloatArray  # (chains,)
    stay_rate: FloatArray  # (chains,)
    source_shape: float
    spike_rate: float  # the prior probability that a step is a spike


def log_spike_odds(readings: Readings, spike_rate: float) -> FloatArray:
    """log P(spike) p(step | spike) / P(no spike), with which an ordinary step competes."""
    return readings.log_spike + logit(spike_rate)


def draw_variances(shape: float, size: tuple[int, ...], rng: np.random.Generator) -> FloatArray:
    return rng.gamma(shape, MEAN_VARIANCE / shape, size) + 1e-30  # zero would mean off


def variance_grid(shape: float) -> FloatArray:
    """A quadrature of the variance's distribution: a row of values and one of probabilities."""
    edges = np.concatenate([[0], np.geomspace(1e-3, 24, 11), [np.inf]]) * shape**0.5
    mass = np.diff(gammainc(shape, edges))
    return np.array([MEAN_VARIANCE * np.diff(gammainc(shape + 1, edges)) / mass, mass])


def step_ranges(weights: FloatArray, n_steps: int) -> Iterator[tuple[int, int]]:
    """Ranges of steps that a kernel finishes in a fraction of a second."""
    size = max(1, CHUNK_WORK // (100 + len(weights) ** 3 + weights.size))
    return ((start, min(start + size, n_steps)) for start in range(0, n_steps, size))


def integrate(
    centred: FloatArray, weights: FloatArray, noise_variance: FloatArray, variances: FloatArray
) -> tuple[FloatArray, FloatArray]:
    """At each step: the log density, and each chain's ``pull``."""
    return _integrated(centred, weights, noise_variance, variances, -1)[:2]


def weigh_candidates(
    centred: FloatArray,
    weights: FloatArray,
    noise_variance: FloatArray,
    variances: FloatArray,
    m: int,
    candidates: FloatArray,
    spike_odds: FloatArray,
    uniforms: FloatArray,
) -> tuple[FloatArray, FloatArray]:
    """At each step: the log odds for chain m being on, and a draw among its candidates."""
    log_off, pulls, own = _integrated(centred, weights, noise_variance, variances, m)
    narrowed = candidates / (1 + candidates * own)
    log_on = narrowed * (pulls[m] ** 2 / 2)
    spike = spike_odds - log_off
    top = np.maximum(log_on.max(axis=0), spike)
    log_on -= top
    running = np.exp(np.maximum(log_on, -700, out=log_on), out=log_on)
    running *= np.sqrt(narrowed / candidates)
    running += np.exp(spike - top)
    for c in range(1, len(running)):  # much faster than cumsum across rows
        running[c] += running[c - 1]
    chosen = (running[:-1] < uniforms * running[-1]).sum(axis=0)
    log_odds = top + np.log(running[-1] / len(running)) - np.logaddexp(0, spike)
    return log_odds, candidates[chosen, np.arange(len(chosen))]


def _integrated(
    centred: FloatArray,
    weights: FloatArray,
    noise_variance: FloatArray,
    variances: FloatArray,
    skipped: int,
) -> tuple[FloatArray, FloatArray, FloatArray]:
    """With one chain held off: the log density, ``pull``, and that chain's entry of ``gram``."""
    n_chains, n_steps = variances.shape
    (log_density, own), pulls = np.empty((2, n_steps)), np.empty_like(variances)
    square = n_chains, n_chains
    for start, stop in step_ranges(weights, n_steps):
        _integrate(
            centred, weights, noise_variance, variances, skipped, start, stop,
            np.zeros(len(centred), bool), np.zeros(square), np.empty(square),
            np.empty(n_chains), np.empty(n_chains), log_density, pulls, own,
        )  # fmt: skip
    return log_density, pulls, own


@kernel
def _integrate(
    centred: FloatArray,
    weights: FloatArray,
    noise_variance: FloatArray,
    variances: FloatArray,
    skipped: int,
    start: int,
    stop: int,
    seen: BoolArray,
    bare_gram: FloatArray,
    gram: FloatArray,
    pull: FloatArray,
    column: FloatArray,
    log_density: FloatArray,
    pulls: FloatArray,
    own: FloatArray,
) -> None:
    log_peak = 0.0
    for t in range(start, stop):
        log_peak, fit = observe(
            centred, t, weights, noise_variance, seen, log_peak, bare_gram, pull
        )
        for m in range(len(pull)):
            for j in range(len(pull)):
                gram[m, j] = bare_gram[m, j]
        for m in range(len(pull)):
            if variances[m, t] > 0 and m != skipped:
                fit += absorb(m, variances[m, t], gram, pull, column)
        log_density[t] = fit
        own[t] = abs(gram[skipped, skipped]) if skipped >= 0 else 0.0
        for m in range(len(pull)):
            pulls[m, t] = pull[m]


@inlined
def observe(
    centred: FloatArray,
    t: int,
    weights: FloatArray,
    noise_variance: FloatArray,
    seen: BoolArray,
    log_peak: float,
    gram: FloatArray,
    pull: FloatArray,
) -> tuple[float, float]:
    """Set ``gram`` and ``pull`` for no sources; return the log peak and the log density.

    ``gram`` and ``log_peak`` belong to the channels in ``seen``, and change only when those do.
    """
    changed, misfit = False, 0.0
    for m in range(len(pull)):
        pull[m] = 0.0
    for d in range(len(seen)):
        value = centred[d, t]
        changed |= seen[d] != (value == value)
        seen[d] = value == value
        if seen[d]:
            misfit += value * value / noise_variance[d]
            for m in range(len(pull)):
                pull[m] += weights[m, d] * value / noise_variance[d]
    if changed:
        log_peak = 0.0
        for d in range(len(seen)):
            log_peak -= math.log(2 * math.pi * noise_variance[d]) / 2 if seen[d] else 0.0
        for m in range(len(pull)):
            for j in range(len(pull)):
                gram[m, j] = 0.0
                for d in range(len(seen)):
                    gram[m, j] += weights[m, d] * weights[j, d] / noise_variance[d] * seen[d]
    return log_peak, log_peak - misfit / 2


@inlined
def absorb(
    m: int, variance: float, gram: FloatArray, pull: FloatArray, column: FloatArray
) -> float:
    """Add ``variance`` to that of source m; return the change in the log density."""
    widening, own_pull = 1 + variance * abs(gram[m, m]), pull[m]
    for j in range(len(pull)):
        column[j] = gram[m, j]
    for j in range(len(pull)):
        share = column[j] * variance / widening
        pull[j] -= share * own_pull
        for i in range(len(pull)):
            gram[j, i] -= share * column[i]
    return (variance * own_pull * own_pull / widening - math.log(widening)) / 2

"""Gaussian sources integrated out of one step of the ICA likelihood.

A source's amplitude is Gaussian given its variance v, and v is gamma distributed with mean 2.
Shape 1 makes the amplitude Laplace(0, 1), and a smaller shape gives heavier tails. A chain that is
off has v = 0. With C the covariance of a step given the variances, all that is needed of the
sources is ``gram`` = W C⁻¹ W' and ``pull`` = W C⁻¹ (values - baseline). Both take in one source at
a time by a rank-one update.
"""

import math

import numpy as np
from scipy.special import gammainc

from sklearn_rational._compile import kernel, subroutine
from sklearn_rational._typing import BoolArray, FloatArray

MEAN_VARIANCE = 2.0
CHUNK_WORK = 20_000_000


def draw_variances(shape: float, size: tuple[int, ...], rng: np.random.Generator) -> FloatArray:
    return rng.gamma(shape, MEAN_VARIANCE / shape, size) + 1e-30  # zero would mean off


def variance_grid(shape: float) -> FloatArray:
    """A quadrature of the variance's distribution: a row of values and one of probabilities."""
    edges = np.concatenate([[0], np.geomspace(1e-3, 24, 11), [np.inf]]) * shape**0.5
    mass = np.diff(gammainc(shape, edges))
    return np.array([MEAN_VARIANCE * np.diff(gammainc(shape + 1, edges)) / mass, mass])


def integrate(
    centred: FloatArray, weights: FloatArray, noise_variance: FloatArray, variances: FloatArray
) -> tuple[FloatArray, FloatArray, FloatArray]:
    """At each step: the log density, and for each chain the diagonal of ``gram`` and ``pull``."""
    n_chains, n_steps = variances.shape
    log_density, own, pulls = np.empty(n_steps), np.empty_like(variances), np.empty_like(variances)
    size = max(1, CHUNK_WORK // (1 + n_chains**3 + n_chains * len(centred)))
    for start in range(0, n_steps, size):
        _integrate(
            centred, weights, noise_variance, variances, start, min(start + size, n_steps),
            np.zeros(len(centred), bool), np.zeros((n_chains, n_chains)),
            np.empty((n_chains, n_chains)), np.empty(n_chains), np.empty(n_chains),
            log_density, own, pulls,
        )  # fmt: skip
    return log_density, own, pulls


@kernel
def _integrate(
    centred: FloatArray,
    weights: FloatArray,
    noise_variance: FloatArray,
    variances: FloatArray,
    start: int,
    stop: int,
    seen: BoolArray,
    bare_gram: FloatArray,
    gram: FloatArray,
    pull: FloatArray,
    column: FloatArray,
    log_density: FloatArray,
    own: FloatArray,
    pulls: FloatArray,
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
            if variances[m, t] > 0:
                fit += absorb(m, variances[m, t], gram, pull, column)
        log_density[t] = fit
        for m in range(len(pull)):
            own[m, t], pulls[m, t] = gram[m, m], pull[m]


@subroutine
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


@subroutine
def absorb(
    m: int, variance: float, gram: FloatArray, pull: FloatArray, column: FloatArray
) -> float:
    """Switch source m on with this variance; return the change in the log density."""
    widening, own_pull = 1 + variance * abs(gram[m, m]), pull[m]
    for j in range(len(pull)):
        column[j] = gram[m, j]
    for j in range(len(pull)):
        share = column[j] * variance / widening
        pull[j] -= share * own_pull
        for i in range(len(pull)):
            gram[j, i] -= share * column[i]
    return (variance * own_pull * own_pull / widening - math.log(widening)) / 2


@subroutine
def log_gain(state: BoolArray, bare: FloatArray, work: FloatArray, grid: FloatArray) -> float:
    """About log p(step | these sources on) - log p(step | none on), the variances integrated out.

    The density under Gaussian sources is corrected for the true tails of each source in turn,
    which is exact for one source or for orthogonal ones. Sources that overlap share their
    corrections, lest one loud step count several times. ``bare`` holds ``gram`` over ``pull``.
    """
    n_chains = len(state)
    for m in range(n_chains + 1):
        for j in range(n_chains):
            work[m, j] = bare[m, j]
    pull, gain = work[n_chains], 0.0
    for m in range(n_chains):
        if state[m]:
            gain += absorb(m, MEAN_VARIANCE, work, pull, work[n_chains + 1])
    for m in range(n_chains):
        if state[m]:
            left = 1 - MEAN_VARIANCE * work[m, m]  # undoes this source's own update
            left = left if left > 1e-14 else 1e-14
            own, square = abs(work[m, m]) / left, (pull[m] / left) ** 2
            top = square / (1 / grid[0, -1] + own) / 2
            total = 0.0
            for j in range(grid.shape[1]):
                exponent = square / (1 / grid[0, j] + own) / 2 - top
                total += grid[1, j] * math.exp(exponent) / math.sqrt(1 + grid[0, j] * own)
            gaussian = square / (1 / MEAN_VARIANCE + own) / 2
            overlap = 0.0
            for j in range(n_chains):
                if state[j] and j != m:
                    overlap += work[m, j] ** 2 / (abs(work[m, m] * work[j, j]) + 1e-300)
            tails = top - gaussian + math.log(total * math.sqrt(1 + MEAN_VARIANCE * own))
            gain += tails / (1 + overlap)
    return gain

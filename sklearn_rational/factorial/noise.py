"""The noise of the additive model.

The load of a channel is the sum of the weights of the chains that are on. An ordinary cell is

    baseline + load + Student-t noise of squared scale (variance + load_noise * load²),

and now and then a whole step is a spike that has nothing to do with the chains.

The degrees of freedom are 2^(n + 1) - 1. A state's likelihood is then the product over channels
of (1 + error² / (dof * scale²)), inverted and squared n times, which needs no logarithm and
vectorises. At n = 26 the density is the Gaussian one to within rounding.
"""

import math
from typing import NamedTuple

import numpy as np
from scipy.special import poch

from sklearn_rational._compile import kernel
from sklearn_rational._typing import FloatArray, IntArray
from sklearn_rational.factorial.recursions import LEAST_LIKELIHOOD

GAUSSIAN = 26
TILE = 248  # steps; stays in the cache, and is no power of two so that rows do not collide in it
RESCALE_EVERY = 8  # channels


class Noise(NamedTuple):
    variance: FloatArray  # (channels,)
    load_noise: FloatArray  # (channels,)
    squarings: int

    @property
    def dof(self) -> float:
        return 2.0 ** (self.squarings + 1) - 1

    @property
    def log_peak(self) -> FloatArray:
        """The log density of an error of zero under no load."""
        return np.log(poch(self.dof / 2, 0.5) / np.sqrt(np.pi * self.dof * self.variance))


class Weighing(NamedTuple):
    """How well each step and cell is explained."""

    log_likelihood: float  # with each step's prior odds of being ordinary left out
    ordinary: FloatArray  # (steps,), P(no spike)
    precision: FloatArray  # (channels, steps), the expected one if no spike; 0 where missing


def weigh(
    values: FloatArray, odds: FloatArray, baseline: FloatArray, load: FloatArray, noise: Noise
) -> Weighing:
    """The log likelihood, and the weights that turn robust fitting into least squares."""
    precision, log_step = np.empty_like(values), np.zeros(len(odds))
    product, widths = np.ones((2, len(odds)))
    log_peak = noise.log_peak
    for first in range(0, len(values), RESCALE_EVERY):
        some = slice(first, first + RESCALE_EVERY)
        product[:] = widths[:] = 1
        _weigh(
            values[some], load[some], baseline[some], noise.variance[some], noise.load_noise[some],
            log_peak[some], noise.dof, precision[some], product, widths, log_step,
        )  # fmt: skip
        log_step -= (noise.dof + 1) / 2 * np.log(product)
        if noise.load_noise[some].any():
            log_step -= np.log(widths) / 2
    gap = log_step - odds
    lesser = 1 + np.exp(-np.minimum(np.abs(gap), 50))
    total = np.maximum(log_step, odds).sum() + np.log(lesser).sum()
    return Weighing(float(total), np.where(gap > 0, 1, lesser - 1) / lesser, precision)


@kernel
def _weigh(
    values: FloatArray,
    load: FloatArray,
    baseline: FloatArray,
    variance: FloatArray,
    load_noise: FloatArray,
    log_peak: FloatArray,
    dof: float,
    precision: FloatArray,
    product: FloatArray,
    widths: FloatArray,
    log_step: FloatArray,
) -> None:
    for d in range(len(values)):
        base, floor, growth, peak = baseline[d], variance[d], load_noise[d], log_peak[d]
        for t in range(len(product)):
            error = values[d, t] - base - load[d, t]
            width = floor + growth * load[d, t] * load[d, t]
            spread = dof * width + error * error
            seen = error == error
            precision[d, t] = (dof + 1) / spread if seen else 0.0
            product[t] *= spread / (dof * width) if seen else 1.0
            widths[t] *= width / floor if seen else 1.0
            log_step[t] += peak if seen else 0.0


def reestimate(
    values: FloatArray,
    baseline: FloatArray,
    load: FloatArray,
    noise: Noise,
    weighing: Weighing,
    prior_shape: float,
    prior_scale: float,
) -> Noise:
    """One fixed-point step towards the most probable variance and load noise."""
    sums = np.zeros((len(values), 4))
    variance, load_noise = noise.variance, noise.load_noise
    _sum_errors(values, load, baseline, variance, load_noise, *weighing[1:], sums)
    return noise._replace(
        variance=(variance**2 * sums[:, 0] + 2 * prior_scale)
        / (variance * sums[:, 1] + 2 * prior_shape),
        load_noise=np.minimum(load_noise * sums[:, 2] / (sums[:, 3] + 1e-300), 1.0),
    )


@kernel
def _sum_errors(
    values: FloatArray,
    load: FloatArray,
    baseline: FloatArray,
    variance: FloatArray,
    load_noise: FloatArray,
    ordinary: FloatArray,
    precision: FloatArray,
    sums: FloatArray,
) -> None:
    """Observed and expected squared error, plain and weighted by the squared load."""
    for d in range(len(values)):
        base, floor, growth = baseline[d], variance[d], load_noise[d]
        observed = expected = observed_loaded = expected_loaded = 0.0
        for t in range(len(ordinary)):
            error, squared_load = values[d, t] - base - load[d, t], load[d, t] * load[d, t]
            weight = ordinary[t] * precision[d, t]
            ratio = error * error / (floor + growth * squared_load) if error == error else 0.0
            observed += weight * ratio
            expected += weight
            observed_loaded += weight * ratio * squared_load
            expected_loaded += weight * squared_load
        sums[d, 0], sums[d, 1] = observed, expected
        sums[d, 2], sums[d, 3] = observed_loaded, expected_loaded


def block_likelihood(
    values: FloatArray,
    odds: FloatArray,
    baseline: FloatArray,
    load: FloatArray,
    noise: Noise,
    levels: FloatArray,
    current: IntArray,
    start: int,
    stop: int,
) -> FloatArray:
    """The relative likelihood of each joint state of a block, at steps ``start`` to ``stop``.

    ``levels`` (states, channels) is the block's load in each state, and ``current`` the state
    that ``load`` includes at each step.
    """
    likelihood = np.empty((len(levels), stop - start))
    others, gap, row, least, log_best = np.empty((5, TILE))
    _block_likelihood(
        values, odds, baseline, load, *noise, noise.log_peak, levels, current, start,
        np.empty((len(levels), TILE)), others, gap, row, least, log_best, likelihood,
    )  # fmt: skip
    return likelihood


@kernel
def _block_likelihood(
    values: FloatArray,
    odds: FloatArray,
    baseline: FloatArray,
    load: FloatArray,
    variance: FloatArray,
    load_noise: FloatArray,
    squarings: int,
    log_peak: FloatArray,
    levels: FloatArray,
    current: IntArray,
    start: int,
    cost: FloatArray,
    others: FloatArray,
    gap: FloatArray,
    row: FloatArray,
    least: FloatArray,
    log_best: FloatArray,
    likelihood: FloatArray,
) -> None:
    n_states, n_steps = likelihood.shape
    power = 1.0 * (1 << squarings)
    dof = 2 * power - 1
    smallest = math.exp(math.log(LEAST_LIKELIHOOD) / power)
    for tile in range(0, n_steps, TILE):
        n = np.uintp(TILE if tile + TILE < n_steps else n_steps - tile)
        first, first_out = np.uintp(start + tile), np.uintp(tile)
        for i in range(n):
            log_best[i] = 0.0
        for s in range(n_states):
            for i in range(n):
                cost[s, i] = 1.0
        for d in range(len(values)):
            base, floor, growth, peak = baseline[d], variance[d], load_noise[d], log_peak[d]
            for i in range(n):
                others[i] = levels[np.uintp(current[first + i]), d]
            for i in range(n):
                others[i] = load[d, first + i] - others[i]
                gap[i] = values[d, first + i] - base - others[i]
                log_best[i] += peak if gap[i] == gap[i] else 0.0
            for s in range(n_states):
                level = levels[s, d]
                if growth == 0:
                    for i in range(n):
                        z = (gap[i] - level) * (gap[i] - level) / (dof * floor)
                        cost[s, i] *= 1 + z if z == z else 1.0
                    continue
                for i in range(n):
                    width = floor + growth * (others[i] + level) * (others[i] + level)
                    z = (gap[i] - level) * (gap[i] - level) / (dof * width)
                    cost[s, i] *= 1 + z if z == z else 1.0
                    row[i] = width / floor if z == z else 1.0
                for _ in range(squarings + 1):  # the squarings turn this root into a square root
                    for i in range(n):
                        row[i] = math.sqrt(row[i])
                for i in range(n):
                    cost[s, i] *= row[i]
            if (d + 1) % RESCALE_EVERY == 0 or d + 1 == len(values):
                for i in range(n):
                    least[i] = cost[0, i]
                for s in range(n_states):
                    for i in range(n):
                        least[i] = cost[s, i] if cost[s, i] < least[i] else least[i]
                for s in range(n_states):
                    for i in range(n):
                        cost[s, i] /= least[i]
                for i in range(n):
                    log_best[i] -= power * math.log(least[i])
        for i in range(n):
            gap[i] = 1 / (1 + math.exp(log_best[i] - odds[first + i]))  # P(spike | best state)
        for s in range(n_states):
            for i in range(n):
                row[i] = 1 / cost[s, i] if cost[s, i] * smallest < 1 else smallest
            for _ in range(squarings):
                for i in range(n):
                    row[i] *= row[i]
            for i in range(n):
                likelihood[s, first_out + i] = gap[i] + (1 - gap[i]) * row[i]

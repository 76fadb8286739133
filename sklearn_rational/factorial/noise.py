"""The noise of the additive model.

The load of a channel is the sum of the weights of the chains that are on. An ordinary cell is

    baseline + load + Student-t noise of squared scale (variance + load_noise * load²),

and now and then a whole step is a spike that has nothing to do with the chains.

The degrees of freedom are 2^(n + 1) - 1. A state's likelihood is then the product over channels
of (1 + error² / (dof * scale²)), inverted and squared n times, which needs no logarithm and
vectorises. At n = 26 the density is the Gaussian one to within rounding.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from scipy.special import poch

from sklearn_rational._compile import inlined, kernel
from sklearn_rational._typing import FloatArray, IntArray
from sklearn_rational.factorial.inference.recursions import LEAST_LIKELIHOOD

GAUSSIAN = 26
TILE = 224  # steps; stays in the cache, and is no power of two so that rows do not collide in it
GROUP, RESCALE_EVERY = 4, 8  # channels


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

    def width(self, load: FloatArray) -> FloatArray:
        """The squared scale of each cell under this load, of shape (channels, steps)."""
        return self.variance[:, None] + self.load_noise[:, None] * load**2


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
    log_scale: FloatArray | None = None,
) -> FloatArray:
    """The relative likelihood of each joint state of a block, at steps ``start`` to ``stop``.

    ``levels`` (states, channels) is the block's load in each state, and ``current`` the state
    that ``load`` includes at each step. ``log_scale`` receives the log of what was divided out.
    """
    likelihood = np.empty((len(levels), stop - start))
    log_best = np.zeros(stop - start)
    least = np.empty((-(-len(values) // RESCALE_EVERY), stop - start))
    _block_costs(
        values, baseline, load, *noise, noise.log_peak, levels, current, start,
        np.empty((GROUP, TILE)), np.empty((len(levels), GROUP)), *np.empty((2, TILE)),
        likelihood, least, log_best,
    )  # fmt: skip
    log_best -= 2.0**noise.squarings * np.log(least, out=least).sum(axis=0)
    spike = 1 / (1 + np.exp(np.minimum(log_best - odds[start:stop], 600)))  # given the best state
    if log_scale is not None:
        np.logaddexp(log_best, odds[start:stop], out=log_scale)
    _costs_to_likelihood(noise.squarings, spike, likelihood)
    return likelihood


# With exact rounding, a step's likelihood does not depend on where in a batch it falls.
@kernel
def _block_costs(*arguments: Any) -> None:
    _exact_costs(*arguments)


@kernel
def _costs_to_likelihood(*arguments: Any) -> None:
    _exact_likelihood(*arguments)


@inlined
def _exact_costs(
    values: FloatArray,
    baseline: FloatArray,
    load: FloatArray,
    variance: FloatArray,
    load_noise: FloatArray,
    squarings: int,
    log_peak: FloatArray,
    levels: FloatArray,
    current: IntArray,
    start: int,
    gaps: FloatArray,
    shifts: FloatArray,
    others: FloatArray,
    row: FloatArray,
    cost: FloatArray,
    least: FloatArray,
    log_peaks: FloatArray,
) -> None:
    """Each state's product over the channels, with its ``least`` taken out every few channels."""
    (n_states, n_steps), n_channels = cost.shape, len(values)
    dof = 2.0 * (1 << squarings) - 1
    for tile in range(0, n_steps, TILE):
        n = np.uintp(TILE if tile + TILE < n_steps else n_steps - tile)
        first, out = np.uintp(start + tile), np.uintp(tile)
        for s in range(n_states):
            for i in range(n):
                cost[s, out + i] = 1.0
        n_waiting = 0  # channels in ``gaps``; a whole group is multiplied in at once
        for d in range(n_channels):
            base, floor, growth, peak = baseline[d], variance[d], load_noise[d], log_peak[d]
            unit = 1 / math.sqrt(dof * floor)
            for i in range(n):
                others[i] = levels[np.uintp(current[first + i]), d]
            for i in range(n):
                others[i] = load[d, first + i] - others[i]
                gaps[n_waiting, i] = (values[d, first + i] - base - others[i]) * unit
                log_peaks[out + i] += peak if values[d, first + i] == values[d, first + i] else 0.0
            for s in range(n_states):
                level = levels[s, d]
                shifts[s, n_waiting] = shift = level * unit
                if growth == 0:
                    continue
                for i in range(n):
                    width = 1 + growth / floor * (others[i] + level) * (others[i] + level)
                    z = (gaps[n_waiting, i] - shift) * (gaps[n_waiting, i] - shift) / width
                    cost[s, out + i] *= 1 + z if z == z else 1.0
                    row[i] = width if z == z else 1.0
                for _ in range(squarings + 1):  # the squarings turn this root into a square root
                    for i in range(n):
                        row[i] = math.sqrt(row[i])
                for i in range(n):
                    cost[s, out + i] *= row[i]
            n_waiting += growth == 0
            rescales = (d + 1) % RESCALE_EVERY == 0 or d + 1 == n_channels
            if n_waiting == GROUP or (rescales and n_waiting):
                for j in range(n_waiting, GROUP):
                    for i in range(n):
                        gaps[j, i] = math.nan
                for s in range(n_states):
                    four = shifts[s, 0], shifts[s, 1], shifts[s, 2], shifts[s, 3]
                    for i in range(n):
                        product = cost[s, out + i]
                        for j in range(GROUP):
                            term = 1 + (gaps[j, i] - four[j]) * (gaps[j, i] - four[j])
                            product *= term if term > 1 else 1.0  # 1 for a missing cell
                        cost[s, out + i] = product
                n_waiting = 0
            if rescales:
                for i in range(n):
                    row[i] = cost[0, out + i]
                for s in range(1, n_states):
                    for i in range(n):
                        row[i] = cost[s, out + i] if cost[s, out + i] < row[i] else row[i]
                for i in range(n):
                    least[d // RESCALE_EVERY, out + i], row[i] = row[i], 1 / row[i]
                for s in range(n_states):
                    for i in range(n):
                        cost[s, out + i] *= row[i]


@inlined
def _exact_likelihood(squarings: int, spike: FloatArray, cost: FloatArray) -> None:
    smallest = math.exp(math.log(LEAST_LIKELIHOOD) / (1 << squarings))
    for s in range(len(cost)):
        for t in range(len(spike)):
            cost[s, t] = 1 / cost[s, t] if cost[s, t] * smallest < 1 else smallest
        for _ in range(squarings // 2):
            for t in range(len(spike)):
                cost[s, t] = (cost[s, t] * cost[s, t]) * (cost[s, t] * cost[s, t])
        for t in range(len(spike)):
            ordinary = cost[s, t] * cost[s, t] if squarings % 2 else cost[s, t]
            cost[s, t] = spike[t] + (1 - spike[t]) * ordinary

"""Smooth changes of scale that make skewed columns normal, and leave separate groups apart.

A number x becomes ``(asinh((x - centre) / width) - shift) / scale``, which is linear near the
centre and logarithmic far from it. Normal scores would close the gaps between clusters.
"""

from typing import Any, NamedTuple

import numpy as np

from sklearn_rational._storage import record
from sklearn_rational._typing import BoolArray, FloatArray
from sklearn_rational.categorization.learning.knots import Knots

N_KNOTS = 64
LEVELS = (np.arange(N_KNOTS) + 0.5) / N_KNOTS
WIDTHS = 2.0 ** np.arange(-1, 3)  # tried, in interquartile ranges
STRAIGHT = 100.0  # the width of a column that is not bent, in ranges
LEAST_GAIN = 0.1  # nats a cell that bending must add to a normal fit
LEAST_GAIN_IN_GROUPS = 0.02  # and to the fit of a few normal groups
SLACK = 0.05  # nats a cell, within which the mildest bend is taken
LEAST_VALUES = 8  # distinct ones, to judge a column's shape
MOST_GROUPS, LEAST_GROUP = 4, 3  # normal groups that may explain a column, and knots in each
LEAST_NOISE = 1e-6  # of a column's variance, so that equal numbers have a finite density
ROUNDING_ERROR = 1e-10  # relative, of a sum of squares
MEMORY, MOST_FAR = 100, 0.1  # a column has moved if this share of its latest rows is far out
COLUMNS_A_CHUNK = 256


@record("bends")
class Bends(NamedTuple):
    """The change of scale of some columns. Each field has one number a column."""

    centre: FloatArray
    width: FloatArray
    shift: FloatArray
    scale: FloatArray
    step: FloatArray  # between neighbouring values, which rounding makes more than 0
    low: FloatArray  # the range, without far outliers
    high: FloatArray
    far_share: FloatArray  # of the latest rows

    @classmethod
    def of(cls, numbers: FloatArray, weights: FloatArray, *, straight: bool = False) -> "Bends":
        """The bends under which the columns look most normal, with mean 0 and variance 1."""
        firsts = range(0, max(numbers.shape[1], 1), COLUMNS_A_CHUNK)
        parts = [_fitted(numbers[:, j : j + COLUMNS_A_CHUNK], weights, straight) for j in firsts]
        return cls(*np.hstack(parts))

    def take(self, index: Any) -> "Bends":
        return Bends(*(part[index] for part in self))

    def bend(self, numbers: FloatArray) -> FloatArray:
        return (np.arcsinh((numbers - self.centre) / self.width) - self.shift) / self.scale

    def unbend(self, points: FloatArray) -> FloatArray:
        return self.centre + self.width * np.sinh(self.shift + self.scale * points)

    def slope(self, numbers: FloatArray) -> FloatArray:
        return 1 / (np.hypot(numbers - self.centre, self.width) * self.scale)

    def noise(self, numbers: FloatArray, points: FloatArray) -> FloatArray:
        """The variance at which a normal density gives one step the probability 1 at most."""
        rounding = (self.step * self.slope(numbers)) ** 2 / (2 * np.pi)
        return rounding + LEAST_NOISE + ROUNDING_ERROR * points**2

    def mean(self, means: FloatArray, variances: FloatArray) -> FloatArray:
        """The mean of one column's number, kept within its range, if its point is normal."""
        if self.width >= STRAIGHT / 2 * (self.high - self.low):
            return self.in_range(means)
        offsets = np.sqrt(3 * variances)  # Gauss-Hermite quadrature with three nodes
        sides = self.in_range(means - offsets) / 6 + self.in_range(means + offsets) / 6
        return sides + self.in_range(means) * (2 / 3)

    def in_range(self, points: FloatArray) -> FloatArray:
        """The numbers of these points, or the nearest within the range."""
        with np.errstate(over="ignore"):
            return self.unbend(points).clip(self.low, self.high)

    def fenced(self, numbers: FloatArray) -> FloatArray:
        """The numbers, with those that are over a range's width outside it brought that near."""
        margin = np.where(self.high > self.low, self.high - self.low, self.width)
        return numbers.clip(self.low - margin, self.high + margin)

    def is_far(self, numbers: FloatArray) -> BoolArray:
        return abs(self.fenced(numbers) - numbers) > 0

    def after(self, numbers: FloatArray, weights: FloatArray) -> "Bends":
        """With a range that takes in these rows, and their outliers too once those are common."""
        far, kept = self.is_far(numbers), np.exp(-len(numbers) / MEMORY)
        near, far_share = np.where(far, np.nan, numbers), kept * self.far_share
        low, high = (
            np.fmin(self.low, np.fmin.reduce(near)),
            np.fmax(self.high, np.fmax.reduce(near)),
        )
        for j in np.flatnonzero(far.any(axis=0)):
            far_share[j] += (1 - kept) * len(np.unique(numbers[far[:, j], j])) / len(numbers)
            if far_share[j] > MOST_FAR:
                ends = Knots.of(numbers[far[:, j], j, None], weights[far[:, j]], 2).values[0]
                low[j], high[j], far_share[j] = min(low[j], ends[0]), max(high[j], ends[1]), 0
        return self._replace(low=low, high=high, far_share=far_share)


def _fitted(numbers: FloatArray, weights: FloatArray, straight: bool) -> FloatArray:
    knots = Knots.of(numbers, weights, N_KNOTS)
    low, high, columns = knots.values[:, 0], knots.values[:, -1], np.arange(numbers.shape[1])
    unit = np.where(high > low, high - low, np.where(low != 0, abs(low), 1))
    # Each level takes the next knot towards the median, so that no lone extreme stands for a tail.
    lower = (knots.upto[:, None] < LEVELS[:, None]).sum(axis=2)
    upper = (knots.below[:, None] <= LEVELS[:, None]).sum(axis=2) - 1
    nearest = np.where(LEVELS < 1 / 2, lower, upper)
    quantiles = (knots.values[columns[:, None], nearest] - low[:, None]) / unit[:, None]
    step = _median_steps(numbers).clip(max=high - low)
    centre, width = np.full(len(low), 0.5), np.full(len(low), STRAIGHT)
    if not straight:
        judged = np.flatnonzero((np.diff(quantiles) > 0).sum(axis=1) >= LEAST_VALUES - 1)
        centre[judged], width[judged] = _best_bends(quantiles[judged], (step / unit)[judged])
    zeros = np.zeros_like(low)
    bends = Bends(low + centre * unit, width * unit, zeros, zeros + 1, step, low, high, zeros)
    points = bends.bend(bends.fenced(numbers))
    counted = ~(np.isnan(numbers) | bends.is_far(numbers))
    total = np.maximum(weights @ counted, np.finfo(float).tiny)
    shift = weights @ np.where(counted, points, 0) / total
    scale = np.sqrt(weights @ np.where(counted, points - shift, 0) ** 2 / total)
    return np.array(bends._replace(shift=shift, scale=np.where(high > low, scale, 1 / STRAIGHT)))


def _median_steps(numbers: FloatArray) -> FloatArray:
    steps = np.diff(np.sort(numbers, axis=0), axis=0, append=np.nan)
    steps = np.sort(np.where(steps > 0, steps, np.nan), axis=0)
    middle = np.maximum((steps > 0).sum(axis=0) - 1, 0) // 2
    return np.nan_to_num(steps[middle, np.arange(numbers.shape[1])])


def _best_bends(quantiles: FloatArray, steps: FloatArray) -> tuple[FloatArray, FloatArray]:
    """Each column's centre and width, from quantiles that lie between 0 and 1."""
    lower, median, upper = quantiles[:, [N_KNOTS // 4, N_KNOTS // 2, 3 * N_KNOTS // 4]].T
    spread = np.where(upper > lower, upper - lower, quantiles.std(axis=1))
    centres = np.column_stack([0 * median, median, 0 * median + 1]).repeat(len(WIDTHS), axis=1)
    widths = np.outer(spread, np.tile(WIDTHS, 3))
    offsets = quantiles[:, None] - centres[..., None]
    points, slopes = (
        np.arcsinh(offsets / widths[..., None]),
        1 / np.hypot(offsets, widths[..., None]),
    )
    losses = np.log(points.std(axis=2)) - np.log(slopes).mean(axis=2)
    good = losses <= losses.min(axis=1, keepdims=True) + SLACK
    best = np.arange(len(losses)), np.where(good, losses - np.log(widths), np.inf).argmin(axis=1)
    bent = losses[best] < np.log(quantiles.std(axis=1)) - LEAST_GAIN
    for j, k in zip(best[0][bent], best[1][bent], strict=True):
        # Separate groups look skewed or heavy-tailed too, and a bend would deform each.
        plain = _loss_in_groups(quantiles[j], np.ones(N_KNOTS), steps[j])
        bent[j] = (
            _loss_in_groups(points[j, k], slopes[j, k], steps[j]) < plain - LEAST_GAIN_IN_GROUPS
        )
    return np.where(bent, centres[best], 0.5), np.where(bent, widths[best], STRAIGHT)


def _loss_in_groups(points: FloatArray, slopes: FloatArray, step: float) -> float:
    """The mean log loss of sorted points when they are best cut into a few normal groups."""
    terms = np.array([np.ones_like(points), points, points**2, (step * slopes) ** 2])
    running = np.column_stack([np.zeros(len(terms)), terms.cumsum(axis=1)])
    n, sums, squares, noise = running[:, None] - running[:, :, None]
    size = np.maximum(n, 1)
    variances = abs(squares - sums**2 / size + noise) / size + ROUNDING_ERROR
    losses = np.where(n >= LEAST_GROUP, n * (np.log(variances) / 2 - np.log(size)), np.inf)
    best = losses[0]
    for _ in range(MOST_GROUPS - 1):
        best = np.minimum(best, (best[:, None] + losses).min(axis=0))
    return float(best[-1] - np.log(slopes).sum()) / len(points)

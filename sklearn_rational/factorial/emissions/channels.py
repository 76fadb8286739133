"""How each column of X is read: its units, its kind, and which of its cells are no measurement."""

from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from sklearn_rational._storage import record
from sklearn_rational._typing import BoolArray, FloatArray, IntArray
from sklearn_rational.factorial.emissions import rolling
from sklearn_rational.factorial.prior import FixedHyperparameters
from sklearn_rational.factorial.series import Priors, Readings, weight_variance

KINDS = ("gaussian", "poisson", "bernoulli")
GAUSSIAN, POISSON, BERNOULLI = range(3)
LARGEST_VALUE = 1e9  # in standard units; keeps products over channels finite

LARGEST_MEAN_COUNT = 20  # of those above zero; larger counts are as good as Gaussian
POISSON_DISPERSION = (0.6, 2.5)  # between neighbouring steps; 1 for Poisson counts at any rates
MOST_REPEATED_COUNTS = 0.5  # a Poisson count above zero repeats with a probability under 1 / e

LONGEST_HOLD = 60  # steps
HOLD_QUANTILE = 0.9  # of the runs of equal readings; longer ones are true repeats
FEWEST_HELD = 0.3  # the share of the steps
FEWEST_JUMP_SIZES = 12  # noise has many, and noise-free levels about one for each source
ON_BEAT = 0.95  # the share of the runs
FEWEST_RUNS, FEWEST_RUN_LENGTHS = 12, 3  # a square wave has only two lengths

FEWEST_SENTINELS = 5  # runs of the value, and as many again for each run of a value next to it
LARGEST_SENTINEL_SHARE = 0.25
LONGEST_DROPOUT = 1.5  # in runs of the other values; a level lasts longer
FAR_OUT = 10  # in ranges of the other values
ROUNDING = 1e-4  # relative; above that of float32

# For each column that needs one: its last value and that value's age, or the state of ``unroll``.
Tails = dict[int, FloatArray | None]


@record("factorial_channels")
class Channels(NamedTuple):
    """The map from the columns of X to the model's channels, and back.

    Constant columns and copies are left out, and the Gaussian channels come first.
    """

    centre: FloatArray  # (columns,), 0 for counts
    scale: FloatArray  # 1 for counts, and 0 for a constant column
    original: IntArray  # the first column that each is a copy of, or itself
    kind: IntArray  # a place in KINDS
    hold: IntArray  # for how many steps a reading may be repeated in place of a new one; usually 1
    sentinels: FloatArray  # (any number, columns), values that mark a gap; padded with NaN
    step: FloatArray  # to which the column is rounded, or 0
    window: IntArray  # of how many readings each value is the rolling mean; usually 1

    @property
    def order(self) -> IntArray:
        """The column of each channel."""
        used = np.flatnonzero((self.scale > 0) & (self.original == np.arange(len(self.scale))))
        return used[np.argsort(self.kind[used] != GAUSSIAN, kind="stable")]

    @property
    def is_binary(self) -> BoolArray:
        return self.kind[self.order] == BERNOULLI

    @property
    def gaussian(self) -> IntArray:
        """The column of each Gaussian channel."""
        return self.order[self.kind[self.order] == GAUSSIAN]

    @property
    def kind_names(self) -> np.ndarray:
        return np.array(KINDS, object)[self.kind]

    def priors(
        self,
        readings: Readings,
        given: FixedHyperparameters,
        positive: bool,
        robust: bool,
        source_shape: float | None,
    ) -> Priors:
        """Priors on the scale of the readings."""
        order = self.order
        zero = -self.centre[order] / self.scale[order]
        return Priors(
            given,
            weight_variance(readings),
            least_weight=0.0 if positive else -np.inf,
            least_baseline=zero if positive else np.full_like(zero, -np.inf),
            robust=robust,
            source_shape=source_shape,
            grain=self.step[order] / self.scale[order],
        )

    def read(
        self, X: FloatArray, starts: BoolArray, tails: Tails | None = None
    ) -> tuple[Readings, Tails]:
        """Turn (steps, columns) into readings, going on from the ``tails`` of the last batch."""
        order, n_gaussian, tails = self.order, len(self.gaussian), dict(tails or {})
        values = np.ascontiguousarray(self.without_sentinels(X).T[order])
        for row, d in zip(values, order.tolist(), strict=True):
            if self.hold[d] > 1:
                ages = _ages(row, starts, tails.get(d))
                tails[d] = np.array([row[-1], ages[-1]])
                row[ages % self.hold[d] > 0] = np.nan
            elif self.window[d] > 1:
                row[:], tails[d] = rolling.unroll(row, starts, self.window[d], tails.get(d))
        counts = values[n_gaussian:]
        if (counts < 0).any():
            raise ValueError(
                f"Column {order[n_gaussian + (counts < 0).any(axis=1).argmax()]} was fitted as "
                "counts, but has a negative value. Mark gaps with NaN, or set likelihood."
            )
        with np.errstate(over="ignore"):
            values -= self.centre[order, None]
            values /= self.scale[order, None]
        np.clip(values, -LARGEST_VALUE, np.where(self.is_binary, 1, LARGEST_VALUE)[:, None], values)
        return Readings.of(values, starts, n_gaussian, self.is_binary), tails

    def without_sentinels(self, X: FloatArray) -> FloatArray:
        for sentinel in self.sentinels:
            X = np.where(sentinel == X, np.nan, X)
        return X

    def log_jacobian(self, readings: Readings) -> float:
        """What turns the log density of the readings into that of the columns."""
        slopes = (rolling.gain(self.window) / np.where(self.scale, self.scale, 1))[self.order]
        return float(np.count_nonzero(~np.isnan(readings.values), axis=1) @ np.log(slopes))

    def restore(self, standard: FloatArray, power: int = 1) -> FloatArray:
        """Turn the last axis from channels into columns, and rescale it without the centre."""
        result = np.zeros((*standard.shape[:-1], len(self.scale)))
        result[..., self.order] = standard
        return result[..., self.original] * self.scale**power

    def expected(self, signal: FloatArray) -> FloatArray:
        """The mean reading at this level of each column; for a flag, the chance of any event."""
        flags = (self.kind == BERNOULLI) & (self.scale > 0)
        centre, scale, mean = self.centre[flags], self.scale[flags], signal.copy()
        mean[..., flags] = centre - scale * np.expm1((centre - signal[..., flags]) / scale)
        return mean


def measure_channels(
    X: FloatArray,
    starts: BoolArray,
    likelihood: str,
    robust: bool = True,
    names: Sequence[object] | None = None,
) -> Channels:
    """Decide how to read X, of shape (steps, columns). Unless ``robust``, every cell counts."""
    n_columns, clean = X.shape[1], np.array(X, order="F")
    kind, (hold, window) = np.full(n_columns, GAUSSIAN), np.ones((2, n_columns), int)
    sentinels: list[FloatArray] = [np.empty(0)] * n_columns
    step = np.zeros(n_columns)
    for d, column in enumerate(clean.T):
        levels, n_each = np.unique(column[~np.isnan(column)], return_counts=True)
        if robust and n_each.max(initial=0) > 1:
            runs = _runs(column, starts)
            hold[d] = 1 if likelihood == "ica" else max(_hold(*runs), _beat(runs[1]))
            sentinels[d] = _sentinels(*runs, hold[d])
            column[np.isin(column, sentinels[d])] = np.nan
            step[d] = _rounding_step(np.setdiff1d(levels, sentinels[d], assume_unique=True))
        step[d] = max(step[d], _dither_step(column))
        fresh = column[_ages(column, starts, None) % hold[d] == 0] if hold[d] > 1 else column
        kind[d] = _kind(fresh[~np.isnan(fresh)], likelihood, d if names is None else names[d])
        if robust and likelihood != "ica" and kind[d] == GAUSSIAN and hold[d] == 1:
            window[d] = rolling.rolling_window(column)
    centre, scale, original = _units(clean)
    # Counts keep their own units, and so their copies are measured in those.
    is_count = (kind[original] != GAUSSIAN) & (scale > 0)
    scale[is_count] /= scale[original[is_count]]
    centre[is_count] -= scale[is_count] * centre[original[is_count]]
    padded = np.full((max(map(len, sentinels)), n_columns), np.nan)
    for d, values in enumerate(sentinels):
        padded[: len(values), d] = values
    return Channels(centre, scale, original, kind[original], hold, padded, step, window)


def _units(X: FloatArray) -> tuple[FloatArray, FloatArray, IntArray]:
    """Centre on the median, and scale by a spread that a few spikes cannot move."""
    centre, scale = np.zeros((2, X.shape[1]))
    for d, channel in enumerate(X.T):
        seen = channel[~np.isnan(channel)]
        if len(seen):
            ordered, n = np.sort(seen), len(seen)
            centre[d] = (ordered[(n - 1) // 2] + ordered[n // 2]) / 2
            # Leaving out the centre itself gives a mostly idle channel the size of its activity.
            deviations = np.sort(np.abs(seen[seen != centre[d]] - centre[d]))
            scale[d] = deviations[3 * (len(deviations) - 1) // 4] if len(deviations) else 0
    return centre, scale, _originals(X, centre, scale)


def _originals(X: FloatArray, centre: FloatArray, scale: FloatArray) -> IntArray:
    """A channel that repeats another, in whatever units, would count the same noise twice."""
    original, probe = np.arange(len(scale)), np.random.default_rng(0).normal(size=len(X))

    def standard(d: int) -> FloatArray:
        with np.errstate(over="ignore"):  # fmin turns NaN into the upper bound
            return np.fmin(np.maximum((X[:, d] - centre[d]) / scale[d], -1e3), 1e3)

    places = sorted((standard(d) @ probe, d) for d in np.flatnonzero(scale > 0).tolist())
    for (first, a), (second, b) in pairwise(places):  # copies have nearly the same projection
        is_near = second - first < 1e-3 * np.sqrt(len(X)) + 1e-4 * abs(first)
        if is_near and np.allclose(standard(a), standard(b), atol=1e-4):
            copies = np.isin(original, original[[a, b]])
            original[copies] = original[copies].min()
    return original


def _kind(seen: FloatArray, likelihood: str, name: object) -> int:
    if likelihood in ("gaussian", "ica"):
        return GAUSSIAN
    is_wrong = (seen < 0) | (seen != np.floor(seen)) | ((seen > 1) & (likelihood == "bernoulli"))
    if likelihood != "auto":
        if is_wrong.any():
            wanted = "whole numbers from 0 up" if likelihood == "poisson" else "zeros and ones"
            raise ValueError(
                f"{likelihood=} needs {wanted}, but column {name!r} holds {seen[is_wrong][0]:g}. "
                'Use likelihood="auto", which reads each column by its own kind.'
            )
        return KINDS.index(likelihood)
    if is_wrong.any() or len(seen) < 2:
        return GAUSSIAN
    if seen.max() <= 1:
        return BERNOULLI
    # Given their sum, two Poisson counts of the same rate are binomial with p = 1/2.
    sums, changes = seen[1:] + seen[:-1], np.diff(seen)
    dispersion = np.mean(changes[sums > 0] ** 2 / sums[sums > 0])
    n_repeats = np.count_nonzero((sums > 0) & (changes == 0))
    is_poisson = (
        seen.sum() <= LARGEST_MEAN_COUNT * np.count_nonzero(seen)
        and POISSON_DISPERSION[0] < dispersion < POISSON_DISPERSION[1]
        and n_repeats < MOST_REPEATED_COUNTS * np.count_nonzero(seen)
    )
    return POISSON if is_poisson else GAUSSIAN


def _ages(column: FloatArray, starts: BoolArray, previous: FloatArray | None) -> IntArray:
    """For how many steps each value has been repeated."""
    value, age = (np.nan, 0) if previous is None else previous
    is_new, steps = starts | (column != np.append(value, column[:-1])), np.arange(len(column))
    return steps - np.maximum.accumulate(np.where(is_new, steps, -1 - int(age)))


def _runs(column: FloatArray, starts: BoolArray) -> tuple[FloatArray, IntArray]:
    """The value and the length of each run of equal readings."""
    firsts = np.flatnonzero(_ages(column, starts, None) == 0)
    is_seen = ~np.isnan(column[firsts])
    return column[firsts][is_seen], np.diff(firsts, append=len(column))[is_seen]


def _hold(values: FloatArray, lengths: IntArray) -> int:
    """How long a noisy reading is repeated. Rounding and noise-free levels repeat readings too."""
    hold = int(np.quantile(lengths, HOLD_QUANTILE, method="lower"))
    usual, jumps = lengths[lengths <= hold], np.abs(np.diff(values))
    n_repeats = usual.sum() - len(usual)
    if hold > LONGEST_HOLD or n_repeats < FEWEST_HELD * usual.sum() or not jumps.any():
        return 1
    sizes = np.unique(np.log(jumps[jumps > 0]) // ROUNDING, return_counts=True)[1]
    n_sizes = sizes.sum() ** 2 / (sizes**2).sum()
    # Rounded noise moves by one step about twice as often as it stays.
    return hold if n_sizes >= FEWEST_JUMP_SIZES and n_repeats > 2 * sizes[0] else 1


def _beat(lengths: IntArray) -> int:
    """The longest hold of which nearly every run is a multiple. Counts and flags repeat by chance,
    so only this shows that they are held."""
    lengths, n_each = np.unique(lengths[1:-1], return_counts=True)  # the outer runs are cut short
    if len(lengths) < FEWEST_RUN_LENGTHS or n_each.sum() < FEWEST_RUNS:
        return 1
    holds = np.arange(1, LONGEST_HOLD + 1)
    return int(holds[(lengths % holds[:, None] == 0) @ n_each >= ON_BEAT * n_each.sum()].max())


def _sentinels(values: FloatArray, lengths: IntArray, hold: int) -> FloatArray:
    """Values that recur exactly in a noisy channel, and are too brief or far out to be a level."""
    levels, which, n_runs = np.unique(values, return_inverse=True, return_counts=True)
    n_steps = np.bincount(which, lengths)
    # The neighbours of a value lie within a few of the usual gaps between values.
    reach = 3 * np.quantile(np.diff(levels), 0.5, method="lower") if len(levels) > 1 else 0
    crowd = np.zeros(len(levels))
    for shift in (1, 2):
        is_near = levels[shift:] - levels[:-shift] <= reach
        crowd[shift:] = np.maximum(crowd[shift:], is_near * n_runs[:-shift])
        crowd[:-shift] = np.maximum(crowd[:-shift], is_near * n_runs[shift:])
    is_atom = n_runs >= FEWEST_SENTINELS * (1 + crowd)
    is_atom &= n_steps < LARGEST_SENTINEL_SHARE * lengths.sum()
    # Sensors that mix precisions favour round values too, but a code is zero or an extreme.
    is_atom[2:-2] &= levels[2:-2] == 0
    others = lengths[~is_atom[which] & (values != 0)]
    if not (is_atom.any() and len(others) and np.median(others) <= hold):
        return np.empty(0)
    low, high = levels[~is_atom][[0, -1]]
    beyond = np.maximum(low - levels, levels - high)
    is_brief = n_steps <= LONGEST_DROPOUT * others.mean() * n_runs
    is_dropout = is_brief & ((levels == 0) | (beyond > high - low))
    is_impossible = (beyond > FAR_OUT * (high - low)) | (
        (levels < 0) & (low >= 0) & (beyond > reach)
    )
    return levels[is_atom & (is_dropout | is_impossible)]


def _rounding_step(levels: FloatArray) -> float:
    """The least gap between the distinct values, if nearly all gaps are multiples of it."""
    gaps = np.diff(levels)
    if len(gaps) < 2:
        return 0.0
    step = float(np.median(gaps[gaps < 1.5 * gaps.min()]))
    is_on_grid = np.abs(gaps / step - np.round(gaps / step)) < 0.05
    return step if np.mean(is_on_grid) > 0.9 and np.mean(gaps < 1.5 * step) > 0.1 else 0.0


def _dither_step(column: FloatArray) -> float:
    """The step of a rounding that later processing has blurred a little.

    Noise then shows as changes of one step that are taken back at once; a chain's are not.
    """
    changes = np.diff(column[~np.isnan(column)])
    sizes = np.abs(changes)
    if len(sizes) < 50 or changes[1:] @ changes[:-1] > -0.4 * (changes @ changes):
        return 0.0
    step = np.quantile(sizes, 0.9)
    if step == 0 or np.mean(np.abs(sizes / step - np.round(sizes / step)) < 0.08) < 0.9:
        return 0.0
    return float(step)

"""From the encoder's rows to the cells of the correlated model.

Binary and ordered columns get a score for each value, and numbers are bent. A *spike* is a number
that a column holds far more often than its neighbours, such as 0 in a column of debts. An added
discrete column says which spike a cell is, if any, and its number then counts as missing. So does
a number that lies far outside its column's range.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from sklearn_rational._storage import record
from sklearn_rational._typing import BoolArray, FloatArray, IntArray
from sklearn_rational.categorization.inference.conditioning import Cells
from sklearn_rational.categorization.learning.clustering.basis import Basis
from sklearn_rational.categorization.learning.clustering.bends import LEAST_NOISE, N_KNOTS, Bends
from sklearn_rational.categorization.learning.knots import Knots
from sklearn_rational.categorization.rows import MISSING, Rows
from sklearn_rational.categorization.tables.encoder import Encoder
from sklearn_rational.categorization.tables.features import DISCRETE, NUMERIC, ONE_HOT, Feature

MOST_CORRELATED = 100  # columns with a full covariance; a wider table goes through its factors
LEAST_COMMUNALITY, CHANCE_MARGIN = 0.03, 3  # of a wide table's column; and times that of noise
LEAST_DEVIANTS = 10  # rows without its commonest value, to show a wide table's correlations
MOST_SCORED_VALUES = 32
SCORE_NOISE = 0.005  # the variance added to a score, in squared steps between its column's values
FACTOR_NOISE = 1e-4
NEW = -1
OUTGROWN = 2  # times its range, to which a column has spread at once
NO_SPIKE = 0  # the code of any other number
SPIKE_SHARE, SPIKE_COUNT, SPIKE_EXCESS = 0.05, 10, 4  # the least; the last is over its neighbours
INNER_SPIKE_SHARE = 0.3  # a smaller heap inside the range is worth more as a number
LEAST_SPIKY_VALUES = 20  # with fewer, the rounding of numbers already gives each a probability
APART, MOST_APART = 10, 0.25  # a sentinel's least distance in ranges, and its largest share


@record("discrete_column")
class DiscreteColumn(NamedTuple):
    """A column of the codes, or the spikes of a column of the numbers. Arrays go by code."""

    slot: int  # among the codes, or -1
    number_slot: int  # whose spikes it tells apart, or -1
    levels: FloatArray  # the place on the column's line; NaN for a word, a sentinel or NO_SPIKE
    scores: FloatArray  # standardised; empty if the values have no order
    shares: FloatArray  # of the rows from which the coding was made


class Sources(NamedTuple):
    """For each part of a coding that the model sees, its place in the coding before, or NEW."""

    columns: IntArray
    values: IntArray
    points: IntArray


@record("coding")
@dataclass(frozen=True)
class Coding:
    """How each column enters the model. Points are the scores and then the bent numbers."""

    scored: list[DiscreteColumn]
    named: list[DiscreteColumn]
    number_slots: IntArray
    bends: Bends
    basis: Basis | None = None  # if there is one, the model sees the points' factors instead
    noise_a_step: float = 0.02  # as in the stored models that lack this field

    @classmethod
    def of(
        cls, encoder: Encoder, rows: Rows, weights: FloatArray, seed: int, straight: bool
    ) -> "Coding":
        """The coding that suits these rows. Numbers stay as they are if ``straight``."""
        columns = [
            discrete_column(f, _counts(f, rows, weights)) for f in discrete_features(encoder)
        ]
        slots = numeric_slots(encoder)
        numbers = rows.numbers[:, slots]
        if _room(columns, slots) < 0:
            rare = [(1 - c.shares.max()) * weights.sum() < LEAST_DEVIANTS for c in columns]
            columns = [
                unscored(c) if is_rare else c for c, is_rare in zip(columns, rare, strict=True)
            ]
        room = _room(columns, slots)
        if room >= 0 and not straight:
            spiky = _take_spikes(numbers, slots, weights)
            columns += spiky if len(spiky) <= room else [unscored(c) for c in spiky]
        coding = cls.sorting(columns, slots, Bends.of(numbers, weights, straight=straight))
        if room >= 0:
            return coding
        basis = Basis.of(coding.points(rows)[1], weights, seed)
        # A discrete column that shares nothing with the others has no use for a score.
        by_chance = CHANCE_MARGIN * basis.loadings.shape[1] / len(weights)
        kept = basis.variances < 1 - LEAST_COMMUNALITY - by_chance
        kept[len(coding.scored) :] = True
        pairs = zip(coding.scored, kept, strict=False)
        columns = [column if keeps else unscored(column) for column, keeps in pairs]
        coding = cls.sorting(columns + coding.named, slots, coding.bends)
        if kept.sum() <= MOST_CORRELATED:
            return coding
        return replace(coding, basis=Basis(basis.loadings[kept], basis.variances[kept]))

    @classmethod
    def sorting(cls, columns: list[DiscreteColumn], slots: IntArray, bends: Bends) -> "Coding":
        scored, named = ([c for c in columns if bool(len(c.scores)) is x] for x in (True, False))
        return cls(scored, named, slots, bends, None, SCORE_NOISE)

    def widened(
        self, encoder: Encoder, rows: Rows, weights: FloatArray
    ) -> tuple["Coding", "Sources | None"]:
        """The coding for the encoder as it is now; if that has changed, where its parts were."""
        coding = replace(self, bends=self.bends.after(self.numbers(rows), weights))
        features = {f.slot: f for f in discrete_features(encoder)}
        slots = np.setdiff1d(numeric_slots(encoder), self.number_slots)
        known = {c.slot: len(c.levels) for c in self.columns if c.slot >= 0}
        if known == {slot: f.n_values for slot, f in features.items()} and not len(slots):
            return coding, None
        kept = [j for j, c in enumerate(self.columns) if c.slot < 0 or c.slot in features]
        columns = [_grown(self.columns[j], features.get(self.columns[j].slot)) for j in kept]
        new = [f for slot, f in features.items() if slot not in known]
        columns += [unscored(discrete_column(f, _counts(f, rows, weights))) for f in new]
        b, bends = len(self.scored), [coding.bends]
        points = [*(j for j in kept if j < b), *range(b, b + len(self.number_slots))]
        scored = {
            encoder.discrete[c.slot].column: j for j, c in enumerate(self.scored) if c.slot > 0
        }
        for slot in slots:
            # A column that has turned numeric keeps the scale of its scores, and so their moments.
            points.append(j := scored.get(encoder.numeric[slot].column, NEW))
            numbers = rows.numbers[:, slot, None]
            was = (
                (numbers, weights)
                if j == NEW
                else (self.scored[j].levels[:, None], self.scored[j].shares)
            )
            bends.append(Bends.of(*was, straight=j != NEW).after(numbers, weights))
        coding = self.sorting(
            columns, np.append(self.number_slots, slots), Bends(*np.hstack(bends))
        )
        if self.basis is not None:
            loadings = np.pad(self.basis.loadings, ((0, 1), (0, 0)))[points]
            basis = Basis(loadings, np.append(self.basis.variances, 1)[points])
            coding, points = replace(coding, basis=basis), list(range(self.n_correlated))
        skipped = coding.n_unmodelled
        sources = np.array([*kept, *[NEW] * len(new)], np.intp)[skipped:]
        values = np.full(coding.starts[-1] - coding.starts[skipped], NEW)
        for j, source in enumerate(kept[skipped:], skipped):
            old, start = self.values_of(source), coding.values_of(j).start
            values[start : start + old.stop - old.start] = range(old.start, old.stop)
        sources[sources != NEW] -= self.n_unmodelled
        return coding, Sources(sources, values, np.array(points, np.intp))

    def outgrows(self, earlier: "Coding") -> bool:
        """Whether it has columns that ``earlier`` has not, or a much wider range."""
        if self.column_of_slot != earlier.column_of_slot or len(self.number_slots) > len(
            earlier.number_slots
        ):
            return True
        now, before = (bends.high - bends.low for bends in (self.bends, earlier.bends))
        return bool((now > OUTGROWN * before).any())

    def values_of(self, j: int) -> slice:
        """The place of column ``j``'s values among those that the model counts."""
        first = self.starts[self.n_unmodelled]
        return slice(self.starts[j] - first, self.starts[j + 1] - first)

    @cached_property
    def columns(self) -> list[DiscreteColumn]:
        return self.scored + self.named

    @property
    def n_unmodelled(self) -> int:
        """How many of ``columns`` the model sees only through the factors."""
        return 0 if self.basis is None else len(self.scored)

    @property
    def n_correlated(self) -> int:
        n_points = len(self.scored) + len(self.number_slots)
        return n_points if self.basis is None else self.basis.loadings.shape[1]

    @cached_property
    def column_of_slot(self) -> dict[int, int]:
        return {c.slot: j for j, c in enumerate(self.columns) if c.slot >= 0}

    @cached_property
    def column_of_spikes(self) -> dict[int, int]:
        return {c.number_slot: j for j, c in enumerate(self.columns) if c.number_slot >= 0}

    @cached_property
    def number_of_slot(self) -> dict[int, int]:
        return {slot: j for j, slot in enumerate(self.number_slots.tolist())}

    @cached_property
    def starts(self) -> IntArray:
        """Of each of ``columns`` among all the values."""
        return np.cumsum([0, *(len(c.levels) for c in self.columns)])

    @cached_property
    def scores(self) -> FloatArray:
        return np.concatenate([np.empty(0), *(c.scores for c in self.scored)])

    @cached_property
    def is_mark(self) -> BoolArray:
        """For each of ``scores``, whether its value is a word or a sentinel among levels."""
        marks = (np.isnan(c.levels) & (c.slot >= 0) for c in self.scored)
        return np.concatenate([np.empty(0, bool), *marks])

    @cached_property
    def score_noise(self) -> FloatArray:
        steps = [np.ptp(c.scores) / (len(c.scores) - 1) for c in self.scored]
        return self.noise_a_step * np.square(steps)

    @cached_property
    def _slots(self) -> IntArray:
        return np.array([c.slot for c in self.columns], np.intp)

    def numbers(self, rows: Rows) -> FloatArray:
        """A copy of the rows' numbers, with NaN at a spike."""
        numbers = rows.numbers.take(self.number_slots, axis=1)
        for slot, j in self.column_of_spikes.items():
            cells = numbers[:, self.number_of_slot[slot]]
            cells[(cells[:, None] == self.columns[j].levels).any(axis=1)] = np.nan
        return numbers

    def points(self, rows: Rows, *, fence: bool = False) -> tuple[IntArray, FloatArray, FloatArray]:
        """Each cell's place among the values, the points, and the numbers that were bent.

        A far number counts as missing, or with ``fence`` as the nearest that is not far.
        """
        codes = rows.codes.take(self._slots, axis=1)
        for slot, j in self.column_of_spikes.items():
            cells = rows.numbers[:, slot]
            spikes = (cells[:, None] == self.columns[j].levels).argmax(axis=1)
            codes[:, j] = np.where(cells == cells, spikes, MISSING)
        codes += (codes != MISSING) * self.starts[:-1].astype(np.int32)
        numbers = self.bends.fenced(raw := self.numbers(rows))
        if not fence:
            numbers[numbers != raw] = np.nan
        scores = np.append(self.scores, np.nan)[codes[:, : len(self.scored)]]
        return codes, np.hstack([scores, self.bends.bend(numbers)]), numbers

    def cells(self, rows: Rows, weights: FloatArray, *, fence: bool = False) -> Cells:
        values, points, numbers = self.points(rows, fence=fence)
        b = len(self.scored)
        noise = np.empty((len(points), self.n_correlated))
        if self.basis is None:
            noise[:, :b], noise[:, b:] = self.score_noise, self.bends.noise(numbers, points[:, b:])
        else:
            values = np.maximum(values[:, b:] - int(self.starts[b]), MISSING)
            points, noise[:] = self.basis.factors(points).points, FACTOR_NOISE
        noise[np.isnan(points)] = LEAST_NOISE  # or a heavy row's gaps would lose all variance
        values, points = np.ascontiguousarray(values), np.ascontiguousarray(points)
        return Cells(values, points, noise, np.array(weights, float))

    def log_jacobian(self, rows: Rows) -> FloatArray:
        """What turns the log density of each row's fenced cells into that of the row."""
        raw = self.numbers(rows)
        numbers = self.bends.fenced(raw)
        slopes = self.bends.slope(numbers)
        # Beyond the fence the density falls off as a Cauchy's does.
        result = np.nansum(np.log(slopes) - 2 * np.log1p(abs(raw - numbers) * slopes), axis=1)
        if self.basis is None:
            return result
        values, points, _ = self.points(rows, fence=True)
        factors = self.basis.factors(points).points
        result += self.basis.log_density(points) + np.nansum(_normal_loss(factors), axis=1)
        shares = np.concatenate([np.empty(0), *(c.shares for c in self.scored)])
        by_value = np.append(np.log(shares) + _normal_loss(self.scores), 0)
        return result + by_value[values[:, : len(self.scored)]].sum(axis=1)


def _room(columns: list[DiscreteColumn], slots: IntArray) -> int:
    return MOST_CORRELATED - len(slots) - sum(len(column.scores) > 0 for column in columns)


def _normal_loss(points: FloatArray) -> FloatArray:
    return (points**2 + np.log(2 * np.pi)) / 2


def discrete_features(encoder: Encoder) -> list[Feature]:
    kinds = (DISCRETE, ONE_HOT, NUMERIC)
    return [f for f in encoder.features if f.slot >= 0 and f.codes and f.kind in kinds]


def numeric_slots(encoder: Encoder) -> IntArray:
    return np.array([f.number_slot for f in encoder.features if f.kind == NUMERIC], np.intp)


def _counts(feature: Feature, rows: Rows, weights: FloatArray) -> FloatArray:
    return (
        np.bincount(rows.codes[:, feature.slot] - MISSING, weights, feature.n_values + 1)[1:] * 1.0
    )


def _standardised(levels: FloatArray, shares: FloatArray) -> FloatArray:
    """The scores of the levels. A value that has no level gets the mean."""
    placed = levels == levels
    levels = levels / abs(levels[placed]).max()
    scores = np.where(placed, levels - np.average(levels[placed], weights=shares[placed]), 0)
    return scores / np.sqrt(shares @ scores**2)


def _without_sentinels(levels: FloatArray, shares: FloatArray) -> FloatArray:
    """NaN for a few rare levels that stand far apart, such as 99 among ratings."""
    placed = np.sort(levels[levels == levels])
    cut = np.diff(placed).argmax() + 1
    for near in (placed[:cut], placed[cut:]):
        apart = (levels < near[0]) | (levels > near[-1])
        far = len(near) > 1 and placed[cut] - placed[cut - 1] > APART * np.ptp(near)
        if far and shares @ apart < MOST_APART:
            return np.where(apart, np.nan, levels)
    return levels


def discrete_column(feature: Feature, counts: FloatArray) -> DiscreteColumn:
    shares, levels = (counts + 1) / (counts + 1).sum(), np.full(len(counts), np.nan)
    if feature.kind != NUMERIC and len(counts) == 2:
        ranked = feature.kind == DISCRETE and abs(feature.levels[1] - feature.levels[0]) > 0
        levels = feature.levels if ranked else np.arange(2.0)
    elif feature.is_ordered and len(counts) <= MOST_SCORED_VALUES:
        levels = feature.levels
    if len(set(levels[levels == levels].tolist())) < 2:
        return DiscreteColumn(feature.slot, -1, levels, np.empty(0), shares)
    levels = _without_sentinels(levels, shares) if len(levels) > 2 else levels
    return DiscreteColumn(feature.slot, -1, levels, _standardised(levels, shares), shares)


def spike_column(
    slot: int, spikes: FloatArray, counts: FloatArray, middle: float
) -> DiscreteColumn:
    """The spikes are scored in their order, with the other numbers at ``middle``."""
    shares, ranks = (counts + 1) / (counts + 1).sum(), np.append(middle, spikes).argsort().argsort()
    return DiscreteColumn(
        -1, slot, np.append(np.nan, spikes), _standardised(ranks.astype(float), shares), shares
    )


def unscored(column: DiscreteColumn) -> DiscreteColumn:
    return column._replace(scores=np.empty(0))


def _take_spikes(numbers: FloatArray, slots: IntArray, weights: FloatArray) -> list[DiscreteColumn]:
    """Find the spikes of ``numbers``, and overwrite them with NaN."""
    knots, columns = Knots.of(numbers, weights, N_KNOTS), []
    for j in np.flatnonzero(knots.sizes > LEAST_SPIKY_VALUES):
        cells, shares = numbers[:, j], (knots.upto[j] - knots.below[j])[: knots.sizes[j]]
        n_cells, beside = weights @ (cells == cells), np.pad(shares, 1)
        least = SPIKE_EXCESS * np.maximum(beside[:-2], beside[2:])
        least[1:-1] = least[1:-1].clip(INNER_SPIKE_SHARE)
        found = np.flatnonzero(shares >= least.clip(max(SPIKE_SHARE, SPIKE_COUNT / n_cells)))
        if len(found):
            spikes = knots.values[j, found]
            cells[np.isin(cells, spikes)] = np.nan
            counts = n_cells * np.append(1 - shares[found].sum(), shares[found])
            columns.append(spike_column(int(slots[j]), spikes, counts, float(np.nanmedian(cells))))
    return columns


def _grown(column: DiscreteColumn, feature: Feature | None) -> DiscreteColumn:
    """With the feature's new values. A new level extends the scores' line; a name gets the mean."""
    n_old = len(column.levels)
    if feature is None or feature.n_values == n_old:
        return column
    levels, scores = (
        np.append(column.levels, np.full(feature.n_values - n_old, np.nan)),
        column.scores,
    )
    if len(scores):
        placed = np.flatnonzero(levels == levels)
        low, high = placed[levels[placed].argsort()[[0, -1]]]
        width = levels[high] - levels[low]
        if feature.is_ordered and np.array_equal(levels[placed], feature.levels[placed]):
            near = abs(feature.levels[n_old:] - levels[low]) <= APART * width
            levels[n_old:] = np.where(near, feature.levels[n_old:], np.nan)
        line = scores[low] + (levels[n_old:] - levels[low]) / width * (scores[high] - scores[low])
        scores = np.append(scores, np.nan_to_num(line))
    shares = np.append(column.shares, np.full(len(levels) - n_old, column.shares.min()))
    return column._replace(levels=levels, scores=scores, shares=shares / shares.sum())

"""Turn tables into ``Rows``, learning their values as they arrive.

An ``Encoder`` never changes: learning returns a new one, so a refused call loses nothing. Codes and
columns are only ever appended, so earlier counts keep their meaning.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from sklearn_rational._compile import kernel
from sklearn_rational._storage import record
from sklearn_rational._typing import BoolArray, FloatArray, IntArray
from sklearn_rational.categorization.rows import MISSING, Rows
from sklearn_rational.categorization.tables.features import (
    DISCRETE,
    EMPTY,
    FEW_ROWS,
    NUMERIC,
    ONE_HOT,
    Feature,
    looks_numeric,
    spells_measurements,
)
from sklearn_rational.categorization.tables.one_hot import HEAD, block_map, decode_blocks
from sklearn_rational.categorization.tables.reading import Table, Text, as_floats, is_number

LABEL = 0  # the label's column in the codes; it stays missing in a model without one
SMALL = 64  # whole numbers below this are looked up directly, which covers most coded tables
SMALL_NUMBERS = frozenset(range(SMALL))
CELLS_A_CHUNK = 2**15
ROWS_A_CHUNK = 2**13  # whose codes stay in the cache while one column after another is written
FARTHEST = 1e100  # in scaled units; squares of it can still be summed


@kernel
def _look_up(
    cells: FloatArray, lookup: IntArray, slots: IntArray, codes: IntArray, seen: BoolArray
) -> None:
    """Code small whole numbers and note which occur; ``seen[j, SMALL]`` stands for any other."""
    for i in range(cells.shape[0]):
        for j in range(cells.shape[1]):
            cell = cells[i, j]
            if cell == cell:
                value = np.uint64(np.int64(cell) if 0 <= cell < SMALL else SMALL)
                value = value if value == cell else np.uint64(SMALL)
                seen[j, value] = True
                if slots[j] >= 0:
                    codes[i, np.uint64(slots[j])] = lookup[j, value]


def text_lookup(feature: Feature, text: Text) -> IntArray:
    """The code for each of the text's positions; a value that is not known is missing."""
    return np.array([*map(feature.code, text.values), MISSING], np.int32)


@record("numeric_scales")
@dataclass(frozen=True)
class Scales:
    """For each numeric column: its encoding ``x / unit - centre``, and what was seen, encoded."""

    unit: FloatArray
    centre: FloatArray
    count: FloatArray
    total: FloatArray
    low: FloatArray
    high: FloatArray

    def encode(self, raw: FloatArray) -> FloatArray:
        with np.errstate(over="ignore"):
            encoded = np.divide(raw, self.unit, order="C")
        encoded -= self.centre
        return encoded.clip(-FARTHEST, FARTHEST, out=encoded)

    def decode(self, encoded: FloatArray, slot: int) -> FloatArray:
        return (encoded + self.centre[slot]) * self.unit[slot]

    def after(self, raw: FloatArray) -> "Scales":
        """Take in more rows, perhaps wider ones. A column's first values fix its encoding."""
        grow = np.zeros(raw.shape[1] - len(self.unit))
        unit, centre, count, total, low, high = (np.append(a, grow) for a in vars(self).values())
        present, extremes = raw == raw, np.array([np.fmin.reduce(raw), np.fmax.reduce(raw)])
        first, n, largest = count == 0, present.sum(axis=0), np.abs(extremes).max(axis=0)
        unit = np.where(first, np.where(largest > 0, largest, 1), unit)
        scaled = replace(self, unit=unit, centre=np.zeros_like(unit)).encode(raw)
        sums = scaled.sum(axis=0, where=present)
        if first.any():
            # A median keeps the other values' digits where a mean would follow an outlier.
            head = np.sort(scaled[:HEAD], axis=0)
            median = head[(head == head).sum(axis=0) // 2, np.arange(len(unit))]
            centre = np.where(first, np.nan_to_num(np.fmax(median, extremes[0] / unit)), centre)
        lowest, highest = replace(self, unit=unit, centre=centre).encode(extremes)
        # The centre, 0, is always within the range.
        low, high = np.fmin(low, lowest), np.fmax(high, highest)
        return Scales(unit, centre, count + n, total + sums - n * centre, low, high)


@record("encoder")
@dataclass(frozen=True)
class Encoder:
    """The features of a table and its label."""

    names: list[str]  # of the input's columns
    features: list[Feature]
    label: Feature
    scales: Scales
    retired: list[Feature]  # the columns of the codes that features left when they turned numeric
    revises: bool  # whether a provisional type may change

    @classmethod
    def declared(
        cls, names: list[str], features: list[Feature], *, revises: bool = False
    ) -> "Encoder":
        label = Feature("y", DISCRETE, column=-1, slot=LABEL)
        return cls(names, _with_slots(features, []), label, Scales(*np.zeros((6, 0))), [], revises)

    @cached_property
    def discrete(self) -> list[Feature]:
        """The feature in each column of the codes, the label first."""
        coded = (f for f in self.features if f.slot >= 0 and f.kind != NUMERIC)
        return [self.label, *sorted([*coded, *self.retired], key=lambda f: f.slot)]

    @cached_property
    def numeric(self) -> list[Feature]:
        """The feature in each column of the numbers."""
        return sorted((f for f in self.features if f.kind == NUMERIC), key=lambda f: f.slot)

    @cached_property
    def n_values(self) -> IntArray:
        return np.array([feature.n_values for feature in self.discrete], np.int64)

    @cached_property
    def _plain(self) -> tuple[list[int], IntArray, IntArray, IntArray]:
        """For the features that are or may become discrete: index, column, slot and lookup."""
        index = [i for i, f in enumerate(self.features) if f.kind in (DISCRETE, EMPTY)]
        plain = [self.features[i] for i in index]
        lookup = np.full((len(plain), SMALL + 1), MISSING, np.int32)
        for row, feature in zip(lookup, plain, strict=True):
            for value in feature.by_number.keys() & SMALL_NUMBERS:
                row[int(value)] = feature.code(value)
        columns, slots = np.array([[f.column for f in plain], [f.slot for f in plain]], np.int64)
        return index, columns, slots, lookup

    @cached_property
    def _blocks(self) -> IntArray | None:
        blocks = [feature for feature in self.features if feature.kind == ONE_HOT]
        spans = [(f.column, f.column + f.n_values) for f in blocks]
        return block_map(len(self.names), spans, [f.slot for f in blocks]) if blocks else None

    def _decode_blocks(self, table: Table, blocks: IntArray, codes: IntArray) -> None:
        for column in table.texts:
            if blocks[0, column] >= 0:
                raise ValueError(
                    f"Column {self.names[column]!r} is in a one_hot block but holds text."
                )
        if (broken := decode_blocks(table, blocks, codes)).max() >= 0:
            raise ValueError(
                f"The one-hot block {self.discrete[broken.argmax()].name!r} is neither all 0 nor a "
                f"single 1 in row {broken.max()}. If its columns are separate features, refit with "
                "one_hot=False."
            )

    def _small_codes(self, table: Table) -> tuple[IntArray, BoolArray]:
        _, columns, slots, lookup = self._plain
        codes = np.full((table.shape[0], len(self.discrete)), MISSING, np.int32)
        seen = np.zeros(lookup.shape, bool)
        if len(columns) and len(table.texts) < table.shape[1]:
            cells, step = table.dense(columns), 1 + CELLS_A_CHUNK // len(columns)
            for start in range(0, len(codes), step):
                chunk = np.array(cells[start : start + step], float, order="C")
                _look_up(chunk, lookup, slots, codes[start : start + step], seen)
        return codes, seen

    def _raw_numbers(self, table: Table) -> FloatArray:
        if not self.numeric:
            return np.empty((table.shape[0], 0))
        raw = table.dense(np.array([f.column for f in self.numeric]))
        raw = raw.astype(float, copy=bool(table.texts))
        for f in self.numeric:
            if f.column in table.texts:
                try:
                    raw[:, f.slot] = as_floats(table.texts[f.column])
                except (TypeError, ValueError) as error:
                    raise ValueError(f"Column {f.name!r} is numeric, but: {error}.") from None
        if (infinite := np.isinf(raw).any(axis=0)).any():
            raise ValueError(f"Column {self.numeric[infinite.argmax()].name!r} contains infinity.")
        return raw

    def _finish(self, table: Table, codes: IntArray, seen: BoolArray, raw: FloatArray) -> Rows:
        """Add the cells that the direct lookup does not cover."""
        if table.texts or seen[:, SMALL].any():
            columns = []
            for i, other in zip(self._plain[0], seen[:, SMALL].tolist(), strict=True):
                feature = self.features[i]
                if feature.kind == DISCRETE and (other or feature.column in table.texts):
                    text = table.text(feature.column)
                    columns.append((feature.slot, text_lookup(feature, text), text.positions))
            for start in range(0, len(codes), ROWS_A_CHUNK):
                chunk = slice(start, start + ROWS_A_CHUNK)
                for slot, lookup, positions in columns:
                    codes[chunk, slot] = lookup.take(positions[chunk])
        if self._blocks is not None:
            self._decode_blocks(table, self._blocks, codes)
        return Rows(codes, self.scales.encode(raw) if raw.size else raw)

    def encode(self, table: Table) -> Rows:
        """Encode a table whose label is unknown."""
        return self._finish(table, *self._small_codes(table), self._raw_numbers(table))

    def learn(self, table: Table, n_before: int) -> tuple["Encoder", Rows]:
        """The encoder that knows this table too, after ``n_before`` other rows, and its rows."""
        encoder, (codes, seen) = self, self._small_codes(table)
        index, _, _, lookup = self._plain
        unknown = (seen & (lookup == MISSING)).any(axis=1)
        if table.texts or unknown.any():
            features = list(self.features)
            for i, small, new in zip(index, seen, unknown.tolist(), strict=True):
                if new or features[i].column in table.texts:
                    features[i] = self._learn_feature(features[i], table, small, n_before)
            if any(a is not b for a, b in zip(features, self.features, strict=True)):
                if not n_before:  # in the input's order, however each feature's type was settled
                    features = [replace(feature, slot=-1) for feature in features]
                retired = self.retired + [
                    old
                    for old, now in zip(self.features, features, strict=True)
                    if (old.kind, now.kind) == (DISCRETE, NUMERIC)
                ]
                encoder = replace(self, features=_with_slots(features, retired), retired=retired)
                codes, seen = encoder._small_codes(table)
        raw = encoder._raw_numbers(table)
        if raw.size:
            encoder = encoder._with_scales(encoder.scales.after(raw))
        return encoder, encoder._finish(table, codes, seen, raw)

    def joined(self, earlier: Rows, later: Rows) -> Rows:
        """Both sets of rows. Earlier cells of a feature that has turned numeric become numbers."""
        rows = earlier.followed_by(later)
        for old in self.retired:
            slot = next(f.slot for f in self.numeric if f.column == old.column)
            coded = np.flatnonzero(rows.codes[:, old.slot] != MISSING)
            values = np.array(list(old.codes), float)[rows.codes[coded, old.slot]]
            rows.numbers[coded, slot] = self.scales.encode(values[:, None])[:, slot]
            rows.codes[coded, old.slot] = MISSING
        return rows

    def _with_scales(self, scales: Scales) -> "Encoder":
        encoder = object.__new__(Encoder)  # keeps the cached lookups, which do not use the scales
        vars(encoder).update(vars(self), scales=scales)
        return encoder

    def _learn_feature(
        self, feature: Feature, table: Table, small: BoolArray, n_before: int
    ) -> Feature:
        values: Any
        if feature.column in table.texts:
            values, _, categorical = table.texts[feature.column]
            if (
                feature.kind == EMPTY
                and not categorical
                and spells_measurements(feature.name, values)
            ):
                return replace(feature, kind=NUMERIC)
        else:
            values = np.flatnonzero(small)
            if small[SMALL]:
                cells = table.dense(np.array([feature.column]))
                cells = cells[cells == cells]
                decided = feature.kind == EMPTY and looks_numeric(np.unique(cells[:HEAD]))
                values = np.unique(cells[:HEAD] if decided else cells)
            if feature.kind == EMPTY and looks_numeric(values):
                return replace(feature, kind=NUMERIC)
            if feature.provisional and all(map(is_number, feature.codes)):
                earlier = np.array(list(feature.codes), float)
                if looks_numeric(np.union1d(values, earlier)):
                    return Feature(feature.name, NUMERIC, feature.column)
            if np.isinf(values).any():
                raise ValueError(f"Column {feature.name!r} contains infinity.")
            values = values.tolist()
        if not values:
            return feature
        if feature.kind == EMPTY:
            unsure = feature.column not in table.texts and (
                table.shape[0] <= FEW_ROWS or len(values) == 1
            )
            feature = replace(feature, kind=DISCRETE, provisional=self.revises and unsure)
        # Beside one-hot blocks, a constant column is what an encoder makes of a constant feature.
        constant_block = self._blocks is not None and table.shape[0] > 1
        if not feature.codes and len(values) == 1 and values[0] in (0, 1) and not constant_block:
            values = [0, 1]
        return feature.grown(values, n_before + table.shape[0])


def _with_slots(features: list[Feature], retired: list[Feature]) -> list[Feature]:
    """Give the next free column of the codes or the numbers to each feature that now needs one."""
    n_numeric = sum(f.slot >= 0 and f.kind == NUMERIC for f in features)
    free = {True: n_numeric, False: 1 + sum(f.slot >= 0 for f in features + retired) - n_numeric}
    placed = []
    for feature in features:
        if feature.slot < 0 and feature.kind != EMPTY:
            feature = replace(feature, slot=free[feature.kind == NUMERIC])
            free[feature.kind == NUMERIC] += 1
        placed.append(feature)
    return placed

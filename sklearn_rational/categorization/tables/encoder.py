"""Turn tables into ``Rows``, learning their values as they arrive.

An ``Encoder`` never changes: learning returns a new one, so a refused call loses nothing. Codes and
columns are only ever appended, so earlier counts keep their meaning.
"""

import warnings
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
from scipy.sparse import csr_array

from sklearn_rational._compile import kernel
from sklearn_rational._running import require_memory
from sklearn_rational._storage import record
from sklearn_rational._typing import BoolArray, FloatArray, IntArray
from sklearn_rational.categorization.rows import MISSING, Rows
from sklearn_rational.categorization.tables.cells import as_times, is_number
from sklearn_rational.categorization.tables.features import (
    A_NUMBER,
    DISCRETE,
    EMPTY,
    IDENTIFIER,
    NUMERIC,
    ONE_HOT,
    SPARSE,
    Feature,
)
from sklearn_rational.categorization.tables.growth import (
    MOST_MARKS,
    NO_REPEATS,
    Repeats,
    grow,
    grow_published,
    judge_repeats,
    looks_numeric,
)
from sklearn_rational.categorization.tables.one_hot import HEAD, Blocks
from sklearn_rational.categorization.tables.outliers import find_sentinels
from sklearn_rational.categorization.tables.scales import NO_SCALES, Scales
from sklearn_rational.categorization.tables.table import Table, Text

LABEL = 0  # the label's column in the codes; it stays missing in a model without one
SMALL = 64  # whole numbers below this are looked up directly, which covers most coded tables
SMALL_NUMBERS = frozenset(range(SMALL))
CELLS_A_CHUNK = 2**15
ROWS_A_CHUNK = 2**13  # whose codes stay in the cache while one column after another is written
LEAST_UNKNOWN_CELLS = 5  # for a warning; fewer may be new values that are rare

Unknown = dict[int, IntArray]  # for a feature's index, the rows whose value training never saw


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


@record("encoder")
@dataclass(frozen=True)
class Encoder:
    """The features of a table and its label."""

    names: list[str]  # of the input's columns
    features: list[Feature]
    label: Feature
    scales: Scales
    retired: list[Feature]  # the columns of the codes that features have left
    auto: bool  # False for the published model, whose columns are plainly discrete or numeric
    n_cells: dict[int, int] = field(default_factory=dict)  # seen so far, in columns of words
    repeats: dict[int, Repeats] = field(default_factory=dict)  # in the columns left out

    @classmethod
    def declared(
        cls, names: list[str], features: list[Feature], *, auto: bool = False
    ) -> "Encoder":
        label = Feature("y", DISCRETE, column=-1, slot=LABEL)
        return cls(names, [], label, NO_SCALES, [], auto)._with_features(features)

    @cached_property
    def discrete(self) -> list[Feature]:
        """The feature in each column of the codes, the label first."""
        coded = (f for f in self.features if f.slot >= 0)
        return [self.label, *sorted([*coded, *self.retired], key=lambda f: f.slot)]

    @cached_property
    def numeric(self) -> list[Feature]:
        """The feature in each column of the numbers."""
        return sorted((f for f in self.features if f.number_slot >= 0), key=lambda f: f.number_slot)

    @cached_property
    def sparse(self) -> list[Feature]:
        """The feature in each column of a batch's sparse cells."""
        return [f for f in self.features if f.kind == SPARSE]

    @cached_property
    def n_values(self) -> IntArray:
        return np.array([feature.n_values for feature in self.discrete], np.int64)

    @cached_property
    def _index(self) -> dict[int, int]:
        """The index of the feature that starts at each column."""
        return {f.column: i for i, f in enumerate(self.features)}

    @cached_property
    def _plain(self) -> tuple[IntArray, IntArray, IntArray]:
        """For the features that are or may become discrete: column, slot and lookup."""
        plain = [f for f in self.features if f.kind in (DISCRETE, EMPTY)]
        lookup = np.full((len(plain), SMALL + 1), MISSING, np.int32)
        for row, feature in zip(lookup, plain, strict=True):
            for value in feature.by_number.keys() & SMALL_NUMBERS:
                row[int(value)] = feature.code(value)
        columns, slots = np.array([[f.column for f in plain], [f.slot for f in plain]], np.int64)
        return columns, slots, lookup

    @cached_property
    def _number_columns(self) -> IntArray:
        return np.array([f.column for f in self.numeric], np.int64)

    @cached_property
    def _sparse_columns(self) -> IntArray:
        return np.array([f.column for f in self.sparse], np.int64)

    @cached_property
    def _special(self) -> list[Feature]:
        """The features whose numbers are not simply their cells."""
        return [f for f in self.numeric if f.order or f.kind == IDENTIFIER]

    @cached_property
    def _marked(self) -> list[Feature]:
        return [f for f in self.numeric if f.kind == NUMERIC and f.slot >= 0]

    @cached_property
    def _blocks(self) -> Blocks | None:
        blocks = [feature for feature in self.features if feature.kind == ONE_HOT]
        return Blocks.of(len(self.names), blocks) if blocks else None

    def encode(self, table: Table) -> Rows:
        """Encode a table whose label is unknown, and warn of columns that are mostly unknown."""
        rows, unknown = self._encode(table, *self._small_codes(table))
        for i, cells in unknown.items():
            if len(cells) >= LEAST_UNKNOWN_CELLS:
                _warn_of_unknown(self.features[i], table, rows, cells)
        return rows if self.auto or not self.numeric else self._scaled(rows)

    def encode_quietly(self, table: Table) -> Rows:
        rows, _ = self._encode(table, *self._small_codes(table))
        return rows if self.auto or not self.numeric else self._scaled(rows)

    def unknown_cells(self, table: Table) -> Unknown:
        """For the index of each feature that has any, the rows whose value training never saw."""
        return self._encode(table, *self._small_codes(table))[1]

    def sparse_cells(self, table: Table) -> Any:
        """The cells of the sparse features that are neither 0 nor missing, or None."""
        if not self.sparse:
            return None
        self._refuse_text(table, SPARSE, "is sparse")
        whole = len(self.sparse) == table.shape[1]
        cells = table.matrix if whole else table.matrix[:, self._sparse_columns]
        cells = csr_array(cells, dtype=float, copy=True)
        cells.sum_duplicates()
        if len(infinite := cells.indices[np.isinf(cells.data)]):
            raise ValueError(f"Column {self.sparse[infinite[0]].name!r} contains infinity.")
        np.nan_to_num(cells.data, copy=False)
        cells.eliminate_zeros()
        return cells

    def in_user_values(self, feature: Feature, numbers: FloatArray) -> np.ndarray:
        """Numbers as the column would hold them: whole if its own were, and times as times."""
        grain = self.scales.grain[feature.number_slot]
        grain = grain if feature.clock else min(grain, 1)
        numbers = np.rint(numbers / grain) * grain if grain else numbers
        return as_times(numbers, feature.clock) if feature.clock else numbers

    def _scaled(self, rows: Rows) -> Rows:
        return Rows(rows.codes, self.scales.encode(rows.numbers))

    def _refuse_text(self, table: Table, kind: str, what: str) -> None:
        if table.texts:
            for f in self.features:
                if f.kind == kind and (found := table.texts.keys() & f.columns):
                    raise ValueError(f"Column {self.names[min(found)]!r} {what} but holds text.")

    def _small_codes(self, table: Table) -> tuple[IntArray, BoolArray]:
        columns, slots, lookup = self._plain
        n_bytes = table.shape[0] * (4 * len(self.discrete) + 10 * len(self.numeric))
        require_memory(n_bytes, f"Encoding {table.shape[0]:,} rows of X")
        codes = np.full((table.shape[0], len(self.discrete)), MISSING, np.int32)
        seen = np.zeros(lookup.shape, bool)
        if len(columns) and len(table.texts) < table.shape[1]:
            cells, step = table.dense(columns), 1 + CELLS_A_CHUNK // len(columns)
            for start in range(0, len(codes), step):
                chunk = np.array(cells[start : start + step], float, order="C")
                _look_up(chunk, lookup, slots, codes[start : start + step], seen)
        return codes, seen

    def _unsettled(self, table: Table, seen: BoolArray) -> list[int]:
        """The features of which the direct lookup has not coded every cell."""
        columns, _, lookup = self._plain
        left = {*columns[(seen & (lookup == MISSING)).any(axis=1)].tolist(), *table.texts}
        return sorted(self._index[column] for column in left if column in self._index)

    def _numbers(self, table: Table) -> FloatArray:
        if not self.numeric:
            return np.empty((table.shape[0], 0))
        raw = np.array(table.dense(self._number_columns), float, order="C")
        texts = [self.features[self._index[j]] for j in table.texts if j in self._index]
        for f in texts + [f for f in self._special if f.column not in table.texts]:
            if f.number_slot >= 0:
                raw[:, f.number_slot] = self._numbers_of(f, table.text(f.column))
        if (infinite := np.isinf(raw)).any():
            name = self.numeric[infinite.any(axis=0).argmax()].name
            raise ValueError(f"Column {name!r} contains infinity.")
        return raw

    def _numbers_of(self, feature: Feature, text: Text) -> FloatArray | float:
        if feature.kind == IDENTIFIER:
            return np.nan
        if self.auto:
            return np.array([*map(feature.number, text.values), np.nan])[text.positions]
        try:
            return text.floats()
        except (TypeError, ValueError) as error:
            raise ValueError(f"Column {feature.name!r} is numeric, but: {error}.") from None

    def _lookup(self, feature: Feature, text: Text) -> tuple[list[int], list[int]]:
        """The code for each of the text's positions, and those of values that are not known."""
        lookup, strange = [*map(feature.code, text.values), MISSING], []
        if lookup.index(MISSING) < len(text.values):
            strange = [k for k, code in enumerate(lookup[:-1]) if code == MISSING]
        if strange and self.auto:
            numbers = np.array([feature.number(text.values[k]) for k in strange])
            for k in strange:
                lookup[k] = feature.respelled_code(text.values[k])
            if feature.kind == NUMERIC:
                pairs = zip(strange, np.isnan(numbers), strict=True)
                return lookup, [k for k, word in pairs if word and lookup[k] == MISSING]
            nearest = dict(zip(strange, feature.nearest_codes(numbers).tolist(), strict=True))
            strange = [k for k in strange if lookup[k] == MISSING]
            for k in strange:
                lookup[k] = nearest[k]
        return lookup, strange

    def _encode(self, table: Table, codes: IntArray, seen: BoolArray) -> tuple[Rows, Unknown]:
        """Add the cells that the direct lookup does not cover. Numbers are not yet scaled."""
        columns, unknown = [], {}
        for i in self._unsettled(table, seen):
            feature = self.features[i]
            if feature.kind == DISCRETE or (feature.kind == NUMERIC and self.auto):
                text = table.text(feature.column)
                lookup, strange = self._lookup(feature, text)
                if feature.slot >= 0:
                    columns.append((feature.slot, np.array(lookup, np.int32), text.positions))
                if strange:
                    unknown[i] = np.flatnonzero(np.isin(text.positions, strange))
        for start in range(0, len(codes), ROWS_A_CHUNK):
            chunk = slice(start, start + ROWS_A_CHUNK)
            for slot, by_position, positions in columns:
                codes[chunk, slot] = by_position.take(positions[chunk])
        if self._blocks is not None:
            self._refuse_text(table, ONE_HOT, "is in a one_hot block")
            if (broken := self._blocks.decode(table, codes)).max() >= 0:
                raise ValueError(
                    f"The one-hot block {self.discrete[broken.argmax()].name!r} is neither all 0 "
                    f"nor a single 1 in row {broken.max()}. If its columns are separate features, "
                    "refit with one_hot=False."
                )
        return self._with_marks(Rows(codes, self._numbers(table))), unknown

    def _with_marks(self, rows: Rows) -> Rows:
        """Code the numbers of features that have marks, in place."""
        for feature in self._marked:
            codes, numbers = rows.codes[:, feature.slot], rows.numbers[:, feature.number_slot]
            codes[numbers == numbers] = A_NUMBER
            for sentinel in feature.sentinels:
                at = numbers == sentinel
                codes[at], numbers[at] = feature.codes[sentinel], np.nan
        return rows

    def learn(
        self, table: Table, n_before: int, weights: FloatArray | None = None
    ) -> tuple["Encoder", Rows]:
        """The encoder that knows this table too, after ``n_before`` other rows, and its rows."""
        weights = np.ones(table.shape[0]) if weights is None else weights
        codes, seen = self._small_codes(table)
        encoder = self._grown(table, seen, n_before)
        if encoder.features is not self.features:
            codes, seen = encoder._small_codes(table)
        raw, _ = encoder._encode(table, codes, seen)
        if not encoder.numeric:
            return encoder, raw
        if self.auto and not n_before:
            encoder, before = encoder.with_sentinels(raw, weights), encoder
            raw = encoder.recoded(raw, before)
        if not self.auto:
            encoder = encoder._with(scales=encoder.scales.fixed_by(raw.numbers))
        rows = raw if self.auto else encoder._scaled(raw)
        return encoder._with(scales=encoder.scales.after(raw.numbers, rows.numbers, weights)), rows

    def _grown(self, table: Table, seen: BoolArray, n_before: int) -> "Encoder":
        if not (unsettled := self._unsettled(table, seen)):
            return self
        features, n_cells, repeats = list(self.features), dict(self.n_cells), dict(self.repeats)
        n_rows, changed = n_before + table.shape[0], False
        for i in unsettled:
            before = feature = features[i]
            text = table.texts.get(feature.column)
            if feature.kind in (ONE_HOT, SPARSE) or (
                feature.kind in (NUMERIC, IDENTIFIER) and not self.auto
            ):
                continue
            values = self._values(feature, table, seen)
            if not values:
                continue
            if not self.auto:
                feature = grow_published(feature, values, text, n_rows)
            else:
                if feature.kind != IDENTIFIER and not all(map(feature.codes.__contains__, values)):
                    feature = grow(
                        feature, values, text, table.clocks.get(feature.column, ""), n_rows
                    )
                if text is not None and not feature.declared:
                    n_cells[i] = n_cells.get(i, n_before * bool(before.codes)) + int(
                        np.count_nonzero(text.positions >= 0)
                    )
                    if feature is not before or feature.kind == IDENTIFIER:
                        feature, repeats[i] = judge_repeats(
                            before, feature, values, repeats.get(i, NO_REPEATS), n_cells[i]
                        )
            features[i], changed = feature, changed or feature is not before
        repeats = {i: found for i, found in repeats.items() if len(found.hashes)}
        encoder = self._with(n_cells=n_cells, repeats=repeats)
        if changed and not n_before:  # in the input's order, however each type was settled
            features = [
                replace(f, slot=-1, number_slot=-1) if f.slot + f.number_slot > -2 else f
                for f in features
            ]
            encoder = replace(encoder, features=[], scales=NO_SCALES)
        return encoder._with_features(features) if changed else encoder

    def _values(self, feature: Feature, table: Table, seen: BoolArray) -> list[Any]:
        """A column's distinct values, or enough of them to show that it is numeric."""
        if feature.column in table.texts:
            values = table.texts[feature.column].values
        elif not (small := seen[self._plain[0].searchsorted(feature.column)])[SMALL]:
            values = np.flatnonzero(small).tolist()
        else:
            cells = table.cells(feature.column)
            cells = cells[cells == cells]
            numbers = np.unique(cells[:HEAD])
            open_ = feature.kind == EMPTY or (self.auto and not feature.pinned)
            if open_ and len(numbers) > 2 * MOST_MARKS and looks_numeric(numbers):
                return numbers[: 2 * MOST_MARKS].tolist()
            values = np.unique(cells).tolist()
            if np.isinf([values[0], values[-1]]).any():
                raise ValueError(f"Column {feature.name!r} contains infinity.")
        # Beside one-hot blocks, a constant column is what an encoder makes of a constant feature.
        constant_block = self._blocks is not None and table.shape[0] > 1
        first = feature.kind in (EMPTY, DISCRETE) and not feature.codes
        if first and len(values) == 1 and values[0] in (0, 1) and not constant_block:
            return [0, 1]
        return values

    def with_sentinels(self, rows: Rows, weights: FloatArray) -> "Encoder":
        """The encoder that takes for marks the numbers of ``rows`` that stand apart and recur."""
        features, low, high = list(self.features), self.scales.low.copy(), self.scales.high.copy()
        slots = [f.number_slot for f in self.numeric if f.kind == NUMERIC]
        for slot, found in find_sentinels(rows.numbers, weights, slots).items():
            feature = self.numeric[slot]
            if len(feature.codes) + len(found) <= MOST_MARKS:
                features[self._index[feature.column]] = feature.with_values(found)
                others = rows.numbers[~np.isin(rows.numbers[:, slot], found), slot]
                low[slot] = np.nanmin(others) if low[slot] in found else low[slot]
                high[slot] = np.nanmax(others) if high[slot] in found else high[slot]
        if all(a is b for a, b in zip(features, self.features, strict=True)):
            return self
        return self._with(scales=replace(self.scales, low=low, high=high))._with_features(features)

    def recoded(self, rows: Rows, before: "Encoder") -> Rows:
        """Rows of an earlier encoder, as this one would have encoded them."""
        if before.features is self.features:
            return rows
        shape = (0, len(self.discrete)), (0, len(self.numeric))
        new = rows.followed_by(Rows(np.empty(shape[0], np.int32), np.empty(shape[1])))
        for old, now in zip(before.features, self.features, strict=True):
            if old is not now and old.kind == DISCRETE and old.codes:
                codes = rows.codes[:, old.slot]
                if now.kind != DISCRETE:
                    new.codes[:, old.slot] = MISSING
                if now.kind == NUMERIC and now.slot >= 0:
                    new.codes[:, now.slot] = text_lookup(now, Text(list(old.codes), codes))[codes]
                if now.number_slot >= 0:
                    text = Text(list(old.codes), codes)
                    new.numbers[:, now.number_slot] = self._numbers_of(now, text)
        return self._with_marks(new)

    def with_label(self, label: Feature) -> "Encoder":
        if label is self.label:
            return self
        n_values = np.append(label.n_values, self.n_values[1:])
        return self._with(label=label, discrete=[label, *self.discrete[1:]], n_values=n_values)

    def joined(self, earlier: Rows, later: Rows) -> Rows:
        return earlier.followed_by(later)

    def _with(self, **fields: Any) -> "Encoder":
        """Like ``replace``, for fields that the cached lookups do not use."""
        encoder = object.__new__(Encoder)
        vars(encoder).update(vars(self), **fields)
        return encoder

    def _with_features(self, features: list[Feature]) -> "Encoder":
        """Give the next free column of the codes and the numbers to each feature that needs one."""
        retired = self.retired + [
            Feature(old.name, IDENTIFIER, old.column, old.slot, n_values=old.n_values)
            for old, now in zip(self.features, features, strict=False)
            if old.slot != now.slot
        ]
        n_slots = 1 + sum(f.slot >= 0 for f in features + retired)
        n_numbers, placed = sum(f.number_slot >= 0 for f in features), []
        for f in features:
            slot, number_slot = f.slot, f.number_slot
            if slot < 0 and (
                f.codes or f.kind == DISCRETE or (f.kind == IDENTIFIER and not self.auto)
            ):
                slot, n_slots = n_slots, n_slots + 1
            if number_slot < 0 and (f.kind == NUMERIC or (self.auto and f.is_ordered)):
                number_slot, n_numbers = n_numbers, n_numbers + 1
            moved = (slot, number_slot) != (f.slot, f.number_slot)
            placed.append(replace(f, slot=slot, number_slot=number_slot) if moved else f)
        scales = self.scales.widened(n_numbers)
        for f in placed if len(self.scales.unit) < n_numbers else []:
            if f.number_slot >= len(self.scales.unit) and (old := self._earlier_levels(f)):
                scales.low[f.number_slot], scales.high[f.number_slot] = min(old), max(old)
                scales.count[f.number_slot], scales.total[f.number_slot] = len(old), sum(old)
                scales.grain[f.number_slot] = all(x == round(x) for x in old)
        return replace(self, features=placed, retired=retired, scales=scales)

    def _earlier_levels(self, feature: Feature) -> list[Any]:
        """The numbers that a feature held before it had a column of the numbers."""
        old = self.features[self._index[feature.column]] if self.features else None
        return [v for v in old.codes if is_number(v)] if old and not feature.order else []


def _warn_of_unknown(feature: Feature, table: Table, rows: Rows, unknown: IntArray) -> None:
    """Warn if most of a column's values are lost; an unseen number between known ones is not."""
    text = table.text(feature.column)
    lost = unknown if feature.slot < 0 else unknown[rows.codes[unknown, feature.slot] == MISSING]
    if len(lost) >= LEAST_UNKNOWN_CELLS and 2 * len(lost) > np.count_nonzero(text.positions >= 0):
        known = "numbers" if feature.kind == NUMERIC else f"values such as {[*feature.codes][:3]}"
        warnings.warn(
            f"Most of column {feature.name!r} is unknown to the model and counts as missing: it "
            f"holds {text.values[text.positions[lost[0]]]!r}, where training had {known}.",
            stacklevel=2,
        )

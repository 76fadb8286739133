"""Turn tables into ``Rows``.

An ``Encoder`` never changes: learning returns a new one, so a refused call loses nothing. Codes and
columns are only ever appended, so earlier counts keep their meaning.
"""

import warnings
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from scipy.sparse import csr_array

from sklearn_rational._compile import kernel
from sklearn_rational._running import require_memory
from sklearn_rational._storage import record
from sklearn_rational._typing import BoolArray, FloatArray, IntArray
from sklearn_rational.categorization.rows import MISSING, Rows
from sklearn_rational.categorization.tables.cells import as_array, as_days, as_times, is_number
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
from sklearn_rational.categorization.tables.one_hot import Blocks
from sklearn_rational.categorization.tables.scales import Scales
from sklearn_rational.categorization.tables.table import Table, Text

LABEL = 0  # the label's column in the codes; it stays missing in a model without one
SMALL = 64  # whole numbers below this are looked up directly, which covers most coded tables
SMALL_NUMBERS = frozenset(range(SMALL))
CELLS_A_CHUNK = 2**15
ROWS_A_CHUNK = 2**13  # whose codes stay in the cache while one column after another is written
LEAST_UNKNOWN_CELLS = 5  # for a warning; fewer may be new values that are rare
RARELY = 0.05  # the share of rows that may break a block without a warning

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


def _write_codes(columns: list[tuple[int, list[int], IntArray]], codes: IntArray) -> None:
    """Write each column's ``lookup[positions]`` to its slot."""
    if len(codes) == 1:  # a stream's usual call, where making arrays would be most of the work
        for slot, lookup, positions in columns:
            codes[0, slot] = lookup[positions[0]]
        return
    lookups = [np.array(lookup, np.int32) for _, lookup, _ in columns]
    for start in range(0, len(codes), ROWS_A_CHUNK):
        chunk = slice(start, start + ROWS_A_CHUNK)
        for (slot, _, positions), by_position in zip(columns, lookups, strict=True):
            codes[chunk, slot] = by_position.take(positions[chunk])


def text_lookup(feature: Feature, text: Text) -> IntArray:
    """The code for each of the text's positions; a value that is not known is missing."""
    return np.array([*map(feature.code, text.values), MISSING], np.int32)


class PlainFeatures(NamedTuple):
    """The features of one column that are or may become discrete."""

    columns: IntArray
    slots: IntArray
    lookup: IntArray  # (n_features, SMALL + 1) the code of each small whole number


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
    repeats: dict[int, Any] = field(default_factory=dict)  # for each feature of words; see Repeats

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
    def index(self) -> dict[int, int]:
        """The index of the feature that starts at each column."""
        return {f.column: i for i, f in enumerate(self.features)}

    @cached_property
    def plain(self) -> PlainFeatures:
        plain = [f for f in self.features if f.kind in (DISCRETE, EMPTY)]
        lookup = np.full((len(plain), SMALL + 1), MISSING, np.int32)
        for row, feature in zip(lookup, plain, strict=True):
            for value in feature.by_number.keys() & SMALL_NUMBERS:
                row[int(value)] = feature.code(value)
        columns, slots = np.array([[f.column for f in plain], [f.slot for f in plain]], np.int64)
        return PlainFeatures(columns, slots, lookup)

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
    def _clocks(self) -> list[int]:
        return [f.column for f in self.features if f.clock]

    @cached_property
    def _marked(self) -> list[Feature]:
        return [f for f in self.numeric if f.kind == NUMERIC and f.slot >= 0]

    @cached_property
    def blocks(self) -> Blocks | None:
        blocks = [feature for feature in self.features if feature.kind == ONE_HOT]
        return Blocks.of(len(self.names), blocks) if blocks else None

    def encode(self, table: Table, *, warn: bool = True) -> Rows:
        """Encode a table whose label is unknown, and warn of columns that are mostly unknown."""
        rows, unknown = self.completed(table, *self.small_codes(table))
        for i, cells in unknown.items():
            if warn and len(cells) >= LEAST_UNKNOWN_CELLS:
                _warn_of_unknown(self.features[i], table, rows, cells)
        return self.scaled(rows)

    def unknown_cells(self, table: Table) -> Unknown:
        """For the index of each feature that has any, the rows whose value training never saw."""
        return self.completed(table, *self.small_codes(table))[1]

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

    def value_names(self, feature: Feature) -> np.ndarray:
        """What to call each code. A block's values are named after its columns."""
        if feature.kind == ONE_HOT and list(feature.codes) == list(range(feature.n_values)):
            names = [self.names[j].removeprefix(f"{feature.name}_") for j in feature.columns]
            return as_array(names + ["other"] * feature.reference)
        return as_days(feature.values) if feature.clock else feature.values

    def shown_numbers(self, feature: Feature, numbers: FloatArray) -> np.ndarray:
        """Numbers for a description, where a mean of whole numbers need not be whole."""
        return as_days(self.in_user_values(feature, numbers)) if feature.clock else numbers

    def scaled(self, rows: Rows) -> Rows:
        """Rows with their numbers as the model takes them."""
        plain = self.auto or not self.numeric
        return rows if plain else Rows(rows.codes, self.scales.encode(rows.numbers))

    def _refuse_text(self, table: Table, kind: str, what: str) -> None:
        if table.texts:
            for f in self.features:
                if f.kind == kind and (found := table.texts.keys() & f.columns):
                    raise ValueError(f"Column {self.names[min(found)]!r} {what} but holds text.")

    def _check_clocks(self, table: Table) -> None:
        """Seconds must not be taken for the numbers of training, nor the reverse."""
        for j in {*table.clocks, *self._clocks}:
            feature, now = self.features[self.index.get(j, 0)], table.clocks.get(j, "")
            differs = feature.column == j and feature.is_modelled and now != feature.clock
            if differs and (now or any(map(is_number, table.text(j).values))):
                raise ValueError(
                    f"Column {feature.name!r} holds {now or 'number'}s, but held "
                    f"{feature.clock + 's' if feature.clock else 'no times'} in training."
                )

    def small_codes(self, table: Table) -> tuple[IntArray, BoolArray]:
        """The codes of small whole numbers, and which of those each plain feature holds."""
        columns, slots, lookup = self.plain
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

    def unsettled(self, table: Table, seen: BoolArray) -> list[int]:
        """The features of which the direct lookup has not coded every cell."""
        columns, _, lookup = self.plain
        left = {*columns[(seen & (lookup == MISSING)).any(axis=1)].tolist(), *table.texts}
        return sorted(self.index[column] for column in left if column in self.index)

    def _numbers(self, table: Table) -> FloatArray:
        if not self.numeric:
            return np.empty((table.shape[0], 0))
        cells = table.dense(self._number_columns)
        raw = np.array(cells, float, order="C")
        texts = [self.features[self.index[j]] for j in table.texts if j in self.index]
        for f in texts + [f for f in self._special if f.column not in table.texts]:
            if f.number_slot >= 0:
                raw[:, f.number_slot] = self._numbers_of(f, table.text(f.column))
        if cells.dtype.kind == "f" and (infinite := np.isinf(raw)).any():
            name = self.numeric[infinite.any(axis=0).argmax()].name
            raise ValueError(f"Column {name!r} contains infinity.")
        return raw

    def _numbers_of(self, feature: Feature, text: Text) -> FloatArray:
        try:
            return feature.numbers(text) if self.auto else text.floats()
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

    def completed(self, table: Table, codes: IntArray, seen: BoolArray) -> tuple[Rows, Unknown]:
        """Add the cells that the direct lookup does not cover. Numbers are not yet scaled."""
        self._check_clocks(table)
        columns = []
        unknown: Unknown = {}
        for i in self.unsettled(table, seen):
            feature = self.features[i]
            if feature.kind == DISCRETE or (feature.kind == NUMERIC and self.auto):
                text = table.text(feature.column)
                lookup, strange = self._lookup(feature, text)
                if feature.slot >= 0:
                    columns.append((feature.slot, lookup, text.positions))
                if strange:
                    unknown[i] = np.flatnonzero(np.isin(text.positions, strange))
        _write_codes(columns, codes)
        if self.blocks is not None:
            self._refuse_text(table, ONE_HOT, "is in a one_hot block")
            _check_blocks(self.discrete, self.blocks.decode(table, codes), len(codes))
        return self.with_marks(Rows(codes, self._numbers(table))), unknown

    def with_marks(self, rows: Rows) -> Rows:
        """Code the numbers of features that have marks, in place."""
        for feature in self._marked:
            codes, numbers = rows.codes[:, feature.slot], rows.numbers[:, feature.number_slot]
            codes[numbers == numbers] = A_NUMBER
            for sentinel in feature.sentinels:
                at = numbers == sentinel
                codes[at], numbers[at] = feature.codes[sentinel], np.nan
        return rows

    def with_label(self, label: Feature) -> "Encoder":
        if label is self.label:
            return self
        n_values = np.append(label.n_values, self.n_values[1:])
        return self.changed(label=label, discrete=[label, *self.discrete[1:]], n_values=n_values)

    def changed(self, **fields: Any) -> "Encoder":
        """Like ``replace``, for fields that the cached lookups do not use."""
        encoder = object.__new__(Encoder)
        vars(encoder).update(vars(self), **fields)
        return encoder


def _check_blocks(features: list[Feature], broken: IntArray, n_rows: int) -> None:
    """Columns that only never were 1 together may be so now and then; the block is then missing."""
    rows, counts = broken
    for slot in np.flatnonzero(counts):
        message = (
            f"The one-hot block {features[slot].name!r} is neither all 0 nor a single 1 in row "
            f"{rows[slot]}. If its columns are separate features, refit with one_hot=False."
        )
        if not features[slot].reference:
            raise ValueError(message)
        if counts[slot] >= max(LEAST_UNKNOWN_CELLS, RARELY * n_rows):
            warnings.warn(message, stacklevel=2)


def _warn_of_unknown(feature: Feature, table: Table, rows: Rows, unknown: IntArray) -> None:
    """Warn if most of a column is lost. An unseen number is not, unless it is on another scale."""
    if feature.slot >= 0:
        lost = rows.codes[unknown, feature.slot] == MISSING
        if feature.kind == DISCRETE and not lost.all():
            numbers = feature.numbers(table.text(feature.column))[unknown]
            low, high = np.nanmin(feature.levels), np.nanmax(feature.levels)
            far = (numbers < low - (high - low)) | (numbers > high + (high - low))
            lost |= far & (len(np.unique(numbers[far])) > 1)
        unknown = unknown[lost]
    text = table.text(feature.column)
    if len(unknown) >= max(LEAST_UNKNOWN_CELLS, 1 + text.n_present // 2):
        known = f"values such as {feature.values[:3].tolist()}"
        warnings.warn(
            f"Most of column {feature.name!r} is unknown to the model: it holds "
            f"{text.values[text.positions[unknown[0]]]!r}, where training had "
            f"{'numbers' if feature.kind == NUMERIC else known}.",
            stacklevel=2,
        )

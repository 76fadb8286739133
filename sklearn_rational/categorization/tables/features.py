"""What is known about one feature. It is a number, a set of marks, or both.

Marks have a column of the codes, ``slot``, and numbers a column of the numbers, ``number_slot``:

=========================  ======================================  =========================
Feature                    Code                                    Number
=========================  ======================================  =========================
Names, or a one-hot block  which value
Few values in order        which value                             the value, or its place
Measurements                                                       the value
Measurements with marks    ``A_NUMBER``, or which mark             the value; NaN at a mark
=========================  ======================================  =========================
"""

import math
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from sklearn_rational._storage import record
from sklearn_rational._typing import FloatArray
from sklearn_rational.categorization.rows import MISSING
from sklearn_rational.categorization.tables.cells import (
    as_array,
    as_number,
    as_times,
    folded,
    in_order,
    is_code,
    is_number,
    parsed,
)
from sklearn_rational.categorization.tables.table import Text

DISCRETE, NUMERIC, ONE_HOT = "discrete", "numeric", "one_hot"
SPARSE = "sparse"  # one of very many columns that are nearly all zeros
EMPTY = "empty"  # no value yet, so no type yet
IDENTIFIER = "identifier"  # its values hardly repeat, so it is left out

A_NUMBER = 0  # the code of any ordinary number in a numeric feature that has marks
MOST_WHOLE_LEVELS = 10  # more whole numbers than this are measurements
LEAST_ORDERED = 3  # values; the order of two says nothing more than their codes


@record("feature")
@dataclass(frozen=True)
class Feature:
    """One feature: a column of the input, a block of one-hot columns, or the label."""

    name: str
    kind: str
    column: int = 0  # its first column in the input
    slot: int = -1  # its column of the codes, if it has one
    number_slot: int = -1  # its column of the numbers, if it has one
    codes: dict[Any, int] = field(default_factory=dict)  # value to code, in order of arrival
    n_values: int = 0  # an identifier keeps its room in the statistics when it drops its codes
    declared: bool = False  # whether the user has listed all of its values
    pinned: bool = False  # whether a parameter or its dtype says that it is never numeric
    order: tuple[Any, ...] = ()  # the levels of an ordered categorical
    clock: str = ""  # the kind of time that its numbers are
    reference: bool = False  # whether a block has a last value for which all its columns are 0
    switches: FloatArray | None = None  # (2, width) a scaled block's cells for 0 and for 1

    @property
    def columns(self) -> range:
        """Its columns in the input."""
        width = self.n_values - self.reference if self.kind == ONE_HOT else 1
        return range(self.column, self.column + width)

    @cached_property
    def values(self) -> np.ndarray:
        """The value of each code; NaN for ``A_NUMBER``."""
        values = list(self.codes)
        if self.clock:
            values = [as_times(np.array([v]), self.clock)[0] if is_number(v) else v for v in values]
        return as_array([math.nan, *values] if self.kind == NUMERIC else values)

    @property
    def is_modelled(self) -> bool:
        """Whether it has a column of the codes or of the numbers."""
        return self.slot >= 0 or self.number_slot >= 0

    @property
    def categories(self) -> np.ndarray:
        """Its values or marks, sorted; those of a block in the order of its columns."""
        if self.kind == ONE_HOT:
            return self.values
        values = in_order(self.codes)
        return self.values[[self.codes[v] for v in values]] if self.clock else as_array(values)

    @cached_property
    def levels(self) -> FloatArray:
        """The number of each code; NaN for a mark."""
        if self.kind == NUMERIC:
            return np.full(self.n_values, np.nan)
        return np.array([self.number(value) for value in self.codes])

    @cached_property
    def _n_placed(self) -> int:
        """How many of its values have a place on a line, if most do and they are not just codes."""
        if self.kind != DISCRETE or self.order:
            return len(self.order)
        if self.n_values > 2 * MOST_WHOLE_LEVELS or any(map(is_code, self.codes)):
            return 0
        n_placed = int(np.count_nonzero(self.levels == self.levels))
        return n_placed if self.n_values / 2 <= n_placed <= MOST_WHOLE_LEVELS else 0

    @property
    def is_ordered(self) -> bool:
        """Whether it is discrete, and its order says more than its codes."""
        return self.kind == DISCRETE and self._n_placed >= LEAST_ORDERED

    @cached_property
    def sentinels(self) -> list[float]:
        """The numbers that are marks of a numeric feature."""
        return [value for value in self.codes if self.kind == NUMERIC and is_number(value)]

    @cached_property
    def by_number(self) -> dict[Any, Any]:
        """The first of its values that is or spells each number."""
        values = {as_number(value): value for value in reversed(self.codes)}
        values.pop(None, None)
        return values

    @cached_property
    def _by_spelling(self) -> dict[Any, Any]:
        """Its values without case and padding, apart from those that training told apart."""
        values: dict[Any, Any] = {}
        for value in dict.fromkeys([*self.codes, *self.order]):
            values[folded(value)] = None if folded(value) in values else value
        return values

    @cached_property
    def _places(self) -> dict[Any, int]:
        return {value: place for place, value in enumerate(self.order)}

    def number(self, value: Any) -> float:
        """A value's place on the feature's line; NaN for a word."""
        if self.order:
            return self._places.get(self._by_spelling.get(folded(value)) or value, math.nan)
        return float(number) if is_number(number := parsed(value)) else math.nan

    def numbers(self, text: Text) -> FloatArray:
        """The ``number`` of each cell."""
        number = (lambda _: math.nan) if self.kind == IDENTIFIER else self.number
        return np.array([*map(number, text.values), math.nan])[text.positions]

    def code(self, value: Any) -> int:
        """The code of a value in any of its types, or MISSING."""
        if value not in self.codes and self.by_number:
            value = _known_form(value, self.by_number)
        return self.codes.get(value, MISSING)

    def respelled_code(self, value: Any) -> int:
        """The code of the one known value that differs only in case or padding, or MISSING."""
        return self.codes.get(self._by_spelling.get(folded(value)), MISSING)

    def nearest_codes(self, numbers: FloatArray) -> np.ndarray:
        """The code of the level nearest to each number; MISSING where order says nothing."""
        placed = np.flatnonzero(self.levels == self.levels) if self._n_placed else np.empty(0, int)
        if len(placed) < 2:
            return np.full(len(numbers), MISSING)
        placed = placed[np.argsort(self.levels[placed])]
        middles = self.levels[placed[:-1]] / 2 + self.levels[placed[1:]] / 2
        return np.where(np.isfinite(numbers), placed[middles.searchsorted(numbers)], MISSING)

    def new_values(self, values: Iterable[Any]) -> list[Any]:
        """Those of ``values`` that have no code, sorted, and each in one form only."""
        new = in_order([value for value in values if self.code(value) == MISSING])
        forms = {as_number(value): value for value in reversed(new) if is_number(value)}
        return [value for value in new if _known_form(value, forms) is value] if forms else new

    def with_values(self, values: Iterable[Any]) -> "Feature":
        """This feature with codes for any of ``values`` that are new."""
        if not (new := self.new_values(values)):
            return self
        if self.declared:
            source = "classes" if self.column < 0 else "categories"
            raise ValueError(f"{self.name!r} holds {new[:5]}, which `{source}` does not list.")
        first = len(self.codes) + (self.kind == NUMERIC)
        codes = self.codes | {value: first + i for i, value in enumerate(new)}
        return replace(self, codes=codes, n_values=first + len(new))


def _known_form(value: Any, by_number: dict[Any, Any]) -> Any:
    """The known value that is the same number. Two texts, such as "01" and "1", stay apart."""
    known = by_number.get(as_number(value), value)
    return value if isinstance(value, str) and isinstance(known, str) else known

"""Read any container as a ``Table``: which cells are gaps, which numbers and which words."""

from numbers import Integral
from typing import Any

import numpy as np
from scipy import sparse

from sklearn_rational._typing import FloatArray
from sklearn_rational.categorization.tables.cells import (
    DURATION,
    INSTANT,
    array_seconds,
    clock_of,
    is_blank,
    is_code,
    is_missing,
    is_number,
    is_word,
    parsed,
)
from sklearn_rational.categorization.tables.containers import (
    Column,
    array_columns,
    columns_of,
    too_long,
)
from sklearn_rational.categorization.tables.table import Table, Text


def check_missing_values(missing_values: Any) -> frozenset[Any]:
    """The user's markers of a gap, in the form in which cells are compared with them."""
    if missing_values is None:
        return frozenset()
    many = isinstance(missing_values, list | tuple | set | frozenset | np.ndarray)
    markers = list(missing_values) if many else [missing_values]
    for marker in markers:
        if np.ndim(marker) or not (
            isinstance(marker, str) or is_number(marker) or clock_of(marker) or is_missing(marker)
        ):
            raise ValueError(
                "missing_values must be None, a number, a string, a date or a list of those; "
                f"got {missing_values!r}."
            )
    return frozenset(_bare(marker) for marker in markers if not is_missing(marker))


def _bare(value: Any) -> Any:
    return parsed(value.strip() if isinstance(value, str) else value)


def _is_marker(numbers: np.ndarray, markers: frozenset[Any]) -> np.ndarray:
    listed = np.array([marker for marker in markers if is_number(marker)], float)
    with np.errstate(over="ignore"):
        return np.isin(numbers, [*listed, *listed.astype(np.float32)])


def _without_markers(numbers: Any, markers: frozenset[Any]) -> Any:
    if not any(map(is_number, markers)):
        return numbers
    if not sparse.issparse(numbers):
        return np.where(_is_marker(numbers, markers), np.nan, numbers)
    if 0 in markers:
        raise ValueError("missing_values cannot hold 0 for a sparse X; pass a dense X.")
    cells = _without_markers(numbers.data, markers)
    return type(numbers)((cells, numbers.indices, numbers.indptr), numbers.shape)


def _read_text(text: Text, parse: bool) -> tuple[FloatArray | Text, str]:
    """Numbers that are held as objects are still numbers, unless floats would confuse them."""
    clock = ""
    if parse and (not text.categorical or any(map(clock_of, text.values[:1]))):
        others = [value for value in text.values if not is_word(value)]
        if text.values and not others:
            return text, clock
        if any(map(is_code, others)):
            return text._replace(categorical=True), clock
        values = [None if is_blank(value) else parsed(value) for value in text.values]
        text = Text(text.values, text.positions).mapped(values)
        clock = next(filter(None, map(clock_of, others)), "")
    if text.categorical or not all(map(is_number, text.values)):
        return text, clock
    floats = text.floats()
    inexact = any(isinstance(value, Integral) for value in text.values) and too_long(floats)
    return text if inexact else floats, clock


def _read_column(
    column: Column, markers: frozenset[Any], parse: bool
) -> tuple[FloatArray | Text, str]:
    """The column's cells, and the kind of time that its numbers were."""
    if not isinstance(column, Text):
        if column.dtype.kind == "f":
            return _without_markers(column, markers), ""
        clock = INSTANT if column.dtype.kind == "M" else DURATION
        return _without_markers(array_seconds(column), markers), clock
    if markers:
        column = column.mapped([None if _bare(v) in markers else v for v in column.values])
    return _read_text(column, parse)


def read_table(X: Any, markers: frozenset[Any] = frozenset(), *, parse: bool = False) -> Table:
    """Read ``X`` without changing it or making a sparse matrix dense.

    ``markers`` are further gaps. With ``parse``, numerals and times become numbers.
    """
    columns = columns_of(X, times=parse)
    if not isinstance(columns, list):
        long = columns.dtype.kind in "iu" and not sparse.issparse(columns) and (parse or markers)
        if not (long and too_long(columns)):
            return Table(_without_markers(columns, markers))
        columns = array_columns(columns, times=parse)
    read = [_read_column(column, markers, parse) for column in columns]
    first = read[0][0]
    n_rows = len(first.positions if isinstance(first, Text) else first)
    clocks = {j: clock for j, (_, clock) in enumerate(read) if clock}
    return Table.of([cells for cells, _ in read], n_rows, clocks)

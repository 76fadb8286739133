"""Find the missing cells of a table."""

from typing import Any, NamedTuple

import numpy as np

from sklearn_rational._typing import BoolArray, IntArray
from sklearn_rational.categorization.rows import MISSING, Rows
from sklearn_rational.categorization.tables.features import NUMERIC, ONE_HOT, Feature


class Gap(NamedTuple):
    """The rows in which one feature is missing."""

    feature: Feature
    rows: IntArray  # sorted
    allowed: BoolArray | None = None  # (len(rows), n_values) if some values are ruled out

    def empty_fill(self) -> np.ndarray:
        """Room for a number or a code in each row."""
        return np.empty(len(self.rows), float if self.feature.kind == NUMERIC else np.intp)


def find_gap(feature: Feature, rows: Rows, blanks: list[IntArray]) -> Gap:
    """A block with no 1 is missing. If only some of its cells are NaN, the 1 is among those."""
    if feature.kind != ONE_HOT:
        return Gap(feature, blanks[feature.column])
    missing = np.flatnonzero(rows.codes[:, feature.slot] == MISSING)
    block = [blanks[column] for column in feature.columns]
    if feature.reference:  # its zeros are a value, so only NaN makes a gap
        missing = missing[np.isin(missing, np.concatenate(block))]
        block.append(missing)
    if not any(map(len, block)):
        return Gap(feature, missing)
    blank = np.column_stack([np.isin(missing, column) for column in block])
    return Gap(feature, missing, blank | ~blank.any(axis=1, keepdims=True))


def block_cells(feature: Feature, hot: BoolArray, columns: Any = slice(None)) -> np.ndarray:
    """The cells that stand for 0 and 1 in columns of a one-hot block, which may be scaled."""
    if feature.switches is None:
        return hot.astype(np.int8)
    return np.where(hot, feature.switches[1, columns], feature.switches[0, columns])


def incomplete_rows(rows: Rows, gaps: list[Gap]) -> tuple[IntArray, list[IntArray]]:
    """The rows that have any gap, and for each gap the places of its rows among those."""
    incomplete = np.zeros(len(rows.codes), bool)
    for gap in gaps:
        incomplete[gap.rows] = True
    rank = np.cumsum(incomplete) - 1
    return np.flatnonzero(incomplete), [rank[gap.rows] for gap in gaps]


def parts_of(places: list[IntArray], chunk: slice) -> list[tuple[slice, IntArray]]:
    """For each gap, its part in a chunk of the incomplete rows, and where in the chunk that is."""
    parts = [slice(*place.searchsorted([chunk.start, chunk.stop])) for place in places]
    return [(part, place[part] - chunk.start) for part, place in zip(parts, places, strict=True)]

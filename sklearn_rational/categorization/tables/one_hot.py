"""Decode blocks of one-hot columns, each of which is one feature."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from sklearn_rational._compile import kernel
from sklearn_rational._typing import FloatArray, IntArray
from sklearn_rational.categorization.rows import MISSING
from sklearn_rational.categorization.tables.features import Feature
from sklearn_rational.categorization.tables.table import Table

CELLS_A_CHUNK = 2**17
ROUNDING = 1e-4  # of a scaled cell, in units of the step from its 0 to its 1
BLANK, BROKEN = -2, -3  # codes, while decoding, of a block with NaN, and of one that is no block


@kernel
def _decode(
    ends: IntArray,
    columns: IntArray,
    cells: FloatArray,
    blocks: IntArray,
    codes: IntArray,
    broken: IntArray,
    start: int,
) -> None:
    for i in range(len(ends) - 1):
        for entry in range(ends[i], ends[i + 1]):
            cell, column = cells[np.uint64(entry)], columns[np.uint64(entry)]
            slot = blocks[0, np.uint64(column)]
            if slot >= 0 and cell != 0:
                code = codes[start + i, np.uint64(slot)]
                if cell == 1 and BLANK <= code <= MISSING:
                    code = blocks[1, np.uint64(column)]
                elif cell == cell:
                    code, broken[0, slot] = BROKEN, start + i
                    broken[1, slot] += 1
                elif code == MISSING:
                    code = BLANK
                codes[start + i, np.uint64(slot)] = code


def unscaled(cells: Any, switches: FloatArray | None) -> Any:
    """The matrix with 0 and 1 for each column's two values."""
    if switches is None:
        return cells
    off, on = switches
    if sparse.issparse(cells):
        data = unscaled(cells.data, switches[:, cells.indices])
        return type(cells)((data, cells.indices, cells.indptr), cells.shape)
    with np.errstate(invalid="ignore", over="ignore"):
        steps = (cells - off) / (on - off)
        return np.where(np.abs(steps - np.rint(steps)) < ROUNDING, np.rint(steps), steps)


def _row_chunks(
    matrix: Any, switches: FloatArray | None
) -> Iterator[tuple[int, IntArray, IntArray, FloatArray]]:
    """The first row of each chunk and its entries, as in the CSR format."""
    n_rows, n_columns = matrix.shape
    step = 1 + CELLS_A_CHUNK * n_rows // max(matrix.size, 1)
    if sparse.issparse(matrix):
        matrix = unscaled(matrix, switches)
    for start in range(0, n_rows, step):
        if sparse.issparse(matrix):
            ends = matrix.indptr[start : start + step + 1]
            columns, cells = (a[ends[0] : ends[-1]] for a in (matrix.indices, matrix.data))
            ends = ends - ends[0]
        else:
            chunk = np.ascontiguousarray(unscaled(matrix[start : start + step], switches))
            places = np.flatnonzero(chunk != 0)
            ends = places.searchsorted(np.arange(len(chunk) + 1) * n_columns)
            columns, cells = places % n_columns, chunk.ravel()[places]
        yield start, ends.astype(np.int64), columns.astype(np.int32), cells.astype(float)


class Blocks(NamedTuple):
    """Where the one-hot blocks of a table are."""

    places: IntArray  # (2, n_columns) each column's slot or -1, and the value that it stands for
    switches: FloatArray | None  # (2, n_columns) its cells for 0 and for 1, if any is scaled
    with_reference: list[Feature]

    @classmethod
    def of(cls, n_columns: int, features: list[Feature]) -> "Blocks":
        places = np.full((2, n_columns), -1, np.int32)
        switches = np.repeat([[0.0], [1.0]], n_columns, axis=1)
        for f in features:
            places[0, f.columns], places[1, f.columns] = f.slot, np.arange(len(f.columns))
            if f.switches is not None:
                switches[:, f.columns] = f.switches
        scaled = any(f.switches is not None for f in features)
        return cls(places, switches if scaled else None, [f for f in features if f.reference])

    def decode(self, table: Table, codes: IntArray) -> IntArray:
        """Write each block's value to its slot of ``codes``; with no 1, its reference or MISSING.

        Returns for each slot a row in which its block holds anything else or -1, and how many do.
        """
        broken = np.repeat([[-1], [0]], codes.shape[1], axis=1)
        for start, ends, columns, cells in _row_chunks(table.matrix, self.switches):
            _decode(ends, columns, cells, self.places, codes, broken, start)
        for feature in self.with_reference:
            codes[codes[:, feature.slot] == MISSING, feature.slot] = feature.n_values - 1
        np.maximum(codes, MISSING, out=codes)
        return broken

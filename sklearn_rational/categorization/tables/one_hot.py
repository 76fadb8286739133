"""Find and decode blocks of one-hot columns, each of which is one feature."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from scipy import sparse

from sklearn_rational._compile import kernel
from sklearn_rational._typing import BoolArray, FloatArray, IntArray
from sklearn_rational.categorization.rows import MISSING
from sklearn_rational.categorization.tables.reading import Table

HEAD = 1000  # rows that are enough to rule a block out, or to count distinct rows
ENOUGH_EVIDENCE = 20
CELLS_A_CHUNK = 2**17

Span = tuple[int, int]  # a block's first column, and the one after its last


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
            if slot >= 0 and cell != 0 and cell == cell:
                if cell != 1 or codes[start + i, np.uint64(slot)] != MISSING:
                    broken[slot] = start + i
                codes[start + i, np.uint64(slot)] = blocks[1, np.uint64(column)]


def _row_chunks(matrix: Any) -> Iterator[tuple[int, IntArray, IntArray, FloatArray]]:
    """The first row of each chunk and its entries, as in the CSR format."""
    n_rows, n_columns = matrix.shape
    step = 1 + CELLS_A_CHUNK * n_rows // max(matrix.size, 1)
    for start in range(0, n_rows, step):
        if sparse.issparse(matrix):
            ends = matrix.indptr[start : start + step + 1]
            columns, cells = (a[ends[0] : ends[-1]] for a in (matrix.indices, matrix.data))
            ends = ends - ends[0]
        else:
            chunk = np.ascontiguousarray(matrix[start : start + step])
            places = np.flatnonzero(chunk != 0)
            ends = places.searchsorted(np.arange(len(chunk) + 1) * n_columns)
            columns, cells = places % n_columns, chunk.ravel()[places]
        yield start, ends.astype(np.int64), columns.astype(np.int32), cells.astype(float)


def block_map(n_columns: int, spans: list[Span], slots: Any) -> IntArray:
    """For each input column, the slot of its block or -1, and the value that it stands for."""
    blocks = np.full((2, n_columns), -1, np.int32)
    for (first, stop), slot in zip(spans, slots, strict=True):
        blocks[0, first:stop], blocks[1, first:stop] = slot, np.arange(stop - first)
    return blocks


def decode_blocks(table: Table, blocks: IntArray, codes: IntArray) -> IntArray:
    """Write each block's value to its slot of ``codes``; a block with no 1 is left missing.

    Returns for each slot a row in which its block is neither that nor a single 1, or else -1.
    """
    broken = np.full(codes.shape[1], -1)
    for start, ends, columns, cells in _row_chunks(table.matrix):
        _decode(ends, columns, cells, blocks, codes, broken, start)
    return broken


def _candidates(
    head: Any, ones: FloatArray, binary: BoolArray, n_rows: int, narrowest: int
) -> list[Span]:
    """Runs of columns that hold ``n_rows`` ones in all and one in each of the first rows.

    A column of zeros between two runs could belong to either, so it joins neither.
    """
    running, barriers = np.cumsum([0, *ones]), np.cumsum([0, *~binary])
    stops = np.searchsorted(running, running[:-1] + n_rows)
    spans, first = [], 0
    while first < len(ones) and (stop := int(stops[first])) < len(running):
        possible = (
            ones[first] > 0 and barriers[stop] == barriers[first] and stop - first >= narrowest
        )
        if possible and running[stop] - running[first] == n_rows:
            rows = head.indices[head.indptr[first] : head.indptr[stop]]
            if (np.bincount(rows, minlength=head.shape[0]) == 1).all():
                spans.append((first, stop))
                first = stop - 1
        first += 1
    return spans


def _in_every_row(table: Table, spans: list[Span]) -> list[Span]:
    codes = np.full((table.shape[0], len(spans)), MISSING, np.int32)
    broken = decode_blocks(table, block_map(table.shape[1], spans, range(len(spans))), codes)
    return [span for span, row in zip(spans, broken, strict=True) if row < 0]


def _blocks_beyond_doubt(table: Table, binary: BoolArray) -> list[Span]:
    """The blocks among the 0/1 columns, unless separate binary features might have formed them."""
    n_rows, head = table.shape[0], table.matrix[:HEAD]
    ones = np.ravel(table.matrix.sum(axis=0, dtype=float))
    binary = binary & (ones >= 0) & (ones <= n_rows)
    ones = np.where(binary, ones, 0)
    varied, hot = (ones > 0) & (ones < n_rows), sparse.csc_array(head == 1)
    # An encoder writes a binary feature as two columns or as one, never both ways in one table.
    for narrowest in (2, 3):
        spans = _candidates(hot, ones, binary, n_rows, narrowest)
        spans = spans and _in_every_row(table, spans)
        n_loose = varied.sum() - sum(varied[first:stop].sum() for first, stop in spans)
        if not n_loose:
            break
    if not spans or (sparse.issparse(table.matrix) and not n_loose and n_rows > 2):
        return spans
    columns = np.flatnonzero(varied)
    signatures = head[:, columns] @ np.sin(columns + 1)
    coincidences = len(np.unique(signatures.round(9))) * sum(b - a - 1 for a, b in spans)
    return spans if coincidences >= ENOUGH_EVIDENCE + n_loose else []


def find_blocks(table: Table, allowed: BoolArray) -> list[int]:
    """The width of each feature in order, reading blocks only where there is no real doubt."""
    head, widths = table.matrix[:HEAD], np.ones(table.shape[1], int)
    binary = allowed & (np.ravel((head != 0).sum(axis=0)) == np.ravel((head == 1).sum(axis=0)))
    for first, stop in _blocks_beyond_doubt(table, binary) if binary.sum() > 1 else []:
        widths[first], widths[first + 1 : stop] = stop - first, 0
    return widths[widths > 0].tolist()

"""Find and decode blocks of one-hot columns, each of which is one feature."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from sklearn_rational._compile import kernel
from sklearn_rational._typing import BoolArray, FloatArray, IntArray
from sklearn_rational.categorization.rows import MISSING
from sklearn_rational.categorization.tables.features import ONE_HOT, Feature
from sklearn_rational.categorization.tables.table import Table

HEAD = 1000  # rows that are enough to rule a block out, or to count distinct rows
ENOUGH_EVIDENCE = 20
CELLS_A_CHUNK = 2**17
ROUNDING = 1e-4  # of a scaled cell, in units of the step from its 0 to its 1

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


def _unscaled(cells: Any, switches: FloatArray | None) -> Any:
    """The matrix with 0 and 1 for each column's two values."""
    if switches is None:
        return cells
    off, on = switches
    if sparse.issparse(cells):
        data = _unscaled(cells.data, switches[:, cells.indices])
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
        matrix = _unscaled(matrix, switches)
    for start in range(0, n_rows, step):
        if sparse.issparse(matrix):
            ends = matrix.indptr[start : start + step + 1]
            columns, cells = (a[ends[0] : ends[-1]] for a in (matrix.indices, matrix.data))
            ends = ends - ends[0]
        else:
            chunk = np.ascontiguousarray(_unscaled(matrix[start : start + step], switches))
            places = np.flatnonzero(chunk != 0)
            ends = places.searchsorted(np.arange(len(chunk) + 1) * n_columns)
            columns, cells = places % n_columns, chunk.ravel()[places]
        yield start, ends.astype(np.int64), columns.astype(np.int32), cells.astype(float)


class Blocks(NamedTuple):
    """Where the one-hot blocks of a table are."""

    places: IntArray  # (2, n_columns) each column's slot or -1, and the value that it stands for
    switches: FloatArray | None  # (2, n_columns) its cells for 0 and for 1, if any is scaled

    @classmethod
    def of(cls, n_columns: int, features: list[Feature]) -> "Blocks":
        places = np.full((2, n_columns), -1, np.int32)
        switches = np.repeat([[0.0], [1.0]], n_columns, axis=1)
        for f in features:
            places[0, f.columns], places[1, f.columns] = f.slot, np.arange(f.n_values)
            if f.switches is not None:
                switches[:, f.columns] = f.switches
        return cls(places, switches if any(f.switches is not None for f in features) else None)

    def decode(self, table: Table, codes: IntArray) -> IntArray:
        """Write each block's value to its slot of ``codes``; a block with no 1 is left missing.

        Returns for each slot a row in which its block is neither that nor a single 1, or else -1.
        """
        broken = np.full(codes.shape[1], -1)
        for start, ends, columns, cells in _row_chunks(table.matrix, self.switches):
            _decode(ends, columns, cells, self.places, codes, broken, start)
        return broken


def find_switches(table: Table) -> FloatArray | None:
    """The lower and higher value of each column that holds only two, if a scaler has moved any."""
    if table.matrix.dtype.kind != "f" or len(table.texts) == table.shape[1]:
        return None
    if table.is_sparse:
        cells = table.matrix
        off, on = np.zeros((2, table.shape[1]))
        np.fmax.at(on, cells.indices, cells.data)
        others = cells.indices[(cells.data != on[cells.indices]) & (np.abs(cells.data) > 0)]
        two = np.bincount(others, minlength=len(on)) == 0
    else:
        off, on, head = (
            np.fmin.reduce(table.matrix),
            np.fmax.reduce(table.matrix),
            table.matrix[:HEAD],
        )
        two = ~((head > off) & (head < on)).any(axis=0)
    whole = (off == np.rint(off)) & (on == np.rint(on)) & (off >= 0)  # codes such as 1 and 2
    scaled = two & (off < on) & np.isfinite([off, on]).all(axis=0) & ~whole
    return np.where(scaled, [off, on], [[0.0], [1.0]]) if scaled.any() else None


def _candidates(
    hot: Any, ones: FloatArray, binary: BoolArray, n_observed: IntArray, narrowest: int
) -> list[Span]:
    """Runs of columns that hold a one for each observed row, and no two in any of the first rows.

    A column of zeros between two runs could belong to either, so it joins neither.
    """
    running, barriers = np.append(0, ones.cumsum()), np.append(0, (~binary).cumsum())
    stops = np.searchsorted(running, running[:-1] + n_observed).clip(max=len(ones))
    possible = (ones > 0) & (barriers[stops] == barriers[:-1])
    possible &= (stops - np.arange(len(ones)) >= narrowest) & (
        running[stops] - running[:-1] == n_observed
    )
    spans: list[Span] = []
    for first in np.flatnonzero(possible).tolist():
        stop = int(stops[first])
        if (not spans or first >= spans[-1][1]) and (
            n_observed[first:stop] == n_observed[first]
        ).all():
            rows = hot.indices[hot.indptr[first] : hot.indptr[stop]]
            if np.bincount(rows).max(initial=0) <= 1:
                spans.append((first, stop))
    return spans


def _in_every_row(table: Table, spans: list[Span]) -> list[Span]:
    codes = np.full((table.shape[0], len(spans)), MISSING, np.int32)
    trials = [Feature("", ONE_HOT, a, slot, n_values=b - a) for slot, (a, b) in enumerate(spans)]
    broken = Blocks.of(table.shape[1], trials).decode(table, codes)
    return [span for span, row in zip(spans, broken, strict=True) if row < 0]


def _column_sums(matrix: Any) -> FloatArray:
    return np.ravel(matrix.sum(axis=0, dtype=float))


def _blocks_beyond_doubt(table: Table, binary: BoolArray, gaps: bool) -> list[Span]:
    """The blocks among the 0/1 columns, unless separate binary features might have formed them."""
    matrix, n_observed = table.matrix, np.full(table.shape[1], table.shape[0])
    ones = _column_sums(matrix)
    if gaps and np.isnan(ones[binary]).any():
        ones, n_observed = _column_sums(matrix == 1), n_observed - _column_sums(matrix != matrix)
    binary = binary & (ones >= 0) & (ones <= n_observed)
    ones = np.where(binary, ones, 0)
    varied, hot = (ones > 0) & (ones < n_observed), sparse.csc_array(matrix[:HEAD] == 1)
    # An encoder writes a binary feature as two columns or as one, never both ways in one table.
    for narrowest in (2, 3):
        spans = _candidates(hot, ones, binary, n_observed, narrowest)
        spans = spans and _in_every_row(table, spans)
        n_loose = varied.sum() - sum(varied[first:stop].sum() for first, stop in spans)
        if not n_loose:
            break
    if not spans or (table.is_sparse and not n_loose and table.shape[0] > 2):
        return spans
    columns = np.flatnonzero(varied)
    signatures = hot[:, columns] @ np.sin(columns + 1)
    coincidences = len(np.unique(signatures.round(9))) * sum(b - a - 1 for a, b in spans)
    return spans if coincidences >= ENOUGH_EVIDENCE + n_loose else []


def find_blocks(
    table: Table, allowed: BoolArray, switches: FloatArray | None, *, gaps: bool
) -> list[int]:
    """The width of each feature in order, reading blocks only where there is no real doubt.

    With ``gaps``, a block may be NaN throughout in some rows.
    """
    table, widths = Table(_unscaled(table.matrix, switches)), np.ones(table.shape[1], int)
    head = table.matrix[:HEAD]
    n_others = _column_sums(head != 0) - _column_sums(head == 1)
    n_gaps = _column_sums(head != head) if gaps else 0
    binary = allowed & (n_others == n_gaps) & (n_gaps < head.shape[0])
    for first, stop in _blocks_beyond_doubt(table, binary, gaps) if binary.sum() > 1 else []:
        widths[first], widths[first + 1 : stop] = stop - first, 0
    return widths[widths > 0].tolist()

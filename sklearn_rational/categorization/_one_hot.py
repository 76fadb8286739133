"""Find and decode blocks of one-hot columns, each of which is one feature."""

import numpy as np
from scipy import sparse

from sklearn_rational._typing import BoolArray, IntArray
from sklearn_rational.categorization._table import Table

HEAD = 1000  # rows that are enough to rule a column out, or to count distinct rows
ENOUGH_EVIDENCE = 20
CELLS_A_CHUNK = 2**22


def _is_block(table: Table, first: int, stop: int) -> bool:
    block = table.matrix[:, first:stop]
    return bool((block.sum(axis=1) == 1).all() and (block != 0).sum() == table.shape[0])


def _candidates(table: Table, ones: np.ndarray, binary: BoolArray) -> list[tuple[int, int]]:
    """Runs of columns with exactly one 1 in every row, from left to right.

    A column of zeros between two runs could belong to either, so it joins neither.
    """
    running, barriers = np.cumsum([0, *ones]), np.cumsum([0, *~binary])
    stops = np.searchsorted(running, running[:-1] + table.shape[0])
    blocks, first = [], 0
    while first < len(ones) and (stop := stops[first]) < len(running):
        possible = ones[first] > 0 and barriers[stop] == barriers[first] and stop > first + 1
        if (
            possible
            and running[stop] - running[first] == table.shape[0]
            and _is_block(table, first, stop)
        ):
            blocks.append((first, int(stop)))
            first = stop
        else:
            first += 1
    return blocks


def find_blocks(table: Table, allowed: BoolArray) -> list[int]:
    """The width of each feature in order, reading blocks only where there is no real doubt."""
    (n_rows, n_columns), head = table.shape, table.matrix[:HEAD]
    binary = allowed & (np.ravel((head != 0).sum(axis=0)) == np.ravel((head == 1).sum(axis=0)))
    if binary.sum() < 2:
        return [1] * n_columns
    ones = np.where(binary, np.ravel(table.matrix.sum(axis=0, dtype=float)), 0)
    binary &= ones >= 0
    blocks = _candidates(table, np.where(binary, ones, 0), binary)

    def n_loose() -> int:
        varied = binary & (ones > 0) & (ones < n_rows)
        return int(varied.sum() - sum(varied[first:stop].sum() for first, stop in blocks))

    # An encoder writes a binary feature as two columns or as one, never both ways in one table.
    if n_loose():
        blocks = [(first, stop) for first, stop in blocks if stop - first > 2]
    if blocks and (n_loose() or not sparse.issparse(table.matrix)):
        columns = np.flatnonzero(binary)
        n_distinct = len(np.unique(np.round(head[:, columns] @ np.sin(columns + 1), 9)))
        coincidences = n_distinct * sum(stop - first - 1 for first, stop in blocks)
        if coincidences < ENOUGH_EVIDENCE + n_loose():
            blocks = []
    widths = np.ones(n_columns, int)
    for first, stop in blocks:
        widths[first], widths[first + 1 : stop] = stop - first, 0
    return widths[widths > 0].tolist()


def decode_blocks(
    table: Table, slots: IntArray, values: IntArray, names: list[str], codes: IntArray
) -> None:
    """Write each block's value to ``codes``; a block with no 1 is left missing.

    A 1 in column j means the value ``values[j]`` in column ``slots[j]`` of ``codes``. Columns with
    a negative slot are in no block.
    """
    for column in table.texts:
        if slots[column] >= 0:
            raise ValueError(f"Column {names[column]!r} is in a one_hot block but holds text.")
    is_sparse = sparse.issparse(table.matrix)
    step = table.shape[0] if is_sparse else 1 + CELLS_A_CHUNK // table.shape[1]
    for start in range(0, table.shape[0], step):
        if is_sparse:
            entries = table.matrix.tocoo()
            rows, columns, cells = entries.row, entries.col, entries.data
        else:
            chunk = np.ascontiguousarray(table.matrix[start : start + step])
            places = np.flatnonzero(chunk != 0)
            (rows, columns), cells = np.divmod(places, chunk.shape[1]), chunk.ravel()[places]
        hot = (slots >= 0)[columns] & (cells != 0) & (cells == cells)
        if not hot.all():
            rows, columns, cells = rows[hot], columns[hot], cells[hot]
        flat = codes[start : start + step].reshape(-1)
        places = rows * np.int64(codes.shape[1]) + slots[columns]
        flat[places] = values[columns]
        wrong = (cells != 1) | (flat[places] != values[columns])
        if wrong.any():
            row, column = start + rows[wrong.argmax()], columns[wrong.argmax()]
            raise ValueError(
                f"Column {names[column]!r} is in a one-hot block, but in row {row} that block is "
                "neither all 0 nor a single 1. If the columns are separate features, refit with "
                "one_hot=False."
            )

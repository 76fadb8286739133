"""Find the blocks of one-hot columns in a table, where chance is no likely cause."""

import math
from typing import Any

import numpy as np
from scipy import sparse

from sklearn_rational._typing import BoolArray, FloatArray, IntArray
from sklearn_rational.categorization.rows import MISSING
from sklearn_rational.categorization.tables.features import ONE_HOT, Feature
from sklearn_rational.categorization.tables.one_hot import Blocks, unscaled
from sklearn_rational.categorization.tables.table import Table

HEAD = 1000  # rows that are enough to rule a block out, or to count distinct rows
ENOUGH_EVIDENCE = 20
LONG_HEAD = 5000  # rows in which rare values show whether they exclude each other
MOST_COPIES = 3  # of a row, that count as evidence
BY_CHANCE = 2  # nats; independent columns give a run 1 on average

Span = tuple[int, int]  # a block's first column, and the one after its last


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
        head = table.matrix[:HEAD]
        off, on = np.fmin.reduce(head), np.fmax.reduce(head)
        two = ~((head > off) & (head < on)).any(axis=0)
        if (rare := two & ~(off < on)).any():  # their other value may come later
            cells = table.matrix[:, rare]
            off[rare], on[rare] = np.fmin.reduce(cells), np.fmax.reduce(cells)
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
    broken, _ = Blocks.of(table.shape[1], trials).decode(table, codes)
    return [span for span, row in zip(spans, broken, strict=True) if row < 0]


def _column_sums(matrix: Any) -> FloatArray:
    return np.ravel(matrix.sum(axis=0, dtype=float))


def _n_distinct_rows(hot: Any, chosen: BoolArray) -> int:
    columns = np.flatnonzero(chosen)
    return len(np.unique((hot[:, columns] @ np.sin(columns + 1)).round(9)))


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
    coincidences = _n_distinct_rows(hot, varied) * sum(b - a - 1 for a, b in spans)
    return spans if coincidences >= ENOUGH_EVIDENCE + n_loose else []


def _exclusive_runs(hot: Any, binary: BoolArray, n_observed: IntArray) -> dict[Span, float]:
    """The longest runs of columns with at most one 1 in a row, and some rows without any.

    Each comes with -log P(no two ones in a row) if its columns were independent.
    """
    rows, ends, sizes = hot.indices.tolist(), hot.indptr.tolist(), n_observed.tolist()
    runs: dict[Span, float] = {}
    taken: set[int] = set()
    first = stop = -1
    for j in np.flatnonzero(binary).tolist():
        ones = rows[ends[j] : ends[j + 1]]
        fits = j == stop and sizes[j] == sizes[first] and len(taken) + len(ones) < sizes[j]
        if fits and taken.isdisjoint(ones):
            runs[first, j + 1] = runs.pop((first, j)) - len(ones) * math.log1p(
                -len(taken) / sizes[j]
            )
            taken.update(ones)
        elif ones:
            first, taken, runs[j, j + 1] = j, set(ones), 0.0
        else:
            continue
        stop = j + 1
    return runs


def _blocks_with_a_reference(table: Table, binary: BoolArray) -> list[Span]:
    """Blocks whose encoder dropped a column, so that a row of zeros is a value of its own."""
    head = table.matrix[:LONG_HEAD]
    hot, n_observed = sparse.csc_array(head == 1), head.shape[0] - _column_sums(head != head)
    runs = _exclusive_runs(hot, binary, n_observed)
    # A few stimuli that are shown again and again may exclude each other by design.
    share = min(1, MOST_COPIES * _n_distinct_rows(hot, binary) / head.shape[0])
    evidence = np.minimum(share * np.array(list(runs.values())), ENOUGH_EVIDENCE)
    # In a table that has clearly been through an encoder, a block needs little of its own.
    encoded = evidence.sum() >= ENOUGH_EVIDENCE + BY_CHANCE * len(runs)
    least = BY_CHANCE / 2 if encoded else ENOUGH_EVIDENCE
    spans = [span for span, nats in zip(runs, evidence, strict=True) if nats >= least]
    return spans and _in_every_row(table, spans)


def _n_columns(spans: list[Span]) -> int:
    return sum(stop - first for first, stop in spans)


def find_blocks(
    table: Table, allowed: BoolArray, switches: FloatArray | None, *, auto: bool
) -> tuple[list[int], bool]:
    """The width of each feature in order, and whether the blocks have a reference value.

    Only under ``auto`` may they have one, or be NaN throughout in some rows.
    """
    table, widths = Table(unscaled(table.matrix, switches)), np.ones(table.shape[1], int)
    head = table.matrix[:HEAD]
    n_others = _column_sums(head != 0) - _column_sums(head == 1)
    n_gaps = _column_sums(head != head) if auto else 0
    binary = allowed & (n_others == n_gaps) & (n_gaps < head.shape[0])
    if binary.sum() < 2:
        return widths.tolist(), False
    spans, reference = _blocks_beyond_doubt(table, binary, auto), False
    # Among many blocks that lack a column, a few neighbours may fill every row by coincidence.
    if auto and 2 * _n_columns(spans) < binary.sum():
        others = _blocks_with_a_reference(table, binary)
        if reference := _n_columns(others) > 2 * _n_columns(spans):
            spans = others
    for first, stop in spans:
        widths[first], widths[first + 1 : stop] = stop - first, 0
    return widths[widths > 0].tolist(), reference

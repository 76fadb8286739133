"""The table as the tuned profiles and the exemplars see it.

A number counts through its rank in the sample, so skew, outliers and heaps of zeros do no harm. A
value that occurs once in the sample tells nothing about other rows, so it counts as missing.

For the profiles a row is a short list of (term, size) pairs: a constant, one term for each discrete
value, and for each number its bin, a straight line, and two neighbouring knots of a broken line
over its rank. For the exemplars it is a point: a term for each discrete value, a rank for each
number.
"""

import math
from typing import NamedTuple

import numpy as np

from sklearn_rational._compile import kernel
from sklearn_rational._progress import run_tasks
from sklearn_rational._storage import record
from sklearn_rational._typing import FloatArray, IntArray
from sklearn_rational.categorization.families.layout import layout
from sklearn_rational.categorization.rows import Rows

PAIRS_A_CHUNK = 2**20
N_KNOTS = 6
LINE, KNOT = 0.7, 0.5  # the size of each kind of term; smaller ones are learned later
BIN, HEAPED_BIN = 0.15, 0.7  # exact values matter more in a column that repeats them
ROWS_A_HEAP = 30
FAR = 9.0  # the rank of a missing number: at full distance from every real one


@record("view")
class View(NamedTuple):
    """Which terms the cells map to. Columns and values that came later are missing."""

    starts: IntArray  # (n_discrete + 1,) where each column begins in ``lookup``, without the label
    lookup: IntArray  # the term of a missing cell, then of each value
    edges: FloatArray  # (n_numeric, n_edges) in order, with repeats
    ranks: FloatArray  # (n_numeric, n_edges) the share of the sample below each edge
    moments: FloatArray  # (n_numeric, 3) mean, standard deviation and the size of a bin's term
    first_numeric: int  # the first term of the numbers
    n_terms: int


class Terms(NamedTuple):
    """Rows under a view."""

    ids: IntArray  # (n_rows, n_pairs) uint32
    sizes: FloatArray  # (n_rows, n_pairs) float32
    points: FloatArray  # (n_rows, n_features) float32


def _edges(column: FloatArray, n_edges: int) -> tuple[FloatArray, FloatArray, list[float]]:
    """Half the edges cut the rows evenly, and half the distinct values, for heaped columns."""
    values = np.sort(column[column == column])
    if not len(values):
        values = np.zeros(1)
    distinct = values[np.append(True, values[1:] > values[:-1])]
    places = np.arange(n_edges // 2) / (n_edges // 2 - 1)
    edges = np.sort(
        np.concatenate([v[(places * (len(v) - 1)).astype(int)] for v in (values, distinct)])
    )
    ranks = (values.searchsorted(edges) + values.searchsorted(edges, "right")) / (2 * len(values))
    inner = values.clip(values[len(values) // 200], values[-1 - len(values) // 200])
    bin_size = HEAPED_BIN if len(values) >= ROWS_A_HEAP * len(distinct) else BIN
    return edges, ranks, [inner.mean(), inner.std() or values.std() or 1.0, bin_size]


def _lookup(codes: IntArray, starts: IntArray) -> IntArray:
    """Number the terms in order of appearance, so that renaming values changes nothing."""
    places = (codes + starts[:-1] + 1).ravel()
    has_term = np.bincount(places, minlength=starts[-1]) > 1 + len(codes) // 50_000
    first = np.zeros(starts[-1], np.int64)
    first[places[::-1]] = np.arange(len(places), 0, -1)
    has_term[starts[:-1]], first[starts[:-1]] = True, 0
    column = np.repeat(np.arange(len(starts) - 1), np.diff(starts))
    order, terms = np.lexsort((first, column)), np.empty_like(first)
    terms[order] = np.cumsum(has_term[order])
    return np.where(has_term, terms, terms[starts[column]])


def make_view(rows: Rows, n_values: IntArray) -> View:
    """The view that suits these rows."""
    starts = layout(n_values[1:]) - 1
    lookup = _lookup(rows.codes[:, 1:], starts)
    n_rows, n_numeric = rows.numbers.shape
    n_edges = 2 * int(np.clip(min(0.75 * math.sqrt(n_rows), 10_000 // max(n_numeric, 1)), 4, 128))
    (edges, ranks), moments = np.empty((2, n_numeric, n_edges)), np.empty((n_numeric, 3))
    for j in range(n_numeric):
        edges[j], ranks[j], moments[j] = _edges(rows.numbers[:, j], n_edges)
    first_numeric = 1 + int(lookup.max(initial=0))
    n_terms = first_numeric + n_numeric * (1 + N_KNOTS + n_edges + 1)
    return View(starts, lookup, edges, ranks, moments, first_numeric, n_terms)


@kernel
def _fill(view: View, rows: Rows, index: IntArray, sizes: FloatArray, points: FloatArray) -> None:
    starts, lookup, edges, ranks, moments, first_numeric, _ = view
    codes, numbers = rows
    n_discrete, (n_numeric, n_edges) = len(starts) - 1, edges.shape
    for i in range(len(index)):
        index[i, 0], sizes[i, 0] = 0, 1
        for d in range(n_discrete):
            place, sizes[i, 1 + d] = starts[d] + 1 + codes[i, d + 1], 1
            index[i, 1 + d] = points[i, d] = lookup[place if place < starts[d + 1] else starts[d]]
        for j in range(n_numeric):
            x, rank, line, below = numbers[i, j], 0.5, 0.0, n_edges  # as for a missing number
            if not math.isnan(x):
                below = 0
                for e in range(n_edges - 1):
                    below += edges[j, e] < x
                rank = ranks[j, below]
                if below > 0 and x < edges[j, below]:
                    part = (edges[j, below] - x) / (edges[j, below] - edges[j, below - 1])
                    rank -= part * (rank - ranks[j, below - 1])
                line = (x - moments[j, 0]) / moments[j, 1]
            points[i, n_discrete + j] = FAR if below == n_edges else rank
            knot = np.int64(rank * (N_KNOTS - 1))
            upper = rank * (N_KNOTS - 1) - knot
            p, first = 1 + n_discrete + 4 * j, first_numeric + j * (2 + N_KNOTS + n_edges)
            index[i, p], sizes[i, p] = first, LINE * (4 if line > 4 else -4 if line < -4 else line)
            index[i, p + 1], sizes[i, p + 1] = first + 1 + knot, KNOT * (1 - upper)
            index[i, p + 2], sizes[i, p + 2] = first + 2 + knot, KNOT * upper
            index[i, p + 3], sizes[i, p + 3] = first + 1 + N_KNOTS + below, moments[j, 2]


def n_pairs(view: View) -> int:
    return len(view.starts) + 4 * len(view.edges)


def terms_of(view: View, rows: Rows, n_jobs: int | None = None) -> Terms:
    """Look at rows through a view."""
    shape = len(rows.codes), n_pairs(view)
    points = np.empty((shape[0], len(view.starts) - 1 + len(view.edges)), np.float32)
    terms = Terms(np.empty(shape, np.uint32), np.empty(shape, np.float32), points)
    step = 1 + PAIRS_A_CHUNK // shape[1]
    chunks = [slice(start, start + step) for start in range(0, max(shape[0], 1), step)]
    tasks = [(view, rows.take(chunk), *(part[chunk] for part in terms)) for chunk in chunks]
    run_tasks(_fill, tasks, n_jobs, in_place=True)
    return terms

"""Rows as short lists of terms, in which a cluster's log likelihood is linear.

Term 0 is a constant. The others come in groups, and a feature has one group or two:

==========  ===================================================================================
``CODE``    A term for a gap, then one for each value. A row has one of them.
``NUMBER``  A term for a gap, then one for each knot. A number is shared between the two knots
            around it, so its effect is a broken line that is flat beyond the last knots.
``FLAG``    One term for a sparse column, which a row has only where it is not zero.
==========  ===================================================================================
"""

import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from scipy.sparse import csr_array

from sklearn_rational._compile import kernel
from sklearn_rational._storage import record
from sklearn_rational._typing import FloatArray, IntArray
from sklearn_rational.categorization.learning.knots import Knots
from sklearn_rational.categorization.tables.batch import Batch
from sklearn_rational.categorization.tables.encoder import Encoder
from sklearn_rational.categorization.tables.features import SPARSE

CODE, NUMBER, FLAG = range(3)
FEWEST_KNOTS, MOST_KNOTS, KNOTS_IN_ALL = 3, 40, 480
ROOT_KNOTS = 0.6  # knots for each square root of a row
FEW_VALUES, ONCE = 64, 1.5  # in a column with more, a value that occurs once counts as a gap
MOST_VALUES, MOST_FLAGS = 2**12, 2**15  # the rarest ones beyond these get no term
LARGEST_FLAG = 3.0
PARTS = 2**12  # between two knots; rounding to these keeps a change of units from changing the fit
ENTRIES_A_CHUNK = 2**19  # stays in the processor's cache until it is used


@record("term_basis")
class Basis(NamedTuple):
    """Which terms the cells map to. Flags come last, and a feature's groups are neighbours."""

    kinds: IntArray  # (n_groups,)
    slots: IntArray  # (n_groups,) the column of the codes, the numbers or the sparse matrix
    features: IntArray  # (n_groups,) the place in ``Encoder.features``
    starts: IntArray  # (n_groups + 1,) the first term of each group
    values: FloatArray  # (n_terms,) a code, a knot, or a flag's usual size; NaN for a gap
    lookup_starts: IntArray  # (n_groups that are not flags + 1,)
    lookup: IntArray  # for a gap and then each code, its term's place in the group
    flag_terms: IntArray  # (n_sparse,) the term of each sparse column, or 0

    @property
    def groups(self) -> IntArray:
        """The group of each term; -1 for the constant."""
        return np.repeat(np.arange(-1, len(self.kinds)), np.diff(self.starts, prepend=0))


class Terms(NamedTuple):
    """Rows as a compressed sparse row matrix over the terms."""

    starts: IntArray  # (n_rows + 1,) int32
    ids: IntArray  # uint32
    sizes: FloatArray  # float32

    @property
    def rows(self) -> IntArray:
        """The row of each entry."""
        return np.repeat(np.arange(len(self.starts) - 1), np.diff(self.starts))

    def matrix(self, n_terms: int) -> csr_array:
        """The same arrays, for SciPy."""
        shape = len(self.starts) - 1, n_terms
        return csr_array((self.sizes, self.ids.view(np.int32), self.starts), shape)

    @classmethod
    def of(cls, matrix: csr_array) -> "Terms":
        starts, ids = (np.asarray(part, np.int32) for part in (matrix.indptr, matrix.indices))
        return cls(starts, ids.view(np.uint32), matrix.data)


def by_frequency(codes: IntArray) -> IntArray:
    """The codes that occur, the most frequent first. Renaming them changes no order."""
    counts = np.bincount(codes + 1)[1:]
    earliness = np.zeros(len(counts) + 1, np.intp)
    earliness[codes[::-1]] = np.arange(len(codes))
    present = np.flatnonzero(counts)
    return present[np.lexsort((-earliness[present], -counts[present]))]


def _codes_with_a_term(column: IntArray, weights: FloatArray) -> IntArray:
    if len(codes := by_frequency(column)) <= FEW_VALUES:
        return codes
    return codes[np.bincount(column + 1, weights)[codes + 1] > ONCE][:MOST_VALUES]


def assemble(
    groups: list[tuple[int, int, int, FloatArray]], n_values: IntArray, flags: FloatArray, n: int
) -> Basis:
    """A basis from each group's kind, slot, feature and values.

    ``flags`` has a row of slot, feature and usual size for each flag, out of ``n`` sparse columns.
    """
    gap, lookups = np.array([np.nan]), [np.zeros(0, np.int64)]
    for kind, slot, _, values in groups:
        lookups.append(np.zeros(1 + n_values[slot] if kind == CODE else 0, np.int64))
        if kind == CODE:
            lookups[-1][values.astype(np.intp) + 1] = np.arange(1, len(values) + 1)
    heads = np.array([group[:3] for group in groups]).reshape(-1, 3)
    heads = np.vstack([heads, np.column_stack([np.full(len(flags), FLAG), flags[:, :2]])])
    kinds, slots, features = heads.T.astype(np.int64, order="C")
    starts = np.cumsum([1] + [1 + len(group[3]) for group in groups] + [1] * len(flags))
    flag_terms = np.zeros(n, np.int64)
    flag_terms[slots[len(groups) :]] = starts[len(groups) : -1]
    parts = [gap, *(part for group in groups for part in (gap, group[3])), flags[:, 2]]
    lookup_starts = np.cumsum([len(lookup) for lookup in lookups])
    return Basis(
        kinds,
        slots,
        features,
        starts,
        np.concatenate(parts),
        lookup_starts,
        np.concatenate(lookups),
        flag_terms,
    )


def _flags(batch: Batch, encoder: Encoder) -> FloatArray:
    if batch.sparse is None:
        return np.empty((0, 3))
    columns, n = batch.sparse.indices, batch.sparse.shape[1]
    counts = np.bincount(columns, minlength=n)
    sums = np.bincount(columns, np.abs(batch.sparse.data), n)
    slots = np.sort(np.argsort(-counts, kind="stable")[:MOST_FLAGS])
    usual = np.divide(sums, counts, out=np.ones(n), where=sums > 0)
    features = np.flatnonzero([feature.kind == SPARSE for feature in encoder.features])
    return np.column_stack([slots, features[slots], usual[slots]])


def make_basis(batch: Batch, encoder: Encoder) -> Basis:
    """The basis that suits these rows."""
    codes, numbers = batch.rows
    n_knots = min(ROOT_KNOTS * math.sqrt(len(codes)), KNOTS_IN_ALL / max(numbers.shape[1], 1))
    knots = Knots.of(numbers, np.ones(len(codes)), int(np.clip(n_knots, FEWEST_KNOTS, MOST_KNOTS)))
    groups: list[Any] = []
    for i, feature in enumerate(encoder.features):
        if feature.slot >= 0 and len(
            values := _codes_with_a_term(codes[:, feature.slot], batch.weights)
        ):
            groups.append((CODE, feature.slot, i, values))
        if (slot := feature.number_slot) >= 0 and knots.sizes[slot] > 1:
            groups.append((NUMBER, slot, i, knots.values[slot, : knots.sizes[slot]]))
    return assemble(groups, encoder.n_values, _flags(batch, encoder), len(encoder.sparse))


@kernel
def _fill(basis: Basis, codes: IntArray, numbers: FloatArray, sparse: tuple, out: Terms) -> None:
    kinds, slots, _, starts, values, lookup_starts, lookup, flag_terms = basis
    (pointers, columns, data), (row_starts, ids, sizes) = sparse, out
    one, p = np.uint64(1), np.uint64(0)
    for i in range(len(codes)):
        for g in range(np.uint64(len(lookup_starts) - 1)):
            first, slot = np.uint64(starts[g]), np.uint64(slots[g])
            if kinds[g] == CODE:
                place = lookup_starts[g] + 1 + codes[i, slot]
                ids[p], sizes[p] = first + np.uint64(lookup[np.uint64(place)]), 1
                p += one
                continue
            x, below, part = numbers[i, slot], first, 0.0
            if not math.isnan(x):
                below, n = first + one, np.uint64(starts[g + one] - starts[g] - 2)
                while n > one:
                    half = n >> one
                    below += half * np.uint64(values[below + half] <= x)
                    n -= half
                part = (x - values[below]) / (values[below + one] - values[below])
                part = 1.0 if part > 1 else int(part * PARTS + 0.5) / PARTS if part > 0 else 0.0
            ids[p], sizes[p], ids[p + one], sizes[p + one] = below, 1 - part, below + one, part
            p += one + one
        if len(flag_terms):
            for q in range(pointers[i], pointers[i + 1]):
                term = flag_terms[columns[q]]
                if term:
                    size = math.sqrt(abs(data[q]) / values[term])
                    size = LARGEST_FLAG if size > LARGEST_FLAG else size
                    ids[p], sizes[p] = term, -size if data[q] < 0 else size
                    p += one
        row_starts[i + 1] = p


_NOT_SPARSE = np.zeros(0, np.int64), np.zeros(0, np.int64), np.zeros(0)


def row_length(basis: Basis, batch: Batch) -> float:
    """The mean number of entries in a row, or a little more."""
    n_flags = 0 if batch.sparse is None else batch.sparse.nnz / max(len(batch), 1)
    return len(basis.lookup_starts) - 1 + int(np.count_nonzero(basis.kinds == NUMBER)) + n_flags


def terms_of(basis: Basis, batch: Batch) -> Terms:
    """The rows' terms, without the constant."""
    sparse, n_entries = batch.sparse, round(len(batch) * row_length(basis, batch))
    arrays = _NOT_SPARSE
    if sparse is not None:
        arrays = sparse.indptr.astype(np.int64), sparse.indices.astype(np.int64), sparse.data * 1.0
    starts = np.zeros(len(batch) + 1, np.int32)
    ids, sizes = np.empty(n_entries, np.uint32), np.empty(n_entries, np.float32)
    _fill(basis, *batch.rows, arrays, Terms(starts, ids, sizes))
    return Terms(starts, ids[: starts[-1]], sizes[: starts[-1]])


def chunks(basis: Basis, batch: Batch, extra: float) -> Iterator[tuple[slice, Terms]]:
    """The terms of a few rows at a time; the caller holds ``extra`` numbers for each row."""
    step = 1 + int(ENTRIES_A_CHUNK / (1 + row_length(basis, batch) + extra))
    for start in range(0, len(batch), step):
        chunk = slice(start, start + step)
        yield chunk, terms_of(basis, batch if step >= len(batch) else batch.take(chunk))


@kernel
def add_tallies(terms: Terms, columns: IntArray, weights: FloatArray, out: FloatArray) -> None:
    """Add each row, with its weight, to its column of ``out``. Term 0 holds the columns' sizes."""
    starts, ids, sizes = terms
    for i in range(len(columns)):
        if weights[i] > 0:
            out[0, columns[i]] += weights[i]
            for p in range(starts[i], starts[i + 1]):
                out[ids[p], columns[i]] += weights[i] * sizes[p]


def tally(terms: Terms, columns: IntArray, weights: FloatArray, shape: tuple) -> FloatArray:
    """The weight of each term in each column."""
    out = np.zeros(shape)
    add_tallies(terms, columns.astype(np.int64), weights, out)
    return out


def without_firsts(basis: Basis, terms: Terms) -> Terms:
    """Drop in place the entries that add nothing where each group's first value has no effect.

    That is its most frequent code or its lowest knot, so often most of the entries.
    """
    matrix, kept = terms.matrix(len(basis.values)), np.ones(len(basis.values), bool)
    kept[basis.starts[: len(basis.lookup_starts) - 1] + 1] = False
    matrix.data *= kept[matrix.indices]
    matrix.eliminate_zeros()
    return Terms.of(matrix)


def group_shares(basis: Basis, totals: FloatArray) -> FloatArray:
    """Each term's share of its group's observed cells, from total weights; 0 for gaps and flags."""
    groups, shares = basis.groups + 1, totals.copy()
    shares[0] = shares[basis.starts[:-1]] = 0
    return shares / np.maximum(np.bincount(groups, shares)[groups], np.finfo(float).tiny)

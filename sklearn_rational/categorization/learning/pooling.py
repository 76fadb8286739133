"""Pool identical rows, so that a whole weight and that many copies are the same table."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from sklearn_rational._typing import IntArray
from sklearn_rational.categorization.rows import MISSING
from sklearn_rational.categorization.tables.batch import Batch

MOST_PACKED = 2**31  # the codes of several columns share a key up to this size


def _mixed(bits: np.ndarray) -> np.ndarray:
    """The finaliser of SplitMix64 (Steele, Lea and Flood, 2014)."""
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return bits ^ (bits >> np.uint64(31))


def _sparse_hashes(batch: Batch) -> np.ndarray:
    cells = batch.sparse
    terms = _mixed(_mixed(cells.indices.astype(np.uint64) + np.uint64(1)) + cells.data.view("u8"))
    return np.diff(np.append(np.uint64(0), terms.cumsum())[cells.indptr])


def _code_keys(batch: Batch) -> Iterator[IntArray]:
    """Codes go by how often they occur, so that the names of values do not matter."""
    key, size = np.zeros(len(batch), np.int64), 1
    for codes in batch.rows.codes.T:
        shares = np.bincount(codes - MISSING, batch.weights)
        if np.count_nonzero(shares) > 1:
            if size * len(shares) > MOST_PACKED:
                yield key
                key, size = np.zeros_like(key), 1
            ranks = np.argsort(np.argsort(shares, kind="stable"))
            key, size = key * len(shares) + ranks[codes - MISSING], size * len(shares)
    yield key


def _keys(batch: Batch) -> Iterator[np.ndarray]:
    yield from batch.rows.numbers.T
    if batch.sparse is not None:
        yield _sparse_hashes(batch)
    yield from _code_keys(batch)


def rank_in_class(labels: IntArray) -> IntArray:
    """How many earlier rows have the same label."""
    ranks, counts = np.empty(len(labels), np.intp), np.bincount(labels)
    order = np.argsort(labels.astype(np.min_scalar_type(len(counts))), kind="stable")
    ranks[order] = np.arange(len(labels)) - np.repeat(np.cumsum(counts) - counts, counts)
    return ranks


def _dense_ranks(key: np.ndarray) -> IntArray:
    if key.dtype.kind == "i" and key.max() < 4 * len(key):
        return (np.bincount(key) > 0).cumsum()[key] - 1
    return np.unique(key, return_inverse=True)[1]


def _row_ranks(batch: Batch) -> IntArray:
    """Each row's place among the distinct rows in sorted order."""
    ranks = np.zeros(len(batch), np.int64)
    tied = np.arange(len(batch))
    for key in _keys(batch):
        # A rank is the number of rows that come first, so only tied rows need further columns.
        inner = _dense_ranks(key[tied])
        groups = _dense_ranks(ranks[tied] * (inner.max() + 1) + inner)
        sizes, outer = np.bincount(groups), np.empty(groups.max() + 1, np.int64)
        outer[groups] = ranks[tied]
        ahead = sizes.cumsum() - sizes
        ranks[tied] = (outer + ahead - ahead[outer.searchsorted(outer)])[groups]
        if not len(tied := tied[sizes[groups] > 1]):
            break
    return _dense_ranks(ranks)


def pooled(batch: Batch, seed: int) -> tuple[Batch, IntArray]:
    """The distinct rows with their summed weights, in a random order, and each row's place.

    The order depends on the seed and on the set of rows alone. A row of weight 0 has place -1.
    """
    index = np.full(len(batch), -1)
    kept = np.flatnonzero(batch.weights)
    batch = batch if len(kept) == len(batch) else batch.take(kept)
    ranks = _row_ranks(batch)
    index[kept] = places = np.random.default_rng(seed).permutation(ranks.max() + 1)[ranks]
    sources = np.empty(ranks.max() + 1, np.intp)
    sources[places] = np.arange(len(places))
    weights = np.bincount(places, batch.weights).astype(float, copy=False)
    return replace(batch.take(sources), weights=weights), index

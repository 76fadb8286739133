"""Which clusters a row belongs to. Every prediction is an average under these weights."""

from collections.abc import Iterator

import numpy as np

from sklearn_rational._compile import kernel
from sklearn_rational._typing import FloatArray
from sklearn_rational.categorization._clusters import NOBODY, SIZE, Prior, Rows, weigh
from sklearn_rational.categorization._lanes import WIDTH, load, store
from sklearn_rational.categorization._partitions import roomy_copy
from sklearn_rational.categorization._seating import chunk_rows

WEIGHTS_A_CHUNK = 2**16  # stays in the processor's cache until it is used


@kernel
def _memberships(
    stats: FloatArray,
    n_used: int,
    prior: Prior,
    rows: Rows,
    start: int,
    weights: FloatArray,
    out: FloatArray,
    masses: FloatArray,
) -> None:
    for i in range(len(out)):
        mass, shift = weigh(stats, n_used, prior, rows, start + i, np.int64(NOBODY), weights)
        masses[0, i], masses[1, i] = mass, shift
        for k in range(0, n_used + 1, WIDTH):
            store(out, (i, k), load(weights, (0, k)) * (1 / mass))


def with_new_cluster(clusters: FloatArray) -> FloatArray:
    """Append the empty column that stands for a new cluster."""
    return np.column_stack([clusters, np.zeros(len(clusters))])


def memberships(
    clusters: FloatArray, prior: Prior, rows: Rows
) -> Iterator[tuple[slice, FloatArray, FloatArray]]:
    """Yield, chunk by chunk: the rows, P(cluster | row) with the new cluster last, log p(row)."""
    n_rows, n_used = len(rows.codes), clusters.shape[1]
    stats = roomy_copy(clusters, n_used)
    capacity = stats.shape[1]
    step = min(chunk_rows(rows, capacity), 1 + WEIGHTS_A_CHUNK // capacity)
    everyone = np.log(clusters[SIZE].sum() + prior.concentration)
    for start in range(0, n_rows, step):
        size = min(step, n_rows - start)
        out, masses = np.empty((size, capacity)), np.empty((2, size))
        _memberships(stats, n_used, prior, rows, start, np.empty((2, capacity)), out, masses)
        yield (
            slice(start, start + size),
            out[:, : n_used + 1],
            np.log(masses[0]) + masses[1] - everyone,
        )


def average(clusters: FloatArray, prior: Prior, rows: Rows, values: FloatArray) -> FloatArray:
    """Average ``values``, (n_clusters + 1, n_outputs), under each row's memberships."""
    result = np.empty((len(rows.codes), values.shape[1]))
    for chunk, weights, _ in memberships(clusters, prior, rows):
        np.matmul(weights, values, out=result[chunk])
    return result

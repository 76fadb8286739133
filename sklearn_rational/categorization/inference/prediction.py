"""Which clusters a row belongs to. Every prediction is an average under these weights."""

import math
from collections.abc import Iterator

import numpy as np

from sklearn_rational._compile import inlined, kernel
from sklearn_rational._typing import FloatArray, int64
from sklearn_rational.categorization.families.discrete import value_probabilities
from sklearn_rational.categorization.families.layout import NOBODY, SIZE, Prior
from sklearn_rational.categorization.inference.clusters import weigh
from sklearn_rational.categorization.inference.partitions import roomy_copy
from sklearn_rational.categorization.inference.seating import chunk_rows
from sklearn_rational.categorization.inference.simd import WIDTH, load, store
from sklearn_rational.categorization.rows import Rows

WEIGHTS_A_CHUNK = 2**16  # stays in the processor's cache until it is used


@inlined
def _without_new(stats: FloatArray, n_used: int, shift: float, weights: FloatArray) -> float:
    """The sum of the old clusters' weights, rescaled if the new cluster has drowned them."""
    mass, top = 0.0, -math.inf
    for k in range(n_used):
        mass += weights[0, k]
    if mass < 1e-100 and shift != 0:
        for k in range(n_used):
            top = weights[1, k] if weights[1, k] > top else top
        mass = 0.0
        for k in range(n_used):
            weights[0, k] = stats[SIZE, k] * math.exp(weights[1, k] - top)
            mass += weights[0, k]
    return mass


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
    new_cluster: bool,
) -> None:
    for i in range(len(out)):
        mass, shift = weigh(stats, n_used, prior, rows, start + i, int64(NOBODY), weights)
        masses[0, i], masses[1, i] = mass, shift
        if not new_cluster:
            mass = _without_new(stats, n_used, shift, weights)
        for k in range(0, n_used + 1, WIDTH):
            store(out, (i, k), load(weights, (0, k)) * (1 / mass))


def with_new_cluster(clusters: FloatArray) -> FloatArray:
    """Append the empty column that stands for a new cluster."""
    return np.column_stack([clusters, np.zeros(len(clusters))])


def memberships(
    clusters: FloatArray, prior: Prior, rows: Rows, new_cluster: bool = True
) -> Iterator[tuple[slice, FloatArray, FloatArray]]:
    """Yield, chunk by chunk: the rows, P(cluster | row) with the new cluster last, log p(row).

    Without ``new_cluster``, the probabilities are given that the row is in an old cluster.
    """
    n_rows, n_used = len(rows.codes), clusters.shape[1]
    stats = roomy_copy(clusters, n_used)
    capacity = stats.shape[1]
    step = min(chunk_rows(rows, capacity), 1 + WEIGHTS_A_CHUNK // capacity)
    everyone = np.log(clusters[SIZE].sum() + prior.concentration)
    for start in range(0, n_rows, step):
        size = min(step, n_rows - start)
        out, masses = np.empty((size, capacity)), np.empty((2, size))
        scratch = np.empty((2, capacity))
        _memberships(stats, n_used, prior, rows, start, scratch, out, masses, new_cluster)
        yield (
            slice(start, start + size),
            out[:, : n_used + new_cluster],
            np.log(masses[0]) + masses[1] - everyone,
        )


def average(clusters: FloatArray, prior: Prior, rows: Rows, values: FloatArray) -> FloatArray:
    """Average ``values``, (n_clusters + 1, n_outputs), under each row's memberships."""
    result = np.empty((len(rows.codes), values.shape[1]))
    for chunk, weights, _ in memberships(clusters, prior, rows):
        np.matmul(weights, values, out=result[chunk])
    return result


def column_probabilities(clusters: FloatArray, prior: Prior, rows: Rows, column: int) -> FloatArray:
    """P(value | row) by code, for a discrete column that is missing in ``rows``."""
    values = value_probabilities(with_new_cluster(clusters), prior, column)
    return average(clusters, prior, rows, np.ascontiguousarray(values.T))

"""Weighted partitions: what every inference method leaves behind."""

import math
from typing import NamedTuple

import numpy as np

from sklearn_rational._compile import kernel
from sklearn_rational._running import require_memory
from sklearn_rational._typing import FloatArray, IntArray
from sklearn_rational.categorization.families.layout import SIZE, Prior
from sklearn_rational.categorization.inference.clusters import FORGOTTEN, log_cluster
from sklearn_rational.categorization.inference.simd import aligned_zeros, padded


class Partitions(NamedTuple):
    """The statistics of one or more partitions of the same rows."""

    stats: FloatArray  # (n_partitions, n_stats, capacity), zero past each one's clusters
    n_clusters: IntArray  # (n_partitions,)
    copies: IntArray  # (n_partitions,) how many particles each stands for
    log_evidence: FloatArray  # (n_partitions,) sum of log p(row | earlier rows)

    @property
    def weights(self) -> FloatArray:
        return self.copies / self.copies.sum()

    def clusters(self, p: int) -> FloatArray:
        """The statistics of partition ``p``, of shape (n_stats, n_clusters[p])."""
        return self.stats[p, :, : self.n_clusters[p]]


def no_rows(prior: Prior, n_partitions: int, copies: int = 1) -> Partitions:
    """Partitions that have seen nothing."""
    return Partitions(
        np.zeros((n_partitions, prior.n_stats, 0)),
        np.zeros(n_partitions, np.int64),
        np.full(n_partitions, copies, np.int64),
        np.zeros(n_partitions),
    )


def roomy_copy(stats: FloatArray, n_used: int) -> FloatArray:
    """A copy of the first ``n_used`` clusters with room for more, and for the empty one after."""
    shape = (*stats.shape[:-1], padded(n_used + n_used // 4 + 2))
    require_memory(8 * math.prod(shape), f"Keeping {n_used:,} clusters (raise coupling)")
    copy = aligned_zeros(shape)
    copy[..., :n_used] = stats[..., :n_used]
    return copy


def stack(stats: list[FloatArray], log_evidence: list[float]) -> Partitions:
    """Equally weighted partitions, from statistics that have no empty cluster."""
    n_clusters = np.array([one.shape[1] for one in stats], np.int64)
    together = np.zeros((len(stats), len(stats[0]), n_clusters.max()))
    for target, one in zip(together, stats, strict=True):
        target[:, : one.shape[1]] = one
    return Partitions(together, n_clusters, np.ones_like(n_clusters), np.array(log_evidence))


def widen(stats: FloatArray, old: IntArray, prior: Prior) -> FloatArray:
    """Move statistics laid out by the starts ``old`` to a prior with more values or columns."""
    if stats.shape[-2] == prior.n_stats:
        return stats
    # Values and columns are only ever appended, so each old block moves as a whole.
    lengths = np.diff([0, *old, stats.shape[-2]])
    shifts = [0, *(prior.starts[: len(old) - 1] - old[:-1]), prior.starts[-1] - old[-1]]
    wider = np.zeros((*stats.shape[:-2], prior.n_stats, stats.shape[-1]))
    wider[..., np.arange(stats.shape[-2]) + np.repeat(shifts, lengths), :] = stats
    return wider


def without_forgotten(partitions: Partitions) -> Partitions:
    """Drop the clusters that have faded away, so that an endless stream stays bounded."""
    kept = partitions.stats[:, SIZE] > FORGOTTEN
    if kept.sum() == partitions.n_clusters.sum():
        return partitions
    clusters = [stats[:, mask] for stats, mask in zip(partitions.stats, kept, strict=True)]
    return stack(clusters, list(partitions.log_evidence))._replace(copies=partitions.copies)


def side_by_side(partitions: Partitions) -> FloatArray:
    """A copy of the clusters of one partition after another, (n_stats, sum of n_clusters)."""
    stats, n_clusters = partitions.stats, partitions.n_clusters
    return stats.transpose(1, 0, 2)[:, np.arange(stats.shape[2]) < n_clusters[:, None]]


def pool(partitions: Partitions) -> FloatArray:
    """All clusters as one mixture: each size is scaled by the weight of its partition.

    The partitions hold the same number of rows and share their new cluster, so predicting from the
    pool sums numerator and denominator over them before it divides.
    """
    pooled = side_by_side(partitions)
    pooled[SIZE] *= np.repeat(partitions.weights, partitions.n_clusters)
    return pooled


@kernel
def _log_joint(stats: FloatArray, n_clusters: int, prior: Prior) -> float:
    result = 0.0
    for k in range(n_clusters):
        result += log_cluster(stats, k, prior)
    return result


def log_joint(partitions: Partitions, prior: Prior) -> FloatArray:
    """log p(partition, rows) for each partition."""
    n_rows, alpha = partitions.stats[0, SIZE].sum(), prior.concentration
    pairs = zip(partitions.stats, partitions.n_clusters, strict=True)
    terms = np.array([_log_joint(stats, n_clusters, prior) for stats, n_clusters in pairs])
    return terms + math.lgamma(alpha) - math.lgamma(alpha + n_rows)


def most_probable(partitions: Partitions, prior: Prior) -> int:
    """The index of the partition with the highest posterior probability."""
    return int(log_joint(partitions, prior).argmax()) if len(partitions.copies) > 1 else 0

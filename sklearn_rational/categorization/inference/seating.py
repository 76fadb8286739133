"""One pass over the rows that seats each in a cluster of a single partition.

Three algorithms are this one loop. Local MAP seats each new row in its most probable cluster. A
one-particle filter draws the cluster instead. A Gibbs sweep does the same for rows that already
have a seat, leaving each out of its own cluster.
"""

import math
from dataclasses import dataclass

import numpy as np

from sklearn_rational._compile import inlined, kernel
from sklearn_rational._progress import Progress
from sklearn_rational._typing import FloatArray, IntArray, int64
from sklearn_rational.categorization.families.layout import NOBODY, SIZE, Prior
from sklearn_rational.categorization.inference.clusters import add, draw, fade, weigh
from sklearn_rational.categorization.inference.partitions import roomy_copy
from sklearn_rational.categorization.inference.randomness import uniform
from sklearn_rational.categorization.inference.simd import WIDTH, aligned_zeros, largest, load
from sklearn_rational.categorization.inference.weights import quantised
from sklearn_rational.categorization.rows import Rows

TIE = 1e-10  # weights within this relative distance of the largest are tied with it
CELLS_A_CHUNK = 2**26  # cells times clusters between returns to Python: hundredths of a second
ROW_COST, NUMBER_COST = 4, 16  # of weighing any row and one numeric cell, in discrete cells


def row_cost(rows: Rows) -> int:
    """The work of weighing one row against one cluster, in discrete cells."""
    return ROW_COST + rows.codes.shape[1] + NUMBER_COST * rows.numbers.shape[1]


def chunk_rows(rows: Rows, n_clusters: int) -> int:
    """How many rows a kernel may weigh against ``n_clusters`` before Ctrl-C needs a turn."""
    return max(1, CELLS_A_CHUNK // (row_cost(rows) * n_clusters))


@inlined
def most_probable_cluster(weights: FloatArray, n_used: int, u: float) -> int:
    """The cluster with the largest weight; ``u`` in (0, 1) breaks ties uniformly."""
    best = 0.0
    for k in range(0, n_used + 1, WIDTH):
        here = largest(load(weights, (0, k)))
        best = here if here > best else best
    n_tied = 0
    for k in range(n_used + 1):
        weights[0, k] = weights[0, k] >= best * (1 - TIE)
        n_tied += weights[0, k] > 0
    return draw(weights, n_used, u * n_tied)


@inlined
def first_empty(stats: FloatArray) -> int:
    """Where a new cluster goes: in the first gap that a Gibbs move has left, or at the end."""
    k = 0
    while stats[SIZE, k] > 0:
        k += 1
    return k


@kernel
def _seat(
    stats: FloatArray,
    n_used: int,
    prior: Prior,
    rows: Rows,
    seats: IntArray,
    row_weights: FloatArray,
    retention: float,
    start: int,
    stop: int,
    greedy: bool,
    seed: int,
    clock: int,
    weights: FloatArray,
) -> tuple[int, int, float]:
    """Seat rows until ``stop`` or until ``stats`` is full. Returns next row, n_used, log mass."""
    log_mass = 0.0
    for i in range(start, stop):
        if n_used + 2 > stats.shape[1]:
            return i, n_used, log_mass
        own, weight = int64(seats[i]), row_weights[i]
        if retention < 1:
            fade(stats, n_used, retention**weight)
        mass, shift = weigh(stats, n_used, prior, rows, i, own, weights, weight)
        u = uniform(seed, clock + i)
        if own == NOBODY:
            log_mass += weight * (math.log(mass) + shift)
        elif greedy:
            add(stats, own, prior, rows, i, -weight)
        else:  # most rows stay where they are, so try that first
            stay = weights[0, own]
            if u * mass < stay:
                continue
            u, mass = (u * mass - stay) / (mass - stay), mass - stay
            weights[0, own] = 0.0
            add(stats, own, prior, rows, i, -weight)
        k = most_probable_cluster(weights, n_used, u) if greedy else draw(weights, n_used, u * mass)
        if k == n_used:
            k = first_empty(stats)
            n_used += k == n_used
        add(stats, k, prior, rows, i, weight)
        seats[i] = k
    return stop, n_used, log_mass


@dataclass
class Seating:
    """One partition while it is being changed. It owns its arrays."""

    stats: FloatArray
    n_used: int  # clusters in use, and gaps between them
    seats: IntArray  # (n_rows,) the cluster of each row of this call, or NOBODY
    row_weights: FloatArray  # (n_rows,) a row is seated as one, and counted this many times

    @classmethod
    def after(
        cls, clusters: FloatArray, n_rows: int, row_weights: FloatArray | None = None
    ) -> "Seating":
        """Start from the clusters of earlier rows, with ``n_rows`` still to seat."""
        n_used, seats = clusters.shape[1], np.full(n_rows, NOBODY, np.int32)
        row_weights = np.ones(n_rows) if row_weights is None else quantised(row_weights)
        return cls(roomy_copy(clusters, n_used), n_used, seats, row_weights)

    @property
    def clusters(self) -> FloatArray:
        return self.stats[:, : self.n_used]

    def make_room(self) -> None:
        if self.n_used + 2 > self.stats.shape[1]:
            self.stats = roomy_copy(self.stats, self.n_used)

    def sweep(
        self,
        prior: Prior,
        rows: Rows,
        seed: int,
        clock: int,
        progress: Progress,
        *,
        greedy: bool = False,
        retention: float = 1.0,
    ) -> float:
        """Seat every row once; row ``i`` uses random number ``clock + i`` of stream ``seed``.

        Only a first sweep may fade the clusters by a ``retention`` below 1.
        Returns, over the rows that had no seat, the sum of the logs of their total weights.
        """
        start, log_mass = 0, 0.0
        while start < len(self.seats):
            self.make_room()
            capacity = self.stats.shape[1]
            stop = min(len(self.seats), start + chunk_rows(rows, capacity))
            arguments = (self.seats, self.row_weights, retention, start, stop, greedy, seed, clock)
            scratch = aligned_zeros((2, capacity))
            stop, self.n_used, part = _seat(
                self.stats, self.n_used, prior, rows, *arguments, scratch
            )
            progress.advance(stop - start)
            start, log_mass = stop, log_mass + part
        return log_mass

    def close_gaps(self) -> None:
        """Drop the empty clusters and renumber the seats."""
        used = self.stats[SIZE, : self.n_used] > 0
        if not used.all():
            kept = self.clusters[:, used]
            self.seats = (np.cumsum(used, dtype=np.int32) - np.int32(1))[self.seats]
            self.stats[:, : self.n_used] = 0
            self.n_used = kept.shape[1]
            self.stats[:, : self.n_used] = kept

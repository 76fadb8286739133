"""The particle filter of Sanborn, Griffiths and Navarro (2010).

For each row, the next particles are drawn independently from all (particle, cluster) pairs at
once. Draws of the same pair are the same partition, so it is kept once with a count of copies.
The draws come out sorted, as normalised sums of exponentials, so one walk over the pairs places
them all.
"""

import math
from typing import NamedTuple

import numpy as np

from sklearn_rational._compile import inlined, kernel
from sklearn_rational._progress import Progress
from sklearn_rational._running import require_memory
from sklearn_rational._typing import FloatArray, IntArray, int64
from sklearn_rational.categorization.engine.clusters import NOBODY, Prior, Rows, add, weigh
from sklearn_rational.categorization.engine.lanes import WIDTH, aligned_zeros, load, padded, store
from sklearn_rational.categorization.engine.partitions import Partitions, roomy_copy
from sklearn_rational.categorization.engine.randomness import uniform
from sklearn_rational.categorization.engine.seating import chunk_rows


class Swarm(NamedTuple):
    """The distinct particles and their working memory; ``n`` is the number of particles."""

    stats: FloatArray  # (n, n_stats, capacity) by slot
    n_clusters: IntArray  # (n,) by slot
    slots: IntArray  # (2 n,) the slots of the distinct particles, then the free ones, then scratch
    copies: IntArray  # (n,) by distinct particle, as are the rest
    parents: IntArray  # (n,) the distinct particle of the row before that each came from
    choices: IntArray  # (n,) the cluster in which each seated the latest row
    weights: FloatArray  # (n, 2, capacity)
    masses: FloatArray  # (2, n) the sum of each one's weights, and the factor that makes them joint
    draws: FloatArray  # (padded(n + 1),)


def make_swarm(partitions: Partitions, capacity: int = 0) -> Swarm:
    """A working copy of ``partitions`` with a slot for every particle."""
    n, (n_live, n_stats, n_used) = int(partitions.copies.sum()), partitions.stats.shape
    capacity = padded(max(capacity, n_used + 2))
    require_memory(8 * n * (n_stats + 2) * capacity, f"n_particles={n:,}")
    stats = aligned_zeros((n, n_stats, capacity))
    n_clusters, copies, parents, choices = np.zeros((4, n), np.int64)
    stats[:n_live, :, :n_used] = partitions.stats
    n_clusters[:n_live], copies[:n_live] = partitions.n_clusters, partitions.copies
    scratch = np.empty((n, 2, capacity)), np.empty((2, n)), np.ones(padded(n + 1))
    return Swarm(stats, n_clusters, np.arange(2 * n), copies, parents, choices, *scratch)


@inlined
def weigh_swarm(swarm: Swarm, n_live: int, prior: Prior, rows: Rows, i: int) -> tuple[float, float]:
    """Weigh all pairs: pair (p, k) gets ``masses[1, p] * weights[p, 0, k]``.

    Returns the sum over the pairs and the log of the factor that they were divided by.
    """
    masses, top = swarm.masses, -math.inf
    for p in range(n_live):
        slot = swarm.slots[p]
        masses[0, p], masses[1, p] = weigh(
            swarm.stats[slot],
            swarm.n_clusters[slot],
            prior,
            rows,
            i,
            int64(NOBODY),
            swarm.weights[p],
        )
        top = masses[1, p] if masses[1, p] > top else top
    mass = 0.0
    for p in range(n_live):
        masses[1, p] = swarm.copies[p] * (
            1.0 if masses[1, p] == top else math.exp(masses[1, p] - top)
        )
        mass += masses[0, p] * masses[1, p]
    return mass, top


@inlined
def _resample(swarm: Swarm, n_live: int, mass: float, seed: int, clock: int) -> int:
    """Fill parents, choices and copies with the distinct draws. Returns how many there are."""
    draws, masses, n = swarm.draws, swarm.masses, len(swarm.copies)
    for j in range(len(draws)):
        draws[j] = uniform(seed, clock * (n + 1) + j)
    for j in range(0, len(draws), WIDTH):
        store(draws, j, 0.0 - math.log(load(draws, j)))
    running = 0.0
    for j in range(n + 1):
        running += draws[j]
        draws[j] = running
    unit = running / mass
    j, n_next, before = 0, 0, 0.0
    for p in range(n_live):
        factor, n_used = unit * masses[1, p], swarm.n_clusters[swarm.slots[p]]
        edge, end = before, before + factor * masses[0, p]
        for k in range(n_used + 1):
            if j == n or (draws[j] > end and p < n_live - 1):
                break
            edge += factor * swarm.weights[p, 0, k]
            first = j
            # The last pair takes what rounding has left over.
            while j < n and (draws[j] <= edge or (k == n_used and p == n_live - 1)):
                j += 1
            if j > first:
                swarm.parents[n_next], swarm.choices[n_next] = p, k
                swarm.copies[n_next] = j - first
                n_next += 1
        before = end
    return n_next


@inlined
def advance_swarm(
    swarm: Swarm, n_live: int, mass: float, prior: Prior, rows: Rows, i: int, seed: int, clock: int
) -> int:
    """Seat row ``i``, just weighed, in newly drawn particles. Returns how many are distinct."""
    stats, slots, parents, n = swarm.stats, swarm.slots, swarm.parents, len(swarm.copies)
    n_next = _resample(swarm, n_live, mass, seed, clock)

    # Line the slots up in the scratch half: the parents' first, and the others from the back.
    n_parents, free, child = 0, 2 * n, 0
    for p in range(n):
        if child < n_next and parents[child] == p:
            slots[n + n_parents] = slots[p]
            n_parents += 1
            while child < n_next and parents[child] == p:
                child += 1
        else:
            free -= 1
            slots[free] = slots[p]

    # A parent's last child takes over its slot, and each earlier one gets a copy.
    parent = n
    for child in range(n_next):
        slot = source = slots[parent]
        if child + 1 < n_next and parents[child + 1] == parents[child]:
            slot = slots[free]
            free += 1
            swarm.n_clusters[slot] = swarm.n_clusters[source]
            for row in range(stats.shape[1]):
                for k in range(0, stats.shape[2], WIDTH):
                    store(stats, (slot, row, k), load(stats, (source, row, k)))
        else:
            parent += 1
        slots[child] = slot
        add(stats[slot], swarm.choices[child], prior, rows, i, 1.0)
        swarm.n_clusters[slot] += swarm.choices[child] == swarm.n_clusters[slot]
    for p in range(n_next, n):
        slots[p] = slots[free + p - n_next]
    return n_next


@kernel
def _filter(
    swarm: Swarm,
    n_live: int,
    prior: Prior,
    rows: Rows,
    start: int,
    stop: int,
    seed: int,
    clock: int,
    history: IntArray,
    ends: IntArray,
) -> tuple[int, int, float]:
    """Filter rows until ``stop`` or until ``stats`` is full. Returns next row, n_live, log mass."""
    n_clusters, slots, parents, choices = (
        swarm.n_clusters,
        swarm.slots,
        swarm.parents,
        swarm.choices,
    )
    capacity, log_mass = swarm.stats.shape[2], 0.0
    for i in range(start, stop):
        for p in range(n_live):
            if n_clusters[slots[p]] + 2 > capacity:
                return i, n_live, log_mass
        mass, shift = weigh_swarm(swarm, n_live, prior, rows, i)
        log_mass += math.log(mass / len(parents)) + shift
        n_live = advance_swarm(swarm, n_live, mass, prior, rows, i, seed, clock + i)
        for p in range(n_live):
            history[ends[i] + p, 0], history[ends[i] + p, 1] = parents[p], choices[p]
        ends[i + 1] = ends[i] + n_live
    return stop, n_live, log_mass


@kernel
def _trace_back(history: IntArray, ends: IntArray, lines: IntArray, seats: IntArray) -> None:
    """Follow each final particle through its parents and note where it seated every row."""
    for i in range(seats.shape[0] - 1, -1, -1):
        for p in range(len(lines)):
            seats[i, p] = history[ends[i] + lines[p], 1]
            lines[p] = history[ends[i] + lines[p], 0]


def filter_rows(
    partitions: Partitions, prior: Prior, rows: Rows, seed: int, clock: int, progress: Progress
) -> tuple[Partitions, IntArray]:
    """Extend the particles by ``rows``, whose first is number ``clock`` of the whole stream.

    Returns them with their seats, of shape (n_distinct, n_rows). Their ``log_evidence`` has grown
    by the logs of the rows' mean total weights.
    """
    n_rows, n = len(rows.codes), int(partitions.copies.sum())
    require_memory(12 * n * n_rows, f"n_particles={n:,} on {n_rows:,} rows at once")
    swarm, n_live = make_swarm(partitions), len(partitions.copies)
    history, ends = np.empty((n * n_rows, 2), np.int32), np.zeros(n_rows + 1, np.int64)
    start, log_evidence = 0, partitions.log_evidence[0]
    while start < n_rows:
        n_used = swarm.n_clusters.max()
        if n_used + 2 > swarm.stats.shape[2]:
            stats = roomy_copy(swarm.stats, n_used)
            swarm = swarm._replace(stats=stats, weights=np.empty((n, 2, stats.shape[2])))
        stop = min(n_rows, start + chunk_rows(rows, n * swarm.stats.shape[2]))
        stop, n_live, part = _filter(
            swarm, n_live, prior, rows, start, stop, seed, clock, history, ends
        )
        progress.advance(stop - start)
        start, log_evidence = stop, log_evidence + part
    seats = np.empty((n_rows, n_live), np.int32)
    _trace_back(history, ends, np.arange(n_live), seats)
    live = swarm.slots[:n_live]
    n_clusters = swarm.n_clusters[live]
    stats = np.ascontiguousarray(swarm.stats[live, :, : n_clusters.max()])
    copies = swarm.copies[:n_live].copy()
    return Partitions(stats, n_clusters, copies, np.full(n_live, log_evidence)), seats.T

"""The particles of a filter, and one step of it.

Particles descend from a recent ancestor, so most of their clusters are the same. Each distinct
cluster is one column of a pool, where it is weighed once, and a particle is a list of columns. A
column is copied only when some of its holders seat a row in it and others do not.

The next particles are drawn independently from all (particle, cluster) pairs at once. Draws of the
same pair are the same partition, so it is kept once with a count of copies. The draws come out
sorted, as normalised sums of exponentials, so one walk over the pairs places them all.
"""

import math
from typing import NamedTuple

import numpy as np

from sklearn_rational._compile import inlined
from sklearn_rational._running import require_memory
from sklearn_rational._typing import FloatArray, IntArray, int64
from sklearn_rational.categorization.families.layout import NOBODY, SIZE, Prior
from sklearn_rational.categorization.inference.clusters import add, weigh
from sklearn_rational.categorization.inference.randomness import uniform
from sklearn_rational.categorization.inference.simd import WIDTH, aligned_zeros, load, padded, store
from sklearn_rational.categorization.rows import Rows

N_LIVE, N_USED, LONGEST = range(3)  # how many particles, columns, and clusters at most
HOLDERS, TAKERS, TARGET = range(3)  # who holds a column, who seats the row in it, and where it goes
ONE = np.uint64(1)  # an unsigned index needs no check for wrapping around
COUNTLESS = 2**62  # the holders of the last column, so that it is never free or changed


class ParticlePool(NamedTuple):
    """The distinct particles and their working memory; ``n`` is the number of particles."""

    counts: IntArray  # (3,) N_LIVE, N_USED and LONGEST
    stats: FloatArray  # (n_stats, capacity) the pool; a free column has size 0; the last is empty
    weights: FloatArray  # (2, capacity)
    ledger: IntArray  # (3, capacity) HOLDERS, TAKERS and TARGET
    members: IntArray  # (n, room) by slot: each cluster's column, and after them the last column
    n_clusters: IntArray  # (n,) by slot
    slots: IntArray  # (n,) the slots of the distinct particles, then the free ones
    copies: IntArray  # (n,) by distinct particle, as are the next three
    parents: IntArray  # (n,) the distinct particle of the row before that each came from
    choices: IntArray  # (n,) the cluster in which each seated the latest row
    edges: FloatArray  # (n, room) the running sum of each one's weights
    bounds: FloatArray  # (2, n + 1) where each one's share of the total starts, and its copies
    draws: FloatArray  # (padded(n + 1),)
    scratch: IntArray  # (3, n + 1)


def make_pool(
    pool: FloatArray, columns: IntArray, n_clusters: IntArray, copies: IntArray, growth: int = 1
) -> ParticlePool:
    """Particles whose clusters are, one after another, these ``columns`` of ``pool``.

    ``growth`` scales the space that is left for more clusters.
    """
    n, n_live, (n_stats, n_used) = int(copies.sum()), len(copies), pool.shape
    longest = int(n_clusters.max())
    room = longest + growth * (longest // 4 + WIDTH)
    # Rows that are an odd number of vectors apart use all of the cache.
    capacity = padded(n_used + growth * (n_used // 4 + n + 2 * WIDTH)) | WIDTH
    require_memory(8 * (n_stats + 5) * capacity + 12 * n * (room + 8), f"n_particles={n:,}")
    stats, ledger = aligned_zeros((n_stats, capacity)), np.zeros((3, capacity), np.int64)
    members, by_particle = np.full((n, room), capacity - 1, np.uint32), np.zeros((4, n), np.int64)
    stats[:, :n_used], ledger[HOLDERS] = pool, np.bincount(columns, minlength=capacity)
    members[:n_live][np.arange(room) < n_clusters[:, None]] = columns
    ledger[HOLDERS, -1], by_particle[:2, :n_live] = COUNTLESS, (n_clusters, copies)
    return ParticlePool(
        counts=np.array([n_live, n_used, longest], np.int64),
        stats=stats,
        weights=aligned_zeros((2, capacity)),
        ledger=ledger,
        members=members,
        n_clusters=by_particle[0],
        slots=np.arange(n),
        copies=by_particle[1],
        parents=by_particle[2],
        choices=by_particle[3],
        edges=np.empty((n, room)),
        bounds=np.zeros((2, n + 1)),
        draws=np.ones(padded(n + 1)),
        scratch=np.zeros((3, n + 1), np.int64),
    )


def living(particles: ParticlePool) -> tuple[FloatArray, IntArray, IntArray, IntArray]:
    """The arguments of ``make_pool`` for these particles, with no free column."""
    n_live, n_used, _ = particles.counts
    slots, held = particles.slots[:n_live], particles.ledger[HOLDERS, :n_used] > 0
    members = particles.members[slots]
    columns = held.cumsum()[members[members < n_used]] - 1
    return (
        particles.stats[:, :n_used][:, held],
        columns,
        particles.n_clusters[slots],
        particles.copies[:n_live],
    )


@inlined
def empty_pool(particles: ParticlePool) -> None:
    """Forget every row."""
    for column in range(particles.counts[N_USED]):
        particles.ledger[HOLDERS, column] = 0
        for row in range(len(particles.stats)):
            particles.stats[row, column] = 0.0
    for slot in range(len(particles.slots)):
        for k in range(particles.counts[LONGEST]):
            particles.members[slot, k] = particles.stats.shape[1] - 1
    particles.counts[N_LIVE], particles.counts[N_USED], particles.counts[LONGEST] = 1, 0, 0
    particles.n_clusters[particles.slots[0]], particles.copies[0] = 0, len(particles.copies)


@inlined
def has_room(particles: ParticlePool) -> bool:
    """Whether one more row is sure to fit."""
    most_columns = particles.counts[N_USED] + len(particles.copies) + WIDTH
    return (
        particles.counts[LONGEST] < particles.members.shape[1]
        and most_columns < particles.stats.shape[1]
    )


@inlined
def weigh_pool(particles: ParticlePool, prior: Prior, rows: Rows, i: int) -> tuple[float, float]:
    """Weigh the pool, whose column ``counts[N_USED]`` is every particle's new cluster.

    Returns the sum over all pairs and the log of the factor that they were divided by.
    """
    n_used, weights, everyone = particles.counts[N_USED], particles.weights, 0.0
    _, shift = weigh(particles.stats, n_used, prior, rows, i, int64(NOBODY), weights)
    for p in range(np.uint64(particles.counts[N_LIVE])):
        slot, mass = np.uint64(particles.slots[p]), 0.0
        for k in range(np.uint64(particles.counts[LONGEST])):
            mass += weights[0, particles.members[slot, k]]
            particles.edges[p, k] = mass
        everyone += particles.copies[p] * (mass + weights[0, n_used])
        particles.bounds[0, p + ONE], particles.bounds[1, p] = everyone, particles.copies[p]
    return everyone, shift


@inlined
def pool_weights(particles: ParticlePool) -> None:
    """Scale each column's weight by the particles that hold it, so the pool is one mixture."""
    n_used, weights = particles.counts[N_USED], particles.weights
    for column in range(n_used):
        weights[1, column] = 0.0
    weights[1, n_used] = len(particles.copies)
    for p in range(particles.counts[N_LIVE]):
        for k in range(particles.n_clusters[particles.slots[p]]):
            weights[1, particles.members[particles.slots[p], k]] += particles.copies[p]
    for column in range(n_used + 1):
        weights[0, column] *= weights[1, column]


@inlined
def _resample(particles: ParticlePool, mass: float, seed: int, clock: int) -> int:
    """Fill parents, choices and copies with the distinct draws. Returns how many there are."""
    draws, bounds, n, n_live = (
        particles.draws,
        particles.bounds,
        len(particles.copies),
        particles.counts[N_LIVE],
    )
    for j in range(len(draws)):
        draws[j] = uniform(seed, clock * (n + 1) + j)
    for j in range(0, len(draws), WIDTH):
        store(draws, j, 0.0 - math.log(load(draws, j)))
    running = 0.0
    for j in range(n + 1):
        running += draws[j]
        draws[j] = running
    for j in range(n):
        draws[j] *= mass / running

    bounds[0, n_live] = math.inf  # the last particle takes what rounding has left over
    n_next, p, limit = np.uint64(0), np.uint64(0), -1.0
    for j in range(n):
        if draws[j] > limit:
            while draws[j] > bounds[0, p + ONE]:
                p += ONE
            k, target = 0, (draws[j] - bounds[0, p]) / bounds[1, p]
            for e in range(np.uint64(particles.counts[LONGEST])):
                k += particles.edges[p, e] < target
            n_clusters = particles.n_clusters[np.uint64(particles.slots[p])]
            limit = bounds[0, p] + bounds[1, p] * particles.edges[p, np.uint64(k)]
            limit = min(limit if k < n_clusters else math.inf, bounds[0, p + ONE])
            particles.parents[n_next], particles.choices[n_next] = p, min(k, n_clusters)
            particles.copies[n_next] = n - j
            n_next += ONE
    for child in range(1, n_next):
        particles.copies[child - 1] -= particles.copies[child]
    return int64(n_next)


@inlined
def _inherit(particles: ParticlePool, n_next: int) -> None:
    """Give each child a slot that lists its parent's clusters."""
    slots, parents, members = particles.slots, particles.parents, particles.members
    holders, longest = particles.ledger[HOLDERS], np.uint64(particles.counts[LONGEST])
    sources, spare, later = particles.scratch[0], particles.scratch[1], particles.scratch[2]
    n_live, n_spare, n_later = particles.counts[N_LIVE], 0, 0

    # A parent's first child takes over its slot, and each later one gets a copy in a spare slot.
    # Who has children is as good as random, so the lists are built without branching on it.
    for p in range(n_live):
        spare[p] = slots[p]
    for child in range(n_next):
        parent = np.uint64(parents[child])
        sources[child], later[np.uint64(n_later)] = slots[parent], child
        n_later += spare[parent] < 0
        spare[parent] = -1
    for p in range(n_live):
        spare[np.uint64(n_spare)] = slot = spare[p]
        n_spare += slot >= 0
    for s in range(n_spare):
        for k in range(longest):
            holders[members[np.uint64(spare[s]), k]] -= 1
    for p in range(n_live, n_next):
        spare[n_spare + p - n_live] = slots[p]
    for child in range(n_next):
        slots[child] = sources[child]
    for p in range(n_next, n_live):
        slots[p] = spare[n_later + p - n_next]
    for s in range(n_later):
        slot, source = np.uint64(spare[s]), np.uint64(sources[later[s]])
        slots[later[s]], particles.n_clusters[slot] = slot, particles.n_clusters[source]
        for k in range(longest):
            column = members[slot, k] = members[source, k]
            holders[column] += 1
    particles.counts[N_LIVE] = n_next


@inlined
def advance_pool(
    particles: ParticlePool,
    mass: float,
    prior: Prior,
    rows: Rows,
    i: int,
    seed: int,
    clock: int,
    weight: float = 1.0,
) -> None:
    """Seat row ``i``, just weighed, in newly drawn particles."""
    n_next = _resample(particles, mass, seed, clock)
    _inherit(particles, n_next)
    stats, members, counts, chosen = (
        particles.stats,
        particles.members,
        particles.counts,
        particles.scratch[0],
    )
    holders, takers, targets = (
        particles.ledger[HOLDERS],
        particles.ledger[TAKERS],
        particles.ledger[TARGET],
    )
    n_chosen, free, longest = 0, 0, counts[LONGEST]
    for child in range(n_next):
        slot, k = np.uint64(particles.slots[child]), particles.choices[child]
        particles.n_clusters[slot], longest = (
            max(particles.n_clusters[slot], k + 1),
            max(longest, k + 1),
        )
        chosen[np.uint64(n_chosen)] = column = members[slot, np.uint64(k)]
        n_chosen += takers[column] == 0
        takers[column] += 1
    for c in range(n_chosen):
        old = new = np.uint64(chosen[c])
        if takers[old] != holders[old]:
            while holders[free]:
                free += 1
            new, counts[N_USED] = np.uint64(free), max(counts[N_USED], free + 1)
            holders[old], holders[new] = holders[old] - takers[old], takers[old]
            for row in range(len(stats)):
                stats[row, new] = stats[row, old]
        add(stats, int64(new), prior, rows, i, weight)
        takers[old], targets[old] = 0, new
    for child in range(n_next):
        place = np.uint64(particles.slots[child]), np.uint64(particles.choices[child])
        members[place] = targets[members[place]]
    for column in range(counts[N_USED]):
        stats[SIZE, column] *= holders[column] > 0
    counts[LONGEST] = longest

"""Learners of the rational model, built from the steps of the categorizer's own engine.

A learner weighs its clusters against what a trial shows, responds, and seats what it teaches.
Trial ``t`` uses position ``t`` of the learner's random stream, so runs with other parameters share
their draws.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from sklearn_rational._compile import inlined, kernel
from sklearn_rational._running import require_memory
from sklearn_rational._typing import FloatArray, IntArray, int64
from sklearn_rational.categorization.families.layout import NOBODY, Prior
from sklearn_rational.categorization.inference.clusters import add, draw, fade, weigh
from sklearn_rational.categorization.inference.particle_filter import note_descent, trace_back
from sklearn_rational.categorization.inference.particle_pool import (
    N_LIVE,
    N_USED,
    ParticlePool,
    advance_pool,
    empty_pool,
    has_room,
    make_pool,
    pool_weights,
    weigh_pool,
)
from sklearn_rational.categorization.inference.randomness import spawn_seeds, uniform
from sklearn_rational.categorization.inference.seating import most_probable_cluster
from sklearn_rational.categorization.inference.simd import (
    WIDTH,
    aligned_zeros,
    broadcast,
    load,
    padded,
    store,
    total,
)
from sklearn_rational.categorization.rows import MISSING
from sklearn_rational.experiments._session import Schedule

TRIALS_A_TASK = 2**17  # times particles: some hundredths of a second


def learner_seeds(seed: int, n_learners: int) -> IntArray:
    return np.array(spawn_seeds(seed, n_learners), np.int64)


class Learner(NamedTuple):
    """How a rational learner works."""

    prior: Prior
    retention: float  # the share of its memory that outlasts a trial which it learns
    greedy: bool  # local MAP
    n_particles: int


class Record(NamedTuple):
    """What learners did."""

    beliefs: FloatArray  # (n_learners, n_trials, n_options) in proportion to P(answer | cue)
    clusters: IntArray  # (n_learners, n_trials) in the final partition; NOBODY if not learned
    shares: FloatArray  # (n_learners,) how many learners each one stands for

    @classmethod
    def blank(cls, n_learners: int, n_trials: int, n_options: int) -> "Record":
        shape = (n_learners, n_trials)
        require_memory(8 * math.prod(shape) * (5 + n_options), f"{n_learners=:,}")
        return cls(np.empty((*shape, n_options)), np.empty(shape, np.int32), np.ones(n_learners))


class Memories(NamedTuple):
    """The partitions of learners who keep one each."""

    stats: FloatArray  # (n_learners, n_stats, capacity)
    n_used: IntArray  # (n_learners,)

    @classmethod
    def empty(cls, n_learners: int, n_stats: int, n_clusters: int) -> "Memories":
        # Rows that are an odd number of vectors apart use all of the cache.
        shape = (n_learners, n_stats, padded(n_clusters + 1) | WIDTH)
        require_memory(8 * math.prod(shape), f"{n_learners:,} learners of {n_clusters:,} clusters")
        return cls(aligned_zeros(shape), np.zeros(n_learners, np.int64))

    def take(self, learners: IntArray, n_more: int) -> "Memories":
        """Copies of these learners, with room for ``n_more`` clusters."""
        most = int(self.n_used.max())
        taken = Memories.empty(len(learners), self.stats.shape[1], most + n_more)
        taken.stats[..., :most] = self.stats[learners, :, :most]
        taken.n_used[:] = self.n_used[learners]
        return taken


@inlined
def _joint(stats: FloatArray, k: int, prior: Prior, weights: FloatArray, at: int, code: int) -> Any:
    """Weight times P(value | cluster), for the column whose counts start in row ``at``."""
    top = load(weights, (0, k)) * (load(stats, (at + 1 + code, k)) + prior.pseudo[at + 1 + code])
    return top / (load(stats, (at, k)) + prior.pseudo[at])


@inlined
def _believe(
    stats: FloatArray, n_used: int, prior: Prior, weights: FloatArray, column: int, out: FloatArray
) -> None:
    """Set ``out[v]`` to the sum over clusters of weight times P(column has value v | cluster)."""
    at = prior.starts[column]
    for code in range(len(out)):
        mass = broadcast(weights, 0)
        if at + 1 + code < prior.starts[column + 1]:
            for k in range(0, n_used + 1, WIDTH):
                mass += _joint(stats, k, prior, weights, at, code)
        out[code] = total(mass)


@inlined
def _present(
    stats: FloatArray,
    n_used: int,
    learner: Learner,
    schedule: Schedule,
    trial: int,
    weights: FloatArray,
    beliefs: FloatArray,
) -> float:
    """Fill in the beliefs, and weigh the clusters against the lesson. Returns the total weight."""
    prior, rows, column = learner.prior, schedule.rows, schedule.asked[trial]
    lesson, forgets = len(schedule.asked) + trial, learner.retention < 1 and schedule.learn[trial]
    for step in range(1 + forgets):  # a loop, so that the weighing is compiled once
        if step:
            fade(stats, n_used, learner.retention)
        mass, _ = weigh(
            stats, n_used, prior, rows, lesson if step else trial, int64(NOBODY), weights
        )
        if not step:
            _believe(stats, n_used, prior, weights, column, beliefs)
    answer = int64(rows.codes[lesson, column])
    if forgets or answer == MISSING:
        return mass
    for k in range(0, n_used + 1, WIDTH):  # the lesson is the cue and one more cell
        store(weights, (0, k), _joint(stats, k, prior, weights, prior.starts[column], answer))
    return beliefs[answer]


@kernel
def _run_singles(
    memories: Memories,
    weights: FloatArray,
    learner: Learner,
    schedule: Schedule,
    orders: IntArray,
    seeds: IntArray,
    start: int,
    merge: bool,
    record: Record,
) -> int:
    """Run learners with one partition each, from trial ``start``. Returns how many were run.

    A single memory or order serves them all. With ``merge``, learners who would be identical are
    run once. The paths through the seatings then divide [0, 1) by their probabilities, as in
    arithmetic coding, and the learners are evenly spaced points in it. A path that is sure to hold
    a point has exactly its probability as its weight, and a rarer one is sampled.
    """
    n_learners, n_run, next_learner = len(seeds), 0, 0
    while next_learner < n_learners:
        seed, slot = seeds[next_learner], next_learner % len(memories.n_used)
        stats, n_used = memories.stats[slot], memories.n_used[slot]
        order = orders[next_learner % len(orders)]
        if not start:
            clear(stats, n_used)
            n_used = int64(0)
        share = float(n_learners) if merge else 1.0  # the points on this path so far
        place = (next_learner + uniform(seeds[0], int64(-1))) / n_learners  # of this one in them
        for t in range(record.clusters.shape[1]):
            trial, k = int64(order[start + t]), int64(NOBODY)
            mass = _present(
                stats, n_used, learner, schedule, trial, weights, record.beliefs[n_run, t]
            )
            if schedule.learn[trial]:
                u = place if share > 1 else uniform(seed, start + t)
                if learner.greedy:  # this leaves a weight of 1 on each tied cluster
                    k = most_probable_cluster(weights, n_used, u)
                else:
                    k = draw(weights, n_used, u * mass)
                if share > 1:
                    place, share = _narrow(weights, n_used, k, place, share)
                add(stats, k, learner.prior, schedule.rows, len(order) + trial, 1.0)
                n_used += k == n_used
            record.clusters[n_run, t] = k
        memories.n_used[slot], record.shares[n_run] = n_used, max(share, 1.0)
        n_run, next_learner = n_run + 1, next_learner + max(1, math.ceil((1 - place) * share))
    return n_run


@inlined
def clear(stats: FloatArray, n_used: int) -> None:
    for row in range(len(stats)):
        for k in range(n_used):
            stats[row, k] = 0.0


@inlined
def _narrow(
    weights: FloatArray, n_used: int, chosen: int, place: float, share: float
) -> tuple[float, float]:
    """A point's place within the chosen cluster's part of a path, and the points in that part."""
    before = mass = 0.0
    for k in range(n_used + 1):
        before, mass = before + weights[0, k] * (k < chosen), mass + weights[0, k]
    return (place * mass - before) / weights[0, chosen], share * weights[0, chosen] / mass


@kernel
def _run_filters(
    particles: ParticlePool,
    history: IntArray,
    learner: Learner,
    schedule: Schedule,
    orders: IntArray,
    seeds: IntArray,
    record: Record,
    first: int,
) -> int:
    """Run particle filters. Returns the first learner for whom the pool is too small."""
    prior, rows, n_trials = learner.prior, schedule.rows, len(schedule.asked)
    ends, line = np.zeros(n_trials + 1, np.int64), np.zeros(1, np.int64)
    for i in range(first, len(seeds)):
        empty_pool(particles)
        for t in range(n_trials):
            if not has_room(particles):
                return i
            trial, n_used = int64(orders[i % len(orders), t]), particles.counts[N_USED]
            weigh_pool(particles, prior, rows, trial)
            pool_weights(particles)
            column, beliefs = schedule.asked[trial], record.beliefs[i, t]
            _believe(particles.stats, n_used, prior, particles.weights, column, beliefs)
            if schedule.learn[trial]:
                if learner.retention < 1:
                    fade(particles.stats, n_used, learner.retention)
                mass, _ = weigh_pool(particles, prior, rows, n_trials + trial)
                advance_pool(particles, mass, prior, rows, n_trials + trial, seeds[i], t, 1.0)
            else:
                for p in range(particles.counts[N_LIVE]):
                    particles.parents[p], particles.choices[p] = p, NOBODY
            note_descent(particles, history, ends, t)
        # The learner's partition is that of one particle, drawn with a number that no trial used.
        line[0], left = 0, int(uniform(seeds[i], int64(-1)) * len(particles.copies))
        while left >= particles.copies[line[0]]:
            left -= particles.copies[line[0]]
            line[0] += 1
        trace_back(history, ends, line, record.clusters[i].reshape(-1, 1))
    return len(seeds)


def run_learners(
    learner: Learner,
    schedule: Schedule,
    orders: IntArray,
    seeds: IntArray,
    n_options: int,
    merge: bool,
) -> Record:
    """Run a learner for each seed. With ``merge``, they share one order and none is repeated."""
    n_trials, n_stats, n = len(schedule.asked), learner.prior.n_stats, learner.n_particles
    record = Record.blank(len(seeds), n_trials, n_options)
    if n == 1:
        memory = Memories.empty(1, n_stats, n_trials)
        weights = aligned_zeros((2, memory.stats.shape[2]))
        n_run = _run_singles(memory, weights, learner, schedule, orders, seeds, 0, merge, record)
        return Record._make(part[:n_run] for part in record)
    require_memory(8 * n_trials * n, f"n_particles={n}")
    nothing = np.zeros((n_stats, 0)), np.arange(0), np.zeros(1, np.int64)
    history, done, room = np.empty((n * n_trials, 2), np.int32), 0, 1
    particles = make_pool(*nothing, np.array([n]), room)
    while done < len(seeds):
        group = seeds[: done + max(1, TRIALS_A_TASK // (n * n_trials))]  # then Ctrl-C gets a turn
        done = _run_filters(particles, history, learner, schedule, orders, group, record, done)
        if done < len(group):  # a learner who runs out of room starts again with more
            room *= 2
            particles = make_pool(*nothing, np.array([n]), room)
    return record


def continue_learners(
    memories: Memories,
    learner: Learner,
    schedule: Schedule,
    order: IntArray,
    seeds: IntArray,
    trials: slice,
    n_options: int,
) -> FloatArray:
    """Take learners with one partition through some more trials. Returns their beliefs."""
    record = Record.blank(len(seeds), trials.stop - trials.start, n_options)
    weights = aligned_zeros((2, memories.stats.shape[2]))
    _run_singles(memories, weights, learner, schedule, order, seeds, trials.start, False, record)
    return record.beliefs

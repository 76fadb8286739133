"""Many learners on one schedule of trials, each built from the engine's own steps.

The rows hold every stimulus twice: first all without their labels, then all with them. A learner
weighs the first kind to respond, and whichever kind the feedback allows to learn. Trial ``t`` uses
position ``t`` of the learner's random stream, so runs with other parameters share their orders and
their draws.
"""

from typing import NamedTuple

import numpy as np

from sklearn_rational._compile import inlined, kernel
from sklearn_rational._progress import Progress
from sklearn_rational._typing import BoolArray, FloatArray, IntArray, int64
from sklearn_rational.categorization.families.layout import NOBODY, Prior
from sklearn_rational.categorization.inference.clusters import add, draw, weigh
from sklearn_rational.categorization.inference.methods import Method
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
from sklearn_rational.categorization.inference.randomness import uniform
from sklearn_rational.categorization.inference.seating import most_probable_cluster
from sklearn_rational.categorization.inference.simd import (
    WIDTH,
    aligned_zeros,
    broadcast,
    load,
    total,
)
from sklearn_rational.categorization.rows import Rows
from sklearn_rational.categorization.tables.encoder import LABEL

ORDER, SEATING, RESPONSE = range(3)  # a learner's random streams


class Schedule(NamedTuple):
    """The trials before shuffling; each array has shape (n_trials,)."""

    stimuli: IntArray
    feedback: BoolArray
    learn: BoolArray
    earliest: IntArray  # the first trial that this one may trade places with


class Record(NamedTuple):
    """What the learners did; each array starts with the axes (n_learners, n_trials)."""

    order: IntArray  # the trial of the schedule that was shown
    clusters: IntArray  # its cluster in the final partition, or NOBODY in a test
    beliefs: FloatArray  # (..., n_labels) in proportion to P(label | stimulus), before feedback


@kernel
def _shuffle(earliest: IntArray, seeds: IntArray, order: IntArray) -> None:
    for learner in range(len(order)):
        for t in range(len(earliest)):
            place = earliest[t] + int(uniform(seeds[learner, ORDER], t) * (t + 1 - earliest[t]))
            order[learner, t] = order[learner, place]
            order[learner, place] = t


@inlined
def _add_beliefs(
    stats: FloatArray,
    n_used: int,
    prior: Prior,
    weights: FloatArray,
    factor: float,
    out: FloatArray,
) -> None:
    """Add ``factor`` times the sum over clusters of weight times P(label | cluster) to ``out``."""
    labelled = prior.starts[LABEL]
    for label in range(len(out)):
        row, mass = labelled + 1 + label, broadcast(weights, 0)
        for k in range(0, n_used + 1, WIDTH):
            top = load(weights, (0, k)) * (load(stats, (row, k)) + prior.pseudo[row])
            mass += top / (load(stats, (labelled, k)) + prior.pseudo[labelled])
        out[label] += factor * total(mass)


@inlined
def _clear(stats: FloatArray) -> None:
    for row in range(stats.shape[0]):
        for k in range(stats.shape[1]):
            stats[row, k] = 0.0


@inlined
def _row(schedule: Schedule, trial: int, rows: Rows, feedback: bool) -> int:
    return int64(schedule.stimuli[trial]) + feedback * (len(rows.codes) // 2)


@kernel
def _run_singles(
    stats: FloatArray,
    weights: FloatArray,
    greedy: bool,
    prior: Prior,
    rows: Rows,
    schedule: Schedule,
    seeds: IntArray,
    record: Record,
    start: int,
) -> int:
    """Run learners with one partition each. Returns the first for whom ``stats`` is too small."""
    order, clusters, beliefs = record
    nobody = int64(NOBODY)
    for learner in range(start, len(seeds)):
        _clear(stats)
        n_used = int64(0)
        for t in range(order.shape[1]):
            if n_used + 2 > stats.shape[1]:
                return learner
            trial = order[learner, t]
            i = _row(schedule, trial, rows, False)
            mass, _ = weigh(stats, n_used, prior, rows, i, nobody, weights)
            _add_beliefs(stats, n_used, prior, weights, 1 / mass, beliefs[learner, t])
            if schedule.learn[trial]:
                i = _row(schedule, trial, rows, schedule.feedback[trial])
                mass, _ = weigh(stats, n_used, prior, rows, i, nobody, weights)
                u = uniform(seeds[learner, SEATING], t)
                k = (
                    most_probable_cluster(weights, n_used, u)
                    if greedy
                    else draw(weights, n_used, u * mass)
                )
                add(stats, k, prior, rows, i, 1.0)
                n_used += k == n_used
                clusters[learner, t] = k
    return len(seeds)


@kernel
def _run_filters(
    particles: ParticlePool,
    history: IntArray,
    prior: Prior,
    rows: Rows,
    schedule: Schedule,
    seeds: IntArray,
    record: Record,
    start: int,
) -> int:
    """Run particle filters. Returns the first learner for whom the pool is too small."""
    order, clusters, beliefs = record
    ends, line = np.zeros(order.shape[1] + 1, np.int64), np.zeros(1, np.int64)
    for learner in range(start, len(seeds)):
        empty_pool(particles)
        seed = seeds[learner, SEATING]
        for t in range(order.shape[1]):
            if not has_room(particles):
                return learner
            trial, n_used = order[learner, t], particles.counts[N_USED]
            mass, _ = weigh_pool(particles, prior, rows, _row(schedule, trial, rows, False))
            pool_weights(particles)
            _add_beliefs(
                particles.stats, n_used, prior, particles.weights, 1 / mass, beliefs[learner, t]
            )
            if schedule.learn[trial]:
                i = _row(schedule, trial, rows, schedule.feedback[trial])
                mass, _ = weigh_pool(particles, prior, rows, i)
                advance_pool(particles, mass, prior, rows, i, seed, t)
            else:
                for p in range(particles.counts[N_LIVE]):
                    particles.parents[p], particles.choices[p] = p, NOBODY
            note_descent(particles, history, ends, t)
        # The learner's partition is that of one particle, drawn with a number that no trial used.
        line[0], left = 0, int(uniform(seed, -1) * len(particles.copies))
        while left >= particles.copies[line[0]]:
            left -= particles.copies[line[0]]
            line[0] += 1
        trace_back(history, ends, line, clusters[learner].reshape(-1, 1))
    return len(seeds)


def run_learners(
    prior: Prior,
    rows: Rows,
    schedule: Schedule,
    method: Method,
    seeds: IntArray,
    progress: Progress,
) -> Record:
    """Run one learner for each row of ``seeds``, of shape (n_learners, 3)."""
    shape, n = (len(seeds), len(schedule.stimuli)), method.n_particles
    n_labels = prior.starts[LABEL + 1] - prior.starts[LABEL] - 1
    record = Record(
        np.zeros(shape, np.int32), np.full(shape, NOBODY, np.int32), np.zeros((*shape, n_labels))
    )
    _shuffle(schedule.earliest, seeds, record.order)
    done, room = 0, 1
    while done < len(seeds):  # a learner who runs out of room starts again with more
        record.beliefs[done] = 0
        shared = (prior, rows, schedule, seeds, record, done)
        if n == 1:
            stats, weights = (aligned_zeros((m, room * WIDTH)) for m in (prior.n_stats, 2))
            done = _run_singles(stats, weights, method.name == "local_map", *shared)
        else:
            nothing = np.zeros((prior.n_stats, 0)), np.arange(0), np.zeros(1, np.int64)
            particles = make_pool(*nothing, np.array([n]), room)
            done = _run_filters(particles, np.empty((n * shape[1], 2), np.int32), *shared)
        room *= 2
        progress.advance(0)
    progress.advance(len(seeds))
    return record


@kernel
def draw_responses(probabilities: FloatArray, seeds: IntArray, responses: IntArray) -> None:
    """Draw a label for each learner and trial."""
    for learner in range(responses.shape[0]):
        for t in range(responses.shape[1]):
            u = uniform(seeds[learner, RESPONSE], t)
            responses[learner, t] = draw(probabilities[learner, t:], probabilities.shape[2] - 1, u)

"""The exemplar and the prototype model: the rational model's two ends, with attention.

Both keep traces, laid out like the rational model's clusters. The exemplar model has one for each
distinct stimulus, whose strength is how often it was seen (Nosofsky 1986). The prototype model has
one of strength 1 for each category (Minda and Smith 2001). The evidence for an answer is

    background + sum over traces of strength * exp(-distance) * share of the trace with that answer
"""

import math
from typing import Any, NamedTuple

import numpy as np

from sklearn_rational._compile import inlined, kernel
from sklearn_rational._typing import FloatArray, IntArray, int64
from sklearn_rational.categorization.families.layout import NOBODY, SIZE, Prior
from sklearn_rational.categorization.inference.clusters import add, fade
from sklearn_rational.categorization.inference.simd import (
    WIDTH,
    aligned_zeros,
    broadcast,
    largest,
    load,
    store,
    total,
)
from sklearn_rational.categorization.rows import MISSING, Rows
from sklearn_rational.categorization.tables.encoder import LABEL
from sklearn_rational.experiments._learners import Memories, Record, clear
from sklearn_rational.experiments._session import Schedule

FAR = 1e300  # the distance of a trace that has no say
MOST_NATS = 500.0  # by which the background can outweigh the nearest trace without overflow


class Similarity(NamedTuple):
    """How a learner compares a stimulus with its traces."""

    layout: Prior  # only for the places of the statistics
    discrete: FloatArray  # (n_columns,) the weight of each column of the codes in the distance
    numeric: FloatArray  # (n_numeric,) the same for the continuous features
    euclidean: bool
    background: float
    retention: float
    counted: bool  # whether a trace's strength is its number of members


@inlined
def _mean(stats: FloatArray, k: int, sums: int, counts: int) -> Any:
    """One row of the statistics over another; 0 for a trace that has not seen the feature."""
    n = load(stats, (counts, k))
    return load(stats, (sums, k)) / (n + (n == 0))


@inlined
def _distance(stats: FloatArray, k: int, rule: Similarity, rows: Rows, i: int) -> Any:
    """From row ``i`` to the traces, over the features that both have."""
    starts, distance = rule.layout.starts, broadcast(stats, 0)
    for d in range(LABEL + 1, rows.codes.shape[1]):
        if rows.codes[i, d] != MISSING:
            matches = _mean(stats, k, starts[d] + 1 + rows.codes[i, d], starts[d])
            gap = (load(stats, (starts[d], k)) != 0) - matches
            distance += rule.discrete[d] * (gap * gap if rule.euclidean else gap)
    for j in range(rows.numbers.shape[1]):
        if not math.isnan(rows.numbers[i, j]):
            at = starts[-1] + 3 * j
            gap = (load(stats, (at, k)) != 0) * (rows.numbers[i, j] - _mean(stats, k, at + 1, at))
            distance += rule.numeric[j] * (gap * gap if rule.euclidean else abs(gap))
    return math.sqrt(distance) if rule.euclidean else distance


@inlined
def _evidence(
    stats: FloatArray,
    n_used: int,
    rule: Similarity,
    schedule: Schedule,
    trial: int,
    weights: FloatArray,
    out: FloatArray,
) -> None:
    """Set ``out`` in proportion to the evidence for each answer."""
    starts, label = rule.layout.starts, schedule.rows.codes[trial, LABEL]
    # When the label is shown, only its own category's traces have a say.
    members, nearest = SIZE if label == MISSING else starts[LABEL] + 1 + label, FAR
    for k in range(0, n_used, WIDTH):
        size = load(stats, (members, k))
        distance = _distance(stats, k, rule, schedule.rows, trial) + (size == 0) * FAR
        store(weights, (0, k), size if rule.counted else size != 0)
        store(weights, (1, k), distance)
        nearest = min(nearest, -largest(0.0 - distance))
    for k in range(0, n_used, WIDTH):  # relative to the nearest, so that nothing underflows
        store(weights, (0, k), load(weights, (0, k)) * math.exp(nearest - load(weights, (1, k))))
    background = rule.background * math.exp(min(nearest, MOST_NATS))
    at, end = starts[schedule.asked[trial]], starts[schedule.asked[trial] + 1]
    for code in range(len(out)):
        out[code] = 0.0
        if at + 1 + code < end:
            mass = broadcast(stats, 0)
            for k in range(0, n_used, WIDTH):
                mass += load(weights, (0, k)) * _mean(stats, k, at + 1 + code, at)
            out[code] = background + total(mass)


@kernel
def _run(
    stats: FloatArray,
    weights: FloatArray,
    rule: Similarity,
    schedule: Schedule,
    traces: IntArray,
    orders: IntArray,
    record: Record,
) -> None:
    n_trials, n_used = len(traces), int64(0)
    for learner in range(len(orders)):
        clear(stats, n_used)
        n_used = int64(0)
        for t in range(n_trials):
            trial = int64(orders[learner, t])
            _evidence(stats, n_used, rule, schedule, trial, weights, record.beliefs[learner, t])
            record.clusters[learner, t] = traces[trial] if schedule.learn[trial] else NOBODY
            if schedule.learn[trial]:
                if rule.retention < 1:
                    fade(stats, n_used, rule.retention)
                add(stats, traces[trial], rule.layout, schedule.rows, n_trials + trial, 1.0)
                n_used = max(n_used, traces[trial] + 1)


def run_traces(
    rule: Similarity, schedule: Schedule, traces: IntArray, orders: IntArray, n_options: int
) -> Record:
    """Run a learner for each order. Trial ``t`` is stored in trace ``traces[t]``."""
    record = Record.blank(len(orders), len(traces), n_options)
    stats = Memories.empty(1, rule.layout.n_stats, int(traces.max()) + 1).stats[0]
    weights = aligned_zeros((2, stats.shape[1]))
    _run(stats, weights, rule, schedule, traces.astype(np.int64), orders, record)
    return record

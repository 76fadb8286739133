"""The second stage for one replica: refine a start's tables on the label loss, stage by stage."""

import math
from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from sklearn_rational._progress import Progress
from sklearn_rational._typing import FloatArray, IntArray
from sklearn_rational.categorization.inference.simd import aligned_zeros, padded
from sklearn_rational.categorization.learning.refinement.descent import (
    VALUE,
    Geometry,
    Parameters,
    Rates,
    descend,
)
from sklearn_rational.categorization.learning.refinement.scoring import NEVER, NOBODYS, Replicas
from sklearn_rational.categorization.learning.refinement.seeding import Start, label_evidence
from sklearn_rational.categorization.learning.refinement.terms import (
    CODE,
    FLAG,
    NUMBER,
    Basis,
    Terms,
    group_shares,
    tally,
)

PENALTY = 0.0145  # the precision of the parameters at beta = 1, over the root of the number of rows
RELEVANCE_PENALTY = 1.5  # over that precision, for each value of a group
NUMBER_VALUES, MOST_COUNTED = 4, 8  # what a number counts as there, and any group at most
CODE_SCALE, RISE_SCALE, LINE_SCALE, FLAG_SCALE = 0.7, 2.0, 0.5, 1.0  # the priors' relative widths
JITTER = 0.05  # of the first weights, so that no two clusters are alike
SPAN_DIGITS = 4  # so that a change of units changes no bit
FIRST_ATTENTION = 0.5
MOST_GROUPS = 512  # that a replica is trained on, besides the flags
FEW_GROUPS = 20  # with more, the first weights and relevances are smaller
RATES = 0.1, 0.05, 0.03  # of weights, attentions and relevances
DROPOUT, N_MASKS, HIDDEN = 0.13, 251, -30.0
FEWEST_FOR_DROPOUT = 4  # clusters of a class
BATCH_SIZE, FIRST_STEPS, GROWTH, N_STAGES = 128, 20, 1.35, 9  # each stage is longer than the last
SMALL_BATCHES, FEWEST_IN_BATCH = 4, 32  # a small table is cut into about this many batches
MANY_ROWS, BATCH_POWER, STEPS_POWER = (
    3000,
    0.25,
    0.4,
)  # how batches and stages grow beyond these rows
SMALLEST_SIZE = 0.4  # of those rows, below which stages shrink no more
MOST_WORK, FEWEST_STAGES = 2**30, 4  # table entries visited by a replica, for MANY_ROWS
STEP_WORK = 8  # what a step costs for each table entry, in visits
LARGEST_PENALTY = 1e6
SHORTEST_ORDER = 4096
WORK_A_CALL = 2**28  # between two returns to Python


class Replica(NamedTuple):
    """One copy of the clusters, with its columns padded."""

    table: FloatArray  # (n_terms, n_columns)
    classes: FloatArray  # (n_columns,)
    gates: FloatArray  # (n_groups,) the clusters' typical attention, times the relevance

    @classmethod
    def of(cls, table: FloatArray, classes: IntArray, gates: FloatArray) -> "Replica":
        n = len(classes)
        columns = np.full(padded(n), NOBODYS, np.float32)
        wider = aligned_zeros((len(table), len(columns)), np.float32)
        columns[:n], wider[:, :n], wider[0, n:] = classes, table, NEVER
        return cls(wider, columns, gates)


class Lesson(NamedTuple):
    """What one replica is trained on."""

    geometry: Geometry
    terms: Terms
    labels: IntArray
    weights: FloatArray  # (n_rows,) 0 for a row that is held out
    betas: FloatArray  # (n_groups,)
    start: Start


def make_geometry(basis: Basis, totals: FloatArray) -> Geometry:
    """The geometry for rows whose terms have these total weights."""
    groups, firsts = basis.groups[1:], basis.starts[:-1]

    def group_sum(values: FloatArray) -> FloatArray:
        return np.append(1, np.bincount(groups, values[1:])[groups])

    kinds = np.append(FLAG, basis.kinds[groups])
    shares = group_shares(basis, totals)
    knots = np.where(kinds == NUMBER, np.nan_to_num(basis.values), 0)
    knots /= group_sum(abs(knots) / len(knots)) + np.finfo(float).tiny  # keeps squares finite
    deviations = np.sqrt(group_sum(shares * (knots - group_sum(shares * knots)) ** 2))
    spans = np.divide(np.diff(knots, prepend=0), deviations, where=deviations > 0, out=knots * 0)
    spans = spans.round(SPAN_DIGITS)
    rises = RISE_SCALE / np.sqrt(np.maximum(group_sum(np.ones(len(knots))), 2 * NUMBER_VALUES))
    scales = np.choose(kinds, [CODE_SCALE, rises, FLAG_SCALE])
    lines = firsts[basis.kinds == NUMBER] + 1
    scales[lines - 1], scales[lines], spans[lines] = CODE_SCALE, LINE_SCALE, 0
    scales[firsts[totals[firsts] == 0]] = 0  # a gap is evidence only where training had gaps
    return Geometry(basis.kinds, basis.starts, *np.array([shares, spans, scales], np.float32))


def _resampled(weights: FloatArray, length: int, rng: np.random.Generator) -> IntArray:
    """Rows in random order, each about as often as its weight says (systematic resampling)."""
    ends = (np.cumsum(weights) * (length / weights.sum()) + rng.random()).astype(np.int64)
    return rng.permutation(np.repeat(np.arange(len(weights)), np.diff(ends, prepend=0)))


def _schedule(lesson: Lesson, n_columns: int) -> tuple[int, float, IntArray]:
    """The batch size, the work of a step, and the step at which each stage ends."""
    n_rows, n_entries, n_terms = (
        len(lesson.labels),
        len(lesson.terms.ids),
        len(lesson.geometry.spans),
    )
    size = max(SMALLEST_SIZE, n_rows / MANY_ROWS)
    batch_size = int(
        min(BATCH_SIZE * max(size, 1) ** BATCH_POWER, max(n_rows / SMALL_BATCHES, FEWEST_IN_BATCH))
    )
    work = (2 * batch_size * n_entries / n_rows + STEP_WORK * n_terms) * n_columns
    stops = np.cumsum(FIRST_STEPS * GROWTH ** np.arange(N_STAGES))
    stops = stops[: max(FEWEST_STAGES, np.searchsorted(stops, MOST_WORK / work))]
    return batch_size, work, (stops * size**STEPS_POWER).astype(int)


def _sketched_weights(lesson: Lesson) -> FloatArray:
    """First weights, from how the rows of each cluster differ from all the seated rows."""
    (kinds, starts, *_), (classes, seats, _) = lesson.geometry, lesson.start
    trained = (lesson.weights > 0) & (seats >= 0)
    sums = tally(lesson.terms, seats, trained * 1.0, (starts[-1], len(classes)))
    away = (sums - np.outer(sums.sum(axis=1), sums[0]) / max(trained.sum(), 1)) / (sums[0] + 1)
    # A knot's weight is a rise, which every row at or above the knot has climbed.
    above = np.cumsum(away[::-1], axis=0)[::-1]
    above -= np.vstack([above, 0 * above[:1]])[np.repeat(starts, np.diff(starts, prepend=0))]
    is_knot = np.append(False, np.repeat(kinds == NUMBER, np.diff(starts)))
    away[is_knot] = above[is_knot]
    firsts = starts[:-1][kinds != FLAG] + 1  # the rows have no entries for these
    away[firsts] = -above[firsts] * (kinds[kinds != FLAG] == CODE)[:, None]
    sizes = np.bincount(lesson.labels, lesson.weights) + 1 / len(classes)
    away[0] = np.log(sizes / np.bincount(classes))[classes]
    return away


def _first_parameters(lesson: Lesson, rng: np.random.Generator) -> tuple[Parameters, FloatArray]:
    """The parameters before any step, and the class of each column."""
    (kinds, starts, *_), (classes, _, counted) = lesson.geometry, lesson.start
    flat = np.zeros((starts[-1], len(classes)), np.float32)
    centre, columns, _ = Replica.of(flat if counted is None else counted, classes, flat[0])
    narrow = min(1, math.sqrt(FEW_GROUPS / max(len(kinds), 1)))
    weights = aligned_zeros((3, *centre.shape), np.float32)
    weights[VALUE, 1:] = JITTER * narrow * rng.standard_normal(centre[1:].shape, np.float32)
    if counted is None:
        weights[VALUE, :, : len(classes)] += _sketched_weights(lesson)
    attention = aligned_zeros((3, len(kinds), len(columns)), np.float32)
    relevance = np.zeros((3, len(kinds)), np.float32)
    attention[VALUE], relevance[VALUE] = FIRST_ATTENTION, np.where(kinds == FLAG, 1, narrow)
    tables = aligned_zeros((3, *centre.shape), np.float32)
    return Parameters(weights, attention, relevance, centre, *tables), columns


def _penalties(lesson: Lesson) -> FloatArray:
    kinds, n_values = lesson.geometry.kinds, np.diff(lesson.geometry.starts) - 2
    n_values = np.where(kinds == NUMBER, NUMBER_VALUES, np.clip(n_values, 1, MOST_COUNTED))
    penalty = np.minimum(PENALTY * lesson.betas / math.sqrt(lesson.weights.sum()), LARGEST_PENALTY)
    return np.array([penalty, RELEVANCE_PENALTY * n_values * penalty], np.float32)


def _masks(start: Start, n_columns: int, rng: np.random.Generator) -> FloatArray:
    """Dropout, for sketched clusters that have others of their class to stand in."""
    masks = np.zeros((N_MASKS, n_columns), np.float32)
    if start.centre is None:
        spare = np.flatnonzero(np.bincount(start.classes)[start.classes] >= FEWEST_FOR_DROPOUT)
        masks[:, spare] = HIDDEN * (rng.random((N_MASKS, len(spare))) < DROPOUT)
    return masks


def _stages(lesson: Lesson, rng: np.random.Generator, progress: Progress) -> Iterator[Replica]:
    parameters, classes = _first_parameters(lesson, rng)
    n_rows, penalties = int(np.count_nonzero(lesson.weights)), _penalties(lesson)
    order = _resampled(lesson.weights, n_rows * max(2, SHORTEST_ORDER // n_rows), rng)
    rows = classes, _masks(lesson.start, len(classes), rng), lesson.terms, lesson.labels, order
    batch_size, work, stops = _schedule(lesson, len(classes))
    scores = aligned_zeros((batch_size, len(classes)), np.float32)
    for start, stop in pairwise([0, *stops.tolist()]):
        rates = Rates(*np.array([*RATES, 2 / (stop - start)], np.float32))
        for first in range(start, stop, stride := 1 + int(WORK_A_CALL / work)):
            last = min(first + stride, stop)
            descend(lesson.geometry, parameters, penalties, rates, *rows, first, last, scores)
            progress.advance(last == stop)
        attention = parameters.attention[VALUE, :, : len(lesson.start.classes)]
        gates = np.sqrt((attention**2).mean(axis=1)) * parameters.relevance[VALUE]
        yield Replica(parameters.average.copy(), classes, gates)


def stages(lesson: Lesson, rng: np.random.Generator, progress: Progress) -> Iterator[Replica]:
    """Yield the replica after each stage. Of very many groups, it trains only the most telling.

    Each replica screens them on its own rows (Fan and Lv 2008), so its fold stays a fair judge.
    """
    (kinds, starts, *by_term), start = lesson.geometry, lesson.start
    if (n_dense := np.count_nonzero(kinds != FLAG)) <= MOST_GROUPS:
        yield from _stages(lesson, rng, progress)
        return
    shape = starts[-1], lesson.labels.max() + 1
    counts = abs(tally(lesson.terms, lesson.labels, lesson.weights, shape))
    counts[starts[:n_dense] + 1] = abs(counts[0] - np.add.reduceat(counts, starts[:-1])[:n_dense])
    kept = kinds == FLAG
    kept[np.argsort(-label_evidence(starts, counts)[:n_dense])[:MOST_GROUPS]] = True
    terms = np.flatnonzero(np.append(True, np.repeat(kept, np.diff(starts))))
    firsts = np.cumsum(np.append(1, np.diff(starts)[kept]))
    narrow = lesson._replace(
        geometry=Geometry(kinds[kept], firsts, *(values[terms] for values in by_term)),
        terms=Terms.of(lesson.terms.matrix(starts[-1])[:, terms]),
        betas=lesson.betas[kept],
        start=start if start.centre is None else start._replace(centre=start.centre[terms]),
    )
    for trained in _stages(narrow, rng, progress):
        table, gates = (
            np.zeros((starts[-1], len(trained.classes)), np.float32),
            np.zeros(len(kinds)),
        )
        if start.centre is not None:
            table[:, : len(start.classes)] = start.centre
        table[terms], gates[kept] = trained.table, trained.gates
        yield Replica(table, trained.classes, gates)


def side_by_side(
    replicas: list[Replica], shares: FloatArray, power: float, tilts: FloatArray
) -> Replicas:
    """The replicas as one table."""
    bounds = np.cumsum([0] + [len(replica.classes) for replica in replicas])
    table = aligned_zeros((len(replicas[0].table), bounds[-1]), np.float32)
    np.concatenate([replica.table for replica in replicas], axis=1, out=table)
    classes = np.concatenate([replica.classes for replica in replicas])
    return Replicas(table, bounds, shares / shares.sum(), classes, float(power), tilts)

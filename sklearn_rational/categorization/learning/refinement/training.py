"""The second stage: refine the clusters' tables on the label loss, and choose beta.

Several replicas start from the same clusters, and each is trained without one fold. Their loss on
those folds chooses beta, the number of steps and the power. They then predict together.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from sklearn_rational._progress import Progress, run_tasks
from sklearn_rational._typing import FloatArray, IntArray
from sklearn_rational.categorization.inference.simd import aligned_zeros, padded
from sklearn_rational.categorization.learning.refinement.descent import (
    VALUE,
    Geometry,
    Parameters,
    Rates,
    descend,
)
from sklearn_rational.categorization.learning.refinement.folds import Folds
from sklearn_rational.categorization.learning.refinement.scoring import (
    FLOOR,
    NEVER,
    NOBODYS,
    Replicas,
    normalise,
    score,
)
from sklearn_rational.categorization.learning.refinement.seeding import label_evidence
from sklearn_rational.categorization.learning.refinement.terms import (
    CODE,
    FLAG,
    NUMBER,
    Basis,
    Terms,
    group_shares,
    tally,
)

BETAS = (0.1, 1.0)  # tried under "auto"; the first is for tables too small to tell
PENALTY = 0.016  # the precision of the parameters at beta = 1, over the root of the number of rows
RELEVANCE_PENALTY = 1.5  # over that precision, for each value of a group
NUMBER_VALUES, MOST_COUNTED = 4, 8  # what a number counts as there, and any group at most
CODE_SCALE, RISE_SCALE, LINE_SCALE, FLAG_SCALE = 0.7, 2.0, 0.5, 1.0  # the priors' relative widths
FROM_CLUSTERS, JITTER = 1.0, 0.05  # the two parts of the first weights
SPAN_DIGITS = 4  # so that a change of units changes no bit
FIRST_ATTENTION = 0.5
MOST_GROUPS = 512  # that a replica is trained on, besides the flags
FEW_GROUPS = 20  # with more, the first weights and relevances are smaller
RATES = 0.1, 0.05, 0.03  # of weights, attentions and relevances
DROPOUT, N_MASKS, HIDDEN = 0.13, 251, -30.0
FEWEST_FOR_DROPOUT = 4  # clusters of a class
BATCH_SIZE, FIRST_STEPS, GROWTH, N_STAGES = 128, 20, 1.35, 9  # each stage is longer than the last
SMALL_BATCHES, FEWEST_IN_BATCH = 3, 32  # a small table is cut into about this many batches
MANY_ROWS = 3000  # from here on batches and stages grow with the rows
MOST_WORK, FEWEST_STAGES = 2**30, 4  # table entries visited by a replica, for MANY_ROWS
STEP_WORK = 8  # what a step costs for each table entry, in visits
PATIENCE, LEAST_GAIN = 2, 0.001  # stop after this many stages that gain less held-out loss
BLIND_STAGES = 4  # where nothing is held out
ENOUGH_HELD_OUT = 600  # rows, to choose on
POWERS, POWER_PRECISION = 2 ** np.linspace(-0.25, 1, 6), 8.0
SCORES_A_CHUNK = 2**17
SHORTEST_ORDER = 4096
WORK_A_CALL = 2**28  # between two returns to Python
REPLICA_TABLES = 14  # the memory of a replica in training, with its copies


class Replica(NamedTuple):
    """One trained copy of the clusters."""

    table: FloatArray  # (n_terms, n_clusters)
    gates: FloatArray  # (n_groups,) the clusters' typical attention, times the relevance


class Trial(NamedTuple):
    """The first replicas under one beta, at the stage with the least held-out loss."""

    loss: float
    n_stages: int
    replicas: list[Replica]


class Outcome(NamedTuple):
    """All the replicas under the best beta."""

    chosen: int  # its place among the candidates
    replicas: list[Replica]
    power: float
    loss: float | None  # on held-out rows, if there were any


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


def resampled(weights: FloatArray, length: int, rng: np.random.Generator) -> IntArray:
    """Rows in random order, each about as often as its weight says (systematic resampling)."""
    ends = (np.cumsum(weights) * (length / weights.sum()) + rng.random()).astype(np.int64)
    return rng.permutation(np.repeat(np.arange(len(weights)), np.diff(ends, prepend=0)))


@dataclass(frozen=True)
class Training:
    """All that the replicas of one fit share."""

    geometry: Geometry
    terms: Terms
    labels: IntArray
    folds: Folds
    seats: IntArray  # each row's cluster in the first stage, or -1
    cluster_classes: IntArray
    seed: int

    @cached_property
    def classes(self) -> FloatArray:
        """The class of each column of a table."""
        classes = np.full(padded(len(self.cluster_classes)), NOBODYS, np.float32)
        classes[: len(self.cluster_classes)] = self.cluster_classes
        return classes

    def _weights(self, fold: int) -> FloatArray:
        """The weights of the rows outside a fold, if there are any."""
        (rows, held_out), weights = self.folds.held_out[fold], self.folds.weights.copy()
        weights[rows] = np.maximum(weights[rows] - held_out, 0)
        return weights if weights.any() else self.folds.weights

    def _schedule(self) -> tuple[int, float, IntArray]:
        """The batch size, the work of a step, and the step at which each stage ends."""
        n_rows, n_entries, n_terms = len(self.labels), len(self.terms.ids), len(self.geometry.spans)
        size = max(1, n_rows / MANY_ROWS)
        batch_size = int(min(BATCH_SIZE * size**0.25, max(n_rows / SMALL_BATCHES, FEWEST_IN_BATCH)))
        work = (2 * batch_size * n_entries / n_rows + STEP_WORK * n_terms) * len(self.classes)
        stops = np.cumsum(FIRST_STEPS * GROWTH ** np.arange(N_STAGES))
        stops = stops[: max(FEWEST_STAGES, np.searchsorted(stops, MOST_WORK / work))]
        return batch_size, work, (stops * size**0.4).astype(int)

    def _first_parameters(self, weights: FloatArray, rng: np.random.Generator) -> Parameters:
        """Each cluster starts from how its rows differ from its class."""
        kinds, starts, _, spans, _ = self.geometry
        classes, shape = self.cluster_classes, (len(spans), len(self.classes))
        trained = (weights > 0) & (self.seats >= 0)
        sums = tally(self.terms, self.seats, trained * 1.0, (shape[0], len(classes)))
        away = sums - np.outer(sums.sum(axis=1), sums[0]) / max(trained.sum(), 1)
        away /= sums[0] + 1
        # A knot's weight is a rise, which every row at or above the knot has climbed.
        above = np.cumsum(away[::-1], axis=0)[::-1]
        above -= np.vstack([above, 0 * above[:1]])[np.repeat(starts, np.diff(starts, prepend=0))]
        is_knot = np.append(False, np.repeat(kinds == NUMBER, np.diff(starts)))
        away[is_knot] = above[is_knot]
        firsts = starts[:-1][kinds != FLAG] + 1  # the rows have no entries for these
        away[firsts] = -above[firsts] * (kinds[kinds != FLAG] == CODE)[:, None]

        narrow = min(1, math.sqrt(FEW_GROUPS / max(len(kinds), 1)))
        first = aligned_zeros((3, *shape), np.float32)
        first[VALUE] = JITTER * narrow * rng.standard_normal(shape, np.float32)
        first[VALUE, :, : len(classes)] += FROM_CLUSTERS * away
        sizes = np.bincount(self.labels, weights) + 1 / len(classes)
        first[VALUE, 0] = NEVER
        first[VALUE, 0, : len(classes)] = np.log(sizes / np.bincount(classes))[classes]
        attention = aligned_zeros((3, len(kinds), shape[1]), np.float32)
        relevance = np.zeros((3, len(kinds)), np.float32)
        attention[VALUE], relevance[VALUE] = FIRST_ATTENTION, np.where(kinds == FLAG, 1, narrow)
        return Parameters(first, attention, relevance, *aligned_zeros((3, *shape), np.float32))

    def _stages(self, fold: int, betas: FloatArray, progress: Progress) -> Iterator[Replica]:
        """Train one replica, with a beta for each group, and yield it after each stage."""
        rng, weights = np.random.default_rng([self.seed, fold]), self._weights(fold)
        parameters, classes = self._first_parameters(weights, rng), self.classes
        n_rows = np.count_nonzero(weights)
        order = resampled(weights, n_rows * max(2, SHORTEST_ORDER // n_rows), rng)
        masks = (HIDDEN * (rng.random((N_MASKS, len(classes)), np.float32) < DROPOUT)).astype("f4")
        n_alike = np.bincount(self.cluster_classes)[self.cluster_classes]
        masks[:, np.flatnonzero(n_alike < FEWEST_FOR_DROPOUT)] = 0

        kinds, n_values = self.geometry.kinds, np.diff(self.geometry.starts) - 2
        n_values = np.where(kinds == NUMBER, NUMBER_VALUES, np.clip(n_values, 1, MOST_COUNTED))
        penalty = np.minimum(PENALTY * betas / math.sqrt(self.folds.weights.sum()), 1e6)
        penalties = np.array([penalty, RELEVANCE_PENALTY * n_values * penalty], np.float32)
        (batch_size, work, stops), start = self._schedule(), 0
        scores, stride = (
            aligned_zeros((batch_size, len(classes)), np.float32),
            1 + int(WORK_A_CALL / work),
        )
        for stop in stops.tolist():
            rates = Rates(*np.array([*RATES, 2 / (stop - start)], np.float32))
            fixed = self.geometry, parameters, penalties, rates, classes, masks, self.terms
            for first in range(start, stop, stride):
                last = min(first + stride, stop)
                descend(*fixed, self.labels, order, first, last, scores)
                progress.advance(last == stop)
            attention = parameters.attention[VALUE, :, : len(self.cluster_classes)]
            gates = np.sqrt((attention**2).mean(axis=1)) * parameters.relevance[VALUE]
            start = stop
            yield Replica(parameters.average.copy(), gates)

    def stages(self, fold: int, betas: FloatArray, progress: Progress) -> Iterator[Replica]:
        """Train one replica. Of very many groups, it takes those most related to the label.

        Each replica screens on its own rows (Fan and Lv 2008), so its fold stays a fair judge.
        """
        kinds, starts, *by_term = self.geometry
        if (n_dense := np.count_nonzero(kinds != FLAG)) <= MOST_GROUPS:
            yield from self._stages(fold, betas, progress)
            return
        shape = starts[-1], self.cluster_classes.max() + 1
        counts = abs(tally(self.terms, self.labels, self._weights(fold), shape))
        counts[starts[:n_dense] + 1] = abs(
            counts[0] - np.add.reduceat(counts, starts[:-1])[:n_dense]
        )
        kept = kinds == FLAG
        kept[np.argsort(-label_evidence(starts, counts)[:n_dense])[:MOST_GROUPS]] = True
        terms = np.flatnonzero(np.append(True, np.repeat(kept, np.diff(starts))))
        firsts = np.cumsum(np.append(1, np.diff(starts)[kept]))
        narrow = replace(
            self,
            geometry=Geometry(kinds[kept], firsts, *(values[terms] for values in by_term)),
            terms=Terms.of(self.terms.matrix(starts[-1])[:, terms]),
        )
        for replica in narrow._stages(fold, betas[kept], progress):
            table, gates = (
                np.zeros((starts[-1], len(self.classes)), np.float32),
                np.zeros(len(kinds)),
            )
            table[terms], gates[kept] = replica
            yield Replica(table, gates)

    def held_out_losses(self, replicas: list[Replica], powers: FloatArray) -> FloatArray:
        """The summed loss of the first replicas, each on its own fold, under each power."""
        losses, classes, n = np.zeros(len(powers)), self.classes, self.cluster_classes.max() + 1
        pure = np.zeros_like(classes), np.zeros(n), np.empty(n)
        step = 1 + SCORES_A_CHUNK // len(classes)
        for (table, _), (rows, weights) in zip(replicas, self.folds.held_out, strict=False):
            alone = Replicas(
                table, np.array([0, len(classes)]), np.ones(1), classes, 1.0, np.ones(n)
            )
            for start in range(0, len(rows), step):
                chunk = rows[start : start + step]
                scores = np.empty((len(chunk), len(classes)), np.float32)
                score(table, self.terms, chunk, scores)
                normalise(scores, alone, *pure, probabilities := np.empty((len(chunk), n)))
                for i, power in enumerate(powers):
                    raised = (
                        probabilities
                        if power == 1
                        else probabilities.astype(np.float32) ** np.float32(power)
                    )
                    right = raised[np.arange(len(chunk)), self.labels[chunk]] / (
                        raised @ alone.tilts
                    )
                    losses[i] -= weights[start : start + step] @ np.log(right + FLOOR)
        return losses


def _trial(training: Training, n_replicas: int, betas: FloatArray, progress: Progress) -> Trial:
    held_out = sum(weights.sum() for _, weights in training.folds.held_out[:n_replicas])
    runs = [training.stages(fold, betas, progress) for fold in range(n_replicas)]
    best, n_stale = Trial(math.inf, 0, []), 0
    for n_stages, replicas in enumerate(map(list, zip(*runs, strict=True)), 1):
        if not held_out:
            if n_stages == BLIND_STAGES:
                return Trial(0.0, n_stages, replicas)
            continue
        loss = training.held_out_losses(replicas, np.ones(1))[0] / held_out
        n_stale = 0 if loss < best.loss - LEAST_GAIN else n_stale + 1
        if loss < best.loss:
            best = Trial(loss, n_stages, replicas)
        if n_stale == PATIENCE:
            break
    return best


def _replica(
    training: Training, fold: int, betas: FloatArray, n_stages: int, progress: Progress
) -> Replica:
    stages = training.stages(fold, betas, progress)
    for _ in range(n_stages - 1):
        next(stages)
    return next(stages)


def train(
    training: Training, candidates: list[FloatArray], n_jobs: int | None, verbose: int
) -> Outcome:
    """Try each candidate's betas on the first replicas, and train the rest under the best."""
    sizes = [len(rows) for rows, _ in training.folds.held_out]
    n_first = min(len(sizes), 1 + int(np.searchsorted(np.cumsum(sizes), ENOUGH_HELD_OUT)))
    n_runs = len(sizes) + n_first * (len(candidates) - 1)
    with Progress(verbose, "Refining", N_STAGES * n_runs) as progress:
        trials = run_tasks(_trial, [(training, n_first, c, progress) for c in candidates], n_jobs)
        chosen = int(np.argmin([trial.loss for trial in trials]))
        _, n_stages, replicas = trials[chosen]
        rest = range(n_first, len(sizes))
        if tasks := [(training, fold, candidates[chosen], n_stages, progress) for fold in rest]:
            replicas = replicas + run_tasks(_replica, tasks, n_jobs)
    if not (held_out := sum(weights.sum() for _, weights in training.folds.held_out)):
        return Outcome(chosen, replicas, 1.0, None)
    losses = training.held_out_losses(replicas, POWERS)
    best = np.argmin(losses + POWER_PRECISION / 2 * np.log(POWERS) ** 2)
    return Outcome(chosen, replicas, float(POWERS[best]), float(losses[best] / held_out))

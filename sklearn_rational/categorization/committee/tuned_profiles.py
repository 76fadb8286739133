"""The largest clusters of each class, with their profiles tuned to tell the classes apart.

Counting fits each cluster to the features, which wastes effort on what does not bear on the label.
Here the same prediction rule keeps its form, and its log-likelihood tables are fitted to the label
loss itself. There is one table for each held-out fold; they are trained side by side, stop when
the held-out loss does, and predict together.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from sklearn_rational._progress import Progress, run_tasks
from sklearn_rational._running import require_memory
from sklearn_rational._storage import record
from sklearn_rational._typing import FloatArray, IntArray
from sklearn_rational.categorization.committee.blend import label_loss
from sklearn_rational.categorization.committee.priors import Fold
from sklearn_rational.categorization.committee.profile_kernels import (
    add_predictions,
    shrink_and_average,
    take_steps,
)
from sklearn_rational.categorization.committee.sample import Sample
from sklearn_rational.categorization.committee.view import Terms, View, n_pairs, terms_of
from sklearn_rational.categorization.inference.simd import aligned_zeros, padded
from sklearn_rational.categorization.rows import Rows
from sklearn_rational.categorization.tables.encoder import LABEL

FEWEST_CLUSTERS, MOST_CLUSTERS = 32, 128
FROM_PARTITION, JITTER = 0.3, 0.3  # the sizes of the two parts of a table's starting values
RATE, STREAM_RATE = 3.0, 0.5
DAMPING = 40.0  # where AdaGrad's sums start, which makes the first steps plain gradient steps
DECAY = 0.03  # the precision of a normal prior on the tables
FIRST_STEPS, GROWTH, N_STAGES = 200, 1.5, 12  # each stage is longer than the one before
MOST_WORK = 2**22  # steps times pairs, for 500 rows
PATIENCE, LEAST_GAIN = 3, 0.001  # stop after this many stages that gain less held-out loss
MOST_PAIRS = 2**25  # rows times pairs held for training: 256 MiB
CELLS_A_CHUNK = 2**26


@record("profiles")
@dataclass(frozen=True)
class TunedProfiles:
    view: View
    tables: FloatArray  # (n_folds, n_terms, n_clusters) float32; table f has never seen fold f
    squares: FloatArray  # (n_folds, n_terms) AdaGrad's sums of squared gradients
    classes: FloatArray  # (n_clusters,) float32
    n_classes: int

    def _average(self, tables: FloatArray, terms: Terms) -> FloatArray:
        out, weights = np.zeros((len(terms.ids), self.n_classes)), np.empty_like(self.classes)
        for table in tables:
            add_predictions(table, self.classes, terms.ids, terms.sizes, weights, out)
        return out / len(tables)

    def predict(self, rows: Rows) -> FloatArray:
        return self._average(self.tables, terms_of(self.view, rows))

    def held_out_terms(self, sample: Sample) -> list[Terms]:
        return [terms_of(self.view, sample.rows.take(fold)) for fold in sample.held_out()]

    def predict_held_out(self, folds: list[Terms]) -> FloatArray:
        """Predict each fold with the one table that has not seen it."""
        return np.vstack([self._average(self.tables[f : f + 1], t) for f, t in enumerate(folds)])

    def with_classes(self, n_classes: int) -> "TunedProfiles":
        """Add clusters for new classes. Each starts as a faint average of the others."""
        if n_classes == self.n_classes:
            return self
        new = np.resize(np.arange(self.n_classes, n_classes), padded(n_classes - self.n_classes))
        added = np.repeat(self.tables.mean(axis=2, keepdims=True), len(new), axis=2)
        added[:, 0] -= np.log(len(new))
        tables = np.concatenate([self.tables, added], axis=2)
        classes = np.append(self.classes, new.astype(np.float32))
        return replace(self, tables=tables, classes=classes, n_classes=n_classes)

    def nudged(self, both: Sample, rng: np.random.Generator, progress: Progress) -> "TunedProfiles":
        """Take about one step for each of some new and old rows.

        The steps follow the class frequencies of the whole stream, so a sorted one leaves no bias.
        """
        labels, terms = both.labels, terms_of(self.view, both.rows)
        counts = np.bincount(labels, minlength=self.n_classes)
        wanted = both.class_counts[labels] / both.class_counts.sum() * len(labels) / counts[labels]
        order = rng.permutation(
            np.repeat(
                np.arange(len(labels)),
                (np.minimum(wanted, 4) + rng.random(len(labels))).astype(int),
            )
        )
        tables, squares = self.tables.copy(), self.squares.copy()
        for fold, (table, square) in enumerate(zip(tables, squares, strict=True)):
            lesson = _Lesson(self.classes, terms, labels, order[both.folds[order] != fold])
            lesson.teach(table, square, 0, len(lesson.order), STREAM_RATE, progress)
        return replace(self, tables=tables, squares=squares)


class _Lesson(NamedTuple):
    """The rows that one table is trained on."""

    classes: FloatArray
    terms: Terms
    labels: IntArray
    order: IntArray

    def teach(
        self,
        table: FloatArray,
        squares: FloatArray,
        start: int,
        stop: int,
        rate: float,
        progress: Progress,
    ) -> None:
        index, sizes, _ = self.terms
        chunk = 1 + CELLS_A_CHUNK // (index.shape[1] * len(self.classes))
        weights = aligned_zeros(self.classes.shape, np.float32)
        for first in range(start, stop, chunk):
            steps = (self.order, first, min(first + chunk, stop), rate, weights)
            take_steps(table, squares, self.classes, index, sizes, self.labels, *steps)
            progress.advance(steps[2] - first)


def _stage(
    lesson: _Lesson,
    state: FloatArray,
    squares: FloatArray,
    start: int,
    stop: int,
    progress: Progress,
) -> tuple[FloatArray, FloatArray]:
    """Train a copy of ``state``, a table and its running average, over a stretch of steps."""
    state, squares = np.add(state, 0, out=aligned_zeros(state.shape, np.float32)), squares.copy()
    n_parts = int(np.clip((stop - start) // 64, 2, 16))
    stride = (stop - start) // n_parts
    shrinkage = RATE * DECAY * stride / len(lesson.order)
    for first in range(start, start + stride * n_parts, stride):
        lesson.teach(state[0], squares, first, first + stride, RATE, progress)
        shrink_and_average(state[0], squares, shrinkage, state[1], 1 - 0.08 ** (1 / n_parts))
    return state, squares


def _schedule(n_rows: int, width: int) -> list[int]:
    """The step at which each stage ends. Wide rows teach more in a step, so they get fewer."""
    stops = np.cumsum(FIRST_STEPS * GROWTH ** np.arange(N_STAGES))
    stops = stops[: max(4, np.searchsorted(stops, MOST_WORK / width))]
    return (stops * max(1, n_rows / 500) ** 0.75).astype(int).tolist()


def _from_partition(fold: Fold, view: View, classes: IntArray) -> FloatArray:
    """For each cluster in turn, how the next largest one of its class differs from that class."""
    terms, labels = terms_of(view, fold.seated), fold.seated.codes[:, LABEL]
    n_classes, width = int(classes.max()) + 1, terms.ids.shape[1]
    groups, group_of_row, sizes = np.unique(
        fold.seating.seats * np.int64(n_classes) + labels, return_inverse=True, return_counts=True
    )
    cells = np.repeat(group_of_row * view.n_terms, width) + terms.ids.ravel()
    sums = np.bincount(cells, terms.sizes.ravel(), len(groups) * view.n_terms).reshape(
        len(groups), -1
    )
    table = np.zeros((len(classes), view.n_terms))
    for label in np.unique(labels):
        own, slots = np.flatnonzero(groups % n_classes == label), np.flatnonzero(classes == label)
        centre = sums[own].sum(axis=0) / sizes[own].sum()
        chosen = np.resize(own[np.argsort(-sizes[own], kind="stable")], len(slots))
        away = (sums[chosen] + 2 * centre) / (sizes[chosen, None] + 2) - centre
        away[:, 0] = -away @ centre - 0.5 * (away * away).sum(axis=1)
        table[slots] = away
    return FROM_PARTITION * table.T


def _fill_missing_terms(tables: FloatArray, view: View, terms: Terms) -> None:
    """Where no cell was ever missing, let a missing one count as the average value."""
    missing = view.lookup[view.starts[:-1]]
    counts = np.bincount(terms.ids[:4096, : len(view.starts)].ravel(), minlength=view.first_numeric)
    if len(missing):
        sums = np.add.reduceat(
            tables[:, : len(counts)] * counts[:, None].astype(np.float32), missing, axis=1
        )
        unseen = counts[missing] == 0
        tables[:, missing[unseen]] = sums[:, unseen] / counts[0]


def tune_profiles(
    view: View,
    training: Sample,
    sample: Sample,
    folds: list[Fold],
    jitter: bool,
    rng: np.random.Generator,
    n_jobs: int | None,
    progress: Progress,
) -> TunedProfiles:
    """Train on ``training`` until the loss on the held-out folds of ``sample`` stops falling."""
    n_classes, width = len(sample.class_counts), n_pairs(view)
    n_clusters = int(np.clip(np.sqrt(len(training.keys)) / 3, FEWEST_CLUSTERS, MOST_CLUSTERS))
    classes = np.arange(padded(max(n_clusters, 2 * n_classes))) % n_classes
    shape = (view.n_terms, len(classes))
    require_memory(
        4 * 6 * len(folds) * shape[0] * shape[1], f"Tuning {n_classes:,} classes on {width:,} terms"
    )
    training = training.take(slice(max(len(sample.keys), MOST_PAIRS // width)))
    terms, labels = terms_of(view, training.rows, n_jobs), training.labels
    bias = np.log((sample.class_counts + 0.1) / np.bincount(classes))[classes]
    damping = DAMPING * max(1, width / 32) ** 0.5
    states = []
    for fold in folds:
        table = _from_partition(fold, view, classes) * min(1, 32 / width)
        if jitter:  # lets copies of one cluster part ways
            table += JITTER * min(1, 4 / np.sqrt(width)) * rng.standard_normal(shape, np.float32)
        table[0] += bias - bias.max()
        states.append(
            (np.array([table, table], np.float32), np.full(shape[0], damping, np.float32))
        )

    def profiles() -> TunedProfiles:
        tables, squares = np.array([s[0][1] for s in states]), np.array([s[1] for s in states])
        return TunedProfiles(view, tables, squares, classes.astype(np.float32), n_classes)

    best = profiles()
    lessons = [
        _Lesson(best.classes, terms, labels, np.flatnonzero(training.folds != f))
        for f in range(len(folds))
    ]
    held_out, truth = best.held_out_terms(sample), np.concatenate([fold.labels for fold in folds])
    lowest, n_stale, start = np.inf, 0, 0
    for stop in _schedule(len(labels), width):
        # Halving the sums keeps the steps from dwindling before a hard rule is learned.
        tasks = [
            (lesson, state, (damping + squares) / 2, start, stop, progress)
            for lesson, (state, squares) in zip(lessons, states, strict=True)
        ]
        states, start = run_tasks(_stage, tasks, n_jobs), stop
        latest = profiles()
        loss = label_loss(latest.predict_held_out(held_out), truth)
        n_stale = 0 if loss < lowest - LEAST_GAIN else n_stale + 1
        if loss < lowest:
            best, lowest = latest, loss
        if n_stale == PATIENCE:
            break
    _fill_missing_terms(best.tables, view, terms)
    return best

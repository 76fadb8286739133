"""A stream between two tunings: gradient steps on the tables themselves."""

import math
from dataclasses import replace

import numpy as np

from sklearn_rational._compile import kernel
from sklearn_rational._typing import FloatArray, IntArray
from sklearn_rational.categorization.inference.simd import (
    WIDTH,
    broadcast,
    load,
    padded,
    store,
    total,
)
from sklearn_rational.categorization.learning.refinement.fitting import DAMPING
from sklearn_rational.categorization.learning.refinement.model import RefinedClusters
from sklearn_rational.categorization.learning.refinement.scoring import (
    NEVER,
    NOBODYS,
    Replicas,
    label_gradient,
    score_row,
)
from sklearn_rational.categorization.learning.refinement.terms import (
    Terms,
    terms_of,
    with_new_values,
)
from sklearn_rational.categorization.rows import MISSING
from sklearn_rational.categorization.tables.batch import Batch
from sklearn_rational.categorization.tables.encoder import LABEL, Encoder

RATE = 0.5
LEAST_GATE, LARGEST_GATE = 0.2, 1.0  # an ignored feature can come back
HEAVIEST_STEP = 4.0  # in typical rows
RECENT_ROWS = 100  # that say what a typical row weighs
NOTABLE_SHARE, NOTABLE_ROWS = 0.02, 10  # the growth of one class that calls for tuning
FOUNDER_PULL = 2.0  # how far a new class's cluster starts towards its first row, for each cell


@kernel
def _take_steps(
    replicas: Replicas,
    gates: FloatArray,
    squares: FloatArray,
    terms: Terms,
    labels: IntArray,
    weights: FloatArray,
    order: IntArray,
    scores: FloatArray,
) -> None:
    """One step of AdaGrad (Duchi, Hazan and Singer 2011) for each row."""
    (table, bounds, shares, classes, _, _), (starts, ids, sizes) = replicas, terms
    for i in order:
        score_row(table, terms, i, scores, 0)
        square = 0.0
        for m in range(len(shares)):
            moves = label_gradient(scores, classes, labels[i], bounds[m], bounds[m + 1])
            own = broadcast(scores, 0)
            for k in range(bounds[m], bounds[m + 1], WIDTH):
                slope = load(scores, (0, k)) * (weights[i] * moves)
                store(scores, (0, k), slope)
                own += slope * slope
            square += shares[m] * total(own)
        if square > 0:
            for p in range(starts[i] - 1, starts[i + 1]):
                t, size = (np.int64(ids[p]), sizes[p]) if p >= starts[i] else (0, np.float32(1))
                squares[t] += square * size * size
                gate = gates[t] if gates[t] < LARGEST_GATE else LARGEST_GATE
                length = RATE * (gate if gate > LEAST_GATE else LEAST_GATE) * size
                length /= math.sqrt(squares[t])
                for k in range(0, len(classes), WIDTH):
                    store(table, (t, k), load(table, (t, k)) - load(scores, (0, k)) * length)


def _with_new_values(model: RefinedClusters, encoder: Encoder) -> RefinedClusters:
    """A new value starts as a gap does."""
    basis, sources = with_new_values(model.basis, encoder.n_values)
    if basis is model.basis:
        return model
    is_new = np.append(False, sources[1:] <= np.maximum.accumulate(sources)[:-1])
    return replace(
        model,
        basis=basis,
        replicas=model.replicas._replace(table=model.replicas.table[sources]),
        tallies=np.where(is_new[:, None], 0, model.tallies[sources]),
        gates=np.where(is_new, np.float32(LARGEST_GATE), model.gates[sources]),
        squares=np.where(is_new, np.float32(DAMPING), model.squares[sources]),
    )


def _with_room(model: RefinedClusters, n_new: int) -> tuple[Replicas, IntArray]:
    """A copy of the replicas in which each has ``n_new`` free columns, and the columns' clusters."""
    table, bounds, _, classes, *_ = model.replicas
    free = np.add.reduceat(classes == NOBODYS, bounds[:-1], dtype=int)
    added = [padded(max(n_new - n, 0)) for n in free]
    places = np.repeat(bounds[1:], added)
    table, classes = np.insert(table, places, 0, axis=1), np.insert(classes, places, NOBODYS)
    table[0, classes == NOBODYS] = NEVER
    bounds = bounds + np.append(0, np.cumsum(added))
    return model.replicas._replace(table=table, bounds=bounds, classes=classes), np.insert(model.clusters, places, 0)


def _with_new_classes(model: RefinedClusters, batch: Batch) -> RefinedClusters:
    """The first row of a class founds a cluster, beside the one that the row is most like."""
    labels = batch.rows.codes[:, LABEL]
    known = np.zeros(model.n_classes + 1, bool)
    known[model.cluster_classes] = known[MISSING] = True
    if known[labels].all():
        return model
    new, rows = np.unique(labels, return_index=True)
    new, rows = new[~known[new]], rows[~known[new]]
    terms = terms_of(model.basis, batch.take(rows))
    replicas, clusters = _with_room(model, len(new))
    means, scores = model.tallies.sum(axis=1) / model.tallies[0].sum(), model.scores(terms)
    away = np.zeros((len(means), len(new)))
    away[terms.ids, terms.rows] = terms.sizes
    away[1:] -= means[1:, None]
    # The row scores as it does in its neighbour, and rows unlike it score less.
    away *= FOUNDER_PULL
    away[0] = -np.bincount(terms.rows, away[terms.ids, terms.rows] * terms.sizes, len(new))
    for m, start in enumerate(model.replicas.bounds[:-1]):
        nearest = start + scores[:, start : model.replicas.bounds[m + 1]].argmax(axis=1)
        free = np.flatnonzero(replicas.classes[replicas.bounds[m] :] == NOBODYS)[: len(new)]
        free += replicas.bounds[m]
        replicas.table[:, free] = model.replicas.table[:, nearest] + away
        replicas.classes[free], clusters[free] = (
            new,
            len(model.cluster_classes) + np.arange(len(new)),
        )
    return replace(
        model,
        replicas=replicas,
        clusters=clusters,
        cluster_classes=np.append(model.cluster_classes, new),
        tallies=np.column_stack([model.tallies, np.zeros(away.shape)]),
    )


def _lesson(model: RefinedClusters, batch: Batch, replayed: Batch | None) -> Batch:
    """The new rows and some old ones, with the sizes of their steps for weights.

    No class gets much more than its share of the whole stream, so that a stream that is sorted by
    class does not favour the latest.
    """
    both = batch if replayed is None else replayed.followed_by(batch)
    labels = both.rows.codes[:, LABEL]
    weights = both.weights * (labels != MISSING)
    if replayed is not None and (replayed_weight := replayed.weights.sum()):
        weights[: len(replayed)] *= batch.weights.sum() / replayed_weight
    chance = HEAVIEST_STEP * model.row_weight  # so small an excess says nothing
    here = np.bincount(labels + 1, weights, model.n_classes + 1)[1:]
    expected = model.class_weights * (here.sum() / model.class_weights.sum())
    weights *= ((expected + chance) / (here + chance) / model.replicas.tilts)[labels]
    return replace(both, weights=np.minimum(weights / model.row_weight, HEAVIEST_STEP))


def updated(
    model: RefinedClusters,
    batch: Batch,
    sample: Batch | None,
    decay: float,
    encoder: Encoder,
    rng: np.random.Generator,
) -> tuple[RefinedClusters, IntArray]:
    """The model after more rows, and the cluster of each. ``sample`` holds rows to replay."""
    if n_new := encoder.label.n_values - model.n_classes:
        tilts = np.append(model.replicas.tilts, np.ones(n_new))
        model = replace(model, replicas=model.replicas._replace(tilts=tilts))
    model = _with_new_classes(_with_new_values(model, encoder), batch)
    tallies = model.tallies * decay
    seats, likelihoods = model.assign(batch, tallies)
    model = replace(
        model,
        replicas=model.replicas._replace(table=model.replicas.table.copy()),
        tallies=tallies,
        row_weight=(RECENT_ROWS * model.row_weight + batch.weights.sum())
        / (RECENT_ROWS + np.count_nonzero(batch.weights)),
        squares=np.float32(DAMPING) + (model.squares - np.float32(DAMPING)) * np.float32(decay),
        log_likelihood=model.log_likelihood + float(batch.weights @ np.log(likelihoods)),
    )
    replayed = sample and sample.take(rng.integers(len(sample), size=len(batch)))
    lesson = _lesson(model, batch, replayed or None)
    if len(batch) > 1:
        lesson = lesson.take(rng.permutation(len(lesson)))
    scores = np.empty((1, len(model.clusters)), np.float32)
    for chunk, terms in model.chunks(lesson):
        labels, weights = lesson.rows.codes[chunk, LABEL].copy(), lesson.weights[chunk]
        steps = terms, labels, weights, np.flatnonzero(weights), scores
        _take_steps(model.replicas, model.gates, model.squares, *steps)
    return model, seats


def has_shifted(model: RefinedClusters, batch: Batch, then: FloatArray, growth: float) -> bool:
    """Whether, with ``batch``, a class has outgrown its weight ``then`` by more than chance."""
    now = np.bincount(batch.rows.codes[:, LABEL] + 1, batch.weights, model.n_classes + 1)[1:]
    now[: model.n_classes] += model.class_weights
    now[: len(then)] -= growth * then
    return bool(now.max() > NOTABLE_SHARE * then.sum() + NOTABLE_ROWS * model.row_weight)

"""A stream between two tunings: gradient steps on the tables themselves."""

import math
from dataclasses import replace

import numpy as np
from scipy.sparse import vstack

from sklearn_rational._compile import kernel
from sklearn_rational._typing import FloatArray, IntArray
from sklearn_rational.categorization.inference.simd import (
    WIDTH,
    broadcast,
    load,
    store,
    total,
)
from sklearn_rational.categorization.learning.refinement.growing import (
    imagined_rows,
    with_new_classes,
    with_new_values,
)
from sklearn_rational.categorization.learning.refinement.model import DAMPING, RefinedClusters
from sklearn_rational.categorization.learning.refinement.scoring import (
    Replicas,
    label_gradient,
    score_row,
)
from sklearn_rational.categorization.learning.refinement.terms import (
    Terms,
    terms_of,
)
from sklearn_rational.categorization.rows import MISSING
from sklearn_rational.categorization.tables.batch import Batch
from sklearn_rational.categorization.tables.encoder import LABEL, Encoder

RATE = 0.7
HEAVIEST_STEP = 4.0  # in typical rows
RECENT_ROWS = 100  # that say what a typical row weighs

YOUNG_ROWS = 500  # until a new class has this many, it is set apart from the others
IMAGINED, YOUNG_PASSES, YOUNG_DAMPING = 8, 3, 1.0  # imagined rows for each of its own


@kernel
def _take_steps(
    replicas: Replicas,
    free: FloatArray,
    rates: FloatArray,
    squares: FloatArray,
    terms: Terms,
    labels: IntArray,
    weights: FloatArray,
    order: IntArray,
) -> None:
    """One step of AdaGrad (Duchi, Hazan and Singer 2011) for each row, in the ``free`` columns."""
    (table, bounds, shares, classes, _, _), (starts, ids, sizes) = replicas, terms
    scores = np.empty((1, len(classes)), np.float32)
    for i in order:
        score_row(table, terms, i, scores, 0)
        square = 0.0
        for m in range(len(shares)):
            moves = label_gradient(scores, 0, classes, labels[i], bounds[m], bounds[m + 1])
            own = broadcast(scores, 0)
            for k in range(bounds[m], bounds[m + 1], WIDTH):
                slope = load(scores, (0, k)) * load(free, k) * (weights[i] * moves)
                store(scores, (0, k), slope)
                own += slope * slope
            square += shares[m] * total(own)
        if square > 0:
            for p in range(starts[i] - 1, starts[i + 1]):
                t, size = (np.int64(ids[p]), sizes[p]) if p >= starts[i] else (0, np.float32(1))
                squares[t] += square * size * size
                length = rates[t] * size / math.sqrt(squares[t])
                for k in range(0, len(classes), WIDTH):
                    store(table, (t, k), load(table, (t, k)) - load(scores, (0, k)) * length)


def _set_apart(
    model: RefinedClusters, young: IntArray, batch: Batch, rng: np.random.Generator
) -> None:
    """Train, in place, the clusters that new classes have founded, and no others.

    There may be no rows of the old classes at hand, so rows are imagined from their clusters.
    """
    sizes, classes = model.tallies[0], model.cluster_classes
    rows = np.flatnonzero(np.isin(batch.rows.codes[:, LABEL], young))[:YOUNG_ROWS]
    if not len(rows) or len(model.tallies) == 1:
        return
    sources = rng.choice(len(sizes), IMAGINED * len(rows), p=sizes / sizes.sum())
    n_terms, imagined = len(model.tallies), imagined_rows(model, sources, rng)
    both = [terms.matrix(n_terms) for terms in (terms_of(model.basis, batch.take(rows)), imagined)]
    labels = np.append(batch.rows.codes[rows, LABEL], classes[sources]).astype(np.int32)
    order = np.concatenate([rng.permutation(len(labels)) for _ in range(YOUNG_PASSES)])
    free = (model.clusters >= model.n_tuned).astype(np.float32)
    rates, squares = np.full(n_terms, RATE, np.float32), np.full(n_terms, YOUNG_DAMPING, np.float32)
    steps = Terms.of(vstack(both, "csr")), labels, np.ones(len(labels)), order
    _take_steps(model.replicas, free, rates, squares, *steps)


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
    model = with_new_values(model, batch, encoder.n_values)
    model = with_new_classes(model, batch, encoder.label.n_values)
    founded = slice(model.n_tuned, None)
    young = model.cluster_classes[founded][
        model.tallies[0, founded] < YOUNG_ROWS * model.row_weight
    ]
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
    if len(young):
        _set_apart(model, young, batch, rng)
    replayed = sample and sample.take(rng.integers(len(sample), size=len(batch)))
    lesson = _lesson(model, batch, replayed or None)
    if len(batch) > 1:
        lesson = lesson.take(rng.permutation(len(lesson)))
    free = np.ones(len(model.clusters), np.float32)
    for chunk, terms in model.chunks(lesson):
        labels, weights = lesson.rows.codes[chunk, LABEL].copy(), lesson.weights[chunk]
        steps = terms, labels, weights, np.flatnonzero(weights)
        _take_steps(model.replicas, free, RATE * model.gates, model.squares, *steps)
    return model, seats

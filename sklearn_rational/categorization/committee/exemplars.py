"""The limit of coupling 0, in which each row is a cluster: Nosofsky's context model.

A stored row weighs exp(-sum over features of attention times distance). The distance is 0 or 1 for
a discrete feature and the difference in rank for a number. The attention is tuned on leave-one-out
label loss.
"""

from dataclasses import dataclass

import numpy as np

from sklearn_rational._compile import inlined, kernel
from sklearn_rational._storage import record
from sklearn_rational._typing import FloatArray, IntArray, int64
from sklearn_rational.categorization.committee.descent import descend
from sklearn_rational.categorization.committee.sample import Sample
from sklearn_rational.categorization.committee.softmax import (
    add_class_shares,
    class_mass,
    exponentiate,
)
from sklearn_rational.categorization.committee.view import View, terms_of
from sklearn_rational.categorization.inference.simd import (
    WIDTH,
    aligned_zeros,
    load,
    only,
    padded,
    smaller,
    store,
    total,
)
from sklearn_rational.categorization.rows import Rows

MOST_CELLS = 2**15  # stored rows times features, which bounds the cost of one prediction
LAPSE = 0.02  # the share of each prediction that goes by the class frequencies alone
BATCH, N_STEPS = 32, 25
NEVER = -1e6


@inlined
def _similarities(
    stored: FloatArray,
    offsets: FloatArray,
    attention: FloatArray,
    points: FloatArray,
    i: int,
    own: int,
    out: FloatArray,
) -> float:
    for k in range(0, len(out), WIDTH):
        score = load(offsets, k) + only(out, own - k) * NEVER
        for d in range(len(attention)):
            score -= (
                smaller(abs(load(stored, (d, k)) - points[i, np.uint64(d)]), 1)
                * attention[np.uint64(d)]
            )
        store(out, k, score)
    return exponentiate(out)


@kernel
def _predict(
    stored: FloatArray,
    offsets: FloatArray,
    classes: FloatArray,
    attention: FloatArray,
    points: FloatArray,
    own: IntArray,
    weights: FloatArray,
    out: FloatArray,
) -> None:
    for i in range(len(out)):
        mass = _similarities(stored, offsets, attention, points, i, own[i], weights)
        add_class_shares(weights, classes, mass, out, i)


@kernel
def _add_gradient(
    stored: FloatArray,
    offsets: FloatArray,
    classes: FloatArray,
    attention: FloatArray,
    points: FloatArray,
    labels: IntArray,
    lapses: FloatArray,
    batch: IntArray,
    weights: FloatArray,
    gradient: FloatArray,
) -> None:
    """Add d(-log p(label | row)) / d attention, leaving each row out of the stored ones."""
    for i in batch:
        label = int64(labels[i])
        mass = _similarities(stored, offsets, attention, points, i, i, weights)
        right = class_mass(weights, classes, label) / mass
        factor = (1 - LAPSE) / (((1 - LAPSE) * right + lapses[label]) * mass)
        for k in range(0, len(weights), WIDTH):
            store(weights, k, load(weights, k) * ((load(classes, k) == label) - right) * factor)
        for d in range(len(attention)):
            slope = load(weights, 0) * 0
            for k in range(0, len(weights), WIDTH):
                slope += smaller(abs(load(stored, (d, k)) - points[i, d]), 1) * load(weights, k)
            gradient[d] += total(slope)


@record("exemplars")
@dataclass(frozen=True)
class Exemplars:
    view: View
    stored: FloatArray  # (n_features, n_padded) float32
    offsets: FloatArray  # (n_padded,) 0 for a stored row and NEVER for padding
    classes: FloatArray  # (n_padded,)
    attention: FloatArray  # (n_features,)
    lapses: FloatArray  # (n_classes,)

    def predict(self, rows: Rows, own: IntArray | None = None) -> FloatArray:
        """Class probabilities. ``own`` is each row's place in the sample, to leave it out."""
        n_rows = len(rows.codes)
        own = np.full(n_rows, -1) if own is None else own
        out, weights = np.zeros((n_rows, len(self.lapses))), np.empty_like(self.offsets)
        points = terms_of(self.view, rows).points
        _predict(self.stored, self.offsets, self.classes, self.attention, points, own, weights, out)
        return (1 - LAPSE) * out + self.lapses


def tune_exemplars(view: View, sample: Sample, rng: np.random.Generator) -> Exemplars:
    """Store the first rows of the sample and tune the attention."""
    points, labels = terms_of(view, sample.rows).points, sample.labels
    n_rows, n_features = points.shape
    n = min(n_rows, int(np.clip(MOST_CELLS // n_features, 256, 2048)))
    stored = aligned_zeros((n_features, padded(n)), np.float32)
    offsets, classes, weights = aligned_zeros((3, padded(n)), np.float32)
    stored[:, :n], classes[:n], offsets[n:] = points[:n].T, labels[:n], NEVER
    lapses = LAPSE * (sample.class_counts + 0.5) / (sample.class_counts + 0.5).sum()

    def gradient(attention: FloatArray, _: int) -> FloatArray:
        result, batch = np.zeros(n_features), rng.integers(n_rows, size=BATCH)
        arguments = (attention.astype(np.float32), points, labels, lapses, batch, weights, result)
        _add_gradient(stored, offsets, classes, *arguments)
        return result * attention / BATCH

    home = np.full(n_features, 6 / np.sqrt(n_features))
    home[n_features - len(view.edges) :] *= 3  # ranks differ by a third on average
    attention = descend(gradient, home, home, np.full(n_features, 4 / n_rows), N_STEPS, 0.3)
    return Exemplars(view, stored, offsets, classes, attention.astype(np.float32), lapses)

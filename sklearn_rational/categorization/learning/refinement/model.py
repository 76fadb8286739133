"""The refined clusters, and what they predict."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from sklearn_rational._compile import kernel
from sklearn_rational._storage import record
from sklearn_rational._typing import FloatArray, IntArray
from sklearn_rational.categorization.learning.refinement.scoring import (
    NOBODYS,
    TINY,
    Replicas,
    normalise,
    score,
)
from sklearn_rational.categorization.learning.refinement.terms import (
    Basis,
    Terms,
    add_tallies,
    chunks,
)
from sklearn_rational.categorization.rows import MISSING
from sklearn_rational.categorization.tables.batch import Batch
from sklearn_rational.categorization.tables.encoder import LABEL

DAMPING = 40.0  # the least sum of squared gradients, which makes a stream's first steps plain ones
UNSEEN_RATE = 0.01  # the base rate of a class without rows, over the mean
LABEL_STRENGTH = 0.02  # the sum of the label's betas under "auto"


@kernel
def _most_probable(
    weights: FloatArray,
    classes: FloatArray,
    clusters: IntArray,
    labels: IntArray,
    sums: FloatArray,
    out: IntArray,
) -> None:
    """The heaviest cluster of each row, among those of its class if it has a label."""
    for i in range(len(out)):
        for cluster in range(len(sums)):
            sums[cluster] = 0
        for k in range(len(classes)):
            if classes[k] != NOBODYS and (classes[k] == labels[i] or labels[i] == MISSING):
                sums[clusters[k]] += weights[i, k]
        for cluster in range(len(sums)):
            if sums[cluster] > sums[out[i]]:
                out[i] = cluster


@record("refined_clusters")
@dataclass(frozen=True)
class RefinedClusters:
    """All that the categorizer learns under "auto". It never changes, and holds no rows."""

    basis: Basis
    replicas: Replicas
    clusters: IntArray  # (n_columns,) the cluster that each column is a replica of
    cluster_classes: IntArray  # (n_clusters,)
    tallies: FloatArray  # (n_terms, n_clusters) of the rows assigned; term 0 holds their weight
    coupling: float
    betas: FloatArray  # (n_features,)
    beta_label: float | None
    importances: FloatArray  # (n_features,)
    log_likelihood: float  # of all the labels so far, each predicted without its row
    gates: FloatArray  # (n_terms,) how freely a stream may move each term
    squares: FloatArray  # (n_terms,) the squared gradients so far, which shorten a stream's steps
    n_tuned: int  # clusters at the latest tuning; the rest were founded by new classes
    row_weight: float  # the weight of a typical row

    @property
    def n_classes(self) -> int:
        return len(self.replicas.tilts)

    @property
    def label_strength(self) -> float:
        return LABEL_STRENGTH if self.beta_label is None else self.beta_label * self.n_classes

    @cached_property
    def class_weights(self) -> FloatArray:
        return np.bincount(self.cluster_classes, self.tallies[0], self.n_classes).astype(float)

    @cached_property
    def base_rates(self) -> FloatArray:
        """The mean of the label's prior: uniform if its beta is given, as in the papers."""
        rates = np.ones(self.n_classes)
        if self.beta_label is None and self.class_weights.any():
            rates = self.class_weights + UNSEEN_RATE * self.class_weights.mean()
        return rates / rates.sum()

    @cached_property
    def impurities(self) -> FloatArray:
        """The part of P(label | cluster) that goes by the base rates; the rest is its class's."""
        strength = max(self.label_strength, TINY)  # so that no probability is 0 in float32
        return strength / (np.maximum(self.tallies[0], 1) + strength)

    def label_probabilities(self, clusters: IntArray) -> FloatArray:
        """P(label | cluster), (len(clusters), n_classes)."""
        impurities = self.impurities[clusters]
        probabilities = np.outer(impurities, self.base_rates)
        probabilities[np.arange(len(clusters)), self.cluster_classes[clusters]] += 1 - impurities
        return probabilities

    def scores(self, terms: Terms) -> FloatArray:
        """The log of P(k) P(row | k) for each column k, up to a constant for each replica."""
        out = np.empty((len(terms.starts) - 1, len(self.clusters)), np.float32)
        score(self.replicas.table, terms, np.arange(len(out)), out)
        return out

    def normalise(self, scores: FloatArray) -> FloatArray:
        """Turn ``scores`` into P(column | row) in place, and return P(class | row)."""
        out = np.empty((len(scores), self.n_classes))
        impurities = self.impurities[self.clusters].astype(np.float32)
        normalise(scores, self.replicas, impurities, self.base_rates, np.empty(self.n_classes), out)
        return out

    def chunks(self, batch: Batch) -> Iterator[tuple[slice, Terms]]:
        return chunks(self.basis, batch, len(self.clusters))

    def predict(self, batch: Batch) -> FloatArray:
        """P(class | row), by the label's codes."""
        out = np.empty((len(batch), self.n_classes))
        for chunk, terms in self.chunks(batch):
            out[chunk] = self.normalise(self.scores(terms))
        return out

    def memberships(self, batch: Batch) -> Iterator[FloatArray]:
        """Chunk by chunk, P(cluster | row)."""
        columns = np.flatnonzero(self.replicas.classes != NOBODYS)
        columns = columns[np.argsort(self.clusters[columns], kind="stable")]
        firsts = self.clusters[columns].searchsorted(np.arange(len(self.cluster_classes)))
        for _, terms in self.chunks(batch):
            self.normalise(weights := self.scores(terms))
            shares = np.add.reduceat(weights[:, columns], firsts, axis=1, dtype=float)
            masses = np.zeros((self.n_classes, len(shares)))
            np.add.at(masses, self.cluster_classes, shares.T)
            shares *= masses[self.cluster_classes].T ** (self.replicas.power - 1)
            shares *= self.replicas.tilts[self.cluster_classes]
            yield shares / shares.sum(axis=1, keepdims=True)

    def assign(self, batch: Batch, tallies: FloatArray) -> tuple[IntArray, FloatArray]:
        """Each row's cluster and P(label | row), or 1 without a label. Adds to ``tallies``."""
        seats, likelihoods = np.zeros(len(batch), np.int64), np.empty(len(batch))
        sums = np.empty(len(self.cluster_classes), np.float32)
        for chunk, terms in self.chunks(batch):
            labels = batch.rows.codes[chunk, LABEL].copy()
            probabilities = self.normalise(weights := self.scores(terms))
            own = probabilities[np.arange(len(labels)), labels]
            likelihoods[chunk] = np.where(labels == MISSING, 1, own)
            _most_probable(
                weights, self.replicas.classes, self.clusters, labels, sums, seats[chunk]
            )
            add_tallies(terms, seats[chunk], batch.weights[chunk], tallies)
        return seats, likelihoods

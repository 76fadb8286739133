"""What each cluster of the correlated model is like, for the readable account."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from sklearn_rational._typing import FloatArray
from sklearn_rational.categorization.learning.clustering.coding import NO_SPIKE
from sklearn_rational.categorization.learning.clustering.model import CorrelatedMixture
from sklearn_rational.categorization.readout.cell_distributions import tilted_by_factors
from sklearn_rational.categorization.tables.encoder import Encoder
from sklearn_rational.categorization.tables.features import Feature

LEAST_SEEN = 0.2  # rows, below which a cluster has not shown a value


@dataclass(frozen=True)
class ClusterSummaries:
    """What the account of the clusters needs. As in ``Profiles``, counts end with a new cluster."""

    model: CorrelatedMixture
    encoder: Encoder

    @property
    def sizes(self) -> FloatArray:
        return self.model.members

    @cached_property
    def _moments(self) -> tuple[FloatArray, FloatArray]:
        """The mean and the variance of each point in each cluster, (n_points, n_clusters)."""
        moments, basis = self.model.clusters.products, self.model.coding.basis
        sizes = moments[:, -1:, -1] + np.finfo(float).tiny
        means = moments[:, -1, :-1] / sizes
        variances = abs(moments.diagonal(axis1=1, axis2=2)[:, :-1] / sizes - means**2)
        if basis is None:
            return means.T, variances.T
        loadings = basis.loadings / np.sqrt(basis.explained)
        return loadings @ means.T, basis.loadings**2 @ variances.T + basis.variances[:, None]

    def _counts(self, j: int) -> FloatArray:
        coding, (means, variances) = self.model.coding, self._moments
        if j < coding.n_unmodelled:
            return (tilted_by_factors(coding.columns[j], means[j], variances[j]) * self.sizes).T
        counts = self.model.clusters.counts[:, coding.values_of(j)]
        return np.where(counts > LEAST_SEEN * np.minimum(self.sizes, 1)[:, None], counts, 0)

    def counts(self, feature: Feature) -> FloatArray:
        j = self.model.coding.column_of_slot.get(feature.slot)
        counts = np.zeros((len(self.sizes), feature.n_values)) if j is None else self._counts(j)
        return np.vstack([counts, np.zeros(counts.shape[1])])

    discrete = counts  # it is asked only about the label, which has no values here

    def means_and_spreads(self, feature: Feature) -> tuple[FloatArray, FloatArray]:
        coding = self.model.coding
        j = coding.number_of_slot[feature.number_slot]
        bends, (means, variances) = (
            coding.bends.take(j),
            (x[len(coding.scored) + j] for x in self._moments),
        )
        lower, upper = (
            bends.mean(means + side * np.sqrt(variances), 0 * means) for side in (-1, 1)
        )
        means, spreads = bends.mean(means, variances), (upper - lower) / 2
        if (column := coding.column_of_spikes.get(feature.number_slot)) is None:
            return means, spreads
        shares = self._counts(column)
        shares[~shares.any(axis=1)] = coding.columns[column].shares
        shares /= shares.sum(axis=1, keepdims=True)
        values = np.tile(coding.columns[column].levels, (len(means), 1))
        values[:, NO_SPIKE] = means
        means = (shares * values).sum(axis=1)
        values[:, NO_SPIKE] = np.hypot(values[:, NO_SPIKE] - means, spreads) + means
        return means, np.hypot.reduce(np.sqrt(shares) * (values - means[:, None]), axis=1)

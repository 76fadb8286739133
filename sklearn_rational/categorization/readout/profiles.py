"""The distribution of each feature in each published cluster, in the user's values and units."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import special, stats

from sklearn_rational._typing import FloatArray, IntArray
from sklearn_rational.categorization.families.discrete import value_probabilities
from sklearn_rational.categorization.families.layout import SIZE, Prior
from sklearn_rational.categorization.families.numeric import numeric_predictive
from sklearn_rational.categorization.inference.prediction import (
    average,
    memberships,
    with_new_cluster,
)
from sklearn_rational.categorization.rows import Rows
from sklearn_rational.categorization.tables.encoder import Encoder, Scales
from sklearn_rational.categorization.tables.features import Feature

ONE_DEVIATION = np.array([0.16, 0.84])  # the quantiles that far either side of a normal mean


@dataclass(frozen=True)
class NumericProfile:
    """One numeric column: a Student-t in each cluster."""

    slot: int
    scales: Scales
    freedom: FloatArray  # (n_clusters,), as are the next two
    location: FloatArray
    scale: FloatArray

    @property
    def seen_range(self) -> FloatArray:
        """The least and the greatest value, without the rounding error of their encoding."""
        digits = 14 - int(np.ceil(np.log10(self.scales.unit[self.slot])))
        ends = np.array([self.scales.low[self.slot], self.scales.high[self.slot]])
        return np.array([round(x, digits) for x in self.scales.decode(ends, self.slot).tolist()])

    def _from_t(self, t: FloatArray, k: IntArray | slice = slice(None)) -> FloatArray:
        return self.scales.decode(self.location[k] + self.scale[k] * t, self.slot)

    def _to_t(self, x: FloatArray) -> FloatArray:
        encoded = x[:, None] / self.scales.unit[self.slot] - self.scales.centre[self.slot]
        return (encoded - self.location) / self.scale

    def quantiles(self, levels: FloatArray) -> FloatArray:
        """Of shape (n_levels, n_clusters)."""
        distinct, index = np.unique(self.freedom, return_inverse=True)
        return self._from_t(special.stdtrit(distinct, levels[:, None])[:, index])

    def means(self) -> FloatArray:
        return self.scales.decode(self.location, self.slot)

    def cdf(self, x: FloatArray) -> FloatArray:
        """P(value <= x | cluster), (len(x), n_clusters)."""
        return special.stdtr(self.freedom, self._to_t(x))

    def pdf(self, x: FloatArray) -> FloatArray:
        """The density, (len(x), n_clusters)."""
        return stats.t.pdf(self._to_t(x), self.freedom) / self.scale / self.scales.unit[self.slot]

    def draw(self, clusters: IntArray, rng: np.random.Generator) -> FloatArray:
        """One value from each of ``clusters``."""
        drawn = self._from_t(rng.standard_t(self.freedom[clusters]), clusters)
        rng.random(len(clusters))  # keeps the draws of a seed as they have been released
        return drawn


def draw_from(weights: FloatArray, rows: IntArray, rng: np.random.Generator) -> IntArray:
    """For each of ``rows``, a column drawn in proportion to that row of ``weights``."""
    n_columns = weights.shape[1]
    edges = np.cumsum(weights / weights.sum(axis=1, keepdims=True))  # row r ends at r + 1
    drawn = np.searchsorted(edges, rows + rng.random(len(rows))) - rows * n_columns
    return drawn.clip(0, n_columns - 1)


@dataclass(frozen=True)
class Profiles:
    """Some clusters, and what it takes to read their statistics.

    Every result has one more cluster than ``clusters``: the new one, which comes last.
    """

    clusters: FloatArray  # (n_stats, n_clusters)
    prior: Prior
    encoder: Encoder

    @property
    def sizes(self) -> FloatArray:
        return self.clusters[SIZE]

    @cached_property
    def _stats(self) -> FloatArray:
        return with_new_cluster(self.clusters)

    def memberships(
        self, rows: Rows, *, new_cluster: bool = True
    ) -> Iterator[tuple[slice, FloatArray, FloatArray]]:
        """Chunks of the encoder's rows, with P(cluster | row) and log p(encoded row)."""
        return memberships(self.clusters, self.prior, rows, new_cluster)

    def average(self, rows: Rows, values: FloatArray) -> FloatArray:
        """Average ``values``, (n_clusters, n_outputs), under each row's memberships."""
        return average(self.clusters, self.prior, rows, values)

    def discrete(self, feature: Feature) -> FloatArray:
        """P(value | cluster) by code, (n_clusters, n_values)."""
        return value_probabilities(self._stats, self.prior, feature.slot).T

    def counts(self, feature: Feature) -> FloatArray:
        """The members with each value, by code, (n_clusters, n_values)."""
        return self._stats[self.prior.values(feature.slot)].T

    def numeric(self, feature: Feature) -> NumericProfile:
        slot = feature.number_slot
        return NumericProfile(
            slot, self.encoder.scales, *numeric_predictive(self._stats, self.prior, slot)
        )

    def means_and_spreads(self, feature: Feature) -> tuple[FloatArray, FloatArray]:
        """Of a numeric feature, without the new cluster."""
        profile = self.numeric(feature)
        lower, upper = profile.quantiles(ONE_DEVIATION).clip(*profile.seen_range)[:, :-1]
        return profile.means()[:-1], upper / 2 - lower / 2

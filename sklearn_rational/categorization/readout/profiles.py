"""The distribution of each feature within each cluster, in the user's values and units."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import special, stats

from sklearn_rational._typing import FloatArray, IntArray
from sklearn_rational.categorization.density.warp import NO_SPIKE, Warp
from sklearn_rational.categorization.families.discrete import value_probabilities
from sklearn_rational.categorization.families.layout import Prior
from sklearn_rational.categorization.families.numeric import numeric_predictive
from sklearn_rational.categorization.inference.prediction import (
    average,
    memberships,
    with_new_cluster,
)
from sklearn_rational.categorization.rows import Rows
from sklearn_rational.categorization.tables.encoder import Encoder, Scales
from sklearn_rational.categorization.tables.features import Feature

LEVELS = (np.arange(32) + 0.5) / 32  # quantiles that stand for a whole distribution


@dataclass(frozen=True)
class NumericProfile:
    """One numeric column: in each cluster, a bent Student-t and perhaps some spikes."""

    slot: int
    scales: Scales
    warp: Warp
    freedom: FloatArray  # (n_clusters,), as are the next two
    location: FloatArray
    scale: FloatArray
    shares: FloatArray  # (1 + n_spikes, n_clusters) of the Student-t, then of each spike

    @property
    def spikes(self) -> FloatArray:
        return self._decoded(np.array(self.warp.spikes.get(self.slot, [])))

    @property
    def seen_range(self) -> FloatArray:
        return self._decoded(np.array([self.scales.low[self.slot], self.scales.high[self.slot]]))

    def _decoded(self, encoded: FloatArray) -> FloatArray:
        """Values that were seen, without the rounding error of their encoding."""
        digits = 14 - int(np.ceil(np.log10(self.scales.unit[self.slot])))
        return np.array([round(x, digits) for x in self.scales.decode(encoded, self.slot).tolist()])

    def _from_t(self, t: FloatArray, k: IntArray | slice = slice(None)) -> FloatArray:
        bent = self.location[k] + self.scale[k] * t
        return self.scales.decode(self.warp.unbend(bent, self.slot), self.slot)

    def _encoded(self, x: FloatArray) -> FloatArray:
        return x[:, None] / self.scales.unit[self.slot] - self.scales.centre[self.slot]

    def _to_t(self, x: FloatArray) -> FloatArray:
        return (self.warp.bend(self._encoded(x), self.slot) - self.location) / self.scale

    def smooth_quantiles(self, levels: FloatArray) -> FloatArray:
        """Quantiles of the values that are no spike, (n_levels, n_clusters)."""
        distinct, index = np.unique(self.freedom, return_inverse=True)
        return self._from_t(special.stdtrit(distinct, levels[:, None])[:, index])

    def means(self) -> FloatArray:
        """Each cluster's mean. A bent Student-t has none, so its tails stop at the range seen."""
        if self.slot in self.warp.bends:
            smooth = self.smooth_quantiles(LEVELS).clip(*self.seen_range).mean(axis=0)
        else:
            smooth = self.scales.decode(self.location, self.slot)
        return self.shares[NO_SPIKE] * smooth + self.spikes @ self.shares[1:]

    def cdf(self, x: FloatArray) -> FloatArray:
        """P(value <= x | cluster), (len(x), n_clusters)."""
        smooth = special.stdtr(self.freedom, self._to_t(x))
        return self.shares[NO_SPIKE] * smooth + (self.spikes <= x[:, None]) @ self.shares[1:]

    def pdf(self, x: FloatArray) -> FloatArray:
        """The density of the values that are no spike, (len(x), n_clusters)."""
        slope = np.exp(self.warp.log_slope(self._encoded(x), self.slot))
        density = stats.t.pdf(self._to_t(x), self.freedom) * slope / self.scale
        return self.shares[NO_SPIKE] * density / self.scales.unit[self.slot]

    def draw(self, clusters: IntArray, rng: np.random.Generator) -> FloatArray:
        """One value from each of ``clusters``."""
        smooth = self._from_t(rng.standard_t(self.freedom[clusters]), clusters)
        which = draw_from(self.shares.T, clusters, rng)
        return np.where(which == NO_SPIKE, smooth, np.append(np.nan, self.spikes)[which])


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
    warp: Warp

    @cached_property
    def _stats(self) -> FloatArray:
        return with_new_cluster(self.clusters)

    def memberships(
        self, rows: Rows, *, new_cluster: bool = True
    ) -> Iterator[tuple[slice, FloatArray, FloatArray]]:
        """Chunks of the encoder's rows, with P(cluster | row) and log p(warped row)."""
        return memberships(self.clusters, self.prior, self.warp.apply(rows), new_cluster)

    def average(self, rows: Rows, values: FloatArray) -> FloatArray:
        """Average ``values``, (n_clusters, n_outputs), under each row's memberships."""
        return average(self.clusters, self.prior, self.warp.apply(rows), values)

    def discrete(self, feature: Feature) -> FloatArray:
        """P(value | cluster) by code, (n_clusters, n_values)."""
        return value_probabilities(self._stats, self.prior, self.warp.column(feature.slot)).T

    def counts(self, feature: Feature) -> FloatArray:
        """The members with each value, by code, (n_clusters, n_values)."""
        return self._stats[self.prior.values(self.warp.column(feature.slot))].T

    def numeric(self, feature: Feature) -> NumericProfile:
        slot = feature.number_slot
        shares: FloatArray = np.ones((1, self._stats.shape[1]))
        if slot in self.warp.spikes:
            shares = value_probabilities(self._stats, self.prior, self.warp.spike_column(slot))
        freedom, location, scale = numeric_predictive(self._stats, self.prior, slot)
        return NumericProfile(
            slot, self.encoder.scales, self.warp, freedom, location, scale, shares
        )

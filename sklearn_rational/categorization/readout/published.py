"""What the published model predicts, in the user's values and units."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from sklearn_rational._running import require_memory
from sklearn_rational._typing import FloatArray
from sklearn_rational.categorization.inference.posterior import Posterior
from sklearn_rational.categorization.readout.conditional import NumericDistribution
from sklearn_rational.categorization.readout.gaps import Gap, incomplete_rows, parts_of
from sklearn_rational.categorization.readout.profiles import NumericProfile, Profiles, draw_from
from sklearn_rational.categorization.rows import Rows
from sklearn_rational.categorization.tables.encoder import Encoder
from sklearn_rational.categorization.tables.features import NUMERIC, Feature
from sklearn_rational.categorization.tables.table import Table

# The clusters' quantiles at these levels span the grid on which a cdf is inverted.
TAILS = 10.0 ** -np.arange(2, 7, 0.25)
LEVELS = np.concatenate([TAILS, (np.arange(32) + 0.5) / 32, 1 - TAILS])
GRID_POINTS = 1000


@dataclass(frozen=True)
class PublishedPredictive:
    """Clusters come from the best partition, and all else from the sum over the partitions."""

    posterior: Posterior
    encoder: Encoder

    @cached_property
    def _pooled(self) -> Profiles:
        return Profiles(self.posterior.pooled, self.posterior.prior, self.encoder)

    def _partition(self, p: int) -> Profiles:
        return Profiles(self.posterior.partitions.clusters(p), self.posterior.prior, self.encoder)

    def memberships(self, rows: Rows, *, new_cluster: bool) -> Iterator[FloatArray]:
        """Chunks of P(cluster | row)."""
        chunks = self._partition(self.posterior.best).memberships(rows, new_cluster=new_cluster)
        return (weights for _, weights, _ in chunks)

    def log_density(self, rows: Rows, table: Table) -> FloatArray:
        encoded = np.concatenate([logs for _, _, logs in self._pooled.memberships(rows)])
        return encoded - (rows.numbers == rows.numbers) @ np.log(self.encoder.scales.unit)

    def probabilities(self, feature: Feature, rows: Rows) -> FloatArray:
        """P(code | row) of a discrete feature that is missing in ``rows``."""
        return self._pooled.average(rows, np.ascontiguousarray(self._pooled.discrete(feature)))

    def distribution(self, feature: Feature, rows: Rows) -> NumericDistribution:
        """That of a numeric feature that is missing in ``rows``."""
        return _StudentMixture(self._pooled, self._pooled.numeric(feature), rows)

    def _in_range(self, feature: Feature, fill: np.ndarray) -> np.ndarray:
        if feature.kind != NUMERIC:
            return fill
        return fill.clip(*self._pooled.numeric(feature).seen_range)

    def best_fills(self, rows: Rows, gaps: list[Gap]) -> list[np.ndarray]:
        """For each gap, the means or the most probable codes."""
        profiles, (index, places) = self._pooled, incomplete_rows(rows, gaps)
        by_cluster = [
            profiles.numeric(f).means() if f.kind == NUMERIC else profiles.discrete(f)
            for f, _, _ in gaps
        ]
        fills = [gap.empty_fill() for gap in gaps]
        for chunk, weights, _ in profiles.memberships(rows.take(index)):
            parts = parts_of(places, chunk)
            for gap, values, fill, (part, here) in zip(gaps, by_cluster, fills, parts, strict=True):
                average = weights[here] @ values
                if gap.allowed is not None:
                    average *= gap.allowed[part]
                fill[part] = average if average.ndim == 1 else average.argmax(axis=1)
        return [self._in_range(gap.feature, fill) for gap, fill in zip(gaps, fills, strict=True)]

    def drawn_fills(
        self, rows: Rows, gaps: list[Gap], n_draws: int, rng: np.random.Generator
    ) -> Iterator[list[np.ndarray]]:
        """For each table, the drawn numbers or codes of each gap, from one of the partitions."""
        copies, (index, places) = self.posterior.partitions.copies, incomplete_rows(rows, gaps)
        for p in np.resize(rng.permutation(np.repeat(np.arange(len(copies)), copies)), n_draws):
            profiles, seats = self._partition(p), np.empty(len(index), np.intp)
            for chunk, weights, _ in profiles.memberships(rows.take(index)):
                seats[chunk] = draw_from(weights, np.arange(len(weights)), rng)
            fills = []
            for (feature, _, allowed), place in zip(gaps, places, strict=True):
                k = seats[place]
                if feature.kind == NUMERIC:
                    fills.append(self._in_range(feature, profiles.numeric(feature).draw(k, rng)))
                elif allowed is None:
                    fills.append(draw_from(profiles.discrete(feature), k, rng))
                else:
                    odds = profiles.discrete(feature)[k] * allowed
                    fills.append(draw_from(odds, np.arange(len(k)), rng))
            yield fills

    def sample(self, n_rows: int, rng: np.random.Generator) -> Iterator[tuple[Feature, np.ndarray]]:
        """The codes or the numbers of each feature in new rows."""
        profiles = self._pooled
        sizes = np.append(profiles.sizes, profiles.prior.concentration)
        clusters = rng.choice(len(sizes), n_rows, p=sizes / sizes.sum())
        for f in self.encoder.features:
            if f.kind == NUMERIC:
                yield f, profiles.numeric(f).draw(clusters, rng)
            elif f.codes:
                yield f, draw_from(profiles.discrete(f), clusters, rng)


@dataclass(frozen=True, repr=False)
class _StudentMixture(NumericDistribution):
    _profiles: Profiles
    _profile: NumericProfile
    _rows: Rows

    def _average(self, by_cluster: FloatArray) -> FloatArray:
        require_memory(8 * len(by_cluster) * len(self._rows.codes), "So many values for each row")
        return self._profiles.average(self._rows, np.ascontiguousarray(by_cluster.T))

    def _mean(self) -> FloatArray:
        return self._average(self._profile.means()[None])[:, 0]

    def _pdf(self, values: FloatArray) -> FloatArray:
        return self._average(self._profile.pdf(values))

    def _cdf(self, values: FloatArray) -> FloatArray:
        return self._average(self._profile.cdf(values))

    def _quantile(self, levels: FloatArray) -> FloatArray:
        points = np.unique(self._profile.quantiles(LEVELS))
        grid = np.unique(np.quantile(points, np.linspace(0, 1, GRID_POINTS)))
        by_cluster = np.ascontiguousarray(self._profile.cdf(grid).T)
        result = np.empty((len(self._rows.codes), len(levels)))
        for chunk, weights, _ in self._profiles.memberships(self._rows):
            cdf, row = weights @ by_cluster, np.arange(len(weights))
            for j, level in enumerate(levels):
                above = (cdf < level).sum(axis=1).clip(1, len(grid) - 1)
                low, high = cdf[row, above - 1], cdf[row, above]
                part = np.clip((high - level) / np.maximum(high - low, 1e-300), 0, 1)
                result[chunk, j] = grid[above] - part * (grid[above] - grid[above - 1])
        return result

"""The distribution of one column given the rest of each row."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from sklearn_rational._running import require_memory
from sklearn_rational._typing import FloatArray
from sklearn_rational.categorization.readout.profiles import LEVELS, NumericProfile, Profiles
from sklearn_rational.categorization.rows import MISSING, Rows
from sklearn_rational.categorization.tables.cells import as_array, in_order
from sklearn_rational.categorization.tables.features import NUMERIC, ONE_HOT, Feature

TAILS = 10.0 ** -np.arange(2, 7, 0.25)
GRID_POINTS = 1000


class DiscreteDistribution(NamedTuple):
    """For each row, the probability of each value of a discrete column.

    Attributes
    ----------
    values : ndarray of shape (n_values,)
        The column's values, in the order of ``categories_``.
    probabilities : ndarray of shape (n_samples, n_values)
        Each row sums to 1.

    Examples
    --------
    >>> from sklearn_rational import RationalMixture
    >>> model = RationalMixture(random_state=0).fit([["red", "round"], ["green", "long"]] * 20)
    >>> model.predict_column([[None, "long"]], 0).mode()
    array(['green'], dtype=object)
    """

    values: np.ndarray
    probabilities: FloatArray

    def mode(self) -> np.ndarray:
        """The most probable value of each row, of shape (n_samples,)."""
        return self.values[self.probabilities.argmax(axis=1)]


@dataclass(frozen=True, repr=False)
class NumericDistribution:
    """For each row, the distribution of a numeric column: a mixture of Student-t densities.

    Under a learned prior it may also put mass on single values that the column holds very often.
    ``mean``, ``cdf`` and ``quantile`` include that mass, and ``pdf`` is the density of the rest.

    Examples
    --------
    >>> import numpy as np
    >>> from sklearn_rational import RationalMixture
    >>> X = np.random.default_rng(0).normal([[0, 0], [5, 10]] * 100)
    >>> second = RationalMixture(random_state=0).fit(X).predict_column([[5, np.nan]], 1)
    >>> second.quantile([0.16, 0.5, 0.84]).round()
    array([[ 9., 10., 11.]])
    """

    _profiles: Profiles
    _profile: NumericProfile
    _rows: Rows

    def _average(self, by_cluster: FloatArray) -> FloatArray:
        require_memory(8 * len(by_cluster) * len(self._rows.codes), "So many values for each row")
        return self._profiles.average(self._rows, np.ascontiguousarray(by_cluster.T))

    def mean(self) -> FloatArray:
        """The mean of each row, of shape (n_samples,)."""
        return self._average(self._profile.means()[None])[:, 0]

    def pdf(self, values: Any) -> FloatArray:
        """Each row's density at each of ``values``, of shape (n_samples, n_values)."""
        return self._average(self._profile.pdf(np.ravel(values).astype(float)))

    def cdf(self, values: Any) -> FloatArray:
        """Each row's probability of at most each of ``values``, of shape (n_samples, n_values)."""
        return self._average(self._profile.cdf(np.ravel(values).astype(float)))

    def quantile(self, levels: Any) -> FloatArray:
        """Each row's quantiles, of shape (n_samples, n_levels), by inverting ``cdf`` on a grid."""
        levels, profile = np.ravel(levels).astype(float), self._profile
        if not ((levels > 0) & (levels < 1)).all():
            raise ValueError(f"levels must be strictly between 0 and 1; got {levels}.")
        points = np.unique(profile.smooth_quantiles(np.concatenate([TAILS, LEVELS, 1 - TAILS])))
        points = np.quantile(points, np.linspace(0, 1, GRID_POINTS))
        grid = np.unique([*points, *profile.spikes, *np.nextafter(profile.spikes, -np.inf)])
        by_cluster = np.ascontiguousarray(profile.cdf(grid).T)
        result = np.empty((len(self._rows.codes), len(levels)))
        for chunk, weights, _ in self._profiles.memberships(self._rows):
            cdf, row = weights @ by_cluster, np.arange(len(weights))
            for j, level in enumerate(levels):
                above = (cdf < level).sum(axis=1).clip(1, len(grid) - 1)
                low, high = cdf[row, above - 1], cdf[row, above]
                part = np.clip((high - level) / np.maximum(high - low, 1e-300), 0, 1)
                result[chunk, j] = grid[above] - part * (grid[above] - grid[above - 1])
        return result


def given_the_rest(
    profiles: Profiles, feature: Feature, rows: Rows
) -> DiscreteDistribution | NumericDistribution:
    """Hide ``feature`` in ``rows``, which are changed, and predict it."""
    if feature.kind == NUMERIC:
        rows.numbers[:, feature.number_slot] = np.nan
        return NumericDistribution(profiles, profiles.numeric(feature), rows)
    if not feature.codes:
        raise ValueError(f"Column {feature.name!r} is not modelled: its type is {feature.kind!r}.")
    rows.codes[:, feature.slot] = MISSING
    if feature.number_slot >= 0:
        rows.numbers[:, feature.number_slot] = np.nan
    values = list(feature.codes) if feature.kind == ONE_HOT else in_order(feature.codes)
    require_memory(8 * len(values) * len(rows.codes), f"Predicting column {feature.name!r}")
    by_cluster = profiles.discrete(feature)[:, [feature.codes[value] for value in values]]
    return DiscreteDistribution(as_array(values), profiles.average(rows, by_cluster))

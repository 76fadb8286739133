"""The distribution of one column given the rest of each row."""

from abc import ABC, abstractmethod
from typing import Any, NamedTuple

import numpy as np

from sklearn_rational._typing import FloatArray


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


class NumericDistribution(ABC):
    """For each row, the distribution of a numeric column: a mixture over the clusters.

    Under ``"auto"`` it may also put mass on single values that the column holds very often.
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

    def mean(self) -> FloatArray:
        """The mean of each row, of shape (n_samples,)."""
        return self._mean()

    def pdf(self, values: Any) -> FloatArray:
        """Each row's density at each of ``values``, of shape (n_samples, n_values)."""
        return self._pdf(np.ravel(values).astype(float))

    def cdf(self, values: Any) -> FloatArray:
        """Each row's probability of at most each of ``values``, of shape (n_samples, n_values)."""
        return self._cdf(np.ravel(values).astype(float))

    def quantile(self, levels: Any) -> FloatArray:
        """Each row's quantiles, of shape (n_samples, n_levels), by inverting ``cdf``."""
        levels = np.ravel(levels).astype(float)
        if not ((levels > 0) & (levels < 1)).all():
            raise ValueError(f"levels must be strictly between 0 and 1; got {levels}.")
        return self._quantile(levels)

    @abstractmethod
    def _mean(self) -> FloatArray: ...

    @abstractmethod
    def _pdf(self, values: FloatArray) -> FloatArray: ...

    @abstractmethod
    def _cdf(self, values: FloatArray) -> FloatArray: ...

    @abstractmethod
    def _quantile(self, levels: FloatArray) -> FloatArray: ...

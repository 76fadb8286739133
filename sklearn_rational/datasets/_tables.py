"""Tables with planted clusters."""

from numbers import Integral, Real

import numpy as np
from sklearn.utils import check_scalar

from sklearn_rational._running import draw_seed
from sklearn_rational._typing import IntArray, Seed


def make_categorical_mixture(
    n_samples: int = 1000,
    n_features: int = 20,
    *,
    n_values: int = 4,
    n_clusters: int = 10,
    n_classes: int = 2,
    beta: float = 0.5,
    return_clusters: bool = False,
    random_state: Seed = None,
) -> tuple[IntArray, ...]:
    """Draw a table of discrete features from equally likely clusters.

    Each cluster has its own distribution over the values of each feature, and given the cluster
    the features are independent.

    Parameters
    ----------
    n_samples : int, default=1000
        The number of rows.
    n_features : int, default=20
        The number of columns.
    n_values : int, default=4
        The number of values of each feature.
    n_clusters : int, default=10
        The number of clusters.
    n_classes : int, default=2
        The number of classes. Cluster ``k`` has class ``k % n_classes``.
    beta : float, default=0.5
        The distributions are drawn from a symmetric Dirichlet with this parameter. A smaller one
        gives clusters that are easier to tell apart.
    return_clusters : bool, default=False
        Whether to return each row's cluster too.
    random_state : int, RandomState instance or None, default=None
        Pass an int for the same table on every call.

    Returns
    -------
    X : ndarray of shape (n_samples, n_features)
        Integers from 0 to ``n_values - 1``.
    y : ndarray of shape (n_samples,)
        The classes.
    clusters : ndarray of shape (n_samples,)
        Only if ``return_clusters`` is true.

    Examples
    --------
    >>> from sklearn_rational.datasets import make_categorical_mixture
    >>> X, y = make_categorical_mixture(200, 5, n_classes=3, random_state=0)
    >>> X.shape, sorted(set(y.tolist()))
    ((200, 5), [0, 1, 2])
    """
    check_scalar(n_samples, "n_samples", Integral, min_val=1)
    check_scalar(n_features, "n_features", Integral, min_val=1)
    check_scalar(n_values, "n_values", Integral, min_val=1)
    check_scalar(n_clusters, "n_clusters", Integral, min_val=1)
    check_scalar(n_classes, "n_classes", Integral, min_val=1, max_val=n_clusters)
    check_scalar(beta, "beta", Real, min_val=0, max_val=np.inf, include_boundaries="neither")
    rng = np.random.default_rng(draw_seed(random_state))
    shares = rng.dirichlet(np.full(n_values, beta), (n_features, n_clusters))
    clusters = rng.integers(n_clusters, size=n_samples)
    X = np.empty((n_samples, n_features), np.int64)
    for column, edges in zip(X.T, shares.cumsum(axis=2)[:, :, :-1], strict=True):
        column[:] = (edges[clusters] < rng.random((n_samples, 1))).sum(axis=1)
    y = clusters % n_classes
    return (X, y, clusters) if return_clusters else (X, y)

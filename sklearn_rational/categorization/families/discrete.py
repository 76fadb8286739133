"""Discrete columns: counts of each value under a Dirichlet prior (Anderson's equation 10)."""

import math
from typing import Any

import numpy as np

from sklearn_rational._compile import inlined
from sklearn_rational._typing import FloatArray, IntArray
from sklearn_rational.categorization.families.layout import NOBODY, Prior
from sklearn_rational.categorization.inference.simd import broadcast, load, only
from sklearn_rational.categorization.rows import MISSING


def value_probabilities(stats: FloatArray, prior: Prior, column: int) -> FloatArray:
    """P(value | cluster) of a discrete column, of shape (n_values, n_clusters)."""
    values, observed = prior.values(column), prior.starts[column]
    return (stats[values] + prior.pseudo[values, None]) / (stats[observed] + prior.pseudo[observed])


@inlined
def discrete_likelihood(
    stats: FloatArray,
    k: int,
    own: int,
    own_weight: float,
    prior: Prior,
    codes: IntArray,
    i: int,
    first: int,
) -> Any:
    """The product of P(value | cluster) over one run of columns, for the clusters from ``k`` on.

    Row ``i`` is left out of cluster ``own``.
    """
    starts, pseudo = prior.starts, prior.pseudo
    top = bottom = broadcast(stats, 1)
    # Taking the row out of one cluster is cheaper than taking nothing out of all the others.
    seat, out = (np.uint64(own), own_weight) if own != NOBODY else (np.uint64(0), 0.0)
    own_top = own_bottom = 1.0
    for d in range(np.uint64(first), np.uint64(min(first + prior.run, codes.shape[1]))):
        if codes[i, d] != MISSING:
            observed = np.uint64(starts[d])
            value = observed + np.uint64(1 + codes[i, d])
            top *= load(stats, (value, k)) + pseudo[value]
            bottom *= load(stats, (observed, k)) + pseudo[observed]
            own_top *= stats[value, seat] - out + pseudo[value]
            own_bottom *= stats[observed, seat] - out + pseudo[observed]
    me = only(stats, own - k)
    return top / bottom * (1.0 - me) + me * (own_top / own_bottom)


@inlined
def add_codes(
    stats: FloatArray, k: int, starts: IntArray, codes: IntArray, i: int, weight: float
) -> None:
    """Count the values of row ``i`` in cluster ``k``."""
    for d in range(codes.shape[1]):
        code = codes[i, np.uint64(d)]
        if code != MISSING:
            observed = np.uint64(starts[np.uint64(d)])
            stats[observed, np.uint64(k)] += weight
            stats[observed + np.uint64(1 + code), np.uint64(k)] += weight


@inlined
def log_marginal_of_codes(stats: FloatArray, k: int, prior: Prior) -> float:
    """The Dirichlet-multinomial log probability of the values counted in cluster ``k``."""
    starts, pseudo, result = prior.starts, prior.pseudo, 0.0
    for d in range(len(starts) - 1):
        for row in range(starts[d], starts[d + 1]):
            if stats[row, k] > 0:
                rising = math.lgamma(stats[row, k] + pseudo[row]) - math.lgamma(pseudo[row])
                result += -rising if row == starts[d] else rising
    return result

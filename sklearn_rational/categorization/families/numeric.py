"""Numeric columns: a normal with unknown mean and variance (Anderson's equations 11 to 15)."""

import inspect
import math
from typing import Any

import numpy as np

from sklearn_rational._compile import inlined
from sklearn_rational._typing import FloatArray, IntArray
from sklearn_rational.categorization.families.layout import Prior
from sklearn_rational.categorization.inference.simd import exponent, load, polynomial, smaller

NORMAL_DOF = 1e30  # beyond this Student's t is the normal, and its polynomials would overflow
# (Gamma((v + 1) / 2) / Gamma(v / 2))**2 / pi is v**2 times the ratio of these polynomials in v.
# They interpolate it at Chebyshev points in v / (v + 2), and are within 2e-13 of it for all v > 0.
PEAK_TOP = (
    99.71407889724475,
    204.949750923942,
    173.28873863512052,
    77.67651506226353,
    19.659555843705167,
    2.696616304105882,
    0.15915494309189535,
)
PEAK_BOTTOM = (
    398.85631558897467,
    1372.7312648945697,
    1884.85495784137,
    1347.1757664538948,
    551.8736723088223,
    132.1213023878839,
    17.443339941075916,
    1.0,
)


def paper_normal(mean: FloatArray, low: FloatArray, high: FloatArray) -> FloatArray:
    """The papers' numeric prior: sigma_0 is a quarter of the range, and lambda_0 = a_0 = 1."""
    variance = np.where(high > low, (high - low) / 4, 1.0) ** 2
    return np.column_stack([mean, variance, np.ones((len(mean), 2))])


def numeric_predictive(stats: FloatArray, prior: Prior, column: int) -> tuple[FloatArray, ...]:
    """Degrees of dof, location and scale of each cluster's Student-t for a numeric column."""
    first = prior.starts[-1] + 3 * column
    n, sums, squares = stats[first : first + 3]
    dof, location, spread = inspect.unwrap(_student)(n, sums, squares, prior.normal, column)
    return dof, location, np.sqrt(spread / dof)


@inlined
def _student(n: Any, sums: Any, squares: Any, normal: FloatArray, j: int) -> tuple[Any, Any, Any]:
    """Anderson's equations 11 to 15: a_n, mu_n, and a_n times the squared predictive scale."""
    mu_0, variance_0, lambda_0, a_0 = normal[j, 0], normal[j, 1], normal[j, 2], normal[j, 3]
    pull, per_member = lambda_0 * mu_0, 1.0 / (n + lambda_0)
    mu_n = (sums + pull) * per_member
    # In this form a huge lambda_0 cancels nothing. The scatter is >= 0 but for rounding.
    scatter = abs(squares - sums * mu_n - pull * per_member * (sums - n * mu_0))
    return n + a_0, mu_n, (scatter + a_0 * variance_0) * (1.0 + per_member)


@inlined
def numeric_likelihood(
    stats: FloatArray, k: int, left_out: Any, prior: Prior, j: int, x: float
) -> tuple[Any, Any]:
    """Student's t for column ``j`` as sqrt(peak) exp(-tail / 2), for the clusters from ``k`` on.

    ``left_out`` is the weight of ``x`` to take out of each of them first.
    """
    first = prior.starts[len(prior.starts) - 1] + 3 * j
    n = load(stats, (np.uint64(first), k)) - left_out
    sums = load(stats, (np.uint64(first + 1), k)) - left_out * x
    squares = load(stats, (np.uint64(first + 2), k)) - left_out * (x * x)
    dof, location, spread = _student(n, sums, squares, prior.normal, j)
    v, per_spread = smaller(dof, NORMAL_DOF), 1.0 / spread
    peak = v * polynomial(v, PEAK_TOP) / polynomial(v, PEAK_BOTTOM) * (dof * per_spread)
    distance = (x - location) * (x - location) * per_spread
    base = 1.0 + distance
    lost = (distance - (base - 1.0)) * (exponent(base) == 0)  # as log1p, for a huge dof
    return peak, (dof + 1.0) * (math.log(base) + lost)


@inlined
def add_numbers(
    stats: FloatArray, cluster: int, starts: IntArray, numbers: FloatArray, i: int, weight: float
) -> None:
    """Add the numbers of row ``i`` to a cluster's moments."""
    k = np.uint64(cluster)
    for j in range(numbers.shape[1]):
        x, first = numbers[i, j], starts[len(starts) - 1] + 3 * j
        if not math.isnan(x):
            stats[first, k] += weight
            # An empty cluster must score as a new one, whatever rounding has left in it.
            kept = 1.0 if stats[first, k] > 0 else 0.0
            stats[first + 1, k] = kept * (stats[first + 1, k] + weight * x)
            stats[first + 2, k] = kept * (stats[first + 2, k] + weight * x * x)


@inlined
def log_marginal_of_numbers(stats: FloatArray, k: int, prior: Prior) -> float:
    """The log density of the numbers in cluster ``k``, with its parameters integrated out."""
    normal, result = prior.normal, 0.0
    for j in range(len(normal)):
        first = prior.starts[len(prior.starts) - 1] + 3 * j
        n, variance_0, lambda_0, a_0 = stats[first, k], normal[j, 1], normal[j, 2], normal[j, 3]
        a_n, _, spread = _student(n, stats[first + 1, k], stats[first + 2, k], normal, j)
        scatter = spread / (1 + 1 / (lambda_0 + n))
        result += math.lgamma(a_n / 2) - math.lgamma(a_0 / 2)
        result += 0.5 * (math.log(lambda_0 / (lambda_0 + n)) - n * math.log(math.pi))
        result += 0.5 * (a_0 * math.log(a_0 * variance_0) - a_n * math.log(scatter))
    return result

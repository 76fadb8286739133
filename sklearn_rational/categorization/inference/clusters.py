"""The one representation of clusters, and the weight of each cluster for a row.

A partition is a matrix ``stats`` of additive statistics, with one column a cluster:

=====================  ================================================================
Row of ``stats``       Holds
=====================  ================================================================
``SIZE``               the number of members
``starts[d]``          the members in which discrete column ``d`` was observed
``starts[d] + 1 + v``  the members with value ``v`` in it
``starts[-1] + 3 j``   for numeric column ``j``: its count, then sum, then sum of squares
=====================  ================================================================

A column of zeros scores as a new cluster, so there is always one after the last in use. The label
is an ordinary discrete column.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from sklearn_rational._compile import inlined
from sklearn_rational._typing import FloatArray, IntArray, int64
from sklearn_rational.categorization.inference.simd import (
    WIDTH,
    exponent,
    largest,
    load,
    mantissa,
    only,
    polynomial,
    smaller,
    spread,
    store,
    total,
)

SIZE = 0
MISSING = -1
NOBODY = -1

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


class Rows(NamedTuple):
    """An encoded table."""

    codes: IntArray  # (n_rows, n_discrete) int32, MISSING where not observed
    numbers: FloatArray  # (n_rows, n_numeric) float64, NaN where not observed

    def take(self, index: Any) -> "Rows":
        """The rows in a slice, or a copy of those at some positions."""
        if isinstance(index, slice):
            return Rows(self.codes[index], self.numbers[index])
        return Rows(self.codes.take(index, axis=0), self.numbers.take(index, axis=0))

    def followed_by(self, later: "Rows") -> "Rows":
        """Both sets of rows. Columns that only ``later`` has are missing in these."""
        return Rows(*map(_stacked, self, later, (MISSING, np.nan)))


def _stacked(top: Any, bottom: Any, missing: float) -> Any:
    both = np.full((len(top) + len(bottom), bottom.shape[1]), missing, bottom.dtype)
    both[: len(top), : top.shape[1]], both[len(top) :] = top, bottom
    return both


class Prior(NamedTuple):
    """The model's parameters, laid out like ``stats``."""

    concentration: float  # (1 - coupling) / coupling
    starts: IntArray  # (n_discrete + 1,)
    pseudo: FloatArray  # (starts[-1],) beta for a value, and their sum at starts[d]
    normal: FloatArray  # (n_numeric, 4) mu_0, sigma_0^2, lambda_0, a_0
    run: int  # this many discrete columns can be multiplied without under- or overflow

    @property
    def n_stats(self) -> int:
        return int(self.starts[-1]) + 3 * len(self.normal)

    def values(self, column: int) -> slice:
        """The rows of ``stats`` that count the values of a discrete column."""
        return slice(self.starts[column] + 1, self.starts[column + 1])


def layout(n_values: IntArray) -> IntArray:
    """``starts`` for discrete columns with these numbers of values."""
    return np.concatenate([[1], 1 + np.cumsum(n_values + 1)]).astype(np.int64)


def make_prior(
    coupling: float, n_values: IntArray, betas: FloatArray, normal: FloatArray | None = None
) -> Prior:
    """Build a prior from one beta for each value of each discrete column, in order."""
    starts = layout(n_values)
    column = np.repeat(np.arange(len(n_values)), n_values)
    pseudo = np.zeros(starts[-1])
    pseudo[np.arange(len(betas)) + column + 2] = betas
    pseudo[starts[:-1]] = np.bincount(column, betas, len(n_values))
    # The first column is the label, whose beta may be far smaller than any other.
    most = math.log10(2**31 + pseudo.max())
    first = most - math.log10(betas[: n_values[0]].min(initial=1.0))
    each_other = most - math.log10(betas[n_values[0] :].min(initial=1.0))
    normal = np.empty((0, 4)) if normal is None else np.ascontiguousarray(normal, float)
    run = 1 + max(0, int((280 - max(first, each_other)) / each_other))
    return Prior((1 - float(coupling)) / float(coupling), starts, pseudo, normal, run)


def paper_normal(mean: FloatArray, low: FloatArray, high: FloatArray) -> FloatArray:
    """The papers' numeric prior: sigma_0 is a quarter of the range, and lambda_0 = a_0 = 1."""
    variance = np.where(high > low, (high - low) / 4, 1.0) ** 2
    return np.column_stack([mean, variance, np.ones((len(mean), 2))])


def value_probabilities(stats: FloatArray, prior: Prior, column: int) -> FloatArray:
    """P(value | cluster) of a discrete column, of shape (n_values, n_clusters)."""
    values, observed = prior.values(column), prior.starts[column]
    return (stats[values] + prior.pseudo[values, None]) / (stats[observed] + prior.pseudo[observed])


def numeric_predictive(stats: FloatArray, prior: Prior, column: int) -> tuple[FloatArray, ...]:
    """Degrees of freedom, location and scale of each cluster's Student-t for a numeric column."""
    first = prior.starts[-1] + 3 * column
    n, sums, squares = stats[first : first + 3]
    freedom, location, spread_ = _student.py_func(n, sums, squares, prior.normal, column)  # type: ignore[attr-defined]
    return freedom, location, np.sqrt(spread_ / freedom)


@inlined
def _student(n: Any, sums: Any, squares: Any, normal: FloatArray, j: int) -> tuple[Any, Any, Any]:
    """Anderson's equations 11 to 15: a_n, mu_n, and a_n times the squared predictive scale."""
    mu_0, variance_0, lambda_0, a_0 = normal[j, 0], normal[j, 1], normal[j, 2], normal[j, 3]
    pulled, per_member = sums + lambda_0 * mu_0, 1.0 / (n + lambda_0)
    mu_n = pulled * per_member
    scatter = abs(squares + lambda_0 * mu_0 * mu_0 - pulled * mu_n)  # >= 0 but for rounding
    return n + a_0, mu_n, (scatter + a_0 * variance_0) * (1.0 + per_member)


@inlined
def _student_terms(x: float, freedom: Any, location: Any, spread_: Any) -> tuple[Any, Any]:
    """Student's t as sqrt(peak) exp(-tail / 2); ``spread_`` is freedom times squared scale."""
    v, per_spread = smaller(freedom, 1e30), 1.0 / spread_
    peak = v * polynomial(v, PEAK_TOP) / polynomial(v, PEAK_BOTTOM) * (freedom * per_spread)
    distance = (x - location) * (x - location) * per_spread
    base = 1.0 + distance
    lost = (distance - (base - 1.0)) * (exponent(base) == 0)  # it counts if the freedom is huge
    return peak, (freedom + 1.0) * (math.log(base) + lost)


@inlined
def _fractions(
    stats: FloatArray, k: int, own: int, prior: Prior, codes: IntArray, i: int, first: int
) -> Any:
    """The product of P(value | cluster) over one run of discrete columns, less row ``i``."""
    starts, pseudo = prior.starts, prior.pseudo
    top = bottom = spread(stats, 1)
    # Taking the row out of one cluster is cheaper than taking nothing out of all the others.
    seat, out = (np.uint64(own), 1.0) if own != NOBODY else (np.uint64(0), 0.0)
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
def weigh(
    stats: FloatArray, n_used: int, prior: Prior, rows: Rows, i: int, own: int, out: FloatArray
) -> tuple[float, float]:
    """Set ``out[0, k]`` in proportion to size(k) p(row i | k), for k up to the new cluster.

    The new cluster is number ``n_used`` and has the concentration for its size. Row ``i`` is left
    out of cluster ``own``, which may be ``NOBODY``. ``out`` has shape (2, stats.shape[1]).

    Returns the sum of the weights and the log of the factor that they were divided by.
    """
    codes, numbers, starts = rows.codes, rows.numbers, prior.starts
    n_discrete = codes.shape[1]
    in_logs = n_discrete > prior.run or numbers.shape[1] > 0
    shift, mass = -math.inf, spread(out, 0)
    for k in range(0, n_used + 1, WIDTH):
        me = only(out, own - k)
        weight = load(stats, (SIZE, k)) - me + only(out, n_used - k) * prior.concentration
        # The likelihood is product * 2**power, which no number of columns can underflow.
        product, power, first = spread(out, 1), spread(out, 0), int64(0)
        while first < n_discrete:
            product *= _fractions(stats, k, own, prior, codes, i, first)
            first += prior.run
            if in_logs:
                product, power = mantissa(product), power + exponent(product)
        if in_logs:
            product, power, tails = product * product, power + power, spread(out, 0)
            for j in range(numbers.shape[1]):
                x, row = numbers[i, j], starts[n_discrete] + 3 * j
                if not math.isnan(x):
                    n = load(stats, (np.uint64(row), k)) - me
                    sums = load(stats, (np.uint64(row + 1), k)) - me * x
                    squares = load(stats, (np.uint64(row + 2), k)) - me * (x * x)
                    freedom, location, spread_ = _student(n, sums, squares, prior.normal, j)
                    peak, tail = _student_terms(x, freedom, location, spread_)
                    product *= peak
                    product, power = mantissa(product), power + exponent(product)
                    tails += tail
            # What an unused column holds must not set the scale.
            logs = 0.5 * (math.log(product) + power * math.log(2) - tails) - (weight == 0) * 1e300
            store(out, (1, k), logs)
            best = largest(logs)
            shift = best if best > shift else shift
        else:
            weight *= product
            mass += weight
        store(out, (0, k), weight)
    if not in_logs:
        return total(mass), 0.0
    for k in range(0, n_used + 1, WIDTH):
        weight = load(out, (0, k)) * math.exp(load(out, (1, k)) - shift)
        store(out, (0, k), weight)
        mass += weight
    return total(mass), shift


@inlined
def add(stats: FloatArray, cluster: int, prior: Prior, rows: Rows, i: int, sign: float) -> None:
    """Add row ``i`` to a cluster, or take it out with a ``sign`` of -1."""
    codes, numbers, starts = rows.codes, rows.numbers, prior.starts
    k = np.uint64(cluster)
    stats[SIZE, k] += sign
    for d in range(codes.shape[1]):
        code = codes[i, np.uint64(d)]
        if code != MISSING:
            observed = np.uint64(starts[np.uint64(d)])
            stats[observed, k] += sign
            stats[observed + np.uint64(1 + code), k] += sign
    for j in range(numbers.shape[1]):
        x, first = numbers[i, j], starts[codes.shape[1]] + 3 * j
        if not math.isnan(x):
            stats[first, k] += sign
            # An empty cluster must score as a new one, whatever rounding has left in it.
            kept = 1.0 if stats[first, k] > 0 else 0.0
            stats[first + 1, k] = kept * (stats[first + 1, k] + sign * x)
            stats[first + 2, k] = kept * (stats[first + 2, k] + sign * x * x)


@inlined
def draw(weights: FloatArray, n_used: int, target: float) -> int:
    """The first cluster at which the running sum of ``weights[0]`` passes ``target``."""
    running, chosen = 0.0, 0
    for k in range(n_used):
        running += weights[0, k]
        chosen += running < target
    return chosen

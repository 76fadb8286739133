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
from sklearn_rational._typing import FloatArray, IntArray
from sklearn_rational.categorization.engine.lanes import (
    WIDTH,
    largest,
    load,
    only,
    spread,
    store,
    total,
)

SIZE = 0
MISSING = -1
NOBODY = -1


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
    lambda_n = n + lambda_0
    mu_n = (sums + lambda_0 * mu_0) / lambda_n
    scatter = abs(
        squares + lambda_0 * mu_0 * mu_0 - lambda_n * mu_n * mu_n
    )  # >= 0 but for rounding
    return n + a_0, mu_n, (scatter + a_0 * variance_0) * (1.0 + 1.0 / lambda_n)


@inlined
def _log_student(x: float, freedom: Any, location: Any, spread_: Any) -> Any:
    """The log density of Student's t, whose ``spread_`` is freedom times squared scale."""
    # Gamma(z + 1/2) / Gamma(z) by its asymptotic series, after raising z by eight.
    z = 0.5 * freedom
    top, bottom = z, z + 0.5
    for _ in range(7):
        z = z + 1.0
        top, bottom = top * z, bottom * (z + 0.5)
    z = z + 1.0
    ratio, r = top / bottom, 1.0 / z
    q = r * r
    series = r * (q * (1 / 192 - q * (1 / 640 - q * (17 / 14336 - q * (31 / 18432)))) - 1 / 8)
    tail = math.log(1.0 + (x - location) * (x - location) / spread_)
    peak = math.log(z * ratio * ratio / (math.pi * spread_))
    return series + 0.5 * (peak - (freedom + 1.0) * tail)


@inlined
def weigh(
    stats: FloatArray, n_used: int, prior: Prior, rows: Rows, i: int, own: int, out: FloatArray
) -> tuple[float, float]:
    """Set ``out[0, k]`` in proportion to size(k) p(row i | k), for k up to the new cluster.

    The new cluster is number ``n_used`` and has the concentration for its size. Row ``i`` is left
    out of cluster ``own``, which may be ``NOBODY``. ``out`` has shape (2, stats.shape[1]).

    Returns the sum of the weights and the log of the factor that they were divided by.
    """
    codes, numbers, starts, pseudo = rows.codes, rows.numbers, prior.starts, prior.pseudo
    n_discrete = codes.shape[1]
    in_logs = n_discrete > prior.run or numbers.shape[1] > 0
    shift, mass = -math.inf, spread(out, 0)
    for k in range(0, n_used + 1, WIDTH):
        me = only(out, own - k)
        weight = load(stats, (SIZE, k)) - me + only(out, n_used - k) * prior.concentration
        logs = spread(out, 0)
        top, bottom, left = spread(out, 1), spread(out, 1), prior.run
        for d in range(n_discrete):
            code = codes[i, np.uint64(d)]
            if code != MISSING:
                if left == 0:
                    logs += math.log(top / bottom)
                    top, bottom, left = spread(out, 1), spread(out, 1), prior.run
                observed = np.uint64(starts[np.uint64(d)])
                value = observed + np.uint64(1 + code)
                top *= load(stats, (value, k)) - me + pseudo[value]
                bottom *= load(stats, (observed, k)) - me + pseudo[observed]
                left -= 1
        if in_logs:
            logs += math.log(top / bottom)
            for j in range(numbers.shape[1]):
                x, first = numbers[i, j], starts[n_discrete] + 3 * j
                if not math.isnan(x):
                    n = load(stats, (first, k)) - me
                    sums = load(stats, (first + 1, k)) - me * x
                    squares = load(stats, (first + 2, k)) - me * (x * x)
                    freedom, location, spread_ = _student(n, sums, squares, prior.normal, j)
                    logs += _log_student(x, freedom, location, spread_)
            store(out, (1, k), logs)
            best = largest(logs)
            shift = best if best > shift else shift
        else:
            weight *= top / bottom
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

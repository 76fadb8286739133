"""The steps of which every inference method is made: weigh a row, draw a cluster, add the row."""

import math

import numpy as np

from sklearn_rational._compile import inlined
from sklearn_rational._typing import FloatArray, int64
from sklearn_rational.categorization.families.discrete import (
    add_codes,
    discrete_likelihood,
    log_marginal_of_codes,
)
from sklearn_rational.categorization.families.layout import SIZE, Prior
from sklearn_rational.categorization.families.numeric import (
    add_numbers,
    log_marginal_of_numbers,
    numeric_likelihood,
)
from sklearn_rational.categorization.inference.simd import (
    WIDTH,
    broadcast,
    exponent,
    largest,
    load,
    mantissa,
    only,
    store,
    total,
)
from sklearn_rational.categorization.rows import Rows

FORGOTTEN = 1e-9  # the size at which a fading cluster no longer bears on any prediction


@inlined
def weigh(
    stats: FloatArray,
    n_used: int,
    prior: Prior,
    rows: Rows,
    i: int,
    own: int,
    out: FloatArray,
    own_weight: float = 1.0,
) -> tuple[float, float]:
    """Set ``out[0, k]`` in proportion to size(k) p(row i | k), for k up to the new cluster.

    The new cluster is number ``n_used`` and has the concentration for its size. Row ``i`` is left
    out of cluster ``own``, which may be ``NOBODY``.
    It was added there with ``own_weight``. ``out`` has shape (2, stats.shape[1]).

    Returns the sum of the weights and the log of the factor that they were divided by.
    """
    codes, numbers = rows.codes, rows.numbers
    n_discrete = codes.shape[1]
    in_logs = n_discrete > prior.run or numbers.shape[1] > 0
    shift, mass = -math.inf, broadcast(out, 0)
    for k in range(0, n_used + 1, WIDTH):
        left_out = only(out, own - k) * own_weight
        weight = load(stats, (SIZE, k)) - left_out + only(out, n_used - k) * prior.concentration
        # The likelihood is product * 2**power, which no number of columns can underflow.
        product, power, first = broadcast(out, 1), broadcast(out, 0), int64(0)
        while first < n_discrete:
            product *= discrete_likelihood(stats, k, own, own_weight, prior, codes, i, first)
            first += prior.run
            if in_logs:
                product, power = mantissa(product), power + exponent(product)
        if in_logs:
            product, power, tails = product * product, power + power, broadcast(out, 0)
            for j in range(numbers.shape[1]):
                if not math.isnan(numbers[i, j]):
                    peak, tail = numeric_likelihood(stats, k, left_out, prior, j, numbers[i, j])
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
def add(stats: FloatArray, cluster: int, prior: Prior, rows: Rows, i: int, weight: float) -> None:
    """Add row ``i`` to a cluster, or take it out with a negative ``weight``."""
    stats[SIZE, np.uint64(cluster)] += weight
    add_codes(stats, cluster, prior.starts, rows.codes, i, weight)
    add_numbers(stats, cluster, prior.starts, rows.numbers, i, weight)


@inlined
def fade(stats: FloatArray, n_used: int, retention: float) -> None:
    """Multiply the statistics of the first ``n_used`` clusters by ``retention``."""
    for row in range(len(stats)):
        for k in range(n_used):
            # A size never reaches zero, which would mark a gap, and nothing turns subnormal.
            stats[row, k] *= retention if abs(stats[row, k]) > FORGOTTEN**2 else 1.0


@inlined
def draw(weights: FloatArray, n_used: int, target: float) -> int:
    """The first cluster at which the running sum of ``weights[0]`` passes ``target``."""
    running, chosen = 0.0, 0
    for k in range(n_used):
        running += weights[0, k]
        chosen += running < target
    return chosen


@inlined
def log_cluster(stats: FloatArray, k: int, prior: Prior) -> float:
    """Cluster k's term in the log joint probability of a partition and its rows."""
    seating = math.log(prior.concentration) + math.lgamma(stats[SIZE, k])
    return (
        seating + log_marginal_of_codes(stats, k, prior) + log_marginal_of_numbers(stats, k, prior)
    )

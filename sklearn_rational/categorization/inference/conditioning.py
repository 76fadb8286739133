"""Kernels that weigh a row against clusters with correlated columns, and complete its gaps.

In a cluster, a name has the probability of its counts. A scored value, which is one of a binary or
ordered column, has that probability times the ratio of two normal densities at its score: given the
row's earlier scores, and not given them. The result is normalised over the column's values. The
numbers are jointly normal with the scores. With no correlation, all this is the plain product.

A row has the same gaps in every cluster, so the kernels treat ``WIDTH`` clusters at a time.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from sklearn_rational._compile import inlined, kernel, subroutine
from sklearn_rational._typing import FloatArray, IntArray
from sklearn_rational.categorization.inference.simd import (
    WIDTH,
    aligned_zeros,
    broadcast,
    exponent,
    largest,
    load,
    mantissa,
    smaller,
    store,
    total,
)
from sklearn_rational.categorization.rows import MISSING

LOG_2_PI = math.log(2 * math.pi)
NEGLIGIBLE = 1e-9  # a share of a row that is not worth counting


class Cells(NamedTuple):
    """Rows as the correlated model takes them. Scored columns come first in the first three."""

    values: IntArray  # (n_rows, n_discrete) int32 places among all the values, or MISSING
    points: FloatArray  # (n_rows, n_correlated) scores and then numbers, NaN in a gap
    noise: FloatArray  # like ``points``: the variance that rounding hides, 0 in a gap
    weights: FloatArray  # (n_rows,)

    def take(self, index: Any) -> "Cells":
        return Cells(*(part[index] for part in self))


class Components(NamedTuple):
    """The parameters of some clusters, which are on the last axis, padded to ``WIDTH``."""

    log_weights: FloatArray  # (n_clusters,)
    log_probabilities: FloatArray  # (n_values, ...)
    means: FloatArray  # (n_correlated, ...)
    precisions: FloatArray  # (n_correlated, n_correlated, ...)
    score_precisions: FloatArray  # (n_scored, n_scored, ...) for the scores alone
    log_determinants: FloatArray  # (2, ...) of the covariances, and of the scores' part
    factors: FloatArray  # (n_scored, n_scored, ...) L of L D L' for the scores; D on the diagonal
    logits: FloatArray  # (n_scored_values, ...) log P(value) less the log normal density
    scores: FloatArray  # (n_scored_values,)
    starts: IntArray  # (n_scored + 1,) of each scored column's values
    n_clusters: int


class Workspace(NamedTuple):
    """What weighing a row leaves behind."""

    shares: FloatArray  # (n_clusters,) P(cluster | row)
    deviations: FloatArray  # (n_correlated, ...) from the mean; in a gap, the expected one
    swept: FloatArray  # (n_correlated + 1,) * 2 + (...) minus the gaps' covariance, lower triangle
    surprises: FloatArray  # (2, n_scored, WIDTH) each score's error, and its variance if missing
    logits: FloatArray  # (n_scored_values, WIDTH)
    gaps: IntArray  # (n_correlated + 1,) the missing columns


def workspace(components: Components) -> Workspace:
    (d, n_clusters), b = components.means.shape, len(components.factors)
    shapes = [(n_clusters,), (d, n_clusters), (d + 1, d + 1, n_clusters), (2, b, WIDTH)]
    arrays = [aligned_zeros(shape) for shape in (*shapes, (len(components.scores), WIDTH))]
    return Workspace(*arrays, np.zeros(d + 1, np.int64))  # type: ignore[call-arg]


@inlined
def _condition(precisions: FloatArray, n_gaps: int, k: int, work: Workspace) -> Any:
    """Minus twice the log density of the observed deviations, but for the full determinant.

    With P the precision and g = P d, the gaps are normal with precision P[gaps, gaps] and mean
    -P[gaps, gaps]^-1 g[gaps]. Goodnight's sweep operator finds both, and the Mahalanobis distance.
    """
    deviations, swept, gaps = work.deviations, work.swept, work.gaps
    n, m = np.uint64(len(precisions)), np.uint64(n_gaps)
    distance = broadcast(swept, 0)
    for a in range(n):
        own = load(deviations, (a, k))
        pull = 0.5 * own * load(precisions, (a, a, k))
        for b in range(a):
            pull += load(precisions, (a, b, k)) * load(deviations, (b, k))
        distance += 2.0 * pull * own
    for a in range(m):
        gap, pull = np.uint64(gaps[a]), broadcast(swept, 0)
        for b in range(n):
            pull += load(precisions, (gap, b, k)) * load(deviations, (b, k))
        store(swept, (m, a, k), pull)
        for b in range(a + np.uint64(1)):
            store(swept, (a, b, k), load(precisions, (gap, np.uint64(gaps[b]), k)))
    store(swept, (m, m, k), distance)
    determinant, power, one = broadcast(swept, 1), broadcast(swept, 0), np.uint64(1)
    for p in range(m):
        inverse = 1.0 / load(swept, (p, p, k))
        determinant *= load(swept, (p, p, k))
        determinant, power = mantissa(determinant), power + exponent(determinant)
        for a in range(m + one):
            if a != p:
                ratio = load(swept, (max(a, p), min(a, p), k)) * inverse
                for b in range(min(p, a + one)):
                    store(swept, (a, b, k), load(swept, (a, b, k)) - ratio * load(swept, (p, b, k)))
                for b in range(p + one, a + one):
                    store(swept, (a, b, k), load(swept, (a, b, k)) - ratio * load(swept, (b, p, k)))
        for a in range(m + one):
            place = (max(a, p), min(a, p), k)
            store(swept, place, load(swept, place) * inverse)
        store(swept, (p, p, k), 0.0 - inverse)
    log_determinant = math.log(determinant) + power * math.log(2) if n_gaps else power
    return load(swept, (m, m, k)) + log_determinant + (len(precisions) - n_gaps) * LOG_2_PI


@inlined
def _log_tilts(cells: Cells, i: int, components: Components, k: int, work: Workspace) -> Any:
    """The log of how much each observed score gains from the scores before it."""
    factors, starts, surprises = components.factors, components.starts, work.surprises
    result = zero = broadcast(factors, 0)
    masses = zero + 1.0  # each is between 1 and its number of values, so the product is safe
    n_gaps = 0
    for j in range(np.uint64(len(factors))):
        mean, variance = load(components.means, (j, k)), load(factors, (j, j, k))
        value = cells.values[i, j]
        if value == MISSING:
            store(surprises, (0, j, 0), zero)
            store(surprises, (1, j, 0), variance)
            n_gaps += 1
            continue
        for a in range(j):
            mean += load(factors, (j, a, k)) * load(surprises, (0, a, 0))
        for gap in range(n_gaps):
            a = np.uint64(work.gaps[gap])
            slope = load(factors, (j, a, k))
            variance += slope * slope * load(surprises, (1, a, 0))
        store(surprises, (0, j, 0), cells.points[i, j] - mean)
        half_precision, least, mass = 0.5 / variance, broadcast(factors, math.inf), zero
        for v in range(np.uint64(starts[j]), np.uint64(starts[j + np.uint64(1)])):
            error = components.scores[v] - mean
            energy = error * error * half_precision - load(components.logits, (v, k))
            store(work.logits, (v, 0), energy)
            least = smaller(least, energy)
        for v in range(np.uint64(starts[j]), np.uint64(starts[j + np.uint64(1)])):
            mass += math.exp(least - load(work.logits, (v, 0)))
        result += least - load(work.logits, (np.uint64(value), 0))
        masses *= mass
    return result - math.log(masses) if len(factors) else result


@subroutine
def _weigh(cells: Cells, i: int, components: Components, work: Workspace) -> tuple[float, int]:
    """Fill ``work`` for row ``i``. Return its log density and its number of gaps."""
    shares, deviations, gaps = work.shares, work.deviations, work.gaps
    d, b = len(components.means), len(components.factors)
    n_gaps = n_scored_gaps = 0
    for j in range(d):
        gaps[n_gaps] = j
        n_gaps += math.isnan(cells.points[i, j])
        n_scored_gaps = n_gaps if j < b else n_scored_gaps
    best = -math.inf
    for k in range(0, len(shares), WIDTH):
        logs = load(components.log_weights, k) + _log_tilts(cells, i, components, k, work)
        for j in range(b, cells.values.shape[1]):
            if cells.values[i, j] != MISSING:
                logs += load(components.log_probabilities, (np.uint64(cells.values[i, j]), k))
        for j in range(d):
            store(deviations, (j, k), cells.points[i, j] - load(components.means, (j, k)))
        for a in range(n_gaps):
            store(deviations, (gaps[a], k), broadcast(shares, 0))
        # The numbers given the scores: the density of both over that of the scores.
        for part in range(int(0 < b < d), -1 if b < d or n_gaps else 0, -1):
            precisions = components.score_precisions if part else components.precisions
            energy = _condition(precisions, n_scored_gaps if part else n_gaps, k, work)
            logs += (part - 0.5) * (b < d) * (energy + load(components.log_determinants, (part, k)))
        for a in range(n_gaps):
            store(deviations, (gaps[a], k), 0.0 - load(work.swept, (n_gaps, a, k)))
        store(shares, k, logs)
        top = largest(logs)
        best = top if top > best else best
    mass = 0.0
    for k in range(0, len(shares), WIDTH):
        share = math.exp(load(shares, k) - best)
        store(shares, k, share)
        mass += total(share)
    for k in range(0, len(shares), WIDTH):
        store(shares, k, load(shares, k) * (1 / mass))
    return best + math.log(mass), n_gaps


@inlined
def _count(
    cells: Cells,
    i: int,
    n_gaps: int,
    means: FloatArray,
    work: Workspace,
    counts: FloatArray,
    moments: FloatArray,
) -> None:
    """Add what row ``i`` is expected to give to the counts and the moments' lower triangle."""
    points, gaps, d = work.deviations, work.gaps, np.uint64(len(means))
    for k in range(0, len(work.shares), WIDTH):
        if largest(load(work.shares, k)) < NEGLIGIBLE:
            continue
        weight = load(work.shares, k) * cells.weights[i]
        for j in range(cells.values.shape[1]):
            if cells.values[i, j] != MISSING:
                place = (np.uint64(cells.values[i, j]), k)
                store(counts, place, load(counts, place) + weight)
        for a in range(d):
            store(points, (a, k), load(points, (a, k)) + load(means, (a, k)))
            weighted = weight * load(points, (a, k))
            for b in range(a + np.uint64(1)):
                store(
                    moments, (a, b, k), load(moments, (a, b, k)) + weighted * load(points, (b, k))
                )
            store(moments, (a, a, k), load(moments, (a, a, k)) + weight * cells.noise[i, a])
            store(moments, (d, a, k), load(moments, (d, a, k)) + weighted)
        store(moments, (d, d, k), load(moments, (d, d, k)) + weight)
        for a in range(np.uint64(n_gaps)):
            for b in range(a + np.uint64(1)):
                pair = (np.uint64(gaps[a]), np.uint64(gaps[b]), k)
                store(moments, pair, load(moments, pair) - weight * load(work.swept, (a, b, k)))


@kernel
def weigh_rows(
    cells: Cells,
    components: Components,
    work: Workspace,
    shares: FloatArray,
    log_densities: FloatArray,
    gap_moments: FloatArray,
    counts: FloatArray,
    moments: FloatArray,
) -> None:
    """Find each row's ``shares`` of the clusters and its log density.

    ``gap_moments``, (2, n_gaps, n_clusters), gets each gap's mean and variance, row by row, and
    ``counts`` and ``moments`` gain the expected statistics. Either is skipped if it is empty.
    """
    first = 0
    for i in range(len(shares)):
        log_densities[i], n_gaps = _weigh(cells, i, components, work)
        for k in range(0, shares.shape[1], WIDTH):
            store(shares, (i, k), load(work.shares, k))
            for a in range(n_gaps if len(gap_moments) else 0):
                place = (work.gaps[a], k)
                mean = load(components.means, place) + load(work.deviations, place)
                store(gap_moments, (0, first + a, k), mean)
                store(gap_moments, (1, first + a, k), 0.0 - load(work.swept, (a, a, k)))
        first += n_gaps
        if len(moments):
            _count(cells, i, n_gaps, components.means, work, counts, moments)


@inlined
def _choose(weights: FloatArray, first: int, stop: int, level: float) -> int:
    """The place at which the running sum of the weights passes this share of their total."""
    target, chosen = 0.0, first
    for place in range(first, stop):
        target += level * weights[place]
    for place in range(first, stop - 1):
        target -= weights[place]
        chosen += target > 0
    return chosen


@kernel
def complete_rows(
    cells: Cells,
    components: Components,
    work: Workspace,
    levels: FloatArray,
    errors: FloatArray,
    odds: FloatArray,
    seats: IntArray,
) -> None:
    """Draw each row's cluster, and then in place its missing scores and numbers, one by one.

    ``levels`` holds a uniform number for each row and each gap, and ``errors`` a standard normal
    one. ``odds`` is scratch space, with a place for each scored value.
    """
    swept, gaps, starts, used = work.swept, work.gaps, components.starts, 0
    for i in range(len(seats)):
        _, n_gaps = _weigh(cells, i, components, work)
        k = seats[i] = _choose(work.shares, 0, len(work.shares), levels[used])
        used += 1
        for a in range(n_gaps):
            j, variance = gaps[a], -swept[a, a, k]
            mean = components.means[j, k] + work.deviations[j, k]
            point = mean + math.sqrt(abs(variance)) * errors[used]
            if j < len(starts) - 1:
                best = -math.inf
                for v in range(starts[j], starts[j + 1]):
                    error = components.scores[v] - mean
                    odds[v] = components.logits[v, k] - error * error / (2 * variance)
                    best = odds[v] if odds[v] > best else best
                for v in range(starts[j], starts[j + 1]):
                    odds[v] = math.exp(odds[v] - best)
                cells.values[i, j] = _choose(odds, starts[j], starts[j + 1], levels[used])
                point = components.scores[cells.values[i, j]]
            cells.points[i, j] = point
            used += 1
            for b in range(a + 1, n_gaps):
                slope = swept[b, a, k] / swept[a, a, k]
                work.deviations[gaps[b], k] += slope * (point - mean)
                for c in range(a + 1, b + 1):
                    swept[b, c, k] -= slope * swept[c, a, k]

"""Kernels that weigh a row against clusters with correlated columns, and complete its gaps.

In a cluster, a name has the probability of its counts. A scored value, which is one of a binary or
ordered column, has that probability times the ratio of two normal densities at its score: given the
row's earlier scores, and not given them. The result is normalised over the column's values. Given
the scores, the numbers are a Student-t around their regression on them.

A row has the same gaps in every cluster, so the kernels treat ``WIDTH`` clusters at a time.
"""

import math
from collections.abc import Callable
from itertools import accumulate
from typing import Any, NamedTuple, cast

import numpy as np

from sklearn_rational._compile import inlined, kernel
from sklearn_rational._typing import FloatArray, IntArray
from sklearn_rational.categorization.inference.simd import (
    WIDTH,
    aligned_zeros,
    broadcast,
    exponent,
    largest,
    load,
    mantissa,
    padded,
    smaller,
    store,
    total,
)
from sklearn_rational.categorization.rows import MISSING

unsigned = cast(Callable[[Any], int], np.uint64)  # such an index needs no test for wrapping round
NEGLIGIBLE = 1e-5  # a share of a row that is not worth counting
MOST_LOG_ODDS = 300.0  # against a scored value; more could overflow


class Cells(NamedTuple):
    """Rows as the correlated model takes them. Scored columns come first in the first three."""

    values: IntArray  # (n_rows, n_discrete) int32 places among all the values, or MISSING
    points: FloatArray  # (n_rows, n_correlated) scores and then numbers, NaN in a gap
    noise: FloatArray  # like ``points``: the variance that rounding hides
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
    whiteners: FloatArray  # (n_numbers, n_correlated, ...) the last rows of the inverse root
    log_determinants: FloatArray  # (...) of the numbers' covariance given the scores
    factors: FloatArray  # (n_scored, n_scored, ...) L of L D L' for the scores; D on the diagonal
    logits: FloatArray  # (n_scored_values, ...) log P(value) less the log normal density
    scores: FloatArray  # (n_scored_values,)
    starts: IntArray  # (n_scored + 1,) of each scored column's values
    log_peaks: FloatArray  # of the standard Student-t in 0, 1, 2, ... dimensions
    tail_dof: float
    n_clusters: int


class Sums(NamedTuple):
    """Statistics as they are gathered. Each last axis is padded to ``WIDTH``.

    The lower triangle of the products is the sum of two arrays. Of few columns, all the clusters
    gain them at once; of many, that would flood the cache, so only those that share in the row do.
    """

    sizes: FloatArray  # (n_clusters,)
    counts: FloatArray  # (n_values, n_clusters)
    together: FloatArray  # (n_correlated + 1, n_correlated + 1, n_clusters)
    apart: FloatArray  # (n_clusters, n_correlated + 1, n_correlated + 1)


class Workspace(NamedTuple):
    """What weighing a row leaves behind."""

    shares: FloatArray  # (n_clusters,) P(cluster | row)
    distances: FloatArray  # (n_clusters,) squared Mahalanobis, of the numbers given the scores
    deviations: FloatArray  # (n_correlated + 1, ...) from the mean; in a gap, the expected one
    swept: FloatArray  # (n_correlated + 1,) * 2 + (...) minus the gaps' covariance, lower triangle
    surprises: FloatArray  # (2, n_scored, WIDTH) each score's error, and its variance if missing
    point: FloatArray  # (n_correlated + 1,) the row as one cluster completes it, and a 1; padded
    gaps: IntArray  # (n_correlated + 1,) the missing columns


def aligned_arrays(shapes: list[tuple[int, ...]]) -> list[FloatArray]:
    """Zeros in one allocation. Each array starts a cache line, as each last axis is padded."""
    ends = list(accumulate(map(math.prod, shapes)))
    memory = aligned_zeros((ends[-1],))
    return [memory[a:b].reshape(s) for a, b, s in zip([0, *ends], ends, shapes, strict=False)]


def workspace(components: Components) -> Workspace:
    (d, n), b = components.means.shape, len(components.factors)
    shapes = [(n,), (n,), (d + 1, n), (d + 1, d + 1, n), (2, b, WIDTH), (padded(d + 1),)]
    return Workspace._make([*aligned_arrays(shapes), np.zeros(d + 1, np.int64)])


@inlined
def _condition(precisions: FloatArray, n_gaps: int, k: int, work: Workspace) -> tuple[Any, Any]:
    """What leaving out the gaps adds to the squared distance, and their precision's determinant.

    With P the precision and g = P d, the gaps are normal with precision P[gaps, gaps] and mean
    -P[gaps, gaps]^-1 g[gaps]. Goodnight's sweep operator finds all of these.
    """
    deviations, swept, gaps = work.deviations, work.swept, work.gaps
    n, m, one = unsigned(len(precisions)), unsigned(n_gaps), unsigned(1)
    zero = broadcast(swept, 0)
    for a in range(m):
        gap, pull = unsigned(gaps[a]), zero
        for b in range(n):
            pull += load(precisions, (gap, b, k)) * load(deviations, (b, k))
        store(swept, (m, a, k), pull)
        for b in range(a + one):
            store(swept, (a, b, k), load(precisions, (gap, unsigned(gaps[b]), k)))
    store(swept, (m, m, k), zero)
    determinant, power = zero + 1.0, zero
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
    return load(swept, (m, m, k)), math.log(determinant) + power * math.log(2)


@inlined
def _loss_of_scored(cells: Cells, i: int, components: Components, k: int, work: Workspace) -> Any:
    """Minus the log probability of the row's scored values, each given those before it."""
    factors, starts, surprises = components.factors, components.starts, work.surprises
    power = zero = broadcast(factors, 0)
    masses, n_gaps = zero + 1.0, 0
    for j in range(unsigned(len(factors))):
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
            a = unsigned(work.gaps[gap])
            slope = load(factors, (j, a, k))
            variance += slope * slope * load(surprises, (1, a, 0))
        surprise = cells.points[i, j] - mean
        store(surprises, (0, j, 0), surprise)
        half_precision, mass = 0.5 / variance, zero + 1.0
        own = surprise * surprise * half_precision - load(components.logits, (unsigned(value), k))
        for other in range(starts[j] + 1, starts[j + unsigned(1)]):
            v = unsigned(other - (other <= value))
            error = components.scores[v] - mean
            energy = error * error * half_precision - load(components.logits, (v, k))
            mass += math.exp(smaller(own - energy, MOST_LOG_ODDS))
        masses *= mass
        masses, power = mantissa(masses), power + exponent(masses)
    return math.log(masses) + power * math.log(2)


@inlined
def _weigh(cells: Cells, i: int, components: Components, work: Workspace) -> tuple[float, int, int]:
    """Fill ``work`` for row ``i``. Return its log density and its counts of gaps and numbers."""
    shares, deviations, gaps = work.shares, work.deviations, work.gaps
    d, b, dof = len(components.means), len(components.factors), components.tail_dof
    n_gaps = n_scored_gaps = 0
    for j in range(d):
        gaps[n_gaps] = j
        n_gaps += math.isnan(cells.points[i, j])
        n_scored_gaps = n_gaps if j < b else n_scored_gaps
    best, n_seen, zero = -math.inf, d - b - (n_gaps - n_scored_gaps), broadcast(shares, 0)
    for k in range(0, len(shares), WIDTH):
        logs = load(components.log_weights, k)
        if b:
            logs -= _loss_of_scored(cells, i, components, k, work)
        for j in range(b, cells.values.shape[1]):
            if cells.values[i, j] != MISSING:
                logs += load(components.log_probabilities, (unsigned(cells.values[i, j]), k))
        for j in range(d):
            store(deviations, (j, k), cells.points[i, j] - load(components.means, (j, k)))
        for a in range(n_gaps):
            store(deviations, (gaps[a], k), zero)
        distance, volume = zero, load(components.log_determinants, k)
        for a in range(unsigned(d - b if n_seen else 0)):
            error = zero
            for j in range(unsigned(b) + a + unsigned(1)):
                error += load(components.whiteners, (a, j, k)) * load(deviations, (j, k))
            distance += error * error
        # The numbers given the scores are both (part 0) less the scores alone (part 1).
        for part in range(int(n_scored_gaps > 0 and n_seen > 0), -1 if n_gaps else 0, -1):
            precisions = components.score_precisions if part else components.precisions
            terms = _condition(precisions, n_scored_gaps if part else n_gaps, k, work)
            distance += (1 - 2 * part) * terms[0]
            volume += (1 - 2 * part) * terms[1]
        for a in range(n_gaps):
            store(deviations, (gaps[a], k), 0.0 - load(work.swept, (n_gaps, a, k)))
        distance = abs(distance) if n_seen else zero
        if n_seen:
            tail = (dof + n_seen) * math.log(1.0 + distance * (1 / dof))
            logs += components.log_peaks[n_seen] - 0.5 * (volume + tail)
        store(work.distances, k, distance)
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
    return best + math.log(mass), n_gaps, n_seen


@inlined
def _add(array: FloatArray, index: Any, amount: Any) -> None:
    store(array, index, load(array, index) + amount)


@inlined
def _add_point(weight: float, point: FloatArray, k: int, products: FloatArray) -> None:
    for a in range(unsigned(products.shape[1])):
        for b in range(unsigned(0), a + unsigned(1), unsigned(WIDTH)):
            _add(products, (k, a, b), weight * point[a] * load(point, b))


@inlined
def _count(
    cells: Cells,
    i: int,
    n_gaps: int,
    n_seen: int,
    components: Components,
    work: Workspace,
    sums: Sums,
) -> None:
    """Add what row ``i`` is expected to give to each cluster."""
    gaps, points, dof = work.gaps, work.deviations, components.tail_dof
    d, one = unsigned(len(components.means)), unsigned(1)
    for k in range(0, len(work.shares), WIDTH):
        weights = load(work.shares, k) * cells.weights[i]
        _add(sums.sizes, k, weights)
        for j in range(cells.values.shape[1]):
            if cells.values[i, j] != MISSING:
                _add(sums.counts, (unsigned(cells.values[i, j]), k), weights)
        if not d or largest(load(work.shares, k)) < NEGLIGIBLE:
            continue
        for a in range(d):
            _add(points, (a, k), load(components.means, (a, k)))
            _add(sums.together, (a, a, k), weights * cells.noise[i, a])
        for a in range(unsigned(n_gaps)):
            for b in range(a + one):
                pair = (unsigned(gaps[a]), unsigned(gaps[b]), k)
                _add(sums.together, pair, 0.0 - weights * load(work.swept, (a, b, k)))
        store(points, (d, k), broadcast(points, 1))
        with_u = weights * (dof + n_seen) / (dof + load(work.distances, k))
        for a in range(d + one if d < WIDTH else unsigned(0)):
            weighted = with_u * load(points, (a, k))
            for b in range(a + one):
                _add(sums.together, (a, b, k), weighted * load(points, (b, k)))
    for k in range(unsigned(0 if d < WIDTH else components.n_clusters)):
        if work.shares[k] > NEGLIGIBLE:
            for a in range(d + one):
                work.point[a] = points[a, k]
            u = (dof + n_seen) / (dof + work.distances[k])
            _add_point(work.shares[k] * cells.weights[i] * u, work.point, k, sums.apart)


@kernel
def weigh_rows(
    cells: Cells,
    components: Components,
    work: Workspace,
    shares: FloatArray,
    by_row: FloatArray,
    gap_moments: FloatArray,
    sums: Sums,
) -> None:
    """Find each row's ``shares`` of the clusters, and in ``by_row`` its log density and distance.

    ``gap_moments``, (2, n_gaps, n_clusters), gets each gap's mean and squared scale, row by row,
    and ``sums`` gain the expected statistics. Either is skipped if it is empty.
    """
    first, dof = 0, components.tail_dof
    for i in range(len(shares)):
        by_row[0, i], n_gaps, n_seen = _weigh(cells, i, components, work)
        by_row[1, i] = 0.0
        for k in range(0, shares.shape[1], WIDTH):
            share, distance = load(work.shares, k), load(work.distances, k)
            store(shares, (i, k), share)
            by_row[1, i] += total(share * distance)
            for a in range(n_gaps if len(gap_moments) else 0):
                place, variance = (work.gaps[a], k), 0.0 - load(work.swept, (a, a, k))
                if work.gaps[a] >= len(components.factors):
                    variance *= (dof + distance) / (dof + n_seen)
                mean = load(components.means, place) + load(work.deviations, place)
                store(gap_moments, (0, first + a, k), mean)
                store(gap_moments, (1, first + a, k), variance)
        first += n_gaps
        if len(sums.sizes):
            _count(cells, i, n_gaps, n_seen, components, work, sums)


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
    us: FloatArray,
    odds: FloatArray,
    seats: IntArray,
) -> None:
    """Draw each row's cluster and u, and then in place its missing scores and numbers, one by one.

    ``levels`` holds a uniform number for each row and each gap, and ``errors`` a standard normal
    one. ``us`` comes with a chi-squared number for each row, of its tail dof plus its numbers.
    ``odds`` is scratch space, with a place for each scored value.
    """
    swept, gaps, starts, used = work.swept, work.gaps, components.starts, 0
    for i in range(len(seats)):
        _, n_gaps, _ = _weigh(cells, i, components, work)
        k = seats[i] = _choose(work.shares, 0, components.n_clusters, levels[used])
        us[i] /= components.tail_dof + work.distances[k]
        used += 1
        for a in range(n_gaps):
            j, variance = gaps[a], abs(swept[a, a, k])
            mean = components.means[j, k] + work.deviations[j, k]
            point = mean + math.sqrt(variance / us[i]) * errors[used]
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


@kernel
def tally_rows(
    cells: Cells, seats: IntArray, us: FloatArray, point: FloatArray, sums: Sums
) -> None:
    """Add complete rows to their clusters."""
    point[cells.points.shape[1]] = 1.0
    for i in range(len(seats)):
        k, weight = unsigned(seats[i]), cells.weights[i]
        sums.sizes[k] += weight
        for j in range(cells.values.shape[1]):
            if cells.values[i, j] != MISSING:
                sums.counts[unsigned(cells.values[i, j]), k] += weight
        for j in range(cells.points.shape[1]):
            point[j] = cells.points[i, j]
            sums.apart[k, j, j] += weight * cells.noise[i, j]
        _add_point(weight * us[i], point, k, sums.apart)

"""The correlated model's statistics against slow oracles, and its sampler against enumeration."""

import itertools
from collections import Counter

import numpy as np
import pytest
from scipy import special, stats

from sklearn_rational.categorization.families.centred import Dirichlet
from sklearn_rational.categorization.families.correlated import NormalInverseWishart
from sklearn_rational.categorization.inference import blocked_gibbs
from sklearn_rational.categorization.inference.conditioning import Cells
from sklearn_rational.categorization.inference.correlated import (
    CorrelatedPrior,
    Given,
    complete,
    tally,
    weigh,
)

SCALE = np.array([[1, 0.4, 0.3, 0], [0.4, 1, -0.2, 0.1], [0.3, -0.2, 0.8, 0.3], [0, 0.1, 0.3, 0.5]])
NORMAL = 1e9  # as a tail dof


def make_prior(widths, n_scored, scale, tail_dof):
    starts = np.cumsum([0, *widths])
    discrete = Dirichlet(starts, np.arange(1.0, starts[-1] + 1), np.full(len(widths), 0.7))
    return CorrelatedPrior(
        0.8,
        discrete._replace(shares=discrete.normalised(discrete.shares)),
        NormalInverseWishart(n_scored, 0.5, len(scale) + 2.0, scale, tail_dof),
        np.array([x for width in widths[:n_scored] for x in np.linspace(-1, 1, width)]),
        np.full(n_scored, 0.05),
        Given(*[np.nan] * 5),
    )


def make_cells(prior, codes, numbers, weights=None):
    codes = np.array(codes)
    values = np.where(codes < 0, -1, codes + prior.discrete.starts[:-1]).astype(np.int32)
    scores = np.append(prior.scores, np.nan)[values[:, : prior.normal.n_scored]]
    points = np.ascontiguousarray(np.hstack([scores, numbers]))
    return Cells(
        values, points, np.zeros(points.shape), np.ones(len(codes)) if weights is None else weights
    )


def random_model(n_scored, n_clusters, rng):
    """Rows with gaps, and clusters with the means and covariances that the kernels were given."""
    prior = make_prior([2, 3, 3], n_scored, SCALE[2 - n_scored :, 2 - n_scored :], 5.0)
    codes, numbers = rng.integers([2, 3, 3], size=(40, 3)), rng.normal(size=(40, 2))
    seats = np.arange(40) % n_clusters
    components = prior.components(
        tally(make_cells(prior, codes, numbers), seats, np.ones(40), n_clusters, 8)
    )
    codes[rng.random(codes.shape) < 0.3], numbers[rng.random(numbers.shape) < 0.3] = -1, np.nan
    covariances = np.linalg.inv(components.precisions.transpose(2, 0, 1))
    cells = make_cells(prior, codes, numbers, rng.random(40))
    return prior, cells, components, components.means.T, covariances


def conditional(mean, covariance, wanted, given, point):
    slopes = np.linalg.solve(covariance[np.ix_(given, given)], covariance[np.ix_(given, wanted)]).T
    rest = covariance[np.ix_(wanted, wanted)] - slopes @ covariance[np.ix_(given, wanted)]
    return mean[wanted] + slopes @ (point[given] - mean[given]), rest


@pytest.mark.parametrize(("n_scored", "n_clusters"), [(0, 3), (2, 3), (2, 18)])
def test_the_e_step_matches_conditioning_row_by_row(n_scored, n_clusters):
    _, cells, components, means, covariances = random_model(
        n_scored, n_clusters, np.random.default_rng(0)
    )
    found, d = weigh(cells, components, gaps=True, count=True), 2 + n_scored
    # The numbers' part of the density: the discrete part alone is checked below.
    without = cells._replace(points=np.where(np.arange(d) < n_scored, cells.points, np.nan))
    discrete = weigh(without, components)
    products, counts, first = np.zeros((n_clusters, d + 1, d + 1)), np.zeros((n_clusters, 8)), 0
    for i, point in enumerate(cells.points):
        seen, gaps = np.flatnonzero(point == point), np.flatnonzero(point != point)
        scores, numbers = seen[seen < n_scored], seen[seen >= n_scored]
        joint = discrete.shares[i] * np.exp(discrete.log_densities[i])
        for k in range(n_clusters):
            mean, shape = conditional(means[k], covariances[k], numbers, scores, point)
            if len(numbers):
                joint[k] *= stats.multivariate_t.pdf(point[numbers], mean, shape, df=5)
            errors = point[numbers] - mean
            u = (5 + len(numbers)) / (5 + errors @ np.linalg.solve(shape, errors))
            filled, weight = np.append(point, 1), found.shares[i, k] * cells.weights[i]
            filled[gaps], spread = conditional(means[k], covariances[k], gaps, seen, point)
            expected = [filled[gaps], spread.diagonal() / np.where(gaps < n_scored, 1, u)]
            np.testing.assert_allclose(
                found.gap_moments[:, first : first + len(gaps), k], expected, atol=1e-10
            )
            products[k] += weight * u * np.outer(filled, filled)
            products[k][np.ix_(gaps, gaps)] += weight * spread
            counts[k, cells.values[i][cells.values[i] >= 0]] += weight
        first += len(gaps)
        np.testing.assert_allclose(found.shares[i], joint / joint.sum())
        assert found.log_densities[i] == pytest.approx(np.log(joint.sum()), abs=1e-9)
    np.testing.assert_allclose(found.stats.products, products, atol=1e-3)
    np.testing.assert_allclose(found.stats.counts, counts)
    np.testing.assert_allclose(found.stats.sizes, cells.weights @ found.shares)


def test_scored_values_follow_their_definition_and_are_drawn_from_it():
    rng = np.random.default_rng(1)
    prior, _, components, means, covariances = random_model(2, 2, rng)
    grid = np.array(list(itertools.product(range(2), range(3), [-1])))
    cells, expected = make_cells(prior, grid, np.full((6, 2), np.nan)), np.zeros((2, 2, 3))
    for k, a in np.ndindex(2, 2):
        first, second = np.split(np.exp(components.log_probabilities[:5, k]), [2])
        mean, variance = conditional(means[k], covariances[k], [1], [0], cells.points[3 * a])
        odds = second * stats.norm.pdf([-1, 0, 1], mean[0], np.sqrt(variance[0, 0]))
        odds /= stats.norm.pdf([-1, 0, 1], means[k, 1], np.sqrt(covariances[k, 1, 1]))
        expected[k, a] = first[a] * odds / odds.sum() / 2
    expected = expected.sum(axis=0).ravel()
    np.testing.assert_allclose(np.exp(weigh(cells, components).log_densities), expected)
    blank = make_cells(prior, np.full((20_000, 3), -1), np.full((20_000, 2), np.nan))
    drawn = complete(blank, components, rng)[0].values
    assert (
        stats.chisquare(np.bincount(3 * drawn[:, 0] + drawn[:, 1] - 2), 20_000 * expected).pvalue
        > 1e-3
    )


def test_drawn_numbers_are_the_student_t_given_the_rest():
    rng = np.random.default_rng(2)
    prior, _, components, means, covariances = random_model(0, 1, rng)
    cells = make_cells(prior, np.full((5000, 3), -1), np.tile([3.0, np.nan], (5000, 1)))
    (mean,), ((variance,),) = conditional(means[0], covariances[0], [1], [0], cells.points[0])
    scale = np.sqrt(variance * (5 + (3 - means[0, 0]) ** 2 / covariances[0, 0, 0]) / 6)
    drawn = complete(cells, components, rng)[0].points[:, 1]
    assert stats.kstest(drawn, stats.t(6, mean, scale).cdf).pvalue > 1e-3


def log_evidence(prior, codes, numbers):
    """One cluster's log p(rows), as the product of each row's predictive given those before it."""
    (_, weight, dof, scale, *_), d, result = prior.normal, numbers.shape[1], 0.0
    mean, scatter, counts = np.zeros(d), dof * scale, prior.discrete.pseudo_counts
    for (code,), x in zip(codes, numbers, strict=True):
        seen, df = x == x, dof - d + 1
        shape = scatter * (weight + 1) / (weight * df)
        result += stats.multivariate_t.logpdf(x[seen], mean[seen], shape[np.ix_(seen, seen)], df)
        result += np.log(counts[code] / counts.sum())
        scatter = scatter + weight / (weight + 1) * np.outer(x - mean, x - mean)
        mean, weight, dof = (weight * mean + x) / (weight + 1), weight + 1, dof + 1
        counts[code] += 1
    return result + np.log(prior.concentration) + special.gammaln(len(codes))


def test_the_marginal_likelihood_is_the_product_of_the_predictives():
    rng, prior = np.random.default_rng(3), make_prior([3], 0, SCALE, NORMAL)
    codes, numbers, seats = (
        rng.integers(3, size=(12, 1)),
        rng.normal(size=(12, 4)),
        np.arange(12) // 9,
    )
    found = prior.log_evidence(tally(make_cells(prior, codes, numbers), seats, np.ones(12), 2, 3))
    expected = [log_evidence(prior, codes[seats == k], numbers[seats == k]) for k in range(2)]
    np.testing.assert_allclose(found, expected)


def in_order_of_appearance(seats):
    return tuple(list(dict.fromkeys(seats)).index(seat) for seat in seats)


def test_the_sampler_visits_each_partition_as_often_as_enumeration_says():
    rng, prior = np.random.default_rng(4), make_prior([2], 0, SCALE[2:, 2:], NORMAL)
    codes = np.array([[0], [0], [1], [1]])
    numbers = np.array([[-1.0, -0.8], [-0.2, 0.1], [1.5, 0.2], [1.0, np.nan]])
    partitions = sorted({in_order_of_appearance(s) for s in itertools.product(range(4), repeat=4)})
    logs = [
        sum(log_evidence(prior, codes[np.equal(p, k)], numbers[np.equal(p, k)]) for k in set(p))
        for p in partitions
    ]
    cells, state, visits = make_cells(prior, codes, numbers), prior.no_rows, Counter()
    for _ in range(4000):
        state, seats = blocked_gibbs.sweep(cells, prior, prior.no_rows, state, 10, rng)
        visits[in_order_of_appearance(seats.tolist())] += 1 / 4000
    np.testing.assert_allclose([visits[p] for p in partitions], special.softmax(logs), atol=0.025)

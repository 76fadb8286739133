"""The exact updates of one chain and of the weights, against enumeration and plain algebra."""

from itertools import product

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from sklearn_rational.factorial.emissions.regression import WeightPosterior, regress
from sklearn_rational.factorial.inference.recursions import chain_path, transition_matrices


@pytest.mark.parametrize("seed", range(4))
def test_one_chain_over_two_series_matches_enumeration(seed):
    rng, starts = np.random.default_rng(seed), np.arange(7) % 4 == 0
    log_odds, (a, b, first) = 2 * rng.normal(size=7), rng.random((3, 1))
    paths = np.array(list(product([0, 1], repeat=7)))
    p_on = np.where(starts, first, np.where(np.roll(paths, 1, axis=1), b, a))
    joint = np.where(paths, p_on, 1 - p_on).prod(axis=1) * np.exp(paths @ log_odds)
    matrices = transition_matrices(a, b, first)
    assert_array_equal(chain_path(log_odds, matrices, starts), paths[joint.argmax()])
    drawn = 1.0 * np.array([chain_path(log_odds, matrices, starts, rng) for _ in range(4000)])
    expected = np.average(paths[:, :, None] * paths[:, None], axis=0, weights=joint)
    assert_allclose(drawn.T @ drawn / 4000, expected, atol=4 * 0.5 / np.sqrt(4000))


def test_regression_builds_the_normal_equations():
    rng = np.random.default_rng(0)
    design, targets = rng.random((3, 50)) < 0.3, rng.normal(size=(2, 50))
    precision, step_weight = rng.random((2, 50)), rng.random(50)
    targets[0, 5], precision[0, 5] = np.nan, 0
    least = np.full((3, 2), -np.inf)
    posterior = regress(design, targets, precision, step_weight, np.array([2.0, 4.0]), least)
    for d, weighted in enumerate(design * (precision * step_weight)[:, None]):
        assert_allclose(posterior.precision[d], weighted @ design.T + np.eye(3) / (2 + 2 * d))
        assert_allclose(posterior.pull[d], weighted @ np.nan_to_num(targets[d]))


def test_bounded_mode_is_not_the_clipped_one():
    posterior = WeightPosterior(
        np.array([[[2.0, 1], [1, 2]]]), np.array([[2.0, -2]]), np.zeros((1, 2))
    )
    assert_allclose(posterior.mode()[:, 0], [1, 0], atol=1e-12)

"""Smoothing, sampling and filtering against enumeration of all paths."""

from itertools import product

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

from sklearn_rational.factorial import filtering, smoothing
from sklearn_rational.factorial.additive import Additive
from sklearn_rational.factorial.chains import Parameters
from sklearn_rational.factorial.emissions.regression import WeightPosterior, regress
from sklearn_rational.factorial.inference import recursions
from sklearn_rational.factorial.noise import GAUSSIAN, Noise
from sklearn_rational.factorial.series import Series, log_cauchy
from sklearn_rational.factorial.simulation import simulate_old
from tests.factorial.oracles import dense_filter, enumerate_paths

NOISES = {"gaussian": (GAUSSIAN, 0, 0), "student": (1, 0, 0.05), "loaded": (2, 0.3, 0.01)}


def problem(n_chains, n_channels, n_steps, noise="gaussian", shape=None, spread=1.0):
    rng = np.random.default_rng(n_chains)
    squarings, load_noise, spike_rate = NOISES[noise]
    variance = spread**2 * rng.uniform(0.5, 2, n_channels)
    parameters = Parameters(
        rng.normal(size=(n_chains, n_channels)),
        rng.normal(size=n_channels),
        Noise(variance, load_noise * (np.arange(n_channels) % 2), squarings),
        rng.uniform(0.05, 0.3, n_chains),
        rng.uniform(0.6, 0.9, n_chains),
        shape,
    )
    values = simulate_old(parameters, n_steps, rng)[0]
    return Series(values, np.arange(n_steps) == 0, spike_rate, log_cauchy(values)), parameters


@pytest.fixture(scope="module", params=NOISES)
def tiny(request):
    """Two series with a missing cell and a missing step, and every path through them."""
    series, parameters = problem(3, 10, 5, request.param, spread=2)
    series.values[0, 0] = series.values[:, 1] = np.nan
    series.starts[3] = True
    series = series._replace(log_spike=log_cauchy(series.values))
    return series, parameters, *enumerate_paths(series, parameters)


@pytest.mark.parametrize("chunk_cells", [16, 10**6])
def test_smoothing_matches_enumeration(tiny, chunk_cells, monkeypatch):
    monkeypatch.setattr(recursions, "CHUNK_CELLS", chunk_cells)
    monkeypatch.setattr(recursions, "KEPT_CELLS", chunk_cells)
    series, parameters, paths, joint = tiny
    assert_array_equal(smoothing.decode(series, parameters).states, paths[joint.argmax()])
    expected = np.average(paths, axis=0, weights=joint)
    assert_allclose(smoothing.additive_probabilities(series, parameters), expected, atol=1e-6)


@pytest.mark.parametrize("most_exact", [0, 8], ids=["beam", "all states"])
def test_filter_matches_enumeration(tiny, most_exact, monkeypatch):
    monkeypatch.setattr(filtering, "MOST_EXACT", most_exact)
    series, parameters, _, joint = tiny
    filtered = filtering.run_filter(series, parameters)
    assert filtered.log_likelihood == pytest.approx(np.log(joint.sum()), abs=1e-5)
    for t in range(4):
        paths, so_far = enumerate_paths(series, parameters, t + 1)
        expected = np.average(paths[:, :, t], axis=0, weights=so_far)
        assert_allclose(filtered.probabilities[:, t], expected, atol=1e-6)


def test_backward_sampling_of_a_block_given_the_other_chains(tiny, monkeypatch):
    monkeypatch.setattr(recursions, "CHUNK_CELLS", 12)
    series, parameters, paths, joint = tiny
    states, chains = paths[joint.argmax()].astype(bool), np.array([2, 0])
    block = Additive(series, states, *parameters[:3]).block(
        chains, parameters.matrices.take(chains, 1)
    )
    rng = np.random.default_rng(0)
    drawn = np.array([recursions.draw_path(block, rng) for _ in range(1000)])
    codes, weights = 2 * paths[:, 2] + paths[:, 0], joint * (paths[:, 1] == states[1]).all(axis=1)
    for t, before, after in product(range(4), range(4), range(4)):
        p = weights @ ((codes[:, t] == before) & (codes[:, t + 1] == after)) / weights.sum()
        share = np.mean((drawn[:, t] == before) & (drawn[:, t + 1] == after))
        assert abs(share - p) < 0.002 + 4 * np.sqrt(p * (1 - p) / len(drawn))


@pytest.mark.parametrize("chain", range(3))
def test_one_chain_given_the_others_matches_enumeration(tiny, chain):
    series, parameters, paths, joint = tiny
    states, others = paths[joint.argmax()].astype(bool), np.arange(3) != chain
    block = Additive(series, states, *parameters[:3]).block(
        np.array([chain]), parameters.matrices.take([chain], 1)
    )
    assert_array_equal(recursions.best_path(block), states[chain])
    rng = np.random.default_rng(0)
    drawn = np.array([recursions.draw_path(block, rng) for _ in range(1000)])
    weights = joint * (paths[:, others] == states[others]).all(axis=(1, 2))
    expected = np.average(paths[:, chain, :, None] * paths[:, chain, None], axis=0, weights=weights)
    assert_allclose(drawn.T @ drawn / 1000, expected, atol=4 * 0.5 / np.sqrt(1000))


@pytest.mark.parametrize("spread", [0.5, 2])
def test_tracing_back_early_gives_the_same_path(spread, monkeypatch):
    series, parameters = problem(3, 4, 900, spread=spread)
    whole = smoothing.best_states(series, parameters)
    monkeypatch.setattr(recursions, "CHUNK_CELLS", 8)
    assert_array_equal(smoothing.best_states(series, parameters), whole)


def test_nine_chains_stay_close_to_exact_inference(monkeypatch):
    series, parameters = problem(9, 8, 150, spread=0.5)
    levels = parameters.baseline + recursions.joint_states(9).T @ parameters.weights
    cells = stats.norm.pdf(series.values.T[:, None], levels, np.sqrt(parameters.noise.variance))
    on, log_likelihood = dense_filter(cells.prod(axis=2), parameters)
    filtered = filtering.run_filter(series, parameters)
    assert -0.02 < (filtered.log_likelihood - log_likelihood) / 150 <= 1e-6
    assert np.abs(filtered.probabilities - on).mean() < 0.005

    states = smoothing.decode(series, parameters).states
    probabilities = smoothing.additive_probabilities(series, parameters)
    monkeypatch.setattr(smoothing, "MOST_EXACT", 9)
    assert np.mean(states != smoothing.decode(series, parameters).states) < 0.01
    assert (
        np.abs(probabilities - smoothing.additive_probabilities(series, parameters)).mean() < 0.02
    )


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

"""Noise that channels share, or that lingers, gives no chains and hides none."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.signal import lfilter
from scipy.stats import multivariate_normal

from sklearn_rational import InfiniteFactorialHMM
from sklearn_rational.datasets import make_on_off_sources
from tests.factorial.oracles import agreement

UNITS = np.array([1, 30, 0.01, 1, 5])
COVARIANCE = (0.09 * np.eye(5) + 1) * np.outer(UNITS, UNITS)


def shared_noise(n_steps, seed):
    # The default method gives other numbers with another LAPACK.
    rng = np.random.default_rng(seed)
    return rng.multivariate_normal(np.zeros(5), COVARIANCE, n_steps, method="cholesky")


@pytest.fixture(scope="module")
def shared():
    X, states = make_on_off_sources(1500, 5, 3, noise=0, random_state=1)
    X = X * UNITS + shared_noise(1500, 0)
    return X, states, InfiniteFactorialHMM(causal=False, random_state=0).fit(X)


def test_shared_noise_is_told_from_the_chains(shared):
    X, states, model = shared
    assert model.n_chains_ == 3
    assert agreement(states, model.transform(X)) > 0.98
    assert_allclose(model.noise_variance_, COVARIANCE.diagonal(), rtol=0.15)
    errors = X - model.inverse_transform(model.transform(X))
    assert_allclose(errors.var(axis=0), COVARIANCE.diagonal(), rtol=0.15)


def test_a_step_with_a_gap_still_counts_its_other_cells(shared):
    X, states, model = shared
    gappy = X.copy()
    gappy[:, 0] = np.nan
    assert agreement(states, model.transform(gappy)) > 0.5
    gappy = np.where(np.random.default_rng(0).random(X.shape) < 0.05, np.nan, X)
    assert (
        agreement(states, InfiniteFactorialHMM(causal=False, random_state=0).fit_transform(gappy))
        > 0.95
    )


def test_samples_share_their_noise_too(shared):
    model = shared[2]
    X, chains = model.sample(20_000)
    assert_allclose(np.cov((X - model.inverse_transform(chains)).T), COVARIANCE, rtol=0.15)


def test_the_score_is_a_density_in_the_units_of_the_data():
    truth = multivariate_normal(np.zeros(5), COVARIANCE)
    model = InfiniteFactorialHMM(causal=False, random_state=0).fit(shared_noise(1500, 0))
    X = shared_noise(1000, 1)
    assert model.n_chains_ == 0
    assert model.score(X) == pytest.approx(truth.logpdf(X).mean(), abs=0.04)
    X[:, [0, 2, 3, 4]] = np.nan
    alone = multivariate_normal(0, COVARIANCE[1, 1])
    assert model.score(X) == pytest.approx(alone.logpdf(X[:, 1]).mean(), abs=0.04)


def test_a_stored_model_filters_in_batches(shared):
    X, _, model = shared
    stored = pickle.loads(pickle.dumps(model)).set_params(causal=True)
    assert stored.score(X) == model.score(X)
    first, state = stored.filter(X[:333])
    assert_array_equal(np.vstack([first, stored.filter(X[333:], state)[0]]), stored.transform(X))


@pytest.mark.parametrize("decimals", [1, 3, 15])
def test_a_total_beside_its_parts(decimals):
    X, states = make_on_off_sources(1500, 4, 3, noise=0.3, random_state=2)
    X = np.column_stack([X, X.sum(axis=1).round(decimals)])
    assert (
        agreement(states, InfiniteFactorialHMM(causal=False, random_state=0).fit_transform(X))
        > 0.97
    )


def test_glitches_in_shared_noise(shared):
    X, states, _ = shared
    X = X.copy()
    X[[100, 400, 700, 900, 1300], range(5)] += 70 * UNITS
    assert (
        agreement(states, InfiniteFactorialHMM(causal=False, random_state=0).fit_transform(X))
        > 0.97
    )


@pytest.mark.parametrize("n_chains", [0, 3])
def test_noise_that_lingers(n_chains):
    weights = [[1, 0, 1, -1], [0, 1, -1, -0.5], [1, 1, 0, 1]]
    X, states = make_on_off_sources(1500, weights=weights, noise=0, random_state=1)
    noise = lfilter([0.25], [1, -0.6], np.random.default_rng(0).normal(size=X.shape), axis=0)
    model = InfiniteFactorialHMM(causal=False, random_state=0).fit(noise + (n_chains > 0) * X)
    assert model.n_chains_ == n_chains
    assert not n_chains or agreement(states, model.transform(X + noise)) > 0.95


@pytest.mark.parametrize("seed", range(2))
def test_shared_noise_in_many_channels(seed):
    X, states = make_on_off_sources(1000, 120, 5, noise=0.5, random_state=seed)
    rng = np.random.default_rng(seed)
    X += rng.normal(size=(1000, 2)) @ rng.normal(size=(2, 120))
    found = InfiniteFactorialHMM(random_state=0).fit_transform(X)
    assert agreement(states, found) > 0.98


@pytest.mark.parametrize("seed", range(3))
def test_a_season_is_one_factor_among_few_channels(seed):
    weights, loadings = [[2, 0, 1], [0, 2, -1]], np.array([1.5, -0.3, 0.6])
    X, states = make_on_off_sources(1500, weights=weights, noise=0.3, random_state=seed)
    season = np.sin(np.arange(1500) / 80)[:, None] * loadings
    model = InfiniteFactorialHMM(causal=False, random_state=0).fit(X + season)
    assert agreement(states, model.transform(X + season)) > 0.98
    assert len(model._model.rotation.mirrors) == model._model.background.moves.sum() == 1


@pytest.mark.parametrize("seed", range(2))
def test_faint_chains_are_not_taken_for_colour(seed):
    X, _ = make_on_off_sources(
        6000, weights=0.75 * np.eye(4).repeat(4, axis=1), noise=1, on_rate=0.015, stay_rate=0.96,
        random_state=seed,
    )  # fmt: skip
    assert InfiniteFactorialHMM(causal=False, random_state=0).fit(X).n_chains_ == 4

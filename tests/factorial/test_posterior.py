"""Draws around a fitted model, and the published procedure."""

import copy

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.exceptions import ConvergenceWarning

from sklearn_rational import InfiniteFactorialHMM
from sklearn_rational.datasets import make_cocktail_party, make_on_off_sources
from sklearn_rational.factorial.inference.sampling import warn_if_runs_disagree


def test_draws_match_the_regression_on_the_true_chains(planted, fitted):
    X, before = planted[0], copy.deepcopy(vars(fitted))
    draws, chains = fitted.sample_posterior(X, 150), fitted.transform(X)
    np.testing.assert_equal(vars(fitted), before)
    assert {array.shape[:2] for array in draws.values()} == {(2, 150)}
    assert np.abs(draws["states"].mean(axis=(0, 1))[:, :3] - chains).mean() < 0.01
    design = np.column_stack([chains, np.ones(800)])
    errors = 0.3 * np.sqrt(np.linalg.inv(design.T @ design).diagonal())[:, None] * np.ones(4)
    drawn = np.concatenate([draws["weights"][:, :, :3], draws["baseline"][:, :, None]], axis=2)
    assert_allclose(drawn.mean(axis=(0, 1)), np.linalg.lstsq(design, X, None)[0], atol=0.015)
    assert_allclose(drawn.std(axis=(0, 1)), errors, rtol=0.25)
    assert_allclose(draws["on_rate"].mean(axis=(0, 1))[:3], fitted.on_rate_, rtol=0.2)
    assert_allclose(draws["stay_rate"].mean(axis=(0, 1))[:3], fitted.stay_rate_, atol=0.01)


def test_the_seed_alone_fixes_the_draws(party, fitted_ica):
    draws = fitted_ica.sample_posterior(party[0], 3)
    paired = copy.copy(fitted_ica).set_params(n_jobs=2)
    np.testing.assert_equal(paired.sample_posterior(party[0], 3), draws)
    assert (paired.sample_posterior(party[0], 3, random_state=1)["alpha"] != draws["alpha"]).all()
    assert_allclose(draws["weights"][0, -1, :2], fitted_ica.components_, atol=0.15)


def test_a_chain_that_is_absent_leaves_its_column_and_a_new_one_gets_its_own():
    X, states = make_on_off_sources(
        400, weights=[[3, 0], [0, 1]], on_rate=0.02, stay_rate=0.9, noise=0.2, random_state=0
    )
    model = InfiniteFactorialHMM(alpha=3, gamma=1, delta=1, noise="gaussian", random_state=0).fit(X)
    absent = model.components_[:, 0].argmax()
    draws = model.sample_posterior(X - states[:, :1] * [3, 0], 20)
    exists = draws["states"].any(axis=2)
    assert not exists[..., absent].any()
    assert exists[..., 1 - absent].all()
    assert exists[..., 2:].any()
    assert (exists.sum(axis=2) == draws["n_chains"]).all()
    assert (exists == draws["weights"].any(axis=3)).all()
    assert (exists == (draws["on_rate"] > 0)).all()


def test_draws_under_drift_and_counts_are_in_the_units_of_the_data():
    rng, states = np.random.default_rng(0), make_on_off_sources(900, 1, 1, random_state=0)[1][:, 0]
    level = 500 + 80 * states + 60 * np.sin(np.arange(900) / 40) + 3 * rng.normal(size=900)
    X = np.column_stack([rng.poisson(0.5 + 3 * states), level])
    draws = InfiniteFactorialHMM(random_state=0).fit(X).sample_posterior(X, 40)
    weights = draws["weights"][:, :, 0].reshape(-1, 2)
    assert (np.abs(weights.mean(axis=0) - [3, 80]) < 3 * weights.std(axis=0)).all()
    assert (weights.std(axis=0) < [0.3, 3]).all()


@pytest.mark.parametrize(("n_draws", "message"), [(0, "positive"), (10**12, "GiB")])
def test_a_bad_number_of_draws(planted, fitted, n_draws, message):
    with pytest.raises(ValueError, match=f"n_draws.*{message}"):
        fitted.sample_posterior(planted[0], n_draws)


@pytest.mark.filterwarnings("ignore:The sampler's runs disagree")
@pytest.mark.parametrize("seed", range(3))
def test_the_published_procedure_finds_about_four_speakers(seed):
    model = InfiniteFactorialHMM(
        "ica", noise="gaussian", init="prior", n_init=1, n_sweeps=250, random_state=seed
    )
    assert 3 <= model.fit(make_cocktail_party(800, random_state=seed)[0]).n_chains_ <= 6


def test_short_runs_from_the_prior_warn(planted):
    with pytest.warns(ConvergenceWarning, match="runs disagree.*n_sweeps"):
        InfiniteFactorialHMM(init="prior", n_init=3, n_sweeps=20, random_state=0).fit(planted[0])


@pytest.mark.filterwarnings("error")
def test_only_runs_that_differ_warn():
    fits, counts = np.random.default_rng(0).normal(size=(2, 50)), np.full((2, 50), 4)
    warn_if_runs_disagree({"n_chains": counts, "log_likelihood": fits}, 0, "")
    shift = np.array([[0], [2]])
    for traces in ((counts + shift, fits), (counts, fits + shift)):
        with pytest.warns(ConvergenceWarning):
            warn_if_runs_disagree({"n_chains": traces[0], "log_likelihood": traces[1]}, 0, "")

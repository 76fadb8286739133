"""The defaults find the true chains, on clean series and on series as they really come."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.signal import lfilter

from sklearn_rational import InfiniteFactorialHMM
from sklearn_rational.datasets import make_cocktail_party, make_on_off_sources
from tests.factorial.oracles import agreement


def recover(X, states, least=0.98, **parameters):
    model = InfiniteFactorialHMM(causal=False, random_state=0, **parameters)
    found = model.fit_transform(X)
    assert model.n_chains_ == states.shape[1]
    assert agreement(states, found) > least
    return model


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.mark.parametrize(
    "problem",
    [
        pytest.param({}, id="easy"),
        pytest.param(
            {"n_channels": 3, "n_chains": 6, "noise": 0.15}, id="more chains than channels"
        ),
        pytest.param({"n_channels": 40, "n_chains": 30, "n_steps": 3000}, id="thirty chains"),
        pytest.param({"n_channels": 200, "n_steps": 800, "n_chains": 3, "noise": 2}, id="wide"),
        pytest.param({"on_rate": 0.25, "stay_rate": 0.6, "noise": 0.3, "n_chains": 4}, id="fast"),
        pytest.param({"on_rate": 0.003, "stay_rate": 0.99}, id="slow"),
        pytest.param({"noise": 0}, id="noise-free"),
    ],
)
def test_planted_chains(problem):
    recover(*make_on_off_sources(random_state=3, **problem))


def test_parameters_are_in_the_units_of_the_data():
    weights = [[2000, 0], [400, 300], [0, 60]]
    X, states = make_on_off_sources(
        4000,
        weights=weights,
        baseline=[50, 0],
        on_rate=0.02,
        stay_rate=0.95,
        noise=0,
        random_state=0,
    )
    X += np.random.default_rng(0).normal(size=X.shape) * [10, 3]
    model = recover(X, states, positive=True)
    order = np.argsort(-model.components_[:, 0])
    assert_allclose(model.components_[order], weights, atol=1.5)
    assert_allclose(model.baseline_, [50, 0], atol=1)
    assert model.components_.min() >= 0 <= model.baseline_.min()
    assert_allclose(model.noise_variance_, [100, 9], rtol=0.1)
    assert_allclose([model.on_rate_, 1 - model.stay_rate_], [[0.02] * 3, [0.05] * 3], rtol=0.35)


@pytest.mark.parametrize(
    ("scale", "shift"), [(1e6, 0), (1e-6, 0), (1, 1e6), ([1e6, 1, 1e-6, 1], 0)]
)
def test_other_units(planted, fitted, scale, shift):
    X = planted[0] * scale + shift
    model = InfiniteFactorialHMM(causal=False, random_state=0).fit(X)
    assert_array_equal(model.transform(X), fitted.transform(planted[0]))
    assert_allclose(model.components_ / scale, fitted.components_, atol=1e-4)
    assert_allclose((model.baseline_ - shift) / scale, fitted.baseline_, atol=1e-4)


@pytest.mark.parametrize("dtype", [np.float32, np.int16])
def test_other_dtypes(planted, fitted, dtype):
    found = InfiniteFactorialHMM(causal=False, random_state=0).fit_transform(
        (1000 * planted[0]).astype(dtype)
    )
    assert_array_equal(found, fitted.transform(planted[0]))


def test_missing_cells_steps_and_channels_and_a_constant_channel(planted, rng):
    X = np.column_stack([planted[0], np.full(800, 7.0), np.full(800, np.nan)])
    X[rng.random(X.shape) < 0.1] = X[100:103] = np.nan
    model = recover(X, planted[1], least=0.95)
    assert not model.components_[:, 4:].any()
    assert model.baseline_[4] == 7
    assert np.isfinite(model.score(X))


@pytest.mark.parametrize("likelihood", ["gaussian", "ica"])
@pytest.mark.parametrize("draw", ["normal", "uniform", "ones"])
def test_pure_noise_has_no_chains(likelihood, draw, rng):
    X = np.ones((600, 3)) if draw == "ones" else getattr(rng, draw)(size=(600, 3))
    model = InfiniteFactorialHMM(likelihood, output="proba", random_state=0)
    assert_array_equal(model.fit_transform(X), np.zeros((600, 1)))
    assert model.n_chains_ == 0
    assert model.components_.shape == (0, 3)
    assert model.inverse_transform(np.zeros((2, 1))).shape == model.sample(2)[0].shape == (2, 3)
    assert np.isfinite(model.score(X))


def test_a_copied_channel_counts_once(planted, fitted):
    X = np.column_stack([planted[0], 1000 * planted[0][:, :2] + 7])
    model = InfiniteFactorialHMM(causal=False, random_state=0).fit(X)
    assert_array_equal(model.transform(X), fitted.transform(planted[0]))
    assert_allclose(model.components_[:, 4:], 1000 * fitted.components_[:, :2])


@pytest.mark.parametrize("rate", [0.3, 2])
def test_steady_counts_have_no_chains(rate, rng):
    model = InfiniteFactorialHMM(positive=True, random_state=0)
    assert model.fit(rng.poisson(rate, (2000, 1))).n_chains_ == 0


def test_skewed_or_correlated_noise_has_no_chains(rng):
    assert (
        InfiniteFactorialHMM(causal=False, random_state=0)
        .fit(rng.lognormal(size=(1500, 2)))
        .n_chains_
        == 0
    )
    shared = rng.normal(size=(500, 1)) + 0.5 * rng.normal(size=(500, 3))
    assert InfiniteFactorialHMM(causal=False, random_state=0).fit(shared).n_chains_ == 0


@pytest.mark.parametrize("weights", [[[1], [2.5]], [[1, 0, 2], [1, -2, 0]]])
def test_no_chain_is_spent_on_spikes(weights, rng):
    X, states = make_on_off_sources(weights=weights, noise=0.15, random_state=0)
    X[rng.choice(len(X), 6)] += np.array([[30], [85], [100], [-400], [900], [1e7]])
    recover(X, states)


@pytest.mark.parametrize("seed", range(4))
def test_no_chain_is_spent_on_glitches_of_single_channels(seed, rng):
    X, states = make_on_off_sources(3000, 6, 4, noise=0.3, random_state=seed)
    recover(X + (rng.random(X.shape) < 0.003) * rng.uniform(10, 80, X.shape), states, least=0.97)


def test_a_source_that_flips_at_every_step(planted):
    flips = np.arange(800)[:, None] % 2
    recover(planted[0] + flips * [1, -1, 2, 1], np.hstack([planted[1], flips]))


@pytest.mark.parametrize("positive", [False, True])
def test_rare_recurring_pulses_are_a_chain(positive):
    X, fridge = make_on_off_sources(4000, weights=[[120]], baseline=60, noise=5, random_state=0)
    kettle = np.zeros_like(fridge)
    kettle[[500, 501, 1700, 1701, 1702, 2600, 2601, 3900, 3901, 3902]] = 1
    recover(X + 2000 * kettle, np.hstack([fridge, kettle]), positive=positive)


@pytest.mark.parametrize("jitter", [0, 0.03])
def test_a_series_that_is_mostly_zero(jitter, rng):
    X, states = make_on_off_sources(
        3000, weights=[[500]], baseline=0, noise=0, on_rate=0.003, stay_rate=0.9, random_state=0
    )
    model = recover(X * (1 + jitter * rng.normal(size=X.shape)), states, positive=True)
    assert model.components_[0, 0] == pytest.approx(500, rel=0.01)
    assert model.load_noise_[0] == pytest.approx(jitter, abs=0.015)


def test_counts(rng):
    rates, states = make_on_off_sources(
        weights=[[10, 0, 4], [0, 20, 8], [6, 6, 0]], baseline=1, noise=0, random_state=0
    )
    recover(rng.poisson(rates), states, positive=True)


def test_the_rates_of_a_chain_behind_sparse_counts(rng):
    rates, states = make_on_off_sources(
        10_000, weights=[[0.3] * 4], baseline=0.05, noise=0, on_rate=0.03, stay_rate=0.85,
        random_state=0,
    )  # fmt: skip
    model = InfiniteFactorialHMM("poisson", output="proba", random_state=0)
    assert model.fit_transform(rng.poisson(rates)).mean() == pytest.approx(states.mean(), rel=0.1)
    assert_allclose([model.on_rate_, 1 - model.stay_rate_], [[0.03], [0.15]], rtol=0.35)


def test_no_chain_is_spent_on_drift(rng):
    X, states = make_on_off_sources(
        weights=[[60], [150], [2000]], baseline=50, noise=0, random_state=1
    )
    recover(X + lfilter([2], [1, -0.8], rng.normal(size=X.shape), axis=0), states, positive=True)


@pytest.mark.parametrize("positive", [False, True])
def test_identical_sources_on_one_channel(positive):
    X, states = make_on_off_sources(
        weights=[[1]] * 3, baseline=1, noise=0.1, on_rate=0.1, stay_rate=0.8, random_state=0
    )
    model = InfiniteFactorialHMM(positive=positive, random_state=0)
    assert np.mean(model.fit_transform(X).sum(axis=1) == states.sum(axis=1)) > 0.99
    assert model.n_chains_ == 3


@pytest.mark.parametrize("causal", [False, True])
def test_a_window_that_starts_while_many_chains_are_on(causal):
    X, _ = make_on_off_sources(1500, 14, 10, noise=0.1, random_state=0)
    model = InfiniteFactorialHMM(causal=causal, n_init=1, random_state=0)
    whole = model.fit_transform(X)
    busiest = whole.sum(axis=1).argmax()
    assert whole[busiest].sum() >= 6
    assert_array_equal(model.transform(X[busiest:])[0], whole[busiest])


def test_a_long_series_with_a_chain_that_the_pilot_misses():
    X, states = make_on_off_sources(
        40_000, weights=[[1, 2, 0], [-2, 0, 1]], noise=0.3, random_state=0
    )
    rare = np.zeros((len(X), 1))
    rare[5000:5040] = rare[20_000:20_030] = 1
    recover(X + rare * [3, 3, -3], np.hstack([states, rare]), n_init=1)


def test_a_million_steps_do_not_underflow(planted, fitted):
    found = fitted.transform(np.tile(planted[0], (1250, 1)))
    assert_array_equal(found[-790:], fitted.transform(planted[0])[10:])


def test_the_published_sampler_alone_finds_a_clear_chain():
    X, states = make_on_off_sources(
        150, weights=[[2]], on_rate=0.05, stay_rate=0.9, noise=0.3, random_state=0
    )
    model = InfiniteFactorialHMM(
        alpha=1, gamma=10, delta=1, noise="gaussian", init="prior", n_sweeps=150, random_state=0
    )
    rebuilt = model.inverse_transform(model.fit_transform(X))
    assert np.corrcoef(rebuilt[:, 0], states[:, 0])[0, 1] > 0.95
    assert (model.traces_["alpha"] == 1).all()
    assert model.noise_dof_ == np.inf


def test_ica_separates_speakers(party, fitted_ica):
    X, sources = party
    assert fitted_ica.n_chains_ == 2
    assert agreement(1.0 * (sources != 0), fitted_ica.transform(X)) > 0.9
    separated = fitted_ica.sources(X)
    assert np.abs(np.corrcoef(sources.T, separated.T)[:2, 2:]).max(axis=1).min() > 0.95
    assert np.std(X - fitted_ica.inverse_transform(separated)) < 0.25


def test_ica_with_gaps_and_spikes(rng):
    X, sources = make_cocktail_party(700, 6, 2, source_shape=1, random_state=2)
    X[rng.choice(700, 3)] += 300 * rng.normal(size=(3, 6))
    X[rng.random(X.shape) < 0.1] = np.nan
    recover(X, 1.0 * (sources != 0), least=0.9, likelihood="ica", source_shape=1, n_init=1)

"""The ICA likelihood against numerical integration and the exact sampler, and its search."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import integrate, stats

from sklearn_rational import InfiniteFactorialHMM
from sklearn_rational.datasets import make_cocktail_party
from sklearn_rational.factorial import prior
from sklearn_rational.factorial.emissions import sources
from sklearn_rational.factorial.emissions.ica import ICA
from sklearn_rational.factorial.inference.propagation import filter_sources, smooth_sources
from sklearn_rational.factorial.inference.recursions import transition_matrices
from sklearn_rational.factorial.series import Readings
from sklearn_rational.factorial.simulation import simulate_sources
from tests.factorial.oracles import agreement


def problem(weights, n_steps, shape=1.0, spike_rate=0.0):
    rng, (n_chains, n_channels) = np.random.default_rng(0), np.shape(weights)
    model = sources.SourceModel(
        np.array(weights, float), rng.normal(size=n_channels), np.full(n_channels, 0.3),
        rng.uniform(0.05, 0.2, n_chains), rng.uniform(0.7, 0.9, n_chains), shape, spike_rate,
    )  # fmt: skip
    values, starts = simulate_sources(model, n_steps, rng)[0], np.arange(n_steps) == 0
    return Readings.of(values, starts, n_channels, np.zeros(n_channels, bool)), model


def test_integrating_sources_out_gives_the_gaussian_density():
    rng = np.random.default_rng(0)
    weights, values, noise = rng.normal(size=(3, 4)), rng.normal(size=(4, 6)), rng.random(4)
    variances = rng.gamma(1, size=(3, 6)).round()
    values[1, 2:4] = np.nan
    log_density, pull = sources.integrate(values, weights, noise, variances)
    for t, seen in enumerate(~np.isnan(values.T)):
        W, y = weights[:, seen], values[seen, t]
        covariance = np.diag(noise[seen]) + W.T * variances[:, t] @ W
        assert log_density[t] == pytest.approx(stats.multivariate_normal(cov=covariance).logpdf(y))
        assert_allclose(pull[:, t], W @ np.linalg.solve(covariance, y))


@pytest.mark.parametrize("spike_rate", [0.0, 0.1])
@pytest.mark.parametrize("weights", [[[1.0, 0.5]], [[1.0, 0.5], [-0.4, 0.8]]])
def test_orthogonal_laplace_sources_match_numerical_integration(weights, spike_rate):
    if spike_rate and len(weights) > 1:
        weights = [[0.0, 2.0]]  # a spike ties the chains together, so only one is exact
    series, model = problem(weights, 30, spike_rate=spike_rate)
    series.starts[20] = True
    x, centred = np.linspace(-15, 15, 3001), series.values.T - model.baseline
    silent = stats.norm.pdf(centred, 0, np.sqrt(0.3)).prod(axis=1)
    spike = spike_rate * stats.multivariate_t(shape=16 * np.eye(2), df=1).pdf(series.values.T)
    off = (1 - spike_rate) * silent + spike
    filtered, smoothed = filter_sources(series, model), smooth_sources(series, model)
    log_likelihood = np.log(off).sum()
    for m, (weight, a, b) in enumerate(zip(*model[:1], *model[3:5], strict=True)):
        given_x = stats.norm.pdf(centred[:, None] - x[:, None] * weight, 0, np.sqrt(0.3)).prod(2)
        on = (1 - spike_rate) * integrate.trapezoid(given_x * stats.laplace.pdf(x), x) + spike
        ratios, matrix = (
            np.column_stack([off, on]) / off[:, None],
            np.array([[1 - a, a], [1 - b, b]]),
        )
        forward, backward = np.ones((2, 30, 2))
        for t in range(30):
            before = (
                np.array([1 - b, a]) / (1 - b + a) if series.starts[t] else forward[t - 1] @ matrix
            )
            log_likelihood += np.log(before @ ratios[t])
            forward[t] = before * ratios[t] / (before @ ratios[t])
        for t in np.flatnonzero(~series.starts)[::-1]:
            backward[t - 1] = matrix @ (ratios[t] * backward[t])
        both = forward * backward
        assert_allclose(filtered.on[m], forward[:, 1], atol=0.02)
        assert_allclose(smoothed.on[m], both[:, 1] / both.sum(axis=1), atol=0.02)
    assert filtered.evidence.sum() == pytest.approx(log_likelihood, abs=0.01 * 30)


def test_overlapping_sources_are_smoothed_much_as_by_the_exact_sampler():
    rng = np.random.default_rng(0)
    series, model = problem(2 * rng.random((3, 5)), 200, shape=0.5)
    series.values[0, ::3] = series.values[:, 50:55] = np.nan
    series = Readings.of(*series[:4])
    state, on, amplitudes = ICA.decoded(series, model), 0, 0
    rates = np.array([*model[3:5], prior.stationary_share(*model[3:5])])
    for _ in range(500):
        for m in range(3):
            state.set_chain(m, state.propose_chain(m, transition_matrices(*rates[:, [m]]), rng))
        on, amplitudes = on + state.states / 500, amplitudes + state.mean_amplitudes() / 500
    beliefs = smooth_sources(series, model)
    assert np.abs(beliefs.on - on).mean() < 0.04  # the sampler itself is off by about 0.02
    assert np.std(beliefs.sources - amplitudes) < 0.1 * np.std(amplitudes)


def test_a_speaker_who_talks_once_in_a_long_recording_is_found():
    X, voices = make_cocktail_party(8000, 5, 2, random_state=0)
    rng, guest = np.random.default_rng(0), np.zeros((8000, 1))
    guest[5010:5160] = rng.laplace(size=(150, 1))
    model = InfiniteFactorialHMM("ica", n_init=1, causal=False, random_state=0)
    found = model.fit_transform(X + guest * [0.6, 0, 0.1, 0, 0.5])
    assert agreement(1.0 * (np.hstack([voices, guest]) != 0), found) > 0.9

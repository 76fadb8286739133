"""Joint-distribution tests (Geweke 2004).

Alternating a sweep with a fresh draw of the data must leave the prior invariant, so each statistic
must average to its known prior mean.
"""

import numpy as np
import pytest

from sklearn_rational.factorial import prior
from sklearn_rational.factorial.emissions.additive import RATE_SHAPE, Additive, Disturbances
from sklearn_rational.factorial.emissions.ica import ICA
from sklearn_rational.factorial.emissions.sources import SourceModel, log_spike_odds
from sklearn_rational.factorial.inference import slice_sampler
from sklearn_rational.factorial.series import SPIKE_SCALE, Priors, Readings, unwatched

N_STEPS, H_5 = 5, 137 / 60
WEIGHT_VARIANCE = 0.5
STARTS = np.arange(N_STEPS) == 0
FIXED = prior.FixedHyperparameters(1.5, 3.0, 2.0)  # 3.425 chains on average
NO_CHAINS = np.zeros((0, N_STEPS), bool)


def with_gap(values, n_gaussian=1, is_binary=(False,)):
    values[:, 2] = np.nan
    return Readings.of(values, STARTS, n_gaussian, np.array(is_binary))


def gaussian_statistics(state, variance):
    return {
        "weights": (state.weights**2 - WEIGHT_VARIANCE).sum(),
        "baseline": state.baseline[0] ** 2 - WEIGHT_VARIANCE,
        "precision": 1 / variance[0] - 1,
    }


class Levels:
    """One Gaussian channel, perhaps on a moving background and with uneven noise."""

    def __init__(self, moves=False):
        given = Disturbances.white(1, N_STEPS)
        if moves:
            noise, drift = np.array([[[1, 3, 1, 0.5, 1]], [[0.2, 0.2, 1, 0.2, 0.5]]])
            given = Disturbances(noise, drift, np.array([[1.1], [-0.4]]), np.array([0.7]))
        readings = with_gap(np.zeros((1, N_STEPS)))
        self.state = Additive(readings, NO_CHAINS, np.zeros((0, 1)), np.zeros(1), given, np.ones(1))

    def redraw(self, rng):
        state = self.state
        mean = state.baseline + state.weights.T @ state.states + state.background
        state.observe(
            with_gap(rng.normal(mean, np.sqrt(state.noise_level * state.disturbances.noise)))
        )
        state.set_background(state.background)

    def statistics(self):
        state, found = self.state, gaussian_statistics(self.state, self.state.noise_level)
        if state.disturbances.memory.any():
            b = state.background[0]
            found["first level"] = b[0] ** 2 - (0.7**2 * 0.7 + 0.2)
            found["drift"] = ((b[2:] - 1.1 * b[1:-1] + 0.4 * b[:-2]) ** 2).sum() - 1.7
            found["level with load"] = b @ (state.weights.T @ state.states)[0]
        return found


class Events:
    """A Poisson channel, a dispersed one and a Bernoulli one."""

    def __init__(self):
        given, dispersion = Disturbances.white(0, N_STEPS), np.array([0.0, 2, 0])
        readings, weights = self.read(np.zeros((3, N_STEPS))), np.zeros((0, 3))
        self.state = Additive(
            readings, NO_CHAINS, weights, np.ones(3), given, np.ones(0), dispersion
        )

    def read(self, events):
        return with_gap(np.array([*events[:2], events[2] > 0], float), 0, (False, False, True))

    def redraw(self, rng):
        rates = self.state.baseline[:, None] + self.state.weights.T @ self.state.states
        rates[1] = rng.gamma(rates[1] / 2, 2)
        self.state.observe(self.read(rng.poisson(rates)))

    def statistics(self):
        mean = RATE_SHAPE * WEIGHT_VARIANCE**0.5
        found = [*(self.state.weights - mean).sum(axis=0), *(self.state.baseline - mean)]
        return {f"rate {i}": excess for i, excess in enumerate(found)}


class Sources:
    def __init__(self, shape, spike_rate=0.0):
        model = SourceModel(np.zeros((0, 1)), np.zeros(1), np.ones(1), [], [], shape, spike_rate)
        self.state = ICA(with_gap(np.zeros((1, N_STEPS))), NO_CHAINS, model)

    def redraw(self, rng):
        state = self.state
        mean = state.baseline + state.weights.T @ rng.normal(scale=np.sqrt(state.variances))
        values = rng.normal(mean, np.sqrt(state.noise_variance))
        spikes = SPIKE_SCALE * rng.standard_cauchy(N_STEPS)
        state.series = with_gap(np.where(rng.random(N_STEPS) < state.spike_rate, spikes, values))
        state.spike_odds = log_spike_odds(state.series, state.spike_rate)

    def statistics(self):
        variances = {"variances": (self.state.variances - 2)[self.state.states].sum()}
        return gaussian_statistics(self.state, self.state.noise_variance) | variances


def deviations(world, n_sweeps, given=FIXED, positive=False, n_chains=None):
    """For each statistic, its distance from the prior mean in Monte Carlo standard errors."""
    rng, state, least = np.random.default_rng(0), world.state, 0.0 if positive else -np.inf
    variance, least_baseline = np.outer([WEIGHT_VARIANCE, least], np.ones(len(state.baseline)))
    priors = Priors(given, variance, least, least_baseline, noise_shape=4, noise_scale=4)
    for m in range(n_chains or 0):
        state.add_chains(state.draw_weights(1, priors, rng))
        state.set_chain(m, np.ones(N_STEPS, bool))
    hyper, mean_alpha, rows = given.typical(0, N_STEPS), given.alpha or 1 / 4, []
    for _ in range(n_sweeps):
        world.redraw(rng)
        drawn = slice_sampler.sweep(state, hyper, priors, rng, unwatched, hold_count=bool(n_chains))
        hyper, first = drawn.hyper, state.states[:, 0]
        row = world.statistics() | {
            "on at first": first.sum() - (n_chains / H_5 if n_chains else mean_alpha),
            "stays": first @ (state.states[:, 1] - hyper.gamma / (hyper.gamma + hyper.delta)),
            "on rates": first @ (drawn.on_rate - 1 / 2),
            "stay rates": first @ (state.states[:, 1] - drawn.stay_rate),
        }
        if n_chains:
            assert len(first) == n_chains
        else:
            row["chains"] = len(first) - mean_alpha * H_5
        if given.alpha is None:
            row |= {"alpha": hyper[0] - 1 / 4, "gamma": hyper[1] - 10, "delta": hyper[2] - 1}
        rows.append(list(row.values()))
    batches = np.reshape(rows, (25, -1, len(row))).mean(axis=1)
    return dict(zip(row, batches.mean(axis=0) / (batches.std(axis=0, ddof=1) / 5), strict=True))


CASES = {
    "published": (Levels, {}),
    "learned hyperparameters": (Levels, {"given": prior.FixedHyperparameters()}),
    "a given count": (Levels, {"n_chains": 2}),
    "a background, and positive": (lambda: Levels(moves=True), {"positive": True}),
    "counts and flags": (Events, {}),
    "published ica": (lambda: Sources(1.0), {}),
    "heavy ica with spikes": (lambda: Sources(0.3, 0.2), {}),
}


@pytest.mark.parametrize("name", CASES)
def test_sweep_leaves_the_prior_invariant(name):
    world, options = CASES[name]
    found = deviations(world(), 3000, **options)
    assert max(map(abs, found.values())) < 3.7, found


def test_it_fails_without_the_slice_density(monkeypatch):
    monkeypatch.setattr(slice_sampler, "slice_density", lambda on_rate, active: 1.0)
    assert abs(deviations(Levels(), 1000)["chains"]) > 6

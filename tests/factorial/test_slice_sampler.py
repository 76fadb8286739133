"""Joint-distribution tests (Geweke 2004).

Alternating a sweep with a fresh draw of the data must leave the prior invariant, so each statistic
must average to its known prior mean.
"""

import numpy as np
import pytest

from sklearn_rational.factorial import prior
from sklearn_rational.factorial.additive import Additive
from sklearn_rational.factorial.emissions.ica import ICA
from sklearn_rational.factorial.emissions.sources import SourceModel
from sklearn_rational.factorial.inference import slice_sampler
from sklearn_rational.factorial.noise import GAUSSIAN, Noise
from sklearn_rational.factorial.series import SPIKE_SCALE, Priors, Series, log_cauchy, unwatched

N_STEPS, H_5 = 5, 137 / 60
WEIGHT_VARIANCE = 0.5


def variance(model):
    return model.noise_variance if isinstance(model, ICA) else model.noise.variance


def deviations(n_sweeps, given, shape=None, robust=False, positive=False):
    """For each statistic, its distance from the prior mean in Monte Carlo standard errors."""
    rng, starts = np.random.default_rng(0), np.arange(N_STEPS) == 0
    least, spike_rate = 0.0 if positive else -np.inf, 0.2 * robust
    priors = Priors(
        given, np.full(1, WEIGHT_VARIANCE), least, np.full(1, least), noise_shape=4, noise_scale=4
    )
    loaded = robust and shape is None
    noise = Noise(np.ones(1), np.full(1, 0.5 * loaded), 1 if loaded else GAUSSIAN)
    blank = Series(np.zeros((1, N_STEPS)), starts, spike_rate, np.zeros(N_STEPS))
    parts = blank, np.zeros((0, N_STEPS), bool), np.zeros((0, 1)), np.zeros(1), noise
    model = (
        Additive(*parts)
        if shape is None
        else ICA(*parts[:2], SourceModel(*parts[2:4], np.ones(1), None, None, shape, spike_rate))
    )
    hyper, rows = given.typical(0, N_STEPS), []
    mean_alpha = given.alpha or 1 / 4
    for _ in range(n_sweeps):
        if shape is None:
            load = model.weights.T @ model.states
        else:
            load = model.weights.T @ rng.normal(scale=np.sqrt(model.variances))
        scale = np.sqrt(variance(model) + noise.load_noise * load**2)
        values = model.baseline + load + scale * rng.standard_t(noise.dof, N_STEPS)
        spikes = SPIKE_SCALE * rng.standard_cauchy(N_STEPS)
        values = np.where(rng.random(N_STEPS) < spike_rate, spikes, values)
        values[0, 2] = np.nan
        model.series = Series(values, starts, spike_rate, log_cauchy(values))
        model.odds = model.spike_odds = model.series.spike_odds
        hyper = slice_sampler.sweep(model, hyper, priors, rng, unwatched).hyper

        row = {
            "chains": len(model.weights) - mean_alpha * H_5,
            "on at first": model.states[:, 0].sum() - mean_alpha,
            "weights": (model.weights**2 - WEIGHT_VARIANCE).sum(),
            "baseline": model.baseline[0] ** 2 - WEIGHT_VARIANCE,
            "precision": 1 / variance(model)[0] - 1,
            "stays": model.states[:, 0] @ (model.states[:, 1] - hyper[1] / sum(hyper[1:])),
        }
        if given.alpha is None:
            row |= {"alpha": hyper[0] - 1 / 4, "gamma": hyper[1] - 10, "delta": hyper[2] - 1}
        if shape is not None:
            row["variances"] = (model.variances - 2)[model.states].sum()
        rows.append(list(row.values()))
    batches = np.reshape(rows, (25, -1, len(row))).mean(axis=1)
    return dict(zip(row, batches.mean(axis=0) / (batches.std(axis=0, ddof=1) / 5), strict=True))


FIXED = prior.FixedHyperparameters(1.5, 3.0, 2.0)  # 3.425 chains on average


@pytest.mark.parametrize(
    "model",
    [
        pytest.param({"given": FIXED}, id="published"),
        pytest.param({"given": prior.FixedHyperparameters()}, id="learned hyperparameters"),
        pytest.param({"given": FIXED, "robust": True, "positive": True}, id="robust and positive"),
        pytest.param({"given": FIXED, "shape": 1.0}, id="published ica"),
        pytest.param({"given": FIXED, "shape": 0.3, "robust": True}, id="heavy ica"),
    ],
)
def test_sweep_leaves_the_prior_invariant(model):
    found = deviations(3000, **model)
    assert max(map(abs, found.values())) < 3.7, found


def test_it_fails_without_the_slice_density(monkeypatch):
    monkeypatch.setattr(slice_sampler, "slice_density", lambda on_rate, active: 1.0)
    assert abs(deviations(1500, FIXED)["chains"]) > 6

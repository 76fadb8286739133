"""The most probable parameters of the count channels given a path, or several drawn ones."""

from typing import NamedTuple

import numpy as np
from scipy.special import digamma, gammaln

from sklearn_rational._typing import FloatArray
from sklearn_rational.factorial.emissions.model import Model
from sklearn_rational.factorial.inference.decoding import Path
from sklearn_rational.factorial.search.rates import fit_rates
from sklearn_rational.factorial.series import Priors, Readings

LEAST_RATE = 1e-4  # events a step
POISSON = 1e-6  # a dispersion that stands for none
DISPERSIONS = np.append(POISSON, np.geomspace(0.1, 30, 18))
N_ROUNDS, N_TURNS = 3, 8


class CountFit(NamedTuple):
    rates: FloatArray  # (groups + 1, channels), the weights and then the baseline
    certainty: FloatArray  # the posterior precision of each
    dispersion: FloatArray  # (channels,)
    mean: FloatArray  # (channels, steps)
    variance: FloatArray
    log_likelihood: float


def refit_to_draws(readings: Readings, model: Model, draws: list[Path], priors: Priors) -> Model:
    """A step of Monte Carlo EM for the count channels and the chains' rates.

    Events are sparse, so the best path misses the short and the quiet runs. Rates fitted to it
    would be too sharp, and would lose more of them at the next turn.
    """
    n, steps = readings.n_gaussian, np.arange(len(readings.starts))
    stacked = readings.take(np.tile(steps, len(draws)))
    path = Path._make(np.concatenate(field, axis=-1) for field in zip(*draws, strict=True))
    fit = fit_counts(stacked, model, path, priors.robust, len(draws))
    groups = fit_rates(model.groups, path.counts, stacked.starts, priors.given, False).groups
    # Whether runs are timed is a choice by evidence, to which further draws add nothing.
    one = fit_rates(groups, draws[0].counts, readings.starts, priors.given, priors.robust).groups
    weights = np.hstack([groups.weights[:, :n], fit.rates[:-1]])
    return model._replace(
        groups=groups._replace(weights=weights, duration=one.duration),
        baseline=np.append(model.baseline[:n], fit.rates[-1]),
        dispersion=np.append(np.zeros(n), fit.dispersion),
    )


def fit_counts(
    readings: Readings, model: Model, path: Path, robust: bool, n_draws: int = 1
) -> CountFit:
    """EM over which chain caused each burst of events, and BIC over the dispersion.

    The readings hold the series ``n_draws`` times, each with a path of its own.
    """
    n = readings.n_gaussian
    values, is_binary = readings.values[n:], readings.is_binary[n:]
    # Steps with the same joint state are pooled, and so are their equal counts.
    keys = np.random.default_rng(0).random(len(path.counts)) @ path.counts
    _, first, state = np.unique(keys, return_index=True, return_inverse=True)
    design = np.vstack([path.counts[:, first], np.ones(len(first))]).T
    is_seen = ~np.isnan(values) & (path.regime < len(model.background.noise))
    n_seen = np.array([np.bincount(state, row, len(first)) for row in is_seen]).T
    channel, step = np.nonzero(is_seen & (values > 0))
    pooled, times = np.unique(
        state[step] * len(values) + channel + 1j * values[channel, step], return_counts=True
    )
    cell, y = pooled.real.astype(int), pooled.imag
    channel = cell % len(values)

    def by_cell(terms: FloatArray) -> FloatArray:
        return np.bincount(cell, times * terms, n_seen.size).reshape(n_seen.shape).astype(float)

    def log_likelihood(mean: FloatArray, dispersion: FloatArray) -> FloatArray:
        shape, odds = (mean / dispersion).ravel()[cell], dispersion[channel]
        events = gammaln(y + shape) - gammaln(shape) - gammaln(y + 1) - y * np.log1p(1 / odds)
        events = np.where(
            is_binary[channel], np.log(np.expm1(mean.ravel()[cell].clip(max=50))), events
        )
        return (by_cell(events) - n_seen * mean * np.log1p(dispersion) / dispersion).sum(axis=0)

    exposure, dispersion = design.T @ n_seen + 1e-9, np.full(len(values), POISSON)
    rates = np.vstack([model.groups.weights[:, n:], model.baseline[n:]])
    rates = np.maximum(rates, 0.05 * by_cell(y).sum(axis=0) / exposure[-1] + LEAST_RATE)
    for round_ in range(N_ROUNDS):
        if round_ and robust and not is_binary.all():
            fits = np.array(
                [log_likelihood(design @ rates, 0 * dispersion + d) for d in DISPERSIONS]
            )
            fits[0] += np.where(is_binary, np.inf, n_draws * np.log(len(state) / n_draws) / 2)
            dispersion = DISPERSIONS[fits.argmax(axis=0)]
        for _ in range(N_TURNS):
            mean, odds = (design @ rates).ravel()[cell], dispersion[channel]
            pull = (digamma(y + mean / odds) - digamma(mean / odds)) / odds
            pull = np.where(is_binary[channel], -1 / np.expm1(-mean), pull)
            rates *= design.T @ by_cell(pull) / exposure * dispersion / np.log1p(dispersion)
            rates[-1] = np.maximum(rates[-1], 0.5 * n_draws / (exposure[-1] + 1))
    total = design @ rates
    mean = np.where(is_binary, -np.expm1(-total), total)
    variance = mean * np.where(is_binary, 1 - mean, 1 + dispersion)
    information = np.where(is_binary, (1 - mean) / mean, 1 / (mean * (1 + dispersion)))
    return CountFit(
        rates=rates,
        certainty=design.T**2 @ (n_seen * information) + 1,
        dispersion=np.where(dispersion > POISSON, dispersion, 0),
        mean=mean[state].T,
        variance=variance[state].T + LEAST_RATE,
        log_likelihood=float(log_likelihood(total, dispersion).sum()),
    )

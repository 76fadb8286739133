"""The most probable parameters of the additive model given a path, and what they cost."""

from typing import NamedTuple

import numpy as np

from sklearn_rational._typing import BoolArray, FloatArray
from sklearn_rational.factorial.emissions.model import Groups, Model
from sklearn_rational.factorial.inference.decoding import Path
from sklearn_rational.factorial.search.counts import fit_counts
from sklearn_rational.factorial.search.gaussian import Regression, log_spike_and_slab
from sklearn_rational.factorial.search.penalties import background_cost, surplus_cost
from sklearn_rational.factorial.search.rates import fit_rates, fit_regime_rates
from sklearn_rational.factorial.series import Priors, Readings

N_REGIMES = 4
UNUSED = 0.1  # the calmest regime gives way if it has fewer steps than this share of the next


class Refit(NamedTuple):
    model: Model
    path: Path  # without the groups that were never on
    log_occam: float  # log prior of the parameters, times the volume of their posterior
    log_joint: float  # log p(readings, path | parameters) + log_occam
    log_path: FloatArray  # (groups,), log p(each group's counts)
    evidence: FloatArray  # (groups,), the nats that would be lost with a weight of zero
    residual: FloatArray  # (channels, steps), readings less baseline and load; NaN at spikes
    errors: FloatArray  # (channels, steps), the standardised innovations
    level: FloatArray  # (Gaussian channels, steps), the smoothed background; 0 where none moves


def oriented(model: Model, path: Path, flipped: BoolArray) -> tuple[Model, Path]:
    """The same fit, with on and off exchanged in these groups."""
    groups, counts = model.groups, path.counts.copy()
    counts[flipped] = groups.copies[flipped, None] - counts[flipped]
    baseline = model.baseline + (flipped * groups.copies) @ groups.weights
    groups = groups._replace(
        weights=np.where(flipped[:, None], -groups.weights, groups.weights),
        on_rate=np.where(flipped, 1 - groups.stay_rate, groups.on_rate),
        stay_rate=np.where(flipped, 1 - groups.on_rate, groups.stay_rate),
        duration=groups.duration * ~flipped[:, None],
    )
    return model._replace(groups=groups, baseline=baseline), path._replace(counts=counts)


def _calmed(model: Model, path: Path) -> tuple[Model, Path]:
    """Where the calmest regime is all but unused, the others move down one place."""
    (_, drift, noise, *_), regime = model.background, path.regime
    if len(noise) == 1 or np.count_nonzero(regime == 0) >= UNUSED * np.count_nonzero(regime == 1):
        return model, path
    higher = np.minimum(np.arange(len(noise)) + 1, len(noise) - 1)
    background = model.background._replace(drift=drift[higher], noise=noise[higher])
    regime = regime - ((regime > 0) & (regime < len(noise)))
    return model._replace(background=background), path._replace(regime=regime)


def _tidy(model: Model, path: Path, priors: Priors) -> tuple[Model, Path]:
    """Drop the groups that never switch. Where nothing else tells on from off, on is the rarer."""
    groups, n = model.groups, model.n_gaussian
    least, most = path.counts.min(axis=1), path.counts.max(axis=1)
    if (least == most).any():
        kept = np.flatnonzero(least < most)
        baseline = model.baseline + (least * (least == most)) @ groups.weights
        model = model._replace(groups=groups.take(kept), baseline=baseline)
        groups, path = model.groups, path._replace(counts=path.counts[kept])
    if priors.positive or n < len(model.baseline):
        return model, path
    is_noisy = groups.chain_noise * (groups.weights**2 @ (1 / model.background.noise[0])) > 1
    flipped = (path.counts.mean(axis=1) > groups.copies / 2) & ~is_noisy
    return oriented(model, path, flipped) if flipped.any() else (model, path)


def refit(readings: Readings, model: Model, path: Path, priors: Priors, rethink: bool) -> Refit:
    """Improve every parameter. To ``rethink`` is to choose each background's memory afresh."""
    model, path = _tidy(*_calmed(model, path), priors)
    n, starts, n_regimes = model.n_gaussian, readings.starts, len(model.background.noise)
    regression = Regression(readings, model, path, priors)
    if rethink and priors.robust and n:
        regression.choose_memory()
        if model.background.lag.any():
            regression.choose_lags()
    log_weights, distances = regression.fit_weights()
    residual, fit = regression.fit_variances()
    background = regression.background
    groups, baseline, level = regression.groups, regression.baseline, fit.level
    for d in np.flatnonzero(background.memory.sum(axis=0) > 1 - 1e-9):  # no mean to revert to
        shift = np.median(level[d])
        baseline[d], level[d], residual[d] = (
            baseline[d] + shift,
            level[d] - shift,
            residual[d] - shift,
        )
        background.spread[d] = np.mean(level[d] ** 2)
    is_seen = ~np.isnan(residual)
    log_likelihood = fit.log_likelihood.sum()
    log_likelihood -= is_seen.sum(axis=1) @ (np.log(2 * np.pi) / 2 + np.log(model.rotation.unit))
    log_likelihood += readings.log_spike[path.regime == n_regimes].sum()
    log_occam = log_weights.sum() - regression.cost(background).sum()
    level *= background.moves[:, None]
    log_occam -= background_cost(regression, level, path.counts)
    log_occam -= np.count_nonzero(model.rotation.mirrors) * np.log(len(starts)) / 2
    errors = fit.innovation / np.sqrt(fit.variance)

    if n < len(readings.values):
        rates, certainty, dispersion, mean, variance, log_counts = fit_counts(
            readings, model, path, priors.robust
        )
        model = model._replace(dispersion=np.append(np.zeros(n), dispersion))
        log_occam -= np.count_nonzero(dispersion) * np.log(len(starts)) / 2
        groups = groups._replace(weights=np.hstack([groups.weights, rates[:-1]]))
        baseline, log_likelihood = np.append(baseline, rates[-1]), log_likelihood + log_counts
        log_occam += log_spike_and_slab(rates, certainty, 1 + rates.max(axis=0) ** 2).sum()
        distances = np.hstack([distances, (rates**2 * certainty)[:-1]])
        residual = np.vstack([residual, readings.values[n:] - mean])
        errors = np.vstack([errors, np.nan_to_num(residual[n:]) / np.sqrt(variance)])

    groups, log_rates, log_path = fit_rates(
        groups, path.counts, starts, priors.given, priors.robust
    )
    regime_rates, log_regimes, blur = model.regime_rates, 0.0, 0.0
    if priors.robust:
        regime_rates, log_regime_rates, log_regimes = fit_regime_rates(path.regime, n_regimes + 1)
        n_switches = np.count_nonzero(regression.switches.any(axis=0))
        n_blurred = len(regression.blurred)
        blur = (n_blurred + 0.1) / (n_switches + 2) * (0 < n == len(baseline))
        log_regimes += n_blurred * np.log(blur or 1) + (n_switches - n_blurred) * np.log1p(-blur)
        log_occam += log_regime_rates
    log_occam += log_rates - surplus_cost(groups, path.counts)
    model = model._replace(
        groups=groups,
        baseline=baseline,
        background=background,
        regime_rates=regime_rates,
        blur=blur,
    )
    log_joint = log_likelihood + log_path.sum() + log_regimes + log_occam
    evidence = distances.sum(axis=1) / 2
    return Refit(model, path, log_occam, log_joint, log_path, evidence, residual, errors, level)


def new_groups(weights: FloatArray, share: float = 0.1, n_runs: float = 0.005) -> Groups:
    """Single chains with sharp sizes, on for this share of the steps in so many runs a step."""
    ones = np.ones(len(weights))
    on_rate, end_rate = np.clip([n_runs / (1 - share), n_runs / share], 1e-9, 0.9)
    return Groups(
        weights, ones.astype(int), on_rate * ones, (1 - end_rate) * ones,
        np.zeros((len(weights), 2)), 0 * ones, 0 * ones, ones.astype(int), np.ones((len(ones), 3)),
    )  # fmt: skip

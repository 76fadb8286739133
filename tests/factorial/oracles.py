"""Slow and obvious versions of what the kernels compute."""

from itertools import product

import numpy as np
from scipy import stats
from scipy.optimize import linear_sum_assignment

from sklearn_rational.factorial.series import SPIKE_SCALE, Series, log_cauchy


def as_series(values):
    """One series, from (channels, steps)."""
    return Series(values, np.arange(values.shape[1]) == 0, 0.0, log_cauchy(values))


def agreement(truth, found):
    """The mean correlation of matched chains; a missed or surplus chain counts as zero."""
    n = truth.shape[1]
    correlation = np.corrcoef(truth.T, np.asarray(found).T)[:n, n:]
    correlation = np.where(truth.mean(axis=0)[:, None] < 0.45, correlation, np.abs(correlation))
    return correlation[linear_sum_assignment(-correlation)].sum() / max(correlation.shape)


def step_density(values, state, parameters, spike_rate):
    """p(one step's values | the chains' states) under the additive likelihood."""
    seen, noise = ~np.isnan(values), parameters.noise
    if not seen.any():
        return 1.0
    load = np.asarray(state, float) @ parameters.weights
    scale = np.sqrt(noise.variance + noise.load_noise * load**2)
    errors = stats.norm() if noise.dof > 1e6 else stats.t(noise.dof)
    ordinary = (errors.pdf((values - parameters.baseline - load) / scale) / scale)[seen].prod()
    spike = stats.multivariate_t(shape=SPIKE_SCALE**2 * np.eye(seen.sum()), df=1).pdf(values[seen])
    return (1 - spike_rate) * ordinary + spike_rate * spike


def enumerate_paths(series, parameters, n_steps=None):
    """Every joint path, as (paths, chains, steps), and its probability together with the series."""
    a, b = parameters.on_rate, parameters.stay_rate
    values = series.values.T[:n_steps]
    states = np.array(list(product([0, 1], repeat=len(a))))
    density = np.array(
        [[step_density(v, s, parameters, series.spike_rate) for s in states] for v in values]
    )
    codes = np.array(list(product(range(len(states)), repeat=len(values))))
    paths, joint = states[codes], density[np.arange(len(values)), codes].prod(axis=1)
    for t in range(len(values)):
        p_on = a / (1 - b + a) if series.starts[t] else np.where(paths[:, t - 1], b, a)
        joint *= np.where(paths[:, t], p_on, 1 - p_on).prod(axis=1)
    return paths.swapaxes(1, 2), joint


def dense_filter(densities, parameters):
    """On-probabilities and log likelihood by the full transition matrix, from (steps, states)."""
    a, b = parameters.on_rate, parameters.stay_rate
    states = np.array(list(product([0, 1], repeat=len(a))))
    p_on, share = np.where(states, b, a)[:, None], a / (1 - b + a)
    matrix = np.where(states, p_on, 1 - p_on).prod(axis=2)
    predicted, on, total = np.where(states, share, 1 - share).prod(axis=1), [], 0
    for density in densities:
        joint = predicted * density
        total += np.log(joint.sum())
        on.append(joint @ states / joint.sum())
        predicted = joint @ matrix / joint.sum()
    return np.transpose(on), total

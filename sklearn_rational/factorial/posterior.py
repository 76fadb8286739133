"""The slice sampler on a series: the published procedure, and draws around a fitted model."""

from functools import partial

import numpy as np

from sklearn_rational._running import require_memory
from sklearn_rational._typing import BoolArray, IntArray
from sklearn_rational.factorial import prior
from sklearn_rational.factorial.emissions.additive import Additive, Disturbances
from sklearn_rational.factorial.emissions.base import ChainState
from sklearn_rational.factorial.emissions.channels import Channels
from sklearn_rational.factorial.emissions.ica import ICA
from sklearn_rational.factorial.emissions.model import Model
from sklearn_rational.factorial.emissions.sources import SourceModel
from sklearn_rational.factorial.inference import decoding
from sklearn_rational.factorial.inference.conditional import Conditional
from sklearn_rational.factorial.inference.sampling import (
    TRACES,
    named_draws,
    named_traces,
    run_sampler,
    warn_if_runs_disagree,
)
from sklearn_rational.factorial.search import fitting, ica
from sklearn_rational.factorial.search.refit import new_groups
from sklearn_rational.factorial.search.starts import bare_model
from sklearn_rational.factorial.series import Priors, Readings
from sklearn_rational.factorial.tasks import Tasks

SHORTEST_WARM_UP = 10
SPARE_COLUMNS = 4  # that the memory check allows for chains born in a run

Arrays = dict[str, np.ndarray]


def fit_from_prior(
    readings: Readings,
    priors: Priors,
    is_ica: bool,
    n_chains: int | None,
    n_sweeps: int,
    tasks: Tasks,
) -> tuple[list[fitting.Found], Arrays]:
    """The published procedure: where each run ended, and the traces."""
    start: ChainState
    n_channels, n_steps = readings.values.shape
    none, ones = np.empty((0, n_steps), bool), np.ones(readings.n_gaussian)
    if is_ica:
        start = ICA(readings, none, ica.no_sources(priors))
    else:
        white, baseline = (
            Disturbances.white(len(ones), n_steps),
            np.maximum(priors.least_baseline, 0),
        )
        baseline[len(ones) :] = 1
        start = Additive(readings, none, np.empty((0, n_channels)), baseline, white, ones)
    task = partial(run_sampler, start, priors, n_sweeps, from_prior=True, n_chains=n_chains)
    runs = tasks.run("Sampling", task)
    traces = named_traces([run.traces for run in runs])
    warn_if_runs_disagree(traces, n_sweeps // 2, 'Raise n_sweeps, or use init="search".')
    return [_found(run.state, priors) for run in runs], traces


def trace_sampler(
    readings: Readings,
    found: fitting.Found,
    priors: Priors,
    n_chains: int | None,
    n_sweeps: int,
    tasks: Tasks,
) -> Arrays:
    """The traces of runs that start at a fitted model."""
    if not len(readings.values):
        return named_traces([np.zeros((len(TRACES), n_sweeps))] * tasks.n_runs)
    start = _start(readings, priors, *(found.decoded or (found.model, None)))
    task = partial(run_sampler, *start, n_sweeps, n_chains=n_chains)
    return named_traces([run.traces for run in tasks.run("Sampling", task)])


def draw_posterior(
    readings: Readings,
    model: Model | SourceModel,
    channels: Channels,
    priors: Priors,
    n_chains: int | None,
    n_draws: int,
    tasks: Tasks,
) -> Arrays:
    """What ``sample_posterior`` returns."""
    start, rotated = _start(readings, priors, model)
    n_fitted, n_steps = start.states.shape
    n_bytes = (n_fitted + SPARE_COLUMNS) * (2 * n_steps + 32 * len(channels.scale)) + 1000
    require_memory(tasks.n_runs * n_draws * n_bytes, f"{n_draws=}")
    n_sweeps = n_draws + max(SHORTEST_WARM_UP, n_draws // 2)
    task = partial(run_sampler, start, rotated, n_sweeps, n_chains=n_chains, n_draws=n_draws)
    runs = tasks.run("Sampling", task)
    draws = named_draws(runs, n_fitted) | named_traces([run.traces[:, -n_draws:] for run in runs])
    warn_if_runs_disagree(draws, 0, "Raise n_draws.")
    for name in ("weights", "baseline"):
        plain = model.rotation.undo(draws[name].T).T if isinstance(model, Model) else draws[name]
        draws[name] = channels.restore(plain)
    draws["total_log_likelihood"] = draws.pop("log_likelihood")  # ArviZ keeps that name for itself
    draws["baseline"] += channels.centre
    if priors.positive:  # the sampler knows no bounds in channels that share noise
        draws["weights"] = draws["weights"].clip(0)
    return draws


def _start(
    readings: Readings,
    priors: Priors,
    model: Model | SourceModel,
    path: decoding.Path | None = None,
) -> tuple[ChainState, Priors]:
    """The sampler's state on the model's best path, and the priors in its rotated channels.

    The path fixes each step's variances, which steps are spikes, and what a ramp, a lag or a
    blurred reading hides of a switch.
    """
    if isinstance(model, SourceModel):
        return ICA.decoded(readings, model), priors
    path = path or decoding.best_path(readings, model, decoding.QUICK)[0]
    background, n = model.background, model.n_gaussian
    given = Conditional(readings, model, path)
    n_on = np.ceil(path.counts).astype(np.int8)
    sharp = given.residual() + given.baseline[:, None] + given.groups.weights.T @ n_on
    counts = np.where(path.regime < len(background.noise), readings.values[n:], np.nan)
    noise, drift = given.variances(background)
    noise[~background.moves] += drift[~background.moves]
    drift[~background.moves] = 0
    level = background.noise[0]
    noise = np.where(
        noise > 0, noise / level[:, None], 1
    )  # a spike has no reading, and no variance
    state = Additive(
        readings._replace(values=np.vstack([sharp, counts])),
        _in_turn(n_on, model.groups.copies),
        model.groups.untied().weights,
        model.baseline,
        Disturbances(noise, drift, background.memory, background.spread),
        level,
        model.dispersion,
    )
    if len(model.rotation.mirrors):  # bounds on the channels are none on their mixtures
        variance = priors.weight_variance.copy()
        variance[:n] /= model.rotation.unit**2
        free = np.full(len(variance), -np.inf)
        priors = priors._replace(
            weight_variance=variance, least_weight=-np.inf, least_baseline=free
        )
    return state, priors


def _in_turn(counts: np.ndarray, copies: IntArray) -> BoolArray:
    """Chains for each group's counts. Tied ones take turns, so that all have the same rates."""
    n_ended = np.cumsum(np.maximum(-np.diff(counts, prepend=0), 0), axis=1)
    owner = np.repeat(np.arange(len(copies)), copies)
    place = (np.arange(len(owner))[:, None] - n_ended[owner]) % copies[owner, None]
    return place < counts[owner]


def _found(state: ChainState, priors: Priors) -> fitting.Found:
    """The model at the end of a run from the prior, with its score."""
    if isinstance(state, ICA):
        return ica.found_sources(state, priors)
    assert isinstance(state, Additive)
    readings, groups = state.series, new_groups(state.weights)
    on_rate, stay_rate = prior.mean_rates(state.states, readings.starts, priors.given)
    model = bare_model(readings, priors._replace(robust=False), state.noise_level, walks=False)
    groups = groups._replace(on_rate=on_rate, stay_rate=stay_rate)
    model = fitting.in_order(model._replace(groups=groups, baseline=state.baseline))
    score = decoding.best_path(readings, model, decoding.QUICK)[1] - ica.chain_penalty(state)
    return fitting.Found(model, score, True, {})

"""Runs of the slice sampler: how they start, what they record, and whether they agree."""

import warnings
from typing import NamedTuple

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from sklearn_rational._typing import BoolArray, FloatArray, IntArray
from sklearn_rational.factorial import prior
from sklearn_rational.factorial.emissions.base import ChainState
from sklearn_rational.factorial.inference.slice_sampler import sweep
from sklearn_rational.factorial.series import Priors, Tick

TRACES = ("n_chains", "log_likelihood", "alpha", "gamma", "delta")
FEWEST_AT_START = 8
LARGEST_R_HAT = 1.2
FEWEST_TO_COMPARE = 10  # draws of each run


class Draw(NamedTuple):
    """The chains after one sweep."""

    labels: IntArray  # each chain's place at the start of the run, or -1 if it was born later
    states: BoolArray
    weights: FloatArray
    baseline: FloatArray
    on_rate: FloatArray
    stay_rate: FloatArray


class Run(NamedTuple):
    traces: FloatArray  # (TRACES, sweeps)
    state: ChainState  # after the last sweep
    draws: list[Draw]


def run_sampler(
    start: ChainState,
    priors: Priors,
    n_sweeps: int,
    rng: np.random.Generator,
    tick: Tick,
    *,
    from_prior: bool = False,
    n_chains: int | None = None,
    n_draws: int = 0,
) -> Run:
    """Sweep a copy of ``start``, and keep the last ``n_draws`` states.

    With ``n_chains`` the posterior is that given the number of chains.
    """
    state = start.copy()
    if from_prior:
        _add_surplus(state, priors, n_chains, rng)
    labels = np.flatnonzero(state.states.any(axis=1))
    state.keep_chains(labels)
    hyper = priors.given.typical(*state.states.shape)
    traces, draws = np.empty((len(TRACES), n_sweeps)), []
    for i in range(n_sweeps):
        tick()
        hyper, *rates, survived, log_likelihood = sweep(
            state, hyper, priors, rng, tick, hold_count=n_chains is not None
        )
        labels = np.append(labels[survived], np.full(len(state.weights) - survived.sum(), -1))
        traces[:, i] = len(labels), log_likelihood, *hyper
        if i >= n_sweeps - n_draws:
            draws.append(Draw(labels, state.states.copy(), state.weights, state.baseline, *rates))
    return Run(traces, state, draws)


def _add_surplus(
    state: ChainState, priors: Priors, n_chains: int | None, rng: np.random.Generator
) -> None:
    """Start with chains to spare, with weights from the prior.

    The sampler readily empties a needless chain. A new one, though, has an on rate near 1 / steps
    and random weights, so a run that starts with too few chains stays there.
    """
    n_steps = state.states.shape[1]
    expected = round((priors.given.alpha or 0) * prior.harmonic(n_steps))
    n_chains = n_chains or max(FEWEST_AT_START, expected)
    state.add_chains(state.draw_weights(n_chains, priors, rng))
    on_rate, stay_rate = np.outer(state.START_RATES, np.ones(n_chains))
    first = rng.integers(min(n_steps, round(1 / on_rate[0])), size=n_chains)
    for m, path in enumerate(prior.draw_paths(on_rate, stay_rate, first, n_steps, rng)):
        state.set_chain(m, path)


def named_traces(traces: list[FloatArray]) -> dict[str, np.ndarray]:
    """Each of the ``TRACES`` as (runs, sweeps)."""
    named: dict[str, np.ndarray] = dict(zip(TRACES, np.swapaxes(traces, 0, 1), strict=True))
    return named | {"n_chains": named["n_chains"].astype(int)}


def named_draws(runs: list[Run], n_fitted: int) -> dict[str, np.ndarray]:
    """Arrays of shape (runs, draws, ...), in which a chain keeps its column while it lives.

    Chains born in a run come after the ``n_fitted`` first columns, and all else is zero.
    """
    first, shape = runs[0].draws[0], (len(runs), len(runs[0].draws))
    draws = [draw for run in runs for draw in run.draws]
    width = max(1, n_fitted + max(int((draw.labels < 0).sum()) for draw in draws))
    states = np.zeros((len(draws), first.states.shape[1], width), np.int8)
    weights = np.zeros((len(draws), width, len(first.baseline)))
    on_rate, stay_rate = np.zeros((2, len(draws), width))
    for i, draw in enumerate(draws):
        columns = np.where(draw.labels < 0, n_fitted - 1 + np.cumsum(draw.labels < 0), draw.labels)
        states[i][:, columns], weights[i, columns] = draw.states.T, draw.weights
        on_rate[i, columns], stay_rate[i, columns] = draw.on_rate, draw.stay_rate
    baseline = np.array([draw.baseline for draw in draws])
    flat: dict[str, np.ndarray] = {"states": states, "weights": weights, "baseline": baseline}
    flat |= {"on_rate": on_rate, "stay_rate": stay_rate}
    return {name: array.reshape(*shape, *array.shape[1:]) for name, array in flat.items()}


def warn_if_runs_disagree(traces: dict[str, np.ndarray], first: int, advice: str) -> None:
    """Compare the runs' draws from ``first`` on, by R-hat (Gelman and Rubin 1992)."""
    counts, fits = (traces[name][:, first:] for name in TRACES[:2])
    if len(counts) < 2 or counts.shape[1] < FEWEST_TO_COMPARE:
        return
    # Runs that differ only by a chain that comes and goes do not disagree.
    for draws, slack in ((counts, 0.5), (fits, 0.0)):
        within, between = draws.var(axis=1).mean(), draws.mean(axis=1).var(ddof=1)
        if within + between > LARGEST_R_HAT**2 * (within + slack**2):
            warnings.warn(
                f"The sampler's runs disagree: they average {counts.mean(axis=1).round(1)} chains "
                f"and log likelihoods of {fits.mean(axis=1).round()}, so they have not converged. "
                + advice,
                ConvergenceWarning,
                stacklevel=5,
            )
            return

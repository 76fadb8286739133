"""The exact sampler of Van Gael, Teh and Ghahramani (2008), for either likelihood.

Of the infinitely many chains, only those with an on rate above a random slice can change in a
sweep, and they are finitely many. The slice is uniform below a*, the smallest on rate of an active
chain, so its density 1/a* enters whenever a chain turns empty or active.
"""

from typing import NamedTuple

import numpy as np

from sklearn_rational._typing import BoolArray, FloatArray
from sklearn_rational.factorial import prior
from sklearn_rational.factorial.emissions.base import ChainState
from sklearn_rational.factorial.inference.recursions import transition_matrices
from sklearn_rational.factorial.series import Priors, Tick


class Sweep(NamedTuple):
    """What a sweep drew besides the state."""

    hyper: prior.Hyperparameters
    on_rate: FloatArray  # (chains,)
    stay_rate: FloatArray  # (chains,)
    survived: BoolArray  # for each chain before the sweep; the new ones come after these
    log_likelihood: float


def slice_density(on_rate: FloatArray, active: BoolArray) -> float:
    """1 / a*."""
    return 1 / on_rate[active].min(initial=1.0)


def empty_on_rates(
    alpha: float, level: float, n_steps: int, rng: np.random.Generator
) -> FloatArray:
    """The on rates above ``level`` of the chains that are never on.

    They are the sticks, from 1 downwards, that survive with probability (1 - a)^T. Such thinning
    draws exactly from the paper's density a^(alpha-1) (1-a)^T exp(alpha Σ (1-a)^t / t).
    """
    sticks = prior.break_sticks(alpha, level, rng)
    return sticks[rng.random(len(sticks)) < (1 - sticks) ** n_steps]


def sweep(
    state: ChainState,
    hyper: prior.Hyperparameters,
    priors: Priors,
    rng: np.random.Generator,
    tick: Tick,
    hold_count: bool = False,
) -> Sweep:
    """Update ``state``, which holds only active chains, given their number if ``hold_count``."""
    counts, (n_before, n_steps) = state.counts(), state.states.shape
    alpha, gamma, delta = hyper = prior.draw_hyperparameters(
        counts, n_steps, hyper, priors.given, rng
    )
    on_rate = rng.beta(counts.off_on, counts.off_off + 1)
    stay_rate = rng.beta(gamma + counts.on_on, delta + counts.on_off)

    level = (1 - rng.random()) * on_rate.min(initial=1.0)
    empty = np.empty(0) if hold_count else empty_on_rates(alpha, level, n_steps, rng)
    state.add_chains(state.draw_weights(len(empty), priors, rng))
    active = np.arange(len(state.weights)) < n_before
    on_rate = np.append(on_rate, empty)
    stay_rate = np.append(stay_rate, rng.beta(gamma, delta, len(empty)))

    for m in rng.permutation(len(active)):  # the order must not depend on which chains are active
        tick()
        path = state.propose_chain(m, transition_matrices(on_rate[[m]], stay_rate[[m]]), rng)
        # The proposal is exact but for the slice's density, which a Metropolis step puts right.
        proposed = active.copy()
        proposed[m] = path.any()
        is_taken = rng.random() * slice_density(on_rate, active) < slice_density(on_rate, proposed)
        if is_taken and (proposed[m] or not hold_count):
            state.set_chain(m, path)
            active = proposed
    state.keep_chains(active)
    log_likelihood = state.draw_parameters(priors, rng)
    return Sweep(hyper, on_rate[active], stay_rate[active], active[:n_before], log_likelihood)

"""The exact sampler of Van Gael, Teh and Ghahramani (2008), for either likelihood.

Of the infinitely many chains, only those with an on rate above a random slice can change in a
sweep, and they are finitely many. The slice is uniform below a*, the smallest on rate of an active
chain, so its density 1/a* enters whenever a chain turns empty or active.
"""

import numpy as np

from sklearn_rational._typing import BoolArray, FloatArray
from sklearn_rational.factorial import prior
from sklearn_rational.factorial.chains import Chains
from sklearn_rational.factorial.inference.recursions import transition_matrices
from sklearn_rational.factorial.series import Priors, Tick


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
    model: Chains,
    hyper: prior.Hyperparameters,
    priors: Priors,
    rng: np.random.Generator,
    tick: Tick,
) -> tuple[prior.Hyperparameters, float]:
    """Update ``model``, which holds only active chains; return the hyperparameters and its fit."""
    counts, n_steps = model.counts(), len(model.odds)
    alpha, gamma, delta = hyper = prior.draw_hyperparameters(
        counts, n_steps, hyper, priors.given, rng
    )
    on_rate = rng.beta(counts.off_on, counts.off_off + 1)
    stay_rate = rng.beta(gamma + counts.on_on, delta + counts.on_off)

    level = (1 - rng.random()) * on_rate.min(initial=1.0)
    empty = empty_on_rates(alpha, level, n_steps, rng)
    model.add_chains(priors.draw_weights(len(empty), rng))
    active = np.arange(len(model.weights)) < len(on_rate)
    on_rate = np.append(on_rate, empty)
    stay_rate = np.append(stay_rate, rng.beta(gamma, delta, len(empty)))

    for m in rng.permutation(len(active)):  # the order must not depend on which chains are active
        tick()
        path = model.propose_chain(m, transition_matrices(on_rate[[m]], stay_rate[[m]]), rng)
        # The proposal is exact but for the slice's density, which a Metropolis step puts right.
        proposed = active.copy()
        proposed[m] = path.any()
        if rng.random() * slice_density(on_rate, active) < slice_density(on_rate, proposed):
            model.set_chain(m, path)
            active = proposed
    model.keep_chains(active)
    return hyper, model.draw_parameters(priors, rng)

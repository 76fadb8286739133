"""The Markov Indian buffet process: a prior over any number of binary Markov chains.

Chain m switches on with probability ``a_m`` and stays on with probability ``b_m``, and is off
before the first step. With M chains, ``a_m ~ Beta(alpha / M, 1)`` and ``b_m ~ Beta(gamma,
delta)``. As M grows without bound, the number of chains that are ever on in T steps becomes
Poisson with mean ``alpha (1 + 1/2 + ... + 1/T)``. From Van Gael, Teh and Ghahramani (2008).
"""

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import gammaln

from sklearn_rational._running import draw_seed, require_memory
from sklearn_rational._typing import BoolArray, FloatArray, IntArray, Seed
from sklearn_rational.factorial import prior
from sklearn_rational.factorial.validation import check_choice, check_positive

__all__ = ["log_probability", "sample", "stationary_share", "stay_probability"]

_MISSED = 1e-12  # the expected number of active chains among the sticks that are never broken off


def sample(
    n_steps: int,
    alpha: float,
    gamma: float,
    delta: float,
    *,
    method: str = "buffet",
    n_chains: int | None = None,
    return_rates: bool = False,
    random_state: Seed = None,
) -> IntArray | tuple[IntArray, FloatArray, FloatArray]:
    """Draw the chains that are ever on.

    Parameters
    ----------
    n_steps : int
        The number of time steps.
    alpha, gamma, delta : float
        The parameters of the process.
    method : {"buffet", "sticks"}, default="buffet"
        The construction of the infinite model; both give the same distribution. "buffet" orders
        the chains by their first on step, and "sticks" by falling on rate.
    n_chains : int, default=None
        Draw from the finite model with this many chains instead.
    return_rates : bool, default=False
        Also return the rates that were drawn for the chains.
    random_state : int, RandomState instance or None, default=None
        Pass an int for the same result on every call.

    Returns
    -------
    states : ndarray of shape (n_steps, n_active_chains)
        Zeros and ones. Chains that are never on are left out, in the finite model too.
    on_rate, stay_rate : ndarray of shape (n_active_chains,)
        Each chain's ``a`` and ``b``, only with ``return_rates=True``.

    Examples
    --------
    >>> from sklearn_rational import mibp
    >>> states = mibp.sample(100, alpha=2, gamma=10, delta=1, random_state=0)
    >>> len(states), bool(states.any(axis=0).all())
    (100, True)
    """
    n_steps = check_positive("n_steps", n_steps, whole=True)
    hyper = _check_hyperparameters(alpha, gamma, delta)
    check_choice("method", method, "buffet", "sticks")
    check_choice("return_rates", return_rates, False, True)
    rng = np.random.default_rng(draw_seed(random_state))
    if n_chains is not None:
        n_chains = check_positive("n_chains", n_chains, whole=True)
        require_memory(n_chains * (100 + 10.0 * n_steps), f"{n_chains=} with {n_steps=}")
        on_rate = rng.beta(alpha / n_chains, 1, n_chains)
    else:
        require_memory(
            (2 + alpha * np.log(n_steps / _MISSED)) * 10 * n_steps, f"{alpha=} with {n_steps=}"
        )
        on_rate = None
        if method == "sticks":
            on_rate = prior.break_sticks(alpha, _MISSED / (1 + alpha * n_steps), rng)
    if on_rate is None:
        chains, on_rate, stay_rate = prior.draw_buffet(n_steps, hyper, rng)
    else:
        stay_rate = rng.beta(gamma, delta, len(on_rate))
        chains = prior.draw_chains(on_rate, stay_rate, n_steps, rng)
    active = chains.any(axis=1)
    states = chains[active].T.astype(int)
    return (states, on_rate[active], stay_rate[active]) if return_rates else states


def log_probability(
    states: ArrayLike, alpha: float, gamma: float, delta: float, *, n_chains: int | None = None
) -> float:
    """Return the log probability of a set of chains, with their rates integrated out.

    It is the probability of all matrices that equal ``states`` up to the order of the columns and
    columns that are never on. The finite model's value therefore tends to the infinite one's.

    Parameters
    ----------
    states : array-like of shape (n_steps, n_active_chains)
        Zeros and ones.
    alpha, gamma, delta : float
        The parameters of the process.
    n_chains : int, default=None
        Use the finite model with this many chains.

    Returns
    -------
    log_probability : float

    Examples
    --------
    >>> from sklearn_rational import mibp
    >>> round(mibp.log_probability([[1], [1], [0]], alpha=1, gamma=10, delta=1), 3)
    -4.414
    """
    hyper = _check_hyperparameters(alpha, gamma, delta)
    chains = _check_states(states)
    chains = chains[chains.any(axis=1)]
    n_active, n_steps = chains.shape
    counts = prior.count_transitions(chains, np.arange(n_steps) == 0)
    repeats = float(gammaln(1 + np.unique(chains, axis=0, return_counts=True)[1]).sum())
    if n_chains is None:
        return prior.log_infinite(counts, n_steps, hyper) - repeats
    if check_positive("n_chains", n_chains, whole=True) < n_active:
        raise ValueError(
            f"n_chains={n_chains} is less than the {n_active} active chains in states."
        )
    return prior.log_finite(counts, n_steps, n_chains, hyper) - repeats


def stay_probability(states: ArrayLike, gamma: float, delta: float) -> FloatArray:
    """Return the probability that each chain, once on, is still on at the next step.

    It is the posterior mean of the chain's stay rate, ``(c11 + gamma) / (c11 + c10 + gamma +
    delta)``, where c11 and c10 count its steps from on to on and to off. How often the chain
    switches on does not enter, nor does alpha.

    Parameters
    ----------
    states : array-like of shape (n_steps, n_chains)
        Zeros and ones.
    gamma, delta : float
        The parameters of the stay rate's prior.

    Returns
    -------
    probability : ndarray of shape (n_chains,)

    Examples
    --------
    >>> from sklearn_rational import mibp
    >>> mibp.stay_probability([[1, 0], [0, 0], [1, 0], [0, 1]], gamma=9, delta=1).tolist()
    [0.75, 0.9]
    """
    chains = _check_states(states)
    counts = prior.count_transitions(chains, np.arange(chains.shape[1]) == 0)
    return prior.stay_probability(
        counts, check_positive("gamma", gamma), check_positive("delta", delta)
    )


def stationary_share(on_rate: ArrayLike, stay_rate: ArrayLike) -> FloatArray:
    """Return the share of the steps for which a chain is on in the long run, ``a / (1 - b + a)``.

    Parameters
    ----------
    on_rate, stay_rate : float or array-like of shape (n_chains,)
        The probability ``a`` of being on after an off step, and ``b`` after an on step.

    Returns
    -------
    share : float or ndarray of shape (n_chains,)
        Zero where ``a`` is zero, since every chain starts off.

    Examples
    --------
    >>> from sklearn_rational import mibp
    >>> mibp.stationary_share([0.025, 0.5], 0.9).round(2).tolist()
    [0.2, 0.83]
    """
    a, b = np.asarray(on_rate, float), np.asarray(stay_rate, float)
    for name, rate in (("on_rate", a), ("stay_rate", b)):
        if not ((rate >= 0) & (rate <= 1)).all():
            raise ValueError(f"{name} must hold probabilities, got {rate}.")
    return prior.stationary_share(a, np.where(a > 0, b, 0))


def _check_states(states: ArrayLike) -> BoolArray:
    """The chains, as (chains, steps)."""
    matrix = np.asarray(states)
    if matrix.ndim != 2 or not len(matrix) or not np.isin(matrix, (0, 1)).all():
        raise ValueError("states must hold zeros and ones in shape (n_steps, n_chains).")
    return matrix.T.astype(bool)


def _check_hyperparameters(alpha: float, gamma: float, delta: float) -> prior.Hyperparameters:
    return prior.Hyperparameters(
        *map(check_positive, prior.Hyperparameters._fields, (alpha, gamma, delta))
    )

"""Series whose true on/off sources are known."""

import numpy as np
from numpy.typing import ArrayLike

from sklearn_rational._running import draw_seed
from sklearn_rational._typing import BoolArray, FloatArray, Seed
from sklearn_rational.factorial.emissions.sources import draw_variances
from sklearn_rational.factorial.prior import draw_chains
from sklearn_rational.factorial.validation import check_positive


def make_on_off_sources(
    n_steps: int = 2000,
    n_channels: int = 10,
    n_chains: int = 5,
    *,
    weights: ArrayLike | None = None,
    baseline: ArrayLike | None = None,
    on_rate: ArrayLike | None = None,
    stay_rate: ArrayLike | None = None,
    noise: float = 0.5,
    random_state: Seed = None,
) -> tuple[FloatArray, FloatArray]:
    """Generate a series in which each source adds a fixed amount to each channel while it is on.

    Parameters
    ----------
    n_steps, n_channels, n_chains : int, default=2000, 10 and 5
        The size of the problem.
    weights : array-like of shape (n_chains, n_channels), default=None
        What each source adds; it overrides ``n_channels`` and ``n_chains``. None draws standard
        normal weights.
    baseline : float or array-like of shape (n_channels,), default=None
        The level with all sources off. None draws a standard normal one.
    on_rate, stay_rate : float or array-like of shape (n_chains,), default=None
        The probability of being on after an off step, and after an on step. None draws them from
        0.005 to 0.03 and from 0.9 to 0.98.
    noise : float, default=0.5
        The standard deviation of the Gaussian noise.
    random_state : int, RandomState instance or None, default=None
        Pass an int for the same result on every call.

    Returns
    -------
    X : ndarray of shape (n_steps, n_channels)
    states : ndarray of shape (n_steps, n_chains)
        One where a source is on.

    Examples
    --------
    >>> from sklearn_rational.datasets import make_on_off_sources
    >>> X, states = make_on_off_sources(500, weights=[[150], [2000]], baseline=60, noise=5)
    >>> X.shape, states.shape
    ((500, 1), (500, 2))
    """
    _check_sizes(n_steps=n_steps, n_channels=n_channels, n_chains=n_chains)
    rng = np.random.default_rng(draw_seed(random_state))
    matrix = (
        rng.normal(size=(n_chains, n_channels)) if weights is None else np.asarray(weights, float)
    )
    if matrix.ndim != 2:
        raise ValueError(f"weights must have shape (n_chains, n_channels), got {matrix.shape}.")
    n_chains, n_channels = matrix.shape
    on_rate = rng.uniform(0.005, 0.03, n_chains) if on_rate is None else on_rate
    stay_rate = rng.uniform(0.9, 0.98, n_chains) if stay_rate is None else stay_rate
    states = _draw_states(n_steps, n_chains, on_rate, stay_rate, rng).astype(float)
    level = rng.normal(size=n_channels) if baseline is None else np.asarray(baseline, float)
    return level + states @ matrix + noise * rng.normal(size=(n_steps, n_channels)), states


def make_cocktail_party(
    n_steps: int = 1500,
    n_microphones: int = 8,
    n_speakers: int = 4,
    *,
    source_shape: float = 0.5,
    noise: float = 0.2,
    random_state: Seed = None,
) -> tuple[FloatArray, FloatArray]:
    """Generate a mix of speakers who talk and pause independently.

    A speaker talks for 80 steps and pauses for 120 on average, and while talking emits independent
    heavy-tailed samples, as speech does once it is thinned. Each microphone hears each speaker
    with a weight between 0 and 1.

    Parameters
    ----------
    n_steps, n_microphones, n_speakers : int, default=1500, 8 and 4
        The size of the problem.
    source_shape : float, default=0.5
        1 gives Laplace samples, and smaller values heavier tails.
    noise : float, default=0.2
        The standard deviation of each microphone's Gaussian noise.
    random_state : int, RandomState instance or None, default=None
        Pass an int for the same result on every call.

    Returns
    -------
    X : ndarray of shape (n_steps, n_microphones)
    sources : ndarray of shape (n_steps, n_speakers)
        What each speaker emits; exactly zero during a pause.

    Examples
    --------
    >>> from sklearn_rational.datasets import make_cocktail_party
    >>> X, sources = make_cocktail_party(random_state=0)
    >>> X.shape, sources.shape
    ((1500, 8), (1500, 4))
    """
    _check_sizes(n_steps=n_steps, n_microphones=n_microphones, n_speakers=n_speakers)
    rng = np.random.default_rng(draw_seed(random_state))
    talking = _draw_states(n_steps, n_speakers, 1 / 120, 1 - 1 / 80, rng)
    variances = draw_variances(check_positive("source_shape", source_shape), talking.shape, rng)
    sources = talking * rng.normal(scale=np.sqrt(variances))
    mix = sources @ rng.random((n_speakers, n_microphones))
    return mix + noise * rng.normal(size=mix.shape), sources


def _check_sizes(**sizes: int) -> None:
    for name, size in sizes.items():
        check_positive(name, size, whole=True)


def _draw_states(
    n_steps: int, n_chains: int, on_rate: ArrayLike, stay_rate: ArrayLike, rng: np.random.Generator
) -> BoolArray:
    rates = []
    for name, given in (("on_rate", on_rate), ("stay_rate", stay_rate)):
        rate = np.asarray(given, float)
        if rate.shape not in ((), (n_chains,)) or not ((rate >= 0) & (rate <= 1)).all():
            raise ValueError(
                f"{name} must be one probability or {n_chains} of them, got {given!r}."
            )
        rates.append(np.broadcast_to(rate, n_chains))
    return draw_chains(rates[0], rates[1], n_steps, rng).T

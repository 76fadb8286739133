"""Guesses at a background's memory and at shared factors, from a residual."""

from functools import cache

import numpy as np
from scipy.fft import next_fast_len, rfft
from sklearn.utils.extmath import randomized_svd

from sklearn_rational._typing import FloatArray, IntArray
from sklearn_rational.factorial.emissions.model import Rotation

MOST_FACTOR_TURNS = 80
MOST_GAPS = 0.15  # the share of its steps that a channel may miss, and still be mixed with others
MOST_FACTORS, FEW_CHANNELS, FEWEST_STEPS = 6, 40, 20
LEAST_LOADING = 4  # in squared standard errors, for a channel to be mixed
SLOW = 8  # steps, over which a lingering factor changes little
_EDGES = np.concatenate([[0], np.geomspace(1e-4, 0.1, 30), np.linspace(0.12, np.pi + 1e-9, 130)])


def n_memory_parameters(memory: FloatArray) -> FloatArray:
    """The drift counts as one, and a random walk has no other."""
    is_walk = (memory[0] == 1) & (memory[1] == 0)
    return np.count_nonzero(memory, axis=0) + memory.any(axis=0) - is_walk


@cache
def _shapes() -> tuple[FloatArray, FloatArray, FloatArray]:
    """Memories (2, shapes), the drift over the noise, and spectra (shapes, bins); white first."""
    memories = [(a, 0.0) for a in (0.3, 0.5, 0.65, 0.8, 0.9, 0.95, 0.98, 0.99, 0.997, 1.0)]
    memories += [
        (a + b, -a * b) for a in (0.9, 0.98, 1.0) for b in (-0.5, 0.3, 0.6, 0.8, 0.9, 0.97)
    ]
    angles = np.concatenate([np.geomspace(0.01, 0.28, 20), np.arange(0.3, 3.14, 0.03)])
    memories += [(2 * r * np.cos(a), -r * r) for r in (0.9, 0.99) for a in angles]
    ratios = np.geomspace(1e-6, 100, 17)
    memory = np.hstack([np.zeros((2, 1)), np.repeat(np.transpose(memories), len(ratios), axis=1)])
    ratio = np.append(0, np.tile(ratios, len(memories)))
    turn = np.exp(-1j * (_EDGES[1:] + _EDGES[:-1]) / 2)
    response = np.abs(1 - np.outer(memory[0], turn) - np.outer(memory[1], turn**2)) ** 2
    return memory, ratio, 1 + ratio[:, None] / response


@cache
def _tables() -> tuple[FloatArray, FloatArray]:
    spectra = _shapes()[2]
    return np.log(spectra), 1 / spectra


def likeliest_memory(residual: FloatArray) -> tuple[FloatArray, FloatArray, FloatArray]:
    """The memory, drift and noise of each channel under Whittle's likelihood, less BIC."""
    n_steps = residual.shape[1]
    signal = filled(residual)
    signal -= signal.mean(axis=1, keepdims=True)
    ramp = np.minimum(np.arange(1, n_steps + 1) / (0.1 * n_steps), 1)
    taper = np.sin(np.pi / 2 * np.minimum(ramp, ramp[::-1])) ** 2  # so that a trend does not leak
    n = next_fast_len(n_steps, real=True)
    power = np.abs(rfft(signal * taper, n)[:, 1:]) ** 2 / (taper @ taper)
    ends = np.searchsorted(2 * np.pi * np.arange(1, power.shape[1] + 1) / n, _EDGES)
    sums = np.diff(np.pad(power.cumsum(axis=1), ((0, 0), (1, 0)))[:, ends], axis=1)
    (memory, ratio, _), (logs, inverses) = _shapes(), _tables()
    total = max(power.shape[1], 1)
    noise = inverses @ sums.T / total + 1e-300
    cost = logs @ np.diff(ends) + n_memory_parameters(memory) * np.log(n_steps) / 2
    best = (total * np.log(noise) + cost[:, None]).argmin(axis=0)
    noise = noise[best, np.arange(len(best))]
    return memory[:, best], ratio[best] * noise, noise


def held(values: FloatArray) -> FloatArray:
    """A copy in which each gap repeats the reading before it, which keeps edges sharp."""
    is_seen = ~np.isnan(values)
    first = is_seen.argmax(axis=1)[:, None]
    latest = np.maximum.accumulate(np.where(is_seen, np.arange(values.shape[1]), first), axis=1)
    return np.nan_to_num(np.take_along_axis(values, latest, axis=1))


def filled(residual: FloatArray) -> FloatArray:
    """A copy with straight lines across the gaps."""
    signal, gaps = residual.copy(), np.isnan(residual)
    for d in np.flatnonzero(gaps.any(axis=1)):
        seen = np.flatnonzero(~gaps[d])
        signal[d] = np.interp(np.arange(gaps.shape[1]), seen, signal[d, seen]) if len(seen) else 0
    return signal


def window_sums(errors: FloatArray, window: int) -> FloatArray:
    """Each channel's sums over whole windows that do not overlap."""
    n = errors.shape[1] // window
    return errors[:, : n * window].reshape(len(errors), n, window).sum(axis=2)


def shared_factors(errors: FloatArray) -> Rotation | None:
    """A rotation that gives each factor of ``errors`` (channels, steps) a channel of its own.

    The factors are those that stand above the Marchenko-Pastur edge. Channels that hardly load on
    them, or that have gaps of their own, are left as they are.
    """
    n_in_all, (mixed, errors) = len(errors), _complete(errors)
    n_channels, n_steps = errors.shape
    if n_channels < 2 or n_steps < FEWEST_STEPS:
        return None
    spread = errors.std(axis=1) + 1e-12
    errors /= spread[:, None]
    directions = _main_directions(errors, min(MOST_FACTORS, n_channels - 1))
    if not directions.size:
        return None
    errors /= np.sqrt(n_steps)
    if n_channels <= FEW_CHANNELS:  # a square root of the covariance is then quicker to work with
        errors = np.linalg.qr(errors.T)[1].T
    own, shared = np.ones(n_channels), np.zeros(n_channels)
    for turn in range(MOST_FACTOR_TURNS):  # maximum likelihood factor analysis
        if turn:
            own = np.maximum(own * np.clip((1 - shared) / own, 0.3, 3) ** 1.5, 1e-6).clip(max=1)
        scaled = errors / np.sqrt(own)[:, None]
        for _ in range(2):  # subspace iteration
            directions = np.linalg.qr(scaled @ (scaled.T @ directions))[0]
        projected = directions.T @ scaled
        sizes, axes = np.linalg.eigh(projected @ projected.T)
        directions = directions @ axes[:, ::-1]
        shared = directions**2 @ np.maximum(sizes[::-1] - 1, 0) * own
        if n_channels == 2 or np.abs((1 - shared) / own - 1).max() < 1e-3:
            break
    kept = shared > LEAST_LOADING / n_steps
    return _reflections(directions[kept], (spread * np.sqrt(own))[kept], mixed[kept], n_in_all)


def lingering_factors(residual: FloatArray, noise: FloatArray) -> Rotation | None:
    """The same for a few slow factors, given the variance of each channel's own white noise.

    Factor analysis needs several channels to tell that noise from the factors.
    """
    mixed, errors = _complete(residual)
    n_means, unit = errors.shape[1] // SLOW, np.sqrt(noise[mixed])
    if len(mixed) < 2 or n_means < FEWEST_STEPS:
        return None
    means = window_sums(errors, SLOW)
    means /= unit[:, None] * np.sqrt(SLOW)
    directions = _main_directions(means, min(MOST_FACTORS + 1, len(mixed)))
    if not 0 < directions.shape[1] <= MOST_FACTORS:
        return None
    kept = directions**2 @ ((directions.T @ means) ** 2).sum(axis=1) > LEAST_LOADING
    return _reflections(directions[kept], unit[kept], mixed[kept], len(residual))


def _complete(errors: FloatArray) -> tuple[IntArray, FloatArray]:
    """The channels with few gaps of their own, and their centred errors where none has one."""
    gaps = np.isnan(errors)
    gaps, errors = gaps[:, ~gaps.all(axis=0)], errors[:, ~gaps.all(axis=0)]
    mixed = np.flatnonzero(gaps.sum(axis=1) <= MOST_GAPS * gaps.shape[1])
    errors = errors[mixed][:, ~gaps[mixed].any(axis=0)]
    return mixed, errors - errors.sum(axis=1, keepdims=True) / max(errors.shape[1], 1)


def _main_directions(errors: FloatArray, most: int) -> FloatArray:
    """Those with more variance than independent standard errors would give any."""
    directions, sizes, _ = randomized_svd(errors, most, n_iter=2, random_state=0)
    edge = (1 + 1.5 * np.sqrt(len(errors) / errors.shape[1])) ** 2 + 0.05
    return directions[:, sizes**2 / errors.shape[1] > edge]


def _reflections(
    directions: FloatArray, unit: FloatArray, mixed: IntArray, n_channels: int
) -> Rotation | None:
    """Turn each column of ``directions``, among the channels ``mixed``, into one of those."""
    n_factors = directions.shape[1]
    if len(mixed) <= n_factors:
        return None
    directions = np.linalg.qr(directions)[0]
    rotation = Rotation(np.ones(n_channels), np.zeros((n_factors, n_channels)))
    rotation.unit[mixed] = unit / np.exp(np.log(unit).mean())
    for j in range(n_factors):
        mirror = directions[:, j].copy()
        pivot = np.abs(mirror).argmax()
        mirror[pivot] += np.sign(mirror[pivot])
        mirror /= np.linalg.norm(mirror)
        directions -= 2 * np.outer(mirror, mirror @ directions)
        rotation.mirrors[j, mixed] = mirror
    return rotation


def is_white(errors: FloatArray) -> bool:
    """Whether standardised errors show no shared or lingering direction, and no second peak."""
    n_channels, n_steps = errors.shape
    for window in (1, SLOW):
        n = n_steps // window
        means = window_sums(errors, window)
        gram = means @ means.T if n_channels < n else means.T @ means
        edge = (1 + np.sqrt(n_channels / max(n, 1)) + 1.3 / np.sqrt(max(n, 1))) ** 2
        if n and np.linalg.eigvalsh(gram)[-1] > edge * n * window:
            return False
    kurtosis = ((errors * errors) ** 2).mean(axis=1) / ((errors * errors).mean(axis=1) ** 2 + 1e-12)
    return bool((kurtosis > 3 - 4 * np.sqrt(24 / n_steps)).all())

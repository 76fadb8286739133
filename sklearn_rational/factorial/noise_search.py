"""Decisions about what is noise and what is a chain, for the robust additive model."""

import numpy as np

from sklearn_rational._typing import BoolArray, FloatArray, IntArray
from sklearn_rational.factorial.additive import LEAST_NOISE, Additive
from sklearn_rational.factorial.moves import is_patchwork
from sklearn_rational.factorial.noise import Noise
from sklearn_rational.factorial.prior import Transitions
from sklearn_rational.factorial.series import Priors

SQUARINGS = range(1, 7)  # 3 to 127 degrees of freedom
OUTLYING = 6.0  # in units of the noise


def choose_noise(model: Additive, priors: Priors) -> None:
    """Try heavier and lighter tails, and noise with and without a part that follows the load."""
    model.fit_noise(priors)
    best = model.log_likelihood()

    def improves(noise: Noise, margin: float, n_refits: int) -> bool:
        nonlocal best
        before, model.noise = model.noise, noise
        for _ in range(n_refits):
            model.fit_noise(priors)
        score = model.log_likelihood()
        if score > best + margin:
            best = score
        else:
            model.noise = before
        return model.noise is not before

    for step in (1, -1):
        first = squarings = model.noise.squarings
        while squarings + step in SQUARINGS and improves(
            model.noise._replace(squarings=squarings + step), 0, 1
        ):
            squarings += step
        if squarings != first:
            break
    if len(model.weights):
        noise, margin = model.noise, 10 * len(model.load) + 0.01 * model.load.size
        if noise.load_noise.any():
            improves(noise._replace(load_noise=0 * noise.load_noise), -margin / 2, 2)
        elif _errors_grow_with_load(model):
            guess = noise.variance / ((model.load**2).mean(axis=1) + noise.variance)
            improves(noise._replace(load_noise=guess), margin, 4)


def _errors_grow_with_load(model: Additive) -> bool:
    errors, load = model.standard_errors, np.abs(model.load)
    np.minimum(np.abs(errors, out=errors), 3, out=errors)
    return bool(_correlation(errors, load).max() > 0.08)


def model_error(model: Additive) -> FloatArray:
    """For each channel, how much of the full allowance for model error it needs, from 0 to 1.

    If the chains were all there is, the errors of neighbouring steps would be unrelated. Where
    they are not, the sources drift or have many levels, and more chains would only trace that.
    """
    spikes = model.weigh().ordinary < 0.5
    gives_up = np.count_nonzero(spikes[1:] & spikes[:-1]) > 0.05 * len(spikes)  # on whole stretches
    if model.noise.dof > 7 and not gives_up:  # under light tails, drift is only coloured noise
        return np.zeros(len(model.baseline))
    errors = model.standard_errors
    size = np.sqrt(np.minimum(errors**2 * model.noise.variance[:, None], 1).mean(axis=1))
    growth = (model.noise.load_noise / model.noise.variance)[:, None]
    tame = np.clip(errors / np.sqrt(1 + growth * model.load**2), -1, 1)
    drifts = _correlation(tame[:, 1:], tame[:, :-1]) > 0.03 + 3 / np.sqrt(errors.shape[1])
    # Enough chains can trace the drift itself, but they then switch together.
    uneven = (model.noise.load_noise > 0) | (size**2 > 16 * model.noise.variance)
    drifts |= uneven & is_patchwork(model)
    tolerance = np.minimum(4 * size / LEAST_NOISE, 1)
    return np.where((drifts | gives_up) & (tolerance > 0.02), tolerance, 0)


def are_spikes(model: Additive, counts: Transitions) -> BoolArray:
    """The chains of one-step pulses that are only those of the spikes that happen to be alike."""
    pulses = (10 * counts.on_on <= counts.off_on) & (counts.off_on < 0.01 * len(model.odds))
    if not pulses.any():
        return pulses
    n_spikes = np.count_nonzero((np.abs(model.standard_errors) > OUTLYING).any(axis=0))
    return pulses & (counts.off_on <= n_spikes)


def trace_shape(model: Additive, grain: FloatArray | float) -> IntArray:
    """The chains that only stand for a skewed or flat distribution of the noise."""
    forgetful = lack_memory(model)
    return np.flatnonzero(forgetful & lack_gap(model, grain) if forgetful.any() else forgetful)


def share_a_line(model: Additive) -> BoolArray:
    """The chains that point the same way as another, as do the levels of one component of noise."""
    overlap = model.overlap
    sizes = overlap.diagonal()
    return (overlap**2 > 0.95 * np.outer(sizes, sizes)).sum(axis=1) > 1


def lack_memory(model: Additive) -> BoolArray:
    """The chains whose state says next to nothing about their next one."""
    counts, share = model.counts(), model.states.mean(axis=1)
    was_on, was_off = counts.on_on + counts.on_off + 1e-9, counts.off_on + counts.off_off
    chance = 4 * np.sqrt(share * (1 - share) * (1 / was_on + 1 / was_off))
    return np.abs(counts.on_on / was_on - counts.off_on / was_off) < 0.1 + chance


def lack_gap(model: Additive, grain: FloatArray | float) -> BoolArray:
    """The chains whose two levels run into each other, or are only a few counts apart."""
    scaled = model.weights / np.sqrt(model.noise.variance)
    # Each step's place on the line from a chain's off level, at 0, to its on level, at 1.
    place = model.states + scaled @ model.standard_errors / (scaled**2).sum(axis=1)[:, None]
    off, between, on = ((np.abs(place - centre) < 0.2).sum(axis=1) for centre in (0, 0.5, 1))
    is_small = np.abs(model.weights) <= np.maximum(3.5 * grain, np.sqrt(model.noise.variance))
    return (2 * between >= np.minimum(off, on)) | is_small.all(axis=1)


def _correlation(a: FloatArray, b: FloatArray) -> FloatArray:
    ab, aa, bb = (
        np.einsum("dt,dt->d", x, y) - x.sum(axis=1) * y.mean(axis=1)
        for x, y in ((a, b), (a, a), (b, b))
    )
    return ab / np.sqrt(np.abs(aa * bb) + 1e-12)

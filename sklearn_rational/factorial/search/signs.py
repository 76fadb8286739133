"""Signs in a fit or in a path that tell which proposals are worth the time. None accepts one."""

import numpy as np

from sklearn_rational._typing import BoolArray, FloatArray
from sklearn_rational.factorial.emissions.model import Model
from sklearn_rational.factorial.search import spectra
from sklearn_rational.factorial.search.edges import FEWEST_BLIPS
from sklearn_rational.factorial.search.penalties import INSIDE, SMALL
from sklearn_rational.factorial.search.refit import Refit

CALM, STILL = 0.01, 0.002  # the largest share of the steps in the wild regimes
PATCHWORK = 5.0  # standard errors by which two chains switch together too often
LEAST_PERSISTENCE = 0.2  # the correlation between a path's neighbouring steps
SAME_PATH = 0.1  # the steps at which two paths differ, over those at which one is on

PARALLEL = 0.8  # the squared cosine between a chain's weight and that of a path that resizes it
# With its off steps at 0 and its on steps at 1, a path stands apart if the steps within NEAR of 1/2
# are fewer than DIP times those near 1, and if MOST of its on steps are within SMALL of 1.
NEAR, DIP, MOST = 0.15, 0.7, 0.6


def precision_of(model: Model) -> FloatArray:
    """What a squared weight is worth in each channel, in a calm step."""
    calm = model.background.noise[0] + model.background.drift[0]
    rates = model.baseline[len(calm) :] + model.groups.weights[:, len(calm) :].sum(axis=0) / 4
    return 1 / np.append(calm, rates) / (1 + model.dispersion)


def in_noise_units(model: Model) -> FloatArray:
    """The weights, as (groups, channels)."""
    return model.groups.weights * np.sqrt(precision_of(model))


def coincidence(fit: Refit) -> FloatArray:
    """For each pair i < j, how much more they switch together than opposite, in standard errors."""
    changes = np.diff(fit.path.counts, axis=1)
    switches = changes[:, changes.any(axis=0)].astype(np.float32)
    totals = np.abs(switches).sum(axis=1)
    chance = np.outer(totals, totals) / fit.errors.shape[1]
    return np.triu(switches @ switches.T / np.sqrt(chance + 0.2), 1)


def is_calm(fit: Refit) -> bool:
    return bool(np.mean(fit.path.regime > 0) < CALM)


def is_still(fit: Refit) -> bool:
    """Whether the background and the wild regimes have next to nothing to do."""
    return not fit.model.background.moves.any() and bool(np.mean(fit.path.regime > 0) <= STILL)


def is_patchwork(fit: Refit) -> bool:
    """Whether some chains switch together too often to be independent sources."""
    return bool(np.abs(coincidence(fit)).max(initial=0) > PATCHWORK)


def is_plain(fit: Refit) -> bool:
    """Whether independent chains on a fixed baseline leave white noise, so no birth can help."""
    return is_still(fit) and not is_patchwork(fit) and spectra.is_white(fit.errors)


def is_new(on: BoolArray, tried: list[BoolArray]) -> bool:
    """Whether a path switches at all, and is unlike those tried and their complements."""
    share = min(on.mean(), 1 - on.mean())
    differences = np.array([np.mean(on != old) for old in tried])
    return share > 0 and not (np.minimum(differences, 1 - differences) < SAME_PATH * share).any()


def is_persistent(on: BoolArray) -> bool:
    """Whether neighbouring steps of a path agree far more often than chance would have it."""
    share = on.mean()
    together = np.count_nonzero(on[1:] & on[:-1]) / len(on) - share**2
    return bool(0 < share < 1 and together > LEAST_PERSISTENCE * share * (1 - share))


def stands_apart(on: BoolArray, residual: FloatArray) -> bool:
    """Whether a path's steps form a second peak, as skewed noise and stray spikes do not."""
    on = on if on.mean() < 0.5 else ~on
    high, low = np.median(residual[:, on], axis=1), np.median(residual[:, ~on], axis=1)
    direction = (high - low) / (residual[:, ~on].var(axis=1) + 1e-12)
    place = (direction @ residual - direction @ low) / (direction @ (high - low) + 1e-100)
    midway, at_peak = (np.count_nonzero(np.abs(place - at) < NEAR) for at in (0.5, 1))
    is_one_size = np.mean(np.abs(place[on] - 1) < SMALL) > MOST
    return bool(midway < DIP * at_peak and is_one_size and on.sum() >= FEWEST_BLIPS)


def is_resizing(
    on: BoolArray, residual: FloatArray, counts: np.ndarray, weights: FloatArray
) -> bool:
    """Whether a path only marks the larger or smaller runs of a chain that is there already."""
    on = on if on.mean() < 0.5 else ~on
    scale = residual.std(axis=1) + 1e-9
    shift, scaled = (residual @ on / on.sum() - residual.mean(axis=1)) / scale, weights / scale
    energy, inner = (scaled**2).sum(axis=1), scaled @ shift
    is_inside = (counts[:, on] > 0).mean(axis=1) > INSIDE
    is_parallel = inner**2 > PARALLEL * energy * (shift @ shift)
    return bool((is_inside & is_parallel & (np.abs(inner) < SMALL * energy)).any())

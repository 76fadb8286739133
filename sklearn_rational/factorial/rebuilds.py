"""Fresh starts for a search that is stuck in a patchwork.

With more chains than channels, the early chains are blends, and later ones patch their errors.
No change to a few chains undoes that. Its signs are chains that switch together, and chains that
are hardly used.
"""

from collections.abc import Iterator
from itertools import islice

import numpy as np

from sklearn_rational._typing import FloatArray
from sklearn_rational.factorial.additive import Additive
from sklearn_rational.factorial.births import recurring_jumps
from sklearn_rational.factorial.moves import is_patchwork, without

MOST_JUMPS = 40


def rebuilds(model: Additive, positive: bool, rng: np.random.Generator) -> Iterator[Additive]:
    """Yield models to start again from, if the chains look like a patchwork."""
    n_chains = len(model.weights)
    if n_chains < 3:
        return
    sizes = {n_chains}
    for part in (0.15, 0.03):
        pruned = without_patches(model, part)
        if pruned is not None and len(pruned.weights) not in sizes:
            sizes.add(len(pruned.weights))
            yield pruned
    if is_patchwork(model):
        if (fresh := from_jumps(model, positive, rng)) is not None:
            yield fresh
        yield without(model, np.argsort(_use(model), kind="stable")[: max(2, n_chains // 3)])


def without_patches(model: Additive, part: float) -> Additive | None:
    """With more chains than channels, a copy without those used less than ``part`` of the usual."""
    n_chains, n_channels = model.weights.shape
    if n_chains <= max(2, n_channels):
        return None
    use = _use(model)
    patches = np.flatnonzero(use * use.sum() < part * use @ use)
    return without(model, patches) if len(patches) else None


def _use(model: Additive) -> FloatArray:
    """Patches switch seldom and are seldom on."""
    share = model.states.mean(axis=1)
    return model.counts().off_on * share * (1 - share)


def from_jumps(model: Additive, positive: bool, rng: np.random.Generator) -> Additive | None:
    """One chain for each jump that the series makes up and down in turn."""
    spread = np.sqrt(model.noise.variance)
    signal = model.residual + model.load
    signal /= spread[:, None]
    jumps = np.array(list(islice(recurring_jumps(signal, 1, rng), MOST_JUMPS)))
    if not len(jumps):
        return None
    changes = np.diff(signal, axis=1, prepend=signal[:, :1])
    for _ in range(6):
        events = _assign(changes, jumps)
        n_events = np.abs(events).sum(axis=1)
        jumps = events @ changes.T / (n_events[:, None] + 1e-9)
        # A chain's jumps alternate in sign; those of noise, or of two chains at once, do not.
        alternations = np.array([np.count_nonzero(np.diff(row[row != 0])) for row in events])
        energy = (jumps**2).sum(axis=1)
        distance = energy + energy[:, None] - 2 * np.abs(jumps @ jumps.T)
        repeats = (distance < 2 + energy / 20) & (n_events[:, None] < n_events)
        kept = (n_events >= 4) & ~repeats.any(axis=1)
        if not kept.any():
            return None
        jumps, events = jumps[kept], events[kept]
    is_chain = (alternations > (n_events + np.sqrt(n_events)) / 2)[kept]
    if not is_chain.any():
        return None
    jumps, events = jumps[is_chain], events[is_chain]
    latest = np.maximum.accumulate(np.arange(events.shape[1]) * (events != 0), axis=1)
    states = np.take_along_axis(events, latest, axis=1) > 0
    flipped = jumps.sum(axis=1) < 0 if positive else states.mean(axis=1) > 0.5
    states[flipped] ^= True
    weights = np.where(flipped[:, None], -jumps, jumps) * spread
    level = model.baseline + signal.mean(axis=1) * spread - states.mean(axis=1) @ weights
    return Additive(
        model.series, states, weights, level, model.noise._replace(variance=9 * spread**2)
    )


def _assign(changes: FloatArray, jumps: FloatArray) -> FloatArray:
    """+1 or -1 where a step's change is, to within the noise, one of the jumps."""
    inner, steps = jumps @ changes, np.arange(changes.shape[1])
    gain = 2 * np.abs(inner) - (jumps**2).sum(axis=1, keepdims=True)
    nearest = gain.argmax(axis=0)
    left = (changes**2).sum(axis=0) - gain[nearest, steps]
    n_channels = len(changes)  # the noise of a change has variance 2
    fits = (gain[nearest, steps] > 12) & (left < 2 * n_channels + 8 * np.sqrt(2 * n_channels))
    events = np.zeros_like(inner)
    events[nearest, steps] = fits * np.sign(inner[nearest, steps])
    return events

"""The priors that say what a chain is, and what is left to the background."""

import numpy as np

from sklearn_rational._typing import BoolArray, FloatArray
from sklearn_rational.factorial.emissions.model import Groups
from sklearn_rational.factorial.inference.conditional import Conditional
from sklearn_rational.factorial.search.gaussian import MOST_SIZE_VARIANCE

ALIKE = 0.1  # weights that differ by less than this share may be tied
SURPLUS = 0.025  # nats a step, for a chain that is no source of its own
FEWEST_SWITCHES = 8  # of a chain, before its runs can be sorted
INSIDE, SMALL = 0.85, 0.35  # the shares of a nested chain's steps, and of the other's weight
# A priori the large moves of a channel are chains: a background of variance v, in standard units,
# costs WANDER * log(1 + v / SMALL_WANDER) nats.
WANDER, SMALL_WANDER = 13.0, 0.003
# Any slow chain can trace a little of each background that moves, so it costs this much for each.
TRACING = 2.0


def background_cost(given: Conditional, level: FloatArray, counts: np.ndarray) -> float:
    """In nats, for a smoothed background ``level`` and the chains that share its channels."""
    return _wander(given, level, counts) + TRACING * len(counts) * given.background.moves.sum()


def surplus_cost(groups: Groups, counts: np.ndarray) -> float:
    """In nats, for the chains that are no sources of their own."""
    n_surplus = _n_unseen_levels(groups, counts) + are_nested(groups.weights, counts).sum()
    return SURPLUS * counts.shape[1] * n_surplus


def _wander(given: Conditional, level: FloatArray, counts: np.ndarray) -> float:
    """The prior cost of what moves other than between off and on.

    A smooth move that several channels share counts once, and a jump in each of them.
    """
    weights, is_gradual = given.groups.weights, given.groups.grades > 1
    if not (given.background.moves.any() or is_gradual.any()):
        return 0.0
    # A chain that switches but once is no more than a jump of the background.
    is_lone = given.switches[:, ~given.starts].sum(axis=1) < 1.5
    moved = level + weights[is_lone].T @ np.round(counts[is_lone])
    moved *= given.background.moves[:, None]
    moved += weights[is_gradual].T @ (counts[is_gradual] - np.round(counts[is_gradual]))
    moved = given.rotation.undo(moved - moved.mean(axis=1, keepdims=True))
    gram = moved @ moved.T if len(moved) < moved.shape[1] else moved.T @ moved
    shared = np.linalg.slogdet(np.eye(len(gram)) + gram / moved.shape[1] / SMALL_WANDER)[1]
    jumps = np.cumsum(np.diff(moved, prepend=moved[:, :1]) * (1 - given.regimes[0]), axis=1)
    apart = np.log1p(np.minimum(jumps.var(axis=1), moved.var(axis=1)) / SMALL_WANDER).sum()
    return WANDER * max(shared, apart)


def are_alike(weights: FloatArray) -> BoolArray:
    """Which pairs of weights are equal up to sign or, in several channels, up to a run's size."""
    inner = np.abs(weights @ weights.T)
    energy = inner.diagonal() + 1e-100
    larger = np.maximum.outer(energy, energy)
    distance = (energy + energy[:, None] - 2 * inner) / larger
    is_parallel = (inner**2 > (1 - ALIKE**2) * np.outer(energy, energy)) & (weights.shape[1] > 2)
    return distance < np.where(is_parallel, 9 * MOST_SIZE_VARIANCE, ALIKE**2)


def _recur(counts: np.ndarray) -> BoolArray:
    return np.count_nonzero(np.diff(np.round(counts)), axis=1) >= FEWEST_SWITCHES


def are_nested(weights: FloatArray, counts: np.ndarray) -> BoolArray:
    """Which chains, in several channels, are a small part of another's weight inside its runs."""
    inner, on = weights @ weights.T, (counts > 0).astype(np.float32)
    energy = inner.diagonal() + 1e-100
    is_parallel = (inner**2 > (1 - 4 * ALIKE**2) * np.outer(energy, energy)) & (
        weights.shape[1] > 2
    )
    is_part = is_parallel & (energy[:, None] < SMALL**2 * energy) & _recur(counts)
    return (is_part & (on @ on.T > INSIDE * on.sum(axis=1)[:, None])).any(axis=1)


def _n_unseen_levels(groups: Groups, counts: np.ndarray) -> int:
    """How many more equal chains there are than steps between the lowest and highest of their sum.

    Such chains add no level, and would only mimic gating that is not Markov, or sort runs by size.
    """
    inner = groups.weights @ groups.weights.T
    is_like = are_alike(groups.weights)
    is_left, total = (groups.duration[:, 1] == 0) & (groups.grades == 1), 0
    for m in np.flatnonzero(is_left):
        like = np.flatnonzero(is_like[m] & is_left)
        is_left[like] = False
        is_tied = groups.copies[like].max(initial=0) > 1
        if is_tied or (len(like) > 1 and _recur(counts[like]).any()):
            total += groups.copies[like].sum() - np.ptp(np.sign(inner[m, like]) @ counts[like])
    return int(total)

"""Exact inference in one binary chain, given the odds that each step lends to its being on.

The forward message is a single number, the odds of being on. Taking the larger term in place of
the sum, and the likelier state in place of a draw, turns forward filtering and backward sampling
into the Viterbi algorithm.
"""

import numpy as np

from sklearn_rational._compile import kernel
from sklearn_rational._typing import BoolArray, FloatArray

RAREST = 1e-12  # no transition is impossible, so a message never vanishes
LARGEST_LOG_ODDS = 345.0  # their product with a message stays finite


def transition_matrices(
    on_rate: FloatArray, stay_rate: FloatArray, first: FloatArray | None = None
) -> FloatArray:
    """P(to | from), indexed [the step begins a series, chain, from, to].

    ``first`` is the probability of being on at a series' first step; by default the on rate.
    """
    matrices = np.empty((2, len(on_rate), 2, 2))
    matrices[0, :, 0, 1], matrices[0, :, 1, 1] = on_rate, stay_rate
    matrices[1, :, :, 1] = (on_rate if first is None else first)[:, None]
    matrices[..., 0] = 1 - matrices[..., 1]
    return np.maximum(matrices, RAREST)


def chain_path(
    log_odds: FloatArray,
    matrices: FloatArray,
    starts: BoolArray,
    rng: np.random.Generator | None = None,
) -> BoolArray:
    """One chain's best path or, with ``rng``, a draw, from log p(step | on) / p(step | off)."""
    odds = np.minimum(np.maximum(log_odds, -LARGEST_LOG_ODDS), LARGEST_LOG_ODDS)
    uniforms, path = (
        np.empty(0) if rng is None else rng.random(len(odds)),
        np.empty(len(odds), bool),
    )
    _two_states(np.exp(odds, out=odds), starts, matrices, uniforms, path)
    return path


@kernel
def _two_states(
    odds: FloatArray, starts: BoolArray, matrices: FloatArray, uniforms: FloatArray, path: BoolArray
) -> None:
    """Both passes. Overwrites ``odds``."""
    maximise, belief = len(uniforms) == 0, 1.0
    off_off, off_on = matrices[0, 0, 0, 0], matrices[0, 0, 0, 1]
    on_off, on_on = matrices[0, 0, 1, 0], matrices[0, 0, 1, 1]
    for t in range(len(odds)):
        from_on, to_off = belief * on_on, belief * on_off
        on = (off_on if off_on > from_on else from_on) if maximise else off_on + from_on
        off = (off_off if off_off > to_off else to_off) if maximise else off_off + to_off
        if starts[t]:
            off, on = matrices[1, 0, 0, 0], matrices[1, 0, 0, 1]
        odds[t] = belief = odds[t] * (on / off)
    if_on, if_off, pull = on_on / off_on, on_off / off_off, 1.0
    for t in range(len(odds) - 1, -1, -1):
        u = 0.5 if maximise else uniforms[t]
        path[t] = odds[t] * (1 - u) * pull > u
        pull = 1.0 if starts[t] else if_on if path[t] else if_off

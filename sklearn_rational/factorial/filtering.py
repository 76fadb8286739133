"""Forward filtering: exact for a few additive chains, and otherwise by a beam."""

from typing import NamedTuple

import numpy as np

from sklearn_rational._typing import BoolArray, FloatArray
from sklearn_rational.factorial.additive import whole_block
from sklearn_rational.factorial.beam import WIDTH, run_beam
from sklearn_rational.factorial.chains import Parameters
from sklearn_rational.factorial.inference.recursions import (
    MOST_EXACT,
    chunks,
    forward,
    joint_states,
)
from sklearn_rational.factorial.series import Series, Tick, unwatched


class FilterState(NamedTuple):
    """What the filter believes after a step: joint states and their probabilities."""

    states: BoolArray  # (n, chains)
    probabilities: FloatArray  # (n,)


class Filtered(NamedTuple):
    best: BoolArray  # (chains, steps), the most probable joint state given the steps so far
    probabilities: FloatArray  # (chains, steps)
    log_likelihood: float
    state: FilterState


def run_filter(
    series: Series, parameters: Parameters, state: FilterState | None = None, tick: Tick = unwatched
) -> Filtered:
    """Filter ``series``, going on from ``state`` unless its first step starts a series."""
    run = _run_exact if _is_exact(parameters) else run_beam
    best, probabilities, evidence, last = run(series, parameters, state, tick)[:4]
    is_seen = ~np.isnan(series.values).all(axis=0)
    total = evidence[is_seen].sum() + np.count_nonzero(is_seen) * np.log1p(-series.spike_rate)
    np.minimum(probabilities, 1.0, out=probabilities)
    return Filtered(best, probabilities, float(total), FilterState(*last))


def is_state_of(state: object, parameters: Parameters) -> bool:
    """Whether a filter with these parameters could have returned ``state``."""
    if not isinstance(state, FilterState) or np.ndim(state.states) != 2:
        return False
    n_states, n_chains = np.shape(state.states)
    if n_chains != len(parameters.weights) or np.shape(state.probabilities) != (n_states,):
        return False
    return (
        n_states == 2**n_chains
        if _is_exact(parameters)
        else 0 < n_states <= min(WIDTH, 2**n_chains)
    )


def _is_exact(parameters: Parameters) -> bool:
    return parameters.source_shape is None and len(parameters.weights) <= MOST_EXACT


def _run_exact(
    series: Series, parameters: Parameters, state: FilterState | None, tick: Tick
) -> tuple[BoolArray, FloatArray, FloatArray, tuple[BoolArray, FloatArray]]:
    bits, n_steps = joint_states(len(parameters.weights)), len(series.starts)
    best, probabilities = np.empty((len(bits), n_steps), bool), np.empty((len(bits), n_steps))
    evidence, ones = np.empty(n_steps), bits.astype(float)
    block = whole_block(series, parameters, log_scale=evidence)
    message = np.eye(1, bits.shape[1])[0] if state is None else np.array(state.probabilities, float)
    for chunk in chunks(block):
        tick()
        likelihood = block.likelihood(chunk.start, chunk.stop)
        filtered, totals = forward(likelihood, series.starts[chunk], block.matrices, message)
        evidence[chunk] += np.log(totals)
        best[:, chunk] = bits[:, filtered.argmax(axis=1)]
        # Unlike a matrix product, this rounds in the same way however the series is batched.
        probabilities[:, chunk] = np.einsum("ts,ms->mt", filtered, ones)
        message = filtered[-1].copy()
    return best, probabilities, evidence, (bits.T.copy(), message)

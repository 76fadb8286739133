"""The fitted chains on any series, given all of its steps."""

import numpy as np

from sklearn_rational._typing import BoolArray, FloatArray
from sklearn_rational.factorial.additive import Additive, whole_block
from sklearn_rational.factorial.beam import run_beam
from sklearn_rational.factorial.chains import Parameters
from sklearn_rational.factorial.inference.recursions import (
    MOST_EXACT,
    best_path,
    joint_states,
    on_probabilities,
)
from sklearn_rational.factorial.moves import covering_blocks, entangled
from sklearn_rational.factorial.series import Series, Tick, unwatched

# Margins of a beam whose path is only a start. With more chains than channels a wrong state can
# fit so well that no block undoes it, so the beam must be wider.
NARROW, WIDE = 5.0, 14.0


def best_states(series: Series, parameters: Parameters, tick: Tick = unwatched) -> BoolArray:
    """The most probable joint path; for many chains, the filter's path improved block by block."""
    n_chains, matrices = len(parameters.weights), parameters.matrices
    if not n_chains:
        return np.zeros((0, len(series.starts)), bool)
    if n_chains <= MOST_EXACT:
        return np.take(joint_states(n_chains), best_path(whole_block(series, parameters)), axis=1)
    margin = NARROW if n_chains <= len(series.values) else WIDE
    states = run_beam(series, parameters, tick=tick, margin=margin).hindsight
    model, rng = Additive(series, states, *parameters[:3]), np.random.default_rng(0)
    for _ in range(4):
        blocks = covering_blocks(model, rng)
        n_changed = sum(model.decode(chains, matrices.take(chains, axis=1)) for chains in blocks)
        if n_changed <= len(series.starts) // 200:
            break
    return model.states


def decode(series: Series, parameters: Parameters, tick: Tick = unwatched) -> Additive:
    return Additive(series, best_states(series, parameters, tick), *parameters[:3])


def additive_probabilities(series: Series, parameters: Parameters) -> FloatArray:
    """P(on); for many chains, given the best paths of all but each one's most entangled."""
    if len(parameters.weights) <= MOST_EXACT:
        return on_probabilities(whole_block(series, parameters))
    model, matrices, rng = decode(series, parameters), parameters.matrices, np.random.default_rng(0)
    blocks = (entangled(model, weight, rng, m) for m, weight in enumerate(model.weights))
    return np.array(
        [on_probabilities(model.block(block, matrices.take(block, axis=1)))[0] for block in blocks]
    )

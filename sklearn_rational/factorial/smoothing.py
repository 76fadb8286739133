"""The fitted chains on any series, given all of its steps."""

import numpy as np

from sklearn_rational._typing import FloatArray
from sklearn_rational.factorial.additive import Additive
from sklearn_rational.factorial.chains import Parameters
from sklearn_rational.factorial.filtering import run_filter
from sklearn_rational.factorial.ica import ICA
from sklearn_rational.factorial.moves import covering_blocks, entangled
from sklearn_rational.factorial.recursions import on_probabilities
from sklearn_rational.factorial.series import Series, Tick, unwatched

MOST_EXACT = 8  # chains that are decoded as one block
N_WARM_UP, N_DRAWS = 10, 60


def decode(series: Series, parameters: Parameters, tick: Tick = unwatched) -> Additive:
    """The most probable joint path; for many chains, the filter's path improved block by block."""
    n_chains, matrices = len(parameters.weights), parameters.matrices
    if n_chains <= MOST_EXACT:
        model = Additive(series, np.zeros((n_chains, len(series.starts)), bool), *parameters[:3])
        if n_chains:
            model.decode(np.arange(n_chains), matrices)
        return model
    model = Additive(series, run_filter(series, parameters, tick=tick).hindsight, *parameters[:3])
    rng = np.random.default_rng(0)
    for _ in range(4):
        blocks = covering_blocks(model, rng)
        if not sum(model.decode(chains, matrices.take(chains, axis=1)) for chains in blocks):
            break
    return model


def additive_probabilities(series: Series, parameters: Parameters) -> FloatArray:
    """P(on); for many chains, given the best paths of all but each one's most entangled."""
    model, matrices = decode(series, parameters), parameters.matrices
    n_chains, rng = len(model.weights), np.random.default_rng(0)
    if n_chains <= MOST_EXACT:
        return on_probabilities(model.block(np.arange(n_chains), matrices))
    blocks = (entangled(model, weight, rng, m) for m, weight in enumerate(model.weights))
    return np.array(
        [on_probabilities(model.block(block, matrices.take(block, axis=1)))[0] for block in blocks]
    )


def filtered_sources(
    series: Series, parameters: Parameters, causal: bool = False, tick: Tick = unwatched
) -> ICA:
    """The ICA model on the filter's path, every source at its mean variance."""
    assert parameters.source_shape is not None
    filtered = run_filter(series, parameters, tick=tick)
    states = filtered.best if causal else filtered.hindsight
    return ICA(series, states, *parameters[:3], parameters.source_shape)


def average_sources(
    series: Series, parameters: Parameters, seed: int
) -> tuple[FloatArray, FloatArray]:
    """P(on) and the mean amplitudes of the ICA model, by Gibbs sampling from the filter's path."""
    model, matrices = filtered_sources(series, parameters), parameters.matrices
    rng = np.random.default_rng(seed)
    on, amplitudes = np.zeros((2, *model.states.shape))
    for draw in range(-N_WARM_UP, N_DRAWS):
        for m in range(len(on)):
            model.set_chain(m, model.propose_chain(m, matrices.take([m], axis=1), rng))
        if draw >= 0:
            on += model.states
            amplitudes += model.mean_amplitudes()
    return on / N_DRAWS, amplitudes / N_DRAWS

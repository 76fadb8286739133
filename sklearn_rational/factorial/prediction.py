"""A fitted model at work on a series, under either likelihood. Chains are (chains, steps)."""

from typing import NamedTuple

import numpy as np

from sklearn_rational._typing import FloatArray
from sklearn_rational.factorial.emissions.channels import Tails
from sklearn_rational.factorial.emissions.model import Model
from sklearn_rational.factorial.emissions.sources import SourceModel
from sklearn_rational.factorial.inference import decoding, propagation
from sklearn_rational.factorial.inference.conditional import background_of
from sklearn_rational.factorial.series import Readings

Belief = decoding.BeamState | FloatArray  # the hypotheses, or under ICA each chain's odds


class FilterState(NamedTuple):
    """What ``filter`` carries from one batch to the next."""

    belief: Belief
    tails: Tails
    weights: FloatArray  # of the model that it belongs to


def filter_chains(
    readings: Readings, model: Model | SourceModel, proba: bool, belief: Belief | None = None
) -> tuple[np.ndarray, float, Belief]:
    """The chains given the steps so far, the log likelihood, and the belief after the last step."""
    if isinstance(model, SourceModel):
        assert not isinstance(belief, decoding.BeamState)
        on, _, _, evidence, odds = propagation.filter_sources(readings, model, belief)
        is_seen = ~np.isnan(readings.values).all(axis=0)
        return on if proba else on > 0.5, float(evidence[is_seen].sum()), odds
    assert not isinstance(belief, np.ndarray)
    best, on, log_likelihood, state = decoding.run_filter(readings, model, belief)
    return on if proba else best, log_likelihood, state


def smooth_chains(readings: Readings, model: Model | SourceModel, proba: bool) -> np.ndarray:
    """The chains given all the steps."""
    if isinstance(model, SourceModel):
        on = propagation.smooth_sources(readings, model).on
        return on if proba else on > 0.5
    if proba:
        return decoding.on_probabilities(readings, model)
    return _best_levels(readings, model) > 0


def smooth_sources(readings: Readings, model: Model | SourceModel, proba: bool) -> np.ndarray:
    """What multiplies each chain's weights, given all the steps."""
    if isinstance(model, SourceModel):
        return propagation.smooth_sources(readings, model).sources
    if not proba:
        return _best_levels(readings, model)
    sources = decoding.on_probabilities(readings, model)
    is_gradual = model.groups.untied().grades > 1
    if is_gradual.any():
        sources[is_gradual] = _best_levels(readings, model)[is_gradual]
    return sources


def _best_levels(readings: Readings, model: Model) -> np.ndarray:
    path = decoding.best_path(readings, model, decoding.THOROUGH._replace(maximise=True))[0]
    return decoding.chains_of(path.shown, model.groups.copies)


def smooth_background(readings: Readings, model: Model | SourceModel) -> FloatArray:
    """The level that no chain accounts for, as (channels, steps)."""
    if isinstance(model, SourceModel):
        return np.repeat(model.baseline[:, None], len(readings.starts), axis=1)
    return background_of(readings, model)

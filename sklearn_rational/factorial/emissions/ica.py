"""The paper's ICA likelihood: values = baseline + weights' · (states ⊙ amplitudes) + noise."""

from typing import Self

import numpy as np
from scipy.special import expit

from sklearn_rational._typing import BoolArray, FloatArray, IntArray
from sklearn_rational.factorial import prior
from sklearn_rational.factorial.emissions.base import ChainState
from sklearn_rational.factorial.emissions.regression import regress
from sklearn_rational.factorial.emissions.sources import (
    MEAN_VARIANCE,
    SourceModel,
    draw_variances,
    integrate,
    log_spike_odds,
    weigh_candidates,
)
from sklearn_rational.factorial.inference.propagation import smooth_sources
from sklearn_rational.factorial.inference.recursions import chain_path
from sklearn_rational.factorial.series import Priors, Readings, Tick, unwatched

N_CANDIDATES = 4


class ICA(ChainState):
    """Chains that gate sources. The state holds each source's variance, not its amplitude."""

    START_RATES = 1.0, 1.0  # a source that is on can still be silent, so that costs little

    def __init__(self, series: Readings, states: BoolArray, model: SourceModel) -> None:
        super().__init__(series, states, model.weights, model.baseline)
        self.noise_variance, self.variances = model.noise_variance, MEAN_VARIANCE * states
        self.source_shape, self.spike_rate = model.source_shape, model.spike_rate
        self.spike_odds = log_spike_odds(series, model.spike_rate)

    @classmethod
    def decoded(cls, series: Readings, model: SourceModel, tick: Tick = unwatched) -> Self:
        """The state in which each chain is on where that is the more probable."""
        return cls(series, smooth_sources(series, model, 1, tick).on > 0.5, model)

    def model(self, given: prior.FixedHyperparameters) -> SourceModel:
        """The parameters, with each chain's rates at their posterior means."""
        rates = prior.mean_rates(self.states, self.series.starts, given)
        fixed = self.source_shape, self.spike_rate
        return SourceModel(self.weights, self.baseline, self.noise_variance, *rates, *fixed)

    def add_chains(self, weights: FloatArray) -> None:
        super().add_chains(weights)
        self.variances = np.pad(self.variances, ((0, len(weights)), (0, 0)))

    def keep_chains(self, kept: BoolArray | IntArray) -> None:
        super().keep_chains(kept)
        self.variances = self.variances[kept]

    def set_chain(self, m: int, path: np.ndarray) -> None:
        self.states[m], self.variances[m] = path > 0, path

    @property
    def centred(self) -> FloatArray:
        return self.series.values - self.baseline[:, None]

    def propose_chain(self, m: int, matrices: FloatArray, rng: np.random.Generator) -> FloatArray:
        """Draw chain m and its variances, with every source's amplitude integrated out.

        Each step has a few candidate variances, the current one among them, and "on" is scored by
        their average. That is a Gibbs step on an extended space, and so exact for any shape.
        """
        n_steps = len(self.spike_odds)
        candidates = self.draw_candidates((N_CANDIDATES, n_steps), rng)
        np.copyto(candidates[0], self.variances[m], where=self.states[m])
        odds, chosen = weigh_candidates(
            self.centred, self.weights, self.noise_variance, self.variances, m, candidates,
            self.spike_odds, rng.random(n_steps),
        )  # fmt: skip
        return chosen * chain_path(odds, matrices, self.series.starts, rng)

    def draw_candidates(self, size: tuple[int, int], rng: np.random.Generator) -> FloatArray:
        return draw_variances(self.source_shape, size, rng)

    def mean_amplitudes(self) -> FloatArray:
        """E[states ⊙ amplitudes | the variances], as (chains, steps)."""
        fit, pull = integrate(self.centred, self.weights, self.noise_variance, self.variances)
        return self.variances * pull * expit(fit - self.spike_odds)

    def draw_parameters(self, priors: Priors, rng: np.random.Generator) -> float:
        """Draw the spikes and amplitudes, and given them the weights, baseline and noise."""
        centred, variance = self.centred, self.noise_variance
        fit = integrate(centred, self.weights, variance, self.variances)[0]
        ordinary = (rng.random(len(fit)) < expit(fit - self.spike_odds)).astype(float)
        # A draw from the prior, moved by the posterior mean of what it leaves unexplained.
        amplitudes = np.sqrt(self.variances) * rng.normal(size=self.variances.shape)
        centred -= self.weights.T @ amplitudes
        centred -= np.sqrt(variance)[:, None] * rng.normal(size=centred.shape)
        amplitudes += self.variances * integrate(centred, self.weights, variance, self.variances)[1]

        values, seen = self.series.values, ~np.isnan(centred)
        design, least = np.vstack([amplitudes, np.ones(len(fit))]), priors.least(len(amplitudes))
        precision = seen / variance[:, None]
        posterior = regress(design, values, precision, ordinary, priors.weight_variance, least)
        drawn = posterior.draw(np.vstack([self.weights, self.baseline]), rng)
        self.weights, self.baseline = drawn[:-1], drawn[-1]

        squares = np.where(seen, values - drawn.T @ design, 0) ** 2
        shape = priors.noise_shape + seen @ ordinary / 2
        scale = priors.noise_scale + squares @ ordinary / 2
        self.noise_variance = scale / rng.gamma(shape)
        return float(np.logaddexp(fit, self.spike_odds).sum()) + len(fit) * np.log1p(
            -self.spike_rate
        )

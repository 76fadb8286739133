"""The paper's ICA likelihood: values = baseline + weights' · (states ⊙ amplitudes) + noise."""

from typing import Self

import numpy as np
from scipy.special import expit

from sklearn_rational._typing import BoolArray, FloatArray, IntArray
from sklearn_rational.factorial.chains import Chains
from sklearn_rational.factorial.emissions.regression import regress
from sklearn_rational.factorial.emissions.sources import MEAN_VARIANCE, draw_variances, integrate
from sklearn_rational.factorial.inference.recursions import chain_path
from sklearn_rational.factorial.noise import Noise
from sklearn_rational.factorial.series import Priors, Series

N_CANDIDATES = 6


class ICA(Chains):
    """Chains that gate sources. The state holds each source's variance, not its amplitude."""

    source_shape: float

    def __init__(
        self,
        series: Series,
        states: BoolArray,
        weights: FloatArray,
        baseline: FloatArray,
        noise: Noise,
        source_shape: float,
    ) -> None:
        super().__init__(series, states, weights, baseline, noise)
        self.variances, self.source_shape = MEAN_VARIANCE * states, source_shape

    def copy(self) -> Self:
        twin = super().copy()
        twin.variances = self.variances.copy()
        return twin

    def add_chains(self, weights: FloatArray) -> None:
        super().add_chains(weights)
        self.variances = np.vstack([self.variances, np.zeros((len(weights), len(self.odds)))])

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
        others = self.variances.copy()
        others[m] = 0
        log_off, own, pull = integrate(self.centred, self.weights, self.noise.variance, others)
        candidates = draw_variances(self.source_shape, (N_CANDIDATES, len(log_off)), rng)
        candidates[0] = np.where(self.states[m], self.variances[m], candidates[0])
        widening = 1 + candidates * np.abs(own[m])
        log_on = log_off + (candidates * pull[m] ** 2 / widening - np.log(widening)) / 2
        top = np.maximum(log_on.max(axis=0), self.odds)
        running = np.cumsum(np.exp(log_on - top) + np.exp(self.odds - top), axis=0)
        log_odds = top + np.log(running[-1] / N_CANDIDATES) - np.logaddexp(log_off, self.odds)
        path = chain_path(log_odds, matrices, self.series.starts, rng)
        chosen = (running < rng.random(len(path)) * running[-1]).sum(axis=0)
        return path * candidates[chosen, np.arange(len(path))]

    def mean_amplitudes(self) -> FloatArray:
        """E[states ⊙ amplitudes | the variances], as (chains, steps)."""
        fit, _, pull = integrate(self.centred, self.weights, self.noise.variance, self.variances)
        return self.variances * pull * expit(fit - self.odds)

    def draw_parameters(self, priors: Priors, rng: np.random.Generator) -> float:
        """Draw the spikes and amplitudes, and given them the weights, baseline and noise."""
        centred, variance = self.centred, self.noise.variance
        fit = integrate(centred, self.weights, variance, self.variances)[0]
        ordinary = (rng.random(len(fit)) < expit(fit - self.odds)).astype(float)
        # A draw from the prior, moved by the posterior mean of what it leaves unexplained.
        amplitudes = np.sqrt(self.variances) * rng.normal(size=self.variances.shape)
        centred -= self.weights.T @ amplitudes
        centred -= np.sqrt(variance)[:, None] * rng.normal(size=centred.shape)
        amplitudes += self.variances * integrate(centred, self.weights, variance, self.variances)[2]

        values, seen = self.series.values, ~np.isnan(centred)
        design, least = np.vstack([amplitudes, np.ones(len(fit))]), priors.least(len(amplitudes))
        precision = seen / variance[:, None]
        posterior = regress(design, values, precision, ordinary, priors.weight_variance, least)
        drawn = posterior.draw(np.vstack([self.weights, self.baseline]), rng)
        self.weights, self.baseline = drawn[:-1], drawn[-1]

        squares = np.where(seen, values - drawn.T @ design, 0) ** 2
        shape = priors.noise_shape + seen @ ordinary / 2
        scale = priors.noise_scale + squares @ ordinary / 2
        self.noise = self.noise._replace(variance=scale / rng.gamma(shape))
        return float(np.logaddexp(fit, self.odds).sum()) + self.series.log_no_spikes

"""The additive likelihood: values = baseline + weights' · states + noise."""

from functools import partial
from typing import Self

import numpy as np

from sklearn_rational._typing import BoolArray, FloatArray, IntArray
from sklearn_rational.factorial.chains import Chains, Parameters
from sklearn_rational.factorial.emissions.regression import regress
from sklearn_rational.factorial.inference.recursions import (
    Block,
    best_path,
    draw_path,
    joint_states,
)
from sklearn_rational.factorial.noise import Noise, Weighing, block_likelihood, reestimate, weigh
from sklearn_rational.factorial.series import Priors, Series

# The full allowance for model error: the least noise, in standard units and as a share of the load.
LEAST_NOISE, LEAST_LOAD_NOISE = 0.15, 0.25


class Additive(Chains):
    """Chains that each add a fixed amount to every channel while they are on."""

    def __init__(
        self,
        series: Series,
        states: BoolArray,
        weights: FloatArray,
        baseline: FloatArray,
        noise: Noise,
    ) -> None:
        super().__init__(series, states, weights, baseline, noise)
        self.set_weights(weights)

    def copy(self) -> Self:
        twin = super().copy()
        twin.load = self.load.copy()
        return twin

    @property
    def residual(self) -> FloatArray:
        """Values less baseline and load; zero where missing."""
        residual = self.series.values - self.load
        residual -= self.baseline[:, None]
        residual[np.isnan(residual)] = 0
        return residual

    @property
    def standard_errors(self) -> FloatArray:
        """The residual in units of each channel's noise."""
        errors = self.residual
        errors /= np.sqrt(self.noise.variance)[:, None]
        return errors

    @property
    def overlap(self) -> FloatArray:
        """The inner products of the chains' weights, in units of the noise."""
        return self.weights / self.noise.variance @ self.weights.T

    def weigh(self) -> Weighing:
        return weigh(self.series.values, self.odds, self.baseline, self.load, self.noise)

    def log_likelihood(self) -> float:
        """log p(values | chains, weights, noise)."""
        return self.weigh().log_likelihood + self.series.log_no_spikes

    def set_weights(self, weights: FloatArray) -> None:
        self.weights, self.load = weights, weights.T @ self.states.astype(float)

    def set_chains(self, chains: IntArray, states: BoolArray) -> int:
        """Replace the paths of some chains, and return the number of steps that changed."""
        old = self.states[chains]
        steps = np.flatnonzero((states != old).any(axis=0))
        self.states[chains] = states
        if 8 * len(steps) > len(self.odds):  # then it is quicker to start again
            np.matmul(self.weights.T, self.states.astype(float), out=self.load)
        else:
            change = states[:, steps].astype(float) - old[:, steps]
            self.load[:, steps] += self.weights[chains].T @ change
        return len(steps)

    def block(self, chains: IntArray, matrices: FloatArray) -> Block:
        """The inference problem of these chains, with all the others held as they are."""
        current = np.zeros(len(self.odds), np.intp)
        for m in chains:
            current = 2 * current + self.states[m]
        levels = joint_states(len(chains)).T @ self.weights[chains]
        values = self.series.values
        likelihood = partial(
            block_likelihood,
            values,
            self.odds,
            self.baseline,
            self.load,
            self.noise,
            levels,
            current,
        )
        return Block(likelihood, matrices, self.series.starts)

    def decode(self, chains: IntArray, matrices: FloatArray) -> int:
        """Give these chains their best joint path; return the number of steps that changed."""
        path = best_path(self.block(chains, matrices))
        return self.set_chains(chains, np.take(joint_states(len(chains)), path, axis=1))

    def propose_chain(self, m: int, matrices: FloatArray, rng: np.random.Generator) -> BoolArray:
        """Draw chain m given all else, with the spikes and the noise's tails integrated out."""
        return draw_path(self.block(np.array([m]), matrices), rng) == 1

    def set_chain(self, m: int, path: np.ndarray) -> None:
        self.set_chains(np.array([m]), path[None])

    def draw_parameters(self, priors: Priors, rng: np.random.Generator) -> float:
        """One Gibbs pass over the weights, the baseline and the noise variances.

        Student-t noise is Gaussian given a gamma-distributed precision for each cell, and load
        noise is a Gaussian gain on the load. Given both, every update is conjugate.
        """
        values, noise, weighing = self.series.values, self.noise, self.weigh()
        ordinary = (rng.random(len(self.odds)) < weighing.ordinary).astype(float)
        half = (noise.dof + 1) / 2
        precision, scratch = weighing.precision, rng.gamma(half, 1 / half, values.shape)
        precision *= scratch  # in place from here on: on a long series, allocation is the cost
        gain = self._draw_gain(precision, rng) if noise.load_noise.any() else None

        variance, least = priors.weight_variance, priors.least(len(self.weights))
        always = np.ones((1, len(ordinary)), bool)
        if gain is None:
            design = np.vstack([self.states, always])
            posterior = regress(design, values, precision, ordinary, variance, least)
            drawn = posterior.draw(np.vstack([self.weights, self.baseline]), rng)
            self.baseline = drawn[-1]
            self.set_weights(drawn[:-1])
            errors = np.subtract(values, self.load, out=scratch)
        else:
            targets, trust = (values - self.baseline[:, None]) / gain, precision * gain**2
            posterior = regress(self.states, targets, trust, ordinary, variance, least[:-1])
            self.set_weights(posterior.draw(self.weights, rng))
            errors = np.subtract(values, gain * self.load, out=scratch)
            posterior = regress(always, errors, precision, ordinary, variance, least[-1:])
            self.baseline = posterior.draw(self.baseline[None], rng)[0]

        errors -= self.baseline[:, None]
        squares = np.fmax(np.square(errors, out=errors), 0, out=errors)  # fmax turns NaN into 0
        squares *= precision
        shape = priors.noise_shape + np.count_nonzero((precision > 0) & (ordinary > 0), axis=1) / 2
        scale = priors.noise_scale + noise.variance * (squares @ ordinary) / 2
        drawn = scale / rng.gamma(shape)
        self.noise = noise._replace(variance=np.where(priors.tolerance, noise.variance, drawn))
        return weighing.log_likelihood + self.series.log_no_spikes

    def _draw_gain(self, precision: FloatArray, rng: np.random.Generator) -> FloatArray:
        """Draw each cell's gain on the load, and turn ``precision`` into that of what is left."""
        floor, growth = self.noise.variance[:, None], self.noise.load_noise[:, None]
        width = self.noise.width(self.load)
        precision *= width / floor
        spread = np.sqrt(growth / width / np.where(precision > 0, precision, 1))
        return rng.normal(1 + growth * self.load * self.residual / width, spread)

    def _weigh_to_fit(self) -> Weighing:
        """A fit so poor that most steps pass for spikes must still learn from them."""
        weighing = self.weigh()
        if weighing.ordinary.mean() < 0.5:
            weighing.ordinary[:] = 1
        return weighing

    def fit_weights(self, priors: Priors) -> float:
        """One reweighted least-squares step; return the log Occam factor of the weights."""
        _, ordinary, precision = self._weigh_to_fit()
        design = np.vstack([self.states, np.ones(len(ordinary), bool)])
        variance, least = priors.weight_variance, priors.least(len(self.weights))
        posterior = regress(design, self.series.values, precision, ordinary, variance, least)
        mode = posterior.mode()
        self.baseline = mode[-1]
        self.set_weights(mode[:-1])
        volume = np.linalg.slogdet(posterior.precision * variance[:, None, None])[1].sum()
        return -float(volume + (mode**2 / variance).sum()) / 2

    def fit_noise(self, priors: Priors) -> None:
        """One step towards the most probable noise levels."""
        noise = reestimate(
            self.series.values, self.baseline, self.load, self.noise, self._weigh_to_fit(),
            priors.noise_shape, priors.noise_scale,
        )  # fmt: skip
        self.noise = noise._replace(
            variance=np.maximum(noise.variance, (priors.tolerance * LEAST_NOISE) ** 2),
            load_noise=np.maximum(noise.load_noise, (priors.tolerance * LEAST_LOAD_NOISE) ** 2),
        )


def whole_block(
    series: Series, parameters: Parameters, log_scale: FloatArray | None = None
) -> Block:
    """The inference problem of all the chains at once; see ``block_likelihood``."""
    weights, baseline, noise = parameters[:3]
    levels, odds = joint_states(len(weights)).T @ weights, series.spike_odds

    def likelihood(start: int, stop: int) -> FloatArray:
        values, none = series.values[:, start:stop].copy(), np.zeros(stop - start, np.intp)
        return block_likelihood(
            values, odds[start:stop], baseline, np.zeros_like(values), noise, levels, none,
            0, stop - start, None if log_scale is None else log_scale[start:stop],
        )  # fmt: skip

    return Block(likelihood, parameters.matrices, series.starts)

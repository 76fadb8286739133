"""The additive likelihood as the slice sampler sees it.

    y_t = baseline + Σ_m s_tm w_m + b_t + N(0, c noise_t)        in a Gaussian channel
    b_t = memory · (b_(t-1), b_(t-2)) + N(0, drift_t)
    events_t ~ Poisson(baseline + Σ_m s_tm w_m)                  in a count channel

A dispersed count is negative binomial: a Poisson number of bursts, each of a logarithmic size.

The sampler draws the chains s, the weights, the baseline, the background b and each channel's noise
level c. The memory, the dispersion and the course of the variances are given. With no background
and constant noise, the Gaussian channels are the published model with every amplitude fixed at 1.
"""

from typing import NamedTuple, Self

import numpy as np
from scipy.special import exprel, gammaln

from sklearn_rational._running import require_memory
from sklearn_rational._typing import BoolArray, FloatArray
from sklearn_rational.factorial.emissions.base import ChainState
from sklearn_rational.factorial.emissions.regression import WeightPosterior
from sklearn_rational.factorial.inference import kalman
from sklearn_rational.factorial.inference.recursions import chain_path
from sklearn_rational.factorial.series import Priors, Readings
from sklearn_rational.factorial.simulation import draw_background

RATE_SHAPE = 0.5  # of the gamma prior on what a chain adds to a count; under 1, most add little
LEAST_RATE = 1e-100


class Disturbances(NamedTuple):
    """The given part of the Gaussian channels' noise and background."""

    noise: FloatArray  # (channels, steps), the variance at a noise level of 1
    drift: FloatArray  # (channels, steps)
    memory: FloatArray  # (2, channels); zeros where there is no background
    spread: FloatArray  # (channels,), the variance of b before the first step

    @classmethod
    def white(cls, n_channels: int, n_steps: int) -> Self:
        ones = np.ones((n_channels, n_steps))
        return cls(ones, 0 * ones, np.zeros((2, n_channels)), np.zeros(n_channels))


class Additive(ChainState):
    """Chains that each add a fixed amount to every channel while they are on."""

    START_RATES = 0.005, 0.9  # a chain that is mostly on would stay to offset the baseline

    def __init__(
        self,
        readings: Readings,
        states: BoolArray,
        weights: FloatArray,
        baseline: FloatArray,
        disturbances: Disturbances,
        noise_level: FloatArray,
        dispersion: FloatArray | float = 0.0,
    ) -> None:
        super().__init__(readings, states, weights, baseline)
        self.disturbances, self.noise_level = disturbances, noise_level
        self.dispersion = dispersion + np.zeros(len(baseline))
        self.observe(readings)
        self.set_background(self.smooth(self.residual()).level)

    def observe(self, readings: Readings) -> None:
        self.series, self.n = readings, readings.n_gaussian
        self.seen = 1.0 * ~np.isnan(readings.values)
        self.channel, self.step = np.nonzero(readings.values[self.n :] > 0)  # of each event
        self.channel += self.n
        self.events = np.ceil(readings.values[self.channel, self.step]).astype(int)
        self.is_flag = readings.is_binary[self.channel]
        self.bursty = np.flatnonzero(self.dispersion[self.channel])
        require_memory(40 * self.events[self.bursty].sum(dtype=float), "Sampling such large counts")
        # The rate of bursts, for each unit of a count's mean.
        self.exposure = (self.seen / exprel(np.log1p(self.dispersion))[:, None])[self.n :]

    def set_background(self, background: FloatArray) -> None:
        """Keep what every chain's update needs: each cell's precision, and its error times that."""
        self.background = background
        self.precision = self.seen[: self.n] / self.disturbances.noise / self.noise_level[:, None]
        self.pull = np.nan_to_num(self.residual() - background, copy=False) * self.precision

    def residual(self) -> FloatArray:
        """The Gaussian channels less the baseline and the chains."""
        load = self.weights[:, : self.n].T @ self.states.astype(float)
        load += self.baseline[: self.n, None]
        return np.subtract(self.series.values[: self.n], load, out=load)

    def shares(self) -> FloatArray:
        """What each chain, and last the baseline, adds to the rate of each event."""
        chains = self.weights[:, self.channel] * self.states[:, self.step]
        return np.vstack([chains, np.maximum(self.baseline[self.channel], LEAST_RATE)])

    def log_events(self, rate: FloatArray) -> FloatArray:
        """log y! P(y) / P(0) for each count y above zero."""
        flags = rate + np.log(-np.expm1(-rate))
        result = np.where(self.is_flag, flags, self.events * np.log(rate))
        events, odds = self.events[self.bursty], self.dispersion[self.channel[self.bursty]]
        shape = rate[self.bursty] / odds
        result[self.bursty] = gammaln(events + shape) - gammaln(shape) - events * np.log1p(1 / odds)
        return result

    def draw_weights(self, n_chains: int, priors: Priors, rng: np.random.Generator) -> FloatArray:
        weights, scale = priors.draw_weights(n_chains, rng), np.sqrt(priors.weight_variance)
        weights[:, self.n :] = rng.gamma(RATE_SHAPE, scale[self.n :], weights[:, self.n :].shape)
        return weights

    def propose_chain(self, m: int, matrices: FloatArray, rng: np.random.Generator) -> BoolArray:
        weight, rates = self.weights[m, : self.n], self.weights[m, self.n :]
        log_odds = weight @ self.pull + (self.states[m] - 0.5) * (weight**2 @ self.precision)
        if len(rates):
            off = np.delete(self.shares(), m, axis=0).sum(axis=0)
            gain = self.log_events(off + self.weights[m, self.channel]) - self.log_events(off)
            log_odds += np.bincount(self.step, gain, len(log_odds)) - rates @ self.exposure
        return chain_path(log_odds, matrices, self.series.starts, rng)

    def set_chain(self, m: int, path: np.ndarray) -> None:
        steps = np.flatnonzero(path != self.states[m])
        change = np.outer(self.weights[m, : self.n], np.where(path[steps], 1, -1))
        self.pull[:, steps] -= change * self.precision[:, steps]
        self.states[m] = path

    def copy(self) -> Self:
        twin = super().copy()
        twin.pull = self.pull.copy()
        return twin

    def draw_parameters(self, priors: Priors, rng: np.random.Generator) -> float:
        """Draw the weights with the background integrated out, then that, then the noise."""
        design = np.vstack([self.states, np.ones(len(self.series.starts))])
        log_likelihood = self._log_likelihood(design)
        gaussian = self._weight_posterior(design, priors).draw(
            np.vstack([self.weights, self.baseline])[:, : self.n], rng
        )
        drawn = np.hstack([gaussian, self._draw_rates(design, priors, rng)])
        self.weights, self.baseline = drawn[:-1], drawn[-1]

        residual, (noise, drift, memory, spread) = self.residual(), self.disturbances
        background = np.zeros_like(residual)
        if memory.any():  # a draw from the prior, moved by the smooth of what it leaves
            shocks = np.sqrt(drift) * rng.normal(size=drift.shape)
            background = draw_background(shocks, memory, spread, self.series.starts, rng)
            errors = np.sqrt(noise * self.noise_level[:, None]) * rng.normal(size=noise.shape)
            background += self.smooth(residual - background - errors).level
        squares = np.nansum((residual - background) ** 2 / noise, axis=1)
        shape = priors.noise_shape + self.seen[: self.n].sum(axis=1) / 2
        self.noise_level = (priors.noise_scale + squares / 2) / rng.gamma(shape)
        self.set_background(background)
        return log_likelihood

    def smooth(self, residual: FloatArray) -> kalman.Smoothed:
        noise, drift, memory, spread = self.disturbances
        noise = noise * self.noise_level[:, None]
        return kalman.smooth(residual, noise, drift, memory, spread, self.series.starts)

    def _log_likelihood(self, design: FloatArray) -> float:
        """Of the readings given the chains and weights, with the background integrated out."""
        if self.disturbances.memory.any():
            gaussian = self.smooth(self.residual()).log_likelihood.sum()
        else:
            precision = np.where(self.seen[: self.n], self.precision, 1)
            gaussian = (np.log(precision) - self.pull**2 / precision).sum() / 2
        gaussian -= self.seen[: self.n].sum() * np.log(2 * np.pi) / 2
        rates = np.vstack([self.weights, self.baseline])[:, self.n :]
        events = self.log_events(self.shares().sum(axis=0)) - gammaln(self.events + 1)
        return float(gaussian + events.sum() - (rates * (design @ self.exposure.T)).sum())

    def _weight_posterior(self, design: FloatArray, priors: Priors) -> WeightPosterior:
        noise, drift, memory, spread = self.disturbances
        n_terms, values, starts = len(design), self.series.values, self.series.starts
        # Without a background, each run of steps with the same chains on counts as one.
        firsts = np.flatnonzero(np.append(True, np.diff(self.states).any(axis=0)))
        runs, sums = (
            design[:, firsts],
            (self.precision, self.precision * np.nan_to_num(values[: self.n])),
        )
        precision, pull = (np.add.reduceat(cells, firsts, axis=1) for cells in sums)
        gram, pull = np.empty((self.n, n_terms, n_terms)), pull @ runs.T
        for d in range(self.n):
            if memory[:, d].any():
                white = np.empty((len(starts), n_terms + 1))
                kalman.whiten(
                    np.ascontiguousarray(design.T), values[d], noise[d] * self.noise_level[d],
                    drift[d], memory[0, d], memory[1, d], spread[d], starts,
                    np.empty((2, n_terms + 1)), white,
                )  # fmt: skip
                products = white[:, :-1].T @ white
                gram[d], pull[d] = products[:, :-1], products[:, -1]
            else:
                gram[d] = runs * precision[d] @ runs.T
        variance, least = priors.weight_variance[: self.n], priors.least(n_terms - 1)[:, : self.n]
        return WeightPosterior.of(gram, pull, variance, least)

    def _draw_rates(
        self, design: FloatArray, priors: Priors, rng: np.random.Generator
    ) -> FloatArray:
        """Share the bursts among their causes, given which each rate is gamma distributed."""
        if not len(self.exposure):
            return np.empty((len(design), 0))
        shares = self.shares()
        rate = shares.sum(axis=0)
        # A flag stands for a first event, and those that come in the rest of the step.
        rest = np.maximum(rate + np.log1p(rng.random(len(rate)) * np.expm1(-rate)), 0)
        events = np.where(self.is_flag, 1 + rng.poisson(rest), self.events)
        # Each event of a dispersed count starts a burst, or joins one as in a Chinese restaurant.
        sizes = events[self.bursty]
        owner = np.repeat(self.bursty, sizes)
        n_earlier = np.arange(len(owner)) - np.repeat(np.cumsum(sizes) - sizes, sizes)
        shape = rate[owner] / self.dispersion[self.channel[owner]]
        np.subtract.at(events, owner, rng.random(len(owner)) * (shape + n_earlier) > shape)
        caused = np.zeros((len(self.baseline), len(design)))
        np.add.at(caused, self.channel, rng.multinomial(events, (shares / rate).T))
        exposure = design @ self.exposure.T + priors.weight_variance[self.n :] ** -0.5
        return rng.gamma(RATE_SHAPE + caused[self.n :].T) / exposure

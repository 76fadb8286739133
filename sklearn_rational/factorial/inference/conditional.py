"""The Gaussian channels given a path: a regression on the counts, with coloured errors."""

import numpy as np
from scipy.signal import lfilter

from sklearn_rational._typing import BoolArray, FloatArray
from sklearn_rational.factorial.emissions.model import Background, Model
from sklearn_rational.factorial.inference import kalman
from sklearn_rational.factorial.inference.decoding import Path, best_path
from sklearn_rational.factorial.series import Readings


class Conditional:
    """A model's Gaussian channels, rotated, and what a path says of each step.

    Two terms are simpler here than in the beam: the size of a run varies in each channel on its
    own, and a blurred reading is Gaussian with the variance of the uniform.
    """

    def __init__(self, readings: Readings, model: Model, path: Path) -> None:
        self.starts, n = readings.starts, model.n_gaussian
        n_regimes = len(model.background.noise)
        self.values = np.where(
            path.regime == n_regimes, np.nan, model.rotation.apply(readings.values[:n])
        )
        self.regimes = (path.regime == np.arange(n_regimes)[:, None]).astype(float)
        before = earlier(path.counts, self.starts)
        self.was_on, self.switches = before.astype(float), np.abs(path.counts - before) * 1.0
        self.design = np.vstack([path.counts, np.ones(len(self.starts))])
        self.blurred = np.flatnonzero((path.fraction < 1) & self.switches.any(axis=0))
        self.blurred_moves = (path.counts[:, self.blurred] - before[:, self.blurred]) * 1.0
        self.design[:-1, self.blurred] -= (1 - path.fraction[self.blurred]) * self.blurred_moves
        self.groups = model.groups._replace(weights=model.groups.weights[:, :n].copy())
        self.baseline, self.background = model.baseline[:n].copy(), model.background
        self.rotation = model.rotation

    def residual(self) -> FloatArray:
        load = self.groups.weights.T @ self.design[:-1]
        for d in np.flatnonzero(self.background.lag):
            load[d] = lagged(load[d], self.background.lag[d], self.starts)
        load += self.baseline[:, None]
        return np.subtract(self.values, load, out=load)

    def variances(self, background: Background) -> tuple[FloatArray, FloatArray]:
        groups = self.groups
        squares = groups.weights.T**2
        noise = background.noise.T @ self.regimes + (squares * groups.chain_noise) @ self.was_on
        noise[:, self.blurred] += (groups.weights.T @ self.blurred_moves) ** 2 / 12
        squares = squares * (1 - background.lag[:, None]) ** 2
        drift = background.drift.T @ self.regimes + (squares * groups.size_variance) @ self.switches
        return noise, drift

    def smooth(self, residual: FloatArray, background: Background) -> kalman.Smoothed:
        noise, drift = self.variances(background)
        return kalman.smooth(
            residual, noise, drift, background.memory, background.spread, self.starts
        )


def earlier(counts: np.ndarray, starts: BoolArray) -> np.ndarray:
    """Each group's count a step before, which is 0 where a series starts."""
    before = np.empty_like(counts)
    before[:, 1:] = counts[:, :-1]
    before[:, starts] = 0
    return before


def lagged(load: FloatArray, lag: float, starts: BoolArray) -> FloatArray:
    pieces = np.split(load, np.flatnonzero(starts)[1:], axis=-1)
    return np.concatenate([lfilter([1 - lag], [1, -lag], piece) for piece in pieces], axis=-1)


def background_of(readings: Readings, model: Model) -> FloatArray:
    """The baseline plus E[b | all steps, the best path], as (channels, steps)."""
    given = Conditional(readings, model, best_path(readings, model)[0])
    level = np.repeat(model.baseline[:, None], len(readings.starts), axis=1)
    moving = given.smooth(given.residual(), model.background).level
    level[: model.n_gaussian] += moving * model.background.moves[:, None]
    return model.rotation.undo(level)

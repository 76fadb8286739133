"""What the slice sampler asks of a likelihood."""

import copy
from abc import ABC, abstractmethod
from typing import Self

import numpy as np

from sklearn_rational._typing import BoolArray, FloatArray, IntArray
from sklearn_rational.factorial import prior
from sklearn_rational.factorial.series import Priors, Readings


class ChainState(ABC):
    """The paths of some chains over a series, with the parameters that tie the two together.

    Rows of the arrays over time may be changed in place. Parameters are only ever replaced.
    """

    START_RATES: tuple[float, float]  # the on rate and stay rate of a chain in a run from the prior

    def __init__(
        self, series: Readings, states: BoolArray, weights: FloatArray, baseline: FloatArray
    ) -> None:
        self.series, self.states, self.weights, self.baseline = series, states, weights, baseline

    @abstractmethod
    def propose_chain(self, m: int, matrices: FloatArray, rng: np.random.Generator) -> np.ndarray:
        """Draw chain m given the rest, as an array over the steps that is zero where it is off."""

    @abstractmethod
    def set_chain(self, m: int, path: np.ndarray) -> None:
        """Take up a proposal."""

    @abstractmethod
    def draw_parameters(self, priors: Priors, rng: np.random.Generator) -> float:
        """Draw all but the chains; return the log likelihood before the draw."""

    def draw_weights(self, n_chains: int, priors: Priors, rng: np.random.Generator) -> FloatArray:
        """Weights from the prior."""
        return priors.draw_weights(n_chains, rng)

    def copy(self) -> Self:
        twin = copy.copy(self)
        twin.keep_chains(np.arange(len(self.weights)))
        return twin

    def counts(self) -> prior.Transitions:
        return prior.count_transitions(self.states, self.series.starts)

    def add_chains(self, weights: FloatArray) -> None:
        """Append chains that are always off."""
        self.states = np.pad(self.states, ((0, len(weights)), (0, 0)))
        self.weights = np.vstack([self.weights, weights])

    def keep_chains(self, kept: BoolArray | IntArray) -> None:
        """Select or reorder chains."""
        self.states, self.weights = self.states[kept], self.weights[kept]

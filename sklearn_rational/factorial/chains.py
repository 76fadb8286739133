"""What the two likelihoods have in common, and what a fit keeps of either."""

import copy
from typing import NamedTuple, Self

from sklearn_rational._typing import BoolArray, FloatArray, IntArray
from sklearn_rational.factorial import prior
from sklearn_rational.factorial.emissions.base import ChainState
from sklearn_rational.factorial.inference.recursions import transition_matrices
from sklearn_rational.factorial.noise import Noise
from sklearn_rational.factorial.series import Series


class Parameters(NamedTuple):
    """A fitted model, in standard units."""

    weights: FloatArray  # (chains, channels)
    baseline: FloatArray  # (channels,)
    noise: Noise
    on_rate: FloatArray
    stay_rate: FloatArray
    source_shape: float | None  # None for the additive likelihood

    @property
    def matrices(self) -> FloatArray:
        """For a window cut from the running process, in which chains may already be on."""
        share = prior.stationary_share(self.on_rate, self.stay_rate)
        return transition_matrices(self.on_rate, self.stay_rate, share)


class Chains(ChainState):
    """The paths of some chains over a series, with the parameters that tie the two together."""

    source_shape: float | None = None

    def __init__(
        self,
        series: Series,
        states: BoolArray,
        weights: FloatArray,
        baseline: FloatArray,
        noise: Noise,
    ) -> None:
        self.series, self.odds = series, series.spike_odds
        self.states, self.weights, self.baseline, self.noise = states, weights, baseline, noise

    def copy(self) -> Self:
        """A copy that can be changed freely. Only arrays over time are ever changed in place."""
        twin = copy.copy(self)
        twin.states = self.states.copy()
        return twin

    def counts(self, chains: IntArray | slice = slice(None)) -> prior.Transitions:
        return prior.count_transitions(self.states[chains], self.series.starts)

    def parameters(self, given: prior.FixedHyperparameters) -> Parameters:
        """The parameters, with each chain's rates at their posterior means."""
        counts = self.counts()
        _, gamma, delta = given.typical(len(self.weights), len(self.odds))
        rates = prior.on_probability(counts), prior.stay_probability(counts, gamma, delta)
        return Parameters(self.weights, self.baseline, self.noise, *rates, self.source_shape)

"""Profile the exponent out of the likelihood.

The exponent changes how a learner responds and never what it learns. So the learners run once for
each setting of the other parameters, and Newton's method finds the best exponent for their beliefs.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from sklearn_rational._compile import kernel
from sklearn_rational._typing import FloatArray, IntArray
from sklearn_rational.categorization.inference.simd import WIDTH, broadcast, load, padded, total
from sklearn_rational.categorization.rows import MISSING

IMPOSSIBLE = -1e100  # stands for the log of 0, and can be squared
LEAST_PROBABILITY = 1e-300
NEGLIGIBLE_GAIN = 1e-9  # nats; so small that finite differences of the profile are smooth
MOST_STEPS = 40


class Odds(NamedTuple):
    """The beliefs of weighted learners on the trials that have a response."""

    logs: FloatArray  # (n_learners, n_options, n_padded) over the largest; the response is first
    chance: FloatArray  # (n_padded,) 1 / n_options
    log_weights: FloatArray  # (n_learners,)


class OddsReader:
    """Picks the odds out of a session's beliefs. It pads with trials that have a single option."""

    def __init__(self, responses: IntArray, n_options: IntArray, most_options: int) -> None:
        trials = np.flatnonzero(responses != MISSING)
        padding = (0, padded(len(trials)) - len(trials))
        n_options, ranks = (
            np.pad(n_options[trials], padding, constant_values=1),
            np.arange(most_options),
        )
        options = (np.pad(responses[trials], padding) + ranks[:, None]) % n_options
        self._cells = np.pad(trials, padding) * most_options + options
        self._blank = np.where(ranks[:, None] < n_options, 0.0, IMPOSSIBLE)
        self._chance = 1 / n_options

    def __call__(self, beliefs: FloatArray, shares: FloatArray) -> Odds:
        logs = beliefs.reshape(len(beliefs), -1).take(self._cells, axis=1)
        with np.errstate(divide="ignore"):
            np.maximum(np.log(logs, out=logs), IMPOSSIBLE, out=logs)
        logs -= logs.max(axis=1, keepdims=True)
        logs += self._blank
        return Odds(logs, self._chance, np.log(shares / shares.sum()))


@kernel
def _log_likelihood(
    logs: FloatArray, chance: FloatArray, log_weights: FloatArray, exponent: float, lapse: float
) -> tuple[float, float, float]:
    """The log likelihood, and its first two derivatives by the exponent."""
    shift, mass, first, second = -(LEAST_PROBABILITY**-1), 0.0, 0.0, 0.0
    for learner in range(len(logs)):
        value = slope = bend = broadcast(chance, 0)
        for t in range(0, len(chance), WIDTH):
            chosen = load(logs, (learner, 0, t))
            power = norm = math.exp(exponent * chosen)
            mean, square = power * chosen, power * chosen * chosen
            for option in range(1, logs.shape[1]):
                other = load(logs, (learner, option, t))
                term = math.exp(exponent * other)
                norm, mean, square = norm + term, mean + term * other, square + term * other * other
            mean, square, attentive = mean / norm, square / norm, (1 - lapse) * power / norm
            p = attentive + lapse * load(chance, t) + LEAST_PROBABILITY
            share, gap = attentive / p, chosen - mean
            value, slope = value + math.log(p), slope + share * gap
            bend += share * ((1.0 - share) * gap * gap - square + mean * mean)
        own, own_slope = total(value) + log_weights[learner], total(slope)
        kept, weight = math.exp(min(shift - own, 0.0)), math.exp(min(own - shift, 0.0))
        mass, first = kept * mass + weight, kept * first + weight * own_slope
        second, shift = kept * second + weight * (total(bend) + own_slope**2), max(shift, own)
    return shift + math.log(mass), first / mass, second / mass - (first / mass) ** 2


def best_exponent(
    sessions: Sequence[Odds], lapse: float, low: float, high: float
) -> tuple[float, float]:
    """The greatest log likelihood of the sessions, and the exponent that has it."""
    exponent, best, tried = min(max(1.0, low), high), (-math.inf, low), set()
    for _ in range(MOST_STEPS):
        terms = (_log_likelihood(*odds, exponent, lapse) for odds in sessions)
        value, slope, bend = map(sum, zip(*terms, strict=True))
        best = max(best, (value, exponent))
        tried.add(exponent)
        low, high = (exponent, high) if slope > 0 else (low, exponent)
        if low == high or slope * slope <= -2 * bend * NEGLIGIBLE_GAIN:
            break
        step = -slope / bend if bend < 0 else math.copysign(math.inf, slope)
        exponent = min(max(exponent + step, low), high)
        if exponent in tried:  # Newton's step left the bracket
            exponent = math.sqrt(low * high)
    return best

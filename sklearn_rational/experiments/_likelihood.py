"""The likelihood of a participant's responses, whose partition of the stimuli is not observed.

It is the mean, over learners who get the participant's trials, of the probability that a learner
makes all of the responses. Under local MAP learners differ only at exact ties, so a few distinct
ones usually give the mean exactly. Learners with one particle all differ, and after some hundred
trials one of them would carry the whole mean. They are therefore resampled by how well they have
predicted the responses so far, which is sequential Monte Carlo and keeps the estimate unbiased.
"""

import math
import zlib
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from sklearn_rational._typing import FloatArray, IntArray
from sklearn_rational.categorization.inference.randomness import spawn_seeds
from sklearn_rational.categorization.rows import MISSING
from sklearn_rational.experiments._exponent import LEAST_PROBABILITY, Odds, OddsReader
from sklearn_rational.experiments._learners import Memories, continue_learners, learner_seeds
from sklearn_rational.experiments._models import Model, Values
from sklearn_rational.experiments._responses import draw_responses, respond
from sklearn_rational.experiments._session import Session

TRIALS_A_STRETCH = 15  # between two chances to resample
# Resampling follows this power of the weights, since a learner who trails now may lead later.
TEMPERING = 0.5
LEAST_EFFECTIVE_SHARE = 0.5  # of the learners, below which they are resampled
N_RUNS = 8  # independent estimates, whose spread gives the Monte Carlo error
GROWTH = (1, 4, 16)  # the multiples of n_learners that are tried until that error is small
MOST_LEARNERS = 3200  # that a multiple of n_learners may reach, which bounds its memory
SMALL_ERROR = 0.25  # nats


class Prediction(NamedTuple):
    """What a model expects of a participant."""

    probabilities: FloatArray  # (n_trials, n_options) given the earlier trials and responses
    log_likelihood: float
    error: float  # the Monte Carlo standard error of the log likelihood; NaN if not yet known


@dataclass(frozen=True)
class Choices:
    """A session with a participant's responses."""

    session: Session
    responses: IntArray  # (n_trials,) codes, MISSING where there was none

    @property
    def n_choices(self) -> int:
        return int(np.count_nonzero(self.responses != MISSING))

    @cached_property
    def _read_odds(self) -> OddsReader:
        return OddsReader(self.responses, self.session.n_options, self.session.most_options)

    def odds(self, model: Model, values: Values, seeds: IntArray) -> tuple[Odds, int]:
        """The learners' odds, whatever the response rule, and a checksum of their partitions."""
        record = model.run(values, self.session, self.session.in_order, seeds, merge=True)
        return self._read_odds(record.beliefs, record.shares), zlib.crc32(record.clusters.data)

    def estimate(self, model: Model, values: Values, seeds: IntArray) -> Prediction:
        """The prediction from one learner for each seed."""
        if is_resampled(model):
            return self._filter(model, values, seeds)
        beliefs, _, shares = model.run(values, self.session, self.session.in_order, seeds, True)
        respond(beliefs, self.session.n_options, values["exponent"], values["lapse"])
        mean, logs = _mix(beliefs, np.log(shares / shares.sum()), self.responses)
        exact = not model.clusters or shares.min() > 1
        return Prediction(mean, float(np.logaddexp.reduce(logs)), 0.0 if exact else math.nan)

    def predict(self, model: Model, values: Values, n_learners: int, seed: int) -> Prediction:
        """The prediction with its Monte Carlo error, from learners that no search has seen."""
        seeds = iter(spawn_seeds(seed, N_RUNS * len(GROWTH)))
        for n in sorted({multiplied(n_learners, growth) for growth in GROWTH}):
            runs = []
            for _ in range(N_RUNS):
                fresh = learner_seeds(next(seeds), n)
                runs.append(self.estimate(model, values, fresh))
                if runs[-1].error == 0:
                    return runs[-1]
            equal = np.full(N_RUNS, -math.log(N_RUNS))
            mean, logs = _mix(np.array([run.probabilities for run in runs]), equal, self.responses)
            if (error := _error_of_log_mean(logs)) < SMALL_ERROR:
                break
        return Prediction(mean, float(np.logaddexp.reduce(logs)), error)

    def simulated(self, model: Model, values: Values, seed: int) -> "Choices":
        """The same trials with one learner's responses, wherever the participant gave one."""
        seeds, session = learner_seeds(seed, 2), self.session
        beliefs = model.run(values, session, session.in_order, seeds[:1], merge=False).beliefs
        respond(beliefs, session.n_options, values["exponent"], values["lapse"])
        responses = np.empty((1, session.n_trials), np.int64)
        draw_responses(beliefs, seeds[1:], responses)
        return Choices(session, np.where(self.responses == MISSING, MISSING, responses[0]))

    def _filter(self, model: Model, values: Values, seeds: IntArray) -> Prediction:
        session, n = self.session, len(seeds)
        learner, schedule = model.learner(values, session), model.schedule(session)
        base_rates = model.base_rates(learner, session, session.in_order)
        memories = Memories.empty(n, learner.prior.n_stats, 2 * TRIALS_A_STRETCH)
        logs, means, rng = np.full(n, -math.log(n)), [], np.random.default_rng(seeds[0])
        for start in range(0, session.n_trials, TRIALS_A_STRETCH):
            trials = slice(start, min(start + TRIALS_A_STRETCH, session.n_trials))
            chances = np.exp(TEMPERING * (logs - logs.max()))
            chances, offset = chances / chances.sum(), rng.random()
            if n * (chances @ chances) * LEAST_EFFECTIVE_SHARE > 1:  # systematic resampling
                parents = chances.cumsum()[:-1].searchsorted((offset + np.arange(n)) / n)
                memories = memories.take(parents, 2 * TRIALS_A_STRETCH)
                logs = logs[parents] - np.log(n * chances[parents])
            elif memories.n_used.max() + TRIALS_A_STRETCH >= memories.stats.shape[2]:
                room = min(memories.stats.shape[2], session.n_trials - start)
                memories = memories.take(np.arange(n), room)
            beliefs = continue_learners(
                memories, learner, schedule, session.in_order, seeds, trials, session.most_options
            )
            beliefs *= base_rates[:, trials]
            respond(beliefs, session.n_options[trials], values["exponent"], values["lapse"])
            mean, logs = _mix(beliefs, logs, self.responses[trials])
            means.append(mean)
        return Prediction(np.vstack(means), float(np.logaddexp.reduce(logs)), math.nan)


def multiplied(n_learners: int, multiple: int) -> int:
    return max(n_learners, min(multiple * n_learners, MOST_LEARNERS))


def is_resampled(model: Model) -> bool:
    """Whether the responses steer which learners are run, so that the exponent does too."""
    return model.samples and model.n_particles == 1


def _mix(
    probabilities: FloatArray, log_weights: FloatArray, responses: IntArray
) -> tuple[FloatArray, FloatArray]:
    """Average learners, each weighted by the probability that it gave to the earlier responses.

    Returns the mean on each trial, and the log weights after the last.
    """
    chosen = probabilities[:, np.arange(len(responses)), responses]
    logs = np.log(chosen + LEAST_PROBABILITY) * (responses != MISSING)
    after = log_weights[:, None] + logs.cumsum(axis=1)
    weights = after - logs
    weights = np.exp(weights - weights.max(axis=0))
    weights /= weights.sum(axis=0)
    return (weights.T[:, None] @ probabilities.transpose(1, 0, 2))[:, 0], after[:, -1]


def _error_of_log_mean(logs: FloatArray) -> float:
    """The standard error of the log of a mean of independent estimates, taken to be lognormal."""
    draws = np.random.default_rng(0).standard_normal((1000, len(logs)))
    return float(np.logaddexp.reduce(logs.std(ddof=1) * draws, axis=1).std())

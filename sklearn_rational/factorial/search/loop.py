"""A greedy search for the additive model with the most evidence.

The objective is log p(readings | parameters), with the chains, regimes and background summed out
by the beam, plus the log Occam factor of the parameters. Heuristics propose models, and a proposal
is taken only if it raises that objective.
"""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from sklearn_rational.factorial.emissions.model import Model
from sklearn_rational.factorial.inference.decoding import QUICK, best_path
from sklearn_rational.factorial.search import starts
from sklearn_rational.factorial.search.proposals import Proposals, is_calm, is_plain, is_still
from sklearn_rational.factorial.search.refit import Refit, refit
from sklearn_rational.factorial.series import Priors, Readings, Tick

MAX_ROUNDS = 30
# In nats a step, the rise that counts as progress. Scores are rougher where the noise is not calm,
# because the beam then drops more and refitting converges slowly.
CALM_TOLERANCE, ROUGH_TOLERANCE = 5e-4, 2.5e-3
CATCH_UP = 3  # a model may yet gain this many times what its last refit did
LOG = None

Kind = Callable[[Refit], Iterator[Model]]


class Scored(NamedTuple):
    score: float
    fit: Refit  # the parameters here are one refit ahead of those that were scored

    @property
    def prospect(self) -> float:
        """What the next score should at least be; one path bounds the sum over all of them."""
        return max(self.score, self.fit.log_joint) if self.score > -np.inf else self.score


class Search:
    """The state of one search over these readings."""

    def __init__(
        self, readings: Readings, priors: Priors, rng: np.random.Generator, tick: Tick
    ) -> None:
        self.readings, self.priors, self.rng, self.tick = readings, priors, rng, tick
        self.proposals = Proposals(readings, priors, rng, tick)
        self.by_count: dict[int, float] = {}  # the best score with each number of chains
        self.count: int | None = None  # the number of chains, once it is held

    def evaluate(self, model: Model, rethink: bool) -> Scored:
        """Score a model, and refit it to its best path."""
        path, log_likelihood = best_path(self.readings, model, QUICK, self.tick)
        fit = refit(self.readings, model, path, self.priors, rethink)
        count = fit.model.n_chains
        score = log_likelihood + fit.log_occam if self.count in (None, count) else -np.inf
        self.by_count[count] = max(score, self.by_count.get(count, -np.inf))
        return Scored(score, fit)

    def tolerance(self, scored: Scored) -> float:
        rate = CALM_TOLERANCE if is_calm(scored.fit) else ROUGH_TOLERANCE
        return 1 + rate * len(self.readings.starts)

    def settle(self, current: Scored, n_turns: int, rival: float = -np.inf) -> Scored:
        """Decode and refit in turn, while the score rises fast enough to catch up with a rival."""
        for turn in range(n_turns):
            new = self.evaluate(current.fit.model, rethink=turn == 0)
            rise = new.score - current.score
            if rise > 0:
                current = new
            rise = max(rise, new.prospect - current.score)
            if not rise > self.tolerance(current) or current.score + CATCH_UP * rise < rival:
                break
        return current

    def log(self, what, s):
        if LOG:
            LOG(what, s, 0)

    def start(self) -> Scored:
        """The best of the starts. The first one suffices if it leaves nothing but white noise."""
        readings, priors = self.readings, self.priors
        found = [self.evaluate(starts.from_levels(readings, priors, self.rng, self.tick), True)]
        self.log("levels", found[0])
        if len(readings.values) > 1:
            if is_still(found[0].fit) and not is_plain(found[0].fit):
                found[0] = self.climb(found[0], self.proposals.exchanges)
            if is_plain(found[0].fit):
                return found[0]
        for other in (starts.from_even_levels, starts.from_pulses):
            if (model := other(readings, priors)) is not None:
                found.append(self.evaluate(model, rethink=True))
                self.log(other.__name__, found[-1])
        found.sort(key=lambda scored: -scored.prospect)
        best = self.settle(found[0], 5)
        for scored in found[1:]:
            if scored.prospect > best.score - 0.5 * readings.values.size:
                scored = self.settle(scored, 5, best.score)
                if len(readings.values) > 1 and not is_calm(best.fit):  # too early to tell
                    best, scored = self.ascend(best)[0], self.ascend(scored)[0]
                best = max(best, scored, key=lambda scored: scored.score)
        self.log("start", best)
        return best

    def run(self, best: Scored, n_chains: int | None = None) -> tuple[Scored, bool]:
        """Climb from ``best``; also say whether every kind of proposal then failed."""
        best, finished = self.ascend(best)
        if n_chains is None:
            return best, finished
        while (surplus := best.fit.model.n_chains - n_chains) != 0:
            models = self.proposals.forced(best.fit, fewer=surplus > 0)
            trials = [self.evaluate(model, rethink=False) for model in models]
            nearer = [t for t in trials if 0 <= (t.fit.model.n_chains - n_chains) / surplus < 1]
            if not nearer:
                break
            best = max(nearer, key=lambda trial: trial.score)
        self.count = best.fit.model.n_chains
        return self.ascend(self.settle(best, 4))

    def ascend(self, best: Scored) -> tuple[Scored, bool]:
        """Take each kind of proposal in turn, until none has had a new model to work on."""
        p = self.proposals
        kinds = [p.shifts, p.rotations, p.ties, p.deaths, p.exchanges, p.purges, p.separations, p.pulses]
        tried_at = [-np.inf] * len(kinds)
        for _ in range(MAX_ROUNDS):
            is_idle = True
            for i, kind in enumerate(kinds):
                stale = 0 if is_calm(best.fit) else 4 * self.tolerance(best)
                is_needed = kind in (p.ties, p.deaths) or not is_plain(best.fit)
                if best.score > tried_at[i] + stale and is_needed:
                    best, is_idle = self.climb(best, kind), False
                    tried_at[i] = best.score
            if is_idle:
                return best, True
        return best, False

    def climb(self, best: Scored, kind: Kind) -> Scored:
        """Take the first proposal that raises the score, again and again."""
        for _ in range(starts.MOST_CHAINS):
            tolerance = self.tolerance(best)
            for model in kind(best.fit):
                trial = self.evaluate(model, rethink=False)
                is_simpler = len(trial.fit.evidence) < len(best.fit.evidence)
                wanted = best.score + (0 if is_simpler else tolerance)
                reach = 20 * tolerance * (is_calm(best.fit) or len(self.readings.values) > 1)
                if trial.score <= wanted < trial.prospect + reach:
                    trial = self.settle(trial, 2, wanted)
                self.log("  try " + kind.__name__, trial)
                if trial.score > wanted:
                    is_large = trial.score > wanted + 3 * tolerance
                    best = self.settle(trial, 2) if is_large or is_calm(trial.fit) else trial
                    self.log(kind.__name__, best)
                    break
            else:
                break
        return best

"""A greedy search for the additive model with the most evidence."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from sklearn_rational.factorial.emissions.model import Model
from sklearn_rational.factorial.inference.decoding import Effort, best_path
from sklearn_rational.factorial.search import starts
from sklearn_rational.factorial.search.proposals import Proposals, is_plain
from sklearn_rational.factorial.search.refit import Refit, refit
from sklearn_rational.factorial.series import Priors, Readings, Tick

QUICK = Effort(16, 9.0)
MAX_ROUNDS = 30
LOG = None


class Scored(NamedTuple):
    score: float
    fit: Refit


class Search:
    def __init__(
        self, readings: Readings, priors: Priors, rng: np.random.Generator, tick: Tick
    ) -> None:
        self.readings, self.priors, self.rng, self.tick = readings, priors, rng, tick
        self.proposals = Proposals(readings, priors, rng)
        self.by_count: dict[int, float] = {}
        self.tolerance = 1 + 5e-4 * len(readings.starts)
        self.n = 0
        self.count: int | None = None  # the number of chains, once it is held

    def evaluate(self, model: Model, rethink: bool) -> Scored:
        path, log_likelihood = best_path(self.readings, model, QUICK, self.tick)
        fit = refit(self.readings, model, path, self.priors, rethink)
        score = log_likelihood + fit.log_occam
        count = fit.model.n_chains
        self.n += 1
        if self.count not in (None, count):
            score = -np.inf
        self.by_count[count] = max(score, self.by_count.get(count, -np.inf))
        return Scored(score, fit)

    def settle(self, current: Scored, n_turns: int, rival: float = -np.inf) -> Scored:
        """Decode and refit in turn, while the score rises fast enough to catch up with a rival."""
        for turn in range(n_turns):
            new = self.evaluate(current.fit.model, rethink=turn == 0)
            rise = new.score - current.score
            if rise > 0:
                current = new
            if rise < self.tolerance or current.score + 3 * rise < rival:
                break
        return current

    def log(self, what, s):
        if LOG:
            LOG(what, s, self.n)

    def climb(self, best: Scored, kind: Callable[[Refit], Iterator[Model]]) -> Scored:
        """Take the first proposal that raises the score, again and again."""
        for _ in range(starts.MOST_CHAINS):
            for model in kind(best.fit):
                trial = self.evaluate(model, rethink=False)
                is_simpler = len(trial.fit.evidence) < len(best.fit.evidence)
                wanted = best.score + (0 if is_simpler else self.tolerance)
                if wanted - 20 * self.tolerance < trial.score <= wanted:
                    trial = self.settle(trial, 2, wanted)
                self.log("  try " + kind.__name__, trial)
                if trial.score > wanted:
                    best = self.settle(trial, 2)
                    self.log(kind.__name__, best)
                    break
            else:
                break
        return best

    def start(self) -> Scored:
        readings, priors = self.readings, self.priors
        model = starts.from_levels(readings, priors, self.rng, self.tick)
        best = self.evaluate(model, rethink=True)
        self.log("levels", best)
        if is_plain(best.fit) and len(readings.values) > 1:
            return best
        found = [self.settle(best, 2)]
        others = [starts.from_even_levels(readings, priors)]
        if readings.n_gaussian == len(readings.values):
            others.append(starts.from_pulses(readings, priors))
        for other in others:
            if other is not None:
                rival = max(scored.score for scored in found)
                found.append(self.settle(self.evaluate(other, rethink=True), 4, rival))
                self.log("other", found[-1])
        return max(found, key=lambda scored: scored.score)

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
        p = self.proposals
        kinds = [p.rotations, p.ties, p.deaths, p.exchanges, p.separations, p.pulses]
        n_idle = 0
        for kind in kinds * MAX_ROUNDS:
            n_idle += 1
            if kind in (p.ties, p.deaths) or not is_plain(best.fit):
                before, best = best, self.climb(best, kind)
                n_idle = n_idle if best is before else 1
            if n_idle == len(kinds):
                return best, True
        return best, False

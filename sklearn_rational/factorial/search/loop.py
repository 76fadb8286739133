"""A greedy search for the additive model with the most evidence.

Heuristics propose models, and a proposal is taken only if it raises the objective.
"""

from collections.abc import Callable, Iterator

import numpy as np

from sklearn_rational.factorial.emissions.model import Model
from sklearn_rational.factorial.search import births, ramps, revisions, signs, starts
from sklearn_rational.factorial.search.objective import Problem, Scored
from sklearn_rational.factorial.search.refit import Refit

MAX_ROUNDS = 30
# In nats a step, the rise that counts as progress. Scores are rougher where the noise is not calm,
# because the beam then drops more and refitting converges slowly.
CALM_TOLERANCE, ROUGH_TOLERANCE = 5e-4, 2.5e-3
# In tolerances: how far short a trial may fall and still be refitted, and a change so large that a
# rough fit is refitted after it, and proposals that had failed are made again.
REACH, LARGE = 20, 4
CATCH_UP = 3  # a model may yet gain this many times what its last refit did
HOPELESS = 0.5  # nats a cell behind the best start
START_TURNS, TRIAL_TURNS = 5, 2
DRAWN_START_TURNS = 30  # EM on drawn paths is slow to leave a poor start

Kind = Callable[[Problem, Refit], Iterator[Model]]
KINDS: tuple[Kind, ...] = (
    revisions.memories,
    births.shifts,
    ramps.ramps,
    revisions.rotations,
    births.restarts,
    revisions.noisy_runs,
    revisions.exchanges,
    revisions.ties,
    revisions.copies,
    revisions.deaths,
    revisions.purges,
    births.separations,
    births.pulses,
)
USEFUL_IF_PLAIN = (
    births.restarts,
    ramps.ramps,
    revisions.ties,
    revisions.copies,
    revisions.deaths,
    revisions.exchanges,
)


class Search:
    """One search, which remembers the best score that it has seen with each number of chains."""

    def __init__(self, problem: Problem) -> None:
        self.problem = problem
        self.by_count: dict[int, float] = {}
        self.count: int | None = None  # the number of chains, once it is held

    def evaluate(self, model: Model, rethink: bool) -> Scored:
        score, fit = self.problem.evaluate(model, rethink)
        count = fit.model.n_chains
        self.by_count[count] = max(score, self.by_count.get(count, -np.inf))
        return Scored(score if self.count in (None, count) else -np.inf, fit)

    def tolerance(self, scored: Scored) -> float:
        rate = CALM_TOLERANCE if signs.is_calm(scored.fit) else ROUGH_TOLERANCE
        return 1 + rate * len(self.problem.readings.starts)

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

    def start(self) -> Scored:
        """The best of the starts. The first one suffices if it leaves nothing but white noise."""
        values = self.problem.readings.values
        found = [self.evaluate(starts.from_levels(self.problem), rethink=True)]
        if len(values) > 1 and not signs.is_plain(found[0].fit):
            found[0] = self.climb(found[0], revisions.rotations)
        if len(values) > 1 and signs.is_still(found[0].fit):
            found[0] = self.climb(found[0], revisions.exchanges)
            if signs.is_plain(found[0].fit):
                return found[0]
        others = []
        if len(values) == 1 or signs.is_calm(found[0].fit):
            others.append(starts.from_even_levels(self.problem))
        if len(values) == 1 or signs.is_patchwork(found[0].fit) or not signs.is_still(found[0].fit):
            others.append(starts.from_pulses(self.problem))
        found += [self.evaluate(model, rethink=True) for model in filter(None, others)]
        found.sort(key=lambda scored: -scored.prospect)
        best = self.settle(found[0], DRAWN_START_TURNS if self.problem.n_draws else START_TURNS)
        for scored in found[1:]:
            if signs.is_still(best.fit) and signs.is_patchwork(best.fit):
                best = max(best, self.settle(scored, START_TURNS), key=lambda one: one.score)
            elif scored.prospect > best.score - HOPELESS * values.size:
                scored = self.settle(scored, START_TURNS, best.score)
                is_close = abs(scored.score - best.score) < LARGE * self.tolerance(best)
                if (is_close or len(values) > 1) and not signs.is_calm(best.fit):  # too soon to say
                    best, scored = self.ascend(best)[0], self.ascend(scored)[0]
                best = max(best, scored, key=lambda scored: scored.score)
        return best

    def run(self, best: Scored, n_chains: int | None = None) -> tuple[Scored, bool]:
        """Climb from ``best``; also say whether every kind of proposal then failed."""
        best, finished = self.ascend(best)
        if n_chains is None:
            return best, finished
        while (surplus := best.fit.model.n_chains - n_chains) != 0:
            trials = [self.evaluate(model, False) for model in self._forced(best.fit, surplus > 0)]
            nearer = [t for t in trials if 0 <= (t.fit.model.n_chains - n_chains) / surplus < 1]
            if not nearer and surplus < 0:
                break
            best = max(nearer or trials, key=lambda trial: trial.score)
        self.count = best.fit.model.n_chains
        return self.ascend(self.settle(best, START_TURNS))

    def _forced(self, fit: Refit, fewer: bool) -> Iterator[Model]:
        """Every way to one chain fewer, or several to one more, however unpromising."""
        for m, n in enumerate(fit.model.groups.copies):
            if fewer and n == 1:
                yield revisions.without(fit.model, fit.path, [m])[0]
            else:
                yield revisions.with_copies(fit.model, m, n - 1 if fewer else n + 1)
        if not fewer:
            yield from births.separations(self.problem, fit._replace(log_joint=-np.inf))
            yield from births.pulses(self.problem, fit)

    def ascend(self, best: Scored) -> tuple[Scored, bool]:
        """Take each kind of proposal in turn, until none has a new model to work on."""
        tried_at = dict.fromkeys(KINDS, -np.inf)
        for _ in range(MAX_ROUNDS):
            is_idle, is_plain = True, signs.is_plain(best.fit)
            for kind in KINDS:
                stale = 0 if signs.is_calm(best.fit) else LARGE * self.tolerance(best)
                if best.score > tried_at[kind] + stale and (
                    kind in USEFUL_IF_PLAIN or not is_plain
                ):
                    before, best, is_idle = best, self.climb(best, kind), False
                    tried_at[kind] = best.score
                    is_plain = is_plain if best is before else signs.is_plain(best.fit)
            if is_idle:
                return best, True
        return best, False

    def climb(self, best: Scored, kind: Kind) -> Scored:
        """Take the first proposal that raises the score, again and again."""
        for _ in range(starts.MOST_CHAINS):
            tolerance, is_calm = self.tolerance(best), signs.is_calm(best.fit)
            # On one rough channel a refit gains the trial no more than it would gain the best.
            reach = REACH * tolerance * (is_calm or len(self.problem.readings.values) > 1)
            for model in kind(self.problem, best.fit):
                trial = self.evaluate(model, rethink=False)
                is_simpler = len(trial.fit.evidence) < len(best.fit.evidence)
                wanted = best.score + (0 if is_simpler else tolerance)
                if trial.score <= wanted < trial.prospect + reach:
                    trial = self.settle(trial, TRIAL_TURNS, wanted)
                if trial.score > wanted:
                    is_large = trial.score > best.score + LARGE * tolerance
                    best = self.settle(trial, TRIAL_TURNS) if is_large or is_calm else trial
                    break
            else:
                break
        return best

"""Train the replicas, and choose beta, the start, the number of steps and the power.

Each replica is trained without one fold. The first few are trained under every candidate, and
their loss on their folds chooses. The rest follow the winner, and all then predict together.
"""

import math
from collections import deque
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import islice
from typing import NamedTuple

import numpy as np

from sklearn_rational._progress import Progress, run_tasks
from sklearn_rational._typing import FloatArray, IntArray
from sklearn_rational.categorization.learning.refinement.descent import Geometry
from sklearn_rational.categorization.learning.refinement.folds import Folds
from sklearn_rational.categorization.learning.refinement.replica import (
    N_STAGES,
    Lesson,
    Replica,
    stages,
)
from sklearn_rational.categorization.learning.refinement.scoring import (
    FLOOR,
    Replicas,
    normalise,
    score,
)
from sklearn_rational.categorization.learning.refinement.seeding import Seeder, Start
from sklearn_rational.categorization.learning.refinement.terms import Terms

BETAS = (0.1, 1.0)  # tried under "auto"
PATIENCE, LEAST_GAIN = 2, 0.001  # stop after this many stages that gain less held-out loss
BLIND_STAGES = 4  # from counts, where nothing can be held out
ENOUGH_HELD_OUT = 400  # rows, to choose on
WITHIN_REACH = 1.1  # counts are tried if a hasty chain's loss is at most this times the best
POWERS, POWER_PRECISION = 2 ** np.linspace(-0.25, 1, 6), 8.0
SCORES_A_CHUNK = 2**17


class Trial(NamedTuple):
    """Replicas under one candidate, at the stage with the least held-out loss."""

    loss: float
    n_stages: int
    replicas: list[Replica]


class Outcome(NamedTuple):
    """All the replicas under the best candidate."""

    chosen: int  # the place of its betas
    replicas: list[Replica]
    power: float
    loss: float | None  # on held-out rows, if there were any


@dataclass(frozen=True)
class Training:
    """All that the replicas of one fit share."""

    geometry: Geometry
    terms: Terms
    labels: IntArray
    folds: Folds
    seed: int

    def weights(self, fold: int) -> FloatArray:
        """The weights of the rows outside a fold, if there are any."""
        (rows, held_out), weights = self.folds.held_out[fold], self.folds.weights.copy()
        weights[rows] = np.maximum(weights[rows] - held_out, 0)
        return weights if weights.any() else self.folds.weights

    def stages(
        self, fold: int, betas: FloatArray, start: Start, progress: Progress
    ) -> Iterator[Replica]:
        lesson = Lesson(self.geometry, self.terms, self.labels, self.weights(fold), betas, start)
        return stages(lesson, np.random.default_rng([self.seed, fold]), progress)

    def as_counted(self, start: Start) -> Replica:
        assert start.centre is not None
        return Replica.of(start.centre, start.classes, np.ones(len(self.geometry.kinds)))

    def held_out(self, n_folds: int) -> float:
        """The weight of the first folds."""
        return sum(weights.sum() for _, weights in self.folds.held_out[:n_folds])

    def losses(self, replicas: list[Replica], powers: Iterable[float] = (1,)) -> FloatArray:
        """The mean loss of the first replicas, each on its own fold, under each power."""
        sums, ones = dict.fromkeys(powers, 0.0), np.ones(self.labels.max() + 1)
        for (table, classes, _), (rows, weights) in zip(
            replicas, self.folds.held_out, strict=False
        ):
            alone = Replicas(table, np.array([0, len(classes)]), np.ones(1), classes, 1.0, ones)
            for start in range(0, len(rows), step := 1 + SCORES_A_CHUNK // len(classes)):
                chunk = rows[start : start + step]
                scores = np.empty((len(chunk), len(classes)), np.float32)
                score(table, self.terms, chunk, scores)
                probabilities = np.empty((len(chunk), len(ones)))
                normalise(scores, alone, 0 * classes, ones, np.empty(len(ones)), probabilities)
                for power in sums:
                    raised = probabilities.astype(np.float32) ** float(power)
                    right = raised[np.arange(len(chunk)), self.labels[chunk]] / (raised @ ones)
                    sums[power] -= weights[start : start + step] @ np.log(right + FLOOR)
        return np.array(list(sums.values())) / self.held_out(len(replicas))


def _trial(training: Training, betas: FloatArray, starts: list[Start], progress: Progress) -> Trial:
    runs = [training.stages(fold, betas, start, progress) for fold, start in enumerate(starts)]
    best, n_stale = Trial(math.inf, 0, []), 0
    for n_stages, replicas in enumerate(map(list, zip(*runs, strict=False)), 1):
        loss = training.losses(replicas)[0]
        n_stale = 0 if loss < best.loss - LEAST_GAIN else n_stale + 1
        if loss < best.loss:
            best = Trial(loss, n_stages, replicas)
        if n_stale == PATIENCE:
            break
    return best


def _follow(
    training: Training,
    fold: int,
    betas: FloatArray,
    start: Start,
    n_stages: int,
    progress: Progress,
) -> Replica:
    """One more replica, after as many stages as the trial's."""
    if not n_stages:
        return training.as_counted(start)
    return deque(islice(training.stages(fold, betas, start, progress), n_stages), 1)[0]


def _counted_trial(
    training: Training, seeder: Seeder, betas: FloatArray, rival: Trial, progress: Progress
) -> Trial:
    """The counts as they are or refined, if a hasty look shows that they might beat ``rival``."""
    hasty = training.as_counted(seeder.counts(training.weights(0), betas, 0, hasty=True))
    if training.losses([hasty]) > WITHIN_REACH * training.losses(rival.replicas[:1]):
        return rival
    starts = [seeder.counts(training.weights(f), betas, f) for f in range(len(rival.replicas))]
    replicas = [training.as_counted(start) for start in starts]
    trials = [rival, Trial(training.losses(replicas)[0], 0, replicas)]
    return min(*trials, _trial(training, betas, starts, progress), key=lambda trial: trial.loss)


def train(
    training: Training,
    seeder: Seeder,
    candidates: list[FloatArray],
    n_jobs: int | None,
    verbose: int,
) -> Outcome:
    """Train under the best of the candidate betas. The last is also tried on counts."""
    sizes, sketch = [len(rows) for rows, _ in training.folds.held_out], seeder.sketch()
    n_first = min(len(sizes), 1 + int(np.searchsorted(np.cumsum(sizes), ENOUGH_HELD_OUT)))
    chosen, best, counted = len(candidates) - 1, Trial(math.inf, BLIND_STAGES, []), True

    def counts(fold: int) -> Start:
        return seeder.counts(training.weights(fold), candidates[-1], fold)

    with Progress(
        verbose, "Refining", N_STAGES * (len(sizes) + n_first * len(candidates))
    ) as progress:
        if training.held_out(1):
            tasks = [(training, betas, [sketch] * n_first, progress) for betas in candidates]
            trials = run_tasks(_trial, tasks, n_jobs)
            best = trials[chosen := int(np.argmin([trial.loss for trial in trials]))]
            winner = _counted_trial(training, seeder, candidates[-1], best, progress)
            if counted := winner is not best:
                chosen, best = len(candidates) - 1, winner
        rest = [
            (
                training,
                fold,
                candidates[chosen],
                counts(fold) if counted else sketch,
                best.n_stages,
                progress,
            )
            for fold in range(len(best.replicas), len(sizes))
        ]
        replicas = best.replicas + (run_tasks(_follow, rest, n_jobs) if rest else [])
    if not best.replicas:
        return Outcome(chosen, replicas, 1.0, None)
    losses = training.losses(replicas, POWERS)
    prior = POWER_PRECISION / 2 * np.log(POWERS) ** 2 / training.held_out(len(sizes))
    return Outcome(chosen, replicas, POWERS[k := np.argmin(losses + prior)], float(losses[k]))

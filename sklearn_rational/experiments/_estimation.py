"""The losses of the two kinds of fit, and the search that suits each model."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Protocol

import numpy as np

from sklearn_rational._progress import Progress, run_tasks
from sklearn_rational._typing import FloatArray, IntArray
from sklearn_rational.categorization.inference.randomness import spawn_seeds
from sklearn_rational.experiments._design import Human
from sklearn_rational.experiments._exponent import best_exponent
from sklearn_rational.experiments._learners import TRIALS_A_TASK, learner_seeds
from sklearn_rational.experiments._likelihood import Choices, Prediction, is_resampled, multiplied
from sklearn_rational.experiments._models import Values
from sklearn_rational.experiments._search import Outcome, descend, evolve, map_elites
from sklearn_rational.experiments._simulation import Cohort
from sklearn_rational.experiments._space import Axis, Space

MOST_KNOWN = 200  # points that the search of a model takes over from that of a simpler one
# A noisy loss is lowest where the noise was kind, so its best points meet new learners in heats.
HEATS = ((24, 2), (8, 6), (3, 16))  # the points that are left, and the multiple of n_learners


class Loss(Protocol):
    """What a search minimises."""

    @property
    def space(self) -> Space: ...

    @property
    def axes(self) -> Sequence[Axis]:
        """Those of the space that are searched."""

    @property
    def n_trials(self) -> int:
        """Roughly how many trials an evaluation simulates."""

    @property
    def averages(self) -> bool:
        """Whether it is a mean over many different learners."""

    def __call__(self, point: FloatArray) -> tuple[Outcome, Values]: ...


@dataclass(frozen=True)
class CurveLoss:
    """The sum of squared differences between human results and the same learners' means."""

    space: Space
    cohorts: Sequence[Cohort]
    humans: Sequence[Human]
    averages = True

    @property
    def axes(self) -> Sequence[Axis]:
        return self.space.axes

    @property
    def n_trials(self) -> int:
        return sum(cohort.orders.size for cohort in self.cohorts) * self.space.model.n_particles

    def __call__(self, point: FloatArray) -> tuple[Outcome, Values]:
        values, squares = self.space.values(self.axes, point), 0.0
        for cohort, human in zip(self.cohorts, self.humans, strict=True):
            means = cohort.run(self.space.model, values, Progress())._model_of(human)
            squares += float(np.sum((means - human.observed) ** 2))
        return Outcome(squares), values


@dataclass(frozen=True)
class ChoiceLoss:
    """Minus the log likelihood of sessions that share their parameters."""

    space: Space
    sessions: Sequence[Choices]
    n_learners: int
    seed: int

    @cached_property
    def axes(self) -> Sequence[Axis]:
        profiled = not is_resampled(self.space.model)
        return [axis for axis in self.space.axes if not (profiled and axis.name == "exponent")]

    @property
    def averages(self) -> bool:
        return self.space.model.samples

    @property
    def n_trials(self) -> int:
        n_runs = self.n_learners * self.space.model.n_particles if self.averages else 1
        return n_runs * sum(choices.session.n_trials for choices in self.sessions)

    @cached_property
    def _seeds(self) -> IntArray:
        return learner_seeds(self.seed, len(self.sessions) * self.n_learners).reshape(
            -1, self.n_learners
        )

    def __call__(self, point: FloatArray) -> tuple[Outcome, Values]:
        model, values = self.space.model, self.space.values(self.axes, point)
        pairs = zip(self.sessions, self._seeds, strict=True)
        if is_resampled(model):
            terms = (choices.estimate(model, values, seeds) for choices, seeds in pairs)
            return Outcome(-sum(term.log_likelihood for term in terms)), values
        odds, partitions = zip(
            *(choices.odds(model, values, s) for choices, s in pairs), strict=True
        )
        free = [(axis.low, axis.high) for axis in self.space.axes if axis.name == "exponent"]
        low, high = free[0] if free else [values["exponent"]] * 2
        log_likelihood, values["exponent"] = best_exponent(odds, values["lapse"], low, high)
        return Outcome(-log_likelihood, partitions), values

    def predictions(self, values: Values) -> list[Prediction]:
        seeds = spawn_seeds(self.seed + 1, len(self.sessions))
        return [
            choices.predict(self.space.model, values, self.n_learners, seed)
            for choices, seed in zip(self.sessions, seeds, strict=True)
        ]

    def best_values(self, progress: Progress, n_jobs: int | None) -> Values:
        """The parameters of greatest likelihood."""
        loss, points = self, search(self, self.seed, progress, n_jobs)
        if self.averages and self.axes:
            for heat, (n_points, multiple) in enumerate(HEATS, 2):
                loss = ChoiceLoss(
                    self.space,
                    self.sessions,
                    multiplied(self.n_learners, multiple),
                    self.seed + heat,
                )
                outcomes = _evaluate(loss, points[:n_points], progress, n_jobs)
                points = points[np.argsort([outcome.loss for outcome in outcomes])]
        return loss(points[0])[1] if self.space.axes else self.space.given


def _run(loss: Loss, points: FloatArray, progress: Progress) -> list[Outcome]:
    outcomes = []
    for point in points:
        outcomes.append(loss(point)[0])
        progress.advance(1)
    return outcomes


def _evaluate(
    loss: Loss, points: FloatArray, progress: Progress, n_jobs: int | None
) -> list[Outcome]:
    step = math.ceil(TRIALS_A_TASK / loss.n_trials)
    tasks = [
        (loss, points[start : start + step], progress) for start in range(0, len(points), step)
    ]
    return [outcome for part in run_tasks(_run, tasks, n_jobs) for outcome in part]


def _simplest(axes: Sequence[Axis]) -> tuple[FloatArray, FloatArray]:
    """The model with one beta, the fewest lapses and the longest memory.

    Its point ``u`` is the point ``u @ basis + origin`` of these axes. Returns basis and origin.
    """
    keys = [axis.name if axis.name == "beta" else axis.label for axis in axes]
    kept = [key for key in dict.fromkeys(keys) if key not in ("lapse", "half_life")]
    return np.array([[float(key == k) for key in keys] for k in kept]), np.equal(
        keys, "half_life"
    ) * 1.0


def search(loss: Loss, seed: int, progress: Progress, n_jobs: int | None) -> FloatArray:
    """Good points of the unit cube over the loss's axes, the best first."""
    n_axes, rng = len(loss.axes), np.random.default_rng(seed)
    if not n_axes:
        return np.empty((1, 0))

    def losses(points: FloatArray) -> list[Outcome]:
        return _evaluate(loss, points, progress, n_jobs)

    if not loss.space.model.clusters:
        return descend(losses, n_axes, rng)[None]
    optimise, known = evolve if loss.averages else map_elites, np.empty((0, n_axes))
    # Starting from the fit of the simplest model, a richer one can end no worse.
    basis, origin = _simplest(loss.axes)
    if 0 < len(basis) < n_axes:
        found = optimise(lambda u: losses(u @ basis + origin), np.empty((0, len(basis))), rng)
        known = found[:MOST_KNOWN] @ basis + origin
    return optimise(losses, known, rng)

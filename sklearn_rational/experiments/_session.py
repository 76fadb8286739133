"""The trials of one learning problem, in the form that every model takes."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from sklearn_rational._typing import BoolArray, FloatArray, IntArray
from sklearn_rational.categorization.families.layout import Prior, make_prior
from sklearn_rational.categorization.rows import MISSING, Rows
from sklearn_rational.categorization.tables.encoder import LABEL
from sklearn_rational.experiments._stimuli import Features


class Schedule(NamedTuple):
    """What the kernels read. Trial ``t`` shows row ``t``, and teaches row ``n_trials + t``."""

    rows: Rows  # continuous features are centred, in units of their range
    asked: IntArray  # (n_trials,) the column of the codes that the response is a value of
    learn: BoolArray  # (n_trials,)


@dataclass(frozen=True)
class Session:
    """A sequence of trials that a learner starts with an empty memory."""

    features: Features
    schedule: Schedule
    answers: IntArray  # (n_trials,) the code of the right response, or MISSING
    centre: FloatArray  # (n_numeric,) the mean of the distinct stimuli that are learned
    span: FloatArray  # (n_numeric,) their range

    @classmethod
    def of(
        cls,
        features: Features,
        stimuli: Rows,
        positions: IntArray,
        asked: IntArray,
        feedback: BoolArray,
        learn: BoolArray,
    ) -> Self:
        """Lay out trials that show the labelled ``stimuli`` at these ``positions``."""
        shown = stimuli.take(positions)
        trials = np.arange(len(asked))
        answers, cues, lessons = shown.codes[trials, asked], shown.codes.copy(), shown.codes.copy()
        cues[trials, asked] = MISSING
        lessons[~feedback] = cues[~feedback]
        centre, span = _scale(
            stimuli.take(np.unique(positions[learn] if learn.any() else positions))
        )
        numbers = (shown.numbers - centre) / span
        rows = Rows(np.vstack([cues, lessons]), np.vstack([numbers, numbers]))
        schedule = Schedule(rows, asked.astype(np.int32), learn.astype(bool))
        return cls(features, schedule, answers, centre, span)

    @property
    def n_trials(self) -> int:
        return len(self.answers)

    @cached_property
    def n_options(self) -> IntArray:
        """How many responses are possible on each trial."""
        return self.features.n_values[self.schedule.asked]

    @cached_property
    def most_options(self) -> int:
        return int(max(self.n_options.max(), self.features.n_values[LABEL]))

    @cached_property
    def in_order(self) -> IntArray:
        """The order of a learner who gets the trials as they are listed."""
        return np.arange(self.n_trials, dtype=np.int32)[None]

    @cached_property
    def layout(self) -> Prior:
        """Any prior for these features, which says where each statistic of a cluster is."""
        n_values = self.features.n_values
        return make_prior(0.5, n_values, np.ones(n_values.sum()), np.ones((len(self.span), 4)))

    @cached_property
    def lessons(self) -> Rows:
        return self.schedule.rows.take(slice(self.n_trials, None))

    @cached_property
    def supervised(self) -> Schedule:
        """The schedule of a model that stores a stimulus only under its label."""
        labelled = self.lessons.codes[:, LABEL] != MISSING
        return self.schedule._replace(learn=self.schedule.learn & labelled)

    @cached_property
    def exemplars(self) -> IntArray:
        """For each trial a number that it shares with the trials that teach the same."""
        return distinct(self.lessons)[1]


def distinct(rows: Rows) -> tuple[IntArray, IntArray]:
    """The first of each set of equal rows, and the set of each row, numbered as they appear."""
    cells = np.hstack([rows.codes, np.nan_to_num(rows.numbers, nan=np.inf)])
    _, first, sets = np.unique(cells, axis=0, return_index=True, return_inverse=True)
    return first, first.argsort().argsort()[sets.ravel()]


def _scale(rows: Rows) -> tuple[FloatArray, FloatArray]:
    """The mean and range of each continuous feature over the distinct stimuli."""
    if not rows.numbers.size:
        return np.zeros(0), np.zeros(0)
    first, _ = distinct(Rows(rows.codes[:, LABEL + 1 :], rows.numbers))
    numbers = np.ma.masked_invalid(rows.numbers[first])
    span = (numbers.max(axis=0) - numbers.min(axis=0)).filled(0)
    return numbers.mean(axis=0).filled(0), np.where(span > 0, span, 1.0)

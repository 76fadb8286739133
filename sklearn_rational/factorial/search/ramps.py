"""Proposals of a gradual chain, for a channel that takes several steps from level to level."""

from collections.abc import Iterator
from itertools import islice
from typing import NamedTuple

import numpy as np
from scipy.ndimage import maximum_filter1d

from sklearn_rational._typing import BoolArray, FloatArray
from sklearn_rational.factorial.emissions.model import Groups, Model
from sklearn_rational.factorial.inference.decoding import QUICK, best_path
from sklearn_rational.factorial.search import revisions, separation, signs, starts
from sklearn_rational.factorial.search.objective import Problem
from sklearn_rational.factorial.search.refit import Refit, new_groups
from sklearn_rational.factorial.series import Readings

N_TRIES, N_TURNS = 3, 2
MIDDLE = 0.3  # a level within this of half way is taken to be on a ramp
USUAL = 0.6  # the quantile of the passages between the levels that stands for them
SHORTEST_RAMP = 3  # steps
FEWEST_GRADES, MOST_GRADES = 4, 48  # twice as many states must fit in an int8
GRADE_SIZE = 1.5  # in units of the noise
FASTEST = 4  # grades a step
LANDING = 0.7  # with more of its steps at one grade, a ramp is rather a third level
MOST_LOSS = 0.2  # in the mean log variance of the residual, against the chains that go
PART = 0.05  # of a channel's move, that a chain must carry to count as one of its stairs


class Course(NamedTuple):
    """What the background of a mix of channels does, alone or with some chains."""

    explained: float  # the share of its variance that ``on`` explains
    channels: slice
    share: FloatArray  # of each of those in the mix
    stairs: list[int]  # those chains
    on: BoolArray
    length: float  # of a ramp, in steps


def ramps(problem: Problem, fit: Refit) -> Iterator[Model]:
    """One gradual chain in place of a background, or of a staircase of chains as well."""
    if not (problem.priors.robust and fit.model.n_gaussian):
        return
    for course in islice(_courses(fit), N_TRIES):
        variance = starts.tamed(fit.residual).var(axis=1) + 1e-12
        model, path = revisions.without(fit.model, fit.path, course.stairs)
        values = model.rotation.apply(problem.readings.values)
        residual = starts.tamed(values - model.groups.weights.T @ path.counts)
        signal = course.share @ model.rotation.undo(residual)[course.channels]
        group, level = _traced(problem, signal, course)
        _, dwell = np.unique(level[level % 1 > 0], return_counts=True)
        weights, left = starts.least_squares(residual, level[None])
        loss = np.log((left.var(axis=1) + 1e-12) / variance).mean()
        # One channel of many can look like a ramp by chance, which parallel chains do not.
        is_shared = loss < MOST_LOSS or len(course.share) > 1
        if is_shared and len(dwell) and dwell.max() < LANDING * dwell.sum():
            groups = model.groups.join(group._replace(weights=weights[:1]))
            model = model._replace(groups=groups, baseline=weights[1])
            path = path._replace(
                counts=np.vstack([path.counts, level]),
                regime=path.regime * (level % 1 == 0),
                fraction=np.ones_like(path.fraction),
            )
            trial = problem.refit(*starts.upright(model, path, problem.priors))
            trial = problem.refit(trial.model, trial.path)
            yield trial.model
            for _ in range(N_TURNS):  # the traced path has taken up the other chains' errors
                trial = problem.evaluate(trial.model, rethink=True).fit
            yield trial.model


def _courses(fit: Refit) -> Iterator[Course]:
    """Those that keep to two levels but pass slowly between them, the clearest first."""
    model, counts, courses = fit.model, fit.path.counts, []
    backgrounds = model.rotation.undo(fit.level)
    weights = model.rotation.undo(model.groups.weights[:, : model.n_gaussian].T)
    for channels, share, stairs in _views(model, backgrounds, weights, counts):
        level = (
            share @ backgrounds[channels] + share @ weights[channels][:, stairs] @ counts[stairs]
        )
        on, explained = separation.two_levels(level)
        if explained > separation.TWO_PLATEAUS:
            courses.append(Course(explained, channels, share, stairs, on, _ramp_length(level, on)))
    tried: list[Course] = []
    for course in sorted(courses, key=lambda course: -course.explained):
        rivals = [old.on for old in tried if old.stairs == course.stairs]
        if course.length > SHORTEST_RAMP and signs.is_new(course.on, rivals):
            tried.append(course)
            yield course


def _views(
    model: Model, backgrounds: FloatArray, weights: FloatArray, counts: np.ndarray
) -> Iterator[tuple[slice, FloatArray, list[int]]]:
    """Each channel, without and with its chains; then each direction that several chains share."""
    for d, (background, row) in enumerate(zip(backgrounds, weights, strict=True)):
        parts = np.flatnonzero(np.abs(row) > PART * np.ptp(background + row @ counts))
        if background.any():
            yield slice(d, d + 1), np.ones(1), []
        if (model.groups.grades[parts] == 1).any():
            yield slice(d, d + 1), np.ones(1), parts.tolist()
    pulls = weights.T / model.calm_noise
    inner = pulls @ weights
    energy = inner.diagonal()
    is_in_line = inner**2 > signs.PARALLEL * np.outer(energy, energy)
    for m in np.flatnonzero((is_in_line @ model.groups.copies > 1) & (len(weights) > 1)):
        yield slice(len(weights)), pulls[m], np.flatnonzero(is_in_line[m]).tolist()


def _ramp_length(signal: FloatArray, on: BoolArray) -> float:
    """From the usual time that the signal takes from near one of its levels to near the other."""
    offset = _scaled(signal, on) - 0.5
    near = np.flatnonzero(np.abs(offset) > MIDDLE)
    passages = np.diff(near)[np.diff(offset[near] > 0)] - 1
    return float(np.quantile(passages, USUAL)) / (2 * MIDDLE)


def _scaled(signal: FloatArray, on: BoolArray) -> FloatArray:
    """With its two levels at 0 and 1."""
    low, high = np.median(signal[~on]), np.median(signal[on])
    return (signal - low) / (high - low + 1e-12)


def _traced(problem: Problem, signal: FloatArray, course: Course) -> tuple[Groups, FloatArray]:
    """The gradual chain that follows a signal under white noise, and its path."""
    on, length = course.on, course.length
    signal, switches = _scaled(signal, on), np.diff(on, prepend=on[0])
    is_flat = ~maximum_filter1d(switches, int(length))
    noise = np.sqrt(is_flat @ (signal - on) ** 2 / (is_flat.sum() + 1)) + 1e-3
    grades = int(
        np.clip(min(FASTEST * length, 1 / (GRADE_SIZE * noise)), FEWEST_GRADES, MOST_GRADES)
    )
    group = new_groups(np.ones((1, 1)), on.mean(), switches.mean() / 2)._replace(
        grades=np.array([grades]), pace=np.full((1, 3), length / (length + grades))
    )
    readings = Readings.of(signal[None], problem.readings.starts, 1, np.zeros(1, bool))
    priors = problem.priors._replace(robust=False, grain=0.0, least_baseline=np.array([-np.inf]))
    variance = np.array([noise**2 + 1 / (12 * grades**2)])
    model = starts.bare_model(readings, priors, variance, walks=False)._replace(groups=group)
    return group, best_path(readings, model, QUICK, problem.tick)[0].counts[0]

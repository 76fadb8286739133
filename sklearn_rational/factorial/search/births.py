"""Proposals of new chains. Each function yields models, the most promising first."""

from collections.abc import Iterator
from itertools import islice

import numpy as np
from scipy.ndimage import maximum_filter1d, uniform_filter1d

from sklearn_rational._typing import BoolArray, FloatArray
from sklearn_rational.factorial.emissions.model import Model
from sklearn_rational.factorial.inference.decoding import Path
from sklearn_rational.factorial.search import edges, revisions, separation, signs, spectra, starts
from sklearn_rational.factorial.search.objective import Problem
from sklearn_rational.factorial.search.refit import Refit, new_groups

TRIES_BY_WINDOW = {3: 2, 1: 1, 10: 1, 40: 1}  # of the jumps between means over so many steps
OTHER_PATHS = 0.4  # the share of one path's cost that the sum over all paths may win back
N_PULSES = N_SHIFTS = 4
MOST_SHIFTS = 0.002  # switches a step, for a background to look like a slow chain
SHIFT_LAGS = (0.8, 0.95)
SHORTEST_SHIFT = 0.02  # the share of the series; a switch may also move by twice as much
NEAR_MISS = 100  # nats that a shift may lose along its guessed path


def separations(problem: Problem, fit: Refit) -> Iterator[Model]:
    """Chains that bring their own path, from the residual."""
    residual, weights = starts.tamed(fit.residual), fit.model.groups.weights
    tried: list[BoolArray] = []
    for on in _paths(problem, fit, residual):
        if not signs.is_new(on, tried):
            continue
        tried.append(on)
        is_chain = signs.is_persistent(on) or signs.stands_apart(on, residual)
        if is_chain and not signs.is_resizing(on, residual, fit.path.counts, weights):
            trial = problem.refit(*_with_chain(problem, fit, on))
            if trial.log_joint - OTHER_PATHS * trial.log_path[-1:].sum() > fit.log_joint:
                yield trial.model


def _paths(problem: Problem, fit: Refit, residual: FloatArray) -> Iterator[BoolArray]:
    """From bursts of counts, from the residual's broad outline, and then from its detail."""
    model, readings, rng = fit.model, problem.readings, problem.rng
    if len(counts := readings.values[model.n_gaussian :]):
        expected = counts - fit.residual[model.n_gaussian :]
        yield from separation.bursts(counts, expected, readings.starts)
    if model.background.moves.any() and len(residual) > 1:
        signal = model.rotation.undo(residual) / starts.COARSE
        separator = separation.Separator(signal, readings.starts, rng, np.ones(len(signal)))
        yield from map(separator.path, islice(separation.recurring_jumps(signal, 3, rng), 2))
    signal = residual * np.sqrt(signs.precision_of(model))[:, None]
    separator = separation.Separator(signal, readings.starts, rng)
    for window, n in TRIES_BY_WINDOW.items():
        yield from map(separator.path, islice(separation.recurring_jumps(signal, window, rng), n))
    yield from map(separator.path, separator.slowest())
    yield from separator.splits()


def _with_chain(problem: Problem, fit: Refit, on: BoolArray) -> tuple[Model, Path]:
    model, residual = fit.model, starts.tamed(fit.residual)
    high, low = (residual @ part / part.sum() for part in (on, ~on))
    groups = model.groups.join(new_groups((high - low)[None]))
    model = model._replace(groups=groups, baseline=model.baseline + low)
    path = fit.path._replace(counts=np.vstack([fit.path.counts, on]))
    return starts.upright(model, path, problem.priors)


def restarts(problem: Problem, fit: Refit) -> Iterator[Model]:
    """All the chains afresh, now that the background and the shared factors are known."""
    model, n = fit.model, fit.model.n_gaussian
    if n < 2 or not (len(model.rotation.mirrors) or model.background.moves.any()):
        return
    signal = model.rotation.apply(problem.readings.values).copy()
    signal[:n] -= fit.level
    signal = starts.tamed(signal)
    states = starts.separate(problem, signal, problem.readings.starts)
    old = list(fit.path.counts > 0)
    if len(states) != model.n_chains or any(signs.is_new(on, old) for on in states):
        weights = starts.least_squares(signal, states)[0]
        model = model._replace(groups=new_groups(weights[:-1]), baseline=weights[-1])
        path = starts.calm_path(states)._replace(regime=fit.path.regime)
        trial = problem.refit(*starts.upright(model, path, problem.priors))
        yield next(revisions.rotations(problem, trial), trial.model)


def shifts(problem: Problem, fit: Refit) -> Iterator[Model]:
    """Slow chains, from a background that keeps to two levels."""
    levels = fit.model.rotation.undo(fit.level)
    splits, trials = [separation.two_levels(level) for level in levels], []
    tried: list[BoolArray] = []
    for d in np.argsort([-explained for _, explained in splits], kind="stable")[:N_SHIFTS]:
        on, explained = splits[d]
        on = uniform_filter1d(on * 1.0, 1 + int(SHORTEST_SHIFT * len(on))) > 0.5
        is_slow = np.count_nonzero(np.diff(on)) < 3 + MOST_SHIFTS * len(on)
        least = separation.TWO_PEAKS if is_slow else separation.TWO_PLATEAUS
        if explained > least and signs.is_new(on, tried):
            tried.append(on)
            for model, path in _timings(problem, fit, on, levels[d]):
                trials.append(problem.refit(*problem.refit(model, path, rethink=False)[:2]))
    for trial in sorted(trials, key=lambda trial: -trial.log_joint)[:N_SHIFTS]:
        if trial.log_joint > fit.log_joint - NEAR_MISS:
            yield trial.model


def _timings(
    problem: Problem, fit: Refit, on: BoolArray, level: FloatArray
) -> Iterator[tuple[Model, Path]]:
    """A chain that switches at the steepest steps near those of ``on``, or earlier with a lag."""
    changes, reach = np.diff(level, prepend=level[0]), max(int(2 * SHORTEST_SHIFT * len(on)), 1)
    steepest = np.zeros(len(on), bool)
    for t in np.flatnonzero(np.diff(on)) + 1:
        first = max(t - reach, 1)
        steepest[first + (changes[first : t + reach] * (2 * on[t] - 1)).argmax()] ^= True
    if steepest.any():
        model, path = _with_chain(problem, fit, np.logical_xor.accumulate(steepest) ^ on[0])
        yield model, path._replace(regime=path.regime * ~maximum_filter1d(steepest, 3))
    for lag in SHIFT_LAGS:
        half_life = round(np.log(0.5) / np.log(lag))
        early = on[np.minimum(np.arange(len(on)) + half_life, len(on) - 1)]
        if early.any() and not early.all():
            model, path = _with_chain(problem, fit, early)
            background, shift = model.background, model.groups.weights[-1, : model.n_gaussian]
            is_moved = background.moves & (shift**2 > 2 * background.spread)
            background = background._replace(lag=np.where(is_moved, lag, background.lag))
            yield model._replace(background=background), path


def pulses(problem: Problem, fit: Refit) -> Iterator[Model]:
    """Chains for the pulses that recur in the residual."""
    model, counts, weights = fit.model, fit.path.counts, fit.model.groups.weights
    if model.n_gaussian < len(model.baseline):
        return
    residual = model.rotation.apply(problem.readings.values) - weights.T @ counts
    residual[:, fit.path.fraction < 1] = np.nan
    unit = np.sqrt(2 * model.background.noise[0] + model.background.drift[0])
    signal, unit = spectra.held(residual), np.maximum(unit, edges.step_noise(residual))
    for group, on in islice(starts.pulse_groups(signal, unit, problem.priors.positive), N_PULSES):
        larger = model._replace(groups=model.groups.join(group))
        is_chain = not signs.is_resizing(on, signal, counts, weights)
        if is_chain and problem.worth(model, larger, on) > 0:
            yield larger

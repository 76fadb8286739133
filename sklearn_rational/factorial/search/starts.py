"""Models from which the search sets out, each suited to one kind of series."""

from collections.abc import Iterator
from itertools import chain, islice

import numpy as np

from sklearn_rational._typing import BoolArray, FloatArray
from sklearn_rational.factorial import prior
from sklearn_rational.factorial.emissions.model import Background, Groups, Model, Rotation
from sklearn_rational.factorial.inference.decoding import Path
from sklearn_rational.factorial.inference.recursions import chain_path, transition_matrices
from sklearn_rational.factorial.search import edges, signs, spectra
from sklearn_rational.factorial.search.gaussian import LEAST_JOINT_NOISE, ladder, least_noise
from sklearn_rational.factorial.search.objective import Problem
from sklearn_rational.factorial.search.rates import fit_regime_rates
from sklearn_rational.factorial.search.refit import N_REGIMES, new_groups, oriented, refit
from sklearn_rational.factorial.search.separation import Separator, recurring_jumps
from sklearn_rational.factorial.series import Priors, Readings

MOST_CHAINS = 60
ROUGH = 4  # the variance of a residual's changes over the variance that their median suggests
COARSE = 0.15  # in standard units; finer detail is left to later births
# The share of its cost that a chain must earn while others are missing, and that ends the looking.
LEAST_RETURN, CLEAR_RETURN = 0.7, 1.4
FIRST_DRIFT = 0.3  # of a random walk, over its noise
FIRST_BLUR = 0.3
REGIME_COST = 4  # twice the nats by which each regime is rarer than the one before
WILD = 3  # a reading so many times beyond the usual range starts out as a spike
MOST_PULSE_CHAINS = 11


def tamed(values: FloatArray) -> FloatArray:
    """The values without gaps, and with rare huge ones clipped."""
    signal = spectra.filled(values)
    reach = 1 + 2 * np.quantile(np.abs(signal), 0.99, axis=1, keepdims=True)
    return np.clip(signal, -reach, reach)


def bare_model(readings: Readings, priors: Priors, noise: FloatArray, walks: bool) -> Model:
    """No chains, on a fixed baseline or on a random walk."""
    n, n_channels = readings.n_gaussian, len(readings.values)
    n_regimes = N_REGIMES if priors.robust and n else 1
    least = np.maximum(least_noise(readings, priors), LEAST_JOINT_NOISE * (walks and n > 1))
    noise = np.tile(np.maximum(noise[:n], least), (n_regimes, 1))
    memory = np.outer([walks, 0.0], np.ones(n))
    background = Background(
        memory, FIRST_DRIFT * noise * walks, noise, np.full(n, 1.0 * walks), np.zeros(n)
    )
    regime_rates = np.array([[1.0, 0.0], [1.0, 0.0]])
    if priors.robust:
        regime_rates = fit_regime_rates(np.zeros(len(readings.starts), int), n_regimes + 1)[0]
    return Model(
        groups=new_groups(np.empty((0, n_channels))),
        baseline=np.where(np.arange(n_channels) < n, 0.0, 1.0),
        background=ladder(background, priors.weight_variance[:n]),
        rotation=Rotation.identity(n),
        regime_rates=regime_rates,
        blur=0.0,
        floor=priors.least_baseline[:n],
    )


def calm_path(counts: np.ndarray) -> Path:
    n_steps = counts.shape[1]
    return Path(counts.astype(np.int8), np.zeros(n_steps, np.int8), np.ones(n_steps, np.float32))


def upright(model: Model, path: Path, priors: Priors) -> tuple[Model, Path]:
    """Where chains can only add, turn over those that seem to subtract."""
    weights = model.groups.weights
    if priors.positive:
        return oriented(model, path, model.rotation.undo(weights.T).sum(axis=0) < 0)
    return oriented(model, path, weights[:, model.n_gaussian :].sum(axis=1) < 0)


def least_squares(signal: FloatArray, counts: np.ndarray) -> tuple[FloatArray, FloatArray]:
    """The weights, with the baseline last, and the residual."""
    design = np.vstack([counts, np.ones(signal.shape[1])])
    weights = np.linalg.solve(design @ design.T + 1e-6 * np.eye(len(design)), design @ signal.T)
    return weights, signal - weights.T @ design


def _from_counts(
    readings: Readings, priors: Priors, signal: FloatArray, counts: np.ndarray, copies: int = 1
) -> Model:
    """The model of these counts, which like ``signal`` leave out the steps with no reading."""
    weights, residual = least_squares(signal, counts)
    counts = counts[:, np.maximum(np.cumsum(~np.isnan(readings.values).all(axis=0)) - 1, 0)]
    n, path = readings.n_gaussian, calm_path(counts)
    is_idle = np.diff(residual[:1]).ravel() == 0  # a meter at rest, with noise only in its runs
    if not (priors.robust and n) or (n == 1 and len(counts) and np.mean(is_idle) > 1 / 2):
        model = bare_model(readings, priors, residual.var(axis=1), walks=False)
    else:
        errors = readings.values[:n] - weights[:-1, :n].T @ counts
        model, path.regime[:] = for_errors(readings, priors, errors, residual[:n])
    if priors.robust and n:
        is_wild = np.abs(readings.values[:n]) > WILD * np.abs(signal[:n]).max(axis=1)[:, None]
        path.regime[is_wild.any(axis=0)] = N_REGIMES
    groups = new_groups(weights[:-1])._replace(copies=np.full(len(counts), copies))
    model = model._replace(groups=groups, baseline=weights[-1])
    return refit(readings, *upright(model, path, priors), priors, rethink=True).model


def for_errors(
    readings: Readings, priors: Priors, errors: FloatArray, tame: FloatArray
) -> tuple[Model, np.ndarray]:
    """A model without chains, and its regimes: a random walk if the errors change in jumps."""
    unit = _step_noise(errors, readings, priors)
    if np.log(np.diff(tame).var(axis=1) / unit**2 + 1).mean() <= np.log(ROUGH):
        calm = np.zeros(errors.shape[1], np.int8)
        return bare_model(readings, priors, tame.var(axis=1), walks=False), calm
    model = bare_model(readings, priors, unit**2 / (2 + FIRST_DRIFT), walks=True)
    return model, _regimes(spectra.held(errors), model.background)


def _step_noise(values: FloatArray, readings: Readings, priors: Priors) -> FloatArray:
    return np.maximum(edges.step_noise(values), np.sqrt(2 * least_noise(readings, priors)))


def _regimes(signal: FloatArray, background: Background) -> np.ndarray:
    """The regime that suits each step's change, with a leaning towards the calmer ones."""
    widths = 2 * background.noise + background.drift
    changes = np.diff(signal, prepend=signal[:, :1])
    costs = (1 / widths) @ changes**2 + np.log(widths).sum(axis=1)[:, None]
    return (costs + REGIME_COST * np.arange(N_REGIMES)[:, None]).argmin(axis=0).astype(np.int8)


def from_levels(problem: Problem) -> Model:
    """The chains that can be separated from the readings as they are."""
    readings = problem.readings
    seen = ~np.isnan(readings.values).all(axis=0)
    signal = tamed(readings.values[:, seen])
    states = separate(problem, signal, readings.starts[seen])
    return _from_counts(readings, problem.priors, signal, states)


def separate(problem: Problem, signal: FloatArray, starts: BoolArray) -> BoolArray:
    """Separate one chain after another from the rest, for as long as each seems to pay."""
    states, most = np.empty((0, len(starts)), bool), min(MOST_CHAINS, 2 * len(signal) + 2)
    for _ in range(2):
        while len(states) < most:
            if (path := _next_chain(problem, signal, states, starts)) is None:
                break
            states = np.vstack([states, path])
        if not len(states):
            break
        states = _decode_in_turn(signal, states, starts)
    return states


def _next_chain(
    problem: Problem, signal: FloatArray, states: BoolArray, starts: BoolArray
) -> BoolArray | None:
    problem.tick()
    weights, residual = least_squares(signal, states)
    if spectra.is_white(residual / (residual.std(axis=1, keepdims=True) + 1e-12)):
        return None
    spread = np.sqrt(residual.var(axis=1) + COARSE**2)
    scaled, occam = residual / spread[:, None], len(signal) * np.log(len(starts)) / 4
    separator = Separator(scaled, starts, problem.rng, (COARSE / spread) ** 2)
    guesses = chain(islice(recurring_jumps(scaled, 3, problem.rng), 2), separator.slowest())
    paths, best, best_return = map(separator.path, guesses), None, LEAST_RETURN
    for path in filter(signs.is_persistent, chain(paths, separator.splits())):
        moves = prior.count_transitions(path[None], starts)
        cost = occam - prior.log_marginal(moves, len(starts), problem.priors.given)
        earned = separator.gain(path) / cost
        if earned > best_return and not signs.is_resizing(path, residual, states, weights[:-1]):
            best, best_return = path, earned
        if best_return > CLEAR_RETURN:
            break
    return best


def _decode_in_turn(signal: FloatArray, states: np.ndarray, starts: np.ndarray) -> np.ndarray:
    """Give each chain its best path under white noise, with the others held as they are."""
    for _ in range(2):
        weights, residual = least_squares(signal, states)
        scaled = weights[:-1] / (residual.var(axis=1) + COARSE**2)
        pulls, overlap = scaled @ residual, scaled @ weights[:-1].T
        counts = prior.count_transitions(states, starts)
        rates = prior.on_probability(counts), prior.stay_probability(counts, 1, 1)
        matrices = transition_matrices(*rates)
        for m, old in enumerate(states):
            odds = pulls[m] + overlap[m, m] * (old - 0.5)
            new = chain_path(odds, matrices.take([m], axis=1), starts)
            steps = np.flatnonzero(new != old)
            pulls[:, steps] -= np.outer(overlap[m], 2.0 * new[steps] - 1)
            states[m] = new
        states = states[states.any(axis=1) & ~states.all(axis=1)]
    return states


def pulse_groups(
    signal: FloatArray, unit: FloatArray, positive: bool
) -> Iterator[tuple[Groups, BoolArray]]:
    """A chain and its path for each size of pulse; ``unit`` is the noise of a change."""
    n_steps = signal.shape[1]
    for sizes, begins, ends in edges.recurring_pulses(signal / unit[:, None], positive):
        on = np.cumsum(np.bincount(begins, None, n_steps) - np.bincount(ends, None, n_steps)) > 0
        group = new_groups(np.median(sizes, axis=0)[None] * unit, on.mean(), len(sizes) / n_steps)
        spread = np.array([edges.SIZE_SPREAD**2])
        yield group._replace(size_variance=spread, chain_noise=spread / 25), on


def from_pulses(problem: Problem) -> Model | None:
    """Chains for the pulses that recur, on a random walk that takes up the other jumps."""
    readings, priors = problem[:2]
    if readings.n_gaussian < len(readings.values):
        return None
    signal, n = spectra.held(readings.values), readings.n_gaussian
    unit = _step_noise(readings.values, readings, priors)
    model = bare_model(readings, priors, unit**2 / (2 + FIRST_DRIFT), walks=priors.robust)
    groups = model.groups
    for group, _ in islice(pulse_groups(signal, unit, priors.positive), MOST_PULSE_CHAINS + n):
        groups = groups.join(group)
    if priors.positive:
        groups = groups._replace(weights=np.maximum(groups.weights, 0))
    share = prior.stationary_share(groups.on_rate, groups.stay_rate)
    baseline = np.maximum(np.median(signal, axis=1) - share @ groups.weights, model.floor)
    if not priors.robust:
        return model._replace(groups=new_groups(groups.weights), baseline=baseline)
    regime_rates = fit_regime_rates(_regimes(signal, model.background), N_REGIMES + 1)[0]
    regime_rates[:, 2:] /= 3  # the chains will explain many of the jumps
    regime_rates /= regime_rates.sum(axis=1, keepdims=True)
    return model._replace(
        groups=groups, baseline=baseline, regime_rates=regime_rates, blur=FIRST_BLUR
    )


def from_even_levels(problem: Problem) -> Model | None:
    """One group of tied chains, if the series' main direction keeps to evenly spaced levels."""
    readings, priors = problem[:2]
    signal = tamed(readings.values[:, ~np.isnan(readings.values).all(axis=0)])
    direction = np.ones(len(signal))
    for _ in range(5):  # power iteration
        direction = signal @ (direction @ signal)
        direction /= np.linalg.norm(direction) + 1e-300
    if (found := edges.even_levels(direction @ signal)) is None:
        return None
    return _from_counts(readings, priors, signal, found[1][None], found[1].max())

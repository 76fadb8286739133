"""Proposals that remove, pool or recombine chains, or that change the background.

Each function yields models, the most promising first.
"""

from collections.abc import Iterator
from itertools import combinations, product

import numpy as np

from sklearn_rational.factorial.emissions.model import Model, Rotation
from sklearn_rational.factorial.inference.decoding import Path
from sklearn_rational.factorial.search import edges, signs, spectra, starts
from sklearn_rational.factorial.search.objective import Problem
from sklearn_rational.factorial.search.penalties import ALIKE, are_alike, are_nested
from sklearn_rational.factorial.search.refit import Refit, oriented

# A generous bound on the nats that a chain's parameters cost, and its weight in each channel.
CHAIN_COST, WEIGHT_COST = 20, 5
FAINT = 25  # the squared size of a switch, in units of the noise
IN_LINE = 0.6  # the squared cosine between two weights
STAND_IN = 0.3  # a chain can do the work of one whose weight differs by less than this share
SURPRISING = 4.0  # standard errors
LARGEST_MULTIPLE = 3
RARE_LEVEL = 0.02  # the share of the steps at a level that a group may give up
LEAST_ROTATION_GAIN = 10  # nats along the best path


def without(model: Model, path: Path, gone: list[int]) -> tuple[Model, Path]:
    """The baseline takes over the chains that go, if they are mostly on."""
    kept = np.delete(np.arange(len(path.counts)), gone)
    usual = np.round(path.counts[gone].mean(axis=1))
    baseline = model.baseline + usual @ model.groups.weights[gone]
    model = model._replace(groups=model.groups.take(kept), baseline=baseline)
    return model, path._replace(counts=path.counts[kept])


def with_copies(model: Model, m: int, n: int) -> Model:
    groups, is_changed = model.groups, np.arange(len(model.groups.copies)) == m
    copies, duration = (
        np.where(is_changed, n, groups.copies),
        groups.duration * ~is_changed[:, None],
    )
    grades = np.where(is_changed, 1, groups.grades)
    return model._replace(groups=groups._replace(copies=copies, duration=duration, grades=grades))


def memories(problem: Problem, fit: Refit) -> Iterator[Model]:
    """The same chains, if the backgrounds' memory is now chosen otherwise.

    Any other proposal would be credited with that gain.
    """
    if fit.model.background.moves.any():
        model = problem.refit(fit.model, fit.path).model
        if not np.array_equal(model.background.memory, fit.model.background.memory):
            yield model


def deaths(problem: Problem, fit: Refit) -> Iterator[Model]:
    """Remove a chain that says little, or whose work one or two others could do."""
    if not signs.is_calm(fit):
        yield from _rough_deaths(problem, fit)
        return
    scaled = signs.in_noise_units(fit.model)
    saving = CHAIN_COST + WEIGHT_COST * scaled.shape[1] - 2 * fit.log_path
    for m in np.argsort(fit.evidence / saving, kind="stable").tolist():
        others = np.delete(scaled, m, axis=0)
        stand_ins = np.vstack([others, -others, np.zeros_like(scaled[m])])
        left = scaled[m] - stand_ins
        distances = (left**2).sum(axis=1)[:, None] - 2 * left @ stand_ins.T
        unique = (distances + (stand_ins**2).sum(axis=1)).min() / (scaled[m] @ scaled[m] + 1e-12)
        if fit.evidence[m] * unique <= saving[m]:
            smaller, path = without(fit.model, fit.path, [m])
            yield smaller
            yield problem.refit(smaller, path).model  # the background may take its work over


def _rough_deaths(problem: Problem, fit: Refit) -> Iterator[Model]:
    """Where the wild regimes can stand in for any chain, each is tried on its own runs."""
    model, counts = fit.model, fit.path.counts
    smaller = [without(model, fit.path, [m])[0] for m in range(len(counts))]
    worth = [problem.worth(smaller[m], model, counts[m] > 0) for m in range(len(counts))]
    idle = [m for m in np.argsort(worth, kind="stable").tolist() if worth[m] < 0]
    scaled, unlike = signs.in_noise_units(model), idle[:1]
    for m in idle[1:]:  # of two like chains, each is idle only while the other is there
        nearest = np.linalg.norm(scaled[unlike] - scaled[m], axis=1).min()
        unlike += [m] * bool(nearest > STAND_IN * np.linalg.norm(scaled[m]))
    if len(unlike) > 1:
        yield without(model, fit.path, unlike)[0]
    yield from (smaller[m] for m in idle[:2])


def purges(problem: Problem, fit: Refit) -> Iterator[Model]:
    """Remove several faint or regular chains at once; together they may trace a background."""
    scaled = signs.in_noise_units(fit.model)
    if not (len(scaled) and fit.model.n_gaussian):
        return
    energy, tried = (scaled**2).sum(axis=1), []
    is_in_line = (scaled @ scaled[energy.argmin()]) ** 2 > IN_LINE * energy * energy.min()
    is_in_line &= (energy < 3 * FAINT) & (energy.min() < FAINT)
    is_regular = fit.model.groups.duration[:, 1] > 0  # as the halves of an oscillation are
    is_nested = are_nested(fit.model.groups.weights, fit.path.counts)
    groups = fit.model.groups  # chains with no persistence may trace a shared factor
    is_fickle = groups.stay_rate - groups.on_rate < signs.LEAST_PERSISTENCE
    suspects = [is_fickle & (scaled.shape[1] > 1)]
    if signs.is_calm(fit):
        suspects += [is_nested, is_in_line, energy < FAINT, energy < FAINT / 3, is_regular]
    for is_gone in suspects:
        if is_gone.any() and (gone := np.flatnonzero(is_gone).tolist()) not in tried:
            tried.append(gone)
            bare = problem.refit(*without(fit.model, fit.path, gone))
            yield next(rotations(problem, bare), bare.model)


def exchanges(problem: Problem, fit: Refit) -> Iterator[Model]:
    """Two chains that switch together too often stand for one of weight w_i ± w_j."""
    surprise, model, counts = signs.coincidence(fit), fit.model, fit.path.counts
    for flat in np.argsort(-np.abs(surprise), axis=None, kind="stable")[:2]:
        i, j = divmod(int(flat), len(surprise))
        if abs(surprise[i, j]) < SURPRISING or model.groups.copies[[i, j]].min() > 1:
            return
        if model.groups.grades[[i, j]].max() > 1:
            continue
        # Chain a takes over b's work at its own switches, and b = turn * (left - shift) the rest.
        sign, by_misfit = int(np.sign(surprise[i, j])), {}
        for (a, b), shift, turn in product(((i, j), (j, i)), (0, -sign), (1, -1)):
            if model.groups.copies[a] > 1:
                continue
            left = counts[b] - sign * counts[a]
            rest = np.clip(turn * (left - shift), 0, model.groups.copies[b])
            by_misfit[np.count_nonzero(turn * rest + shift != left)] = a, b, shift, turn, rest
        for misfit in sorted(by_misfit)[:2]:
            a, b, shift, turn, rest = by_misfit[misfit]
            shift, rest = shift + turn * rest.min(), rest - rest.min()  # no copy is always on
            weights, path = model.groups.weights.copy(), fit.path._replace(counts=counts.copy())
            baseline, path.counts[b] = model.baseline + shift * weights[b], rest
            weights[a], weights[b] = weights[a] + sign * weights[b], turn * weights[b]
            trial = model._replace(groups=model.groups._replace(weights=weights), baseline=baseline)
            trial = with_copies(trial, b, max(int(rest.max()), 1))
            yield problem.refit(*starts.upright(trial, path, problem.priors)).model


def ties(problem: Problem, fit: Refit) -> Iterator[Model]:
    """Pool two groups if the weight of one is about that of the other, or a multiple of it."""
    scaled, largest = signs.in_noise_units(fit.model), LARGEST_MULTIPLE if signs.is_calm(fit) else 1
    inner, is_like = scaled @ scaled.T, are_alike(fit.model.groups.weights)
    order = np.argsort(inner.diagonal(), kind="stable")
    for i, j in combinations(order[fit.model.groups.grades[order] == 1].tolist(), 2):
        multiple = round(inner[i, j] / (inner[i, i] + 1e-12))
        misfit = inner[j, j] - 2 * multiple * inner[i, j] + multiple**2 * inner[i, i]
        if 0 < abs(multiple) <= largest and (is_like[i, j] or misfit <= ALIKE**2 * inner[i, i]):
            is_turned = (np.arange(len(inner)) == j) & (multiple < 0)
            model, path = oriented(fit.model, fit.path, is_turned)
            pooled = path.counts[i] + abs(multiple) * path.counts[j].astype(int)
            if 0 < np.ptp(pooled) < edges.MOST_LEVELS:
                path.counts[i], path.counts[j] = pooled - pooled.min(), 0
                yield problem.refit(with_copies(model, i, int(np.ptp(pooled))), path).model


def copies(problem: Problem, fit: Refit) -> Iterator[Model]:
    """Give a group of tied chains a level less or more, at either end."""
    groups = fit.model.groups
    for m in np.flatnonzero(groups.copies > 1):
        for change, shift in ((-1, 0), (-1, -1), (1, 0), (1, 1)):
            counts, n = fit.path.counts.copy(), groups.copies[m] + change
            counts[m] = np.clip(counts[m] + shift, 0, n)
            if np.mean(counts[m] != fit.path.counts[m] + shift) < RARE_LEVEL:
                baseline = fit.model.baseline - shift * groups.weights[m]
                model = with_copies(fit.model._replace(baseline=baseline), int(m), n)
                yield problem.refit(model, fit.path._replace(counts=counts), rethink=False).model


def noisy_runs(problem: Problem, fit: Refit) -> Iterator[Model]:
    """Give a chain the noise of a wild regime, if that regime holds for most of its runs."""
    groups, is_wild = fit.model.groups, fit.path.regime > 0
    if not fit.model.n_gaussian:
        return
    for m, on in enumerate(fit.path.counts > 0):
        if is_wild[on].mean() > 1 / 2 > is_wild[~on].sum() / is_wild.sum():
            weight = groups.weights[m]
            share = weight @ np.nan_to_num(fit.residual[:, on]) / (weight @ weight + 1e-12)
            noise = np.where(np.arange(len(groups.copies)) == m, share.var(), groups.chain_noise)
            model = fit.model._replace(groups=groups._replace(chain_noise=noise))
            yield problem.refit(model, fit.path._replace(regime=fit.path.regime * ~on)).model


def rotations(problem: Problem, fit: Refit) -> Iterator[Model]:
    """Shared factors, as seen in the residual's changes or in its levels; or none."""
    model, readings, n = fit.model, problem.readings, fit.model.n_gaussian
    if n < 2 or not problem.priors.robust:
        return
    residual = model.rotation.undo(np.where(fit.path.fraction < 1, np.nan, fit.residual[:n]))
    is_spike = fit.path.regime == len(model.background.noise)
    found = [
        spectra.shared_factors(np.diff(residual)),
        spectra.lingering_factors(residual, model.calm_noise),
        Rotation.identity(n) if len(model.rotation.mirrors) else None,
    ]
    plain, trials = model.rotation.undo(np.vstack([model.groups.weights, model.baseline]).T), []
    for rotation in filter(None, found):
        turned = rotation.apply(plain).T
        errors = rotation.apply(residual)
        # The present regimes may have stood in for a factor, so only the spikes are kept.
        trial, regime = starts.for_errors(readings, problem.priors, errors, starts.tamed(errors))
        path = fit.path._replace(regime=np.where(is_spike, fit.path.regime, regime))
        trial = trial._replace(
            groups=model.groups._replace(weights=turned[:-1]),
            baseline=turned[-1],
            rotation=rotation,
            floor=np.where(rotation.mirrors.any(axis=0), -np.inf, trial.floor),
        )
        trials.append(problem.refit(*problem.refit(trial, path)[:2]))
    # Along a path a rotation loses whole steps to a gap, so then only the beam can compare.
    is_gap = np.isnan(readings.values[:n])
    has_gaps = (is_gap.any(axis=0) & ~is_gap.all(axis=0)).any()
    for best in sorted(trials, key=lambda one: -one.log_joint)[: 1 + has_gaps]:
        if has_gaps or best.log_joint > fit.log_joint + LEAST_ROTATION_GAIN:
            yield best.model

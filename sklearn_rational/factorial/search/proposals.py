"""The changes that the search tries. Each yields models, the most promising first."""

from collections.abc import Iterator
from itertools import combinations, islice

import numpy as np
from scipy.ndimage import maximum_filter1d, uniform_filter1d

from sklearn_rational._typing import BoolArray, FloatArray
from sklearn_rational.factorial.emissions.model import Model, Rotation
from sklearn_rational.factorial.inference.decoding import QUICK, Path, best_path
from sklearn_rational.factorial.search import edges, spectra, starts
from sklearn_rational.factorial.search.refit import Refit, new_groups, oriented, refit
from sklearn_rational.factorial.search.separation import (
    TWO_PEAKS,
    Separator,
    bursts,
    recurring_jumps,
    two_levels,
)
from sklearn_rational.factorial.series import Priors, Readings, Tick

SURPRISING = 4.0  # standard errors
CONTEXT, MOST_SAMPLED = 8, 1000  # steps
FAINT = 25  # the squared size of a switch, in units of the noise
DEBUG = 0
LAGS = (0.8, 0.95)
N_SHIFTS, SLOW, NEAR_MISS = 4, 0.01, 100


def precision_of(model: Model) -> FloatArray:
    """What a squared weight is worth in each channel, in a calm step."""
    calm = model.background.noise[0] + model.background.drift[0]
    rates = model.baseline[len(calm) :] + model.groups.weights[:, len(calm) :].sum(axis=0) / 4
    return 1 / np.append(calm, rates) / (1 + model.dispersion)


def coincidence(fit: Refit) -> FloatArray:
    """For each pair i < j, how much more they switch together than opposite, in standard errors."""
    changes = np.diff(fit.path.counts, axis=1)
    switches = changes[:, changes.any(axis=0)].astype(np.float32)
    totals = np.abs(switches).sum(axis=1)
    chance = np.outer(totals, totals) / fit.errors.shape[1]
    return np.triu(switches @ switches.T / np.sqrt(chance + 0.2), 1)


def stands_apart(on: BoolArray, residual: FloatArray) -> bool:
    """Whether few steps lie midway between those of a path and the rest, as with two peaks but
    not with skewed noise."""
    on = on if on.mean() < 0.5 else ~on
    high, low = np.median(residual[:, on], axis=1), np.median(residual[:, ~on], axis=1)
    direction = (high - low) / (residual[:, ~on].var(axis=1) + 1e-12)
    place = (direction @ residual - direction @ low) / (direction @ (high - low) + 1e-300)
    midway, at_peak = (np.count_nonzero(np.abs(place - at) < 0.15) for at in (0.5, 1))
    is_one_size = np.mean(np.abs(place[on] - 1) < 0.35) > 0.6
    return bool(midway < 0.7 * at_peak and is_one_size and on.sum() >= edges.FEWEST_BLIPS)


def is_new(on: BoolArray, tried: list[BoolArray]) -> bool:
    """Whether a path is a chain's at all, and unlike those tried; if so it joins them."""
    share = min(on.mean(), 1 - on.mean())
    differences = np.array([np.mean(on != old) for old in tried])
    if share == 0 or (np.minimum(differences, 1 - differences) < 0.1 * share).any():
        return False
    tried.append(on)
    return True


def is_calm(fit: Refit) -> bool:
    return bool(np.mean(fit.path.regime > 0) < 0.01)


def is_still(fit: Refit) -> bool:
    """Whether the background and the wild regimes have next to nothing to do."""
    return not fit.model.background.moves.any() and np.mean(fit.path.regime > 0) <= 0.002


def is_plain(fit: Refit) -> bool:
    """Whether independent chains on a fixed baseline leave white noise, so no birth can help."""
    if not is_still(fit):
        return False
    if np.abs(coincidence(fit)).max(initial=0) > SURPRISING + 1:
        return False
    return spectra.is_white(fit.errors)


def without(model: Model, path: Path, gone: list[int]) -> tuple[Model, Path]:
    kept = np.delete(np.arange(len(path.counts)), gone)
    usual = np.round(path.counts[gone].mean(axis=1))
    baseline = model.baseline + usual @ model.groups.weights[gone]
    model = model._replace(groups=model.groups.take(kept), baseline=baseline)
    return model, path._replace(counts=path.counts[kept])


class Proposals:
    def __init__(self, readings: Readings, priors: Priors, rng: np.random.Generator, tick: Tick) -> None:
        self.readings, self.priors, self.rng, self.tick = readings, priors, rng, tick

    def worth(self, smaller: Model, larger: Model, on: BoolArray) -> float:
        """A quick estimate of what one more chain adds to the score, from around its runs."""
        near = np.flatnonzero(maximum_filter1d(on, 2 * CONTEXT + 1))
        blocks = near // (len(on) // 20 + 1)
        sample = near[blocks % -(-len(near) // MOST_SAMPLED) == blocks[0] % -(-len(near) // MOST_SAMPLED)]
        readings, n_runs = self.readings.take(sample), np.count_nonzero(on[1:] > on[:-1])
        low, high = (best_path(readings, m, QUICK, self.tick)[1] for m in (smaller, larger))
        cost = n_runs * (1 - len(near) / len(on)) + (len(readings.values) + 2) * np.log(len(on)) / 2
        return (high - low) * len(near) / len(sample) - cost

    def refit(self, model: Model, path: Path) -> Refit:
        return refit(self.readings, model, path, self.priors, rethink=True)

    def born(self, fit: Refit, on: BoolArray, lag: FloatArray | None = None) -> tuple[Model, Path]:
        """The fit with one more chain, of this path."""
        model, residual = fit.model, starts.tamed(fit.residual)
        high, low = (residual @ part / part.sum() for part in (on, ~on))
        model = model._replace(
            groups=model.groups.join(new_groups((high - low)[None])), baseline=model.baseline + low
        )
        path = fit.path._replace(counts=np.vstack([fit.path.counts, on]))
        return starts.upright(model, path, self.priors)

    def separations(self, fit: Refit) -> Iterator[Model]:
        """Births that bring their own path, from the residual."""
        model, residual, tried = fit.model, starts.tamed(fit.residual), []
        for on in self._paths(fit, residual):
            if not is_new(on, tried):
                continue
            if starts.is_resizing(on, residual, fit.path.counts, model.groups.weights):
                continue
            if not (starts.is_persistent(on) or stands_apart(on, residual)):
                continue
            trial = self.refit(*self.born(fit, on))
            # One path stands for all of them here, which understates a chain's worth.
            if trial.log_joint - 0.4 * trial.log_path[-1:].sum() > fit.log_joint:
                yield trial.model

    def _paths(self, fit: Refit, residual: FloatArray) -> Iterator[BoolArray]:
        """From the residual's broad outline if it has a background, and then from its detail."""
        model, starts_, n = fit.model, self.readings.starts, fit.model.n_gaussian
        if n < len(residual):
            counts = self.readings.values[n:]
            yield from bursts(counts, counts - fit.residual[n:], starts_)
        if model.background.moves.any() and len(residual) > 1:
            signal = model.rotation.undo(residual) / starts.COARSE
            separator = Separator(signal, starts_, self.rng, np.ones(len(signal)))
            yield from map(separator.path, islice(recurring_jumps(signal, 3, self.rng), 2))
        signal = residual * np.sqrt(precision_of(model))[:, None]
        separator = Separator(signal, starts_, self.rng)
        for window, n_tries in ((3, 2), (1, 1), (10, 1), (40, 1)):
            yield from map(separator.path, islice(recurring_jumps(signal, window, self.rng), n_tries))
        yield from map(separator.path, separator.slowest())
        yield from separator.splits()

    def shifts(self, fit: Refit) -> Iterator[Model]:
        """Births from a background that keeps to two levels."""
        levels = fit.model.rotation.undo(fit.level * fit.model.background.moves[:, None])
        splits, tried, trials = [two_levels(level) for level in levels], [], []
        for d in np.argsort([-explained for _, explained in splits], kind="stable")[:N_SHIFTS]:
            on, explained = splits[d]
            on = uniform_filter1d(on * 1.0, 1 + len(on) // 50) > 0.5
            n_switches = np.count_nonzero(on[1:] != on[:-1])
            if explained > TWO_PEAKS and 0 < n_switches < 2 + SLOW * len(on) and is_new(on, tried):
                options = [
                    refit(self.readings, *option, self.priors, rethink=False)
                    for option in self._timings(fit, on, levels[d])
                ]
                trials += [self.refit(option.model, option.path) for option in options]
                if DEBUG: print("   shift", d, explained, n_switches, [round(o.log_joint - fit.log_joint) for o in options+trials[-3:]], trials[-1].model.background.lag, trials[-1].model.groups.weights[-1:])
        trials.sort(key=lambda trial: -trial.log_joint)
        yield from (trial.model for trial in trials[:N_SHIFTS] if trial.log_joint > fit.log_joint - NEAR_MISS)

    def _timings(self, fit: Refit, on: BoolArray, level: FloatArray) -> Iterator[tuple[Model, Path]]:
        """A chain that switches at the steepest steps near these, or earlier and with a lag."""
        switches, changes = np.flatnonzero(np.diff(on)) + 1, np.diff(level, prepend=level[0])
        steepest, reach = np.zeros(len(on), bool), max(len(on) // 25, 1)
        for t in switches:
            first = max(t - reach, 1)
            steepest[first + (changes[first : t + reach] * (2 * on[t] - 1)).argmax()] ^= True
        row = np.logical_xor.accumulate(steepest) ^ on[0]
        if row.any() and not row.all():
            model, path = self.born(fit, row)
            yield model, path._replace(regime=path.regime * ~maximum_filter1d(steepest, 3))
        for lag in LAGS:
            half_life = round(np.log(0.5) / np.log(lag))
            row = on[np.minimum(np.arange(len(on)) + half_life, len(on) - 1)]
            if row.any() and not row.all():
                model, path = self.born(fit, row)
                shift = np.abs(model.groups.weights[-1, : model.n_gaussian])
                is_moved = model.background.moves & (shift**2 > 2 * model.background.spread)
                lags = np.where(is_moved, lag, model.background.lag)
                yield model._replace(background=model.background._replace(lag=lags)), path

    def pulses(self, fit: Refit) -> Iterator[Model]:
        """Births from the pulses that recur in the residual."""
        model = fit.model
        if model.n_gaussian < len(model.baseline):
            return
        values = model.rotation.apply(self.readings.values)
        load = model.groups.weights.T @ fit.path.counts
        values = np.where(fit.path.fraction < 1, np.nan, values - load)
        signal = spectra.held(values)
        unit = np.sqrt(2 * model.background.noise[0] + model.background.drift[0])
        unit = np.maximum(unit, edges.step_noise(values))
        for group, on in islice(starts.pulse_groups(signal, unit, self.priors.positive), 4):
            larger = model._replace(groups=model.groups.join(group))
            is_new = not starts.is_resizing(on, signal - signal.mean(axis=1)[:, None], fit.path.counts, model.groups.weights)
            if is_new and self.worth(model, larger, on) > 0:
                yield larger

    def deaths(self, fit: Refit) -> Iterator[Model]:
        """Remove a chain that says little, or whose work others could do."""
        model = fit.model
        if not is_calm(fit):
            yield from self._rough_deaths(fit)
            return
        scaled = model.groups.weights * np.sqrt(precision_of(model))
        saving = 5 * len(model.baseline) + 20 - 2 * fit.log_path  # a generous bound
        for m in np.argsort(fit.evidence / saving, kind="stable").tolist():
            others = np.delete(scaled, m, axis=0)
            stand_ins = np.vstack([others, -others, np.zeros_like(scaled[m])])
            left = scaled[m] - stand_ins
            nearest = (left**2).sum(axis=1)[:, None] - 2 * left @ stand_ins.T
            unique = (nearest + (stand_ins**2).sum(axis=1)).min() / (scaled[m] @ scaled[m] + 1e-12)
            if fit.evidence[m] * unique > saving[m]:
                continue
            smaller, path = without(model, fit.path, [m])
            yield smaller
            yield self.refit(smaller, path).model  # the background may take its work over

    def purges(self, fit: Refit) -> Iterator[Model]:
        """Remove several faint chains at once; together they may trace a background."""
        scaled = fit.model.groups.weights * np.sqrt(precision_of(fit.model))
        energy, sets = (scaled**2).sum(axis=1), []
        if not (is_calm(fit) and len(energy) and fit.model.n_gaussian):
            return
        is_in_line = (scaled @ scaled[energy.argmin()]) ** 2 > 0.6 * energy * energy.min()
        is_regular = fit.model.groups.duration[:, 1] > 0  # as the halves of an oscillation are
        is_in_line &= energy < 3 * FAINT * (energy.min() < FAINT)
        for is_gone in (is_in_line, energy < FAINT, energy < FAINT / 3, is_regular):
            if is_gone.any() and (gone := np.flatnonzero(is_gone).tolist()) not in sets:
                sets.append(gone)
                bare = self.refit(*without(fit.model, fit.path, gone))
                yield next(self.rotations(bare), bare.model)

    def _rough_deaths(self, fit: Refit) -> Iterator[Model]:
        """Where the wild regimes can stand in for any chain, each is tried on its own runs."""
        model, counts = fit.model, fit.path.counts
        smaller = [without(model, fit.path, [m])[0] for m in range(len(counts))]
        worth = np.array([self.worth(one, model, on > 0) for one, on in zip(smaller, counts)])
        idle = [m for m in np.argsort(worth, kind="stable").tolist() if worth[m] < 0]
        scaled, unlike = model.groups.weights * np.sqrt(precision_of(model)), idle[:1]
        for m in idle[1:]:  # of two like chains, each is idle only while the other is there
            if (((scaled[unlike] - scaled[m]) ** 2).sum(axis=1) > 0.1 * scaled[m] @ scaled[m]).all():
                unlike.append(m)
        if len(unlike) > 1:
            yield without(model, fit.path, unlike)[0]
        yield from (smaller[m] for m in idle[:2])

    def forced(self, fit: Refit, fewer: bool) -> Iterator[Model]:
        """Every way to one chain fewer, or several to one more, however unpromising."""
        model, groups = fit.model, fit.model.groups
        for m, n in enumerate(groups.copies):
            if fewer and n == 1:
                yield without(model, fit.path, [m])[0]
            else:
                copies = groups.copies + (np.arange(len(groups.copies)) == m) * (-1 if fewer else 1)
                yield model._replace(groups=groups._replace(copies=copies, duration=0 * groups.duration))
        if not fewer:
            yield from self.separations(fit._replace(log_joint=-np.inf))
            yield from self.pulses(fit)

    def exchanges(self, fit: Refit) -> Iterator[Model]:
        """Two chains that switch together too often stand for one of weight w_i ± w_j."""
        surprise, model = coincidence(fit), fit.model
        for flat in np.argsort(-np.abs(surprise), axis=None, kind="stable")[:2]:
            i, j = divmod(int(flat), len(surprise))
            if abs(surprise[i, j]) < SURPRISING or model.groups.copies[[i, j]].max() > 1:
                return
            sign, trials = int(np.sign(surprise[i, j])), []
            for a, b in ((i, j), (j, i)):  # chain a takes over b's work at its own switches
                left = fit.path.counts[b] - sign * fit.path.counts[a]
                for shift in (0, -sign):
                    for turn in (1, -1):
                        counts = fit.path.counts.copy()
                        counts[b] = np.clip(turn * (left - shift), 0, 1)
                        wrong = np.count_nonzero(turn * counts[b] + shift != left)
                        trials.append((wrong, a, b, turn, shift, counts))
            # Some trials differ only in which state is called on.
            distinct = {trial[0]: trial for trial in trials}
            for _, a, b, turn, shift, counts in map(distinct.get, sorted(distinct)[:2]):
                weights = model.groups.weights.copy()
                baseline = model.baseline + shift * weights[b]
                weights[a], weights[b] = weights[a] + sign * weights[b], turn * weights[b]
                trial = model._replace(
                    groups=model.groups._replace(weights=weights), baseline=baseline
                )
                path = fit.path._replace(counts=counts)
                yield self.refit(*starts.upright(trial, path, self.priors)).model

    def ties(self, fit: Refit) -> Iterator[Model]:
        """Pool groups whose weights are equal, or a multiple; add or remove a copy."""
        model, groups = fit.model, fit.model.groups
        scaled = groups.weights * np.sqrt(precision_of(model))
        inner = scaled @ scaled.T
        order = np.argsort(inner.diagonal(), kind="stable")
        for i, j in combinations(order.tolist(), 2):
            multiple = round(inner[i, j] / (inner[i, i] + 1e-12))
            misfit = inner[j, j] - 2 * multiple * inner[i, j] + multiple**2 * inner[i, i]
            most = 1 if not is_calm(fit) else 3
            if not 0 < abs(multiple) <= most or misfit > 0.1**2 * inner[i, i]:
                continue
            trial, path = oriented(model, fit.path, (np.arange(len(order)) == j) & (multiple < 0))
            counts, copies = path.counts.copy(), groups.copies.copy()
            counts[i] += abs(multiple) * counts[j]
            counts[i], counts[j] = counts[i] - counts[i].min(), 0
            copies[i] = max(counts[i].max(), 1)
            if copies[i] < edges.MOST_LEVELS:
                trial = trial._replace(groups=trial.groups._replace(copies=copies))
                yield self.refit(trial, path._replace(counts=counts)).model
        for m in np.flatnonzero(groups.copies > 1):
            for change, shift in ((-1, 0), (-1, -1), (1, 0), (1, 1)):
                counts, copies = fit.path.counts.copy(), groups.copies.copy()
                copies[m] += change
                counts[m] = np.clip(counts[m] + shift, 0, copies[m])
                baseline = model.baseline - shift * groups.weights[m]
                trial = model._replace(groups=groups._replace(copies=copies), baseline=baseline)
                if np.mean(counts[m] != fit.path.counts[m] + shift) < 0.02:
                    path = fit.path._replace(counts=counts)
                    yield refit(self.readings, trial, path, self.priors, rethink=False).model

    def rotations(self, fit: Refit) -> Iterator[Model]:
        """Shared factors, as seen in the residual's changes or in its levels; or none."""
        model, n = fit.model, fit.model.n_gaussian
        if n < 2 or not self.priors.robust:
            return
        residual = model.rotation.undo(np.where(fit.path.fraction < 1, np.nan, fit.residual[:n]))
        found = [spectra.shared_factors(e) for e in (np.diff(residual, axis=1), residual)]
        found.append(Rotation.identity(n) if len(model.rotation.mirrors) else None)
        trials = []
        for rotation in found:
            if rotation is not None:
                turned = np.vstack([model.groups.weights, model.baseline]).T
                turned = rotation.apply(model.rotation.undo(turned)).T
                noise = spectra.filled(rotation.apply(residual)).var(axis=1)
                trial = starts.bare_model(self.readings, self.priors, noise, walks=False)._replace(
                    groups=model.groups._replace(weights=turned[:-1]),
                    baseline=turned[-1],
                    rotation=rotation,
                    floor=np.where(rotation.mirrors.any(axis=0), -np.inf, model.floor),
                )
                trials.append(self.refit(self.refit(trial, fit.path).model, fit.path))
        if DEBUG: print('   rot', [(round(t.log_joint - fit.log_joint), t.model.rotation, t.model.background.memory[0]) for t in trials])
        best = max(trials, key=lambda trial: trial.log_joint, default=fit)
        # Along a path a rotation loses whole steps to a gap, so then only the beam can compare.
        is_seen = ~np.isnan(self.readings.values[:n])
        has_gaps = (is_seen.any(axis=0) & ~is_seen.all(axis=0)).any()
        if best is not fit and (has_gaps or best.log_joint > fit.log_joint + 10):
            yield best.model

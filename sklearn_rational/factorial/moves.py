"""The changes that the search tries on an additive model."""

from collections.abc import Iterator, Sequence
from itertools import chain, islice
from typing import NamedTuple

import numpy as np

from sklearn_rational._typing import BoolArray, FloatArray, IntArray
from sklearn_rational.factorial.additive import Additive
from sklearn_rational.factorial.births import Separator, recurring_jumps
from sklearn_rational.factorial.series import Series

BLOCK = 5
SURPRISING = 4.0
GLITCH = 9.0  # the mean squared error of a step, in units of the noise


class Move(NamedTuple):
    model: Additive
    chains: IntArray  # to be decoded jointly


def likeness(weights: FloatArray, weight: FloatArray, variance: FloatArray) -> FloatArray:
    """How easily each chain is mistaken for one of this weight, from 0 to 1."""
    energy, own = weights**2 @ (1 / variance) + 1e-100, weight**2 @ (1 / variance) + 1e-100
    inner = np.abs(weights @ (weight / variance))
    return inner / np.sqrt(energy * own) / 2 + inner / (energy + own)


def are_twins(model: Additive, weight: FloatArray) -> BoolArray:
    """The chains that have this weight or its opposite, to within a tenth."""
    return likeness(model.weights, weight, model.noise.variance) > 0.997


def entangled(
    model: Additive, weight: FloatArray, rng: np.random.Generator, *chosen: int
) -> IntArray:
    """The chosen chains, then those most easily mistaken for one of this weight."""
    closeness = likeness(model.weights, weight, model.noise.variance)
    closeness *= rng.uniform(0.7, 1, len(closeness))  # so that the blocks vary from pass to pass
    closeness[list(chosen)] = 2
    order = np.argsort(-closeness, kind="stable")[:BLOCK]
    return order[closeness[order] > 0.2]


def covering_blocks(model: Additive, rng: np.random.Generator) -> Iterator[IntArray]:
    """Blocks of entangled chains that between them hold every chain."""
    waiting = np.ones(len(model.weights), bool)
    for m in rng.permutation(len(waiting)):
        if waiting[m]:
            chains = entangled(model, model.weights[m], rng, m)
            waiting[chains] = False
            yield chains


def coincidence(model: Additive) -> FloatArray:
    """For each pair i < j, how much more they switch together than opposite, in standard errors."""
    changes: np.ndarray = np.diff(model.states.view(np.int8), axis=1)
    switches = changes[:, changes.any(axis=0)].astype(np.float32)
    totals = np.abs(switches).sum(axis=1)
    chance = np.outer(totals, totals) / len(model.odds)
    return np.triu(switches @ switches.T / np.sqrt(chance + 0.2), 1)


def is_patchwork(model: Additive) -> bool:
    """Whether some chains switch together too often to be independent sources."""
    return len(model.weights) > 2 and np.abs(coincidence(model)).max() >= SURPRISING


def without(
    model: Additive, chains: Sequence[int] | IntArray, left_on: bool | None = None
) -> Additive:
    """A copy in which these chains are gone. The baseline takes them over if they are left on,
    which by default those are that are mostly on."""
    model, gone = model.copy(), np.asarray(chains)
    share = model.states[gone].mean(axis=1) if left_on is None else np.full(len(gone), left_on)
    model.baseline = model.baseline + (share > 0.5) @ model.weights[gone]
    model.set_chains(gone, np.zeros_like(model.states[gone]))
    model.keep_chains(np.delete(np.arange(len(model.weights)), gone))
    return model


def as_noise(model: Additive, gone: BoolArray) -> Additive:
    """A copy in which the baseline and the noise have taken over these chains."""
    added = model.weights[gone].T @ model.states[gone]
    plain = without(model, np.flatnonzero(gone), False)
    plain.baseline = model.baseline + added.mean(axis=1)
    plain.noise = model.noise._replace(variance=model.noise.variance + added.var(axis=1))
    return plain


class Moves:
    """Each method yields moves from a model, the most promising first, and leaves it unchanged."""

    def __init__(self, series: Series, positive: bool, rng: np.random.Generator) -> None:
        self.positive, self.rng = positive, rng
        sizes = np.abs(np.nan_to_num(series.values))
        self.reach = 1 + 2 * np.quantile(sizes, 0.99, axis=1, keepdims=True)

    def separations(self, model: Additive, thorough: bool = True) -> Iterator[Move]:
        """Births that bring their own path, so that they work while many chains are missing."""
        signal = self._signal(model)
        separator = Separator(signal, model.series.starts, self.rng)
        jumps = self._jumps(signal, {3: 2, 1: 1, 10: 1} if thorough else {3: 1})
        paths = map(separator.path, chain(jumps, separator.slowest() if thorough else ()))
        return self._add_paths(model, signal, paths)

    def clearest(self, model: Additive) -> Iterator[Move]:
        """The first of the separations alone."""
        return self.separations(model, thorough=False)

    def splits(self, model: Additive) -> Iterator[Move]:
        """Births of chains that switch at about every other step, or more often."""
        signal = self._signal(model)
        separator = Separator(signal, model.series.starts, self.rng)
        return self._add_paths(model, signal, separator.splits())

    def births(self, model: Additive) -> Iterator[Move]:
        """A chain whose weight is a jump that recurs in the residual."""
        spread = np.sqrt(model.noise.variance)
        for jump in self._jumps(model.standard_errors, {1: 3, 4: 1}):
            yield self._birth(model.copy(), jump * spread)
            yield self._birth(model.copy(), -jump * spread)

    def exchanges(self, model: Additive) -> Iterator[Move]:
        """Two chains that switch together too often stand for one of weight w_i ± w_j."""
        surprise = coincidence(model)
        for flat in np.argsort(-np.abs(surprise), axis=None, kind="stable")[:4]:
            i, j = divmod(int(flat), len(surprise))
            if abs(surprise[i, j]) < SURPRISING:
                return
            sign = float(np.sign(surprise[i, j]))
            joint = model.weights[i] + sign * model.weights[j]
            for gone, kept, weight in ((i, j, joint), (j, i, sign * joint)):
                partner, other = kept - (kept > gone), model.weights[kept]
                for shift in (0, -sign):
                    trial = without(model, [gone], False)
                    trial.baseline = trial.baseline + shift * other
                    yield self._birth(trial, weight, partner)
                if sign < 0 or not self.positive:  # the chain that goes was the sum of two
                    trial = without(model, [gone], False)
                    trial.add_chains(-sign * other[None])
                    yield self._birth(trial, weight, partner, len(surprise) - 1)
            yield self._birth(model.copy(), joint, i, j)
            yield self._birth(model.copy(), -joint, i, j)

    def deaths(self, model: Additive, chain_cost: float) -> Iterator[Move]:
        """Remove a chain that says little, or whose work others could do."""
        counts, share = model.counts(), model.states.mean(axis=1)
        width = model.noise.variance + model.noise.load_noise * (model.load**2).mean(axis=1)
        scaled = model.weights / np.sqrt(width)
        saving = chain_cost + 5 * len(width) + 12 * (2 + counts.off_on)  # a generous bound
        evidence = len(model.odds) * share * (1 - share) * (scaled**2).sum(axis=1) / 2
        for m in np.argsort(evidence / saving, kind="stable"):
            closeness = likeness(model.weights, model.weights[m], width)
            others = scaled[[j for j in np.argsort(-closeness)[:BLOCK] if j != m]]
            unique = scaled[m] - np.linalg.lstsq(others.T, scaled[m], rcond=None)[0] @ others
            if evidence[m] * (unique @ unique) > saving[m] * (scaled[m] @ scaled[m]):
                continue
            has_twin = np.count_nonzero(closeness > 0.8) > 1
            for left_on in (False, True) if has_twin else (None,):
                trial = without(model, [m], left_on)
                yield Move(trial, entangled(trial, model.weights[m], self.rng))

    def _signal(self, model: Additive) -> FloatArray:
        signal = model.residual
        np.minimum(np.maximum(signal, -self.reach, out=signal), self.reach, out=signal)
        signal /= np.sqrt(model.noise.variance)[:, None]
        # A glitch would draw the separation of a faint chain to itself.
        wild = np.pad(np.einsum("dt,dt->t", signal, signal) > GLITCH * len(signal), 1)
        signal[:, wild[1:-1] & ~wild[:-2] & ~wild[2:]] = 0
        return signal

    def _add_paths(
        self, model: Additive, signal: FloatArray, paths: Iterator[BoolArray]
    ) -> Iterator[Move]:
        spread = np.sqrt(model.noise.variance)
        for path in paths:
            if path.any() and not path.all():
                on, off = (signal @ part / part.sum() * spread for part in (path, ~path))
                if self.positive and (on - off).sum() < 0:
                    path, on, off = ~path, off, on
                trial = model.copy()
                trial.add_chains((on - off)[None])
                trial.set_chain(len(model.weights), path)
                trial.baseline = model.baseline + off
                yield Move(trial, np.empty(0, np.intp))

    def _jumps(self, signal: FloatArray, tries_by_window: dict[int, int]) -> Iterator[FloatArray]:
        for window, n_tries in tries_by_window.items():
            yield from islice(recurring_jumps(signal, window, self.rng), n_tries)

    def _birth(self, model: Additive, weight: FloatArray, *partners: int) -> Move:
        if self.positive and weight.sum() < 0:  # a chain that the baseline has been holding
            model.baseline, weight = model.baseline + weight, -weight
        model.add_chains(weight[None])
        return Move(model, entangled(model, weight, self.rng, len(model.weights) - 1, *partners))

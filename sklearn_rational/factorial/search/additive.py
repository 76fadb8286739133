"""A greedy search for the most probable chains of the additive model.

The score is the log probability of the chains and the series, with the rates integrated out
exactly and the weights by Laplace's method. After a move the few chains most entangled with it
are decoded jointly, without which hardly any move would pay. The search ends when no kind of move
raises the score.
"""

import copy
from collections.abc import Callable, Iterator
from functools import partial
from itertools import cycle, islice
from typing import Self

import numpy as np

from sklearn_rational._typing import IntArray
from sklearn_rational.factorial import colour, prior, smoothing
from sklearn_rational.factorial.additive import Additive
from sklearn_rational.factorial.inference.recursions import transition_matrices
from sklearn_rational.factorial.moves import (
    Move,
    Moves,
    are_twins,
    as_noise,
    covering_blocks,
    is_patchwork,
    without,
)
from sklearn_rational.factorial.noise_search import (
    are_spikes,
    choose_noise,
    lack_gap,
    share_a_line,
    trace_shape,
)
from sklearn_rational.factorial.rebuilds import rebuilds, without_patches
from sklearn_rational.factorial.series import Priors, Tick

SHORTEST_LONE_RUN = 5  # a shorter pulse that never recurs is a spike
MOST_PRUNINGS = 4
CHAIN_COST = 0.02  # nats a step that a chain must earn, under the full allowance for model error

Kind = Callable[[Additive], Iterator[Move]]


class Search:
    """Holds the best model so far, and its score."""

    def __init__(
        self, model: Additive, priors: Priors, rng: np.random.Generator, tick: Tick
    ) -> None:
        self.model, self.priors, self.rng, self.tick = model, priors, rng, tick
        self.moves = Moves(model.series, priors.positive, rng)
        self.n_steps = len(model.odds)
        self.chain_cost = CHAIN_COST * self.n_steps * float(np.sum(np.square(priors.tolerance)))
        self._tested: tuple[float, bool] | None = None
        self.score = self.refit(model)

    def ascend(self, n_rounds: int) -> bool:
        """Take each kind of move in turn; return whether all have failed in a row."""
        deaths = partial(self.moves.deaths, chain_cost=self.chain_cost)
        moves = self.moves
        kinds: list[Kind] = [moves.separations, deaths, moves.exchanges, moves.splits, moves.births]
        needless_if_white = moves.separations, moves.births
        n_idle, record = 0, self.score
        for kind in islice(cycle(kinds), n_rounds * len(kinds)):
            n_idle += 1
            if not (kind in needless_if_white and self.is_white) and self.climb(kind):
                before = self.score
                self.settle()
                if self.score > record + 0.5:  # settling can undo a move, which must not loop
                    # After a large change, the same kind of move gets another try.
                    n_idle, record = int(self.score < before + 50), self.score
            if n_idle == len(kinds):
                return True
        return False

    @property
    def is_white(self) -> bool:
        """Whether the chains leave nothing but white noise, so that no birth can help."""
        if self._tested is None or self._tested[0] != self.score:
            self._tested = self.score, colour.is_white(self.model, self.rng)
        return self._tested[1]

    @property
    def is_clear(self) -> bool:
        """Whether the chains leave white noise, and look like independent sources."""
        return self.is_white and not is_patchwork(self.model)

    def climb(self, moves: Kind) -> int:
        """Take the first move that helps, again and again; return how many were taken."""
        n_moves, most = 0, 32 + len(self.model.weights)
        while n_moves < most and any(map(self.attempt, moves(self.model))):
            n_moves += 1
        return n_moves

    def attempt(self, move: Move) -> bool:
        """Take the move if, once its chains are decoded, it raises the score."""
        model, chains = move
        n_before = len(self.model.weights)
        if len(chains):
            self.decode(model, chains, afresh=True)
            if np.array_equal(model.states[model.states.any(axis=1)], self.model.states):
                return False
        n_chains, score, rise = len(model.weights), self.refit(model), 0.01 * self.n_steps + 20
        wanted = self.score + (0 if n_chains < n_before else 3 + 2e-5 * self.n_steps)
        for _ in range(3):
            in_reach = score <= wanted < score + 2 * rise
            if not (in_reach and len(chains) and len(model.weights) == n_chains):
                break
            self.decode(model, chains)
            rise = self.refit(model) - score
            score += rise
        is_better = score > wanted
        if is_better and self.priors.coloured and len(model.weights) > n_before:
            evidence, order = self.evidence(model), np.arange(len(model.weights))
            is_better = evidence.score(order >= 0) > evidence.score(order < order[-1])
        if is_better:
            self.model, self.score = model, score
        return is_better

    def settle(self) -> None:
        """Decode all chains and refit all parameters until the score stops rising."""
        for _ in range(8):
            for chains in covering_blocks(self.model, self.rng):
                self.decode(self.model, chains)
            self.orient(self.model)
            if self.priors.robust:
                choose_noise(self.model, self.priors)
            before, self.score = self.score, self.refit(self.model)
            if self.score < before + 10 + 2e-3 * self.n_steps:
                break

    def decode(self, model: Additive, chains: IntArray, afresh: bool = False) -> None:
        """Give the chains their best joint path; ``afresh`` half forgets the rates they had."""
        self.tick()
        counts = np.array(model.counts(chains), float)
        if afresh:
            typical = np.mean(self.model.counts(), axis=1) if len(self.model.weights) else 0
            counts = counts * (counts[1] > 0) + np.reshape(typical, (-1, 1))
        off_off, off_on = counts[:2]
        _, gamma, delta = self.priors.given.typical(len(chains), self.n_steps)
        on_rate = (off_on + 0.5) / (off_on + off_off + 10)
        stay_rate = prior.stay_probability(prior.Transitions(*counts), gamma, delta)
        model.decode(chains, transition_matrices(on_rate, stay_rate))

    def refit(self, model: Additive) -> float:
        """Drop idle chains, improve the parameters given the others, and return the score."""
        self.tick()
        counts = model.counts()
        always = (counts.on_off < 2) & (counts.off_off + counts.on_off < SHORTEST_LONE_RUN)
        idle = always | (counts.off_on < 2) & (counts.off_on + counts.on_on < SHORTEST_LONE_RUN)
        if self.priors.robust:
            idle |= are_spikes(model, counts)
        if idle.any():
            model.baseline = model.baseline + always @ model.weights
            model.keep_chains(~idle)
            model.set_weights(model.weights)
            counts = model.counts()
        if (2 * (counts.off_on + counts.on_on) > self.n_steps).any() and self.orient(model):
            counts = model.counts()
        occam = model.fit_weights(self.priors) - self.chain_cost * len(model.weights)
        model.fit_noise(self.priors)
        log_prior = prior.log_marginal(counts, self.n_steps, self.priors.given)
        return model.log_likelihood() + occam + log_prior

    def orient(self, model: Additive) -> bool:
        """Make "on" the rarer state, unless the weights' sign or the noise says which it is."""
        noise_tells = model.noise.load_noise.any() and not np.any(self.priors.tolerance)
        if self.priors.positive or noise_tells:
            return False
        excess = model.states.mean(axis=1) - 0.5
        flipped = excess > 0
        for m, weight in enumerate(model.weights):
            # Chains of equal weight can swap work at will, so they must all point the same way.
            twins = are_twins(model, weight)
            signs = np.sign(model.weights[twins] @ (weight / model.noise.variance))
            flipped[m] = excess[twins] @ signs > 0
        if flipped.any():
            model.baseline = model.baseline + flipped @ model.weights
            model.states[flipped] ^= True
            model.set_weights(np.where(flipped[:, None], -model.weights, model.weights))
        return bool(flipped.any())

    def evidence(self, model: Additive) -> colour.Evidence:
        return colour.Evidence(model, self.priors, self.tick)

    def shed_colour(self) -> bool:
        """Remove the chains that only trace coloured noise, and admit no more of their kind.

        Return whether there were any.
        """
        model = self.model
        is_suspect = lack_gap(model, 0.0) | share_a_line(model)
        sure = ~is_suspect & self.is_clear
        if sure.all():
            return False
        evidence = self.evidence(model)
        kept = evidence.select(sure)
        if kept.all():
            return False
        if sure.any():
            kept = evidence.select(np.zeros_like(sure))
        self.priors, self.model = self.priors._replace(coloured=True), as_noise(model, ~kept)
        for _ in range(2):
            self.score = self.refit(self.model)
        return True

    def shed_noise(self) -> None:
        """Remove the chains that only trace the noise's colour, or its shape."""
        if self.shed_colour():
            self.settle()
        while len(noise := trace_shape(self.model, self.priors.grain)):
            smallest = noise[(self.model.weights[noise] ** 2).sum(axis=1).argmin()]
            trial = self.branch(without(self.model, [smallest]))
            self.model, self.score = trial.model, trial.score

    def branch(self, model: Additive) -> Self:
        """A search that has settled on another model."""
        other = copy.copy(self)
        other.model, other.score = model, self.refit(model)
        other.settle()
        return other

    def grow(self) -> None:
        """Separate chains until none is left, and clear away the patches that this leaves.

        With more chains than channels the weights come out right long before the paths do.
        """
        self.climb(self.moves.clearest)
        self.settle()
        for _ in range(MOST_PRUNINGS):
            pruned = without_patches(self.model, 0.1)
            if pruned is None or self.model.noise.squarings == 1:
                return
            self.refit(pruned)
            other = self.branch(self.redecode(pruned))
            if not other.is_white and other.climb(self.moves.separations):
                other.settle()
            if other.score < self.score + 10:
                return
            self.model, self.score = other.model, other.score

    def redecode(self, model: Additive) -> Additive:
        """A model with these parameters, whose paths owe nothing to the present ones."""
        model = smoothing.decode(model.series, model.parameters(self.priors.given), self.tick)
        self.refit(model)
        return model

    def rebuild(self) -> bool:
        """Try other sets of chains, each decoded from scratch; return whether one was better."""
        for model in rebuilds(self.model, self.priors.positive, self.rng):
            score = self.refit(model)
            for _ in range(4):
                model = self.redecode(model)
                before, score = score, self.refit(model)
                if score - before < max(10, (self.score - score) / 4):
                    break
            other = self.branch(model)
            if other.score > self.score - 0.5 * self.n_steps:
                other.ascend(2)
            if other.score > self.score + 10:
                self.model, self.score = other.model, other.score
                return True
        return False

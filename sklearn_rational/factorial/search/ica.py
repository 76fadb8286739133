"""A search for the sources of the ICA model.

Births and deaths alternate with stochastic EM. A move is kept if it raises the filter's log
likelihood, in which chains and amplitudes are integrated out, less a BIC penalty for each chain.
"""

from collections.abc import Iterator

import numpy as np

from sklearn_rational._typing import FloatArray
from sklearn_rational.factorial import prior
from sklearn_rational.factorial.emissions.ica import ICA
from sklearn_rational.factorial.emissions.sources import MEAN_VARIANCE
from sklearn_rational.factorial.filtering import run_filter
from sklearn_rational.factorial.inference.recursions import transition_matrices
from sklearn_rational.factorial.series import Priors, Tick

SHAPES = (1.0, 0.5, 0.25)  # what "auto" chooses from; the search starts with the last
N_BIRTHS = 4  # that must fail in a row
WINDOW = 16


class ICASearch:
    """Holds the best model so far, and its score."""

    def __init__(self, model: ICA, priors: Priors, rng: np.random.Generator, tick: Tick) -> None:
        self.model, self.priors, self.rng, self.tick = model, priors, rng, tick
        self.score = self.refit(model, 3)

    def run(self, n_rounds: int) -> bool:
        """Search until no move helps; return whether that happened within ``n_rounds``."""
        for _ in range(n_rounds):
            n_before = len(self.model.weights)
            while any(map(self.attempt, self.births())):
                pass
            self.score = self.refit(self.model, 20)
            n_grown = len(self.model.weights)
            while any(map(self.attempt, self.deaths())):
                pass
            if len(self.model.weights) in (n_before, n_grown):
                if self.priors.source_shape is None and len(self.model.weights):
                    self.choose_shape()
                self.score = self.refit(self.model, 30)
                return True
        return False

    def attempt(self, model: ICA) -> bool:
        grows = len(model.weights) > len(self.model.weights)
        score = self.refit(model, 15)
        grew = len(model.weights) > len(self.model.weights)
        if score <= self.score:
            return False
        self.model, self.score = model, score
        return grew or not grows

    def refit(self, model: ICA, n_sweeps: int) -> float:
        """Run stochastic EM, keep the average of its later weights, and return the score."""
        draws: list[FloatArray] = []
        for sweep in range(n_sweeps):
            self.tick()
            counts = model.counts()
            on_rate = (counts.off_on + 1) / (counts.off_on + counts.off_off + 2)
            stay_rate = prior.stay_probability(counts, *self.priors.given.typical(1, 1)[1:])
            for m in self.rng.permutation(len(on_rate)):
                matrices = transition_matrices(on_rate[[m]], stay_rate[[m]])
                model.set_chain(m, model.propose_chain(m, matrices, self.rng))
            model.draw_parameters(self.priors, self.rng)
            # Moving scale from the variances into the weights keeps the fit and speeds up EM.
            n_on = model.states.sum(axis=1, keepdims=True)
            excess = (model.variances.sum(axis=1, keepdims=True) / MEAN_VARIANCE + 5) / (n_on + 5)
            model.variances /= excess
            model.weights = model.weights * np.sqrt(excess)
            if 3 * sweep >= 2 * n_sweeps:
                draws.append(np.vstack([model.weights, model.baseline, model.noise.variance]))
        mean = np.mean(draws, axis=0)
        model.weights, model.baseline = mean[:-2], mean[-2]
        model.noise = model.noise._replace(variance=mean[-1])
        model.keep_chains(np.flatnonzero(model.states.any(axis=1)))
        return ica_score(model, self.priors)

    def births(self) -> Iterator[ICA]:
        """A source along the main direction of a stretch that is explained badly or by many."""
        for attempt in range(N_BIRTHS):
            model = self.model.copy()
            spread = np.sqrt(model.noise.variance)[:, None]
            centred = np.nan_to_num(model.centred) / spread
            residual = centred - model.weights.T @ model.mean_amplitudes() / spread
            if attempt % 2:
                signal, need = centred, 0.1 + model.states.sum(axis=0) ** 2
            else:
                signal, need = residual, (residual**2).sum(axis=0)
            # Spikes would otherwise draw every birth.
            cap = np.quantile(energy := (signal**2).sum(axis=0), 0.98) + 1e-9
            signal = signal * np.sqrt(np.minimum(1, cap / (energy + 1e-100)))
            need = np.convolve(np.minimum(need, np.quantile(need, 0.98)), np.ones(WINDOW))
            chance = (need / (need.max() + 1e-100)) ** 4 + 1e-100
            stop = 1 + self.rng.choice(len(chance), p=chance / chance.sum())
            steps = slice(max(0, stop - WINDOW), stop)
            directions, sizes, _ = np.linalg.svd(signal[:, steps], full_matrices=False)
            weight = directions[:, 0] * sizes[0] / np.sqrt(MEAN_VARIANCE * WINDOW) * spread[:, 0]
            model.add_chains(np.abs(weight[None]) if self.priors.positive else weight[None])
            model.states[-1, steps], model.variances[-1, steps] = True, MEAN_VARIANCE
            yield model

    def deaths(self) -> Iterator[ICA]:
        """Remove the chain that is on least, or merge one into the chain most like it."""
        model = self.model
        if not len(model.weights):
            return
        scaled = model.weights / np.sqrt(model.noise.variance)
        sizes = np.linalg.norm(scaled, axis=1) + 1e-100
        cosines = np.abs(scaled @ scaled.T) / np.outer(sizes, sizes) - 2 * np.eye(len(sizes))
        energy = model.variances.sum(axis=1) * sizes**2
        weaker = np.where(energy[:, None] <= energy, cosines, -1)
        likely = [energy.argmin(), *np.argsort(-weaker.max(axis=1), kind="stable")[:2]]
        for m in dict.fromkeys(likely):
            trial, heir = model.copy(), cosines[m].argmax()
            if cosines[m, heir] > 0.8:
                passed = model.variances[m] * (sizes[m] / sizes[heir]) ** 2
                trial.set_chain(heir, model.variances[heir] + passed)
            trial.keep_chains(np.arange(len(sizes)) != m)
            yield trial

    def choose_shape(self) -> None:
        """Move towards Laplace sources for as long as that clearly raises the score."""
        for shape in sorted(shape for shape in SHAPES if shape > self.model.source_shape):
            trial = self.model.copy()
            trial.source_shape = shape
            score = self.refit(trial, 15)
            # Heavier tails bridge the gaps between words, so a slight gain is not worth it.
            if score < self.score + 0.04 * trial.states.sum():
                break
            self.model, self.score = trial, score


def ica_score(model: ICA, priors: Priors) -> float:
    """The log likelihood, less half the log of its evidence for each parameter of a chain."""
    filtered = run_filter(model.series, model.parameters(priors.given))
    n_parameters = model.weights.shape[1] + 2
    return filtered.log_likelihood - n_parameters * np.log(20 + model.states.sum(axis=1)).sum() / 2

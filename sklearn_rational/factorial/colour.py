"""Noise that is related across channels or from step to step, which we call coloured.

The model takes its noise to be white, so it explains any colour with further chains. A true chain
differs from those in that it still pays when the noise may have colour.
"""

import numpy as np
from scipy.linalg import eigh
from scipy.special import chdtri

from sklearn_rational._typing import BoolArray, FloatArray
from sklearn_rational.factorial import prior
from sklearn_rational.factorial.additive import Additive
from sklearn_rational.factorial.births import principal_directions
from sklearn_rational.factorial.noise_search import OUTLYING, lack_memory, share_a_line
from sklearn_rational.factorial.series import Priors, Tick

PAST = (1, 4, 16, 64)  # an error is predicted from the means of so many earlier ones
LEEWAY = 3.0  # nats for each run of a faint chain
FAINT = 12.0  # the squared size of a weight, in units of the noise
SLOW = 8  # steps
PIECE = 4000  # steps
RIDGE = 1e-2  # the least variance that counts in any direction, in units of the noise
FLAT = 1e-6  # a direction in which the series varies less is one of exact dependence


def is_white(model: Additive, rng: np.random.Generator) -> bool:
    """Whether no stretch and no direction of the residual holds more than Gaussian noise would."""
    means, n_channels = model.standard_errors, len(model.baseline)
    seen = np.count_nonzero(means, axis=1, keepdims=True) / means.shape[1]
    means /= np.sqrt(np.maximum(seen, 0.01))
    while n := means.shape[1]:
        if np.einsum("dt,dt->t", means, means).max() > 1.1 * chdtri(n_channels, 0.003 / n):
            return False
        basis = principal_directions(means, rng)
        main = means if basis is None else basis.T @ means
        # The edge of the Marchenko-Pastur law, with room for chance.
        edge = (1 + np.sqrt(n_channels / n) + 1.5 / np.sqrt(n)) ** 2
        if np.linalg.eigvalsh(main @ main.T / n)[-1] > 1.05 * edge:
            return False
        means = np.add.reduce([means[:, i : n - n % 4 : 4] for i in range(4)]) / 2
    return True


class Evidence:
    """Scores subsets of a model's chains, the others being part of a Gaussian noise with colour.

    That noise is a mix of unrelated components, each of which depends on its own past. They are
    told apart by how slow they are.
    """

    def __init__(self, model: Additive, priors: Priors, tick: Tick) -> None:
        self.model, self.priors, self.tick, noise = model, priors, tick, model.noise
        complete = complete_steps(model)
        self.may_rotate = complete is not None
        seen = ~np.isnan(model.series.values) if complete is None else complete[None]
        self.trusted = np.broadcast_to(seen & (model.weigh().ordinary > 0.5), model.load.shape)
        width = noise.width(model.load)
        self.unit, self.n_cells = self.trusted / np.sqrt(width), self.trusted.sum(axis=1) + 1e-9
        bound = OUTLYING * np.sqrt(width)  # heavy tails would swamp a Gaussian score
        self.residual, self.counts = np.clip(model.residual, -bound, bound), model.counts()
        share = model.states.mean(axis=1)
        sharpness = self.n_cells * priors.weight_variance / noise.variance
        self.costs = np.log1p(np.outer(share * (1 - share), sharpness)).sum(axis=1) / 2
        self.gain = self._gain()
        if self.gain < 0.01 * len(model.odds):
            # Only the best path is scored, and a faint chain has many that are nearly as good.
            is_alone = ~share_a_line(model) | (len(width) < 3)  # then true chains line up too
            faint = (model.overlap.diagonal() < FAINT) & is_alone & ~lack_memory(model)
            self.costs -= LEEWAY * self.counts.off_on * faint

    def score(self, kept: BoolArray) -> float:
        """The log probability of these chains and the series, up to a constant."""
        counts = prior.Transitions(*(count[kept] for count in self.counts))
        log_prior = prior.log_marginal(counts, len(self.model.odds), self.priors.given)
        return log_prior - self.costs[kept].sum() + self._fit(self._errors(kept))

    def select(self, sure: BoolArray) -> BoolArray:
        """The chains that pay, added one by one to the ``sure`` ones.

        Chains that trace noise do so together, so that none of them could be removed alone.
        """
        kept, best, n_before = sure.copy(), self.score(sure), -1
        while n_before < kept.sum():
            n_before = kept.sum()
            for m in np.flatnonzero(~kept):
                kept[m] = True
                score = self.score(kept)
                kept[m], best = score > best, max(score, best)
        every = np.ones_like(kept)
        return kept if not kept.all() and best - self._toll(~kept) > self.score(every) else every

    def _toll(self, gone: BoolArray) -> float:
        """The price of reading these chains as colour: a direction and dynamics for each component.

        Faint chains are much like colour, and are the likelier reading where there is little else.
        """
        n_channels, n_steps = self.residual.shape
        if self.gain > 0.05 * n_steps:
            return 0.0
        overlap = self.model.overlap[np.ix_(gone, gone)]
        n_components = overlap.trace() ** 2 / (overlap**2).sum()
        return n_components * (n_channels / 2 + 2 * len(PAST)) * np.log(n_steps)

    def _gain(self) -> float:
        """What colour adds to the log likelihood of the whole model, beyond chance."""
        errors = self._errors(np.ones(len(self.costs), bool))
        white = self._gaussian(np.einsum("dt,dt->d", errors, errors), RIDGE)
        n_parameters = len(errors) * (len(PAST) + self.may_rotate * len(errors) / 2)
        return max(0.0, self._fit(errors) - white - n_parameters)

    def _errors(self, kept: BoolArray) -> FloatArray:
        self.tick()
        states = self.model.states[~kept]
        errors = self.model.weights[~kept].T @ (states - states.mean(axis=1, keepdims=True))
        errors += self.residual
        errors *= self.unit
        return errors

    def _fit(self, errors: FloatArray) -> float:
        log_volume, floor = 0.0, np.full(len(errors), RIDGE)
        if self.may_rotate:
            same = errors @ errors.T / self.n_cells[0] + RIDGE * np.eye(len(errors))
            means = np.add.reduceat(errors, np.arange(0, errors.shape[1], SLOW), axis=1)
            rotation = eigh(means @ means.T, same, check_finite=False)[1]
            errors, floor = rotation.T @ errors, floor @ rotation**2
            log_volume = self.n_cells[0] * np.linalg.slogdet(same)[1] / 2
        gram, longest = np.zeros((len(errors), len(PAST) + 1, len(PAST) + 1)), PAST[-1]
        for start in range(0, errors.shape[1], PIECE):
            piece = errors[:, start : start + PIECE]
            sums = np.zeros((len(piece), longest + 1 + piece.shape[1]))
            np.cumsum(piece, axis=1, out=sums[:, longest + 1 :])
            terms = np.empty((len(piece), len(PAST) + 1, piece.shape[1]))
            terms[:, -1] = piece
            for i, n in enumerate(PAST):
                np.subtract(sums[:, longest:-1], sums[:, longest - n : -1 - n], out=terms[:, i])
            terms *= self.trusted[:, None, start : start + PIECE]
            gram += terms @ terms.swapaxes(1, 2)
        gram += (1e-9 * gram + 1e-9) * np.eye(len(PAST) + 1)
        # The last pivot is what least squares on the other terms leaves.
        return self._gaussian(np.linalg.cholesky(gram)[:, -1, -1] ** 2, floor) - log_volume

    def _gaussian(self, squares: FloatArray, floor: FloatArray | float) -> float:
        return -float(self.n_cells @ np.log(squares / self.n_cells + floor)) / 2


def complete_steps(model: Additive) -> BoolArray | None:
    """The steps with no missing cell, if there are enough to learn how the channels are related."""
    missing = np.isnan(model.series.values)
    complete, n_seen = missing.sum(axis=0) == 0, np.count_nonzero(~missing.all(axis=0))
    return complete if np.count_nonzero(complete) >= max(4 * len(missing), n_seen / 3) else None


def whitening(model: Additive) -> tuple[FloatArray, FloatArray] | None:
    """If the channels clearly share noise, a map to ones that do not, and their noise variances."""
    complete, (n_channels, n_steps) = complete_steps(model), model.load.shape
    if complete is None or model.noise.load_noise.any():
        return None
    errors, spread = model.standard_errors, np.sqrt(model.noise.variance)
    steps = complete & (model.weigh().ordinary > 0.5) & (np.abs(errors) < OUTLYING).all(axis=0)
    if (n := np.count_nonzero(steps)) <= 2 * n_channels:
        return None
    errors, values = errors[:, steps], model.series.values[:, steps] / spread[:, None]
    # A total beside its parts leaves a direction with nothing in it, which must not be blown up.
    sizes, directions = np.linalg.eigh(np.atleast_2d(np.cov(values)))
    flat = directions[:, sizes < FLAT]
    covariance = errors @ errors.T / n + flat @ flat.T + FLAT * np.eye(n_channels)
    sizes, directions = np.linalg.eigh(covariance)
    gain = n * (np.log(covariance.diagonal()).sum() - np.log(sizes).sum()) / 2
    if gain < 0.02 * n_steps + n_channels**2:
        return None
    # Of all such maps, the symmetric one keeps each channel most like itself.
    matrix = directions / np.sqrt(sizes) @ directions.T
    scale = np.maximum(1, (matrix @ values).std(axis=1))
    return matrix / spread / scale[:, None], scale**-2.0

"""Learn the priors that are "auto" from how well they predict held-out labels.

A learned beta is centred on the data: value v of column d gets ``strength[d]`` times its overall
frequency. A large strength makes every cluster look alike in that column, so it is ignored there.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from sklearn_rational._compile import kernel
from sklearn_rational._progress import Progress
from sklearn_rational._storage import record
from sklearn_rational._typing import FloatArray, IntArray, int64
from sklearn_rational.categorization.committee.blend import label_loss
from sklearn_rational.categorization.committee.descent import descend
from sklearn_rational.categorization.committee.sample import Sample
from sklearn_rational.categorization.families.layout import NOBODY, Prior, layout, make_prior
from sklearn_rational.categorization.inference.clusters import weigh
from sklearn_rational.categorization.inference.prediction import column_probabilities
from sklearn_rational.categorization.inference.seating import Seating, row_cost
from sklearn_rational.categorization.inference.simd import WIDTH, load, total
from sklearn_rational.categorization.rows import MISSING, Rows
from sklearn_rational.categorization.settings import Settings, column_betas, normal_prior
from sklearn_rational.categorization.tables.encoder import LABEL, Encoder

COUPLINGS = (1 / 11, 1 / 2, 1 / 41)  # the first guess, then its rivals
PURE = 1e-30  # the label's strength while rows are seated, so that classes do not share a cluster
FOLD_ROWS, FOLD_CELLS = 1000, 2**16  # the most that each fold's partition is made of
BATCH, N_STEPS = 100, 15


def _safe_strengths(n_values: IntArray, n_rows: int) -> FloatArray:
    """Where tuning starts. Too weak a prior would give each row a cluster of its own.

    That happens if values seldom repeat, or if chance mismatches add up over many columns.
    """
    for_width = np.sqrt(np.clip(n_values[1:] - 1, 0, 10).sum()) / 2
    rarity = np.minimum(n_values / max(n_rows, 100), 1)
    strengths = np.maximum(max(2, for_width), n_values / 2) * (1 + 20 * rarity**2)
    strengths[LABEL] = 0.2
    return strengths


@record("learned_priors")
@dataclass(frozen=True)
class Priors:
    """The three priors, given or learned, by column of the codes."""

    coupling: float
    strengths: FloatArray  # (n_discrete,) the sum of each column's betas
    shares: FloatArray  # (sum of n_values,) each value's part of its column's strength
    free: FloatArray  # (n_discrete,) 1 where the strength is learned and 0 where it is given
    n_values: IntArray
    normal: FloatArray

    @classmethod
    def first_guess(cls, settings: Settings, encoder: Encoder, rows: Rows) -> "Priors":
        n_values, given = encoder.n_values, column_betas(settings, encoder)
        free, starts = np.isnan(given), layout(n_values)
        tally = np.bincount((rows.codes + starts[:-1] + 1).ravel(), minlength=starts[-1])
        counts = np.where(np.repeat(free, n_values), np.delete(tally, [0, *starts[:-1]]), 0) + 0.5
        column = np.repeat(np.arange(len(n_values)), n_values)
        shares = counts / np.bincount(column, counts, len(n_values))[column]
        guess = _safe_strengths(n_values, len(rows.codes))
        strengths = np.where(free, guess, given * np.maximum(n_values, 1))
        coupling = settings.coupling or COUPLINGS[0]
        return cls(
            coupling, strengths, shares, free * 1.0, n_values, normal_prior(settings, encoder)
        )

    def tuned_as(self, earlier: "Priors") -> "Priors":
        """These priors, which know more values, with the numbers that ``earlier`` has learned."""
        per_value = np.maximum(self.n_values, 1) / np.maximum(earlier.n_values, 1)
        return replace(self, coupling=earlier.coupling, strengths=earlier.strengths * per_value)

    def with_strengths(self, strengths: FloatArray) -> Prior:
        betas = self.shares * strengths.repeat(self.n_values)
        return make_prior(self.coupling, self.n_values, betas, self.normal)

    @cached_property
    def for_prediction(self) -> Prior:
        return self.with_strengths(self.strengths)

    @cached_property
    def for_seating(self) -> Prior:
        strengths = self.strengths.copy()
        strengths[LABEL] = PURE if self.free[LABEL] else strengths[LABEL]
        return self.with_strengths(strengths)


@kernel
def _add_gradient(
    stats: FloatArray,
    n_used: int,
    prior: Prior,
    rows: Rows,
    labels: IntArray,
    batch: IntArray,
    weights: FloatArray,
    gradient: FloatArray,
) -> None:
    """Add d(-log p(label | row)) / d log(strength) for rows whose label column is hidden."""
    starts, pseudo = prior.starts, prior.pseudo
    for i in batch:
        mass, _ = weigh(stats, n_used, prior, rows, i, int64(NOBODY), weights)
        labelled = starts[LABEL]
        label, joint = labelled + 1 + labels[i], 0.0
        for k in range(n_used + 1):
            fit = (stats[label, k] + pseudo[label]) / (stats[labelled, k] + pseudo[labelled])
            weights[1, k] = weights[0, k] * fit
            joint += weights[1, k]
        for k in range(n_used + 1, weights.shape[1]):
            weights[1, k] = 0.0
        for k in range(0, n_used + 1, WIDTH):
            before, after = load(weights, (0, k)) * (1 / mass), load(weights, (1, k)) * (1 / joint)
            for d in range(len(gradient)):
                code = labels[i] if d == LABEL else rows.codes[i, d]
                if code != MISSING:
                    observed, value = starts[d], starts[d] + 1 + code
                    slope = pseudo[value] / (load(stats, (value, k)) + pseudo[value])
                    slope -= pseudo[observed] / (load(stats, (observed, k)) + pseudo[observed])
                    gradient[d] += total(slope * (before * (0.0 if d == LABEL else 1.0) - after))


@dataclass
class Fold:
    """A partition of the rows outside one fold, and the fold's rows with their labels hidden."""

    seating: Seating
    seated: Rows
    hidden: Rows
    labels: IntArray

    def reseated(self, prior: Prior, rng: np.random.Generator, progress: Progress) -> "Fold":
        seating = Seating.after(self.seating.clusters, len(self.seated.codes))
        seating.seats[:] = self.seating.seats
        for seed in rng.integers(2**63, size=2).tolist():
            seating.sweep(prior, self.seated, seed, 0, progress)
            seating.close_gaps()
        seating.make_room()
        return Fold(seating, self.seated, self.hidden, self.labels)


def _make_folds(sample: Sample, n_stats: int) -> list[Fold]:
    folds, n_rows = [], int(np.clip(FOLD_CELLS // row_cost(sample.rows), 200, FOLD_ROWS))
    for fold, held_out in enumerate(sample.held_out()):
        seated = sample.rows.take(np.flatnonzero(sample.folds != fold)[:n_rows])
        hidden = sample.rows.take(held_out)
        hidden.codes[:, LABEL] = MISSING
        seating = Seating.after(np.zeros((n_stats, 0)), len(seated.codes))
        folds.append(Fold(seating, seated, hidden, sample.labels[held_out]))
    return folds


def _predict(folds: list[Fold], priors: Priors) -> FloatArray:
    prior = priors.for_prediction
    return np.vstack(
        [column_probabilities(f.seating.clusters, prior, f.hidden, LABEL) for f in folds]
    )


def _tune_strengths(
    priors: Priors, home: FloatArray, folds: list[Fold], rng: np.random.Generator
) -> Priors:
    usable = [fold for fold in folds if len(fold.labels)]

    def gradient(strengths: FloatArray, step: int) -> FloatArray:
        fold, result = usable[step % len(usable)], np.zeros(len(strengths))
        stats, batch = fold.seating.stats, rng.permutation(len(fold.labels))[:BATCH]
        arguments = (fold.hidden, fold.labels, batch, np.empty((2, stats.shape[1])), result)
        _add_gradient(stats, fold.seating.n_used, priors.with_strengths(strengths), *arguments)
        return result * priors.free / len(batch)

    if not priors.free.any():
        return priors
    n_rows = sum(len(fold.labels) for fold in folds)
    pull = priors.free / n_rows
    pull[LABEL] = 0
    rate = min(1.0, (n_rows / len(pull)) ** 0.5)  # few rows would scatter many strengths at random
    strengths = descend(gradient, priors.strengths, home, pull, N_STEPS, rate)
    return replace(priors, strengths=strengths)


def learn_priors(
    guess: Priors,
    learn_coupling: bool,
    sample: Sample,
    rng: np.random.Generator,
    progress: Progress,
) -> tuple[Priors, list[Fold], FloatArray]:
    """Seat, tune the strengths, choose the coupling while seating again, and tune once more.

    Returns the priors, the folds' partitions, and their predictions for the held-out rows.
    """

    def reseated(folds: list[Fold], priors: Priors) -> list[Fold]:
        prior = priors.for_seating
        return [fold.reseated(prior, rng, progress) for fold in folds]

    folds = reseated(_make_folds(sample, guess.for_seating.n_stats), guess)
    priors = _tune_strengths(guess, guess.strengths, folds, rng)
    labels = np.concatenate([fold.labels for fold in folds])
    rivals = [replace(priors, coupling=c) for c in COUPLINGS] if learn_coupling else [priors]
    trials = [(rival, reseated(folds, rival)) for rival in rivals]
    priors, folds = min(trials, key=lambda trial: label_loss(_predict(trial[1], trial[0]), labels))
    priors = _tune_strengths(priors, guess.strengths, folds, rng)
    return priors, folds, _predict(folds, priors)

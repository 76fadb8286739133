"""The Dirichlet process mixture with correlated columns: its statistics, prior and parameters."""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from scipy.special import gammaln

from sklearn_rational._storage import record
from sklearn_rational._typing import FloatArray, IntArray
from sklearn_rational.categorization.families.centred import Dirichlet
from sklearn_rational.categorization.families.correlated import Moments, NormalInverseWishart
from sklearn_rational.categorization.inference.conditioning import (
    Cells,
    Components,
    Sums,
    aligned_arrays,
    complete_rows,
    tally_rows,
    weigh_rows,
    workspace,
)
from sklearn_rational.categorization.inference.simd import padded

IMPOSSIBLE = -1e300  # the log weight of padding
WORK_AN_EXP = 8
VAGUENESS = 10  # added to 1 / beta, times the share of gaps
CONCENTRATIONS = np.exp(np.arange(-5, 5, 0.25))
# The log-normal hyperprior. It is low, as the process is known to favour tiny extra clusters.
TYPICAL_CONCENTRATION, CONCENTRATION_LOG_SPREAD = 0.1, 0.5


@record("cluster_statistics")
class Statistics(NamedTuple):
    """Additive statistics, with a cluster on the first axis."""

    sizes: FloatArray  # (n_clusters,)
    counts: FloatArray  # (n_clusters, n_values)
    products: FloatArray  # (n_clusters, n_correlated + 1, n_correlated + 1), as in ``Moments``

    def take(self, index: Any) -> "Statistics":
        return Statistics._make(part[index] for part in self)

    def mixed(self, weights: FloatArray) -> "Statistics":
        """One weighted sum of the clusters for each row of ``weights``."""
        n, d, _ = self.products.shape
        products = (weights @ self.products.reshape(n, d * d)).reshape(-1, d, d)
        return Statistics(weights @ self.sizes, weights @ self.counts, products)

    def times(self, factor: float) -> "Statistics":
        return Statistics._make(factor * part for part in self)

    def followed_by(self, *others: "Statistics") -> "Statistics":
        return Statistics(*map(np.concatenate, zip(self, *others, strict=True)))

    def with_room(self, n_clusters: int) -> "Statistics":
        """With empty clusters after these."""
        if n_clusters == len(self.counts):
            return self
        n_empty = n_clusters - len(self.counts)
        return self.followed_by(Statistics(*(np.zeros((n_empty, *x.shape[1:])) for x in self)))

    def plus(self, other: "Statistics") -> "Statistics":
        n = max(len(self.counts), len(other.counts))
        return Statistics(*map(np.add, self.with_room(n), other.with_room(n)))


@record("given_prior")
class Given(NamedTuple):
    """What the user has fixed; NaN stands for what is learned."""

    concentration: float
    betas: FloatArray  # (n_discrete,)
    mean_weight: float
    dof: float
    variances: FloatArray  # (n_correlated,)


@record("correlated_prior")
@dataclass(frozen=True)
class CorrelatedPrior:
    """The prior of the partition and of each cluster."""

    concentration: float
    discrete: Dirichlet
    normal: NormalInverseWishart
    scores: FloatArray  # (n_scored_values,) of the values of the first discrete columns
    score_noise: FloatArray  # (n_scored,)
    given: Given

    @property
    def no_rows(self) -> Statistics:
        d = len(self.normal.scale) + 1
        return Statistics(
            np.zeros(0), np.zeros((0, len(self.discrete.shares))), np.zeros((0, d, d))
        )

    @property
    def work_a_row(self) -> int:
        """Roughly how many multiplications it takes to weigh and count a row in one cluster."""
        d = len(self.normal.scale)
        return WORK_AN_EXP * (len(self.scores) + 4) + 2 * len(self.discrete.betas) + d * d

    def log_evidence(self, stats: Statistics) -> FloatArray:
        """Each cluster's factor in log p(partition, completed rows)."""
        seating = np.log(self.concentration) + gammaln(np.maximum(stats.sizes, 1))
        moments, _ = self._standardised(stats)
        discrete = self.discrete.log_evidence(stats.counts).sum(axis=1)
        return seating + discrete + self.normal.log_evidence(moments)

    def log_likelihood(self, own: Statistics, stats: Statistics) -> float:
        """The log probability of the completed rows ``own``, under ``components(stats)``."""
        moments, (shift, scale) = self._standardised(stats)
        seating = own.sizes @ np.log(stats.sizes / stats.sizes.sum() + np.finfo(float).tiny)
        discrete = (own.counts * np.log(self.discrete.mean(stats.counts))).sum()
        normal = self.normal.log_likelihood(_rescaled(own, shift, scale), moments)
        return float(seating + discrete + normal.sum())

    def log_joint(self, stats: Statistics) -> float:
        """log p(partition, completed rows), less what tuning the prior to them has cost."""
        if not len(stats.sizes):
            return 0.0
        normaliser = gammaln(self.concentration + stats.sizes.sum()) - gammaln(self.concentration)
        tuning = self.discrete.log_hyperprior(np.isnan(self.given.betas)) - self.normal.scale_cost
        return float(self.log_evidence(stats).sum() - normaliser + tuning)

    def improved(self, stats: Statistics) -> "CorrelatedPrior":
        """One step of empirical Bayes."""
        alphas, n_rows = CONCENTRATIONS, stats.sizes.sum()
        scores = len(stats.sizes) * np.log(alphas) + gammaln(alphas) - gammaln(alphas + n_rows)
        scores -= (np.log(alphas / TYPICAL_CONCENTRATION) / CONCENTRATION_LOG_SPREAD) ** 2 / 2
        discrete = self.discrete.improved(stats.counts, np.isnan(self.given.betas))
        prior = replace(self, concentration=float(alphas[scores.argmax()]), discrete=discrete)
        return replace(prior, normal=self.normal.improved(prior._standardised(stats)[0])).as_given()

    def for_gaps(self, gap_shares: FloatArray | float) -> "CorrelatedPrior":
        """The prior under which to draw discrete columns of which these shares are missing.

        A tuned beta shrinks weak effects to nothing. That is the best guess, but cells drawn
        under it would make those effects seem absent for certain.
        """
        betas = 1 / (1 / self.discrete.betas + VAGUENESS * gap_shares)
        return replace(self, discrete=self.discrete._replace(betas=betas)).as_given()

    def with_drawn_scale(self, stats: Statistics, rng: np.random.Generator) -> "CorrelatedPrior":
        """With the shape that the clusters share drawn anew, unless the user has given it."""
        if not len(self.normal.scale) or not np.isnan(self.given.variances).all():
            return self
        return replace(self, normal=self.normal.with_drawn_scale(self._standardised(stats)[0], rng))

    def as_given(self) -> "CorrelatedPrior":
        """With each number that the user has fixed."""
        given, normal = self.given, self.normal
        learned: list[Any] = [
            self.concentration,
            self.discrete.betas,
            normal.mean_weight,
            normal.dof,
        ]
        pairs = zip(given, [*learned, normal.scale.diagonal()], strict=True)
        alpha, betas, mean_weight, dof, variances = (
            np.where(np.isnan(np.asarray(fixed)), free, np.asarray(fixed)) for fixed, free in pairs
        )
        ratios = np.sqrt(variances / normal.scale.diagonal())
        scale = normal.scale * np.outer(ratios, ratios)
        return replace(
            self,
            concentration=float(alpha),
            discrete=self.discrete._replace(betas=betas),
            normal=normal._replace(mean_weight=float(mean_weight), dof=float(dof), scale=scale),
        )

    def score_moments(self, counts: FloatArray) -> tuple[FloatArray, FloatArray]:
        """The mean and the variance of each score in each cluster, by its counts."""
        firsts = self.discrete.starts[: len(self.score_noise)]
        weighted = self.discrete.mean(counts)[:, : len(self.scores)] * self.scores
        means, squares = np.add.reduceat([weighted, weighted * self.scores], firsts, axis=2)
        return means, abs(squares - means**2) + self.score_noise

    def _standardised(self, stats: Statistics) -> tuple[Moments, FloatArray]:
        """The moments with each score standardised by its cluster's counts, and the map back."""
        b, (n_clusters, d, _) = len(self.score_noise), stats.products.shape
        shift_and_scale = np.zeros((2, n_clusters, d))
        shift, scale = shift_and_scale
        scale += 1
        if not b:
            return Moments(stats.sizes, stats.products), shift_and_scale
        shift[:, :b], variances = self.score_moments(stats.counts)
        scale[:, :b] = np.sqrt(variances)
        return _rescaled(stats, shift, scale), shift_and_scale

    def components(
        self,
        stats: Statistics,
        weights: FloatArray | None = None,
        rng: np.random.Generator | None = None,
    ) -> Components:
        """The clusters' expected parameters, or with ``rng`` a draw from their posterior."""
        weights = stats.sizes if weights is None else weights
        moments, (shift, scale) = self._standardised(stats)
        if rng is None:
            probabilities = self.discrete.mean(stats.counts)
            means, covariances = self.normal.predictive(moments)
        else:
            probabilities = self.discrete.draw(stats.counts, rng)
            means, covariances = self.normal.draw(moments, rng)
        means, scale = shift[:, :-1] + scale[:, :-1] * means, scale[:, :-1]
        covariances = covariances * scale[:, :, None] * scale[:, None]
        return self._laid_out(weights / weights.sum(), np.log(probabilities), means, covariances)

    def _laid_out(
        self, weights: FloatArray, logs: FloatArray, means: FloatArray, covariances: FloatArray
    ) -> Components:
        b, n_clusters = len(self.score_noise), len(weights)
        roots = np.linalg.cholesky(covariances)
        pivots, inverses = roots.diagonal(axis1=1, axis2=2), np.linalg.inv(roots)
        factors = roots[:, :b, :b] / pivots[:, None, :b]
        factors[:, range(b), range(b)] = pivots[:, :b] ** 2
        starts = self.discrete.starts[: b + 1]
        column = np.arange(b).repeat(starts[1:] - starts[:-1])
        tilts = (self.scores - means[:, column]) ** 2 / (2 * covariances[:, column, column])
        parts = (
            np.log(weights + np.finfo(float).tiny),
            logs,
            means,
            inverses.swapaxes(1, 2) @ inverses,
            inverses[:, :b, :b].swapaxes(1, 2) @ inverses[:, :b, :b],
            inverses[:, b:],
            2 * np.log(pivots[:, b:]).sum(axis=1),
            factors,
            logs[:, : len(column)] + tilts,
        )
        arrays = aligned_arrays([(*part.shape[1:], padded(n_clusters)) for part in parts])
        padding = np.arange(padded(n_clusters)).clip(
            max=n_clusters - 1
        )  # any valid numbers will do
        for array, part in zip(arrays, parts, strict=True):
            if part.size:
                array.reshape(-1, len(padding)).T[:] = part.reshape(n_clusters, -1)[padding]
        arrays[0][n_clusters:] = IMPOSSIBLE
        dof, halves = self.normal.tail_dof, np.arange(means.shape[1] + 1) / 2
        log_peaks = gammaln(dof / 2 + halves) - gammaln(dof / 2) - halves * np.log(np.pi * dof)
        return Components._make([*arrays, self.scores, starts, log_peaks, float(dof), n_clusters])


def _rescaled(stats: Statistics, shift: FloatArray, scale: FloatArray) -> Moments:
    """The moments of (x - shift) / scale."""
    products = stats.products - shift[:, :, None] * stats.products[:, -1:]
    products -= products[:, :, -1:] * shift[:, None]
    return Moments(stats.sizes, products / (scale[:, :, None] * scale[:, None]))


class Weighed(NamedTuple):
    """What some components say about some rows."""

    shares: FloatArray  # (n_rows, n_clusters) P(cluster | row)
    log_densities: FloatArray  # (n_rows,)
    distances: FloatArray  # (n_rows,) the expected squared Mahalanobis distance
    gap_moments: FloatArray  # (2, n_gaps, n_clusters) each gap's mean and squared scale, row by row
    stats: Statistics  # the expected ones


def weigh(
    cells: Cells, components: Components, *, gaps: bool = False, count: bool = False
) -> Weighed:
    """The E-step. Without ``gaps`` and ``count``, those parts of the result are empty."""
    (d, width), n_rows, n = components.means.shape, len(cells.points), components.n_clusters
    shares, by_row = np.empty((n_rows, width)), np.empty((2, n_rows))
    gap_moments = np.empty((2, np.isnan(cells.points).sum(), width) if gaps else (0, 0, width))
    sums = _no_sums(count * n, len(components.log_probabilities), d)
    weigh_rows(cells, components, workspace(components), shares, by_row, gap_moments, sums)
    return Weighed(shares[:, :n], by_row[0], by_row[1], gap_moments[..., :n], _statistics(sums))


def n_numbers(cells: Cells, n_scored: int) -> IntArray:
    """How many of its numbers each row has."""
    return np.count_nonzero(cells.points[:, n_scored:] == cells.points[:, n_scored:], axis=1)


def complete(
    cells: Cells, components: Components, rng: np.random.Generator
) -> tuple[Cells, IntArray, FloatArray]:
    """Draw each row's missing scores and numbers, its cluster and its u. Names stay missing."""
    drawn = cells._replace(values=cells.values.copy(), points=cells.points.copy())
    seats, b = np.empty(len(cells.points), np.intp), len(components.factors)
    n = len(seats) + np.isnan(cells.points).sum()
    levels, errors, odds = rng.random(n), rng.standard_normal(n), np.empty(len(components.scores))
    if b < len(components.means):
        us = rng.chisquare(components.tail_dof + n_numbers(cells, b))
    else:
        us = np.full(len(seats), components.tail_dof)
    complete_rows(drawn, components, workspace(components), levels, errors, us, odds, seats)
    return drawn, seats, us


def tally(
    cells: Cells, seats: IntArray, us: FloatArray, n_clusters: int, n_values: int
) -> Statistics:
    """The statistics of rows whose scores and numbers are complete."""
    sums = _no_sums(n_clusters, n_values, cells.points.shape[1])
    tally_rows(cells, seats, us, np.zeros(sums.apart.shape[-1]), sums)
    return _statistics(sums)


def _no_sums(n_clusters: int, n_values: int, d: int) -> Sums:
    n = padded(n_clusters)
    shapes = [(n,), (n_values, n), (d + 1, d + 1, n), (n_clusters, d + 1, padded(d + 1))]
    return Sums._make(aligned_arrays(shapes))


def _statistics(sums: Sums) -> Statistics:
    n, d, _ = sums.apart.shape
    lower = sums.apart[..., :d] + sums.together[..., :n].transpose(2, 0, 1)
    products = np.where(np.tri(d, dtype=bool), lower, lower.swapaxes(1, 2))
    counts, products = map(np.ascontiguousarray, (sums.counts[:, :n].T, products))
    return Statistics(sums.sizes[:n], counts, products)

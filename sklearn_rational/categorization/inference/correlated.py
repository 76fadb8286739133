"""The Dirichlet process mixture with correlated columns: its statistics, prior and parameters."""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from scipy.special import gammaln

from sklearn_rational._storage import record
from sklearn_rational._typing import FloatArray, IntArray
from sklearn_rational.categorization.families.centred import Dirichlet
from sklearn_rational.categorization.families.correlated import NormalInverseWishart
from sklearn_rational.categorization.inference.conditioning import (
    Cells,
    Components,
    complete_rows,
    weigh_rows,
    workspace,
)
from sklearn_rational.categorization.inference.simd import aligned_zeros, padded

IMPOSSIBLE = -1e300  # the log weight of padding
WORK_AN_EXP = 8
TYPICAL_CONCENTRATION = 1.0
CONCENTRATIONS = np.exp(np.arange(-5, 5, 0.25))
CONCENTRATION_LOG_SPREAD = 1.0  # of its log-normal hyperprior, whose median is 1


@record("cluster_statistics")
class Statistics(NamedTuple):
    """Additive statistics, with a cluster on the first axis."""

    counts: FloatArray  # (n_clusters, n_values)
    moments: FloatArray  # (n_clusters, n_correlated + 1, n_correlated + 1)

    @property
    def sizes(self) -> FloatArray:
        return self.moments[:, -1, -1]

    def take(self, index: Any) -> "Statistics":
        return Statistics(self.counts[index], self.moments[index])

    def mixed(self, weights: FloatArray) -> "Statistics":
        """One weighted sum of the clusters for each row of ``weights``."""
        n, d, _ = self.moments.shape
        moments = weights @ self.moments.reshape(n, d * d)
        return Statistics(weights @ self.counts, moments.reshape(-1, d, d))

    def times(self, factor: float) -> "Statistics":
        return Statistics(factor * self.counts, factor * self.moments)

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
        return Statistics(np.zeros((0, len(self.discrete.shares))), np.zeros((0, d, d)))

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
        normal = self.normal.log_likelihood(_rescaled(own.moments, shift, scale), moments)
        return float(seating + discrete + normal.sum())

    def log_joint(self, stats: Statistics) -> float:
        """log p(partition, completed rows)."""
        if not len(stats.sizes):
            return 0.0
        normaliser = gammaln(self.concentration + stats.sizes.sum()) - gammaln(self.concentration)
        return float(self.log_evidence(stats).sum() - normaliser - self.normal.scale_cost)

    def improved(self, stats: Statistics) -> "CorrelatedPrior":
        """One step of empirical Bayes."""
        alphas, n_rows = CONCENTRATIONS, stats.sizes.sum()
        scores = len(stats.sizes) * np.log(alphas) + gammaln(alphas) - gammaln(alphas + n_rows)
        scores -= (np.log(alphas / TYPICAL_CONCENTRATION) / CONCENTRATION_LOG_SPREAD) ** 2 / 2
        discrete = self.discrete.improved(stats.counts, np.isnan(self.given.betas))
        prior = replace(self, concentration=float(alphas[scores.argmax()]), discrete=discrete)
        return replace(prior, normal=self.normal.improved(prior._standardised(stats)[0])).as_given()

    def as_given(self) -> "CorrelatedPrior":
        """With each number that the user has fixed."""
        given, normal = self.given, self.normal
        alpha, betas, mean_weight, dof, variances = (
            np.where(np.isnan(fixed), learned, fixed)
            for fixed, learned in zip(
                given,
                (self.concentration, self.discrete.betas, *normal[1:3], normal.scale.diagonal()),
                strict=True,
            )
        )
        ratios = np.sqrt(variances / normal.scale.diagonal())
        scale = normal.scale * np.outer(ratios, ratios)
        return replace(
            self,
            concentration=float(alpha),
            discrete=self.discrete._replace(betas=betas),
            normal=normal._replace(mean_weight=float(mean_weight), dof=float(dof), scale=scale),
        )

    def _standardised(self, stats: Statistics) -> tuple[FloatArray, FloatArray]:
        """The moments with each score standardised by its cluster's counts, and the map back."""
        b, (n_clusters, d, _) = len(self.score_noise), stats.moments.shape
        shift_and_scale = np.zeros((2, n_clusters, d))
        shift, scale = shift_and_scale
        scale += 1
        if not b:
            return stats.moments, shift_and_scale
        firsts = self.discrete.starts[:b]
        weighted = self.discrete.mean(stats.counts)[:, : len(self.scores)] * self.scores
        shift[:, :b] = np.add.reduceat(weighted, firsts, axis=1)
        squares = np.add.reduceat(weighted * self.scores, firsts, axis=1)
        scale[:, :b] = np.sqrt(squares - shift[:, :b] ** 2 + self.score_noise)
        return _rescaled(stats.moments, shift, scale), shift_and_scale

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
        log_pivots = 2 * np.log(pivots)
        parts = (
            np.log(weights + np.finfo(float).tiny),
            logs,
            means,
            inverses.swapaxes(1, 2) @ inverses,
            inverses[:, :b, :b].swapaxes(1, 2) @ inverses[:, :b, :b],
            np.column_stack([log_pivots.sum(axis=1), log_pivots[:, :b].sum(axis=1)]),
            factors,
            logs[:, : len(column)] + tilts,
        )
        arrays = [aligned_zeros((*part.shape[1:], padded(n_clusters))) for part in parts]
        for array, part in zip(arrays, parts, strict=True):
            array[..., :n_clusters] = part.transpose(*range(1, part.ndim), 0)
            array[..., n_clusters:] = array[..., :1]
        arrays[0][n_clusters:] = IMPOSSIBLE
        return Components(*arrays, self.scores, starts, n_clusters)  # type: ignore[call-arg]


def _rescaled(moments: FloatArray, shift: FloatArray, scale: FloatArray) -> FloatArray:
    """The moments of (x - shift) / scale."""
    moments = moments - shift[:, :, None] * moments[:, -1:]
    moments -= moments[:, :, -1:] * shift[:, None]
    return moments / (scale[:, :, None] * scale[:, None])


class Weighed(NamedTuple):
    """What ``components`` say about some rows."""

    shares: FloatArray  # (n_rows, n_clusters) P(cluster | row)
    log_densities: FloatArray  # (n_rows,)
    gap_moments: FloatArray  # (2, n_gaps, n_clusters) the mean and variance of each gap, row by row
    stats: Statistics  # the expected ones


def weigh(
    cells: Cells, components: Components, *, gaps: bool = False, count: bool = False
) -> Weighed:
    """The E-step. Without ``gaps`` and ``count``, those parts of the result are empty."""
    (d, width), n_rows = components.means.shape, len(cells.points)
    n = components.n_clusters
    shares, log_densities = np.empty((n_rows, width)), np.empty(n_rows)
    gap_moments = np.empty((2, np.isnan(cells.points).sum(), width) if gaps else (0, 0, width))
    counts = aligned_zeros((count * len(components.log_probabilities), width))
    moments = aligned_zeros((count * (d + 1), d + 1, width))
    work = workspace(components)
    weigh_rows(cells, components, work, shares, log_densities, gap_moments, counts, moments)
    lower = moments[..., :n].transpose(2, 0, 1)
    full = np.where(np.tri(d + 1, dtype=bool), lower, lower.swapaxes(1, 2)) if count else lower
    stats = Statistics(counts[:, :n].T, full)
    return Weighed(shares[:, :n], log_densities, gap_moments[..., :n], stats)


def complete(
    cells: Cells, components: Components, rng: np.random.Generator
) -> tuple[Cells, IntArray]:
    """Draw each row's cluster, and its missing scores and numbers. Names stay missing."""
    drawn = cells._replace(values=cells.values.copy(), points=cells.points.copy())
    seats = np.empty(len(cells.points), np.int64)
    n = len(seats) + np.isnan(cells.points).sum()
    randoms = rng.random(n), rng.standard_normal(n)
    odds = np.empty(len(components.scores))
    complete_rows(drawn, components, workspace(components), *randoms, odds, seats)
    return drawn, seats


def count_values(cells: Cells, seats: IntArray, n_clusters: int, n_values: int) -> FloatArray:
    places = (seats[:, None] * (n_values + 1) + 1 + cells.values).ravel()
    weights = cells.weights.repeat(cells.values.shape[1])
    counts = np.bincount(places, weights, n_clusters * (n_values + 1))
    return counts.reshape(n_clusters, -1)[:, 1:].astype(float)


def tally(cells: Cells, seats: IntArray, n_clusters: int, n_values: int) -> Statistics:
    """The statistics of rows whose scores and numbers are complete."""
    d, order = cells.points.shape[1], np.argsort(seats, kind="stable")
    moments = np.zeros((n_clusters, d + 1, d + 1))
    roots = np.sqrt(cells.weights[order])
    points = np.column_stack([cells.points[order] * roots[:, None], roots])
    ends = np.bincount(seats, minlength=n_clusters).cumsum().tolist()
    for moment, start, end in zip(moments, [0, *ends], ends, strict=False):
        if end > start:
            members = order[start:end]
            moment[:] = points[start:end].T @ points[start:end]
            moment.ravel()[: -1 : d + 2] += cells.weights[members] @ cells.noise[members]
    return Statistics(count_values(cells, seats, n_clusters, n_values), moments)

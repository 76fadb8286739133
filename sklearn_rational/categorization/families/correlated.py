"""Columns that are correlated within a cluster, under a normal-inverse-Wishart prior.

    covariance ~ InverseWishart(dof, dof * scale),    mean ~ Normal(0, covariance / mean_weight)
    x ~ Normal(mean, covariance / u),                 u ~ Gamma(tail_dof / 2, tail_dof / 2)

The clusters share ``scale``, which is itself shrunk towards a diagonal. So the data decide whether
clusters differ in shape (a small ``dof``), share one shape, or have no correlation at all. Each
row has its own u, which makes a cluster a Student-t and an odd row count for little.

The first ``n_scored`` columns are the scores of discrete columns. Their own distribution is that of
their counts, so only their correlations are charged for here.
"""

from typing import NamedTuple

import numpy as np
from scipy.special import gammaln

from sklearn_rational._storage import record
from sklearn_rational._typing import FloatArray, IntArray

EXTRA_DOFS = 2.0 ** np.arange(1, 17)  # tried for dof - (n_columns - 1)
RIDGES = 2.0 ** np.arange(-12, 18, 0.5)  # tried for the rows' worth of diagonal in the scale
TAIL_DOFS = np.array([4.0, 6, 10, 16, 32, 100, 10_000])  # tried; the last is as good as normal
MEAN_WEIGHTS = (1e-4, 1.0)  # the range of mean_weight
DOF_STEP = 4
FEW_DOFS_A_COLUMN = 4  # a dof this low is always tried, as none near a huge one differs from it
LEAST_FACTOR = 0.25  # to which one update may shrink the scale, beyond what EM would


class Moments(NamedTuple):
    """The statistics of some clusters."""

    sizes: FloatArray  # (n_clusters,)
    products: FloatArray  # the sum of u (x, 1)(x, 1)', so the last row holds the sums


@record("normal_inverse_wishart")
class NormalInverseWishart(NamedTuple):
    """The prior of a cluster's mean and covariance."""

    n_scored: int
    mean_weight: float
    dof: float
    scale: FloatArray  # (n_columns, n_columns)
    tail_dof: float = TAIL_DOFS[-1]
    scale_cost: float = 0.0  # the Occam factor for the correlations in ``scale``, in nats
    scale_rows: float = 0.0  # the rows' worth of evidence on which ``scale`` rests

    def posterior(self, moments: Moments) -> tuple[FloatArray, FloatArray]:
        """Each cluster's mean, and the inverse of its expected precision."""
        means, scatters = self._scatters(moments)
        return means, (scatters + self.dof * self.scale) / (self.dof + moments.sizes)[:, None, None]

    def predictive(self, moments: Moments) -> tuple[FloatArray, FloatArray]:
        """Like ``posterior``, with the uncertainty of the mean added to the covariance."""
        means, covariances = self.posterior(moments)
        return means, covariances * (1 + 1 / self._mean_weights(moments))[:, None, None]

    def draw(self, moments: Moments, rng: np.random.Generator) -> tuple[FloatArray, FloatArray]:
        """Each cluster's mean and covariance, drawn from their posterior."""
        means, scatters = self._scatters(moments)
        bartlett = _wishart_roots(self.dof + moments.sizes, len(self.scale), rng)
        roots = np.linalg.solve(bartlett, _t(np.linalg.cholesky(scatters + self.dof * self.scale)))
        errors = (rng.standard_normal(means.shape)[:, None] @ roots)[:, 0]
        return means + errors / np.sqrt(self._mean_weights(moments))[:, None], _t(roots) @ roots

    def with_drawn_scale(
        self, moments: Moments, rng: np.random.Generator
    ) -> "NormalInverseWishart":
        """With a scale from a Wishart approximation to its posterior.

        Where the clusters share one shape, this is all the uncertainty of their correlations. The
        ridge is at most a row for each column, as a larger one would hide that uncertainty.
        """
        fitted = self._with_scale(moments, RIDGES[len(self.scale) >= RIDGES])
        n_rows = np.array([fitted.scale_rows + len(self.scale)])
        root = np.linalg.cholesky(fitted.scale) @ _wishart_roots(n_rows, len(self.scale), rng)[0]
        return self._replace(scale=root @ root.T / n_rows)

    def log_evidence(self, moments: Moments) -> FloatArray:
        """Each cluster's log marginal likelihood given the u, less that of each score alone."""
        b, totals = self.n_scored, self._scatters(moments)[1] + self.dof * self.scale
        growth = _log_determinants(totals) - _log_determinants(self.dof * self.scale)
        each = np.log(_diagonal(totals)[:, :b] / (self.dof * self.scale.diagonal()[:b])).sum(-1)
        of_means = np.log(self.mean_weight / self._mean_weights(moments)) * (len(self.scale) - b)
        return self._evidence(self.dof, moments.sizes, growth, each) + of_means / 2

    def log_likelihood(self, moments: Moments, fitted: Moments) -> FloatArray:
        """The like of ``log_evidence``, at the parameters of ``predictive(fitted)``."""
        (means, covariances), (sizes, products) = self.predictive(fitted), moments
        pulled = products[:, -1, :-1, None] * means[:, None]
        squares = means[:, :, None] * means[:, None] * products[:, -1:, -1:]
        errors = products[:, :-1, :-1] - pulled - _t(pulled) + squares
        joint = sizes * _log_determinants(2 * np.pi * covariances)
        joint += (np.linalg.inv(covariances) * errors).sum(axis=(1, 2))
        variances = _diagonal(covariances)
        each = sizes[:, None] * np.log(2 * np.pi * variances) + _diagonal(errors) / variances
        return (each[:, : self.n_scored].sum(axis=1) - joint) / 2

    def improved(self, moments: Moments) -> "NormalInverseWishart":
        """One step of empirical Bayes for the mean's weight, the dof and the scale."""
        if not (d := len(self.scale)):
            return self
        prior = self._with_mean_weight(moments)
        # A scale suits the dof that it was fitted with, so each dof is judged with its own.
        extra = self.dof - d + 1
        near = np.clip([extra / DOF_STEP, extra * DOF_STEP], EXTRA_DOFS[0], FEW_DOFS_A_COLUMN * d)
        dofs = sorted({self.dof, prior._best_dof(moments), *(d - 1 + near).tolist()})
        tried = [prior._replace(dof=dof)._with_scale(moments) for dof in dofs]
        return max(tried, key=lambda p: p.log_evidence(moments).sum() - p.scale_cost)

    def with_tails(
        self, distances: FloatArray, n_seen: IntArray, weights: FloatArray
    ) -> "NormalInverseWishart":
        """With the likeliest tails for rows at these squared Mahalanobis distances."""
        dofs, counts = TAIL_DOFS[:, None], np.bincount(n_seen, weights)
        # Other tails would come with another covariance: about that which keeps the median.
        factors = (1 - 2 / (3 * dofs)) / (1 - 2 / (3 * self.tail_dof))
        halves = np.arange(len(counts)) / 2
        peaks = gammaln(dofs / 2 + halves) - gammaln(dofs / 2) - halves * np.log(dofs * factors)
        tails = (dofs + n_seen) / 2 * np.log1p(distances / (dofs * factors))
        best = len(dofs) - 1 - (peaks @ counts - tails @ weights)[::-1].argmax()
        return self._replace(tail_dof=float(TAIL_DOFS[best]))

    def _mean_weights(self, moments: Moments) -> FloatArray:
        return self.mean_weight + moments.products[:, -1, -1]

    def _scatters(self, moments: Moments) -> tuple[FloatArray, FloatArray]:
        sums = moments.products[:, -1, :-1]
        means = sums / self._mean_weights(moments)[:, None]
        return means, moments.products[:, :-1, :-1] - sums[:, :, None] * means[:, None]

    def _evidence(
        self, dof: FloatArray | float, sizes: FloatArray, growth: FloatArray, each: FloatArray
    ) -> FloatArray:
        """From how much the data grew the log determinant, and the scores' log variances."""
        d, b = len(self.scale), self.n_scored
        shapes = (np.asarray(dof)[..., None] - np.arange(d)) / 2
        rising = gammaln(shapes + sizes[:, None] / 2) - gammaln(shapes)
        volume = _log_determinants(self.scale) - np.log(self.scale.diagonal()[:b]).sum()
        volume = volume + (d - b) * np.log(np.pi * dof)
        gammas = rising.sum(axis=-1) - b * rising[..., :1].sum(axis=-1)
        return gammas - (sizes * volume + (dof + sizes) * (growth - each)) / 2

    def _with_mean_weight(self, moments: Moments) -> "NormalInverseWishart":
        if (b := self.n_scored) == len(self.scale):
            return self
        means, covariances = self.posterior(moments)
        means = means[:, b:, None]
        distances = (means * np.linalg.solve(covariances[:, b:, b:], means)).mean(axis=(1, 2))
        weight = 1 / np.mean(distances + 1 / self._mean_weights(moments))
        return self._replace(mean_weight=float(np.clip(weight, *MEAN_WEIGHTS)))

    def _with_scale(self, moments: Moments, ridges: FloatArray = RIDGES) -> "NormalInverseWishart":
        """EM takes the harmonic mean of the covariances; its step is lengthened to Newton's."""
        informed = moments.sizes / (self.dof + moments.sizes)  # how far each rests on its own rows
        n_rows, root = self.dof * informed.sum(), np.linalg.cholesky(self.scale)
        precision = root.T @ np.linalg.inv(self.posterior(moments)[1]).mean(axis=0) @ root
        values, axes = np.linalg.eigh(precision)
        factors = np.maximum(1 + (1 / values - 1) / informed.mean(), LEAST_FACTOR / values)
        scale = (root @ axes) * factors @ (root @ axes).T
        spreads = np.sqrt(scale.diagonal())
        values = np.linalg.eigvalsh(scale / np.outer(spreads, spreads)).clip(0)
        ridge, cost = _best_ridge(values, n_rows, ridges)
        scale = (n_rows * scale + ridge * np.diag(spreads**2)) / (n_rows + ridge)
        return self._replace(
            scale=(scale + scale.T) / 2, scale_cost=cost, scale_rows=n_rows + ridge
        )

    def _best_dof(self, moments: Moments) -> float:
        scatters, b = self._scatters(moments)[1], self.n_scored
        whitener = np.linalg.inv(np.linalg.cholesky(self.scale))
        values = np.linalg.eigvalsh(whitener @ scatters @ whitener.T).clip(0)
        dofs = (len(self.scale) - 1 + EXTRA_DOFS)[:, None]
        variances = _diagonal(scatters)[:, :b] / self.scale.diagonal()[:b]
        growth, each = (np.log1p(x / dofs[..., None]).sum(axis=-1) for x in (values, variances))
        scores = self._evidence(dofs, moments.sizes, growth, each).sum(axis=1)
        return float(dofs[scores.argmax(), 0])


def _best_ridge(eigenvalues: FloatArray, n_rows: float, ridges: FloatArray) -> tuple[float, float]:
    """How far to shrink a correlation matrix of ``n_rows`` rows, and the Occam factor of that.

    The evidence is that of an inverse-Wishart prior whose scale is ``ridge`` times the identity.
    """
    d = len(eigenvalues)
    dofs = d - 1 + EXTRA_DOFS[:, None]
    shapes = (dofs - np.arange(d)) / 2
    gammas = (gammaln(shapes + n_rows / 2) - gammaln(shapes)).sum(axis=1, keepdims=True)
    totals = ridges[:, None] + n_rows * eigenvalues
    evidence = gammas + (dofs * d * np.log(ridges) - (dofs + n_rows) * np.log(totals).sum(1)) / 2
    best = evidence.max(axis=0).argmax()
    shrunk = totals[best] / (n_rows + ridges[best])
    likelihood = -n_rows / 2 * (np.log(2 * shrunk) + eigenvalues / shrunk).sum()
    return float(ridges[best]), float(max(likelihood - evidence.max(), 0))


def _wishart_roots(dofs: FloatArray, d: int, rng: np.random.Generator) -> FloatArray:
    """For each dof, the Cholesky factor of a standard Wishart matrix (Bartlett's method)."""
    roots, columns = np.tril(rng.standard_normal((len(dofs), d, d)), -1), np.arange(d)
    roots[:, columns, columns] = np.sqrt(rng.chisquare(dofs[:, None] - columns))
    return roots


def _log_determinants(matrices: FloatArray) -> FloatArray:
    return 2 * np.log(_diagonal(np.linalg.cholesky(matrices))).sum(axis=-1)


def _t(matrices: FloatArray) -> FloatArray:
    return matrices.swapaxes(-1, -2)


def _diagonal(matrices: FloatArray) -> FloatArray:
    return matrices.diagonal(axis1=-2, axis2=-1)

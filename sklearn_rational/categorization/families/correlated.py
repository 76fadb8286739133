"""Columns that are jointly normal within a cluster, under a normal-inverse-Wishart prior.

    covariance ~ InverseWishart(dof, dof * scale),    mean ~ Normal(0, covariance / mean_weight)

The clusters share ``scale``, which is itself shrunk towards a diagonal. So the data decide whether
clusters differ in shape (a small ``dof``), share one shape, or have no correlation at all.

``moments[k]`` is the sum over cluster k of (x, 1)(x, 1)', so its last row holds the sums and the
size. The first ``n_scored`` columns are the scores of discrete columns. Their own distribution is
that of their counts, so only their correlations are charged for here.
"""

from typing import NamedTuple

import numpy as np
from scipy.special import gammaln

from sklearn_rational._storage import record
from sklearn_rational._typing import FloatArray

EXTRA_DOFS = 2.0 ** np.arange(1, 17)  # tried for dof - (n_columns - 1)
DOF_STEP = 2.0
RIDGES = 2.0 ** np.arange(-12, 18, 0.5)  # tried for the rows' worth of diagonal in the scale
MEAN_WEIGHTS = (1e-4, 1.0)  # the range of mean_weight
LEAST_FACTOR = 0.25  # to which one update may shrink the scale, beyond what EM would


@record("normal_inverse_wishart")
class NormalInverseWishart(NamedTuple):
    """The prior of a cluster's mean and covariance."""

    n_scored: int
    mean_weight: float
    dof: float
    scale: FloatArray  # (n_columns, n_columns)
    scale_cost: float = 0.0  # the Occam factor for the correlations in ``scale``, in nats

    def posterior(self, moments: FloatArray) -> tuple[FloatArray, FloatArray]:
        """Each cluster's mean, and the inverse of its expected precision."""
        means, scatters = self._scatters(moments)
        return means, (scatters + self.dof * self.scale) / (self.dof + moments[:, -1:, -1:])

    def predictive(self, moments: FloatArray) -> tuple[FloatArray, FloatArray]:
        """Like ``posterior``, with the uncertainty of the mean added to the covariance."""
        means, covariances = self.posterior(moments)
        return means, covariances * (1 + 1 / (self.mean_weight + moments[:, -1:, -1:]))

    def draw(self, moments: FloatArray, rng: np.random.Generator) -> tuple[FloatArray, FloatArray]:
        """Each cluster's mean and covariance, drawn from their posterior (Bartlett's method)."""
        (means, scatters), sizes = self._scatters(moments), moments[:, -1:, -1]
        columns = np.arange(len(self.scale))
        bartlett = np.tril(rng.normal(size=scatters.shape), -1)
        bartlett[:, columns, columns] = np.sqrt(rng.chisquare(self.dof + sizes - columns))
        roots = np.linalg.solve(bartlett, _t(np.linalg.cholesky(scatters + self.dof * self.scale)))
        errors = (rng.normal(size=means.shape)[:, None] @ roots)[:, 0]
        return means + errors / np.sqrt(self.mean_weight + sizes), _t(roots) @ roots

    def log_evidence(self, moments: FloatArray) -> FloatArray:
        """The log marginal likelihood of each cluster, less those of its scores one by one."""
        sizes, b = moments[:, -1, -1], self.n_scored
        totals = self._scatters(moments)[1] + self.dof * self.scale
        growth = np.linalg.slogdet(totals)[1] - np.linalg.slogdet(self.dof * self.scale)[1]
        each = np.log(_diagonal(totals)[:, :b] / (self.dof * self.scale.diagonal()[:b])).sum(-1)
        share = np.log(self.mean_weight / (self.mean_weight + sizes))
        return self._evidence(self.dof, sizes, growth, each) + (len(self.scale) - b) / 2 * share

    def log_likelihood(self, moments: FloatArray, fitted: FloatArray) -> FloatArray:
        """The like of ``log_evidence``, at the parameters of ``predictive(fitted)``."""
        (means, covariances), b = self.predictive(fitted), self.n_scored
        sizes, pulled = moments[:, -1, -1], moments[:, -1, :-1, None] * means[:, None]
        squares = means[:, :, None] * means[:, None] * sizes[:, None, None]
        errors = moments[:, :-1, :-1] - pulled - _t(pulled) + squares
        joint = sizes * np.linalg.slogdet(2 * np.pi * covariances)[1]
        joint += (np.linalg.inv(covariances) * errors).sum(axis=(1, 2))
        variances = _diagonal(covariances)[:, :b]
        each = sizes[:, None] * np.log(2 * np.pi * variances) + _diagonal(errors)[:, :b] / variances
        return (each.sum(axis=1) - joint) / 2

    def improved(self, moments: FloatArray) -> "NormalInverseWishart":
        """One step of empirical Bayes for each hyperparameter."""
        if not len(self.scale):
            return self
        prior, d = self._with_mean_weight(moments), len(self.scale)
        # The scale suits the dof that it was fitted with, so each dof is judged with its own.
        lower = d - 1 + np.clip((self.dof - d + 1) / DOF_STEP, EXTRA_DOFS[0], DOF_STEP**2 * d)
        dofs = sorted({self.dof, prior._best_dof(moments), float(lower)})
        tried = [prior._replace(dof=dof)._with_scale(moments) for dof in dofs]
        return max(tried, key=lambda p: p.log_evidence(moments).sum() - p.scale_cost)

    def _scatters(self, moments: FloatArray) -> tuple[FloatArray, FloatArray]:
        sums = moments[:, -1, :-1]
        means = sums / (self.mean_weight + moments[:, -1:, -1])
        return means, moments[:, :-1, :-1] - sums[:, :, None] * means[:, None]

    def _evidence(
        self, dof: FloatArray | float, sizes: FloatArray, growth: FloatArray, each: FloatArray
    ) -> FloatArray:
        """From how much the data grew the log determinant, and the scores' log variances."""
        d, b = len(self.scale), self.n_scored
        shapes = (np.asarray(dof)[..., None] - np.arange(d)) / 2
        rising = gammaln(shapes + sizes[:, None] / 2) - gammaln(shapes)
        volume = np.linalg.slogdet(self.scale)[1] - np.log(self.scale.diagonal()[:b]).sum()
        volume = volume + (d - b) * np.log(np.pi * dof)
        gammas = rising.sum(axis=-1) - b * rising[..., :1].sum(axis=-1)
        return gammas - (sizes * volume + (dof + sizes) * growth - (dof + sizes) * each) / 2

    def _with_mean_weight(self, moments: FloatArray) -> "NormalInverseWishart":
        (means, covariances), b = self.posterior(moments), self.n_scored
        if b == len(self.scale):
            return self
        means, sizes = means[:, b:, None], moments[:, -1, -1]
        distances = (means * np.linalg.solve(covariances[:, b:, b:], means)).mean(axis=(1, 2))
        weight = 1 / np.mean(distances + 1 / (self.mean_weight + sizes))
        return self._replace(mean_weight=float(np.clip(weight, *MEAN_WEIGHTS)))

    def _with_scale(self, moments: FloatArray) -> "NormalInverseWishart":
        """EM takes the harmonic mean of the covariances; its step is lengthened to Newton's."""
        sizes = moments[:, -1, -1]
        informed = sizes / (self.dof + sizes)  # how far each covariance rests on its own rows
        n_rows = self.dof * informed.sum()
        root = np.linalg.cholesky(self.scale)
        precision = root.T @ np.linalg.inv(self.posterior(moments)[1]).mean(axis=0) @ root
        values, axes = np.linalg.eigh(precision)
        factors = np.maximum(1 + (1 / values - 1) / informed.mean(), LEAST_FACTOR / values)
        scale = (root @ axes) * factors @ (root @ axes).T
        spreads = np.sqrt(scale.diagonal())
        values = np.linalg.eigvalsh(scale / np.outer(spreads, spreads)).clip(0)
        ridge, cost = _best_ridge(values, n_rows)
        scale = (n_rows * scale + ridge * np.diag(spreads**2)) / (n_rows + ridge)
        return self._replace(scale=(scale + scale.T) / 2, scale_cost=cost)

    def _best_dof(self, moments: FloatArray) -> float:
        scatters, b = self._scatters(moments)[1], self.n_scored
        whitener = np.linalg.inv(np.linalg.cholesky(self.scale))
        values = np.linalg.eigvalsh(whitener @ scatters @ whitener.T).clip(0)
        dofs = (len(self.scale) - 1 + EXTRA_DOFS)[:, None]
        variances = _diagonal(scatters)[:, :b] / self.scale.diagonal()[:b]
        growth, each = (np.log1p(x / dofs[..., None]).sum(axis=-1) for x in (values, variances))
        scores = self._evidence(dofs, moments[:, -1, -1], growth, each).sum(axis=1)
        return float(dofs[scores.argmax(), 0])


def _best_ridge(eigenvalues: FloatArray, n_rows: float) -> tuple[float, float]:
    """How far to shrink a correlation matrix of ``n_rows`` rows, and the Occam factor of that.

    The evidence is that of an inverse-Wishart prior whose scale is ``ridge`` times the identity.
    """
    d, ridges = len(eigenvalues), RIDGES[:, None]
    dofs = d - 1 + EXTRA_DOFS[:, None]
    shapes = (dofs - np.arange(d)) / 2
    gammas = (gammaln(shapes + n_rows / 2) - gammaln(shapes)).sum(axis=1, keepdims=True)
    totals = ridges + n_rows * eigenvalues
    evidence = gammas + (dofs * d * np.log(RIDGES) - (dofs + n_rows) * np.log(totals).sum(1)) / 2
    best = evidence.max(axis=0).argmax()
    shrunk = totals[best] / (n_rows + RIDGES[best])
    likelihood = -n_rows / 2 * (np.log(2 * shrunk) + eigenvalues / shrunk).sum()
    return float(RIDGES[best]), float(max(likelihood - evidence.max(), 0))


def _t(matrices: FloatArray) -> FloatArray:
    return matrices.swapaxes(-1, -2)


def _diagonal(matrices: FloatArray) -> FloatArray:
    return matrices.diagonal(axis1=-2, axis2=-1)

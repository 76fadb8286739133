"""Factor analysis, which brings a wide table down to a few columns that the clusters can model.

    points = loadings @ factors + noise,    noise ~ Normal(0, diag(variances))

The clusters share the loadings and differ in their factors, as in the mixture of common factor
analysers (Baek, McLachlan and Flack, 2010). The cost is linear in the number of columns.
"""

from typing import NamedTuple

import numpy as np
from sklearn.utils.extmath import randomized_svd

from sklearn_rational._storage import record
from sklearn_rational._typing import FloatArray

MOST_FACTORS, ROWS_A_FACTOR = 40, 4
N_STEPS = 4  # of filling the gaps and weighing the columns anew
LEAST_VARIANCE = 1e-4  # of a standardised column's noise
ABOVE_NOISE = 1.1  # times the largest eigenvalue of pure noise (Marchenko and Pastur)
COLUMNS_A_CHUNK = 512


class Factors(NamedTuple):
    """Each row's posterior factors, were they standard normal; all are (n_rows, n_factors)."""

    means: FloatArray
    variances: FloatArray
    points: FloatArray  # the means standardised; NaN where the row says little about a factor


@record("factor_basis")
class Basis(NamedTuple):
    """The loadings and the noise of standardised columns."""

    loadings: FloatArray  # (n_columns, n_factors)
    variances: FloatArray  # (n_columns,)

    @classmethod
    def of(cls, points: FloatArray, weights: FloatArray, seed: int) -> "Basis":
        (n_rows, n_columns), missing = points.shape, np.isnan(points)
        shares, n_factors = weights / weights.sum(), min(MOST_FACTORS, 1 + n_rows // ROWS_A_FACTOR)
        edge = ABOVE_NOISE * (1 + np.sqrt(n_columns * (shares @ shares))) ** 2
        filled, variances = np.where(missing, 0, points), np.ones(n_columns)
        seen = np.maximum(shares @ ~missing, np.finfo(float).tiny)
        for _ in range(N_STEPS):
            spreads = np.sqrt(variances)
            whitened = filled / spreads
            whitened *= np.sqrt(shares)[:, None]
            _, roots, axes = randomized_svd(whitened, n_factors, n_iter=2, random_state=seed)
            axes = axes[: max(1, np.count_nonzero(roots**2 > edge))]
            signal = np.maximum(roots[: len(axes)] ** 2 - 1, LEAST_VARIANCE)
            fitted = np.matmul(filled @ (axes / spreads).T, axes * spreads, out=whitened)
            np.copyto(filled, fitted, where=missing)
            fitted -= filled
            # A fit of these many factors and loadings leaves residuals that are too small.
            freedom = (1 - len(axes) / (n_rows + 1)) * (1 - (axes**2).sum(axis=0)).clip(0.5)
            residual = np.einsum("i,ij,ij->j", shares, fitted, fitted) / (seen * freedom)
            variances = residual.clip(max(LEAST_VARIANCE, 1 / n_rows**2), 1)
        return cls(np.ascontiguousarray((axes * spreads).T * np.sqrt(signal)), variances)

    @property
    def explained(self) -> FloatArray:
        """The share of each factor's variance that a complete row reveals."""
        return 1 - np.linalg.inv(self._precisions(np.zeros((1, 0), bool)))[0].diagonal()

    def _precisions(self, missing: np.ndarray) -> FloatArray:
        whitened = self.loadings / np.sqrt(self.variances)[:, None]
        whole = np.eye(whitened.shape[1]) + whitened.T @ whitened
        lost, columns = np.zeros((len(missing), whole.size)), np.flatnonzero(missing.any(axis=0))
        for start in range(0, len(columns), COLUMNS_A_CHUNK):
            part = columns[start : start + COLUMNS_A_CHUNK]
            outer = whitened[part, :, None] * whitened[part, None]
            lost += missing[:, part].astype(float) @ outer.reshape(len(part), -1)
        return whole - lost.reshape(-1, *whole.shape)

    def _posterior(self, points: FloatArray) -> tuple[FloatArray, FloatArray, FloatArray]:
        """The factors' means, variances and log determinant. Complete rows share the work."""
        missing = np.isnan(points)
        gappy = np.flatnonzero(missing.any(axis=1))
        pattern = np.zeros(len(points), np.intp)
        pattern[gappy] = 1 + np.arange(len(gappy))
        precisions = self._precisions(np.vstack([np.zeros_like(missing[:1]), missing[gappy]]))
        covariances = np.linalg.inv(precisions)
        pulls = np.where(missing, 0, points) @ (self.loadings / self.variances[:, None])
        means = pulls @ covariances[0]
        means[gappy] = (covariances[1:] @ pulls[gappy, :, None])[..., 0]
        variances = covariances.diagonal(axis1=1, axis2=2)
        return means, variances[pattern], -np.linalg.slogdet(precisions)[1][pattern]

    def factors(self, points: FloatArray) -> Factors:
        means, variances, _ = self._posterior(points)
        known = 1 - variances > self.explained / 2
        return Factors(means, variances, means / np.sqrt(np.where(known, 1 - variances, np.nan)))

    def log_density(self, points: FloatArray) -> FloatArray:
        """The log density of each row's observed points, were its factors standard normal."""
        means, _, log_determinants = self._posterior(points)
        errors = (points - means @ self.loadings.T) ** 2 / self.variances
        cells = np.nansum(errors + np.log(2 * np.pi * self.variances), axis=1)
        return (log_determinants - cells - (means**2).sum(axis=1)) / 2

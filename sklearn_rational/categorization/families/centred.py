"""Discrete columns under a Dirichlet prior that is centred on the whole table's frequencies.

``counts`` has a row for each cluster and a column for each value of each discrete column. The
values of column ``j`` are at ``starts[j]:starts[j + 1]``, and every column has at least one.
"""

from typing import NamedTuple

import numpy as np
from scipy.special import gammaln

from sklearn_rational._storage import record
from sklearn_rational._typing import FloatArray, IntArray

# The hyperprior: the columns' betas are log-normal about a centre, and that is about TYPICAL_BETA.
TYPICAL_BETA, LOG_SPREAD = 0.5, 2.0
STEPS = np.exp([0, -0.4, 0.4, -1.5, 1.5])[:, None]  # the factors that one update tries


@record("dirichlet")
class Dirichlet(NamedTuple):
    """The prior: value v of a column with J values has the pseudo-count J beta share(v)."""

    starts: IntArray  # (n_columns + 1,)
    shares: FloatArray  # (n_values,) they sum to 1 in each column
    betas: FloatArray  # (n_columns,)

    @property
    def pseudo_counts(self) -> FloatArray:
        return self.each_value(self.betas * self.widths) * self.shares

    @property
    def widths(self) -> IntArray:
        return self.starts[1:] - self.starts[:-1]

    def each_value(self, by_column: FloatArray) -> FloatArray:
        return by_column.repeat(self.widths, axis=-1)

    def each_column(self, by_value: FloatArray) -> FloatArray:
        return np.add.reduceat(by_value, self.starts[:-1], axis=-1)

    def normalised(self, by_value: FloatArray) -> FloatArray:
        return by_value / self.each_value(self.each_column(by_value))

    def centred(self, counts: FloatArray) -> "Dirichlet":
        return self._replace(shares=self.normalised(counts + 1))

    def mean(self, counts: FloatArray) -> FloatArray:
        """P(value | cluster) with the cluster's own probabilities integrated out."""
        return self.normalised(counts + self.pseudo_counts)

    def draw(self, counts: FloatArray, rng: np.random.Generator) -> FloatArray:
        """Each cluster's probabilities, drawn from their posterior."""
        shapes = counts + self.pseudo_counts
        # Gamma(a) is Gamma(a + 1) U^(1/a). In logs, a tiny shape cannot underflow to zero.
        logs = np.log(rng.gamma(shapes + 1)) - rng.exponential(size=shapes.shape) / shapes
        logs -= self.each_value(np.maximum.reduceat(logs, self.starts[:-1], axis=-1))
        return self.normalised(np.exp(logs) + np.finfo(float).tiny ** 0.25)

    def log_evidence(self, counts: FloatArray) -> FloatArray:
        """The Dirichlet-multinomial log probability, of shape (n_clusters, n_columns)."""
        pseudo, totals = self.pseudo_counts, self.betas * self.widths
        by_value = self.each_column(gammaln(counts + pseudo) - gammaln(pseudo))
        return by_value - gammaln(self.each_column(counts) + totals) + gammaln(totals)

    def log_hyperprior(self, free: np.ndarray) -> float:
        """Of the ``free`` betas, up to a constant."""
        return float(_log_hyperprior(np.log(self.betas[free] / TYPICAL_BETA)))

    def improved(self, counts: FloatArray, free: np.ndarray) -> "Dirichlet":
        """Move the ``free`` betas to the best of a few multiples: all together, or each alone.

        Many weak columns can only move together, as each alone is held by the others' centre.
        """
        if not free.any():
            return self
        tried = np.where(free, STEPS, 1.0) * self.betas
        scores = np.array([self._replace(betas=b).log_evidence(counts).sum(axis=0) for b in tried])
        logs, columns = np.log(tried / TYPICAL_BETA), np.arange(len(free))
        alone = scores - 0.5 * ((logs - _centre(logs[0, free])) / LOG_SPREAD) ** 2
        moves = np.vstack([np.indices(tried.shape)[0], alone.argmax(axis=0)])
        totals = scores[moves, columns].sum(axis=1) + _log_hyperprior(logs[moves, columns][:, free])
        return self._replace(betas=tried[moves[totals.argmax()], columns])


def _centre(logs: FloatArray) -> FloatArray:
    return logs.sum(axis=-1, keepdims=True) / (logs.shape[-1] + 1)


def _log_hyperprior(logs: FloatArray) -> FloatArray:
    centre = _centre(logs)
    return -0.5 * (((logs - centre) ** 2).sum(axis=-1) + centre[..., 0] ** 2) / LOG_SPREAD**2

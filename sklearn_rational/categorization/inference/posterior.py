"""One Dirichlet process mixture after some rows: its prior and its weighted partitions."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.special import logsumexp

from sklearn_rational._progress import Progress
from sklearn_rational._storage import record
from sklearn_rational._typing import FloatArray, IntArray
from sklearn_rational.categorization.families.layout import Prior
from sklearn_rational.categorization.inference.methods import Method, learn, start
from sklearn_rational.categorization.inference.partitions import (
    Partitions,
    most_probable,
    pool,
    widen,
)
from sklearn_rational.categorization.inference.weights import Arrivals, as_copies, retention_of
from sklearn_rational.categorization.rows import Rows

record("rows")(Rows)
record("prior")(Prior)
record("partitions")(Partitions)
record("method")(Method)


@record("posterior")
@dataclass(frozen=True)
class Posterior:
    """The posterior over partitions. It never changes: ``extended`` returns a new one."""

    prior: Prior
    method: Method
    partitions: Partitions
    seats: IntArray  # (n_partitions, n_rows) the clusters of the rows of the latest call
    n_rows: int  # seated so far, whatever they weigh now

    @classmethod
    def before_any_row(cls, prior: Prior, method: Method) -> "Posterior":
        return cls(prior, method, start(method, prior), np.zeros((method.n_chains, 0), np.uint8), 0)

    def extended(
        self,
        prior: Prior,
        rows: Rows,
        n_jobs: int | None,
        progress: Progress,
        weights: FloatArray | None = None,
        half_life: float | None = None,
    ) -> "Posterior":
        """Learn more rows, under a prior that may have other numbers, values or columns.

        A row with a positive whole weight is seated that many times, and reports its first seat.
        """
        partitions = self.partitions
        if prior is not self.prior:
            partitions = partitions._replace(
                stats=widen(partitions.stats, self.prior.starts, prior)
            )
        firsts: IntArray | slice = slice(None)
        if weights is None:
            weights = np.ones(len(rows.codes))
        else:
            rows, weights, firsts = as_copies(rows, weights)
        arrivals = Arrivals(rows, weights, retention_of(half_life), self.n_rows)
        partitions, seats = learn(partitions, prior, arrivals, self.method, n_jobs, progress)
        method = self.method._replace(n_sweeps=0) if self.method.n_sweeps else self.method
        return Posterior(prior, method, partitions, seats[:, firsts], self.n_rows + len(weights))

    @cached_property
    def best(self) -> int:
        """The index of the most probable partition."""
        return most_probable(self.partitions, self.prior)

    @cached_property
    def pooled(self) -> FloatArray:
        """The clusters of all the partitions as one mixture, (n_stats, n_clusters)."""
        return pool(self.partitions)

    @property
    def log_evidence(self) -> float:
        return float(logsumexp(self.partitions.log_evidence, b=self.partitions.weights))

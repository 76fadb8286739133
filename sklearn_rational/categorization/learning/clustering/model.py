"""The fitted correlated mixture: the most probable clusters, and draws from the posterior."""

from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from sklearn_rational._storage import record
from sklearn_rational._typing import FloatArray, IntArray
from sklearn_rational.categorization.inference.blocked_gibbs import draw_components
from sklearn_rational.categorization.inference.conditioning import Cells, Components
from sklearn_rational.categorization.inference.correlated import CorrelatedPrior, Statistics
from sklearn_rational.categorization.learning.clustering.coding import Coding
from sklearn_rational.categorization.learning.clustering.links import Link, LinkedMixture
from sklearn_rational.categorization.rows import Rows
from sklearn_rational.categorization.tables.batch import Batch

NUMBERS_A_CHUNK, FEWEST_ROWS = 2**21, 128
CODING_COPIES = 4  # of a cell, while it is being coded
MANY_GAPS = 0.4  # the share for which draws allow, whatever the table that they fill
FORGOTTEN = 0.05  # the share of a row's weight to which a cluster fades before it is dropped


@record("correlated_mixture")
@dataclass(frozen=True)
class CorrelatedMixture:
    """The fitted model. It never changes: learning returns a new one."""

    coding: Coding
    prior: CorrelatedPrior
    clusters: Statistics  # the expected ones of the most probable solution
    members: FloatArray  # (n_clusters,) the weight of the rows that are most probably in each
    chains: list[Statistics]
    labels: IntArray  # (n_rows,) of the latest call
    seats: IntArray  # (n_chains, n_rows) of the latest call; -1 for a row of weight 0
    log_evidence: float = 0.0
    outgrown: bool = False  # whether columns or ranges have come that the coding was not made for
    links: list[Link] = field(default_factory=list)

    @cached_property
    def best(self) -> Components:
        return self.prior.components(self.clusters)

    @cached_property
    def best_and_new(self) -> Components:
        return self.predictive(self.clusters, links=[]).components

    @cached_property
    def pooled(self) -> LinkedMixture:
        """The posterior predictive: the mean of the best solution and of the chains."""
        return self.predictive(self.clusters, *self.chains, links=self.links)

    def predictive(self, *partitions: Statistics, links: list[Link]) -> LinkedMixture:
        """The mean of these partitions, and a new cluster."""
        stats = Statistics.followed_by(*partitions)
        weights = np.append(stats.sizes / len(partitions), self.prior.concentration)
        components = self.prior.components(stats.with_room(len(weights)), weights)
        return LinkedMixture(self.coding, components, links)

    def drawn(self, chain: int, rng: np.random.Generator) -> LinkedMixture:
        """The clusters of one chain, with all their parameters drawn from the posterior."""
        stats = self.chains[chain]
        prior = self.prior.for_gaps(MANY_GAPS).with_drawn_scale(stats, rng)
        return LinkedMixture(self.coding, draw_components(prior, stats, 0, rng), self.links, rng)

    def chunks(self, n_rows: int, numbers_a_row: int) -> list[slice]:
        """Slices of rows for which that many numbers, and the cells, take little memory."""
        n_columns = len(self.coding.columns) + len(self.coding.number_slots)
        n_factors = 0 if self.coding.basis is None else self.coding.n_correlated
        step = 1 + NUMBERS_A_CHUNK // (1 + numbers_a_row + CODING_COPIES * n_columns + n_factors**2)
        step = max(step, FEWEST_ROWS)
        return [slice(start, start + step) for start in range(0, n_rows, step)]

    def times(self, factor: float) -> "CorrelatedMixture":
        """With all the rows so far weighed anew, and without the clusters that have faded away."""
        if factor == 1:
            return self

        def lasting(sizes: FloatArray) -> IntArray:
            least = min(
                FORGOTTEN * min(1.0, sizes.mean()) / max(factor, np.finfo(float).tiny), sizes.max()
            )
            return np.flatnonzero(sizes >= least)

        kept = lasting(self.members)
        chains = [chain.take(lasting(chain.sizes)).times(factor) for chain in self.chains]
        clusters, members = self.clusters.take(kept).times(factor), factor * self.members[kept]
        links = [link._replace(counts=factor * link.counts) for link in self.links]
        return replace(self, clusters=clusters, members=members, chains=chains, links=links)

    def take(self, kept: IntArray) -> "CorrelatedMixture":
        """With these clusters, in this order."""
        places = np.zeros(len(self.members), np.intp)
        places[kept] = np.arange(len(kept))
        clusters, members = self.clusters.take(kept), self.members[kept]
        return replace(self, clusters=clusters, members=members, labels=places[self.labels])

    def cells(self, batch: Batch) -> Cells:
        chunks = self.chunks(len(batch), 0)
        parts = [self.coding.cells(batch.rows.take(c), batch.weights[c]) for c in chunks]
        return Cells._make(map(np.concatenate, zip(*parts, strict=True)))

    def log_jacobian(self, rows: Rows) -> FloatArray:
        chunks = self.chunks(len(rows.codes), 0)
        return np.concatenate([self.coding.log_jacobian(rows.take(c)) for c in chunks])

"""Find the most probable clusters: cut the rows into too many, then merge them pair by pair.

After each merge a few steps of EM move the rows. Every solution on the way is scored by the
Cheeseman-Stutz approximation to log p(rows), which sums over the rows' uncertain seats, so classes
that overlap are not punished for it. With S the expected statistics and t the parameters,

    log p(rows) = log p(rows | t) + log p(S) - log p(S | t).

The log odds of the best links are added, so that no cluster is spent on what a link explains.
Earlier rows of a stream take part through their statistics, and stay in their clusters.
"""

from dataclasses import dataclass, replace

import numpy as np

from sklearn_rational._progress import Progress
from sklearn_rational._typing import FloatArray, IntArray
from sklearn_rational.categorization.inference.conditioning import Cells
from sklearn_rational.categorization.inference.correlated import (
    CorrelatedPrior,
    Statistics,
    complete,
    n_numbers,
    tally,
    weigh,
)
from sklearn_rational.categorization.learning.clustering.cutting import cut
from sklearn_rational.categorization.learning.clustering.links import Pairs

FIRST_PIECES, MOST_PIECES = 16, 64
CROWDED = 0.75  # if this share of the pieces survives, there may be more clusters than pieces
FIRST_STEPS = (6, 3)  # of EM after a cut, and after each merge
QUICK_STEPS = (4, 2, 9)
SPLITTING_STEPS = (30, 10)
POLISHING_WORK, POLISHING_STEPS = 5 * 10**6, (8, 30)  # the steps are the least and the most
SPLITTING_WORK, MOST_SPLITS = 10**5, 4  # on so small a table, further splits are tried
TUNING_STEPS = (1, 4, 8, 16, 24)  # before which the prior is tuned
TOLERANCE = 0.1  # nats; EM has converged when a step gains less
SPLIT_GROWTH = 1.25  # of the clusters in such a split
PATIENCE, FEW = 2, 8  # merging goes on this far below the best count, and from a few to the end
DEEP_DROP = 0.02  # nats a cell, from which fewer clusters do not recover
MOST_MERGED = 0.25  # the share of the clusters that may go at once
N_PARTNERS = 2  # the most overlapping clusters with which each is tried
TEMPERING = 0.25  # the power of the shares under which distant clusters overlap too
SETTLED = 10  # earlier rows, from which a cluster is no longer merged with another such
LEAST_SIZE = 0.3  # of a cluster, in rows
K_MEANS_STEPS = 5


@dataclass(frozen=True)
class Solution:
    """Clusters of some rows and of the earlier ones."""

    prior: CorrelatedPrior
    own: Statistics  # of the rows
    origins: FloatArray  # (n_clusters, n_earlier_clusters) 1 for those that each one holds
    shares: FloatArray  # (n_rows, n_clusters)
    log_evidence: float = -np.inf

    def __len__(self) -> int:
        return len(self.origins)

    @property
    def seats(self) -> IntArray:
        return self.shares.argmax(axis=1)

    def mixed(self, weights: FloatArray) -> "Solution":
        own, shares = self.own.mixed(weights), self.shares @ weights.T
        return Solution(self.prior, own, weights @ self.origins, shares)


@dataclass(frozen=True)
class Search:
    """The rows to be clustered, and what constrains their clusters."""

    cells: Cells
    filled: Cells  # with a first guess in each gap
    points: FloatArray  # the rows' principal components
    pairs: Pairs | None  # for the links, which only a model's first rows choose
    prior: CorrelatedPrior
    earlier: Statistics
    n_clusters: int | None
    progress: Progress

    def statistics(self, solution: Solution) -> Statistics:
        """Of all the rows."""
        if not len(self.earlier.sizes):
            return solution.own
        return solution.own.plus(self.earlier.mixed(solution.origins))

    @property
    def work(self) -> int:
        """Of one step of EM, for one cluster."""
        return len(self.cells.weights) * self.prior.work_a_row

    def quick(self, rng: np.random.Generator) -> Solution:
        """A rough solution, which is enough to tune the prior and to start the chains."""
        return self._grown(QUICK_STEPS, rng)

    def thorough(self, rng: np.random.Generator) -> Solution:
        """The most probable solution that was met."""
        n_polishing = int(np.clip(POLISHING_WORK // self.work, *POLISHING_STEPS))
        best = self._grown((*FIRST_STEPS, n_polishing), rng)
        # Early merges are judged under a prior that is still rough, so a few may be wrong.
        n_splits = 0 if len(self.earlier.sizes) else min(SPLITTING_WORK // self.work, MOST_SPLITS)
        for _ in range(n_splits):
            n_pieces, fewest = 1 + int(SPLIT_GROWTH * len(best)), max(1, len(best) - PATIENCE)
            best = self._round(best, n_pieces, (*SPLITTING_STEPS, n_polishing), fewest, rng)
        return best

    def _grown(self, n_steps: tuple[int, int, int], rng: np.random.Generator) -> Solution:
        """The best of rounds from ever more pieces, until most of the pieces are merged away."""
        most = min(MOST_PIECES, int(np.sqrt(self.cells.weights.sum())) + 1)
        n_pieces = max(min(FIRST_PIECES, most), 2 * (self.n_clusters or 0))
        best = self._round(None, n_pieces, n_steps, 1, rng)
        while (
            not self.n_clusters
            and CROWDED * n_pieces < len(np.unique(best.seats))
            and n_pieces < most
        ):
            n_pieces = min(2 * n_pieces, most)
            if best is (best := self._round(best, n_pieces, n_steps, 1, rng)):
                break
        return best

    def _round(
        self,
        known: Solution | None,
        n_pieces: int,
        n_steps: tuple[int, int, int],
        fewest: int,
        rng: np.random.Generator,
    ) -> Solution:
        """Cut the known clusters, merge down and polish the best solution on the way, if better."""
        n_columns = 1 + self.cells.values.shape[1] + self.cells.points.shape[1]
        n_cells = n_columns * self.cells.weights.sum()
        best = last = self.refined(self._cut(known, n_pieces, rng), n_steps[0])
        while len(last) > (self.n_clusters or fewest):
            drop = (best.log_evidence - last.log_evidence) / n_cells
            hopeless = len(last) <= len(best) - PATIENCE and (len(last) > FEW or drop > DEEP_DROP)
            if hopeless or (fewer := self.merged(last)) is None:
                break
            last = self.refined(fewer, n_steps[1])
            best = last if self.n_clusters or last.log_evidence > best.log_evidence else best
        best = self.refined(best, n_steps[2])
        return best if known is None or best.log_evidence > known.log_evidence else known

    def _cut(self, known: Solution | None, n_pieces: int, rng: np.random.Generator) -> Solution:
        """The rows in new clusters, beside the earlier ones."""
        cells, n_earlier, n_rows = self.cells, len(self.earlier.sizes), len(self.points)
        prior, seats = (
            (self.prior, np.zeros(n_rows, int)) if known is None else (known.prior, known.seats)
        )
        pieces = n_earlier + cut(self.points, cells.weights, seats, n_pieces, K_MEANS_STEPS, rng)
        filled, n = self.filled, int(pieces.max()) + 1
        if known is not None:
            filled = complete(cells, prior.components(self.statistics(known)), rng)[0]
        own = tally(
            filled._replace(values=cells.values),
            pieces,
            np.ones(n_rows),
            n,
            len(prior.discrete.shares),
        )
        prior = prior.improved(own) if known is None and not n_earlier else prior
        return Solution(prior, own, np.eye(n, n_earlier), np.empty((0, n)))

    def refined(self, solution: Solution, n_steps: int) -> Solution:
        """The solution after steps of EM, between which the prior is tuned."""
        prior, weights, fit = solution.prior, self.cells.weights, -np.inf
        distances = None
        for step in range(n_steps):
            before, stats, tunes = solution, self.statistics(solution), step in TUNING_STEPS
            if tunes and distances is not None:
                prior = self._tuned(prior, stats, distances)
            components = prior.components(stats)
            shares, logs, distances, _, own = weigh(self.cells, components, count=True)
            solution = Solution(prior, own, solution.origins, shares)
            alive = (own.sizes > LEAST_SIZE * min(1, weights.min())) | solution.origins.any(axis=1)
            if (self.n_clusters or 1) <= alive.sum() < len(alive):
                solution = solution.mixed(np.eye(len(alive))[alive])
            self.progress.advance(0)
            fit, gain = float(weights @ logs), weights @ logs - fit
            if abs(gain) < TOLERANCE and not tunes:
                break
        evidence = fit + prior.log_joint(stats) - prior.log_likelihood(before.own, stats)
        evidence += self.pairs.best(components)[1] if self.pairs else 0
        return replace(solution, log_evidence=float(evidence))

    def _tuned(
        self, prior: CorrelatedPrior, stats: Statistics, distances: FloatArray
    ) -> CorrelatedPrior:
        """The tails are judged by the rows themselves, so a few further rows leave them alone."""
        prior, weights = prior.improved(stats), self.cells.weights
        if weights.sum() < self.earlier.sizes.sum() or not distances.any():
            return prior
        n_seen = n_numbers(self.cells, prior.normal.n_scored)
        return replace(prior, normal=prior.normal.with_tails(distances, n_seen, weights))

    def merged(self, solution: Solution) -> Solution | None:
        """Merge the pair that loses least, and any others that gain. None if no pair is left."""
        n, stats = len(solution), self.statistics(solution)
        n_merges = min(max(1, int(MOST_MERGED * n)), n - (self.n_clusters or 1))
        if n_merges < 1 or not len(pairs := self._candidates(solution)):
            return None

        def bound(stats: Statistics, shares: FloatArray) -> FloatArray:
            entropy = -self.cells.weights @ (shares * np.log(shares + np.finfo(float).tiny))
            return solution.prior.log_evidence(stats) + entropy

        joins = np.eye(n)[pairs].sum(axis=1)
        gains = bound(stats.mixed(joins), solution.shares @ joins.T)
        gains -= joins @ bound(stats, solution.shares)
        groups, taken = np.arange(n), set[int]()
        for p in np.argsort(-gains, kind="stable"):
            if taken and (gains[p] < 0 or len(taken) == 2 * n_merges):
                break
            if taken.isdisjoint(pairs[p]):
                taken.update(pairs[p])
                groups[pairs[p, 1]] = pairs[p, 0]
        return solution.mixed((np.unique(groups)[:, None] == groups).astype(float))

    def _candidates(self, solution: Solution) -> IntArray:
        soft = solution.shares**TEMPERING
        overlap = (soft * self.cells.weights[:, None]).T @ soft
        norms = np.sqrt(overlap.diagonal()) + np.finfo(float).eps
        # How far two clusters overlap in the earlier rows is not known, so both stay.
        settled = solution.origins @ self.earlier.sizes >= SETTLED
        barred = np.outer(settled, settled) | np.eye(len(solution), dtype=bool)
        overlap = np.where(barred, -1, overlap / np.outer(norms, norms))
        chosen = np.zeros_like(barred)
        np.put_along_axis(chosen, np.argsort(-overlap, kind="stable")[:, :N_PARTNERS], True, 1)
        return np.argwhere(np.triu((chosen | chosen.T) & ~barred))

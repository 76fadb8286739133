"""Find the most probable clusters: cut the rows into too many, then merge them pair by pair.

After each merge a few steps of EM move the rows. Every solution on the way is scored by the
Cheeseman-Stutz approximation to log p(rows), which sums over the rows' uncertain seats, so classes
that overlap are not punished for it. With S the expected statistics and t the parameters,

    log p(rows) = log p(rows | t) + log p(S) - log p(S | t).

Earlier rows of a stream take part through their statistics, and stay in their clusters.
"""

from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse

from sklearn_rational._progress import Progress
from sklearn_rational._typing import FloatArray, IntArray
from sklearn_rational.categorization.inference.conditioning import Cells
from sklearn_rational.categorization.inference.correlated import (
    CorrelatedPrior,
    Statistics,
    n_numbers,
    tally,
    weigh,
)
from sklearn_rational.categorization.rows import MISSING

FIRST_PIECES, MOST_PIECES = 16, 64
CROWDED = 0.75  # if this share of the pieces survives, there may be more clusters than pieces
FIRST_STEPS, STEPS_A_MERGE = 6, 3  # of EM
POLISHING_WORK, POLISHING_STEPS = 10**7, (8, 30)  # the steps are the least and the most
SPLITTING_WORK, MOST_SPLITS = 10**5, 2  # on so small a table, further splits are tried
TUNING_STEPS = (1, 4, 8, 16, 24)  # before which the prior is tuned
TOLERANCE = 0.1  # nats; EM has converged when a step gains less
LEAST_GAIN = 1.0  # nats, of a cut after which another is tried
PATIENCE, FEW = 2, 8  # merging goes on this far below the best count, and from a few to the end
N_PARTNERS = 2  # the most overlapping clusters with which each is tried
TEMPERING = 0.25  # the power of the shares under which distant clusters overlap too
SETTLED = 10  # earlier rows, from which a cluster is no longer merged with another such
LEAST_SIZE = 0.3  # of a cluster, in rows
N_AXES, N_POWERS, N_LLOYD_STEPS = 12, 4, 6  # of the rough cut
GAP_VARIANCE = 0.5  # of a standardised number, before anything is known about it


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

    def mixed(self, weights: FloatArray) -> "Solution":
        own, shares = self.own.mixed(weights), self.shares @ weights.T
        return Solution(self.prior, own, weights @ self.origins, shares)


@dataclass(frozen=True)
class Search:
    """The rows to be clustered, and what constrains their clusters."""

    cells: Cells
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
    def _work(self) -> int:
        """Of one step of EM, for one cluster."""
        return len(self.cells.weights) * self.prior.work_a_row

    def run(self, rng: np.random.Generator) -> list[Solution]:
        """The solutions that were met, the most probable first."""
        points, weights = _principal_components(self.cells, self.prior, rng), self.cells.weights
        found: list[Solution] = []

        def gain_of_cutting(n_pieces: int, n_steps: int, fewest: int) -> float:
            seats = found[0].shares.argmax(axis=1) if found else np.zeros(len(weights), np.intp)
            start = self._started(_cut(points, weights, seats, n_pieces, rng), found)
            best, *others = self._descend(self.refined(start, n_steps), max(STEPS_A_MERGE, n_steps // 3), fewest)
            gain = best.log_evidence - found[0].log_evidence if found else np.inf
            found[:] = [best, *others, *found] if gain > 0 else [*found, best, *others]
            return gain

        def n_found() -> int:
            return len(np.unique(found[0].shares.argmax(axis=1)))

        most = min(MOST_PIECES, int(np.sqrt(weights.sum())) + 1)
        n_pieces = max(min(FIRST_PIECES, most), 2 * (self.n_clusters or 0))
        while (
            gain_of_cutting(n_pieces, FIRST_STEPS, 1) > LEAST_GAIN
            and not self.n_clusters
            and CROWDED * n_pieces < n_found()
            and n_pieces < most
        ):
            n_pieces = min(2 * n_pieces, most)
        # Early merges are judged under a prior that is still rough, so a few may be wrong.
        n_splits = 0 if len(self.earlier.sizes) else min(SPLITTING_WORK // self._work, MOST_SPLITS)
        for _ in range(n_splits):
            n = len(found[0])
            gain_of_cutting(n + 1 + n // 4, POLISHING_STEPS[1], max(1, n - PATIENCE))
        return [found[0], *sorted(found[1:], key=lambda s: -s.log_evidence)]

    def _started(self, pieces: IntArray, found: list[Solution]) -> Solution:
        cells, n_earlier = self.cells, len(self.earlier.sizes)
        prior = found[0].prior if found else self.prior
        gaps, n = np.isnan(cells.points), n_earlier + int(pieces.max()) + 1
        filled = cells._replace(
            points=np.where(gaps, 0, cells.points), noise=np.where(gaps, GAP_VARIANCE, cells.noise)
        )
        own = tally(filled, n_earlier + pieces, np.ones(len(pieces)), n, len(prior.discrete.shares))
        prior = prior if found or n_earlier else prior.improved(own)
        return Solution(prior, own, np.eye(n, n_earlier), np.empty((0, n)))

    def _descend(self, start: Solution, n_steps: int, fewest: int) -> list[Solution]:
        """Merge down from ``start``. The best solution on the way is polished, and comes first."""
        path, best = [start], start
        while len(last := path[-1]) > (self.n_clusters or fewest):
            hopeless = not self.n_clusters and FEW < len(last) <= len(best) - PATIENCE
            if hopeless or (fewer := self.merged(last)) is None:
                break
            path.append(self.refined(fewer, n_steps))
            if self.n_clusters or path[-1].log_evidence > best.log_evidence:
                best = path[-1]
        n_steps = int(np.clip(POLISHING_WORK // self._work, *POLISHING_STEPS))
        others = [] if self.n_clusters else [s for s in path if s is not best]
        return [self.refined(best, n_steps), *others]

    def refined(self, solution: Solution, n_steps: int) -> Solution:
        """The solution after steps of EM, between which the prior is tuned."""
        prior, weights, fit = solution.prior, self.cells.weights, -np.inf
        distances = None
        for step in range(n_steps):
            before, stats, tunes = solution, self.statistics(solution), step in TUNING_STEPS
            if tunes and distances is not None:
                prior = self._tuned(prior, stats, distances)
            shares, logs, distances, _, own = weigh(self.cells, prior.components(stats), count=True)
            solution = Solution(prior, own, solution.origins, shares)
            alive = (own.sizes > LEAST_SIZE * min(1, weights.min())) | solution.origins.any(axis=1)
            if (self.n_clusters or 1) <= alive.sum() < len(alive):
                solution = solution.mixed(np.eye(len(alive))[alive])
            self.progress.advance(0)
            fit, gain = weights @ logs, weights @ logs - fit
            if abs(gain) < TOLERANCE and not tunes:
                break
        evidence = fit + prior.log_joint(stats) - prior.log_likelihood(before.own, stats)
        return replace(solution, log_evidence=float(evidence))

    def _tuned(self, prior: CorrelatedPrior, stats: Statistics, distances: FloatArray) -> CorrelatedPrior:
        """The tails are judged by the rows themselves, so a few further rows leave them alone."""
        prior, weights = prior.improved(stats), self.cells.weights
        if weights.sum() < self.earlier.sizes.sum() or not distances.any():
            return prior
        n_seen = n_numbers(self.cells, prior.normal.n_scored)
        return replace(prior, normal=prior.normal.with_tails(distances, n_seen, weights))

    def merged(self, solution: Solution) -> Solution | None:
        """Merge the pair that loses least, and any others that gain. None if no pair is left."""
        n, stats = len(solution), self.statistics(solution)
        n_merges = min(max(1, n // 4), n - (self.n_clusters or 1))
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


def _principal_components(
    cells: Cells, prior: CorrelatedPrior, rng: np.random.Generator
) -> FloatArray:
    """They show a signal that is spread too thinly over the columns for EM to find from chance."""
    n_values, shares = len(prior.discrete.shares), cells.weights / cells.weights.sum()
    names = cells.values[:, prior.normal.n_scored :]
    observed = names != MISSING
    values, ends = names[observed], np.append(0, observed.sum(axis=1).cumsum())
    # Halfway to the chi-squared distance, in which rare values would rule.
    scales = prior.discrete.shares[values] ** -0.25
    indicators = sparse.csr_array((scales, values, ends), (len(shares), n_values))
    points, scores = np.nan_to_num(cells.points), rng.normal(size=(len(shares), N_AXES))
    for _ in range(N_POWERS):
        scores = shares[:, None] * (scores - shares @ scores)
        loadings = np.vstack([indicators.T @ scores, points.T @ scores])
        axes, lengths, _ = np.linalg.svd(loadings, full_matrices=False)
        axes *= lengths > np.finfo(np.float32).eps * lengths.max(initial=0)
        scores = indicators @ axes[:n_values] + points @ axes[n_values:]
    return scores - shares @ scores


def _cut(
    points: FloatArray, weights: FloatArray, seats: IntArray, n: int, rng: np.random.Generator
) -> IntArray:
    """Cut the clusters into up to ``n`` pieces in all by k-means, seeded far apart."""
    _, seeds, seats = np.unique(seats, return_index=True, return_inverse=True)
    distances = np.linalg.norm(points - points[seeds[seats]], axis=1)
    while len(seeds) < n and (mass := np.cumsum(weights * distances))[-1] > 0:
        seeds = np.append(seeds, new := mass.searchsorted(rng.random() * mass[-1]))
        nearer = np.minimum(distances, np.linalg.norm(points - points[new], axis=1))
        distances = np.where(seats == seats[new], nearer, distances)
    centres, barred = points[seeds], np.where(seats[:, None] == seats[seeds], 0, np.inf)
    for _ in range(N_LLOYD_STEPS):
        pieces = (barred + (centres**2).sum(axis=1) - 2 * points @ centres.T).argmin(axis=1)
        members = np.eye(len(seeds))[pieces] * weights[:, None]
        centres = members.T @ points / (members.sum(axis=0)[:, None] + np.finfo(float).tiny)
    return np.unique(pieces, return_inverse=True)[1]

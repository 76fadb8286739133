"""What "auto" means for a model without a label: the correlated mixture, as it is fitted and grows.

The search finds the most probable clusters and tunes the prior. Gibbs chains then start from the
best solutions that it met, and each ends as one draw from the posterior. The model keeps only their
statistics. Further rows, of a long table or of a stream, are added to those chunk by chunk, and the
search looks again at the rows that fit no cluster.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from sklearn_rational._progress import Progress, run_tasks
from sklearn_rational._running import require_memory
from sklearn_rational._storage import record
from sklearn_rational._typing import FloatArray, IntArray
from sklearn_rational.categorization.inference import blocked_gibbs
from sklearn_rational.categorization.inference.conditioning import Cells, Components
from sklearn_rational.categorization.inference.correlated import (
    CorrelatedPrior,
    Statistics,
    weigh,
)
from sklearn_rational.categorization.inference.simd import padded
from sklearn_rational.categorization.learning.agglomeration import MOST_PIECES, Search
from sklearn_rational.categorization.learning.coding import Coding
from sklearn_rational.categorization.learning.mixture_prior import first_prior, widened
from sklearn_rational.categorization.learning.pooling import pooled
from sklearn_rational.categorization.rows import MISSING
from sklearn_rational.categorization.settings import Settings
from sklearn_rational.categorization.tables.batch import Batch
from sklearn_rational.categorization.tables.encoder import Encoder

N_CHAINS = 8
SWEEP_WORK, N_SWEEPS = 10**6, (1, 5)
FINER = 1
CODING_CELLS, CODING_ROWS = 2**21, (400, 20_000)  # the rows are the least and the most
SEARCH_WORK, SEARCH_ROWS = 2 * 10**7, (1000, 10_000)  # work is rows times numbers in a cluster
NUMBERS_A_CHUNK = 2**21
NOTABLE = 0.05  # of the weight so far: a call that brings as much is searched as a whole
FORGOTTEN = 0.05  # the share of a row's weight to which a cluster fades before it is dropped
WORKING_COPIES = 24  # of the statistics of the most clusters that are searched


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

    @cached_property
    def best(self) -> Components:
        return self.prior.components(self.clusters)

    @cached_property
    def best_and_new(self) -> Components:
        return self.with_new_cluster(self.clusters)

    @cached_property
    def pooled(self) -> Components:
        """The posterior predictive: the mean of the best solution and of the chains."""
        return self.with_new_cluster(self.clusters.followed_by(*self.chains), 1 + len(self.chains))

    def with_new_cluster(self, stats: Statistics, n_partitions: int = 1) -> Components:
        weights = np.append(stats.sizes / n_partitions, self.prior.concentration)
        return self.prior.components(stats.with_room(len(weights)), weights)

    def chunks(self, n_rows: int, numbers_a_row: int) -> list[slice]:
        """Slices of rows for which that many numbers, and the cells, take little memory."""
        n_columns = len(self.coding.columns) + len(self.coding.number_slots)
        n_factors = 0 if self.coding.basis is None else self.coding.n_correlated
        step = 1 + NUMBERS_A_CHUNK // (numbers_a_row + 4 * n_columns + n_factors**2)
        return [slice(start, start + step) for start in range(0, n_rows, step)]

    def times(self, factor: float) -> "CorrelatedMixture":
        """With all the rows so far weighed anew, and without the clusters that have faded away."""
        if factor == 1:
            return self

        def lasting(sizes: FloatArray) -> IntArray:
            least = min(FORGOTTEN * min(1.0, sizes.mean()) / max(factor, 1e-300), sizes.max())
            return np.flatnonzero(sizes >= least)

        kept = lasting(self.members)
        chains = [chain.take(lasting(chain.sizes)).times(factor) for chain in self.chains]
        clusters, members = self.clusters.take(kept).times(factor), factor * self.members[kept]
        return replace(self, clusters=clusters, members=members, chains=chains)


@dataclass(frozen=True)
class Learner:
    """One call of ``fit`` or ``partial_fit``."""

    encoder: Encoder
    settings: Settings
    n_clusters: int | None
    seed: list[int]
    n_jobs: int | None
    verbose: int

    def start(self, batch: Batch) -> CorrelatedMixture:
        """The model of these rows alone, with the largest cluster first."""
        distinct, index = pooled(batch, self.seed[0])
        n_sampled = np.clip(CODING_CELLS // len(self.encoder.features), *CODING_ROWS)
        sample, straight = distinct.take(slice(n_sampled)), bool(self.settings.numeric_prior)
        require_memory(8 * 8 * len(sample) * len(self.encoder.features), "So many columns of X")
        coding = Coding.of(
            self.encoder, sample.rows, sample.weights, self.seed[0], straight=straight
        )
        coding, prior = first_prior(coding, self.encoder, self.settings)
        n_chains, n_numbers = self.settings.n_particles or N_CHAINS, _n_numbers(prior)
        require_memory(8 * WORKING_COPIES * MOST_PIECES * n_numbers, "So many values in X")
        require_memory(n_chains * (8 * n_numbers + 4 * len(batch)), f"n_particles={n_chains:,}")
        nobody = np.empty(0, np.intp)
        model = CorrelatedMixture(
            coding, prior, prior.no_rows, np.empty(0), [prior.no_rows] * n_chains, nobody, nobody
        )
        model = self._labelled(self._with_rows(model, distinct, index), batch)
        # Equal sizes go by what the clusters hold, which no seed and no order of rows can change.
        counts, sums = model.clusters.counts, model.clusters.products[:, -1]
        contents = counts @ np.arange(counts.shape[1]) + sums.sum(axis=1)
        return _taken(model, np.lexsort([contents, -model.members.round(6)]))

    def extend(self, model: CorrelatedMixture, batch: Batch) -> CorrelatedMixture:
        """The model of these rows too. Its clusters keep their order."""
        if not batch.weights.any():
            seats = np.full((len(model.chains), len(batch)), -1, np.int8)
            return self._labelled(replace(model, seats=seats), batch)
        distinct, index = pooled(batch, self.seed[0])
        before, sample = model.coding, distinct.take(slice(CODING_ROWS[1]))
        coding, sources = before.widened(self.encoder, sample.rows, sample.weights)
        if sources is not None:
            stats = [model.clusters, *model.chains]
            prior, stats = widened(model.prior, stats, coding, sources, self.encoder, self.settings)
            model = replace(model, prior=prior, clusters=stats[0], chains=stats[1:])
        model = replace(model, coding=coding, outgrown=model.outgrown or coding.outgrows(before))
        return self._labelled(self._with_rows(model, distinct, index), batch)

    def _with_rows(
        self, model: CorrelatedMixture, rows: Batch, index: IntArray
    ) -> CorrelatedMixture:
        """Add distinct rows in chunks, of which none is larger than all that came before it."""
        n_searched = int(np.clip(SEARCH_WORK // model.prior.work_a_row, *SEARCH_ROWS))
        longest = max(model.chunks(1, 2 * MOST_PIECES)[0].stop, CODING_ROWS[0])
        seats, start = np.full((len(model.chains), len(rows) + 1), -1, np.int16), 0
        total = len(rows) * (1 + len(model.chains))
        with Progress(self.verbose, "Seating rows", total) as progress:
            while start < len(rows):
                chunk = slice(start, min(start + (min(start, longest) or n_searched), len(rows)))
                part, rng = rows.take(chunk), np.random.default_rng([*self.seed, start])
                cells = _cells(model, part)
                whole = not start and part.weights.sum() >= NOTABLE * model.members.sum()
                model, born = self._seated(model, cells, whole, n_searched, rng, progress)
                progress.advance(len(part))
                tasks = [
                    (cells, model.prior, chain, born[c % len(born)], chain_rng, progress)
                    for c, (chain, chain_rng) in enumerate(
                        zip(model.chains, rng.spawn(len(model.chains)), strict=True)
                    )
                ]
                chains, seats[:, chunk] = zip(
                    *run_tasks(self._chain, tasks, self.n_jobs), strict=True
                )
                jacobian = part.weights @ _log_jacobian(model, part)
                model = replace(model, chains=[*chains], log_evidence=model.log_evidence + jacobian)
                start = chunk.stop
        return replace(model, seats=seats[:, index])

    def _seated(
        self,
        model: CorrelatedMixture,
        cells: Cells,
        whole: bool,
        n_searched: int,
        rng: np.random.Generator,
        progress: Progress,
    ) -> tuple[CorrelatedMixture, list[Statistics]]:
        """Add the rows to the best solution. Also return the new clusters of each good solution."""
        prior, clusters, log_evidence = model.prior, model.clusters, model.log_evidence
        if not whole:
            n, is_full = len(clusters.sizes), len(clusters.sizes) == self.n_clusters
            components = model.best if is_full else model.best_and_new
            shares, logs, _, _, added = weigh(cells, components, count=True)
            novel = np.flatnonzero(shares[:, n:].sum(axis=1) > 1 / 2)[:n_searched]
            log_evidence += cells.weights @ logs - cells.weights[novel] @ logs[novel]
            if len((cells := cells.take(novel)).weights):
                added = added.plus(weigh(cells, components, count=True).stats.times(-1))
            clusters = clusters.plus(added.take(slice(n)))
        if not len(cells.weights):
            return replace(model, clusters=clusters, log_evidence=log_evidence), [prior.no_rows]
        seen = clusters.counts.sum(axis=0)
        weights = cells.weights.repeat(cells.values.shape[1])
        seen += np.bincount(cells.values.ravel() - MISSING, weights, 1 + len(seen))[1:]
        prior = replace(prior, discrete=prior.discrete.centred(seen))
        search = Search(cells, prior, clusters, self.n_clusters, progress)
        best, *others = search.run(rng)
        log_evidence += best.log_evidence - best.prior.log_joint(clusters)
        if FINER == 1:
            others = [s for s in others if len(s) >= len(best)]
        if FINER == 2:
            others = others[::max(1, len(others) // 7)]
        born = [s.own.take(~s.origins.any(axis=1)) for s in (best, *others)]
        clusters, members = search.statistics(best), best.origins @ model.members
        model = replace(model, prior=best.prior, clusters=clusters, members=members)
        return replace(model, log_evidence=log_evidence), born

    def _chain(
        self,
        cells: Cells,
        prior: CorrelatedPrior,
        earlier: Statistics,
        born: Statistics,
        rng: np.random.Generator,
        progress: Progress,
    ) -> tuple[Statistics, IntArray]:
        """Rows that only join known clusters are seated once; those with new ones are swept."""
        n_sweeps = self.settings.n_sweeps
        if n_sweeps is None:
            n_sweeps = np.clip(SWEEP_WORK // (len(cells.weights) * prior.work_a_row), *N_SWEEPS)
        n_sticks = 0 if self.n_clusters else blocked_gibbs.N_STICKS
        (cells, firsts), stats = blocked_gibbs.copies(cells), earlier.followed_by(born)
        for _ in range(1 + n_sweeps * (len(born.sizes) > 0)):
            stats, seats = blocked_gibbs.sweep(cells, prior, earlier, stats, n_sticks, rng)
            progress.advance(0)
        progress.advance(len(firsts))
        return stats, seats[firsts]

    def _labelled(self, model: CorrelatedMixture, batch: Batch) -> CorrelatedMixture:
        """With each row's most probable cluster, and without the clusters that no row prefers."""
        labels = np.empty(len(batch), np.intp)
        for chunk in model.chunks(len(batch), padded(len(model.members))):
            labels[chunk] = weigh(_cells(model, batch.take(chunk)), model.best).shares.argmax(
                axis=1
            )
        members = model.members + np.bincount(labels, batch.weights, len(model.members))
        if self.n_clusters or members.all():
            return replace(model, labels=labels, members=members)
        return self._labelled(_taken(replace(model, labels=labels), np.flatnonzero(members)), batch)


def _taken(model: CorrelatedMixture, kept: IntArray) -> CorrelatedMixture:
    """With these clusters, in this order."""
    places = np.zeros(len(model.members), np.intp)
    places[kept] = np.arange(len(kept))
    clusters, members = model.clusters.take(kept), model.members[kept]
    return replace(model, clusters=clusters, members=members, labels=places[model.labels])


def _cells(model: CorrelatedMixture, batch: Batch) -> Cells:
    if len(chunks := model.chunks(len(batch), 0)) == 1:
        return model.coding.cells(batch.rows, batch.weights)
    parts = (model.coding.cells(batch.rows.take(c), batch.weights[c]) for c in chunks)
    return Cells(*map(np.concatenate, zip(*parts, strict=True)))


def _log_jacobian(model: CorrelatedMixture, batch: Batch) -> FloatArray:
    chunks = model.chunks(len(batch), 0)
    return np.concatenate([model.coding.log_jacobian(batch.rows.take(c)) for c in chunks])


def _n_numbers(prior: CorrelatedPrior) -> int:
    return len(prior.discrete.shares) + (1 + len(prior.normal.scale)) ** 2

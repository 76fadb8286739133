"""Fit the correlated mixture, and let it grow.

The search finds the most probable clusters and tunes the prior. Each Gibbs chain starts from its
own, finer cut of them, and ends as one draw of the partition. The model keeps only statistics.
Further rows, of a long table or of a stream, are added to those chunk by chunk, and the search
looks again at the rows that fit no cluster.

Work is counted as rows times ``CorrelatedPrior.work_a_row``.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from sklearn_rational._progress import Progress, run_tasks
from sklearn_rational._running import require_memory
from sklearn_rational._typing import IntArray
from sklearn_rational.categorization.inference import blocked_gibbs
from sklearn_rational.categorization.inference.conditioning import Cells
from sklearn_rational.categorization.inference.correlated import (
    CorrelatedPrior,
    Statistics,
    complete,
    tally,
    weigh,
)
from sklearn_rational.categorization.inference.simd import WIDTH, padded
from sklearn_rational.categorization.learning.clustering.coding import Coding
from sklearn_rational.categorization.learning.clustering.cutting import (
    cut,
    first_guess,
    principal_components,
)
from sklearn_rational.categorization.learning.clustering.links import Pairs, with_rows
from sklearn_rational.categorization.learning.clustering.model import CorrelatedMixture
from sklearn_rational.categorization.learning.clustering.prior import first_prior, widened
from sklearn_rational.categorization.learning.clustering.search import MOST_PIECES, Search, Solution
from sklearn_rational.categorization.learning.pooling import pooled
from sklearn_rational.categorization.rows import MISSING
from sklearn_rational.categorization.settings import Settings
from sklearn_rational.categorization.tables.batch import Batch
from sklearn_rational.categorization.tables.encoder import Encoder

N_CHAINS = 8
# In each pair, the budget sets a number between the least and the most.
CODING_CELLS, CODING_ROWS = 2**21, (400, 20_000)
SEARCH_WORK, SEARCH_ROWS = 2 * 10**7, (1000, 10_000)
SWEEP_WORK, N_SWEEPS = 2 * 10**6, (1, 4)
PIECES_WORK, FINER = 2 * 10**8, 2  # for the pieces of a chain's start, and how many a cluster
SPARE = 5  # the fewest places beyond the clusters, for pieces and sticks
EFFORT_ON_NAMES = 3  # times the pieces and the sweeps, as only links join names in a cluster
FEW_ROWS = 100  # that join a stream under the tuned prior, as a draw would cost more than they do
NOTABLE = 0.05  # of the weight so far: a call that brings as much is searched as a whole
CELL_COPIES, CLUSTER_COPIES = 6, 12  # that are in memory at once


@dataclass(frozen=True)
class Learner:
    """One call of ``fit`` or ``partial_fit``."""

    encoder: Encoder
    settings: Settings
    seed: list[int]
    n_jobs: int | None
    verbose: int
    thorough: bool  # whether the clusters themselves are wanted, and not only the density

    def start(self, batch: Batch) -> CorrelatedMixture:
        """The model of these rows alone, with the largest cluster first."""
        (distinct, index), n_features = pooled(batch, self.seed[0]), len(self.encoder.features)
        sample = distinct.take(slice(np.clip(CODING_CELLS // n_features, *CODING_ROWS)))
        require_memory(8 * CELL_COPIES * len(sample) * n_features, f"X's {n_features:,} columns")
        straight = bool(self.settings.numeric_prior)
        coding = Coding.of(self.encoder, sample.rows, sample.weights, self.seed[0], straight)
        coding, prior = first_prior(coding, self.encoder, self.settings)
        n_chains = self.settings.n_particles or N_CHAINS
        self._require_memory(prior, n_chains, len(batch))
        chains, nobody = [prior.no_rows] * n_chains, np.empty(0, np.intp)
        model = CorrelatedMixture(coding, prior, prior.no_rows, np.empty(0), chains, nobody, nobody)
        model = self._labelled(self._with_rows(model, distinct, index), batch)
        # Equal sizes go by what the clusters hold, which no seed and no order of rows can change.
        counts, sums = model.clusters.counts, model.clusters.products[:, -1]
        contents = counts @ np.arange(counts.shape[1]) + sums.sum(axis=1)
        shares = (model.members / model.members.sum()).astype(np.float32)
        return model.take(np.lexsort([contents, -shares]))

    def extend(self, model: CorrelatedMixture, batch: Batch) -> CorrelatedMixture:
        """The model of these rows too. Its clusters keep their order."""
        if not batch.weights.any():
            seats = np.full((len(model.chains), len(batch)), -1, np.int8)
            return self._labelled(replace(model, seats=seats), batch)
        distinct, index = (
            pooled(batch, self.seed[0]) if len(batch) > 1 else (batch, np.zeros(1, int))
        )
        before, sample = model.coding, distinct.take(slice(CODING_ROWS[1]))
        coding, sources = before.widened(self.encoder, sample.rows, sample.weights)
        if sources is not None:
            stats = [model.clusters, *model.chains]
            prior, stats = widened(model.prior, stats, coding, sources, self.encoder, self.settings)
            model = replace(model, prior=prior, clusters=stats[0], chains=stats[1:])
        self._require_memory(model.prior, len(model.chains), len(batch))
        model = replace(model, coding=coding, outgrown=model.outgrown or coding.outgrows(before))
        return self._labelled(self._with_rows(model, distinct, index), batch)

    def _require_memory(self, prior: CorrelatedPrior, n_chains: int, n_rows: int) -> None:
        n_values, n_clusters = len(prior.discrete.shares), self.settings.n_clusters or 0
        cluster = 8 * (n_values + (1 + len(prior.normal.scale)) ** 2)
        n_pieces = max(min(MOST_PIECES, n_rows), min(2 * n_clusters, n_rows))
        cause = f"{n_clusters=:,}" if 2 * n_clusters > MOST_PIECES else f"X's {n_values:,} values"
        require_memory(CLUSTER_COPIES * n_pieces * (cluster + 8 * n_pieces), cause)
        require_memory(n_chains * (WIDTH * cluster + 4 * n_rows), f"n_particles={n_chains:,}")

    def _with_rows(
        self, model: CorrelatedMixture, rows: Batch, index: IntArray
    ) -> CorrelatedMixture:
        """Add distinct rows in chunks, of which none is larger than all that came before it."""
        n_searched = int(np.clip(SEARCH_WORK // model.prior.work_a_row, *SEARCH_ROWS))
        n_searched = max(n_searched, self.settings.n_clusters or 0)
        longest = max(model.chunks(1, MOST_PIECES)[0].stop, CODING_ROWS[0])
        seats, start = np.full((len(model.chains), len(rows) + 1), -1, np.int16), 0
        with Progress(self.verbose, "Seating rows", len(rows) * len(model.chains)) as progress:
            while start < len(rows):
                chunk = slice(start, min(start + (min(start, longest) or n_searched), len(rows)))
                part, rng = rows.take(chunk), np.random.default_rng([*self.seed, start])
                cells = searched = model.cells(part)
                pairs = None if len(model.members) else Pairs.of(model.coding, cells)
                if start or part.weights.sum() < NOTABLE * model.members.sum():
                    model, searched = self._joined(model, cells, n_searched)
                born = [model.prior.no_rows] * len(model.chains)
                if len(searched.weights):
                    model, born = self._searched(model, searched, pairs, rng, progress)
                chains = zip(model.chains, born, rng.spawn(len(born)), strict=True)
                tasks = [(cells, model.prior, *chain, progress) for chain in chains]
                swept = run_tasks(self._swept, tasks, self.n_jobs)
                seats[:, chunk] = [drawn for _, drawn in swept]
                log_evidence = model.log_evidence + part.weights @ model.log_jacobian(part.rows)
                model = replace(
                    model, chains=[s for s, _ in swept], log_evidence=float(log_evidence)
                )
                if pairs:
                    model = replace(model, links=pairs.best(model.pooled.components)[0])
                start = chunk.stop
        links = with_rows(model.links, model.coding, rows)
        return replace(model, seats=seats[:, index], links=links)

    def _joined(
        self, model: CorrelatedMixture, cells: Cells, most_left: int
    ) -> tuple[CorrelatedMixture, Cells]:
        """Add the rows to the best solution, but for those that would rather start a cluster."""
        n = len(model.members)
        components = model.best if n == self.settings.n_clusters else model.best_and_new
        shares, logs, _, _, added = weigh(cells, components, count=True)
        novel = np.flatnonzero(shares[:, n:].sum(axis=1) > 1 / 2)[:most_left]
        left = cells.take(novel)
        if len(novel):
            logs[novel] = 0
            others = cells._replace(weights=cells.weights.copy())
            others.weights[novel] = 0
            added = weigh(others, components, count=True).stats
        clusters = model.clusters.plus(added.take(slice(n)))
        log_evidence = model.log_evidence + cells.weights @ logs
        return replace(model, clusters=clusters, log_evidence=float(log_evidence)), left

    def _searched(
        self,
        model: CorrelatedMixture,
        cells: Cells,
        pairs: Pairs | None,
        rng: np.random.Generator,
        progress: Progress,
    ) -> tuple[CorrelatedMixture, list[Statistics]]:
        """The model with the rows in its best solution, and new clusters for each chain."""
        earlier, (n_rows, n_columns) = model.clusters, cells.values.shape
        require_memory(8 * CELL_COPIES * n_rows * n_columns, f"X's {n_columns:,} discrete columns")
        names = cells._replace(points=cells.points[:, :0].copy(), noise=cells.noise[:, :0].copy())
        seen = tally(names, np.zeros(n_rows, np.intp), np.ones(n_rows), 1, earlier.counts.shape[1])
        discrete = model.prior.discrete.centred(seen.counts[0] + earlier.counts.sum(axis=0))
        prior = replace(model.prior, discrete=discrete)
        filled = first_guess(cells, prior, earlier, rng)
        points = principal_components(filled, prior, rng)
        search = Search(
            cells, filled, points, pairs, prior, earlier, self.settings.n_clusters, progress
        )
        is_thorough = self.thorough or _has_names(prior) or len(earlier.sizes)
        best = search.thorough(rng) if is_thorough else search.quick(rng)
        model = replace(
            model,
            prior=best.prior,
            clusters=search.statistics(best),
            members=best.origins @ model.members,
            log_evidence=model.log_evidence + best.log_evidence - best.prior.log_joint(earlier),
        )
        if len(earlier.sizes) or self.settings.n_clusters:
            return model, [best.own.take(~best.origins.any(axis=1))] * len(model.chains)
        return model, [*_chain_starts(search, best, len(model.chains), rng)]

    def _swept(
        self,
        cells: Cells,
        prior: CorrelatedPrior,
        earlier: Statistics,
        born: Statistics,
        rng: np.random.Generator,
        progress: Progress,
    ) -> tuple[Statistics, IntArray]:
        """One chain with the rows, and their seats. Only new clusters call for further sweeps."""
        (cells, firsts), stats = blocked_gibbs.copies(cells), earlier.followed_by(born)
        if (n_sweeps := self.settings.n_sweeps) is None:
            n_sweeps = np.clip(SWEEP_WORK // (len(cells.weights) * prior.work_a_row), *N_SWEEPS)
            n_sweeps *= EFFORT_ON_NAMES if _has_names(prior) else 1
        n_sticks = 0 if self.settings.n_clusters else blocked_gibbs.N_STICKS
        if is_drawn := len(firsts) > FEW_ROWS or not len(earlier.sizes):
            prior = prior.for_gaps((cells.values == MISSING).mean(axis=0))
        for _ in range(1 + n_sweeps * (len(born.sizes) > 0)):
            prior = prior.with_drawn_scale(stats, rng) if is_drawn else prior
            stats, seats = blocked_gibbs.sweep(cells, prior, earlier, stats, n_sticks, rng)
            progress.advance(0)
        progress.advance(len(firsts))
        return stats, seats[firsts]

    def _labelled(self, model: CorrelatedMixture, batch: Batch) -> CorrelatedMixture:
        """With each row's most probable cluster, and without the clusters that no row prefers."""
        labels = np.empty(len(batch), np.intp)
        for chunk in model.chunks(len(batch), padded(len(model.members))):
            labels[chunk] = weigh(model.cells(batch.take(chunk)), model.best).shares.argmax(axis=1)
        model = replace(model, labels=labels)
        members = model.members + np.bincount(labels, batch.weights, len(model.members))
        if self.settings.n_clusters or members.all():
            return replace(model, members=members)
        return self._labelled(model.take(np.flatnonzero(members)), batch)


def _has_names(prior: CorrelatedPrior) -> bool:
    return len(prior.discrete.betas) > prior.normal.n_scored


def _chain_starts(
    search: Search, best: Solution, n_chains: int, rng: np.random.Generator
) -> Iterator[Statistics]:
    """Finer cuts of the clusters, as sweeps empty needless ones far sooner than they find new ones.

    Gaps start as draws from one cluster for all rows. Where a column is mostly missing, the best
    solution's own guess is chance, and chains that all kept near it would seem too sure.
    """
    cells, n_values = search.cells, len(best.prior.discrete.shares)
    # The kernels weigh WIDTH clusters at a time, so a few more than that would double the work.
    n_pieces = min(FINER * len(best) + 1, padded(len(best) + SPARE) - blocked_gibbs.N_STICKS)
    if _has_names(best.prior):
        n_pieces = padded(EFFORT_ON_NAMES * (FINER * len(best) + 1)) - blocked_gibbs.N_STICKS
    n_pieces = min(n_pieces, MOST_PIECES, PIECES_WORK // search.work, np.sqrt(cells.weights.sum()))
    seats, drawn, us = best.seats, cells, np.ones(len(cells.weights))
    as_one, vague = tally(search.filled, 0 * seats, us, 1, n_values), search.prior
    for _ in range(n_chains):
        if search.filled is not cells:
            drawn = complete(cells, blocked_gibbs.draw_components(vague, as_one, 0, rng), rng)[0]
        pieces = cut(search.points, cells.weights, seats, int(n_pieces), 0, rng)
        yield tally(drawn, pieces, us, int(pieces.max()) + 1, n_values)

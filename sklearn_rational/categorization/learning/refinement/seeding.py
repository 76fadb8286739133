"""The first stage: a Dirichlet process sorts rows into clusters of one class each.

It gives the refinement one of two starts. A sketch is a few rows under a strong prior, so that the
coupling decides the number of clusters; the refinement's prior is then centred on no effect. Counts
are many rows under the prior that beta gives, and the refinement's prior is centred on their log
likelihoods. Counts do better where the rows really fall into clusters.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.special import digamma, xlogy

from sklearn_rational._progress import Progress
from sklearn_rational._typing import FloatArray, IntArray
from sklearn_rational.categorization.families.layout import Prior, make_prior
from sklearn_rational.categorization.inference.methods import Method
from sklearn_rational.categorization.inference.posterior import Posterior
from sklearn_rational.categorization.inference.seating import Seating
from sklearn_rational.categorization.learning.pooling import rank_in_class
from sklearn_rational.categorization.learning.refinement.terms import (
    CODE,
    FLAG,
    NUMBER,
    Basis,
    row_length,
    tally,
    terms_of,
)
from sklearn_rational.categorization.rows import Rows
from sklearn_rational.categorization.tables.batch import Batch

COUPLINGS = (0.001, 0.002, 0.005, 0.01, 0.02, 0.05, 0.1, 0.2, 0.3, 0.5)
SKETCH_ROWS, SKETCH_GROUPS, ROWS_A_CLASS = 256, 16, 8
SKETCH_STRENGTH = 24.0  # the sum of a feature's betas
COUNTED_ROWS, COUNTED_ENTRIES, COUNTED_GROUPS, COUNTED_SWEEPS = 2048, 2**17, 64, 5
SURPLUS = 3  # counted clusters that are kept, over those of a sketch
N_BINS = 3  # for a number
PURE = 1e-30  # the label's beta, so that classes do not share a cluster
MOST_CLUSTERS = 128
CLASSES_AT_ONCE = 64


class Start(NamedTuple):
    """The clusters that a replica starts from."""

    classes: IntArray  # (n_clusters,)
    seats: IntArray  # (n_rows,) each row's cluster, or -1
    centre: FloatArray | None = (
        None  # (n_terms, n_clusters) the table on which the prior is centred
    )


class Cells(NamedTuple):
    """Some rows with a code for each of some groups."""

    groups: IntArray  # (n_groups,)
    codes: IntArray  # (n_rows, n_groups) -1 for a gap
    by_term: list[IntArray]  # for each group, the code of each term after the gap's


def seated_rows(labels: IntArray, n_rows: int = SKETCH_ROWS) -> IntArray:
    """The first rows of each class. Small classes get more than their share."""
    roots = np.sqrt(np.bincount(labels))
    n_rows = max(n_rows, ROWS_A_CLASS * len(roots))
    return np.flatnonzero(rank_in_class(labels) < (n_rows * roots / roots.sum())[labels])


def expected_clusters(coupling: float, counts: IntArray) -> float:
    """The prior mean number of clusters, for classes with these numbers of rows."""
    alpha = (1 - coupling) / coupling / len(counts)
    if alpha > counts.sum() ** 2:  # the difference below would be all rounding
        return float(counts.sum())
    return float(alpha * (digamma(alpha + counts) - digamma(alpha)).sum())


def coupling_for(n_clusters: int, counts: IntArray) -> float:
    """The lowest of a ladder of couplings at which no more than this many clusters are expected."""
    most = min(n_clusters + 1, (len(counts) + counts.sum()) / 2)
    return next((c for c in COUPLINGS if expected_clusters(c, counts) < most), COUPLINGS[-1])


def label_evidence(starts: IntArray, counts: FloatArray) -> FloatArray:
    """For each group, the G statistic of its terms against the classes, less its mean by chance."""
    chance = np.outer(counts.sum(axis=1), counts[0] / counts[0].sum())
    excess = 2 * (xlogy(counts, counts) - xlogy(counts, chance)).sum(axis=1)
    return np.add.reduceat(excess - (counts.shape[1] - 1) * counts.any(axis=1), starts[:-1])


def _cells(basis: Basis, rows: Batch, labels: IntArray, most: int) -> Cells:
    """Codes for the groups that say most about the label. A feature counts once."""
    kinds, terms = basis.kinds[basis.kinds != FLAG], terms_of(basis, rows)
    widths, sizes = 1 + (kinds == NUMBER), np.diff(basis.starts) - 1
    is_second = np.diff(basis.features[: len(kinds)], prepend=-1) == 0
    groups = np.flatnonzero(~is_second | (sizes[: len(kinds)] > np.roll(sizes[: len(kinds)], 1)))
    if len(groups) > most:
        counts = tally(terms, labels, np.ones(len(labels)), (len(basis.values), labels.max() + 1))
        evidence = label_evidence(basis.starts, np.abs(counts))[groups]
        groups = groups[np.argsort(-evidence.round(6), kind="stable")[:most]]
    entries = terms.starts[:-1, None] + (np.cumsum(widths) - widths)[groups]
    places = terms.ids[entries] - (basis.starts[groups] + 1)
    places += terms.sizes[entries] < 1 / 2  # the nearer knot
    n_codes = np.where(kinds[groups] == CODE, sizes[groups], np.minimum(sizes[groups], N_BINS))
    by_term = [np.arange(size) * n // size for size, n in zip(sizes[groups], n_codes, strict=True)]
    return Cells(groups, places * n_codes // sizes[groups], by_term)


def _shares(cells: Cells) -> list[FloatArray]:
    """The share of each code in each group."""
    pairs = zip(cells.codes.T, cells.by_term, strict=True)
    counts = [np.bincount(codes + 1, minlength=own[-1] + 2)[1:] + 1 / 2 for codes, own in pairs]
    return [own / own.sum() for own in counts]


def _seats(prior: Prior, rows: Rows, method: Method) -> IntArray:
    """One pass by the method, then plain sweeps of its most probable partition."""
    empty, progress = Posterior.before_any_row(prior, method._replace(n_sweeps=0)), Progress()
    posterior = empty.extended(prior, rows, None, progress)
    seating = Seating.after(posterior.partitions.clusters(posterior.best), len(rows.codes))
    seating.seats[:] = posterior.seats[posterior.best]
    for sweep in range(1, 1 + method.n_sweeps):
        seating.sweep(prior, rows, method.seed, sweep * len(rows.codes), progress)
    return seating.seats


@dataclass(frozen=True)
class Seeder:
    """Makes starts from distinct rows in random order, whose classes are numbered from 0."""

    basis: Basis
    rows: Batch
    labels: IntArray
    coupling: float
    method: Method
    n_sweeps: int | None  # as the user gave it

    @cached_property
    def n_sketched(self) -> int:
        """The clusters of a sketch: no more than the coupling leads one to expect."""
        counts = np.bincount(self.labels[seated_rows(self.labels)])
        most = max(MOST_CLUSTERS, 2 * len(counts))
        return int(np.clip(expected_clusters(self.coupling, counts), len(counts), most))

    def _partition(
        self, codes: IntArray, labels: IntArray, betas: list[FloatArray], method: Method
    ) -> IntArray:
        """A number for each row that it shares with its cluster alone."""
        n_classes, seats = self.labels.max() + 1, np.zeros(len(labels), np.int64)
        # Classes share no cluster, so some at a time can be seated, with their part of the process.
        for first in range(0, labels.max() + 1, CLASSES_AT_ONCE):
            n = min(CLASSES_AT_ONCE, n_classes - first)
            block = (first <= labels) & (labels < first + n)
            n_values = np.array([n, *map(len, betas)])
            prior = make_prior(self.coupling, n_values, np.concatenate([np.full(n, PURE), *betas]))
            prior = prior._replace(concentration=prior.concentration * n / n_classes)
            own = np.column_stack([labels[block] - first, codes[block]]).astype(np.int32, order="C")
            seats[block] = _seats(prior, Rows(own, np.empty((len(own), 0))), method)
        return seats * n_classes + labels

    def _largest(self, rows: IntArray, seats: IntArray, n_kept: int) -> Start:
        """Keep the largest clusters, of each class in turn."""
        clusters, seats, sizes = np.unique(seats, return_inverse=True, return_counts=True)
        classes, by_size = clusters % (self.labels.max() + 1), np.argsort(-sizes, kind="stable")
        kept = by_size[np.argsort(rank_in_class(classes[by_size]), kind="stable")][:n_kept]
        places, all_seats = np.full(len(clusters), -1), np.full(len(self.labels), -1)
        places[kept] = np.arange(len(kept))
        all_seats[rows] = places[seats]
        return Start(classes[kept], all_seats)

    def sketch(self) -> Start:
        rows = seated_rows(self.labels)
        cells = _cells(self.basis, self.rows.take(rows), self.labels[rows], SKETCH_GROUPS)
        betas = [SKETCH_STRENGTH * shares for shares in _shares(cells)]
        seats = self._partition(cells.codes, self.labels[rows], betas, self.method)
        return self._largest(rows, seats, self.n_sketched)

    def counts(
        self, weights: FloatArray, betas: FloatArray, chain: int, *, hasty: bool = False
    ) -> Start:
        """The clusters of the rows that have weight, under a beta for each group.

        A ``hasty`` chain makes no sweep.
        """
        basis, n_classes = self.basis, self.labels.max() + 1
        n_rows = np.clip(
            COUNTED_ENTRIES / (1 + row_length(basis, self.rows)), SKETCH_ROWS, COUNTED_ROWS
        )
        rows = np.flatnonzero(weights)
        ranks = rank_in_class(self.labels[rows])
        share = n_rows / len(rows) * np.bincount(self.labels[rows])[self.labels[rows]]
        rows = rows[ranks < np.maximum(share, ROWS_A_CLASS)]
        cells = _cells(basis, self.rows.take(rows), self.labels[rows], COUNTED_GROUPS)
        shares = _shares(cells)
        priors = [betas[g] * len(own) * own for g, own in zip(cells.groups, shares, strict=True)]
        method = self.method._replace(seed=self.method.seed + chain)
        if self.n_sweeps is None and method.name == "gibbs":
            method = method._replace(n_sweeps=COUNTED_SWEEPS)
        method = method._replace(n_sweeps=0) if hasty else method
        seats = self._partition(cells.codes, self.labels[rows], priors, method)
        n_kept = min(SURPLUS * self.n_sketched, max(MOST_CLUSTERS, 2 * n_classes))
        classes, seats, _ = self._largest(rows, seats, n_kept)

        kept, n = seats[rows] >= 0, len(classes)
        own_seats, own_weights = seats[rows][kept], weights[rows][kept]
        sizes, centre = np.bincount(own_seats, own_weights), np.zeros((len(basis.values), n))
        scales = np.bincount(self.labels, weights)[classes] / np.bincount(classes, sizes)[classes]
        centre[0] = np.log(sizes * scales)
        for g, codes, by_term, prior, overall in zip(
            cells.groups, cells.codes[kept].T, cells.by_term, priors, shares, strict=True
        ):
            counts = np.bincount((codes + 1) * n + own_seats, own_weights, (len(prior) + 1) * n)
            counts = counts.reshape(-1, n)[1:] + prior[:, None]
            ratios = np.log(counts / counts.sum(axis=0) / overall[:, None])
            # A gap has a ratio of 1. The first value's part goes to the constant, as in any table.
            centre[basis.starts[g] + 1 : basis.starts[g + 1]] = ratios[by_term]
            centre[basis.starts[g] : basis.starts[g + 1]] -= ratios[0]
            centre[0] += ratios[0]
        return Start(classes, seats, centre)

"""The first stage: a Dirichlet process sorts some of the rows into clusters of one class each."""

import numpy as np
from scipy.special import digamma, xlogy

from sklearn_rational._progress import Progress
from sklearn_rational._typing import FloatArray, IntArray
from sklearn_rational.categorization.families.layout import make_prior
from sklearn_rational.categorization.inference.methods import Method
from sklearn_rational.categorization.inference.posterior import Posterior
from sklearn_rational.categorization.learning.refinement.folds import rank_in_class
from sklearn_rational.categorization.learning.refinement.terms import (
    FLAG,
    NUMBER,
    Basis,
    Terms,
    tally,
)
from sklearn_rational.categorization.rows import Rows

SEATED_ROWS, ROWS_A_CLASS = 256, 8
COUPLINGS = (0.001, 0.002, 0.005, 0.01, 0.02, 0.05, 0.1, 0.2, 0.3, 0.5)
SEATED_GROUPS = 16  # those that say most about the label
N_BINS = 3  # for a number
PURE = 1e-30  # the label's beta, so that classes do not share a cluster
STRENGTH = 24.0  # the sum of a feature's betas; enough that the coupling decides the count
MOST_CLUSTERS = 128
CLASSES_AT_ONCE = 64


def seated_rows(labels: IntArray) -> IntArray:
    """The first rows of each class. Small classes get more than their share."""
    roots = np.sqrt(np.bincount(labels))
    n_rows = max(SEATED_ROWS, ROWS_A_CLASS * len(roots))
    return np.flatnonzero(rank_in_class(labels) < (n_rows * roots / roots.sum())[labels])


def expected_clusters(coupling: float, counts: IntArray) -> float:
    """The prior mean number of clusters, for classes with these numbers of rows."""
    alpha = (1 - coupling) / coupling / len(counts)
    if alpha > counts.sum() ** 2:  # the difference below would be all rounding
        return float(counts.sum())
    return float(alpha * (digamma(alpha + counts) - digamma(alpha)).sum())


def n_kept(coupling: float, counts: IntArray) -> int:
    """How many of the largest clusters are kept: no more than the coupling leads one to expect."""
    most = max(MOST_CLUSTERS, 2 * len(counts))
    return int(np.clip(expected_clusters(coupling, counts), len(counts), most))


def coupling_for(n_clusters: int, counts: IntArray) -> float:
    """The lowest of a ladder of couplings at which no more than this many clusters are expected."""
    most = min(n_clusters + 1, (len(counts) + counts.sum()) / 2)
    return next((c for c in COUPLINGS if expected_clusters(c, counts) < most), COUPLINGS[-1])


def label_evidence(starts: IntArray, counts: FloatArray) -> FloatArray:
    """For each group, the G statistic of its terms against the classes, less its mean by chance."""
    chance = np.outer(counts.sum(axis=1), counts[0] / counts[0].sum())
    excess = 2 * (xlogy(counts, counts) - xlogy(counts, chance)).sum(axis=1)
    return np.add.reduceat(excess - (counts.shape[1] - 1) * counts.any(axis=1), starts[:-1])


def _discrete(basis: Basis, terms: Terms, labels: IntArray) -> IntArray:
    """The label, then a code for each of the groups that say most about it."""
    kinds = basis.kinds[basis.kinds != FLAG]
    widths = 1 + (kinds == NUMBER)
    groups = np.arange(len(kinds))
    if len(kinds) > SEATED_GROUPS:
        counts = tally(terms, labels, np.ones(len(labels)), (len(basis.values), labels.max() + 1))
        evidence = label_evidence(basis.starts, np.abs(counts))[groups]
        groups = np.argsort(-evidence.round(6), kind="stable")[:SEATED_GROUPS]
    entries = terms.starts[:-1, None] + (np.cumsum(widths) - widths)[groups]
    codes = terms.ids[entries] - (basis.starts[groups] + 1)
    n_intervals = np.maximum(np.diff(basis.starts)[groups] - 2, N_BINS)
    codes = np.where((kinds[groups] == NUMBER) & (codes > 0), codes * N_BINS // n_intervals, codes)
    return np.column_stack([labels, codes]).astype(np.int32, order="C")


def _betas(column: IntArray) -> FloatArray:
    counts = np.bincount(column + 1, minlength=2)[1:] + 0.5
    return STRENGTH * counts / counts.sum()


def _partition(codes: IntArray, concentration: float, method: Method) -> IntArray:
    """The seat of each row. Classes are numbered from 0 in the first column."""
    betas = [np.full(codes[:, 0].max() + 1, PURE), *map(_betas, codes.T[1:])]
    n_values = np.array([len(beta) for beta in betas])
    prior = make_prior(0.5, n_values, np.concatenate(betas))._replace(concentration=concentration)
    rows = Rows(codes, np.empty((len(codes), 0)))
    posterior = Posterior.before_any_row(prior, method).extended(prior, rows, None, Progress())
    return posterior.seats[posterior.best]


def seat(
    basis: Basis, terms: Terms, labels: IntArray, coupling: float, method: Method
) -> tuple[IntArray, IntArray]:
    """The cluster of each row, or -1 if it is too small to keep, and the class of each cluster."""
    codes, counts, seats = _discrete(basis, terms, labels), np.bincount(labels), labels * 0
    # Classes share no cluster, so some at a time can be seated, with their part of the process.
    for first in range(0, len(counts), CLASSES_AT_ONCE):
        n_classes = min(CLASSES_AT_ONCE, len(counts) - first)
        block = codes[rows := (first <= labels) & (labels < first + n_classes)]
        block[:, 0] -= first
        seats[rows] = _partition(block, (1 - coupling) / coupling * n_classes / len(counts), method)
    seats = seats.astype(np.int64) * len(counts) + labels
    clusters, seats, sizes = np.unique(seats, return_inverse=True, return_counts=True)
    classes = clusters % len(counts)

    by_size = np.argsort(-sizes, kind="stable")
    in_turn = by_size[np.argsort(rank_in_class(classes[by_size]), kind="stable")]
    kept = in_turn[: n_kept(coupling, counts)]
    places = np.full(len(clusters), -1)
    places[kept] = np.arange(len(kept))
    return places[seats], classes[kept]

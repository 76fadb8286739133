"""Which rows each replica is judged on, such that copies of a row cannot fool the judgement.

Rows with the same features are usually copies, as after oversampling. They stay in one fold, and
count no more than a typical row does. But where a table has few possible rows and many of each, as
in a census, they are separate observations, and are dealt to the folds one by one.
"""

import math
from typing import NamedTuple

import numpy as np

from sklearn_rational._typing import FloatArray, IntArray
from sklearn_rational.categorization.inference.simd import WIDTH
from sklearn_rational.categorization.learning.refinement.scoring import score
from sklearn_rational.categorization.learning.refinement.terms import Terms

N_FOLDS = 5
MOST_HELD_OUT = 2500  # rows in a fold; larger tables are cut into more folds
FEWEST_PATTERNS = 12  # with fewer, nothing is held out
CROWDED = 4  # rows for each pattern of features, from which they may be separate observations
TELLING_SHARE = 0.2  # of all possible patterns seen, or of the rows with a twin of another class


class Folds(NamedTuple):
    """The rows' weights in units of one observation, and the part of them that each fold holds."""

    weights: FloatArray  # (n_rows,)
    held_out: list[tuple[IntArray, FloatArray]]  # for each replica, rows and their weights


def rank_in_class(labels: IntArray) -> IntArray:
    """How many earlier rows have the same label."""
    ranks, counts = np.empty(len(labels), np.intp), np.bincount(labels)
    order = np.argsort(labels.astype(np.min_scalar_type(len(counts))), kind="stable")
    ranks[order] = np.arange(len(labels)) - np.repeat(np.cumsum(counts) - counts, counts)
    return ranks


def _first_twins(terms: Terms, n_terms: int, rng: np.random.Generator) -> IntArray:
    """For each row, the first with the same terms, by a random projection."""
    rows = np.arange(len(terms.starts) - 1)
    keys = np.empty((len(rows), WIDTH), np.float32)
    score(rng.standard_normal((n_terms, WIDTH), np.float32), terms, rows, keys)
    _, firsts, patterns = np.unique(keys.view(np.int64)[:, 0], True, True)
    return firsts[patterns]


def make_folds(
    terms: Terms,
    n_terms: int,
    labels: IntArray,
    weights: FloatArray,
    log_n_possible: float,
    n_replicas: int,
    rng: np.random.Generator,
) -> Folds:
    """Deal distinct rows, in random order, to stratified folds.

    ``log_n_possible`` is the log of the number of patterns that the features can form.
    """
    twins = _first_twins(terms, n_terms, rng)
    n_labels = np.bincount(twins)
    firsts = np.flatnonzero(n_labels)
    n_folds = max(N_FOLDS, n_replicas, len(labels) // MOST_HELD_OUT)
    saturated = math.log(len(firsts) / TELLING_SHARE) >= log_n_possible
    disputed = weights[n_labels[twins] > 1].sum() >= TELLING_SHARE * weights.sum()
    held_out = []
    if weights.sum() >= CROWDED * len(firsts) and (saturated or disputed):
        counts = np.ceil(np.minimum(weights, 2**40))
        left = counts.astype(np.int64)
        for fold in range(n_replicas):
            dealt = rng.binomial(left, 1 / (n_folds - fold))
            left, rows = left - dealt, np.flatnonzero(dealt)
            held_out.append((rows, (weights * dealt / counts)[rows]))
        return Folds(weights, held_out)

    weights = weights / max(1, np.median(weights))
    folds, own = np.full(len(labels), -1), labels[firsts]
    if len(firsts) >= FEWEST_PATTERNS:
        can_spare = np.bincount(own)[own] > 1
        folds[firsts] = np.where(can_spare, (rank_in_class(own) + own) % n_folds, -1)
    for fold in range(n_replicas):
        rows = np.flatnonzero(folds[twins] == fold)
        held_out.append((rows, weights[rows]))
    return Folds(weights, held_out)

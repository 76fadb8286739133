"""How much each row counts and which replica is judged on it, such that copies fool neither.

A class's mean weight says how much the class matters, not how well it is known. So it is divided
out before training, and returns as a factor on the prediction. Oversampling and ``class_weight``
then move the probabilities as Bayes' rule says, and nothing else.

Rows with the same features are usually copies. They stay in one fold, and a typical one counts
once. But where a table has few possible rows and many of each, as in a census, they are separate
observations, and are dealt to the folds one by one.
"""

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from sklearn_rational._running import require_memory
from sklearn_rational._typing import FloatArray, IntArray
from sklearn_rational.categorization.inference.simd import WIDTH
from sklearn_rational.categorization.learning.pooling import pooled, rank_in_class
from sklearn_rational.categorization.learning.refinement.scoring import score
from sklearn_rational.categorization.learning.refinement.terms import Terms
from sklearn_rational.categorization.tables.batch import Batch
from sklearn_rational.categorization.tables.encoder import LABEL, Encoder
from sklearn_rational.categorization.tables.features import NUMERIC, SPARSE

FEWEST_ROWS, MOST_ROWS, MOST_CELLS = 2**12, 2**17, 2**22  # that are trained on
BYTES_A_ROW = 64  # for all the rows, while some are chosen and when they are assigned
FEW_OF_A_CLASS = 64  # rows that are trained on, however rare their class
N_FOLDS = 5
MOST_HELD_OUT = 2500  # rows in a fold; larger tables are cut into more folds
FEWEST_PATTERNS = 12  # with fewer, nothing is held out
HEAVY = 8  # typical rows; so frequent a pattern will be met again, so it is never held out
FEW_PATTERNS = 64  # as in a designed experiment
REPEATED, CROWDED, THRONGED = 1.5, 2.5, 20  # rows for each pattern
SOME, MOST = 0.2, 0.5  # shares of the possible patterns, or of the rows


class Folds(NamedTuple):
    """The rows' weights in units of one observation, and the part of them that each fold holds."""

    weights: FloatArray  # (n_rows,)
    held_out: list[tuple[IntArray, FloatArray]]  # for each replica, rows and their weights


def weigh_classes(batch: Batch, n_classes: int) -> FloatArray:
    """The total weight of each class."""
    return np.bincount(batch.rows.codes[:, LABEL] + 1, batch.weights, n_classes + 1)[1:].astype(
        float
    )


def training_rows(batch: Batch, class_factors: FloatArray | None, seed: int) -> Batch:
    """The distinct labelled rows in random order, or as many as are worth the time and memory."""
    require_memory(
        BYTES_A_ROW * len(batch), f"Fitting {len(batch):,} rows at once (see partial_fit)"
    )
    labels = batch.rows.codes[:, LABEL] + 1
    weights, tiny = np.where(labels > 0, batch.weights, 0), np.finfo(float).tiny
    if class_factors is not None:  # so that whole weights are seen to be counts
        weights /= np.append(1, np.maximum(class_factors, tiny))[labels]
        weights = np.where(np.isclose(weights, weights.round(), 1e-12, 0), weights.round(), weights)
    if (weights != weights.round()).any():
        # These are no counts, so a class is worth its effective sample size (Kish 1965).
        weights /= np.maximum(np.bincount(labels, weights), tiny)[labels]
        weights /= np.maximum(np.bincount(labels, weights**2), tiny)[labels]
        weights = weights.round(9)
    n_cells = sum(part.shape[1] for part in batch.rows)
    most = np.clip(MOST_CELLS // n_cells, FEWEST_ROWS, MOST_ROWS)
    if np.count_nonzero(weights) > most:
        totals = np.bincount(labels, weights)
        rates = np.maximum(most / totals.sum(), FEW_OF_A_CLASS / np.maximum(totals, 1))
        chances = np.minimum(weights * rates[labels], 1)
        rows = np.flatnonzero(np.random.default_rng(seed).random(len(batch)) < chances)
        batch, weights = batch.take(rows), (weights * rates[labels])[rows] / chances[rows]
    return pooled(replace(batch, weights=weights), seed)[0]


def _first_twins(terms: Terms, n_terms: int, rng: np.random.Generator) -> IntArray:
    """For each row, the first with the same terms, by a random projection."""
    rows = np.arange(len(terms.starts) - 1)
    keys = np.empty((len(rows), WIDTH), np.float32)
    score(rng.standard_normal((n_terms, WIDTH), np.float32), terms, rows, keys)
    _, firsts, patterns = np.unique(keys.view(np.int64)[:, 0], True, True)
    return firsts[patterns]


def _are_observations(weights: FloatArray, twins: IntArray, encoder: Encoder) -> bool:
    """Whether identical rows come about by chance, rather than by copying or weighting."""
    n_labels, n_values = np.bincount(twins), np.maximum(encoder.n_values[LABEL + 1 :], 1)
    n_patterns = np.count_nonzero(n_labels)
    crowding = weights.sum() / n_patterns
    spread = crowding / max(1, weights.min())  # no more than 1 if every row was copied alike
    discrete = all(feature.kind not in (NUMERIC, SPARSE) for feature in encoder.features)
    if discrete and n_patterns <= max(FEW_PATTERNS, n_values.max(initial=1) / MOST):
        return bool(crowding >= CROWDED or spread >= REPEATED)
    disputed = weights[n_labels[twins] > 1].sum() / weights.sum()  # copies agree on their label
    if crowding >= THRONGED:  # as under survey weights
        return bool(spread >= CROWDED and disputed >= MOST)
    saturated = discrete and math.log(n_patterns / SOME) >= np.log(n_values).sum()
    return bool(spread >= CROWDED and (saturated or disputed >= SOME))


def _class_medians(values: FloatArray, labels: IntArray) -> FloatArray:
    counts = np.bincount(labels)
    return values[np.lexsort((values, labels))[np.cumsum(counts) - 1 - counts // 2]]


def make_folds(
    terms: Terms,
    n_terms: int,
    labels: IntArray,
    weights: FloatArray,
    encoder: Encoder,
    n_replicas: int,
    rng: np.random.Generator,
) -> Folds:
    """Deal distinct rows, which are in random order, to stratified folds."""
    twins, counts = _first_twins(terms, n_terms, rng), np.bincount(labels)
    n_folds = max(N_FOLDS, n_replicas, len(labels) // MOST_HELD_OUT)
    means = np.bincount(labels, weights) / counts
    least = means[counts >= SOME * counts.max()].min()
    levelled = weights / np.maximum(means / max(least, 1), 1)[labels]
    held_out: list[tuple[IntArray, FloatArray]] = []
    if _are_observations(levelled, twins, encoder):
        n_copies = np.clip(levelled.round(), 1, 2**40).astype(np.int64)
        left = n_copies
        for fold in range(n_replicas):
            dealt = rng.binomial(left, 1 / (n_folds - fold))
            left, rows = left - dealt, np.flatnonzero(dealt)
            held_out.append((rows, (levelled * (dealt / n_copies))[rows]))
        return Folds(levelled, held_out)

    if (weights > 1).any():
        weights = weights / np.maximum(_class_medians(weights, labels), 1)[labels]
    firsts = np.flatnonzero(twins == np.arange(len(twins)))
    folds, own = np.full(len(labels), -1), labels[firsts]
    if len(firsts) >= FEWEST_PATTERNS:
        can_spare = (np.bincount(own)[own] > 1) & (np.bincount(twins, weights)[firsts] < HEAVY)
        folds[firsts] = np.where(can_spare, (rank_in_class(own) + own) % n_folds, -1)
    for fold in range(n_replicas):
        rows = np.flatnonzero(folds[twins] == fold)
        held_out.append((rows, weights[rows]))
    return Folds(weights, held_out)

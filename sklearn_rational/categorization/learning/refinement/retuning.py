"""When a stream's model is fitted anew to its sample, and when the new fit is taken."""

from dataclasses import replace

import numpy as np
from scipy.sparse import csr_array

from sklearn_rational._typing import FloatArray, IntArray
from sklearn_rational.categorization.learning.refinement.attribution import importances
from sklearn_rational.categorization.learning.refinement.fitting import Context, refine
from sklearn_rational.categorization.learning.refinement.folds import weigh_classes
from sklearn_rational.categorization.learning.refinement.model import RefinedClusters
from sklearn_rational.categorization.learning.refinement.scoring import FLOOR
from sklearn_rational.categorization.rows import MISSING
from sklearn_rational.categorization.tables.batch import Batch
from sklearn_rational.categorization.tables.encoder import LABEL

NOTABLE_SHARE, NOTABLE_ROWS = 0.02, 10  # the growth of one class that calls for tuning
COVERED = 0.75  # of each class's weight that the sample must stand for, or a new fit would forget
SLACK_ROWS = 4  # of the sample, by which a class may be short by chance


def has_shifted(model: RefinedClusters, batch: Batch, then: FloatArray, growth: float) -> bool:
    """Whether, with ``batch``, a class has outgrown its weight ``then`` by more than chance."""
    now = weigh_classes(batch, model.n_classes)
    now[: model.n_classes] += model.class_weights
    now[: len(then)] -= growth * then
    return bool(now.max() > NOTABLE_SHARE * then.sum() + NOTABLE_ROWS * model.row_weight)


def _covers(sample: Batch, model: RefinedClusters) -> bool:
    held = weigh_classes(sample, model.n_classes)
    slack = model.row_weight + SLACK_ROWS * np.median(sample.weights) * (held > 0)
    return bool((held + slack >= COVERED * model.class_weights).all())


def retuned(
    running: RefinedClusters, seats: IntArray, sample: Batch, context: Context
) -> tuple[RefinedClusters, IntArray]:
    """A fit to the sample if that predicts better than the running model, or else that model.

    ``seats`` are clusters of the running model, and are returned as clusters of the result.
    """
    sample = sample.take(np.flatnonzero((sample.rows.codes[:, LABEL] != MISSING) * sample.weights))
    if not len(sample) or not _covers(sample, running):
        return running, seats
    fresh, fresh_seats = refine(sample, context)
    # Judge both as the fresh one was, without its tilts. The running model has learned these rows,
    # so the comparison favours it.
    tilts = fresh.replicas.tilts
    level = running.replicas._replace(tilts=running.replicas.tilts / tilts)
    tallies = np.zeros(running.tallies.shape)
    old_seats, likelihoods = replace(running, replicas=level).assign(sample, tallies)
    weights = sample.weights / tilts[sample.rows.codes[:, LABEL]]
    if fresh.log_likelihood <= weights @ np.log(likelihoods + FLOOR):
        shuffled = sample.take(np.random.default_rng(context.seed).permutation(len(sample)))
        return replace(running, importances=importances(running, shuffled)), seats
    seats = translated(seats, old_seats, fresh_seats)
    return replace(fresh, log_likelihood=running.log_likelihood), seats


def translated(seats: IntArray, old: IntArray, new: IntArray) -> IntArray:
    """Old clusters as new ones, by where rows that have a seat in both mostly sit."""
    shape = 1 + max(int(seats.max()), int(old.max())), 1 + int(new.max())
    return csr_array((np.ones(len(old)), (old, new)), shape).argmax(axis=1).ravel()[seats]

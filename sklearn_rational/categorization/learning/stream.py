"""The stream's schedule: which rows are kept for tuning, and when tuning is due.

The sample is a priority sample (Duffield, Lund and Thorup, 2007). A row's priority is its weight
over a uniform draw, the highest are kept, and each stands for at least the weight of the highest
priority that was dropped. Weights and priorities fade together.
"""

from dataclasses import dataclass, replace

import numpy as np

from sklearn_rational._storage import record
from sklearn_rational._typing import BoolArray, FloatArray, IntArray
from sklearn_rational.categorization.learning.pooling import rank_in_class
from sklearn_rational.categorization.tables.batch import Batch
from sklearn_rational.categorization.tables.encoder import LABEL, Encoder
from sklearn_rational.categorization.tables.updating import recoded

SETTLED_AFTER = 32  # samples' worth of rows; more would tell the tuning nothing new
FEW_OF_A_CLASS, SHARE_FOR_CLASSES = 16, 0.125  # rows that are kept whatever their priority
SHORTEST_INTERVAL = 100  # rows between two tunings that only the half-life calls for


@record("stream")
@dataclass(frozen=True)
class Stream:
    """What a model needs to go on tuning. It never changes: each step returns a new one."""

    n_rows: int  # learned so far
    weight: float  # of those rows, as it has faded
    n_tuned: int  # rows at the latest tuning
    sample: Batch | None = None  # in order of arrival
    priorities: FloatArray | None = None
    threshold: float = 0.0  # the highest priority that was dropped
    complete: bool = False  # whether the sample holds every row that was learned
    reshaped: bool = False  # whether the columns have changed since the latest tuning

    @property
    def coverage(self) -> float:
        """The share of all the weight learned that the sample stands for."""
        return 0.0 if self.sample is None else min(1.0, self.sample.weights.sum() / self.weight)

    def recoded(self, encoder: Encoder, before: Encoder) -> "Stream":
        """The stream whose sample is in the coding of ``encoder``."""
        if encoder.features is before.features:
            return self
        reshaped = (len(encoder.discrete), len(encoder.numeric)) != (
            len(before.discrete),
            len(before.numeric),
        )
        sample = self.sample and replace(
            self.sample, rows=recoded(self.sample.rows, before, encoder)
        )
        return replace(self, sample=sample, reshaped=self.reshaped or reshaped)

    def after(
        self, batch: Batch, decay: float, capacity: int, forgets: bool, seed: int
    ) -> "Stream":
        """The stream after ``batch``, with ``decay`` of the earlier weight left."""
        n_rows, weight = self.n_rows + len(batch), decay * self.weight + batch.weights.sum()
        if self.n_tuned >= SETTLED_AFTER * capacity and not (forgets or self.reshaped):
            return Stream(n_rows, weight, self.n_tuned)
        draws = np.random.default_rng([seed, self.n_rows]).random(len(batch))
        priorities: FloatArray = batch.weights / (1 - draws)
        threshold = decay * self.threshold
        if len(batch) > capacity:  # before anything is copied
            batch, priorities, threshold = _thinned(batch, priorities, threshold, capacity)
        if self.sample is not None and self.priorities is not None:
            batch = replace(self.sample, weights=decay * self.sample.weights).followed_by(batch)
            priorities = np.concatenate([decay * self.priorities, priorities])
        # Some slack spares a stream of single rows a selection in every call.
        if len(batch) > capacity * (1 + SHARE_FOR_CLASSES):
            batch, priorities, threshold = _thinned(batch, priorities, threshold, capacity)
        complete = self.complete and len(batch) == n_rows
        return Stream(
            n_rows, weight, self.n_tuned, batch, priorities, threshold, complete, self.reshaped
        )

    def is_due(self, growth: float, capacity: int, half_life: float | None) -> bool:
        """Whether enough rows have come since the latest tuning."""
        interval = (growth - 1) * self.n_tuned
        if half_life is not None:
            interval = min(interval, max(half_life, SHORTEST_INTERVAL))
        if self.reshaped:
            interval = min(interval, capacity)
        return self.sample is not None and self.n_rows - self.n_tuned >= interval

    def tuned(self) -> "Stream":
        return replace(self, n_tuned=self.n_rows, reshaped=False)


def _first_of_each_class(labels: IntArray, order: IntArray, capacity: int) -> BoolArray:
    counts = np.bincount(labels + 1)
    few = min(FEW_OF_A_CLASS, int(SHARE_FOR_CLASSES / 2 * capacity) // len(counts))
    first = np.empty(len(labels), bool)
    first[order] = rank_in_class(labels[order] + 1) < few
    return first


def _thinned(
    batch: Batch, priorities: FloatArray, threshold: float, capacity: int
) -> tuple[Batch, FloatArray, float]:
    """The rows of highest priority, and a few of each class so that none is lost."""
    order = np.argsort(-priorities)
    threshold = max(threshold, float(priorities[order[capacity]]))
    drawn = priorities > threshold
    kept = np.flatnonzero(drawn | _first_of_each_class(batch.rows.codes[:, LABEL], order, capacity))
    weights = np.where(drawn, np.maximum(batch.weights, threshold), batch.weights)
    return replace(batch.take(kept), weights=weights[kept]), priorities[kept], threshold

"""A bounded, shuffled sample of the labelled rows, each with its cross-validation fold."""

import math
from dataclasses import dataclass

import numpy as np

from sklearn_rational._storage import record
from sklearn_rational._typing import FloatArray, IntArray
from sklearn_rational.categorization.rows import MISSING, Rows
from sklearn_rational.categorization.tables.encoder import LABEL, Encoder

SAMPLE_ROWS = 4096
N_FOLDS = 5
ENOUGH_HELD_OUT = 1200  # rows; once fewer folds hold this many, only those folds are held out


@record("sample")
@dataclass(frozen=True)
class Sample:
    """Labelled rows in the order of random keys; those with the smallest are a uniform draw."""

    rows: Rows
    keys: FloatArray
    folds: IntArray
    class_counts: IntArray  # of all the rows that were ever offered

    @classmethod
    def of(cls, rows: Rows, counts_before: IntArray, rng: np.random.Generator) -> "Sample":
        """All labelled ``rows``. Each class is dealt round the folds from where it left off."""
        labelled = np.flatnonzero(rows.codes[:, LABEL] != MISSING)
        rows = rows.take(rng.permutation(labelled))
        labels = rows.codes[:, LABEL]
        counts = np.bincount(labels, minlength=len(counts_before))
        folds = (_rank_in_class(labels, counts) + counts_before[labels] + labels) % N_FOLDS
        keys = np.sort(rng.random(len(labels), np.float32))
        return cls(rows, keys, folds.astype(np.int8), counts_before + counts)

    @property
    def labels(self) -> IntArray:
        return np.ascontiguousarray(self.rows.codes[:, LABEL])

    @property
    def n_held_out_folds(self) -> int:
        return int(
            np.clip(
                math.ceil(N_FOLDS * ENOUGH_HELD_OUT / max(self.class_counts.sum(), 1)), 2, N_FOLDS
            )
        )

    def take(self, index: IntArray | slice) -> "Sample":
        return Sample(self.rows.take(index), self.keys[index], self.folds[index], self.class_counts)

    def followed_by(self, later: "Sample", encoder: Encoder) -> "Sample":
        """The rows of both, as ``encoder`` now codes them."""
        return Sample(
            encoder.joined(self.rows, later.rows),
            np.concatenate([self.keys, later.keys]),
            np.concatenate([self.folds, later.folds]),
            later.class_counts,
        )

    def bounded(self) -> "Sample":
        """The rows with the smallest keys, and a few of each class so that none is lost."""
        order = np.argsort(self.keys, kind="stable")
        if len(order) > SAMPLE_ROWS:
            labels = self.rows.codes[order, LABEL]
            few = max(1, min(32, SAMPLE_ROWS // (8 * len(self.class_counts))))
            keep = _rank_in_class(labels, np.bincount(labels)) < few
            keep[:SAMPLE_ROWS] = True
            order = order[keep]
        return self.take(order)

    def held_out(self) -> list[IntArray]:
        """The rows of each fold that is held out."""
        return [np.flatnonzero(self.folds == fold) for fold in range(self.n_held_out_folds)]


def _rank_in_class(labels: IntArray, counts: IntArray) -> IntArray:
    ranks = np.empty(len(labels), np.int64)
    order = np.argsort(labels.astype(np.min_scalar_type(len(counts))), kind="stable")
    ranks[order] = np.arange(len(labels)) - np.repeat(np.cumsum(counts) - counts, counts)
    return ranks

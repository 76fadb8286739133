"""Encoded rows together with their weights and their sparse columns."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.sparse import vstack

from sklearn_rational._storage import record
from sklearn_rational._typing import FloatArray
from sklearn_rational.categorization.rows import Rows


@record("batch")
@dataclass(frozen=True)
class Batch:
    """All that a model is told about some rows."""

    rows: Rows
    weights: FloatArray  # (n_rows,) zero or more
    sparse: Any = None  # (n_rows, n_sparse) CSR array, if there are sparse features

    def __len__(self) -> int:
        return len(self.weights)

    def take(self, index: Any) -> "Batch":
        """The rows in a slice, or a copy of those at some positions."""
        cells = None if self.sparse is None else self.sparse[index]
        return Batch(self.rows.take(index), self.weights[index], cells)

    def followed_by(self, later: "Batch") -> "Batch":
        cells = None if self.sparse is None else vstack([self.sparse, later.sparse], "csr")
        weights = np.concatenate([self.weights, later.weights])
        return Batch(self.rows.followed_by(later.rows), weights, cells)

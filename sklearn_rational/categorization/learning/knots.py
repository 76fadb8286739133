"""The one treatment of numbers: each column through its own quantiles.

Skew, units and heaps of zeros then do no harm, and far outliers move no knot.
"""

from dataclasses import dataclass

import numpy as np

from sklearn_rational._compile import kernel
from sklearn_rational._storage import record
from sklearn_rational._typing import FloatArray, IntArray
from sklearn_rational.categorization.tables.outliers import body


@kernel
def _place_knots(distinct: FloatArray, masses: FloatArray, out: FloatArray) -> int:
    """Write values, P(X < value) and P(X <= value) to the rows of ``out``; return how many."""
    n_knots, n_placed, running, total = out.shape[1], 0, 0.0, masses.sum()
    for k in range(len(distinct)):
        below, running = running / total, running + masses[k]
        # A heap takes one knot however large it is, and the rest share what remains.
        start = out[2, n_placed - 1] if n_placed else 0.0
        due = start + (1 - start) / max(n_knots - n_placed, 1) - 1e-9
        spare = len(distinct) - k <= n_knots - n_placed
        if k == 0 or spare or (running / total >= due and n_placed < n_knots - 1):
            out[0, n_placed], out[1, n_placed], out[2, n_placed] = (
                distinct[k],
                below,
                running / total,
            )
            n_placed += 1
    for row in range(3):
        for k in range(n_placed, n_knots):
            out[row, k] = out[row, n_placed - 1]
    return n_placed


@record("knots")
@dataclass(frozen=True)
class Knots:
    """For each column, distinct quantiles from its least to its greatest ordinary value."""

    values: FloatArray  # (n_numeric, n_knots), padded with the last
    below: FloatArray  # P(X < value)
    upto: FloatArray  # P(X <= value)
    sizes: IntArray  # (n_numeric,) the knots in use, at least 1

    @classmethod
    def of(cls, numbers: FloatArray, weights: FloatArray, n_knots: int) -> "Knots":
        """At most ``n_knots``, 2 or more, for each column. An empty column has one, at 0."""
        knots, sizes = np.zeros((numbers.shape[1], 3, n_knots)), np.ones(numbers.shape[1], np.int64)
        knots[:, 2], counted = 1, weights > 0
        for j, cells in enumerate(numbers.T):
            if len(rows := np.flatnonzero((cells == cells) & counted)):
                rows = rows[cells[rows].argsort()]
                ordered = cells[rows]
                starts = np.flatnonzero(np.append(True, ordered[1:] > ordered[:-1]))
                distinct, masses = ordered[starts], np.add.reduceat(weights[rows], starts)
                inner = slice(*body(distinct))
                sizes[j] = _place_knots(distinct[inner], masses[inner], knots[j])
        values, below, upto = np.ascontiguousarray(knots.transpose(1, 0, 2))
        return cls(values, below, upto, sizes)

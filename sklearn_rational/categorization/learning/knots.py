"""The one treatment of numbers: each column through its own quantiles.

Skew, units and heaps of zeros then do no harm, and far outliers move no knot.
"""

import math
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


@kernel
def _positions(numbers: FloatArray, values: FloatArray, sizes: IntArray, out: FloatArray) -> None:
    for i in range(numbers.shape[0]):
        for j in range(numbers.shape[1]):
            x, k = numbers[i, j], 0
            for knot in range(1, sizes[j]):
                k += values[j, knot] <= x
            part = 0.0
            if k < sizes[j] - 1 and x > values[j, k]:
                part = (x - values[j, k]) / (values[j, k + 1] - values[j, k])
            out[i, j] = math.nan if math.isnan(x) else k + part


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

    def positions(self, numbers: FloatArray) -> FloatArray:
        """Where each number is among its knots, from 0 to ``sizes - 1``; NaN stays NaN."""
        numbers = np.ascontiguousarray(numbers[:, : len(self.sizes)])
        out = np.empty(numbers.shape)
        _positions(numbers, self.values, self.sizes, out)
        return out

    def quantiles(self, levels: FloatArray, slot: int) -> FloatArray:
        """One column's quantiles, linear between its knots."""
        edges = np.column_stack([self.below[slot], self.upto[slot]])[: self.sizes[slot]].ravel()
        return np.interp(levels, edges, self.values[slot, : self.sizes[slot]].repeat(2))

"""How much each row counts: its weight, and how far it has faded."""

import math
from typing import NamedTuple

import numpy as np

from sklearn_rational._compile import kernel
from sklearn_rational._running import require_memory
from sklearn_rational._typing import FloatArray, IntArray
from sklearn_rational.categorization.rows import Rows

# Sums of multiples of this are exact, so a cluster that loses its last row is exactly empty.
QUANTUM = 2.0**-20


class Arrivals(NamedTuple):
    """The rows of one call."""

    rows: Rows
    weights: FloatArray  # (n_rows,) a row is seated as one, and counted this many times
    retention: float  # the share of every statistic that outlasts a row of weight 1
    clock: int  # the place of the first row in the whole stream


def quantised(weights: FloatArray) -> FloatArray:
    return np.maximum(np.rint(weights / QUANTUM), 1) * QUANTUM


def retention_of(half_life: float | None) -> float:
    """The share of every statistic that outlasts one row."""
    return 1.0 if half_life is None else 2 ** (-1 / half_life)


def faded(weights: FloatArray, retention: float) -> FloatArray:
    """What is left of each row's weight after the last row."""
    return weights * retention ** (weights.sum() - weights.cumsum())


def as_copies(rows: Rows, weights: FloatArray) -> tuple[Rows, FloatArray, IntArray]:
    """Repeat each row by its weight; a fraction makes one lighter copy.

    Returns the copies, their weights, and the first copy of each row. Weights are positive.
    """
    counts = np.ceil(weights)
    n_bytes = counts.sum() * (32 + rows.codes[0].nbytes + rows.numbers[0].nbytes)
    require_memory(n_bytes, f"A sample_weight that stands for {counts.sum():,.0f} rows")
    ends = counts.astype(np.intp).cumsum()
    copy_weights = np.ones(ends[-1])
    copy_weights[ends - 1] = weights - (counts - 1)
    source = np.repeat(np.arange(len(weights)), counts.astype(np.intp))
    return rows.take(source), copy_weights, ends - counts.astype(np.intp)


@kernel
def log_normaliser(
    concentration: float, size: float, weights: FloatArray, retention: float
) -> float:
    """The sum over rows of the log of the seating prior's denominator, after ``size`` rows."""
    result = 0.0
    for weight in weights:
        if retention < 1:
            size *= retention**weight
        result += weight * math.log(concentration + size)
        size += weight
    return result

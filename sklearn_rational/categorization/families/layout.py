"""How the published model's cluster statistics and prior are laid out.

A partition is a matrix ``stats`` of additive statistics, with one column a cluster:

=====================  ================================================================
Row of ``stats``       Holds
=====================  ================================================================
``SIZE``               the number of members
``starts[d]``          the members in which discrete column ``d`` was observed
``starts[d] + 1 + v``  the members with value ``v`` in it
``starts[-1] + 3 j``   for numeric column ``j``: its count, then sum, then sum of squares
=====================  ================================================================

A column of zeros scores as a new cluster, so there is always one after the last in use. The label
is an ordinary discrete column.
"""

import math
from typing import NamedTuple

import numpy as np

from sklearn_rational._typing import FloatArray, IntArray

SIZE = 0
NOBODY = -1  # the cluster of a row that has none
MOST_DECADES = 280  # that a product may span within a float64


class Prior(NamedTuple):
    """The model's parameters, laid out like ``stats``."""

    concentration: float  # (1 - coupling) / coupling
    starts: IntArray  # (n_discrete + 1,)
    pseudo: FloatArray  # (starts[-1],) beta for a value, and their sum at starts[d]
    normal: FloatArray  # (n_numeric, 4) mu_0, sigma_0^2, lambda_0, a_0
    run: int  # this many discrete columns can be multiplied without under- or overflow

    @property
    def n_stats(self) -> int:
        return int(self.starts[-1]) + 3 * len(self.normal)

    def values(self, column: int) -> slice:
        """The rows of ``stats`` that count the values of a discrete column."""
        return slice(self.starts[column] + 1, self.starts[column + 1])


def layout(n_values: IntArray) -> IntArray:
    """``starts`` for discrete columns with these numbers of values."""
    return np.concatenate([[1], 1 + np.cumsum(n_values + 1)]).astype(np.int64)


def make_prior(
    coupling: float, n_values: IntArray, betas: FloatArray, normal: FloatArray | None = None
) -> Prior:
    """Build a prior from one beta for each value of each discrete column, in order."""
    starts = layout(n_values)
    column = np.repeat(np.arange(len(n_values)), n_values)
    pseudo = np.zeros(starts[-1])
    pseudo[np.arange(len(betas)) + column + 2] = betas
    pseudo[starts[:-1]] = np.bincount(column, betas, len(n_values))
    # The first column is the label, whose beta may be far smaller than any other.
    most = math.log10(2**31 + pseudo.max())
    first = most - math.log10(betas[: n_values[0]].min(initial=1.0))
    each_other = most - math.log10(betas[n_values[0] :].min(initial=1.0))
    normal = np.empty((0, 4)) if normal is None else np.ascontiguousarray(normal, float)
    run = 1 + max(0, int((MOST_DECADES - max(first, each_other)) / each_other))
    return Prior((1 - float(coupling)) / float(coupling), starts, pseudo, normal, run)

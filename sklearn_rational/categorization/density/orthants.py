"""A rough first partition, by the signs of the rows' leading principal components.

From a random start, moves of single rows often miss a signal that is spread thinly over many
columns. The principal components show it.
"""

import numpy as np
from scipy import sparse

from sklearn_rational._typing import IntArray
from sklearn_rational.categorization.rows import MISSING, Rows

N_POWERS = 15


def _standardised(rows: Rows, starts: IntArray) -> sparse.csr_array:
    """One column for each value and each number, scaled as in a chi-squared distance."""
    row, column = np.nonzero(rows.codes != MISSING)
    value = starts[column] + 1 + rows.codes[row, column]
    shape = (len(rows.codes), starts[-1])
    indicators = sparse.csr_array((np.bincount(value)[value] ** -0.5, (row, value)), shape)
    numbers = np.ma.masked_invalid(rows.numbers)
    numbers = (numbers - numbers.mean(axis=0)).filled(0)
    numbers /= np.linalg.norm(numbers, axis=0) + np.finfo(float).tiny
    return sparse.hstack([indicators, sparse.csr_array(numbers)], format="csr")


def orthants(rows: Rows, starts: IntArray, seed: int) -> IntArray:
    """The seat of each row, in about sqrt(n_rows) clusters of which none is empty."""
    cells, n_rows = _standardised(rows, starts), len(rows.codes)
    n_components = max(1, n_rows.bit_length() // 2)
    scores = np.random.default_rng(seed).normal(size=(n_rows, n_components))
    for _ in range(N_POWERS):  # a fixed number of steps, as rough directions will do
        scores = cells @ (cells.T @ (scores - scores.mean(axis=0)))
        scores = np.linalg.qr(scores - scores.mean(axis=0))[0]
    return np.unique((scores > 0) @ 2 ** np.arange(n_components), return_inverse=True)[1]

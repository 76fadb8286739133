"""Find the few numbers of a column that stand far apart from all the others."""

import numpy as np

from sklearn_rational._compile import kernel
from sklearn_rational._typing import FloatArray

LEAST_VALUES = 11  # distinct ones, to tell a gap from ordinary spacing
FEW_APART, VALUES_AN_OUTLIER = 3, 200  # more far values than this are a group of their own
LEAST_REPEATS, LEAST_SHARE = 3, 0.005  # of a far value, for it to have a probability of its own
MOST_ROWS = 20_000  # that are searched for such values


@kernel
def body(distinct: FloatArray) -> tuple[int, int]:
    """The slice of sorted, distinct values that no gap wider than their own range cuts off."""
    n = len(distinct)
    first, stop = 0, n
    if n >= LEAST_VALUES:
        most = FEW_APART + n // VALUES_AN_OUTLIER
        first, stop, grown = most, n - most, True
        while grown:
            width, grown = distinct[stop - 1] - distinct[first], False
            if first > 0 and distinct[first] - distinct[first - 1] <= width:
                first, grown = first - 1, True
            if stop < n and distinct[stop] - distinct[stop - 1] <= width:
                stop, grown = stop + 1, True
    return first, stop


def find_sentinels(
    numbers: FloatArray, weights: FloatArray, columns: list[int]
) -> dict[int, list[float]]:
    """For each of ``columns`` that has any, the values that stand apart and recur, such as -999."""
    step = 1 + len(numbers) // MOST_ROWS
    numbers, weights, found = numbers[::step], weights[::step], {}
    copies = weights / min(1.0, weights.mean())
    for j in columns:
        cells = numbers[:, j]
        ordered = np.sort(cells)
        distinct = ordered[: ordered.searchsorted(np.nan)]
        distinct = distinct[np.append(True, distinct[1:] > distinct[:-1])[: len(distinct)]]
        first, stop = body(distinct)
        if stop - first < len(distinct):
            least = max(LEAST_REPEATS, LEAST_SHARE * (copies @ (cells == cells)))
            far = [*distinct[:first].tolist(), *distinct[stop:].tolist()]
            if recurring := [value for value in far if copies @ (cells == value) >= least]:
                found[j] = recurring
    return found

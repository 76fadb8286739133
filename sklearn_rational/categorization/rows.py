"""An encoded table: what reading gives and inference takes."""

from typing import Any, NamedTuple

import numpy as np

from sklearn_rational._typing import FloatArray, IntArray

MISSING = -1


class Rows(NamedTuple):
    """An encoded table."""

    codes: IntArray  # (n_rows, n_discrete) int32, MISSING where not observed
    numbers: FloatArray  # (n_rows, n_numeric) float64, NaN where not observed

    def take(self, index: Any) -> "Rows":
        """The rows in a slice, or a copy of those at some positions."""
        if isinstance(index, slice):
            return Rows(self.codes[index], self.numbers[index])
        return Rows(self.codes.take(index, axis=0), self.numbers.take(index, axis=0))

    def followed_by(self, later: "Rows") -> "Rows":
        """Both sets of rows. Columns that only ``later`` has are missing in these."""
        return Rows(*map(_stacked, self, later, (MISSING, np.nan)))


def _stacked(top: Any, bottom: Any, missing: float) -> Any:
    both = np.full((len(top) + len(bottom), bottom.shape[1]), missing, bottom.dtype)
    both[: len(top), : top.shape[1]], both[len(top) :] = top, bottom
    return both

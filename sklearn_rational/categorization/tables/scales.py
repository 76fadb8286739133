"""The unit and origin of each column of numbers, and what has been seen in it."""

from dataclasses import dataclass, replace

import numpy as np

from sklearn_rational._storage import record
from sklearn_rational._typing import FloatArray
from sklearn_rational.categorization.tables.cells import DAY

FARTHEST = 1e100  # in scaled units; squares of it can still be summed
CENTRE_ROWS = 1000
CELLS_A_CHUNK = 2**17


@record("numeric_scales")
@dataclass(frozen=True)
class Scales:
    """For each column of numbers: its encoding ``x / unit - centre``, and what was seen, encoded.

    The published model sums squares, so its numbers are brought near 1. Under "auto" they stay as
    they are.
    """

    unit: FloatArray
    centre: FloatArray
    count: FloatArray
    total: FloatArray
    low: FloatArray
    high: FloatArray
    grain: FloatArray  # DAY or 1 if every value was a multiple of that, and 0 otherwise

    def encode(self, raw: FloatArray) -> FloatArray:
        with np.errstate(over="ignore"):
            encoded = np.divide(raw, self.unit, order="C")
        encoded -= self.centre
        return encoded.clip(-FARTHEST, FARTHEST, out=encoded)

    def decode(self, encoded: FloatArray, slot: int) -> FloatArray:
        return (encoded + self.centre[slot]) * self.unit[slot]

    def widened(self, n_columns: int) -> "Scales":
        if not (n_new := n_columns - len(self.unit)):
            return self
        pairs = zip(vars(self).values(), (1, 0, 0, 0, 0, 0, DAY), strict=True)
        return Scales(*(np.append(old, np.full(n_new, float(new))) for old, new in pairs))

    def fixed_by(self, raw: FloatArray) -> "Scales":
        """A column's first values fix its encoding."""
        if not (first := self.count == 0).any():
            return self
        lowest, highest = np.fmin.reduce(raw), np.fmax.reduce(raw)
        largest = np.maximum(np.abs(lowest), np.abs(highest))
        unit = np.where(first & (largest > 0), largest, self.unit)
        # A median keeps the other values' digits where a mean would follow an outlier.
        head = np.sort(raw[:CENTRE_ROWS] / unit, axis=0)
        median = head[(head == head).sum(axis=0) // 2, np.arange(len(unit))]
        centre = np.where(first, np.nan_to_num(np.fmax(median, lowest / unit)), self.centre)
        return replace(self, unit=unit, centre=centre)

    def after(self, raw: FloatArray, encoded: FloatArray, weights: FloatArray) -> "Scales":
        """Take in more rows."""
        count, total, grain = self.count, self.total, self.grain
        step = 1 + CELLS_A_CHUNK // raw.shape[1]
        for start in range(0, len(raw), step):
            rows = slice(start, start + step)
            present = raw[rows] == raw[rows]
            count = count + weights[rows] @ present
            with np.errstate(over="ignore", invalid="ignore"):
                total = total + weights[rows] @ np.where(present, encoded[rows], 0)
            for size, finer in ((DAY, 1), (1, 0)):
                if (grain == size).any():
                    with np.errstate(over="ignore"):
                        broken = (np.floor(raw[rows] / size) * size < raw[rows]).any(axis=0)
                    grain = np.where((grain == size) & broken, finer, grain)
        low, high = (
            np.nan_to_num(extreme(np.where(self.count > 0, old, np.nan), extreme.reduce(encoded)))
            for extreme, old in ((np.fmin, self.low), (np.fmax, self.high))
        )
        return Scales(self.unit, self.centre, count, total, low, high, grain)


NO_SCALES = Scales(*np.zeros((7, 0)))

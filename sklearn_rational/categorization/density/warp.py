"""Make skewed and zero-heavy numeric columns fit for a mixture of Student-t densities.

A value that a column holds very often is a *spike*. An added discrete column says which spike a
cell is, if any, and the number then counts as missing. The other values of a column with a long
tail go through ``asinh((x - centre) / width)``, which is linear near the centre and logarithmic
far from it. Everything here is in the encoder's units.
"""

from dataclasses import dataclass, field

import numpy as np

from sklearn_rational._storage import record
from sklearn_rational._typing import FloatArray, IntArray
from sklearn_rational.categorization.rows import MISSING, Rows

SPIKE_SHARE, SPIKE_COUNT = 0.08, 10  # a spike has at least this share and number of the cells
LEAST_GAIN = 0.1  # nats a cell that bending must add to a normal fit
LEAST_CELLS = 20
WIDTHS = 2.0 ** np.arange(-4, 3)[:, None]  # tried, in interquartile ranges
NO_SPIKE = 0  # the code of any other number; spike s has code s + 1


@record("warp")
@dataclass(frozen=True)
class Warp:
    """A change of variables from the encoder's rows to the model's. The default changes nothing."""

    bends: dict[int, list[float]] = field(default_factory=dict)  # numeric slot to centre and width
    spikes: dict[int, list[float]] = field(default_factory=dict)  # numeric slot to sorted values
    first: int = 0  # the added columns start here; columns that the encoder gains later follow them

    @classmethod
    def learned(cls, rows: Rows) -> "Warp":
        warp = cls(first=rows.codes.shape[1])
        for slot, column in enumerate(rows.numbers.T):
            cells = column[column == column]
            values, counts = np.unique(cells, return_counts=True)
            spikes = values[counts >= max(SPIKE_COUNT, SPIKE_SHARE * len(cells))]
            if len(spikes):
                warp.spikes[slot] = spikes.tolist()
            if bend := _best_bend(cells[~np.isin(cells, spikes)]):
                warp.bends[slot] = bend
        return warp

    def column(self, slot: int) -> int:
        """The model's discrete column for one of the encoder's."""
        return slot if slot < self.first else slot + len(self.spikes)

    def spike_column(self, slot: int) -> int:
        """The model's discrete column for the spikes of a numeric column."""
        return self.first + list(self.spikes).index(slot)

    def n_values(self, encoded: IntArray) -> IntArray:
        """The number of values of each of the model's discrete columns."""
        return np.insert(encoded, self.first, [1 + len(s) for s in self.spikes.values()])

    def bend(self, x: FloatArray, slot: int) -> FloatArray:
        if slot not in self.bends:
            return x
        centre, width = self.bends[slot]
        return np.arcsinh((x - centre) / width)

    def unbend(self, z: FloatArray, slot: int) -> FloatArray:
        if slot not in self.bends:
            return z
        centre, width = self.bends[slot]
        return centre + width * np.sinh(np.clip(z, -200, 200))

    def log_slope(self, x: FloatArray, slot: int) -> FloatArray:
        """The log of the derivative of ``bend``."""
        if slot not in self.bends:
            return np.zeros_like(x)
        centre, width = self.bends[slot]
        return -np.log(np.hypot(x - centre, width))

    def log_jacobian(self, rows: Rows, units: FloatArray) -> FloatArray:
        """What turns the log density of each warped row into that of the user's row."""
        result = np.zeros(len(rows.numbers))
        for slot, (x, unit) in enumerate(zip(rows.numbers.T, units, strict=True)):
            smooth = (x == x) & ~np.isin(x, self.spikes.get(slot, []))
            result += np.where(smooth, self.log_slope(x, slot) - np.log(unit), 0)
        return result

    def apply(self, rows: Rows) -> Rows:
        if not self.bends and not self.spikes:
            return rows
        numbers = rows.numbers.copy()
        added = np.empty((len(numbers), len(self.spikes)), np.int32)
        for codes, (slot, spikes) in zip(added.T, self.spikes.items(), strict=True):
            cells = numbers[:, slot]
            codes[:] = np.where(cells == cells, NO_SPIKE, MISSING)
            for code, spike in enumerate(spikes, NO_SPIKE + 1):
                codes[cells == spike] = code
            cells[codes > NO_SPIKE] = np.nan
        for slot in self.bends:
            numbers[:, slot] = self.bend(numbers[:, slot], slot)
        before, after = np.hsplit(rows.codes, [self.first])
        return Rows(np.ascontiguousarray(np.hstack([before, added, after])), numbers)


def _best_bend(cells: FloatArray) -> list[float] | None:
    """The centre and width under which the cells look most normal, if that gains enough."""
    if len(cells) < LEAST_CELLS:
        return None
    low, lower, median, upper, high = np.quantile(cells, [0, 0.25, 0.5, 0.75, 1])
    if upper == lower:
        return None
    widths = WIDTHS * (upper - lower)
    best, least = None, np.log(cells.std()) - LEAST_GAIN
    for centre in (low, median, high):
        spread = np.arcsinh((cells - centre) / widths).std(axis=1)
        losses = np.log(spread) + np.log(np.hypot(cells - centre, widths)).mean(axis=1)
        if losses.min() < least:
            best, least = [float(centre), widths[losses.argmin()].item()], losses.min()
    return best

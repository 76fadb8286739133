"""Columns that hold a rolling mean, and the readings behind them.

A mean of the last w readings turns a switch into a ramp, which many small chains would trace. It
is undone by x_t = w y_t - x_(t-1) - ... - x_(t-w+1). That recursion never forgets an error, such
as the unknown readings before the first step, so its terms are damped a little.
"""

import numpy as np
from scipy.signal import lfilter, lfilter_zi

from sklearn_rational._typing import BoolArray, FloatArray

DAMPING = 0.03  # a window; more would forget sooner, but ring after each switch
WIDEST = 60  # steps
SEARCHED_STEPS = 3000
LEAST_DIP = 0.2  # in the correlation of the signs
MOST_AMPLIFIED = 1.7  # the roughness after undoing, in widths; 1.2 for a true rolling mean


def rolling_window(column: FloatArray) -> int:
    """The width of the rolling mean that this column holds, or 1.

    Its change is a new reading less the one that leaves the window. So changes one window apart
    have a correlation of -1/2, and their signs one of -1/3. Second differences show this even
    during the ramps, and unlike a cycle it does not return at twice the lag.
    """
    changes = np.diff(column[:SEARCHED_STEPS])
    signs, widest = np.nan_to_num(np.sign(np.diff(changes))), min(WIDEST, len(changes) // 20)
    if widest < 2:
        return 1
    related = np.correlate(signs, signs[: -2 * widest]) / (len(signs) - 2 * widest)
    width = 2 + int(related[2 : widest + 1].argmin())
    if -related[width] < max(LEAST_DIP, 4 / np.sqrt(len(signs)), 2 * related[2 * width]):
        return 1
    # Noise that came after the mean would be amplified. It shows as a drift of the readings' own
    # second differences, which are these sums over every width-th step, times the width.
    bends = np.nan_to_num(np.diff(changes, 2))[: (len(changes) - 2) // width * width]
    sums = np.cumsum(bends.reshape(-1, width), axis=0)
    roughness = np.median(np.abs(sums - np.median(sums, axis=0)))
    return width if roughness < MOST_AMPLIFIED * np.nanmedian(np.abs(np.diff(changes))) else 1


def gain(width: np.ndarray | int) -> np.ndarray | float:
    """The derivative of a reading in its rolling mean, which is about the width."""
    return (1 - (1 - DAMPING / width) ** width) * width / DAMPING


def unroll(
    column: FloatArray, starts: BoolArray, width: int, state: FloatArray | None = None
) -> tuple[FloatArray, FloatArray | None]:
    """The readings, and the state from which the next batch goes on. A gap starts it afresh."""
    terms, result = ([gain(width)], (1 - DAMPING / width) ** np.arange(width)), column.copy()
    at_rest, is_gap = lfilter_zi(*terms), np.isnan(column)
    cuts = np.flatnonzero(starts[1:] | (is_gap[1:] != is_gap[:-1])) + 1
    for first, piece in zip([0, *cuts], np.split(result, cuts), strict=True):
        if is_gap[first]:
            state = None
        else:
            before = at_rest * piece[0] if state is None or starts[first] else state
            piece[:], state = lfilter(*terms, piece, zi=before)
    return result, state

"""Columns that hold a rolling mean, and the readings behind them.

A mean of the last w readings turns a switch into a ramp, which many small chains would trace. It
is undone by x_t = w y_t - x_(t-1) - ... - x_(t-w+1). That recursion never forgets an error, such
as the unknown readings before the first step, so its terms are damped a little.
"""

import numpy as np
from scipy.signal import lfilter, lfilter_zi

from sklearn_rational._typing import BoolArray, FloatArray

DAMPING = 0.997
WIDEST = 60  # steps
SEARCHED_STEPS = 3000
LEAST_DIP = 0.2  # in the correlation of the signs
MOST_AMPLIFIED = 1.7  # the roughness after undoing, in widths; 1.2 for a true rolling mean


def rolling_window(column: FloatArray, starts: BoolArray) -> int:
    """The width of the rolling mean that this column holds, or 1.

    Its change is a new reading less the one that leaves the window. So changes one window apart
    have a correlation of -1/2, and their signs one of -1/3. Second differences show this even
    during the ramps, and unlike a cycle it does not return at twice the lag.
    """
    column, starts = column[:SEARCHED_STEPS], starts[:SEARCHED_STEPS]
    changes = np.diff(column)
    signs, widest = np.nan_to_num(np.sign(np.diff(changes))), min(WIDEST, len(changes) // 20)
    if widest < 2:
        return 1
    related = np.correlate(signs, signs[: -2 * widest]) / (len(signs) - 2 * widest)
    width = 2 + int(related[2 : widest + 1].argmin())
    if -related[width] < max(LEAST_DIP, 4 / np.sqrt(len(signs)), 2 * related[2 * width]):
        return 1
    undone = np.diff(unroll(column, starts, width)[0], 2)
    noise, rolled = (np.nanmedian(np.abs(steps)) for steps in (undone, np.diff(changes)))
    return width if noise < MOST_AMPLIFIED * width * rolled else 1


def gain(width: np.ndarray | int) -> np.ndarray | float:
    """The derivative of a reading in its rolling mean, which is about the width."""
    return (1 - DAMPING**width) / (1 - DAMPING)


def unroll(
    column: FloatArray, starts: BoolArray, width: int, state: FloatArray | None = None
) -> tuple[FloatArray, FloatArray | None]:
    """The readings, and the state from which the next batch goes on. A gap starts it afresh."""
    terms, result = ([gain(width)], DAMPING ** np.arange(width)), column.copy()
    at_rest, is_gap = lfilter_zi(*terms), np.isnan(column)
    cuts = np.flatnonzero(starts[1:] | (is_gap[1:] != is_gap[:-1])) + 1
    for first, piece in zip([0, *cuts], np.split(result, cuts), strict=True):
        if is_gap[first]:
            state = None
        else:
            before = at_rest * piece[0] if state is None or starts[first] else state
            piece[:], state = lfilter(*terms, piece, zi=before)
    return result, state

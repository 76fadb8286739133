"""The check that the times in a pandas index run forwards in even steps."""

import warnings
from datetime import timedelta
from typing import Any

import numpy as np

from sklearn_rational._typing import BoolArray

CLOCK_CHANGE = timedelta(hours=1)


def check_time_index(index: Any, starts: BoolArray) -> None:
    """Refuse times that are unsorted or uneven within a series. Any other index passes."""
    if index is None:
        return
    # In a MultiIndex, such as (house, time) or (day, time), the innermost times are the steps'.
    levels = (_readings(index.get_level_values(i)) for i in reversed(range(index.nlevels)))
    faults = [_fault(times, starts) for times in next(filter(None, levels), [])]
    if faults and all(faults):
        raise ValueError(f"The time index of X {faults[0]}")


def _readings(index: Any) -> list[Any]:
    """Each way to read the index as times: none, one, or two for text such as 01/02/2021."""
    import pandas as pd  # optional, but the index is its own

    if hasattr(index, "asi8"):  # a datetime, timedelta or period index
        return [index]
    if index.dtype.kind == "m":
        return [pd.TimedeltaIndex(index)]
    if index.dtype.kind == "M" or index.inferred_type in ("date", "datetime"):
        return [pd.DatetimeIndex(pd.to_datetime(index, utc=_is_zoned(index[0])))]
    if index.inferred_type != "string" or not isinstance(index[0], str) or index[0].isdigit():
        return []
    with warnings.catch_warnings(action="ignore"):  # pandas warns if it overrules dayfirst
        forms = [pd.tseries.api.guess_datetime_format(index[0], first) for first in (False, True)]
    readings = (
        pd.to_datetime(index, format=form, utc="%z" in form, errors="coerce")
        for form in dict.fromkeys(filter(None, forms))
    )
    return [times for times in readings if (times.isna() == index.isna()).all()]


def _is_zoned(time: Any) -> bool:
    return getattr(time, "tzinfo", None) is not None


def _fault(index: Any, starts: BoolArray) -> str | None:
    if index.hasnans:
        return "has missing times. Drop those rows or fill them in."
    firsts = np.flatnonzero(starts)
    for first, stop in zip(firsts, [*firsts[1:], len(starts)], strict=True):
        times = index[first:stop]
        steps = np.diff(times.asi8)
        if not len(steps):
            continue
        usual = np.argsort(steps)[(len(steps) - 1) // 2]
        uneven = np.abs(steps - steps[usual]) > steps[usual] / 2  # a clock's jitter is no gap
        if (steps <= 0).any():
            at = int(np.argmax(steps <= 0))
            return (
                f"is not sorted, or repeats a time, at {times[at + 1]}. "
                f"{_clock_advice(times, at, usual)}Use X.sort_index() and merge true repeats, or "
                "pass lengths if X holds several series."
            )
        # Calendar steps, such as business days, are even in their own way.
        if uneven.any() and not _is_calendar(times):
            at = int(np.argmax(uneven))
            return (
                f"has gaps or uneven steps, the first after {times[at]}. "
                f"{_clock_advice(times, at, usual)}Rows must be evenly spaced: use "
                "X.resample(step).mean(), which marks the missing steps with NaN, or pass "
                "lengths to treat the pieces as separate series."
            )
    return None


def _clock_advice(times: Any, odd: int, usual: int) -> str:
    """What to do first if local times have one step an hour longer or shorter than the usual."""
    if times.dtype.kind != "M" or _is_zoned(times[0]):
        return ""
    step, odd_step = (times[at + 1] - times[at] for at in (usual, odd))
    if step <= timedelta(0) or abs(abs(odd_step - step) - CLOCK_CHANGE) > step / 2:
        return ""
    return (
        "If these are local times across a clock change, no reading is lost or repeated: call "
        'X.tz_localize(zone, ambiguous="infer") and do nothing else. If not: '
    )


def _is_calendar(times: Any) -> bool:
    """Whether pandas vouches for the steps. A period index has a frequency even with gaps."""
    if times.dtype.kind not in "mM":
        return False
    return times.freq is not None or type(times)(times, freq="infer").freq is not None

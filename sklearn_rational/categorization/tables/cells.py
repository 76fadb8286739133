"""What one cell is: a gap, a number, a time or a word, whatever type holds it."""

import datetime as dt
import math
import re
import unicodedata
from collections.abc import Iterable
from decimal import Decimal
from numbers import Integral, Real
from typing import Any

import numpy as np
from narwhals.dependencies import get_pandas

NUMBER_KINDS = "biuf"
INEXACT = 2**53  # from here on, neighbouring integers share a float
LONGEST_QUOTE = 50
NUMERAL = re.compile(r" *[+-]?(\d{1,30}|(\d+(\.\d*)?|\.\d+)([eE][+-]?\d+)?) *")
PADDED_CODE = re.compile(r"0\d{3,}")  # such as a postal code; "07" is a number
TRUTHS = {
    spelling(str(truth)): truth
    for truth in (False, True)
    for spelling in (str, str.lower, str.upper)
}

INSTANT, DURATION, TIME_OF_DAY = "date", "duration", "time"
EPOCH = dt.datetime(1970, 1, 1)
DAY = 86_400  # seconds
TIME_TYPES = (dt.date, dt.timedelta, dt.time, np.datetime64, np.timedelta64)


def is_missing(value: Any) -> bool:
    """Whether a cell is None, NaN, NaT or pandas' NA."""
    return value is None or value is getattr(get_pandas(), "NA", None) or bool(value != value)


def is_number(value: Any) -> bool:
    if type(value) in (str, int, float):  # asking an abstract class takes ten times as long
        return type(value) is not str
    return isinstance(value, Real | Decimal | np.bool_) and not isinstance(value, np.timedelta64)


def as_number(value: Any) -> Any:
    """The number that a cell is or spells, the same at single and double precision; else None."""
    if isinstance(value, str):
        if not (match := NUMERAL.fullmatch(value)):
            return TRUTHS.get(value)
        value = float(value) if match[2] else int(value)
    if isinstance(value, int):
        return value
    if isinstance(value, TIME_TYPES):
        return seconds(value)
    if not is_number(value):
        return None
    if abs(value) < 2**24 and float(single := np.float32(value)) == float(value):
        return float(str(single))
    return value if isinstance(value, np.integer) else float(value)


def parsed(value: Any) -> Any:
    """A numeral or a time as its number, and any other cell as it is."""
    if not isinstance(value, str):
        return seconds(value) if isinstance(value, TIME_TYPES) else value
    if not (match := NUMERAL.fullmatch(value.strip())):
        return value
    if not match[2]:
        return int(value)
    return number if math.isfinite(number := float(value)) else value


def is_word(value: Any) -> bool:
    """Whether a cell is text that spells no number."""
    return isinstance(value, str) and (value[:1].isalpha() or parsed(value) is value)


def is_blank(value: Any) -> bool:
    return isinstance(value, str) and not value.strip()


def is_code(value: Any) -> bool:
    """Whether a cell has digits that a float would lose: leading zeros, or too many."""
    if type(value) is int:
        return abs(value) >= INEXACT
    if isinstance(value, str) and PADDED_CODE.fullmatch(value):
        return True
    return isinstance(number := parsed(value), Integral) and not -INEXACT < int(number) < INEXACT


def folded(value: Any) -> Any:
    """A word without its case, its padding and its choice of Unicode form."""
    return (
        unicodedata.normalize("NFKC", value).strip().casefold() if isinstance(value, str) else value
    )


def clock_of(value: Any) -> str:
    """The kind of time that a cell is, or "" if it is none."""
    if isinstance(value, dt.timedelta | np.timedelta64):
        return DURATION
    if isinstance(value, dt.time):
        return TIME_OF_DAY
    return INSTANT if isinstance(value, TIME_TYPES) else ""


def seconds(time: Any) -> float:
    """Seconds since 1970 in UTC, since midnight, or in all."""
    if isinstance(time, np.datetime64 | np.timedelta64):
        return float(array_seconds(np.array([time]))[0])
    if isinstance(time, dt.time):
        time = dt.datetime.combine(EPOCH, time, tzinfo=None)
    elif not isinstance(time, dt.datetime | dt.timedelta):
        time = dt.datetime.combine(time, dt.time())
    if isinstance(time, dt.datetime):
        time = time - (EPOCH if time.tzinfo is None else EPOCH.replace(tzinfo=dt.UTC))
    return time.days * DAY + time.seconds + time.microseconds / 1e6


def array_seconds(times: np.ndarray) -> np.ndarray:
    """``seconds`` of each cell of a datetime64 or timedelta64 array, and NaN for NaT."""
    whole = times.astype(f"{times.dtype.kind}8[s]")
    return whole.view(np.int64) + (times - whole) / np.timedelta64(1, "s")


def as_times(numbers: np.ndarray, clock: str) -> np.ndarray:
    """The inverse of ``seconds`` to a microsecond, as objects of the ``datetime`` module."""
    whole = np.floor(numbers)
    spans = whole.astype("m8[s]") + np.rint(1e6 * (numbers - whole)).astype("m8[us]")
    if clock == DURATION:
        return spans.astype(object)
    instants = (np.datetime64(EPOCH, "us") + spans).astype(object)
    return instants if clock == INSTANT else np.array([t and t.time() for t in instants], object)


def as_days(cells: np.ndarray) -> np.ndarray:
    """Instants as dates if all of them are at midnight, and any other cells as they are."""
    instants = [cell for cell in cells if isinstance(cell, dt.datetime)]
    if any(instant.time() != dt.time() for instant in instants):
        return cells
    return np.fromiter((c.date() if isinstance(c, dt.datetime) else c for c in cells), object)


def quoted(value: Any) -> str:
    """A cell for a message."""
    long = isinstance(value, str) and len(value) > LONGEST_QUOTE
    return repr(f"{value[:LONGEST_QUOTE]}..." if long else value)


def in_order(values: Iterable[Any]) -> list[Any]:
    """Sort values, numbers first, also where their types are mixed."""
    try:
        return sorted(values)
    except TypeError:
        return sorted(values, key=lambda v: (0, v) if is_number(v) else (1, str(v)))


def as_array(values: list[Any]) -> np.ndarray:
    """An array of numbers if all are numbers that it holds exactly, and of objects otherwise."""
    if all(map(is_number, values)) and (numbers := np.array(values)).tolist() == values:
        return numbers
    return np.fromiter(values, object)

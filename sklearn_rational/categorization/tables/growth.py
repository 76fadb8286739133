"""How a feature grows with the values of a call: its type, its codes and its marks."""

import re
import warnings
import zlib
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from sklearn_rational._storage import record
from sklearn_rational._typing import IntArray
from sklearn_rational.categorization.tables.cells import as_number, is_number
from sklearn_rational.categorization.tables.features import (
    DISCRETE,
    EMPTY,
    IDENTIFIER,
    NUMERIC,
    Feature,
)
from sklearn_rational.categorization.tables.table import Text

MOST_WHOLE_LEVELS = 10
MOST_MARKS = 20  # words, such as "?", in a column that is otherwise measurements
MOST_REFUSED_WORDS = 3  # in the published model; with more, such a column is names
LEAST_BINARY_ROWS = 8  # that show a column of two fractions to hold no others
MOST_LEVELS, ROWS_A_LEVEL = 10_000, 10  # beyond both, values cost more than they tell
LEAST_IDENTIFIER_CELLS = 90
LEFT_OUT_ABOVE, TAKEN_BACK_BELOW = 0.85, 0.75  # the share of the cells that are distinct
N_HASHES = 512  # count distinct values to about 4%
FORMATTED = re.compile(r"[^\w<>≤≥]*\d+([^\w\s-]\s?\d+|\s\d{3}|-\d+-\d+|[\sT]\d\d:\d\d)*[^\w+]*")


@record("repeats")
class Repeats(NamedTuple):
    """How often the values of a column that is left out repeat, without keeping the values.

    The k smallest hashes estimate the number of distinct ones (Bar-Yossef et al., 2002).
    """

    hashes: IntArray

    def after(self, values: list[Any]) -> "Repeats":
        crcs = np.fromiter((zlib.crc32(ascii(v).encode()) for v in values), np.uint32, len(values))
        crcs = (crcs ^ (crcs >> 15)) * np.uint32(0x85EBCA6B)  # a checksum alone is not uniform
        return Repeats(np.union1d(self.hashes, crcs)[:N_HASHES].copy())

    @property
    def n_distinct(self) -> float:
        full = len(self.hashes) == N_HASHES
        return (N_HASHES - 1) * 2.0**32 / float(self.hashes[-1]) if full else len(self.hashes)


NO_REPEATS = Repeats(np.empty(0, np.uint32))


def looks_numeric(numbers: np.ndarray) -> bool:
    """Whether these distinct numbers are measurements: many of them, or any that is not whole."""
    return (
        len(numbers) > MOST_WHOLE_LEVELS
        or not (np.isfinite(numbers) & (numbers == np.rint(numbers))).all()
    )


def _plain(values: list[Any]) -> list[Any]:
    return [int(v) if isinstance(v, float) and v.is_integer() else v for v in values]


def _too_many(n_values: float, n_rows: int) -> bool:
    return n_values > max(MOST_LEVELS, n_rows // ROWS_A_LEVEL)


def _left_out(feature: Feature, values: list[Any], n_values: int, n_cells: int) -> Feature:
    example = next((value for value in values if not is_number(value)), values[0])
    warnings.warn(
        f"Column {feature.name!r} has {n_values:,} distinct values in {n_cells:,} rows, like an "
        f"identifier, so it is left out. One is {example!r}. If they are numbers or dates, "
        "convert them; to keep them as names, list them in `categories`.",
        stacklevel=2,
    )
    return replace(feature, kind=IDENTIFIER, codes={})


def _spells_measurements(name: str, values: list[Any]) -> bool:
    """Whether objects are many numbers. Whole numbers that are all written as text are codes."""
    numbers, words = [], []
    for value in values:
        try:
            numbers.append(float(value))
        except (TypeError, ValueError):
            words.append(value)
            if len(words) > MOST_REFUSED_WORDS:
                return False
    whole = all(map(float.is_integer, numbers))
    if not words and any(map(is_number, values)):
        return len(set(map(as_number, values))) > MOST_WHOLE_LEVELS or not whole
    measured = len(numbers) > MOST_WHOLE_LEVELS and not whole
    if measured and words:
        raise ValueError(
            f"Column {name!r} holds numbers and also {words}. List those in missing_values, or say "
            "which columns are numeric with numeric_features."
        )
    return measured


def grow_published(feature: Feature, values: list[Any], text: Text | None, n_rows: int) -> Feature:
    """In the published model a column's first values settle its type: discrete or numeric."""
    if feature.kind == EMPTY:
        if text is None:
            numeric = looks_numeric(np.array(values))
        else:
            numeric = not text.categorical and _spells_measurements(feature.name, values)
        if numeric:
            return replace(feature, kind=NUMERIC)
        feature = replace(feature, kind=DISCRETE)
    new = feature.new_values(_plain(values))
    if _too_many(n_values := len(feature.codes) + len(new), n_rows) and not feature.declared:
        return _left_out(feature, new, n_values, n_rows)
    return feature.with_values(new)


def _warn_of_formats(before: Feature, after: Feature) -> None:
    """Say once that numbers or dates in a format of their own are being read as words."""
    least = 1 if after.kind == NUMERIC else MOST_WHOLE_LEVELS + 1
    if len(after.codes) >= least and not after.pinned and len(before.codes) <= MOST_MARKS:
        old, new = (
            [v for v in f.codes if isinstance(v, str) and FORMATTED.fullmatch(v)]
            for f in (before, after)
        )
        if len(old) < least <= len(new):
            warnings.warn(
                f"Column {after.name!r} holds text such as {new[0]!r}, which is no number to "
                "Python, so it is read as names without order. If these are numbers or dates, "
                "convert them.",
                stacklevel=2,
            )


def _with_marks(feature: Feature, words: list[Any]) -> Feature:
    new, room = feature.new_values(words), MOST_MARKS - len(feature.codes)
    if len(new) > max(room, 0):
        warnings.warn(
            f"Column {feature.name!r} is numeric, but holds more than {MOST_MARKS} different "
            f"words. Further ones, such as {new[-1]!r}, count as missing.",
            stacklevel=2,
        )
        return feature
    return feature.with_values(new)


def _is_measured(numbers: np.ndarray, n_words: int, n_rows: int) -> bool:
    if len(numbers) == 2 and n_rows >= LEAST_BINARY_ROWS:
        return False
    return n_words <= min(MOST_MARKS, len(numbers)) and len(numbers) > 0 and looks_numeric(numbers)


def grow(
    feature: Feature, values: list[Any], text: Text | None, clock: str, n_rows: int
) -> Feature:
    """Under "auto" a feature is what all of its values so far say, so it may yet turn numeric."""
    before = feature
    if feature.kind == NUMERIC:
        feature = _with_marks(feature, [v for v in values if np.isnan(feature.number(v))])
    else:
        if text is not None and text.categorical and not feature.codes:
            feature = replace(feature, pinned=True)
        if text is not None and text.order and feature.number_slot < 0 and not feature.order:
            words_only = not all(map(is_number, text.order))
            feature = replace(feature, order=text.order if words_only else ())
        new = feature.new_values(_plain(values))
        known = [*feature.codes, *new]
        words = [] if text is None and not feature.codes else [v for v in known if not is_number(v)]
        numbers = np.array([v for v in known if is_number(v)] if words else known, float)
        if not feature.pinned and (
            _is_measured(numbers, len(words), n_rows) or (clock and len(words) <= MOST_MARKS)
        ):
            feature = Feature(feature.name, NUMERIC, feature.column, -1, feature.number_slot)
            feature = _with_marks(replace(feature, clock=clock), words)
        else:
            feature = replace(feature, kind=DISCRETE) if feature.kind == EMPTY else feature
            feature = feature.with_values(new)
    return before if feature is before else feature


def judge_repeats(
    before: Feature, after: Feature, values: list[Any], repeats: Repeats, n_cells: int
) -> tuple[Feature, Repeats]:
    """Leave out a column of words that hardly repeat, and take it back once they do."""
    if after.kind == IDENTIFIER:
        repeats = repeats.after(_plain(values))
        n_values = repeats.n_distinct
        if n_values > TAKEN_BACK_BELOW * n_cells or _too_many(2 * n_values, n_cells):
            return after, repeats
        fresh = Feature(after.name, DISCRETE, after.column, -1, after.number_slot, pinned=True)
        return fresh.with_values(_plain(values)), NO_REPEATS
    n_values = len(after.codes)
    rare = n_cells >= LEAST_IDENTIFIER_CELLS and n_values > LEFT_OUT_ABOVE * n_cells
    if after.kind == DISCRETE and (rare or _too_many(n_values, n_cells)) and not after.order:
        known = list(after.codes)
        out = replace(_left_out(after, known, n_values, n_cells), n_values=before.n_values)
        return out, NO_REPEATS.after(known)
    _warn_of_formats(before, after)
    return after, repeats

"""How a feature grows with the values of a call: its type, its codes and its marks."""

import re
import warnings
from dataclasses import replace
from typing import Any

import numpy as np

from sklearn_rational.categorization.tables.cells import as_number, is_number, quoted
from sklearn_rational.categorization.tables.features import (
    DISCRETE,
    EMPTY,
    MOST_WHOLE_LEVELS,
    NUMERIC,
    Feature,
)
from sklearn_rational.categorization.tables.identifiers import left_out, too_many
from sklearn_rational.categorization.tables.table import Text

MOST_MARKS = 50  # words, such as "?", in a column that is otherwise measurements
MOST_REFUSED_WORDS = 3  # in the published model; with more, such a column is names
LEAST_BINARY_ROWS = 8  # that show a column of two fractions to hold no others
FORMATTED = re.compile(  # an amount, a date or a time; not "<5", "10-19" or "3+"
    r"[-+(]?[$€£¥]?\s?\d[\d\s,.']*[%€)]?|\d+([-./])\d+\1\d+([ T]\d.*)?|\d+:\d\d(:[\d.]+)?"
)


def looks_numeric(numbers: np.ndarray) -> bool:
    """Whether these distinct numbers are measurements: many of them, or any that is not whole."""
    return (
        len(numbers) > MOST_WHOLE_LEVELS
        or not (np.isfinite(numbers) & (numbers == np.rint(numbers))).all()
    )


def _plain(values: list[Any]) -> list[Any]:
    return [int(v) if isinstance(v, float) and v.is_integer() else v for v in values]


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
    if too_many(n_values := len(feature.codes) + len(new), n_rows) and not feature.declared:
        return left_out(feature, new, n_values, n_rows)
    return feature.with_values(new)


def _doubt(feature: Feature) -> str:
    """Why a column's numbers may be read as names, if they may."""
    words = [value for value in feature.codes if not is_number(value)]
    formatted = [
        word for word in words if isinstance(word, str) and FORMATTED.fullmatch(word.strip())
    ]
    if len(formatted) > (len(words) // 2 if feature.kind == DISCRETE else 0):
        return f"text such as {formatted[0]!r}, which is no number to Python"
    if feature.kind == DISCRETE and words and feature.n_values > 2 * len(words) > 2 * MOST_MARKS:
        return f"numbers and also {len(words):,} different words, such as {quoted(words[0])}"
    return ""


def warn_of_misreading(before: Feature, after: Feature) -> None:
    """Say once that what may be numbers or dates is being read as names."""
    judged = after.pinned or len(before.codes) > 4 * MOST_MARKS
    if not judged and (doubt := _doubt(after)) and not _doubt(before):
        warnings.warn(
            f"Column {after.name!r} holds {doubt}, so each is read as a name. If they are numbers "
            "or dates, convert them; if they are names, make the column categorical.",
            stacklevel=2,
        )


def _with_marks(feature: Feature, values: list[Any], any_number: bool) -> Feature:
    new = feature.new_values([value for value in values if np.isnan(feature.number(value))])
    if len(new) > (MOST_MARKS if any_number or len(new) < len(values) else 1):
        raise ValueError(
            f"Column {feature.name!r} is numeric, but holds {len(new):,} different words, such as "
            f"{quoted(new[0])}. Convert them to numbers, or list gaps in missing_values."
        )
    if len(feature.codes) + len(new) <= MOST_MARKS:
        return feature.with_values(new)
    warnings.warn(
        f"Column {feature.name!r} is numeric, but holds more than {MOST_MARKS} different words. "
        f"Further ones, such as {quoted(new[0])}, count as missing.",
        stacklevel=2,
    )
    return feature


def _is_measured(values: list[Any], n_rows: int) -> bool:
    numbers = np.array([value for value in values if is_number(value)], float)
    few_words = len(values) - len(numbers) <= min(MOST_MARKS, len(numbers))
    binary = len(numbers) == 2 and n_rows >= LEAST_BINARY_ROWS
    return few_words and looks_numeric(numbers) and not binary


def grow(feature: Feature, values: list[Any], text: Text | None, n_rows: int) -> Feature:
    """Under "auto" a feature is what all of its values so far say, so it may yet turn numeric."""
    if feature.kind == NUMERIC:
        return _with_marks(feature, values, any_number=text is None or n_rows > len(text.positions))
    if text is not None and text.categorical and not feature.codes:
        few_numbers = len(text.order) <= MOST_WHOLE_LEVELS and all(map(is_number, text.order))
        feature = replace(feature, pinned=True, order=() if few_numbers else text.order)
    known = list(dict.fromkeys([*feature.codes, *values]))
    if not feature.pinned and _is_measured(known, n_rows):
        numeric = replace(feature, kind=NUMERIC, slot=-1, codes={}, n_values=0)
        return numeric.with_values(value for value in known if not is_number(value))
    if text is None and too_many(len(known), n_rows) and not feature.declared:
        return left_out(feature, known, len(known), n_rows)
    feature = replace(feature, kind=DISCRETE) if feature.kind == EMPTY else feature
    return feature.with_values(_plain(values))

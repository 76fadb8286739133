"""Read class labels, which may be missing, into the label column of the rows."""

import warnings
from collections import Counter
from dataclasses import replace
from typing import Any

import numpy as np
from sklearn.utils import column_or_1d

from sklearn_rational._typing import BoolArray, IntArray
from sklearn_rational.categorization.tables.cells import as_array, folded, is_blank, is_number
from sklearn_rational.categorization.tables.containers import as_cells
from sklearn_rational.categorization.tables.encoder import text_lookup
from sklearn_rational.categorization.tables.features import Feature
from sklearn_rational.categorization.tables.table import Text, factorize

LEAST_TARGET_VALUES = 50  # fewer distinct numbers may well be classes
NEARLY_ALL, MANY = 0.8, 0.25  # distinct values for each row
MOST_LONE_CLASSES = 1000  # words; a few examples of many kinds are a real task
SCATTERED = 10  # the range of the values for each of them; codes of classes are close together


def read_labels(y: Any, n_rows: int | None = None) -> Text:
    """The distinct labels and each row's position among them. A blank label is missing."""
    if type(y) is not np.ndarray or y.ndim != 1:
        y = as_cells(y)
        if y.dtype != object or y.ndim != 1:
            y = column_or_1d(y, warn=True)
    if n_rows is not None and len(y) != n_rows:
        raise ValueError(f"X and y have inconsistent numbers of samples: {n_rows} and {len(y)}.")
    text = factorize(y)
    return text.mapped([None if is_blank(value) else value for value in text.values])


def present_labels(y: Any, n_rows: int) -> tuple[BoolArray, np.ndarray]:
    """Which rows have a label, and those labels."""
    text = read_labels(y, n_rows)
    present = text.positions >= 0
    return present, as_array(text.values)[text.positions[present]]


def refuse_regression_target(text: Text) -> None:
    """Refuse labels that hardly repeat: each would be a class with nothing to learn from."""
    n_values, n_rows = len(text.values), text.n_present
    if n_values < LEAST_TARGET_VALUES:
        return
    if all(map(is_number, text.values)):
        scattered = float(max(text.values)) - float(min(text.values)) > SCATTERED * n_values
        if n_values > (MANY if scattered else NEARLY_ALL) * n_rows:
            raise ValueError(
                f"Unknown label type: y has {n_values:,} different numbers in {n_rows:,} rows, so "
                "it looks like a regression target. If they are classes, pass them as strings."
            )
    elif n_values > max(MOST_LONE_CLASSES, NEARLY_ALL * n_rows):
        raise ValueError(
            f"y has {n_values:,} different labels in {n_rows:,} rows, so it looks like an "
            "identifier. If they are classes, list them in the `classes` of partial_fit."
        )


def with_classes(label: Feature, values: list[Any]) -> Feature:
    """The label that knows these classes too."""
    grown = label.with_values(values)
    if grown is label:
        return label
    classes, new = list(grown.codes), list(grown.codes)[len(label.codes) :]
    if len({is_number(value) for value in [classes[0], *new]}) > 1:
        raise ValueError(f"y mixes numbers with other labels: {classes[:10]}.")
    if is_number(classes[0]):
        if not np.isfinite(np.array(new, float)).all():
            raise ValueError("Input y contains infinity.")
        if any(value != int(value) for value in new):
            raise ValueError("Unknown label type: continuous. y must hold classes.")
    else:
        spellings, added = Counter(map(folded, classes)), set(map(folded, new))
        if alike := [v for v in classes if spellings[folded(v)] > 1 and folded(v) in added]:
            warnings.warn(
                f"The labels {alike[:10]} differ only in case or spaces, and are separate classes.",
                stacklevel=2,
            )
    return grown


def declare_classes(label: Feature, classes: Any) -> Feature:
    """The label with exactly these classes, which must include all that it has seen."""
    listed = read_labels(classes).values
    if left_out := list(label.codes.keys() - set(listed)):
        raise ValueError(f"classes leaves out {left_out}, which the model already has.")
    if label.declared:
        return with_classes(label, listed)
    return replace(with_classes(label, listed), declared=True)


def learn_labels(label: Feature, y: Any, n_rows: int) -> tuple[Feature, IntArray]:
    """The label that knows the classes of ``y`` too, and the code of each row."""
    text = read_labels(y, n_rows)
    label = with_classes(label, text.values)
    return label, text_lookup(label, text)[text.positions]

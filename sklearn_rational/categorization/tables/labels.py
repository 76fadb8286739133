"""Read class labels, which may be missing, into the label column of the rows."""

from dataclasses import replace
from typing import Any

import numpy as np
from sklearn.utils import column_or_1d
from sklearn.utils.multiclass import type_of_target

from sklearn_rational._typing import IntArray
from sklearn_rational.categorization.tables.encoder import text_lookup
from sklearn_rational.categorization.tables.features import Feature
from sklearn_rational.categorization.tables.reading import Text, as_cells, factorize, is_number


def _read(y: Any) -> Text:
    if type(y) is not np.ndarray or y.ndim != 1:
        cells = as_cells(y)
        if cells.dtype == object and cells.ndim == 1:
            return factorize(cells)
        y = column_or_1d(cells, warn=True)
    return factorize(y)


def _grown(label: Feature, values: list[Any]) -> Feature:
    grown = label.with_values(values)
    if grown is not label:
        classes = list(grown.codes)
        if len({is_number(value) for value in classes}) > 1:
            raise ValueError(f"y mixes numbers with other labels: {classes[:10]}.")
        if is_number(classes[0]):
            if not np.isfinite(classes).all():
                raise ValueError("Input y contains infinity.")
            if (kind := type_of_target(np.array(classes))) == "continuous":
                raise ValueError(f"Unknown label type: {kind}. y must hold classes.")
    return grown


def declare_classes(label: Feature, classes: Any) -> Feature:
    """The label with exactly these classes, which must include all that it has seen."""
    listed = _read(classes).values
    if left_out := [value for value in label.codes if value not in listed]:
        raise ValueError(f"classes leaves out {left_out}, which the model already has.")
    if label.declared:
        return _grown(label, listed)
    return replace(_grown(label, listed), declared=True)


def learn_labels(label: Feature, y: Any, n_rows: int) -> tuple[Feature, IntArray]:
    """The label that knows the classes of ``y`` too, and the code of each row."""
    text = _read(y)
    if len(text.positions) != n_rows:
        raise ValueError(
            f"X and y have inconsistent numbers of samples: {n_rows} and {len(text.positions)}."
        )
    label = _grown(label, text.values)
    return label, text_lookup(label, text)[text.positions]

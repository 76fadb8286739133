"""The categorizer's ``class_weight``, as a factor for each class."""

import math
from typing import Any

import numpy as np

from sklearn_rational._typing import FloatArray
from sklearn_rational.categorization.learning.refinement.folds import weigh_classes
from sklearn_rational.categorization.rows import MISSING
from sklearn_rational.categorization.tables.batch import Batch
from sklearn_rational.categorization.tables.cells import is_number
from sklearn_rational.categorization.tables.features import Feature


def _listed(class_weight: Any, label: Feature, streaming: bool) -> FloatArray:
    if not isinstance(class_weight, dict) or not all(
        is_number(weight) and 0 <= weight < math.inf for weight in class_weight.values()
    ):
        raise ValueError(
            "class_weight must be None, 'balanced', or a dict from classes to weights of 0 or "
            f"more; got {class_weight!r}."
        )
    codes = np.array([label.code(value) for value in class_weight], int)
    unknown = [value for value, code in zip(class_weight, codes, strict=True) if code == MISSING]
    # A fold may lack a class, but then it lacks no weight. In a stream, a class may yet come.
    if unknown and len(codes) - len(unknown) < label.n_values and (label.declared or not streaming):
        raise ValueError(
            f"class_weight names {unknown}, but the classes are {[*label.codes][:10]}."
        )
    weights = np.ones(label.n_values + 1)
    weights[codes] = list(class_weight.values())
    return weights[:-1]


def class_weights(
    class_weight: Any, label: Feature, batch: Batch, before: FloatArray, *, streaming: bool
) -> tuple[FloatArray, FloatArray]:
    """Each class's factor, and each class's total before weighting, which was ``before``."""
    totals = weigh_classes(batch, label.n_values)
    totals[: len(before)] += before
    if isinstance(class_weight, str) and class_weight == "balanced":
        each = totals.sum() / max(np.count_nonzero(totals), 1)
        factors = np.divide(each, totals, out=np.ones(len(totals)), where=totals > 0)
    else:
        factors = _listed(class_weight, label, streaming)
    return factors, totals

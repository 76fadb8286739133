"""The names and number of an input's columns, checked alike for every kind of data frame."""

from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
from narwhals.dependencies import is_pandas_dataframe
from sklearn.base import BaseEstimator
from sklearn.utils.validation import validate_data


def check_columns(estimator: BaseEstimator, X: Any, matrix: Any, reset: bool) -> None:
    """Set or check ``n_features_in_`` and ``feature_names_in_``; ``matrix`` is X as an array."""
    names, known = _column_names(X), getattr(estimator, "feature_names_in_", None)
    same = names == (None if known is None else known.tolist())
    if not reset and same and matrix.shape[1] == estimator.n_features_in_:
        return
    # Before 1.9, scikit-learn does not see the names of a polars frame.
    if names and known is not None and not reset and not is_pandas_dataframe(X):
        raise ValueError(
            "The feature names should match those that were passed during fit. Feature names must "
            f"be in the same order as they were in fit: got {names[:10]}, but expected "
            f"{known[:10].tolist()}."
        )
    validate_data(estimator, X if names else matrix, reset=reset, skip_check_array=True)
    if reset and names:
        estimator.feature_names_in_ = np.array(names, object)


def _column_names(X: Any) -> list[str] | None:
    """The names of a data frame's columns, if they are strings."""
    if is_pandas_dataframe(X):
        names = X.columns.tolist()
        return names if any(isinstance(name, str) for name in names) else None
    return nw.from_native(X).columns if nw.dependencies.is_into_dataframe(X) else None

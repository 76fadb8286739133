"""Checks on what users pass as a series."""

import warnings
from datetime import date, time, timedelta
from numbers import Real
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_array

from sklearn_rational._names import check_columns
from sklearn_rational._parameters import is_auto
from sklearn_rational._typing import BoolArray, FloatArray
from sklearn_rational.factorial.time_index import check_time_index

_SHAPE = "X must have shape (n_steps, n_channels)"


def check_series(
    estimator: BaseEstimator, X: Any, lengths: ArrayLike | None, reset: bool, y: Any = None
) -> tuple[FloatArray, BoolArray]:
    """Return X as floats with NaN for missing cells, and the steps at which a series starts."""
    data = nw.from_native(X, eager_only=True, allow_series=True, pass_through=True)
    if isinstance(data, nw.Series):  # one channel, whose name counts only if it has one
        column = data.alias(data.name or "0").to_frame()
        X = column.to_native() if data.name else _numeric_frame(column).to_numpy()
    frame = nw.from_native(X, eager_only=True, pass_through=True)
    X = _numeric_frame(frame).to_native() if isinstance(frame, nw.DataFrame) else _numeric_array(X)
    values = check_array(
        X, dtype=np.float64, ensure_all_finite="allow-nan", estimator=estimator, input_name="X"
    )
    check_columns(estimator, X, values, reset)
    if max(np.fmax.reduce(values, axis=None), -np.fmin.reduce(values, axis=None)) > 1e150:
        raise ValueError("X has values beyond 1e150, whose squares overflow. Rescale it.")
    n_steps, n_channels = values.shape
    _check_ignored(y, n_steps)
    starts = series_starts(lengths, n_steps)
    if isinstance(data, nw.DataFrame | nw.Series):
        check_time_index(nw.maybe_get_index(data), starts)
    if reset and n_channels > n_steps:
        warnings.warn(
            f"X has more channels than steps. {_SHAPE}, got {values.shape}: if its rows are "
            "channels, pass X.T; if they are series, stack them end to end and pass lengths.",
            stacklevel=3,
        )
    return values, starts


def series_starts(lengths: ArrayLike | None, n_steps: int) -> BoolArray:
    sizes = np.asarray([n_steps] if lengths is None else lengths)
    whole = sizes.ndim == 1 and sizes.dtype.kind in "iuf" and (sizes == np.floor(sizes)).all()
    if not whole or (sizes < 1).any() or sizes.sum() != n_steps:
        raise ValueError(
            f"lengths must have shape (n_series,) and hold positive integers that sum to the "
            f"{n_steps} rows of X, got {np.array2string(sizes, threshold=10)}."
        )
    starts = np.zeros(n_steps, bool)
    starts[(np.cumsum(sizes) - sizes).astype(int)] = True
    return starts


def check_choice(name: str, value: Any, *choices: Any) -> None:
    if not (isinstance(value, str | bool | np.bool_) and value in choices):
        raise ValueError(f"{name} must be one of {', '.join(map(repr, choices))}, got {value!r}.")


def check_positive(name: str, value: Any, *, auto: bool = False, whole: bool = False) -> Any:
    """Return a positive finite number, or None for "auto" where that is allowed."""
    if auto and is_auto(value):
        return None
    is_number = isinstance(value, int | np.integer if whole else Real) and type(value) is not bool
    if not (is_number and 0 < value < np.inf):
        kind = "a positive integer" if whole else "a positive number"
        raise ValueError(f"""{name} must be {kind}{' or "auto"' * auto}, got {value!r}.""")
    return int(value) if whole else float(value)


def _numeric_frame(frame: nw.DataFrame) -> nw.DataFrame:
    """The frame, with floats in place of numbers held as text or objects."""
    for name, dtype in frame.schema.items():
        if dtype.is_temporal():
            raise ValueError(
                f"Column {name!r} holds times, not a signal. Sort by it, make its steps even, "
                "and then drop it or make it the index."
            )
        if not (dtype.is_numeric() or dtype == nw.Boolean):
            column = frame.get_column(name)
            cells = np.where(column.is_null().to_numpy(), np.nan, np.array(column.to_list(), "O"))
            floats = nw.new_series(name, _floats(cells, name), backend=frame.implementation)
            frame = frame.with_columns(floats)
    return frame


def _numeric_array(X: Any) -> Any:
    """X, once it is known to be one table that holds no text but numbers."""
    if isinstance(X, list | tuple):
        holds_series = any(np.ndim(item) > 1 or hasattr(item, "to_frame") for item in X[:1])
        if holds_series or len({np.size(item) for item in X}) > 1:
            raise ValueError(
                f"{_SHAPE}, got a list of series. Stack them end to end and pass "
                "lengths=[len(series) for series in X]; or, if they are channels, side by side."
            )
        X = np.array(X)
    if np.ma.isMaskedArray(X):
        X = np.ma.filled(X.astype(float), np.nan)
    if len(shape := getattr(X, "shape", (0, 0))) != 2:
        raise ValueError(
            f"{_SHAPE}, got {shape}. Reshape your data: X.reshape(-1, 1) for one channel; for "
            "several series, stack them end to end and pass lengths."
        )
    if isinstance(X, np.ndarray) and X.dtype.kind in "mM":
        raise ValueError("X holds times, not a signal.")
    if isinstance(X, np.ndarray) and X.dtype.kind in "OSU" and X.size:
        return np.column_stack([_floats(cells, d) for d, cells in enumerate(X.T)])
    return X


def _floats(cells: np.ndarray, name: object) -> FloatArray:
    try:
        return cells.astype(float)
    except (TypeError, ValueError) as error:
        is_time = any(isinstance(cell, date | time | timedelta) for cell in cells)
        raise (ValueError if is_time else type(error))(
            f"Column {name!r} does not hold numbers ({error}). Drop it, or convert it to floats "
            "with NaN for the gaps. A column of times belongs in the index."
        ) from None


def _check_ignored(y: Any, n_steps: int) -> None:
    """A pipeline may pass a target for each step. Anything else was meant for another argument."""
    shape = None if y is None else y.shape if hasattr(y, "shape") else np.asarray(y).shape
    if shape is not None and shape[:1] != (n_steps,):
        raise ValueError(
            f"y is ignored, but has shape {shape} for {n_steps} steps. If it holds the lengths of "
            "several series, pass it by name: lengths=..."
        )

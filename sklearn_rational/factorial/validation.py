"""Checks on what users pass as a series."""

from numbers import Real
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator
from sklearn.utils.validation import validate_data

from sklearn_rational._parameters import is_auto
from sklearn_rational._typing import BoolArray, FloatArray

_SHAPE = "X must have shape (n_steps, n_channels)"


def check_series(
    estimator: BaseEstimator, X: Any, lengths: ArrayLike | None, reset: bool
) -> tuple[FloatArray, BoolArray]:
    """Return X as floats with NaN for missing cells, and the steps at which a series starts."""
    frame = nw.from_native(X, eager_only=True, pass_through=True)
    is_frame = isinstance(frame, nw.DataFrame)
    if is_frame:
        _check_columns(frame)
        if frame.implementation.is_pandas() and any(
            dtype == np.dtype(object) for dtype in X.dtypes
        ):
            X = X.mask(X.isna(), np.nan)  # pd.NA among objects does not convert to a float
    elif np.ma.isMaskedArray(X):
        X = np.ma.filled(X.astype(float), np.nan)
    shape = np.shape(X) if isinstance(X, list | tuple) else getattr(X, "shape", (0, 0))
    if len(shape) != 2:
        raise ValueError(
            f"{_SHAPE}, got {shape}. Reshape your data: X.reshape(-1, 1) for one channel; for "
            "several series, stack them end to end and pass lengths."
        )
    values = validate_data(
        estimator, X, reset=reset, dtype=np.float64, ensure_all_finite="allow-nan"
    )
    if max(np.fmax.reduce(values, axis=None), -np.fmin.reduce(values, axis=None)) > 1e150:
        raise ValueError("X has values beyond 1e150, whose squares overflow. Rescale it.")
    starts = series_starts(lengths, len(values))
    if is_frame:
        _check_time_index(nw.maybe_get_index(frame), starts)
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


def _check_columns(frame: nw.DataFrame) -> None:
    for name, dtype in frame.schema.items():
        if dtype.is_temporal():
            raise ValueError(
                f"Column {name!r} holds times, not a signal. Sort by it, make its steps even, "
                "and then drop it or make it the index."
            )


def _check_time_index(index: Any, starts: BoolArray) -> None:
    if not hasattr(index, "asi8"):  # only pandas' datetime, timedelta and period indexes have it
        return
    if index.hasnans:
        raise ValueError("The time index of X has missing times. Drop those rows or fill them in.")
    firsts = np.flatnonzero(starts)
    for first, stop in zip(firsts, [*firsts[1:], len(starts)], strict=True):
        times = index[first:stop]
        steps = np.diff(times.asi8)
        if (steps <= 0).any():
            raise ValueError(
                f"The time index of X is not sorted, or repeats a time, at "
                f"{times[1 + np.argmax(steps <= 0)]}. Use X.sort_index() and drop the repeats, "
                "or pass lengths if X holds several series."
            )
        usual = np.quantile(steps, 0.5, method="lower") if len(steps) else 0
        uneven = np.abs(steps - usual) > usual / 2  # a clock's jitter is no gap
        # Calendar steps, such as business days, are even in their own way.
        if uneven.any() and not _is_calendar(times):
            raise ValueError(
                f"The time index of X has gaps or uneven steps, the first after "
                f"{times[np.argmax(uneven)]}. Rows must be evenly spaced: use "
                "X.resample(step).mean(), which marks the missing steps with NaN, or pass "
                "lengths to treat the pieces as separate series."
            )


def _is_calendar(times: Any) -> bool:
    """Whether pandas vouches for the steps. A period index has a frequency even with gaps."""
    if times.dtype.kind not in "mM":
        return False
    return times.freq is not None or type(times)(times, freq="infer").freq is not None

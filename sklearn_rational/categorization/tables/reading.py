"""Read arrays, lists, sparse matrices and data frames into one form, cell by cell unchanged."""

from dataclasses import dataclass, field
from decimal import Decimal
from functools import cached_property
from numbers import Real
from typing import Any, NamedTuple

import narwhals.stable.v2 as nw
import numpy as np
from narwhals.dependencies import get_pandas, is_pandas_dataframe
from scipy import sparse
from sklearn.utils import check_array

from sklearn_rational._running import require_memory
from sklearn_rational._typing import FloatArray, IntArray

NUMBER_KINDS = "biuf"
FEW_ROWS = 5000  # Python reads fewer strings than this before a query engine has started


class Text(NamedTuple):
    """A column as its distinct values and each cell's position among them, -1 if missing."""

    values: list[Any]
    positions: IntArray
    categorical: bool = False  # whether its dtype says that the values are only names


def is_missing(value: Any) -> bool:
    """Whether a cell is None, NaN, NaT or pandas' NA."""
    return value is None or value is getattr(get_pandas(), "NA", None) or bool(value != value)


def is_number(value: Any) -> bool:
    return isinstance(value, Real | Decimal | np.bool_)


def factorize(cells: np.ndarray) -> Text:
    """Find the distinct values of a one-dimensional array of any dtype."""
    if cells.dtype.kind in "mM":  # only at this precision do they become datetime objects
        cells = cells.astype(f"{cells.dtype.kind}8[us]")
    if cells.dtype.kind in NUMBER_KINDS:
        distinct = np.unique(cells)
        distinct = distinct[distinct == distinct]
        positions = np.searchsorted(distinct, cells)
        positions[positions == len(distinct)] = -1
        return Text(distinct.tolist(), positions)
    listed = cells.tolist()
    try:
        place = dict.fromkeys(listed, -1)
    except TypeError as error:
        raise TypeError(f"Each cell argument must be a string or a number: {error}.") from None
    values = [value for value in place if not is_missing(value)]
    place.update(zip(values, range(len(values)), strict=True))
    return Text(values, np.fromiter(map(place.__getitem__, listed), np.intp, len(listed)))


def as_floats(text: Text) -> FloatArray:
    return np.array([*map(float, text.values), np.nan])[text.positions]


def _numbers_or_text(text: Text) -> FloatArray | Text:
    """Numbers that are held as objects are still numbers."""
    return text if text.categorical or not all(map(is_number, text.values)) else as_floats(text)


def _pandas_column(series: Any) -> FloatArray | Text:
    if series.dtype.kind in NUMBER_KINDS:
        return series.to_numpy(float, na_value=np.nan)
    if series.dtype.kind == "c":
        raise ValueError(f"Complex data not supported, but column {series.name!r} is complex.")
    positions, values = series.array.factorize()
    text = Text(np.asarray(values, object).tolist(), positions, series.dtype.name == "category")
    return _numbers_or_text(text)


def _narwhals_column(series: Any) -> FloatArray | Text:
    if series.dtype.is_numeric() or series.dtype == nw.Boolean:
        return series.cast(nw.Float64).to_numpy()
    categorical = series.dtype in (nw.Categorical, nw.Enum)
    if len(series) < FEW_ROWS or not (categorical or series.dtype == nw.String):
        values, positions, _ = factorize(np.fromiter(series.to_list(), object))
    else:
        series = series.cast(nw.String)
        values = series.drop_nulls().unique(maintain_order=True).to_list()
        places = list(range(len(values)))
        positions = series.replace_strict(
            values, places, default=-1, return_dtype=nw.Int32
        ).to_numpy()
    return _numbers_or_text(Text(values, positions, categorical))


@dataclass
class Table:
    """A table whose columns of numbers are in ``matrix`` and whose other columns are ``texts``."""

    matrix: Any  # (n_rows, n_columns) array or CSR matrix; NaN is missing, and text columns are NaN
    texts: dict[int, Text] = field(default_factory=dict)

    @property
    def shape(self) -> tuple[int, int]:
        return self.matrix.shape

    def dense(self, columns: IntArray) -> np.ndarray:
        """These columns of ``matrix`` as an array, which may be the user's own."""
        if not sparse.issparse(self.matrix):
            everything = len(columns) == self.shape[1] and (columns[:-1] < columns[1:]).all()
            return self.matrix if everything else self.matrix[:, columns]
        cause = f"Reading {len(columns):,} sparse columns that are not one-hot blocks (see one_hot)"
        require_memory(12 * self.shape[0] * len(columns), cause)
        return self.by_column[:, columns].toarray()

    @cached_property
    def by_column(self) -> Any:
        return self.matrix.tocsc()

    def text(self, column: int) -> Text:
        """Any column by its distinct values."""
        if column in self.texts:
            return self.texts[column]
        return factorize(self.dense(np.array([column]))[:, 0].astype(float))


def _from_columns(columns: list[FloatArray | Text], n_rows: int) -> Table:
    table = Table(np.empty((n_rows, len(columns)), order="F"))
    for j, column in enumerate(columns):
        table.matrix[:, j] = np.nan if isinstance(column, Text) else column
        if isinstance(column, Text):
            table.texts[j] = column
    return table


def as_cells(cells: Any) -> np.ndarray:
    """Like ``np.asarray``, but masked cells become None and NaN among strings stays NaN."""
    if isinstance(cells, np.ma.MaskedArray):
        return np.array(cells.tolist(), object)
    plain = np.asarray(cells)
    from_a_list = plain.dtype.kind in "US" and not isinstance(cells, np.ndarray)
    return np.asarray(cells, object) if from_a_list else plain


def checked(X: Any) -> Any:
    """An array or CSR matrix of two dimensions, or scikit-learn's error that says why not."""
    if isinstance(X, np.ma.MaskedArray) or not hasattr(X, "shape"):
        X = as_cells(X)
    return check_array(X, accept_sparse="csr", dtype=None, ensure_all_finite=False, input_name="X")


def read_table(X: Any) -> Table:
    """Read ``X`` without changing it or making a sparse matrix dense."""
    if type(X) is not np.ndarray or X.ndim != 2 or not X.size or X.dtype.kind == "c":
        if is_pandas_dataframe(X) and X.size:
            if not all(isinstance(t, np.dtype) and t.kind in "iuf" for t in set(X.dtypes)):
                return _from_columns([_pandas_column(column) for _, column in X.items()], len(X))
            X = X.to_numpy()
        elif nw.dependencies.is_into_dataframe(X) and min(X.shape):
            frame = nw.from_native(X, eager_only=True)
            return _from_columns([_narwhals_column(c) for c in frame.iter_columns()], len(frame))
        else:
            X = checked(X)
    if X.dtype.kind in NUMBER_KINDS:
        return Table(X)
    return _from_columns([_numbers_or_text(factorize(column)) for column in X.T], len(X))

"""Read arrays, lists, sparse matrices and data frames into one form, cell by cell unchanged."""

import re
from dataclasses import dataclass, field
from decimal import Decimal
from functools import cached_property
from numbers import Integral, Real
from typing import Any, NamedTuple

import narwhals.stable.v2 as nw
import numpy as np
from narwhals.dependencies import get_pandas, get_polars, is_pandas_dataframe
from scipy import sparse
from sklearn.utils import check_array

from sklearn_rational._running import require_memory
from sklearn_rational._typing import FloatArray, IntArray

NUMBER_KINDS = "biuf"
FEW_ROWS = 5000  # Python reads fewer strings than this before a query engine has started
INEXACT = 2**53  # from here on, neighbouring integers share a float
NUMERAL = re.compile(r" *[+-]?(\d{1,30}|(\d+(\.\d*)?|\.\d+)([eE][+-]?\d+)?) *")
TRUTHS = {
    spelling(str(truth)): truth
    for truth in (False, True)
    for spelling in (str, str.lower, str.upper)
}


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


def as_number(value: Any) -> Any:
    """The number that a cell is or spells, the same at single and double precision; else None."""
    if isinstance(value, str):
        if not (match := NUMERAL.fullmatch(value)):
            return TRUTHS.get(value)
        value = float(value) if match[2] else int(value)
    if isinstance(value, int):
        return value
    if not is_number(value):
        return None
    if abs(value) < 2**24 and float(single := np.float32(value)) == float(value):
        return float(str(single))
    return value if isinstance(value, np.integer) else float(value)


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


def _too_long(floats: FloatArray) -> bool:
    """Whether integers may have lost digits in becoming these floats."""
    return bool((np.abs(floats) >= INEXACT).any())


def _numbers_or_text(text: Text) -> FloatArray | Text:
    """Numbers that are held as objects are still numbers, unless floats would confuse them."""
    if text.categorical or not all(map(is_number, text.values)):
        return text
    floats = as_floats(text)
    inexact = _too_long(floats) and any(isinstance(value, Integral) for value in text.values)
    return text if inexact else floats


def _pandas_column(series: Any) -> FloatArray | Text:
    if series.dtype.kind in NUMBER_KINDS:
        floats = series.to_numpy(float, na_value=np.nan)
        if series.dtype.kind == "f" or not _too_long(floats):
            return floats
    if series.dtype.kind == "c":
        raise ValueError(f"Complex data not supported, but column {series.name!r} is complex.")
    positions, values = series.array.factorize()
    text = Text(np.asarray(values, object).tolist(), positions, series.dtype.name == "category")
    return _numbers_or_text(text)


def _pandas_table(X: Any) -> "Table":
    dtypes = set(X.dtypes)
    if all(isinstance(dtype, np.dtype) and dtype.kind in "iuf" for dtype in dtypes):
        matrix = X.to_numpy()
        if len(dtypes) == 1 or not _too_long(matrix[:, [t.kind != "f" for t in X.dtypes]]):
            return Table(matrix)
    return _from_columns([_pandas_column(column) for _, column in X.items()], len(X))


def _polars_strings(series: Any) -> tuple[list[Any], IntArray]:
    """The values and positions of a long column, hashing each cell at most once."""
    pl = get_polars()
    coded = series.cast(pl.Categorical) if series.dtype == pl.String else series
    distinct = coded.unique(maintain_order=True).drop_nulls()
    codes = distinct.to_physical().to_numpy()
    places = np.full(int(codes.max(initial=0)) + 2, -1, np.int32)
    places[codes] = np.arange(len(codes))
    cells = coded.to_physical().cast(pl.UInt32).fill_null(len(places) - 1)
    return distinct.to_list(), places.take(cells.to_numpy())


def _narwhals_column(series: Any) -> FloatArray | Text:
    if series.dtype.is_numeric() or series.dtype == nw.Boolean:
        floats = series.cast(nw.Float64).to_numpy()
        if not series.dtype.is_integer() or not _too_long(floats):
            return floats
    categorical = series.dtype in (nw.Categorical, nw.Enum)
    strings = categorical or series.dtype == nw.String
    if strings and len(series) >= FEW_ROWS and series.implementation.is_polars():
        values, positions = _polars_strings(series.to_native())
    else:
        values, positions, _ = factorize(np.fromiter(series.to_list(), object))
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
        return factorize(self.dense(np.array([column]))[:, 0])


def _from_columns(columns: list[FloatArray | Text], n_rows: int) -> Table:
    texts = {j: column for j, column in enumerate(columns) if isinstance(column, Text)}
    if len(texts) == len(columns):
        return Table(np.broadcast_to(np.nan, (n_rows, len(columns))), texts)
    matrix = np.empty((n_rows, len(columns)), order="F")
    for j, column in enumerate(columns):
        matrix[:, j] = np.nan if isinstance(column, Text) else column
    return Table(matrix, texts)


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
            return _pandas_table(X)
        if nw.dependencies.is_into_dataframe(X) and min(X.shape):
            frame = nw.from_native(X, eager_only=True)
            return _from_columns([_narwhals_column(c) for c in frame.iter_columns()], len(frame))
        X = checked(X)
    if X.dtype.kind in NUMBER_KINDS:
        return Table(X)
    return _from_columns([_numbers_or_text(factorize(column)) for column in X.T], len(X))

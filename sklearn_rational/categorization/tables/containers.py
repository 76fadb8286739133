"""Take the columns out of arrays, lists and data frames, cell by cell unchanged."""

from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
from narwhals.dependencies import get_pandas, get_polars, get_pyarrow, is_pandas_dataframe
from sklearn.utils import check_array

from sklearn_rational.categorization.tables.cells import INEXACT, NUMBER_KINDS
from sklearn_rational.categorization.tables.strings import LEAST_CELLS, few_in_array, few_in_arrow
from sklearn_rational.categorization.tables.table import Text, factorize, factorize_list, merged

FEW_ROWS = 16  # are cheaper to take as objects all at once than column by column
FEW_CELLS = 200  # Python hashes fewer strings than this before pandas or Arrow has started
FEW_POLARS_CELLS = 5000  # and the same for a query engine

Column = np.ndarray | Text  # the array holds floats, datetime64 or timedelta64


def too_long(numbers: Any) -> bool:
    """Whether integers would lose digits as floats, or may have in becoming these."""
    high, low = (extreme.reduce(numbers, axis=None, initial=0) for extreme in (np.fmax, np.fmin))
    return bool(high >= INEXACT or low <= -INEXACT)


def _pandas_column(cells: Any, name: Any, times: bool) -> Column:
    dtype = cells.dtype
    if dtype.kind in NUMBER_KINDS:
        floats = cells.to_numpy(float, na_value=np.nan)
        if dtype.kind == "f" or not too_long(floats):
            return floats
    if dtype.kind == "c":
        raise ValueError(f"Complex data not supported, but column {name!r} is complex.")
    if dtype.name == "category":
        levels = dtype.categories.tolist()
        text = Text(levels, cells.codes, True, tuple(levels) if dtype.ordered else ())
        return text.take(slice(None))
    if hasattr(dtype, "pyarrow_dtype"):
        return _narwhals_column(nw.from_native(cells.__arrow_array__(), series_only=True), times)
    if times and dtype.name.startswith("period"):
        return np.asarray(cells.to_timestamp())
    if times and dtype.kind in "mM":
        return np.asarray(cells, f"{dtype.kind}8[{cells.unit}]")
    if len(cells) < FEW_CELLS:
        return factorize_list(cells.tolist())
    if getattr(dtype, "storage", "").startswith("pyarrow"):
        return _arrow_strings(cells.__arrow_array__())
    if dtype.kind == "O" and (found := few_in_array(objects := np.asarray(cells))):
        return merged(objects[found[0]].tolist(), found[1])
    try:
        positions, values = cells.factorize()
    except (TypeError, NotImplementedError):
        return factorize_list(cells.tolist())  # for its error
    return Text(np.asarray(values, object).tolist(), positions)


def _pandas_columns(X: Any, times: bool) -> np.ndarray | list[Column]:
    dtypes = X.dtypes.tolist()
    if all(isinstance(dtype, np.dtype) and dtype.kind in "iuf" for dtype in dtypes):
        matrix = X.to_numpy()
        if len(set(dtypes)) == 1 or not too_long(matrix[:, [t.kind != "f" for t in dtypes]]):
            return matrix
    pd = get_pandas()
    telling = pd.CategoricalDtype, pd.ArrowDtype, pd.PeriodDtype  # say more than their cells do
    if len(X) <= FEW_ROWS and not any(isinstance(t, telling) or t.kind in "cmM" for t in dtypes):
        if len(X) == 1 and any(dtype.kind == "O" for dtype in dtypes):  # so no cell is cast
            return [factorize_list([cell]) for cell in X.iloc[0].tolist()]
        return list(map(factorize_list, X.to_numpy(object).T.tolist()))
    return [_pandas_column(column.array, name, times) for name, column in X.items()]


def _polars_strings(series: Any) -> Text:
    """The values and positions of a long column, hashing each cell at most once."""
    pl, pa = get_polars(), get_pyarrow()
    long = pa and series.dtype == pl.String and len(series) >= LEAST_CELLS
    if long and (found := few_in_arrow(pa.chunked_array(series.rechunk()).chunk(0))):
        return merged(series.gather(found[0]).to_list(), found[1])
    coded = series.cast(pl.Categorical) if series.dtype == pl.String else series
    distinct = coded.unique(maintain_order=True).drop_nulls()
    codes = distinct.to_physical().to_numpy()
    places = np.full(int(codes.max(initial=0)) + 2, -1, np.int32)
    places[codes] = np.arange(len(codes))
    cells = coded.to_physical().cast(pl.UInt32).fill_null(len(places) - 1)
    return Text(distinct.to_list(), places.take(cells.to_numpy()))


def _arrow_strings(column: Any) -> Text:
    cells = column.chunk(0) if column.num_chunks == 1 else column.combine_chunks()
    if found := few_in_arrow(cells):
        return merged([cells[i].as_py() for i in found[0].tolist()], found[1])
    coded = cells.dictionary_encode()
    return Text(coded.dictionary.to_pylist(), coded.indices.fill_null(-1).to_numpy())


def _levels(series: Any) -> tuple[Any, ...]:
    if series.dtype == nw.Enum:
        return tuple(series.dtype.categories)
    if series.implementation.is_pyarrow() and series.to_native().type.ordered:
        return tuple(series.to_native().combine_chunks().dictionary.to_pylist())
    return ()


def _narwhals_column(series: Any, times: bool) -> Column:
    dtype, backend = series.dtype, series.implementation
    if dtype.is_integer() or dtype.is_float() or dtype == nw.Boolean:
        cells = series.cast(nw.UInt8) if dtype == nw.Boolean else series
        floats = cells.to_numpy().astype(float, copy=False)
        if not dtype.is_integer() or not too_long(floats):
            return floats
    if times and dtype in (nw.Date, nw.Datetime, nw.Duration):
        return series.to_numpy()
    categorical = dtype in (nw.Categorical, nw.Enum)
    if dtype == nw.String and backend.is_pyarrow() and len(series) >= FEW_CELLS:
        return _arrow_strings(series.to_native())
    if (
        (categorical or dtype == nw.String)
        and backend.is_polars()
        and len(series) >= FEW_POLARS_CELLS
    ):
        text = _polars_strings(series.to_native())
    else:
        text = factorize_list(series.to_list())
    return text._replace(categorical=True, order=_levels(series)) if categorical else text


def _narwhals_columns(frame: Any, times: bool) -> list[Column]:
    plain = (nw.String, nw.Boolean, nw.Int64, nw.Float64)
    if len(frame) <= FEW_ROWS and all(type(dtype) in plain for dtype in frame.schema.values()):
        return list(map(factorize_list, frame.to_dict(as_series=False).values()))
    return [_narwhals_column(column, times) for column in frame.iter_columns()]


def as_cells(cells: Any) -> np.ndarray:
    """Like ``np.asarray``, but masked cells become None and the cells of a list keep their type."""
    if isinstance(cells, np.ma.MaskedArray):
        return np.array(cells.tolist(), object)
    plain = np.asarray(cells)
    if isinstance(cells, np.ndarray):
        return plain
    changed = plain.dtype.kind in "US" or (plain.dtype.kind == "f" and too_long(plain))
    return np.asarray(cells, object) if changed else plain


def checked(X: Any) -> Any:
    """An array or CSR matrix of two dimensions, or scikit-learn's error that says why not."""
    if isinstance(X, np.ma.MaskedArray) or not hasattr(X, "shape"):
        X = as_cells(X)
    return check_array(X, accept_sparse="csr", dtype=None, ensure_all_finite=False, input_name="X")


def array_columns(X: np.ndarray, *, times: bool) -> list[Column]:
    return [cells if times and cells.dtype.kind in "mM" else factorize(cells) for cells in X.T]


def columns_of(X: Any, *, times: bool) -> Any:
    """One dense or CSR matrix if ``X`` holds only numbers, and a list of its columns otherwise.

    With ``times``, dates and durations stay arrays and do not become objects.
    """
    if type(X) is not np.ndarray or X.ndim != 2 or not X.size or X.dtype.kind == "c":
        if is_pandas_dataframe(X) and X.size:
            return _pandas_columns(X, times)
        if nw.dependencies.is_into_dataframe(X) and min(X.shape):
            return _narwhals_columns(nw.from_native(X, eager_only=True), times)
        X = checked(X)
    return X if X.dtype.kind in NUMBER_KINDS else array_columns(X, times=times)

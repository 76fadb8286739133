"""Write values into a copy of a table, keeping its container and its columns' types."""

import datetime as dt
from decimal import Decimal
from typing import Any, NamedTuple

import numpy as np
from narwhals.dependencies import (
    get_pandas,
    get_polars,
    get_pyarrow,
    is_pandas_dataframe,
    is_polars_dataframe,
    is_pyarrow_table,
)
from scipy import sparse

from sklearn_rational._typing import IntArray
from sklearn_rational.categorization.tables.cells import (
    NUMBER_KINDS,
    TRUTHS,
    as_times,
    clock_of,
    is_number,
    parsed,
)
from sklearn_rational.categorization.tables.containers import checked

NAIVE, ZONED = dt.datetime.min, dt.datetime.min.replace(tzinfo=dt.UTC)
EXAMPLES = {"b": False, "i": 0, "u": 0, "f": 0.0, "M": NAIVE, "m": dt.timedelta(), "U": "", "S": ""}
TEXT_DIGITS = 12  # of a number that is written into a column of text


class Fill(NamedTuple):
    """New values for some cells of one column."""

    column: int
    rows: IntArray  # sorted
    values: np.ndarray  # numbers, or objects of any kind


def _like(value: Any, example: Any) -> Any:
    """A value in the type of ``example``, where that type can hold it."""
    if isinstance(example, str):
        if isinstance(value, float):
            return str(int(value)) if value.is_integer() else f"{value:.{TEXT_DIGITS}g}"
        return str(value)
    if clock_of(example) and is_number(value):
        value = as_times(np.array([float(value)]), clock_of(example))[0]
    if clock_of(example) and isinstance(value, dt.date):
        if not isinstance(value, dt.datetime):
            value = dt.datetime.combine(value, dt.time())
        value = value if value.tzinfo else value.replace(tzinfo=dt.UTC)
        if getattr(example, "tzinfo", None):
            return value.astimezone(example.tzinfo)
        value = value.astimezone(dt.UTC).replace(tzinfo=None)
        return value.date() if type(example) is dt.date else value
    number = TRUTHS.get(value, parsed(value)) if isinstance(value, str) else value
    if not is_number(example) or not is_number(number):
        return value
    if isinstance(example, Decimal):
        return Decimal(f"{Decimal(str(number)):.{max(0, -int(example.as_tuple().exponent))}f}")
    if isinstance(example, bool | np.bool_) and number in (0, 1):
        return bool(number)
    return int(number) if isinstance(example, int | np.integer) and number % 1 == 0 else number


def _converted(values: np.ndarray, example: Any) -> np.ndarray | None:
    """Values for a column whose one type is that of ``example``; None if it cannot hold them."""
    if values.dtype.kind not in NUMBER_KINDS or type(example) not in (bool, int, float):
        values = np.fromiter((_like(value, example) for value in values.tolist()), object)
        if is_number(example) and not all(map(is_number, values)):
            return None
        if example is None or not all(clock_of(value) == clock_of(example) for value in values):
            return None
    if type(example) is int and values.dtype == object:
        return np.fromiter(map(round, values), object)
    if type(example) is int and values.dtype.kind not in "iu":
        return np.rint(values.astype(float)).astype(np.int64)
    return values.astype(type(example)) if type(example) in (bool, float) else values


def _respelled(fill: Fill, column: Any) -> Fill:
    """Numbers for a column of text as it spells them elsewhere, such as "07"."""
    if not any(map(is_number, fill.values.tolist())):
        return fill
    spellings = {parsed(cell): cell for cell in column if isinstance(cell, str)}
    values = (spellings.get(value, value) for value in fill.values.tolist())
    return fill._replace(values=np.fromiter(values, object))


def _fill_objects(cells: np.ndarray, fill: Fill) -> None:
    """In a column of objects, values take the type of the first cell that is kept."""
    first_kept = np.count_nonzero(fill.rows == np.arange(len(fill.rows)))
    example = cells[first_kept] if first_kept < len(cells) else None
    if isinstance(example, str) and not all(
        isinstance(v, str) for v in np.delete(cells, fill.rows)
    ):
        example = None
    values = (_respelled(fill, set(cells)) if isinstance(example, str) else fill).values.tolist()
    cells[fill.rows] = np.fromiter((_like(value, example) for value in values), object)


def _spliced(n_rows: int, fill: Fill) -> IntArray:
    """Where each cell is in the column followed by its fills. Every dtype can be gathered."""
    order = np.arange(n_rows)
    order[fill.rows] = n_rows + np.arange(len(fill.rows))
    return order


def _arrow_example(kind: Any) -> Any:
    pa = get_pyarrow()
    if pa.types.is_null(kind):
        return None
    if pa.types.is_decimal(kind):
        return Decimal(1).scaleb(-kind.scale)
    if pa.types.is_temporal(kind):
        return pa.scalar(0, kind).as_py()
    return "" if "string" in str(kind) else pa.scalar(0).cast(pa.int8()).cast(kind).as_py()


def _arrow_column(cells: Any, fill: Fill) -> Any:
    pa, kind = get_pyarrow(), cells.type
    if pa.types.is_dictionary(kind):
        old = cells.combine_chunks()
        plain = _arrow_column(pa.chunked_array([old.dictionary_decode()]), fill).to_pylist()
        levels = list(dict.fromkeys([*old.dictionary.to_pylist(), *plain]))
        place = {level: k for k, level in enumerate(levels)}
        indices = pa.array([place[cell] for cell in plain], kind.index_type)
        levels = pa.array(levels, kind.value_type)
        return pa.chunked_array(
            [pa.DictionaryArray.from_arrays(indices, levels, ordered=kind.ordered)]
        )
    if pa.types.is_string_view(kind):  # which Arrow can neither search nor gather
        return _arrow_column(cells.cast(pa.large_string()), fill).cast(kind)
    if _arrow_example(kind) == "":
        fill = _respelled(fill, cells.unique().to_pylist())
    if (values := _converted(fill.values, _arrow_example(kind))) is None:
        if len(fill.rows) == len(cells) and len(set(map(is_number, fill.values))) == 1:
            return pa.chunked_array([fill.values.tolist()])
        return _arrow_column(cells.cast(pa.string()), fill)
    new = pa.array(values.tolist(), kind)
    return pa.chunked_array([*cells.chunks, new], kind).take(_spliced(len(cells), fill))


def _polars_example(dtype: Any) -> Any:
    pl = get_polars()
    if dtype == pl.Decimal:
        return Decimal(1).scaleb(-dtype.scale)
    if dtype == pl.Datetime:
        return ZONED if dtype.time_zone else NAIVE
    return dt.date.min if dtype == pl.Date else dtype.to_python()()


def _polars_column(series: Any, fill: Fill) -> Any:
    pl, dtype = get_polars(), series.dtype
    if dtype == pl.String:
        fill = _respelled(fill, series.unique())
    if (values := _converted(fill.values, _polars_example(dtype))) is None:
        if len(fill.rows) == len(series) and len(set(map(is_number, fill.values))) == 1:
            return pl.Series(series.name, fill.values.tolist())
        return _polars_column(series.cast(pl.String), fill)
    if dtype == pl.Enum and (added := sorted(set(values) - set(dtype.categories))):
        dtype = pl.Enum([*dtype.categories, *added])
        series = series.cast(pl.String).cast(dtype)
    new = pl.Series(series.name, values.tolist() if values.dtype == object else values, dtype)
    return pl.concat([series, new]).gather(_spliced(len(series), fill))


def _pandas_cells(cells: Any, fill: Fill) -> Any:
    pd, dtype = get_pandas(), cells.dtype
    if isinstance(dtype, pd.ArrowDtype):
        return pd.arrays.ArrowExtensionArray(_arrow_column(cells.__arrow_array__(), fill))
    if isinstance(dtype, pd.SparseDtype):
        return pd.array(_pandas_cells(pd.array(cells.to_dense(), dtype.subtype), fill), dtype)
    if dtype.name == "category":
        example = next(iter(dtype.categories.tolist()), None)
        values = pd.Index([_like(value, example) for value in fill.values.tolist()])
        cells = cells.add_categories(values.unique().difference(dtype.categories, sort=False))
        cells[fill.rows] = values
        return cells
    example = EXAMPLES.get(dtype.kind)
    if isinstance(dtype, pd.StringDtype):
        example, fill = "", _respelled(fill, cells.unique())
    values = _converted(fill.values, ZONED if getattr(dtype, "tz", None) else example)
    if values is None and dtype.kind == "O" and not dtype.name.startswith(("object", "str")):
        values = fill.values  # periods, intervals and the like
    if values is None:
        objects = np.array(cells, object)
        _fill_objects(objects, fill)
        return objects
    cells = cells.copy()
    if dtype.kind in "mM":
        cells[fill.rows] = pd.array(values.tolist()).as_unit(cells.unit)
    else:
        cells[fill.rows] = pd.array(values, getattr(dtype, "numpy_dtype", dtype))
    return cells


def _filled_sparse(X: Any, fills: list[Fill]) -> Any:
    if not fills:
        return X.copy()
    if any(fill.values.dtype.kind not in NUMBER_KINDS for fill in fills):
        raise ValueError("A sparse X cannot hold the text that belongs in its missing cells.")
    old = X.tocoo()
    rows = np.concatenate([fill.rows for fill in fills], dtype=old.row.dtype)
    columns = np.array([f.column for f in fills], rows.dtype).repeat([len(f.rows) for f in fills])
    values = np.concatenate([fill.values for fill in fills])
    values = values if X.dtype.kind == "f" else np.rint(values)
    replaced = np.ravel_multi_index((rows, columns), X.shape)
    kept = ~np.isin(np.ravel_multi_index((old.row, old.col), X.shape), replaced)
    places = np.append(old.row[kept], rows), np.append(old.col[kept], columns)
    new = type(old)((np.append(old.data[kept], values).astype(X.dtype), places), X.shape)
    new.eliminate_zeros()
    return new.asformat(X.format)


def _filled_array(X: Any, fills: list[Fill]) -> np.ndarray:
    cells = np.array(X.data if isinstance(X, np.ma.MaskedArray) else checked(X))
    example = None if cells.dtype.kind in "US" else EXAMPLES.get(cells.dtype.kind)
    for fill in fills:
        if cells.dtype == object or (values := _converted(fill.values, example)) is None:
            cells = cells.astype(object, copy=False)
            _fill_objects(cells[:, fill.column], fill)
        else:
            cells[fill.rows, fill.column] = values
    return cells


def filled(X: Any, fills: list[Fill]) -> Any:
    """A copy of ``X`` with ``fills`` in place."""
    if is_pandas_dataframe(X):
        frame = X.copy()
        for fill in fills:
            cells = _pandas_cells(X.iloc[:, fill.column].array, fill)
            dtype = (
                getattr(cells.dtype, "numpy_dtype", None)
                if "Numpy" in type(cells).__name__
                else cells.dtype
            )
            frame.isetitem(fill.column, get_pandas().Series(cells, X.index, dtype, copy=False))
        return frame
    if is_polars_dataframe(X):
        return X.with_columns(_polars_column(X[:, fill.column], fill) for fill in fills)
    if is_pyarrow_table(X):
        for fill in fills:
            cells = _arrow_column(X.column(fill.column), fill)
            X = X.set_column(fill.column, X.field(fill.column).with_type(cells.type), cells)
        return X
    return _filled_sparse(X, fills) if sparse.issparse(X) else _filled_array(X, fills)

"""Write values into a copy of a table, keeping its container and its columns' types."""

from typing import Any, NamedTuple

import narwhals.stable.v2 as nw
import numpy as np
from narwhals.dependencies import get_pandas, is_pandas_dataframe
from scipy import sparse

from sklearn_rational._typing import IntArray
from sklearn_rational.categorization.tables.cells import NUMBER_KINDS
from sklearn_rational.categorization.tables.containers import checked


class Fill(NamedTuple):
    """New values for some cells of one column."""

    column: int
    rows: IntArray  # sorted
    values: np.ndarray  # numbers, or objects of any kind

    @property
    def numeric(self) -> bool:
        return self.values.dtype.kind in NUMBER_KINDS


def _like_neighbours(cells: np.ndarray, fill: Fill) -> np.ndarray:
    """In a column of objects, numbers become booleans or integers if the other cells are."""
    first_observed = np.count_nonzero(fill.rows == np.arange(len(fill.rows)))
    if fill.numeric and first_observed < len(cells):
        for kind, types in ((bool, bool | np.bool_), (int, int | np.integer)):
            fits = isinstance(cells[first_observed], types)
            if fits and (fill.values.astype(kind) == fill.values).all():
                return fill.values.astype(kind)
    return fill.values


def _pandas_column(series: Any, fill: Fill) -> Any:
    pd, dtype = get_pandas(), series.dtype
    if isinstance(dtype, pd.SparseDtype):
        return _pandas_column(series.sparse.to_dense(), fill).astype(dtype)
    cells, values, holds_numbers = series.array.copy(), fill.values, dtype.kind in NUMBER_KINDS
    if dtype.name == "category":
        values = values.astype(bool) if dtype.categories.dtype.kind == "b" else values
        if len(new := pd.Index(values).unique().difference(dtype.categories, sort=False)):
            cells = cells.add_categories(new)
    elif dtype == np.dtype(object):
        values = _like_neighbours(cells, fill)
    elif fill.numeric != holds_numbers and (holds_numbers or len(fill.rows) == len(cells)):
        cells = series.astype(object).array  # a column with no value may have any type
    else:
        values = np.rint(values) if dtype.kind in "iu" else values
        values = pd.array(values.astype(bool) if dtype.kind == "b" else values, dtype)
    cells[fill.rows] = values
    return pd.Series(cells, index=series.index, dtype=cells.dtype, copy=False)


def _narwhals_column(series: Any, fill: Fill) -> Any:
    dtype, backend = series.dtype, series.implementation
    values = np.rint(fill.values) if dtype.is_integer() and fill.numeric else fill.values
    new = nw.new_series(series.name, values if fill.numeric else values.tolist(), backend=backend)
    if dtype == nw.Enum and (added := sorted(set(values) - set(dtype.categories))):
        dtype = nw.Enum([*dtype.categories, *added])
        series = series.cast(nw.String)
    holds_numbers = dtype.is_numeric() or dtype == nw.Boolean
    if len(fill.rows) == len(series) and (dtype == nw.Unknown or fill.numeric != holds_numbers):
        return new
    # Appending and gathering works for every dtype, which scattering does not.
    order = np.arange(len(series))
    order[fill.rows] = len(series) + np.arange(len(new))
    return nw.concat([part.cast(dtype).to_frame() for part in (series, new)])[series.name][order]


def _sparse(X: Any, fills: list[Fill]) -> Any:
    if not fills:
        return X.copy()
    if not all(fill.numeric for fill in fills):
        raise ValueError("A sparse X cannot hold the text that belongs in its missing cells.")
    old = X.tocsr()
    rows = np.concatenate([fill.rows for fill in fills], dtype=old.indices.dtype)
    columns = np.array([fill.column for fill in fills], rows.dtype)
    values = np.concatenate([fill.values for fill in fills]).astype(X.dtype)
    new = type(old)((values, (rows, columns.repeat([len(f.rows) for f in fills]))), X.shape)
    if len(blanks := np.flatnonzero(np.isnan(old.data))):
        old = old.copy()  # the blanks of a column that is not modelled stay
        old.data[blanks[np.isin(old.indices[blanks], columns)]] = 0
    return (old + new).asformat(X.format)


def filled(X: Any, fills: list[Fill]) -> Any:
    """A copy of ``X`` with ``fills`` in place."""
    if is_pandas_dataframe(X):
        frame = X.copy()
        for fill in fills:
            frame.isetitem(fill.column, _pandas_column(X.iloc[:, fill.column], fill))
        return frame
    if nw.dependencies.is_into_dataframe(X):
        frame = nw.from_native(X, eager_only=True)
        return frame.with_columns(
            _narwhals_column(frame[:, f.column], f) for f in fills
        ).to_native()
    if sparse.issparse(X):
        return _sparse(X, fills)
    cells = np.array(X.data if isinstance(X, np.ma.MaskedArray) else checked(X))
    holds_numbers = cells.dtype.kind in NUMBER_KINDS
    if fills and (cells.dtype.kind in "US" or any(f.numeric != holds_numbers for f in fills)):
        cells = cells if cells.dtype.kind in "mM" else cells.astype(object, copy=False)
    for fill in fills:
        column = cells[:, fill.column]
        column[fill.rows] = _like_neighbours(column, fill) if cells.dtype == object else fill.values
    return cells

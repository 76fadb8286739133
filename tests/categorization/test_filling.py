"""Fills keep the container and each column's type."""

import datetime as dt
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse

from sklearn_rational import RationalImputer

DAYS = [dt.date(2020, 1, 1), dt.date(2021, 6, 1)]
INSTANTS = [dt.datetime(2020, 1, 1, 8, 30), dt.datetime(2021, 6, 1, 17)]
ZONED = [instant.replace(tzinfo=dt.UTC) for instant in INSTANTS]
WAITS = [dt.timedelta(hours=1), dt.timedelta(days=3)]
ARROW = {
    "long": ([2**60 + 1, 2**60 + 3], pa.int64()),
    "unsigned": ([1, 2**64 - 1], pa.uint64()),
    "small": ([1, 7], pa.uint8()),
    "single": ([0.5, 2.5], pa.float32()),
    "decimal": ([Decimal("0.10"), Decimal("12345678.91")], pa.decimal128(12, 2)),
    "truth": ([True, False], pa.bool_()),
    "text": (["x", "y"], pa.string()),
    "large": (["x", "y"], pa.large_string()),
    "digits": (["07", "12"], pa.string()),
    "postcode": (["02134", "10001"], pa.string()),
    "dictionary": (["x", "y"], pa.dictionary(pa.int8(), pa.string())),
    "date32": (DAYS, pa.date32()),
    "date64": (DAYS, pa.date64()),
    "instant": (INSTANTS, pa.timestamp("ms")),
    "zoned": (ZONED, pa.timestamp("us", "Asia/Tokyo")),
    "wait": (WAITS, pa.duration("us")),
    "time": ([dt.time(8, 30), dt.time(17)], pa.time64("us")),
}
LIBRARIES = {
    "pyarrow": lambda table: table,
    "polars": pl.from_arrow,
    "pandas with Arrow": lambda table: table.to_pandas(types_mapper=pd.ArrowDtype),
    "pandas": lambda table: table.to_pandas(integer_object_nulls=True),
}


def typed_table(gaps):
    """Two kinds of row, and with ``gaps`` one of each lacks each column."""
    return pa.table(
        {
            name: pa.array([None if gaps and i // 2 == j else values[i % 2] for i in range(200)], t)
            for j, (name, (values, t)) in enumerate(ARROW.items())
        }
    )


def columns(X):
    if isinstance(X, pd.DataFrame):
        return X.to_dict("list"), list(X.dtypes)
    return (X.to_pydict() if isinstance(X, pa.Table) else X.to_dict(as_series=False)), X.schema


@pytest.mark.parametrize("library", LIBRARIES)
@pytest.mark.parametrize("priors", [{}, {"coupling": 0.5, "beta": 0.1, "numeric_features": None}])
def test_every_type_is_kept_exactly(library, priors):
    X, complete = (LIBRARIES[library](typed_table(gaps)) for gaps in (True, False))
    imputer = RationalImputer(random_state=0, **priors)
    found, types = columns(imputer.fit_transform(X))
    assert types == columns(X)[1]
    assert found == columns(complete)[0]


@pytest.mark.parametrize("library", LIBRARIES)
def test_measurements_are_filled_in_their_own_type(library):
    n = np.arange(200)
    table = {
        "n": n + 0.5,
        "day": pa.array([DAYS[0] + dt.timedelta(days=int(k)) for k in n], pa.date64()),
        "zoned": [ZONED[0] + dt.timedelta(hours=int(k)) for k in n],
        "wait": [dt.timedelta(minutes=int(k)) for k in n],
        "price": pa.array([Decimal(int(k)) / 4 for k in n], pa.decimal128(8, 2)),
        "digits": [str(k) for k in n],
    }
    complete = pa.table(table)
    gappy = {
        name: pa.array([None if k == 90 + j else v for k, v in enumerate(c.to_pylist())], c.type)
        for j, (name, c) in enumerate(zip(table, complete.columns, strict=True))
    }
    X = LIBRARIES[library](pa.table(gappy))
    found, types = columns(RationalImputer(random_state=0).fit_transform(X))
    assert types == columns(X)[1]
    for j, name in enumerate(table):
        cells = list(map(int, found[name])) if name == "digits" else found[name]
        assert type(found[name][90 + j]) is type(found[name][0])
        assert cells[60 + j] < cells[90 + j] < cells[120 + j]
    assert found["price"][94].as_tuple().exponent == -2


@pytest.mark.parametrize(
    "container", [np.array, sparse.csr_array, sparse.csc_matrix, pd.DataFrame, pl.DataFrame]
)
def test_a_marker_is_filled_like_a_gap(container):
    complete = np.array([[1, 5, 30], [2, 6, 0]] * 30)
    imputer = RationalImputer(missing_values=-999, random_state=0)
    X = container(np.where(np.eye(60, 3), -999, complete))
    found = imputer.fit_transform(X)
    assert type(found) is type(X)
    found = found.toarray() if sparse.issparse(found) else np.asarray(found)
    assert found.dtype == complete.dtype
    assert_array_equal(found, complete)

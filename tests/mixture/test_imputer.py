"""What the imputer fills in, and what it leaves alone."""

import datetime

import numpy as np
import pandas as pd
import polars as pl
import pytest
from polars.testing import assert_frame_equal
from scipy import sparse
from sklearn.impute import KNNImputer
from sklearn.preprocessing import OneHotEncoder

from sklearn_rational import RationalImputer, RationalMixture

DAYS = [datetime.datetime(2020, 1, 1), datetime.datetime(2021, 6, 1)]
SIDE = np.arange(60) % 2


def gappy(values, column):
    """Two kinds of row, with a gap in one of each."""
    return [None if i // 2 == column else values[side] for i, side in enumerate(SIDE)]


def pandas_table(cells):
    kinds = {
        "category": (["a", "b"], pd.CategoricalDtype(["b", "unused", "a"], ordered=True)),
        "coded": ([10, 20], pd.CategoricalDtype([10, 20])),
        "flags": ([True, False], pd.CategoricalDtype([False, True])),
        "Int64": ([1, 700], "Int64"),
        "UInt8": ([1, 7], "UInt8"),
        "boolean": ([True, False], "boolean"),
        "string": (["x", "y"], "string"),
        "arrow": (["x", "y"], "string[pyarrow]"),
        "arrow_int": ([3, 4], "int32[pyarrow]"),
        "arrow_bool": ([True, False], "bool[pyarrow]"),
        "text": (["x", "y"], object),
        "truth": ([True, False], object),
        "mixed": ([1, "one"], object),
        "float32": ([0.5, 2.5], "float32"),
        "Float64": ([1.0, 2.0], "Float64"),
        "sparse": ([1.0, 2.0], pd.SparseDtype(float)),
        "day": (DAYS, "datetime64[ns]"),
        "zoned": ([pd.Timestamp(day, tz="UTC") for day in DAYS], "datetime64[ns, UTC]"),
        "wait": ([pd.Timedelta(days=1), pd.Timedelta(hours=1)], "timedelta64[ns]"),
    }
    columns = {
        name: pd.Series(cells(values, j), dtype=dtype)
        for j, (name, (values, dtype)) in enumerate(kinds.items())
    }
    return pd.DataFrame(columns).set_axis([f"r{i % 50}" for i in range(60)])


def polars_table(cells):
    kinds = {
        "string": (["x", "y"], pl.String),
        "categorical": (["a", "b"], pl.Categorical),
        "enum": (["a", "b"], pl.Enum(["b", "unused", "a"])),
        "int": ([1, 700], pl.Int16),
        "boolean": ([True, False], pl.Boolean),
        "float": ([1.0, 2.0], pl.Float32),
        "time": (DAYS, pl.Datetime("ms")),
        "date": ([day.date() for day in DAYS], pl.Date),
    }
    columns = enumerate(kinds.items())
    return pl.DataFrame([pl.Series(name, cells(v, j), dtype) for j, (name, (v, dtype)) in columns])


def complete(values, _):
    return [values[side] for side in SIDE]


def test_pandas_keeps_its_types_and_index():
    X, expected = pandas_table(gappy), pandas_table(complete)
    imputer = RationalImputer(random_state=0).fit(X)
    filled = imputer.transform(X)
    pd.testing.assert_frame_equal(filled, expected, atol=0.05)
    pd.testing.assert_frame_equal(X, pandas_table(gappy))
    assert {type(cell) for cell in filled["truth"]} == {bool}
    drawn = imputer.draw(X, 1)[0]
    pd.testing.assert_series_equal(drawn.dtypes, X.dtypes)
    assert drawn.notna().all(axis=None)


def test_polars_keeps_its_types():
    X = polars_table(gappy)
    assert_frame_equal(RationalImputer(random_state=0).fit_transform(X), polars_table(complete))
    assert_frame_equal(X, polars_table(gappy))


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame])
def test_a_column_with_no_value_takes_the_type_of_its_fills(frame):
    table = {"a": complete(["x", "y"], 0), "b": complete(["p", "q"], 0), "c": complete([3, 4], 0)}
    imputer = RationalImputer(random_state=0).fit(frame(table))
    for blank in (None, np.nan):
        filled = imputer.transform(frame({"a": ["y"], "b": [blank], "c": [blank]}))
        assert (filled["b"][0], filled["c"][0]) == ("q", 4)


def test_a_category_that_the_batch_lacks_is_added():
    table = {"a": complete(["x", "y"], 0), "b": complete(["p", "q"], 0)}
    imputer, batch = RationalImputer(random_state=0).fit(pd.DataFrame(table)), ["p", None]
    for X in (
        pd.DataFrame({"a": ["x", "y"], "b": pd.Categorical(batch)}),
        pl.DataFrame({"a": ["x", "y"], "b": pl.Series(batch, dtype=pl.Enum(["p"]))}),
    ):
        assert list(imputer.transform(X)["b"]) == ["p", "q"]


@pytest.mark.parametrize("dtype", [np.float32, np.float64, object, "M8[D]"])
def test_arrays_keep_their_type(dtype):
    values = DAYS if dtype == "M8[D]" else [1, 2]
    X = np.array([gappy(values, j) for j in range(3)], dtype).T
    filled = RationalImputer(random_state=0).fit_transform(X)
    assert filled.dtype == X.dtype
    np.testing.assert_array_equal(filled, np.array([complete(values, 0)] * 3, dtype).T)


def test_masked_cells_are_missing():
    X = np.column_stack([SIDE, SIDE + 5, SIDE])
    masked = np.ma.array(X.copy(), mask=np.eye(60, 3, dtype=bool))
    masked.data[masked.mask] = -99
    np.testing.assert_array_equal(RationalImputer(random_state=0).fit_transform(masked), X)


def test_an_unseen_value_stays():
    imputer = RationalImputer(random_state=0).fit([["a", 1, "x"], ["b", 2, "y"]] * 20)
    X = [["new", 7, None], [None, 9, "y"]]
    for filled in (imputer.transform(X), imputer.draw(X, 1)[0]):
        assert filled[0, :2].tolist() == ["new", 7]
        assert filled[1, 1:].tolist() == [9, "y"]
        assert None not in filled


@pytest.mark.parametrize("container", [np.array, sparse.csr_array, sparse.csc_matrix])
def test_a_block_with_no_one_gets_one(container):
    whole = OneHotEncoder(sparse_output=False).fit_transform(np.tile(np.arange(90) % 3, (3, 1)).T)
    X = whole.copy()
    X[0, :3], X[1, 3:6], X[2, 6] = 0, np.nan, np.nan
    X[3, :3] = 0, np.nan, 0  # the observed zeros rule out the likely value
    whole[3, :3] = 0, 1, 0
    imputer = RationalImputer(one_hot=[3, 3, 3], random_state=0).fit(container(X))
    filled = imputer.transform(container(X))
    assert type(filled) is type(container(X))
    np.testing.assert_array_equal(sparse.csr_array(filled).toarray(), whole)
    assert sparse.csr_array(imputer.draw(container(X), 1)[0]).toarray()[3, 1] == 1


def test_an_empty_column_keeps_its_gaps_and_says_so():
    X = np.column_stack([SIDE, np.full(60, np.nan)])
    with pytest.warns(UserWarning, match="x1"):
        np.testing.assert_array_equal(RationalImputer(random_state=0).fit_transform(X), X)


def test_fills_are_the_mixtures_conditionals(customers):
    X = customers[0]
    mixture = RationalMixture(random_state=0).fit(X)
    imputer = RationalImputer(random_state=0).fit(X)
    gaps = X.assign(region=None, income=np.nan)
    filled = imputer.transform(gaps)
    np.testing.assert_array_equal(filled["region"], mixture.predict_column(gaps, "region").mode())
    np.testing.assert_allclose(filled["income"], mixture.predict_column(gaps, "income").mean())


def test_draws_are_joint_within_a_row():
    X = np.array([[0, 0, 0], [1, 1, 1], [2, 2, 2], [2, 2, 2]] * 50, float)
    imputer = RationalImputer(random_state=0).fit(X)
    first, second, *others = imputer.draw(np.full((2000, 3), np.nan), 40)
    assert np.mean(np.ptp(first, axis=1) == 0) > 0.95
    # The share of a value varies between tables as it does between samples of 200 rows.
    shares = [np.mean(table[:, 0] == 2) for table in others]
    assert np.mean(shares) == pytest.approx(0.5, abs=0.02)
    assert np.std(shares) == pytest.approx(np.sqrt(0.25 / 200 + 0.25 / 2000), rel=0.3)
    assert (first != second).any()
    np.testing.assert_array_equal(first, imputer.draw(np.full((2000, 3), np.nan), 2)[0])


def test_draws_cover_the_truth_and_stay_plausible(customers):
    X = customers[0].astype({"visits": float})
    gaps = X[400:].assign(income=np.nan, claims=np.nan, visits=np.nan)
    tables = RationalImputer(random_state=0).fit(X[:400]).draw(gaps, 39)
    incomes = np.array([table["income"] for table in tables])
    ranks = (incomes < X["income"][400:].to_numpy()).sum(axis=0)
    assert np.mean((ranks >= 4) & (ranks < 36)) == pytest.approx(0.8, abs=0.08)
    drawn = pd.concat(tables)
    assert drawn["income"].min() > 0
    assert (drawn["visits"] % 1 == 0).all()
    assert (drawn["claims"] == 0).mean() == pytest.approx(2 / 3, abs=0.06)


@pytest.fixture(scope="module")
def ages():
    """Ages near 30 that go with a second column, and the same with a fifth of them hidden."""
    rng = np.random.default_rng(0)
    whole = rng.multivariate_normal([30, 0, 0], [[25, 4, 0], [4, 1, 0], [0, 0, 1]], 500)
    gappy = whole.copy()
    gappy[:100, 0] = np.nan
    return whole, gappy


@pytest.mark.parametrize(("n_cells", "value"), [(1, 999999), (1, 300), (25, -999), (25, "?")])
def test_an_outlier_or_a_sentinel_spoils_no_fill(ages, n_cells, value):
    whole, gappy = ages
    spoiled = gappy.astype(object)
    spoiled[100 : 100 + n_cells, 0] = value
    imputer = RationalImputer(random_state=0).fit(spoiled)
    filled = imputer.transform(spoiled)
    errors = filled[:100, 0].astype(float) - (30 + 4 * whole[:100, 1])
    assert np.sqrt(np.mean(errors**2)) < 0.7  # the ages themselves vary by 3 around that line
    assert filled[100, 0] == value
    assert abs(imputer.draw(spoiled, 1)[0][:100, 0].astype(float) - 30).max() <= 40


def test_a_sentinel_among_ratings_is_never_filled_in():
    rng = np.random.default_rng(0)
    X = np.rint(4 + rng.normal(size=(500, 1)) + 0.5 * rng.normal(size=(500, 3))).clip(1, 7)
    truth, X[:100, 0], X[100:130, 0] = X[:100, 0].copy(), np.nan, -999
    imputer = RationalImputer(random_state=0).fit(X)
    assert np.std(imputer.transform(X)[:100, 0] - truth) < 0.85
    assert min(table[:100, 0].min() for table in imputer.draw(X)) >= 1


def test_missing_values_are_filled(ages):
    marked = np.nan_to_num(ages[1], nan=-1)
    filled = RationalImputer(missing_values=-1, random_state=0).fit_transform(marked)
    np.testing.assert_array_equal(filled, RationalImputer(random_state=0).fit_transform(ages[1]))


def test_slopes_vary_between_tables_as_much_as_they_are_uncertain():
    rng = np.random.default_rng(1)
    x = rng.normal(size=3000)
    X = np.column_stack([x, x + rng.normal(size=3000)])
    imputer, hidden = RationalImputer(random_state=0).fit(X[:100]), X * [1, np.nan]
    slopes = [np.polyfit(x, table[:, 1], 1)[0] for table in imputer.draw(hidden, 80)]
    (slope, _), covariance = np.polyfit(*X[:100].T, 1, cov=True)
    assert np.mean(slopes) == pytest.approx(slope, abs=0.12)
    assert 0.8 < np.std(slopes) / np.sqrt(covariance[0, 0]) < 1.7


def test_draws_keep_the_slope_of_a_flag_that_high_outcomes_lose():
    ratios = []
    for seed in range(6):
        rng = np.random.default_rng(seed)
        flag, other = rng.random(600) < 0.5, rng.normal(size=600)
        outcome = flag + 0.3 * other + rng.normal(size=600)
        lost = rng.random(600) < 1 / (1 + np.exp(1 - outcome))
        X = np.column_stack([np.where(lost, np.nan, flag), outcome, other])
        tables = RationalImputer(random_state=seed).fit(X).draw(X, 8)
        slopes = [np.polyfit(table[:, 0], outcome, 1)[0] for table in tables]
        ratios.append(np.mean(slopes) / np.polyfit(flag, outcome, 1)[0])
    assert np.mean(ratios) == pytest.approx(1, abs=0.1)


@pytest.mark.parametrize("weight", [1e4, 1e9])
def test_rows_with_gaps_may_weigh_as_much_as_a_population(weight):
    rng = np.random.default_rng(0)
    X = np.where(rng.random((60, 12)) < 0.15, np.nan, rng.normal(size=(60, 12)))
    imputer = RationalImputer(random_state=0).fit(X, sample_weight=weight * rng.random(60))
    assert np.isfinite([imputer.transform(X), *imputer.draw(X, 2)]).all()


def test_a_wide_table_is_filled_through_its_factors():
    rng = np.random.default_rng(0)
    whole = rng.normal(size=(300, 3)) @ rng.normal(size=(3, 200)) + rng.normal(size=(300, 200))
    whole[:, :20] = whole[:, :20] > 0
    hidden = rng.random(whole.shape) < 0.1
    imputer = RationalImputer(random_state=0).fit(gappy := np.where(hidden, np.nan, whole))
    errors, drawn = (x - whole for x in (imputer.transform(gappy), imputer.draw(gappy, 1)[0]))
    assert errors[:, 20:][hidden[:, 20:]].std() == pytest.approx(1, abs=0.05)
    assert drawn[:, 20:][hidden[:, 20:]].std() == pytest.approx(np.sqrt(2), abs=0.08)
    assert np.mean(errors[:, :20][hidden[:, :20]] == 0) > 0.72


def test_numeric_fills_beat_neighbours(customers):
    X = customers[0].drop(columns="region").astype(float)
    gaps = X.mask(np.random.default_rng(0).random(X.shape) < 0.15)
    neighbours = KNNImputer().fit_transform(gaps / X.std())
    ours = RationalImputer(random_state=0).fit_transform(gaps) / X.std()
    errors = [
        ((filled - X / X.std()) ** 2).iloc[:, 1:].mean(axis=None) for filled in (ours, neighbours)
    ]
    assert errors[0] < errors[1]


@pytest.mark.parametrize("name", ["house-votes-84", "tic-tac-toe", "solar-flare"])
def test_real_tables_beat_the_most_frequent_value(data_folder, name):
    X = pd.read_csv(data_folder / "tables" / f"{name}.csv", dtype=str)
    hidden = (np.random.default_rng(0).random(X.shape) < 0.15) & X.notna().to_numpy()
    ours = RationalImputer(random_state=0).fit_transform(X.mask(hidden))
    frequent = X.mask(hidden).fillna(X.mode().iloc[0])
    assert (ours == X).to_numpy()[hidden].mean() > (frequent == X).to_numpy()[hidden].mean() + 0.03

"""Tables as users hold them."""

import datetime as dt
import pickle
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

from tests.categorization.tables import auto, coded, mixed, published

both = pytest.mark.parametrize("make", [published, auto])


@both
def test_an_unknown_value_counts_as_missing(make):
    X, y = mixed()
    model = make().fit(X, y)
    with pytest.warns(UserWarning, match="Most of column 'colour' is unknown.*'mauve'"):
        unknown = model.predict_proba(X.assign(colour="mauve"))
    assert_array_equal(unknown, model.predict_proba(X.assign(colour=None)))
    assert not np.allclose(unknown, model.predict_proba(X))


DAY = dt.datetime(2020, 1, 1), dt.datetime(2021, 1, 1)
COLUMNS = {
    "None": lambda: [["a"], [None], ["b"]],
    "NaN among strings": lambda: [["a"], [np.nan], ["b"]],
    "NA among strings": lambda: np.array([["a"], [pd.NA], ["b"]], object),
    "NaT among strings": lambda: np.array([["a"], [pd.NaT], ["b"]], object),
    "float32": lambda: np.array([[1], [np.nan], [2]], np.float32),
    "large numbers": lambda: np.array([[-7], [np.nan], [1e9]]),
    "decimals": lambda: [[Decimal(1)], [None], [Decimal(2)]],
    "masked": lambda: np.ma.masked_equal([[1], [9], [2]], 9),
    "datetime64": lambda: np.array([[DAY[0]], ["NaT"], [DAY[1]]], "M8[ns]"),
    "pandas str": lambda: pd.DataFrame({"x": ["a", None, "b"]}),
    "pandas string": lambda: pd.DataFrame({"x": pd.array(["a", None, "b"], "string")}),
    "pandas category": lambda: pd.DataFrame({"x": pd.Categorical([5, None, 6], [7, 6, 5])}),
    "pandas Int64": lambda: pd.DataFrame({"x": pd.array([1, None, 2], "Int64")}),
    "pandas boolean": lambda: pd.DataFrame({"x": pd.array([False, None, True], "boolean")}),
    "pandas arrow": lambda: pd.DataFrame({"x": pd.array([1, None, 2], "int64[pyarrow]")}),
    "pandas sparse": lambda: pd.DataFrame({"x": pd.arrays.SparseArray([1, np.nan, 2])}),
    "pandas dates": lambda: pd.DataFrame({"x": [DAY[0], pd.NaT, DAY[1]]}),
    "polars string": lambda: pl.DataFrame({"x": ["a", None, "b"]}),
    "polars enum": lambda: pl.DataFrame({"x": ["a", None, "b"]}, {"x": pl.Enum(["b", "a"])}),
    "polars integer": lambda: pl.DataFrame({"x": [1, None, 2]}),
    "polars NaN": lambda: pl.DataFrame({"x": [1.0, np.nan, 2.0]}),
    "polars boolean": lambda: pl.DataFrame({"x": [False, None, True]}),
    "polars dates": lambda: pl.DataFrame({"x": [DAY[0], None, DAY[1]]}),
}


@pytest.mark.parametrize("name", COLUMNS)
def test_every_kind_of_gap_is_missing(name):
    X, clean = COLUMNS[name](), [[1], [None], [2]]
    model = published().fit(X, [0, 0, 1])
    assert len(model.categories_[0]) == 2
    assert_allclose(model.predict_proba(X), published().fit(clean, [0, 0, 1]).predict_proba(clean))


@both
def test_every_container_gives_the_same_result(make):
    X, y = mixed()
    X.loc[::7, ["colour", "legs", "weight"]] = None
    expected = make().fit(X, y)
    assert expected.feature_types_ == ["discrete"] * 4 + ["numeric"]
    renamed = X.assign(colour=X["colour"].map({"red": "a", "green": "b", "blue": "c"}))
    for other in (
        pl.from_pandas(X),
        X.to_numpy(),
        X.to_numpy().tolist(),
        X.astype(object),
        renamed,
    ):
        found = make().fit(other, pd.Series(y, dtype="category")).predict_proba(other)
        assert_allclose(found, expected.predict_proba(X), atol=1e-6)


@pytest.mark.parametrize("convert", [np.asfortranarray, np.float32, np.uint8, sparse.coo_matrix])
def test_dtype_and_layout_do_not_matter(convert):
    X, y = coded()
    found = published().fit(convert(X), y).predict_proba(convert(X))
    assert_array_equal(found, published().fit(X, y).predict_proba(X))


@pytest.mark.parametrize("y", [np.ma.masked_equal([3, 9, 4], 9), pd.array([3, None, 4], "Int64")])
def test_a_missing_label_is_no_class(y):
    assert published().fit([[0], [0], [1]], y).classes_.tolist() == [3, 4]


def test_integers_and_floats_are_the_same_values():
    model = published().fit(pd.DataFrame({"x": [1, 2, 1, 2]}), [0, 1, 0, 1])
    later = pd.DataFrame({"x": [1.0, 2.0, np.nan]})
    assert_array_equal(model.predict_proba(later), model.predict_proba(later.astype("Int64")))
    assert model.partial_fit(later, [0.0, 1.0, np.nan]).categories_[0].tolist() == [1, 2]
    assert model.classes_.tolist() == [0, 1]


@pytest.mark.parametrize("row", [[1, 0, 0], [True, False, True]])
def test_a_binary_feature_has_two_values_from_the_first_row(row):
    model = published().partial_fit([row], [0])
    assert [values.tolist() for values in model.categories_] == [[0, 1]] * 3


def test_the_rule_for_column_types():
    n = np.arange(44)
    X = pd.DataFrame(
        {"ten": n % 10, "eleven": n % 11, "halves": n % 2 / 2, "coded": pd.Categorical(n)}
    )
    for parameters, numeric in [
        ({}, [1, 2]),
        ({"numeric_features": None}, []),
        ({"numeric_features": ["ten", -1]}, [0, 3]),
        ({"numeric_features": [False, True, False, False]}, [1]),
        ({"categories": [None, range(11), None, None]}, [2]),
    ]:
        kinds = np.array(published(**parameters).fit(X, n % 2).feature_types_)
        assert np.flatnonzero(kinds == "numeric").tolist() == numeric


@both
@pytest.mark.parametrize(("factor", "offset"), [(1e-150, 0), (1e150, 0), (1, 1e6)])
def test_the_units_of_a_number_do_not_matter(make, factor, offset):
    X, y = mixed()
    other = X.assign(weight=X["weight"] * factor + offset)
    expected = make().fit(X, y).predict_proba(X)
    assert_allclose(make().fit(other, y).predict_proba(other), expected, atol=1e-3)


def test_measurements_held_as_text_are_numbers():
    X, y = mixed()
    text = X.astype({"weight": str})
    assert_allclose(auto().fit(text, y).predict_proba(text), auto().fit(X, y).predict_proba(X))
    text.loc[3, "weight"] = "?"
    with pytest.raises(ValueError, match=r"'weight' holds numbers and also \['\?'\]"):
        published().fit(text, y)
    assert published().fit(text.astype("category"), y).feature_types_[-1] == "discrete"


def test_one_huge_outlier_leaves_the_other_rows_their_digits():
    X, y = mixed()
    X.loc[0, "weight"] = 3e38
    assert auto().fit(X[:200], y[:200]).score(X[200:], y[200:]) > 0.9


@both
def test_five_thousand_features(make):
    X, y = coded(120, 5000)
    model = make().fit(X[:80], y[:80])
    assert_allclose(model.predict_proba(X).sum(axis=1), 1)
    assert model.score(X[80:], y[80:]) >= (0.95 if make is auto else 1)


def test_a_cluster_that_trails_by_thousands_of_digits_can_still_win():
    X = np.repeat([[0], [1]], 3000, axis=1)
    model = published(beta=1e-3, coupling=0.5).fit(X, [0, 1])
    assert model.predict([[0] * 3 + [1] * 2997, [1] * 3 + [0] * 2997]).tolist() == [1, 0]
    assert model.predict_proba([[0] * 1500 + [1] * 1500])[0] == pytest.approx([0.5, 0.5])


@both
def test_an_identifier_does_no_harm(make):
    X, y = coded(100_000)
    plain = pd.DataFrame(X).add_prefix("x")
    named = plain.assign(key=[f"row {i}" for i in range(len(X))])
    with pytest.warns(UserWarning, match="'key' has 100,000 distinct values"):
        models = make().fit(plain, y), make().fit(named, y)
    assert models[1].feature_types_[-1] == "identifier"
    assert models[1].score(named[:5000], y[:5000]) > models[0].score(plain[:5000], y[:5000]) - 0.01
    assert len(pickle.dumps(models[1])) < 1.2 * len(pickle.dumps(models[0]))


@both
@pytest.mark.filterwarnings("ignore:.*like an identifier")
def test_a_stream_lets_go_of_an_identifier(make):
    model = make()
    for start in range(0, 12_000, 3000):
        X = [[f"row {i}", i % 2] for i in range(start, start + 3000)]
        model.partial_fit(X, [row[1] for row in X])
    assert model.feature_types_ == ["identifier", "discrete"]
    assert model.predict([["new", 0], ["row 0", 1]]).tolist() == [0, 1]


@pytest.mark.filterwarnings("ignore:.*like an identifier")
def test_a_short_identifier_does_no_harm():
    X, y = mixed(1200)
    X["key"] = [f"row {i}" for i in range(len(X))]
    assert auto().fit(X[:800], y[:800]).score(X[800:], y[800:]) > 0.96


@both
def test_constant_and_empty_columns_and_a_class_of_one(make):
    X, y = coded()
    frame = pd.DataFrame(X).add_prefix("x").assign(same="a", half=0.5, gone=None)
    model = make().fit(frame, [9, *y[1:]])
    assert model.classes_.tolist() == [0, 1, 9]
    assert model.score(frame, y) > 0.7


@both
def test_only_empty_columns_predict_the_class_frequencies(make):
    probabilities = make().fit([[None]] * 40, [0, 0, 0, 1] * 10).predict_proba([[None]])
    assert probabilities[0, 1] == pytest.approx(0.25, abs=0.1)


FORMS = {
    "integers and text": ([1, 2, 70], ["1", "2", "70"]),
    "floats and padded text": ([1.0, 2.0, 70.0], ["01", "02", "70"]),
    "integers and decimal text": ([1, 2, 70], ["1.0", " 2", "7e1"]),
    "booleans and text": ([False, True, True], ["False", "TRUE", "TRUE"]),
    "two precisions": ([0.1, 0.2, 1e-7], np.array([0.1, 0.2, 1e-7], np.float32)),
}


@pytest.mark.parametrize("name", FORMS)
@pytest.mark.parametrize("order", [1, -1])
def test_a_value_is_the_same_in_another_form(name, order):
    first, later = (pd.DataFrame({"x": cells}) for cells in FORMS[name][::order])
    y = [0, 1, 1]
    expected = published(numeric_features=None).fit(first, y).partial_fit(first, y)
    model = published(numeric_features=None).fit(first, y).partial_fit(later, y)
    assert_array_equal(model.categories_[0], expected.categories_[0])
    assert_array_equal(model.predict_proba(later), expected.predict_proba(first))


def test_texts_that_spell_the_same_number_stay_apart():
    model = published().fit([["1"], ["01"]], [0, 1]).partial_fit([["1.0"]], [0])
    assert model.categories_[0].tolist() == ["01", "1", "1.0"]


@pytest.mark.parametrize("n_values", [3, 30])
def test_a_column_that_a_reader_left_half_text(n_values):
    clean = np.arange(120)[:, None] % n_values
    half, y = clean.astype(object), clean[:, 0] % 3
    half[60:] = clean[60:].astype(str)
    expected = published().fit(clean, y).predict_proba(clean)
    assert_allclose(published().fit(half, y).predict_proba(half), expected)


def test_a_file_read_in_chunks_whose_types_differ(tmp_path):
    rooms = ["1", "2"] * 20 + ["1", "2", "3+", "2"] * 10 + ["2", "1"] * 20
    pd.DataFrame({"rooms": rooms, "y": np.arange(120) % 2}).to_csv(tmp_path / "t.csv", index=False)
    model = auto()
    for chunk in pd.read_csv(tmp_path / "t.csv", chunksize=40):
        model.partial_fit(chunk[["rooms"]], chunk["y"])
    assert model.categories_[0].tolist() == [1, 2, "3+"]


LONG = {
    "array": lambda cells: np.array(cells)[:, None],
    "list": lambda cells: [[cell, "a"] for cell in cells],
    "pandas": lambda cells: pd.DataFrame({"x": cells, "z": 0.5}),
    "pandas Int64": lambda cells: pd.DataFrame({"x": pd.array(cells, "Int64")}),
    "polars": lambda cells: pl.DataFrame({"x": cells}),
}


@pytest.mark.parametrize("name", LONG)
def test_long_integers_keep_every_digit(name):
    keys = [2**60 + 1, 2**60 + 2, 2**60 + 3]
    model = published().fit(LONG[name](keys * 9), [0, 1, 2] * 9)
    assert model.categories_[0].tolist() == keys
    assert model.predict(LONG[name](keys)).tolist() == [0, 1, 2]
    instants = [2**60 + 10**9 * i for i in range(30)]
    assert published().fit(LONG[name](instants), [0, 1] * 15).feature_types_[0] == "numeric"


@pytest.mark.parametrize("dtype", [pl.String, pl.Categorical, pl.Enum(["c", "unused", "b", "a"])])
def test_long_polars_columns_are_read_like_short_ones(dtype):
    cells = np.random.default_rng(0).choice(["a", "b", "c", None], 20_000).tolist()
    X = pl.DataFrame({"x": cells, "z": [None] * 20_000}, {"x": dtype, "z": dtype})
    model = published().fit(X, [cell == "a" for cell in cells])
    assert model.categories_[0].tolist() == ["a", "b", "c"]
    assert_array_equal(model.predict_proba(X)[-100:], model.predict_proba(X[-100:]))

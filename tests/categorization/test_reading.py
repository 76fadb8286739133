"""Under "auto" a column is a number, a set of marks, or both, in every library's frames."""

import datetime as dt
import pickle
import tracemalloc
import warnings

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.metrics import log_loss
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

from sklearn_rational import RationalImputer
from sklearn_rational.categorization.tables.reading import read_table
from tests.categorization.tables import auto, coded, published

pytestmark = pytest.mark.filterwarnings("error::UserWarning")
N = 400


@pytest.fixture(params=[pd.DataFrame, pl.DataFrame, pa.table], ids=["pandas", "polars", "pyarrow"])
def frame(request):
    def make(**columns):
        return request.param({name: np.asarray(c, object).tolist() for name, c in columns.items()})

    return make


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def risk(model, X):
    return model.predict_proba(X)[:, 1]


def stream(model, frame, y, size, **columns):
    for start in range(0, len(y), size):
        rows = slice(start, start + size)
        model.partial_fit(frame(**{name: c[rows] for name, c in columns.items()}), y[rows])
    return model


def test_numerals_among_words_are_numbers_with_marks(frame, rng):
    age = rng.integers(18, 80, N)
    cells = np.array([f"{a:^{a % 5}}" for a in age], object)
    cells[::10], cells[1::10], cells[2::10] = "?", "some", "<5"
    y = np.where(cells == "some", True, np.where(cells == "<5", False, age > 50))
    model = auto().fit(frame(age=cells), y)
    assert model.feature_types_ == ["numeric"]
    assert model.categories_[0].tolist() == ["<5", "?", "some"]
    found = risk(model, frame(age=["20.5", "<5", " 95 ", "some"]))
    assert found[:2].max() < 0.1 < 0.9 < found[2:].min()
    assert_array_equal(risk(model, frame(age=[20.5, 95.0])), found[::2])


@pytest.mark.parametrize("make", [auto, published])
@pytest.mark.parametrize("marker", [-999, "?"])
def test_a_listed_marker_is_a_gap(make, marker, frame, rng):
    x, gap = rng.normal(size=N).round(2), rng.random(N) < 0.1
    clean = frame(x=np.where(gap, None, x))
    cells = np.where(gap, marker, x.astype(object))
    marked = frame(x=cells if marker == -999 else [f"{cell} " for cell in cells])
    found = risk(make(missing_values=[marker, "n/a"]).fit(marked, x > 0), marked)
    assert_allclose(found, risk(make().fit(clean, x > 0), clean))


def test_missing_values_is_checked():
    with pytest.raises(ValueError, match="missing_values must be"):
        auto(missing_values={"x": -1}).fit([[0], [1]], [0, 1])
    with pytest.raises(ValueError, match=r"missing_values.*has changed"):
        auto().fit([[0], [1]], [0, 1]).set_params(missing_values=0).partial_fit([[0]], [0])


@pytest.mark.parametrize(
    "form", ["{0},{1}", "1,{0}.{1}0", "${0}.{1}0", "{0}{1}%", "2020-01-01 {0}:{1}", "{0}.{1}@a.org"]
)
def test_text_that_hardly_repeats_is_left_out(form, frame, rng):
    cells = [
        form.format(a, b) for a, b in zip(range(100, 200), rng.integers(9, size=100), strict=True)
    ]
    flag = rng.random(100) < 0.5
    with pytest.warns(UserWarning, match="'price' has 100 distinct") as caught:
        model = auto().fit(frame(price=cells, flag=flag), flag)
    assert repr(cells[0]) in str(caught[0].message)
    assert model.feature_types_ == ["identifier", "discrete"]
    assert cells[50].encode() not in pickle.dumps(model)


@pytest.mark.parametrize("cells", [["12,5", "13,0"], ["$1", "$2"], ["1/2/2020", "1/3/2020"]])
def test_formatted_numbers_that_repeat_are_named(cells, frame):
    with pytest.warns(UserWarning, match="'price' holds text such as"):
        auto().fit(frame(price=cells * 20), [0, 1] * 20)
    auto().fit(frame(band=["<5", "5-9", "10+", "$1 to $2"] * 10), [0, 1] * 20)


def test_a_stream_takes_back_a_column_that_begins_to_repeat(frame, rng):
    shop = rng.integers(400, size=3000)
    names, y = np.char.add("shop ", shop.astype(str)), shop % 2
    with pytest.warns(UserWarning, match="left out"):
        model = auto().partial_fit(frame(shop=names[:100]), y[:100])
    stream(model, frame, y[100:], 100, shop=names[100:])
    assert model.feature_types_ == ["discrete"]
    assert model.score(frame(shop=names), y) > 0.95


TIMES = {
    "date": (dt.date(2020, 1, 1), ["date32", "date64", "timestamp[s]", "timestamp[ns]"]),
    "duration": (dt.timedelta(0), ["duration[s]", "duration[ms]", "duration[ns]"]),
}


@pytest.mark.parametrize("kind", TIMES)
def test_times_are_numbers_and_equal_in_every_dtype(kind, rng):
    (start, types), days = TIMES[kind], rng.integers(700, size=N).tolist()
    cells = [start + dt.timedelta(days=day) for day in days]
    model = auto().fit(pd.DataFrame({"when": cells}), np.array(days) > 300)
    assert model.feature_types_ == ["numeric"]
    expected = risk(model, pd.DataFrame({"when": cells}))
    assert ((expected > 0.5) == (np.array(days) > 300)).mean() > 0.97
    tables = [pa.table({"when": pa.array(cells).cast(t)}) for t in types]
    if kind == "date":
        tables.append(pa.table({"when": tables[-1][0].cast(pa.timestamp("us", "Asia/Tokyo"))}))
    for table in tables:
        as_arrow = table.to_pandas(types_mapper=pd.ArrowDtype)
        for X in (table, pl.from_arrow(table), table.to_pandas(), as_arrow):
            assert_array_equal(risk(model, X), expected)
            assert_allclose(risk(model, X[:3]), expected[:3])


@pytest.mark.parametrize(
    ("levels", "unseen"), [(range(9), [9, 6.8]), (range(10, 70, 10), [99, 52])]
)
def test_few_numbers_have_an_order(levels, unseen, frame, rng):
    place = rng.integers(len(levels), size=2000)
    y = rng.random(2000) < 0.05 + 0.9 * place / (len(levels) - 1)
    model = auto().fit(frame(dose=np.array(levels)[place]), y)
    assert model.feature_types_ == ["discrete"]
    found, near = (risk(model, frame(dose=np.array(x, float))) for x in (unseen, levels[:-3:-1]))
    assert_allclose(found, near, atol=0.05)


def test_an_ordered_categorical_has_its_own_order(rng):
    levels = ["never", "rarely", "sometimes", "often", "mostly", "always"]
    place = rng.choice([0, 1, 2, 3, 5], N)
    X = pd.DataFrame({"x": pd.Categorical.from_codes([*place, 4], levels, ordered=True)})
    enum = pl.DataFrame({"x": X["x"].tolist()}, {"x": pl.Enum(levels)})
    for table in (X, pa.table(X), enum):
        model = auto().fit(table[:N], place > 2)
        assert risk(model, table[N:]) > 0.9
        assert_array_equal(risk(model, table[N:]), risk(model, pd.DataFrame({"x": ["mostly"]})))


@pytest.mark.parametrize("first", [np.round, lambda x: x / 1e6, np.zeros_like])
def test_a_stream_whose_first_rows_mislead(first, frame, rng):
    x = rng.normal(size=2000)
    y = x + rng.logistic(size=2000) / 5 > 0.3
    x[:100] = first(x[:100])
    models = stream(auto(), frame, y, 100, x=x), auto().fit(frame(x=x), y)
    assert models[0].feature_types_ == ["numeric"]
    streamed, fitted = (log_loss(y[100:], risk(model, frame(x=x[100:]))) for model in models)
    assert streamed < 1.1 * fitted


def test_a_gap_is_evidence(frame, rng):
    y = rng.random(N) < 0.3
    for cells in (rng.normal(size=N), rng.choice(["a", "b"], N)):
        X = frame(x=np.where(y, None, cells))
        assert auto().fit(X, y).score(X, y) == 1


def test_case_and_padding_do_not_hide_a_value(frame):
    model = auto().fit(frame(plan=["basic", "plus", "PLUS", "pro"] * 20), [0, 1, 0, 1] * 20)
    found = risk(model, frame(plan=[" basic", "Basic", "Pro\t", "PLUS", "Plus"]))
    assert_array_equal(found, risk(model, frame(plan=["basic", "basic", "pro", "PLUS", None])))


def test_a_column_that_is_mostly_unknown_is_named(frame, rng):
    columns = {
        "plan": ["basic", "pro"] * 20,
        "age": rng.normal(size=40),
        "stars": [1, 2, 3, 4] * 10,
    }
    model = auto().fit(frame(**columns), [0, 1] * 20)
    strange = {"plan": [0, 1] * 20, "age": ["12,5"] * 40, "stars": [25, 50, 75, 100] * 10}
    for name, cells in strange.items():
        with pytest.warns(UserWarning, match=f"Most of column '{name}' is unknown"):
            model.predict(frame(**columns | {name: cells}))
    model.predict(
        frame(**columns | {"plan": ["basic", "pro", "pro", "new"] * 10, "stars": [5] * 40})
    )


@pytest.mark.parametrize("series", [pd.Series, pl.Series, pa.array, list])
def test_labels_as_people_type_them(series, frame):
    X = frame(x=[0, 0, 0, 1, 1, 1] * 5)
    with pytest.warns(UserWarning, match=r"\['Left', 'left', 'left '\] differ only in case"):
        auto().fit(X, series(["left", "Left", "left ", "b", "b", "b"] * 5))
    y = series(["a", "a", "", "b", None, "b"] * 5)
    model = auto().fit(X, y)
    assert model.classes_.tolist() == ["a", "b"]
    assert model.score(X, y) == 1


def test_prices_are_no_classes(frame, rng):
    X = frame(x=rng.normal(size=3000))
    for y in (rng.integers(10**5, 10**6, 3000), rng.lognormal(12, 0.5, 3000).round(-2)):
        with pytest.raises(ValueError, match="regression target"):
            auto().fit(X, y)
    with pytest.raises(ValueError, match="looks like an identifier"):
        auto().fit(X, [f"row {i}" for i in range(3000)])


@pytest.mark.parametrize("drop", [None, "first"])
@pytest.mark.parametrize("output", ["default", "pandas", "polars"])
def test_indicators_that_are_scaled_or_lack_their_first(drop, output):
    X, y = coded(3000, 8)
    X = np.array(list("abc"))[X]
    steps = OneHotEncoder(drop=drop, sparse_output=False), StandardScaler()
    pipeline = make_pipeline(*steps, auto()).set_output(transform=output)
    found, raw = (m.fit(X[:1500], y[:1500]).predict_proba(X[1500:]) for m in (pipeline, auto()))
    assert pipeline[-1].feature_types_ == ["one_hot"] * 8
    assert log_loss(y[1500:], found) < 1.03 * log_loss(y[1500:], raw)


@pytest.mark.parametrize(("drop", "width"), [(None, 3), ("first", 2)])
def test_dummies_with_rows_of_gaps_get_one_category(drop, width, frame):
    complete = OneHotEncoder(drop=drop, sparse_output=False).fit_transform(coded(N)[0])
    hot = complete.copy()
    hot[::7, :width] = np.nan
    imputer = RationalImputer(random_state=0)
    found = imputer.fit_transform(frame(**{f"c{j}": cells for j, cells in enumerate(hot.T)}))
    found = np.column_stack([found[f"c{j}"] for j in range(6 * width)])
    assert imputer.one_hot_ == [width] * 6
    assert set(found[:, :width].sum(axis=1)) == ({0, 1} if drop else {1})
    assert_array_equal(found[hot == hot], complete[hot == hot])
    assert (found == complete).all(axis=1)[::7].mean() > 0.6


def test_swapped_columns_are_refused(frame):
    model = auto().fit(frame(a=[0, 1], b=[1, 0]), [0, 1])
    assert model.feature_names_in_.tolist() == ["a", "b"]
    with pytest.raises(ValueError, match="feature names should match"):
        model.predict(frame(b=[1, 0], a=[0, 1]))


def test_long_integers_and_padded_codes_are_names(frame):
    keys, codes = [2**60 + i for i in range(30)], [f"{i * 999:05}" for i in range(30)]
    model = auto().fit(frame(key=keys * 9, code=codes * 9), np.arange(270) % 2)
    assert [values.tolist() for values in model.categories_] == [keys, codes]


def test_a_far_value_that_recurs_is_a_mark_and_spoils_no_fill(frame, rng):
    years = rng.normal(10, 3, N)
    age = (years + rng.normal(20, 1, N)).astype(object)
    age[:20] = None
    fills = []
    for cells, value in [(slice(0), 0), (slice(20, 21), 999_999), (slice(20, 40), -999)]:
        spoiled = age.copy()
        spoiled[cells] = float(value)
        imputer = RationalImputer(random_state=0)
        fills.append(np.array(imputer.fit_transform(frame(age=spoiled, years=years))["age"])[:20])
    assert imputer.categories_[0].tolist() == [-999]
    assert_allclose(fills[1:], [fills[0]] * 2, atol=1)


def test_many_sparse_columns_are_never_made_dense(rng):
    X = sparse.csr_array(rng.random((300, 1000)) < 0.01, dtype=float)
    y = X[:, :50].sum(axis=1) > 0
    model, dense = auto().fit(X, y), auto().fit(X.toarray(), y)
    assert_allclose(model.predict_proba(X), dense.predict_proba(X.toarray()))
    tall = sparse.vstack([X] * 100, "csr")
    tracemalloc.start()
    model.predict(tall)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < tall.shape[0] * tall.shape[1]


WORDS = ["", "a", "a\0", "é", "8 bytes!", "8 bytes!!", "x" * 12, *(f"{i:-^40}" for i in range(3))]


@pytest.mark.parametrize("words", [WORDS, WORDS[:7], [f"w{i}" for i in range(700)]])
def test_long_columns_of_strings_are_read_cell_for_cell(words, rng):
    cells = [[*words, None][k] for k in rng.integers(len(words) + 1, size=25_000)]
    arrow = pa.table({"x": cells})
    for X in (
        arrow,
        pa.concat_tables([arrow[:99], arrow[99:]]),
        pl.DataFrame({"x": cells}),
        pd.DataFrame({"x": cells}, dtype="string[pyarrow]"),
        pd.DataFrame({"x": cells}, dtype=object),
        np.array(cells, object)[:, None],
    ):
        text = read_table(X[3:]).texts[0]
        assert len(text.values) == len(words)
        assert [[*text.values, None][k] for k in text.positions] == cells[3:]


DAY = dt.datetime(2020, 1, 1)
COUNTS = [pa.int8(), pa.uint64(), pa.float32(), pa.decimal128(22, 2), pa.string()]
KINDS = {
    "names": (lambda k: "abcd"[k % 4], [pa.large_string(), pa.dictionary(pa.int8(), pa.string())]),
    "flag": (lambda k: k % 2 == 0, [pa.bool_(), pa.int8(), pa.float64()]),
    "rating": (lambda k: k % 5, COUNTS),
    "count": (lambda k: k, COUNTS),
    "amount": (lambda k: k / 4, [pa.float32(), pa.decimal128(9, 2), pa.string()]),
    "day": (lambda k: DAY + dt.timedelta(k), [pa.date32(), pa.date64(), pa.timestamp("ns")]),
}
CONTAINERS = [
    lambda table: table,
    pl.from_arrow,
    pa.Table.to_pandas,
    lambda table: table.to_pandas(types_mapper=pd.ArrowDtype),
    lambda table: table.to_pandas().astype(object),
    lambda table: [list(row.values()) for row in table.to_pylist()],
]


@settings(max_examples=40, deadline=None, derandomize=True)
@given(st.data())
def test_container_and_dtypes_do_not_change_the_predictions(data):
    kinds = data.draw(st.lists(st.sampled_from(list(KINDS)), min_size=1, max_size=4, unique=True))
    rng = np.random.default_rng(data.draw(st.integers(0, 99)))
    n_rows, gaps = data.draw(st.sampled_from([12, 60, 250])), data.draw(st.sampled_from([0, 0.2]))
    draws = rng.integers(40, size=(len(kinds), n_rows))
    y = (draws[0] % 2 == 0) ^ (draws[-1] > 20)
    clean = pa.table(
        {
            kind: [None if rng.random() < gaps else KINDS[kind][0](k) for k in row.tolist()]
            for kind, row in zip(kinds, draws, strict=True)
        }
    )

    def recast():
        types = {kind: data.draw(st.sampled_from(KINDS[kind][1])) for kind in kinds}
        table = pa.table({kind: clean[kind].cast(types[kind]) for kind in kinds})
        return data.draw(st.sampled_from(CONTAINERS))(table)

    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".*feature names")
        found = auto().fit(recast(), y).predict_proba(recast())
    assert_allclose(found, auto().fit(clean, y).predict_proba(clean))


def test_dates_are_described_as_dates(frame):
    days = [DAY + dt.timedelta(k) for k in range(60)]
    report = auto().fit(frame(when=days), np.arange(60) < 30).describe_clusters()
    assert {type(day) for day in report["when"]} == {dt.date}
    assert "2020-0" in report["summary"][0]


def test_numbers_are_not_taken_for_dates(frame):
    days = [DAY + dt.timedelta(k) for k in range(30)]
    with pytest.raises(ValueError, match="'when' holds numbers, but held dates"):
        auto().fit(frame(when=days), [0, 1] * 15).predict(frame(when=range(30)))
    with pytest.raises(ValueError, match="'when' holds dates, but held no times"):
        auto().fit(frame(when=range(30)), [0, 1] * 15).predict(frame(when=days))
    assert auto().fit(frame(when=days), [0, 1] * 15).predict(frame(when=[None])).shape == (1,)


def test_numbers_among_too_many_words_are_named(frame):
    cells = [*map(str, range(100)), *(f"ca. {k}" for k in range(60))] * 3
    with pytest.warns(UserWarning, match="'age' holds numbers and also 60 different words"):
        auto().fit(frame(age=cells), [0, 1] * 240)

"""Bad input is refused with its cause; awkward input gives the clean result."""

import copy

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as hnp
from numpy.testing import assert_array_equal

from sklearn_rational import InfiniteFactorialHMM
from sklearn_rational.datasets import make_cocktail_party, make_on_off_sources

BAD_PARAMETERS = {
    "likelihood": "laplace",
    "n_chains": 0,
    "alpha": 0,
    "gamma": "learn",
    "delta": np.inf,
    "positive": "yes",
    "noise": None,
    "source_shape": -1,
    "init": "random",
    "n_init": 1.5,
    "n_sweeps": 0,
    "output": "probability",
    "causal": 2,
    "random_state": -1,
}


@pytest.mark.parametrize("name", BAD_PARAMETERS)
def test_a_bad_parameter_is_named_and_the_fit_survives(planted, fitted, name):
    model = copy.copy(fitted).set_params(**{name: BAD_PARAMETERS[name]})
    with pytest.raises(ValueError, match=name):
        model.fit(planted[0][:, :2])
    model.set_params(**fitted.get_params())
    assert_array_equal(model.transform(planted[0]), fitted.transform(planted[0]))


@pytest.mark.parametrize("X", [np.zeros(9), np.zeros((3, 3, 3)), [1, 2]])
def test_wrong_dimensions(X):
    with pytest.raises(ValueError, match=r"shape \(n_steps, n_channels\)"):
        InfiniteFactorialHMM().fit(X)


@pytest.mark.parametrize("lengths", [[400, 300], [801, -1], [[400, 400]], [399.5, 400.5], 800, []])
@pytest.mark.parametrize("method", ["fit", "transform", "score"])
def test_wrong_lengths(planted, fitted, method, lengths):
    with pytest.raises(ValueError, match=r"lengths must have shape \(n_series,\).*800 rows"):
        getattr(fitted, method)(planted[0], lengths=lengths)


def test_other_refusals(planted, fitted, fitted_ica, party):
    with pytest.raises(ValueError, match=r"positive=True.*column 0"):
        InfiniteFactorialHMM(positive=True).fit(planted[0] - 50)
    with pytest.raises(ValueError, match=r"shape \(n_steps, 3\)"):
        fitted.inverse_transform(np.zeros((5, 2)))
    with pytest.raises(ValueError, match="state must come from"):
        fitted.filter(planted[0], fitted_ica.filter(party[0][:5])[1])
    with pytest.raises(ValueError, match="on_rate"):
        make_on_off_sources(on_rate=[0.1, 0.2])
    with pytest.raises(ValueError, match="n_speakers"):
        make_cocktail_party(n_speakers=0)


TIMES = pd.date_range("2021-03-01", periods=12, freq="h")


AUTUMN = pd.date_range("2021-10-30 22:00", periods=40, freq="15min", tz="Europe/Berlin")
SPRING = pd.date_range("2021-03-27 22:00", periods=12, freq="h", tz="Europe/Berlin")
DAYS = pd.date_range("2021-03-01", periods=12)


def on(index):
    return pd.DataFrame({"watts": np.zeros(len(index))}, index)


@pytest.mark.parametrize(
    ("frame", "message"),
    [
        (on(TIMES[::-1]), "not sorted.*sort_index"),
        (on(TIMES.insert(3, TIMES[3])), "repeats"),
        (on(TIMES.delete(5)), "gaps.*04:00.*resample"),
        (on(TIMES.delete(5).to_period("h")), "gaps"),
        (on(TIMES.delete(5) - TIMES[0]), "gaps"),
        (on(TIMES.insert(3, pd.NaT)), "missing times"),
        (on(TIMES[::-1])["watts"], "not sorted"),
        (on(TIMES[::-1].astype("timestamp[us][pyarrow]")), "not sorted"),
        (on(pd.Index(DAYS.date[::-1], dtype="date32[pyarrow]")), "not sorted"),
        (on(DAYS.date[::-1]), "not sorted"),
        (on(TIMES[::-1].astype(str)), "not sorted"),
        (on(TIMES.delete(5).astype(str)), "gaps"),
        (on(AUTUMN[::-1].astype(str)), "not sorted"),
        (on(TIMES[::-1].strftime("%d/%m/%Y %H:%M")), "not sorted"),
        (on(pd.MultiIndex.from_product([["a", "b"], TIMES])), "lengths"),
        (on(AUTUMN.tz_localize(None)), "clock change.*tz_localize"),
        (on(SPRING.tz_localize(None)), "clock change.*tz_localize"),
        (on(TIMES).reset_index(), "'index' holds times"),
        (pl.from_pandas(on(TIMES).reset_index()), "'index' holds times"),
    ],
)
def test_uneven_time_is_refused(frame, message):
    with pytest.raises(ValueError, match=message):
        InfiniteFactorialHMM().fit(frame)


@pytest.mark.parametrize(
    ("index", "lengths"),
    [
        (pd.DatetimeIndex(list(pd.bdate_range("2021", periods=20))), None),
        (pd.date_range("2021", periods=20, freq="MS"), None),
        (pd.date_range("2021-03-20", periods=20, tz="Europe/Berlin"), None),
        (TIMES + pd.to_timedelta(np.arange(12) % 3, "s"), None),
        (TIMES.append(TIMES), [12, 12]),
        (pd.MultiIndex.from_product([DAYS[:2], TIMES]), [12, 12]),
        (TIMES.astype("timestamp[us][pyarrow]"), None),
        (AUTUMN, None),
        (AUTUMN.astype(str), None),
        (pd.date_range("2021-03-01", periods=70).strftime("%d/%m/%Y"), None),
        (pd.date_range("2021-03-01", periods=70).strftime("%m/%d/%Y"), None),
        (pd.Index(["2004", "1999", "1001"]), None),
        (pd.Index(["b", "a", "May"]), None),
    ],
)
def test_calendar_steps_jitter_and_several_series_are_even(index, lengths):
    assert len(InfiniteFactorialHMM().fit_transform(on(index), lengths=lengths)) == len(index)


@pytest.mark.parametrize("n_steps", [10, 800])
@pytest.mark.parametrize(
    "wrap",
    [
        np.asfortranarray,
        np.ndarray.tolist,
        lambda X: np.ma.masked_equal(np.nan_to_num(X, nan=-999), -999),
        lambda X: pd.DataFrame(X).astype("Float64"),
        lambda X: pd.DataFrame(X).astype("Float64").astype(object),
        lambda X: pl.DataFrame(X, orient="row").fill_nan(None),
    ],
)
def test_containers_and_their_missing_values(planted, wrap, n_steps):
    X = planted[0][:n_steps].copy()
    X[::7, 1] = np.nan
    model = InfiniteFactorialHMM(n_init=1, output="proba", random_state=0)
    assert_array_equal(model.fit_transform(wrap(X)), model.fit_transform(X))


@pytest.mark.parametrize(
    "wrap",
    [
        pd.Series,
        pl.Series,
        lambda x: pd.Series(x, pd.date_range("2021", periods=len(x), freq="min"), name="watts"),
        lambda x: pl.Series("watts", x).fill_nan(None),
        lambda x: pd.Series(x).astype("Float64"),
        lambda x: pd.Series(x).astype("Float64").astype(object),
        lambda x: pd.DataFrame({"watts": x.astype(str)}, 5 + np.arange(len(x))),
        lambda x: pl.DataFrame({"watts": x}).fill_nan(None).cast(pl.String),
    ],
)
def test_one_channel_in_any_container(wrap):
    X, _ = make_on_off_sources(200, weights=[[3.0]], noise=0.2, random_state=0)
    X[::7] = np.nan
    model = InfiniteFactorialHMM(n_init=1, output="proba", random_state=0)
    assert_array_equal(model.fit_transform(wrap(X[:, 0])), model.fit_transform(X))


@pytest.mark.parametrize(
    ("X", "message"),
    [
        (pd.DataFrame({"a": [1.0, 2.0], "room": ["hall", None]}), "'room'.*'hall'"),
        (pl.DataFrame({"a": [1.0, 2.0], "room": ["1,5", "2"]}), "'room'.*'1,5'"),
        (pd.DataFrame({"room": pd.Categorical(["hall", "attic"])}), "'room'.*'hall'"),
        (pd.DataFrame({"a": 1.0, "day": DAYS.date}), "'day'.*times"),
        (pd.DataFrame({"a": 1.0, "day": DAYS.astype(str)}), "'day'.*times"),
        (np.array([[1, "hall"], [2, "attic"]], object), "Column 1 .*'hall'"),
        ([np.zeros((5, 2)), np.zeros((7, 2))], "list of series.*lengths"),
        ([np.zeros((5, 2))] * 2, "list of series"),
        ([np.zeros(5), np.zeros(7)], "list of series"),
        ([pd.Series(np.zeros(5))] * 2, "list of series"),
        ([on(TIMES)] * 2, "list of series"),
    ],
)
def test_what_is_not_one_table_of_numbers_is_named(X, message):
    with pytest.raises(ValueError, match=message):
        InfiniteFactorialHMM().fit(X)


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame])
@pytest.mark.filterwarnings("error")
def test_swapped_columns_are_refused(frame):
    X = frame({"a": np.zeros(9), "b": np.ones(9)})
    model = InfiniteFactorialHMM().fit(X)
    assert list(model.feature_names_in_) == ["a", "b"]
    assert len(model.transform(X)) == 9
    with pytest.raises(ValueError, match="same order"):
        model.transform(X[["b", "a"]])


def test_a_transposed_series_is_pointed_out(planted):
    with pytest.warns(UserWarning, match=r"more channels than steps.*X\.T"):
        InfiniteFactorialHMM().fit(planted[0][:30].T)


@pytest.mark.parametrize("method", ["fit", "fit_transform", "score"])
def test_lengths_in_the_place_of_y(planted, fitted, method):
    with pytest.raises(ValueError, match="lengths="):
        getattr(copy.copy(fitted), method)(planted[0], [400, 400])


SERIES = hnp.arrays(
    st.sampled_from([np.float64, np.float32, np.int64, np.uint8, bool]),
    st.tuples(st.integers(1, 40), st.integers(1, 3)),
)
OPTIONS = st.fixed_dictionaries(
    {
        "likelihood": st.sampled_from(["auto", "gaussian", "ica"]),
        "n_chains": st.sampled_from([None, None, 2]),
        "init": st.sampled_from(["search", "prior"]),
        "noise": st.sampled_from(["robust", "gaussian"]),
        "output": st.sampled_from(["binary", "proba"]),
        "positive": st.booleans(),
        "causal": st.booleans(),
    }
)
CALLS = st.lists(
    st.sampled_from(["transform", "score", "contributions", "background", "fit_transform"]),
    max_size=3,
)


@settings(max_examples=80)
@example(np.array([[0], [1]], np.uint8), 5, {}, [])
@given(SERIES, st.integers(1, 6), OPTIONS, CALLS)
@pytest.mark.filterwarnings("ignore:X has more channels")
@pytest.mark.filterwarnings("error::RuntimeWarning:sklearn_rational")
def test_any_series_gives_finite_results_or_a_clear_error(X, repeats, options, calls):
    X = np.repeat(X, repeats, axis=0)
    model = InfiniteFactorialHMM(n_init=1, n_sweeps=3, random_state=0, **options)
    try:
        model.fit(X)
    except ValueError as error:
        message = str(error)
        assert any(cause in message for cause in ("infinity", "positive=True", "Rescale"))
        return
    results = [model.components_, model.baseline_, model.noise_variance_, model.sample(5)[0]]
    results += [getattr(model, call)(X[::-1]) for call in calls]
    assert all(np.isfinite(result).all() for result in results)

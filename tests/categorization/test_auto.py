"""What the categorizer promises when a prior is "auto"."""

import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.datasets import load_wine
from sklearn.ensemble import AdaBoostClassifier
from sklearn.metrics import log_loss
from sklearn.model_selection import GridSearchCV, StratifiedKFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

from sklearn_rational.datasets import make_categorical_mixture
from tests.categorization.tables import auto, coded, mixed, published


def noisy(n_rows, seed=0):
    """Numbers and names, of which two and one bear on a label that is 1 in a fifth of the rows."""
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(rng.normal(size=(n_rows, 6))).add_prefix("x")
    X["name"] = rng.choice(list("abcd"), n_rows)
    logits = X["x0"] - X["x1"] ** 2 + 1.5 * (X["name"] == "a") - 1.2
    return X, 1 * (rng.logistic(size=n_rows) < logits).to_numpy()


def loss(model, X, y):
    return log_loss(y, model.predict_proba(X))


@pytest.mark.parametrize("name", ["coupling", "beta", "beta_label"])
def test_a_given_prior_holds_and_matters(name):
    X, y = mixed()
    low, high = (
        auto(**{name: value}).fit(X, y) for value in (0.1, 0.9 if name == "coupling" else 30)
    )
    assert_allclose(getattr(low, f"{name}_"), 0.1)
    assert loss(high, *mixed(seed=1)) > 1.5 * loss(low, *mixed(seed=1))


@pytest.mark.parametrize("table", [coded(400), mixed(), noisy(1000)])
def test_learned_values_given_back_change_nothing(table):
    model = auto().fit(*table)
    again = auto(coupling=model.coupling_, beta=model.beta_).fit(*table)
    assert loss(again, *table) == pytest.approx(loss(model, *table), rel=0.02)


@pytest.mark.parametrize(
    "table", [make_categorical_mixture(800, n_clusters=20, random_state=0), noisy(2000)]
)
def test_a_higher_coupling_means_fewer_clusters(table):
    counts = [auto(coupling=c).fit(*table).n_clusters_ for c in (0.1, 0.5, 0.9)]
    assert counts[0] > counts[1] > counts[2]


def test_a_large_beta_takes_out_its_own_feature():
    X, y = noisy(1500)
    relevance = auto(beta=[1000] + [0.3] * 6).fit(X, y).feature_relevance_
    assert relevance[0] < 0.05 * relevance[1]


def test_rows_that_fall_into_clusters_are_predicted_as_by_the_published_model():
    X, y = make_categorical_mixture(3000, 20, n_clusters=40, random_state=0)
    exact = published("gibbs", coupling=0.1, beta=0.5, beta_label=0.01).fit(X[:2000], y[:2000])
    assert (
        loss(auto().fit(X[:2000], y[:2000]), X[2000:], y[2000:])
        < loss(exact, X[2000:], y[2000:]) + 0.02
    )


def test_useless_columns_drop_out():
    X, y = mixed(2000)
    noise = np.random.default_rng(1).choice(list("abcdefgh"), (2000, 60))
    model = auto().fit((X := X.join(pd.DataFrame(noise).add_prefix("z")))[:1000], y[:1000])
    assert model.score(X[1000:], y[1000:]) > 0.97
    assert model.feature_importances_[[0, 4]].sum() > 0.9


def test_noise_is_not_learned():
    rng = np.random.default_rng(0)
    X, y = rng.integers(4, size=(2300, 20)), rng.random(2300) < 0.5
    assert loss(auto().fit(X[:300], y[:300]), X[300:], y[300:]) < 0.72


@pytest.mark.parametrize("kind", ["skewed", "zero-heavy", "count", "outliers"])
def test_awkward_numbers(kind):
    rng = np.random.default_rng(0)
    x, cut = {
        "skewed": (rng.lognormal(0, 4, 1500), 1),
        "zero-heavy": (rng.exponential(1e4, 1500) * (rng.random(1500) < 0.3), 3000),
        "count": (rng.poisson(rng.gamma(1, 5, 1500)), 3),
        "outliers": (rng.normal(size=1500) + 1e9 * (rng.random(1500) < 0.02), 0),
    }[kind]
    X = np.column_stack([x, rng.normal(size=1500)])
    assert auto().fit(X[:1000], x[:1000] > cut).score(X[1000:], x[1000:] > cut) > 0.97


def test_a_count_has_order_and_identity():
    rng = np.random.default_rng(0)
    count = rng.integers(9, size=3000)
    risk = np.where(count == 2, 0.7, count / 9)
    model = auto().fit(count[:, None], rng.random(3000) < risk)
    found = model.predict_proba([[1], [2], [3], [6.5], [8], [9]])[:, 1]
    assert_allclose(found, [0.11, 0.7, 0.33, 0.72, 0.89, 0.89], atol=0.07)


@pytest.mark.parametrize("column", ["x5", "name"])
def test_a_gap_is_evidence_only_where_training_had_gaps(column):
    X, y = noisy(1500)
    gaps = X.assign(**{column: None})
    assert abs(auto().fit(X, y).predict_proba(gaps)[:, 1].mean() - y.mean()) < 0.05
    X.loc[(y == 1) & (np.arange(1500) % 2 == 0), column] = None
    assert auto().fit(X, y).predict_proba(gaps)[:, 1].mean() > 0.8


def test_many_classes():
    y = np.arange(2000) % 100
    X = np.column_stack([y % 10, y // 10])
    assert auto().fit(X, y).score(X, y) == 1


@pytest.mark.parametrize("copies", ["twice", "oversampled", "second pass"])
def test_copies_do_not_fool_the_tuning(copies):
    (X, y), test = noisy(600), noisy(4000, seed=1)
    rows = np.tile(np.arange(600), 2)
    if copies == "oversampled":
        more = np.random.default_rng(0).choice(np.flatnonzero(y), 600 - 2 * y.sum())
        rows = np.append(np.arange(600), more)
    if copies == "second pass":
        model = auto().partial_fit(X, y).partial_fit(X, y)
    else:
        model = auto().fit(X.iloc[rows], y[rows])
    found = model.predict_proba(test[0]) * np.bincount(y) / np.bincount(y[rows])
    found /= found.sum(axis=1, keepdims=True)
    assert log_loss(test[1], found) < 1.05 * loss(auto().fit(X, y), *test)


@pytest.mark.parametrize("n_names", [4, 400])
def test_honest_repeats_are_learned(n_names):
    names = np.random.default_rng(0).integers(n_names, size=3000)
    X = np.char.add("shop ", names.astype(str))[:, None]
    assert loss(auto().fit(X, names % 2), X, names % 2) < 0.1


@settings(max_examples=8)
@given(st.integers(0, 10_000), st.sampled_from([coded, mixed]))
def test_a_whole_weight_is_that_many_copies_in_any_order(seed, table):
    (X, y), rng = table(60, seed=seed), np.random.default_rng(seed)
    X, weights = pd.DataFrame(X), rng.integers(4, size=60)
    rows = rng.permutation(np.repeat(np.arange(60), weights))
    expected = auto().fit(X.iloc[rows], y[rows]).predict_proba(X)
    assert_allclose(auto().fit(X, y, weights).predict_proba(X), expected, atol=1e-9)


@pytest.mark.parametrize("scale", [1e-4, 1, 1000])
def test_weights_decide_between_rows_that_disagree_whatever_their_scale(scale):
    X, y = mixed(600)
    weights = scale * np.where(trusted := np.arange(600) % 2 == 0, 10, 1)
    model = auto().fit(X, np.where(trusted, y, np.where(y == "no", "yes", "no")), weights)
    assert model.score(*mixed(seed=1)) > 0.9


@pytest.mark.parametrize("make", [auto, published])
def test_class_weights_multiply_the_odds(make):
    X, y = noisy(600)
    odds = {}
    for name, weights in {"none": None, "dict": {1: 3}, "balanced": "balanced"}.items():
        found = make(class_weight=weights).fit(X, y).predict_proba(X)
        odds[name] = found[:, 1] / found[:, 0]
    assert np.median(odds["dict"] / odds["none"]) == pytest.approx(3, rel=0.02)
    assert np.median(odds["balanced"] / odds["none"]) == pytest.approx(1 / y.mean() - 1, rel=0.02)


@pytest.mark.parametrize("weights", ["even", {0: -1}, {0: "a"}, {"0": 1, "b": 2}, [1, 2]])
def test_wrong_class_weights_are_named(weights):
    with pytest.raises(ValueError, match="class_weight"):
        auto(class_weight=weights).fit(*coded())


def test_boosting_mends_a_weak_model():
    X, weak = np.random.default_rng(0).normal(size=(1500, 2)), auto(coupling=0.99, beta=3)
    y = X[:, 0] * X[:, 1] * (X[:, 0] - X[:, 1]) > 0.2
    boosted = AdaBoostClassifier(weak, n_estimators=8, random_state=0).fit(X, y)
    assert boosted.score(X, y) > weak.fit(X, y).score(X, y)


def test_a_stream_whose_labels_flip_recovers_with_a_half_life():
    X, y = mixed(7000)
    flipped, scores = np.where(y == "no", "yes", "no"), []
    for half_life in (500, None):
        model = auto(half_life=half_life)
        for start in range(0, 6000, 100):
            rows = slice(start, start + 100)
            model.partial_fit(X[rows], (y if start < 4000 else flipped)[rows])
        scores.append(model.score(X[6000:], flipped[6000:]))
    assert scores[0] > 0.9 > scores[1]


@pytest.mark.parametrize("size", [1, 100])
def test_a_class_that_comes_after_fit_is_learned_and_none_is_forgotten(size):
    X, y = load_wine(return_X_y=True)
    model, new = auto().fit(X[y != 1], y[y != 1]), np.flatnonzero(y == 1)[::2]
    for start in range(0, len(new), size):
        model.partial_fit(X[new[start : start + size]], y[new[start : start + size]])
    assert min(model.score(X[y == c], y[y == c]) for c in range(3)) > 0.8


def test_a_stream_follows_a_number_beyond_the_range_of_fit():
    rng = np.random.default_rng(0)
    x = np.append(rng.uniform(0, 1, 5000), rng.uniform(0, 3, 1500))
    y = (x > 0.5) & (x < 2)
    model = auto().fit(x[:5000, None], y[:5000])
    for rows in np.split(np.arange(5000, 6500), 30):
        model.partial_fit(x[rows, None], y[rows])
    assert model.predict([[0.2], [0.8], [1.3], [2.8]]).tolist() == [False, True, True, False]


def test_fit_keeps_no_rows():
    X, y = noisy(20_000)
    small, large = (pickle.dumps(auto().fit(X[:n], y[:n])) for n in (5000, 20_000))
    assert len(large) < len(small) + 4 * 15_000  # a row takes 52 bytes, and its seat 1
    assert sum(row.tobytes() in large for row in X.iloc[:2000, :2].to_numpy(copy=True)) == 0


def test_a_committee_of_format_1_predicts_as_before_and_goes_on():
    stored = pickle.loads((Path(__file__).parents[1] / "stored/committee_v1.pickle").read_bytes())
    model, X, y = pickle.loads(stored["model"]), stored["X"], stored["y"]
    assert_allclose(model.predict_proba(X), stored["before"], atol=0.003)
    assert model.describe_clusters()["n_rows"].sum() == model.n_samples_seen_ == 60
    assert_array_equal(model._refined.cluster_classes[model.assignments_], np.arange(60) % 2)
    assert model.partial_fit(X, y).score(X, y) == 1


def test_a_numeric_prior_is_not_ignored_in_silence():
    with pytest.warns(UserWarning, match="numeric_prior"):
        auto(numeric_prior={"a_0": 2}).fit(*mixed(30))


def test_grid_search_on_votes(data_folder):
    table = pd.read_csv(data_folder / "tables" / "house-votes-84.csv")
    pipeline = make_pipeline(OneHotEncoder(handle_unknown="ignore"), auto())
    grid = {"rationalcategorizer__coupling": [0.1, 0.5], "rationalcategorizer__beta": [0.3, 1]}
    search = GridSearchCV(pipeline, grid, cv=StratifiedKFold(5, shuffle=True, random_state=0))
    assert search.fit(table.drop(columns="class"), table["class"]).best_score_ > 0.94

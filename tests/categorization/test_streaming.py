import copy
import pickle

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.metrics import log_loss

from sklearn_rational import RationalImputer
from tests.categorization.tables import METHODS, auto, coded, mixed, published


def stream(model, X, y, size):
    for start in range(0, len(y), size):
        model.partial_fit(X[start : start + size], y[start : start + size])
    return model


@settings(max_examples=25)
@given(st.sets(st.integers(1, 119)), st.sampled_from(METHODS[:2]), st.integers(0, 99))
def test_any_chunking_equals_fit(cuts, inference, seed):
    X, y = coded(120, seed=seed)
    parameters = {"coupling": 0.05, "categories": [range(3)] * 6, "random_state": seed}
    whole = published(inference, **parameters).partial_fit(X, y, classes=[0, 1])
    chunked = published(inference, **parameters)
    for part in np.split(np.arange(120), sorted(cuts)):
        chunked.partial_fit(X[part], y[part], classes=[0, 1])
    np.testing.assert_array_equal(chunked.predict_proba(X), whole.predict_proba(X))
    assert chunked.log_marginal_likelihood_ == pytest.approx(whole.log_marginal_likelihood_)


@pytest.mark.parametrize("model", [*map(published, METHODS), auto()], ids=[*METHODS, "auto"])
def test_partial_fit_continues_after_fit_and_without_labels(model):
    X, y = coded()
    model.fit(X[:100], y[:100]).partial_fit(X[100:150], y[100:150]).partial_fit(X[150:])
    assert model.describe_clusters()["n_rows"].sum() == 200
    assert model.n_samples_seen_ == 200
    assert len(model.assignments_) == 50
    assert model.score(X, y) > 0.75
    assert model.fit(X[:30], y[:30]).n_samples_seen_ == 30


@pytest.mark.parametrize("make", [published, auto])
def test_labels_may_start_late(make):
    X, y = coded()
    model = make().partial_fit(X[:100])
    with pytest.raises(ValueError, match="no label yet"):
        model.predict(X)
    assert model.partial_fit(X[100:], y[100:]).score(X, y) > 0.7


@pytest.mark.parametrize("make", [published, auto])
def test_new_values_and_classes_grow_the_model(make):
    model = make().fit([["m", "m"], ["z", "z"]] * 40, ["mid", "top"] * 40)
    model.partial_fit([["a", "a"]] * 20, ["low"] * 20)
    assert model.classes_.tolist() == ["low", "mid", "top"]
    assert model.categories_[0].tolist() == ["a", "m", "z"]
    probabilities = model.predict_proba([["a", "a"], ["m", "m"], ["z", "z"]])
    assert (probabilities.diagonal() > 0.8).all()


def test_earlier_counts_keep_their_meaning():
    X, y = [["b", 1.5], ["c", 2.5], ["b", 1.0], ["a", 9.0]], [1, 2, 1, 0]
    fixed = {"coupling": 1 - 1e-9, "numeric_prior": {"mu_0": 2, "sigma_0": 2}}
    grown = stream(published(**fixed), X, y, 1)
    np.testing.assert_allclose(
        grown.predict_proba(X), published(**fixed).fit(X, y).predict_proba(X)
    )


@pytest.mark.parametrize("make", [published, auto])
def test_a_column_may_be_empty_at_first(make):
    rng = np.random.default_rng(0)
    X = np.column_stack([rng.normal(size=400), rng.integers(3, size=400)])
    y = X[:, 0] > 0
    X[:50, 0] = np.nan
    model = make().partial_fit(X[:50], y[:50])
    assert model.feature_types_ == ["empty", "discrete"]
    assert stream(model, X[50:], y[50:], 50).feature_types_ == ["numeric", "discrete"]
    assert model.score(X[50:], y[50:]) > 0.9


@pytest.mark.parametrize(("first", "size"), [(1, 1), (10, 10), (100, 100)])
def test_a_first_call_too_poor_to_judge_does_not_fix_a_wrong_type(first, size):
    rng = np.random.default_rng(0)
    X = np.column_stack([rng.integers(5000, size=600), rng.integers(3, size=600)])
    X[:first, 0] *= first < 100
    y = X[:, 0] > 2500
    for model in (RationalImputer(random_state=0), auto()):
        assert stream(model, X[:300], y[:300], size).feature_types_ == ["numeric", "discrete"]
    assert model.score(X[300:], y[300:]) > 0.95


def test_a_column_that_turns_numeric_keeps_its_earlier_cells():
    x = np.append(np.zeros(100), np.random.default_rng(0).gamma(5, size=200))[:, None]
    y = np.digitize(x[:, 0], [1e-9, 5])
    assert stream(auto(), x, y, 100).score(x, y) > 0.95


def test_a_provisional_column_may_hold_numbers_beyond_int64():
    model = auto().fit([[1e16], [2e19]], [0, 1]).partial_fit([[0.0]], [0])
    assert model.categories_[0].tolist() == [0, 1e16, 2e19]


def test_the_published_model_keeps_its_first_types():
    X, y = coded()
    assert published().fit(X, y).partial_fit(X + 0.5, y).feature_types_ == ["discrete"] * 6
    assert auto().fit(X, y).partial_fit(X + 0.5, y).feature_types_ == ["numeric"] * 6


def test_a_stray_class_does_not_cost_what_a_large_fit_learned():
    X = np.random.default_rng(0).integers(4, size=(31_000, 8))
    y = np.random.default_rng(1).integers(2, size=(4, 4, 4, 4, 4))[tuple(X.T[:5])]
    model = auto().fit(X[1000:], y[1000:])
    before = model.score(X[:1000], y[:1000])
    assert model.partial_fit(X[:1], [2]).score(X[:1000], y[:1000]) > before - 0.03


def test_a_stream_learns_about_as_well_as_fit():
    (X, y), (X_test, y_test) = mixed(1500), mixed(1000, seed=1)
    y[::10] = np.roll(y[::10], 1)
    y_test[::10] = np.roll(y_test[::10], 1)
    streamed, fitted = stream(auto(), X, y, 100), auto().fit(X, y)
    losses = [log_loss(y_test, model.predict_proba(X_test)) for model in (streamed, fitted)]
    assert losses[0] < 1.2 * losses[1] < 0.45


def test_a_stream_sorted_by_class_leaves_no_bias():
    X, y = coded(14_000, 4)
    order = np.argsort(y[:12_000], kind="stable")
    models = stream(auto(), X[order], y[order], 500), auto().fit(X[order], y[order])
    losses = [log_loss(y[12_000:], model.predict_proba(X[12_000:])) for model in models]
    assert losses[0] < 1.1 * losses[1]


def test_a_long_stream_adapts_in_bounded_memory():
    X, y = coded(100_000)
    model = stream(auto(), X[:20_000], y[:20_000], 5000)
    size, before = len(pickle.dumps(model)), model.predict_proba(X[:100])
    stream(model, X[20_000:], y[20_000:], 5000)
    assert len(pickle.dumps(model)) < 1.3 * size
    assert not np.allclose(model.predict_proba(X[:100]), before)
    model.partial_fit(np.full((30, 6), 3), [7] * 30)
    assert model.predict([[3] * 6]) == [7]


def test_a_prior_may_change_in_mid_stream_but_not_the_method():
    X, y = coded()
    model = published().fit(X[:100], y[:100])
    few = model.n_clusters_
    assert model.set_params(coupling=1e-6).partial_fit(X[100:], y[100:]).n_clusters_ > few + 20
    with pytest.raises(ValueError, match="numeric_features or one_hot has changed"):
        copy.copy(model).set_params(numeric_features=[0]).partial_fit(X, y)
    with pytest.raises(ValueError, match="inference has changed"):
        model.set_params(inference="gibbs").partial_fit(X, y)

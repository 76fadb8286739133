"""Explanations come from the model that predicts."""

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.feature_selection import SelectFromModel
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

from sklearn_rational.plot import ClusterProfileDisplay, ContributionsDisplay
from tests.categorization.tables import auto, mixed, published

both = pytest.mark.parametrize("make", [auto, published])


def customers(n_rows, seed):
    """They leave if they call often, or if they travel on the basic plan."""
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(
        {
            "calls": rng.poisson(1.8, n_rows),
            "plan": rng.choice(["basic", "plus", "gold"], n_rows),
            "abroad": rng.exponential(10, n_rows),
            "region": rng.choice(list("NESW"), n_rows),
            "age": rng.normal(45, 12, n_rows),
        }
    )
    callers, travellers = X["calls"] >= 4, (X["plan"] == "basic") & (X["abroad"] > 12)
    leaves = rng.random(n_rows) < np.where(callers | travellers, 0.95, 0.03)
    return X, leaves, callers & ~travellers, travellers & ~callers


@pytest.fixture(scope="module")
def model():
    return auto().fit(*customers(3000, 0)[:2])


def test_each_row_is_explained_by_its_own_rule(model):
    X, _, callers, travellers = customers(1000, 1)
    for rows, own, other in (
        (callers, ["calls"], "abroad"),
        (travellers, ["plan", "abroad"], "calls"),
    ):
        strongest = X.columns[model.contributions(X[rows])[:, :, 1].argmax(axis=1)]
        assert strongest.isin(own).mean() > 0.95
        top = pd.DataFrame(model.explain(X[rows], n_clusters=1))
        is_own = top["summary"].map(lambda s, own=own: all(name in s for name in own))
        assert (is_own & ~top["summary"].str.contains(other) & (top["P(True)"] > 0.5)).mean() > 0.9


def test_the_listed_clusters_are_the_prediction(model):
    """With the test above, this ties the named rules to ``predict_proba`` itself."""
    X = customers(200, 1)[0]
    report = pd.DataFrame(model.explain(X, n_clusters=1000))
    assert len(report) == 200 * model.n_clusters_
    explained = (report["weight"] * report["P(True)"]).groupby(report["row"]).sum()
    assert_allclose(explained, model.predict_proba(X)[:, 1], atol=1e-6)


@both
def test_a_contribution_is_the_change_from_not_knowing_the_cell(make):
    X, y = mixed()
    model = make().fit(X, y)
    found = model.contributions(X[:40])
    for j, name in enumerate(X):
        without = model.predict_log_proba(X[:40].assign(**{name: None}))
        assert_allclose(found[:, j], model.predict_log_proba(X[:40]) - without, atol=1e-3)


def test_descriptions_are_true_of_the_members(model):
    X, y, _, _ = customers(3000, 0)
    report, members = model.describe_clusters(), X.groupby(model.assignments_)
    assert_array_equal(report["n_rows"], members.size())
    assert_array_equal(report["share of True"], pd.Series(y).groupby(model.assignments_).mean())
    assert_allclose(report["age"], members["age"].mean(), atol=0.1)
    k = np.argmax([summary.startswith("calls >= 4") for summary in report["summary"]])
    assert report["summary"][k] == f"calls >= 4 ({(members.get_group(k).calls >= 4).mean():.0%})"
    assert len(ClusterProfileDisplay.from_estimator(model).values) == model.n_clusters_
    plt.close("all")


@both
def test_importances_select_whole_blocks_after_one_hot_encoding(make):
    names = np.random.default_rng(0).choice(list("abcd"), (1000, 5))
    X, y = OneHotEncoder().fit_transform(names), np.isin(names[:, 2], ["a", "b"])
    selector = SelectFromModel(make()).fit(X, y)
    assert selector.get_support(indices=True).tolist() == [8, 9, 10, 11]
    assert selector.estimator_.feature_importances_.sum() == pytest.approx(1)
    assert not selector.estimator_.contributions(X)[X.toarray() == 0].any()


def test_the_plot_shows_one_rows_contributions_in_the_users_words():
    X = pd.DataFrame({"cost $x$": ["$5", "$9"] * 30, "size": ["S", "M", "L"] * 20})
    pipeline = make_pipeline(OneHotEncoder(), auto()).fit(X, ["a$", "$b"] * 30)
    display = ContributionsDisplay.from_estimator(pipeline, X[:1])
    display.figure_.canvas.draw()
    assert (display.label, display.cell_names) == ("a$", ["cost $x$ = $5", "size = S"])
    assert display.bars_[0].get_width() == pytest.approx(np.log(2), abs=0.1)
    assert ContributionsDisplay.from_estimator(pipeline, X[:1], label="$b").contributions[0] < -2
    with pytest.raises(ValueError, match="one row"):
        ContributionsDisplay.from_estimator(pipeline, X)
    with pytest.raises(ValueError, match="label must be"):
        ContributionsDisplay.from_estimator(pipeline, X[:1], label="c")
    plt.close("all")


@both
def test_the_plot_shows_numbers_as_given(make):
    X, y = mixed()
    row = X[:1].assign(weight=12.5, colour=None)
    names = ContributionsDisplay.from_estimator(make().fit(X, y), row).cell_names
    assert (names[0], names[4]) == ("colour = unknown", "weight = 12.5")
    plt.close("all")

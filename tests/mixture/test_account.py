"""The readable account against plain counting."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from sklearn.preprocessing import OneHotEncoder

from sklearn_rational import RationalCategorizer, RationalImputer, RationalMixture


def test_the_description_matches_a_groupby(customers):
    X = customers[0]
    model = RationalMixture(random_state=0).fit(X)
    report, groups = pd.DataFrame(model.describe_clusters()), X.groupby(model.labels_)
    np.testing.assert_array_equal(report["n_rows"], groups.size())
    large = report["n_rows"] > 20
    assert (
        report["region"][large].tolist()
        == groups["region"].agg(lambda c: c.mode()[0])[large].tolist()
    )
    for name in ("height", "income", "claims", "visits"):
        means = groups[name].mean()[large]
        np.testing.assert_allclose(report[name][large], means, atol=0.05 * X[name].std())
    assert "region = west (9" in report["summary"][report["claims"][large].idxmax()]
    assert pl.DataFrame(model.describe_clusters()).shape == report.shape
    assert str(RationalImputer(random_state=0).fit(X).describe_clusters()) == str(
        model.describe_clusters()
    )


def test_label_shares_and_weights_give_the_prediction(customers):
    X, y = customers[0][:100], np.array(["c", "a", "b"])[customers[1][:100]]
    model = RationalCategorizer(0.3, 0.5, 0.5, inference="local_map", random_state=0).fit(X, y)
    shares = pd.DataFrame(model.describe_clusters()).filter(like="share of")
    np.testing.assert_allclose(shares, pd.crosstab(model.assignments_, y, normalize="index"))
    report = pd.DataFrame(model.explain(X[:7], n_clusters=1000))
    parts = report[["P(a)", "P(b)", "P(c)"]].mul(report["weight"], axis=0)
    np.testing.assert_allclose(parts.groupby(report["row"]).sum(), model.predict_proba(X[:7]))
    assert (report.groupby("row")["weight"].diff().dropna() <= 0).all()
    assert (report["cluster"] == -1).sum() == 7


def test_the_heaviest_cluster_is_the_predicted_one(customers):
    X = customers[0]
    model = RationalMixture(random_state=0).fit(X)
    report = model.explain(X, n_clusters=1)
    old = report["cluster"] >= 0
    assert old.mean() > 0.99
    np.testing.assert_array_equal(report["cluster"][old], model.predict(X)[old])


def test_features_do_not_overwrite_the_reports_columns():
    X = pd.DataFrame({"cluster": ["a", "b"] * 20, "summary": ["x", "y"] * 20, "n": [1, None] * 20})
    report = RationalMixture(random_state=0).fit(X).describe_clusters()
    assert report["cluster"].tolist() == [0, 1]
    assert report["cluster_"].tolist() == ["a", "b"]
    np.testing.assert_array_equal(report["n"], [1, np.nan])


def test_one_hot_blocks_are_named_after_their_source():
    X = pd.DataFrame(
        {"colour": ["red", "green", "red"] * 20, "shape": ["round", "long", "round"] * 20}
    )
    blocks = OneHotEncoder(sparse_output=False).set_output(transform="pandas").fit_transform(X)
    report = RationalMixture(one_hot=[2, 2], random_state=0).fit(blocks).describe_clusters()
    assert report["colour"].tolist() == ["red", "green"]


def test_a_bad_count_is_named():
    with pytest.raises(ValueError, match="n_clusters"):
        RationalMixture(random_state=0).fit([[0], [1]]).explain([[0]], n_clusters=0)

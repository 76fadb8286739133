"""A model that ends a pipeline is described in the user's own columns."""

import numpy as np
import pandas as pd
import pytest
from sklearn.compose import make_column_transformer
from sklearn.decomposition import PCA
from sklearn.feature_selection import VarianceThreshold
from sklearn.impute import SimpleImputer
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder, OrdinalEncoder, StandardScaler

from sklearn_rational import RationalMixture, describe_clusters, explain
from sklearn_rational.plot import ClusterProfileDisplay, FeatureRelevanceDisplay
from tests.categorization.tables import auto, published

N = np.arange(240)
WORDS = ["colour", "shape", "origin"]
X = pd.DataFrame(
    {
        "colour": np.array(["red", "yellow", "green"])[N % 3],
        "shape": np.where(N % 3 == 1, "long", "round"),
        "origin": np.random.default_rng(0).choice(list("abcde"), len(N)),
        "grams": np.array([150, 120, 40])[N % 3] + np.sin(N),
    }
)
Y = np.array(["apple", "banana", "lime"])[N % 3]


def by_column(encoder, scaler="passthrough"):
    return make_column_transformer((encoder, WORDS), (scaler, ["grams"]), sparse_threshold=0)


STEPS = {
    "one-hot": lambda: [by_column(OneHotEncoder())],
    "if binary": lambda: [by_column(OneHotEncoder(drop="if_binary"), StandardScaler())],
    "scaled one-hot": lambda: [by_column(OneHotEncoder()), StandardScaler()],
    "ordinal": lambda: [by_column(OrdinalEncoder(), FunctionTransformer(np.log, np.exp))],
    "nested": lambda: [
        by_column(make_pipeline(SimpleImputer(strategy="most_frequent"), OneHotEncoder())),
        VarianceThreshold(),
    ],
    "frames": lambda: [
        by_column(OneHotEncoder(sparse_output=False), StandardScaler()).set_output(
            transform="pandas"
        )
    ],
}


@pytest.mark.parametrize("steps", STEPS)
def test_clusters_are_described_in_the_users_columns_values_and_units(steps):
    pipeline = make_pipeline(*STEPS[steps](), auto()).fit(X, Y)
    report = pd.DataFrame(describe_clusters(pipeline))
    assert list(report)[-4:] == list(X)
    banana = report[report["share of banana"] > 0.9].nlargest(1, "n_rows").iloc[0]
    assert (banana["colour"], banana["shape"]) == ("yellow", "long")
    assert banana["grams"] == pytest.approx(120, abs=3)
    assert any(name in explain(pipeline, X[1:2], 1)["summary"][0] for name in X)


@pytest.mark.parametrize("model", [published(), RationalMixture(random_state=0)])
def test_the_other_models_too(model):
    pipeline = make_pipeline(*STEPS["if binary"](), model).fit(X, Y)
    report = pd.DataFrame(describe_clusters(pipeline))
    yellow = report[report["colour"] == "yellow"]
    assert set(yellow["shape"]) == {"long"}
    assert yellow["grams"].max() == pytest.approx(120, abs=3)


@pytest.mark.parametrize(
    ("columns", "name", "values"),
    [
        (["colour"], "colour is yellow", ["yes", "no"]),
        ([*WORDS, "lot"], "colour", ["yellow", "green"]),
    ],
)
def test_indicators_without_their_first_value(columns, name, values):
    table = X.assign(lot=np.random.default_rng(1).integers(9, size=len(X)))[columns]
    report = describe_clusters(make_pipeline(OneHotEncoder(drop="first"), auto()).fit(table, Y))
    for fruit, value in zip(["banana", "lime"], values, strict=True):
        assert set(report[name][report[f"share of {fruit}"] > 0.9]) == {value}


def test_plots_take_a_search_over_a_pipeline():
    pipeline = make_pipeline(OneHotEncoder(), auto())
    search = GridSearchCV(pipeline, {"rationalcategorizer__coupling": [0.5]}, cv=2).fit(X[WORDS], Y)
    assert FeatureRelevanceDisplay.from_estimator(search).feature_names == WORDS
    assert set(ClusterProfileDisplay.from_estimator(search).feature_names) <= set(WORDS)


def test_columns_that_mix_the_users_keep_their_own_names():
    pipeline = make_pipeline(by_column(OneHotEncoder()), PCA(2), auto()).fit(X, Y)
    assert list(describe_clusters(pipeline))[-2:] == ["pca0", "pca1"]
    with pytest.raises(ValueError, match="must be one of the rational models"):
        describe_clusters(pipeline[:-1])

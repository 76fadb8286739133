"""The correlated mixture in a stream, on a long table, and as it was stored in format 1."""

import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import adjusted_rand_score

from sklearn_rational import RationalImputer, RationalMixture
from sklearn_rational.datasets import make_categorical_mixture


def test_a_stream_is_as_good_as_fit_in_bounded_memory():
    X, _, truth = make_categorical_mixture(13_000, return_clusters=True, random_state=0)
    X = np.array(list("abcd"))[X]
    model, sizes, labels = RationalMixture(random_state=0), [], []
    for batch in np.split(X[:12_000], 24):
        sizes.append(len(pickle.dumps(model.partial_fit(batch))))
        labels.append(model.predict(X[12_000:]))
    assert adjusted_rand_score(truth[12_000:], labels[-1]) > 0.97
    assert np.mean(labels[10] == labels[-1]) > 0.99
    assert sizes[-1] < 1.3 * sizes[10]
    whole = RationalMixture(random_state=0).fit(X[:12_000])
    assert model.score(X[12_000:]) > whole.score(X[12_000:]) - 0.1


def test_one_row_at_a_time(customers):
    X, group = customers
    model = RationalMixture(n_particles=2, random_state=0)
    for i in range(80):
        model.partial_fit(X[i : i + 1])
    assert model.labels_.shape == (1,)
    assert adjusted_rand_score(group, model.predict(X)) > 0.9


def test_a_rare_cluster_of_a_long_table_is_found():
    X = np.random.default_rng(0).normal(size=(60_000, 3))
    X[:12] += [7, -7, 7]
    labels = RationalMixture(n_particles=1, random_state=0).fit_predict(X)
    assert adjusted_rand_score(np.arange(60_000) < 12, labels) > 0.9


@pytest.mark.parametrize("first", ["fit", "partial_fit"])
def test_columns_values_and_clusters_may_arrive_late(customers, first):
    X = customers[0][:300]
    model = RationalMixture(n_particles=2, random_state=0)
    getattr(model, first)(X.assign(plan=None, age=np.nan))
    late = X[:100].assign(region="east", height=X["height"][:100] / 10 + 99)
    late = late.assign(plan="gold", age=np.linspace(30, 31, 100))
    model.partial_fit(late).partial_fit(pd.concat([late[:10], X[:10].assign(plan="basic")]))
    assert set(model.predict_column(late, "plan").mode()) == {"gold"}
    assert set(model.predict_column(late, "region").mode()) == {"east"}
    np.testing.assert_allclose(model.predict_column(late, "age").mean(), 30.5, atol=0.6)
    assert model.describe_clusters()["n_rows"].sum() == 420


def test_a_count_that_turns_numeric_keeps_what_was_learned():
    rng = np.random.default_rng(0)
    count = rng.binomial(9, 0.5, 2000)
    X = np.column_stack([count, rng.normal(count, 0.5)])
    imputer = (
        RationalImputer(n_particles=2, random_state=0).fit(X).partial_fit([[10, 10], [11, 11]])
    )
    assert imputer.feature_types_[0] == "numeric"
    np.testing.assert_allclose(
        imputer.transform([[np.nan, 3], [6, np.nan]]), [[3, 3], [6, 6]], atol=0.2
    )


def test_a_half_life_forgets():
    rng = np.random.default_rng(0)
    x = rng.normal(size=3000)
    X = np.column_stack([x, np.where(np.arange(3000) < 2000, x, -x) + rng.normal(0, 0.2, 3000)])
    fills = []
    for half_life in (None, 100):
        imputer = RationalImputer(half_life=half_life, n_particles=2, random_state=0).fit(X[:2000])
        for batch in np.split(X[2000:], 10):
            imputer.partial_fit(batch)
        fills.append(imputer.transform([[1.0, np.nan]])[0, 1])
    np.testing.assert_allclose(fills, [1 / 3, -1], atol=0.2)


def test_a_mixture_of_format_1_keeps_its_counts_and_its_density():
    stored = pickle.loads((Path(__file__).parents[1] / "stored" / "mixture_v1.pickle").read_bytes())
    model = pickle.loads(stored["model"])
    assert model.describe_clusters()["n_rows"].sum() == len(model.labels_) == 60
    assert model.score(stored["X"]) == pytest.approx(np.mean(stored["before"]), rel=0.05)
    model.partial_fit(stored["X"])
    assert model.score(stored["X"]) > np.mean(stored["before"])

"""The learned prior against the engine's marginal likelihood, and in a stream."""

import pickle

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import adjusted_rand_score

from sklearn_rational import RationalMixture
from sklearn_rational.categorization.density import adaptive, empirical_bayes
from sklearn_rational.categorization.inference.partitions import log_joint
from sklearn_rational.datasets import make_categorical_mixture


def test_steps_end_at_a_maximum_of_the_joint_probability(customers):
    model = RationalMixture(n_particles=2, random_state=0).fit(customers[0])
    state, partitions = model._adaptive, model._main.partitions
    given = adaptive._given(model._settings, model._encoder, state.warp)

    def objective(strengths):
        prior = empirical_bayes.centred_prior(strengths, partitions.stats[0].sum(axis=1), given)
        pairs = zip(strengths, empirical_bayes.BELIEFS.values(), strict=True)
        penalty = sum(belief.penalty(values) for values, belief in pairs)
        return log_joint(partitions, prior).mean() - penalty

    best = empirical_bayes.NO_STRENGTHS.padded(len(given.n_values), len(given.normal))
    for _ in range(30):
        best = empirical_bayes.improved(best, partitions, given)
    for name, belief in empirical_bayes.BELIEFS.items():
        values = getattr(best, name)
        for j, factor in np.ndindex(len(values), 2):
            moved = values.copy()
            moved[j] = max(moved[j] * (0.6, 1.6)[factor], belief.least)
            assert objective(best._replace(**{name: moved})) <= objective(best) + 1e-9


@pytest.mark.parametrize("beta", [0.2, 1.0])
def test_the_beta_that_made_the_table_is_found(beta):
    X, _ = make_categorical_mixture(2000, 30, beta=beta, random_state=0)
    learned = RationalMixture(n_particles=2, n_sweeps=5, random_state=0).fit(X).beta_
    assert np.median(learned) == pytest.approx(beta, rel=0.3)


def test_a_stream_is_as_good_as_fit_and_keeps_no_rows():
    X, _, truth = make_categorical_mixture(13_000, return_clusters=True, random_state=0)
    model, sizes, labels = RationalMixture(random_state=0), [], []
    for batch in np.split(X[:12_000], 60):
        sizes.append(len(pickle.dumps(model.partial_fit(batch))))
        labels.append(model.predict(X[12_000:]))
    assert adjusted_rand_score(truth[12_000:], labels[-1]) > 0.97
    assert np.mean(labels[15] == labels[-1]) > 0.99
    assert sizes[-1] < 2 * sizes[15]
    whole = RationalMixture(random_state=0).fit(X[:12_000])
    assert model.score(X[12_000:]) > whole.score(X[12_000:]) - 0.1


def test_one_row_at_a_time(customers):
    X, group = customers
    model = RationalMixture(numeric_features=[2, 3, 4, 5], random_state=0)
    for i in range(140):
        model.partial_fit(X[i : i + 1])
    assert model.labels_.shape == (1,)
    assert adjusted_rand_score(group, model.predict(X)) > 0.9


@pytest.mark.parametrize("n_first", [300, 2400])
def test_columns_values_and_clusters_may_arrive_late(customers, n_first):
    X = customers[0].sample(n_first, replace=True, random_state=0)
    model = RationalMixture(n_particles=2, n_sweeps=3, random_state=0)
    model.partial_fit(X.assign(plan=None, age=np.nan))
    late = X[:100].assign(region="east", height=X["height"][:100] / 10 + 99)
    late = late.assign(plan="gold", age=np.linspace(30, 31, 100))
    model.partial_fit(late).partial_fit(pd.concat([late[:10], X[:10].assign(plan="basic")]))
    assert set(model.predict_column(late, "plan").mode()) == {"gold"}
    assert set(model.predict_column(late, "region").mode()) == {"east"}
    np.testing.assert_allclose(model.predict_column(late, "age").mean(), 30.5, atol=0.6)
    assert model.describe_clusters()["n_rows"].sum() == n_first + 120

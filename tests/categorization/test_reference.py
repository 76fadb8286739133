"""The published model against outside implementations and Anderson's own figures."""

import json

import numpy as np
import pytest

from sklearn_rational.categorization.families.numeric import numeric_predictive
from sklearn_rational.categorization.inference.prediction import (
    column_probabilities,
    memberships,
    with_new_cluster,
)
from sklearn_rational.categorization.rows import Rows
from tests.categorization.tables import published


def as_rows(row):
    """The engine's form of a row whose label is last."""
    codes = [-1 if value is None else value for value in [row[-1], *row[:-1]]]
    return Rows(np.array([codes], np.int32), np.empty((1, 0)))


def cluster_weights(model, row):
    posterior = model._posterior
    _, shares, log_total = next(memberships(posterior.pooled, posterior.prior, as_rows(row)))
    return shares[0] * np.exp(log_total)


@pytest.mark.parametrize("name", ["five_four", "medin_schaffer_figure1", "multivalued_missing"])
def test_local_map_matches_other_programs(data_folder, name):
    case = json.loads((data_folder / "reference" / f"{name}.json").read_text())
    *categories, classes = (list(range(n)) for n in case["n_values"])
    *beta, beta_label = case["beta"]
    model = published(
        coupling=case["coupling"], beta=beta, beta_label=beta_label, categories=categories
    )
    for i, row in enumerate(case["rows"]):
        if i:
            before = model.predict_proba([row[:-1]])[0]
            np.testing.assert_allclose(before, case["proba_before"][i], rtol=1e-9)
            np.testing.assert_allclose(cluster_weights(model, row), case["weights"][i], rtol=1e-9)
        model.partial_fit([row[:-1]], row[-1:], classes=classes)
        assert model.assignments_ == [case["assignments"][i]]
    posterior = model._posterior
    for query in case["queries"]:
        column = (query["column"] + 1) % len(case["n_values"])
        found = column_probabilities(
            posterior.pooled, posterior.prior, as_rows(query["row"]), column
        )
        np.testing.assert_allclose(found[0], query["proba"], rtol=1e-9)


def test_figure_1_of_anderson_1991():
    trials = [
        ([1, 1, 1, 1, 1], None, 0),
        ([1, 0, 1, 0, 1], [0.0165, 0.0157], 0),
        ([1, 0, 1, 1, 0], [0.0235, 0.0104], 0),
        ([0, 0, 0, 0, 0], [0.0029, 0.0078], 1),
        ([0, 1, 0, 1, 1], [0.0035, 0.0033, 0.0063], 2),
        ([0, 1, 0, 0, 0], [0.0013, 0.0110, 0.0054, 0.0052], 1),
    ]
    model = published(coupling=0.5, beta=1, beta_label=1)
    for row, printed, cluster in trials:
        if printed:
            np.testing.assert_allclose(cluster_weights(model, row), printed, atol=1e-4)
        model.partial_fit([row[:-1]], row[-1:], classes=[0, 1])
        assert model.assignments_ == [cluster]
        if not printed:
            assert np.exp(model.log_marginal_likelihood_) == pytest.approx(0.0313, abs=1e-4)


def test_student_t_matches_another_program(data_folder):
    cases = json.loads((data_folder / "reference" / "continuous_predictive.json").read_text())
    for case in cases["cases"]:
        given = case["mu0"], case["sigma0_sq"] ** 0.5, case["lambda0"], case["a0"]
        prior = dict(zip(["mu_0", "sigma_0", "lambda_0", "a_0"], given, strict=True))
        members = [[None]] + [[x] for x in case["members"]]
        for x, density in zip(case["x"], case["density"], strict=True):
            # At this coupling every row joins the first cluster.
            model = published(coupling=1 - 1e-15, numeric_features=[0], numeric_prior=prior)
            before = model.partial_fit(members).log_marginal_likelihood_
            if case["members"]:
                posterior = model._posterior
                freedom = numeric_predictive(with_new_cluster(posterior.pooled), posterior.prior, 0)
                assert freedom[0][0] == case["a_n"]
            gain = model.partial_fit([[x]]).log_marginal_likelihood_ - before
            assert np.exp(gain) == pytest.approx(density, rel=1e-9)

"""The kernels of the refined model against slow, obvious versions."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.sparse import csr_array
from scipy.special import softmax

from sklearn_rational.categorization.inference.methods import Method
from sklearn_rational.categorization.learning.refinement import descent, replica
from sklearn_rational.categorization.learning.refinement.seeding import Seeder, Start
from sklearn_rational.categorization.learning.refinement.terms import (
    CODE,
    NUMBER,
    terms_of,
    without_firsts,
)
from tests.categorization.tables import auto, coded, mixed


def design(basis, batch):
    """The rows' terms as a dense matrix, the constant included."""
    matrix = terms_of(basis, batch).matrix(len(basis.values)).toarray().astype(float)
    matrix[:, 0] = 1
    return matrix


@pytest.fixture(scope="module")
def fitted():
    X, y = mixed(120)
    X.loc[::7, "weight"], X.loc[::9, "colour"] = np.nan, None
    model = auto(class_weight={"yes": 3}).fit(X, y)
    return model, X, model._encode_batch(X), (y == "yes").astype(np.int32)


@settings(max_examples=40)
@given(st.lists(st.floats(-1e6, 1e6), min_size=1, max_size=5))
def test_a_number_is_shared_between_the_knots_around_it(fitted, numbers):
    model, X, _, _ = fitted
    basis, batch = (
        model._refined.basis,
        model._encode_batch(X[: len(numbers)].assign(weight=numbers)),
    )
    own = slice(basis.starts[-2] + 1, None)
    sizes, knots = design(basis, batch)[:, own], basis.values[own]
    assert_allclose(sizes.sum(axis=1), 1)
    places = np.interp(numbers, knots, np.arange(len(knots)))
    assert_allclose(sizes @ np.arange(len(knots)), places, atol=1e-3)


@pytest.mark.parametrize("n_classes", [3, 20])
def test_predictions_follow_the_formula(n_classes):
    X, y = coded(200)
    estimator = auto(beta_label=0.3, class_weight="balanced").fit(X, (y + X @ range(6)) % n_classes)
    model = estimator._refined
    object.__setattr__(model, "replicas", model.replicas._replace(power=1.5))
    table, bounds, shares, classes, power, tilts = model.replicas
    scores = np.hsplit(design(model.basis, estimator._encode_batch(X)) @ table, bounds[1:-1])
    weights = np.hstack([share * softmax(s, 1) for share, s in zip(shares, scores, strict=True)])
    weights, clusters = weights[:, classes >= 0], model.clusters[classes >= 0]
    own = np.eye(n_classes)[classes[classes >= 0].astype(int)]
    weights *= (tilts * (weights @ own) ** (power - 1)) @ own.T
    sizes = np.maximum(model.tallies[0, clusters, None], 1)
    expected = weights @ ((sizes * own + 0.3) / (sizes + 0.3 * n_classes))
    expected /= expected.sum(axis=1, keepdims=True)
    assert_allclose(estimator.predict_proba(X), expected, atol=1e-5)


def test_the_gradient_is_that_of_the_penalised_loss(fitted):
    estimator, _, batch, labels = fitted
    basis, rng, n = estimator._refined.basis, np.random.default_rng(0), len(labels)
    rows = design(basis, batch)
    geometry = replica.make_geometry(basis, rows.sum(axis=0))
    terms, classes = without_firsts(basis, terms_of(basis, batch)), np.arange(16) % 2
    start = Start(classes, np.full(n, -1), rng.normal(size=(len(basis.values), 16)))
    start.centre[basis.starts[:-1] + 1] = 0
    lesson = replica.Lesson(
        geometry, terms, labels, np.ones(n), np.full(len(basis.kinds), 30), start
    )
    parameters, columns = replica._first_parameters(lesson, rng)
    for layers in parameters[:3]:
        layers[descent.VALUE] = rng.uniform(0.2, 1, layers.shape[1:])
    values, penalties = (
        [p[descent.VALUE].astype(float) for p in parameters[:3]],
        replica._penalties(lesson),
    )

    def loss(weights, attention, relevance):
        scores, penalty = rows @ start.centre + weights[0], 0
        for g, kind in enumerate(basis.kinds):
            own = slice(*basis.starts[g : g + 2])
            effects = weights[own] * geometry.scales[own, None] * attention[g] * relevance[g]
            if kind == NUMBER:
                rises = effects[2:] + effects[1] * geometry.spans[own][2:, None]
                effects[1], effects[2:] = 0, rises.cumsum(axis=0)
            effects[1:] -= geometry.shares[own] @ effects
            scores = scores + rows[:, own] @ effects
            penalty += penalties[0, g] * ((weights[own] ** 2).sum() + (attention[g] ** 2).sum())
            penalty += penalties[1, g] * relevance[g] ** 2
        right = (softmax(scores, 1) * (classes == labels[:, None])).sum(axis=1)
        return penalty / 2 - np.log(right).mean()

    still = descent.Rates(*np.zeros(4, np.float32))
    masks, scores = np.zeros((1, 16), np.float32), np.zeros((n, 16), np.float32)
    rest = columns, masks, terms, labels, np.arange(n), 0, 1, scores
    descent.descend(geometry, parameters, penalties, still, *rest)
    for i, layers in enumerate(parameters[:3]):
        for _ in range(5):
            step = 1e-5 * rng.normal(size=values[i].shape)
            up, down = (
                [v + s * step if j == i else v for j, v in enumerate(values)] for s in (1, -1)
            )
            found = (layers[descent.MOMENTUM] * step).sum() / descent.MOMENTUM_RATE
            assert found == pytest.approx((loss(*up) - loss(*down)) / 2, rel=2e-3, abs=1e-9)


def test_counts_give_the_rational_models_likelihoods():
    X, y = coded(150)
    X = np.array(list("abc"))[X]
    estimator = auto().fit(X, y)
    basis, batch = estimator._refined.basis, estimator._encode_batch(X)
    assert (basis.kinds == CODE).all()
    seeder = Seeder(basis, batch, y, 0.1, Method("gibbs", 1, 0, 0), None)
    classes, seats, centre = seeder.counts(np.ones(150), np.full(6, 0.7), 0)
    assert (classes[seats] == y).all()
    same = X[:, None] == X
    overall = (same.sum(axis=1) + 0.5) / 151.5
    expected = [
        np.log(members.sum())
        + np.log((same[:, members].sum(axis=1) + 2.1 * overall) / (members.sum() + 2.1)).sum(axis=1)
        for members in seats == np.arange(len(classes))[:, None]
    ]
    assert_allclose(softmax(design(basis, batch) @ centre, 1), softmax(expected, 0).T, atol=1e-9)


def test_a_sparse_column_has_a_term_only_where_it_is_not_zero():
    rng = np.random.default_rng(0)
    X = csr_array(1.0 * (rng.random((60, 400)) < 0.03))
    model = auto().fit(X, np.arange(60) % 2)
    rows = design(model._refined.basis, model._encode_batch(X))
    assert_allclose(rows[:, 1:], X.toarray())

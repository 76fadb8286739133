"""What "auto" learns."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.special import softmax
from sklearn.metrics import log_loss
from sklearn.model_selection import GridSearchCV, StratifiedKFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

from sklearn_rational._progress import Progress
from sklearn_rational.categorization.committee import exemplars, priors
from sklearn_rational.categorization.committee.blend import fit_blend
from sklearn_rational.categorization.committee.profile_kernels import take_steps
from sklearn_rational.categorization.committee.view import terms_of
from sklearn_rational.categorization.inference.prediction import column_probabilities
from tests.categorization.tables import auto, coded, mixed, published


@pytest.fixture(scope="module")
def committee():
    X, y = mixed(120)
    X.loc[::5, ["colour", "weight"]] = None
    return auto().fit(X, y)._committee


def finite_differences(loss, x, step=1e-5):
    nudges = np.eye(x.size).reshape(-1, *x.shape) * step
    return np.reshape([(loss(x + e) - loss(x - e)) / (2 * step) for e in nudges], x.shape)


def test_the_gradient_of_the_strengths(committee):
    learned, rng = committee.priors, np.random.default_rng(0)
    fold = priors._make_folds(committee.sample, learned.for_seating.n_stats)[0]
    fold = fold.reseated(learned.for_seating, rng, Progress())
    stats, batch = fold.seating.stats, np.arange(len(fold.labels))

    def loss(logs):
        prior = learned.with_strengths(np.exp(logs))
        p = column_probabilities(fold.seating.clusters, prior, fold.hidden, 0)
        return -np.log(p[batch, fold.labels]).sum()

    gradient = np.zeros(len(learned.strengths))
    arguments = (fold.hidden, fold.labels, batch, np.empty((2, stats.shape[1])), gradient)
    priors._add_gradient(stats, fold.seating.n_used, learned.for_prediction, *arguments)
    assert_allclose(gradient, finite_differences(loss, np.log(learned.strengths)), atol=1e-6)


def test_exemplars_and_their_gradient_match_the_formula(committee):
    member, sample = committee.exemplars, committee.sample
    points, labels = terms_of(member.view, sample.rows).points, sample.labels
    everyone = np.arange(len(labels))

    def predict(attention):
        scores = -np.minimum(abs(points[:, None] - points), 1) @ attention
        np.fill_diagonal(scores, -np.inf)
        return (1 - exemplars.LAPSE) * softmax(scores, 1) @ np.eye(2)[labels] + member.lapses

    attention = member.attention.astype(float)
    assert_allclose(member.predict(sample.rows, everyone), predict(attention), atol=1e-5)
    gradient, stored = np.zeros(len(attention)), (member.stored, member.offsets, member.classes)
    arguments = (points, labels, member.lapses, everyone, np.empty_like(member.offsets), gradient)
    exemplars._add_gradient(*stored, member.attention, *arguments)
    expected = finite_differences(lambda a: -np.log(predict(a)[everyone, labels]).sum(), attention)
    assert_allclose(gradient, expected, rtol=1e-3, atol=1e-3)


def test_profiles_and_their_step_match_the_formula(committee):
    member, rows = committee.profiles, committee.sample.rows
    index, sizes, _ = terms_of(member.view, rows)

    def predict(table):
        scores = (table[index] * sizes[..., None]).sum(axis=1)
        return softmax(scores, 1) @ np.eye(2)[member.classes.astype(int)]

    expected = np.mean([predict(table) for table in member.tables], axis=0)
    assert_allclose(member.predict(rows), expected, atol=1e-5)
    table, labels = np.float32(member.tables[0] / 10), committee.sample.labels
    before, squares = table.astype(float), np.full(len(table), 1e8, np.float32)
    scratch = np.empty_like(member.classes)
    take_steps(
        table, squares, member.classes, index, sizes, labels, np.array([3]), 0, 1, 1e4, scratch
    )
    gradient = finite_differences(lambda t: -np.log(predict(t)[3, labels[3]]), before)
    assert_allclose(before - table, gradient, atol=1e-4)


def test_the_blend_finds_the_useful_member():
    labels = np.arange(600) % 2
    useful = np.eye(2)[labels] * 0.6 + 0.2
    blend, _ = fit_blend(np.array([np.full((600, 2), 0.5), useful]), labels, np.ones(2))
    assert blend.weights.tolist() == [0, 1]
    assert blend.power > 1


def test_relevance_and_beta_single_out_what_matters():
    model = auto().fit(*mixed(600))
    relevance = model.feature_relevance_
    assert relevance[[0, 4]].min() > 20 * relevance[1:4].max()
    assert model.beta_[0] < model.beta_[1:4].min()
    assert np.isnan(model.beta_[4])
    assert sum(model.member_weights_.values()) == pytest.approx(1)


@pytest.mark.parametrize("name", ["coupling", "beta", "beta_label"])
def test_a_given_prior_holds_while_the_others_are_learned(name):
    X, y = coded()
    for model in (
        auto(**{name: 0.37}),
        published("gibbs", **{name: 0.37, "beta": "auto"} | {name: 0.37}),
    ):
        assert_allclose(getattr(model.fit(X, y), f"{name}_"), 0.37)
        assert model.member_weights_["exemplars"] == 0
        assert model.score(X, y) > 0.75


def test_a_higher_coupling_means_fewer_clusters():
    counts = [auto(coupling=c).fit(*coded(400)).n_clusters_ for c in (0.005, 0.1, 0.9)]
    assert counts[0] > counts[1] > counts[2]


def test_the_explanation_adds_up_to_the_prediction():
    X, y = mixed()
    model = auto().fit(X, y)
    report = pd.DataFrame(model.explain(X[:20], n_clusters=1000))
    explained = (report["weight"] * report["P(yes)"]).groupby(report["row"]).sum()
    assert_allclose(explained, model.predict_proba(X[:20])[:, 1], atol=0.05)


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


def test_noise_is_not_learned():
    rng = np.random.default_rng(0)
    X, y = rng.integers(4, size=(2300, 20)), rng.random(2300) < 0.5
    assert log_loss(y[300:], auto().fit(X[:300], y[:300]).predict_proba(X[300:])) < 0.72


def test_many_noisy_columns_do_not_give_each_row_a_cluster():
    X = np.random.default_rng(0).integers(2, size=(200, 1000))
    assert auto().fit(X, X[:, 0]).n_clusters_ < 50


def test_many_classes():
    y = np.arange(800) % 40
    X = np.column_stack([y % 8, y // 8])
    assert auto().fit(X, y).score(X, y) == 1


def test_grid_search_on_votes(data_folder):
    table = pd.read_csv(data_folder / "tables" / "house-votes-84.csv")
    pipeline = make_pipeline(OneHotEncoder(handle_unknown="ignore"), auto())
    grid = {"rationalcategorizer__coupling": [0.1, 0.5], "rationalcategorizer__beta": [0.3, 1]}
    search = GridSearchCV(pipeline, grid, cv=StratifiedKFold(5, shuffle=True, random_state=0))
    assert search.fit(table.drop(columns="class"), table["class"]).best_score_ > 0.93

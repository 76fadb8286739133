"""Each inference method against the sum over all partitions."""

from collections import Counter

import numpy as np
import pytest
from scipy.stats import chisquare

from sklearn_rational import RationalMixture
from sklearn_rational._progress import Progress
from sklearn_rational.categorization.inference.partitions import log_joint
from sklearn_rational.categorization.inference.seating import Seating
from sklearn_rational.categorization.inference.split_merge import split_and_merge
from tests.categorization.oracle import Oracle, canonical
from tests.categorization.tables import METHODS, coded, published

NORMAL = {"mu_0": 0.5, "sigma_0": 0.8, "lambda_0": 0.7, "a_0": 2.0}
CASES = {
    "discrete": (
        [[0, 2, 0], [1, None, 1], [0, 2, None], [1, 0, 1], [1, 1, 0]],
        Oracle(0.4, [(2, 0.7), (3, 0.7), (2, 0.1)]),
        {"categories": [[0, 1], [0, 1, 2]]},
    ),
    "numeric": (
        [[0, 0.1, 0], [1, 1.9, 1], [0, None, 0], [1, 2.2, None], [None, -0.4, 1]],
        Oracle(0.4, [(2, 0.7), NORMAL, (2, 0.1)]),
        {"numeric_features": [1], "numeric_prior": NORMAL},
    ),
}


@pytest.fixture(params=CASES, scope="module")
def case(request):
    rows, oracle, parameters = CASES[request.param]

    def fit(inference, **more):
        model = published(inference, **parameters, **more)
        return model.fit([row[:-1] for row in rows], [row[-1] for row in rows])

    return rows, oracle, oracle.enumerate(rows), fit


def assert_drawn_from(joint, partitions):
    counts = Counter(map(canonical, partitions))
    observed = np.array([counts[partition] for partition in joint])
    expected = np.array(list(joint.values())) / sum(joint.values()) * observed.sum()
    rare = expected < 5
    pooled = [np.append(a[~rare], a[rare].sum()) for a in (observed, expected)]
    assert chisquare(*(a[pooled[1] > 0] for a in pooled)).pvalue > 1e-3


def test_particle_filter_agrees_with_enumeration(case):
    rows, oracle, joint, fit = case
    n = 40_000
    model, evidence = fit("particle_filter", n_particles=n), sum(joint.values())
    found = dict(zip(map(canonical, model.partitions_), model.partition_weights_, strict=True))
    exact = np.array(list(joint.values())) / evidence
    # Each row's resampling adds one multinomial's variance at most.
    error = np.sqrt(len(rows) * exact / n)
    assert (abs([found.get(partition, 0) for partition in joint] - exact) < 4 * error).all()
    assert model.log_marginal_likelihood_ == pytest.approx(np.log(evidence), abs=0.02)
    expected = oracle.predict(rows, joint.items(), [1, 2])
    np.testing.assert_allclose(model.predict_proba([[1, 2]])[0], expected, atol=0.005)


def test_gibbs_agrees_with_enumeration(case):
    _, _, joint, fit = case
    assert_drawn_from(joint, fit("gibbs", n_particles=2500, n_sweeps=5).partitions_)


@pytest.mark.parametrize("kind", ["sweeps", "split-merge"])
def test_each_move_alone_leaves_the_posterior_unchanged(case, kind):
    table, _, joint, fit = case
    model = fit("local_map")
    prior, rows = model._posterior.prior, model._encode([row[:-1] for row in table])
    rows.codes[:, 0] = [-1 if row[-1] is None else row[-1] for row in table]
    seating, visited = Seating.after(np.zeros((prior.n_stats, 0)), len(table)), []
    seating.sweep(prior, rows, 0, 0, Progress())
    for seed in range(1, 2500):
        if kind == "split-merge":
            split_and_merge(seating, prior, rows, 30, seed, Progress())
        for sweep in range(4 * (kind == "sweeps")):
            seating.sweep(prior, rows, seed, 10 * sweep, Progress())
        seating.close_gaps()
        visited.append(seating.seats.copy())
    assert_drawn_from(joint, visited)


@pytest.mark.parametrize("inference", METHODS)
def test_prediction_and_joint_follow_the_equations(case, inference):
    rows, oracle, joint, fit = case
    model = fit(inference, n_particles=7)
    partitions = list(map(canonical, model.partitions_))
    for features in ([0, 1], [None, 2], [None, None]):
        weighted = list(zip(partitions, model.partition_weights_, strict=True))
        expected = oracle.predict(rows, weighted, features)
        np.testing.assert_allclose(model.predict_proba([features])[0], expected, rtol=1e-10)
    exact = np.log([joint[partition] for partition in partitions])
    found = log_joint(model._posterior.partitions, model._posterior.prior)
    np.testing.assert_allclose(found - found[0], exact - exact[0], atol=1e-10)
    assert np.log(joint[canonical(model.assignments_)]) == pytest.approx(exact.max())


def test_local_map_follows_the_equations_with_many_clusters_and_columns():
    X, y = coded(60, 45)
    oracle, rows = Oracle(1e-9, [(3, 0.7)] * 45 + [(2, 0.1)]), np.column_stack([X, y]).tolist()
    model = published(coupling=1e-9, categories=[range(3)] * 45).fit(X, y)
    seats = model.assignments_.tolist()
    assert model.n_clusters_ > 16
    for i in range(0, 60, 7):
        assert oracle.weights(rows[:i], seats[:i], rows[i]).argmax() == seats[i]


def test_exact_ties_are_broken_uniformly():
    X, y = [[0, 0, 0], [1, 1, 1], [2, 2, 2], [None] * 3], [0, 0, 0, None]
    seats = [
        published(coupling=0.6, beta=0.01, random_state=seed).fit(X, y).assignments_[-1]
        for seed in range(450)
    ]
    assert set(seats) == {0, 1, 2}
    assert chisquare(np.bincount(seats)).pvalue > 1e-3


def test_identical_particles_part_ways():
    model = published("particle_filter", coupling=0.5).partial_fit([[None], [None]])
    assert len(model.partitions_) == 2
    assert model.partition_weights_.min() > 0.3


@pytest.mark.parametrize("inference", METHODS)
def test_clusters_are_unbounded(inference):
    X = np.arange(300).astype(str)[:, None].repeat(3, axis=1)
    model = published(inference, beta=1e-9, n_particles=3, n_sweeps=2).fit(X, np.zeros(300))
    assert model.n_clusters_ == 300


@pytest.mark.parametrize("n_particles", [2, 16, 48, 100])
def test_particles_that_share_clusters_count_their_own_rows(n_particles):
    X, y = coded(5000, 3)
    model = published("particle_filter", coupling=0.1, n_particles=n_particles).fit(X, y)
    cells = np.column_stack([np.ones(len(y)), np.ones(len(y)), y[:, None] == [0, 1]])
    assert model.n_clusters_ > 16
    for p, seats in enumerate(model.partitions_):
        counted = cells.T @ (seats[:, None] == np.arange(seats.max() + 1))
        np.testing.assert_array_equal(model._posterior.partitions.clusters(p)[:4], counted)


@pytest.mark.parametrize("a_0", [1e-9, 1e-3, 0.5, 3, 40, 1e4, 1e40])
def test_student_density_for_any_degrees_of_freedom(a_0):
    prior = NORMAL | {"a_0": a_0}
    model = RationalMixture(0.4, 1, numeric_features=[0], numeric_prior=prior).fit([[0.3]])
    oracle = Oracle(0.4, [prior])
    expected = [oracle.weights([[0.3]], [0], [x]).sum() for x in (0.5, -1.0)]
    found = np.exp(model.score_samples([[0.5], [-1.0]]))
    np.testing.assert_allclose(found, expected, rtol=1e-10)

"""Simulated learners against the estimator, enumeration and the published results."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats
from sklearn.metrics import adjusted_rand_score

from sklearn_rational import RationalCategorizer
from sklearn_rational import experiments as ex
from sklearn_rational.experiments._sorting import adjusted_rand


def test_local_map_learners_are_the_estimator_trial_by_trial():
    rng = np.random.default_rng(0)
    X = np.column_stack([rng.normal(size=(25, 2)), np.arange(25) % 3])
    y = np.array(list("ABC"))[rng.integers(3, size=25)]
    blocks = [ex.Block(range(25), feedback=rng.random(25) < 0.7), ex.Block([0, 5], learn=False)]
    prior = {"mu_0": 0.2, "sigma_0": 0.2, "lambda_0": 0.5}
    simulation = ex.simulate(
        ex.Design(X, y, blocks * 2),
        0.05,
        0.4,
        0.2,
        numeric_prior=prior,
        n_learners=2,
        random_state=0,
    )
    assert simulation.partitions.max() > 16  # more than the learners first have room for
    for learner, trials in pd.DataFrame(simulation.trials()).groupby("learner"):
        model = RationalCategorizer(
            0.05,
            0.4,
            0.2,
            inference="local_map",
            numeric_prior=prior,
            categories=[None, None, [0, 1, 2]],
        )
        for t, trial in enumerate(trials.itertuples()):
            row = X[[trial.stimulus]]
            expected = model.predict_proba(row)[0] if t else [1 / 3] * 3
            np.testing.assert_allclose(simulation.probabilities[learner, t], expected)
            if trial.learned:
                model.partial_fit(
                    row, [trial.label] if trial.feedback else None, classes=list("ABC")
                )
            assert trial.cluster == (model.assignments_[0] if trial.learned else -1)


def extend(paths, rows, coupling=0.4, beta=0.3):
    """Every way to seat the last of ``rows``, with its joint probability."""
    for seats, probability in paths:
        for k in range(max(seats, default=-1) + 2):
            members = rows[:-1][np.array(seats, int) == k]
            prior = (coupling * len(members) or 1 - coupling) / (
                1 - coupling + coupling * len(seats)
            )
            likelihood = np.prod(
                ((members == rows[-1]).sum(axis=0) + beta) / (len(members) + 2 * beta)
            )
            yield (*seats, k), probability * prior * likelihood


ROWS = np.array([[0, 0, 0], [0, 1, 0], [1, 1, 1], [1, 0, 1]])
FIXED = ex.Design(
    ROWS[:, :2], ROWS[:, 2], [ex.Block(range(4), shuffle=False), ex.Block([1], learn=False)]
)


def assert_partitions_follow(simulation, paths):
    found = pd.Series(map(tuple, simulation.partitions[:, :4].tolist())).value_counts().to_dict()
    counts, weights = np.array([(found.get(seats, 0), p) for seats, p in paths]).T
    assert (
        stats.chisquare(counts, len(simulation.partitions) * weights / weights.sum()).pvalue > 1e-3
    )


def test_many_particles_reach_the_exact_posterior():
    paths = [((), 1.0)]
    for n in range(4):
        paths = list(extend(paths, ROWS[: n + 1]))
    joint = [sum(p for _, p in extend(paths, np.vstack([ROWS, [0, 1, y]]))) for y in (0, 1)]
    simulation = ex.simulate(
        FIXED,
        0.4,
        0.3,
        0.3,
        inference="particle_filter",
        n_particles=300,
        n_learners=3000,
        random_state=0,
    )
    assert simulation.probabilities[:, 4, 0].mean() == pytest.approx(
        joint[0] / sum(joint), abs=1e-3
    )
    assert_partitions_follow(simulation, paths)


def test_one_particle_draws_each_seat_given_the_earlier_ones():
    paths = [((), 1.0)]
    for n in range(4):
        steps = [(p, list(extend([(seats, 1)], ROWS[: n + 1]))) for seats, p in paths]
        paths = [(s, p * w / sum(w for _, w in step)) for p, step in steps for s, w in step]
    simulation = ex.simulate(
        FIXED, 0.4, 0.3, 0.3, inference="particle_filter", n_learners=20_000, random_state=0
    )
    assert_partitions_follow(simulation, paths)


def test_a_particles_grows_past_its_first_room():
    design = ex.Design(np.arange(40.0)[:, None], "AB" * 20)
    simulation = ex.simulate(design, 1e-9, inference="particle_filter", n_particles=3, n_learners=2)
    np.testing.assert_array_equal(simulation.partitions, [range(40)] * 2)
    np.testing.assert_allclose(simulation.probabilities.sum(axis=2), 1)


def test_runs_are_shuffled_uniformly_and_apart():
    design = ex.Design(
        ["0", "1", "2"], "ABA", [ex.Block(range(3), runs=2), ex.Block([2, 0], shuffle=False)]
    )
    stimuli = ex.simulate(design, n_learners=6000, random_state=0).stimuli
    assert (stimuli[:, 6:] == [2, 0]).all()
    _, counts = np.unique(stimuli[:, :6], axis=0, return_counts=True)
    assert len(counts) == 36
    assert stats.chisquare(counts).pvalue > 1e-3


def test_the_exponent_changes_only_the_response():
    plain, sharp = (
        ex.simulate(ex.five_four(), exponent=g, n_learners=200, random_state=3) for g in (1, 2.5)
    )
    np.testing.assert_array_equal(plain.partitions, sharp.partitions)
    powers = plain.probabilities**2.5
    np.testing.assert_allclose(sharp.probabilities, powers / powers.sum(axis=2, keepdims=True))
    trials = pd.DataFrame(sharp.trials()).query("feedback")
    assert (trials["response"] != trials["label"]).mean() == pytest.approx(
        trials["error"].mean(), abs=0.012
    )


def test_summaries_are_means_of_the_trials():
    simulation = ex.simulate(ex.five_four(3), n_learners=20, random_state=0)
    trials = pd.DataFrame(simulation.trials())
    assert pl.DataFrame(simulation.trials()).shape == trials.shape
    np.testing.assert_allclose(
        simulation.learning_curve()["error"], trials.groupby("block")["error"].mean()
    )
    means = trials.groupby(["block", "stimulus"])[["P(A)", "P(B)", "error"]].mean()
    np.testing.assert_allclose(pd.DataFrame(simulation.by_stimulus()), means.reset_index())
    np.testing.assert_allclose(simulation.compare()["model"], means["P(A)"][4])
    colours = ex.simulate(ex.nosofsky_1988("E2"), n_learners=20, random_state=0)
    means = pd.DataFrame(colours.trials()).groupby("stimulus")["P(2)"].mean()
    np.testing.assert_allclose(colours.compare()["model"], means)


def test_adjusted_rand_is_scikit_learns():
    a, b = np.random.default_rng(0).integers(-1, 3, size=(2, 30, 7))
    a[0], b[0], a[1] = 0, 1, 0
    np.testing.assert_allclose(
        adjusted_rand(a, b), list(map(adjusted_rand_score, a, b)), atol=1e-12
    )


def test_the_published_results_are_reproduced():
    report = ex.published_results(n_learners=1500)
    assert report["close"].tolist() == [True] * 18, report


def test_exceptions_are_first_put_in_the_wrong_category():
    simulation = ex.simulate(ex.smith_minda(), 0.7, 0.1, 1.0, n_learners=200, random_state=0)
    errors = pd.DataFrame(simulation.by_stimulus()).query("stimulus == 6")["error"]
    assert errors.iloc[0] > 0.5 > errors.iloc[-1]


def test_threads_and_a_cluster_give_the_same_learners(on_dask):
    def run(n_jobs):
        design = ex.shepard_hovland_jenkins(3)
        return ex.simulate(design, n_learners=1100, n_jobs=n_jobs, random_state=0).probabilities

    alone = run(None)
    np.testing.assert_equal(run(2), alone)
    np.testing.assert_equal(on_dask(lambda: run(2)), alone)


@pytest.mark.parametrize(
    ("keywords", "named"),
    [
        ({"coupling": 1}, "coupling"),
        ({"beta": "auto"}, "must be numbers"),
        ({"beta": [1, 2]}, "beta has 2 values"),
        ({"exponent": np.nan}, "exponent"),
        ({"inference": "gibbs"}, "inference"),
        ({"n_particles": 5}, "n_particles"),
        ({"n_learners": 0}, "n_learners"),
        ({"n_learners": 10**12}, "n_learners.*memory"),
        ({"inference": "particle_filter", "n_particles": 10**12}, "n_particles.*memory"),
    ],
)
def test_a_bad_parameter_is_named(keywords, named):
    with pytest.raises(ValueError, match=named):
        ex.simulate(ex.five_four(), **keywords)


@settings(max_examples=40)
@given(st.data())
def test_any_design_gives_probabilities(data):
    n = data.draw(st.integers(1, 6))
    cells = st.tuples(st.sampled_from(["a", "b", None]), st.floats(-1e6, 1e6) | st.none())
    stimuli = data.draw(st.lists(cells, min_size=n, max_size=n))
    labels = data.draw(st.lists(st.sampled_from([None, 1, 2, 3]), min_size=n, max_size=n))
    shown = st.lists(st.integers(0, n - 1), min_size=1, max_size=20)
    block = st.builds(ex.Block, shown, feedback=st.booleans(), learn=st.booleans())
    design = ex.Design(stimuli, labels, data.draw(st.lists(block, min_size=1, max_size=3)))
    priors = data.draw(st.tuples(st.floats(1e-6, 0.999), *[st.floats(1e-6, 1e3)] * 3))
    n_particles = data.draw(st.sampled_from([1, 2, 17]))
    simulation = ex.simulate(
        design, *priors, inference="particle_filter", n_particles=n_particles, n_learners=2
    )
    np.testing.assert_allclose(simulation.probabilities.sum(axis=2), len(design.classes) > 0)
    trials = simulation.trials()
    np.testing.assert_array_equal(trials["cluster"] >= 0, trials["learned"])
    assert np.isfinite(simulation.learning_curve()["error"]).all()
    assert len(simulation.by_stimulus()["block"]) >= len(design.blocks)

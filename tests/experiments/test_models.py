"""The four models and the likelihood against slow oracles."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.optimize import minimize_scalar
from sklearn.exceptions import ConvergenceWarning

from sklearn_rational import experiments as ex
from sklearn_rational.experiments import _likelihood
from tests.experiments.oracle import Trial, clustering_paths, respond, similarity_model

VALUES = [["A", "B", "C"], ["p", "q"], None, ["w", "x", "y", "z"], None]
NAMES = ["shape", "size", "colour", "angle"]
NORMAL = {"mu_0": 0.5, "sigma_0": 0.8, "lambda_0": 0.3, "a_0": 2.0}


def mixed_trials(seed, n_trials=26):
    """Both kinds of feature, gaps, repeats, tests, no feedback, and questions about features."""
    rng = np.random.default_rng(seed)
    stimuli = [[rng.normal() if v is None else v[i % len(v)] for v in VALUES] for i in range(22)]
    for stimulus in stimuli[4:]:
        if rng.random() < 0.4:
            stimulus[rng.integers(5)] = None
    positions = [*rng.permutation(22), *rng.integers(22, size=n_trials - 22)]
    trials = [
        Trial(
            tuple(stimuli[i]),
            rng.choice([0, 0, 1, 3]) if stimuli[i][0] else 0,
            *(rng.random(2) < 0.9),
        )
        for i in positions
    ]
    blocks = [
        ex.Block([i], feedback=t.feedback, learn=t.learn, ask=[None, *NAMES][t.asked])
        for i, t in zip(positions, trials, strict=True)
    ]
    table = pd.DataFrame(stimuli, columns=["label", *NAMES])
    return trials, ex.Design(table[NAMES], table["label"], blocks)


def assert_responds(simulation, evidence, exponent, lapse):
    for ours, expected in zip(simulation.probabilities[0], evidence, strict=True):
        padding = (0, len(ours) - len(expected))
        np.testing.assert_allclose(
            ours, np.pad(respond(expected, exponent, lapse), padding), rtol=1e-8, atol=1e-12
        )


@settings(max_examples=24)
@given(
    seed=st.integers(0, 1000),
    model=st.sampled_from(["exemplar", "prototype"]),
    distance=st.sampled_from(["cityblock", "euclidean"]),
    sensitivity=st.floats(0.1, 30),
    background=st.sampled_from([0.0, 0.02]),
    half_life=st.sampled_from([None, 4]),
    lapse=st.sampled_from([0.0, 0.2]),
)
def test_exemplars_and_prototypes_match_the_oracle(seed, lapse, **parameters):
    trials, design = mixed_trials(seed)
    parameters["attention"] = np.random.default_rng(seed).random(4).tolist()
    simulation = ex.simulate(design, exponent=1.7, lapse=lapse, n_learners=1, **parameters)
    assert_responds(simulation, similarity_model(trials, VALUES, **parameters), 1.7, lapse)


def test_the_context_model_by_hand():
    design = ex.Design(["00", "11", "01"], ["A", "B", None], 3)
    options = {"sensitivity": 2, "attention": [0.75, 0.25], "n_learners": 5}
    expected = np.exp(-0.5) / (np.exp(-0.5) + np.exp(-1.5))
    for model in ("exemplar", "prototype"):
        np.testing.assert_allclose(
            ex.simulate(design, model=model, **options).probabilities[:, -1, 0], expected
        )
    sharp = ex.simulate(design, model="exemplar", **options | {"sensitivity": 1e5})
    np.testing.assert_array_equal(sharp.probabilities[:, -1], [[1, 0]] * 5)


@pytest.mark.parametrize("half_life", [None, 5])
@pytest.mark.parametrize("model", ["rational", "per_category"])
def test_clustering_learners_match_the_oracle(model, half_life):
    trials, design = mixed_trials(1)
    betas, label = [0.2, 0.5, 1, 0.3, 1], {"beta_label": 0.2} if model == "rational" else {}
    [(_, evidence)] = clustering_paths(
        trials, VALUES, model, 0.3, betas, NORMAL.values(), half_life
    )
    options = {"numeric_prior": NORMAL, "half_life": half_life, "lapse": 0.1, "exponent": 2}
    simulation = ex.simulate(design, 0.3, betas[1:], model=model, n_learners=1, **label, **options)
    assert_responds(simulation, evidence, 2, 0.1)
    assert 3 < simulation.partitions.max() < (simulation.partitions >= 0).sum() - 3


@pytest.mark.parametrize("model", ["rational", "per_category"])
def test_particles_forget_and_answer_for_features_too(model):
    """With so small a coupling every seat is certain, so all particles agree with local MAP."""
    _, design = mixed_trials(2)
    options = {"coupling": 1e-12, "half_life": 3, "model": model, "n_learners": 2}
    alone = ex.simulate(design, **options).probabilities
    many = ex.simulate(design, inference="particle_filter", n_particles=4, **options).probabilities
    np.testing.assert_allclose(many - many.round(6), alone - alone.round(6), rtol=0.01, atol=1e-14)


def exact_likelihood(paths, responses, exponent, lapse=0.0):
    def of_path(evidence):
        pairs = zip(evidence, responses, strict=True)
        return np.prod([respond(e, exponent, lapse)[r] for e, r in pairs if r is not None])

    return np.log(sum(chance * of_path(evidence) for chance, evidence in paths))


def six_types_session(positions, responses):
    design = ex.shepard_hovland_jenkins(4)
    trials = [Trial((design.labels[i], *design.stimuli[i].tolist())) for i in positions]
    table = {"stimulus": positions, "response": [r if r is None else "AB"[r] for r in responses]}
    return design, table, trials, [["A", "B"], *[[0, 1]] * 3]


@pytest.mark.parametrize("lapse", [0.0, 0.15])
def test_ties_are_summed_exactly_and_the_exponent_is_the_best(lapse):
    responses = [0, 0, None, 1, 1, 0, 0, 1, 0, 0, 1, 1, 0, 1, 0, 1]
    design, table, trials, values = six_types_session([1, 2, 4, 3, 5, 6, 0, 7] * 2, responses)
    paths = clustering_paths(trials, values, "rational", 0.4, [0.3] * 4)
    assert len(paths) > 2
    best = minimize_scalar(
        lambda g: -exact_likelihood(paths, responses, g, lapse), bounds=(0.1, 20), method="bounded"
    )
    fit = ex.fit_choices(design, table, 0.4, 0.3, 0.3, lapse=lapse)
    assert fit.log_likelihood == pytest.approx(-best.fun, abs=1e-8)
    assert fit.parameters["exponent"] == pytest.approx(best.x, rel=1e-3)
    assert fit.monte_carlo_error == 0
    # With fewer learners than paths the estimate is sampled, and says so.
    sampled = ex.fit_choices(design, table, **fit.parameters, n_learners=2)
    assert 0 < abs(sampled.log_likelihood + best.fun) < 4 * sampled.monte_carlo_error


@pytest.mark.parametrize("model", ["rational", "per_category"])
def test_resampled_learners_estimate_the_exact_likelihood(monkeypatch, model):
    monkeypatch.setattr(_likelihood, "TRIALS_A_STRETCH", 2)
    monkeypatch.setattr(_likelihood, "LEAST_EFFECTIVE_SHARE", 1.01)
    responses = [0, 1, 0, 1, 0, None, 1]
    design, table, trials, values = six_types_session([0, 3, 1, 6, 3, 2, 1], responses)
    paths = clustering_paths(trials, values, model, 0.7, [1, *[0.3] * 3], greedy=False)
    options = {"model": model, "inference": "particle_filter", "n_learners": 3000}
    fit = ex.fit_choices(design, table, 0.7, 0.3, 1.0, 5, **options)
    error = fit.log_likelihood - exact_likelihood(paths, responses, 5)
    assert abs(error) < 4 * fit.monte_carlo_error < 0.05


def test_the_monte_carlo_error_is_the_spread_over_seeds():
    design, options = ex.smith_minda(n_segments=2), {"inference": "particle_filter"}
    trials = ex.simulate(design, 0.5, 0.2, 0.2, 2, n_learners=1, random_state=1).trials()
    fits = [
        ex.fit_choices(design, trials, 0.5, 0.2, 0.2, 1, random_state=seed, **options)
        for seed in range(12)
    ]
    spread = np.std([fit.log_likelihood for fit in fits], ddof=1)
    assert 0.4 < spread / np.mean([fit.monte_carlo_error for fit in fits]) < 2.5
    with pytest.warns(ConvergenceWarning, match="Monte Carlo error"):
        ex.fit_choices(design, trials, 0.9, 0.2, 0.2, 9, n_learners=1, **options)


@pytest.mark.parametrize("model", ["rational", "per_category", "exemplar", "prototype"])
def test_a_transfer_item_changes_nothing_before_it_is_shown(model):
    colours = ex.nosofsky_1988()
    wider = ex.Design(np.vstack([colours.stimuli, [40, -90]]), [*colours.labels, None], 3)
    colours.blocks = 3
    plain, other = (
        ex.simulate(d, model=model, n_learners=3, random_state=0) for d in (colours, wider)
    )
    np.testing.assert_allclose(other.probabilities[:, :36], plain.probabilities, rtol=1e-9)

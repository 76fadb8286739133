"""Fits repeat, recover what was simulated, and beat the published fit."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from sklearn.exceptions import ConvergenceWarning

from sklearn_rational import experiments as ex


def test_the_six_types_are_fitted_better_than_published():
    designs = [ex.shepard_hovland_jenkins(kind) for kind in range(1, 7)]
    fit = ex.fit_curves(designs, inference="particle_filter", n_learners=10)
    fresh = [ex.simulate(design, **fit.parameters, random_state=1).compare() for design in designs]
    assert sum(np.sum((both["error"] - both["model"]) ** 2) for both in fresh) < 0.24


def test_a_curve_fit_repeats_and_recovers():
    stimuli, labels = ex.five_four().stimuli, ex.five_four().labels
    truth = ex.simulate(
        ex.Design(stimuli, labels, 4), 0.3, 0.4, 0.5, 1.7, n_learners=3000, random_state=1
    )
    results = pd.DataFrame(truth.by_stimulus()).rename(columns={"P(A)": "probability"})
    design = ex.Design(stimuli, labels, 4, human=results.drop(columns="error").assign(label="A"))
    fit = ex.fit_curves(design, coupling=0.3, beta_label=0.5)
    assert fit.parameters["beta"] == pytest.approx(0.4, rel=0.2)
    assert fit.parameters["exponent"] == pytest.approx(1.7, rel=0.1)
    assert fit == ex.fit_curves(design, coupling=0.3, beta_label=0.5)


def test_all_four_parameters_are_recovered_from_choices():
    designs = [
        ex.smith_minda("exceptions", 8),
        ex.smith_minda("small", 4),
        ex.smith_minda("separable", 4),
    ] * 2
    truth = {"coupling": 0.5, "beta": 0.5, "beta_label": 1.0, "exponent": 1.5}
    trials = [
        ex.simulate(d, **truth, n_learners=1, random_state=i).trials()
        for i, d in enumerate(designs)
    ]
    fit = ex.fit_choices(designs, trials, n_learners=8)
    for name, value in truth.items():
        assert value / 2 < fit.parameters[name] < value * 2
    assert (
        fit.log_likelihood >= ex.fit_choices(designs, trials, **truth, n_learners=8).log_likelihood
    )
    assert (fit.n_parameters, fit.n_choices) == (4, 1792)
    assert fit.aic == pytest.approx(8 - 2 * fit.log_likelihood)
    assert fit.bic == pytest.approx(4 * np.log(1792) - 2 * fit.log_likelihood)


def test_the_likelihood_averages_whole_sequences_over_partitions():
    design = ex.Design(["0", "1"], "AB")
    trials = {"stimulus": [0, 1, 0, 1], "response": ["A", None, "A", "B"], "learned": [1, 1, 0, 0]}
    fit = ex.fit_choices(
        design, trials, 0.5, 1, 1, 3, inference="particle_filter", n_learners=50_000
    )
    together = (1 / 9) / (1 / 9 + 1 / 4)
    apart = (2 / 3 * 2 / 3 + 1 / 3 * 1 / 3 + 1 / 2 * 1 / 2) / (2 / 3 + 1 / 3 + 1 / 2)
    response = apart**3 / (apart**3 + (1 - apart) ** 3)
    expected = 0.5 * (together * 0.5**2 + (1 - together) * response**2)
    assert np.exp(fit.log_likelihood) == pytest.approx(expected, rel=2e-3)
    assert fit.n_choices == 3


@pytest.mark.parametrize("frame", [dict, pd.DataFrame, pl.DataFrame])
def test_trials_need_only_stimuli_and_responses(frame):
    design = ex.five_four(3)
    trials = ex.simulate(design, n_learners=1, random_state=0).trials()
    short = frame({name: trials[name] for name in ("stimulus", "response")})
    assert ex.fit_choices(design, short, 0.4, 1, 1, 1) == ex.fit_choices(
        design, trials, 0.4, 1, 1, 1
    )


def test_beta_is_no_parameter_of_continuous_stimuli():
    design = ex.nosofsky_1988()
    trials = ex.simulate(design, n_learners=1, random_state=0).trials()
    assert (
        ex.fit_choices(design, trials, coupling=0.5, beta_label=1, n_learners=1).n_parameters == 1
    )


@pytest.mark.parametrize(
    ("trials", "named"),
    [
        ([0, 1], "dict of columns"),
        ({"stimulus": [0]}, "response"),
        ({"stimulus": [16], "response": ["A"]}, "from 0 to 15"),
        ({"stimulus": [0], "response": ["a"]}, "'a'"),
        ({"stimulus": [0], "response": [None]}, "no response"),
        ({"stimulus": [0], "response": ["A"], "feedback": ["no"]}, "feedback"),
        ({"stimulus": [0, 0], "response": "A", "learner": [0, 1]}, "more than one learner"),
    ],
)
def test_bad_trials_are_named(trials, named):
    with pytest.raises(ValueError, match=named):
        ex.fit_choices(ex.five_four(), trials)


def test_ratings_are_not_fitted_as_probabilities():
    with pytest.raises(ValueError, match="rating"):
        ex.fit_curves(ex.medin_schaffer())


def test_a_fit_that_ends_at_a_limit_says_so():
    design = ex.smith_minda("small", 1)
    design.blocks, design.human = 2, pd.DataFrame({"block": [1, 2], "error": 0.5})
    with pytest.warns(ConvergenceWarning, match="exponent"):
        fit = ex.fit_curves(design, 0.1, 0.1, 0.1, n_learners=5)
    assert fit.parameters["exponent"] == pytest.approx(0.1, rel=0.06)

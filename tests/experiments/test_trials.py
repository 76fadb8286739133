"""Tables of trials as researchers hold them give the likelihood of the clean table."""

import io

import numpy as np
import pandas as pd
import polars as pl
import pytest

from sklearn_rational import experiments as ex

FIXED = {"coupling": 0.4, "beta": 0.5, "beta_label": 0.3, "exponent": 1.5}
DESIGN = ex.smith_minda("small", 2)


@pytest.fixture(scope="module")
def clean():
    trials = pd.DataFrame(ex.simulate(DESIGN, **FIXED, n_learners=3, random_state=0).trials())
    trials["features"] = ["".join(map(str, DESIGN.stimuli[i])) for i in trials["stimulus"]]
    trials.loc[[3, 150], "response"] = None
    columns = ["participant", "trial", "block", "stimulus", "features", "label", "response"]
    return trials.rename(columns={"learner": "participant"})[columns]


def likelihoods(trials, design=DESIGN):
    return ex.fit_participants(design, trials, "rational", **FIXED).table["log_likelihood"]


def swapped(trials):
    """The second participant learned the categories under each other's names."""
    trials, second = trials.copy(), trials["participant"] == 1
    for column in ("label", "response"):
        trials.loc[second, column] = trials.loc[second, column].map({"A": "B", "B": "A"})
    return trials


def through_csv(trials, read):
    return read(io.BytesIO(trials.to_csv(index=False).encode()))


FORMS = {
    "shuffled": lambda t: t,
    "counterbalanced": swapped,
    "dict": lambda t: t.to_dict("list"),
    "pandas csv": lambda t: through_csv(t, pd.read_csv),
    "polars csv": lambda t: through_csv(t, pl.read_csv),
    "all text": lambda t: t.fillna("").astype(str),
    "categorical": lambda t: t.astype("category"),
    "nullable": lambda t: t.convert_dtypes(),
    "other names": lambda t: t.rename(columns={"participant": "Subject", "trial": "TRIAL "}),
    "trials within blocks": lambda t: t.assign(trial=(t["trial"] - 1) % 56),
    "no positions": lambda t: t.drop(columns="stimulus"),
    "features alone": lambda t: t.drop(columns=["stimulus", "label"]),
    "spelled stimulus": lambda t: t.assign(stimulus=t["features"]).drop(columns="features"),
}


@pytest.mark.parametrize("form", FORMS)
def test_the_form_of_a_table_changes_nothing(clean, form):
    alone = [
        ex.fit_choices(DESIGN, own[["stimulus", "response"]], **FIXED).log_likelihood
        for _, own in clean.groupby("participant")
    ]
    np.testing.assert_allclose(
        likelihoods(FORMS[form](clean.sample(frac=1, random_state=0))), alone
    )


def test_a_design_can_be_the_tables_own_columns(clean):
    wide = swapped(clean).drop(columns=["stimulus", "features"])
    wide[list("wxyz")] = np.where(DESIGN.stimuli[clean["stimulus"]], "dark", "light")
    for trials, design in (
        (wide, ex.Design(wide[list("wxyz")], wide["label"])),
        (clean, ex.Design(clean["features"], clean["label"])),
    ):
        np.testing.assert_allclose(likelihoods(trials, design), likelihoods(clean))


def test_continuous_features_in_the_table_are_those_of_the_design():
    colours = ex.nosofsky_1988()
    named = pd.DataFrame(colours.stimuli, columns=["chroma", "value"])
    trials = pd.DataFrame(ex.simulate(colours, n_learners=2, random_state=0).trials())
    wide = trials.join(named, on="stimulus")[["learner", "response", *named]]
    np.testing.assert_allclose(
        likelihoods(wide, ex.Design(named, colours.labels)), likelihoods(trials, colours)
    )


def test_each_problem_is_learned_afresh(clean):
    problems = clean.rename(columns={"participant": "problem"})
    for designs in (DESIGN, dict.fromkeys(range(3), DESIGN)):
        fit = ex.fit_choices(designs, problems, **FIXED)
        assert fit.log_likelihood == pytest.approx(likelihoods(clean).sum())


def test_trials_that_ask_for_features_are_scored_on_their_values():
    stimuli = pd.DataFrame({"colour": ["red", "red", "blue", "green"], "size": [1, 2, 2, 2]})
    blocks = [ex.Block([0, 1, 2, 3], ask=["colour", None, "size", 0], runs=6)]
    design = ex.Design(stimuli, "AABB", blocks)
    simulation = ex.simulate(design, model="exemplar", background=0.1, n_learners=1, random_state=0)
    trials = through_csv(pd.DataFrame(simulation.trials()), pd.read_csv)
    assert pl.DataFrame(simulation.trials()).shape == trials.shape
    options = {"label": ["A", "B"], "colour": ["blue", "green", "red"], "size": ["1", "2"]}
    codes = [options[t.asked].index(t.response) for t in trials.itertuples()]
    fixed = {"sensitivity": 1, "attention": None, "background": 0.1, "exponent": 1}
    fitted = ex.fit_participants(design, trials, "exemplar", **fixed).trials
    np.testing.assert_allclose(fitted["probability"], simulation.probabilities[0, range(24), codes])
    np.testing.assert_allclose(fitted["error"], trials["error"])
    assert simulation.learning_curve()["error"] == pytest.approx(trials["error"].mean())
    means = trials.groupby("stimulus")[["P(A)", "error"]].mean()
    np.testing.assert_allclose(pd.DataFrame(simulation.by_stimulus())[["P(A)", "error"]], means)
    with pytest.raises(ValueError, match="'asked'"):
        ex.fit_choices(design, trials.drop(columns="asked"))


@pytest.mark.parametrize(
    ("change", "named"),
    [
        (lambda t: t.drop(columns="participant"), "Trial 1 occurs more than once"),
        (lambda t: t.assign(participant=t["participant"].replace(2, np.nan)), "no participant"),
        (lambda t: t.assign(trial="first"), "'trial'.*'first'"),
        (lambda t: t.fillna("timeout"), "'timeout'"),
        (lambda t: t.assign(label="C"), "'label'.*'C'"),
        (lambda t: t.assign(features="0020"), "Feature '2'"),
        (lambda t: t.assign(features="00"), "4 characters"),
        (lambda t: t.assign(asked="weight"), "'weight'"),
        (lambda t: t.drop(columns=["stimulus", "features"]), "'stimulus'"),
        (lambda t: t.assign(response=t["response"].mask(t["participant"] == 1)), "participant 1"),
        (lambda t: t[:0], "no rows"),
    ],
)
def test_a_bad_table_is_named(clean, change, named):
    with pytest.raises(ValueError, match=named):
        likelihoods(change(clean))


def test_dropped_rows_are_pointed_out(clean):
    with pytest.warns(UserWarning, match="participant 0 skip numbers after trial 3"):
        likelihoods(clean.drop(3))
    trials = pd.DataFrame(ex.simulate(ex.five_four(), n_learners=1).trials())
    with pytest.warns(UserWarning, match="'learned'"):
        likelihoods(trials[["stimulus", "response"]][1:], ex.five_four())

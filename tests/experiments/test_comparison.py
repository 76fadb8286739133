"""Fits reach the maximum, recover the model, and fill their tables correctly."""

import numpy as np
import pandas as pd
import polars as pl
import pytest

from sklearn_rational import experiments as ex

DESIGN = ex.smith_minda(n_segments=6)
ATTENTION = [0.85, 0.07, 0.04, 0.04, 0, 0]  # as peaked as people's; BIC misses flat weights
TRUTHS = {
    "rational": {"coupling": 0.45, "beta": 0.5, "beta_label": 1.0, "exponent": 1.5},
    "exemplar": {"sensitivity": 13, "attention": ATTENTION, "background": 0.5, "exponent": 1.5},
    "prototype": {"sensitivity": 6, "attention": ATTENTION, "background": 0.01},
}
QUICK = {"coupling": 0.45, "beta": 0.5, "beta_label": 1.0}


def people(model, n, design=DESIGN, **changes):
    parameters = TRUTHS[model] | changes
    return ex.simulate(design, model=model, n_learners=n, random_state=0, **parameters).trials()


@pytest.mark.filterwarnings("ignore:The fit ended at a limit")
@pytest.mark.parametrize("participant", [1, 7])
def test_peoples_likelihoods_reach_the_best_known(data_folder, participant):
    """The best region of 1 is a sliver beside a plateau, and that of 7 a corner 83 nats up."""
    trials, best = (
        pd.read_csv(data_folder / "experiments" / f"devraj_2024_{name}.csv").query(
            f"participant == {participant}"
        )
        for name in ("trials", "best_fits")
    )
    fit = ex.fit_choices(ex.smith_minda(), trials, random_state=participant)
    assert fit.log_likelihood > best["best_log_likelihood"].item() - 1


@pytest.mark.parametrize("model", TRUTHS)
def test_the_model_that_made_the_choices_wins(model):
    comparison = ex.fit_participants(DESIGN, people(model, 1))
    assert comparison.summary()["n_best"].tolist() == [name == model for name in TRUTHS]
    assert comparison.table["n_parameters"].tolist() == [4, 8, 7]
    at_truth = ex.fit_choices(DESIGN, people(model, 1), model=model, **TRUTHS[model])
    assert comparison.fits[0, model].log_likelihood > at_truth.log_likelihood


def test_the_tables_agree_with_each_other_and_with_single_fits():
    trials = pd.DataFrame(people("rational", 3)).sample(frac=1, random_state=0, ignore_index=True)
    trials.loc[5, "response"] = None
    trials["learner"] = np.array(["s1", "s10", "s2"])[trials["learner"]]
    models = {"greedy": {}, "sampler": {"inference": "particle_filter", "exponent": 0.5}}
    models["prototype"] = {"attention": None}
    comparison = ex.fit_participants(DESIGN, trials, models, **QUICK)
    table, by_trial = pd.DataFrame(comparison.table), pd.DataFrame(comparison.trials)
    assert pl.DataFrame(comparison.table).shape == table.shape
    assert pl.DataFrame(comparison.trials).shape == (3 * len(trials), 9)
    table = table.set_index(["participant", "model"]).sort_index()
    sums = np.log(by_trial["probability"]).groupby([by_trial["participant"], by_trial["model"]])
    np.testing.assert_allclose(sums.sum(), table["log_likelihood"])
    np.testing.assert_array_equal(sums.count(), table["n_choices"])
    least = table.groupby("participant")["bic"].transform("min")
    np.testing.assert_allclose(table["delta_bic"], table["bic"] - least)
    np.testing.assert_array_equal(table["monte_carlo_error"] > 0, [0, 0, 1] * 3)
    first = by_trial.query("model == 'greedy'")
    np.testing.assert_array_equal(first[["participant", "trial"]], trials[["learner", "trial"]])
    fit = ex.fit_choices(DESIGN, trials.query("learner == 's2'"), **QUICK)
    assert comparison.fits["s2", "greedy"] == fit
    assert table.loc[("s2", "greedy"), "exponent"] == fit.parameters["exponent"]


def test_a_pooled_fit_recovers_lapses_forgetting_and_attention():
    design, changes = ex.smith_minda("small", 12), {"lapse": 0.1, "half_life": 20, "exponent": 2}
    trials = people("exemplar", 5, design, attention=[0.5, 0.3, 0.2, 0], **changes)
    free = {
        "lapse": "auto",
        "half_life": "auto",
        "exponent": 2,
        "background": 0.5,
        "attention": "auto",
    }
    [fit] = ex.fit_participants(design, trials, "exemplar", pooled=True, **free).fits.values()
    assert (fit.n_parameters, fit.n_choices) == (6, 5 * 672)
    assert fit.parameters["lapse"] == pytest.approx(0.1, abs=0.03)
    assert fit.parameters["half_life"] == pytest.approx(20, rel=0.3)
    np.testing.assert_allclose(fit.parameters["attention"], [0.5, 0.3, 0.2, 0], atol=0.1)


@pytest.mark.filterwarnings("ignore:The fit ended at a limit")
def test_a_richer_model_ends_no_worse_and_keeps_to_its_bounds():
    design = ex.smith_minda("small", 2)
    trials = people("rational", 1, design, beta=[0.05, 5, 5, 5])
    options = {
        "coupling": 0.45,
        "beta_label": 0.5,
        "bounds": {"beta": (0.1, 3), "exponent": (2, 3)},
    }
    simple = ex.fit_choices(design, trials, beta=["auto", 3, 3, 3], **options)
    rich = ex.fit_choices(design, trials, beta=["auto", "auto", 3, 3], lapse="auto", **options)
    assert rich.log_likelihood >= simple.log_likelihood - 1e-3
    assert (simple.n_parameters, rich.n_parameters) == (2, 4)
    assert 0.1 <= rich.parameters["beta"][0] < rich.parameters["beta"][1] <= 3
    assert 2 <= rich.parameters["exponent"] <= 3
    again = ex.fit_choices(design, trials, **rich.parameters)
    assert again.log_likelihood == pytest.approx(rich.log_likelihood)


@pytest.mark.filterwarnings("ignore:The fit ended at a limit")
@pytest.mark.parametrize(
    "options",
    [
        {"coupling": 0.3, "beta_label": 0.1, "numeric_prior": {"sigma_0": ["auto", 1.5]}},
        {"model": "exemplar", "distance": "euclidean", "background": 0.1},
    ],
    ids=["rational", "exemplar"],
)
def test_the_units_of_a_feature_do_not_change_a_fit(options):
    colours = ex.nosofsky_1988()
    trials = ex.simulate(colours, 0.3, 1, 0.1, 2, n_learners=1, random_state=0).trials()
    other = ex.Design(colours.stimuli * [1000, 1] + [1e4, 0], colours.labels)
    plain, scaled = (ex.fit_choices(design, trials, **options) for design in (colours, other))
    assert scaled.log_likelihood == pytest.approx(plain.log_likelihood, abs=0.01)
    if "numeric_prior" in options:
        first, second = (fit.parameters["numeric_prior"]["sigma_0"][0] for fit in (plain, scaled))
        assert second == pytest.approx(1000 * first, rel=0.01)


def test_bootstrap_intervals_are_as_wide_as_the_estimates_vary():
    trials = people("rational", 40, ex.smith_minda(n_segments=3))
    table = ex.fit_participants(DESIGN, trials, "rational", n_bootstrap=39, **QUICK).table
    low, high = table["exponent_low"], table["exponent_high"]
    assert np.mean((low < 1.5) & (high > 1.5)) >= 0.85
    assert np.median(high - low) == pytest.approx(4.2 * table["exponent"].std(), rel=0.3)


def test_workers_give_the_same_fits(on_dask, capsys):
    trials = people("rational", 2)

    def run(n_jobs, **options):
        return ex.fit_participants(
            DESIGN, trials, "rational", n_bootstrap=2, n_jobs=n_jobs, **QUICK, **options
        ).table

    np.testing.assert_equal(on_dask(lambda: run(2)), run(None, verbose=1))
    assert "100%" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("options", "named"),
    [
        ({"models": "gcm"}, "model must be one of"),
        ({"models": {"mine": {"gamma": 1}}}, "gamma"),
        ({"models": {"exemplar": {"coupling": 0.2}}}, "coupling is not a parameter"),
        ({"models": "exemplar", "beta": 1}, "beta"),
        ({"coupling": 2}, "coupling"),
        ({"beta": ["auto"]}, "beta has 1 values"),
        ({"attention": ["auto", 1, 1, 1, 1, 1]}, "attention"),
        ({"lapse": -0.1}, "lapse"),
        ({"half_life": 0}, "half_life"),
        ({"inference": "gibbs"}, "inference"),
        ({"numeric_prior": {"sigma": 1}}, "numeric_prior"),
        ({"bounds": {"gamma": (1, 2)}}, "bounds"),
        ({"bounds": {"exponent": (2, 1)}}, "rising"),
        ({"bounds": {"exponent": (0, 1)}}, "above 0"),
        ({"bounds": {"coupling": (0.1, 1)}}, "below 1"),
        ({"n_learners": 0}, "n_learners"),
        ({"n_jobs": 0}, "n_jobs"),
        ({"n_bootstrap": -1}, "n_bootstrap"),
    ],
)
def test_a_bad_argument_is_named_before_any_search(options, named):
    with pytest.raises(ValueError, match=named):
        ex.fit_participants(DESIGN, {"stimulus": [0], "response": ["A"]}, **options)

"""Describing an experiment, and the classic ones against their sources' tables."""

import numpy as np
import pandas as pd
import polars as pl
import pytest

from sklearn_rational import experiments as ex


@pytest.fixture
def read(data_folder):
    return lambda name: pd.read_csv(data_folder / "experiments" / f"{name}.csv")


def features(table):
    return table.filter(regex=r"^[fx]\d").dropna(axis=1).to_numpy()


@pytest.mark.parametrize(
    ("design", "name", "measure", "column"),
    [
        (ex.medin_schaffer(), "medin_schaffer_1978_exp1", "rating", "rating_A"),
        (ex.five_four(), "medin_schaffer_1978_exp2_5-4", "probability", "p_A"),
    ],
)
def test_medin_and_schaffer(read, design, name, measure, column):
    table = read(name)
    labels = [{1: "A", 0: "B"}.get(label) for label in table["label"]]
    ours = zip(map(tuple, design.stimuli), design.labels, design.human[measure], strict=True)
    assert set(ours) == set(zip(map(tuple, features(table)), labels, table[column], strict=True))


def test_six_types(read):
    for kind, table in read("shj_stimuli").groupby("type"):
        design = ex.shepard_hovland_jenkins(kind)
        np.testing.assert_array_equal(design.stimuli, features(table))
        assert design.labels == ["AB"[label] for label in table["label"]]
        errors = read("nosofsky_1994_errors").query(f"type == {kind}")["error"]
        np.testing.assert_allclose(design.human["error"], errors)


def test_orders_structures_and_colours(read):
    for order, table in read("anderson_matessa_orders").groupby("order"):
        np.testing.assert_array_equal(ex.anderson_matessa(order).stimuli, features(table))
    structures = read("smith_minda_1998_stimuli").groupby(["experiments", "structure"])
    for name, (_, table) in zip(("separable", "exceptions", "small"), structures, strict=True):
        np.testing.assert_array_equal(ex.smith_minda(name).stimuli, features(table))
        assert ex.smith_minda(name).labels == table["category"].tolist()
    colours, results = read("nosofsky_1988_stimuli"), read("nosofsky_1988_exp1_human")
    for name, (_, table) in zip(("B", "E2", "E7"), results.groupby("cond"), strict=True):
        design = ex.nosofsky_1988(name)
        np.testing.assert_array_equal(design.stimuli, features(colours))
        assert design.labels == colours["category"].tolist()
        np.testing.assert_allclose(design.human["probability"], table["c2acc"])


def test_the_published_values_are_the_papers(read):
    table, ours = read("published_model_results"), ex.published_results(n_learners=2)
    names = {"local_map": "local MAP", "pf1": "1 particle", "pf100": "100 particles"}
    theirs = table.replace(names)[["algorithm", "blocks", "c", "beta_feature", "published"]]
    ours = pd.DataFrame(ours)[["learner", "blocks", "coupling", "beta", "published"]]
    assert set(ours.itertuples(False, None)) == set(theirs.itertuples(False, None))


def test_stimuli_in_any_container_give_the_same_learners():
    table = {"size": ["big", "big", "small"], "dark": [False, True, True]}
    forms = (["00", "01", "11"], ["ax", "ay", "by"], pd.DataFrame(table), pl.DataFrame(table))
    runs = [
        ex.simulate(ex.Design(X, ["A", "B", np.nan], 3), n_learners=5, random_state=0)
        for X in forms
    ]
    for run in runs[1:]:
        np.testing.assert_array_equal(run.probabilities, runs[0].probabilities)


@pytest.mark.parametrize(
    ("keywords", "named"),
    [
        ({"stimuli": ["0", "11"]}, "same length"),
        ({"labels": "ABC"}, "3 entries for 2"),
        ({"blocks": 0}, "blocks"),
        ({"blocks": [[0, 1]]}, "Block"),
        ({"blocks": [ex.Block([0]), ex.Block([2])]}, "Block 2"),
        ({"blocks": [ex.Block([0, 1], feedback=[True])]}, "feedback"),
        ({"human": None}, "no human results"),
        ({"human": {"block": [0], "error": [0.1]}}, "count from 1"),
        ({"human": {"block": [1], "error": [np.nan]}}, "finite"),
        ({"human": {"block": [1], "error": [40]}}, "between 0 and 1"),
        ({"human": {"stimulus": [0, 1], "label": "C", "probability": [0.1, 0.2]}}, "'C'"),
        ({"human": {"stimulus": [0, 1], "error": [0.1, 0.2, 0.3]}}, "equally long"),
    ],
)
def test_a_bad_design_is_named(keywords, named):
    with pytest.raises(ValueError, match=named):
        ex.simulate(ex.Design(**{"stimuli": ["0", "1"], "labels": "AB"} | keywords)).compare()

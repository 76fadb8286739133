import pickle

import numpy as np
import pandas as pd
import pytest

from tests.categorization.tables import auto, coded, mixed, published


@pytest.mark.parametrize(
    ("name", "value"),
    [
        *[("coupling", value) for value in (0, 1, -0.1, np.nan, "high", None, True)],
        *[("beta", value) for value in (0, np.inf, "low", [1, 1], [1] * 5 + [-1], [[1]] * 6)],
        *[("beta_label", value) for value in (0, [1, 1], "low")],
        ("inference", "em"),
        *[("n_particles", value) for value in (0, 2.5, "many")],
        ("n_sweeps", -1),
        *[("categories", value) for value in ("all", [[0, 1, 2]], [[0, 1]] * 6, [[0, 0]] * 6, 3)],
        *[("numeric_features", value) for value in ([6], ["age"], [True], "all", 1.5)],
        *[("numeric_prior", value) for value in (1, {"mean": 0}, {"a_0": 0})],
        *[("one_hot", value) for value in (True, [3, 2], [0, 6], "yes")],
        ("n_jobs", 0),
        ("verbose", -1),
        *[("random_state", value) for value in ("seed", -1)],
    ],
)
@pytest.mark.parametrize("make", [published, auto])
def test_a_wrong_parameter_is_named(make, name, value):
    with pytest.raises(ValueError, match=name):
        make(**{name: value}).fit(*coded())


def test_a_numeric_prior_of_the_wrong_length_is_named():
    with pytest.raises(ValueError, match="numeric_prior"):
        published(numeric_prior={"mu_0": [1, 2]}).fit(*coded())


@pytest.mark.parametrize(
    ("X", "y", "message"),
    [
        ([1, 2], [0, 1], "Expected 2D array"),
        (np.zeros((2, 2, 2)), [0, 1], "dim 3"),
        (pd.DataFrame({"a": []}), [], "0 sample"),
        ([[1], [2]], [0], "X and y"),
        ([[1], [2]], [[0, 1], [1, 0]], "y should be a 1d array"),
        ([[1], [2]], [0.5, 1.5], "continuous"),
        ([[1], [2]], [0, "a"], "y mixes"),
        ([[1], [2]], [None, None], "at least one label"),
    ],
)
def test_a_wrong_shape_or_target_is_named(X, y, message):
    with pytest.raises(ValueError, match=message):
        auto().fit(X, y)


@pytest.mark.parametrize("make", [published, auto])
def test_a_refused_call_changes_nothing(make):
    X, y = mixed()
    model = make().partial_fit(X, y, classes=["no", "yes"])
    stored, novel = pickle.dumps(model), X.assign(colour="mauve")
    words = [f"{weight:.2f} kg" for weight in X["weight"]]
    for call, message in [
        (lambda: model.partial_fit(novel, ["maybe"] * len(y)), "maybe"),
        (lambda: model.partial_fit(novel, y, classes=["no"]), "classes leaves out"),
        (lambda: model.partial_fit(novel.assign(weight=np.inf), y), "'weight' contains infinity"),
        (lambda: model.partial_fit(novel.assign(weight=words), y), "'weight' is numeric"),
        (lambda: model.partial_fit(novel.iloc[:, :2], y), "feature names"),
        (lambda: model.predict(X.assign(weight=-np.inf)), "'weight' contains infinity"),
        (lambda: model.fit(novel.iloc[:, :2], y[:5]), "inconsistent"),
    ]:
        with pytest.raises(ValueError, match=message):
            call()
        assert pickle.dumps(model) == stored

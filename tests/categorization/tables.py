"""Small models and tables that many tests use."""

import numpy as np
import pandas as pd

from sklearn_rational import RationalCategorizer
from sklearn_rational.datasets import make_categorical_mixture

METHODS = ["local_map", "particle_filter", "gibbs"]


def published(inference="local_map", **parameters):
    defaults = {"coupling": 0.4, "beta": 0.7, "beta_label": 0.1, "random_state": 0}
    return RationalCategorizer(inference=inference, **defaults | parameters)


def auto(**parameters):
    return RationalCategorizer(**{"random_state": 0} | parameters)


def coded(n_rows=200, n_features=6, seed=0):
    return make_categorical_mixture(
        n_rows, n_features, n_values=3, n_clusters=4, n_classes=2, random_state=seed
    )


def mixed(n_rows=300, seed=0):
    """A frame whose label depends on colour and weight alone."""
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame(
        {
            "colour": rng.choice(["red", "green", "blue"], n_rows),
            "shape": pd.Categorical(rng.choice(["round", "long"], n_rows)),
            "legs": pd.array(rng.choice([2, 4, 100], n_rows), "Int64"),
            "alive": rng.random(n_rows) < 0.5,
            "weight": rng.lognormal(0, 2, n_rows),
        }
    )
    return frame, np.where((frame["colour"] == "red") ^ (frame["weight"] > 1), "yes", "no")

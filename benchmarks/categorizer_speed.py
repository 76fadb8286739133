"""Time RationalCategorizer beside CategoricalNB on the same rows, as ratios in one run.

OMP_NUM_THREADS=1 python benchmarks/categorizer_speed.py
"""

from functools import partial

import numpy as np
import pandas as pd
import polars as pl
from measuring import seconds
from sklearn.naive_bayes import CategoricalNB
from sklearn.preprocessing import OneHotEncoder

from sklearn_rational import RationalCategorizer
from sklearn_rational.datasets import make_categorical_mixture

published = partial(RationalCategorizer, coupling=0.5, beta=1, beta_label=1, random_state=0)


def against(bayes_X, X, y, model):
    """Fit, prediction and one more row, each over CategoricalNB's time for the same call."""

    def times(model, X):
        row = X[:1]
        calls = (
            lambda: model.fit(X, y),
            lambda: model.predict_proba(X),
            lambda: model.partial_fit(row, y[:1]),
        )
        return np.array([seconds(call) for call in calls])

    ratios = times(model, X) / times(CategoricalNB(), bayes_X)
    return dict(zip(["fit", "predict_proba", "partial_fit of one row"], ratios, strict=True))


def methods(n_features, n_clusters, n_rows=100_000):
    X, y = make_categorical_mixture(n_rows, n_features, n_clusters=n_clusters, random_state=0)
    unit = seconds(lambda: CategoricalNB().fit(X, y))
    particles = published(inference="particle_filter", n_particles=100)
    gibbs = published(inference="gibbs", n_particles=1, n_sweeps=20)
    return against(X, X, y, published(inference="local_map")) | {
        "100 particles": 10 * seconds(lambda: particles.fit(X[::10], y[::10])) / unit,
        "a Gibbs sweep": seconds(lambda: gibbs.fit(X, y)) / 20 / unit,
    }


def containers(n_rows):
    X, y = make_categorical_mixture(n_rows, random_state=0)
    words = pd.DataFrame(np.array(["none", "low", "medium", "high"])[X]).add_prefix("x")
    inputs = {
        "NumPy": X,
        "pandas integers": pd.DataFrame(X).add_prefix("x"),
        "pandas strings": words,
        "polars strings": pl.from_pandas(words),
        "sparse one-hot": OneHotEncoder().fit_transform(X),
    }
    for name, table in inputs.items():
        yield (n_rows, name), against(X, table, y, published(inference="local_map"))
    yield (n_rows, "NumPy, all auto"), against(X, X, y, RationalCategorizer(random_state=0))


if __name__ == "__main__":
    shapes = [(20, 10), (5, 10), (100, 10), (20, 3), (20, 50)]
    by_shape = {f"{d} features, {k} clusters": methods(d, k) for d, k in shapes}
    by_input = dict(row for n_rows in (10, 200_000) for row in containers(n_rows))
    for table in (by_shape, by_input):
        print(pd.DataFrame(table).T.round(2).to_string(), end="\n\n")

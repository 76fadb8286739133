"""Time every method of the mixture and the imputer on each kind of input, as ratios in one run.

    OMP_NUM_THREADS=1 python benchmarks/mixture_speed.py [N_ROWS ...]

The unit is `CategoricalNB().fit` on the same number of rows as a NumPy array. The rows have 20
four-valued features and come from ten clusters, and 5% of their cells are missing.
"""

import sys

import numpy as np
import pandas as pd
import polars as pl
from measuring import seconds
from sklearn.naive_bayes import CategoricalNB
from sklearn.preprocessing import OneHotEncoder

from sklearn_rational import RationalImputer, RationalMixture
from sklearn_rational.datasets import make_categorical_mixture

WORDS = ["none", "low", "medium", "high"]


def containers(codes):
    """Each kind of input, and its parameters."""
    codes = np.where(np.random.default_rng(0).random(codes.shape) < 0.05, -1, codes)
    yield "NumPy", np.where(codes < 0, np.nan, codes), {}
    columns = {f"x{j}": pd.Categorical.from_codes(c, WORDS) for j, c in enumerate(codes.T)}
    yield "pandas", pd.DataFrame(columns).astype("string"), {}
    yield "polars", pl.from_pandas(pd.DataFrame(columns)).cast(pl.String), {}
    encoder = OneHotEncoder(categories=[range(4)] * 20, handle_unknown="ignore")
    yield "sparse", encoder.fit_transform(codes), {"one_hot": [4] * 20}


def time_methods(X, parameters):
    mixture, imputer = (
        kind(random_state=0, **parameters) for kind in (RationalMixture, RationalImputer)
    )
    imputer.fit(X[:5000])
    methods = {
        "fit": lambda: mixture.fit(X),
        "predict": lambda: mixture.predict(X),
        "predict_proba": lambda: mixture.predict_proba(X),
        "score_samples": lambda: mixture.score_samples(X),
        "predict_column": lambda: mixture.predict_column(X, 0),
        "explain": lambda: mixture.explain(X),
        "describe_clusters": mixture.describe_clusters,
        "sample": lambda: mixture.sample(X.shape[0]),
        "transform": lambda: imputer.transform(X),
        "draw": lambda: imputer.draw(X, 1),
        "partial_fit": lambda: imputer.partial_fit(X),
    }
    return {name: seconds(method) for name, method in methods.items()}


def ratios(n_rows):
    codes, y = make_categorical_mixture(n_rows, random_state=0)
    unit = seconds(lambda: CategoricalNB().fit(codes, y))
    times = {name: time_methods(X, parameters) for name, X, parameters in containers(codes)}
    return unit, pd.DataFrame(times) / unit


if __name__ == "__main__":
    ratios(50)  # compile outside the clock
    for n_rows in map(int, sys.argv[1:] or [10, 20_000, 200_000]):
        unit, table = ratios(n_rows)
        print(f"\n{n_rows:,} rows; the unit is {1000 * unit:.1f} ms\n{table.round(2)}", flush=True)

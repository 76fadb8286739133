"""How RationalCategorizer's time and memory grow, and what a second core gains.

OMP_NUM_THREADS=1 python benchmarks/categorizer_scale.py
"""

import time
import tracemalloc

import pandas as pd
from measuring import seconds
from sklearn.base import clone

from sklearn_rational import RationalCategorizer
from sklearn_rational.datasets import make_categorical_mixture

MODELS = {
    "auto": RationalCategorizer(random_state=0),
    "local MAP": RationalCategorizer(0.5, 1, 1, inference="local_map", random_state=0),
    "particle filter": RationalCategorizer(0.5, 1, 1, inference="particle_filter", random_state=0),
    "Gibbs": RationalCategorizer(0.5, 1, 1, n_sweeps=3, random_state=0),
}


def cost(model, n_rows, n_features):
    X, y = make_categorical_mixture(n_rows, n_features, random_state=0)
    tracemalloc.start()
    model.fit(X, y).predict_proba(X)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return pd.Series({"time": seconds(lambda: model.fit(X, y).predict_proba(X)), "memory": peak})


def gain_of_two_jobs(model):
    X, y = make_categorical_mixture(1_000_000, n_clusters=50, random_state=0)
    one, two = (clone(model).set_params(n_jobs=n) for n in (1, 2))
    return seconds(lambda: one.fit(X, y), time.perf_counter) / seconds(
        lambda: two.fit(X, y), time.perf_counter
    )


if __name__ == "__main__":
    growth = {}
    for name, model in MODELS.items():
        cost(model, 100, 20)
        growth[name, "rows"] = cost(model, 2_000_000, 20) / cost(model, 200_000, 20)
        growth[name, "columns"] = cost(model, 20_000, 500) / cost(model, 20_000, 50)
    print("Fit and prediction, for ten times the size", pd.DataFrame(growth).T.round(1), sep="\n")
    for name in ("auto", "Gibbs"):
        print(f"{name}: n_jobs=2 is {gain_of_two_jobs(MODELS[name]):.2f} times as fast")

"""Store one model of each kind in the current format: python tests/stored/write.py

Run it once for each new format version. The files of earlier versions stay, as tests.
"""

import pickle
from pathlib import Path

import numpy as np
from scipy.ndimage import uniform_filter1d

from sklearn_rational import (
    InfiniteFactorialHMM,
    RationalCategorizer,
    RationalImputer,
    RationalMixture,
    datasets,
)
from sklearn_rational._storage import FORMAT_VERSION

CASES = {
    "categorizer": (RationalCategorizer(), "predict_proba"),
    "stream": (RationalCategorizer(half_life=100), "predict_proba"),
    "particles": (
        RationalCategorizer(0.3, 1, 0.1, inference="particle_filter", n_particles=5),
        "predict_proba",
    ),
    "mixture": (RationalMixture(n_particles=2), "score_samples"),
    "imputer": (RationalImputer(n_particles=2), "transform"),
}


def write(name, stored):
    with Path(__file__).with_name(f"{name}_v{FORMAT_VERSION}.pickle").open("xb") as file:
        pickle.dump(stored, file, 4)


def write_table_models():
    rng, y = np.random.default_rng(0), np.arange(66) % 2
    X = np.empty((66, 3), object)
    X[:, 0] = np.array(["a", "b"])[y]
    X[:, 1] = np.exp(rng.normal(3.0 * y))
    X[:, 2] = y * rng.normal(50, 5, 66)
    X[rng.random(X.shape) < 0.1] = None
    for name, (model, method) in CASES.items():
        model.set_params(random_state=0)
        (model.partial_fit if name == "stream" else model.fit)(X[:60], y[:60])
        stored = {"model": pickle.dumps(model, 4), "method": method}
        stored |= {
            "X": X[60:].tolist(),
            "y": y[60:].tolist(),
            "before": getattr(model, method)(X[60:]).tolist(),
        }
        stored["after"] = getattr(model.partial_fit(X[60:], y[60:]), method)(X[60:]).tolist()
        write(name, stored)


def write_series_models():
    rng = np.random.default_rng(0)
    X, chains = datasets.make_on_off_sources(600, weights=[[3, 1], [-1, 2]], random_state=0)
    X += 0.03 * rng.normal(size=X.shape).cumsum(axis=0)
    ramps = uniform_filter1d((np.arange(600.0)[:, None] - 20) // 100 % 2, 20, axis=0)
    cases = {
        "additive": (np.column_stack([X, rng.poisson(0.3 + 3 * chains[:, 0])]), "auto"),
        "gradual": (rng.normal(ramps, 0.02), "auto"),
        "ica": (datasets.make_cocktail_party(600, random_state=0)[0], "ica"),
    }
    for name, (X, likelihood) in cases.items():
        model = InfiniteFactorialHMM(likelihood, output="proba", random_state=0).fit(X)
        stored = {"model": pickle.dumps(model, 4), "method": "transform", "X": X[:40].tolist()}
        write(name, stored | {"y": None, "before": model.transform(X[:40]).tolist()})


if __name__ == "__main__":
    write_table_models()
    write_series_models()

"""Store one model of each table estimator in the current format: python tests/stored/write.py

Run it once for each new format version. The files of earlier versions stay, as tests.
"""

import pickle
from pathlib import Path

import numpy as np

from sklearn_rational import RationalCategorizer, RationalImputer, RationalMixture
from sklearn_rational._storage import FORMAT_VERSION

CASES = {
    "committee": (RationalCategorizer(n_particles=2), "predict_proba"),
    "particles": (
        RationalCategorizer(0.3, 1, 0.1, inference="particle_filter", n_particles=5),
        "predict_proba",
    ),
    "mixture": (RationalMixture(n_particles=2), "score_samples"),
    "imputer": (RationalImputer(n_particles=2), "transform"),
}


def main():
    rng, y = np.random.default_rng(0), np.arange(66) % 2
    X = np.empty((66, 3), object)
    X[:, 0] = np.array(["a", "b"])[y]
    X[:, 1] = np.exp(rng.normal(3.0 * y))
    X[:, 2] = y * rng.normal(50, 5, 66)
    X[rng.random(X.shape) < 0.1] = None
    for name, (model, method) in CASES.items():
        model.set_params(random_state=0).fit(X[:60], y[:60])
        stored = {"model": pickle.dumps(model, 4), "method": method}
        stored |= {
            "X": X[60:].tolist(),
            "y": y[60:].tolist(),
            "before": getattr(model, method)(X[60:]).tolist(),
        }
        stored["after"] = getattr(model.partial_fit(X[60:], y[60:]), method)(X[60:]).tolist()
        path = Path(__file__).with_name(f"{name}_v{FORMAT_VERSION}.pickle")
        path.write_bytes(pickle.dumps(stored, 4))


if __name__ == "__main__":
    main()

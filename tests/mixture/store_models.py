"""Write the stored models that the tests load. Run it only when the storage format changes.

    python tests/mixture/store_models.py

Use the oldest dependencies that the package declares: NumPy 1 cannot read NumPy 2's pickles.
"""

import pickle
from pathlib import Path

import numpy as np

from sklearn_rational import RationalImputer, RationalMixture

FOLDER = Path(__file__).parent / "stored"


def main():
    rng, group = np.random.default_rng(0), np.arange(80) % 2
    X = np.empty((80, 3), object)
    X[:, 0] = np.array(["a", "b"])[group]
    X[:, 1] = np.exp(rng.normal(3.0 * group))
    X[:, 2] = group * rng.normal(50, 5, 80)
    X[rng.random(X.shape) < 0.1] = None
    FOLDER.mkdir(exist_ok=True)
    for kind, method in ((RationalMixture, "score_samples"), (RationalImputer, "transform")):
        model = kind(n_particles=2, random_state=0).fit(X[:60])
        stored = {"model": pickle.dumps(model, 4), "rows": X[60:].tolist(), "method": method}
        stored["expected"] = getattr(model.partial_fit(X[60:]), method)(X[60:]).tolist()
        (FOLDER / f"{kind.__name__}.pickle").write_bytes(pickle.dumps(stored, 4))


if __name__ == "__main__":
    main()

"""Time RationalCategorizer() on very wide tables, and on a stream of ever new classes.

OMP_NUM_THREADS=1 python benchmarks/categorizer_corners.py
"""

import tracemalloc

import numpy as np
import pandas as pd
from measuring import seconds
from scipy.sparse import csr_matrix
from sklearn.ensemble import RandomForestClassifier
from sklearn.metrics import log_loss

from sklearn_rational import RationalCategorizer

rng = np.random.default_rng(0)


def words(n_rows, n_words=25_000, length=37):
    """Documents of four topics, in which a tenth of the words are more or less frequent."""
    y = rng.integers(4, size=n_rows)
    tilts = rng.normal(size=(4, n_words)) * (rng.random(n_words) < 0.1)
    ends = (np.exp(tilts) / np.arange(1, n_words + 1) ** 0.8).cumsum(axis=1)
    drawn = np.array(
        [ends[topic].searchsorted(rng.random(length) * ends[topic, -1]) for topic in y]
    )
    places = np.arange(drawn.size) // length, drawn.ravel()
    return csr_matrix((np.ones(drawn.size), places), (n_rows, n_words)).sign(), y


def numbers(n_rows, n_columns=5000):
    X = rng.normal(size=(n_rows, n_columns))
    return X, X[:, :5].sum(axis=1) + rng.normal(size=n_rows) > 0


def against_forest(X, y):
    """Fit the first half and score the second."""
    half, ours, forest = len(y) // 2, RationalCategorizer(random_state=0), RandomForestClassifier()
    training = X[:half], y[:half]
    ratio = seconds(lambda: ours.fit(*training)) / seconds(lambda: forest.fit(*training))
    tracemalloc.start()
    ours.fit(*training)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return {
        "time over the forest's": ratio,
        "peak MB": peak / 1e6,
        "log loss": log_loss(y[half:], ours.predict_proba(X[half:])),
        "the forest's": log_loss(y[half:], forest.predict_proba(X[half:])),
    }


def arriving_classes():
    y = np.tile(np.arange(300), 2)
    X = rng.integers(5, size=(300, 12))[y]
    X, y = np.where(rng.random(X.shape) < 0.1, rng.integers(5, size=X.shape), X), y.astype(str)

    def row_by_row():
        model = RationalCategorizer(random_state=0)
        for i in range(200):
            model.partial_fit(X[i : i + 1], y[i : i + 1])

    return seconds(row_by_row) / seconds(lambda: RationalCategorizer(random_state=0).fit(X, y))


if __name__ == "__main__":
    cases = {"3,000 x 25,000 words": words(6000), "500 x 5,000 numbers": numbers(1000)}
    results = {name: against_forest(*table) for name, table in cases.items()}
    print(pd.DataFrame(results).T.round(2).to_string())
    print(f"200 one-row calls with new classes, over fit of 600 rows: {arriving_classes():.1f}")

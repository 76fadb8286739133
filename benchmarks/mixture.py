"""Score the default RationalMixture and RationalImputer beside scikit-learn's on real tables.

    OMP_NUM_THREADS=1 python benchmarks/mixture.py [clustering] [imputation]

The tables are scikit-learn's own and the CSV files in `tables` under SKLEARN_RATIONAL_DATA, cut to
3,000 rows. The other methods get one-hot columns and standardised numbers.
"""

import json
import sys
import time
import warnings

import numpy as np
import pandas as pd
from measuring import DATA
from sklearn import datasets
from sklearn.cluster import HDBSCAN, KMeans
from sklearn.impute import KNNImputer
from sklearn.metrics import adjusted_rand_score
from sklearn.mixture import BayesianGaussianMixture

from sklearn_rational import RationalImputer, RationalMixture

MOST_ROWS, HIDDEN = 3000, 0.15
# Tables whose classes are natural kinds, and not a rule or an outcome.
KINDS = (
    "iris",
    "wine",
    "breast_cancer",
    "digits",
    "penguins",
    "zoo",
    "house-votes-84",
    "soybean-large",
    "dermatology",
    "mushroom",
    "splice",
    "promoters",
    "audiology",
)


def tables():
    for name in ("iris", "wine", "breast_cancer", "digits"):
        yield name, *getattr(datasets, f"load_{name}")(return_X_y=True, as_frame=True)
    if not (listing := DATA / "tables" / "numeric_columns.json").exists():
        print("Only scikit-learn's tables are used: set SKLEARN_RATIONAL_DATA for the others.")
        return
    for name, numeric in json.loads(listing.read_text()).items():
        path = listing.with_name(f"{name}.csv")
        table = pd.read_csv(path, dtype=str, keep_default_na=False, na_values=[""])
        table = table.sample(frac=1, random_state=0)[:MOST_ROWS].reset_index(drop=True)
        yield (
            name,
            table.drop(columns="class").astype(dict.fromkeys(numeric, float)),
            table["class"],
        )


def as_numbers(X):
    """One block of columns a feature, with NaN where it is missing."""
    blocks = {
        name: ((cells - cells.mean()) / (cells.std() or 1)).to_frame()
        if cells.dtype.kind == "f"
        else pd.get_dummies(cells, dtype=float).mask(cells.isna())
        for name, cells in X.items()
    }
    return pd.concat(blocks, axis=1)


def clusterings(X, n_classes, seed):
    numbers = as_numbers(X)
    numbers = numbers.fillna(numbers.mean()).to_numpy()
    gaussians = BayesianGaussianMixture(n_components=20, covariance_type="diag", random_state=seed)
    return {
        "ours": RationalMixture(random_state=seed).fit_predict(X),
        "BayesianGaussianMixture": gaussians.fit_predict(numbers),
        "HDBSCAN": HDBSCAN().fit_predict(numbers),
        "ours, told the count": RationalMixture(
            n_clusters=n_classes, random_state=seed
        ).fit_predict(X),
        "KMeans, told the count": KMeans(n_classes, n_init=10, random_state=seed).fit_predict(
            numbers
        ),
    }


def clustering():
    """The adjusted Rand index with the classes, as a mean over three seeds."""
    rows = {}
    for name, X, y in tables():
        for seed in range(3 if name in KINDS else 0):
            found = clusterings(X, y.nunique(), seed)
            rows[name, seed] = {method: adjusted_rand_score(y, found[method]) for method in found}
            rows[name, seed] |= {"our clusters": found["ours"].max() + 1, "classes": y.nunique()}
    scores = pd.DataFrame(rows).T.groupby(level=0).mean()
    print(scores.round(2).to_string(), scores.mean().round(3).to_string(), sep="\n")


def by_neighbours(X):
    blocks, filled = as_numbers(X), {}
    blocks[:] = KNNImputer(keep_empty_features=True).fit_transform(blocks.to_numpy())
    for name, cells in X.items():
        if cells.dtype.kind == "f":
            filled[name] = blocks[name, name] * cells.std() + cells.mean()
        else:
            filled[name] = blocks[name].idxmax(axis=1)
    return pd.DataFrame(filled)


def by_column(X):
    return X.fillna(
        {name: c.mean() if c.dtype.kind == "f" else c.mode()[0] for name, c in X.items()}
    )


def imputation():
    """With 15% of cells hidden: the share of text right, and the RMSE in standard deviations."""
    methods = {
        "ours": RationalImputer(random_state=0).fit_transform,
        "KNNImputer": by_neighbours,
        "mode or mean": by_column,
    }
    methods["ours"](pd.DataFrame({"x": [0.5, 1.5, np.nan]}))  # compile outside the clock
    rows = {}
    for name, X, _ in tables():
        hidden = X.notna() & (np.random.default_rng(0).random(X.shape) < HIDDEN)
        numbers, texts = X.select_dtypes("number"), X.select_dtypes(exclude="number")
        for method, fill in methods.items():
            start = time.process_time()
            filled = fill(X.mask(hidden))
            spent = time.process_time() - start
            errors = ((filled[numbers.columns] - numbers) / numbers.std())[hidden]
            right = (filled[texts.columns] == texts).to_numpy()[
                hidden[texts.columns].to_numpy(bool)
            ]
            rmse = np.sqrt((errors**2).mean()).mean()
            rows[name, method] = {"right": pd.Series(right).mean(), "RMSE": rmse, "seconds": spent}
    scores = pd.DataFrame(rows).T.unstack()
    print(scores.drop(columns="seconds").round(3).to_string())
    print(scores.mean().unstack().round(3).to_string())
    categorical = scores["right"][scores["RMSE", "ours"].isna()]
    print(
        f"On the {len(categorical)} tables without numbers:", categorical.mean().round(3).to_dict()
    )


if __name__ == "__main__":
    warnings.filterwarnings("ignore", module="sklearn\\.")
    for part in sys.argv[1:] or ["clustering", "imputation"]:
        print(f"\n{globals()[part].__doc__}")
        globals()[part]()

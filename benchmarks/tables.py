"""Compare RationalCategorizer() with standard classifiers on a folder of CSV files.

Each file is one table with a header row. Scores are from five stratified folds, after dropping
rows without a label and classes of fewer than five rows. Probabilities are floored at 1e-4, so
that one confident miss does not decide a mean. Set OMP_NUM_THREADS=1 for fair times.
"""

import argparse
import sys
import time
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.compose import make_column_transformer
from sklearn.dummy import DummyClassifier
from sklearn.ensemble import HistGradientBoostingClassifier, RandomForestClassifier
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import StratifiedKFold, cross_val_predict
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

from sklearn_rational import RationalCategorizer

OURS_AND_BASELINES = ["rational", "streamed", "forest", "class shares"]


class Streamed(RationalCategorizer):
    """One pass of partial_fit over shuffled batches of 100 rows."""

    def fit(self, X, y):
        order = np.random.default_rng(0).permutation(len(y))
        for start in range(0, len(y), 100):
            batch = order[start : start + 100]
            self.partial_fit(X.iloc[batch], y[batch])
        return self


def models(numeric, discrete):
    def encoded(classifier):
        columns = make_column_transformer(
            (OneHotEncoder(handle_unknown="ignore", sparse_output=False), discrete),
            (make_pipeline(SimpleImputer(strategy="median"), StandardScaler()), numeric),
        )
        return make_pipeline(columns, classifier)

    return {
        "rational": RationalCategorizer(random_state=0),
        "streamed": Streamed(random_state=0),
        "logistic": encoded(LogisticRegression(max_iter=1000)),
        "forest": encoded(RandomForestClassifier(random_state=0)),
        "boosting": encoded(HistGradientBoostingClassifier(random_state=0)),
        "class shares": DummyClassifier(),
    }


def compare(X, y, n_folds=5, names=None):
    # Every model gets the same column types, and this first fit compiles outside the clock.
    types = np.array(RationalCategorizer(one_hot=False).fit(X, y).feature_types_)
    numeric, discrete = list(X.columns[types == "numeric"]), list(X.columns[types == "discrete"])
    print(f"  {len(y)} rows, {y.max() + 1} classes, {len(discrete)} discrete; numeric: {numeric}")
    folds = StratifiedKFold(n_folds, shuffle=True, random_state=0)
    for name, model in models(numeric, discrete).items():
        if names and name not in names:
            continue
        start = time.process_time()
        p = cross_val_predict(model, X, y, cv=folds, method="predict_proba")
        yield {
            "model": name,
            "cpu_s": time.process_time() - start,
            "log_loss": -np.log(np.maximum(p[np.arange(len(y)), y], 1e-4)).mean(),
            "accuracy": (p.argmax(axis=1) == y).mean(),
        }


def stored_scores(path, tables):
    """Scores of other classifiers on the same folds, with the columns that ``compare`` gives."""
    scores = pd.read_csv(path)
    return scores[scores["table"].isin(tables)].drop(columns="cpu_s", errors="ignore")


def read(path, target, **options):
    table = pd.read_csv(path, skipinitialspace=True, **options).rename(columns=str.strip)
    if target not in table:
        raise ValueError(f"no column {target!r} among {list(table)[:5]}; see --target and --sep")
    table = table[table.groupby(target)[target].transform("size") >= 5]
    if table[target].nunique() < 2:
        raise ValueError(f"{target!r} has fewer than two classes of five rows")
    return table.drop(columns=target), pd.factorize(table[target], sort=True)[0]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--target", default="class", help="the label's column (default: class)")
    parser.add_argument("--na-values", nargs="+", help="more marks of a missing cell, such as ?")
    parser.add_argument("--peers", type=Path, help="stored scores that stand in for the peers'")
    parser.add_argument("--sep", default=",")
    parser.add_argument("--decimal", default=".")
    parser.add_argument("--encoding", default="utf-8")
    options = vars(parser.parse_args())
    folder, peers, scores = options.pop("folder"), options.pop("peers"), []
    for path in sorted(folder.glob("*.csv")):
        print(path.stem)
        try:
            found = compare(*read(path, **options), names=OURS_AND_BASELINES if peers else None)
            scores += [{"table": path.stem, **score} for score in found]
        except ValueError as error:
            print(f"  {path.name} is skipped: {str(error).strip()}", file=sys.stderr)
    if not scores:
        parser.error(f"no usable CSV file in {folder}")
    scores = pd.DataFrame(scores)
    total = scores.groupby("model")["cpu_s"].sum()
    if peers:
        stored = stored_scores(peers, scores["table"])
        scores = pd.concat([scores, stored[stored["model"] != "Forest"]])
    scores = scores.pivot(index="table", columns="model")
    for metric in ("log_loss", "accuracy"):
        scores.loc["mean", metric] = scores[metric].mean().to_numpy()
        print(f"\n{metric}\n{scores[metric].round(3).to_string()}")
    print("\nCPU time over the forest's:", (total / total["forest"]).round(2).to_dict())


if __name__ == "__main__":
    main()

"""InfiniteFactorialHMM on measured recordings, beside an ordinary HMM and a trivial answer.

    python benchmarks/series_measured.py [mains] [ions] [faults] [spikes] [lab]

The estimator sees the whole recording and is never told the number of chains. The ordinary HMM is
hmmlearn's. Each job reads series/NAME.npz in the folder that SKLEARN_RATIONAL_DATA names.
"""

import logging
import sys
import time
from itertools import product

import numpy as np
import pandas as pd
from hmmlearn import hmm
from measuring import DATA
from scipy.spatial.distance import cdist
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.multioutput import MultiOutputClassifier
from sklearn.preprocessing import StandardScaler

from sklearn_rational import InfiniteFactorialHMM
from sklearn_rational.datasets import make_on_off_sources


def recordings(job):
    with np.load(DATA / "series" / f"{job}.npz") as file:
        for name in dict.fromkeys(key.split("/")[0] for key in file):
            yield name, 1.0 * file[f"{name}/X"], file[f"{name}/truth"]


def chains(**parameters):
    return InfiniteFactorialHMM(causal=False, random_state=0, **parameters)


def ordinary(n_states, kind=hmm.GaussianHMM, init_params="mc"):
    """It starts from states that each last about ten steps."""
    model = kind(n_states, n_iter=30, tol=0.1, init_params=init_params, random_state=0)
    model.startprob_ = np.ones(n_states) / n_states
    model.transmat_ = (9 * np.eye(n_states) + model.startprob_) / 10
    return model


def fit_both(name, ours, X, peer, peer_X):
    """Fit the two models, and begin their row of the table."""
    clock = [time.process_time()]
    for model, series in ((ours, X), (peer, peer_X)):
        model.fit(series)
        clock.append(time.process_time())
    seconds, peer_seconds = np.diff(clock)
    return {"case": name, "chains": ours.n_chains_, "s": seconds, "HMM's s": peer_seconds}


def one_hot(peer, X):
    return peer.predict(X)[:, None] == np.arange(peer.n_components)


def mains():
    """F1 in week two of the column that matched each appliance best in week one."""

    def score(decode, weeks, truths):
        before, after = (
            np.nan_to_num(1 - cdist(truth.T > 0, decode(week).T > 0, "dice"))
            for week, truth in zip(weeks, truths, strict=True)
        )
        return np.take_along_axis(after, before.argmax(axis=1, keepdims=True), axis=1).mean()

    for name, X, truth in recordings("mains"):
        data, ours, peer = (np.split(X, 2), np.split(truth, 2)), chains(positive=True), ordinary(8)
        week, levels = data[0][0], np.geomspace(100, 4000, 12)
        yield fit_both(name, ours, week, peer, week) | {
            "ours": score(ours.transform, *data),
            "HMM": score(lambda week, peer=peer: one_hot(peer, week), *data),
            "trivial": score(lambda week, levels=levels: week > levels, *data),
        }


def ions():
    """The share of steps with the right number of open channels, but for a constant.

    The HMM starts from the true levels, and the trivial answer rounds to the nearest of them.
    """

    def score(found, truth):
        return np.unique(found - truth, return_counts=True)[1].max() / len(truth)

    for name, X, truth in recordings("ions"):
        levels = LinearRegression().fit(truth[:, None], X).predict(np.unique(truth)[:, None])
        ours, peer = chains(), ordinary(len(levels), init_params="")
        peer.means_, peer.covars_ = (
            levels,
            np.full_like(levels, (np.diff(levels.T).mean() / 3) ** 2),
        )
        yield fit_both(name, ours, X, peer, X) | {
            "ours": score(np.sign(ours.contributions(X)).sum(axis=(1, 2)), truth),
            "HMM": score(peer.predict(X), truth),
            "trivial": score(cdist(X, levels).argmin(axis=1), truth),
        }


def faults():
    """The best correlation of any column with the fault; trivially, of a sensor's high half."""

    def score(found, truth):
        return np.nan_to_num(np.abs(1 - cdist(1.0 * found.T, [1.0 * truth], "correlation"))).max()

    for name, X, truth in recordings("faults"):
        ours, peer, standard = chains(), ordinary(2), StandardScaler().fit_transform(X)
        yield fit_both(name, ours, X, peer, standard) | {
            "ours": score(ours.transform(X), truth),
            "HMM": score(one_hot(peer, standard), truth),
            "trivial": score(standard > 0, truth),
        }


def spikes():
    """R² of the animal's position in the second half; trivially, from the counts themselves."""
    for (name, X, position), seed in product(recordings("spikes"), range(10)):
        (train, test), (known, unknown) = (
            np.array_split(X.astype(int), 2),
            np.array_split(position, 2),
        )
        ours, peer = chains(output="proba"), ordinary(10, hmm.PoissonHMM, "l")
        ours.random_state = peer.random_state = seed  # both vary much with it
        row = fit_both(f"{name}, seed {seed}", ours, train, peer, train)
        peer.lambdas_ += 1e-3  # a cell that was silent may fire later
        peer.startprob_[:] = 0.1
        decoders = {"ours": ours.transform, "HMM": peer.predict_proba, "trivial": np.asarray}
        yield row | {
            key: LinearRegression().fit(decode(train), known).score(decode(test), unknown)
            for key, decode in decoders.items()
        }


def lab():
    """The accuracy, on a later recording, of a classifier of three appliances from the columns."""
    data = np.load(DATA / "series" / "lab_appliances.npz")
    train, test, ours, peer = data["train_X"], data["test_X"], chains(), ordinary(8)
    scale = StandardScaler().fit(train).transform
    row = fit_both("lab", ours, train, peer, scale(train))
    peer.startprob_[:] = 1 / 8
    decoders = {"ours": ours.transform, "HMM": lambda X: one_hot(peer, scale(X)), "trivial": scale}
    for key, decode in decoders.items():
        classifier = MultiOutputClassifier(LogisticRegression()).fit(
            decode(train), data["train_on"]
        )
        row[key] = np.mean(classifier.predict(decode(test)) == data["test_on"])
    yield row


if __name__ == "__main__":
    if not DATA.is_dir():
        sys.exit("No data folder; set SKLEARN_RATIONAL_DATA.")
    logging.getLogger("hmmlearn").setLevel(logging.ERROR)
    chains().fit_transform(make_on_off_sources()[0])  # compiles
    for job in (mains, ions, faults, spikes, lab):
        if job.__name__ in sys.argv[1:] or not sys.argv[1:]:
            table = pd.DataFrame(job()).set_index("case").astype(float)
            table.loc["mean"] = table.mean()
            print(job.__name__, table.round(3).to_string(), sep="\n", end="\n\n", flush=True)

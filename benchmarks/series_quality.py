"""How well InfiniteFactorialHMM finds known sources.

    python benchmarks/series_quality.py [planted] [troubles] [power] [speech]

The estimator sees the whole series and is never told the number of sources.
Its peer on planted series, FastICA followed by a two-state HMM for each component, is told it, and
needs hmmlearn. The last two read series/redd_day1.npz and series/speech.npz in the folder that
SKLEARN_RATIONAL_DATA names.
"""

import logging
import sys
import time
import warnings

import numpy as np
import pandas as pd
from measuring import DATA
from scipy.ndimage import uniform_filter1d
from scipy.optimize import linear_sum_assignment
from scipy.signal import lfilter
from scipy.spatial.distance import cdist
from sklearn.decomposition import FastICA

from sklearn_rational import InfiniteFactorialHMM
from sklearn_rational.datasets import make_on_off_sources

RAMPS = {"one chain switches over 10 steps": 1, "all switch over 10 steps": 4}
SEEDS = range(5)
SHAPES = [  # steps, channels, chains, noise
    (2000, 10, 5, 0.5),
    (5000, 10, 8, 0.5),
    (3000, 10, 8, 1.0),
    (3000, 4, 6, 0.3),
    (4000, 20, 16, 1.0),
    (4000, 6, 12, 0.4),
]


def match(cost):
    return cost[linear_sum_assignment(cost)].sum()


def mean_correlation(truth, found):
    """Of matched chains, up to complement; a missed or surplus chain counts as zero."""
    similarity = np.nan_to_num(np.abs(1 - cdist(truth.T, found.T, "correlation")))
    return -match(-similarity) / max(similarity.shape)


def absolute_error(truth, found):
    """Of matched columns; an unmatched column is compared with zero."""
    n = max(truth.shape[1], found.shape[1])
    rows = [np.vstack([a.T, np.zeros((n - a.shape[1], len(a)))]) for a in (truth, found)]
    return match(cdist(*rows, "cityblock"))


def fastica_hmm(X, n_chains):
    from hmmlearn.hmm import GaussianHMM

    logging.getLogger("hmmlearn").setLevel(logging.ERROR)
    sticky = {"startprob_": np.array([0.5, 0.5]), "transmat_": 0.05 + 0.9 * np.eye(2)}
    with warnings.catch_warnings(action="ignore"):
        components = FastICA(
            min(n_chains, X.shape[1]), max_iter=1000, random_state=0
        ).fit_transform(X)
    paths = []
    for component in np.hsplit(components, components.shape[1]):
        hmm = GaussianHMM(2, n_iter=30, init_params="mc", random_state=0)
        vars(hmm).update(sticky)
        paths.append(hmm.fit(component).predict(component))
    return np.transpose(paths)


def planted():
    InfiniteFactorialHMM(causal=False).fit_transform(
        make_on_off_sources(600, 12, 10)[0]
    )  # compiles
    for *size, noise in SHAPES:
        for seed in SEEDS:
            X, truth = make_on_off_sources(*size, noise=noise, random_state=seed)
            start = time.process_time()
            model = InfiniteFactorialHMM(causal=False, random_state=0)
            ours = model.fit_transform(X)
            middle = time.process_time()
            peer = fastica_hmm(X, truth.shape[1])
            yield {
                "case": "{} steps, {} channels, {} chains, noise {}".format(*size, noise),
                "agreement": mean_correlation(truth, ours),
                "right count": ours.shape == truth.shape,
                "peer's agreement": mean_correlation(truth, peer),
                "time / peer's": (middle - start) / (time.process_time() - middle),
                "causal agreement": mean_correlation(truth, model.filter(X)[0]),
            }


def troubles():
    """Four chains in six channels, under white noise of 0.3 and one trouble of measured series."""
    for seed in SEEDS:
        X, truth = make_on_off_sources(3000, 6, 4, noise=0.3, random_state=seed)
        rng, steps = np.random.default_rng(100 + seed), np.arange(3000)[:, None]
        white, chance = rng.normal(size=X.shape), rng.random(X.shape)
        slow = lfilter([np.sqrt(1 - 0.9**2)], [1, -0.9], white, axis=0)
        cases = {
            "nothing": X,
            "drift": X + np.cumsum(white, axis=0) / 25,
            "a season": X + 1.5 * np.cos(steps / 60 + 6 * chance[0]),
            "shared noise": X + white[:, :1],
            "lingering noise": X + 0.2 * slow,
            "shared and lingering noise": X + 0.5 * slow[:, :1],
            "skewed noise": X + rng.exponential(0.5, X.shape),
            "glitches": X + (chance < 0.003) * rng.uniform(10, 80, X.shape),
            "lost readings coded -999": np.where(chance < 0.02, -999, X),
            "half the channels held for 6 steps": np.hstack([X[:, :3], X[::6, 3:].repeat(6, 0)]),
            "a rolling mean of 5 steps": pd.DataFrame(X).rolling(5).mean(),
            "counts": rng.poisson(0.3 + truth @ rng.gamma(0.5, 4, (4, 10))),
        }
        rare = make_on_off_sources(3000, 6, 4, on_rate=0.005, stay_rate=0.99, random_state=seed)[1]
        for case, n_slow in RAMPS.items():
            levels = rare * 1.0
            levels[:, :n_slow] = uniform_filter1d(levels[:, :n_slow], 10, axis=0)
            cases[case] = rng.normal(levels @ rng.normal(size=(4, 6)), 0.3)
        for case, series in cases.items():
            states = rare if case in RAMPS else truth
            start = time.process_time()
            ours = InfiniteFactorialHMM(causal=False, random_state=0).fit_transform(series)
            seconds = time.process_time() - start
            peer = fastica_hmm(pd.DataFrame(series).bfill().to_numpy(float), 4)
            yield {
                "case": case,
                "agreement": mean_correlation(states, ours),
                "right count": ours.shape == states.shape,
                "peer's agreement": mean_correlation(states, peer),
                "seconds": seconds,
            }


def power():
    """The accuracy of Valera and others (2015); the background may stand for a device too."""
    houses = np.load(DATA / "series" / "redd_day1.npz")
    for house in range(1, 6):
        devices = houses[f"house{house}"].astype(float)
        total = devices.sum(axis=1, keepdims=True)
        model = InfiniteFactorialHMM(positive=True, random_state=0).fit(total)
        parts = np.hstack([model.contributions(total)[..., 0], model.background(total)])
        yield {
            "case": f"house {house}",
            "accuracy": 1 - absolute_error(devices, parts) / (2 * total.sum()),
            "all to one device": 1 - absolute_error(devices, total) / (2 * total.sum()),
            "chains": model.n_chains_,
        }


def speech():
    """Five recorded speakers, mixed, thinned and with noise; the share of wrong speaker-steps."""
    recordings = dict(np.load(DATA / "series" / "speech.npz"))
    for n_microphones, stride in ((10, 180), (10, 980), (3, 180)):
        for seed in SEEDS:
            rng = np.random.default_rng(seed)
            chosen, first = rng.choice(6, 5, replace=False), rng.integers(stride)
            voices, talking = (recordings[key][:, chosen] * 1.0 for key in ("sources", "active"))
            voices /= np.sqrt((voices**2).sum(axis=0) / talking.sum(axis=0))
            mix = voices @ rng.random((5, n_microphones))
            X, truth = mix[first::stride] / mix.std(axis=0), talking[first::stride]
            X = rng.normal(X, 0.3)
            model = InfiniteFactorialHMM("ica", causal=False, random_state=0)
            found = model.fit_transform(X)
            yield {
                "case": f"{n_microphones} microphones, 1 sample in {stride}",
                "error": absolute_error(truth, found) / truth.size,
                "causal error": absolute_error(truth, model.filter(X)[0]) / truth.size,
                "error of all off": truth.mean(),
                "chains": model.n_chains_,
            }


if __name__ == "__main__":
    parts = {part.__name__: part for part in (planted, troubles, power, speech)}
    for name in sys.argv[1:] or parts:
        if name in ("power", "speech") and not DATA.is_dir():
            print(f"Skipping {name}: no data folder; set SKLEARN_RATIONAL_DATA.")
            continue
        table = pd.DataFrame(parts[name]()).groupby("case", sort=False).mean()
        table.loc["mean"] = table.mean()
        print(table.round(3).to_string(), end="\n\n")

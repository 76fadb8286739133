"""Measured data, which is not part of the repository."""

import numpy as np
from sklearn.linear_model import LogisticRegression
from sklearn.multioutput import MultiOutputClassifier
from sklearn.pipeline import make_pipeline

from sklearn_rational import InfiniteFactorialHMM


def test_a_pipeline_says_which_appliances_are_on(data_folder):
    lab = np.load(data_folder / "series" / "lab_appliances.npz")
    pipeline = make_pipeline(
        InfiniteFactorialHMM(causal=False, random_state=0),
        MultiOutputClassifier(LogisticRegression()),
    ).fit(lab["train_X"], lab["train_on"])
    assert (pipeline.predict(lab["test_X"]) == lab["test_on"]).mean(axis=0).min() > 0.98


def test_the_refrigerator_is_one_chain(data_folder):
    devices = np.load(data_folder / "series" / "redd_day1.npz")["house2"]
    model = InfiniteFactorialHMM(positive=True, random_state=0)
    chains = model.fit_transform(devices.sum(axis=1, keepdims=True))
    assert model.n_chains_ <= 6
    assert np.corrcoef(devices[:, 1], chains.T)[0, 1:].max() > 0.85

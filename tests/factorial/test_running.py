"""Parallel runs, interruption, limits and storage."""

import copy
import pickle
import pickletools
import threading
from concurrent.futures import CancelledError, ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning

from sklearn_rational import InfiniteFactorialHMM
from sklearn_rational.factorial.inference import sampling
from sklearn_rational.factorial.search import loop
from sklearn_rational.factorial.tasks import Tasks

STORED = Path(__file__).with_name("stored_model_v1.pkl")


def assert_same_fit(one, other):
    assert_array_equal(one.components_, other.components_)
    np.testing.assert_equal(one.traces_, other.traces_)


def test_n_jobs_changes_nothing(planted, fitted):
    assert_same_fit(clone(fitted).set_params(n_jobs=2).fit(planted[0]), fitted)


def test_runs_on_a_dask_cluster(planted, fitted, on_dask):
    assert_same_fit(on_dask(lambda: clone(fitted).set_params(n_jobs=2).fit(planted[0])), fitted)


def test_threads_share_a_model(planted, fitted):
    windows = [planted[0][start:] for start in range(0, 400, 25)]
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(fitted.transform, windows))
    for window, result in zip(windows, results, strict=True):
        assert_array_equal(result, fitted.transform(window))


@pytest.mark.parametrize("verbose", [0, 1])
def test_verbose_shows_progress(planted, verbose, capsys):
    InfiniteFactorialHMM(verbose=verbose).fit(planted[0])
    shown = capsys.readouterr().err
    assert ("Searching" in shown, "Sampling" in shown) == (verbose, verbose)


def test_an_interrupted_fit_keeps_the_earlier_one(planted, fitted, monkeypatch):
    def interrupt(*_, **__):
        raise KeyboardInterrupt

    monkeypatch.setattr(sampling, "sweep", interrupt)
    model = copy.copy(fitted)
    with pytest.raises(KeyboardInterrupt):
        model.fit(planted[0][:, :2] * 9)
    assert_array_equal(model.transform(planted[0]), fitted.transform(planted[0]))


def test_threads_stop_once_the_caller_has_left():
    both_begun, caller_left, stopped = threading.Barrier(2), threading.Event(), threading.Event()

    def task(rng, tick):
        if both_begun.wait(30):
            raise InterruptedError
        caller_left.wait(30)
        try:
            tick()
        except CancelledError:
            stopped.set()

    with pytest.raises(InterruptedError):
        Tasks(0, 2, n_jobs=2, verbose=0).run("", task)
    caller_left.set()
    assert stopped.wait(30)


def test_a_cap_that_binds_warns(planted, monkeypatch):
    monkeypatch.setattr(loop, "MAX_ROUNDS", 0)
    with pytest.warns(ConvergenceWarning, match="cap on rounds"):
        InfiniteFactorialHMM(noise="gaussian").fit(planted[0])


@pytest.mark.parametrize("name", ["alpha", "n_init", "n_sweeps", "n_chains"])
def test_work_beyond_memory_is_refused(planted, name):
    with pytest.raises(ValueError, match=f"{name}.*GiB"):
        InfiniteFactorialHMM(**{name: 10**13}).fit(planted[0])


def test_a_sample_beyond_memory_is_refused(fitted):
    with pytest.raises(ValueError, match=r"n_steps.*GiB"):
        fitted.sample(10**13)


def test_a_pickle_is_plain_data(planted, fitted, party, fitted_ica):
    for model, X in ((fitted, planted[0]), (fitted_ica, party[0])):
        stored = pickle.dumps(model)
        names = {arg for _, arg, _ in pickletools.genops(stored) if str(arg).startswith("sklearn_")}
        assert names == {InfiniteFactorialHMM.__module__}
        assert_array_equal(pickle.loads(stored).transform(X), model.transform(X))


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.InconsistentVersionWarning")
def test_a_stored_model_still_loads():
    model = pickle.loads(STORED.read_bytes())
    X = np.repeat([[50.0], [200], [2200], [2050]], 3, axis=0)
    assert_array_equal(model.transform(X)[::3], [[0, 0], [0, 1], [1, 1], [1, 0]])
    assert_allclose(model.components_, [[2000], [150]], atol=2)


def test_a_newer_format_is_refused(fitted):
    with pytest.raises(ValueError, match="format version 99"):
        InfiniteFactorialHMM().__setstate__(fitted.__getstate__() | {"_format_version": 99})


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.InconsistentVersionWarning")
@pytest.mark.parametrize("kind", ["shared noise", "load noise", "ica"])
def test_each_kind_of_model_in_format_1_decodes_as_it_did(kind):
    stored = pickle.loads(STORED.with_name("stored_kinds_v1.pkl").read_bytes())
    model, X, chains, score = stored[kind]
    assert model.causal == (kind == "load noise")
    assert np.mean(model.transform(X) == chains) > 0.99
    assert model.score(X) == pytest.approx(score, rel=0.05)
    assert_allclose(model.background(X), np.tile(model.baseline_, (len(X), 1)), atol=1e-9)
    weights = model.sample_posterior(X, 2)["weights"][0, 0, : model.n_chains_]
    assert_allclose(weights, model.components_, atol=0.2 * np.abs(model.components_).max())
    assert pickle.loads(pickle.dumps(model)).score(X) == model.score(X)
    assert stored["unfitted"].get_params().keys() == model.get_params().keys()

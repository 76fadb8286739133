"""Interrupts, threads, workers, storage and limits."""

import pickle
import pickletools
from concurrent.futures import CancelledError, ThreadPoolExecutor

import joblib
import numpy as np
import pytest
from numpy.testing import assert_array_equal
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV

from sklearn_rational._progress import Progress
from tests.categorization.tables import METHODS, auto, coded, mixed, published


@pytest.fixture(params=[*METHODS, "auto"])
def model(request):
    return auto() if request.param == "auto" else published(request.param)


def test_a_stored_model_continues_as_if_never_stored(model):
    X, y = mixed(400)
    model.fit(X[:200], y[:200])
    stored = pickle.loads(pickle.dumps(model))
    for part in (slice(200, 210), slice(210, 400)):
        found = [m.partial_fit(X[part], y[part]).predict_proba(X) for m in (model, stored)]
        assert_array_equal(*found)


def test_a_stored_model_recognises_its_listed_categories():
    X, y = coded()
    values = np.arange(3)
    stored = pickle.loads(pickle.dumps(published(categories=[values, [0, 1, 2]] * 3).fit(X, y)))
    assert stored.partial_fit(X, y).n_samples_seen_ == 400


def test_a_pickle_names_no_private_class(model):
    strings = {arg for _, arg, _ in pickletools.genops(pickle.dumps(model.fit(*mixed())))}
    modules = {s for s in strings if isinstance(s, str) and s.startswith(("sklearn", "pandas"))}
    assert modules == {type(model).__module__}


def test_an_interrupted_call_changes_nothing(model, monkeypatch):
    X, y = mixed(400)
    stored = pickle.dumps(model.partial_fit(X[:200], y[:200]))
    calls = []
    monkeypatch.setattr(Progress, "advance", lambda *_: calls.append(1))
    pickle.loads(stored).partial_fit(X[200:], y[200:])
    for fatal in {0, len(calls) // 2, len(calls) - 1}:
        countdown = iter(range(fatal, -1, -1))

        def advance(*_, countdown=countdown):
            if not next(countdown):
                raise KeyboardInterrupt

        monkeypatch.setattr(Progress, "advance", advance)
        with pytest.raises(KeyboardInterrupt):
            model.partial_fit(X[200:], y[200:])
        assert pickle.dumps(model) == stored


def test_workers_stop_once_their_caller_has_left():
    with Progress() as progress:
        progress.advance(1)
    with pytest.raises(CancelledError):
        progress.advance(1)


def test_threads_share_a_model(model):
    X, y = mixed()
    expected = clone(model).fit(X, y).predict_proba(X)
    model.fit(X, y)
    with ThreadPoolExecutor(4) as pool:
        for found in pool.map(model.predict_proba, [X] * 16):
            assert_array_equal(found, expected)


def test_n_jobs_does_not_change_the_result(model):
    X, y = coded()
    found = [model.set_params(n_jobs=n).fit(X, y).predict_proba(X) for n in (1, 2)]
    assert_array_equal(*found)


def test_a_dask_cluster_gives_the_same_results(on_dask):
    X, y = mixed(100)

    def fit():
        return auto(n_jobs=2).fit(X, y).predict_proba(X)

    def search():
        grid = GridSearchCV(published("gibbs"), {"coupling": [0.1, 0.5]}, cv=2, n_jobs=2)
        return grid.set_params(scoring="neg_log_loss").fit(X, y).cv_results_["mean_test_score"]

    assert_array_equal(on_dask(fit), auto().fit(X, y).predict_proba(X))
    with joblib.parallel_config(backend="sequential"):
        expected = search()
    assert_array_equal(on_dask(search), expected)


def test_verbose_shows_a_bar(model, capsys):
    model.fit(*coded())
    assert not capsys.readouterr().err
    model.set_params(verbose=1).fit(*coded())
    assert "100%" in capsys.readouterr().err


@pytest.mark.parametrize("inference", METHODS[1:])
@pytest.mark.parametrize("make", [published, auto])
def test_a_huge_particle_count_is_refused(make, inference):
    with pytest.raises(ValueError, match=r"n_particles=10,000,000,000 needs about .* GiB"):
        make(inference=inference, n_particles=10**10).fit(*coded())


def test_the_input_is_not_changed(model):
    X, y = coded()
    X = np.where(X == 2, np.nan, X)
    X.flags.writeable = y.flags.writeable = False
    assert model.fit(X, y).score(X, y) > 0.7

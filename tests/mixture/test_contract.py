"""scikit-learn's checks, storage, workers and refusals, for the mixture and the imputer."""

import pickle
import pickletools
import warnings
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.exceptions import NotFittedError
from sklearn.utils import estimator_checks

from sklearn_rational import RationalImputer, RationalMixture
from sklearn_rational._progress import Progress

KINDS = [RationalMixture, RationalImputer]


def state(model):
    return pickle.dumps(pickle.loads(pickle.dumps(model)))


@pytest.mark.parametrize("kind", KINDS)
def test_check_estimator(kind):
    estimator_checks.check_estimator(kind(), on_skip=None)
    estimator_checks.check_dataframe_column_names_consistency(kind.__name__, kind())


@pytest.mark.filterwarnings("ignore:X (has|does not have valid) feature names")
@pytest.mark.parametrize(
    "check",
    [
        "check_get_feature_names_out_error",
        "check_transformer_get_feature_names_out",
        "check_transformer_get_feature_names_out_pandas",
        "check_set_output_transform",
        "check_set_output_transform_pandas",
        "check_global_output_transform_pandas",
        "check_set_output_transform_polars",
    ],
)
def test_feature_names_and_set_output(check):
    getattr(estimator_checks, check)("RationalImputer", RationalImputer())


@pytest.mark.parametrize("name", ["sample", "describe_clusters", "labels_", "weights_", "beta_"])
def test_an_unfitted_mixture_says_so(name):
    with pytest.raises(NotFittedError):
        getattr(RationalMixture(), name)()


@pytest.mark.parametrize("priors", [(), (0.3, 0.5)])
def test_a_pickle_is_plain_and_continues_exactly(customers, priors):
    X = customers[0]
    model = RationalMixture(*priors, random_state=0).fit(X[:200])
    model.predict(X)
    stored = pickle.dumps(model)
    texts = {text for _, text, _ in pickletools.genops(stored) if isinstance(text, str)}
    assert [t for t in texts if t.startswith(("sklearn_", "pandas"))] == [type(model).__module__]
    copy = pickle.loads(stored)
    for batch in (X[200:300], X[300:]):
        np.testing.assert_array_equal(
            copy.partial_fit(batch).labels_, model.partial_fit(batch).labels_
        )
        np.testing.assert_array_equal(copy.score_samples(X), model.score_samples(X))


@pytest.mark.parametrize("n_advances", [0, 3, 8])
def test_an_interrupted_call_loses_nothing(customers, monkeypatch, n_advances):
    model = RationalMixture(random_state=0).fit(customers[0][:300])
    before, left = state(model), iter(range(n_advances))

    def advance(self, amount):
        if next(left, None) is None:
            raise KeyboardInterrupt

    monkeypatch.setattr(Progress, "advance", advance)
    with pytest.raises(KeyboardInterrupt):
        model.partial_fit(customers[0][300:400])
    assert state(model) == before


def test_a_refused_call_loses_nothing(customers):
    X = customers[0]
    model = RationalImputer(random_state=0).fit(X[:100])
    before = state(model)
    for call in (model.partial_fit, model.fit):
        with pytest.raises(ValueError, match="'height' contains infinity"):
            call(X.assign(region="new", height=np.inf))
        assert state(model) == before


def test_work_too_large_for_memory_is_refused(customers):
    X = customers[0][:50]
    with pytest.raises(ValueError, match=r"n_particles.*memory"):
        RationalMixture(n_particles=10**12).fit(X)
    with pytest.raises(ValueError, match=r"n_samples.*memory"):
        RationalMixture().fit(X).sample(10**13)
    with pytest.raises(ValueError, match=r"n_draws.*memory"):
        RationalImputer().fit(X).draw(X, 10**13)


def test_threads_give_the_same_results(customers, capsys):
    X = customers[0]
    alone = RationalMixture(random_state=0).fit(X)
    model = RationalMixture(n_jobs=2, random_state=0, verbose=1).fit(X)
    assert "100%" in capsys.readouterr().err
    with ThreadPoolExecutor(4) as pool:
        for result in pool.map(model.predict_proba, [X] * 8):
            np.testing.assert_array_equal(result, alone.predict_proba(X))


CELLS = [
    st.sampled_from(["a", "b", "c"]),
    st.booleans(),
    st.integers(-3, 40),
    st.floats(-1e30, 1e30),
    st.sampled_from([0.0, 0.0, 0.0, 1e-9, 2.5]),
    st.none(),
]


@pytest.mark.filterwarnings("ignore:Most of column")
@settings(max_examples=25)
@given(st.data())
def test_any_table_in_any_batches_gives_finite_results(data):
    columns = data.draw(st.lists(st.sampled_from(CELLS), min_size=1, max_size=4))
    row = st.tuples(*(cells | st.none() for cells in columns))
    batches = data.draw(st.lists(st.lists(row, min_size=1, max_size=30), min_size=1, max_size=3))
    container = data.draw(st.sampled_from([pd.DataFrame, lambda rows: np.array(rows, object)]))
    parameters = {
        "coupling": data.draw(st.sampled_from(["auto", 0.01, 0.9])),
        "beta": data.draw(st.sampled_from(["auto", 0.5])),
        "inference": data.draw(st.sampled_from(["auto", "local_map", "particle_filter"])),
        "half_life": data.draw(st.sampled_from([None, None, 5])),
        "n_particles": 2,
        "n_sweeps": 2,
    }
    mixture, imputer = (kind(**parameters, random_state=0) for kind in KINDS)
    for batch in batches:
        method = data.draw(st.sampled_from(["partial_fit", "partial_fit", "fit"]))
        getattr(mixture, method)(container(batch))
        getattr(imputer, method)(container(batch))
    X = container(batches[0])
    assert np.isfinite(mixture.score_samples(X)).all()
    np.testing.assert_allclose(mixture.predict_proba(X).sum(axis=1), 1)
    n_rows = mixture.describe_clusters()["n_rows"].sum()
    assert mixture.half_life or n_rows == mixture.n_samples_seen_
    assert np.isfinite(mixture.explain(X)["weight"]).all()
    modelled = np.array(mixture.feature_types_) != "empty"
    assert pd.notna(mixture.sample(5)[:, modelled]).all()
    cells = np.asarray(X, object)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Columns .* keep their gaps")
        for filled in (imputer.transform(X), *imputer.draw(X, 1)):
            result = np.asarray(filled, object)
            assert pd.notna(result[:, modelled]).all()
            assert (result[pd.notna(cells)] == cells[pd.notna(cells)]).all()

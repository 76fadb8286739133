"""The public methods and the scikit-learn contract."""

import copy

import numpy as np
import pandas as pd
import polars as pl
import pytest
import sklearn
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats
from sklearn.base import clone
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV, TimeSeriesSplit
from sklearn.pipeline import make_pipeline
from sklearn.utils import estimator_checks as checks

from sklearn_rational import InfiniteFactorialHMM
from tests.factorial.oracles import agreement


def variant(model, **parameters):
    return copy.copy(model).set_params(**parameters)


@checks.parametrize_with_checks([InfiniteFactorialHMM()])
def test_check_estimator(estimator, check):
    check(estimator)


@pytest.mark.filterwarnings("ignore:X (has|does not have valid) feature names")
@pytest.mark.parametrize(
    "check",
    [
        checks.check_dataframe_column_names_consistency,
        checks.check_get_feature_names_out_error,
        checks.check_transformer_get_feature_names_out,
        checks.check_transformer_get_feature_names_out_pandas,
        checks.check_set_output_transform,
        checks.check_set_output_transform_pandas,
        checks.check_global_output_transform_pandas,
        checks.check_set_output_transform_polars,
    ],
)
def test_feature_name_and_set_output_checks(check):
    check("InfiniteFactorialHMM", InfiniteFactorialHMM())


@pytest.mark.parametrize("output", ["binary", "proba"])
@pytest.mark.parametrize("causal", [False, True])
def test_transformer_contract_on_data_with_chains(planted, fitted, output, causal):
    X, states = planted
    model = clone(fitted).set_params(output=output, causal=causal)
    untouched, found = X.copy(), model.fit_transform(X)
    before = copy.deepcopy(vars(model))
    assert agreement(states, found) > 0.95
    assert np.isin(found, (0, 1)).all() == (output == "binary")
    assert_array_equal(model.transform(X), found)
    np.testing.assert_equal(vars(model), before)
    assert_array_equal(model.fit(X).transform(X), found)
    assert_array_equal(X, untouched)


def test_set_output_keeps_the_index(planted, fitted):
    frame = pd.DataFrame(planted[0], pd.date_range("2020", periods=800, freq="30s"), list("abcd"))
    model = clone(fitted).set_output(transform="pandas")
    found = model.fit_transform(frame)
    assert found.index.equals(frame.index)
    assert list(found) == [f"infinitefactorialhmm{m}" for m in range(3)]
    assert_array_equal(found, fitted.transform(planted[0]))
    found = model.set_output(transform="polars").fit_transform(pl.from_pandas(frame))
    assert_array_equal(found.to_numpy(), fitted.transform(planted[0]))


def test_chains_are_ordered_by_the_variance_they_add(planted, fitted):
    added = (fitted.contributions(planted[0]) / fitted._channels.scale).var(axis=0).sum(axis=1)
    assert (np.diff(added) < 0).all()


def test_contributions_add_up_to_the_reconstruction(planted, fitted):
    X = planted[0]
    rebuilt = fitted.inverse_transform(fitted.transform(X))
    assert_allclose(fitted.baseline_ + fitted.contributions(X).sum(axis=1), rebuilt)
    assert np.std(X - rebuilt) == pytest.approx(0.3, rel=0.05)


@pytest.fixture(params=["gaussian", "ica"])
def either(request):
    names = ("fitted", "planted") if request.param == "gaussian" else ("fitted_ica", "party")
    model, (X, _) = map(request.getfixturevalue, names)
    return model, X


@pytest.mark.parametrize("output", ["binary", "proba"])
def test_causal_output_never_sees_the_future_and_continues_across_batches(either, output):
    model, X = variant(either[0], causal=True, output=output), either[1]
    whole = model.transform(X)
    assert_array_equal(model.transform(X[:301]), whole[:301])
    state, pieces = None, []
    for batch in np.split(X, [1, 2, 150, 433]):
        piece, state = model.filter(batch, state)
        pieces.append(piece)
    assert_array_equal(np.vstack(pieces), whole)


def test_smoothed_output_does_see_the_future(planted, fitted):
    model, X = variant(fitted, output="proba"), planted[0].copy()
    X[300] = np.nan
    assert not np.allclose(model.transform(X[:301])[300], model.transform(X)[300], atol=0.005)


def test_lengths_separate_the_series(planted, fitted):
    X, model = planted[0], variant(fitted, output="proba")
    apart = np.vstack([model.transform(X[:300]), model.transform(X[300:])])
    assert_allclose(model.transform(X, lengths=[300, 500]), apart)
    total = 300 * model.score(X[:300]) + 500 * model.score(X[300:])
    assert 800 * model.score(X, lengths=[300, 500]) == pytest.approx(total)
    pieces = clone(model)
    found = pieces.fit_transform(X, lengths=[8] * 100)
    assert_array_equal(found, pieces.transform(X, lengths=[8] * 100))
    assert (pieces.on_rate_ > fitted.on_rate_).all()  # every piece starts from off


def test_metadata_routing_carries_lengths(planted, fitted):
    X, states = planted
    with sklearn.config_context(enable_metadata_routing=True):
        model = clone(fitted).set_fit_request(lengths=True).set_transform_request(lengths=True)
        pipeline = make_pipeline(model, LogisticRegression())
        pipeline.fit(X, states[:, 0], lengths=[8] * 100)
        assert np.mean(pipeline.predict(X, lengths=[8] * 100) == states[:, 0]) > 0.98
    assert (pipeline[0].on_rate_ > fitted.on_rate_).all()


def test_score_is_a_log_density_in_the_units_of_the_data():
    X = np.random.default_rng(0).normal(5, [100, 0.01], size=(500, 2))
    model = InfiniteFactorialHMM(noise="gaussian", random_state=0).fit(X)
    cells = stats.norm.logpdf(X, model.baseline_, np.sqrt(model.noise_variance_))
    assert model.score(X) == pytest.approx(cells.sum(axis=1).mean(), abs=1e-5)


def test_grid_search_prefers_the_right_model(planted):
    grid = {"positive": [True, False]}  # the planted weights have both signs
    search = GridSearchCV(
        InfiniteFactorialHMM(n_init=1, random_state=0), grid, cv=TimeSeriesSplit(2)
    )
    assert search.fit(planted[0] + 10).best_params_ == {"positive": False}


def test_sample_draws_from_the_fitted_model(either):
    model, X = either
    drawn, states = model.sample(20_000, random_state=0)
    share = model.on_rate_ / (1 - model.stay_rate_ + model.on_rate_)
    assert_allclose(states.mean(axis=0), share, atol=0.08)
    assert_allclose(drawn.std(axis=0), X.std(axis=0), rtol=0.25)
    assert agreement(states[:3000], model.transform(drawn[:3000])) > 0.9


def test_traces_and_the_number_of_chains(planted):
    model = InfiniteFactorialHMM(gamma=4, n_init=3, n_sweeps=20, random_state=0).fit(planted[0])
    assert {trace.shape for trace in model.traces_.values()} == {(3, 20)}
    assert (model.traces_["gamma"] == 4).all()
    assert len(np.unique(model.traces_["alpha"])) == 60
    assert model.n_chains_proba_.sum() == pytest.approx(1)
    assert model.n_chains_proba_.argmax() == model.n_chains_ == 3


def test_transform_is_causal_by_default_and_explanations_are_not(planted, fitted):
    X, model = planted[0], variant(fitted, causal=InfiniteFactorialHMM().causal, output="proba")
    assert_array_equal(model.transform(X), model.filter(X)[0])
    assert_array_equal(model.sources(X), variant(model, causal=False).transform(X))


@pytest.mark.parametrize("n_chains", [1, 4])
def test_a_given_number_of_chains(either, n_chains):
    model = clone(either[0]).set_params(n_chains=n_chains, n_init=1)
    assert model.fit_transform(either[1][:300]).shape == (300, n_chains)
    assert model.n_chains_proba_[n_chains] == 1


def test_counts_and_flags_are_rebuilt_and_drawn_as_such(planted):
    rng, on = np.random.default_rng(0), planted[1][:, 0]
    means = np.column_stack([0.1 + 0.7 * on, 5 * on, 0.5 + 4 * on])
    X = np.column_stack(
        [rng.random(800) < means[:, 0], rng.normal(means[:, 1]), rng.poisson(means[:, 2])]
    )
    model = InfiniteFactorialHMM(random_state=0).fit(X)
    assert list(model.channel_kinds_) == ["bernoulli", "gaussian", "poisson"]
    assert_allclose(model.inverse_transform(on[:, None]), means, rtol=0.15, atol=0.1)
    drawn, states = model.sample(5000)
    assert set(drawn[:, 0]) == {0, 1}
    assert (drawn[:, 2] % 1 == 0).all()
    assert_allclose(drawn.mean(axis=0), model.inverse_transform(states).mean(axis=0), rtol=0.1)

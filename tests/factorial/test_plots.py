"""The displays show what the model holds."""

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.exceptions import NotFittedError

from sklearn_rational import InfiniteFactorialHMM
from sklearn_rational.plot import ChainsDisplay, ChainWeightsDisplay, SamplerTraceDisplay


@pytest.fixture(autouse=True)
def _close_figures():
    yield
    plt.close("all")


def test_a_frame_with_dates_and_names_that_look_like_maths(planted, fitted):
    names = [r"$\oops$ a year", "b", "c" * 200, "d"]
    frame = pd.DataFrame(planted[0], pd.date_range("2020", periods=800, tz="UTC"), names)
    model = clone(fitted).set_output(transform="pandas").fit(frame)
    display = ChainsDisplay.from_estimator(model, frame, channels=[names[0], 2])
    measured, rebuilt = display.axes_[1].lines
    assert_array_equal(measured.get_ydata(), planted[0][:, 2])
    assert_allclose(rebuilt.get_ydata(), fitted.inverse_transform(display.chains)[:, 2])
    assert measured.get_xdata()[0] == np.datetime64("2020")
    assert len(display.axes_[-1].collections) == 3
    display.figure_.canvas.draw()
    weights = ChainWeightsDisplay.from_estimator(model)
    weights.figure_.canvas.draw()
    shown = [float(text.get_text()) for text in weights.ax_.texts]
    assert_allclose(shown, model.components_.ravel(), rtol=0.05)


def test_ica_is_rebuilt_from_its_sources(party, fitted_ica):
    display = ChainsDisplay.from_estimator(fitted_ica, party[0])
    assert np.std(display.signal - display.reconstruction) < 0.25


def test_traces_go_on_the_axes_given(fitted):
    _, axes = plt.subplots(5)
    SamplerTraceDisplay.from_estimator(fitted, ax=axes)
    assert_array_equal([line.get_ydata() for line in axes[2].lines], fitted.traces_["alpha"])


def test_no_chains():
    model = InfiniteFactorialHMM().fit(np.ones((9, 1)))
    chains = ChainsDisplay.from_estimator(model, np.ones((9, 1))).axes_[-1]
    for ax in (chains, ChainWeightsDisplay.from_estimator(model).ax_):
        assert ax.get_yticklabels()[0].get_text() == "no chains"


def test_refusals(planted, fitted):
    with pytest.raises(ValueError, match=r"channels.*watts"):
        ChainsDisplay.from_estimator(fitted, planted[0], channels=["watts"])
    with pytest.raises(ValueError, match="5 axes"):
        SamplerTraceDisplay.from_estimator(fitted, ax=plt.gca())
    with pytest.raises(NotFittedError):
        ChainWeightsDisplay.from_estimator(InfiniteFactorialHMM())


def test_a_background_that_moves_is_drawn_and_a_sentinel_is_not(planted):
    season = 3 * np.sin(np.arange(800) / 60)
    X = (10 * planted[1][:, 0] + season + np.random.default_rng(0).normal(0, 0.2, 800))[:, None]
    X[::50] = -999
    panel = ChainsDisplay.from_estimator(InfiniteFactorialHMM(random_state=0).fit(X), X).axes_[0]
    measured, rebuilt, background = (line.get_ydata() for line in panel.lines)
    assert np.isnan(measured).sum() == 16
    assert np.std(background - season) < 0.15
    assert np.nanstd(measured - rebuilt) < 0.25

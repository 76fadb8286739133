"""The pictures of clusters and of feature relevance."""

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from sklearn.exceptions import NotFittedError

from sklearn_rational import RationalCategorizer, RationalMixture
from sklearn_rational.plot import ClusterProfileDisplay, FeatureRelevanceDisplay

NOT_MATHS = r"$\frac$"


@pytest.fixture(autouse=True)
def close_figures():
    yield
    plt.close("all")


def texts(artists):
    return [artist.get_text().replace(r"\$", "$") for artist in artists]


def test_profiles_show_the_largest_clusters_and_users_text():
    X = pd.DataFrame({"same": "x", NOT_MATHS: ["a"] * 10 + [NOT_MATHS] * 30 + ["b"] * 20})
    model = RationalCategorizer(0.3, 0.1, 0.01, inference="local_map", random_state=0).fit(
        X, X[NOT_MATHS]
    )
    display = ClusterProfileDisplay.from_estimator(model, max_clusters=2, max_features=1)
    display.figure_.canvas.draw()
    assert texts(display.ax_.texts) == [NOT_MATHS, "b"]
    assert texts(display.ax_.get_xticklabels()) == [NOT_MATHS]
    assert texts(display.ax_.get_yticklabels())[1].endswith("20 rows, 100% b")
    assert display.ax_.get_ylabel() == "The 2 largest of 3 clusters"


def test_relevance_is_sorted():
    X = pd.DataFrame(
        np.random.default_rng(0).integers(2, size=(80, 3)), columns=["a", "b", "c" * 99]
    )
    model, (_, ax) = RationalCategorizer(random_state=0).fit(X, X["b"]), plt.subplots()
    display = FeatureRelevanceDisplay.from_estimator(model, ax=ax)
    assert texts(ax.get_yticklabels())[0] == "b"
    assert max(map(len, texts(ax.get_yticklabels()))) == 40
    widths = [bar.get_width() for bar in display.bars_]
    np.testing.assert_allclose(widths, np.sort(model.feature_relevance_)[::-1])


def test_the_wrong_estimator_is_refused():
    with pytest.raises(NotFittedError):
        ClusterProfileDisplay.from_estimator(RationalMixture())
    with pytest.raises(ValueError, match="RationalCategorizer"):
        FeatureRelevanceDisplay.from_estimator(RationalMixture().fit([[0], [1]]))

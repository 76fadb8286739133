"""Pictures of what a model has learned about a table."""

from datetime import datetime
from numbers import Integral
from typing import Any, Self

import matplotlib.pyplot as plt
import numpy as np
from sklearn.utils import check_scalar

from sklearn_rational._report import shown
from sklearn_rational._typing import FloatArray
from sklearn_rational.categorization.pipelines import last_step
from sklearn_rational.categorization.tables.cells import is_missing
from sklearn_rational.plot._text import as_label


def _largest(values: FloatArray, most: Any, name: str) -> np.ndarray:
    check_scalar(most, name, Integral, min_val=1)
    return np.argsort(-values, kind="stable")[:most]


def _heading(what: str, n_shown: int, n_all: int, which: str) -> str:
    return what.capitalize() if n_shown == n_all else f"The {n_shown} {which} of {n_all} {what}"


class ClusterProfileDisplay:
    """Each cluster's typical values, shaded by how far they are from the whole table's.

    Parameters
    ----------
    values : ndarray of shape (n_clusters, n_features)
        The most frequent value or the mean.
    contrasts : ndarray of shape (n_clusters, n_features)
        The distance from the whole table, on the scale of a standard score.
    sizes : ndarray of shape (n_clusters,)
        The number of rows in each cluster.
    cluster_names, feature_names : list of str
        The labels of the rows and of the columns.

    Attributes
    ----------
    ax_, figure_, im_ : Matplotlib objects
        The axes, the figure and the image.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from sklearn_rational import RationalMixture
    >>> from sklearn_rational.plot import ClusterProfileDisplay
    >>> model = RationalMixture(random_state=0).fit(load_iris().data)
    >>> ClusterProfileDisplay.from_estimator(model).values.shape == (model.n_clusters_, 4)
    True
    """

    def __init__(
        self,
        *,
        values: np.ndarray,
        contrasts: FloatArray,
        sizes: FloatArray,
        cluster_names: list[str],
        feature_names: list[str],
    ) -> None:
        self.values = values
        self.contrasts = contrasts
        self.sizes = sizes
        self.cluster_names = cluster_names
        self.feature_names = feature_names

    @classmethod
    def from_estimator(
        cls, estimator: Any, *, max_clusters: int = 30, max_features: int = 10, ax: Any = None
    ) -> Self:
        """Plot the clusters of a fitted categorizer, mixture or imputer.

        Parameters
        ----------
        estimator : RationalCategorizer, RationalMixture or RationalImputer
            The fitted model, or a pipeline or a search that ends in it.
        max_clusters, max_features, ax
            As for :meth:`plot`.

        Returns
        -------
        display : ClusterProfileDisplay
            The drawn display.
        """
        estimator, _ = last_step(estimator)
        sizes, label_counts, features = estimator._overview()
        if not features:
            raise ValueError("The model has no feature to show: all are empty or identifiers.")
        names = [f"#{k}: {size:,.0f} row{'s' * int(size > 1)}" for k, size in enumerate(sizes)]
        labels = list(estimator._encoder.label.codes)
        for k, counts in enumerate(label_counts):
            if counts.any():
                names[k] += f", {counts.max() / counts.sum():.0%} {labels[counts.argmax()]}"
        feature_names, values, contrasts = zip(*features, strict=True)
        display = cls(
            values=np.column_stack([column.astype(object) for column in values]),
            contrasts=np.sqrt(2 * np.column_stack(contrasts).clip(0)),
            sizes=sizes,
            cluster_names=names,
            feature_names=list(feature_names),
        )
        return display.plot(max_clusters=max_clusters, max_features=max_features, ax=ax)

    def plot(self, *, max_clusters: int = 30, max_features: int = 10, ax: Any = None) -> Self:
        """Draw the display.

        Parameters
        ----------
        max_clusters : int, default=30
            How many of the largest clusters to show.
        max_features : int, default=10
            How many of the features that most set the clusters apart to show.
        ax : matplotlib.axes.Axes, default=None
            Where to draw. None makes a figure of the right size.

        Returns
        -------
        self : ClusterProfileDisplay
            The drawn display.
        """
        rows = _largest(self.sizes, max_clusters, "max_clusters")
        columns = _largest(self.sizes @ self.contrasts**2, max_features, "max_features")
        row_names = [as_label(self.cluster_names[k], 40) for k in rows]
        column_names = [as_label(self.feature_names[j]) for j in columns]
        if ax is None:
            width = 2 + 0.08 * max(map(len, row_names)) + 0.95 * len(columns)
            height = 1.3 + 0.04 * max(map(len, column_names)) + 0.27 * max(len(rows), 6)
            _, ax = plt.subplots(figsize=(width, height), layout="constrained")
        shades = self.contrasts[np.ix_(rows, columns)]
        self.im_ = ax.imshow(shades, cmap="Blues", vmin=0, vmax=2.5, aspect="auto")
        for (i, j), shade in np.ndenumerate(shades):
            value = self.values[rows[i], columns[j]]
            value = f"{value:%y-%m-%d %H}h" if isinstance(value, datetime) else value
            text = "" if is_missing(value) else as_label(shown(value), 13)
            ax.text(j, i, text, ha="center", va="center", size=8, color="w" if shade > 1.6 else "k")
        ax.set_yticks(range(len(rows)), row_names)
        ax.set_xticks(
            range(len(columns)), column_names, rotation=30, ha="right", rotation_mode="anchor"
        )
        ax.set_ylabel(_heading("clusters", len(rows), len(self.sizes), "largest"))
        ax.set_xlabel(_heading("features", len(columns), len(self.feature_names), "most telling"))
        ax.figure.colorbar(
            self.im_, ax=ax, label="Distance from all rows", extend="max", aspect=30, pad=0.02
        )
        self.ax_, self.figure_ = ax, ax.figure
        return self


class FeatureRelevanceDisplay:
    """How much each feature matters to a categorizer's predictions, as bars.

    Parameters
    ----------
    relevance : ndarray of shape (n_features,)
        As in ``RationalCategorizer.feature_relevance_``.
    feature_names : list of str
        The label of each bar.

    Attributes
    ----------
    ax_, figure_, bars_ : Matplotlib objects
        The axes, the figure and the bars.

    Examples
    --------
    >>> from sklearn_rational import RationalCategorizer
    >>> from sklearn_rational.datasets import make_categorical_mixture
    >>> from sklearn_rational.plot import FeatureRelevanceDisplay
    >>> model = RationalCategorizer(random_state=0).fit(*make_categorical_mixture(100, 5))
    >>> len(FeatureRelevanceDisplay.from_estimator(model).bars_)
    5
    """

    def __init__(self, *, relevance: FloatArray, feature_names: list[str]) -> None:
        self.relevance = relevance
        self.feature_names = feature_names

    @classmethod
    def from_estimator(cls, estimator: Any, *, max_features: int = 30, ax: Any = None) -> Self:
        """Plot the ``feature_relevance_`` of a fitted categorizer.

        Parameters
        ----------
        estimator : RationalCategorizer
            The fitted model, or a pipeline or a search that ends in it.
        max_features, ax
            As for :meth:`plot`.

        Returns
        -------
        display : FeatureRelevanceDisplay
            The drawn display.
        """
        estimator, _ = last_step(estimator)
        if not hasattr(type(estimator), "feature_relevance_"):
            raise ValueError(f"estimator must be a RationalCategorizer; got {estimator!r}.")
        relevance = estimator.feature_relevance_
        names = [feature.name for feature in estimator._encoder.features]
        return cls(relevance=relevance, feature_names=names).plot(max_features=max_features, ax=ax)

    def plot(self, *, max_features: int = 30, ax: Any = None) -> Self:
        """Draw the display.

        Parameters
        ----------
        max_features : int, default=30
            How many of the most relevant features to show.
        ax : matplotlib.axes.Axes, default=None
            Where to draw. None makes a figure of the right size.

        Returns
        -------
        self : FeatureRelevanceDisplay
            The drawn display.
        """
        order = _largest(self.relevance, max_features, "max_features")
        if ax is None:
            _, ax = plt.subplots(figsize=(7, 1.2 + 0.24 * max(len(order), 5)), layout="constrained")
        self.bars_ = ax.barh(range(len(order)), self.relevance[order])
        ax.set_yticks(range(len(order)), [as_label(self.feature_names[j], 40) for j in order])
        ax.set(xlim=(0, None), ylim=(len(order) - 0.4, -0.6))
        ax.set_xlabel("Mean contribution to the log probabilities (nats)")
        ax.set_ylabel(_heading("features", len(order), len(self.relevance), "most relevant"))
        self.ax_, self.figure_ = ax, ax.figure
        return self

"""A picture of why the categorizer predicts what it does for one row."""

from typing import Any, Self

import matplotlib.pyplot as plt
import numpy as np

from sklearn_rational._report import shown
from sklearn_rational._typing import FloatArray
from sklearn_rational.categorization.categorizer import RationalCategorizer
from sklearn_rational.categorization.pipelines import last_step
from sklearn_rational.categorization.readout.contributions import cell_names
from sklearn_rational.plot._clusters import _heading, _largest
from sklearn_rational.plot._text import as_label


class ContributionsDisplay:
    """How much each cell of one row speaks for or against a class, as bars.

    Parameters
    ----------
    contributions : ndarray of shape (n_features,)
        As from ``RationalCategorizer.contributions``, for one row and class.
    cell_names : list of str
        The label of each bar: a feature and the row's value.
    label : object
        The class.
    probability : float
        The class's predicted probability.

    Attributes
    ----------
    ax_, figure_, bars_ : Matplotlib objects
        The axes, the figure and the bars.

    Examples
    --------
    >>> from sklearn_rational import RationalCategorizer
    >>> from sklearn_rational.plot import ContributionsDisplay
    >>> X, y = [["red", "round"], ["yellow", "round"]] * 20, ["apple", "banana"] * 20
    >>> model = RationalCategorizer(random_state=0).fit(X, y)
    >>> ContributionsDisplay.from_estimator(model, [["red", "round"]]).cell_names
    ['x0 = red', 'x1 = round']
    """

    def __init__(
        self, *, contributions: FloatArray, cell_names: list[str], label: Any, probability: float
    ) -> None:
        self.contributions = contributions
        self.cell_names = cell_names
        self.label = label
        self.probability = probability

    @classmethod
    def from_estimator(
        cls, estimator: Any, X: Any, *, label: Any = None, max_features: int = 12, ax: Any = None
    ) -> Self:
        """Plot the contributions of one row.

        Parameters
        ----------
        estimator : RationalCategorizer
            The fitted model, or a pipeline or a search that ends in it.
        X : array-like, sparse matrix or data frame of shape (1, n_features)
            The row.
        label : object, default=None
            The class to explain. None is the predicted one.
        max_features, ax
            As for :meth:`plot`.

        Returns
        -------
        display : ContributionsDisplay
            The drawn display.
        """
        model, X = last_step(estimator, X)
        if not isinstance(model, RationalCategorizer):
            raise ValueError(f"estimator must be a RationalCategorizer; got {estimator!r}.")
        if len(batch := model._encode_batch(X)) != 1:
            raise ValueError(f"X must be one row, such as X[i : i + 1]; got {len(batch):,}.")
        probabilities, classes = model.predict_proba(X)[0], model.classes_.tolist()
        if label is not None and label not in classes:
            raise ValueError(f"label must be None or one of {classes[:10]}; got {label!r}.")
        c = int(probabilities.argmax()) if label is None else classes.index(label)
        firsts = [feature.column for feature in model._encoder.features]
        display = cls(
            contributions=np.add.reduceat(model.contributions(X)[0, :, c], firsts),
            cell_names=cell_names(batch, model._encoder),
            label=classes[c],
            probability=probabilities[c],
        )
        return display.plot(max_features=max_features, ax=ax)

    def plot(self, *, max_features: int = 12, ax: Any = None) -> Self:
        """Draw the display.

        Parameters
        ----------
        max_features : int, default=12
            How many of the largest contributions to show.
        ax : matplotlib.axes.Axes, default=None
            Where to draw. None makes a figure of the right size.

        Returns
        -------
        self : ContributionsDisplay
            The drawn display.
        """
        order = _largest(abs(self.contributions), max_features, "max_features")
        if ax is None:
            _, ax = plt.subplots(figsize=(8, 1.4 + 0.28 * max(len(order), 5)), layout="constrained")
        sizes, label = self.contributions[order], as_label(shown(self.label))
        self.bars_ = ax.barh(range(len(order)), sizes, color=np.where(sizes > 0, "C0", "C1"))
        ax.axvline(0, color="k", linewidth=0.8)
        ax.set_yticks(range(len(order)), [as_label(self.cell_names[j], 45) for j in order])
        ax.set(title=f"P({label}) = {self.probability:.3g}", ylim=(len(order) - 0.4, -0.6))
        ax.set_xlabel("Change in its log probability, against not knowing the cell")
        ax.set_ylabel(_heading("cells", len(order), len(self.contributions), "most telling"))
        self.ax_, self.figure_ = ax, ax.figure
        return self

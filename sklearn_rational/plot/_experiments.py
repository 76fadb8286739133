"""Category-learning experiments: learning curves beside people's, and comparisons of models."""

from collections.abc import Sequence
from typing import Any, Self

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.ticker import MaxNLocator

from sklearn_rational._report import Report
from sklearn_rational.categorization.categorizer import RationalCategorizer
from sklearn_rational.experiments import Comparison, Design, Simulation, simulate
from sklearn_rational.plot._text import as_label

MOST_PANELS_A_ROW = 3
N_BINS = 12  # of trials, in a learning curve from single trials
CLEAR_BIC = 10  # a difference that is very strong evidence (Kass and Raftery 1995)


def _human_curve(design: Design) -> Report | None:
    human = design.human or Report()
    is_curve = "block" in human and "error" in human and "stimulus" not in human
    return human if is_curve else None


class CategoryLearningDisplay:
    """The error in each block, of the model as a line and of people as dots; one panel a design.

    Parameters
    ----------
    names : list of str
        The title of each panel.
    model, human : list of dict
        For each panel, the columns ``block`` and ``error``. An entry of ``human`` may be None.

    Attributes
    ----------
    axes_ : ndarray of matplotlib.axes.Axes
        One for each panel.
    figure_ : matplotlib.figure.Figure
        The figure.

    Examples
    --------
    >>> from sklearn_rational.experiments import shepard_hovland_jenkins, simulate
    >>> from sklearn_rational.plot import CategoryLearningDisplay
    >>> simulations = [simulate(shepard_hovland_jenkins(kind), 0.3, 0.1, 0.1) for kind in (1, 6)]
    >>> CategoryLearningDisplay.from_simulations(simulations).names
    ['Type I', 'Type VI']
    """

    def __init__(self, *, names: list[str], model: list[Any], human: list[Any]) -> None:
        self.names = names
        self.model = model
        self.human = human

    @classmethod
    def from_simulations(
        cls, simulations: Simulation | Sequence[Simulation], *, ax: Any = None
    ) -> Self:
        """Plot the learning curves of simulations, with their designs' human curves.

        Parameters
        ----------
        simulations : Simulation or list of Simulation
            From :func:`~sklearn_rational.experiments.simulate`.
        ax : matplotlib.axes.Axes or array of them, default=None
            As for :meth:`plot`.

        Returns
        -------
        display : CategoryLearningDisplay
            The drawn display.
        """
        listed = simulations if isinstance(simulations, Sequence) else [simulations]
        if not listed or not all(isinstance(item, Simulation) for item in listed):
            raise ValueError("simulations must be one or more results of simulate.")
        display = cls(
            names=[simulation.design.name for simulation in listed],
            model=[simulation.learning_curve() for simulation in listed],
            human=[_human_curve(simulation.design) for simulation in listed],
        )
        return display.plot(ax=ax)

    @classmethod
    def from_estimator(
        cls,
        estimator: RationalCategorizer,
        designs: Design | Sequence[Design],
        *,
        exponent: float = 1.0,
        n_learners: int = 1000,
        ax: Any = None,
    ) -> Self:
        """Simulate learners with a categorizer's parameters, and plot their curves.

        Parameters
        ----------
        estimator : RationalCategorizer
            It needs numbers for its priors and a sequential ``inference``, and need not be fitted.
        designs : Design or list of Design
            The experiments.
        exponent, n_learners
            As for :func:`~sklearn_rational.experiments.simulate`.
        ax : matplotlib.axes.Axes or array of them, default=None
            As for :meth:`plot`.

        Returns
        -------
        display : CategoryLearningDisplay
            The drawn display.
        """
        if not isinstance(estimator, RationalCategorizer):
            raise ValueError(f"estimator must be a RationalCategorizer; got {estimator!r}.")
        shared = ("coupling", "beta", "beta_label", "inference", "numeric_prior", "random_state")
        parameters = {name: getattr(estimator, name) for name in (*shared, "half_life", "n_jobs")}
        parameters["n_particles"] = (
            1 if estimator.inference == "local_map" else estimator.n_particles
        )
        simulations = [
            simulate(design, **parameters, exponent=exponent, n_learners=n_learners)
            for design in (designs if isinstance(designs, Sequence) else [designs])
        ]
        return cls.from_simulations(simulations, ax=ax)

    def plot(self, *, ax: Any = None) -> Self:
        """Draw the display.

        Parameters
        ----------
        ax : matplotlib.axes.Axes or array of them, default=None
            One for each panel. None makes a figure of the right size.

        Returns
        -------
        self : CategoryLearningDisplay
            The drawn display.
        """
        n = len(self.names)
        if ax is None:
            n_rows, n_columns = -(-n // MOST_PANELS_A_ROW), min(n, MOST_PANELS_A_ROW)
            size = (1 + 2.8 * n_columns, 0.6 + 2.3 * n_rows)
            _, grid = plt.subplots(
                n_rows, n_columns, sharey=True, figsize=size, layout="constrained"
            )
            ax, spare = np.split(np.ravel(grid), [n])
            for unused in spare:
                unused.remove()
        self.axes_ = np.ravel(ax)
        if len(self.axes_) != n:
            raise ValueError(f"ax must hold one Axes for each of the {n} panels.")
        for panel, name, model, human in zip(
            self.axes_, self.names, self.model, self.human, strict=True
        ):
            marker = "_" if len(model["block"]) == 1 else None
            panel.plot(model["block"], model["error"], marker=marker, label="Model")
            if human is not None:
                panel.plot(
                    human["block"], human["error"], "ko", ms=3, label="People", clip_on=False
                )
            panel.set(title=as_label(name), xlabel="Block")
            panel.xaxis.set_major_locator(MaxNLocator(6, integer=True))
            if panel.get_subplotspec() is None or panel.get_subplotspec().is_first_col():
                panel.set_ylabel("P(error)")
        for panel in self.axes_:
            panel.set_ylim(bottom=0)
        max(self.axes_, key=lambda panel: len(panel.lines)).legend(frameon=False)
        self.figure_ = self.axes_[0].figure
        return self


class ModelComparisonDisplay:
    """Each participant's BIC under each model, and the models' learning curves beside people's.

    Parameters
    ----------
    table, trials : dict of columns
        As in :class:`~sklearn_rational.experiments.Comparison`.

    Attributes
    ----------
    axes_ : ndarray of matplotlib.axes.Axes
        The BICs and the curves.
    figure_ : matplotlib.figure.Figure
        The figure.

    Examples
    --------
    >>> from sklearn_rational.experiments import fit_participants, five_four, simulate
    >>> from sklearn_rational.plot import ModelComparisonDisplay
    >>> trials = simulate(five_four(), n_learners=2, random_state=0).trials()
    >>> fits = fit_participants(five_four(), trials, ["exemplar", "prototype"], attention=None)
    >>> len(ModelComparisonDisplay.from_comparison(fits).axes_)
    2
    """

    def __init__(self, *, table: Any, trials: Any) -> None:
        self.table = table
        self.trials = trials

    @classmethod
    def from_comparison(cls, comparison: Comparison, *, ax: Any = None) -> Self:
        """Plot the fits of several models.

        Parameters
        ----------
        comparison : Comparison
            From :func:`~sklearn_rational.experiments.fit_participants`.
        ax : array of two matplotlib.axes.Axes, default=None
            As for :meth:`plot`.

        Returns
        -------
        display : ModelComparisonDisplay
            The drawn display.
        """
        if not isinstance(comparison, Comparison):
            raise ValueError(f"comparison must come from fit_participants; got {type(comparison)}.")
        return cls(table=comparison.table, trials=comparison.trials).plot(ax=ax)

    def plot(self, *, ax: Any = None) -> Self:
        """Draw the display.

        Parameters
        ----------
        ax : array of two matplotlib.axes.Axes, default=None
            For the BICs and the curves. None makes a figure.

        Returns
        -------
        self : ModelComparisonDisplay
            The drawn display.
        """
        names = list(dict.fromkeys(self.table["model"]))
        if ax is None:
            widths = max(4.5, 1.2 * len(names)), 4.5
            size = (sum(widths), 3.6)
            _, ax = plt.subplots(1, 2, figsize=size, width_ratios=widths, layout="constrained")
        self.axes_ = np.ravel(ax)
        if len(self.axes_) != 2:
            raise ValueError("ax must hold two Axes, for the BICs and for the curves.")
        self._plot_criteria(self.axes_[0], names)
        self._plot_curves(self.axes_[1], names)
        self.figure_ = self.axes_[0].figure
        return self

    def _plot_criteria(self, ax: Any, names: list[str]) -> None:
        table, labels = self.table, []
        gaps = np.array([table["delta_bic"][table["model"] == name] for name in names])
        n = gaps.shape[1]
        places = np.arange(len(names))[:, None] + 0.4 * ((np.arange(n) + 0.5) / n - 0.5)
        ax.plot(places, gaps, color="0.8", lw=0.6, zorder=1)  # one line a participant
        for j, name in enumerate(names):
            ax.scatter(places[j], gaps[j], 14, f"C{j}", zorder=2, clip_on=False)
            labels.append(f"{as_label(name, 16)}\nbest for {np.sum(gaps[j] == 0)}")
        ax.set_xticks(range(len(names)), labels)
        ax.set_yscale("symlog", linthresh=CLEAR_BIC)
        ax.yaxis.set_major_formatter("{x:g}")
        ax.set(xlim=(-0.5, len(names) - 0.5), ylim=(0, 1.5 * max(gaps.max(), CLEAR_BIC)))
        ax.set_ylabel("BIC above the participant's best")

    def _plot_curves(self, ax: Any, names: list[str]) -> None:
        trials = self.trials
        width = -(-trials["trial"].max() // N_BINS)

        def curve(name: str, column: str) -> tuple[np.ndarray, np.ndarray]:
            rows = (trials["model"] == name) & ~np.isnan(trials["observed_error"])
            _, bins = np.unique((trials["trial"][rows] - 1) // width, return_inverse=True)
            x, y = (
                np.bincount(bins, trials[c][rows]) / np.bincount(bins) for c in ("trial", column)
            )
            return x, y

        lines = [ax.plot(*curve(name, "error"), f"C{j}")[0] for j, name in enumerate(names)]
        lines += ax.plot(*curve(names[0], "observed_error"), "ko", ms=3, clip_on=False)
        # Before Matplotlib 3.10, a legend leaves out a label that starts with an underscore.
        legend = ax.legend(lines, ["People"] * len(lines), frameon=False)
        for text, name in zip(legend.get_texts(), names, strict=False):
            text.set_text(as_label(name))
        ax.set(xlabel="Trial", ylabel="P(error)", ylim=(0, None))

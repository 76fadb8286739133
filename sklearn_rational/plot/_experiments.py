"""Learning curves of simulated learners beside people's."""

from collections.abc import Sequence
from typing import Any, Self

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.ticker import MaxNLocator

from sklearn_rational._report import Report
from sklearn_rational.categorization.categorizer import RationalCategorizer
from sklearn_rational.experiments import Design, Simulation, simulate
from sklearn_rational.plot._text import as_label

MOST_PANELS_A_ROW = 3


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
        parameters = {name: getattr(estimator, name) for name in (*shared, "n_jobs")}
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

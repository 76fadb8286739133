"""Category-learning experiments: classic designs, simulated learners, and fits to human data."""

from sklearn_rational._report import Report
from sklearn_rational.experiments._classics import (
    anderson_matessa,
    five_four,
    medin_schaffer,
    nosofsky_1988,
    shepard_hovland_jenkins,
    smith_minda,
)
from sklearn_rational.experiments._comparison import Comparison, fit_participants
from sklearn_rational.experiments._design import Block, Design
from sklearn_rational.experiments._fitting import ChoiceFit, CurveFit, fit_choices, fit_curves
from sklearn_rational.experiments._published import published_results
from sklearn_rational.experiments._simulation import Simulation, simulate
from sklearn_rational.experiments._sorting import feature_splits, order_effect

__all__ = [
    "Block",
    "ChoiceFit",
    "Comparison",
    "CurveFit",
    "Design",
    "Report",
    "Simulation",
    "anderson_matessa",
    "feature_splits",
    "fit_choices",
    "fit_curves",
    "fit_participants",
    "five_four",
    "medin_schaffer",
    "nosofsky_1988",
    "order_effect",
    "published_results",
    "shepard_hovland_jenkins",
    "simulate",
    "smith_minda",
]

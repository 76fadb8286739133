"""Two Bayesian nonparametric models as scikit-learn estimators."""

from sklearn_rational import mibp
from sklearn_rational.categorization.categorizer import RationalCategorizer
from sklearn_rational.categorization.imputer import RationalImputer
from sklearn_rational.categorization.mixture import RationalMixture
from sklearn_rational.categorization.pipelines import describe_clusters, explain
from sklearn_rational.categorization.readout.conditional import (
    DiscreteDistribution,
    NumericDistribution,
)
from sklearn_rational.factorial.estimator import InfiniteFactorialHMM

__all__ = [
    "DiscreteDistribution",
    "InfiniteFactorialHMM",
    "NumericDistribution",
    "RationalCategorizer",
    "RationalImputer",
    "RationalMixture",
    "describe_clusters",
    "explain",
    "mibp",
]
__version__ = "0.3.0"

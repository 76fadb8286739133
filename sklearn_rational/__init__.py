"""Two Bayesian nonparametric models as scikit-learn estimators."""

from sklearn_rational import mibp
from sklearn_rational.categorization._categorizer import RationalCategorizer
from sklearn_rational.categorization._conditional import DiscreteDistribution, NumericDistribution
from sklearn_rational.categorization._imputer import RationalImputer
from sklearn_rational.categorization._mixture import RationalMixture
from sklearn_rational.factorial.estimator import InfiniteFactorialHMM

__all__ = [
    "DiscreteDistribution",
    "InfiniteFactorialHMM",
    "NumericDistribution",
    "RationalCategorizer",
    "RationalImputer",
    "RationalMixture",
    "mibp",
]
__version__ = "0.1.0"

"""Two Bayesian nonparametric models as scikit-learn estimators."""

from sklearn_rational.categorization._categorizer import RationalCategorizer
from sklearn_rational.categorization._imputer import RationalImputer
from sklearn_rational.categorization._mixture import RationalMixture

__all__ = ["RationalCategorizer", "RationalImputer", "RationalMixture"]
__version__ = "0.1.0"

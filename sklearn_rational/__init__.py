"""Two Bayesian nonparametric models as scikit-learn estimators."""

from sklearn_rational.categorization._categorizer import RationalCategorizer

__all__ = ["RationalCategorizer"]
__version__ = "0.1.0"

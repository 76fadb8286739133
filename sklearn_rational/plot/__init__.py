"""Plots as scikit-learn style ``Display`` classes. They need Matplotlib, the ``plot`` extra."""

from sklearn_rational.plot._clusters import ClusterProfileDisplay, FeatureRelevanceDisplay
from sklearn_rational.plot._curves import CategoryLearningDisplay

__all__ = ["CategoryLearningDisplay", "ClusterProfileDisplay", "FeatureRelevanceDisplay"]

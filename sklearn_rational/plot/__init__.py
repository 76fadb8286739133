"""Plots as scikit-learn style ``Display`` classes. They need Matplotlib, the ``plot`` extra."""

from sklearn_rational.plot._clusters import ClusterProfileDisplay, FeatureRelevanceDisplay
from sklearn_rational.plot._contributions import ContributionsDisplay
from sklearn_rational.plot._experiments import CategoryLearningDisplay, ModelComparisonDisplay
from sklearn_rational.plot._series import ChainsDisplay, ChainWeightsDisplay, SamplerTraceDisplay

__all__ = [
    "CategoryLearningDisplay",
    "ChainWeightsDisplay",
    "ChainsDisplay",
    "ClusterProfileDisplay",
    "ContributionsDisplay",
    "FeatureRelevanceDisplay",
    "ModelComparisonDisplay",
    "SamplerTraceDisplay",
]

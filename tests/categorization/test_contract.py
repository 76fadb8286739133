"""scikit-learn's own checks."""

import pytest
from sklearn.utils import estimator_checks

from sklearn_rational import RationalCategorizer
from tests.categorization.tables import METHODS, published

BY_DEFINITION = {
    f"check_sample_weight_equivalence_on_{kind}_data": "it shuffles the rows, and order matters"
    for kind in ("dense", "sparse")
}


@pytest.mark.parametrize("estimator", [RationalCategorizer(), *map(published, METHODS)], ids=repr)
@pytest.mark.filterwarnings("ignore::sklearn.exceptions.SkipTestWarning")
def test_check_estimator(estimator):
    is_sequential = estimator.inference in ("local_map", "particle_filter")
    expected = BY_DEFINITION if is_sequential else None
    estimator_checks.check_estimator(estimator, expected_failed_checks=expected)


def test_weights_are_copies_also_when_classes_are_weighted():
    balanced = RationalCategorizer(class_weight="balanced")
    estimator_checks.check_sample_weight_equivalence_on_dense_data("model", balanced)


def test_feature_names():
    estimator_checks.check_dataframe_column_names_consistency("model", RationalCategorizer())

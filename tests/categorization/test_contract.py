"""scikit-learn's own checks."""

import pytest
from sklearn.utils import estimator_checks

from sklearn_rational import RationalCategorizer
from tests.categorization.tables import METHODS, published

ESTIMATORS = [
    RationalCategorizer(),
    *(RationalCategorizer(inference=method) for method in METHODS),
    *map(published, METHODS),
]


@pytest.mark.parametrize("estimator", ESTIMATORS, ids=repr)
@pytest.mark.filterwarnings("ignore::sklearn.exceptions.SkipTestWarning")
def test_check_estimator(estimator):
    estimator_checks.check_estimator(estimator)


def test_feature_names():
    estimator_checks.check_dataframe_column_names_consistency("model", RationalCategorizer())

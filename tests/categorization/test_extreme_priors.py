"""Every prior gives probabilities, or an error with the allowed range."""

import itertools

import numpy as np
import pytest

from sklearn_rational import RationalCategorizer
from tests.categorization.oracle import Oracle

X = np.column_stack([np.linspace(-1, 1, 24), np.arange(24) % 2])
Y = (X[:, 0] > 0).astype(int)


def fitted(coupling=0.5, beta=1.0, **prior):
    options = {"inference": "local_map", "numeric_prior": prior, "random_state": 0}
    return RationalCategorizer(coupling, beta, beta, **options).fit(X, Y)


@pytest.mark.parametrize("value", [1e-300, 1e300])
@pytest.mark.parametrize("key", ["beta", "sigma_0", "lambda_0", "a_0"])
def test_a_prior_beyond_floats_is_refused_with_its_range(key, value):
    with pytest.raises(ValueError, match=rf"{key}.* from 1e-\d+ to"):
        fitted(**{key: value})


def test_each_corner_of_the_range_gives_probabilities():
    ends = (1e-40, 1e40)
    corners = itertools.product((1e-100, 1 - 1e-16), (1e-100, 9e99), (0, 1e40), ends, ends, ends)
    for coupling, beta, mu_0, sigma_0, lambda_0, a_0 in corners:
        model = fitted(coupling, beta, mu_0=mu_0, sigma_0=sigma_0, lambda_0=lambda_0, a_0=a_0)
        np.testing.assert_allclose(model.predict_proba([[0.3, 1], [1e30, 0]]).sum(axis=1), 1)


def test_a_known_mean_loses_no_digits():
    prior = {"mu_0": 0.4, "sigma_0": 0.3, "lambda_0": 1e20, "a_0": 1.0}
    model, rows = fitted(**prior), np.column_stack([X, Y]).tolist()
    oracle, partition = Oracle(0.5, [prior, (2, 1.0), (2, 1.0)]), model.assignments_.tolist()
    expected = oracle.predict(rows, [(partition, 1)], [0.3, 1])
    np.testing.assert_allclose(model.predict_proba([[0.3, 1]])[0], expected)

import numpy as np
import pandas as pd
import pytest


@pytest.fixture(scope="session")
def customers():
    """A mixed table of three groups, with a skewed, a zero-heavy and a count column."""
    rng, n = np.random.default_rng(0), 600
    group = rng.integers(3, size=n)
    noisy = np.where(rng.random(n) < 0.9, group, rng.integers(3, size=n))
    table = pd.DataFrame(
        {
            "region": np.array(["north", "south", "west"])[noisy],
            "member": rng.random(n) < np.array([0.05, 0.95, 0.5])[group],
            "height": rng.normal(10.0 * group),
            "income": np.exp(rng.normal(1.5 * group, 0.4)),
            "claims": np.where(group == 2, rng.gamma(9, 100, n), 0.0),
            "visits": rng.poisson(np.array([2, 30, 12])[group]),
        }
    )
    return table, group

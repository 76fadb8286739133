import pytest

from sklearn_rational import InfiniteFactorialHMM
from sklearn_rational.datasets import make_cocktail_party, make_on_off_sources


@pytest.fixture(scope="session")
def planted():
    return make_on_off_sources(800, 4, 3, noise=0.3, random_state=1)


@pytest.fixture(scope="session")
def fitted(planted):
    """Shared by many tests, which must not change it."""
    return InfiniteFactorialHMM(causal=False, random_state=0).fit(planted[0])


@pytest.fixture(scope="session")
def party():
    return make_cocktail_party(700, 5, 2, random_state=0)


@pytest.fixture(scope="session")
def fitted_ica(party):
    return InfiniteFactorialHMM("ica", n_init=1, causal=False, random_state=0).fit(party[0])

"""Under a cap on its address space, the categorizer works or refuses at once."""

import sys
from contextlib import contextmanager

import numpy as np
import psutil
import pytest
from scipy import sparse

from tests.categorization.tables import auto, mixed

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces the cap")


@contextmanager
def spare(megabytes):
    auto().fit(*mixed(50)).predict(mixed(5)[0])  # the compiler needs memory of its own
    process = psutil.Process()
    before = process.rlimit(psutil.RLIMIT_AS)
    process.rlimit(psutil.RLIMIT_AS, (process.memory_info().vms + megabytes * 2**20, before[1]))
    try:
        yield
    finally:
        process.rlimit(psutil.RLIMIT_AS, before)


@pytest.mark.parametrize(("shape", "megabytes"), [((500, 5000), 200), ((1_500_000, 10), 300)])
def test_a_wide_or_long_table_fits(shape, megabytes):
    X = np.random.default_rng(0).normal(size=shape)
    with spare(megabytes):
        model = auto().fit(X[100:], X[100:, 0] > 0)
    assert model.score(X[:100], X[:100, 0] > 0) > 0.9


def test_sparse_columns_stay_sparse():
    rng = np.random.default_rng(0)
    y, words = np.arange(3000) % 2, rng.integers(25_000, size=(3000, 37))
    words[:, 0] = 2 * rng.integers(10, size=3000) + y
    X = sparse.csr_array((np.ones(words.size), (np.arange(words.size) // 37, words.ravel())))
    with spare(300):  # dense, it would take 570
        assert auto().fit(X[:2500], y[:2500]).score(X[2500:], y[2500:]) > 0.95


def test_thousands_of_classes_fit_or_are_refused():
    X, y = np.random.default_rng(0).integers(6, size=(5900, 10)), np.arange(5900).astype(str)
    X, y = np.tile(X, (2, 1)), np.tile(y, 2)
    with spare(100), pytest.raises(ValueError, match="5,900 classes"):
        auto().fit(X, y)
    with spare(1000):
        assert auto().fit(X, y).score(X[:500], y[:500]) > 0.9


def test_too_many_rows_are_refused():
    X = np.zeros((3_000_000, 1), np.int8)
    with spare(200), pytest.raises(ValueError, match="3,000,000 rows"):
        auto().fit(X, np.arange(len(X), dtype=np.int8) % 2)

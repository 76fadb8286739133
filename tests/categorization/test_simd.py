import math

import numpy as np
import pytest
from numba import njit

from sklearn_rational.categorization.inference.simd import WIDTH, largest, load, only, store, total


@njit
def exp_and_log(x, out):
    for k in range(0, x.shape[1], WIDTH):
        store(out, (0, k), math.exp(load(x, (0, k))))
        store(out, (1, k), math.log(load(x, (1, k))))


@pytest.mark.parametrize(("dtype", "reach", "rtol"), [("f8", 500, 1e-13), ("f4", 60, 1e-5)])
def test_exp_and_log_match_numpy(dtype, reach, rtol):
    spread = np.random.default_rng(0).uniform(-reach, reach, 1600)
    x = np.array([-abs(spread), np.exp(spread)], dtype)
    out = np.empty_like(x)
    exp_and_log(x, out)
    np.testing.assert_allclose(out, [np.exp(x[0]), np.log(x[1])], rtol=rtol)


def test_exp_underflows_to_zero():
    x, out = np.array([[-1e4, -np.inf] * 8, [1] * 16]), np.empty((2, WIDTH))
    exp_and_log(x, out)
    assert not out.any()


def test_reductions_and_bounds():
    @njit(boundscheck=True)
    def reduce(x, start, lane):
        lanes = load(x, start)
        return total(lanes), largest(lanes), total(lanes * only(x, lane))

    x = np.arange(20.0)
    assert reduce(x, 2, 3) == (x[2:18].sum(), 17, 5)
    assert reduce(x, 2, -1)[2] == reduce(x, 2, WIDTH)[2] == 0
    with pytest.raises(IndexError):
        reduce(x, 5, 0)

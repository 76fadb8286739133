"""A source that takes many steps to switch is one chain, and a smooth background is none."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from sklearn_rational import InfiniteFactorialHMM
from sklearn_rational.datasets import make_on_off_sources
from tests.factorial.oracles import agreement

N_STEPS = 1200


def ramped(length, evenness, rng):
    """Two runs between 0 and 1, whose ramps are the more ragged the lower the evenness."""
    changes = np.zeros(N_STEPS)
    for start, sign in zip([150, 350, 750, 950], [1, -1, 1, -1], strict=True):
        changes[start : start + length] = sign * rng.dirichlet(np.full(length, evenness))
    return changes.cumsum().round(9)[:, None]


@pytest.fixture(scope="module")
def pump():
    """A sharp source and a slow one, with a third channel that drifts."""
    rng = np.random.default_rng(0)
    level = ramped(40, 3.0, rng)
    X, sharp = make_on_off_sources(N_STEPS, weights=[[0, 1, 1]], noise=0.1, random_state=0)
    X += level * [4, 0, -2]
    X[:, 2] += 0.03 * rng.normal(size=N_STEPS).cumsum()
    return X, level, sharp, InfiniteFactorialHMM(causal=False, random_state=0).fit(X)


@pytest.mark.parametrize(("length", "evenness"), [(8, 1000), (25, 0.5), (60, 1000), (60, 1)])
@pytest.mark.parametrize("positive", [False, True])
def test_a_slow_source_is_one_chain(length, evenness, positive):
    rng = np.random.default_rng(length)
    level = ramped(length, evenness, rng)
    X = 100 + 50 * level + rng.normal(size=level.shape)
    model = InfiniteFactorialHMM(positive=positive, random_state=0).fit(X)
    assert model.n_chains_ == 1
    assert model.components_[0, 0] == pytest.approx(50, rel=0.02)
    assert agreement(1.0 * (level > 0), model.transform(X)) > 0.95


def test_contributions_follow_the_ramps(pump):
    X, level, sharp, model = pump
    assert agreement(np.hstack([level > 0, sharp]), model.transform(X)) > 0.97
    parts = model.contributions(X)
    assert_allclose(parts[:, 1, 0], 4 * level[:, 0], atol=0.4)
    assert np.std(X - model.background(X) - parts.sum(axis=1)) < 0.11
    assert_array_equal(model.sources(X) > 0, model.transform(X))


def test_a_batch_may_end_on_a_ramp(pump):
    X, model = pump[0], pump[3]
    first, state = model.filter(X[:170])
    assert_array_equal(np.vstack([first, model.filter(X[170:], state)[0]]), model.filter(X)[0])


def test_a_window_may_start_on_a_ramp(pump):
    X, level, _, model = pump
    assert_allclose(model.sources(X[370:])[:, 1], level[370:, 0], atol=0.1)


def test_samples_have_ramps(pump):
    X, chains = pump[3].sample(20_000)
    n_switches = np.count_nonzero(np.diff(chains[:, 1]))
    midway = np.abs(X[:, 0] - pump[3].baseline_[0] - 2) < 1
    assert 2 * midway.sum() / n_switches == pytest.approx(40, rel=0.25)


@pytest.mark.parametrize("shape", ["trend", "season", "walk"])
def test_what_has_no_plateaus_is_background(shape):
    rng, t = np.random.default_rng(0), np.arange(N_STEPS)
    walk = rng.normal(0, 0.05, N_STEPS).cumsum()
    course = {"trend": t / 400, "season": np.sin(t / 90), "walk": walk}
    X = course[shape][:, None] * [1, -2, 0.5] + 0.1 * rng.normal(size=(N_STEPS, 3))
    assert InfiniteFactorialHMM(random_state=0).fit(X).n_chains_ == 0

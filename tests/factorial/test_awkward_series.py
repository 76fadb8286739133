"""Series as loggers and spreadsheets really give them have the chains of the clean series."""

import numpy as np
import pandas as pd
import pytest

from sklearn_rational import InfiniteFactorialHMM
from sklearn_rational.datasets import make_on_off_sources
from tests.factorial.oracles import agreement

rng = np.random.default_rng(0)
METER, ON = make_on_off_sources(
    1500, weights=[[130], [420], [1500]], baseline=80, noise=12, random_state=0
)
LOST = rng.random(METER.shape) < 0.02
AWKWARD = {
    "held": (METER[:600].repeat(4, axis=0), ON[:600].repeat(4, axis=0)),
    "one channel held": (np.hstack([METER, rng.normal(size=(150, 1)).repeat(10, axis=0)]), ON),
    "a rolling mean": (pd.DataFrame(METER).rolling(5).mean(), ON),
    **{f"lost as {code}": (np.where(LOST, code, METER), ON) for code in (-999, 65535, 0)},
}


def fit(X):
    return InfiniteFactorialHMM(causal=False, random_state=0).fit(X)


@pytest.mark.parametrize("name", AWKWARD)
def test_the_chains_are_those_of_the_clean_series(name):
    X, states = AWKWARD[name]
    assert agreement(states, fit(X).transform(X)) > 0.97


@pytest.mark.parametrize(
    "X",
    [
        rng.normal(size=(300, 2)).repeat(5, axis=0),
        pd.DataFrame(rng.normal(size=(1500, 2))).rolling(8).mean(),
        rng.poisson(0.3, (1500, 6)),
        rng.poisson(0.3, (400, 4)).repeat(5, axis=0),
    ],
    ids=["held", "a rolling mean", "counts", "held counts"],
)
def test_noise_has_no_chains(X):
    assert fit(X).n_chains_ == 0


def test_five_equal_chains_that_switch_often():
    X, _ = make_on_off_sources(
        3000, weights=[[1]] * 5, on_rate=0.15, stay_rate=0.85, noise=0.24, random_state=0
    )
    np.testing.assert_allclose(np.abs(fit(X).components_), np.ones((5, 1)), rtol=0.03)


def test_a_staircase_of_five_equal_steps():
    X = np.random.default_rng(1).normal(
        np.repeat([5, 4, 3, 2, 1, 0], [90, 60, 150, 80, 70, 120]), 0.1
    )
    np.testing.assert_allclose(np.abs(fit(X[:, None]).components_), np.ones((5, 1)), rtol=0.03)


@pytest.mark.parametrize("n_steps", [10, 24])
def test_one_clear_step_in_a_few_rows(n_steps):
    X = np.random.default_rng(1).normal(5.0 * (np.arange(n_steps) >= 0.6 * n_steps), 0.2)
    np.testing.assert_allclose(fit(X[:, None]).components_, [[5]], rtol=0.1)


def test_a_short_burst_of_flow_in_a_long_series_of_zeros():
    rng, flow = np.random.default_rng(1), np.zeros((30_000, 1))
    for start in rng.integers(11_000, 14_000, 45):
        flow[start : start + rng.integers(3, 20)] = rng.choice([3, 7, 12]) * rng.normal(1, 0.1)
    flow *= rng.normal(1, 0.05, flow.shape)
    assert np.abs(flow - fit(flow).contributions(flow).sum(axis=1)).sum() < 0.25 * flow.sum()

"""How columns are read: their kind, held readings and sentinels."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra import numpy as hnp
from numpy.testing import assert_allclose, assert_array_equal

from sklearn_rational.datasets import make_on_off_sources
from sklearn_rational.factorial.emissions.channels import KINDS, measure_channels

rng, N = np.random.default_rng(0), 1200
METER, STATES = make_on_off_sources(
    N, weights=[[130], [900]], baseline=60, noise=12, random_state=0
)
METER, LEVELS = METER[:, 0], STATES @ [1, 2]


def read(*columns, likelihood="auto"):
    X = np.column_stack(columns).astype(float)
    starts = np.arange(len(X)) == 0
    channels = measure_channels(X, starts, likelihood)
    return channels, channels.read(X, starts)[0].values


UNTOUCHED = {
    "a meter": (METER, "gaussian"),
    "whole watts": (METER.round(), "gaussian"),
    "coarse rounding": ((METER / 40).round(), "gaussian"),
    "a rounded slow wave": ((50 * np.sin(np.arange(N) / 150)).round(), "gaussian"),
    "noise-free levels": (LEVELS, "gaussian"),
    "noise-free levels far apart": (STATES @ [10, 2000] - 5, "gaussian"),
    "a square wave": (3.0 * (np.arange(N) % 20 < 10), "gaussian"),
    "noise-free pulses": (7.0 * (np.arange(N) % 50 == 0), "gaussian"),
    "zero when off": (STATES[:, 0] * METER, "gaussian"),
    "zero when on": ((1 - STATES[:, 0]) * METER, "gaussian"),
    "rare counts": (rng.poisson(0.05, N), "poisson"),
    "switching counts": (rng.poisson(0.2 + 4 * LEVELS), "poisson"),
    "large counts": (rng.poisson(500, N), "gaussian"),
    "flags": (rng.random(N) < 0.9, "bernoulli"),
}


@pytest.mark.parametrize("name", UNTOUCHED)
def test_the_kind_is_recognised_and_no_true_reading_is_dropped(name):
    column, kind = UNTOUCHED[name]
    channels, values = read(column)
    assert KINDS[channels.kind[0]] == kind
    assert_allclose(channels.centre + channels.restore(values.T), column[:, None], atol=1e-9)


@pytest.mark.parametrize("column", [METER, METER.round()])
@pytest.mark.parametrize("holds", [3, 10, rng.integers(3, 11, N)])
def test_held_readings_are_missing(column, holds):
    held = column.repeat(holds)
    values = read(held, rng.normal(size=len(held)))[1]
    assert np.count_nonzero(~np.isnan(values[0])) == pytest.approx(N, rel=0.03)
    assert not np.isnan(values[1]).any()


@pytest.mark.parametrize("name", ["rare counts", "switching counts", "flags"])
@pytest.mark.parametrize("hold", [2, 7])
def test_held_counts_and_flags_are_read_once(name, hold):
    column, kind = UNTOUCHED[name]
    channels, values = read(column.repeat(hold))
    assert KINDS[channels.kind[0]] == kind
    assert_array_equal(values[0, ::hold], column)
    assert np.count_nonzero(~np.isnan(values)) == N


def rolled(column, width):
    return pd.Series(column).rolling(width).mean().to_numpy()


@pytest.mark.parametrize("width", [2, 5, 30])
def test_a_rolling_mean_is_undone(width):
    channels, values = read(rolled(METER, width), METER)
    assert channels.window.tolist() == [width, 1]
    undone = (channels.centre + channels.restore(values.T))[:, 0]
    assert np.nanstd(undone - METER) < np.nanstd(rolled(METER, width) - METER) / 3


def test_a_rolling_mean_under_further_noise_is_left_as_it_is():
    assert read(rolled(METER, 5) + rng.normal(0, 1, N))[0].window == 1


@given(st.lists(st.integers(1, 599), unique=True, max_size=5))
def test_readings_do_not_depend_on_the_batches(cuts):
    held = np.where(STATES[:120, 0], 0, METER[:120]).repeat(5)
    X = np.column_stack([held, rolled(np.where(np.arange(600) == 500, np.nan, METER[:600]), 3)])
    (channels, whole), tails, pieces = read(X), None, []
    for batch in np.split(X, sorted(cuts)):
        readings, tails = channels.read(batch, (np.arange(len(batch)) == 0) & (not pieces), tails)
        pieces.append(readings.values)
    assert (channels.hold[0], channels.window[1]) == (5, 3)
    assert_array_equal(np.hstack(pieces), whole)


@pytest.mark.parametrize(
    ("name", "code", "burst"),
    [
        *[("a meter", code, 1) for code in (-999, 65535, 0)],
        *[("whole watts", code, 3) for code in (-999, 65535)],
        ("whole watts", 0, 1),
        ("switching counts", -999, 1),
    ],
)
def test_sentinels_are_read_as_gaps(name, code, burst):
    is_lost = np.arange(N) % (50 * burst) >= 49 * burst
    coded, clean = (np.where(is_lost, mark, UNTOUCHED[name][0]) for mark in (code, np.nan))
    assert_array_equal(read(coded)[1], read(clean)[1])


def test_gaussian_channels_come_first_and_copies_count_once():
    counts = UNTOUCHED["switching counts"][0]
    X = np.column_stack([counts, METER, np.ones(N), 3 * counts + 0.5])
    channels, values = read(X)
    assert channels.order.tolist() == [1, 0]
    assert_allclose(channels.centre + channels.restore(values.T), X)


@pytest.mark.parametrize(
    ("likelihood", "wrong"), [("poisson", 0.5), ("poisson", -1), ("bernoulli", 2)]
)
def test_a_stated_kind_names_the_column_that_is_not_of_it(likelihood, wrong):
    with pytest.raises(ValueError, match=f"column 1 holds {wrong}"):
        read([0, 1, 0], [0, 1, wrong], likelihood=likelihood)


CELLS = st.sampled_from([0, 0, 1, 2, 7, -999, 0.25, 1e100, np.nan])


@given(hnp.arrays(float, st.tuples(st.integers(1, 60), st.integers(1, 3)), elements=CELLS))
@pytest.mark.filterwarnings("error::RuntimeWarning")
def test_any_table_is_read(X):
    channels, values = read(X)
    assert not np.isinf(values).any()
    assert np.isnan(values[np.isnan(X.T[channels.order])]).all()

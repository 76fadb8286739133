"""What the "auto" models share: pooling, knots and the stream's sample."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from sklearn_rational import RationalImputer
from sklearn_rational.categorization.learning.knots import Knots
from sklearn_rational.categorization.learning.pooling import pooled
from sklearn_rational.categorization.learning.stream import SETTLED_AFTER, Stream
from sklearn_rational.categorization.rows import Rows
from sklearn_rational.categorization.tables.batch import Batch
from tests.categorization.tables import auto, coded, published


@settings(max_examples=30, deadline=None, derandomize=True)
@given(st.integers(0, 999), st.sampled_from([1, 3, 40]), st.integers(0, 2))
def test_weights_pool_like_shuffled_copies(seed, n_discrete, n_numeric):
    rng = np.random.default_rng(seed)
    codes = rng.integers(-1, 2, (60, n_discrete), np.int32)
    rows = Rows(codes, rng.choice([1, 2.5, np.nan], (60, n_numeric)))
    weights = rng.integers(4, size=60)
    copies = rows.take(rng.permutation(np.repeat(np.arange(60), weights)))
    found, index = pooled(Batch(rows, weights.astype(float)), seed)
    expected, _ = pooled(Batch(copies, np.ones(weights.sum())), seed)
    assert len(found) == len(np.unique(np.nan_to_num(np.hstack(copies)), axis=0))
    assert_array_equal(np.hstack(found.rows), np.hstack(expected.rows))
    assert_array_equal(found.weights, expected.weights)
    assert_array_equal(np.hstack(found.rows)[index[weights > 0]], np.hstack(rows)[weights > 0])
    assert (index[weights == 0] == -1).all()


def test_knots_are_quantiles_that_an_outlier_or_a_heap_does_not_move():
    x = np.linspace(0, 1, 2001)
    numbers = np.column_stack([x, np.append(x[:-1], 999_999), np.maximum(x - 0.6, 0), x * np.nan])
    knots = Knots.of(numbers, np.ones(len(x)), 5)
    assert_allclose(knots.values[:2], [np.linspace(0, 1, 5)] * 2, atol=0.002)
    assert_allclose(knots.values[2], np.linspace(0, 0.4, 5), atol=0.002)
    assert knots.sizes.tolist() == [5, 5, 5, 1]
    assert_allclose(knots.upto[2], np.linspace(0.6, 1, 5), atol=0.002)


def streamed(n_calls, decay=1.0, seed=0):
    """Calls of 100 rows whose number is their place; one row in 1,000 is of class 1."""
    stream = Stream(0, 0.0, 1, complete=True)
    for start in range(0, 100 * n_calls, 100):
        places = np.arange(start, start + 100)[:, None]
        batch = Batch(Rows((places % 1000 == 0).astype(np.int32), 1.0 * places), np.ones(100))
        stream = stream.after(batch, decay, 400, decay < 1, seed)
    return stream


@pytest.mark.parametrize("decay", [1.0, 0.9])
def test_the_sample_is_bounded_and_stands_for_the_whole_stream(decay):
    weights = decay ** np.arange(49, -1, -1).repeat(100)
    samples = [streamed(50, decay, seed).sample for seed in range(20)]
    assert max(map(len, samples)) <= 450
    assert np.mean([s.weights.sum() for s in samples]) == pytest.approx(weights.sum(), rel=0.03)
    means = [np.average(s.rows.numbers[:, 0], weights=s.weights) for s in samples]
    assert np.mean(means) == pytest.approx(np.average(np.arange(5000), weights=weights), rel=0.02)
    assert all(s.rows.codes.sum() == 5 for s in samples)


def test_a_stream_keeps_its_sample_only_while_tuning_needs_it():
    assert streamed(4).complete
    assert not streamed(5).complete
    settled, batch = Stream(10**6, 1e6, SETTLED_AFTER * 400), streamed(1).sample
    assert settled.after(batch, 1.0, 400, False, 0).sample is None
    assert len(settled.after(batch, 0.9, 400, True, 0).sample) == 100


@pytest.mark.parametrize("make", [auto, published, lambda: RationalImputer(random_state=0)])
def test_a_row_of_weight_zero_leaves_no_value_behind(make):
    X, y = coded()
    X[0, 0], y[0] = 7, 9
    model = make().fit(X, y, sample_weight=np.arange(len(X)) > 0)
    assert model.categories_[0].tolist() == [0, 1, 2]
    assert 9 not in getattr(model, "classes_", [])
    assert len(model.assignments_) == len(X)
    model.partial_fit(X[:1], y[:1], sample_weight=[0])
    assert model.categories_[0].tolist() == [0, 1, 2]


@pytest.mark.parametrize("weights", [[1], [1, -1], [0, 0], [1, np.nan], [[1], [1]]])
def test_wrong_weights_are_named(weights):
    with pytest.raises(ValueError, match="sample_weight"):
        auto().fit([[0], [1]], [0, 1], sample_weight=weights)

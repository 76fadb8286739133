import itertools
import tracemalloc

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn.preprocessing import OneHotEncoder

from tests.categorization.tables import auto, coded, published


def raw_table():
    X, y = coded()
    X[:, [1, 2, 5]] %= 2
    return np.column_stack([X, np.full(len(X), 5)]), y


@pytest.mark.parametrize("make", [published, auto])
@pytest.mark.parametrize("drop", [None, "if_binary"])
@pytest.mark.parametrize("output", ["sparse", "dense", "pandas", "polars"])
def test_one_hot_equals_raw(make, drop, output):
    X, y = raw_table()
    X = np.array(list("abcdef"))[X]
    encoder = OneHotEncoder(drop=drop, sparse_output=output == "sparse")
    hot = encoder.set_output(transform=output if output[0] == "p" else "default").fit_transform(X)
    model = make().fit(hot, y)
    assert model.one_hot_ == ([3, 1, 1, 3, 3, 1, 1] if drop else [3, 2, 2, 3, 3, 2, 1])
    assert_allclose(model.predict_proba(hot), make().fit(X, y).predict_proba(X), atol=1e-12)


def test_blocks_are_found_beside_numbers():
    X, y = coded()
    frame = pd.get_dummies(pd.DataFrame(X).astype(str).assign(weight=np.linspace(0, 1, len(X))))
    model = published().fit(frame, y)
    assert model.feature_types_ == ["numeric"] + ["one_hot"] * 6


@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array])
def test_a_block_of_zeros_is_missing(container):
    X, y = coded()
    encoder = OneHotEncoder(handle_unknown="ignore", sparse_output=False).fit(X)
    gappy = np.where(np.eye(*X.shape), np.nan, X)
    hot = container(encoder.transform(np.nan_to_num(gappy, nan=9)))
    found = published(one_hot=[3] * 6).fit(hot, y).predict_proba(hot)
    assert_allclose(found, published().fit(gappy, y).predict_proba(gappy))


def test_a_value_that_training_lacks_joins_no_wrong_block():
    X, y = coded()
    X[0, 2] = 3
    hot = OneHotEncoder().fit_transform(X)
    found = published().fit(hot[1:], y[1:]).predict_proba(hot)
    assert_allclose(found, published().fit(X[1:], y[1:]).predict_proba(X))


@pytest.mark.parametrize("n_free", [1, 2, 7])
def test_complementary_binary_features_stay_apart(n_free):
    free = np.array(list(itertools.product([0, 1], repeat=n_free)) * 10)
    X = np.column_stack([1 - free[:, 0], free])
    assert published().fit(X, X[:, 0]).one_hot_ == [1] * (n_free + 1)


def test_a_binary_feature_may_mirror_the_first_value_of_the_next():
    X, y = coded()
    X[:, 0] = X[:, 1] > 0
    assert (
        published().fit(OneHotEncoder(drop="if_binary").fit_transform(X), y).one_hot_
        == [1] + [3] * 5
    )


def test_blocks_can_be_forbidden():
    X, y = coded()
    assert published(one_hot=False).fit(OneHotEncoder().fit_transform(X), y).one_hot_ == [1] * 18


@pytest.mark.parametrize("row", [[1, 1, 0], [0, 2, 0]])
def test_a_broken_block_is_refused(row):
    model = published(one_hot=[3]).fit(np.eye(3), [0, 1, 1])
    with pytest.raises(ValueError, match=r"one-hot block.*row 1"):
        model.predict([[1, 0, 0], row])


def test_sparse_input_is_never_made_dense():
    X = np.random.default_rng(0).integers(500, size=(20_000, 4))
    hot, y = OneHotEncoder().fit_transform(X), X[:, 0] % 2
    published().fit(hot[:5000], y[:5000]).predict(hot[:5])
    tracemalloc.start()
    published().fit(hot, y).predict(hot)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < hot.shape[0] * hot.shape[1] / 2


def test_a_dropped_column_is_the_value_of_a_row_of_zeros():
    X, y = coded(600)
    hot = OneHotEncoder(drop="first", sparse_output=False).fit_transform(X)
    model = auto().fit(hot, y)
    assert model.one_hot_ == [2] * 6
    assert published().fit(hot, y).one_hot_ == [1] * 12
    zeros, blank, both = (
        model.predict_proba(np.column_stack([np.full((3, 2), cell), hot[:3, 2:]]))
        for cell in (0, np.nan, 1)
    )
    assert_allclose(both, blank)
    assert not np.allclose(zeros, blank)
    with pytest.warns(UserWarning, match="neither all 0 nor a single 1"):
        model.predict(np.ones((9, 12)))


@pytest.mark.parametrize("density", [0.002, 0.02, 0.3])
def test_independent_flags_form_no_block(density):
    X = np.random.default_rng(0).random((1000, 200)) < density
    assert auto().fit(X, X[:, :9].any(axis=1)).one_hot_ == [1] * 200


def test_a_full_block_by_coincidence_does_not_hide_blocks_that_lack_a_column():
    names = np.random.default_rng(0).integers(4, size=(600, 8))
    names[:, 1] = np.where(names[:, 0] == 0, 1 + names[:, 1] % 3, 0)  # asked only after a 0
    dummies = OneHotEncoder(drop="first", sparse_output=False).fit_transform(names)
    model = auto().fit(dummies, names[:, 2] % 2)
    assert model.one_hot_[-6:] == [3] * 6
    assert model.predict(np.eye(24)[[0]] + np.eye(24)[[3]] + np.eye(24)[[6]]) == [1]

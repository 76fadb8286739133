"""Names that depend on another column within a cluster."""

import itertools

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from sklearn_rational import RationalImputer, RationalMixture


def chain_of_names(n_rows, seed):
    """A rating, and then names of which each mostly follows from an earlier column."""
    rng, columns = np.random.default_rng(seed), {}
    columns["rating"] = rng.integers(4, size=n_rows)
    for child, parent in {"a": "rating", "b": "a", "c": "b", "d": "b"}.items():
        follows = rng.permutation(4)[columns[parent]]
        columns[child] = np.where(rng.random(n_rows) < 0.7, follows, rng.integers(4, size=n_rows))
    names = {name: np.array(list("wxyz"))[columns[name]] for name in "abcd"}
    return pd.DataFrame(columns | names)


@pytest.fixture(scope="module")
def linked():
    """Its one cluster leaves all the dependence to the links."""
    X = chain_of_names(2000, 0)
    grid = pd.DataFrame(itertools.product(range(4), *["wxyz"] * 4), columns=X.columns)
    return X, grid, RationalMixture(n_clusters=1, random_state=0).fit(X)


def test_the_planted_links_are_found_and_no_others(linked):
    X, _, model = linked
    slots = {f.slot: f.name for f in model._encoder.features}
    found = {(slots[link.parent], slots[link.child]) for link in model._mixture.links}
    assert found == {("rating", "a"), ("a", "b"), ("b", "c"), ("b", "d")}
    shuffled = X.apply(np.random.default_rng(0).permutation)
    assert RationalMixture(random_state=0).fit(shuffled)._mixture.links == []


@pytest.mark.parametrize("n_clusters", [1, 3])
def test_densities_conditionals_and_samples_are_one_distribution(linked, n_clusters):
    X, grid, _ = linked
    model = RationalMixture(n_clusters=n_clusters, random_state=0).fit(X)
    assert model._mixture.links
    joint = np.exp(model.score_samples(grid)).reshape([4] * 5)
    assert joint.sum() == pytest.approx(1)
    for axis, column in enumerate(X):
        expected = np.moveaxis(joint / joint.sum(axis, keepdims=True), axis, -1)
        found = model.predict_column(grid, column).probabilities.reshape([4] * 6)
        np.testing.assert_allclose(found.take(0, axis), expected, rtol=1e-6)
    drawn = pd.DataFrame(model.sample(100_000), columns=X.columns).infer_objects()
    counts = drawn.value_counts().reindex(pd.MultiIndex.from_frame(grid), fill_value=0)
    assert stats.chisquare(counts, 100_000 * joint.ravel()).pvalue > 1e-3


@pytest.fixture(scope="module")
def addresses():
    """Three pairs of columns, with more combinations than there can be clusters."""
    places = np.random.default_rng(0).integers(30, size=(3, 1500))
    columns = {f"town{j}": [f"t{x}" for x in place] for j, place in enumerate(places)}
    columns |= {f"county{j}": [f"c{x % 6}" for x in place] for j, place in enumerate(places[:2])}
    return pd.DataFrame(columns | {"county2": places[2] % 5})


def test_a_town_fixes_its_county_in_fills_and_draws(addresses):
    imputer = RationalImputer(random_state=0).fit(addresses[:1000])
    new, counties = addresses[1000:], ["county0", "county1", "county2"]
    gaps = new.assign(**dict.fromkeys(counties, np.nan))
    assert (imputer.transform(gaps)[counties] == new[counties]).all(axis=None)
    assert ((imputer.draw(gaps, 1)[0][counties] == new[counties]).mean() > 0.85).all()
    towns = imputer.draw(new.assign(town0=None), 1)[0]["town0"]
    assert np.mean(towns.str[1:].astype(int) % 6 == new["county0"].str[1:].astype(int)) > 0.85


def test_links_learn_new_values_and_forget_old_ones(addresses):
    imputer = RationalImputer(half_life=500, random_state=0).fit(addresses)
    moved = addresses.assign(county0=addresses["county0"].where(addresses["town0"] != "t1", "new"))
    for batch in (moved[:750], moved[750:]):
        imputer.partial_fit(batch)
    filled = imputer.transform(moved.assign(county0=None))
    assert np.mean(filled["county0"] == moved["county0"]) > 0.99

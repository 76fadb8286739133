"""The mixture against enumeration, quadrature and planted clusters."""

import itertools
import pickle

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from scipy.integrate import trapezoid
from sklearn.datasets import load_iris, load_wine, make_blobs
from sklearn.metrics import adjusted_rand_score
from sklearn.preprocessing import OneHotEncoder

from sklearn_rational import RationalCategorizer, RationalMixture
from sklearn_rational.datasets import make_categorical_mixture


@pytest.fixture(scope="module")
def fitted(customers):
    return RationalMixture(random_state=0).fit(customers[0])


@pytest.mark.parametrize("inference", ["local_map", "particle_filter", "gibbs"])
def test_numbers_give_the_categorizers_model_without_labels(customers, inference):
    X, shared = customers[0][:80], {"inference": inference, "n_particles": 3, "random_state": 1}
    mixture = RationalMixture(0.3, 0.7, **shared).fit(X)
    categorizer = RationalCategorizer(0.3, 0.7, 1.0, **shared).partial_fit(X)
    np.testing.assert_array_equal(mixture.partitions_, categorizer.partitions_)
    np.testing.assert_array_equal(mixture.labels_, categorizer.assignments_)
    assert mixture.coupling_ == 0.3
    np.testing.assert_allclose(mixture.beta_[:3], [0.7, 0.7, np.nan])


def test_published_density_and_memberships_follow_the_equations():
    X = np.array([[0, -1.0], [0, -1.3], [1, 4.0], [1, 4.5], [0, 4.2]])
    prior = {"mu_0": 1.0, "sigma_0": 0.8, "lambda_0": 0.3, "a_0": 2.0}
    model = RationalMixture(
        0.4, 0.5, inference="particle_filter", n_particles=9, numeric_prior=prior, random_state=0
    ).fit(X)

    def likelihood(members):
        n, x = len(members), members[:, 1]
        mean = x.mean() if n else 0.0
        scatter = 2 * 0.8**2 + np.sum((x - mean) ** 2) + 0.3 * n / (0.3 + n) * (1 - mean) ** 2
        scale = np.sqrt(scatter / (2 + n) * (1 + 1 / (0.3 + n)))
        density = stats.t.pdf(2.0, 2 + n, (0.3 + n * mean) / (0.3 + n), scale)
        return density * (np.sum(members[:, 0] == 1) + 0.5) / (n + 1)

    def weights(seats):
        return np.array([0.4 * np.sum(seats == k) * likelihood(X[seats == k]) for k in set(seats)])

    old = model.partition_weights_ @ [weights(seats).sum() for seats in model.partitions_]
    expected = (old + 0.6 * likelihood(X[:0])) / (0.6 + 0.4 * 5)
    assert model.score_samples([[1, 2.0]])[0] == pytest.approx(np.log(expected))
    best = weights(model.labels_)
    np.testing.assert_allclose(model.predict_proba([[1, 2.0]])[0], best / best.sum())


def test_densities_conditionals_and_samples_are_one_distribution():
    X, _ = make_categorical_mixture(200, 3, n_values=3, n_clusters=3, beta=0.2, random_state=0)
    model = RationalMixture(categories=[[0, 1, 2]] * 3, random_state=0).fit(X)
    grid = np.array(list(itertools.product(range(3), repeat=3)))
    joint = np.exp(model.score_samples(grid))
    assert joint.sum() == pytest.approx(1)
    by_last = joint.reshape(9, 3)
    conditional = model.predict_column(grid[::3], -1).probabilities
    np.testing.assert_allclose(conditional, by_last / by_last.sum(axis=1, keepdims=True))
    counts = np.bincount(model.sample(50_000).astype(int) @ [9, 3, 1], minlength=27)
    assert stats.chisquare(counts, 50_000 * joint).pvalue > 1e-3


@pytest.mark.parametrize("column", ["height", "income", "claims"])
def test_a_numeric_conditional_is_the_ratio_of_densities(customers, fitted, column):
    X, group = customers
    row = X.iloc[[np.argmax(group == 2)]]
    distribution = fitted.predict_column(row, column)
    low, high = distribution.quantile([0.05, 0.95])[0]
    grid = np.linspace(max(low, 1), high, 400)
    joint = fitted.score_samples(row.loc[row.index.repeat(400)].assign(**{column: grid}))
    density = np.exp(joint - fitted.score_samples(row.assign(**{column: np.nan})))
    # Whether the claims are 0 is a score, and a missing score is summed out as if it were normal.
    rtol = 1e-4 if column == "claims" else 1e-6
    np.testing.assert_allclose(distribution.pdf(grid)[0], density, rtol=rtol)
    cdf = distribution.cdf([grid[0], high])[0]
    assert trapezoid(density, grid) == pytest.approx(cdf[1] - cdf[0], abs=1e-3)
    assert cdf[1] == pytest.approx(0.95, abs=2e-3)
    means = fitted.predict_column(X[group == 2], column).mean()
    assert means.mean() == pytest.approx(X[column][group == 2].mean(), rel=0.03)


def test_zeros_are_a_point_mass(customers, fitted):
    X, group = customers
    claims = fitted.predict_column(X[group == 0][:20], "claims")
    assert (np.diff(claims.cdf([-1e-9, 0])) > 0.95).all()
    np.testing.assert_allclose(claims.quantile(0.5), 0, atol=1e-9)


def test_samples_look_like_the_table(customers, fitted):
    X = customers[0]
    drawn = pd.DataFrame(fitted.sample(3000, random_state=0), columns=X.columns).infer_objects()
    assert set(drawn["region"]) == set(X["region"])
    assert (drawn["visits"] % 1 == 0).all()
    assert (drawn["claims"] == 0).mean() == pytest.approx((X["claims"] == 0).mean(), abs=0.04)
    assert stats.ks_2samp(drawn["income"], X["income"]).pvalue > 0.01
    assert drawn["height"].corr(drawn["claims"]) > 0.7


@pytest.mark.parametrize("seed", range(2))
def test_planted_clusters_are_found(seed):
    X, _, truth = make_categorical_mixture(5000, return_clusters=True, random_state=seed)
    model = RationalMixture(random_state=seed).fit(X)
    assert adjusted_rand_score(truth, model.labels_) >= 0.98
    assert np.mean(model.predict(X) == model.labels_) > 0.999
    np.testing.assert_allclose(model.weights_, np.bincount(model.labels_) / 5000)


def test_skewed_zero_heavy_and_count_columns_add_no_clusters(customers, fitted):
    assert adjusted_rand_score(customers[1], fitted.labels_) > 0.97


def test_a_slanted_blob_is_one_cluster_and_separate_blobs_are_not():
    X, truth = make_blobs(600, centers=[[0, 0], [0, 12], [9, 30]], random_state=0)
    X = X @ [[3, 3], [-0.4, 0.4]]
    assert adjusted_rand_score(truth, RationalMixture(random_state=0).fit_predict(X)) == 1
    assert RationalMixture(random_state=0).fit(X[truth == 0]).n_clusters_ == 1


def test_classes_that_overlap_stay_apart():
    rng = np.random.default_rng(0)
    shares, truth = rng.dirichlet(np.ones(3), (4, 8)), rng.integers(4, size=2000)
    X = (rng.random((2000, 8, 1)) > shares.cumsum(axis=-1)[truth, :, :-1]).sum(axis=-1)
    ceiling = adjusted_rand_score(truth, np.log(shares)[:, range(8), X].sum(axis=-1).argmax(axis=0))
    model = RationalMixture(random_state=0).fit(np.array(list("abc"))[X])
    assert model.n_clusters_ == 4
    assert ceiling - 0.03 < adjusted_rand_score(truth, model.labels_) < 0.85


def test_ratings_of_one_trait_are_one_cluster_whose_samples_keep_the_correlations():
    rng = np.random.default_rng(0)
    latent = rng.normal(size=(600, 1)) + rng.normal(size=(600, 7))
    X = np.column_stack([np.rint(latent[:, :4]).clip(-2, 2), latent[:, 4:6] > 0, latent[:, 6]])
    model = RationalMixture(random_state=0).fit(X)
    assert model.n_clusters_ == 1
    np.testing.assert_allclose(np.corrcoef(model.sample(5000).T), np.corrcoef(X.T), atol=0.07)


@pytest.mark.parametrize("priors", [(), (0.5, 1.0)])
@pytest.mark.parametrize("n_clusters", [1, 2, 5])
def test_a_count_can_be_insisted_on(customers, priors, n_clusters):
    X = customers[0]
    model = RationalMixture(*priors, n_clusters=n_clusters, random_state=0).fit(X[:300])
    assert len(set(model.labels_)) == n_clusters
    assert model.partial_fit(X[300:]).predict_proba(X).shape == (600, n_clusters)


def test_a_bad_count_is_named():
    with pytest.raises(ValueError, match="n_clusters must be None or an integer"):
        RationalMixture(n_clusters=0).fit([[0], [1]])


def test_a_whole_weight_is_that_many_copies(customers):
    X, weights = customers[0][:150], np.arange(150) % 4
    weighted = RationalMixture(random_state=0).fit(X, sample_weight=weights)
    repeated = RationalMixture(random_state=0).fit(X.loc[X.index.repeat(weights)][::-1])
    np.testing.assert_allclose(weighted.score_samples(X), repeated.score_samples(X))
    np.testing.assert_array_equal(weighted.labels_, repeated.predict(X))


def test_a_fitted_model_does_not_grow_with_its_rows():
    X = np.random.default_rng(0).normal(size=(1500, 20))
    stored = pickle.dumps(RationalMixture(n_particles=1, random_state=0).fit(X))
    assert len(stored) < X.nbytes / 4
    assert not any(cell.tobytes() in stored for cell in np.sort(X, axis=0)[100:-100:50].ravel())


@pytest.mark.parametrize(
    "cell", [{"region": "moon"}, {"visits": 500}, {"children": 500}, {"height": -1e9}]
)
def test_an_impossible_row_scores_below_every_real_one(customers, cell):
    X = customers[0].assign(children=np.arange(600) % 5)
    model = RationalMixture(n_particles=2, random_state=0).fit(X)
    assert -200 < model.score_samples(X[:1].assign(**cell))[0] < model.score_samples(X).min() - 2


@pytest.mark.parametrize("n_clusters", [1, 3])
def test_a_wide_table_is_clustered_in_its_factors(n_clusters):
    rng, truth = np.random.default_rng(0), np.arange(240) % n_clusters
    X = rng.normal(rng.normal(size=(n_clusters, 300))[truth]) + 2 * rng.normal(size=(240, 1))
    model = RationalMixture(random_state=0).fit(X)
    assert adjusted_rand_score(truth, model.labels_) == 1
    assert model.score(X[:50]) > model.score(rng.permuted(X[:50], axis=0)) + 100
    assert np.corrcoef(model.sample(500)[:, :2].T)[0, 1] == pytest.approx(
        np.corrcoef(X[:, :2].T)[0, 1], abs=0.1
    )


def test_sparse_blocks_are_the_raw_columns():
    X, _ = make_categorical_mixture(300, 8, n_clusters=3, beta=1, random_state=0)
    X = X.astype(str).astype(object) + "th"  # names, which like a block have no order
    blocks = OneHotEncoder().fit_transform(X)
    raw, encoded = (RationalMixture(random_state=0).fit(table) for table in (X, blocks))
    np.testing.assert_allclose(encoded.predict_proba(blocks), raw.predict_proba(X))
    assert (encoded.sample(20).sum(axis=1) == 8).all()
    with pytest.raises(ValueError, match="toarray"):
        RationalMixture().fit(blocks.multiply(np.arange(300.0)[:, None]))


@pytest.mark.parametrize("load", [load_iris, load_wine])
def test_real_measurements(load):
    X, y = load(return_X_y=True)
    labels = [RationalMixture(random_state=seed).fit_predict(X) for seed in range(3)]
    assert np.mean([adjusted_rand_score(y, found) for found in labels]) > 0.65


def test_noise_is_one_cluster():
    rng = np.random.default_rng(0)
    X = np.column_stack([rng.integers(4, size=(400, 5)), rng.normal(size=(400, 2))])
    assert RationalMixture(random_state=0).fit(X).n_clusters_ == 1


def test_wide_noise_is_not_one_cluster_a_row():
    X = np.random.default_rng(0).integers(2, size=(60, 1000))
    assert RationalMixture(n_particles=2, random_state=0).fit(X).n_clusters_ == 1


def test_units_do_not_matter(customers, fitted):
    X = customers[0].assign(income=lambda t: t["income"] * 2.0**40)
    model = RationalMixture(random_state=0).fit(X)
    np.testing.assert_array_equal(model.labels_, fitted.labels_)
    assert model.score(X) == pytest.approx(fitted.score(customers[0]) - 40 * np.log(2))


@pytest.mark.filterwarnings("ignore:Column 'id'")
def test_noise_columns_and_identifiers_do_no_harm():
    X, _, truth = make_categorical_mixture(600, n_clusters=3, return_clusters=True, random_state=0)
    noise = np.random.default_rng(0).integers(3, size=(600, 200))
    table = pd.DataFrame(np.hstack([X, noise])).add_prefix("x")
    model = RationalMixture(random_state=0).fit(table.assign(id=[f"c{i}" for i in range(600)]))
    assert adjusted_rand_score(truth, model.labels_) > 0.97
    assert np.median(model.beta_[20:220]) > 10 * np.median(model.beta_[:20])


def test_a_row_far_from_everything_still_has_a_cluster():
    X = np.random.default_rng(0).normal(np.repeat([[0] * 30, [9] * 30], 100, axis=0))
    model = RationalMixture(random_state=0).fit(X)
    assert model.predict_proba(np.full((1, 30), 1e9)).sum() == pytest.approx(1)
    assert model.explain(np.full((1, 30), 1e9), 1)["cluster"] == [-1]


def test_a_numeric_prior_holds():
    X = np.random.default_rng(0).normal(size=(50, 1))
    prior = {"mu_0": 3.0, "sigma_0": 0.5, "lambda_0": 1e6, "a_0": 1e6}
    distribution = (
        RationalMixture(numeric_prior=prior, random_state=0).fit(X).predict_column(X[:1], 0)
    )
    np.testing.assert_allclose(distribution.quantile([0.16, 0.5, 0.84]), [[2.5, 3, 3.5]], atol=0.25)


def test_a_given_number_holds_while_the_other_is_learned(customers):
    assert RationalMixture(coupling=0.2, random_state=0).fit(customers[0]).coupling_ == 0.2
    model = RationalMixture(beta=[0.1, 3, 1, 1, 1, 1], random_state=0).fit(customers[0])
    np.testing.assert_allclose(model.beta_[:2], [0.1, 3])


@pytest.mark.parametrize("column", ["weight", 6, 1.5, None])
def test_an_unknown_column_is_named(customers, fitted, column):
    with pytest.raises(ValueError, match=f"column must be.*{column}"):
        fitted.predict_column(customers[0], column)

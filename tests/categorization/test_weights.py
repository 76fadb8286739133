"""Row weights and fading in the published model, against slow sums."""

import numpy as np
import pytest

from sklearn_rational._progress import Progress
from sklearn_rational.categorization.families.layout import SIZE, make_prior
from sklearn_rational.categorization.inference.methods import METHODS, Method
from sklearn_rational.categorization.inference.posterior import Posterior
from sklearn_rational.categorization.rows import Rows

PRIOR = make_prior(0.4, np.array([2, 3]), np.full(5, 0.5), np.array([[0.0, 1, 1, 1]]))


def make_rows(n, seed=0):
    rng = np.random.default_rng(seed)
    numbers = np.where(rng.random((n, 1)) < 0.2, np.nan, rng.normal(size=(n, 1)))
    return Rows(rng.integers(-1, [2, 3], size=(n, 2)).astype(np.int32), numbers)


def learned(name, rows, posterior=None, n_sweeps=3, **more):
    method = Method(name, 1 if name == "local_map" else 4, n_sweeps * (name == "gibbs"), 0)
    posterior = posterior or Posterior.before_any_row(PRIOR, method)
    return posterior.extended(PRIOR, rows, None, Progress(), **more)


def counted(rows, seats, weights):
    stats = np.zeros((PRIOR.n_stats, seats.max() + 1))
    for codes, (x,), k, weight in zip(*rows, seats, weights, strict=True):
        stats[SIZE, k] += weight
        for start, code in zip(PRIOR.starts, codes, strict=False):
            stats[[start, start + 1 + code], k] += weight * (code >= 0)
        stats[-3:, k] += 0 if np.isnan(x) else weight * x ** np.arange(3)
    return stats


@pytest.mark.parametrize("half_life", [None, 20])
@pytest.mark.parametrize("name", METHODS)
def test_a_whole_weight_is_that_many_copies(name, half_life):
    rows, weights = make_rows(30), np.arange(30) % 3 + 1
    weighted = learned(name, rows, weights=weights.astype(float), half_life=half_life)
    copied = learned(name, rows.take(np.repeat(np.arange(30), weights)), half_life=half_life)
    np.testing.assert_array_equal(weighted.pooled, copied.pooled)
    assert weighted.log_evidence == copied.log_evidence
    assert weighted.seats.shape[1] == 30


def test_gibbs_does_not_depend_on_the_order_of_the_rows():
    rows = make_rows(60)
    shuffled = rows.take(np.random.default_rng(0).permutation(60))
    np.testing.assert_array_equal(learned("gibbs", rows).pooled, learned("gibbs", shuffled).pooled)


@pytest.mark.parametrize("half_life", [None, 7])
@pytest.mark.parametrize("name", METHODS)
def test_each_row_counts_by_its_weight_and_its_age(name, half_life):
    rows, weights = make_rows(40), np.random.default_rng(1).uniform(0.1, 1, 40)
    posterior = learned(name, rows, weights=weights, half_life=half_life)
    left = [
        w * 0.5 ** (weights[i + 1 :].sum() / (half_life or np.inf)) for i, w in enumerate(weights)
    ]
    for p, seats in enumerate(posterior.seats):
        expected = counted(rows, seats, left)
        np.testing.assert_allclose(posterior.partitions.clusters(p), expected, atol=1e-4)


@pytest.mark.parametrize("name", METHODS)
def test_an_endless_stream_keeps_few_clusters(name):
    posterior, counts = None, []
    for seed in range(60):
        posterior = learned(name, make_rows(50, seed), posterior, half_life=2)
        counts.append(posterior.partitions.n_clusters.max())
    assert max(counts[30:]) < 2 * max(counts[:10])
    assert posterior.pooled[SIZE].sum() == pytest.approx(1 / (1 - 0.5**0.5))


@pytest.mark.parametrize("name", METHODS)
def test_fading_does_not_depend_on_how_a_stream_is_cut(name):
    rows, options = make_rows(50), {"half_life": 10, "n_sweeps": 0}
    first = learned(name, rows.take(slice(20)), **options)
    cut, whole = (
        learned(name, rows.take(slice(20, 50)), first, **options),
        learned(name, rows, **options),
    )
    np.testing.assert_allclose(cut.pooled, whole.pooled)
    assert cut.log_evidence == pytest.approx(whole.log_evidence)

"""n_chains_proba_ is sure only where the series is."""

from itertools import product

import numpy as np
import pytest
from scipy.stats import norm

from sklearn_rational import InfiniteFactorialHMM
from sklearn_rational.datasets import make_on_off_sources
from sklearn_rational.factorial.search.faint import log_ratio


def test_a_faint_chain_is_summed_over_all_its_paths():
    errors, size, on, off = np.random.default_rng(0).normal(size=7), 0.8, 0.1, 0.3
    moves, share, total = np.array([[1 - on, on], [off, 1 - off]]), on / (on + off), 0
    for path in map(np.array, product((0, 1), repeat=7)):
        prior = (share if path[0] else 1 - share) * moves[path[:-1], path[1:]].prod()
        total += prior * norm.pdf(errors, size * (path - share)).prod()
    assert log_ratio(errors, size, on, off) == pytest.approx(
        np.log(total / norm.pdf(errors).prod())
    )


def count_probabilities(third, seed):
    weights = [[5, 0], [1, 4], [third, 0]]
    X, _ = make_on_off_sources(1000, weights=weights, noise=0.5, random_state=seed)
    return np.pad(InfiniteFactorialHMM(random_state=0).fit(X).n_chains_proba_, (0, 4))


def test_the_count_is_in_doubt_only_with_a_faint_chain():
    absent, faint = (np.array([count_probabilities(w, s)[:4] for s in range(8)]) for w in (0, 0.35))
    assert absent[:, 2].mean() > 0.9
    assert faint[:, 3].mean() > 0.2
    assert ((faint[:, 3] > 0.05) & (faint[:, 3] < 0.95)).sum() >= 4

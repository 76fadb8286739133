"""The prior's three constructions, against each other and against the published facts."""

from collections import Counter
from itertools import combinations_with_replacement, product

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from scipy.special import beta, gamma

from sklearn_rational import mibp
from sklearn_rational.factorial import prior

FORMS = {"buffet": {}, "sticks": {"method": "sticks"}, "finite": {"n_chains": 300}}
N_DRAWS = 2000


def counts_of(*paths):
    return prior.count_transitions(np.array(paths, bool), np.arange(len(paths[0])) == 0)


def probability(columns, *hyper, **options):
    return np.exp(mibp.log_probability(np.transpose(columns), *hyper, **options))


@pytest.fixture(scope="module", params=FORMS)
def draws(request):
    form = FORMS[request.param]
    return [mibp.sample(3, 0.8, 3, 2, random_state=seed, **form) for seed in range(N_DRAWS)]


def test_number_of_chains_is_poisson(draws):
    sizes, mean = np.array([states.shape[1] for states in draws]), 0.8 * (1 + 1 / 2 + 1 / 3)
    expected = np.append(stats.poisson.pmf(range(5), mean), stats.poisson.sf(4, mean))
    assert stats.chisquare(np.bincount(np.minimum(sizes, 5)), N_DRAWS * expected).pvalue > 1e-3


def test_every_construction_draws_from_log_probability(draws):
    seen = Counter(tuple(sorted(map(tuple, states.T))) for states in draws)
    histories = list(product([0, 1], repeat=3))[1:]
    classes = [c for n in (1, 2) for c in combinations_with_replacement(histories, n)]
    observed = [seen[columns] for columns in classes]
    expected = [N_DRAWS * probability(columns, 0.8, 3, 2) for columns in classes]
    test = stats.chisquare(
        [*observed, N_DRAWS - sum(observed)], [*expected, N_DRAWS - sum(expected)]
    )
    assert test.pvalue > 1e-3


def test_alpha_chains_are_on_at_first_and_more_later(draws):
    n_on = np.mean([states.sum(axis=1) for states in draws], axis=0)
    assert n_on[0] == pytest.approx(0.8, abs=4 * np.sqrt(0.8 / N_DRAWS))
    assert n_on[0] < n_on[1] < n_on[2]


def test_finite_model_sums_to_one_and_matches_the_gamma_functions():
    histories = list(product([0, 1], repeat=3))
    classes = combinations_with_replacement(histories, 3)
    assert sum(probability(c, 1.3, 4, 2, n_chains=3) for c in classes) == pytest.approx(1)
    c00, c01, c10, c11 = 1, 2, 1, 1
    published = 1.3 * gamma(1.3 + c01) * gamma(c00 + 1) / gamma(1.3 + c00 + c01 + 1)
    published *= beta(4 + c11, 2 + c10) / beta(4, 2)
    assert probability([[0, 1, 1, 0, 1]], 1.3, 4, 2, n_chains=1) == pytest.approx(published)


def test_finite_model_tends_to_the_infinite_one():
    columns = [[0, 1, 1, 0], [0, 1, 1, 0], [1, 0, 0, 1], [0, 0, 0, 0]]
    finite = probability(columns, 2, 5, 1, n_chains=10**8)
    assert finite == pytest.approx(probability(columns, 2, 5, 1), rel=1e-6)
    assert mibp.log_probability(np.empty((2, 0)), 2, 5, 1) == pytest.approx(-3)


@pytest.mark.parametrize("alpha", [0.1, 7])
@pytest.mark.parametrize("lead", [[], [0, 0, 0, 0, 0]])
def test_buffet_rule(alpha, lead):
    def next_is_on(path):
        on, off = (probability([[*path, state]], alpha, 10, 1) for state in (1, 0))
        return on / (on + off)

    path = [*lead, 1, 1, 0, 1, 1]
    assert next_is_on(path) == pytest.approx((2 + 10) / (10 + 1 + 1 + 2))
    assert next_is_on(path) == pytest.approx(mibp.stay_probability(np.c_[path], 10, 1)[0])
    assert next_is_on([*path, 0]) == pytest.approx(2 / (len(lead) + 2 + 1))
    assert next_is_on([*path, 0]) == pytest.approx(prior.on_probability(counts_of([*path, 0]))[0])


def test_stay_rate_does_not_depend_on_the_on_rate():
    # Under "sticks" the first chain has the largest on rate, and the last a tiny one.
    stays = {0: [], -1: []}
    for seed in range(1500):
        states = mibp.sample(40, 1.5, 10, 1, method="sticks", random_state=seed)
        for m, outcomes in stays.items():
            if states.shape[1] > 1 and states[:-1, m].any():
                outcomes.append(states[states[:, m].argmax() + 1, m])
    assert_allclose([np.mean(outcomes) for outcomes in stays.values()], 10 / 11, atol=0.025)


@pytest.mark.parametrize("a", [0.025, 0.5])
def test_prior_stay_probability_and_stationary_share(a):
    rng = np.random.default_rng(0)
    states = prior.draw_chains(np.full(2000, a), rng.beta(10, 1, 2000), 60, rng)
    begun = states[states[:, :-1].any(axis=1)]
    stayed = begun[np.arange(len(begun)), begun.argmax(axis=1) + 1]
    assert stayed.mean() == pytest.approx(10 / 11, abs=0.025)
    rates = np.array([a]), np.array([0.9])
    share = prior.draw_chains(*rates, 100_000, rng).mean()
    assert share == pytest.approx(a / (1 - 0.9 + a), abs=0.015)
    assert mibp.stationary_share(*rates)[0] == pytest.approx(a / (1 - 0.9 + a))


def test_a_rare_chain_keeps_the_prior_stay_rate():
    rare, busy = [0] * 98 + [1, 0], [1, 0] * 50
    stay = mibp.stay_probability(np.c_[rare, busy], 10, 1)
    assert_allclose(stay, [10 / 12, 10 / 61])


@pytest.mark.parametrize("form", FORMS.values())
def test_the_rates_returned_are_those_that_drew_the_chains(form):
    states, a, b = mibp.sample(20_000, 3, 3, 2, return_rates=True, random_state=0, **form)
    assert np.array_equal(states, mibp.sample(20_000, 3, 3, 2, random_state=0, **form))
    assert_allclose(states.mean(axis=0), mibp.stationary_share(a, b), atol=0.03)
    busy = a > 0.05
    assert busy.any()
    assert_allclose(mibp.stay_probability(states, 3, 2)[busy], b[busy], atol=0.04)


def test_each_series_starts_off():
    counts = prior.count_transitions(np.array([[1, 1, 1, 0]], bool), np.array([1, 0, 1, 0], bool))
    assert np.ravel(counts).tolist() == [0, 2, 1, 1]


@pytest.mark.parametrize(
    ("call", "name"),
    [
        (lambda: mibp.sample(0, 1, 1, 1), "n_steps"),
        (lambda: mibp.sample(5, -1, 1, 1), "alpha"),
        (lambda: mibp.sample(10**6, 1e9, 1, 1), "alpha.*memory"),
        (lambda: mibp.sample(5, 1, 1, np.nan), "delta"),
        (lambda: mibp.sample(5, 1, 1, 1, method="urn"), "method"),
        (lambda: mibp.stationary_share(0.1, [0.5, 1.5]), "stay_rate"),
        (lambda: mibp.stay_probability([[1]], 0, 1), "gamma"),
        (lambda: mibp.log_probability([0, 1], 1, 1, 1), "states"),
        (lambda: mibp.log_probability([[2]], 1, 1, 1), "states"),
        (lambda: mibp.log_probability([[1, 1]], 1, 1, 1, n_chains=1), "n_chains"),
    ],
)
def test_bad_arguments_are_named(call, name):
    with pytest.raises(ValueError, match=name):
        call()

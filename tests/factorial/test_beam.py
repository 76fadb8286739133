"""Each term of the additive model against an enumeration of all paths, and against simulation."""

from itertools import pairwise, product

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats
from scipy.linalg import block_diag

from sklearn_rational.factorial.emissions.model import Background, Groups, Model, Rotation
from sklearn_rational.factorial.inference import decoding, kalman
from sklearn_rational.factorial.inference.decoding import Effort
from sklearn_rational.factorial.prior import FixedHyperparameters
from sklearn_rational.factorial.search.rates import fit_rates
from sklearn_rational.factorial.series import SPIKE_SCALE, Readings
from sklearn_rational.factorial.simulation import simulate

EXHAUSTIVE = Effort(64, 600.0)
FRACTIONS, FRACTION_WEIGHTS = np.polynomial.legendre.leggauss(12)


def build(n_groups=2, n_gaussian=2, n_counts=0, regime_rates=((1, 0), (1, 0)), **terms):
    """A plain model, with ``terms`` in place of the fields that they name."""
    rng, n_regimes = np.random.default_rng(1), len(regime_rates) - 1
    weights = np.hstack(
        [rng.normal(size=(n_groups, n_gaussian)), 2 * rng.random((n_groups, n_counts))]
    )

    def changed(record):
        return record._replace(**{
            name: np.broadcast_to(terms[name], np.shape(old)).astype(np.asarray(old).dtype)[()]
            for name, old in record._asdict().items() if name in terms
        })  # fmt: skip

    none, noise = np.zeros(n_groups), np.outer(5.0 ** np.arange(n_regimes), [0.3, 0.5][:n_gaussian])
    groups = Groups(
        weights, np.ones(n_groups, int), rng.uniform(0.1, 0.3, n_groups),
        rng.uniform(0.6, 0.9, n_groups), np.zeros((n_groups, 2)), none, none,
        np.ones(n_groups, int), np.ones((n_groups, 3)),
    )  # fmt: skip
    background = Background(np.zeros((2, n_gaussian)), 0 * noise, noise, *np.zeros((2, n_gaussian)))
    return Model(
        changed(groups), rng.random(n_gaussian + n_counts), changed(background),
        terms.get("rotation", Rotation.identity(n_gaussian)), np.array(regime_rates, float),
        terms.get("blur", 0.0), np.full(n_gaussian, terms.get("floor", -np.inf)),
        np.array(terms.get("dispersion", 0.0)),
    )  # fmt: skip


def draw(model, n_steps, seed=0):
    is_binary = np.arange(len(model.baseline)) > model.n_gaussian  # the second count is a flag
    values, states = simulate(model, is_binary, n_steps, np.random.default_rng(seed))
    return Readings.of(values, np.arange(n_steps) == 0, model.n_gaussian, is_binary), states


def chain_probability(path, a, b, duration):
    total, age = stats.bernoulli.pmf(path[0], a / (1 - b + a)), 1
    for before, now in pairwise(path):
        if duration[1]:
            survival = stats.norm(*duration).sf(np.log([age - 0.5, age + 0.5]))
            b = survival[1] / survival[0]
        p_on = b if before else a
        total, age = total * (p_on if now else 1 - p_on), age + 1 if now == before else 1
    return total


def ramp_probabilities(n_steps, a, b, grades, pace):
    """P(path) for each path of a gradual chain, by following it from grade to grade."""
    states = [(level, 1) for level in range(grades)] + [(grades - i, -1) for i in range(grades)]
    table = np.zeros((len(states), len(states)))
    for i, (level, sign) in enumerate(states):
        going, moved = 1.0, 0
        while not moved or (level + sign * moved) % grades:
            stop = pace[min(moved, 2)] if moved or level % grades else (b if level else 1 - a)
            table[i, states.index((level + sign * moved, sign))] = going * stop
            going, moved = going * (1 - stop), moved + 1
        table[i, states.index((level + sign * moved, -sign))] = going
    first, chances = np.linalg.matrix_power(table, 2**12)[0], {}
    for path in product(range(len(states)), repeat=n_steps):
        if chance := first[path[0]] * table[path[:-1], path[1:]].prod():
            levels = tuple(states[i][0] / grades for i in path)
            chances[levels] = chances.get(levels, 0) + chance
    return chances


def gaussian_density(y, model, counts, regimes, fractions):
    """p(the Gaussian channels | a path), from the covariance of all their cells."""
    groups, background, n_steps = model.groups, model.background, len(regimes)
    before = np.pad(counts, ((0, 0), (1, 0)))[:, :-1]
    calm = np.where(np.array(regimes) == len(background.noise), 0, regimes)
    means, covariances, size_effects = [], [], []
    for d in range(model.n_gaussian):
        w, lag, (a, b) = groups.weights[:, d], background.lag[d], background.memory[:, d]
        level, rows = 0.0, [np.eye(1, n_steps + 1)[0]] * 2  # b in terms of its start and the shocks
        for t in range(n_steps):
            level = lag * level + (1 - lag) * w @ counts[:, t]
            unseen = (1 - fractions[t]) * (1 - lag) * w @ (counts - before)[:, t]
            means.append(model.baseline[d] + level - unseen)
            rows.append(a * rows[-1] + b * rows[-2] + np.eye(n_steps + 1)[t + 1])
        effect, shocks = np.array(rows[2:]), [background.spread[d], *background.drift[calm, d]]
        noise = background.noise[calm, d] + (groups.chain_noise * w**2) @ before
        covariances.append(effect * shocks @ effect.T + np.diag(noise))
        sizes = (
            (1 - lag) * w[:, None] * np.sqrt(groups.size_variance[:, None] * abs(counts - before))
        )
        size_effects.append(np.hstack([effect[:, 1:] * row for row in sizes]))
    size_effect = np.vstack(size_effects)
    covariance = block_diag(*covariances) + size_effect @ size_effect.T
    seen = ~np.isnan(y.ravel())
    error, covariance = (y.ravel() - means)[seen], covariance[np.ix_(seen, seen)]
    return np.exp(-error @ np.linalg.solve(covariance, error) / 2) / np.sqrt(
        np.linalg.det(2 * np.pi * covariance)
    )


def density(readings, model, counts, regimes):
    n, total = model.n_gaussian, 1.0
    is_spike = np.array(regimes) == len(model.background.noise)
    if np.diff(counts, prepend=0)[:, is_spike].any():
        return 0.0  # the beam leaves out the paths that switch during a spike
    for step in readings.values[:n, is_spike].T:
        cells = step[~np.isnan(step)]
        total *= stats.multivariate_t(shape=SPIKE_SCALE**2 * np.eye(len(cells)), df=1).pdf(cells)
    rates = (model.baseline[:, None] + model.groups.weights.T @ counts)[n:]
    for y, rate, is_binary in zip(readings.values[n:], rates, readings.is_binary[n:], strict=True):
        pmf = stats.bernoulli.pmf(y, 1 - np.exp(-rate)) if is_binary else stats.poisson.pmf(y, rate)
        if not is_binary and (odds := model.dispersion.max()):
            pmf = stats.nbinom.pmf(y, rate / odds, 1 / (1 + odds))
        total *= np.nanprod(pmf)
    if not n:
        return total
    matrix = np.diag(1 / model.rotation.unit)
    for mirror in model.rotation.mirrors:
        matrix = (np.eye(n) - 2 * np.outer(mirror, mirror)) @ matrix
    y = readings.values[:n]
    y = np.where(is_spike, np.nan, matrix @ y if len(model.rotation.mirrors) else y)
    total *= abs(np.linalg.det(matrix)) ** np.count_nonzero(~np.isnan(y).any(axis=0))
    sharp = [(1.0, 1.0)]
    blurred = [
        (1.0, 1 - model.blur),
        *zip((FRACTIONS + 1) / 2, model.blur * FRACTION_WEIGHTS / 2, strict=True),
    ]
    switches = np.diff(counts, prepend=counts[:, :1]).any(axis=0)
    options = product(*(blurred if model.blur and switch else sharp for switch in switches))
    return total * sum(
        np.prod(weights) * gaussian_density(y, model, counts, regimes, fractions)
        for fractions, weights in (zip(*option, strict=True) for option in options)
    )


def enumerate_paths(readings, model):
    """p(readings), and each chain's P(on | readings), the first of tied chains being on first."""
    groups, n_steps = model.groups, len(readings.starts)
    owner, priors = np.repeat(np.arange(len(groups.copies)), groups.copies), {}
    paths = list(product([0, 1], repeat=n_steps))
    rates = zip(groups.on_rate, groups.stay_rate, groups.duration, strict=True)
    chances = [{path: chain_probability(path, *each) for path in paths} for each in rates]
    for m in np.flatnonzero(groups.grades > 1):
        ramp = groups.on_rate[m], groups.stay_rate[m], groups.grades[m], groups.pace[m]
        chances[m] = ramp_probabilities(n_steps, *ramp)
    for chains in product(*(chances[m] for m in owner)):
        counts = tuple(map(tuple, (owner == np.arange(len(chances))[:, None]) @ np.array(chains)))
        chance = np.prod([chances[m][path] for m, path in zip(owner, chains, strict=True)])
        priors[counts] = priors.get(counts, 0) + chance
    total, on = 0.0, 0.0
    for regimes in product(range(len(model.regime_rates)), repeat=n_steps):
        if chance := model.regime_rates[(0, *regimes[:-1]), regimes].prod():
            for counts, prior in priors.items():
                joint = chance * prior * density(readings, model, np.array(counts), regimes)
                total += joint
                on += joint * (decoding.chains_of(counts, groups.copies) > 0)
    return total, on / total


REGIMES = (0.7, 0.2, 0.1), (0.3, 0.6, 0.1), (0.5, 0.2, 0.3)
MOVING = {"memory": [[1.0, 1.2], [0.0, -0.5]], "drift": 0.2, "spread": 0.7}
GRADUAL = {"n_groups": 1, "grades": 4, "pace": [0.5, 0.3, 0.6]}
# The steps for which the beam is exact: a merge loses the background and the ages of all but one.
TERMS = {
    "plain": (4, {}),
    "regimes and spikes": (3, {"n_groups": 1, "regime_rates": REGIMES}),
    "chain noise": (3, {"chain_noise": [0.5, 0.1]}),
    "tied": (3, {"copies": [3, 1]}),
    "counts and flags": (3, {"n_gaussian": 0, "n_counts": 2}),
    "large counts": (3, {"n_gaussian": 0, "n_counts": 1, "weights": [[30], [9]], "on_rate": 0.9}),
    "bursts": (3, {"n_gaussian": 0, "n_counts": 2, "dispersion": [1.5, 0]}),
    "large bursts": (
        3,
        {"n_gaussian": 0, "n_counts": 1, "weights": 40, "on_rate": 0.9, "dispersion": [3.0]},
    ),
    "all three kinds": (3, {"n_gaussian": 1, "n_counts": 2, "copies": [1, 2]}),
    "shared noise": (3, {"rotation": Rotation(np.array([0.5, 3.0]), np.array([[0.6, 0.8]]))}),
    "blur": (3, {"n_groups": 1, "blur": 0.4, "weights": [1.5, -1.0]}),
    "background": (2, MOVING),
    "background in regimes": (2, {**MOVING, "n_groups": 1, "regime_rates": REGIMES}),
    "size": (2, {"n_gaussian": 1, "memory": [[1], [0]], "drift": 0.1, "size_variance": [0.3, 0.1]}),
    "size in two channels": (3, {"n_groups": 1, "size_variance": 0.3}),
    "lag": (2, {"lag": [0.6, 0.0]}),
    "ramps": (3, {**GRADUAL, "chain_noise": 0.2, "size_variance": 0.3}),
    "ramps beside a sharp chain": (3, {**GRADUAL, "n_groups": 2, "grades": [3, 1]}),
    "ramps in counts": (3, {**GRADUAL, "n_gaussian": 1, "n_counts": 2}),
    "durations": (2, {"duration": [[0.5, 0.6], [0.0, 0.0]]}),
}


@pytest.mark.parametrize("name", TERMS)
def test_the_beam_matches_enumeration(name):
    n_steps, terms = TERMS[name]
    model = build(**terms)
    readings = draw(model, n_steps, seed=3)[0]
    if n_steps > 2 and "rotation" not in terms:
        readings.values[-1, 1] = np.nan
        readings = Readings.of(*readings[:4])
    likelihood, on = enumerate_paths(readings, model)
    filtered = decoding.run_filter(readings, model, effort=EXHAUSTIVE)
    assert filtered.log_likelihood == pytest.approx(np.log(likelihood), abs=1e-6)
    if not model.blur:  # a blurred switch is reported at the step that shows most of it
        assert_allclose(filtered.probabilities[:, -1], on[:, -1], atol=1e-6)
        assert_allclose(decoding.on_probabilities(readings, model, EXHAUSTIVE), on, atol=1e-5)


def test_drawn_paths_follow_the_posterior():
    model = build(n_groups=1, n_gaussian=0, n_counts=2, weights=0.4)
    readings, n_draws = draw(model, 4, seed=3)[0], 4000
    luck = np.random.default_rng(0).random((n_draws, 4))
    drawn = [path.counts[0] for path in decoding.trace_paths(readings, model, luck, EXHAUSTIVE)[0]]
    paths, rates = np.array(list(product([0, 1], repeat=4))), model.groups[2:5]
    joint = [
        chain_probability(path, *(field[0] for field in rates))
        * density(readings, model, path[None], [0] * 4)
        for path in paths
    ]
    shares = (np.array(drawn[1:]) == paths[:, None]).all(axis=2).mean(axis=1)
    assert max(joint) < 0.7 * sum(joint)
    assert_allclose(shares, joint / np.sum(joint), atol=2 / np.sqrt(n_draws))


def test_a_ramp_is_refitted_under_the_law_that_the_beam_uses():
    path = (0, 0.25, 0.25, 1, 1, 0)
    groups, given = build(**GRADUAL).groups, FixedHyperparameters(1.0, 1.0, 1.0)
    groups, _, log_path = fit_rates(groups, np.array([path]), np.arange(6) == 0, given, timed=True)
    ramp = groups.on_rate[0], groups.stay_rate[0], 4, groups.pace[0]
    expected = 1 - ramp[0]  # in a refit, a series comes from off
    for piece in (path[:4], path[3:]):
        expected *= ramp_probabilities(len(piece), *ramp)[piece]
        expected /= ramp_probabilities(1, *ramp)[piece[:1]]
    assert log_path[0] == pytest.approx(np.log(expected))


@pytest.mark.parametrize(
    "terms", [{**MOVING, "drift": 0.02}, {"lag": 0.4}, {"duration": [0.8, 0.3]}], ids=str
)
def test_merging_loses_little_where_the_switches_are_clear(terms):
    model = build(n_groups=1, weights=[3.0, -4.0], on_rate=0.6, stay_rate=0.6, **terms)
    readings, states = draw(model, 7, seed=4)
    likelihood, on = enumerate_paths(readings, model)
    path, log_likelihood = decoding.best_path(readings, model, EXHAUSTIVE)
    assert 0 < states.sum() < 7
    assert log_likelihood == pytest.approx(np.log(likelihood), abs=0.1)
    assert_array_equal(path.counts, on > 0.5)


def test_the_kalman_smoother_matches_the_dense_covariance():
    model, rng = build(n_groups=1, weights=0.0, **MOVING), np.random.default_rng(0)
    y, background = rng.normal(size=(2, 6)), model.background
    y[0, 2] = np.nan

    def log_density(**changes):
        changed = model._replace(background=background._replace(**changes))
        return np.log(gaussian_density(y, changed, np.zeros((1, 6)), [0] * 6, [1] * 6))

    noise, drift = (np.repeat(part.T, 6, axis=1) for part in (background.noise, background.drift))
    residual, starts = y - model.baseline[:, None], np.arange(6) == 0
    fit = kalman.smooth(residual, noise, drift, background.memory, background.spread, starts)
    assert fit.log_likelihood.sum() - 11 * np.log(2 * np.pi) / 2 == pytest.approx(log_density())
    for name in ("noise", "drift"):
        slope = (log_density(**{name: getattr(background, name) + 1e-7}) - log_density()) / 1e-7
        twice = getattr(fit, f"{name}_seen") - getattr(fit, f"{name}_expected")
        assert twice.sum() / 2 == pytest.approx(slope, rel=1e-4)


SIMULATED = {
    "drift": MOVING,
    "lag": {"lag": 0.5},
    "blur": {"blur": 0.4},
    "dispersion": {
        "n_gaussian": 1,
        "n_counts": 1,
        "weights": [[2, 3], [3, 1]],
        "dispersion": [0, 2.0],
    },
    "chain_noise": {"chain_noise": 0.2},
    "size_variance": {"size_variance": 0.3},
    "duration": {"duration": [1.5, 0.4]},
    "pace": {"grades": [6, 1], "pace": [0.5, 0.3, 0.6], "noise": 0.03},
    "noise": {"regime_rates": ((0.9, 0.1, 0), (0.2, 0.8, 0), (1, 0, 0))},
    "weights": {"n_counts": 2, "copies": [2, 1], "noise": 0.1},
}


@pytest.mark.parametrize("name", SIMULATED)
def test_a_simulated_series_is_likeliest_under_the_model_that_drew_it(name):
    model = (
        build(**{"weights": [[2, -3], [3, 1]]} | SIMULATED[name])
        if name != "weights"
        else build(**SIMULATED[name])
    )
    readings = draw(model, 3000)[0]

    def score(factor):
        if name in Model._fields:
            scaled = model._replace(**{name: factor * getattr(model, name)})
            return decoding.run_filter(readings, scaled).log_likelihood
        part = "groups" if name in Groups._fields else "background"
        record = getattr(model, part)
        scaled = record._replace(**{name: factor * getattr(record, name)})
        return decoding.run_filter(readings, model._replace(**{part: scaled})).log_likelihood

    assert score(1) > max(score(0.6), score(1.6))


def test_a_simulated_background_stays_above_its_floor():
    model = build(n_groups=1, weights=0.0, noise=1e-12, floor=-1.0, **MOVING)
    assert -1.001 < draw(model, 2000)[0].values.min() < -0.9

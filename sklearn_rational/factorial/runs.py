"""The independent pieces of a fit. Each takes a seed and changes none of its arguments."""

from typing import NamedTuple

import numpy as np

from sklearn_rational._typing import BoolArray, FloatArray
from sklearn_rational.factorial import prior, smoothing
from sklearn_rational.factorial.additive import Additive
from sklearn_rational.factorial.chains import Chains, Parameters
from sklearn_rational.factorial.ica import ICA
from sklearn_rational.factorial.ica_search import SHAPES, ICASearch, ica_score
from sklearn_rational.factorial.noise import GAUSSIAN, Noise
from sklearn_rational.factorial.noise_search import model_error
from sklearn_rational.factorial.search import Search
from sklearn_rational.factorial.series import Priors, Series, Tick
from sklearn_rational.factorial.slice_sampler import sweep

MAX_ROUNDS = 30
PILOT_PIECES, PILOT_STEPS = 4, 2500  # a longer series is searched on a few pieces of it first
TRACES = ("n_chains", "log_likelihood", "alpha", "gamma", "delta")


class Solution(NamedTuple):
    states: BoolArray
    parameters: Parameters
    priors: Priors
    score: float
    finished: bool = True


def build(series: Series, states: BoolArray, parameters: Parameters) -> Chains:
    """A model that owns fresh copies, since a worker's arguments may be shared or read-only."""
    series = Series(series.values.copy(), series.starts.copy(), *series[2:])
    weights, baseline, noise = parameters[:3]
    noise = Noise(noise.variance.copy(), noise.load_noise.copy(), noise.squarings)
    parts = series, states.copy(), weights.copy(), baseline.copy(), noise
    shape = parameters.source_shape
    return Additive(*parts) if shape is None else ICA(*parts, shape)


def no_chains(series: Series, priors: Priors, ica: bool) -> Solution:
    n_channels, none = len(series.values), np.empty(0)
    squarings = 3 if priors.robust and not ica else GAUSSIAN
    parameters = Parameters(
        weights=np.empty((0, n_channels)),
        baseline=np.maximum(0, priors.least_baseline),
        noise=Noise(np.ones(n_channels), np.zeros(n_channels), squarings),
        on_rate=none,
        stay_rate=none,
        source_shape=(priors.source_shape or SHAPES[-1]) if ica else None,
    )
    return Solution(np.empty((0, len(series.starts)), bool), parameters, priors, 0.0)


def find_mode(series: Series, priors: Priors, ica: bool, seed: list[int], tick: Tick) -> Solution:
    """Search from no chains."""
    rng, n_steps = np.random.default_rng(seed), len(series.starts)
    pilot = series
    if n_steps > PILOT_PIECES * PILOT_STEPS:
        firsts = np.linspace(0, n_steps - PILOT_STEPS, PILOT_PIECES).astype(int)
        pilot = series.take((firsts[:, None] + np.arange(PILOT_STEPS)).ravel())

    def begin(model: Chains) -> Search | ICASearch:
        if isinstance(model, ICA):
            return ICASearch(model, priors, rng, tick)
        assert isinstance(model, Additive)
        return Search(model, priors, rng, tick)

    def from_nothing() -> Search | ICASearch:
        return begin(build(pilot, *no_chains(pilot, priors, ica)[:2]))

    search = from_nothing()
    finished = search.run(3)
    if isinstance(search, Search) and priors.robust:
        tolerance = model_error(search.model)
        if tolerance.max() > 0.02:
            priors = priors._replace(tolerance=tolerance)
            search, finished = from_nothing(), False
    finished = finished or search.run(MAX_ROUNDS)
    if pilot is not series:
        parameters = search.model.parameters(priors.given)
        extend = smoothing.filtered_sources if ica else smoothing.decode
        search = begin(extend(series.take(np.arange(n_steps)), parameters))
        finished = search.run(MAX_ROUNDS)
    if isinstance(search, Search) and priors.robust:
        search.shed_noise()
    return _solution(search.model, priors, search.score)._replace(finished=finished)


def sample(
    series: Series, start: Solution, from_prior: bool, n_sweeps: int, seed: list[int], tick: Tick
) -> tuple[FloatArray, Solution | None]:
    """Run the slice sampler; return its TRACES and, if it began at a prior draw, where it ended."""
    rng, priors, n_steps = np.random.default_rng(seed), start.priors, len(series.starts)
    model = build(series, start.states, start.parameters)
    hyper = priors.given.typical(len(model.weights), n_steps)
    if from_prior:
        paths = prior.draw_buffet(n_steps, hyper, rng)
        model.add_chains(priors.draw_weights(len(paths), rng))
        for m, path in enumerate(paths):
            model.set_chain(m, path)
    traces = np.empty((len(TRACES), n_sweeps))
    for i in range(n_sweeps):
        hyper, log_likelihood = sweep(model, hyper, priors, rng, tick)
        traces[:, i] = len(model.weights), log_likelihood, *hyper
    if not from_prior:
        return traces, None
    if isinstance(model, ICA):
        return traces, _solution(model, priors, ica_score(model, priors))
    assert isinstance(model, Additive)
    score = model.fit_weights(priors) + prior.log_marginal(model.counts(), n_steps, priors.given)
    return traces, _solution(model, priors, score + model.log_likelihood())


def _solution(model: Chains, priors: Priors, score: float) -> Solution:
    """Order the chains by the variance they add to the standardised channels, largest first."""
    share = model.states.mean(axis=1)
    if isinstance(model, ICA):  # a source's sign is arbitrary
        model.weights = model.weights * np.where(model.weights.sum(axis=1) < 0, -1, 1)[:, None]
    else:
        share *= 1 - share
    model.keep_chains(np.argsort(-share * (model.weights**2).sum(axis=1), kind="stable"))
    return Solution(model.states, model.parameters(priors.given), priors, score)

"""The stages of a fit. Each consists of independent runs, which change none of their arguments."""

from functools import partial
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
from sklearn_rational.factorial.tasks import Tasks
from sklearn_rational.factorial.twins import resolve_twins

MAX_ROUNDS = 30
MOST_REBUILDS = 6
LEAST_ICA_NOISE = 0.1  # in standard units
PILOT_PIECES, PILOT_STEPS = 4, 2500  # a longer series is searched on a few pieces of it first
TRACES = ("n_chains", "log_likelihood", "alpha", "gamma", "delta")


class Solution(NamedTuple):
    states: BoolArray
    parameters: Parameters
    priors: Priors
    score: float
    finished: bool = True


def build(series: Series, states: BoolArray, parameters: Parameters) -> Chains:
    parts = series, states.copy(), *parameters[:3]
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


def fit(
    series: Series, priors: Priors, ica: bool, from_prior: bool, n_sweeps: int, tasks: Tasks
) -> tuple[Solution, FloatArray, FloatArray]:
    """Return the best solution, the score of each, and the TRACES of each sampler run."""
    solutions = [no_chains(series, priors, ica)] * tasks.n_runs
    traces = np.zeros((tasks.n_runs, len(TRACES), n_sweeps))
    if len(series.values):  # some channel varies
        if not from_prior:
            solutions = find_modes(series, priors, ica, tasks)
        task = partial(sample, series, _best(solutions), from_prior, n_sweeps)
        traces[:], ends = zip(*tasks.run("Sampling", task), strict=True)
        solutions = list(ends) if from_prior else solutions
    return _best(solutions), np.array([solution.score for solution in solutions]), traces


def find_modes(series: Series, priors: Priors, ica: bool, tasks: Tasks) -> list[Solution]:
    n_steps, pilot = len(series.starts), series
    if n_steps > PILOT_PIECES * PILOT_STEPS:
        firsts = np.linspace(0, n_steps - PILOT_STEPS, PILOT_PIECES).astype(int)
        pilot = series.take((firsts[:, None] + np.arange(PILOT_STEPS)).ravel())
    start = no_chains(pilot, priors, ica)
    solutions = tasks.run("Searching", partial(search, pilot, start.parameters, priors))
    priors = _best(solutions).priors
    if np.any(priors.tolerance):
        task = partial(search_with_tolerance, pilot, _best(solutions).parameters, priors)
        solutions = tasks.run("Allowing for model error", task)
    if pilot is not series:
        task = partial(search, series, _best(solutions).parameters, priors)
        solutions = tasks.run("Searching all steps", task)
    return solutions


def search(
    series: Series, start: Parameters, priors: Priors, rng: np.random.Generator, tick: Tick
) -> Solution:
    """Climb from the chains that ``start`` finds in the series.

    A search that meets model error stops early, and returns priors that allow for it.
    """
    if start.source_shape is not None:
        model = smoothing.filtered_sources(series, start, tick=tick)
        if priors.robust:  # with next to no noise, EM stalls and chains patch its errors
            priors = priors._replace(noise_scale=LEAST_ICA_NOISE**2 * len(series.starts) / 2)
        ica = ICASearch(model, priors, rng, tick)
        finished = ica.run(MAX_ROUNDS)
        return _solution(ica.model, priors, ica.score, finished)
    additive = Search(smoothing.decode(series, start, tick), priors, rng, tick)
    finished, is_fresh = additive.ascend(2), not len(start.weights)
    if is_fresh and priors.robust and not np.any(priors.tolerance):
        tolerance = model_error(additive.model)
        if tolerance.any():  # to go on would only add patches
            tolerance = np.maximum(tolerance, np.median(tolerance))  # lest one channel rule
            return _solution(additive.model, priors._replace(tolerance=tolerance), additive.score)
    for _ in range(MOST_REBUILDS if is_fresh else 0):
        if not additive.rebuild():
            break
        finished = False
    finished = finished or additive.ascend(MAX_ROUNDS)
    resolve_twins(additive)
    if priors.robust and not np.any(priors.tolerance):  # the allowance does this job already
        additive.shed_noise()
    return _solution(additive.model, priors, additive.score, finished)


def search_with_tolerance(
    series: Series, strict: Parameters, priors: Priors, rng: np.random.Generator, tick: Tick
) -> Solution:
    """Real data has many local optima, so climb from no chains, from too many, and from those
    found under plain Gaussian noise, where no misfit can pass for a spike."""
    plain_series, plain_priors = series._replace(spike_rate=0.0), priors._replace(robust=False)
    plain = no_chains(plain_series, plain_priors, ica=False).parameters
    plain = search(plain_series, plain, plain_priors, rng, tick).parameters
    empty = no_chains(series, priors, ica=False).parameters
    plain = plain._replace(noise=plain.noise._replace(squarings=empty.noise.squarings))
    return _best([search(series, start, priors, rng, tick) for start in (empty, strict, plain)])


def sample(
    series: Series,
    start: Solution,
    from_prior: bool,
    n_sweeps: int,
    rng: np.random.Generator,
    tick: Tick,
) -> tuple[FloatArray, Solution | None]:
    """Run the slice sampler; return its TRACES and, if it began at a prior draw, where it ended."""
    priors, n_steps = start.priors, len(series.starts)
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


def _best(solutions: list[Solution]) -> Solution:
    return max(solutions, key=lambda solution: solution.score)


def _solution(model: Chains, priors: Priors, score: float, finished: bool = True) -> Solution:
    """Order the chains by the variance they add to the standardised channels, largest first."""
    share = model.states.mean(axis=1)
    if isinstance(model, ICA):  # a source's sign is arbitrary
        model.weights = model.weights * np.where(model.weights.sum(axis=1) < 0, -1, 1)[:, None]
    else:
        share *= 1 - share
    model.keep_chains(np.argsort(-share * (model.weights**2).sum(axis=1), kind="stable"))
    return Solution(model.states, model.parameters(priors.given), priors, score, finished)

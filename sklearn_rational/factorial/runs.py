"""The stages of a fit. Each consists of independent runs, which change none of their arguments."""

from functools import partial
from typing import NamedTuple

import numpy as np

from sklearn_rational._typing import BoolArray, FloatArray
from sklearn_rational.factorial import colour, prior, smoothing
from sklearn_rational.factorial.additive import Additive
from sklearn_rational.factorial.chains import Chains, Parameters
from sklearn_rational.factorial.inference.sampling import TRACES, run_sampler
from sklearn_rational.factorial.noise import GAUSSIAN, Noise
from sklearn_rational.factorial.noise_search import model_error, trace_shape
from sklearn_rational.factorial.search.additive import Search
from sklearn_rational.factorial.series import Priors, Series, Tick, weight_variance
from sklearn_rational.factorial.tasks import Tasks
from sklearn_rational.factorial.twins import resolve_twins
from sklearn_rational.factorial.whitened import map_parameters, map_series

MAX_ROUNDS = 30
MOST_REBUILDS = 6
MOST_WHITENINGS = 3
PILOT_PIECES, PILOT_STEPS = 4, 2500  # a longer series is searched on a few pieces of it first


class Solution(NamedTuple):
    states: BoolArray
    parameters: Parameters
    priors: Priors
    score: float
    finished: bool = True
    is_clear: bool = False  # no sign that another search could do better
    whitening: FloatArray | None = None  # the map to the channels that the parameters are for


def no_chains(series: Series, priors: Priors) -> Solution:
    n_channels, none = len(series.values), np.empty(0)
    squarings = 3 if priors.robust else GAUSSIAN
    parameters = Parameters(
        weights=np.empty((0, n_channels)),
        baseline=np.maximum(0, priors.least_baseline),
        noise=Noise(np.ones(n_channels), np.zeros(n_channels), squarings),
        on_rate=none,
        stay_rate=none,
        source_shape=None,
    )
    return Solution(np.empty((0, len(series.starts)), bool), parameters, priors, 0.0)


def fit(
    series: Series, priors: Priors, from_prior: bool, n_sweeps: int, tasks: Tasks
) -> tuple[Solution, FloatArray, FloatArray]:
    """Return the best solution, the score of each, and the TRACES of each sampler run."""
    solutions = [no_chains(series, priors)] * tasks.n_runs
    traces = np.zeros((tasks.n_runs, len(TRACES), n_sweeps))
    if len(series.values):  # some channel varies
        if not from_prior:
            solutions = find_modes(series, priors, tasks)
        series = _mapped(series, _best(solutions).whitening)
        task = partial(sample, series, _best(solutions), from_prior, n_sweeps)
        traces[:], ends = zip(*tasks.run("Sampling", task), strict=True)
        solutions = list(ends) if from_prior else solutions
    return _best(solutions), np.array([solution.score for solution in solutions]), traces


def find_modes(series: Series, priors: Priors, tasks: Tasks) -> list[Solution]:
    n_steps, pilot = len(series.starts), series
    if n_steps > PILOT_PIECES * PILOT_STEPS:
        firsts = np.linspace(0, n_steps - PILOT_STEPS, PILOT_PIECES).astype(int)
        pilot = series.take((firsts[:, None] + np.arange(PILOT_STEPS)).ravel())
    start = no_chains(pilot, priors)
    may_whiten = priors.robust and not priors.positive  # a map would skew the bounds
    task = partial(search, pilot, start.parameters, priors, may_whiten=may_whiten)
    solutions = tasks.run("Searching", task, _is_clear)
    best, whitening = _best(solutions), None
    if np.any(best.priors.tolerance):
        task = partial(search_with_tolerance, pilot, best.parameters, best.priors)
        solutions = tasks.run("Allowing for model error", task)
    elif may_whiten and not best.is_clear:
        solutions, whitening = search_whitened(pilot, solutions, tasks)
    if pilot is not series:
        best = _best(solutions)
        task = partial(search, _mapped(series, whitening), best.parameters, best.priors)
        solutions = tasks.run("Searching all steps", task)
    return [solution._replace(whitening=whitening) for solution in solutions]


def search_whitened(
    series: Series, solutions: list[Solution], tasks: Tasks
) -> tuple[list[Solution], FloatArray | None]:
    """Map the channels so that they share no noise, and search again, for as long as they do."""
    whitening = None
    for n_left in reversed(range(MOST_WHITENINGS)):
        best = _best(solutions)
        model = Additive(_mapped(series, whitening), best.states, *best.parameters[:3])
        if (found := colour.whitening(model)) is None:
            break
        step, variance = found
        whitening = step if whitening is None else step @ whitening
        mapped = map_series(series, whitening)
        start = map_parameters(best.parameters, step, variance)
        priors = best.priors._replace(weight_variance=weight_variance(mapped), grain=0.0)
        task = partial(search, mapped, start, priors, may_whiten=n_left > 0)
        solutions = tasks.run("Allowing for shared noise", task, _is_clear)
    return solutions, whitening


def search(
    series: Series,
    start: Parameters,
    priors: Priors,
    rng: np.random.Generator,
    tick: Tick,
    may_whiten: bool = False,
) -> Solution:
    """Climb from the chains that ``start`` finds in the series.

    A search that meets model error stops early, and returns priors that allow for it. If the caller
    ``may_whiten`` the channels, so does one that meets shared noise.
    """
    additive = Search(smoothing.decode(series, start, tick), priors, rng, tick)
    additive.settle()
    is_fresh = not len(start.weights)
    if is_fresh:
        additive.grow()
    finished = additive.ascend(2)
    if is_fresh and priors.strict and not priors.coloured:
        tolerance = model_error(additive.model)
        if tolerance.any():  # to go on would only add patches
            tolerance = np.maximum(tolerance, np.median(tolerance))  # lest one channel rule
            return _solution(additive.model, priors._replace(tolerance=tolerance), additive.score)
    # The chains of an earlier search have been told from noise already.
    is_vetted = (
        finished and not priors.coloured and len(additive.model.weights) <= len(start.weights)
    )
    found, sheds = [], priors.strict and not is_vetted
    if sheds and additive.shed_colour():
        # Without the chains that traced it, decoding can bend the true ones to the noise.
        unbent = _finish(additive, True)
        if may_whiten and colour.whitening(additive.model) is not None:
            return unbent
        if not len(trace_shape(additive.model, priors.grain)):
            found.append(unbent)
        additive.settle()
        finished = False
    for _ in range(MOST_REBUILDS if is_fresh else 0):
        if not additive.rebuild():
            break
        finished = False
    finished = finished or additive.ascend(MAX_ROUNDS)
    resolve_twins(additive)
    if sheds:
        additive.shed_noise()
    return _best([*found, _finish(additive, finished)])


def _finish(search: Search, finished: bool) -> Solution:
    model, priors, score = search.model.copy(), search.priors, search.score
    if priors.strict and not search.is_white:
        score += search.evidence(model).gain  # so that restarts compare fairly
    is_clear = finished and search.is_clear
    return _solution(model, priors, score, finished)._replace(is_clear=is_clear)


def search_with_tolerance(
    series: Series, strict: Parameters, priors: Priors, rng: np.random.Generator, tick: Tick
) -> Solution:
    """Real data has many local optima, so climb from no chains, from too many, and from those
    found under plain Gaussian noise, where no misfit can pass for a spike."""
    plain_series, plain_priors = series._replace(spike_rate=0.0), priors._replace(robust=False)
    plain = no_chains(plain_series, plain_priors).parameters
    plain = search(plain_series, plain, plain_priors, rng, tick).parameters
    empty = no_chains(series, priors).parameters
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
    state = Additive(series, start.states, *start.parameters[:3])
    traces, model, _ = run_sampler(state, priors, n_sweeps, rng, tick, from_prior=from_prior)
    if not from_prior:
        return traces, None
    assert isinstance(model, Additive)
    score = model.fit_weights(priors) + prior.log_marginal(model.counts(), n_steps, priors.given)
    return traces, _solution(model, priors, score + model.log_likelihood())


def _is_clear(solution: Solution) -> bool:
    return solution.is_clear


def _mapped(series: Series, whitening: FloatArray | None) -> Series:
    return series if whitening is None else map_series(series, whitening)


def _best(solutions: list[Solution]) -> Solution:
    return max(solutions, key=lambda solution: solution.score)


def _solution(model: Chains, priors: Priors, score: float, finished: bool = True) -> Solution:
    """Order the chains by the variance they add to the standardised channels, largest first."""
    share = model.states.mean(axis=1)
    share *= 1 - share
    model.keep_chains(np.argsort(-share * (model.weights**2).sum(axis=1), kind="stable"))
    return Solution(model.states, model.parameters(priors.given), priors, score, finished)

"""A search for the sources of the ICA model.

Births and deaths alternate with stochastic EM. A move is kept if it raises the score: the filter's
log likelihood, in which chains and amplitudes are integrated out, less a BIC penalty for each
chain. A long series is searched on stretches of it, to which those explained worst are added until
they bring no further source.
"""

from collections.abc import Iterator
from functools import cache, partial

import numpy as np
from scipy.special import gammaincinv

from sklearn_rational._typing import FloatArray
from sklearn_rational.factorial import prior
from sklearn_rational.factorial.emissions.base import ChainState
from sklearn_rational.factorial.emissions.ica import ICA
from sklearn_rational.factorial.emissions.sources import MEAN_VARIANCE, SourceModel
from sklearn_rational.factorial.inference.propagation import filter_sources
from sklearn_rational.factorial.inference.recursions import RAREST, transition_matrices
from sklearn_rational.factorial.search.fitting import Found
from sklearn_rational.factorial.series import Priors, Readings, Tick
from sklearn_rational.factorial.tasks import Tasks

SPIKE_RATE = 1e-3
SHAPES = (0.125, 0.25, 0.5, 1.0)  # what "auto" chooses from
FIRST_SHAPE = 0.25  # for counting sources; under a smaller one, a surplus source fills in the body
SHAPE_MARGIN = 0.08  # nats an on-step; heavier tails bridge the gaps between a speaker's words
LEAST_ROBUST_NOISE = 0.1  # in standard units; with less, EM stalls and chains patch its errors
LEAST_ON_STEPS = 20  # a rarer chain is charged as much
SCALE_PRIOR_STEPS = 5  # the weight of a source's present scale against its draws
MAX_ROUNDS = 30
STAGE_SWEEPS = 10  # of EM, between two looks at the score
TRIAL_STAGES, FINAL_STAGES = 3, 3
N_BIRTHS = 4, 12  # that must fail in a row: on FIRST_STRETCHES, and at most on a shorter series
N_MERGES = 2
WINDOW = 16  # steps, from which a birth takes its direction
SPIKE_QUANTILE = 0.98  # louder steps are scaled down to it, or spikes would draw every birth
SAME_DIRECTION = 0.8  # the cosine above which a dying source leaves its activity to another
STRETCH, FIRST_STRETCHES, ADDED_STRETCHES = 250, 8, 4
N_QUANTILES = 4096


def no_sources(priors: Priors) -> SourceModel:
    baseline, none = np.maximum(0, priors.least_baseline), np.empty(0)
    weights, shape = np.empty((0, len(baseline))), priors.source_shape or FIRST_SHAPE
    spike_rate = SPIKE_RATE if priors.robust else 0.0
    return SourceModel(weights, baseline, np.ones(len(baseline)), none, none, shape, spike_rate)


def fit_sources(
    series: Readings, priors: Priors, n_chains: int | None, tasks: Tasks
) -> list[Found]:
    """What each search found."""
    if not len(series.values):  # no channel varies
        never = np.full(n_chains or 0, RAREST)
        model = no_sources(priors)._replace(
            weights=np.empty((len(never), 0)), on_rate=never, stay_rate=never
        )
        return [Found(model, 0.0, True, {len(never): 0.0})]
    return tasks.run("Searching", partial(search_sources, series, priors, n_chains))


def search_sources(
    series: Readings,
    priors: Priors,
    n_chains: int | None,
    rng: np.random.Generator,
    tick: Tick,
) -> Found:
    """One search from no chains, for ``n_chains`` of them if that is given."""
    model, stretch = no_sources(priors), np.arange(len(series.starts)) // STRETCH
    chosen, wanted = np.zeros(stretch[-1] + 1, bool), FIRST_STRETCHES
    while True:
        unexplained = np.bincount(stretch, _unexplained(series, model, tick))
        ranked = np.argsort(np.where(chosen, np.inf, -unexplained), kind="stable")
        if not chosen.any():  # from the loudest to the quietest, which shows the noise
            ranked = ranked[np.linspace(0, len(ranked) - 1, wanted).astype(int)]
        chosen[ranked[:wanted]], wanted, n_before = True, ADDED_STRETCHES, len(model.weights)
        pilot = series.take(np.flatnonzero(chosen[stretch]))
        search = SourceSearch(pilot, model, priors, n_chains, rng, tick)
        finished = search.run()
        model = search.state.model(priors.given)
        if chosen.all() or (len(model.weights) <= n_before and chosen.sum() > FIRST_STRETCHES):
            break
    by_count = dict(search.by_count)
    if priors.source_shape is None and search.n_chains:
        search.choose_shape()
        if search.state.source_shape != FIRST_SHAPE:  # the count is then open again
            by_count = search.by_count = {search.n_chains: search.score}
            finished = search.run()
        model = search.state.model(priors.given)
    if not chosen.all():
        search = SourceSearch(series, model, priors, n_chains, rng, tick)
    search.run_em(search.state, STAGE_SWEEPS * (FINAL_STAGES if chosen.all() else 1))
    by_count = {n_chains: 0.0} if n_chains else by_count
    return found_sources(search.state, priors)._replace(finished=finished, by_count=by_count)


def found_sources(state: ICA, priors: Priors) -> Found:
    """The state's model, with the loudest source first and each one's arbitrary sign fixed."""
    state = state.copy()
    state.weights *= np.where(state.weights.sum(axis=1) < 0, -1, 1)[:, None]
    power = state.states.sum(axis=1) * (state.weights**2).sum(axis=1)
    state.keep_chains(np.argsort(-power, kind="stable"))
    return Found(state.model(priors.given), score_sources(state, priors), True, {})


def score_sources(state: ICA, priors: Priors) -> float:
    log_likelihood = filter_sources(state.series, state.model(priors.given)).evidence.sum()
    return float(log_likelihood) - chain_penalty(state)


def chain_penalty(state: ChainState) -> float:
    """BIC: for each weight and rate of a chain, half the log of the steps that bear on it."""
    n_parameters, n_on = state.weights.shape[1] + 2, state.states.sum(axis=1)
    return float(n_parameters * np.log(LEAST_ON_STEPS + n_on).sum() / 2)


def _unexplained(series: Readings, model: SourceModel, tick: Tick) -> FloatArray:
    """Each step's squared residual in units of the noise, on a log scale that tames spikes."""
    signal = model.weights.T @ filter_sources(series, model, tick=tick).sources
    squares = (series.values - model.baseline[:, None] - signal) ** 2
    return np.log1p(np.nansum(squares / model.noise_variance[:, None], axis=0))


@cache
def _quantiles(shape: float) -> FloatArray:
    shares = (np.arange(N_QUANTILES) + 0.5) / N_QUANTILES
    return gammaincinv(shape, shares) * MEAN_VARIANCE / shape + 1e-30


class _Tabulated(ICA):
    """Looks its candidates up, since gamma draws would take half of a search's time."""

    def draw_candidates(self, size: tuple[int, int], rng: np.random.Generator) -> FloatArray:
        return _quantiles(self.source_shape).take(rng.integers(N_QUANTILES, size=size))


class SourceSearch:
    """Holds the best state so far, and its score."""

    def __init__(
        self,
        series: Readings,
        start: SourceModel,
        priors: Priors,
        n_chains: int | None,
        rng: np.random.Generator,
        tick: Tick,
    ) -> None:
        self.priors, self.n_wanted, self.rng, self.tick = priors, n_chains, rng, tick
        self.state: ICA = _Tabulated.decoded(series, start, tick)
        self.by_count: dict[int, float] = {}  # the best score seen with each number of chains
        self.polish(1)

    @property
    def n_chains(self) -> int:
        return len(self.state.weights)

    def run(self) -> bool:
        """Search until no move helps; return whether that happened within ``MAX_ROUNDS``."""
        counts = {self.n_chains}
        for _ in range(MAX_ROUNDS):
            n_before = self.n_chains
            while self.n_chains != self.n_wanted and any(map(self.attempt, self.births())):
                pass
            if self.n_chains > n_before:
                self.polish(TRIAL_STAGES)
            while not self.n_wanted and any(map(self.attempt, self.deaths())):
                pass
            if self.n_chains in ({self.n_wanted} if self.n_wanted else counts):
                return True
            counts.add(self.n_chains)
        return False

    def evaluate(self, state: ICA) -> float:
        score, count = score_sources(state, self.priors), len(state.weights)
        self.by_count[count] = max(score, self.by_count.get(count, -np.inf))
        return score

    def polish(self, n_stages: int) -> None:
        self.run_em(self.state, n_stages * STAGE_SWEEPS)
        self.score = self.evaluate(self.state)

    def attempt(self, state: ICA, margin: float = 0.0) -> bool:
        """Refit a changed state, and take it if it is better; return whether the change held."""
        n_proposed, wanted = len(state.weights), self.score + margin
        if self.n_wanted and n_proposed > self.n_chains:
            wanted = -np.inf
        score = -np.inf
        for n_left in reversed(range(TRIAL_STAGES)):
            self.run_em(state, STAGE_SWEEPS)
            before, score = score, self.evaluate(state)
            if len(state.weights) < n_proposed or (
                n_left and score + n_left * (score - before) < wanted
            ):
                break
        if score <= wanted:
            return False
        held = len(state.weights) > self.n_chains or n_proposed <= self.n_chains
        self.state, self.score = state, score
        return held

    def run_em(self, state: ICA, n_sweeps: int) -> None:
        """Run stochastic EM, and keep the average of its later parameters."""
        draws = []
        for _ in range(n_sweeps):
            self.tick()
            counts = state.counts()
            on_rate = (counts.off_on + 1) / (counts.off_on + counts.off_off + 2)
            stay_rate = prior.stay_probability(counts, *self.priors.given.typical(1, 1)[1:])
            for m in self.rng.permutation(len(on_rate)):
                matrices = transition_matrices(on_rate[[m]], stay_rate[[m]])
                path = state.propose_chain(m, matrices, self.rng)
                if path.any() or not self.n_wanted:
                    state.set_chain(m, path)
            state.draw_parameters(self.priors, self.rng)
            if state.spike_rate:
                state.noise_variance = np.maximum(state.noise_variance, LEAST_ROBUST_NOISE**2)
            # Moving scale from the variances into the weights keeps the fit and speeds up EM.
            total = state.variances.sum(axis=1) / MEAN_VARIANCE + SCALE_PRIOR_STEPS
            excess = (total / (state.states.sum(axis=1) + SCALE_PRIOR_STEPS))[:, None]
            state.variances /= excess
            state.weights = state.weights * np.sqrt(excess)
            draws.append(np.vstack([state.weights, state.baseline, state.noise_variance]))
        mean = np.mean(draws[n_sweeps // 2 :], axis=0)
        state.weights, state.baseline, state.noise_variance = mean[:-2], mean[-2], mean[-1]
        state.keep_chains(np.flatnonzero(state.states.any(axis=1)))

    def births(self) -> Iterator[ICA]:
        """A source along the main direction of a stretch that is explained badly or by many."""
        shortness = FIRST_STRETCHES * STRETCH / len(self.state.series.starts)
        for attempt in range(int(np.clip(N_BIRTHS[0] * shortness, *N_BIRTHS))):
            state = self.state.copy()
            spread = np.sqrt(state.noise_variance)[:, None]
            signal = state.centred / spread
            if attempt % 2:
                need = 0.1 + state.states.sum(axis=0) ** 2
            else:
                signal -= state.weights.T @ state.mean_amplitudes() / spread
                need = np.nansum(signal**2, axis=0)
            signal = np.nan_to_num(signal)
            cap = np.quantile(energy := (signal**2).sum(axis=0), SPIKE_QUANTILE) + 1e-9
            signal *= np.sqrt(np.minimum(1, cap / (energy + 1e-100)))
            need = np.convolve(np.minimum(need, np.quantile(need, SPIKE_QUANTILE)), np.ones(WINDOW))
            chance = (need / (need.max() + 1e-100)) ** 4 + 1e-100
            stop = 1 + self.rng.choice(len(chance), p=chance / chance.sum())
            steps = slice(max(0, stop - WINDOW), stop)
            directions, sizes, _ = np.linalg.svd(signal[:, steps], full_matrices=False)
            weight = directions[:, 0] * sizes[0] / np.sqrt(MEAN_VARIANCE * WINDOW) * spread[:, 0]
            state.add_chains(np.abs(weight[None]) if self.priors.positive else weight[None])
            state.states[-1, steps], state.variances[-1, steps] = True, MEAN_VARIANCE
            yield state

    def deaths(self) -> Iterator[ICA]:
        """Remove the chain that adds least, or merge one into the chain most like it."""
        state = self.state
        if not self.n_chains:
            return
        scaled = state.weights / np.sqrt(state.noise_variance)
        sizes = np.linalg.norm(scaled, axis=1) + 1e-100
        cosines = np.abs(scaled @ scaled.T) / np.outer(sizes, sizes) - 2 * np.eye(len(sizes))
        energy = state.variances.sum(axis=1) * sizes**2
        likeness = np.where(energy[:, None] <= energy, cosines, -1).max(axis=1)
        for m in dict.fromkeys([energy.argmin(), *np.argsort(-likeness, kind="stable")[:N_MERGES]]):
            trial, heir = state.copy(), cosines[m].argmax()
            if cosines[m, heir] > SAME_DIRECTION:
                passed = state.variances[m] * (sizes[m] / sizes[heir]) ** 2
                trial.set_chain(heir, state.variances[heir] + passed)
            trial.keep_chains(np.arange(len(sizes)) != m)
            yield trial

    def choose_shape(self) -> None:
        """Double the shape while that gains the margin, or else halve it while that loses less."""
        for factor in (2, 1 / 2):
            while (shape := factor * self.state.source_shape) in SHAPES:
                trial = self.state.copy()
                trial.source_shape = shape
                if not self.attempt(trial, np.log2(factor) * SHAPE_MARGIN * trial.states.sum()):
                    break
            if self.state.source_shape != FIRST_SHAPE:
                return

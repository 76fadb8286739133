"""The Markov Indian buffet process: Van Gael, Teh and Ghahramani (2008).

A chain that is off switches on with probability ``a``, its on rate; one that is on stays on with
probability ``b``, its stay rate. Every chain is off before the first step of a series.
"""

from typing import NamedTuple

import numpy as np
from scipy.special import betaln, digamma, gammaln

from sklearn_rational._typing import BoolArray, FloatArray, IntArray

# The paper's hyperpriors, each a gamma distribution given as (shape, rate).
ALPHA_PRIOR = (1.0, 4.0)
GAMMA_PRIOR = (10.0, 1.0)
DELTA_PRIOR = (1.0, 1.0)


class Hyperparameters(NamedTuple):
    """The three parameters of the process."""

    alpha: float
    gamma: float
    delta: float


class FixedHyperparameters(NamedTuple):
    """The hyperparameters that the user fixed; None stands for one that is learned."""

    alpha: float | None = None
    gamma: float | None = None
    delta: float | None = None

    def typical(self, n_chains: int, n_steps: int) -> Hyperparameters:
        """The given values; otherwise alpha's posterior mean, and the others' prior means."""
        return Hyperparameters(
            self.alpha or (ALPHA_PRIOR[0] + n_chains) / (ALPHA_PRIOR[1] + harmonic(n_steps)),
            self.gamma or GAMMA_PRIOR[0] / GAMMA_PRIOR[1],
            self.delta or DELTA_PRIOR[0] / DELTA_PRIOR[1],
        )


class Transitions(NamedTuple):
    """How often each chain makes each of the four transitions."""

    off_off: IntArray
    off_on: IntArray
    on_off: IntArray
    on_on: IntArray


def harmonic(n: int) -> float:
    """1 + 1/2 + ... + 1/n."""
    return float(digamma(n + 1) + np.euler_gamma)


def previous_states(states: BoolArray, starts: BoolArray) -> BoolArray:
    """Each chain's state one step earlier, which is off where a series starts."""
    previous = np.zeros_like(states)
    np.logical_and(states[:, :-1], ~starts[1:], out=previous[:, 1:])
    return previous


def count_transitions(states: BoolArray, starts: BoolArray) -> Transitions:
    """Count transitions over all series, the step from the initial off included."""
    previous = previous_states(states, starts)
    on, was_on, on_on = (
        np.array([np.count_nonzero(row) for row in rows], int)  # much faster than with an axis
        for rows in (states, previous, states & previous)
    )
    return Transitions(len(starts) - on - was_on + on_on, on - on_on, was_on - on_on, on_on)


def stay_probability(counts: Transitions, gamma: float, delta: float) -> FloatArray:
    """P(on at t + 1 | on at t) for each chain, with its stay rate integrated out."""
    return (counts.on_on + gamma) / (counts.on_on + counts.on_off + gamma + delta)


def on_probability(counts: Transitions) -> FloatArray:
    """P(on at t + 1 | off at t) for each active chain, with its on rate integrated out."""
    return counts.off_on / (counts.off_off + counts.off_on + 1)


def stationary_share(on_rate: FloatArray, stay_rate: FloatArray) -> FloatArray:
    """The share of steps for which each chain is on in the long run."""
    return on_rate / (1 - stay_rate + on_rate)


def log_stays(counts: Transitions, gamma: float, delta: float) -> float:
    """Log probability of the transitions out of the on state."""
    return float(np.sum(betaln(gamma + counts.on_on, delta + counts.on_off) - betaln(gamma, delta)))


def log_finite(counts: Transitions, n_steps: int, n_chains: int, hyper: Hyperparameters) -> float:
    """Log probability that ``n_chains`` chains are these distinct active ones and empty ones."""
    share, n_active = hyper.alpha / n_chains, len(counts.off_on)
    places = np.log(n_chains - np.arange(n_active))
    switches = np.log(share) + betaln(share + counts.off_on, counts.off_off + 1)
    empty = -np.log1p(share / np.arange(1, n_steps + 1)).sum()
    stays = log_stays(counts, hyper.gamma, hyper.delta)
    return float((places + switches).sum() + (n_chains - n_active) * empty) + stays


def log_infinite(counts: Transitions, n_steps: int, hyper: Hyperparameters) -> float:
    """Log probability of a set of active chains, no two of which share a history."""
    switches = np.log(hyper.alpha) + betaln(counts.off_on, counts.off_off + 1)
    stays = log_stays(counts, hyper.gamma, hyper.delta)
    return float(switches.sum()) - hyper.alpha * harmonic(n_steps) + stays


def log_marginal(counts: Transitions, n_steps: int, given: FixedHyperparameters) -> float:
    """``log_infinite`` with alpha integrated out unless it is given."""
    n_chains = len(counts.off_on)
    hyper = given.typical(n_chains, n_steps)
    if given.alpha:
        return log_infinite(counts, n_steps, hyper)
    (shape, rate), total = ALPHA_PRIOR, harmonic(n_steps)
    integral = gammaln(shape + n_chains) - (shape + n_chains) * np.log(rate + total)
    integral += shape * np.log(rate) - gammaln(shape)
    return log_infinite(counts, n_steps, hyper._replace(alpha=1.0)) + total + float(integral)


def break_sticks(alpha: float, shortest: float, rng: np.random.Generator) -> FloatArray:
    """All on rates above ``shortest``, in falling order: products of Beta(alpha, 1) draws."""
    # Minus the logarithms of such products form a Poisson process of rate alpha.
    span = -np.log(shortest)
    return np.exp(-np.sort(rng.uniform(0, span, rng.poisson(alpha * span))))


def draw_hyperparameters(
    counts: Transitions,
    n_steps: int,
    current: Hyperparameters,
    given: FixedHyperparameters,
    rng: np.random.Generator,
) -> Hyperparameters:
    """Update what is not given: alpha by Gibbs, gamma and delta by Metropolis in log space."""
    shape, rate = ALPHA_PRIOR[0] + len(counts.off_on), ALPHA_PRIOR[1] + harmonic(n_steps)
    alpha = given.alpha or rng.gamma(shape) / rate
    if given.gamma and given.delta:
        return Hyperparameters(alpha, given.gamma, given.delta)
    shapes, rates = np.transpose([GAMMA_PRIOR, DELTA_PRIOR])

    def log_density(pair: FloatArray) -> float:
        return log_stays(counts, *pair) + float(shapes @ np.log(pair) - rates @ pair)

    pair = np.array([current.gamma, current.delta])
    step = np.array([0.3 * (given.gamma is None), 0.6 * (given.delta is None)])
    height = log_density(pair)
    for _ in range(3):
        proposal = pair * np.exp(step * rng.normal(size=2))
        if -rng.exponential() < (proposed := log_density(proposal)) - height:
            pair, height = proposal, proposed
    return Hyperparameters(alpha, *pair)


def draw_paths(
    on_rate: FloatArray,
    stay_rate: FloatArray,
    first: IntArray,
    n_steps: int,
    rng: np.random.Generator,
) -> BoolArray:
    """Run each chain forward from the step ``first`` at which it is first on."""
    states = np.zeros((len(first), n_steps), bool)
    for path, a, b, t in zip(states, on_rate, stay_rate, first.tolist(), strict=True):
        while t < n_steps:
            run, pause = rng.geometric(np.maximum([1 - b, a], 1e-15)).tolist()
            path[t : t + run] = True
            t += run + pause
    return states


def draw_buffet(
    n_steps: int, hyper: Hyperparameters, rng: np.random.Generator
) -> tuple[BoolArray, FloatArray, FloatArray]:
    """Step t starts Poisson(alpha / t) chains. Return their paths, on rates and stay rates."""
    first = np.repeat(np.arange(n_steps), rng.poisson(hyper.alpha / np.arange(1, n_steps + 1)))
    # Older chains follow their own counts: a Pólya urn, which is the same as drawing a rate once.
    on_rate, stay_rate = rng.beta(1, first + 1), rng.beta(hyper.gamma, hyper.delta, len(first))
    return draw_paths(on_rate, stay_rate, first, n_steps, rng), on_rate, stay_rate


def draw_chains(
    on_rate: FloatArray, stay_rate: FloatArray, n_steps: int, rng: np.random.Generator
) -> BoolArray:
    """Run chains with these rates from the initial off state."""
    first = rng.geometric(np.maximum(on_rate, 1e-15)) - 1
    return draw_paths(on_rate, stay_rate, first, n_steps, rng)


def draw_window(
    on_rate: FloatArray, stay_rate: FloatArray, n_steps: int, rng: np.random.Generator
) -> BoolArray:
    """Cut a window from the running process, in which chains may be on from the first step."""
    already_on = rng.random(len(on_rate)) < stationary_share(on_rate, stay_rate)
    first = np.where(already_on, 0, rng.geometric(on_rate))
    return draw_paths(on_rate, stay_rate, first, n_steps, rng)


def mean_rates(
    states: BoolArray, starts: BoolArray, given: FixedHyperparameters
) -> tuple[FloatArray, FloatArray]:
    """The posterior mean of each active chain's on rate and stay rate."""
    counts, (_, gamma, delta) = count_transitions(states, starts), given.typical(*states.shape)
    return on_probability(counts), stay_probability(counts, gamma, delta)

"""The rates and run lengths of each group, and the regimes' rates, given a path."""

from typing import NamedTuple

import numpy as np
from scipy.special import betaln, gammaln, log_ndtr, xlogy

from sklearn_rational._typing import BoolArray, FloatArray, IntArray
from sklearn_rational.factorial import prior
from sklearn_rational.factorial.emissions.model import Groups, tied_transitions
from sklearn_rational.factorial.inference.conditional import earlier

LEAST_LOG_SPREAD = 0.2  # of a run's length, however regular the runs so far
FEWEST_TIMED_RUNS = 4
LOG_COPY = -np.log(2)  # a priori each further copy is half as likely


class Rates(NamedTuple):
    groups: Groups
    log_occam: float  # log p(path) with the rates integrated out, less log p(path | fitted rates)
    log_path: FloatArray  # (groups,), log p(path | fitted rates)


def run_lengths(path: np.ndarray) -> IntArray:
    edges = np.flatnonzero(np.diff(path > 0, prepend=False, append=False))
    return edges[1::2] - edges[::2]


def fit_rates(
    groups: Groups,
    counts: np.ndarray,
    starts: BoolArray,
    given: prior.FixedHyperparameters,
    timed: bool,
) -> Rates:
    """Give each group its posterior mean rates and, if ``timed`` and it pays, a run length."""
    before, n_steps = earlier(counts, starts), len(starts)
    pooled = np.array(prior.count_transitions(counts > 0, starts), float)
    log_ways = np.zeros(len(counts))
    for m in np.flatnonzero(groups.copies > 1):
        pooled[:, m], log_ways[m] = _pool(before[m], counts[m], groups.copies[m])
    pace, log_paces = groups.pace.copy(), 0.0
    for m in np.flatnonzero(groups.grades > 1):
        pooled[:, m], pace[m], log_ways[m], cost = _ramps(counts[m], starts, groups.grades[m])
        log_paces -= cost
    moves = prior.Transitions(*pooled)
    _, gamma, delta = given.typical(len(counts), n_steps)
    on_rate, stay_rate = prior.on_probability(moves), prior.stay_probability(moves, gamma, delta)
    log_off = xlogy(moves.off_on, on_rate) + moves.off_off * np.log1p(-on_rate)
    log_on = moves.on_on * np.log(stay_rate) + moves.on_off * np.log1p(-stay_rate)
    log_occam = prior.log_marginal(moves, n_steps, given) - (log_off + log_on).sum()
    log_occam += LOG_COPY * (groups.copies - 1).sum() + log_paces

    duration = np.zeros((len(counts), 2))
    for m in np.flatnonzero(timed & (groups.top == 1) & (moves.off_on >= FEWEST_TIMED_RUNS)):
        lengths = run_lengths(counts[m])
        shape, log_lengths = _log_normal(lengths)
        geometric = prior.log_stays(prior.Transitions(*pooled[:, m]), gamma, delta)
        cost = np.log(len(lengths) / shape[1] ** 2) + 2  # of two parameters and the choice
        if log_lengths - cost > geometric:
            log_occam += log_on[m] - geometric - cost
            duration[m], log_on[m] = shape, log_lengths
    groups = groups._replace(on_rate=on_rate, stay_rate=stay_rate, duration=duration, pace=pace)
    return Rates(groups, float(log_occam), log_off + log_on + log_ways)


def _pool(before: np.ndarray, after: np.ndarray, n: int) -> tuple[FloatArray, float]:
    """The expected transitions of n tied chains, by EM over which of them stayed on, and the log
    of the number of ways in which the chains could share them."""
    seen = np.bincount(before.astype(int) * (n + 1) + after.astype(int), minlength=(n + 1) ** 2)
    seen, k = seen.reshape(n + 1, n + 1), np.arange(n + 1)
    was_on, is_on, total = seen.sum(axis=1) @ k, seen.sum(axis=0) @ k, n * len(after)
    stays = float((seen * np.minimum.outer(k, k)).sum())
    for _ in range(12):
        rates = (is_on - stays + 0.5) / (total - was_on + 1), (stays + 0.5) / (was_on + 1)
        joint = tied_transitions(n, *rates) + 1e-300
        stays = float((seen * (joint @ k) / joint.sum(axis=2)).sum())
    pooled = np.array([total - was_on - is_on + stays, is_on - stays, was_on - stays, stays])
    one_way = pooled @ np.log([1 - rates[0], rates[0], 1 - rates[1], rates[1]])
    return np.maximum(pooled, [0, 1, 0, 0]), float(xlogy(seen, joint.sum(axis=2)).sum() - one_way)


def _ramps(
    path: FloatArray, starts: BoolArray, grades: int
) -> tuple[FloatArray, FloatArray, float, float]:
    """A gradual chain's transitions from off and on, its pace, the log probability of its ramps
    at that pace, and minus the log Occam factor of the pace and the grades."""
    after = np.round(path * grades)
    before = earlier(after[None], starts)[0]
    moved, is_off, is_on = np.abs(after - before), before == 0, before == grades
    pooled = [np.sum(end & ((moved > 0) == leaves)) for end in (is_off, is_on) for leaves in (0, 1)]
    # At each grade on its way, a ramp either stops for this step or goes on.
    is_under_way = ~(is_off | is_on)
    stops = np.bincount(moved[(after % grades > 0) & ~starts].clip(max=2).astype(int), minlength=3)
    further = (moved[~starts] - 2).clip(0).sum()
    goes = np.array([np.sum(is_under_way & (moved > 0)), np.sum(moved[~starts] > 1), further])
    pace = (stops + 1) / (stops + goes + 2)
    log_ramps = stops @ np.log(pace) + goes @ np.log1p(-pace)
    cost = log_ramps - betaln(stops + 1, goes + 1).sum() + np.log(grades * (grades - 1))
    return np.array(pooled)[[0, 1, 3, 2]], pace, float(log_ramps), float(cost)


def _log_normal(lengths: IntArray) -> tuple[FloatArray, float]:
    logs = np.log(lengths)
    spread = np.sqrt((logs.var() * len(logs) + 0.5) / len(logs))  # with a prior, for few runs
    mean, spread = logs.mean(), max(spread, LEAST_LOG_SPREAD)
    lower, upper, all_ = (
        log_ndtr((mean - np.log(edge)) / spread) for edge in (lengths - 0.5, lengths + 0.5, 0.5)
    )
    log_mass = lower + np.log1p(-np.exp(np.minimum(upper - lower, -1e-12))) - all_
    return np.array([mean, spread]), float(log_mass.sum())


def fit_regime_rates(regime: np.ndarray, n: int) -> tuple[FloatArray, float, float]:
    """The posterior mean of P(to | from) among n regimes, its log Occam factor, and log p(path)."""
    pseudo = np.full((n, n), 0.05) + 0.25 * np.eye(n)
    pseudo[:, 0] = 1
    pairs = regime[:-1].astype(int) * n + regime[1:]
    seen = np.bincount(pairs, minlength=n * n).reshape(n, n)
    total = seen + pseudo
    rates = total / total.sum(axis=1, keepdims=True)
    marginal = (gammaln(total) - gammaln(pseudo)).sum()
    marginal -= (gammaln(total.sum(axis=1)) - gammaln(pseudo.sum(axis=1))).sum()
    log_path = float((seen * np.log(rates)).sum())
    return rates, float(marginal) - log_path, log_path

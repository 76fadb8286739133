"""A beam filter for any number of chains and either likelihood.

The filter keeps a short list of joint states with their probabilities. At each step it grows the
next list best first, from the old states and by switching one chain at a time. With up to six
chains the list holds every joint state and the filter is exact. With more, the states that it
drops make the log likelihood a lower bound.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from sklearn_rational._compile import kernel, subroutine
from sklearn_rational._typing import BoolArray, FloatArray, IntArray
from sklearn_rational.factorial.chains import Parameters
from sklearn_rational.factorial.series import Series, Tick, unwatched

WIDTH = 64
MARGIN = 18.0  # nats below the best state at which the list may end
CHUNK_WORK = 200_000_000


class Beam(NamedTuple):
    best: BoolArray  # (chains, steps), the most probable joint state given the steps so far
    probabilities: FloatArray  # (chains, steps)
    evidence: FloatArray  # (steps,), log p(step | the earlier ones), less the odds of no spike
    last: tuple[BoolArray, FloatArray]  # the final list: joint states and their probabilities
    hindsight: BoolArray  # (chains, steps), the ancestry of the best state some 40 steps later


class _Lists(NamedTuple):
    """Rows below ``width`` are the previous step's states, and the others this step's."""

    states: BoolArray
    keys: IntArray  # the exclusive or of the keys of the chains that are on
    links: FloatArray  # [row, i]: P(previous state i, then this state)
    loads: FloatArray
    log_weights: FloatArray
    histories: IntArray  # [row, chain]: bit i is the state i steps ago on the likeliest way here


class _Pool(NamedTuple):
    """Candidates, each a row of the lists with one chain switched, or none."""

    rows: IntArray
    switched: IntArray
    log_ordinary: FloatArray  # log P(state, values, no spike)
    log_weights: FloatArray  # the same with spikes
    table: IntArray  # a hash set of (key, step) for the states already in the pool


def run_beam(
    series: Series,
    parameters: Parameters,
    state: tuple[BoolArray, FloatArray] | None = None,
    tick: Tick = unwatched,
    margin: float = MARGIN,
) -> Beam:
    """Filter ``series``, going on from the list ``state`` unless its first step starts a series."""
    weights, noise, shape = parameters.weights, parameters.noise, parameters.source_shape
    (n_chains, n_channels), n_steps = weights.shape, len(series.starts)
    width = min(WIDTH, 2 ** min(n_chains, 30))
    margin = np.inf if 2 ** min(n_chains, 30) <= WIDTH else margin
    size = width * (n_chains + 1)
    n_rows = 2 * width + 1  # the last is for candidates
    lists = _Lists(
        states=np.zeros((n_rows, n_chains), bool),
        keys=np.zeros(n_rows, np.int64),
        links=np.zeros((n_rows, width)),
        loads=np.zeros((n_rows, n_channels)),
        log_weights=np.zeros(n_rows),
        histories=np.zeros((n_rows, n_chains), np.int64),
    )
    table = np.full((2 ** (2 * size).bit_length(), 2), -1, np.int64)
    pool = _Pool(
        np.zeros(size, np.intp), np.zeros(size, np.intp), np.zeros(size), np.zeros(size), table
    )
    keys: Any = np.random.default_rng(0).integers(2**62, size=(n_chains,))
    belief, n_kept = np.ones(width), 1
    if state is not None:
        n_kept = len(state[0])
        lists.states[:n_kept], belief[:n_kept] = state

    best, hindsight = np.zeros((2, n_chains, n_steps), bool)
    probabilities, evidence = np.zeros((n_chains, n_steps)), np.empty(n_steps)
    centred, odds = series.values - parameters.baseline[:, None], series.spike_odds
    additive = (noise.load_noise, noise.log_peak, noise.dof) if shape is None else None
    chunk = max(1, CHUNK_WORK // (size * (width + n_channels + (shape is not None) * n_chains**3)))
    for start in range(0, n_steps, chunk):
        tick()
        n_kept = _filter(
            centred, series.starts, odds, weights, noise.variance, additive,
            parameters.matrices, keys, margin, start, min(start + chunk, n_steps),
            lists, pool, belief, n_kept, best, probabilities, hindsight, evidence,
        )  # fmt: skip
    last = lists.states[:n_kept].copy(), belief[:n_kept].copy()
    return Beam(best, probabilities, evidence, last, hindsight)


@kernel
def _filter(
    centred: FloatArray,
    starts: BoolArray,
    odds: FloatArray,
    weights: FloatArray,
    variance: FloatArray,
    additive: tuple[FloatArray, FloatArray, float] | None,
    matrices: FloatArray,
    chain_keys: IntArray,
    margin: float,
    start: int,
    stop: int,
    lists: _Lists,
    pool: _Pool,
    belief: FloatArray,
    n_kept: int,
    best: BoolArray,
    probabilities: FloatArray,
    hindsight: BoolArray,
    evidence: FloatArray,
) -> int:
    states, keys, links, loads, log_weights, histories = lists
    rows, switched, pool_ordinary, pool_weights, table = pool
    n_chains, n_channels = weights.shape
    width, trial = len(belief), len(states) - 1
    log_silent = 0.0
    for t in range(start, stop):
        kind = 1 if starts[t] else 0
        if starts[t]:
            n_kept, belief[0] = 1, 1.0
            for m in range(n_chains):
                states[0, m] = False
        for row in range(n_kept):
            keys[row] = 0
            for d in range(n_channels):
                loads[row, d] = 0.0
            for i in range(n_kept):
                links[row, i] = belief[i]
            for m in range(n_chains):
                to = 1 if states[row, m] else 0
                if to:
                    keys[row] ^= chain_keys[m]
                    for d in range(n_channels):
                        loads[row, d] += weights[m, d]
                from_off, from_on = matrices[kind, m, 0, to], matrices[kind, m, 1, to]
                for i in range(n_kept):
                    links[row, i] *= from_on if states[i, m] else from_off

        # Each turn offers some states to the pool, then moves the pool's best into the new list.
        # The first offers the old states, and each later one the neighbours of the newest.
        n_pool = n_new = 0
        top = top_ordinary = -math.inf
        while True:
            n_offers = n_kept if n_new == 0 else n_chains
            for offer in range(n_offers + 1):
                if offer < n_offers:
                    row, m = (offer, -1) if n_new == 0 else (width + n_new - 1, offer)
                    if not _is_new(table, keys[row] ^ (chain_keys[m] if m >= 0 else 0), t):
                        continue
                    into = trial
                else:
                    # While a spike explains the step best, the way to the true state is flat
                    # but for the ordinary likelihood.
                    lost = top_ordinary < odds[t] and n_new < width // 2
                    ranking = pool_ordinary if lost else pool_weights
                    pick = 0
                    for i in range(n_pool):
                        pick = i if ranking[i] > ranking[pick] else pick
                    if not n_pool or (not lost and n_new > 3 and ranking[pick] < top - margin):
                        break
                    row, m, into = rows[pick], switched[pick], width + n_new

                # Build the state "row with chain m switched" in the row ``into``.
                for j in range(n_chains):
                    states[into, j] = states[row, j] != (j == m)
                keys[into], predicted = keys[row], 1e-300
                if m < 0:
                    for i in range(n_kept):
                        links[into, i] = links[row, i]
                    for d in range(n_channels):
                        loads[into, d] = loads[row, d]
                else:
                    keys[into] ^= chain_keys[m]
                    to = 1 if states[into, m] else 0
                    from_off = matrices[kind, m, 0, to] / matrices[kind, m, 0, 1 - to]
                    from_on = matrices[kind, m, 1, to] / matrices[kind, m, 1, 1 - to]
                    for i in range(n_kept):
                        links[into, i] = links[row, i] * (from_on if states[i, m] else from_off)
                    for d in range(n_channels):
                        loads[into, d] = loads[row, d] + (2 * to - 1) * weights[m, d]

                if into == trial:
                    for i in range(n_kept):
                        predicted += links[into, i]
                    fit = log_silent
                    if additive is not None:
                        fit += _log_student(centred, t, loads, into, variance, additive)
                    rows[n_pool], switched[n_pool] = row, m
                    pool_ordinary[n_pool] = fit + math.log(predicted)
                    pool_weights[n_pool] = pool_ordinary[n_pool] - fit + _log_add(fit, odds[t])
                    n_pool += 1
                else:
                    log_weights[into] = pool_weights[pick]
                    top = pool_weights[pick] if pool_weights[pick] > top else top
                    if pool_ordinary[pick] > top_ordinary:
                        top_ordinary = pool_ordinary[pick]
                    n_pool, n_new = n_pool - 1, n_new + 1
                    rows[pick], switched[pick] = rows[n_pool], switched[n_pool]
                    pool_ordinary[pick] = pool_ordinary[n_pool]
                    pool_weights[pick] = pool_weights[n_pool]
            else:
                if n_new < width:
                    continue
            break

        for row in range(width, width + n_new):
            parent = 0
            for i in range(n_kept):
                parent = i if links[row, i] > links[row, parent] else parent
            for m in range(n_chains):
                histories[row, m] = (histories[parent, m] << 1) + (1 if states[row, m] else 0)
        n_kept, total, winner = n_new, 0.0, 0
        for i in range(n_kept):
            belief[i] = math.exp(log_weights[width + i] - top)
            total += belief[i]
            winner = i if belief[i] > belief[winner] else winner
        evidence[t] = top + math.log(total)
        for i in range(n_kept):
            belief[i] /= total
            for m in range(n_chains):
                states[i, m], histories[i, m] = states[width + i, m], histories[width + i, m]
                probabilities[m, t] += belief[i] * states[i, m]
        for m in range(n_chains):
            best[m, t] = states[winner, m]
        ends = t + 1 == len(starts) or starts[t + 1]
        if ends or t % 16 == 0:
            for m in range(n_chains):
                for lag in range(48 if t >= 48 else t + 1):
                    hindsight[m, t - lag] = (histories[winner, m] >> lag) & 1
        for m in range(n_chains if ends else 0):
            histories[0, m] = histories[winner, m]
    return n_kept


@subroutine
def _is_new(table: IntArray, key: int, t: int) -> bool:
    """Add the key to the set of step t, unless it is there."""
    slot = key & (len(table) - 1)
    while table[slot, 1] == t:
        if table[slot, 0] == key:
            return False
        slot = (slot + 1) & (len(table) - 1)
    table[slot, 0], table[slot, 1] = key, t
    return True


@subroutine
def _log_add(a: float, b: float) -> float:
    high, low = (a, b) if a > b else (b, a)
    return high if low < high - 40 else high + math.log1p(math.exp(low - high))


@subroutine
def _log_student(
    centred: FloatArray,
    t: int,
    loads: FloatArray,
    row: int,
    variance: FloatArray,
    additive: tuple[FloatArray, FloatArray, float],
) -> float:
    """The log density of step t under the additive likelihood and one row of loads."""
    load_noise, log_peak, dof = additive
    total, product, widths = 0.0, 1.0, 1.0
    for d in range(len(variance)):
        error = centred[d, t] - loads[row, d]
        if error == error:
            width = variance[d] + load_noise[d] * loads[row, d] * loads[row, d]
            total += log_peak[d]
            product *= 1 + error * error / (dof * width)
            widths *= width / variance[d]
        if product > 1e200 or widths > 1e200 or d + 1 == len(variance):
            total -= ((dof + 1) * math.log(product) + math.log(widths)) / 2
            product = widths = 1.0
    return total

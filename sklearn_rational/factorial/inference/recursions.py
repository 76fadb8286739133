"""Exact inference in a block of k binary chains, given the likelihood of each joint state.

A joint state is a number whose bits are the chains, the first chain being the highest bit. The
chains move independently, so a step applies one 2 x 2 matrix at a time and costs k 2^k, not 4^k.

Long series are worked in chunks, which returns to Python often enough for Ctrl-C. The best path is
traced back as soon as a step leaves no doubt. Past a limit on memory, the forward pass keeps only
the message that enters a chunk, and the backward pass filters that chunk again. All this is exact.
"""

from collections.abc import Callable, Iterator
from functools import cache
from typing import NamedTuple

import numpy as np

from sklearn_rational._compile import kernel
from sklearn_rational._typing import BoolArray, FloatArray, IntArray

CHUNK_CELLS = 32_000  # a chunk's arrays stay in the cache
KEPT_CELLS = 40_000_000
MOST_EXACT = 8  # chains that a fitted model treats as one block
RAREST = 1e-12  # no transition is impossible, so a message never vanishes
LEAST_LIKELIHOOD = 1e-150


class Block(NamedTuple):
    """Some chains and what the series says about them."""

    # (start, stop) -> (2^k, stop - start), between LEAST_LIKELIHOOD and about 1 at each step
    likelihood: Callable[[int, int], FloatArray]
    matrices: FloatArray  # from transition_matrices
    starts: BoolArray  # (steps,), True where a series begins


def transition_matrices(
    on_rate: FloatArray, stay_rate: FloatArray, first: FloatArray | None = None
) -> FloatArray:
    """P(to | from), indexed [the step begins a series, chain, from, to].

    ``first`` is the probability of being on at a series' first step; by default the on rate.
    """
    matrices = np.empty((2, len(on_rate), 2, 2))
    matrices[0, :, 0, 1], matrices[0, :, 1, 1] = on_rate, stay_rate
    matrices[1, :, :, 1] = (on_rate if first is None else first)[:, None]
    matrices[..., 0] = 1 - matrices[..., 1]
    return np.maximum(matrices, RAREST)


@cache
def joint_states(n_chains: int) -> BoolArray:
    """The chains' states in every joint state, as (chains, 2^chains)."""
    return (np.arange(2**n_chains) >> np.arange(n_chains)[::-1, None]) & 1 == 1


def best_path(block: Block) -> IntArray:
    """The most probable joint state sequence (Viterbi)."""
    return _path(block, np.empty(0))


def draw_path(block: Block, rng: np.random.Generator) -> IntArray:
    """A joint state sequence from the posterior (forward filtering, backward sampling)."""
    return _path(block, rng.random(len(block.starts)))


def on_probabilities(block: Block) -> FloatArray:
    """P(chain on at t | the whole series), as (chains, steps)."""
    bits = joint_states(block.matrices.shape[1])
    result = np.empty((len(bits), len(block.starts)))
    # The backward recursion is the forward one in reversed time, with transposed matrices.
    transposed, message = block.matrices.swapaxes(2, 3).copy(), np.ones(bits.shape[1])
    ends = np.append(block.starts[1:], True)
    for chunk, filtered in _chunks_backwards(block, maximise=False):
        likelihood = block.likelihood(chunk.start, chunk.stop)
        backwards = likelihood[:, ::-1].copy(), ends[chunk][::-1].copy()
        later, _ = forward(*backwards, transposed, message)
        message = later[-1]
        joint = filtered / likelihood.T * later[::-1]
        result[:, chunk] = bits @ joint.T / joint.sum(axis=1)
    return np.minimum(result, 1.0)


def chain_path(
    log_odds: FloatArray,
    matrices: FloatArray,
    starts: BoolArray,
    rng: np.random.Generator | None = None,
) -> BoolArray:
    """One chain's best path or, with ``rng``, a draw, from log p(step | on) / p(step | off)."""
    limit = -np.log(LEAST_LIKELIHOOD)
    odds = np.minimum(np.maximum(log_odds, -limit), limit)
    return _single(np.exp(odds, out=odds), matrices, starts, _uniforms(starts, rng))


def _uniforms(starts: BoolArray, rng: np.random.Generator | None) -> FloatArray:
    return np.empty(0) if rng is None else rng.random(len(starts))


def _single(
    odds: FloatArray, matrices: FloatArray, starts: BoolArray, uniforms: FloatArray
) -> BoolArray:
    path = np.empty(len(starts), bool)
    _two_states(odds, starts, matrices, uniforms, path)
    return path


def _path(block: Block, uniforms: FloatArray) -> IntArray:
    if block.matrices.shape[1] == 1:
        odds = np.empty(len(block.starts))
        for chunk in chunks(block):
            off, on = block.likelihood(chunk.start, chunk.stop)
            np.divide(on, off, out=odds[chunk])
        return _single(odds, block.matrices, block.starts, uniforms).astype(np.intp)
    path = np.zeros(len(block.starts) + 1, np.intp)
    ends = np.append(block.starts[1:], True)
    for chunk, filtered in _chunks_backwards(block, maximise=not len(uniforms)):
        with_next = path[chunk.start : chunk.stop + 1]
        column = np.empty(filtered.shape[1])
        _backward(filtered, ends[chunk], block.matrices, uniforms[chunk], column, with_next)
    return path[:-1]


def chunks(block: Block) -> Iterator[slice]:
    """Consecutive ranges of steps that cover the series."""
    n_states, n_steps = 2 ** block.matrices.shape[1], len(block.starts)
    size = max(1, CHUNK_CELLS // n_states)
    return (slice(start, min(start + size, n_steps)) for start in range(0, n_steps, size))


def _chunks_backwards(block: Block, maximise: bool) -> Iterator[tuple[slice, FloatArray]]:
    """Yield each chunk with its filtered distributions, after the later ones that bear on it."""
    n_states = 2 ** block.matrices.shape[1]

    def run(chunk: slice, message: FloatArray) -> FloatArray:
        likelihood = block.likelihood(chunk.start, chunk.stop)
        return forward(likelihood, block.starts[chunk], block.matrices, message, maximise)[0]

    message: FloatArray = np.ones(n_states)
    waiting: list[tuple[slice, FloatArray, FloatArray | None]] = []
    for chunk in chunks(block):
        filtered = run(chunk, message)
        is_kept = len(waiting) * CHUNK_CELLS < KEPT_CELLS
        waiting.append((chunk, message, filtered if is_kept else None))
        message = filtered[-1].copy()
        is_last = chunk.stop == len(block.starts)
        if is_last or (maximise and len(waiting) > 2 and _is_decided(message, block.matrices[0])):
            while waiting:
                done, entering, kept = waiting.pop()
                yield done, run(done, entering) if kept is None else kept


def _is_decided(message: FloatArray, matrices: FloatArray) -> bool:
    """Whether the best path passes through the leading state whatever follows."""
    leader, bits = message.argmax(), joint_states(len(matrices))
    catch_up = np.log(matrices / matrices[:, ::-1]).max(axis=(1, 2)) @ (bits ^ bits[:, [leader]])
    return np.count_nonzero(message * np.exp(catch_up) >= message[leader]) == 1


def forward(
    likelihood: FloatArray,
    starts: BoolArray,
    matrices: FloatArray,
    message: FloatArray,
    maximise: bool = False,
) -> tuple[FloatArray, FloatArray]:
    """The filtered distributions, as (steps, 2^k), and what each was divided by."""
    filtered, totals = np.empty(likelihood.shape[::-1]), np.empty(len(starts))
    _forward(likelihood, starts, matrices, maximise, np.array([message, message]), filtered, totals)
    return filtered, totals


@kernel
def _forward(
    likelihood: FloatArray,
    starts: BoolArray,
    matrices: FloatArray,
    maximise: bool,
    messages: FloatArray,
    filtered: FloatArray,
    totals: FloatArray,
) -> None:
    """filtered[t] ∝ likelihood[t] * Σ (or max) over s of P(· | s) filtered[t - 1, s]."""
    n_chains, n_states = matrices.shape[1], messages.shape[1]
    half = np.uintp(n_states // 2)  # unsigned indices cannot wrap around, so the loops vectorise
    zero, one, two = np.uintp(0), np.uintp(1), np.uintp(2)
    for t in range(len(starts)):
        kind, old = 1 if starts[t] else 0, zero
        for m in range(n_chains):
            off_off, off_on = matrices[kind, m, 0, 0], matrices[kind, m, 0, 1]
            on_off, on_on = matrices[kind, m, 1, 0], matrices[kind, m, 1, 1]
            # Move the highest bit and make it the lowest; k such turns restore the order.
            new = one - old
            for i in range(half):
                off, on = messages[old, i], messages[old, i + half]
                a, b, c, d = off * off_off, on * on_off, off * off_on, on * on_on
                messages[new, two * i] = (a if a > b else b) if maximise else a + b
                messages[new, two * i + one] = (c if c > d else d) if maximise else c + d
            old = new
        total = 0.0
        for s in range(n_states):
            filtered[t, s] = messages[old, s] * likelihood[s, t]
            total += filtered[t, s]
        totals[t] = total
        for s in range(n_states):
            messages[0, s] = filtered[t, s] = filtered[t, s] / total


@kernel
def _backward(
    filtered: FloatArray,
    ends: BoolArray,
    matrices: FloatArray,
    uniforms: FloatArray,
    column: FloatArray,
    path: IntArray,
) -> None:
    """Draw path[t] ∝ filtered[t] * P(path[t + 1] | ·); with no uniforms, take the largest."""
    n_chains, n_states = matrices.shape[1], len(column)
    known = -1
    for t in range(len(ends) - 1, -1, -1):
        following = n_states if ends[t] else path[t + 1]
        if following != known:
            known = following
            for s in range(n_states):
                column[s] = 1.0
                for m in range(0 if ends[t] else n_chains):
                    bit = n_chains - 1 - m
                    column[s] *= matrices[0, m, (s >> bit) & 1, (following >> bit) & 1]
        choice, total = 0, 0.0
        if len(uniforms):
            for s in range(n_states):
                total += filtered[t, s] * column[s]
            total = total * uniforms[t] - filtered[t, 0] * column[0]
            while total > 0 and choice < n_states - 1:
                choice += 1
                total -= filtered[t, choice] * column[choice]
        else:
            for s in range(n_states):
                if filtered[t, s] * column[s] > total:
                    choice, total = s, filtered[t, s] * column[s]
        path[t] = choice


@kernel
def _two_states(
    odds: FloatArray, starts: BoolArray, matrices: FloatArray, uniforms: FloatArray, path: BoolArray
) -> None:
    """Both passes for one chain, whose message is a single number. Overwrites ``odds``."""
    maximise, belief = len(uniforms) == 0, 1.0
    off_off, off_on = matrices[0, 0, 0, 0], matrices[0, 0, 0, 1]
    on_off, on_on = matrices[0, 0, 1, 0], matrices[0, 0, 1, 1]
    for t in range(len(odds)):
        from_on, to_off = belief * on_on, belief * on_off
        on = (off_on if off_on > from_on else from_on) if maximise else off_on + from_on
        off = (off_off if off_off > to_off else to_off) if maximise else off_off + to_off
        if starts[t]:
            off, on = matrices[1, 0, 0, 0], matrices[1, 0, 0, 1]
        odds[t] = belief = odds[t] * (on / off)
    if_on, if_off, pull = on_on / off_on, on_off / off_off, 1.0
    for t in range(len(odds) - 1, -1, -1):
        u = 0.5 if maximise else uniforms[t]
        path[t] = odds[t] * (1 - u) * pull > u
        pull = 1.0 if starts[t] else if_on if path[t] else if_off

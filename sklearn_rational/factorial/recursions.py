"""Exact inference in a block of k binary chains, given the likelihood of each joint state.

A joint state is a number whose bits are the chains, the first chain being the highest bit. The
chains move independently, so a step applies one 2 x 2 matrix at a time and costs k 2^k, not 4^k.

Long series are worked in chunks, which returns to Python often enough for Ctrl-C. Past a limit on
memory, the forward pass keeps only the message that enters a chunk, and the backward pass filters
that chunk again. The result is exact either way.
"""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from sklearn_rational._compile import kernel
from sklearn_rational._typing import BoolArray, FloatArray, IntArray

CHUNK_CELLS = 500_000
KEPT_CELLS = 40_000_000
RAREST = 1e-12  # no transition is impossible, so a message never vanishes
LEAST_LIKELIHOOD = 1e-150


class Block(NamedTuple):
    """Some chains and what the series says about them."""

    # (start, stop) -> (2^k, stop - start), between LEAST_LIKELIHOOD and about 1 at each step
    likelihood: Callable[[int, int], FloatArray]
    matrices: FloatArray  # from transition_matrices
    starts: BoolArray  # (steps,), True where a series begins
    effort: int = 1  # of one likelihood, in channels

    @classmethod
    def from_log_odds(
        cls, log_odds: FloatArray, matrices: FloatArray, starts: BoolArray
    ) -> "Block":
        """One chain, given log p(values | on) - log p(values | off) at each step."""

        def likelihood(start: int, stop: int) -> FloatArray:
            both = np.array([-log_odds[start:stop], log_odds[start:stop]])
            return np.exp(np.clip(both, np.log(LEAST_LIKELIHOOD), 0))

        return cls(likelihood, matrices, starts)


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
        later = _filter(likelihood[:, ::-1].copy(), ends[chunk][::-1].copy(), transposed, message)
        message = later[-1]
        joint = filtered / likelihood.T * later[::-1]
        result[:, chunk] = bits @ joint.T / joint.sum(axis=1)
    return np.minimum(result, 1.0)


def _path(block: Block, uniforms: FloatArray) -> IntArray:
    path = np.zeros(len(block.starts) + 1, np.intp)
    ends = np.append(block.starts[1:], True)
    for chunk, filtered in _chunks_backwards(block, maximise=not len(uniforms)):
        with_next = path[chunk.start : chunk.stop + 1]
        column = np.empty(filtered.shape[1])
        _backward(filtered, ends[chunk], block.matrices, uniforms[chunk], column, with_next)
    return path[:-1]


def _chunks_backwards(block: Block, maximise: bool) -> Iterator[tuple[slice, FloatArray]]:
    """Yield each chunk, last first, with its filtered distributions."""
    n_states, n_steps = 2 ** block.matrices.shape[1], len(block.starts)
    size = max(1, CHUNK_CELLS // (n_states * (1 + block.effort // 256)))

    def run(chunk: slice, message: FloatArray) -> FloatArray:
        likelihood = block.likelihood(chunk.start, chunk.stop)
        return _filter(likelihood, block.starts[chunk], block.matrices, message, maximise)

    message: FloatArray = np.ones(n_states)
    visited = []
    for start in range(0, n_steps, size):
        chunk = slice(start, min(start + size, n_steps))
        filtered = run(chunk, message)
        visited.append((chunk, message, filtered if start * n_states < KEPT_CELLS else None))
        message = filtered[-1].copy()
    for chunk, message, kept in reversed(visited):
        yield chunk, run(chunk, message) if kept is None else kept


def _filter(
    likelihood: FloatArray,
    starts: BoolArray,
    matrices: FloatArray,
    message: FloatArray,
    maximise: bool = False,
) -> FloatArray:
    filtered = np.empty(likelihood.shape[::-1])
    _forward(likelihood, starts, matrices, maximise, message.copy(), message.copy(), filtered)
    return filtered


@kernel
def _forward(
    likelihood: FloatArray,
    starts: BoolArray,
    matrices: FloatArray,
    maximise: bool,
    message: FloatArray,
    spare: FloatArray,
    filtered: FloatArray,
) -> None:
    """filtered[t] ∝ likelihood[t] * Σ (or max) over s of P(· | s) filtered[t - 1, s]."""
    n_states = len(message)
    half = np.uintp(n_states // 2)  # unsigned indices cannot wrap around, so the loops vectorise
    one, two = np.uintp(1), np.uintp(2)
    for t in range(len(starts)):
        kind = 1 if starts[t] else 0
        for m in range(matrices.shape[1]):
            off_off, off_on = matrices[kind, m, 0, 0], matrices[kind, m, 0, 1]
            on_off, on_on = matrices[kind, m, 1, 0], matrices[kind, m, 1, 1]
            # Move the highest bit and make it the lowest; k such turns restore the order.
            for i in range(half):
                off, on = message[i], message[i + half]
                a, b, c, d = off * off_off, on * on_off, off * off_on, on * on_on
                spare[two * i] = (a if a > b else b) if maximise else a + b
                spare[two * i + one] = (c if c > d else d) if maximise else c + d
            for s in range(n_states):
                message[s] = spare[s]
        total = 0.0
        for s in range(n_states):
            message[s] *= likelihood[s, t]
            total += message[s]
        for s in range(n_states):
            message[s] /= total
            filtered[t, s] = message[s]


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

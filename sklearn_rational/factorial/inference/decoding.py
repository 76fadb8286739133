"""The additive model at work on a series: filtering, the best path, and smoothing.

Each runs the beam over chunks of steps, and reads its answer from the lattice that this leaves.
"""

from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from scipy.special import exprel

from sklearn_rational._compile import inlined, kernel
from sklearn_rational._typing import BoolArray, FloatArray, IntArray
from sklearn_rational.factorial.emissions.model import Groups, Model, log_transitions
from sklearn_rational.factorial.inference import beam
from sklearn_rational.factorial.inference.beam import Beliefs, Lattice, Scratch, Terms
from sklearn_rational.factorial.inference.gaps import fill_gaps
from sklearn_rational.factorial.series import Readings, Tick, unwatched

CHUNK = 4096  # steps; hindsight reaches at least this far
BRANCHES_PER_HYPOTHESIS = 128


class Effort(NamedTuple):
    width: int  # the most hypotheses kept
    margin: float  # nats behind the best at which one is dropped
    maximise: bool = False  # seek the most probable path, at the price of the likelihood


QUICK, THOROUGH = Effort(10, 8.0), Effort(32, 12.0)


class Path(NamedTuple):
    """One value of every discrete variable."""

    counts: np.ndarray  # (groups, steps); int8, unless a gradual chain has fractions
    regime: np.ndarray  # (steps,), int8
    fraction: np.ndarray  # (steps,), how much of a switch the reading shows; 1 unless blurred

    @property
    def shown(self) -> np.ndarray:
        """The counts, with a switch put off by a step if its reading shows less than half."""
        counts, early = self.counts.copy(), np.flatnonzero(self.fraction < 0.5)
        counts[:, early] = self.counts[:, early - 1]
        return counts


class BeamState(NamedTuple):
    """The hypotheses after some step, from which the filter can go on."""

    log_weight: FloatArray  # (hypotheses,)
    counts: np.ndarray  # (hypotheses, groups)
    regime: np.ndarray  # (hypotheses,)
    moments: FloatArray  # (hypotheses, N_MOMENTS, channels)
    ages: IntArray  # (hypotheses, groups)


class Filtered(NamedTuple):
    best: BoolArray  # (chains, steps), the most probable joint state given the steps so far
    probabilities: FloatArray  # (chains, steps)
    log_likelihood: float
    state: BeamState


def chains_of(counts: np.ndarray, copies: IntArray) -> np.ndarray:
    """Tied chains cannot be told apart, so the first n of a group stand for any n that are on."""
    rank = np.arange(copies.sum()) - np.repeat(np.cumsum(copies) - copies, copies)
    return (np.repeat(counts, copies, axis=0) - rank[:, None].astype(np.int8)).clip(0, 1)


def _n_on(groups: Groups) -> IntArray:
    """How many chains each state shows as on; a gradual one is on while it adds anything."""
    return -(-groups.levels // groups.grades[:, None])


def run_filter(
    readings: Readings, model: Model, state: BeamState | None = None, effort: Effort = THOROUGH
) -> Filtered:
    """P(chains | steps so far), going on from ``state`` unless the first step starts a series."""
    copies, n_steps = model.groups.copies, len(readings.starts)
    on, best = np.zeros((n_steps, model.n_chains)), np.empty((n_steps, len(copies)), np.int8)
    total, n_on = 0.0, _n_on(model.groups)
    for steps, lattice, last in _lattices(readings, model, effort, state):
        _read_filtered(lattice, copies, n_on, on[steps], best[steps])
        total += lattice.evidence.sum()
        state = last
    assert state is not None
    return Filtered(chains_of(best.T, copies) > 0, np.minimum(on.T, 1), float(total), state)


def best_path(
    readings: Readings, model: Model, effort: Effort = THOROUGH, tick: Tick = unwatched
) -> tuple[Path, float]:
    """The path through each hypothesis's likeliest predecessor, and log p(readings)."""
    paths, total = trace_paths(readings, model, np.empty((0, len(readings.starts))), effort, tick)
    return paths[0], total


def trace_paths(
    readings: Readings, model: Model, luck: FloatArray, effort: Effort, tick: Tick = unwatched
) -> tuple[list[Path], float]:
    """The best path, then a draw from the posterior for each row of uniform numbers in ``luck``
    (draws, steps); and log p(readings)."""
    n_steps, total, groups = len(readings.starts), 0.0, model.groups
    shape = 1 + len(luck), n_steps
    counts: np.ndarray = np.empty((shape[0], len(groups.copies), n_steps), np.int8)
    regime, fraction = np.empty(shape, np.int8), np.empty(shape, np.float32)
    for recent in _with_hindsight(readings, model, effort, len(luck) > 0, tick):
        total, newest = total + recent[0][1].evidence.sum(), recent[0][1]
        ends = np.exp(newest.log_weight[-1, : newest.n_alive[-1]]).cumsum()
        for i, chances in enumerate([np.empty(0), *luck]):
            place = int(ends.searchsorted(ends[-1] * chances[recent[0][0].start])) if i else 0
            for steps, lattice in recent:
                place = _trace_back(
                    lattice, place, steps.start, chances, counts[i], regime[i], fraction[i]
                )
    # A switch could lie anywhere in a gap. The best path has it at the reading that shows it.
    is_gap = np.isnan(readings.values).all(axis=0) & ~readings.starts
    latest = np.maximum.accumulate(np.arange(n_steps) * ~is_gap)
    counts[0][:, is_gap], fraction[0, is_gap] = counts[0][:, latest[is_gap]], 1
    if (groups.grades > 1).any():
        counts = np.take_along_axis((groups.levels / groups.grades[:, None])[None], counts, axis=2)
    return list(map(Path, counts, regime, fraction)), float(total)


def on_probabilities(readings: Readings, model: Model, effort: Effort = THOROUGH) -> FloatArray:
    """P(chain on | all steps), as (chains, steps), by the backward recursion on the lattice."""
    on = np.empty((len(readings.starts), model.n_chains))
    for recent in _with_hindsight(readings, model, effort, True, unwatched):
        newest, weights = recent[0][1], np.zeros((2, effort.width))
        weights[0, : newest.n_alive[-1]] = np.exp(newest.log_weight[-1, : newest.n_alive[-1]])
        weights /= weights.sum()
        for steps, lattice in recent:
            on[steps] = 0
            _read_smoothed(lattice, model.groups.copies, _n_on(model.groups), weights, on[steps])
    return np.minimum(on.T, 1)


def _with_hindsight(
    readings: Readings, model: Model, effort: Effort, linked: bool, tick: Tick
) -> Iterator[list[tuple[slice, Lattice]]]:
    """Yield each chunk with the one before it in the same series, whose reading it revises."""
    recent: list[tuple[slice, Lattice]] = []
    for steps, lattice, _ in _lattices(readings, model, effort, None, linked):
        tick()
        recent = [(steps, lattice), *recent[: not readings.starts[steps.start]]]
        yield recent


def _lattices(
    readings: Readings, model: Model, effort: Effort, state: BeamState | None, linked: bool = False
) -> Iterator[tuple[slice, Lattice, BeamState]]:
    terms, width = _terms(model, readings.is_binary, effort), effort.width
    (n_groups, n_channels), n_steps = terms.weights.shape, len(readings.starts)
    scratch = _scratch(width, n_groups, n_channels, len(terms.noise))
    cuts = np.union1d(np.flatnonzero(readings.starts), np.arange(0, n_steps, CHUNK))
    for start, stop in pairwise([*cuts.tolist(), n_steps]):
        if state is None or readings.starts[start]:
            state = _first_state(model)
        steps, rows, n = slice(start, stop), (stop - start + 1, width), len(state.log_weight)
        lattice = Lattice(
            n_alive=np.full(rows[0], n),
            log_weight=np.empty(rows),
            counts=np.empty((*rows, n_groups), np.int8),
            regime=np.empty(rows, np.int8),
            fraction=np.empty(rows, np.float32),
            parent=np.empty(rows, np.int16),
            links=np.zeros((rows[0] * linked, width, width), np.float32),
            evidence=np.empty(stop - start),
        )
        beliefs = Beliefs(
            np.zeros((2, width, beam.N_MOMENTS, n_channels)), np.zeros((2, width, n_groups), int)
        )
        carried = [lattice.log_weight, lattice.counts, lattice.regime, *beliefs]
        for array, value in zip(carried, state, strict=True):
            array[0, :n] = value
        values, log_spike, log_factor = _rotated(readings, model, steps)
        beam.advance(values, log_spike, terms, lattice, beliefs, scratch)
        lattice.evidence[:] += log_factor
        last, n = [-1] * 3 + [(stop - start) % 2] * 2, lattice.n_alive[-1]
        state = BeamState(*(a[row, :n].copy() for a, row in zip(carried, last, strict=True)))
        yield steps, lattice, state


def _rotated(
    readings: Readings, model: Model, steps: slice
) -> tuple[FloatArray, FloatArray, FloatArray]:
    """The values and spike densities that the beam reads, and the log factor that it leaves out."""
    values, log_spike = readings.values[:, steps], readings.log_spike[steps]
    log_jacobian = np.zeros(len(log_spike))
    if len(model.rotation.mirrors):
        filled, log_fills = fill_gaps(values, model)
        values = model.rotation.apply(filled)
        is_seen = ~np.isnan(values[: readings.n_gaussian])
        log_jacobian = -np.log(model.rotation.unit) @ is_seen - log_fills
    return np.ascontiguousarray(values.T), log_spike - log_jacobian, log_jacobian


def _first_state(model: Model) -> BeamState:
    """Every chain is off and of age 0, which makes its first move a draw from its long run."""
    n_groups, n_channels = model.groups.weights.shape
    moments = np.zeros((1, beam.N_MOMENTS, n_channels))
    moments[0, beam.P11 : beam.P22 + 1, : model.n_gaussian] = model.background.spread
    none = np.zeros((1, n_groups), int)
    return BeamState(np.zeros(1), none.astype(np.int8), np.zeros(1, np.int8), moments, none)


def _terms(model: Model, is_binary: BoolArray, effort: Effort) -> Terms:
    groups, background = model.groups, model.background
    clump = np.log1p(model.dispersion + np.zeros(len(is_binary)))
    bursts = 1 / exprel(clump)  # for each event
    weights = groups.weights * bursts / groups.grades[:, None]
    prompt = weights.T.copy()
    prompt[: model.n_gaussian] *= 1 - background.lag[:, None]
    with np.errstate(divide="ignore"):
        log_regimes, log_blur = np.log(model.regime_rates), float(np.log(model.blur))
    log_moves = log_transitions(groups)
    is_same = np.eye(log_moves.shape[-1], dtype=bool)
    log_odds = np.where(is_same, -np.inf, log_moves).max(axis=3) - log_moves[..., is_same]
    arrays = [
        weights, prompt, groups.last_state, groups.levels, _KEYS[: len(weights)], log_moves,
        log_odds, groups.size_variance * groups.grades, groups.chain_noise * groups.grades,
        model.baseline * bursts, *background, model.floor, log_regimes, is_binary, clump,
        exprel(-clump),
    ]  # fmt: skip
    moves = bool(background.memory.any() or background.lag.any())
    contiguous = (np.array(array, order="C") for array in arrays)
    return Terms._make([*contiguous, float(np.log1p(-model.blur)), log_blur, moves, *effort[1:]])


_KEYS = np.random.default_rng(0).integers(2**48, size=4096)


def _scratch(width: int, n_groups: int, n_channels: int, n_regimes: int) -> Scratch:
    n_branches = BRANCHES_PER_HYPOTHESIS * width
    n_places = 2 ** (2 * n_branches - 1).bit_length()
    return Scratch(
        whole=np.empty((n_branches, beam.N_WHOLE), int),
        real=np.empty((n_branches, beam.N_REAL)),
        channels=np.zeros((3, n_channels)),
        groups=np.zeros((4, n_groups)),
        peaks=np.empty(n_regimes),
        events=np.empty(n_channels, int),
        table=np.full(n_places, -1),
        mass=np.empty(n_places),
        filled=np.empty(n_branches, int),
        rank=np.empty(n_places, int),
        chosen=np.empty(width + 1, int),
    )


@kernel
def _trace_back(
    lattice: Lattice,
    place: int,
    start: int,
    luck: FloatArray,
    counts: np.ndarray,
    regime: np.ndarray,
    fraction: np.ndarray,
) -> int:
    """Write a path that ends in this hypothesis; return the one from which it came in.

    Each predecessor is the likeliest, or is drawn if there is any ``luck``.
    """
    for t in range(len(lattice.evidence), 0, -1):
        step = start + t - 1
        for m in range(len(counts)):
            counts[m, step] = lattice.counts[t, place, m]
        regime[step], fraction[step] = lattice.regime[t, place], lattice.fraction[t, place]
        here, place = place, lattice.parent[t, place]
        if len(luck) and t > 1:
            left = luck[step]
            for source in range(lattice.n_alive[t - 1]):
                left -= lattice.links[t, here, source]
                if left < 0:
                    place = source
                    break
    return place


@inlined
def _shown(lattice: Lattice, n_on: IntArray, t: int, h: int, m: int) -> int:
    if lattice.fraction[t, h] < 0.5:
        return n_on[m, lattice.counts[t - 1, lattice.parent[t, h], m]]
    return n_on[m, lattice.counts[t, h, m]]


@inlined
def _tally(
    lattice: Lattice,
    t: int,
    h: int,
    copies: IntArray,
    n_on: IntArray,
    weight: float,
    on: FloatArray,
) -> None:
    first = 0
    for m in range(len(copies)):
        for i in range(_shown(lattice, n_on, t, h, m)):
            on[first + i] += weight
        first += copies[m]


@kernel
def _read_filtered(
    lattice: Lattice, copies: IntArray, n_on: IntArray, on: FloatArray, best: np.ndarray
) -> None:
    for t in range(len(on)):
        total = 0.0
        for h in range(lattice.n_alive[t + 1]):
            weight = np.exp(lattice.log_weight[t + 1, h])
            _tally(lattice, t + 1, h, copies, n_on, weight, on[t])
            total += weight
        for m in range(on.shape[1]):
            on[t, m] /= total
        for m in range(len(copies)):
            best[t, m] = _shown(lattice, n_on, t + 1, 0, m)


@kernel
def _read_smoothed(
    lattice: Lattice, copies: IntArray, n_on: IntArray, weights: FloatArray, on: FloatArray
) -> None:
    """``weights[0]`` comes in as the posterior of the last row, and leaves as that of the first."""
    for t in range(len(on), 0, -1):
        for h in range(lattice.n_alive[t]):
            _tally(lattice, t, h, copies, n_on, weights[0, h], on[t - 1])
            for source in range(lattice.n_alive[t - 1]):
                weights[1, source] += weights[0, h] * lattice.links[t, h, source]
        for h in range(weights.shape[1]):
            weights[0, h], weights[1, h] = weights[1, h], 0.0

"""Guesses at chains from the jumps of a series: pulses that recur, and evenly spaced levels."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy.ndimage import uniform_filter1d

from sklearn_rational._typing import FloatArray, IntArray

MOST_EDGES = 3000
MOST_PULSES = 1200
REACH = 24  # edges between the two ends of a pulse
MISMATCH = 0.15  # between the two ends of a pulse, as a share of its size
SIZE_SPREAD = 0.05  # among the pulses of one chain
FEWEST_BLIPS = 12  # pulses of one step; fewer of one size may be spikes that agree by chance
LEAST_LASTING = 0.4  # the share of a cluster's pulses that outlast a step; in noise few do
TOWERING = 20**2  # a squared size, in units of the noise, that its tails hardly ever reach
CLEAR, LEAST_PEAK = 7**2, 0.8  # blips must be this large, and this share of all of about their size
MOST_LEVELS = 17


class Pulses(NamedTuple):
    sizes: FloatArray  # (pulses, channels)
    begins: IntArray
    ends: IntArray


def step_noise(signal: FloatArray) -> FloatArray:
    """The standard deviation of each channel's change in a step, which jumps do not inflate."""
    changes = (np.abs(np.diff(channel[~np.isnan(channel)])) for channel in signal)
    return np.array([np.median(c) / 0.6745 if len(c) else 1.0 for c in changes])


def find_edges(signal: FloatArray) -> tuple[IntArray, FloatArray]:
    """The times and sizes of the jumps in a signal whose changes have noise of unit variance.

    A blurred switch takes two steps in the same direction, which are added up.
    """
    changes = np.diff(signal, axis=1, prepend=signal[:, :1]).T
    energy, n = np.einsum("td,td->t", changes, changes), len(signal)
    times = np.flatnonzero(energy > n + 4 * np.sqrt(2 * n) + 5)
    times = np.sort(times[np.argsort(-energy[times], kind="stable")[:MOST_EDGES]])
    sizes, lengths = changes[times], np.sqrt(energy[times])
    cosines = np.einsum("ed,ed->e", sizes[1:], sizes[:-1]) / (lengths[1:] * lengths[:-1])
    is_kept = np.ones(len(times), bool)
    joins = np.flatnonzero((np.diff(times) == 1) & (cosines > 0.7))
    is_free = is_kept.copy()
    for i in joins[np.argsort(-(lengths[joins] + lengths[joins + 1]), kind="stable")]:
        if is_free[i] and is_free[i + 1]:
            sizes[i] += sizes[i + 1]
            times[i] += lengths[i + 1] > lengths[i]
            is_free[i] = is_free[i + 1] = is_kept[i + 1] = False
    return times[is_kept], sizes[is_kept]


def find_pulses(signal: FloatArray, positive: bool) -> Pulses:
    """Pair each edge with an opposite one, the nearest and best matched first."""
    times, sizes = find_edges(signal)
    energy, noise = np.einsum("ed,ed->e", sizes, sizes), 2 * len(signal) + 4 * np.sqrt(len(signal))
    pairs, costs = [np.empty((0, 2), int)], [np.empty(0)]
    for gap in range(1, min(REACH, len(times))):
        left = sizes[gap:] + sizes[:-gap]
        misfit = np.einsum("ed,ed->e", left, left) / (noise + MISMATCH**2 * energy[gap:])
        first = np.flatnonzero(
            (misfit < 1.5) & (~np.bool_(positive) | (sizes[:-gap].sum(axis=1) > 0))
        )
        pairs.append(np.column_stack([first, first + gap]))
        costs.append(np.log(times[first + gap] - times[first] + 1) + 2 * misfit[first])
    is_free, chosen = [True] * len(times), []
    for i, j in np.vstack(pairs)[np.argsort(np.hstack(costs), kind="stable")].tolist():
        if is_free[i] and is_free[j]:
            is_free[i] = is_free[j] = False
            chosen.append((i, j))
    up, down = np.array(chosen, int).reshape(-1, 2).T
    kept = np.argsort(-energy[up], kind="stable")[:MOST_PULSES]
    return Pulses((sizes[up] - sizes[down])[kept] / 2, times[up][kept], times[down][kept])


def recurring_pulses(signal: FloatArray, positive: bool) -> Iterator[Pulses]:
    """Yield the clusters of pulses of about one size, the most telling first."""
    pulses = find_pulses(signal, positive)
    sizes, n = pulses.sizes, len(signal)
    energy, inner = np.einsum("pd,pd->p", sizes, sizes), sizes @ sizes.T
    distance = energy[:, None] + energy - 2 * np.abs(inner)
    distance /= n + 2 * np.sqrt(2 * n) + SIZE_SPREAD**2 * np.maximum.outer(energy, energy)
    # A single step cannot show its size, since it may be blurred or be a spike.
    worth = np.log(energy / (n + 4)) ** 2 * np.where(pulses.ends - pulses.begins > 1, 1, 0.3)
    nearness, is_left = np.exp(-distance / 2), np.ones(len(sizes), bool)
    while is_left.any():
        centre = ((nearness @ (worth * is_left)) * is_left).argmax()
        members = np.flatnonzero(is_left & (distance[centre] < 4))
        is_left &= distance[centre] >= 6
        signs = np.sign(inner[centre, members])
        agree = members[signs == (np.sign(signs.sum()) or 1)]
        n_long = np.count_nonzero((pulses.ends - pulses.begins)[agree] > 1)
        is_lasting = n_long >= max(2, LEAST_LASTING * len(agree) * (energy[centre] < TOWERING * n))
        ratios = np.abs(inner[centre]) / energy[centre]
        n_alike = np.count_nonzero((ratios > 1 / 2) & (ratios < 2))
        is_peak = len(agree) >= max(FEWEST_BLIPS, LEAST_PEAK * n_alike)
        if is_lasting or (is_peak and energy[centre] > CLEAR * n):
            yield Pulses(*(field[agree] for field in pulses))


def even_levels(along: FloatArray) -> tuple[float, IntArray] | None:
    """The spacing and each step's level, if a signal keeps to a few evenly spaced levels.

    The characteristic function of its changes then has a peak at 2π over the spacing, however the
    levels drift. The phase of exp(2πi signal / spacing) follows that drift.
    """
    low, high = np.quantile(along, [0.001, 0.999])
    if len(along) < 20 or high == low:
        return None
    frequencies = 2 * np.pi / (high - low) * np.arange(1, MOST_LEVELS, 0.05)
    best, frequency = 0.0, 0.0
    for gap in (1, 8, len(along) // 10, len(along) // 3):
        changes = np.abs(along[gap:] - along[:-gap])
        changes = changes[changes > 0]
        if not len(changes):
            continue
        counts, edges = np.histogram(changes, 256, (0, high - low))
        wave = np.cos(np.outer(frequencies, (edges[1:] + edges[:-1]) / 2)) @ counts / len(changes)
        rise = wave - np.minimum.accumulate(np.maximum(wave, 0))
        is_peak = np.r_[False, (wave[1:-1] > wave[:-2]) & (wave[1:-1] >= wave[2:]), False]
        peaks = np.flatnonzero(is_peak & (rise > 0.8 * (rise * is_peak).max()))
        if len(peaks) and rise[peaks[0]] > max(best, 0.02 + 4 / np.sqrt(len(changes))):
            best, frequency = rise[peaks[0]], frequencies[peaks[0]]
    if not best:
        return None
    for _ in range(3):
        turns = np.exp(1j * frequency * along)
        drift = np.unwrap(np.angle(uniform_filter1d(turns, 300))) / frequency
        levels = np.round((along - drift) * frequency / (2 * np.pi))
        if np.ptp(levels) == 0:
            return None
        rough = levels - uniform_filter1d(levels, 300) + 0.1 * (levels - levels.mean())
        frequency = 2 * np.pi * (rough @ levels) / (rough @ along)
    low, high = np.quantile(levels, [0.0003, 0.9997], method="nearest")
    if not 2 <= high - low < MOST_LEVELS:
        return None
    return 2 * np.pi / frequency, (np.clip(levels, low, high) - low).astype(int)

"""The particle filter of Sanborn, Griffiths and Navarro (2010), over the rows of one call."""

import math

import numpy as np

from sklearn_rational._compile import inlined, kernel
from sklearn_rational._progress import Progress
from sklearn_rational._running import require_memory
from sklearn_rational._typing import FloatArray, IntArray
from sklearn_rational.categorization.families.layout import Prior
from sklearn_rational.categorization.inference.clusters import fade
from sklearn_rational.categorization.inference.particle_pool import (
    N_LIVE,
    N_USED,
    ParticlePool,
    advance_pool,
    has_room,
    living,
    make_pool,
    weigh_pool,
)
from sklearn_rational.categorization.inference.partitions import Partitions, side_by_side
from sklearn_rational.categorization.inference.seating import chunk_rows
from sklearn_rational.categorization.inference.weights import Arrivals
from sklearn_rational.categorization.rows import Rows

MOST_ROWS = 2048  # between two packings of the pool


@inlined
def note_descent(particles: ParticlePool, history: IntArray, ends: IntArray, i: int) -> None:
    """Append each particle's parent and choice for row ``i`` to the history."""
    start, n_live = ends[i], particles.counts[N_LIVE]
    for p in range(n_live):
        history[start + p, 0], history[start + p, 1] = particles.parents[p], particles.choices[p]
    ends[i + 1] = start + n_live


@kernel
def _filter(
    particles: ParticlePool,
    prior: Prior,
    rows: Rows,
    row_weights: FloatArray,
    retention: float,
    start: int,
    stop: int,
    seed: int,
    clock: int,
    history: IntArray,
    ends: IntArray,
) -> tuple[int, float]:
    """Filter rows until ``stop`` or until the pool is full. Returns next row and log mass."""
    log_mass = 0.0
    for i in range(start, stop):
        if not has_room(particles):
            return i, log_mass
        weight = row_weights[i]
        if retention < 1:
            fade(particles.stats, particles.counts[N_USED], retention**weight)
        mass, shift = weigh_pool(particles, prior, rows, i)
        log_mass += weight * (math.log(mass / len(particles.copies)) + shift)
        advance_pool(particles, mass, prior, rows, i, seed, clock + i, weight)
        note_descent(particles, history, ends, i)
    return stop, log_mass


@kernel
def trace_back(history: IntArray, ends: IntArray, lines: IntArray, seats: IntArray) -> None:
    """Follow each final particle through its parents and note where it seated every row."""
    for i in range(seats.shape[0] - 1, -1, -1):
        for p in range(len(lines)):
            seats[i, p] = history[ends[i] + lines[p], 1]
            lines[p] = history[ends[i] + lines[p], 0]


def filter_rows(
    partitions: Partitions, prior: Prior, arrivals: Arrivals, seed: int, progress: Progress
) -> tuple[Partitions, IntArray]:
    """Extend the particles by the rows of a call.

    Returns them with their seats, of shape (n_distinct, n_rows). Their ``log_evidence`` has grown
    by the logs of the rows' mean total weights.
    """
    rows, row_weights, retention, clock = arrivals
    _, n_clusters, copies, _ = partitions
    n_rows, n, pool = len(rows.codes), int(copies.sum()), side_by_side(partitions)
    require_memory(12 * n * n_rows, f"n_particles={n:,} on {n_rows:,} rows at once")
    history, ends = np.empty((n * n_rows, 2), np.int32), np.zeros(n_rows + 1, np.int64)
    columns: IntArray = np.arange(pool.shape[1])
    start, log_evidence = 0, partitions.log_evidence[0]
    while start < n_rows:
        particles = make_pool(pool, columns, n_clusters, copies)
        stop = min(n_rows, start + min(MOST_ROWS, chunk_rows(rows, 4 * particles.stats.shape[1])))
        stop, part = _filter(
            particles, prior, rows, row_weights, retention, start, stop, seed, clock, history, ends
        )
        pool, columns, n_clusters, copies = living(particles)
        progress.advance(stop - start)
        start, log_evidence = stop, log_evidence + part
    n_live, longest = len(copies), n_clusters.max()
    seats = np.empty((n_rows, n_live), np.int32)
    trace_back(history, ends, np.arange(n_live), seats)
    require_memory(16 * n_live * len(pool) * longest, f"n_particles={n:,}")
    stats = np.zeros((n_live, len(pool), longest))
    stats.transpose(1, 0, 2)[:, np.arange(longest) < n_clusters[:, None]] = pool[:, columns]
    return Partitions(stats, n_clusters, copies.copy(), np.full(n_live, log_evidence)), seats.T

"""The three inference methods behind one call."""

import math
from typing import NamedTuple

import numpy as np

from sklearn_rational._progress import Progress, run_tasks
from sklearn_rational._running import require_memory
from sklearn_rational._typing import FloatArray, IntArray
from sklearn_rational.categorization.inference.clusters import SIZE, Prior, Rows
from sklearn_rational.categorization.inference.gibbs import run_chain
from sklearn_rational.categorization.inference.particle_filter import filter_rows
from sklearn_rational.categorization.inference.partitions import Partitions, no_rows, stack
from sklearn_rational.categorization.inference.randomness import spawn_seeds
from sklearn_rational.categorization.inference.seating import Seating
from sklearn_rational.categorization.inference.simd import WIDTH

METHODS = ("local_map", "particle_filter", "gibbs")


class Method(NamedTuple):
    """How partitions are found."""

    name: str  # one of METHODS
    n_particles: int  # particles or chains; 1 for local MAP
    n_sweeps: int  # Gibbs sweeps over the rows of a call, after each has been seated
    seed: int

    @property
    def n_chains(self) -> int:
        """How many independent runs there are."""
        return self.n_particles if self.name == "gibbs" else 1

    def work(self, n_rows: int) -> int:
        """The amount by which ``learn`` advances its progress."""
        return n_rows * self.n_chains * (1 + self.n_sweeps)


def start(method: Method, prior: Prior) -> Partitions:
    """The partitions of no rows."""
    n = method.n_particles
    require_memory(8 * WIDTH * n * prior.n_stats, f"n_particles={n:,}")
    return no_rows(prior, method.n_chains, n // method.n_chains)


def _chain(
    clusters: FloatArray, prior: Prior, rows: Rows, method: Method, seed: int, progress: Progress
) -> tuple[FloatArray, IntArray, float]:
    seating = Seating.after(clusters, len(rows.codes))
    clock, greedy = int(clusters[SIZE].sum()), method.name == "local_map"
    log_mass = seating.sweep(prior, rows, seed, clock, progress, greedy=greedy)
    if method.n_sweeps:
        run_chain(seating, prior, rows, method.n_sweeps, seed, progress)
    return seating.clusters, seating.seats, log_mass


def learn(
    partitions: Partitions,
    prior: Prior,
    rows: Rows,
    method: Method,
    n_jobs: int | None,
    progress: Progress,
) -> tuple[Partitions, IntArray]:
    """Return ``partitions`` extended by ``rows``, and their seats, (n_partitions, n_rows).

    The input is not changed. Gibbs sweeps need all the rows, so only the first call may have any.
    """
    n_before, n_rows = int(partitions.stats[0, SIZE].sum()), len(rows.codes)
    if method.name == "particle_filter":
        after, seats = filter_rows(partitions, prior, rows, method.seed, n_before, progress)
    else:
        n = method.n_chains
        require_memory(8 * n * n_rows, f"n_particles={n:,} on {n_rows:,} rows at once")
        seeds = enumerate(spawn_seeds(method.seed, n))
        tasks = [(partitions.clusters(p), prior, rows, method, s, progress) for p, s in seeds]
        clusters, seat_rows, log_mass = zip(*run_tasks(_chain, tasks, n_jobs), strict=True)
        after = stack(list(clusters), list(partitions.log_evidence + log_mass))
        seats = np.array(seat_rows)
    # The kernels leave out the prior's denominator, which is the same for every cluster.
    alpha = prior.concentration + n_before
    after.log_evidence[:] -= math.lgamma(alpha + n_rows) - math.lgamma(alpha)
    return after, seats.astype(np.min_scalar_type(after.n_clusters.max()))

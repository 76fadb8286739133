"""The three inference methods behind one call."""

from typing import NamedTuple

import numpy as np

from sklearn_rational._progress import Progress, run_tasks
from sklearn_rational._running import require_memory
from sklearn_rational._typing import FloatArray, IntArray
from sklearn_rational.categorization.families.layout import SIZE, Prior
from sklearn_rational.categorization.inference.gibbs import run_chain
from sklearn_rational.categorization.inference.particle_filter import filter_rows
from sklearn_rational.categorization.inference.partitions import (
    Partitions,
    no_rows,
    stack,
    without_forgotten,
)
from sklearn_rational.categorization.inference.randomness import spawn_seeds
from sklearn_rational.categorization.inference.seating import Seating
from sklearn_rational.categorization.inference.simd import WIDTH
from sklearn_rational.categorization.inference.weights import Arrivals, faded, log_normaliser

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
    clusters: FloatArray,
    prior: Prior,
    arrivals: Arrivals,
    method: Method,
    seed: int,
    progress: Progress,
) -> tuple[FloatArray, IntArray, float]:
    rows, weights, retention, clock = arrivals
    seating, greedy = Seating.after(clusters, len(weights), weights), method.name == "local_map"
    log_mass = seating.sweep(prior, rows, seed, clock, progress, greedy=greedy, retention=retention)
    if method.n_sweeps:
        run_chain(seating, prior, rows, method.n_sweeps, seed, progress)
    return seating.clusters, seating.seats, log_mass


def _exchangeable_order(arrivals: Arrivals, seed: int) -> IntArray:
    """A shuffle of the rows that does not depend on the order in which they came."""
    rng, (codes, numbers) = np.random.default_rng(seed), arrivals.rows
    key = np.einsum("ij,j->i", codes, rng.integers(2**31, size=codes.shape[1], dtype=np.int32))
    key = key + np.einsum(
        "ij,j->i", np.nan_to_num(numbers, nan=np.pi), rng.random(numbers.shape[1])
    )
    return rng.permutation(np.argsort(key + arrivals.weights))


def learn(
    partitions: Partitions,
    prior: Prior,
    arrivals: Arrivals,
    method: Method,
    n_jobs: int | None,
    progress: Progress,
) -> tuple[Partitions, IntArray]:
    """Return ``partitions`` extended by the rows, and their seats, (n_partitions, n_rows).

    The input is not changed. Gibbs sweeps need all the rows, so only the first call may have any.
    """
    if arrivals.retention < 1:
        partitions = without_forgotten(partitions)
    if method.n_sweeps:
        # Sweeps have no order, so each row enters with the weight that it would have at the end.
        arrivals = arrivals._replace(
            weights=faded(arrivals.weights, arrivals.retention), retention=1.0
        )
        order = _exchangeable_order(arrivals, method.seed)
        arrivals = arrivals._replace(
            rows=arrivals.rows.take(order), weights=arrivals.weights[order]
        )
    if method.name == "particle_filter":
        after, seats = filter_rows(partitions, prior, arrivals, method.seed, progress)
    else:
        n, n_rows = method.n_chains, len(arrivals.weights)
        require_memory(16 * n * n_rows, f"n_particles={n:,} on {n_rows:,} rows at once")
        seeds = enumerate(spawn_seeds(method.seed, n))
        tasks = [(partitions.clusters(p), prior, arrivals, method, s, progress) for p, s in seeds]
        clusters, seat_rows, log_mass = zip(*run_tasks(_chain, tasks, n_jobs), strict=True)
        after = stack(list(clusters), list(partitions.log_evidence + log_mass))
        seats = np.array(seat_rows)
    if method.n_sweeps:
        seats[:, order] = seats.copy()
    # The kernels leave out the prior's denominator, which is the same for every cluster.
    size = partitions.stats[0, SIZE].sum()
    after.log_evidence[:] -= log_normaliser(
        prior.concentration, size, arrivals.weights, arrivals.retention
    )
    return after, seats.astype(np.min_scalar_type(after.n_clusters.max()))

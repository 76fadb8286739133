"""The mixture whose prior is learned: what "auto" means for a model without a label.

A pilot chain on a sample of the rows alternates Gibbs sweeps with steps of the prior (stochastic
EM). The chosen inference method then runs on all the rows under that prior. A stream keeps its
first rows and starts afresh on them whenever they have doubled; after that it keeps none.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from sklearn_rational._compile import kernel
from sklearn_rational._progress import Progress
from sklearn_rational._storage import record
from sklearn_rational._typing import FloatArray, IntArray
from sklearn_rational.categorization.density.empirical_bayes import (
    NO_STRENGTHS,
    Given,
    Strengths,
    centred_prior,
    improved,
)
from sklearn_rational.categorization.density.grouping import NO_CROSSINGS, Crossings, find_groups
from sklearn_rational.categorization.density.orthants import orthants
from sklearn_rational.categorization.density.warp import Warp
from sklearn_rational.categorization.families.layout import Prior, make_prior
from sklearn_rational.categorization.inference.clusters import add
from sklearn_rational.categorization.inference.gibbs import run_chain
from sklearn_rational.categorization.inference.methods import Method
from sklearn_rational.categorization.inference.partitions import roomy_copy, stack, widen
from sklearn_rational.categorization.inference.posterior import Posterior
from sklearn_rational.categorization.inference.randomness import spawn_seeds
from sklearn_rational.categorization.inference.seating import Seating, row_cost
from sklearn_rational.categorization.rows import Rows
from sklearn_rational.categorization.settings import (
    NUMERIC_PRIOR_KEYS,
    Settings,
    column_betas,
    normal_prior,
)
from sklearn_rational.categorization.tables.encoder import Encoder

PILOT_ROWS, PILOT_CELLS = (500, 4000), 2**21  # the rows are the least and the most
PILOT_SWEEPS, CLOSED_SWEEPS, FIXED_SWEEPS = 36, 12, 4
KEPT_ROWS = 2000
N_CHAINS = 8
MOST_CLIMBS = 10
GROWTH_A_STEP = 1.05  # a stream improves its prior whenever it has grown by this factor


@record("led_posterior")
@dataclass(frozen=True)
class LedPosterior(Posterior):
    """Chains of which the first is kept at a mode, so that its clusters keep their numbers."""

    best = 0


@kernel
def _tally(stats: FloatArray, seats: IntArray, prior: Prior, rows: Rows) -> None:
    for i in range(len(seats)):
        add(stats, seats[i], prior, rows, i, 1.0)


def _seated(seats: IntArray, prior: Prior, rows: Rows) -> Seating:
    """The partition of ``rows`` with these seats."""
    seating = Seating.after(np.zeros((prior.n_stats, seats.max() + 1)), len(seats))
    seating.seats[:] = seats
    _tally(seating.stats, seating.seats, prior, rows)
    return seating


def _given(settings: Settings, encoder: Encoder, warp: Warp) -> Given:
    n_values = warp.n_values(encoder.n_values)
    betas = np.full(len(n_values), np.nan)
    betas[[warp.column(f.slot) for f in encoder.discrete]] = column_betas(settings, encoder)
    fixed = [key in settings.numeric_prior for key in NUMERIC_PRIOR_KEYS]
    normal = np.where(fixed, normal_prior(settings, encoder), np.nan)
    return Given(settings.coupling or np.nan, n_values, betas, normal)


def _totals(rows: Rows, given: Given, earlier: Posterior | None = None) -> FloatArray:
    """The statistics of ``rows``, and of any earlier ones, as one cluster."""
    shape = make_prior(0.5, given.n_values, np.ones(given.n_values.sum()), given.normal)
    totals = _seated(np.zeros(len(rows.codes), np.int32), shape, rows).clusters
    if earlier is not None:
        before = earlier.partitions.stats[0].sum(axis=1, keepdims=True)
        totals = totals + widen(before, earlier.prior.starts, shape)
    return totals[:, 0]


def _pilot(rows: Rows, given: Given, seed: int, progress: Progress) -> Strengths:
    """Stochastic EM from a rough partition.

    One cluster for all rows and one for each row are both traps, as neither says anything about
    the prior. So the first sweeps open no cluster, and the very first leave the prior alone.
    """
    totals = _totals(rows, given)
    strengths = NO_STRENGTHS.padded(len(given.n_values), len(given.normal))
    prior = centred_prior(strengths, totals, given)
    seating = _seated(orthants(rows, prior.starts, seed), prior, rows)
    for sweep, sweep_seed in enumerate(spawn_seeds(seed, PILOT_SWEEPS)):
        if sweep >= FIXED_SWEEPS:
            strengths = improved(strengths, stack([seating.clusters], [0.0]), given)
            prior = centred_prior(strengths, totals, given)
        if sweep < CLOSED_SWEEPS:
            seating.sweep(prior._replace(concentration=1e-300), rows, sweep_seed, 0, progress)
            seating.close_gaps()
        else:
            run_chain(seating, prior, rows, 1, sweep_seed, progress)
    return strengths


def _led(posterior: Posterior, leader: int, rows: Rows, progress: Progress) -> LedPosterior:
    """Put one chain first, and move each of its latest rows to its most probable cluster."""
    partitions, prior, n_rows = posterior.partitions, posterior.prior, len(rows.codes)
    order = np.roll(np.arange(len(partitions.copies)), -leader)
    clusters, seats = [partitions.clusters(p) for p in order.tolist()], posterior.seats[order]
    n_used = clusters[0].shape[1]
    seating = Seating(
        roomy_copy(clusters[0], n_used), n_used, seats[0].astype(np.int32), np.ones(seats.shape[1])
    )
    for _ in range(MOST_CLIMBS):
        before = seating.seats.copy()
        seating.sweep(prior, rows, posterior.method.seed, 0, progress, greedy=True)
        settled = np.array_equal(before, seating.seats)
        seating.close_gaps()
        if settled:
            break
    clusters[0] = seating.clusters
    if n_rows == posterior.n_rows:  # number the clusters in order of appearance
        appearance = np.argsort(np.unique(seating.seats, return_index=True)[1])
        clusters[0], seating.seats = clusters[0][:, appearance], appearance.argsort()[seating.seats]
    partitions = stack(clusters, list(partitions.log_evidence[order]))
    seats = seats.astype(np.min_scalar_type(partitions.n_clusters.max()))
    seats[0] = seating.seats
    return LedPosterior(prior, posterior.method, partitions, seats, posterior.n_rows)


def _crossed(crossings: Crossings, posterior: Posterior) -> Crossings:
    """Only independent chains tell which components belong together."""
    return crossings.after(posterior.seats) if posterior.method.n_chains > 1 else crossings


def choose_method(settings: Settings, rows: Rows, seed: int) -> Method:
    """Many rows or columns need fewer sweeps, as one pass already finds the clusters."""
    method = settings.method(seed)
    if method.name != "gibbs":
        return method
    n_sweeps = int(np.clip(200_000 / (len(rows.codes) * max(1, row_cost(rows) / 200)), 3, 30))
    return method._replace(
        n_particles=settings.n_particles or N_CHAINS,
        n_sweeps=n_sweeps if settings.n_sweeps is None else settings.n_sweeps,
    )


@record("adaptive")
@dataclass(frozen=True)
class Adaptive:
    """A posterior over warped rows, with what it takes to go on learning its prior."""

    posterior: Posterior
    warp: Warp
    strengths: Strengths
    n_at_step: int  # the number of rows when the strengths last moved
    n_at_start: int  # and when the model last started afresh
    kept: Rows | None  # all the rows so far, while they are few
    crossings: Crossings

    @cached_property
    def groups(self) -> IntArray:
        """The cluster of each component of the best partition."""
        n_components = self.posterior.partitions.n_clusters[self.posterior.best]
        return find_groups(self.crossings, n_components)

    @classmethod
    def fitted(
        cls,
        rows: Rows,
        encoder: Encoder,
        settings: Settings,
        seed: int,
        n_jobs: int | None,
        verbose: int,
    ) -> "Adaptive":
        n_rows, method = len(rows.codes), choose_method(settings, rows, seed)
        n_sampled = min(n_rows, np.clip(PILOT_CELLS // len(encoder.features), *PILOT_ROWS))
        sample = np.random.default_rng(seed).choice(n_rows, n_sampled, replace=False)
        # A numeric prior of the user's speaks of the columns as they are.
        warp = Warp() if settings.numeric_prior else Warp.learned(rows.take(sample))
        given, warped = _given(settings, encoder, warp), warp.apply(rows)
        work = PILOT_SWEEPS * len(sample) + method.work(n_rows) + MOST_CLIMBS * n_rows
        with Progress(verbose, "Seating rows", work) as progress:
            strengths = _pilot(warped.take(sample), given, seed, progress)
            prior = centred_prior(strengths, _totals(warped, given), given)
            posterior = Posterior.before_any_row(prior, method)
            posterior = posterior.extended(prior, warped, n_jobs, progress)
            if method.name == "gibbs":
                posterior = _led(posterior, posterior.best, warped, progress)
        kept = rows if n_rows < KEPT_ROWS else None
        return cls(
            posterior, warp, strengths, n_rows, n_rows, kept, _crossed(NO_CROSSINGS, posterior)
        )

    def extended(
        self, rows: Rows, encoder: Encoder, settings: Settings, n_jobs: int | None, verbose: int
    ) -> "Adaptive":
        posterior, n_new = self.posterior, len(rows.codes)
        n_rows, kept = posterior.n_rows + n_new, self.kept and encoder.joined(self.kept, rows)
        if kept and n_rows >= min(2 * self.n_at_start, KEPT_ROWS):
            fresh = self.fitted(kept, encoder, settings, posterior.method.seed, n_jobs, verbose)
            latest = replace(fresh.posterior, seats=fresh.posterior.seats[:, -n_new:].copy())
            return replace(fresh, posterior=latest)
        given, warped = _given(settings, encoder, self.warp), self.warp.apply(rows)
        strengths = self.strengths.padded(len(given.n_values), len(given.normal))
        prior = centred_prior(strengths, _totals(warped, given, posterior), given)
        with Progress(verbose, "Seating rows", posterior.method.work(n_new)) as progress:
            posterior = posterior.extended(prior, warped, n_jobs, progress)
            if posterior.method.name == "gibbs":
                posterior = _led(posterior, 0, warped, progress)
        n_at_step = self.n_at_step
        if n_rows >= GROWTH_A_STEP * n_at_step:
            strengths, n_at_step = improved(strengths, posterior.partitions, given), n_rows
        crossings = _crossed(self.crossings, posterior)
        return Adaptive(
            posterior, self.warp, strengths, n_at_step, self.n_at_start, kept, crossings
        )

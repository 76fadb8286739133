"""Both stages, from labelled rows to refined clusters."""

from dataclasses import replace
from typing import Any

import numpy as np
from scipy.sparse import csr_array

from sklearn_rational._progress import Progress
from sklearn_rational._running import require_memory
from sklearn_rational._typing import FloatArray, IntArray
from sklearn_rational.categorization.inference.methods import Method
from sklearn_rational.categorization.inference.simd import WIDTH, aligned_zeros
from sklearn_rational.categorization.learning.refinement.attribution import importances
from sklearn_rational.categorization.learning.refinement.folds import make_folds, training_rows
from sklearn_rational.categorization.learning.refinement.matching import match_columns
from sklearn_rational.categorization.learning.refinement.model import DAMPING, RefinedClusters
from sklearn_rational.categorization.learning.refinement.scoring import FLOOR, NOBODYS, Replicas
from sklearn_rational.categorization.learning.refinement.seeding import (
    coupling_for,
    seat,
    seated_rows,
)
from sklearn_rational.categorization.learning.refinement.terms import (
    Basis,
    Terms,
    by_weight,
    make_basis,
    row_length,
    tally,
    terms_of,
    without_firsts,
)
from sklearn_rational.categorization.learning.refinement.training import (
    BETAS,
    REPLICA_TABLES,
    Training,
    make_geometry,
    train,
)
from sklearn_rational.categorization.rows import MISSING
from sklearn_rational.categorization.settings import Settings, feature_betas
from sklearn_rational.categorization.tables.batch import Batch
from sklearn_rational.categorization.tables.encoder import LABEL, Encoder

SLACK_ROWS = 4
COVERED = 0.75  # of each class's weight that a stream's sample must stand for, to start anew
N_REPLICAS, USUAL_CLUSTERS, N_SWEEPS = 4, 32, 0
WIDE, LONG = 4000, 50_000  # terms that call for half the usual clusters, and rows for twice
LEAST_GATE = 0.2  # lets a stream bring back a feature that the fit ignored
SQUARE_A_ROW = 0.1  # the squared gradient that a stream takes a row of the fit to have had


def _usual_clusters(n_rows: int, n_terms: int, n_classes: int) -> int:
    usual = USUAL_CLUSTERS * (0.5 if n_terms > WIDE else 2 if n_rows > LONG else 1)
    return int(max(usual, 2 * n_classes))


def _method(settings: Settings, seed: int) -> Method:
    """One chain and few sweeps will do, as the clusters are only a start."""
    n_sweeps = N_SWEEPS if settings.n_sweeps is None else settings.n_sweeps
    n_chains = 1 if settings.inference == "gibbs" else None
    settings = settings._replace(n_particles=settings.n_particles or n_chains, n_sweeps=n_sweeps)
    return settings.method(seed)


def unassigned(
    basis: Basis,
    replicas: Replicas,
    gates: FloatArray,
    terms: Terms,
    batch: Batch,
    priors: tuple[float, FloatArray, float | None],
) -> RefinedClusters:
    """The model with these tables, whose columns are matched on the rows of ``batch``."""
    clusters, classes = match_columns(replicas, terms, batch.rows.codes[:, LABEL])
    n_terms = len(basis.values)
    return RefinedClusters(
        basis,
        replicas,
        clusters,
        classes,
        np.zeros((n_terms, len(classes))),
        *priors,
        importances=np.zeros(len(priors[1])),
        log_likelihood=0.0,
        gates=np.append(1, gates[basis.groups[1:]]).clip(LEAST_GATE, 1).astype(np.float32),
        squares=np.zeros(n_terms, np.float32),
        n_tuned=len(classes),
        row_weight=1.0,
    )


def refine(
    batch: Batch,
    encoder: Encoder,
    settings: Settings,
    seed: int,
    n_jobs: int | None,
    progress: Progress,
) -> tuple[RefinedClusters, IntArray]:
    """Fit from nothing, to rows of which some have a label. Also returns each row's cluster."""
    rows, rng = training_rows(batch, seed), np.random.default_rng(seed)
    codes, _ = by_weight(rows.rows.codes[:, LABEL], np.ones(len(rows)))
    places = np.zeros(encoder.label.n_values, np.int32)
    places[codes] = np.arange(len(codes))
    labels = places[rows.rows.codes[:, LABEL]]
    basis = make_basis(rows, encoder)
    n_terms = len(basis.values)

    seated = seated_rows(labels)
    counts = np.bincount(labels[seated])
    usual = _usual_clusters(len(rows), n_terms, len(codes))
    coupling = settings.coupling or coupling_for(usual, counts)
    n_tables = (REPLICA_TABLES + len(BETAS) + 2) * N_REPLICAS
    require_memory(
        4 * n_tables * n_terms * usual + 8 * len(rows) * (row_length(basis, rows) + 2 * WIDTH),
        f"Learning {len(codes):,} classes from {len(rows):,} rows of {len(encoder.names):,} columns",
    )
    seats, classes = seat(
        basis, terms_of(basis, rows.take(seated)), labels[seated], coupling, _method(settings, seed)
    )
    terms, all_seats = terms_of(basis, rows), np.full(len(rows), -1)
    all_seats[seated] = seats
    folds = make_folds(terms, n_terms, labels, rows.weights, encoder, N_REPLICAS, rng)
    totals = tally(terms, np.zeros(len(rows)), folds.weights, (n_terms, 1))[:, 0]
    terms = without_firsts(basis, terms)
    training = Training(
        make_geometry(basis, totals), terms, labels, folds, all_seats, classes, seed
    )
    candidates = [feature_betas(b, encoder) for b in ([settings.beta] if settings.beta else BETAS)]
    chosen, trained, power, loss = train(
        training, [betas[basis.features] for betas in candidates], n_jobs, progress
    )

    weighed = np.bincount(batch.rows.codes[:, LABEL] + 1, batch.weights, len(places) + 1)[1:]
    tilts = np.ones(len(places))
    tilts[codes] = (
        weighed[codes] / weighed.sum() / np.bincount(labels, folds.weights) * folds.weights.sum()
    )
    own = training.classes
    own = np.where(own == NOBODYS, NOBODYS, codes[own.astype(np.intp)]).astype(np.float32)
    table = aligned_zeros((n_terms, N_REPLICAS * len(own)), np.float32)
    replicas = Replicas(
        np.concatenate([replica.table for replica in trained], axis=1, out=table),
        len(own) * np.arange(N_REPLICAS + 1),
        np.full(N_REPLICAS, 1 / N_REPLICAS),
        np.tile(own, N_REPLICAS),
        power,
        tilts,
    )
    gates = np.mean([replica.gates for replica in trained], axis=0)
    priors = coupling, candidates[chosen], settings.beta_label
    model = unassigned(basis, replicas, gates, terms, rows, priors)
    del terms, training, trained
    model, seats = populated(model, batch, rows)
    return replace(model, log_likelihood=-loss * weighed.sum()), seats


def populated(
    model: RefinedClusters, batch: Batch, sample: Batch
) -> tuple[RefinedClusters, IntArray]:
    """The model with the rows of ``batch`` assigned and its largest clusters first, and the seats."""
    tallies = np.zeros(model.tallies.shape)
    seats, _ = model.assign(batch, tallies)
    order = np.argsort(-tallies[0].astype(np.float32), kind="stable")
    places = np.argsort(order)
    model = replace(
        model,
        clusters=places[model.clusters],
        cluster_classes=model.cluster_classes[order],
        tallies=tallies.take(order, axis=1),
        squares=(
            DAMPING + SQUARE_A_ROW * len(sample) / tallies[0].sum() * abs(tallies.sum(axis=1))
        ).astype(np.float32),
        row_weight=float(batch.weights.sum() / np.count_nonzero(batch.weights)),
    )
    return replace(model, importances=importances(model, sample)), places[seats]


def refitted(
    running: RefinedClusters, seats: IntArray, sample: Batch, *arguments: Any
) -> tuple[RefinedClusters, IntArray]:
    """A fit to a stream's sample if that predicts better than the running model, or else that.

    ``seats`` are clusters of the running model, and ``arguments`` are the rest of ``refine``'s.
    """
    sample = sample.take(np.flatnonzero((sample.rows.codes[:, LABEL] != MISSING) * sample.weights))
    held = np.bincount(sample.rows.codes[:, LABEL], sample.weights, running.n_classes)
    # A class's share of the sample is a draw, so allow it the weight of a few of the heaviest rows.
    slack = SLACK_ROWS * np.median(sample.weights) * (held > 0) if len(sample) else 0
    if (
        not len(sample)
        or (held + slack + running.row_weight < COVERED * running.class_weights).any()
    ):
        return running, seats
    fresh, fresh_seats = refine(sample, *arguments)
    # Judge both as the fresh one was, without its tilts. The running model has learned these rows,
    # so the comparison favours it.
    tilts = fresh.replicas.tilts
    level = replace(
        running, replicas=running.replicas._replace(tilts=running.replicas.tilts / tilts)
    )
    old_seats, likelihoods = level.assign(sample, np.zeros(running.tallies.shape))
    weights = sample.weights / tilts[sample.rows.codes[:, LABEL]]
    if not fresh.log_likelihood > weights @ np.log(likelihoods + FLOOR):
        return replace(running, importances=importances(running, sample)), seats
    seats = translated(seats, old_seats, fresh_seats)
    return replace(fresh, log_likelihood=running.log_likelihood), seats


def translated(seats: IntArray, old: IntArray, new: IntArray) -> IntArray:
    """Old clusters as new ones, by where rows that have a seat in both mostly sit."""
    shape = 1 + max(int(seats.max()), int(old.max())), 1 + int(new.max())
    return csr_array((np.ones(len(old)), (old, new)), shape).argmax(axis=1).ravel()[seats]

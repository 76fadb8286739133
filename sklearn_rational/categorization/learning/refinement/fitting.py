"""Both stages, from labelled rows to refined clusters."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from sklearn_rational._running import require_memory
from sklearn_rational._typing import FloatArray, IntArray
from sklearn_rational.categorization.inference.methods import Method
from sklearn_rational.categorization.inference.simd import WIDTH, padded
from sklearn_rational.categorization.learning.refinement.attribution import importances
from sklearn_rational.categorization.learning.refinement.folds import (
    make_folds,
    training_rows,
    weigh_classes,
)
from sklearn_rational.categorization.learning.refinement.matching import match_columns
from sklearn_rational.categorization.learning.refinement.model import DAMPING, RefinedClusters
from sklearn_rational.categorization.learning.refinement.replica import make_geometry, side_by_side
from sklearn_rational.categorization.learning.refinement.scoring import NOBODYS, Replicas
from sklearn_rational.categorization.learning.refinement.seeding import (
    Seeder,
    coupling_for,
    seated_rows,
)
from sklearn_rational.categorization.learning.refinement.terms import (
    Basis,
    by_frequency,
    make_basis,
    row_length,
    tally,
    terms_of,
    without_firsts,
)
from sklearn_rational.categorization.learning.refinement.training import (
    BETAS,
    Outcome,
    Training,
    train,
)
from sklearn_rational.categorization.settings import Settings, feature_betas
from sklearn_rational.categorization.tables.batch import Batch
from sklearn_rational.categorization.tables.encoder import LABEL, Encoder

N_REPLICAS, USUAL_CLUSTERS = 4, 32
REPLICA_TABLES = 15  # the memory of a replica in training, with its copies
WIDE = 4000  # terms, from which half the usual clusters must do
LEAST_GATE = 0.2  # lets a stream bring back a feature that the fit ignored
SQUARE_A_ROW = 0.1  # the squared gradient that a stream takes a row of the fit to have had


class Context(NamedTuple):
    """What a fit needs besides its rows."""

    encoder: Encoder
    settings: Settings
    seed: int
    n_jobs: int | None
    verbose: int
    class_factors: FloatArray | None  # that the weights of the rows include


class Tables(NamedTuple):
    """Trained tables, and the priors that they were trained under."""

    basis: Basis
    replicas: Replicas
    gates: FloatArray  # (n_groups,) how much the clusters attend to each group
    coupling: float
    betas: FloatArray
    beta_label: float | None


def _method(settings: Settings, seed: int) -> Method:
    """One pass of one chain will do, as the clusters are only a start."""
    n_particles = settings.n_particles or (1 if settings.inference == "gibbs" else None)
    return settings._replace(n_particles=n_particles, n_sweeps=settings.n_sweeps or 0).method(seed)


def _seeder(basis: Basis, rows: Batch, labels: IntArray, context: Context) -> Seeder:
    """The first stage, under the given coupling or one that suits the table's size."""
    counts, settings = np.bincount(labels[seated_rows(labels)]), context.settings
    usual = max(USUAL_CLUSTERS // (2 if len(basis.values) > WIDE else 1), 2 * len(counts))
    coupling = settings.coupling or coupling_for(usual, counts)
    seeder = Seeder(
        basis, rows, labels, coupling, _method(settings, context.seed), settings.n_sweeps
    )
    require_memory(
        4 * N_REPLICAS * REPLICA_TABLES * len(basis.values) * padded(seeder.n_sketched)
        + 8 * len(rows) * (row_length(basis, rows) + 2 * WIDTH),
        f"Learning {len(counts):,} classes from {len(rows):,} rows of "
        f"{len(context.encoder.names):,} columns",
    )
    return seeder


def _together(
    trained: Outcome, training: Training, codes: IntArray, class_weights: FloatArray
) -> Replicas:
    """The replicas as one model. ``codes`` has the label's code for each class of the training."""
    as_trained = np.bincount(training.labels, training.folds.weights)
    tilts = np.ones(len(class_weights))
    tilts[codes] = class_weights[codes] / class_weights.sum() / (as_trained / as_trained.sum())
    replicas = side_by_side(trained.replicas, np.ones(N_REPLICAS), trained.power, tilts)
    classes = np.append(codes, NOBODYS)[replicas.classes.astype(np.intp)]
    return replicas._replace(classes=classes.astype(np.float32))


def refine(batch: Batch, context: Context) -> tuple[RefinedClusters, IntArray]:
    """Fit from nothing, to rows of which some have a label. Also returns each row's cluster."""
    encoder, settings, seed, n_jobs, verbose, class_factors = context
    rows = training_rows(batch, class_factors, seed)
    class_weights = weigh_classes(batch, encoder.label.n_values)
    # Classes are numbered by size, so that their names do not matter.
    codes = by_frequency(rows.rows.codes[:, LABEL])
    places = np.zeros(len(class_weights), np.int32)
    places[codes] = np.arange(len(codes))
    labels, basis = places[rows.rows.codes[:, LABEL]], make_basis(rows, encoder)
    seeder = _seeder(basis, rows, labels, context)

    terms, n_terms, rng = terms_of(basis, rows), len(basis.values), np.random.default_rng(seed)
    folds = make_folds(terms, n_terms, labels, rows.weights, encoder, N_REPLICAS, rng)
    totals = tally(terms, np.zeros_like(labels), folds.weights, (n_terms, 1))[:, 0]
    geometry, terms = make_geometry(basis, totals), without_firsts(basis, terms)
    training = Training(geometry, terms, labels, folds, seed)
    candidates = [feature_betas(b, encoder) for b in ([settings.beta] if settings.beta else BETAS)]
    trained = train(
        training, seeder, [betas[basis.features] for betas in candidates], n_jobs, verbose
    )

    replicas = _together(trained, training, codes, class_weights)
    gates = np.mean([replica.gates for replica in trained.replicas], axis=0)
    priors = seeder.coupling, candidates[trained.chosen], settings.beta_label
    matched, loss = match_columns(replicas, terms, rows.rows.codes[:, LABEL]), trained.loss
    del terms, training, trained
    model, seats = populate(Tables(basis, replicas, gates, *priors), matched, batch, rows)
    if loss is not None:
        model = replace(model, log_likelihood=-loss * class_weights.sum())
    return model, seats


def populate(
    tables: Tables, matched: tuple[IntArray, IntArray], batch: Batch, sample: Batch
) -> tuple[RefinedClusters, IntArray]:
    """The model that holds the rows of ``batch``, its largest clusters first, and their seats.

    ``sample`` is the distinct rows that the tables were trained on, in random order.
    """
    basis, replicas, gates, coupling, betas, beta_label = tables
    (clusters, classes), n_terms = matched, len(basis.values)
    tallies = np.zeros((n_terms, len(classes)))
    model = RefinedClusters(
        basis,
        replicas,
        clusters,
        classes,
        tallies.copy(),
        coupling,
        betas,
        beta_label,
        importances=np.zeros(len(betas)),
        log_likelihood=0.0,
        gates=np.append(1, gates[basis.groups[1:]]).clip(LEAST_GATE, 1).astype(np.float32),
        squares=np.zeros(n_terms, np.float32),
        n_tuned=len(classes),
        row_weight=float(batch.weights.sum() / np.count_nonzero(batch.weights)),
    )
    seats, likelihoods = model.assign(batch, tallies)
    order = np.argsort(-tallies[0].astype(np.float32), kind="stable")
    places, n_rows = np.argsort(order), len(sample) * abs(tallies.sum(axis=1)) / tallies[0].sum()
    model = replace(
        model,
        clusters=places[clusters],
        cluster_classes=classes[order],
        tallies=tallies.take(order, axis=1),
        log_likelihood=float(batch.weights @ np.log(likelihoods)),
        squares=(DAMPING + SQUARE_A_ROW * n_rows).astype(np.float32),
    )
    return replace(model, importances=importances(model, sample)), places[seats]

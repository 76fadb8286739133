"""Turn an "auto" categorizer of format 1 into refined clusters.

Format 1 averaged counted clusters, fitted tables and stored rows. Each of the three scores a row by
a sum over its cells, so each becomes the table of a replica, read off at today's terms.
"""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from scipy import stats

from sklearn_rational._typing import FloatArray, IntArray
from sklearn_rational.categorization.families.discrete import value_probabilities
from sklearn_rational.categorization.families.layout import SIZE, Prior, make_prior
from sklearn_rational.categorization.families.numeric import numeric_predictive
from sklearn_rational.categorization.learning.knots import Knots
from sklearn_rational.categorization.learning.refinement.fitting import Tables, populate
from sklearn_rational.categorization.learning.refinement.matching import match_columns
from sklearn_rational.categorization.learning.refinement.model import RefinedClusters
from sklearn_rational.categorization.learning.refinement.replica import Replica, side_by_side
from sklearn_rational.categorization.learning.refinement.retuning import translated
from sklearn_rational.categorization.learning.refinement.scoring import (
    score,
)
from sklearn_rational.categorization.learning.refinement.terms import (
    CODE,
    MOST_KNOTS,
    NUMBER,
    Basis,
    assemble,
    terms_of,
)
from sklearn_rational.categorization.learning.refinement.training import BETAS
from sklearn_rational.categorization.rows import MISSING, Rows
from sklearn_rational.categorization.settings import feature_betas
from sklearn_rational.categorization.tables.batch import Batch
from sklearn_rational.categorization.tables.encoder import LABEL, Encoder
from sklearn_rational.categorization.tables.features import IDENTIFIER

# What the stored numbers mean in format 1.
N_KNOTS, LINE, KNOT, LONGEST_LINE, FAR, LAPSE = 6, 0.7, 0.5, 4, 9.0, 0.02

GATE = 0.5  # how freely a stream moves the stored tables
NO_SMOOTHING = 1e-6  # the label's beta, as the stored prior is in the tables

Stored = dict[str, Any]


class Member(NamedTuple):
    """A replica, before it is padded."""

    share: float
    table: FloatArray  # (n_terms, n_columns)
    classes: IntArray


def _basis(committee: Stored, scales: Stored, encoder: Encoder, sample: Batch) -> Basis:
    """Every value has a term, and a number has knots where the stored tables bend."""
    edges = committee["profiles"]["view"]["edges"] if committee["profiles"] else []
    knots, groups = Knots.of(sample.rows.numbers, sample.weights, MOST_KNOTS), list[Any]()
    for i, feature in enumerate(encoder.features):
        if feature.slot >= 0 and feature.kind != IDENTIFIER and feature.n_values:
            groups.append((CODE, feature.slot, i, np.arange(feature.n_values)))
        if (j := feature.number_slot) >= 0:
            own = _raw(edges[j], scales, j) if j < len(edges) else knots.values[j]
            if len(values := np.unique(own)) > 1:
                groups.append((NUMBER, j, i, values))
    return assemble(groups, encoder.n_values, np.empty((0, 3)), 0)


def _raw(numbers: FloatArray, scales: Stored, j: int | slice) -> FloatArray:
    return (numbers + scales["centre"][j]) * scales["unit"][j]


def _cells(basis: Basis, scales: Stored) -> Iterator[tuple[slice, int, Any, Any]]:
    """Each group's terms and slot, and either its codes or its numbers as they were stored."""
    for g, (kind, slot) in enumerate(zip(basis.kinds, basis.slots, strict=True)):
        values = basis.values[terms := slice(*basis.starts[g : g + 2])]
        if kind == CODE:
            yield terms, slot, np.nan_to_num(values, nan=MISSING).astype(np.intp), None
        else:
            yield terms, slot, None, values / scales["unit"][slot] - scales["centre"][slot]


def _counted(basis: Basis, scales: Stored, clusters: FloatArray, prior: Prior) -> FloatArray:
    table = np.zeros((len(basis.values), clusters.shape[1]))
    for terms, slot, codes, numbers in _cells(basis, scales):
        if codes is not None:
            table[terms][1:] = np.log(value_probabilities(clusters, prior, slot))
        else:
            predictive = numeric_predictive(clusters, prior, slot)
            table[terms][1:] = stats.t.logpdf(numbers[1:, None], *predictive)
    table[0] = np.log(np.where(clusters[SIZE] > 0, clusters[SIZE], prior.concentration))
    return table


def _counts(
    share: float, basis: Basis, scales: Stored, clusters: FloatArray, prior: Prior
) -> Iterator[Member]:
    """A cluster becomes one for each class in it. The rest of its label's prior is a lapse."""
    clusters = np.column_stack([clusters, np.zeros(len(clusters))])  # the new cluster
    labels = value_probabilities(clusters, prior, LABEL)
    classes, own = np.nonzero(
        (clusters[prior.values(LABEL)] > 0) | (clusters[prior.starts[0]] == 0)
    )
    table = _counted(basis, scales, clusters, prior)[:, own]
    table[0] += np.log(labels[classes, own])
    yield Member(share, table, classes)
    labels[classes, own] = 0
    yield _lapse(basis, share * labels @ clusters[SIZE] / clusters[SIZE].sum())


def _lapse(basis: Basis, shares: FloatArray) -> Member:
    table = np.zeros((len(basis.values), len(shares)))
    table[0] = np.log(shares + np.finfo(np.float32).tiny)
    return Member(shares.sum(), table, np.arange(len(shares)))


def _old_terms(view: Stored, slot: int, codes: IntArray) -> IntArray:
    first, stop = view["starts"][slot - 1 : slot + 1]
    return view["lookup"][np.where(first + 1 + codes < stop, first + 1 + codes, first)]


def _bins(view: Stored, j: int, numbers: FloatArray) -> tuple[IntArray, FloatArray]:
    """The bin and the rank of each number, which is on an edge but for rounding, or missing."""
    edges = view["edges"][j]
    bins = abs(edges - np.nan_to_num(numbers)[:, None]).argmin(axis=1)
    ranks = np.where(numbers == numbers, np.interp(numbers, edges, view["ranks"][j]), 0.5)
    return np.where(numbers == numbers, bins, len(edges)), ranks


def _profiles(share: float, basis: Basis, scales: Stored, stored: Stored) -> Iterator[Member]:
    view, old = stored["view"], np.hstack(stored["tables"])
    table = np.zeros((len(basis.values), old.shape[1]))
    table[0] = old[0]
    for terms, j, codes, numbers in _cells(basis, scales):
        if codes is not None and j < len(view["starts"]):
            table[terms] = old[_old_terms(view, j, codes)]
        elif codes is None and j < len(view["edges"]):
            own = old[view["first_numeric"] + j * (2 + N_KNOTS + view["edges"].shape[1]) :]
            (bins, ranks), (mean, deviation, bin_size) = _bins(view, j, numbers), view["moments"][j]
            line = np.nan_to_num((numbers - mean) / deviation).clip(-LONGEST_LINE, LONGEST_LINE)
            hats = np.maximum(1 - abs(ranks[:, None] * (N_KNOTS - 1) - np.arange(N_KNOTS)), 0)
            table[terms] = LINE * np.outer(line, own[0]) + KNOT * hats @ own[1 : 1 + N_KNOTS]
            table[terms] += bin_size * own[1 + N_KNOTS + bins]
    for part in np.hsplit(table, len(stored["tables"])):
        yield Member(share / len(stored["tables"]), part, stored["classes"])


def _exemplars(share: float, basis: Basis, scales: Stored, stored: Stored) -> Iterator[Member]:
    view, used = stored["view"], stored["offsets"] == 0
    table, n_discrete = np.zeros((len(basis.values), used.sum())), len(view["starts"]) - 1
    for terms, j, codes, numbers in _cells(basis, scales):
        if codes is not None and j <= n_discrete:
            d, points = j - 1, _old_terms(view, j, codes)
        elif codes is None and j < len(view["edges"]):
            d, points = (
                n_discrete + j,
                np.where(numbers == numbers, _bins(view, j, numbers)[1], FAR),
            )
        else:
            continue
        distances = np.minimum(abs(points[:, None] - stored["stored"][d, used]), 1)
        table[terms] = -stored["attention"][d] * distances
    yield Member(share * (1 - LAPSE), table, stored["classes"][used])
    yield _lapse(basis, share * stored["lapses"])


def _replica(member: Member) -> Replica:
    """Centred, so that float32 keeps the differences between clusters."""
    table = member.table - member.table.mean(axis=1, keepdims=True)
    return Replica.of(table, member.classes, np.empty(0))


def refined_from_format_1(
    state: Stored, encoder: Encoder
) -> tuple[RefinedClusters | None, IntArray]:
    """The refined clusters, if there were labels, and the seats of the latest call's rows."""
    committee, scales = state["_committee"], state["_encoder"]["scales"]
    partitions, seats = state["_posterior"]["partitions"], state["_posterior"]["seats"][0]
    codes, numbers = (np.array(committee["sample"]["rows"][part]) for part in Rows._fields)
    if not len(codes):
        return None, np.zeros_like(seats)
    labels, counts = codes[:, LABEL], committee["sample"]["class_counts"]
    rows = Rows(codes, _raw(numbers, scales, slice(None)))
    sample = Batch(rows, counts[labels] / np.bincount(labels)[labels])
    basis, priors = _basis(committee, scales, encoder, sample), committee["priors"]
    betas = priors["shares"] * priors["strengths"].repeat(priors["n_values"])
    prior = make_prior(priors["coupling"], priors["n_values"], betas, priors["normal"])
    chains = [s[:, :n] for s, n in zip(partitions["stats"], partitions["n_clusters"], strict=True)]

    shares, members = committee["blend"]["weights"], list[Member]()
    if committee["profiles"]:  # first, since they name the clusters
        members += _profiles(shares[1], basis, scales, committee["profiles"])
    clusters, copies = np.hstack(chains), partitions["copies"]
    clusters[SIZE] *= np.repeat(copies / copies.sum(), partitions["n_clusters"])
    members += _counts(shares[0], basis, scales, clusters, prior)
    if committee["exemplars"]:
        members += _exemplars(shares[2], basis, scales, committee["exemplars"])
    members = members[:1] + [member for member in members[1:] if member.share > 0]
    shares, power = np.array([member.share for member in members]), committee["blend"]["power"]
    replicas = side_by_side([*map(_replica, members)], shares, power, np.ones(len(counts)))

    terms, beta = terms_of(basis, sample), state["_settings"]["beta"]
    given = priors["coupling"], feature_betas(beta or BETAS[0], encoder), NO_SMOOTHING
    tables = Tables(basis, replicas, np.full(len(basis.kinds), GATE), *given)
    model, new_seats = populate(tables, match_columns(replicas, terms, labels), sample, sample)
    first = Member(1, _counted(basis, scales, chains[0], prior), np.zeros(chains[0].shape[1], int))
    table = _replica(first).table
    score(
        table, terms, np.arange(len(codes)), scores := np.empty((len(codes), table.shape[1]), "f4")
    )
    return replace(model, row_weight=1.0), translated(seats, scores.argmax(axis=1), new_seats)

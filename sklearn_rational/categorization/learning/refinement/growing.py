"""Room in the tables for values and classes that a stream brings between two tunings."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from sklearn_rational._typing import FloatArray, IntArray
from sklearn_rational.categorization.inference.simd import padded
from sklearn_rational.categorization.learning.refinement.model import DAMPING, RefinedClusters
from sklearn_rational.categorization.learning.refinement.scoring import NEVER, NOBODYS, Replicas
from sklearn_rational.categorization.learning.refinement.terms import (
    CODE,
    MOST_KNOTS,
    MOST_VALUES,
    NUMBER,
    Basis,
    Terms,
    tally,
    terms_of,
)
from sklearn_rational.categorization.rows import MISSING
from sklearn_rational.categorization.tables.batch import Batch
from sklearn_rational.categorization.tables.encoder import LABEL

STRETCH = 0.25  # of a number's range so far, from its last knot to a new one
GROWING = 2.0 ** np.arange(4)  # and further ones in the same call, in those steps
FOUNDER_PULL = 1.0  # how far a new class's cluster starts towards its first rows, for each cell


class Addition(NamedTuple):
    """Terms to insert into one group."""

    group: int
    place: int  # the old term that they go before
    values: FloatArray
    source: int  # the old term that they start as


def _new_codes(basis: Basis, n_values: IntArray) -> tuple[Basis, list[Addition]]:
    """A new code starts as a gap does. The basis that is returned has only its lookup changed."""
    known, coded = np.diff(basis.lookup_starts) - 1, np.flatnonzero(basis.kinds == CODE)
    additions = []
    for g in coded[n_values[basis.slots[coded]] > known[coded]]:
        codes, (first, stop) = (
            np.arange(known[g], n_values[basis.slots[g]]),
            basis.starts[g : g + 2],
        )
        places = stop - first + np.arange(len(codes))
        places[places > MOST_VALUES] = 0
        additions.append(Addition(g, stop, codes[places > 0], first))
        basis = basis._replace(
            lookup=np.insert(basis.lookup, basis.lookup_starts[g + 1], places),
            lookup_starts=basis.lookup_starts + len(codes) * (np.arange(len(known) + 1) > g),
        )
    return basis, additions


@np.errstate(over="ignore", invalid="ignore")  # near the largest float, no knot is added
def _new_knots(basis: Basis, numbers: FloatArray) -> list[Addition]:
    """Knots towards numbers that lie far beyond the last. Each starts as the last does."""
    groups, additions = np.flatnonzero(basis.kinds == NUMBER), []
    lows, highs = basis.starts[groups] + 1, basis.starts[groups + 1] - 1
    steps = STRETCH * basis.values[highs] - STRETCH * basis.values[lows]
    for ends, sign, extreme in ((lows, -1, np.fmin), (highs, 1, np.fmax)):
        beyond = sign * (
            extreme.reduce(numbers, initial=np.nan)[basis.slots[groups]] - basis.values[ends]
        )
        for j in np.flatnonzero((beyond > steps) & (highs - lows < 2 * MOST_KNOTS)):
            distances = steps[j] * GROWING[steps[j] * GROWING < 2 * beyond[j]]
            values = np.sort(basis.values[ends[j]] + sign * distances)
            values = values[np.isfinite(values)]
            additions.append(Addition(groups[j], ends[j] + (sign > 0), values, ends[j]))
    return additions


def with_new_values(model: RefinedClusters, batch: Batch, n_values: IntArray) -> RefinedClusters:
    """The model with terms for the values that are new. It predicts as before."""
    basis, additions = _new_codes(model.basis, n_values)
    if batch.rows.numbers.size:
        additions += _new_knots(basis, batch.rows.numbers[batch.weights > 0])
    if not additions:
        return model
    groups, places, values, sources = zip(*additions, strict=True)
    counts = [len(part) for part in values]
    at, added = np.repeat(places, counts), np.bincount(groups, counts, len(basis.kinds))
    basis = basis._replace(
        starts=basis.starts + np.append(0, added.cumsum()).astype(np.int64),
        values=np.insert(basis.values, at, np.concatenate(values)),
    )
    table = model.replicas.table
    table = np.insert(table, at, table[np.repeat(sources, counts)], axis=0)
    return replace(
        model,
        basis=basis,
        replicas=model.replicas._replace(table=table),
        tallies=np.insert(model.tallies, at, 0, axis=0),
        gates=np.insert(model.gates, at, 1),
        squares=np.insert(model.squares, at, DAMPING),
    )


def _with_room(model: RefinedClusters, n_new: int) -> tuple[Replicas, IntArray]:
    """A copy of the replicas with ``n_new`` free columns in each, and the columns' clusters."""
    table, bounds, _, classes, *_ = model.replicas
    free = np.add.reduceat(classes == NOBODYS, bounds[:-1], dtype=int)
    added = [padded(max(n_new - n, 0)) for n in free]
    places = np.repeat(bounds[1:], added)
    table, classes = np.insert(table, places, 0, axis=1), np.insert(classes, places, NOBODYS)
    table[0, classes == NOBODYS] = NEVER
    bounds = bounds + np.append(0, np.cumsum(added))
    replicas = model.replicas._replace(table=table, bounds=bounds, classes=classes)
    return replicas, np.insert(model.clusters, places, 0)


def with_new_classes(model: RefinedClusters, batch: Batch, n_classes: int) -> RefinedClusters:
    """The first rows of a class found a cluster, beside the one that they are most like."""
    if n_classes > model.n_classes:
        tilts = np.append(model.replicas.tilts, np.ones(n_classes - model.n_classes))
        model = replace(model, replicas=model.replicas._replace(tilts=tilts))
    labels, known = batch.rows.codes[:, LABEL], np.zeros(n_classes + 1, bool)
    known[model.cluster_classes] = known[MISSING] = True
    if known[labels].all():
        return model
    rows = np.flatnonzero(~known[labels])
    new, places = np.unique(labels[rows], return_inverse=True)
    shape = len(model.tallies), len(new)
    means = tally(terms_of(model.basis, batch.take(rows)), places, np.ones(len(rows)), shape)
    means /= means[0]
    # The founders score as they do in their neighbour, and rows unlike them score less.
    away = FOUNDER_PULL * (means - model.tallies.sum(axis=1)[:, None] / model.tallies[0].sum())
    away[0] = -(away * means).sum(axis=0)
    (table, bounds, *_), (replicas, clusters) = model.replicas, _with_room(model, len(new))
    scores = means.T @ table
    for m, start in enumerate(replicas.bounds[:-1]):
        nearest = bounds[m] + scores[:, bounds[m] : bounds[m + 1]].argmax(axis=1)
        free = start + np.flatnonzero(replicas.classes[start:] == NOBODYS)[: len(new)]
        replicas.table[:, free], replicas.classes[free] = table[:, nearest] + away, new
        clusters[free] = len(model.cluster_classes) + np.arange(len(new))
    return replace(
        model,
        replicas=replicas,
        clusters=clusters,
        cluster_classes=np.append(model.cluster_classes, new),
        tallies=np.column_stack([model.tallies, np.zeros(shape)]),
    )


def imagined_rows(model: RefinedClusters, clusters: IntArray, rng: np.random.Generator) -> Terms:
    """A row from each of these clusters, with its cells drawn from the members' one by one."""
    n_dense = len(model.basis.lookup_starts) - 1
    ids = []
    for k in clusters:
        # Each group's terms sum to the cluster's size, so one point in each unit picks one of each.
        ends = np.cumsum(abs(model.tallies[1:, k])) / model.tallies[0, k]
        points = np.arange(n := max(n_dense, round(ends[-1]))) + rng.random(n)
        ids.append(1 + ends[:-1].searchsorted(points))
    starts = np.cumsum([0, *map(len, ids)], dtype=np.int32)
    return Terms(starts, np.concatenate(ids).astype(np.uint32), np.ones(starts[-1], np.float32))

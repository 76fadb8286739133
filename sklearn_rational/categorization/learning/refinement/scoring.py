"""The kernels that weigh clusters for a row, and the gradient of the label loss.

``table[t, k]`` is what term ``t`` adds to the log of P(k) P(row | k). Every cluster belongs to one
class, and its number is held as a float32 in ``classes``. The number of clusters is ``padded``.
"""

import math
from typing import NamedTuple

import numpy as np

from sklearn_rational._compile import inlined, kernel
from sklearn_rational._storage import record
from sklearn_rational._typing import FloatArray, IntArray
from sklearn_rational.categorization.inference.simd import (
    WIDTH,
    broadcast,
    largest,
    load,
    store,
    total,
)
from sklearn_rational.categorization.learning.refinement.terms import Terms

NOBODYS = -1  # the class of a column that only pads
NEVER = -1e9  # its constant term
TINY = 1e-20  # keeps a class that has underflowed learnable
FLOOR = 1e-4  # one confident miss should not decide a choice
SETTLED = 0.9995  # a label this probable has too small a gradient to be worth a step


@record("replicas")
class Replicas(NamedTuple):
    """The tables of all the replicas, side by side."""

    table: FloatArray  # (n_terms, n_columns) float32
    bounds: IntArray  # (n_replicas + 1,) the first column of each replica
    shares: FloatArray  # (n_replicas,) their weights in the prediction
    classes: FloatArray  # (n_columns,) float32; NOBODYS in a column that only pads
    power: float  # each class's mean probability is raised to this (response scaling)
    tilts: FloatArray  # (n_classes,) and then multiplied by this


@inlined
def score_row(table: FloatArray, terms: Terms, i: int, out: FloatArray, j: int) -> None:
    """Set ``out[j]`` to the scores of row ``i``."""
    starts, ids, sizes = terms
    one, two, three, four = np.uint64(1), np.uint64(2), np.uint64(3), np.uint64(4)
    for k in range(0, table.shape[1], WIDTH):
        p, end = np.uint64(starts[i]), np.uint64(starts[i + 1])
        a = load(table, (0, k))
        b = c = d = broadcast(table, 0)
        while p + three < end:  # four sums, so that none waits for the one before
            a += load(table, (ids[p], k)) * sizes[p]
            b += load(table, (ids[p + one], k)) * sizes[p + one]
            c += load(table, (ids[p + two], k)) * sizes[p + two]
            d += load(table, (ids[p + three], k)) * sizes[p + three]
            p += four
        while p < end:
            b += load(table, (ids[p], k)) * sizes[p]
            p += one
        store(out, (j, k), (a + b) + (c + d))


@inlined
def exponentiate(scores: FloatArray, j: int, start: int, stop: int) -> float:
    """Replace some scores of row ``j`` by weights of at most 1, and return their sum."""
    top = largest(load(scores, (j, start)))
    for k in range(start + WIDTH, stop, WIDTH):
        here = largest(load(scores, (j, k)))
        top = here if here > top else top
    mass = broadcast(scores, 0)
    for k in range(start, stop, WIDTH):
        weight = math.exp(load(scores, (j, k)) - top) + TINY
        store(scores, (j, k), weight)
        mass += weight
    return total(mass)


@inlined
def label_gradient(
    scores: FloatArray, j: int, classes: FloatArray, label: int, start: int, stop: int
) -> bool:
    """Replace some of ``scores[j]`` by d(-log P(label)) / d score; False if that is negligible."""
    mass, own = exponentiate(scores, j, start, stop), broadcast(scores, 0)
    for k in range(start, stop, WIDTH):
        own += load(scores, (j, k)) * (load(classes, k) == label)
    right = total(own)
    per_right = np.float32(1) / (right + np.float32(TINY))
    for k in range(start, stop, WIDTH):
        pull = np.float32(1) / mass - (load(classes, k) == label) * per_right
        store(scores, (j, k), load(scores, (j, k)) * pull)
    return (right < SETTLED * mass) & (right > 0)


@kernel
def score(table: FloatArray, terms: Terms, rows: IntArray, out: FloatArray) -> None:
    """Set ``out``, (len(rows), n_clusters), to the scores of ``rows``."""
    for j in range(len(out)):
        score_row(table, terms, rows[j], out, j)


@kernel
def normalise(
    scores: FloatArray,
    replicas: Replicas,
    impurities: FloatArray,
    base_rates: FloatArray,
    rests: FloatArray,
    out: FloatArray,
) -> None:
    """Turn scores into P(column | row) before power and tilts, and set ``out`` to P(class | row).

    A column gives its impurity to all classes by the base rates, and the rest to its own.
    """
    (_, bounds, shares, classes, power, tilts), n_classes = replicas, out.shape[1]
    for j in range(len(out)):
        for m in range(len(shares)):
            factor = shares[m] / exponentiate(scores, j, bounds[m], bounds[m + 1])
            for k in range(bounds[m], bounds[m + 1], WIDTH):
                store(scores, (j, k), load(scores, (j, k)) * factor)
        if n_classes < WIDTH:
            for c in range(n_classes):
                mass = impure = broadcast(scores, 0)
                for k in range(0, len(classes), WIDTH):
                    own = load(scores, (j, k)) * (load(classes, k) == c)
                    mass, impure = mass + own, impure + own * load(impurities, k)
                out[j, c], rests[c] = total(mass), total(impure)
        else:
            for c in range(n_classes):
                out[j, c] = rests[c] = 0
            for k in range(len(classes)):
                if classes[k] != NOBODYS:
                    out[j, int(classes[k])] += scores[j, k]
                    rests[int(classes[k])] += scores[j, k] * impurities[k]
        whole = rest = 0.0
        for c in range(n_classes):
            gain = tilts[c]
            if power != 1 and out[j, c] > 0:
                gain *= math.exp(np.float32(power - 1) * math.log(np.float32(out[j, c])))
            whole, rest = whole + out[j, c] * gain, rest + rests[c] * gain
            out[j, c] = (out[j, c] - rests[c]) * gain
        for c in range(n_classes):
            out[j, c] = (out[j, c] + rest * base_rates[c]) / whole

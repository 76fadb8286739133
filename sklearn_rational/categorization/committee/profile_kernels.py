"""Prediction and gradient steps for clusters whose log-likelihood tables are free parameters.

A row's score for cluster k is the sum over its terms of size times ``table[term, k]``. Each cluster
belongs to one class, and p(class | row) is the share of exp(score) that its clusters hold.
"""

import math

import numpy as np

from sklearn_rational._compile import inlined, kernel
from sklearn_rational._typing import FloatArray, IntArray, int64
from sklearn_rational.categorization.committee.softmax import (
    add_class_shares,
    class_mass,
    exponentiate,
)
from sklearn_rational.categorization.inference.simd import WIDTH, broadcast, load, store, total

TINY = 1e-25  # keeps a class that has underflowed learnable
SETTLED = 1e-7  # a squared gradient too small to be worth a step


@inlined
def _weigh(table: FloatArray, index: IntArray, sizes: FloatArray, i: int, out: FloatArray) -> float:
    for k in range(0, len(out), WIDTH):
        score = broadcast(out, 0)
        for p in range(index.shape[1]):
            score += load(table, (index[i, np.uint64(p)], k)) * sizes[i, np.uint64(p)]
        store(out, k, score)
    return exponentiate(out)


@kernel
def add_predictions(
    table: FloatArray,
    classes: FloatArray,
    index: IntArray,
    sizes: FloatArray,
    weights: FloatArray,
    out: FloatArray,
) -> None:
    """Add each row's class probabilities to ``out``."""
    for i in range(len(out)):
        add_class_shares(weights, classes, _weigh(table, index, sizes, i, weights), out, i)


@kernel
def take_steps(
    table: FloatArray,
    squares: FloatArray,
    classes: FloatArray,
    index: IntArray,
    sizes: FloatArray,
    labels: IntArray,
    order: IntArray,
    start: int,
    stop: int,
    rate: float,
    weights: FloatArray,
) -> None:
    """Take AdaGrad steps ``start`` to ``stop`` on the label loss, going round ``order``."""
    for step in range(start, stop):
        i = order[step % len(order)]
        label, mass = int64(labels[i]), _weigh(table, index, sizes, i, weights)
        for k in range(0, len(weights), WIDTH):
            store(weights, k, load(weights, k) + TINY)
        right, square = class_mass(weights, classes, label), broadcast(weights, 0)
        for k in range(0, len(weights), WIDTH):
            slope = load(weights, k) * (1 / mass - (load(classes, k) == label) * (1 / right))
            store(weights, k, slope)
            square += slope * slope
        norm = total(square)
        if norm > SETTLED:
            for p in range(index.shape[1]):
                term, size = index[i, np.uint64(p)], sizes[i, np.uint64(p)]
                squares[term] += norm * size * size
                length = np.float32(rate) * size / math.sqrt(squares[term])
                for k in range(0, len(weights), WIDTH):
                    store(table, (term, k), load(table, (term, k)) - load(weights, k) * length)


@kernel
def shrink_and_average(
    table: FloatArray, squares: FloatArray, shrinkage: float, average: FloatArray, share: float
) -> None:
    """Apply the weight decay of many steps at once, then move ``average`` towards ``table``."""
    for term in range(len(table)):
        kept = 1 / (1 + shrinkage / math.sqrt(squares[term])) if term else 1.0
        for k in range(0, table.shape[1], WIDTH):
            now = load(table, (term, k)) * kept
            store(table, (term, k), now)
            store(average, (term, k), load(average, (term, k)) * (1 - share) + now * share)

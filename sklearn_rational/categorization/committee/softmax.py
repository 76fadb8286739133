"""From the scores of clusters that each belong to one class to the probabilities of the classes."""

import math

from sklearn_rational._compile import inlined
from sklearn_rational._typing import FloatArray
from sklearn_rational.categorization.inference.simd import (
    WIDTH,
    broadcast,
    largest,
    load,
    store,
    total,
)


@inlined
def exponentiate(scores: FloatArray) -> float:
    """Replace log weights by weights of at most 1, and return their sum."""
    top = largest(load(scores, 0))
    for k in range(WIDTH, len(scores), WIDTH):
        here = largest(load(scores, k))
        top = here if here > top else top
    mass = broadcast(scores, 0)
    for k in range(0, len(scores), WIDTH):
        weight = math.exp(load(scores, k) - top)
        store(scores, k, weight)
        mass += weight
    return total(mass)


@inlined
def class_mass(weights: FloatArray, classes: FloatArray, label: int) -> float:
    """The weight of the clusters of one class."""
    mass = broadcast(weights, 0)
    for k in range(0, len(weights), WIDTH):
        mass += load(weights, k) * (load(classes, k) == label)
    return total(mass)


@inlined
def add_class_shares(
    weights: FloatArray, classes: FloatArray, mass: float, out: FloatArray, i: int
) -> None:
    """Add each class's share of the weights to ``out[i]``."""
    if out.shape[1] < WIDTH:
        for label in range(out.shape[1]):
            out[i, label] += class_mass(weights, classes, label) / mass
    else:
        for k in range(len(weights)):
            out[i, int(classes[k])] += weights[k] / mass

"""How much each member counts, from its predictions for rows that it had not seen."""

from typing import NamedTuple

import numpy as np

from sklearn_rational._storage import record
from sklearn_rational._typing import FloatArray, IntArray

FLOOR = 1e-4  # one confident miss should not decide a choice
NEGLIGIBLE = 0.03  # a member with less weight is not worth its time in prediction
POWERS = 2 ** np.linspace(-0.5, 1, 13)


def label_loss(probabilities: FloatArray, labels: IntArray) -> float:
    """The mean log loss."""
    return float(-np.log(probabilities[np.arange(len(labels)), labels] + FLOOR).mean())


@record("blend")
class Blend(NamedTuple):
    """p(y | x) is in proportion to (sum over members of weight times their p(y | x)) ** power."""

    weights: FloatArray
    power: float


def sharpen(probabilities: FloatArray, power: float) -> FloatArray:
    raised = np.maximum(probabilities, 1e-12) ** power
    return raised / (raised @ np.ones(raised.shape[1]))[:, None]


def fit_blend(held_out: FloatArray, labels: IntArray, trust: FloatArray) -> tuple[Blend, float]:
    """Stack members from probabilities of shape (n_members, n_rows, n_classes).

    ``trust`` is how many rows each member is credited with in advance. Also returns the loss.
    """
    right = held_out[:, np.arange(len(labels)), labels] + FLOOR
    weights = np.full(len(right), 1 / len(right))
    for _ in range(40):  # expectation maximisation
        weights = (weights * (right @ (1 / (weights @ right))) + trust) / (
            len(labels) + trust.sum()
        )
    weights[weights < NEGLIGIBLE] = 0
    weights /= weights.sum()
    mixed = np.tensordot(weights, held_out, 1)
    losses = np.array([label_loss(sharpen(mixed, power), labels) for power in POWERS])
    best = np.argmin(len(labels) * losses + 4 * np.log(POWERS) ** 2)
    return Blend(weights, float(POWERS[best])), losses[best]

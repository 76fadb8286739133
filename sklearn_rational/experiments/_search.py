"""Minimise a loss over the unit cube.

The loss of a clustering model jumps wherever a learner's partition changes. Its best points often
lie in a sliver between two broad plateaus, where a population of the best points so far never
looks. So the search is MAP-Elites (Mouret and Clune 2015): it keeps the best point of each niche,
such as each partition, and breeds from the better niches. A plateau then counts only once.
"""

from collections.abc import Callable, Hashable, Sequence
from typing import NamedTuple

import numpy as np
from scipy.optimize import minimize
from scipy.stats import qmc

from sklearn_rational._typing import FloatArray

OVERHANG = 0.05  # the first points fill a cube this much wider and are clipped, to reach the faces
FIRST_SHARE = 0.25  # of the evaluations, that fill the space
LAST_SHARE = 0.15  # that refine only the best few niches
LAST_NICHES = 4
BROOD = 64  # points that are proposed together
STEPS = (0.002, 0.2)  # a mutation's size is log-uniform between these
STRETCH = 0.7  # the standard deviation of the log of each axis's own factor on that size
LINE = (-0.5, 1.0)  # where a child lies, from its first parent at 0 to its second at 1
LINE_NOISE = 0.1  # the share of a mutation that such a child gets as well
CELLS_AN_AXIS = 12  # of the grid whose cells are the niches of a loss that names none

SMOOTH_POINTS = 256  # that fill the space before a descent
# The ranks of those from which one starts. The best few often lie in a single valley.
STARTS = [0, 1, 2, 3, 5, 8, 12, 18, 27, 40, 60, 90]
DIFFERENCE = 1e-6  # the step of a finite difference
ENOUGH_PROGRESS = 1e-7  # of a step of the descent, relative to the loss
MOST_ITERATIONS = 200


class Outcome(NamedTuple):
    loss: float
    niche: Hashable = None


Losses = Callable[[FloatArray], Sequence[Outcome]]  # for each row of points
Elites = dict[Hashable, tuple[float, FloatArray]]


def _fill(n_points: int, n_axes: int, rng: np.random.Generator) -> FloatArray:
    points = qmc.Sobol(n_axes, seed=rng).random_base2(int(np.log2(n_points)))
    return np.clip(points * (1 + 2 * OVERHANG) - OVERHANG, 0, 1)


def _ranked(elites: Elites) -> FloatArray:
    return np.array([point for _, point in sorted(elites.values(), key=lambda elite: elite[0])])


def _breed(ranked: FloatArray, rng: np.random.Generator) -> FloatArray:
    """Children of parents with log-uniform ranks: half mutated, half on a line between two."""
    first, second = ranked[((len(ranked) + 1) ** rng.random((2, BROOD))).astype(int) - 1]
    sizes = rng.uniform(*np.log(STEPS), size=(BROOD, 1)) + STRETCH * rng.standard_normal(
        first.shape
    )
    steps, half = np.exp(sizes) * rng.standard_normal(first.shape), BROOD // 2
    steps[:half] *= LINE_NOISE
    steps[:half] += (second - first)[:half] * rng.uniform(*LINE, (half, 1))
    return np.clip(first + steps, 0, 1)


def evolve(
    losses: Losses,
    n_axes: int,
    budget: int,
    rng: np.random.Generator,
    known: Sequence[FloatArray] = (),
) -> FloatArray:
    """Search a rugged loss, and return the best point of each niche, the best first."""
    elites: Elites = {}
    points, spent = np.vstack([*known, _fill(int(FIRST_SHARE * budget), n_axes, rng)]), 0
    while spent < budget:
        for point, (loss, niche) in zip(points, losses(points), strict=True):
            niche = (point * CELLS_AN_AXIS).astype(int).tobytes() if niche is None else niche
            if niche not in elites or loss < elites[niche][0]:
                elites[niche] = loss, point
        spent += len(points)
        last = spent > (1 - LAST_SHARE) * budget
        points = _breed(_ranked(elites)[: LAST_NICHES if last else None], rng)
    return _ranked(elites)


def descend(losses: Losses, n_axes: int, rng: np.random.Generator) -> FloatArray:
    """Search a smooth loss by L-BFGS from the best of many points, and return the best end."""

    def with_gradient(point: FloatArray) -> tuple[float, FloatArray]:
        steps = np.where(point < 0.5, DIFFERENCE, -DIFFERENCE)
        near = np.vstack([point, point + np.diag(steps)])
        here, *beside = (outcome.loss for outcome in losses(near))
        return here, (np.array(beside) - here) / steps

    points = _fill(SMOOTH_POINTS, n_axes, rng)
    starts = points[np.argsort([outcome.loss for outcome in losses(points)])[STARTS]]
    options = {"ftol": ENOUGH_PROGRESS, "maxiter": MOST_ITERATIONS}
    ends = [
        minimize(with_gradient, start, jac=True, bounds=[(0, 1)] * n_axes, options=options)
        for start in starts
    ]
    return min(ends, key=lambda end: end.fun).x

"""Minimise a loss over the unit cube, in one of three ways.

The loss of a single clustering learner jumps wherever its partition changes. The best points often
lie in a sliver between two broad plateaus, where a population of the best points so far never
looks. That takes MAP-Elites (Mouret and Clune 2015), which keeps the best point of each niche, here
of each partition, so that a plateau counts only once. A mean over many different learners has small
steps and long valleys, which suit differential evolution. A smooth loss needs only descents.
"""

from collections.abc import Callable, Hashable, Sequence
from typing import NamedTuple

import numpy as np
from scipy.optimize import differential_evolution, minimize
from scipy.stats import qmc

from sklearn_rational._typing import FloatArray

MOST_AXES = 12  # beyond which a search gets no longer
OVERHANG = 0.05  # the first points fill a cube this much wider and are clipped, to reach the faces

EVALUATIONS_AN_AXIS = 1700
FIRST_SHARE = 0.25  # of them, that fill the space
LAST_SHARE = 0.15  # that refine only the best few niches
LAST_NICHES = 4
BROOD = 64  # points that are proposed together
STEPS = (0.002, 0.2)  # a mutation's size is log-uniform between these
STRETCH = 0.7  # the standard deviation of the log of each axis's own factor on that size
LINE = (-0.5, 1.0)  # where a child lies, from its first parent at 0 to its second at 1
LINE_NOISE = 0.1  # the share of a mutation that such a child gets as well

POPULATION, LINE_POPULATION = 32, 8  # the second for a single axis
SCOUTS_AN_AXIS = 4  # points that fill the space for each place in the first population
GENERATIONS_AN_AXIS = 10
CROSSOVER = 0.9  # high, since the valleys do not follow the axes
SETTLED = 1e-4  # the standard deviation of the population's losses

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
    sizes = rng.uniform(
        np.log(STEPS[0]), np.log(STEPS[1]), (BROOD, 1)
    ) + STRETCH * rng.standard_normal(first.shape)
    steps, half = np.exp(sizes) * rng.standard_normal(first.shape), BROOD // 2
    steps[:half] *= LINE_NOISE
    steps[:half] += (second - first)[:half] * rng.uniform(*LINE, (half, 1))
    return np.clip(first + steps, 0, 1)


def map_elites(losses: Losses, known: FloatArray, rng: np.random.Generator) -> FloatArray:
    """Return the best point of each niche, the best first. ``known`` points are tried as well."""
    elites: Elites = {}
    budget, spent = EVALUATIONS_AN_AXIS * min(known.shape[1], MOST_AXES), 0
    points = np.vstack([known, _fill(int(FIRST_SHARE * budget), known.shape[1], rng)])
    while spent < budget:
        for point, (loss, niche) in zip(points, losses(points), strict=True):
            if niche not in elites or loss < elites[niche][0]:
                elites[niche] = loss, point
        spent += len(points)
        last = spent > (1 - LAST_SHARE) * budget
        points = _breed(_ranked(elites)[: LAST_NICHES if last else None], rng)
    return _ranked(elites)


def evolve(losses: Losses, known: FloatArray, rng: np.random.Generator) -> FloatArray:
    """Return the last population, the best first. ``known`` points compete for the first."""
    n_axes = known.shape[1]
    size, effort = POPULATION if n_axes > 1 else LINE_POPULATION, min(n_axes, MOST_AXES)
    points = np.vstack([known[:size], _fill(SCOUTS_AN_AXIS * size * effort, n_axes, rng)])
    result = differential_evolution(
        lambda points: np.array([outcome.loss for outcome in losses(points.T)]),
        [(0, 1)] * n_axes,
        init=points[np.argsort([outcome.loss for outcome in losses(points)])[:size]],
        maxiter=GENERATIONS_AN_AXIS * effort,
        recombination=CROSSOVER,
        tol=0,
        atol=SETTLED,
        polish=False,
        vectorized=True,
        updating="deferred",
        seed=rng,
    )
    return result.population[result.population_energies.argsort()]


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

"""Rough partitions to start from: k-means on the rows' leading principal components."""

import numpy as np
from scipy import sparse

from sklearn_rational._typing import FloatArray, IntArray
from sklearn_rational.categorization.inference.conditioning import Cells
from sklearn_rational.categorization.inference.correlated import (
    CorrelatedPrior,
    Statistics,
    complete,
    weigh,
)

N_GUESSING_STEPS = 3
N_AXES, N_POWERS = 12, 4
NEARLY_ALL = 0.95
RARITY_POWER = 0.25  # halfway to the chi-squared distance, in which rare values would dominate


def first_guess(
    cells: Cells, prior: CorrelatedPrior, earlier: Statistics, rng: np.random.Generator
) -> Cells:
    """The rows with their gaps drawn as if one cluster held them all.

    Where a cluster has few values of a column, EM stays near the guess, so the mean would not do.
    """
    if not np.isnan(cells.points).any():
        return cells
    earlier = stats = earlier.mixed(np.ones((1, len(earlier.sizes))))
    for _ in range(N_GUESSING_STEPS):
        stats = earlier.plus(weigh(cells, prior.components(stats, np.ones(1)), count=True).stats)
    return complete(cells, prior.components(stats), rng)[0]


def principal_components(
    cells: Cells, prior: CorrelatedPrior, rng: np.random.Generator
) -> FloatArray:
    """They show a signal that is spread too thinly over the columns for EM to find by chance."""
    n_values, shares = len(prior.discrete.shares), cells.weights / cells.weights.sum()
    names = cells.values[:, prior.normal.n_scored :]
    # A value that nearly all rows hold says little, and would make a wide table's matrix dense.
    scales = np.append(prior.discrete.shares**-RARITY_POWER, 0)
    scales[:-1][prior.discrete.shares > NEARLY_ALL] = 0
    kept = (scales > 0)[names]
    values, ends = names[kept], np.append(0, kept.sum(axis=1).cumsum())
    indicators = sparse.csr_array((scales[values], values, ends), (len(shares), n_values))
    points, scores = cells.points, rng.normal(size=(len(shares), N_AXES))
    for _ in range(N_POWERS):
        scores = shares[:, None] * (scores - shares @ scores)
        loadings = np.vstack([indicators.T @ scores, points.T @ scores])
        axes, lengths, _ = np.linalg.svd(loadings, full_matrices=False)
        axes *= lengths > np.finfo(np.float32).eps * lengths.max(initial=0)
        scores = indicators @ axes[:n_values] + points @ axes[n_values:]
    return scores - shares @ scores


def cut(
    points: FloatArray,
    weights: FloatArray,
    seats: IntArray,
    n_pieces: int,
    n_steps: int,
    rng: np.random.Generator,
) -> IntArray:
    """Cut the clusters into up to ``n_pieces`` in all, from seeds that lie far apart."""
    _, seeds, seats = np.unique(seats, return_index=True, return_inverse=True)

    def distances(offsets: FloatArray) -> FloatArray:
        return np.sqrt(np.einsum("ij,ij->i", offsets, offsets))

    nearest = distances(points - points[seeds[seats]])
    while len(seeds) < n_pieces and (mass := np.cumsum(weights * nearest))[-1] > 0:
        seeds = np.append(seeds, new := mass.searchsorted(rng.random() * mass[-1]))
        kin = np.flatnonzero(seats == seats[new])
        nearest[kin] = np.minimum(nearest[kin], distances(points[kin] - points[new]))
    centres, barred = points[seeds], np.where(seats[:, None] == seats[seeds], 0, np.inf)
    for step in range(1 + n_steps):
        pieces = (points @ (-2 * centres.T) + (centres**2).sum(axis=1) + barred).argmin(axis=1)
        if step < n_steps:
            members = np.eye(len(seeds))[pieces] * weights[:, None]
            centres = members.T @ points / (members.sum(axis=0)[:, None] + np.finfo(float).tiny)
    return (np.bincount(pieces) > 0).cumsum()[pieces] - 1

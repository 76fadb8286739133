"""The blocked Gibbs sampler of the correlated model (Ishwaran and James, 2001).

A sweep draws the mixture given the seated, completed rows, and then each row's cluster and gaps
given the mixture. Given a partition, the process puts Dirichlet weights on its clusters and on the
rest, which is a Dirichlet process again (Pitman, 1996). That rest is cut off after a few sticks.
"""

import numpy as np

from sklearn_rational._typing import IntArray
from sklearn_rational.categorization.inference.conditioning import Cells, Components
from sklearn_rational.categorization.inference.correlated import (
    CorrelatedPrior,
    Statistics,
    complete,
    tally,
)

N_STICKS = 2  # the rest weighs as much as a row or two, so more would stay empty
MOST_COPIES = 20_000  # that are seated one by one for rows of weight above 1


def draw_components(
    prior: CorrelatedPrior, stats: Statistics, n_sticks: int, rng: np.random.Generator
) -> Components:
    """A mixture from the posterior: these clusters, and then ``n_sticks`` new ones."""
    left = np.cumprod(rng.beta(prior.concentration, 1, n_sticks))
    sticks = -np.diff(np.concatenate([[1], left[:-1], [0]]))[:n_sticks]
    weights = np.append(rng.gamma(stats.sizes), rng.gamma(prior.concentration) * sticks)
    return prior.components(stats.with_room(len(weights)), weights + np.finfo(float).tiny, rng)


def copies(cells: Cells) -> tuple[Cells, IntArray]:
    """Each row as many times as it weighs, so that copies can part; and each row's first copy."""
    rate = min(1.0, MOST_COPIES / cells.weights.sum())
    n_copies = np.rint(cells.weights * rate).clip(1).astype(np.intp)
    if (n_copies > 1).any():
        cells = cells._replace(weights=cells.weights / n_copies)
        cells = cells.take(np.arange(len(n_copies)).repeat(n_copies))
    return cells, n_copies.cumsum() - n_copies


def sweep(
    cells: Cells,
    prior: CorrelatedPrior,
    earlier: Statistics,
    stats: Statistics,
    n_sticks: int,
    rng: np.random.Generator,
) -> tuple[Statistics, IntArray]:
    """The next statistics, and the rows' seats. The clusters of ``earlier`` come first in both."""
    drawn, seats, us = complete(cells, draw_components(prior, stats, n_sticks, rng), rng)
    shape = len(stats.sizes) + n_sticks, stats.counts.shape[1]
    stats = tally(drawn, seats, us, *shape).plus(earlier)
    used = (stats.sizes > 0) | (np.arange(len(stats.sizes)) < len(earlier.sizes))
    return stats.take(used), (used.cumsum() - 1)[seats]

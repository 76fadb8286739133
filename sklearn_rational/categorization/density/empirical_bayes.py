"""A prior that is centred on the data, with strengths that maximise the marginal likelihood.

Given a partition, the marginal likelihood is a product with one factor for the concentration and
one for each column, and it needs only the clusters' statistics. So each number is improved on its
own, and a stream can go on improving them without its rows.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.special import gammaln

from sklearn_rational._storage import record
from sklearn_rational._typing import FloatArray, IntArray
from sklearn_rational.categorization.families.layout import SIZE, Prior, layout, make_prior
from sklearn_rational.categorization.families.numeric import _student
from sklearn_rational.categorization.inference.partitions import Partitions, pool

STEPS = np.exp([0, -0.15, 0.15, -0.5, 0.5, -1.5, 1.5])[:, None]  # the factors that one step tries


class Belief(NamedTuple):
    """A weak hyperprior: the columns' numbers are log-normal about a centre, and so is that."""

    median: float
    log_spread: float
    least: float

    def centre(self, values: FloatArray) -> FloatArray:
        """The most probable centre, given the values along the last axis."""
        logs = np.log(values).sum(axis=-1, keepdims=True) + np.log(self.median)
        return np.exp(logs / (values.shape[-1] + 1))

    def penalties(self, values: FloatArray | float, centre: FloatArray) -> FloatArray:
        return 0.5 * (np.log(values / centre) / self.log_spread) ** 2

    def penalty(self, values: FloatArray) -> FloatArray:
        """Minus the log density of the values along the last axis, and of their centre."""
        centre = self.centre(values)
        return self.penalties(values, centre).sum(-1) + self.penalties(self.median, centre)[..., 0]


@record("strengths")
class Strengths(NamedTuple):
    """The prior's free numbers. None depends on a column's units."""

    concentration: FloatArray  # (1,)
    beta: FloatArray  # (n_discrete,) the mean over a column's values
    variance: FloatArray  # (n_numeric,) sigma_0^2 over the variance of the whole column
    lambda_0: FloatArray  # (n_numeric,)
    a_0: FloatArray  # (n_numeric,)

    def padded(self, n_discrete: int, n_numeric: int) -> "Strengths":
        """With the hyperprior's median for every number that is not there yet."""
        sizes = (1, n_discrete, n_numeric, n_numeric, n_numeric)
        return Strengths._make(
            np.append(old, np.full(size - len(old), belief.median))
            for old, size, belief in zip(self, sizes, BELIEFS.values(), strict=True)
        )


NO_STRENGTHS = Strengths(*np.empty((5, 0)))
BELIEFS = {
    "concentration": Belief(1.0, 1.4, 1e-3),
    "beta": Belief(0.5, 2.0, 1e-3),
    "variance": Belief(0.25, 2.0, 1e-6),
    "lambda_0": Belief(0.25, 2.0, 1e-6),
    "a_0": Belief(5.0, 1.0, 2.0),
}


class Given(NamedTuple):
    """What the user has fixed, in the form of ``make_prior``; NaN where it is to be learned."""

    coupling: float
    n_values: IntArray
    betas: FloatArray  # (n_discrete,)
    normal: FloatArray  # (n_numeric, 4)


def _normal(strengths: Strengths, totals: FloatArray, given: Given) -> FloatArray:
    """The numeric columns' prior. A leading axis in any of the strengths is kept."""
    n, sums, squares = totals[len(totals) - 3 * len(given.normal) :].reshape(-1, 3).T
    mean, square = sums / np.maximum(n, 1), squares / np.maximum(n, 1)
    variance = np.where(square - mean**2 > 1e-12 * square, square - mean**2, 1.0)
    parts = (mean, strengths.variance * variance, strengths.lambda_0, strengths.a_0)
    learned = np.stack(np.broadcast_arrays(*parts), axis=-1)
    return np.where(np.isnan(given.normal), learned, given.normal)


def centred_prior(strengths: Strengths, totals: FloatArray, given: Given) -> Prior:
    """The prior around ``totals``, the statistics of all the rows as one cluster."""
    n_values, starts = given.n_values, layout(given.n_values)
    column = np.repeat(np.arange(len(n_values)), n_values)
    counts = totals[np.arange(len(column)) + column + 2]
    shares = (counts + 1) / (totals[starts[:-1]] + n_values)[column]
    learned, fixed = (strengths.beta * n_values)[column] * shares, given.betas[column]
    coupling = 1 / (1 + strengths.concentration[0]) if np.isnan(given.coupling) else given.coupling
    betas = np.where(np.isnan(fixed), learned, fixed)
    return make_prior(coupling, n_values, betas, _normal(strengths, totals, given))


def _step(strengths: Strengths, name: str, score: Callable[[Strengths], FloatArray]) -> Strengths:
    """Move the numbers called ``name`` to the best of a few multiples: together, or each alone.

    Many weak columns can only move together, as each one alone is held by the others' centre.
    """
    belief, now = BELIEFS[name], getattr(strengths, name)
    tried = np.maximum(STEPS * now, belief.least)
    scores, columns = score(strengths._replace(**{name: tried})), np.arange(len(now))
    alone = (scores - belief.penalties(tried, belief.centre(now))).argmax(axis=0)
    moves = np.vstack([np.indices(tried.shape)[0], alone])
    totals = scores[moves, columns].sum(axis=1) - belief.penalty(tried[moves, columns])
    return strengths._replace(**{name: tried[moves[totals.argmax()], columns]})


def improved(strengths: Strengths, partitions: Partitions, given: Given) -> Strengths:
    """One step up the mean over ``partitions`` of log p(partition, rows)."""
    clusters, weights = pool(partitions), np.repeat(partitions.weights, partitions.n_clusters)
    totals = partitions.stats[0].sum(axis=1)
    prior = centred_prior(strengths, totals, given)
    starts = prior.starts

    def of_partition(tried: Strengths) -> FloatArray:
        alpha = tried.concentration
        return weights.sum() * np.log(alpha) + gammaln(alpha) - gammaln(alpha + totals[SIZE])

    def of_discrete(tried: Strengths) -> FloatArray:
        row, k = np.nonzero(clusters[1 : starts[-1]])
        row += 1
        column = np.repeat(np.arange(len(starts) - 1), np.diff(starts))[row - 1]
        signed = np.where(row == starts[column], -weights[k], weights[k])
        counts, scores = clusters[row, k], np.empty(tried.beta.shape)
        for score, factors in zip(scores, tried.beta / strengths.beta, strict=True):
            pseudo = prior.pseudo[row] * factors[column]
            rising = gammaln(counts + pseudo) - gammaln(pseudo)
            score[:] = np.bincount(column, signed * rising, len(score))
        return scores

    def of_numeric(tried: Strengths) -> FloatArray:
        n, sums, squares = clusters[starts[-1] :].reshape(-1, 3, len(weights)).T.swapaxes(0, 1)
        normal = _normal(tried, totals, given)[:, None]
        a_n, _, spread = _student.py_func(n, sums, squares, normal, ...)  # type: ignore[attr-defined]
        _, variance_0, lambda_0, a_0 = np.moveaxis(normal, -1, 0)
        scatter = spread / (1 + 1 / (lambda_0 + n))
        terms = gammaln(a_n / 2) - gammaln(a_0 / 2) + 0.5 * np.log(lambda_0 / (lambda_0 + n))
        return weights @ (terms + 0.5 * (a_0 * np.log(a_0 * variance_0) - a_n * np.log(scatter)))

    strengths = _step(strengths, "concentration", of_partition)
    strengths = _step(strengths, "beta", of_discrete)
    for name in ("variance", "lambda_0", "a_0") if len(given.normal) else ():
        strengths = _step(strengths, name, of_numeric)
    return strengths

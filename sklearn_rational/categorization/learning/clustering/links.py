"""Links, which let a column of names depend on one other discrete column within a cluster.

    P(child = v | parent = u, cluster) = P(v | cluster) ratio[u, v] / normaliser[u, cluster]

A ratio is how much more often two values meet than the clusters alone expect, under a gamma prior
of mean 1. The clusters share the ratios, so a town can fix its county without a cluster for each
town. The links form the forest with the most evidence (Chow and Liu, 1968). A link with a missing
end is left out of a row's density.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.special import gammaln, logsumexp, softmax

from sklearn_rational._storage import record
from sklearn_rational._typing import FloatArray, IntArray
from sklearn_rational.categorization.inference.conditioning import Cells, Components
from sklearn_rational.categorization.learning.clustering.coding import Coding
from sklearn_rational.categorization.rows import MISSING
from sklearn_rational.categorization.tables.batch import Batch

STRENGTHS = 5.0 ** np.arange(-2, 4)  # tried for the shape of the gamma prior
MOST_VALUES = 512  # among which links are sought, as the cost is quadratic
TINY = 1e-100


@record("link")
class Link(NamedTuple):
    """Two columns, by their slots among the codes."""

    parent: int
    child: int
    strength: float
    counts: FloatArray  # (n_parent_values, n_child_values) of the rows that hold both


@dataclass(frozen=True)
class Pairs:
    """How often the values of each two columns that could be linked meet in some rows."""

    slots: list[int]
    n_scored: int  # these come first, and can only be parents
    values: IntArray  # the columns' places among all the values
    starts: IntArray  # of each column among ``values``
    met: FloatArray  # (n_values, n_values)

    @classmethod
    def of(cls, coding: Coding, cells: Cells) -> "Pairs | None":
        """Of the narrowest columns. None if they can have no link."""
        widths = np.diff(coding.starts)
        columns = np.flatnonzero(
            (widths > 1) & np.array([c.slot >= 0 for c in coding.columns], bool)
        )
        columns = columns[columns >= coding.n_unmodelled]
        columns = columns[widths[columns].argsort(kind="stable")]
        columns = np.sort(columns[widths[columns].cumsum() <= MOST_VALUES])
        n_scored, widths = int(np.sum(columns < len(coding.scored))), widths[columns]
        if len(columns) <= max(n_scored, 1):
            return None
        values = np.r_[tuple(map(coding.values_of, columns.tolist()))]
        hot = cells.values[:, columns.repeat(widths) - coding.n_unmodelled] == values
        slots, met = (
            [coding.columns[j].slot for j in columns],
            hot.T @ (hot * cells.weights[:, None]),
        )
        return cls(slots, n_scored, values, widths.cumsum() - widths, met)

    @cached_property
    def _constants(self) -> list[FloatArray]:
        terms = (gammaln(self.met + s) - gammaln(s) + s * np.log(s) for s in STRENGTHS)
        return [*map(self._by_pair, terms)]

    def _by_pair(self, by_values: FloatArray) -> FloatArray:
        return np.add.reduceat(np.add.reduceat(by_values, self.starts), self.starts, axis=1)

    def best(self, components: Components) -> tuple[list[Link], float]:
        """The links for these clusters, parents first and with no rows yet, and their log odds."""
        means = np.exp(components.log_probabilities[self.values])
        widths = np.diff(self.starts, append=len(self.values))
        expected = np.add.reduceat(self.met, self.starts, axis=1).repeat(widths, axis=1)
        expected *= _memberships(components, self.values) @ means.T
        # The log odds of negative binomial counts against Poisson ones, for each strength.
        terms = [self._by_pair(expected - (self.met + s) * np.log(expected + s)) for s in STRENGTHS]
        gains, links = np.add(self._constants, terms), []
        # Before the rows are seen, a name is as likely to have no parent as to have any.
        odds = logsumexp(gains, axis=0) - np.log(len(STRENGTHS) * len(self.slots))
        for a, b in (edges := _best_forest(odds, self.n_scored)):
            strength = float(STRENGTHS[gains[:, a, b].argmax()])
            links.append(Link(self.slots[a], self.slots[b], strength, np.zeros((0, 0))))
        return links, sum(float(odds[edge]) for edge in edges)


def _memberships(components: Components, values: IntArray | slice) -> FloatArray:
    """P(cluster | value), (n_values, n_clusters)."""
    return softmax(components.log_probabilities[values] + components.log_weights, axis=1)


def _best_forest(gains: FloatArray, n_roots: int) -> list[tuple[int, int]]:
    """Prim's algorithm. The first columns can only be parents, and no edge may lose."""
    edges, reached = [], np.arange(len(gains)) < n_roots
    while not reached.all():
        crossing = gains * np.outer(reached, ~reached)
        parent, child = divmod(int(crossing.argmax()), len(gains))
        if crossing[parent, child] > 0:
            edges.append((parent, child))
        else:
            child = int(reached.argmin())
        reached[child] = True
    return edges


def with_rows(links: list[Link], coding: Coding, batch: Batch) -> list[Link]:
    """The links with these rows counted, but for any whose column has left the coding."""
    result, widths = [], {c.slot: len(c.levels) for c in coding.columns}
    for link in links:
        if link.parent in widths and link.child in widths:
            n, m = widths[link.parent] + 1, widths[link.child] + 1
            parents, children = batch.rows.codes[:, [link.parent, link.child]].T - MISSING
            pairs = np.bincount(parents * m + children, batch.weights, n * m)
            counts = pairs.reshape(n, m)[1:, 1:].astype(float)
            counts[tuple(map(slice, link.counts.shape))] += link.counts
            result.append(link._replace(counts=counts))
    return result


class Tilt(NamedTuple):
    """A link in some clusters. The arrays end with ones, which the code of a gap picks."""

    parent: int  # among the coding's columns
    child: int
    ratios: FloatArray  # (n_parent_values + 1, n_child_values + 1)
    normalisers: FloatArray  # (n_parent_values + 1, n_clusters)


class LinkedMixture:
    """Clusters with the links' expected ratios, or with ``rng`` a draw of them.

    The kernels take the normalisers of a link as a further column of names.
    """

    def __init__(
        self,
        coding: Coding,
        components: Components,
        links: list[Link],
        rng: np.random.Generator | None = None,
    ) -> None:
        self.coding, self.components, self.tilts = coding, components, list[Tilt]()
        logs = [components.log_probabilities]
        for link in links:
            parent, child = coding.column_of_slot[link.parent], coding.column_of_slot[link.child]
            means = np.exp(components.log_probabilities[coding.values_of(child)])
            expected = _memberships(components, coding.values_of(parent)) @ means.T
            expected *= link.counts.sum(axis=1, keepdims=True)
            met = link.counts + link.strength
            met = met if rng is None else rng.gamma(met) + TINY
            ratios = np.ones(np.add(met.shape, 1))
            ratios[:-1, :-1] = met / (expected + link.strength)
            normalisers = ratios[:, :-1] @ means
            logs.append(-np.log(normalisers[:-1]))
            self.tilts.append(Tilt(parent, child, ratios, normalisers[:, : components.n_clusters]))
        self._firsts = np.cumsum([len(part) for part in logs])
        if links:
            self.components = components._replace(log_probabilities=np.vstack(logs))

    def codes(self, values: IntArray, j: int) -> IntArray:
        """Those of column ``j``, from the values of some cells."""
        places = values[:, j - self.coding.n_unmodelled]
        return np.maximum(places - self.coding.values_of(j).start, MISSING)

    def extended(self, cells: Cells) -> tuple[Cells, FloatArray]:
        """The cells as ``components`` takes them, and what the ratios add to their log density."""
        if not self.tilts:
            return cells, np.zeros(len(cells.values))
        columns, logs = [cells.values], np.zeros(len(cells.values))
        for tilt, first in zip(self.tilts, self._firsts, strict=False):
            parents, children = (self.codes(cells.values, j) for j in (tilt.parent, tilt.child))
            columns.append(np.where(np.minimum(parents, children) < 0, MISSING, first + parents))
            logs += np.log(tilt.ratios)[parents, children]
        return cells._replace(values=np.column_stack(columns).astype(np.int32)), logs

    def probabilities(
        self, j: int, values: IntArray, shares: FloatArray, by_cluster: FloatArray
    ) -> FloatArray:
        """P(value | row) of column ``j``, by Bayes' rule from that in each cluster without links.

        ``shares`` is (n_rows, n_clusters), and ``by_cluster`` (n_values, n_rows or 1, n_clusters).
        """
        odds = np.ones((len(values), len(by_cluster)))
        groups = [(np.arange(len(values)), np.ones_like(by_cluster[:, 0]))]
        for tilt in self.tilts:
            if tilt.child == j:
                parents = self.codes(values, tilt.parent)
                odds, shares = odds * tilt.ratios[parents, :-1], shares / tilt.normalisers[parents]
            elif tilt.parent == j:
                children = self.codes(values, tilt.child)
                odds *= tilt.ratios[:-1, children].T
                # Rows that hold the same children share their normalisers.
                cases = (children == MISSING, 1), (children != MISSING, tilt.normalisers[:-1])
                groups = [
                    (rows[holds[rows]], factors / normalisers)
                    for rows, factors in groups
                    for holds, normalisers in cases
                    if holds[rows].any()
                ]
        for rows, factors in groups:
            if by_cluster.shape[1] == 1:
                odds[rows] *= shares[rows] @ (by_cluster[:, 0] * factors).T
            else:
                odds[rows] *= np.einsum("vik,ik,vk->iv", by_cluster[:, rows], shares[rows], factors)
        return odds / odds.sum(axis=1, keepdims=True)

    def odds(self, j: int, values: IntArray, seats: IntArray) -> FloatArray:
        """The like of ``probabilities`` for a name whose cluster is known, up to a factor."""
        logs = self.components.log_probabilities[self.coding.values_of(j)].T[seats]
        for tilt in self.tilts:
            if tilt.child == j:
                logs += np.log(tilt.ratios)[self.codes(values, tilt.parent), :-1]
            elif tilt.parent == j:
                children = self.codes(values, tilt.child)
                logs += np.log(tilt.ratios).T[children, :-1]
                logs -= (children != MISSING)[:, None] * np.log(tilt.normalisers).T[seats, :-1]
        return np.exp(logs - logs.max(axis=1, keepdims=True))

"""The distribution of a missing cell under the correlated model, and draws from it."""

from typing import NamedTuple

import numpy as np
from scipy import stats
from scipy.special import stdtr, stdtrit

from sklearn_rational._typing import BoolArray, FloatArray, IntArray
from sklearn_rational.categorization.inference.conditioning import NEGLIGIBLE
from sklearn_rational.categorization.inference.correlated import complete, n_numbers, weigh
from sklearn_rational.categorization.learning.clustering.bends import Bends
from sklearn_rational.categorization.learning.clustering.coding import NO_SPIKE, DiscreteColumn
from sklearn_rational.categorization.learning.clustering.links import LinkedMixture
from sklearn_rational.categorization.readout.profiles import draw_from
from sklearn_rational.categorization.rows import MISSING, Rows

N_BISECTIONS = 30
MARK_PENALTY = 50.0  # nats, which keep a word or a sentinel out of the drawn fills

Index = IntArray | slice


def tilted(
    logits: FloatArray, scores: FloatArray, means: FloatArray, variances: FloatArray
) -> FloatArray:
    """P(value | the score's mean and variance), with the values on a new first axis."""
    shape = (len(scores),) + (1,) * (np.ndim(means) - logits.ndim + 1) + logits.shape[1:]
    errors = scores.reshape(-1, *(1,) * np.ndim(means)) - means
    logs = logits.reshape(shape) - errors**2 / (2 * variances)
    odds = np.exp(logs - logs.max(axis=0))
    return odds / odds.sum(axis=0)


def tilted_by_factors(
    column: DiscreteColumn, means: FloatArray, variances: FloatArray
) -> FloatArray:
    """The same for a column of a wide table, whose own distribution the clusters share."""
    return tilted(np.log(column.shares) + column.scores**2 / 2, column.scores, means, variances)


class BentMixture(NamedTuple):
    """For each of some rows, a mixture of bent Student-t densities and of spikes."""

    bends: Bends  # of the one column
    weights: FloatArray  # (n_rows, n_clusters) as the next two, which may have one column
    means: FloatArray
    variances: FloatArray  # the squared scales
    dofs: FloatArray  # (n_rows, 1)
    spikes: FloatArray  # (n_spikes,)
    spike_weights: FloatArray  # (n_rows, n_spikes)

    def mean(self) -> FloatArray:
        smooth = (self.weights * self.bends.mean(self.means, self.variances)).sum(axis=1)
        return smooth + self.spike_weights @ self.spikes

    def _standard(self, x: FloatArray | float) -> FloatArray:
        return (self.bends.bend(np.reshape(x, (-1, 1))) - self.means) / np.sqrt(self.variances)

    def pdf(self, x: float) -> FloatArray:
        densities = stats.t.pdf(self._standard(x), self.dofs) / np.sqrt(self.variances)
        return (self.weights * densities).sum(axis=1) * self.bends.slope(np.asarray(x))

    def cdf(self, x: FloatArray | float) -> FloatArray:
        below = self.spike_weights * (self.spikes <= np.reshape(x, (-1, 1)))
        smooth = np.zeros(self.weights.shape)
        stdtr(self.dofs, self._standard(x), out=smooth, where=self.weights > NEGLIGIBLE)
        return (self.weights * smooth).sum(axis=1) + below.sum(axis=1)

    def quantile(self, level: float) -> FloatArray:
        """By bisection, between the least and the greatest of the parts' own quantiles."""
        spikes = np.broadcast_to(self.bends.bend(self.spikes), self.spike_weights.shape)
        points = np.hstack(
            [self.means + np.sqrt(self.variances) * stdtrit(self.dofs, level), spikes]
        )
        low, high = points.min(axis=1), points.max(axis=1)
        for _ in range(N_BISECTIONS):
            middle = (low + high) / 2
            above = self.cdf(self.bends.unbend(middle)) >= level
            low, high = np.where(above, low, middle), np.where(above, middle, high)
        result = self.bends.unbend(high)
        for spike, point in zip(self.spikes, spikes.T, strict=True):
            result[(low <= point) & (point <= high)] = spike
        return result


class CellDistributions:
    """The posterior predictive of the missing cells of a chunk of rows."""

    def __init__(self, mixture: LinkedMixture, rows: Rows) -> None:
        self.coding, self.components = coding, components = mixture.coding, mixture.components
        cells, _ = mixture.extended(coding.cells(rows, np.empty(0)))
        self.mixture, self.values = mixture, cells.values
        self.shares, _, _, self.gap_moments, _ = weigh(cells, components, gaps=True)
        self.dofs = components.tail_dof + n_numbers(cells, len(components.factors))[:, None]
        missing = np.isnan(cells.points)
        self.places = missing.cumsum().reshape(missing.shape) - 1
        if coding.basis is not None:
            self.factors = factors = coding.basis.factors(coding.points(rows)[1])
            shares, (means, variances) = self.shares[missing.nonzero()[0]], self.gap_moments
            factors.means[missing] = mean = (shares * means).sum(axis=1)
            factors.variances[missing] = (shares * (variances + means**2)).sum(axis=1) - mean**2

    def _moments(self, point: int, here: Index) -> tuple[FloatArray, FloatArray]:
        if (basis := self.coding.basis) is None:
            means, variances = self.gap_moments[:, self.places[here, point]]
            return means, variances
        loadings = basis.loadings[point, :, None]
        variances = self.factors.variances[here] @ loadings**2 + basis.variances[point]
        return self.factors.means[here] @ loadings, variances

    def _by_cluster(self, j: int, here: Index) -> FloatArray:
        """P(value | row, cluster) of column ``j``; it broadcasts to (values, rows, clusters)."""
        coding, components = self.coding, self.components
        if j < coding.n_unmodelled:
            return tilted_by_factors(coding.columns[j], *self._moments(j, here))
        values, used = coding.values_of(j), slice(components.n_clusters)
        if j >= len(coding.scored):
            return np.exp(components.log_probabilities[values, None, used])
        return tilted(
            components.logits[values, used], coding.scores[values], *self._moments(j, here)
        )

    def probabilities(self, j: int, here: Index) -> FloatArray:
        """P(value | row) of discrete column ``j``, (n_rows, n_values)."""
        by_cluster = self._by_cluster(j, here)
        if j < self.coding.n_unmodelled:
            return by_cluster[..., 0].T
        return self.mixture.probabilities(j, self.values[here], self.shares[here], by_cluster)

    def numbers(self, slot: int, here: Index) -> BentMixture:
        coding, weights = self.coding, self.shares[here]
        j, spikes, on_spikes = coding.number_of_slot[slot], weights.ravel()[:0], weights[:, :0]
        if coding.basis is not None:
            weights = np.ones((len(weights), 1))
        if (column := coding.column_of_spikes.get(slot)) is not None:
            joint = self._by_cluster(column, here) * self.shares[here]
            spikes, weights = coding.columns[column].levels[1:], joint[NO_SPIKE]
            on_spikes = joint[1:].sum(axis=2).T
        moments = self._moments(len(coding.scored) + j, here)
        return BentMixture(
            coding.bends.take(j), weights, *moments, self.dofs[here], spikes, on_spikes
        )


class DrawnCells:
    """One draw of all the missing cells of a chunk of rows.

    Without ``marks``, an ordered column's words and sentinels are not drawn.
    """

    def __init__(
        self, mixture: LinkedMixture, rows: Rows, rng: np.random.Generator, *, marks: bool
    ) -> None:
        self.mixture, self.coding, self.rng = mixture, (coding := mixture.coding), rng
        barred = MARK_PENALTY * (coding.is_mark & (not marks))
        # The kernel draws scores without a look at the links, so a known child's parent goes first.
        rows = rows._replace(codes=rows.codes.copy())
        for j, child, *_ in (tilt for tilt in mixture.tilts if tilt.parent < len(coding.scored)):
            parents, children = (rows.codes[:, coding.columns[c].slot] for c in (j, child))
            if len(here := np.flatnonzero((parents == MISSING) & (children != MISSING))):
                odds = CellDistributions(mixture, rows.take(here)).probabilities(j, slice(None))
                parents[here] = self._choices(odds * np.exp(-barred[coding.values_of(j)]))
        components = mixture.components
        components = components._replace(
            logits=components.logits - barred[: len(components.logits), None]
        )
        cells, _ = mixture.extended(coding.cells(rows, np.empty(0)))
        (self.values, self.points, *_), self.seats, _ = complete(cells, components, rng)
        for j in dict.fromkeys(j for tilt in mixture.tilts for j in tilt[:2]):
            self._codes(j, np.flatnonzero(mixture.codes(self.values, j) == MISSING))
        if coding.basis is not None:  # the points are then without their noise
            means, variances, _ = coding.basis.factors(coding.points(rows)[1])
            known = rng.normal(means, np.sqrt(variances))
            factors = np.where(np.isnan(cells.points), self.points, known)
            self.points = factors @ coding.basis.loadings.T

    def _choices(self, odds: FloatArray) -> IntArray:
        return draw_from(odds, np.arange(len(odds)), self.rng)

    def _codes(self, j: int, here: Index, allowed: BoolArray | None = None) -> IntArray:
        coding, mixture = self.coding, self.mixture
        if j < coding.n_unmodelled:
            assert coding.basis is not None
            odds = tilted_by_factors(
                coding.columns[j], self.points[here, j], coding.basis.variances[j]
            ).T
        elif j < len(coding.scored):
            odds = np.eye(len(coding.columns[j].scores))[mixture.codes(self.values, j)[here]]
        elif allowed is None and not any(j in tilt[:2] for tilt in mixture.tilts):
            odds = np.exp(mixture.components.log_probabilities[coding.values_of(j)]).T
            return draw_from(odds, self.seats[here], self.rng)
        else:
            odds = mixture.odds(j, self.values[here], self.seats[here])
        odds = odds if allowed is None else (odds + np.finfo(float).tiny ** 0.5) * allowed
        codes = self._choices(odds)
        if j >= len(coding.scored):
            self.values[here, j - coding.n_unmodelled] = coding.values_of(j).start + codes
        return codes

    def codes_of(self, slot: int, here: Index, allowed: BoolArray | None) -> IntArray:
        return self._codes(self.coding.column_of_slot[slot], here, allowed)

    def numbers(self, slot: int, here: Index) -> FloatArray:
        coding, j = self.coding, self.coding.number_of_slot[slot]
        bends, points = coding.bends.take(j), self.points[here, len(coding.scored) + j]
        if coding.basis is not None:
            spread = np.sqrt(coding.basis.variances[len(coding.scored) + j])
            points = self.rng.normal(points, spread)
        numbers = bends.in_range(points)
        if (column := coding.column_of_spikes.get(slot)) is None:
            return numbers
        codes = self._codes(column, here)
        return np.where(codes == NO_SPIKE, numbers, coding.columns[column].levels[codes])

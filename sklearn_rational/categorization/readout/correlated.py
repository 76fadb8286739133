"""What the correlated model predicts, in the user's values and units."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from sklearn_rational._running import require_memory
from sklearn_rational._typing import FloatArray, IntArray
from sklearn_rational.categorization.inference.correlated import weigh
from sklearn_rational.categorization.inference.simd import padded
from sklearn_rational.categorization.learning.clustering.model import CorrelatedMixture
from sklearn_rational.categorization.readout.cell_distributions import (
    BentMixture,
    CellDistributions,
    DrawnCells,
)
from sklearn_rational.categorization.readout.conditional import NumericDistribution
from sklearn_rational.categorization.readout.gaps import Gap, incomplete_rows, parts_of
from sklearn_rational.categorization.rows import MISSING, Rows
from sklearn_rational.categorization.tables.encoder import Encoder
from sklearn_rational.categorization.tables.features import A_NUMBER, NUMERIC, Feature
from sklearn_rational.categorization.tables.table import Table

POSSIBLE_NAMES = 1e9  # among which a name that training never saw is one
LEVEL_TAIL = 4  # the power by which the chance of an unseen level falls with its distance
PYTHON_COST = 10**4  # of drawing one feature, in multiplications
MOST_FEW_LEVELS = 5  # an ordered column with more is filled like a number


@dataclass(frozen=True)
class CorrelatedPredictive:
    """Clusters come from the best solution, and all else from the posterior predictive."""

    model: CorrelatedMixture
    encoder: Encoder

    def memberships(self, rows: Rows, *, new_cluster: bool) -> Iterator[FloatArray]:
        """Chunks of P(cluster | row). Only a new cluster can hold a far number."""
        model, coding = self.model, self.model.coding
        components = model.best_and_new if new_cluster else model.best
        for chunk in model.chunks(len(rows.codes), padded(components.n_clusters)):
            shares = weigh(coding.cells(rows.take(chunk), np.empty(0)), components).shares
            if new_cluster:
                far = coding.bends.is_far(coding.numbers(rows.take(chunk))).any(axis=1)
                shares[far] = np.arange(shares.shape[1]) == len(model.members)
            yield shares

    def log_density(self, rows: Rows, table: Table) -> FloatArray:
        model, mixture, result = self.model, self.model.pooled, self.model.log_jacobian(rows)
        for chunk in model.chunks(len(result), padded(mixture.components.n_clusters)):
            cells = model.coding.cells(rows.take(chunk), np.empty(0), fence=True)
            cells, of_links = mixture.extended(cells)
            result[chunk] += of_links + weigh(cells, mixture.components).log_densities
        for i, unknown in self.encoder.unknown_cells(table).items():
            result[unknown] += self._log_unseen(self.encoder.features[i], rows.take(unknown))
        return result

    def _log_unseen(self, feature: Feature, rows: Rows) -> FloatArray:
        """A new value comes with the chance 1 / (n + 2), by Laplace's rule of succession.

        A name is then one of very many. A number between or beyond the known ones has counted as
        the nearest of them, and is the less likely the more steps it lies from that.
        """
        result = np.full(len(rows.codes), -np.log(POSSIBLE_NAMES))
        if feature.is_ordered and feature.number_slot >= 0:
            levels, numbers = feature.levels, rows.numbers[:, feature.number_slot]
            step = (np.nanmax(levels) - np.nanmin(levels)) / (len(levels) - 1)
            steps = abs(numbers - levels[rows.codes[:, feature.slot]]) / step
            result = np.where(steps == steps, -LEVEL_TAIL * np.log1p(steps), result)
        return result - np.log(self.model.members.sum() + 2)

    def _distributions(self, rows: Rows) -> Iterator[tuple[slice, CellDistributions]]:
        model = self.model
        n_numbers = len(model.pooled.components.log_weights) * (2 + model.coding.n_correlated // 2)
        for chunk in model.chunks(len(rows.codes), n_numbers):
            yield chunk, CellDistributions(model.pooled, rows.take(chunk))

    def probabilities(self, feature: Feature, rows: Rows) -> FloatArray:
        """P(code | row) of a discrete feature that is missing in ``rows``."""
        column = self.model.coding.column_of_slot[feature.slot]
        return np.concatenate(
            [d.probabilities(column, slice(None)) for _, d in self._distributions(rows)]
        )

    def distribution(self, feature: Feature, rows: Rows) -> NumericDistribution:
        """That of a numeric feature that is missing in ``rows``, given that it is no mark."""
        return _CorrelatedDistribution(self, feature.number_slot, rows)

    def best_fills(self, rows: Rows, gaps: list[Gap]) -> list[np.ndarray]:
        """For each gap, the means or the best codes."""
        index, places = incomplete_rows(rows, gaps)
        fills = [gap.empty_fill() for gap in gaps]
        for chunk, cells in self._distributions(rows.take(index)):
            for gap, fill, (part, here) in zip(gaps, fills, parts_of(places, chunk), strict=True):
                if not len(here):
                    continue
                if gap.feature.kind == NUMERIC:
                    fill[part] = cells.numbers(gap.feature.number_slot, here).mean()
                    continue
                column = self.model.coding.column_of_slot[gap.feature.slot]
                probabilities = cells.probabilities(column, here)
                if gap.allowed is not None:
                    probabilities *= gap.allowed[part]
                fill[part] = _best_codes(probabilities, self.model.coding.columns[column].levels)
        return fills

    def drawn_fills(
        self, rows: Rows, gaps: list[Gap], n_draws: int, rng: np.random.Generator
    ) -> Iterator[list[np.ndarray]]:
        """For each table, the drawn numbers or codes of each gap, under drawn parameters."""
        model, (index, places) = self.model, incomplete_rows(rows, gaps)
        rows = rows.take(index)
        for c in np.resize(rng.permutation(len(model.chains)), n_draws).tolist():
            mixture, fills = model.drawn(c, rng), [gap.empty_fill() for gap in gaps]
            for chunk in model.chunks(len(index), 0):
                drawn = DrawnCells(mixture, rows.take(chunk), rng, marks=False)
                for gap, fill, (part, here) in zip(
                    gaps, fills, parts_of(places, chunk), strict=True
                ):
                    allowed = None if gap.allowed is None else gap.allowed[part]
                    if gap.feature.kind == NUMERIC:
                        fill[part] = drawn.numbers(gap.feature.number_slot, here)
                    else:
                        fill[part] = drawn.codes_of(gap.feature.slot, here, allowed)
            yield fills

    def sample(self, n_rows: int, rng: np.random.Generator) -> Iterator[tuple[Feature, np.ndarray]]:
        """The codes or the values of each feature in new rows."""
        model, encoder = self.model, self.encoder
        features = [f for f in encoder.features if f.codes or f.kind == NUMERIC]
        shape = (n_rows, len(encoder.discrete)), (n_rows, len(encoder.numeric))
        rows = Rows(np.full(shape[0], MISSING, np.int32), np.full(shape[1], np.nan))
        # One partition at a time weighs a row in fewer clusters, but loops over features more.
        mixtures = [model.pooled]
        if n_rows * model.coding.n_correlated**3 > PYTHON_COST * len(features):
            mixtures = [
                model.predictive(s, links=model.links) for s in (model.clusters, *model.chains)
            ]
        ends = rng.multinomial(n_rows, np.full(len(mixtures), 1 / len(mixtures))).cumsum()
        for mixture, start, end in zip(mixtures, [0, *ends], ends, strict=False):
            block = rows.take(slice(start, end))
            for chunk in model.chunks(end - start, 0):
                part = block.take(chunk)
                drawn, here = DrawnCells(mixture, part, rng, marks=True), slice(None)
                for f in features:
                    if f.codes:
                        part.codes[:, f.slot] = drawn.codes_of(f.slot, here, None)
                    if f.kind == NUMERIC:
                        part.numbers[:, f.number_slot] = drawn.numbers(f.number_slot, here)
        order = rng.permutation(n_rows)
        for f in features:
            if f.kind != NUMERIC:
                yield f, rows.codes[order, f.slot]
                continue
            values = encoder.in_user_values(f, rows.numbers[order, f.number_slot])
            if f.codes:
                codes = rows.codes[order, f.slot]
                values = np.where(codes == A_NUMBER, values, f.values[codes])
            yield f, values


def _best_codes(probabilities: FloatArray, levels: FloatArray) -> IntArray:
    """The likeliest value, or of many levels the nearest to the mean. Marks need a majority."""
    likeliest, placed = probabilities.argmax(axis=1), np.flatnonzero(levels == levels)
    if len(placed) < 2:
        return likeliest
    shares = probabilities[:, placed]
    mass = shares.sum(axis=1) + np.finfo(float).tiny
    if len(placed) > MOST_FEW_LEVELS:
        shares = -abs(levels[placed] - (shares @ levels[placed] / mass)[:, None])
    return np.where(mass >= probabilities.sum(axis=1) / 2, placed[shares.argmax(axis=1)], likeliest)


@dataclass(frozen=True, repr=False)
class _CorrelatedDistribution(NumericDistribution):
    _predictive: CorrelatedPredictive
    _slot: int
    _rows: Rows

    def _each(
        self, function: Callable[[BentMixture, float], FloatArray], at: FloatArray
    ) -> FloatArray:
        require_memory(8 * len(at) * len(self._rows.codes), "So many values for each row")
        result = np.empty((len(self._rows.codes), len(at)))
        for chunk, cells in self._predictive._distributions(self._rows):
            mixture = cells.numbers(self._slot, slice(None))
            for j, value in enumerate(at):
                result[chunk, j] = function(mixture, value)
        return result

    def _mean(self) -> FloatArray:
        return self._each(lambda mixture, _: mixture.mean(), np.zeros(1))[:, 0]

    def _pdf(self, values: FloatArray) -> FloatArray:
        return self._each(BentMixture.pdf, values)

    def _cdf(self, values: FloatArray) -> FloatArray:
        return self._each(BentMixture.cdf, values)

    def _quantile(self, levels: FloatArray) -> FloatArray:
        return self._each(BentMixture.quantile, levels)

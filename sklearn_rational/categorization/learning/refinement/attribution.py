"""How much each cell of a row, against not knowing it, raises the log probability of each class."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from sklearn_rational._typing import FloatArray, IntArray
from sklearn_rational.categorization.learning.refinement.model import RefinedClusters
from sklearn_rational.categorization.learning.refinement.terms import (
    chunks,
    group_shares,
    row_length,
)
from sklearn_rational.categorization.tables.batch import Batch

FEWEST_ROWS, MOST_ROWS, MOST_SCORES = 32, 256, 2**20  # that importances are averaged over


class Cells(NamedTuple):
    """The contributions of some cells."""

    rows: IntArray  # (n_cells,)
    features: IntArray  # (n_cells,)
    contributions: FloatArray  # (n_cells, n_classes)
    probabilities: FloatArray  # (n_cells, n_classes) the prediction for the cell's row


def _unknown_scores(model: RefinedClusters) -> FloatArray:
    """What each feature adds when it is not known, (n_features, n_columns).

    That is its mean over the rows, or nothing for a flag. Where training had no gap, the gap's own
    term holds the mean.
    """
    basis, table, totals = model.basis, model.replicas.table, model.tallies.sum(axis=1)
    shares, gaps = group_shares(basis, totals), basis.starts[: len(basis.lookup_starts) - 1]
    means = table[gaps]
    for g in np.flatnonzero(totals[gaps]):
        own = slice(*basis.starts[g : g + 2])
        means[g] = shares[own] @ table[own]
    out = np.zeros((len(model.betas), table.shape[1]), np.float32)
    np.add.at(out, basis.features[: len(gaps)], means)
    return out


def cell_contributions(model: RefinedClusters, batch: Batch) -> Iterator[Cells]:
    """The contribution of every cell that has terms, chunk by chunk."""
    basis, unknown = model.basis, _unknown_scores(model) + model.replicas.table[0]
    feature_of_term = np.append(-1, basis.features[basis.groups[1:]])
    for chunk, terms in chunks(basis, batch, row_length(basis, batch) * len(model.clusters)):
        rows, features = terms.rows, feature_of_term[terms.ids]
        firsts = np.flatnonzero(np.diff(rows, prepend=-1) | np.diff(features, prepend=-1))
        rows, features = rows[firsts], features[firsts]
        scores = model.scores(terms)
        without = scores[rows] + unknown[features]
        without -= model.scores(
            terms._replace(starts=np.append(firsts, len(terms.ids)).astype(np.int32))
        )
        probabilities = model.normalise(scores)[rows]
        contributions = np.log(probabilities / model.normalise(without))
        yield Cells(chunk.start + rows, features, contributions, probabilities)


def mean_sizes(chunks: Iterable[Cells], weights: FloatArray, n_features: int) -> FloatArray:
    """Each feature's mean absolute contribution, with classes weighted by their probabilities."""
    sums = np.zeros(n_features)
    for rows, features, contributions, probabilities in chunks:
        sizes = np.einsum("ij,ij,i->i", abs(contributions), probabilities, weights[rows])
        sums += np.bincount(features, sizes, n_features)
    return sums / weights.sum()


def importances(model: RefinedClusters, batch: Batch) -> FloatArray:
    """The mean sizes of the contributions, over the first rows."""
    n_rows = MOST_SCORES / (1 + row_length(model.basis, batch) * len(model.clusters))
    batch = batch.take(slice(int(np.clip(n_rows, FEWEST_ROWS, MOST_ROWS))))
    return mean_sizes(cell_contributions(model, batch), batch.weights, len(model.betas))

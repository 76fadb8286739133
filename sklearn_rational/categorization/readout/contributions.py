"""Contributions in the user's columns, and those of the published model."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace

import numpy as np

from sklearn_rational._report import shown
from sklearn_rational._typing import FloatArray
from sklearn_rational.categorization.families.discrete import value_probabilities
from sklearn_rational.categorization.families.layout import SIZE
from sklearn_rational.categorization.families.numeric import numeric_predictive
from sklearn_rational.categorization.inference.posterior import Posterior
from sklearn_rational.categorization.learning.refinement.attribution import Cells
from sklearn_rational.categorization.readout.attention import shown_number
from sklearn_rational.categorization.rows import MISSING, Rows
from sklearn_rational.categorization.tables.batch import Batch
from sklearn_rational.categorization.tables.encoder import LABEL, Encoder
from sklearn_rational.categorization.tables.features import ONE_HOT, SPARSE

FEWEST_ROWS, MOST_ROWS, MOST_CELLS = 8, 512, 2**24  # drawn, and predicted in all


def by_hiding(
    predict: Callable[[Batch], FloatArray], batch: Batch, encoder: Encoder
) -> Iterator[Cells]:
    """Predict again with one feature after another missing."""
    rows, probabilities = np.arange(len(batch)), predict(batch)
    hidden = replace(batch, rows=batch.rows.take(rows))
    for i, feature in enumerate(encoder.features):
        part, slot = (0, feature.slot) if feature.slot >= 0 else (1, feature.number_slot)
        if slot >= 0:
            hidden.rows[part][:, slot] = (MISSING, np.nan)[part]
            contributions = np.log(probabilities / predict(hidden))
            hidden.rows[part][:, slot] = batch.rows[part][:, slot]
            yield Cells(rows, np.full(len(rows), i), contributions, probabilities)


def typical_rows(posterior: Posterior, seed: int) -> Batch:
    """Rows drawn from the published model's clusters, without labels."""
    clusters, prior, rng = posterior.pooled, posterior.prior, np.random.default_rng(seed)
    n_discrete, n_numeric = len(prior.starts) - 1, len(prior.normal)
    n = int(np.clip(MOST_CELLS // (n_discrete + n_numeric) ** 2, FEWEST_ROWS, MOST_ROWS))
    drawn = clusters[:, rng.choice(clusters.shape[1], n, p=clusters[SIZE] / clusters[SIZE].sum())]
    codes, numbers = np.full((n, n_discrete), MISSING, np.int32), np.empty((n, n_numeric))
    for d in range(LABEL + 1, n_discrete):
        if len(below := value_probabilities(drawn, prior, d).cumsum(axis=0)):
            codes[:, d] = (below[:-1] < rng.random(n)).sum(axis=0)
    for j in range(n_numeric):
        freedom, location, scale = numeric_predictive(drawn, prior, j)
        numbers[:, j] = location + scale * rng.standard_t(np.maximum(freedom, 1))
    return Batch(Rows(codes, numbers), np.ones(n))


def cell_names(batch: Batch, encoder: Encoder) -> list[str]:
    """Each feature's name with its value in the first row."""
    codes, numbers = (part[0] for part in batch.rows)
    flags, names = iter([] if batch.sparse is None else batch.sparse[:1].toarray()[0]), []
    for feature in encoder.features:
        text = "unknown"
        if feature.kind == SPARSE:
            text = shown(next(flags))
        elif feature.number_slot >= 0 and not np.isnan(number := numbers[feature.number_slot]):
            text = shown_number(
                encoder, feature, encoder.scales.decode(number, feature.number_slot)
            )
        elif feature.slot >= 0 and codes[feature.slot] != MISSING:
            text = shown(encoder.value_names(feature)[codes[feature.slot]])
        names.append(f"{feature.name} = {text}")
    return names


def by_column(chunks: Iterable[Cells], batch: Batch, encoder: Encoder) -> FloatArray:
    """The contributions as (n_rows, n_columns, n_classes); a block's is at its column that is 1."""
    out = np.zeros((len(batch), len(encoder.names), encoder.label.n_values))
    firsts = np.array([feature.column for feature in encoder.features])
    slots = np.array([f.slot if f.kind == ONE_HOT else MISSING for f in encoder.features])
    widths = np.array([len(feature.columns) for feature in encoder.features])
    for rows, features, contributions, _ in chunks:
        codes = np.where(slots[features] == MISSING, 0, batch.rows.codes[rows, slots[features]])
        # A block with no 1 has its contribution at its first column.
        out[rows, firsts[features] + np.maximum(codes, 0) % widths[features]] = contributions
    return out

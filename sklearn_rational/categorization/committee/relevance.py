"""How much each feature bears on the predictions."""

from collections.abc import Callable

import numpy as np
from scipy.special import rel_entr

from sklearn_rational._typing import FloatArray
from sklearn_rational.categorization.rows import MISSING, Rows
from sklearn_rational.categorization.tables.encoder import LABEL, Encoder

MOST_CELLS = 2**24  # predicted in all; wide tables use fewer rows


def feature_relevance(
    predict: Callable[[Rows], FloatArray], sample: Rows, encoder: Encoder
) -> FloatArray:
    """The mean divergence of the predictions when one feature is taken from another row."""
    n_features = len(encoder.features)
    n_rows = int(np.clip(MOST_CELLS // n_features**2, 8, 512))
    rows = Rows(sample.codes[:n_rows].copy(), sample.numbers[:n_rows].copy())
    rows.codes[:, LABEL] = MISSING
    before, relevance = predict(rows), np.zeros(n_features)
    for i, feature in enumerate(encoder.features):
        columns = [
            part[:, slot]
            for part, slot in zip(rows, (feature.slot, feature.number_slot), strict=True)
            if slot >= 0
        ]
        if columns and len(before):
            for column in columns:
                column[:] = np.roll(column, 1)
            relevance[i] = rel_entr(before, predict(rows)).sum() / len(before)
            for column in columns:
                column[:] = np.roll(column, -1)
    return relevance.clip(0)

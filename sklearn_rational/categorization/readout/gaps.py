"""Find the missing cells of a table, and choose or draw what goes in them."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from sklearn_rational._typing import BoolArray, FloatArray, IntArray
from sklearn_rational.categorization.readout.profiles import Profiles, draw_from
from sklearn_rational.categorization.rows import MISSING, Rows
from sklearn_rational.categorization.tables.features import NUMERIC, ONE_HOT, Feature


class Gap(NamedTuple):
    """The rows in which one feature is missing."""

    feature: Feature
    rows: IntArray  # sorted
    allowed: BoolArray | None = None  # (len(rows), n_values) if some values are ruled out


def find_gap(feature: Feature, rows: Rows, blanks: list[IntArray]) -> Gap:
    """A block with no 1 is missing. If only some of its cells are NaN, the 1 is among those."""
    if feature.kind != ONE_HOT:
        return Gap(feature, blanks[feature.column])
    missing = np.flatnonzero(rows.codes[:, feature.slot] == MISSING)
    block = blanks[feature.column : feature.column + feature.n_values]
    if not any(map(len, block)):
        return Gap(feature, missing)
    blank = np.column_stack([np.isin(missing, column) for column in block])
    return Gap(feature, missing, blank | ~blank.any(axis=1, keepdims=True))


def _weighed(
    profiles: Profiles, rows: Rows, gaps: list[Gap]
) -> Iterator[tuple[FloatArray, list[tuple[slice, IntArray]]]]:
    """Chunks of memberships of the rows with gaps. For each gap: its part, and where that is."""
    incomplete = np.zeros(len(rows.codes), bool)
    for gap in gaps:
        incomplete[gap.rows] = True
    index = np.flatnonzero(incomplete)
    rank = np.cumsum(incomplete) - 1
    places = [rank[gap.rows] for gap in gaps]
    for chunk, weights, _ in profiles.memberships(rows.take(index)):
        parts = [slice(*place.searchsorted([chunk.start, chunk.stop])) for place in places]
        pairs = zip(parts, places, strict=True)
        yield weights, [(part, place[part] - chunk.start) for part, place in pairs]


def _empty_fills(gaps: list[Gap]) -> list[np.ndarray]:
    return [np.empty(len(g.rows), float if g.feature.kind == NUMERIC else np.intp) for g in gaps]


def best_fills(profiles: Profiles, rows: Rows, gaps: list[Gap]) -> list[np.ndarray]:
    """For each gap, the means or the most probable codes."""
    by_cluster = [
        profiles.numeric(f).means() if f.kind == NUMERIC else profiles.discrete(f)
        for f, _, _ in gaps
    ]
    fills = _empty_fills(gaps)
    for weights, parts in _weighed(profiles, rows, gaps):
        for gap, values, fill, (part, here) in zip(gaps, by_cluster, fills, parts, strict=True):
            average = weights[here] @ values
            if gap.allowed is not None:
                average *= gap.allowed[part]
            fill[part] = average if average.ndim == 1 else average.argmax(axis=1)
    return fills


def drawn_fills(
    profiles: Profiles, rows: Rows, gaps: list[Gap], rng: np.random.Generator
) -> list[np.ndarray]:
    """For each gap, drawn numbers or codes. All of a row's come from one drawn cluster."""
    clusters = [np.empty(len(gap.rows), np.intp) for gap in gaps]
    for weights, parts in _weighed(profiles, rows, gaps):
        drawn = draw_from(weights, np.arange(len(weights)), rng)
        for of_gap, (part, here) in zip(clusters, parts, strict=True):
            of_gap[part] = drawn[here]
    fills: list[np.ndarray] = []
    for (feature, _, allowed), k in zip(gaps, clusters, strict=True):
        if feature.kind == NUMERIC:
            fills.append(profiles.numeric(feature).draw(k, rng))
        elif allowed is None:
            fills.append(draw_from(profiles.discrete(feature), k, rng))
        else:
            fills.append(draw_from(profiles.discrete(feature)[k] * allowed, np.arange(len(k)), rng))
    return fills

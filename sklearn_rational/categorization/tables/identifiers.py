"""Leave out a column of words that hardly ever repeat, and take it back once they do."""

import warnings
import zlib
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from sklearn_rational._typing import IntArray
from sklearn_rational.categorization.tables.cells import is_number, quoted
from sklearn_rational.categorization.tables.features import DISCRETE, IDENTIFIER, Feature

MOST_LEVELS, ROWS_A_LEVEL = 10_000, 10  # beyond both, values cost more than they tell
LEAST_CELLS = 75  # the training part of a hundred rows
LEFT_OUT_ABOVE, TAKEN_BACK_BELOW = 0.85, 0.75  # the share of the cells that are distinct
N_HASHES = 1024  # count distinct values to about 3%


class Repeats(NamedTuple):
    """How often the words of a column repeat.

    A column that is left out keeps no words: their smallest hashes estimate how many are distinct
    (Bar-Yossef et al., 2002).
    """

    n_cells: int
    hashes: IntArray | None = None

    def hashed(self, values: list[Any]) -> "Repeats":
        new = np.fromiter((zlib.crc32(ascii(v).encode()) for v in values), np.uint32, len(values))
        new = (new ^ (new >> 15)) * np.uint32(0x85EBCA6B)  # a checksum alone is not uniform
        hashes = np.unique(new) if self.hashes is None else np.union1d(self.hashes, new)
        return Repeats(self.n_cells, hashes[:N_HASHES].copy())

    @property
    def n_distinct(self) -> float:
        assert self.hashes is not None
        full = len(self.hashes) == N_HASHES
        return (N_HASHES - 1) * 2.0**32 / float(self.hashes[-1]) if full else len(self.hashes)


def too_many(n_values: float, n_rows: int) -> bool:
    return n_values > max(MOST_LEVELS, n_rows // ROWS_A_LEVEL)


def left_out(feature: Feature, values: list[Any], n_values: int, n_cells: int) -> Feature:
    """The feature as an identifier, which keeps only its room in the statistics."""
    example = next((value for value in values if not is_number(value)), values[0])
    warnings.warn(
        f"Column {feature.name!r} has {n_values:,} distinct values in {n_cells:,} rows, such as "
        f"{quoted(example)}, like an identifier, so it is left out. If they are numbers or dates, "
        "convert them; to keep them as names, list them in `categories`.",
        stacklevel=2,
    )
    return replace(feature, kind=IDENTIFIER, codes={})


def judge_repeats(
    before: Feature, grown: Feature, values: list[Any], repeats: Repeats
) -> tuple[Feature, Repeats]:
    """The feature that has ``grown`` with ``values``, left out or taken back if that is due."""
    n_cells, n_values = repeats.n_cells, len(grown.codes)
    if grown.kind == IDENTIFIER:
        repeats = repeats.hashed(values)
        repeating = n_cells >= LEAST_CELLS and repeats.n_distinct < TAKEN_BACK_BELOW * n_cells
        # With a margin, so that a column near the limit does not come and go.
        if repeating and not too_many(2 * repeats.n_distinct, n_cells):
            fresh = Feature(grown.name, DISCRETE, grown.column, -1, grown.number_slot, pinned=True)
            return fresh.with_values(values), Repeats(n_cells)
    elif grown.kind == DISCRETE and not grown.order:
        hardly_repeat = n_cells >= LEAST_CELLS and n_values > LEFT_OUT_ABOVE * n_cells
        if hardly_repeat or too_many(n_values, n_cells):
            known = list(grown.codes)
            return left_out(before, known, n_values, n_cells), repeats.hashed(known)
    return grown, repeats

"""The one form in which every container is held: a matrix of numbers, and columns of text."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from sklearn_rational._running import require_memory
from sklearn_rational._typing import FloatArray, IntArray
from sklearn_rational.categorization.tables.cells import NUMBER_KINDS, is_missing
from sklearn_rational.categorization.tables.strings import few_in_array

ONLY_CELL = np.broadcast_to(0, 1)  # the positions of a single word, as in a stream's usual call


class Text(NamedTuple):
    """A column as its distinct values and each cell's position among them, -1 if missing."""

    values: list[Any]
    positions: IntArray
    categorical: bool = False  # whether its values are only names, even if they are numbers
    order: tuple[Any, ...] = ()  # the levels of an ordered categorical

    @property
    def n_present(self) -> int:
        """The number of cells that are not missing."""
        return 1 if self.positions is ONLY_CELL else int(np.count_nonzero(self.positions >= 0))

    def mapped(self, values: list[Any]) -> "Text":
        """The column with these values for its own. Equal ones merge, and None is missing."""
        distinct = [value for value in dict.fromkeys(values) if value is not None]
        if len(distinct) == len(values):
            return self._replace(values=values)
        place = {value: k for k, value in enumerate(distinct)}
        moves = np.array([*(place.get(value, -1) for value in values), -1])
        return self._replace(values=distinct, positions=moves[self.positions])

    def take(self, rows: IntArray | slice) -> "Text":
        """These rows, with only the values that they hold."""
        positions = self.positions[rows].astype(np.int32)
        if len(positions) == 1 and positions[0] >= 0:
            return Text([self.values[positions[0]]], ONLY_CELL, self.categorical, self.order)
        held = np.bincount(positions + 1, minlength=1 + len(self.values))[1:].tolist()
        values = [value if n else None for value, n in zip(self.values, held, strict=True)]
        return self._replace(positions=positions).mapped(values)

    def floats(self) -> FloatArray:
        return np.array([*map(float, self.values), np.nan])[self.positions]


def factorize(cells: np.ndarray) -> Text:
    """Find the distinct values of a one-dimensional array of any dtype."""
    if cells.dtype.kind in "mM":  # only at this precision do they become datetime objects
        cells = cells.astype(f"{cells.dtype.kind}8[us]")
    if cells.dtype.kind not in NUMBER_KINDS:
        if found := few_in_array(cells):
            return merged(cells[found[0]].tolist(), found[1])
        return factorize_list(cells.tolist())
    distinct = np.unique(cells)
    distinct = distinct[distinct == distinct]
    positions = np.searchsorted(distinct, cells)
    positions[positions == len(distinct)] = -1
    return Text(distinct.tolist(), positions)


def factorize_list(cells: list[Any]) -> Text:
    if len(cells) == 1 and type(cells[0]) is str:
        return Text(cells, ONLY_CELL)
    try:
        place = dict.fromkeys(cells, -1)
    except TypeError as error:
        raise TypeError(f"Each cell argument must be a string or a number: {error}.") from None
    values = [value for value in place if type(value) is str or not is_missing(value)]
    place.update(zip(values, range(len(values)), strict=True))
    return Text(values, np.fromiter(map(place.__getitem__, cells), np.intp, len(cells)))


def merged(cells: list[Any], positions: IntArray) -> Text:
    """The column of ``cells[positions]``, where some of ``cells`` may be equal or missing."""
    text = factorize_list(cells)
    same = len(text.values) == len(cells)
    return Text(text.values, positions if same else np.append(text.positions, -1)[positions])


@dataclass
class Table:
    """A table whose columns of numbers are in ``matrix`` and whose other columns are ``texts``."""

    matrix: Any  # (n_rows, n_columns) array or CSR matrix; NaN is missing, and text columns are NaN
    texts: dict[int, Text] = field(default_factory=dict)
    clocks: dict[int, str] = field(default_factory=dict)  # the columns whose numbers were times

    @classmethod
    def of(cls, columns: list[FloatArray | Text], n_rows: int, clocks: dict[int, str]) -> "Table":
        texts = {j: column for j, column in enumerate(columns) if isinstance(column, Text)}
        if len(texts) == len(columns):
            return cls(np.broadcast_to(np.nan, (n_rows, len(columns))), texts, clocks)
        require_memory(8 * n_rows * len(columns), f"Reading {n_rows:,} rows of X")
        matrix = np.empty((n_rows, len(columns)), order="F")
        for j, column in enumerate(columns):
            matrix[:, j] = np.nan if isinstance(column, Text) else column
        return cls(matrix, texts, clocks)

    @property
    def shape(self) -> tuple[int, int]:
        return self.matrix.shape

    @cached_property
    def is_sparse(self) -> bool:
        return sparse.issparse(self.matrix)

    @cached_property
    def by_column(self) -> Any:
        return self.matrix.tocsc()

    def take(self, rows: IntArray) -> "Table":
        texts = {j: text.take(rows) for j, text in self.texts.items()}
        return replace(self, matrix=self.matrix[rows], texts=texts)

    def dense(self, columns: IntArray) -> np.ndarray:
        """These columns of ``matrix`` as an array, which may be the user's own."""
        if not self.is_sparse:
            everything = len(columns) == self.shape[1] and (columns[:-1] < columns[1:]).all()
            return self.matrix if everything else self.matrix[:, columns]
        cause = f"Reading {len(columns):,} sparse columns that are not one-hot blocks (see one_hot)"
        require_memory(12 * self.shape[0] * len(columns), cause)
        return self.by_column[:, columns].toarray()

    def cells(self, column: int) -> np.ndarray:
        """One column of ``matrix``."""
        return self.dense(np.array([column]))[:, 0] if self.is_sparse else self.matrix[:, column]

    def text(self, column: int) -> Text:
        """Any column by its distinct values."""
        return self.texts[column] if column in self.texts else factorize(self.cells(column))

    def gaps(self) -> list[IntArray]:
        """For each column, the rows that hold no value."""
        if self.is_sparse:
            blank = sparse.csc_array(self.matrix != self.matrix)
            return np.split(blank.indices, blank.indptr[1:-1])
        masks = np.asfortranarray(self.matrix != self.matrix).T
        return [
            np.flatnonzero(self.texts[j].positions < 0 if j in self.texts else mask)
            for j, mask in enumerate(masks)
        ]

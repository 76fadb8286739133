"""The features and labels of an experiment's stimuli, and their coding."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from sklearn_rational._typing import IntArray
from sklearn_rational.categorization.rows import MISSING, Rows
from sklearn_rational.categorization.tables.cells import as_array, as_number, is_number
from sklearn_rational.categorization.tables.containers import as_cells
from sklearn_rational.categorization.tables.declaring import declare_features
from sklearn_rational.categorization.tables.encoder import LABEL, Encoder
from sklearn_rational.categorization.tables.labels import learn_labels
from sklearn_rational.categorization.tables.reading import read_table
from sklearn_rational.categorization.tables.table import factorize
from sklearn_rational.categorization.tables.updating import first_encoder, learn


def is_spelled(stimuli: Any) -> bool:
    """Whether the stimuli are strings with one character for each feature."""
    flat = not hasattr(stimuli, "columns") and getattr(stimuli, "ndim", 1) == 1 and len(stimuli)
    return bool(flat) and all(isinstance(stimulus, str) for stimulus in stimuli)


def spelled_out(strings: Any) -> np.ndarray:
    """Strings as rows of characters, with digits as numbers."""
    if len({len(string) for string in strings}) > 1:
        raise ValueError("stimuli that are strings must all have the same length.")
    cells = np.array([list(string) for string in strings])
    return cells.astype(int) if np.char.isdecimal(cells).all() else cells


@dataclass(frozen=True)
class Features:
    """What a learner knows from the start: the features, their values and the labels.

    A *column* is a column of ``Rows.codes``: the label, and then each discrete feature.
    """

    _encoder: Encoder

    @classmethod
    def of(
        cls, stimuli: Any, labels: Any, categories: Any, numeric_features: Any
    ) -> tuple[Self, Rows]:
        """The features of a table of stimuli, and its rows with numbers in their own units."""
        table = read_table(stimuli)
        n_stimuli, n_features = table.shape
        labels = [None] * n_stimuli if labels is None else list(labels)
        if len(labels) != n_stimuli:
            raise ValueError(f"labels has {len(labels)} entries for {n_stimuli} stimuli.")
        names = [str(name) for name in getattr(stimuli, "columns", range(n_features))]
        features = declare_features(table, names, categories, numeric_features, one_hot=False)
        encoder, rows = learn(first_encoder(names, features), table, 0)
        label, rows.codes[:, LABEL] = learn_labels(encoder.label, labels, n_stimuli)
        for j in range(rows.numbers.shape[1]):
            rows.numbers[:, j] = encoder.scales.decode(rows.numbers[:, j], j)
        return cls(replace(encoder, label=label)), rows

    @property
    def names(self) -> list[str]:
        return self._encoder.names

    @property
    def n_values(self) -> IntArray:
        """How many values each column has."""
        return self._encoder.n_values

    @cached_property
    def discrete(self) -> IntArray:
        """The position among the features of each column after the label."""
        return np.array([f.columns[0] for f in self._encoder.discrete[1:]], int)

    @cached_property
    def numeric(self) -> IntArray:
        """The position among the features of each continuous one."""
        return np.array([f.columns[0] for f in self._encoder.numeric], int)

    def values(self, column: int) -> np.ndarray:
        return as_array(list(self._encoder.discrete[column].codes))

    def cells(self, codes: IntArray, columns: IntArray) -> np.ndarray:
        """The value that each code has in its column. Values of several types become text."""
        used = np.flatnonzero(np.bincount(columns))
        values = [value for column in used for value in self._encoder.discrete[column].codes]
        if len(set(map(is_number, values))) > 1:  # a column of a data frame has one type
            values = list(map(str, values))
        known, starts = as_array(values), np.zeros(len(self.n_values), int)
        starts[used] = self.n_values[used].cumsum() - self.n_values[used]
        if (codes == MISSING).any():
            known = np.append(known, None if known.dtype == object else np.nan)  # type: ignore[arg-type]
        return known[np.where(codes == MISSING, MISSING, starts[columns] + codes)]

    def codes(self, cells: Any, column: int, source: str) -> IntArray:
        """The code of each cell, which is a value of this column or is missing."""
        feature, text = self._encoder.discrete[column], factorize(as_cells(cells))
        codes = [feature.code(value) for value in text.values]
        if unknown := [v for v, code in zip(text.values, codes, strict=True) if code == MISSING]:
            known = "labels" if column == LABEL else f"values of {feature.name!r}"
            raise ValueError(
                f"{source} holds {unknown[:5]}, but the {known} are {list(feature.codes)}. "
                "Leave a cell empty where there is none."
            )
        return np.array([*codes, MISSING], np.int32)[text.positions]

    def read(self, columns: list[np.ndarray]) -> Rows:
        """Code stimuli that are given as one array for each feature. They have no label."""
        n_rows, sources = (
            len(columns[0]),
            [f"Feature {name!r} of the trials" for name in self.names],
        )
        codes = np.full((n_rows, len(self.n_values)), MISSING, np.int32)
        for column, j in enumerate(self.discrete, 1):
            codes[:, column] = self.codes(columns[j], column, sources[j])
        numbers = np.empty((n_rows, len(self.numeric)))
        for column, j in enumerate(self.numeric):
            values, positions, *_ = factorize(columns[j])
            floats = np.array([*map(as_number, values), 0], float)
            if not np.isfinite(floats).all():
                found = values[np.isfinite(floats).argmin()]
                raise ValueError(f"{sources[j]} must hold finite numbers; got {found!r}.")
            numbers[:, column] = np.where(positions < 0, np.nan, floats[positions])
        return Rows(codes, numbers)

    def asked_columns(self, asked: Any, source: str) -> IntArray:
        """The column that each cell asks for: a feature's name or position, or else the label."""
        columns: dict[Any, int] = {"label": LABEL}
        for column, position in enumerate(self.discrete.tolist(), 1):
            columns |= {position: column, str(position): column}
        columns |= {self.names[j]: column for column, j in enumerate(self.discrete, 1)}
        text = factorize(as_cells(asked))
        if unknown := [value for value in text.values if value not in columns]:
            raise ValueError(
                f"{source} holds {unknown[:5]}, but a trial can ask only for 'label' or for one "
                f"of the discrete features {[self.names[j] for j in self.discrete]}."
            )
        return np.array([*map(columns.get, text.values), LABEL], np.int32)[text.positions]

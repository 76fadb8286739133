"""Trace the columns that a pipeline hands to its last step back to the user's own."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from sklearn.base import OneToOneFeatureMixin
from sklearn.compose import ColumnTransformer
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder

from sklearn_rational._typing import FloatArray
from sklearn_rational.categorization.tables.cells import as_array, is_missing, is_number
from sklearn_rational.categorization.tables.declaring import block_name
from sklearn_rational.categorization.tables.encoder import Encoder
from sklearn_rational.categorization.tables.features import DISCRETE, ONE_HOT, Feature

DIGITS = 6  # beyond which undoing a scaler leaves rounding errors


class Origin(NamedTuple):
    """Where one column comes from."""

    name: str  # of the user's column
    undo: tuple[Callable[[Any], Any], ...] = ()  # the steps back to its values, the latest first
    levels: tuple[Any, ...] = ()  # for an indicator: the value that it stands for, then the other
    dropped: Any = "other"  # and the value for which all of its source's indicators are 0

    def values(self, cells: np.ndarray) -> np.ndarray:
        for step in self.undo:
            cells = step(cells)
        return cells


def _undone(step: Any, column: int, cells: np.ndarray) -> np.ndarray:
    """One column of ``inverse_transform``, for a step that treats each column by itself."""
    known = np.array([is_number(cell) and cell == cell for cell in cells.tolist()], bool)
    table = np.zeros((known.sum(), step.n_features_in_))
    table[:, column], result = cells[known], cells.astype(object)
    if known.any():
        result[known] = np.asarray(step.inverse_transform(table))[:, column]
    return as_array(result.tolist())


def _input_names(step: Any, n_columns: int) -> list[str]:
    return list(getattr(step, "feature_names_in_", (f"x{j}" for j in range(n_columns))))


def _through_one_hot(step: OneHotEncoder, origins: list[Origin]) -> list[Origin]:
    result = []
    for j, (origin, categories) in enumerate(zip(origins, step.categories_, strict=True)):
        rare = getattr(step, "infrequent_categories_", [None] * len(origins))[j]
        frequent = np.array([rare is None or value not in list(rare) for value in categories])
        values = ["missing" if is_missing(v) else v for v in origin.values(categories).tolist()]
        values = [v if kept else "infrequent" for v, kept in zip(values, frequent, strict=True)]
        levels = [v for v, kept in zip(values, frequent, strict=True) if kept]
        levels += ["infrequent"] * (rare is not None)
        dropped = None if step.drop_idx_ is None else step.drop_idx_[j]
        for k, level in enumerate(levels):
            if dropped is None or level != values[dropped]:
                others = (levels[1 - k],) if len(levels) == 2 else ()
                reference = "other" if dropped is None else values[dropped]
                result.append(Origin(origin.name, (), (level, *others), reference))
    return result


def _through_columns(step: ColumnTransformer, origins: list[Origin]) -> list[Origin]:
    names, result = _input_names(step, len(origins)), []
    for label, part, chosen in step.transformers_:
        span = step.output_indices_[label]
        if span.start < span.stop:
            if isinstance(chosen, slice):
                first, last = chosen.start, chosen.stop
                first = names.index(first) if isinstance(first, str) else first
                chosen = slice(first, names.index(last) + 1 if isinstance(last, str) else last)
            else:
                chosen = [names.index(c) if isinstance(c, str) else c for c in np.ravel(chosen)]
            found = through(part, [origins[j] for j in np.arange(len(names))[chosen]])
            unknown = [Origin(f"{label}{k}") for k in range(span.stop - span.start)]
            result += found if len(found) == len(unknown) else unknown
    return result


def through(step: Any, origins: list[Origin]) -> list[Origin]:
    """The origins of a fitted step's output columns; none if it does not say what they are."""
    if isinstance(step, Pipeline):
        for _, part in step.steps:
            origins = through(part, origins)
        return origins
    if step is None or isinstance(step, str) or hasattr(step, "fit_resample") or not origins:
        return origins
    if isinstance(step, ColumnTransformer):
        return _through_columns(step, origins)
    if isinstance(step, OneHotEncoder):
        return _through_one_hot(step, origins)
    if isinstance(step, FunctionTransformer) and step.func and not step.inverse_func:
        return [Origin(f"{getattr(step.func, '__name__', 'f')}({o.name})") for o in origins]
    by_column = isinstance(step, OneToOneFeatureMixin | FunctionTransformer)
    if by_column and hasattr(step, "inverse_transform") and getattr(step, "func", True):
        return [
            origin._replace(undo=(partial(_undone, step, j), *origin.undo))
            for j, origin in enumerate(origins)
        ]
    if not hasattr(step, "get_feature_names_out"):
        return []
    names = _input_names(step, len(origins))
    if not hasattr(step, "feature_names_in_"):
        names = [f"{o.name}_{o.levels[0]}" if o.levels else o.name for o in origins]
    kept = dict(zip(names, origins, strict=True))
    return [kept.get(name) or Origin(name) for name in step.get_feature_names_out(names)]


@dataclass(frozen=True)
class TracedEncoder(Encoder):
    """An encoder that shows features as the columns from which a pipeline made them."""

    origins: list[Origin] = field(default_factory=list)

    @classmethod
    def of(cls, encoder: Encoder, origins: list[Origin]) -> "TracedEncoder":
        features = [replace(f, name=_name(f, origins)) for f in encoder.features]
        fields = encoder.label, encoder.scales, encoder.retired, encoder.auto, encoder.repeats
        return cls(encoder.names, features, *fields, origins)

    def value_names(self, feature: Feature) -> np.ndarray:
        sources = [self.origins[j] for j in feature.columns]
        if feature.kind == ONE_HOT:
            one_source = all(o.levels and o.name == sources[0].name for o in sources)
            names = [o.levels[0] if one_source else _column_name(o) for o in sources]
            whole = one_source and len(sources) == [o.name for o in self.origins].count(
                feature.name
            )
            return as_array(names + [sources[0].dropped if whole else "other"] * feature.reference)
        values = self.shown_numbers(feature, feature.values) if sources[0].undo else feature.values
        if not sources[0].levels or feature.kind != DISCRETE:
            return values
        on, off = sources[0].levels if len(sources[0].levels) == 2 else ("yes", "no")
        return as_array([on if value > 1 / 2 else off for value in values])

    def shown_numbers(self, feature: Feature, numbers: FloatArray) -> np.ndarray:
        if not (origin := self.origins[feature.column]).undo:
            return super().shown_numbers(feature, numbers)
        values = origin.values(numbers)
        if values.dtype.kind != "f":
            return values
        return np.where(np.abs(values - np.rint(values)) < 0.1**DIGITS, np.rint(values) + 0, values)


def _column_name(origin: Origin) -> str:
    return f"{origin.name} is {origin.levels[0]}" if len(origin.levels) == 1 else origin.name


def _name(feature: Feature, origins: list[Origin]) -> str:
    names = list(dict.fromkeys(origins[j].name for j in feature.columns))
    if feature.kind != ONE_HOT:
        return _column_name(origins[feature.column])
    return names[0] if len(names) == 1 else block_name(names)

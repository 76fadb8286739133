"""What is known about one feature, and the rules that decide its type."""

import warnings
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from sklearn_rational._parameters import is_auto
from sklearn_rational._storage import record
from sklearn_rational.categorization.rows import MISSING
from sklearn_rational.categorization.tables.one_hot import find_blocks
from sklearn_rational.categorization.tables.reading import Table, as_number, is_missing, is_number

DISCRETE, NUMERIC, ONE_HOT = "discrete", "numeric", "one_hot"
EMPTY = "empty"  # no value yet, so no type yet
IDENTIFIER = "identifier"  # so many values that they are left out

MOST_WHOLE_LEVELS = 10
FEW_ROWS = 20  # that cannot show whether whole numbers are codes or measurements
MOST_MARKS = 3  # words, such as "?", in a column that is otherwise measurements
MOST_LEVELS = 10_000
ROWS_A_LEVEL = 10


def in_order(values: Iterable[Any]) -> list[Any]:
    """Sort values, numbers first, also where their types are mixed."""
    try:
        return sorted(values)
    except TypeError:
        return sorted(values, key=lambda v: (0, v) if is_number(v) else (1, str(v)))


def as_array(values: list[Any]) -> np.ndarray:
    """An array of numbers if all are numbers, and of objects otherwise."""
    return np.array(values) if all(map(is_number, values)) else np.fromiter(values, object)


@record("feature")
@dataclass(frozen=True)
class Feature:
    """One feature: a column of the input, a block of one-hot columns, or the label."""

    name: str
    kind: str
    column: int = 0  # its first column in the input
    slot: int = -1  # its column in the encoded codes or numbers, once it has one
    codes: dict[Any, int] = field(default_factory=dict)  # value to code, in order of arrival
    n_values: int = 0  # an identifier keeps its room in the statistics when it drops its codes
    declared: bool = False  # whether the user has listed all of its values
    provisional: bool = False  # whether it was called discrete on too little evidence

    @cached_property
    def by_number(self) -> dict[Any, Any]:
        """The first of its values that is or spells each number."""
        values = {as_number(value): value for value in reversed(self.codes)}
        values.pop(None, None)
        return values

    def code(self, value: Any) -> int:
        """The code of a value in any of its forms, or MISSING."""
        if value not in self.codes and self.by_number:
            value = _known_form(value, self.by_number)
        return self.codes.get(value, MISSING)

    def _new(self, values: Iterable[Any]) -> list[Any]:
        """Those of ``values`` that have no code, sorted, and each in one form only."""
        new = in_order([value for value in values if self.code(value) == MISSING])
        forms = {as_number(value): value for value in reversed(new) if is_number(value)}
        return [value for value in new if _known_form(value, forms) is value] if forms else new

    def with_values(self, values: Iterable[Any]) -> "Feature":
        """This feature with codes for any of ``values`` that are new."""
        return self._with(self._new(values))

    def _with(self, new: list[Any]) -> "Feature":
        if not new:
            return self
        if self.declared:
            source = "classes" if self.column < 0 else "categories"
            raise ValueError(f"{self.name!r} holds {new[:5]}, which `{source}` does not list.")
        codes = self.codes | {value: len(self.codes) + i for i, value in enumerate(new)}
        return replace(self, codes=codes, n_values=len(codes))

    def grown(self, values: list[Any], n_rows: int) -> "Feature":
        """This discrete feature after seeing ``values``, with ``n_rows`` seen in all."""
        new = self._new(int(v) if isinstance(v, float) and v.is_integer() else v for v in values)
        n_values = len(self.codes) + len(new)
        if n_values > max(MOST_LEVELS, n_rows // ROWS_A_LEVEL) and not self.declared:
            warnings.warn(
                f"Column {self.name!r} has {n_values:,} distinct values in {n_rows:,} rows, like "
                "an identifier, so it is left out. List its values in `categories` to keep it.",
                stacklevel=2,
            )
            return replace(self, kind=IDENTIFIER, codes={})
        return self._with(new)


def _known_form(value: Any, by_number: dict[Any, Any]) -> Any:
    """The known value that is the same number. Two texts, such as "01" and "1", stay apart."""
    known = by_number.get(as_number(value), value)
    return value if isinstance(value, str) and isinstance(known, str) else known


def looks_numeric(values: np.ndarray) -> bool:
    """The rule for a column with these distinct numbers: many of them, or any that is not whole."""
    return (
        len(values) > MOST_WHOLE_LEVELS
        or not (np.isfinite(values) & (values == np.rint(values))).all()
    )


def spells_measurements(name: str, values: list[Any]) -> bool:
    """Whether objects are many numbers. A few words among them are an error.

    Whole numbers that are all written as text are codes.
    """
    numbers, words = [], []
    for value in values:
        try:
            numbers.append(float(value))
        except (TypeError, ValueError):
            words.append(value)
            if len(words) > MOST_MARKS:
                return False
    whole = all(map(float.is_integer, numbers))
    if not words and any(map(is_number, values)):
        return len(set(map(as_number, values))) > MOST_WHOLE_LEVELS or not whole
    measured = len(numbers) > MOST_WHOLE_LEVELS and not whole
    if measured and words:
        raise ValueError(
            f"Column {name!r} holds numbers and also {words}. Replace those with NaN, or say "
            "which columns are numeric with numeric_features."
        )
    return measured


def _listed(parameter: Any) -> bool:
    return isinstance(parameter, Iterable) and not isinstance(parameter, str | dict | set)


def _numeric_mask(numeric_features: Any, names: list[str]) -> np.ndarray:
    mask = np.zeros(len(names), bool)
    if is_auto(numeric_features) or numeric_features is None or numeric_features is False:
        return mask
    chosen = list(numeric_features) if _listed(numeric_features) else [None]
    if chosen and all(isinstance(item, bool | np.bool_) for item in chosen):
        if len(chosen) != len(names):
            raise ValueError(f"numeric_features has {len(chosen)} flags for {len(names)} columns.")
        return np.array(chosen)
    for item in chosen:
        if isinstance(item, str) and item in names:
            mask[names.index(item)] = True
        elif isinstance(item, int | np.integer) and -len(names) <= item < len(names):
            mask[item] = True
        else:
            raise ValueError(
                "numeric_features must be 'auto', a mask, or a list of names or indices of the "
                f"{len(names)} columns of X; got {numeric_features!r}."
            )
    return mask


def _widths(one_hot: Any, categories: Any, table: Table, numeric: np.ndarray) -> list[int]:
    n_columns = table.shape[1]
    if is_auto(one_hot):
        one_list_a_column = _listed(categories) and len(categories) == n_columns
        return [1] * n_columns if one_list_a_column else find_blocks(table, ~numeric)
    if one_hot is False:
        return [1] * n_columns
    widths: list[Any] = list(one_hot) if _listed(one_hot) else [None]
    if (
        not all(isinstance(w, int | np.integer) and w > 0 for w in widths)
        or sum(widths) != n_columns
    ):
        raise ValueError(
            "one_hot must be 'auto', False, or block widths that sum to the "
            f"{n_columns} columns of X; got {one_hot!r}."
        )
    return [int(width) for width in widths]


def _declared(feature: Feature, values: Any) -> Feature:
    listed = [v for v in values if not is_missing(v)] if _listed(values) else []
    if not listed or len(set(listed)) < len(listed):
        raise ValueError(
            f"categories must list distinct values for {feature.name!r}; got {values!r}."
        )
    if feature.kind == ONE_HOT:
        if len(listed) != feature.n_values:
            raise ValueError(
                f"categories lists {len(listed)} values for the one-hot block {feature.name!r}, "
                f"which has {feature.n_values} columns."
            )
        return replace(feature, codes={value: code for code, value in enumerate(listed)})
    plain = [v.item() if isinstance(v, np.number | np.bool_ | np.str_) else v for v in listed]
    return replace(replace(feature, kind=DISCRETE).with_values(plain), declared=True)


def _block(names: list[str], column: int) -> Feature:
    """A block is named as ``OneHotEncoder`` would have named its source, where that shows."""
    stem = names[0][: max(names[0].rfind("_"), 0)]
    while stem and not all(name.startswith(f"{stem}_") for name in names):
        stem = stem[: max(stem.rfind("_"), 0)]
    codes = {code: code for code in range(len(names))}
    return Feature(stem or f"{names[0]}..{names[-1]}", ONE_HOT, column, -1, codes, len(names))


def declare_features(
    table: Table, names: list[str], categories: Any, numeric_features: Any, one_hot: Any
) -> list[Feature]:
    """The features as far as the parameters and the one-hot blocks settle them."""
    numeric = _numeric_mask(numeric_features, names)
    widths = _widths(one_hot, categories, table, numeric)
    if is_auto(categories):
        categories = [None] * len(widths)
    elif not _listed(categories) or len(categories) != len(widths):
        raise ValueError(
            f"categories must be 'auto' or hold one list for each of the {len(widths)} features."
        )
    undeclared = EMPTY if is_auto(numeric_features) else DISCRETE
    features, column = [], 0
    for width, values in zip(widths, categories, strict=True):
        if width > 1 and numeric[column : column + width].any():
            raise ValueError(f"numeric_features and one_hot both claim column {names[column]!r}.")
        if width > 1:
            feature = _block(names[column : column + width], column)
        else:
            feature = Feature(names[column], NUMERIC if numeric[column] else undeclared, column)
        features.append(
            feature if values is None or numeric[column] else _declared(feature, values)
        )
        column += width
    return features

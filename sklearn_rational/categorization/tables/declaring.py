"""The features as far as the parameters and the layout of the first rows settle them."""

from collections.abc import Iterable
from dataclasses import replace
from typing import Any

import numpy as np

from sklearn_rational._parameters import is_auto
from sklearn_rational._typing import BoolArray, FloatArray
from sklearn_rational.categorization.tables.block_search import HEAD, find_blocks, find_switches
from sklearn_rational.categorization.tables.cells import is_missing
from sklearn_rational.categorization.tables.features import (
    DISCRETE,
    EMPTY,
    NUMERIC,
    ONE_HOT,
    SPARSE,
    Feature,
)
from sklearn_rational.categorization.tables.table import Table

LEAST_SPARSE_COLUMNS = 256  # fewer cost little as ordinary features
MOST_NONZERO_SHARE = 0.1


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


def _given_widths(one_hot: Any, n_columns: int) -> list[int]:
    if one_hot is False or is_auto(one_hot):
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
    return replace(replace(feature, kind=DISCRETE).with_values(plain), declared=True, pinned=True)


def block_name(names: list[str]) -> str:
    """A block is named as ``OneHotEncoder`` would have named its source, where that shows."""
    stem = names[0][: max(names[0].rfind("_"), 0)]
    while stem and not all(name.startswith(f"{stem}_") for name in names):
        stem = stem[: max(stem.rfind("_"), 0)]
    return stem or f"{names[0]}..{names[-1]}"


def _block(
    names: list[str], column: int, width: int, switches: FloatArray | None, reference: bool
) -> Feature:
    span = slice(column, column + width)
    scaled = switches is not None and (switches[:, span].T != (0, 1)).any()
    return Feature(
        block_name(names[span]),
        ONE_HOT,
        column,
        codes={code: code for code in range(width + reference)},
        n_values=width + reference,
        reference=reference,
        switches=switches[:, span].copy() if switches is not None and scaled else None,
    )


def _mostly_zero(table: Table, candidates: BoolArray) -> BoolArray:
    """Those of ``candidates`` with few cells that are not 0 and no gap, if there are very many."""
    if candidates.sum() >= LEAST_SPARSE_COLUMNS:
        head = table.matrix if table.is_sparse else table.matrix[: 10 * HEAD]
        n_nonzero, sums = (np.ravel(cells.sum(axis=0)) for cells in (head != 0, head))
        candidates = candidates & (n_nonzero <= MOST_NONZERO_SHARE * head.shape[0]) & (sums == sums)
    return candidates & (candidates.sum() >= LEAST_SPARSE_COLUMNS)


def declare_features(
    table: Table,
    names: list[str],
    categories: Any,
    numeric_features: Any,
    one_hot: Any,
    *,
    auto: bool = False,
    keep_sparse: bool = False,
) -> list[Feature]:
    """One feature for each column or block. ``auto`` also finds blocks that are scaled or gappy."""
    numeric, widths = _numeric_mask(numeric_features, names), _given_widths(one_hot, len(names))
    switches = find_switches(table) if auto and one_hot is not False else None
    reference = False
    if is_auto(one_hot) and not (_listed(categories) and len(categories) == len(names)):
        widths, reference = find_blocks(
            table, ~numeric, switches, auto=auto and is_auto(categories)
        )
    plain = np.repeat(widths, widths) == 1
    is_sparse = _mostly_zero(table, plain & ~numeric & (keep_sparse and is_auto(categories)))
    if is_auto(categories):
        categories = [None] * len(widths)
    elif not _listed(categories) or len(categories) != len(widths):
        raise ValueError(
            f"categories must be 'auto' or hold one list for each of the {len(widths)} features."
        )
    pinned = not is_auto(numeric_features)
    features, column = [], 0
    for width, values in zip(widths, categories, strict=True):
        if width > 1 and numeric[column : column + width].any():
            raise ValueError(f"numeric_features and one_hot both claim column {names[column]!r}.")
        if width > 1:
            feature = _block(names, column, width, switches, reference)
        elif numeric[column] or is_sparse[column]:
            feature = Feature(names[column], NUMERIC if numeric[column] else SPARSE, column)
        else:
            feature = Feature(names[column], DISCRETE if pinned else EMPTY, column, pinned=pinned)
        features.append(
            feature if values is None or numeric[column] else _declared(feature, values)
        )
        column += width
    return features

"""Let an encoder learn the values of a call, and bring earlier rows up to date with it."""

from dataclasses import replace
from typing import Any

import numpy as np

from sklearn_rational._typing import BoolArray, FloatArray
from sklearn_rational.categorization.rows import MISSING, Rows
from sklearn_rational.categorization.tables.cells import is_number
from sklearn_rational.categorization.tables.encoder import LABEL, SMALL, Encoder, text_lookup
from sklearn_rational.categorization.tables.features import (
    DISCRETE,
    EMPTY,
    IDENTIFIER,
    MOST_WHOLE_LEVELS,
    NUMERIC,
    ONE_HOT,
    SPARSE,
    Feature,
)
from sklearn_rational.categorization.tables.growth import (
    MOST_MARKS,
    grow,
    grow_published,
    warn_of_misreading,
)
from sklearn_rational.categorization.tables.identifiers import Repeats, judge_repeats
from sklearn_rational.categorization.tables.outliers import find_sentinels
from sklearn_rational.categorization.tables.scales import NO_SCALES
from sklearn_rational.categorization.tables.table import Table, Text

FIRST_CELLS = 64  # of a column, which mostly show at once that it is numeric


def first_encoder(names: list[str], features: list[Feature], *, auto: bool = False) -> Encoder:
    """The encoder of declared features, which has seen no row."""
    label = Feature("y", DISCRETE, column=-1, slot=LABEL)
    return _with_features(Encoder(names, [], label, NO_SCALES, [], auto), features)


def learn(
    encoder: Encoder, table: Table, n_before: int, weights: FloatArray | None = None
) -> tuple[Encoder, Rows]:
    """The encoder that knows this table too, after ``n_before`` other rows, and its rows."""
    codes, seen = encoder.small_codes(table)
    before, encoder = encoder, _grown(encoder, table, seen, n_before)
    if encoder.features is not before.features:
        codes, seen = encoder.small_codes(table)
    raw, _ = encoder.completed(table, codes, seen)
    if not encoder.numeric:
        return encoder, raw
    weights = np.ones(table.shape[0]) if weights is None else weights
    if not encoder.auto:
        encoder = encoder.changed(scales=encoder.scales.fixed_by(raw.numbers))
    elif not n_before:
        before, encoder = encoder, with_sentinels(encoder, raw, weights)
        raw = recoded(raw, before, encoder)
    rows = encoder.scaled(raw)
    return encoder.changed(scales=encoder.scales.after(raw.numbers, rows.numbers, weights)), rows


def _grown(encoder: Encoder, table: Table, seen: BoolArray, n_before: int) -> Encoder:
    features, repeats, n_rows = {}, dict(encoder.repeats), n_before + table.shape[0]
    settled = (ONE_HOT, SPARSE) if encoder.auto else (ONE_HOT, SPARSE, NUMERIC, IDENTIFIER)
    for i in encoder.unsettled(table, seen):
        before = feature = encoder.features[i]
        if before.kind in settled:
            continue
        text = table.texts.get(before.column)
        values = text.values if text and before.codes else _values(encoder, before, table, seen)
        if before.kind != IDENTIFIER and not all(map(before.codes.__contains__, values)):
            feature = (grow if encoder.auto else grow_published)(before, values, text, n_rows)
        if encoder.auto and text is not None and values and not before.declared:
            n_cells, hashes = repeats.get(i) or (n_before if before.codes else 0, None)
            repeats[i] = n_cells + text.n_present, hashes
            if feature is not before or feature.kind == IDENTIFIER:
                feature, now = judge_repeats(before, feature, text.values, Repeats(*repeats[i]))
                repeats[i] = tuple(now)
        if feature is not before:
            features[i] = feature
            if encoder.auto and text is not None:
                warn_of_misreading(before, feature)
    for column, clock in table.clocks.items():
        if column in encoder.index and not _has_held_numbers(encoder, i := encoder.index[column]):
            features[i] = replace(features.get(i, encoder.features[i]), clock=clock)
    encoder = encoder.changed(repeats=repeats) if table.texts and encoder.auto else encoder
    if not features:
        return encoder
    grown = [features.get(i, feature) for i, feature in enumerate(encoder.features)]
    if not n_before:  # slots follow the input's order, however each type was settled
        grown = [replace(f, slot=-1, number_slot=-1) if f.is_modelled else f for f in grown]
        encoder = replace(encoder, features=[], scales=NO_SCALES)
    return _with_features(encoder, grown)


def _has_held_numbers(encoder: Encoder, i: int) -> bool:
    feature = encoder.features[i]
    if feature.kind == NUMERIC:
        return bool(encoder.scales.count[feature.number_slot])
    return any(map(is_number, feature.codes))


def _values(encoder: Encoder, feature: Feature, table: Table, seen: BoolArray) -> list[Any]:
    """A column's distinct values, or enough of them to show that it is numeric."""
    if feature.column in table.texts:
        values = table.texts[feature.column].values
    elif not (small := seen[encoder.plain.columns.searchsorted(feature.column)])[SMALL]:
        values = np.flatnonzero(small).tolist()
    else:
        cells = table.cells(feature.column)
        values = [value for value in set(cells[:FIRST_CELLS].tolist()) if value == value]
        if feature.kind == EMPTY and len(values) > MOST_WHOLE_LEVELS:
            return values[: MOST_WHOLE_LEVELS + 1]
        numbers = np.unique(cells[cells == cells])
        if np.isinf(numbers).any():
            raise ValueError(f"Column {feature.name!r} contains infinity.")
        values = numbers[: MOST_WHOLE_LEVELS + 1 if feature.kind == EMPTY else None].tolist()
    # Beside one-hot blocks, a constant column is what an encoder makes of a constant feature.
    constant_block = encoder.blocks is not None and table.shape[0] > 1
    first = feature.kind in (EMPTY, DISCRETE) and not feature.codes
    if first and len(values) == 1 and values[0] in (0, 1) and not constant_block:
        return [0, 1]
    return values


def _with_features(encoder: Encoder, features: list[Feature]) -> Encoder:
    """Give the next free column of the codes and of the numbers to each feature that needs one."""
    retired = encoder.retired + [
        Feature(old.name, IDENTIFIER, old.column, old.slot, n_values=old.n_values)
        for old, now in zip(encoder.features, features, strict=False)
        if old.slot != now.slot
    ]
    n_slots = 1 + sum(f.slot >= 0 for f in features + retired)
    n_numbers, placed, earlier_levels = sum(f.number_slot >= 0 for f in features), [], {}
    for i, f in enumerate(features):
        slot, number_slot = f.slot, f.number_slot
        if slot < 0 and (f.codes or f.kind == DISCRETE):
            slot, n_slots = n_slots, n_slots + 1
        if number_slot < 0 and (f.kind == NUMERIC or (encoder.auto and f.is_ordered)):
            number_slot, n_numbers = n_numbers, n_numbers + 1
            if encoder.features and (old := encoder.features[i]).kind == DISCRETE:
                earlier_levels[number_slot] = old.levels
        moved = (slot, number_slot) != (f.slot, f.number_slot)
        placed.append(replace(f, slot=slot, number_slot=number_slot) if moved else f)
    scales = encoder.scales.widened(n_numbers)
    for number_slot, levels in earlier_levels.items():
        cells = np.full((len(levels) + 1, n_numbers), np.nan)
        cells[1:, number_slot] = levels
        scales = scales.after(cells, cells, np.ones(len(cells)))
    return replace(encoder, features=placed, retired=retired, scales=scales)


def with_sentinels(encoder: Encoder, rows: Rows, weights: FloatArray) -> Encoder:
    """The encoder that takes for marks those numbers of ``rows`` that stand apart and recur."""
    low, high, marked = encoder.scales.low.copy(), encoder.scales.high.copy(), {}
    slots = [f.number_slot for f in encoder.numeric if f.kind == NUMERIC]
    for slot, found in find_sentinels(rows.numbers, weights, slots).items():
        feature = encoder.numeric[slot]
        if len(feature.codes) + len(found) <= MOST_MARKS:
            marked[feature.column] = feature.with_values(found)
            others = rows.numbers[~np.isin(rows.numbers[:, slot], found), slot]
            low[slot] = np.nanmin(others) if low[slot] in found else low[slot]
            high[slot] = np.nanmax(others) if high[slot] in found else high[slot]
    if not marked:
        return encoder
    encoder = encoder.changed(scales=replace(encoder.scales, low=low, high=high))
    return _with_features(encoder, [marked.get(f.column, f) for f in encoder.features])


def recoded(rows: Rows, before: Encoder, encoder: Encoder) -> Rows:
    """Rows of an earlier encoder, as ``encoder`` would have encoded them."""
    if before.features is encoder.features:
        return rows
    codes, numbers = (
        np.empty((0, len(encoder.discrete)), np.int32),
        np.empty((0, len(encoder.numeric))),
    )
    new = rows.followed_by(Rows(codes, numbers))
    for old, now in zip(before.features, encoder.features, strict=True):
        if old is not now and old.kind == DISCRETE and old.codes:
            text = Text(list(old.codes), rows.codes[:, old.slot])
            if now.kind != DISCRETE:
                new.codes[:, old.slot] = MISSING
            if now.kind == NUMERIC and now.slot >= 0:
                new.codes[:, now.slot] = text_lookup(now, text)[text.positions]
            if now.number_slot >= 0:
                new.numbers[:, now.number_slot] = now.numbers(text)
    return encoder.with_marks(new)

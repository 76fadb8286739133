"""Turn what the table estimators share, as it was stored in format 1, into today's state."""

from typing import Any

import numpy as np

from sklearn_rational._parameters import is_auto
from sklearn_rational.categorization.families.layout import SIZE
from sklearn_rational.categorization.learning.stream import Stream
from sklearn_rational.categorization.tables.cells import clock_of, parsed
from sklearn_rational.categorization.tables.encoder import Encoder
from sklearn_rational.categorization.tables.features import (
    IDENTIFIER,
    MOST_WHOLE_LEVELS,
    NUMERIC,
    Feature,
)
from sklearn_rational.categorization.tables.scales import Scales


def posterior_from_format_1(posterior: dict[str, Any]) -> dict[str, Any]:
    """Rows had no weights and did not fade, so the sizes of the clusters count them."""
    return posterior | {"n_rows": int(posterior["partitions"]["stats"][0, SIZE].sum())}


def _feature(old: dict[str, Any], auto: bool, numeric_features: Any = "auto") -> Feature:
    """A feature had one slot, among the codes or among the numbers, and its times were objects."""
    slot, number_slot = (-1, old["slot"]) if old["kind"] == NUMERIC else (old["slot"], -1)
    codes, declared = old["codes"], old["declared"]
    clock = clock_of(next(iter(codes), None)) if auto else ""
    if clock and len(set(map(parsed, codes))) == len(codes):
        codes = {parsed(value): code for value, code in codes.items()}
    # Many values were names, which the stored model has learned one by one.
    pinned = declared or len(codes) > MOST_WHOLE_LEVELS or not is_auto(numeric_features)
    kept = {name: old[name] for name in ("name", "kind", "column", "n_values", "declared")}
    return Feature(
        **kept, slot=slot, number_slot=number_slot, codes=codes, pinned=pinned, clock=clock
    )


def _scales(old: dict[str, Any], whole: Any, auto: bool) -> Scales:
    unit, centre, count = (np.array(old[name]) for name in ("unit", "centre", "count"))
    total, low, high = (np.array(old[name]) for name in ("total", "low", "high"))
    grain = np.zeros_like(unit) if whole is None else np.array(whole, float)
    if not auto:
        return Scales(unit, centre, count, total, low, high, grain)
    low, high = (
        np.where(grain > 0, np.rint(x), x) for x in (np.array([low, high]) + centre) * unit
    )
    total = (total + count * centre) * unit
    return Scales(np.ones_like(unit), np.zeros_like(unit), count, total, low, high, grain)


def encoder_from_format_1(state: dict[str, Any]) -> Encoder:
    """Slots and codes keep their numbers. Under "auto", numbers are no longer scaled."""
    old, auto = state["_encoder"], state["_encoder"]["revises"]
    features = [_feature(f, auto, state["_reading"][1]) for f in old["features"]]
    retired = [
        Feature(f["name"], IDENTIFIER, f["column"], f["slot"], n_values=f["n_values"])
        for f in old["retired"]
    ]
    scales = _scales(old["scales"], state.get("_whole"), auto)
    return Encoder(old["names"], features, _feature(old["label"], False), scales, retired, auto)


def shared_state_from_format_1(state: dict[str, Any]) -> dict[str, Any]:
    state = {"half_life": None, "missing_values": None} | state
    if "_encoder" in state:
        state["_encoder"], n_rows = encoder_from_format_1(state), state["n_samples_seen_"]
        state["_reading"], state["_markers"] = [*state["_reading"], None], frozenset()
        state.pop("_whole", None)
        if state["_encoder"].auto:
            state["_stream"] = Stream(n_rows, float(n_rows), n_rows)
    if "_posterior" in state:
        state["_posterior"] = posterior_from_format_1(state["_posterior"])
    return state

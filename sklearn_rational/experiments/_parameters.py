"""The parameters of the models: what each may be, and the checks of what a user gives."""

import math
from collections.abc import Callable, Mapping
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np

from sklearn_rational._parameters import is_auto
from sklearn_rational.categorization.settings import (
    LARGEST,
    NUMERIC_PRIOR_KEYS,
    SHORTEST_HALF_LIFE,
    SMALLEST,
    WIDEST,
)
from sklearn_rational.categorization.tables.cells import is_number
from sklearn_rational.experiments._models import KEYWORDS


class Scale(NamedTuple):
    """The scale on which a search spreads its points evenly."""

    there: Callable[[float], float]
    back: Callable[[float], float]


LINEAR, LOG, ROOT = (
    Scale(float, float),
    Scale(math.log, math.exp),
    Scale(math.sqrt, lambda x: x * x),
)
UP_TO_INFINITY = Scale(lambda x: -(x**-0.25), lambda x: x**-4 if x else math.inf)
LOG_ODDS = Scale(lambda p: math.log(p / (1 - p)), lambda x: 1 / (1 + math.exp(-x)))


class Parameter(NamedTuple):
    """What a parameter may be."""

    allowed: tuple[float, float]
    bounds: tuple[float, float]  # of a search; for one with units, in ranges of its feature
    scale: Scale = LOG
    one_for_each: str = ""  # what it may list a value for


PARAMETERS = {
    "coupling": Parameter((SMALLEST, math.nextafter(1, 0)), (0.001, 0.999), LOG_ODDS),
    "beta": Parameter((SMALLEST, LARGEST), (0.001, 20), one_for_each="features"),
    "beta_label": Parameter((SMALLEST, LARGEST), (0.001, 20)),
    "mu_0": Parameter((-LARGEST, LARGEST), (-1, 1), LINEAR, "continuous features"),
    "sigma_0": Parameter((1 / WIDEST, WIDEST), (0.01, 10), LOG, "continuous features"),
    "lambda_0": Parameter((1 / WIDEST, WIDEST), (0.001, 100), LOG, "continuous features"),
    "a_0": Parameter((1 / WIDEST, WIDEST), (0.1, 100), LOG, "continuous features"),
    "sensitivity": Parameter((0, WIDEST), (0.01, 100)),
    "attention": Parameter((0, WIDEST), (0, 1), LINEAR, "features"),
    "background": Parameter((0, WIDEST), (1e-6, 1000)),
    "exponent": Parameter((0, WIDEST), (0.1, 20)),
    "lapse": Parameter((0, 1), (0, 1), ROOT),
    "half_life": Parameter(
        (SHORTEST_HALF_LIFE, math.inf), (SHORTEST_HALF_LIFE, math.inf), UP_TO_INFINITY
    ),
}
OPTIONAL = (*NUMERIC_PRIOR_KEYS, "attention", "half_life")  # None is a value of these
# Those of `simulate`. A keyword that a model does not have must be left at this, or at "auto".
DEFAULTS = {
    "coupling": 0.5,
    "beta": 1.0,
    "beta_label": 1.0,
    "numeric_prior": None,
    "inference": "local_map",
    "n_particles": 1,
    "sensitivity": 1.0,
    "attention": None,
    "background": 0.0,
    "distance": "cityblock",
    "exponent": 1.0,
    "lapse": 0.0,
    "half_life": None,
}


def model_keywords(arguments: Mapping[str, Any]) -> dict[str, Any]:
    """Those of a function's arguments that describe the model."""
    return {name: arguments[name] for name in ("model", *DEFAULTS)}


def check_running(n_learners: Any, n_jobs: Any, verbose: Any) -> None:
    for name, count, least in (("n_learners", n_learners, 1), ("verbose", verbose, 0)):
        if not isinstance(count, Integral) or count < least:
            raise ValueError(f"{name} must be an integer of {least} or more; got {count!r}.")
    if n_jobs is not None and (not isinstance(n_jobs, Integral) or n_jobs == 0):
        raise ValueError(f"n_jobs must be None or an integer other than 0; got {n_jobs!r}.")


def own_keywords(keywords: Mapping[str, Any]) -> dict[str, Any]:
    """The keywords of the chosen model. Setting one of another model's is an error."""
    model = keywords["model"]
    for name in DEFAULTS.keys() - set(KEYWORDS[model]):
        if not is_auto(keywords[name]) and not np.array_equal(keywords[name], DEFAULTS[name]):  # type: ignore[arg-type]
            raise ValueError(
                f"{name} is not a parameter of {model=}, which has {', '.join(KEYWORDS[model])}."
            )
    return {name: keywords[name] for name in KEYWORDS[model]}


def check_numeric_prior(given: Any) -> dict[str, Any]:
    if given is None or is_auto(given):
        return dict.fromkeys(NUMERIC_PRIOR_KEYS, given)
    if not isinstance(given, dict) or not given.keys() <= set(NUMERIC_PRIOR_KEYS):
        raise ValueError(
            f"numeric_prior must be a dict with keys from {NUMERIC_PRIOR_KEYS}; got {given!r}."
        )
    return dict.fromkeys(NUMERIC_PRIOR_KEYS) | given


def check_number(name: str, value: Any, source: str) -> float:
    low, high = PARAMETERS[name].allowed
    value = value.item() if isinstance(value, np.ndarray) and not value.ndim else value
    if not is_number(value) or isinstance(value, bool) or not low <= value <= high:
        below = "below " * (name == "coupling")
        raise ValueError(
            f"{source} must be a number from {low:g} to {below}{high:g}; got {value!r}."
        )
    return float(value)


def check_bounds(bounds: Any) -> dict[str, tuple[float, float]]:
    """The user's bounds. Those of parameters that this model does not fit are not used."""
    names = [name for name in PARAMETERS if name != "attention"]
    if bounds is None:
        return {}
    if not isinstance(bounds, Mapping) or not bounds.keys() <= set(names):
        raise ValueError(f"bounds must be a dict with keys from {names}; got {bounds!r}.")
    checked = {}
    for name, pair in bounds.items():
        source = f"bounds[{name!r}]"
        if np.shape(pair) != (2,):
            raise ValueError(f"{source} must be a pair (low, high); got {pair!r}.")
        low, high = (check_number(name, end, f"Each of {source}") for end in pair)
        checked[name] = low, high
        if not low < high or (PARAMETERS[name].scale is LOG and low <= 0):
            above = " above 0" * (PARAMETERS[name].scale is LOG)
            raise ValueError(f"{source} must be two rising numbers{above}; got {pair!r}.")
    return checked

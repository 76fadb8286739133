"""Check a model's parameters, and map those that are "auto" onto the unit cube for a search."""

import math
from collections.abc import Callable, Mapping, Sequence
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np

from sklearn_rational._parameters import is_auto
from sklearn_rational._typing import FloatArray
from sklearn_rational.categorization.settings import (
    LARGEST,
    NUMERIC_PRIOR_KEYS,
    SHORTEST_HALF_LIFE,
    SMALLEST,
    WIDEST,
)
from sklearn_rational.categorization.tables.cells import is_number
from sklearn_rational.experiments._models import KEYWORDS, Model, Values
from sklearn_rational.experiments._session import Session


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
EDGE = 0.01  # an estimate within this share of its range from a bound is at the bound
LEAST_ATTENTION = 1e-12  # so that the weights never sum to zero


class Axis(NamedTuple):
    """One number to fit."""

    name: str
    index: int | None  # its place in the parameter's list of values
    label: str  # in a table of results
    low: float
    high: float

    def at(self, u: float) -> float:
        there, back = PARAMETERS[self.name].scale
        value = back(there(self.low) + u * (there(self.high) - there(self.low)))
        return min(max(value, self.low), self.high)

    def ends_at(self, value: float) -> bool:
        """Whether an estimate is held by a bound. A limit of the model itself is not one."""
        least, most = PARAMETERS[self.name].allowed
        low, high = value < self.at(EDGE), value > self.at(1 - EDGE)
        return self.name != "attention" and (
            (low and self.low > least) or (high and self.high < most)
        )


class Space:
    """A model with the given values of its parameters, and an axis for each number to fit."""

    def __init__(
        self, keywords: Mapping[str, Any], sessions: Sequence[Session], bounds: Any = None
    ) -> None:
        self.model, self._keywords = Model.of(dict(keywords)), _relevant(keywords)
        for session in sessions:
            self.model.check(session)
        self._sessions, self.axes = sessions, list[Axis]()
        flat = {name: value for name, value in self._keywords.items() if name in PARAMETERS}
        if self.model.clusters:
            flat |= _numeric_prior(keywords["numeric_prior"])
        self._bounds = _checked_bounds(bounds)
        self.given = {name: self._read(name, value) for name, value in flat.items()}

    @property
    def n_parameters(self) -> int:
        """Attention weights sum to 1, so they count for one fewer."""
        return len(self.axes) - any(axis.name == "attention" for axis in self.axes)

    def values(self, axes: Sequence[Axis], point: FloatArray) -> Values:
        """The parameters at a point of the unit cube over some of the axes."""
        values = {n: v.copy() if isinstance(v, np.ndarray) else v for n, v in self.given.items()}
        for axis, u in zip(axes, point.tolist(), strict=True):
            if axis.index is None:
                values[axis.name] = axis.at(u)
            else:
                values[axis.name][axis.index] = axis.at(u)
        if values.get("attention") is not None:
            values["attention"] /= values["attention"].sum()
        return values

    def estimates(self, values: Values) -> dict[str, float]:
        """The value on each axis, by its label."""
        return {
            axis.label: float(np.ravel(values[axis.name])[axis.index or 0]) for axis in self.axes
        }

    def at_bounds(self, values: Values) -> list[Axis]:
        estimates = self.estimates(values)
        return [axis for axis in self.axes if axis.ends_at(estimates[axis.label])]

    def keywords(self, values: Values) -> dict[str, Any]:
        """The parameters as keywords for ``simulate``."""
        plain = {name: np.asarray(value).tolist() for name, value in values.items()}
        keywords = {name: plain.get(name, given) for name, given in self._keywords.items()}
        if self.model.clusters:
            prior = {key: plain[key] for key in NUMERIC_PRIOR_KEYS if plain[key] is not None}
            keywords["numeric_prior"] = prior or None
        return keywords | {"model": self.model.name}

    def _read(self, name: str, value: Any) -> Any:
        """A checked value, with a placeholder for each number that gets an axis."""
        if value is None and name in OPTIONAL:
            return None
        if is_auto(value) and not self._has_effect(name):
            return DEFAULTS.get(name)
        listed = isinstance(value, list | tuple) or getattr(value, "ndim", 0) > 0
        if is_auto(value) and name in ("attention", "mu_0", "sigma_0"):
            value, listed = [value] * len(self._names(name)), True
        if not listed or not PARAMETERS[name].one_for_each:
            if name == "attention":
                raise ValueError(f"attention must list a weight for each feature; got {value!r}.")
            return self._read_one(name, value, None, name)
        names, value = self._names(name), list(value)
        if name in NUMERIC_PRIOR_KEYS and len(value) == 1:
            value *= len(names)
        if len(value) != len(names):
            each = PARAMETERS[name].one_for_each
            raise ValueError(f"{name} has {len(value)} values for {len(names)} {each}.")
        if name == "attention" and len({is_auto(item) for item in value}) > 1:
            raise ValueError("attention must be fitted for all of the features or for none.")
        array = np.array(
            [self._read_one(name, v, j, f"{name}[{names[j]}]") for j, v in enumerate(value)]
        )
        if name == "attention" and not array.any():
            raise ValueError("attention must give some feature a weight above 0.")
        return array

    def _read_one(self, name: str, value: Any, index: int | None, label: str) -> float:
        if not is_auto(value):
            return _number(name, value, name)
        if name != "beta" or index is None or index in self._sessions[0].features.discrete:
            low, high = self._bounds.get(name) or self._default_bounds(name, index)
            self.axes.append(Axis(name, index, label, float(low), float(high)))
        return 1.0

    def _has_effect(self, name: str) -> bool:
        """Whether there is anything to fit. A prototype's exponent only mimics its sensitivity."""
        features = [session.features for session in self._sessions]
        if name in NUMERIC_PRIOR_KEYS:
            return any(len(f.numeric) for f in features)
        if name == "beta":
            return any(len(f.discrete) for f in features)
        if name == "attention":
            return any(len(f.names) > 1 for f in features)
        return (name, self.model.name) != ("exponent", "prototype")

    def _names(self, name: str) -> list[str]:
        """The features that a parameter lists a value for."""
        lists = [
            [f.names[j] for j in f.numeric] if name in NUMERIC_PRIOR_KEYS else f.names
            for f in (session.features for session in self._sessions)
        ]
        if len(set(map(len, lists))) > 1:
            raise ValueError(
                f"One {name} for each feature needs designs with equally many features. Give "
                f"{'None' if name in OPTIONAL else 'one value'}, or fit the designs apart."
            )
        return lists[0]

    def _default_bounds(self, name: str, index: int | None) -> tuple[float, float]:
        """Bounds that cover the same models whatever the units of the features."""
        (low, high), session = PARAMETERS[name].bounds, self._sessions[0]
        spans = np.ones(len(session.features.names))
        spans[session.features.numeric] = session.span
        if name == "sensitivity":
            return low / spans.max(), high / spans.min()
        if name == "attention":
            most = (spans.min() / spans[index]) ** (1 + (self.model.distance == "euclidean"))
            return LEAST_ATTENTION * most, most
        if name in ("mu_0", "sigma_0"):
            start = session.centre[index] if name == "mu_0" else 0.0
            return start + low * session.span[index], start + high * session.span[index]
        return low, high


def model_keywords(arguments: Mapping[str, Any]) -> dict[str, Any]:
    """Those of a function's arguments that describe the model."""
    return {name: arguments[name] for name in ("model", *DEFAULTS)}


def check_running(n_learners: Any, n_jobs: Any, verbose: Any) -> None:
    for name, count, least in (("n_learners", n_learners, 1), ("verbose", verbose, 0)):
        if not isinstance(count, Integral) or count < least:
            raise ValueError(f"{name} must be an integer of {least} or more; got {count!r}.")
    if n_jobs is not None and (not isinstance(n_jobs, Integral) or n_jobs == 0):
        raise ValueError(f"n_jobs must be None or an integer other than 0; got {n_jobs!r}.")


def _relevant(keywords: Mapping[str, Any]) -> dict[str, Any]:
    """The keywords of the chosen model. Setting one of another model's is an error."""
    model = keywords["model"]
    for name in DEFAULTS.keys() - set(KEYWORDS[model]):
        if not is_auto(keywords[name]) and not np.array_equal(keywords[name], DEFAULTS[name]):  # type: ignore[arg-type]
            raise ValueError(
                f"{name} is not a parameter of {model=}, which has {', '.join(KEYWORDS[model])}."
            )
    return {name: keywords[name] for name in KEYWORDS[model]}


def _numeric_prior(given: Any) -> dict[str, Any]:
    if given is None or is_auto(given):
        return dict.fromkeys(NUMERIC_PRIOR_KEYS, given)
    if not isinstance(given, dict) or not given.keys() <= set(NUMERIC_PRIOR_KEYS):
        raise ValueError(
            f"numeric_prior must be a dict with keys from {NUMERIC_PRIOR_KEYS}; got {given!r}."
        )
    return dict.fromkeys(NUMERIC_PRIOR_KEYS) | given


def _number(name: str, value: Any, source: str) -> float:
    low, high = PARAMETERS[name].allowed
    value = value.item() if isinstance(value, np.ndarray) and not value.ndim else value
    if not is_number(value) or isinstance(value, bool) or not low <= value <= high:
        below = "below " * (name == "coupling")
        raise ValueError(
            f"{source} must be a number from {low:g} to {below}{high:g}; got {value!r}."
        )
    return float(value)


def _checked_bounds(bounds: Any) -> dict[str, tuple[float, float]]:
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
        low, high = checked[name] = tuple(_number(name, end, f"Each of {source}") for end in pair)  # type: ignore[assignment]
        if not low < high or (PARAMETERS[name].scale is LOG and low <= 0):
            above = " above 0" * (PARAMETERS[name].scale is LOG)
            raise ValueError(f"{source} must be two rising numbers{above}; got {pair!r}.")
    return checked

"""The space that a fit searches: an axis of the unit cube for each number that is "auto"."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from sklearn_rational._parameters import is_auto
from sklearn_rational._typing import FloatArray
from sklearn_rational.categorization.settings import (
    NUMERIC_PRIOR_KEYS,
)
from sklearn_rational.experiments._models import Model, Values
from sklearn_rational.experiments._parameters import (
    DEFAULTS,
    OPTIONAL,
    PARAMETERS,
    check_bounds,
    check_number,
    check_numeric_prior,
    own_keywords,
)
from sklearn_rational.experiments._session import Session

EDGE = 0.01  # an estimate within this share of its range from a bound is at the bound
LEAST_ATTENTION = 1e-12  # so that the weights never sum to zero


class Axis(NamedTuple):
    """One number to fit."""

    name: str
    place: int | None  # in the parameter's list of values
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
        self.model, self._keywords = Model.of(dict(keywords)), own_keywords(keywords)
        for session in sessions:
            self.model.check(session)
        self._sessions, self.axes = sessions, list[Axis]()
        flat = {name: value for name, value in self._keywords.items() if name in PARAMETERS}
        if self.model.clusters:
            flat |= check_numeric_prior(keywords["numeric_prior"])
        self._bounds = check_bounds(bounds)
        self.given = {name: self._read(name, value) for name, value in flat.items()}

    @property
    def n_parameters(self) -> int:
        """Attention weights sum to 1, so they count for one fewer."""
        return len(self.axes) - any(axis.name == "attention" for axis in self.axes)

    def values(self, axes: Sequence[Axis], point: FloatArray) -> Values:
        """The parameters at a point of the unit cube over some of the axes."""
        values = {n: v.copy() if isinstance(v, np.ndarray) else v for n, v in self.given.items()}
        for axis, u in zip(axes, point.tolist(), strict=True):
            if axis.place is None:
                values[axis.name] = axis.at(u)
            else:
                values[axis.name][axis.place] = axis.at(u)
        if values.get("attention") is not None:
            values["attention"] /= values["attention"].sum()
        return values

    def estimates(self, values: Values) -> dict[str, float]:
        """The value on each axis, by its label."""
        return {
            axis.label: float(np.ravel(values[axis.name])[axis.place or 0]) for axis in self.axes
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
            return check_number(name, value, name)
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
        if name in ("mu_0", "sigma_0") and index is not None:
            start = session.centre[index] if name == "mu_0" else 0.0
            return start + low * session.span[index], start + high * session.span[index]
        return low, high

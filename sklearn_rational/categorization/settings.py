"""Check the parameters that the three estimators share, and turn them into a prior."""

import math
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np

from sklearn_rational._parameters import is_auto
from sklearn_rational._storage import record
from sklearn_rational._typing import FloatArray
from sklearn_rational.categorization.families.layout import Prior, make_prior
from sklearn_rational.categorization.families.numeric import paper_normal
from sklearn_rational.categorization.inference.methods import METHODS, Method
from sklearn_rational.categorization.tables.cells import is_number
from sklearn_rational.categorization.tables.encoder import Encoder

SMALLEST, LARGEST = 1e-100, 1e100  # of any beta or prior weight; beyond them products overflow
POSITIVE = f"a positive number from {SMALLEST} to below {LARGEST}"
WIDEST = 1e40  # the same for the numeric prior, whose terms are squared and multiplied
SHORTEST_HALF_LIFE = 1
NUMERIC_PRIOR_KEYS = ("mu_0", "sigma_0", "lambda_0", "a_0")
DEFAULT_PARTICLES = {"local_map": 1, "particle_filter": 100, "gibbs": 4}
DEFAULT_SWEEPS = 20


@record("settings")
class Settings(NamedTuple):
    """Checked parameters. None stands for "auto"."""

    coupling: float | None
    beta: float | list[float] | None
    beta_label: float | None
    numeric_prior: dict[str, Any]
    inference: str
    n_particles: int | None
    n_sweeps: int | None
    half_life: float | None = None  # None never forgets
    n_clusters: int | None = None  # a count to insist on, which the published model cannot

    @property
    def all_given(self) -> bool:
        return None not in (self.coupling, self.beta, self.beta_label) and not self.n_clusters

    def method(self, seed: int) -> Method:
        """The method for the first rows, with the defaults filled in."""
        name = self.inference
        n_particles = 1 if name == "local_map" else self.n_particles or DEFAULT_PARTICLES[name]
        n_sweeps = DEFAULT_SWEEPS if self.n_sweeps is None else self.n_sweeps
        return Method(name, n_particles, n_sweeps if name == "gibbs" else 0, seed)


def _number(name: str, value: Any, high: float, expected: str) -> float | None:
    if is_auto(value):
        return None
    if not is_number(value) or isinstance(value, bool) or not SMALLEST <= value < high:
        raise ValueError(f"{name} must be 'auto' or {expected}; got {value!r}.")
    return float(value)


def _beta(value: Any) -> float | list[float] | None:
    expected = f"{POSITIVE}, or one for each feature"
    if not isinstance(value, list | tuple) and not getattr(value, "ndim", 0):
        return _number("beta", value, LARGEST, expected)
    betas = [_number("beta", item, LARGEST, expected) for item in value]
    if None in betas:
        raise ValueError(f"beta must be 'auto' or {expected}; got {value!r}.")
    return [beta for beta in betas if beta]


def _count(name: str, value: Any, least: int, free: str = "'auto'") -> int | None:
    if value is None or is_auto(value):
        return None
    if not isinstance(value, int | Integral) or isinstance(value, bool) or value < least:
        raise ValueError(f"{name} must be {free} or an integer of {least} or more; got {value!r}.")
    return int(value)


def check_half_life(value: Any) -> float | None:
    if value is None:
        return None
    if not is_number(value) or isinstance(value, bool) or not value >= SHORTEST_HALF_LIFE:
        raise ValueError(
            f"half_life must be None or a number of rows, {SHORTEST_HALF_LIFE} or more; "
            f"got {value!r}."
        )
    return float(value) if value < math.inf else None


def _numeric_prior(value: Any) -> dict[str, Any]:
    if value is None:
        return {}
    if not isinstance(value, dict) or not value.keys() <= set(NUMERIC_PRIOR_KEYS):
        raise ValueError(
            f"numeric_prior must be a dict with keys from {NUMERIC_PRIOR_KEYS}; got {value!r}."
        )
    for key, given in value.items():
        low = -math.inf if key == "mu_0" else 0
        if not all(is_number(x) and low < x < math.inf for x in np.ravel(given).tolist()):
            raise ValueError(
                f"numeric_prior[{key!r}] must be finite and above {low}; got {given!r}."
            )
    return {key: np.ravel(given).tolist() for key, given in value.items()}


def check_settings(estimator: Any) -> Settings:
    """Read an estimator's parameters. One without ``beta_label`` has no label to give it to."""
    inference = estimator.inference
    if not isinstance(inference, str) or inference not in ("auto", *METHODS):
        raise ValueError(f"inference must be one of {('auto', *METHODS)}; got {inference!r}.")
    if (jobs := estimator.n_jobs) is not None and (not isinstance(jobs, Integral) or jobs == 0):
        raise ValueError(f"n_jobs must be None or an integer other than 0; got {jobs!r}.")
    if not isinstance(estimator.verbose, int | Integral) or estimator.verbose < 0:
        raise ValueError(f"verbose must be an integer of 0 or more; got {estimator.verbose!r}.")
    return Settings(
        _number(
            "coupling",
            estimator.coupling,
            1,
            f"a number strictly between 0 and 1, at least {SMALLEST}",
        ),
        _beta(estimator.beta),
        _number("beta_label", getattr(estimator, "beta_label", 1.0), LARGEST, POSITIVE),
        _numeric_prior(estimator.numeric_prior),
        "gibbs" if inference == "auto" else inference,
        _count("n_particles", estimator.n_particles, 1),
        _count("n_sweeps", estimator.n_sweeps, 0),
        check_half_life(getattr(estimator, "half_life", None)),
        _count("n_clusters", getattr(estimator, "n_clusters", None), 1, "None"),
    )


def feature_betas(beta: float | list[float], encoder: Encoder) -> FloatArray:
    """The given beta of each feature."""
    if isinstance(beta, list) and len(beta) != len(encoder.features):
        raise ValueError(
            f"beta has {len(beta)} values, but X has {len(encoder.features)} features."
        )
    return np.full(len(encoder.features), beta)


def _check_range(key: str, values: FloatArray, units: FloatArray) -> None:
    """Refuse a numeric prior that floats cannot hold, given the size of each column."""
    if key in ("lambda_0", "a_0"):
        units = np.ones_like(units)
    for value, unit in zip(values.tolist(), units.tolist(), strict=True):
        high = WIDEST * unit
        low = -high if key == "mu_0" else unit / WIDEST
        if not low <= value <= high:
            raise ValueError(
                f"numeric_prior[{key!r}] must be from {low:.3g} to {high:.3g}; got {value!r}."
            )


def normal_prior(settings: Settings, encoder: Encoder) -> FloatArray:
    """The numeric columns' prior: what is given, or else the papers' from the rows so far."""
    scales = encoder.scales
    normal = paper_normal(scales.total / np.maximum(scales.count, 1), scales.low, scales.high)
    in_input_order = np.argsort(np.argsort([feature.column for feature in encoder.numeric]))
    for key, given in settings.numeric_prior.items():
        if len(given) not in (1, len(normal)):
            raise ValueError(
                f"numeric_prior[{key!r}] has {len(given)} values for {len(normal)} numeric columns."
            )
        values = np.full(len(normal), given)[in_input_order]
        _check_range(key, values, scales.unit)
        if key == "mu_0":
            values = scales.encode(values)
        elif key == "sigma_0":
            values = (values / scales.unit) ** 2
        normal[:, NUMERIC_PRIOR_KEYS.index(key)] = values
    return normal


def column_betas(settings: Settings, encoder: Encoder) -> FloatArray:
    """The given beta of each column of the codes, the label first; NaN where it is "auto"."""
    betas = np.full(len(encoder.discrete), settings.beta_label or np.nan)
    given = feature_betas(np.nan if settings.beta is None else settings.beta, encoder)
    for feature, beta in zip(encoder.features, given, strict=True):
        if feature.slot >= 0:
            betas[feature.slot] = beta
    return betas


def published_prior(settings: Settings, encoder: Encoder) -> Prior:
    """The papers' prior, from settings that are all given."""
    assert settings.coupling is not None
    betas = np.repeat(column_betas(settings, encoder), encoder.n_values)
    return make_prior(settings.coupling, encoder.n_values, betas, normal_prior(settings, encoder))

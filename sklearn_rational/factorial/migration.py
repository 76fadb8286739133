"""Models stored in earlier formats.

In format 1 the noise was Student-t around a fixed baseline. In format 2 no chain was gradual.
"""

from typing import Any

import numpy as np
from scipy import stats

from sklearn_rational._typing import FloatArray
from sklearn_rational.factorial.emissions.channels import GAUSSIAN, Channels
from sklearn_rational.factorial.emissions.model import Background, Groups, Model, Rotation
from sklearn_rational.factorial.emissions.sources import SourceModel

# A Student-t is a mixture of Gaussians. Each regime stands for one band of their variances.
BANDS = np.array([0, 0.3, 0.7, 0.92, 0.99, 0.999, 0.99999, 1])


def from_format_1(state: dict[str, Any]) -> dict[str, Any]:
    """The published attributes stay as they are; the private ones become today's."""
    state = {"n_chains": None, **state}
    if "_parameters" not in state:
        return state
    old, units, spike_rate = (state.pop(name) for name in ("_parameters", "_units", "_spike_rate"))
    whitening, n_columns = state.pop("_whitening", None), len(units["scale"])
    del state["_seed"], state["_n_features_out"]
    channels = Channels(
        units["centre"], units["scale"], units["original"], np.full(n_columns, GAUSSIAN),
        np.ones(n_columns, int), np.empty((0, n_columns)), np.zeros(n_columns),
        np.ones(n_columns, int),
    )  # fmt: skip
    model: Model | SourceModel
    if old["source_shape"] is None:
        model = _additive(old, whitening, spike_rate)
    else:
        weights, baseline, on_rate, stay_rate = (
            np.array(old[name]) for name in ("weights", "baseline", "on_rate", "stay_rate")
        )
        variance = np.array(old["noise"]["variance"])
        model = SourceModel(
            weights, baseline, variance, on_rate, stay_rate, old["source_shape"], spike_rate
        )
    return state | {"_channels": channels, "_model": model, "channel_kinds_": channels.kind_names}


def from_format_2(state: dict[str, Any]) -> dict[str, Any]:
    model = state.get("_model", {})
    if "groups" not in model:
        return state
    groups = model["groups"] | _sharp(len(model["groups"]["copies"]))
    return state | {"_model": model | {"groups": groups}}


def _additive(old: dict[str, Any], whitening: FloatArray | None, spike_rate: float) -> Model:
    noise, n = old["noise"], len(old["baseline"] if whitening is None else whitening)
    # With shared noise, the plain channels were stored after the whitened ones.
    weights, baseline = old["weights"][:, -n:], old["baseline"][-n:]
    variance, rotation = noise["variance"][:n], Rotation.identity(n)
    power = (weights**2 / noise["variance"][-n:]).T
    load_noise = noise["load_noise"][-n:] @ power / (power.sum(axis=0) + 1e-300)
    if whitening is not None:
        root = np.linalg.inv(whitening) * np.sqrt(variance)
        rotation, variance = _diagonalise(root @ root.T)
    dof = 2.0 ** (noise["squarings"] + 1) - 1
    bands = BANDS if spike_rate and n else BANDS[[0, -1]]
    factors = dof / stats.chi2.isf((bands[1:] + bands[:-1]) / 2, dof)
    shares = np.append(np.diff(bands) * (1 - spike_rate), spike_rate)
    n_chains, noise = len(weights), np.outer(factors, variance)
    weights, copies = rotation.apply(weights.T).T, np.ones(n_chains, int)
    rates, geometric = (old["on_rate"], old["stay_rate"]), np.zeros((n_chains, 2))
    # The noise grew with the load at once, which the size of a run makes up for at a switch.
    groups = Groups(
        weights, copies, *rates, geometric, load_noise / 2, load_noise, **_sharp(n_chains)
    )
    background = Background(np.zeros((2, n)), 0 * noise, noise, np.zeros(n), np.zeros(n))
    regime_rates, floor = np.tile(shares, (len(shares), 1)), np.full(n, -np.inf)
    return Model(groups, rotation.apply(baseline), background, rotation, regime_rates, 0.0, floor)


def _sharp(n_groups: int) -> dict[str, np.ndarray]:
    """The fields of groups that switch in one step."""
    return {"grades": np.ones(n_groups, int), "pace": np.ones((n_groups, 3))}


def _diagonalise(covariance: FloatArray) -> tuple[Rotation, FloatArray]:
    """The reflections that turn each eigenvector into a channel, and the eigenvalues."""
    unit = np.sqrt(covariance.diagonal())
    variance, vectors = np.linalg.eigh(covariance / np.outer(unit, unit))
    mirrors = np.triu(np.linalg.qr(vectors, mode="raw")[0], 1) + np.eye(len(unit))
    return Rotation(unit, mirrors / np.linalg.norm(mirrors, axis=1, keepdims=True)), variance

"""A fitted model in the user's columns and units."""

from typing import Any

import numpy as np

from sklearn_rational._typing import FloatArray
from sklearn_rational.factorial.emissions.channels import Channels
from sklearn_rational.factorial.emissions.model import Model
from sklearn_rational.factorial.emissions.sources import SourceModel
from sklearn_rational.factorial.prior import stationary_share

LONG_RUN = 2**20  # steps, after which the regimes' chain has forgotten its start


def fitted_attributes(model: Model | SourceModel, channels: Channels) -> dict[str, Any]:
    """The estimator's attributes that follow from the model alone."""
    if isinstance(model, SourceModel):
        weights, baseline, variance, on_rate, stay_rate, shape, _ = model
        load_noise, dof = np.zeros_like(variance), np.inf
    else:
        chains, shape = model.groups.untied(), None
        weights, baseline = (
            model.rotation.undo(chains.weights.T).T,
            model.rotation.undo(model.baseline),
        )
        on_rate, stay_rate, variance = chains.on_rate, chains.stay_rate, _calm_variance(model)
        power = stationary_share(on_rate, stay_rate)[:, None] * weights**2
        power[:, model.n_gaussian :] = 0
        load_noise = np.sqrt(chains.chain_noise @ power / (power.sum(axis=0) + 1e-300))
        dof = _degrees_of_freedom(model)
    return {
        "n_chains_": len(weights),
        "components_": channels.restore(weights),
        "baseline_": channels.centre + channels.restore(baseline),
        "noise_variance_": channels.restore(variance, power=2),
        "load_noise_": channels.restore(load_noise, power=0),
        "noise_dof_": dof,
        "on_rate_": on_rate.copy(),
        "stay_rate_": stay_rate.copy(),
        "source_shape_": shape,
        "channel_kinds_": channels.kind_names,
    }


def _calm_variance(model: Model) -> FloatArray:
    """Each channel's noise with all chains off; that of a count follows from its rate."""
    counts = (model.baseline * (1 + model.dispersion))[model.n_gaussian :]
    return np.append(model.calm_noise, counts)


def _degrees_of_freedom(model: Model) -> float:
    """Of the Student-t whose log variance spreads as much, which is about 2 / (dof - 1)."""
    share = np.linalg.matrix_power(model.regime_rates, LONG_RUN)[0, :-1]
    if len(share) == 1:
        return np.inf
    log_variance = np.log(model.background.noise + model.background.drift).mean(axis=1)
    spread = np.cov(log_variance, aweights=share, ddof=0)
    return float(1 + 2 / spread) if spread > 0 else np.inf

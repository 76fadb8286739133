"""Missing cells in channels that share noise, whose rotation needs every cell of a step.

A Gaussian integrated over some of its variables equals its value at their conditional mean, times
the volume of their conditional covariance. So a gap is filled by that mean, with the chains and
the background taken as Gaussian too, and the step's density is divided by that of the fill. This
is exact for a model with no chains and no background.
"""

import numpy as np

from sklearn_rational._typing import FloatArray
from sklearn_rational.factorial.emissions.model import Model
from sklearn_rational.factorial.prior import stationary_share

BATCH_CELLS = 2_000_000


def fill_gaps(values: FloatArray, model: Model) -> tuple[FloatArray, FloatArray]:
    """Fill (channels, steps) where the rotation needs it; also return the fills' log density."""
    rotation, n, log_density = model.rotation, model.n_gaussian, np.zeros(values.shape[1])
    is_mixed = np.count_nonzero(rotation.mirrors, axis=0) > 0
    is_gap = np.isnan(values[:n]) & is_mixed[:, None]
    is_gap[:, is_gap[is_mixed].all(axis=0)] = False  # nothing is there to fill them from
    if not is_gap.any():
        return values, log_density
    gappy, groups, background = np.flatnonzero(is_gap.any(axis=1)), model.groups, model.background
    share = stationary_share(groups.on_rate, groups.stay_rate)
    mean = rotation.undo((model.baseline + (groups.copies * share) @ groups.weights)[:n])
    noise = background.noise[0] + background.drift[0]
    precision = is_mixed / (noise + background.spread * background.moves)
    loads = groups.weights[:, :n] * np.sqrt(groups.copies * share * (1 - share))[:, None]

    # Rows of the precision matrix, by Woodbury's identity, in the rotated channels.
    columns = rotation.apply(1.0 * (np.arange(n)[:, None] == gappy))
    inner = np.linalg.solve(np.eye(len(loads)) + loads * precision @ loads.T, loads * precision)
    rows = columns.T * precision - (columns.T * precision @ loads.T) @ inner
    pulls = rows @ rotation.apply(np.nan_to_num(values[:n] - mean[:, None]))
    overall, given_state = rows @ columns, columns.T / noise @ columns

    filled, n_gaps = values.copy(), is_gap.sum(axis=0)
    for size in np.unique(n_gaps[n_gaps > 0]):
        alike = np.flatnonzero(n_gaps == size)
        for steps in np.array_split(alike, 1 + len(alike) * size**2 // BATCH_CELLS):
            cells = np.nonzero(is_gap[np.ix_(gappy, steps)].T)[1].reshape(-1, size)
            block, at = (cells[:, :, None], cells[:, None]), steps[:, None]
            shift = np.linalg.solve(overall[block], pulls[cells, at][..., None])[..., 0]
            filled[gappy[cells], at] = mean[gappy[cells]] - shift
            log_density[steps] = np.linalg.slogdet(given_state[block] / (2 * np.pi))[1] / 2
    return filled, log_density

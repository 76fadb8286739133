"""The odds that a fit's errors hide one more chain, too faint for any path to show.

The search refits to best paths, which lose a chain no larger than the noise. Summing over its paths
does not. Each half of the series is judged along the slowest direction of the other half, so that
choosing the direction adds no evidence of its own.
"""

from itertools import product

import numpy as np
from scipy.special import logsumexp

from sklearn_rational._compile import kernel
from sklearn_rational._typing import FloatArray
from sklearn_rational.factorial.search.spectra import window_sums

PRIOR_ODDS = 0.25  # of such a chain
SIZES = (-1.4, -1.0, -0.7, -0.5, 0.5, 0.7, 1.0, 1.4)  # in units of the noise, equally likely
RATES = ((0.005, 0.02), (0.02, 0.02), (0.01, 0.08), (0.04, 0.08))  # of switching on and off
WINDOW = 12  # steps, over which a slow direction stands out
FARTHEST = 4.0  # an error beyond this is a spike, and no sign of a faint chain


@kernel
def log_ratio(errors: FloatArray, size: float, on_rate: float, off_rate: float) -> float:
    """log p(errors | a centred chain in unit noise) - log p(errors | unit noise)."""
    on = share = on_rate / (on_rate + off_rate)
    low, result = -share * size, 0.0
    for error in errors:
        if_on = on * np.exp(size * (error - low - size / 2))
        total = if_on + 1 - on
        result += np.log(total) + low * (error - low / 2)
        on = on_rate + (1 - on_rate - off_rate) * if_on / total
    return result


def _slowest_direction(errors: FloatArray) -> FloatArray:
    return np.linalg.svd(window_sums(errors, WINDOW), full_matrices=False)[0][:, 0]


def log_odds_of_faint_chain(errors: FloatArray) -> float:
    """From standardised errors of shape (channels, steps)."""
    if errors.shape[1] < 2 * WINDOW:
        return float(np.log(PRIOR_ODDS))
    halves = np.array_split(np.nan_to_num(errors).clip(-FARTHEST, FARTHEST), 2, axis=1)
    first, second = map(_slowest_direction, halves)
    second *= 1 if first @ second >= 0 else -1
    along = np.concatenate([second @ halves[0], first @ halves[1]]).astype(float)
    if not along.std() > 0:
        return -np.inf
    along = (along - along.mean()) / along.std()
    # Under the chain, the errors' unit variance includes the chain's own.
    ratios = []
    for size, (on_rate, off_rate) in product(SIZES, RATES):
        variance = 1 + size**2 * on_rate * off_rate / (on_rate + off_rate) ** 2
        rescaled = (len(along) * np.log(variance) - (variance - 1) * len(along)) / 2
        ratios.append(log_ratio(along * np.sqrt(variance), size, on_rate, off_rate) + rescaled)
    return float(np.log(PRIOR_ODDS) + logsumexp(ratios, b=1 / len(ratios)))

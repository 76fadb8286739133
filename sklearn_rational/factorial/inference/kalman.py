"""The background of each channel given a path, under which the model is linear and Gaussian.

    r_t = b_t + N(0, noise_t)        b_t = memory · (b_(t-1), b_(t-2)) + N(0, drift_t)

The smoother is the disturbance smoother of Durbin and Koopman (2012, chapters 4.5 and 7.3.3), which
gives the derivative of the log likelihood in every variance at once.
"""

from typing import NamedTuple

import numpy as np

from sklearn_rational._compile import kernel
from sklearn_rational._typing import BoolArray, FloatArray


class Smoothed(NamedTuple):
    """All of shape (channels, steps). d log likelihood / d variance = (seen - expected) / 2."""

    innovation: FloatArray  # the error of the prediction from earlier steps; 0 at a gap
    variance: FloatArray  # of the innovation; 1 at a gap
    level: FloatArray  # E[b | all steps]
    noise_seen: FloatArray
    noise_expected: FloatArray
    drift_seen: FloatArray
    drift_expected: FloatArray

    @property
    def log_likelihood(self) -> FloatArray:
        """For each channel, less log(2π) / 2 for each reading."""
        return -(np.log(self.variance) + self.innovation**2 / self.variance).sum(axis=1) / 2


def smooth(
    residual: FloatArray,
    noise: FloatArray,
    drift: FloatArray,
    memory: FloatArray,
    spread: FloatArray,
    starts: BoolArray,
) -> Smoothed:
    """Smooth ``residual`` (channels, steps), which is NaN at gaps."""
    result = np.empty((len(Smoothed._fields), *residual.shape))
    for d, (a, b) in enumerate(memory.T):
        _smooth(residual[d], noise[d], drift[d], a, b, spread[d], starts, d, result)
    return Smoothed(*result)


@kernel
def _smooth(
    residual: FloatArray,
    noise: FloatArray,
    drift: FloatArray,
    a: float,
    b: float,
    spread: float,
    starts: BoolArray,
    d: int,
    out: FloatArray,
) -> None:
    innovation, variance, level = out[0, d], out[1, d], out[2, d]
    noise_seen, noise_expected, drift_seen, drift_expected = (
        out[3, d], out[4, d], out[5, d], out[6, d]
    )  # fmt: skip
    if a == 0 and b == 0:
        for t in range(len(residual)):
            is_seen = residual[t] == residual[t]
            innovation[t] = residual[t] if is_seen else 0.0
            variance[t] = noise[t] + drift[t] if is_seen else 1.0
            precision = 1 / variance[t] if is_seen else 0.0
            pull = innovation[t] * precision
            level[t] = drift[t] * pull
            noise_seen[t] = drift_seen[t] = pull * pull
            noise_expected[t] = drift_expected[t] = precision
        return
    mean = last = p11 = p12 = p22 = 0.0
    for t in range(len(residual)):  # the last two rows hold the predicted covariances for now
        if starts[t]:
            mean, last, p11, p12, p22 = 0.0, 0.0, spread, spread, spread
        mean, last = a * mean + b * last, mean
        ahead = max(a * a * p11 + 2 * a * b * p12 + b * b * p22, 0.0) + drift[t]
        p11, p12, p22 = ahead, a * p11 + b * p12, p11
        level[t], drift_seen[t], drift_expected[t] = mean, p11, p12
        is_seen = residual[t] == residual[t]
        innovation[t] = error = residual[t] - mean if is_seen else 0.0
        variance[t] = p11 + noise[t] if is_seen else 1.0
        noise_expected[t] = precision = 1 / variance[t] if is_seen else 0.0
        gain, gain_last = p11 * precision, p12 * precision
        mean, last = mean + gain * error, last + gain_last * error
        p11, p12, p22 = p11 - gain * p11, p12 - gain * p12, p22 - gain_last * p12
    r1 = r2 = n11 = n12 = n22 = 0.0
    for t in range(len(residual) - 1, -1, -1):
        precision, p11, p12 = noise_expected[t], drift_seen[t], drift_expected[t]
        k1, k2 = p11 * precision, p12 * precision
        pull = innovation[t] * precision - k1 * r1 - k2 * r2
        nk1, nk2 = n11 * k1 + n12 * k2, n12 * k1 + n22 * k2
        expected = precision + k1 * nk1 + k2 * nk2
        r1, n11, n12 = r1 + pull, max(n11 - 2 * nk1 + expected, 0.0), n12 - nk2
        level[t] += p11 * r1 + p12 * r2
        noise_seen[t], noise_expected[t] = pull * pull, expected
        drift_seen[t], drift_expected[t] = r1 * r1, n11
        r1, r2 = a * r1 + r2, b * r1
        n11, n12, n22 = a * a * n11 + 2 * a * n12 + n22, b * (a * n11 + n12), b * b * n11
        if starts[t]:
            r1 = r2 = n11 = n12 = n22 = 0.0


@kernel
def whiten(
    design: FloatArray,
    target: FloatArray,
    noise: FloatArray,
    drift: FloatArray,
    a: float,
    b: float,
    spread: float,
    starts: BoolArray,
    means: FloatArray,
    out: FloatArray,
) -> None:
    """The standardised innovations of each column of ``design`` (steps, n), then of ``target``.

    Least squares on them is generalised least squares under the background. ``means`` is scratch
    space of shape (2, n + 1).
    """
    n = design.shape[1]
    p11 = p12 = p22 = 0.0
    for t in range(len(target)):
        if starts[t]:
            p11 = p12 = p22 = spread
            for j in range(n + 1):
                means[0, j] = means[1, j] = 0.0
        ahead = max(a * a * p11 + 2 * a * b * p12 + b * b * p22, 0.0) + drift[t]
        p11, p12, p22 = ahead, a * p11 + b * p12, p11
        is_seen = target[t] == target[t]
        precision = 1 / (p11 + noise[t]) if is_seen else 0.0
        gain, gain_last, root = p11 * precision, p12 * precision, np.sqrt(precision)
        for j in range(n):
            out[t, j] = design[t, j]
        out[t, n] = target[t] if is_seen else 0.0
        for j in range(np.uintp(n + 1)):
            mean = a * means[0, j] + b * means[1, j]
            error = out[t, j] - mean
            means[0, j], means[1, j] = mean + gain * error, means[0, j] + gain_last * error
            out[t, j] = error * root
        p11, p12, p22 = p11 - gain * p11, p12 - gain * p12, p22 - gain_last * p12

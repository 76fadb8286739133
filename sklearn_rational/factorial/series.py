"""A series in standard units, and the priors that follow its scale."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.special import gammaln

from sklearn_rational._typing import BoolArray, FloatArray, IntArray
from sklearn_rational.factorial.prior import FixedHyperparameters

SPIKE_SCALE = 4.0  # in standard units


class Readings(NamedTuple):
    """One or more series, end to end, in standard units and with the Gaussian channels first."""

    values: FloatArray  # (channels, steps), NaN where missing
    starts: BoolArray  # (steps,), True where a series begins
    n_gaussian: int
    is_binary: BoolArray  # (channels,), the Bernoulli channels
    log_spike: FloatArray  # (steps,), log p(step | spike)

    @classmethod
    def of(
        cls, values: FloatArray, starts: BoolArray, n_gaussian: int, is_binary: BoolArray
    ) -> "Readings":
        """In a spike, the Gaussian channels are Cauchy and the counts have a broad power law."""
        counts = values[n_gaussian:]
        log_counts = np.where(
            is_binary[n_gaussian:, None],
            0 * counts - np.log(2),
            np.log(SPIKE_SCALE / ((counts + SPIKE_SCALE) * (counts + SPIKE_SCALE + 1))),
        )
        log_spike = log_cauchy(values[:n_gaussian]) + np.nansum(log_counts, axis=0)
        return cls(values, starts, n_gaussian, is_binary, log_spike)

    def take(self, steps: IntArray) -> "Readings":
        """These steps; a new series begins wherever some are skipped."""
        return self._replace(
            values=self.values[:, steps],
            starts=self.starts[steps] | (np.diff(steps, prepend=-2) != 1),
            log_spike=self.log_spike[steps],
        )


class Priors(NamedTuple):
    """All that is fixed before inference, in standard units."""

    given: FixedHyperparameters
    weight_variance: FloatArray  # (channels,), of each weight and of the baseline
    least_weight: float  # 0 or -inf
    least_baseline: FloatArray  # (channels,)
    robust: bool = True
    source_shape: float | None = None  # None: learned
    noise_shape: float = 1.0  # each noise variance is inverse gamma with this shape ...
    noise_scale: float = 1e-3  # ... and this scale
    grain: FloatArray | float = 0.0  # (channels,), the step to which readings are rounded, or 0

    @property
    def positive(self) -> bool:
        return self.least_weight == 0

    def least(self, n_chains: int) -> FloatArray:
        """The lower bounds of the weights, and of the baseline in the last row."""
        weights = np.full((n_chains, len(self.least_baseline)), self.least_weight)
        return np.vstack([weights, self.least_baseline])

    def draw_weights(self, n_chains: int, rng: np.random.Generator) -> FloatArray:
        shape = n_chains, len(self.weight_variance)
        weights = rng.normal(size=shape) * np.sqrt(self.weight_variance)
        return np.abs(weights) if self.positive else weights


Tick = Callable[[], None]  # called often during long work; may raise to end it


def unwatched() -> None:
    """The tick of work that nobody watches."""


def weight_variance(series: Readings) -> FloatArray:
    """Wide enough for any level that the series reaches a few times."""
    rank = max(0, len(series.starts) - 4)
    reach = [np.partition(np.fmax(np.abs(channel), 0), rank)[rank] for channel in series.values]
    return np.maximum(1, np.array(reach) / 3) ** 2


def log_cauchy(values: FloatArray) -> FloatArray:
    """The multivariate Cauchy log density of the cells seen at each step."""
    n_seen = len(values) - np.isnan(values).sum(axis=0)
    squares = np.zeros(values.shape[1])
    for channel in np.fmax(values**2, 0):  # fmax turns NaN into 0
        squares += channel
    counts = np.arange(len(values) + 1)
    log_peak = (
        gammaln((1 + counts) / 2) - (1 + counts) / 2 * np.log(np.pi) - counts * np.log(SPIKE_SCALE)
    )
    return log_peak[n_seen] - (1 + n_seen) / 2 * np.log1p(squares / SPIKE_SCALE**2)

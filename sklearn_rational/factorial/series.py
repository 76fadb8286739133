"""A series in standard units, and the priors that follow its scale."""

from collections.abc import Callable, Iterator
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from scipy.special import gammaln

from sklearn_rational._typing import BoolArray, FloatArray, IntArray
from sklearn_rational.factorial.prior import FixedHyperparameters

SPIKE_RATE = 1e-3
SPIKE_SCALE = 4.0  # in standard units
PIECE_CELLS = 30_000
LARGEST_VALUE = 1e9  # in standard units; keeps products over channels finite


class Series(NamedTuple):
    """One or more series, end to end."""

    values: FloatArray  # (channels, steps), NaN where missing
    starts: BoolArray  # (steps,), True where a series begins
    spike_rate: float  # the prior probability that a step is a spike
    log_spike: FloatArray  # (steps,), log p(the step's values | it is a spike)

    @property
    def spike_odds(self) -> FloatArray:
        """What the log likelihood of an ordinary step competes with."""
        if not self.spike_rate:
            return np.full(len(self.starts), -np.inf)
        return self.log_spike + np.log(self.spike_rate / (1 - self.spike_rate))

    @property
    def log_no_spikes(self) -> float:
        return len(self.starts) * float(np.log1p(-self.spike_rate))

    def take(self, steps: IntArray) -> "Series":
        """A fresh copy of these steps; a new series begins wherever some are skipped."""
        starts = self.starts[steps] | (np.diff(steps, prepend=-2) != 1)
        values = np.take(self.values, steps, axis=1)
        return Series(values, starts, self.spike_rate, self.log_spike[steps])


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
    # (channels,) or 0: the share of the full allowance for model error; see noise_search.
    tolerance: FloatArray | float = 0.0
    coloured: bool = False  # whether a chain must also pay under coloured noise; see colour
    grain: FloatArray | float = 0.0  # (channels,), the size of one count; 0 unless all are whole

    @property
    def positive(self) -> bool:
        return self.least_weight == 0

    @property
    def strict(self) -> bool:
        """Whether the noise is robust but has no allowance for model error."""
        return self.robust and not np.any(self.tolerance)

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


class Units(NamedTuple):
    """The map from the data's units to standard ones, less constant and copied channels."""

    centre: FloatArray  # (all channels,)
    scale: FloatArray  # (all channels,), 0 for a constant channel
    original: IntArray  # (all channels,), the first channel that each is a copy of, or itself

    @property
    def used(self) -> BoolArray:
        return (self.scale > 0) & (self.original == np.arange(len(self.scale)))

    def standardise(self, X: FloatArray, starts: BoolArray, spike_rate: float) -> Series:
        """Turn (steps, all channels) into a series."""
        used = self.used
        centre, scale = self.centre[used, None], self.scale[used, None]
        values, log_spike = np.empty((len(centre), len(X))), np.empty(len(X))
        for steps in pieces(*X.shape):
            with np.errstate(over="ignore"):
                piece = np.subtract(X[steps, used].T, centre, order="C")
                piece /= scale
            values[:, steps] = np.clip(piece, -LARGEST_VALUE, LARGEST_VALUE, out=piece)
            log_spike[steps] = log_cauchy(piece)
        return Series(values, starts, spike_rate, log_spike)

    def restore(self, standard: FloatArray, power: int = 1) -> FloatArray:
        """Rescale the last axis, with zeros for the constant channels."""
        result = np.zeros((*standard.shape[:-1], len(self.scale)))
        result[..., self.used] = standard
        return result[..., self.original] * self.scale**power


def pieces(n_steps: int, n_channels: int) -> Iterator[slice]:
    """Consecutive ranges of steps whose cells fit in the cache."""
    size = max(512, PIECE_CELLS // max(1, n_channels))  # some work loops over the channels
    return (slice(start, start + size) for start in range(0, n_steps, size))


def measure_units(X: FloatArray) -> Units:
    """Centre on the median, and scale by a spread that a few spikes cannot move."""
    centre, scale = np.zeros((2, X.shape[1]))
    for d, channel in enumerate(X.T):
        seen = channel[~np.isnan(channel)]
        if len(seen):
            ordered, n = np.sort(seen), len(seen)
            centre[d] = (ordered[(n - 1) // 2] + ordered[n // 2]) / 2
            # Leaving out the centre itself gives a mostly idle channel the size of its activity.
            deviations = np.sort(np.abs(seen[seen != centre[d]] - centre[d]))
            scale[d] = deviations[3 * (len(deviations) - 1) // 4] if len(deviations) else 0
    return Units(centre, scale, _originals(X, centre, scale))


def _originals(X: FloatArray, centre: FloatArray, scale: FloatArray) -> IntArray:
    """A channel that repeats another, in whatever units, would count the same noise twice."""
    original, probe = np.arange(len(scale)), np.random.default_rng(0).normal(size=len(X))

    def standard(d: int) -> FloatArray:
        with np.errstate(over="ignore"):  # fmin turns NaN into the upper bound
            return np.fmin(np.maximum((X[:, d] - centre[d]) / scale[d], -1e3), 1e3)

    places = sorted((standard(d) @ probe, d) for d in np.flatnonzero(scale > 0).tolist())
    for (first, a), (second, b) in pairwise(places):  # copies have nearly the same projection
        is_near = second - first < 1e-3 * np.sqrt(len(X)) + 1e-4 * abs(first)
        if is_near and np.allclose(standard(a), standard(b), atol=1e-4):
            copies = np.isin(original, original[[a, b]])
            original[copies] = original[copies].min()
    return original


def weight_variance(series: Series) -> FloatArray:
    """Wide enough for any level that the series reaches a few times."""
    rank = max(0, len(series.starts) - 4)
    reach = [np.partition(np.fmax(np.abs(channel), 0), rank)[rank] for channel in series.values]
    return np.maximum(1, np.array(reach) / 3) ** 2


def choose_priors(
    series: Series,
    units: Units,
    given: FixedHyperparameters,
    positive: bool,
    source_shape: float | None,
) -> Priors:
    scale = units.scale[units.used]
    zero = -units.centre[units.used] / scale
    levels = ((row - z) * s for row, z, s in zip(series.values, zero, scale, strict=True))
    is_whole = [not (np.abs(level - level.round()) > 1e-6).any() for level in levels]
    return Priors(
        given,
        weight_variance=weight_variance(series),
        least_weight=0.0 if positive else -np.inf,
        least_baseline=zero if positive else np.full_like(zero, -np.inf),
        robust=series.spike_rate > 0,
        source_shape=source_shape,
        grain=np.array(is_whole, bool) * (scale >= 0.5) / np.maximum(scale, 0.5),
    )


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

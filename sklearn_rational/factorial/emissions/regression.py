"""Bayesian linear regression of every channel on one design, with optional lower bounds."""

from typing import NamedTuple

import numpy as np
from scipy.optimize import lsq_linear
from scipy.special import log_ndtr, ndtri_exp

from sklearn_rational._compile import kernel
from sklearn_rational._typing import BoolArray, FloatArray, IntArray

CHUNK_CELLS = 2_000_000


class WeightPosterior(NamedTuple):
    """For each channel, a density ∝ exp(pull·w - w'·precision·w / 2) on w ≥ least."""

    precision: FloatArray  # (channels, terms, terms)
    pull: FloatArray  # (channels, terms)
    least: FloatArray  # (channels, terms)

    @classmethod
    def of(
        cls, gram: FloatArray, pull: FloatArray, prior_variance: FloatArray, least: FloatArray
    ) -> "WeightPosterior":
        """From each channel's normal equations and prior, and ``least`` as (terms, channels)."""
        ridge = (
            1 / prior_variance[:, None, None] + 1e-12 * gram
        )  # the second part outweighs rounding
        return cls(gram + np.eye(len(least)) * ridge, pull, least.T)

    @property
    def bounded(self) -> bool:
        return bool(np.isfinite(self.least).any())

    def mode(self) -> FloatArray:
        """The most probable coefficients, as (terms, channels)."""
        mode = np.linalg.solve(self.precision, self.pull[..., None])[..., 0]
        for d in np.flatnonzero((mode < self.least).any(axis=1)):
            root = np.linalg.cholesky(self.precision[d]).T
            bounded = lsq_linear(root, root @ mode[d], (self.least[d], np.inf), method="bvls")
            mode[d] = np.maximum(bounded.x, self.least[d])
        return mode.T.copy()

    def draw(self, current: FloatArray, rng: np.random.Generator) -> FloatArray:
        """A joint draw; under bounds, one Gibbs pass over the terms from ``current``."""
        if not self.bounded:
            jitter = np.linalg.cholesky(self.precision) @ rng.normal(size=(*self.pull.shape, 1))
            return self._replace(pull=self.pull + jitter[..., 0]).mode()
        drawn = current.copy()
        for m in range(len(drawn)):
            own = self.precision[:, m, m]
            mean = drawn[m] + (self.pull[:, m] - (self.precision[:, m] * drawn.T).sum(axis=1)) / own
            log_tail = log_ndtr((mean - self.least[:, m]) * np.sqrt(own))
            z = -ndtri_exp(log_tail - rng.exponential(size=len(own)))
            drawn[m] = np.maximum(mean + z / np.sqrt(own), self.least[:, m])
        return drawn


def regress(
    design: BoolArray | FloatArray,
    targets: FloatArray,
    precision: FloatArray,
    step_weight: FloatArray,
    prior_variance: FloatArray,
    least: FloatArray,
) -> WeightPosterior:
    """The posterior of w in targets ~ Normal(w'·design, 1 / (precision * step_weight)).

    ``design`` is (terms, steps), ``targets`` and ``precision`` are (channels, steps), and
    ``least`` is (terms, channels). Cells of zero precision are ignored.
    """
    n_terms, (n_channels, n_steps) = len(design), targets.shape
    gram, pull = np.zeros((n_terms, n_terms, n_channels)), np.zeros((n_terms, n_channels))
    size = max(1, CHUNK_CELLS // max(1, n_channels))
    for start in range(0, n_steps, size):
        _accumulate(
            design, targets, precision, step_weight, start, min(start + size, n_steps),
            np.empty(n_terms, np.intp), np.zeros(n_channels), np.zeros(n_channels), gram, pull,
        )  # fmt: skip
    lower = gram.transpose(2, 0, 1)
    full = lower + np.tril(lower, -1).swapaxes(1, 2)
    return WeightPosterior.of(full, pull.T, prior_variance, least)


@kernel
def _accumulate(
    design: np.ndarray,
    targets: FloatArray,
    precision: FloatArray,
    step_weight: FloatArray,
    start: int,
    stop: int,
    active: IntArray,
    weights: FloatArray,
    sums: FloatArray,
    gram: FloatArray,
    pull: FloatArray,
) -> None:
    """Add to the lower triangle of the normal equations, once for each run of equal columns."""
    for t in range(start, stop):
        for d in range(len(targets)):
            weight = precision[d, t] * step_weight[t]
            weights[d] += weight
            sums[d] += weight * targets[d, t] if weight > 0 else 0.0
        run_ends = t + 1 == stop
        if not run_ends:
            for m in range(len(design)):
                run_ends |= design[m, t] != design[m, t + 1]
        if not run_ends:
            continue
        n_active = 0
        for m in range(len(design)):
            active[n_active] = m
            n_active += design[m, t] != 0
        for i in range(n_active):
            m = active[i]
            own = 1.0 * design[m, t]
            for d in range(len(targets)):
                pull[m, d] += own * sums[d]
            for j in range(i + 1):
                other = active[j]
                both = own * design[other, t]
                for d in range(len(targets)):
                    gram[m, other, d] += both * weights[d]
        for d in range(len(targets)):
            weights[d] = sums[d] = 0.0

"""The one objective of the additive search: the log evidence of a model.

That is log p(readings | parameters), with the chains, regimes and background summed out by the
beam, plus the log Occam factor of the parameters, which ``refit`` works out along the best path.
"""

from typing import NamedTuple

import numpy as np
from scipy.ndimage import maximum_filter1d

from sklearn_rational._typing import BoolArray
from sklearn_rational.factorial.emissions.model import Model
from sklearn_rational.factorial.inference.decoding import QUICK, Path, best_path, trace_paths
from sklearn_rational.factorial.search.counts import refit_to_draws
from sklearn_rational.factorial.search.refit import Refit, refit
from sklearn_rational.factorial.series import Priors, Readings, Tick

DRAWN_STEPS = 10_000  # in all the paths to which count channels are refitted
CONTEXT = 8  # steps on either side of a run, on which a chain's worth is estimated
MOST_SAMPLED, N_BLOCKS = 1000, 20  # of those steps, taken in evenly spaced blocks of the series


class Scored(NamedTuple):
    score: float
    fit: Refit  # the parameters here are one refit ahead of those that were scored

    @property
    def prospect(self) -> float:
        """What the next score should at least be; one path bounds the sum over all of them."""
        return max(self.score, self.fit.log_joint) if self.score > -np.inf else self.score


class Problem(NamedTuple):
    """What one search works on, and with."""

    readings: Readings
    priors: Priors
    rng: np.random.Generator
    tick: Tick

    @property
    def n_draws(self) -> int:
        has_counts = self.readings.n_gaussian < len(self.readings.values)
        return has_counts * -(-DRAWN_STEPS // len(self.readings.starts))

    def evaluate(self, model: Model, rethink: bool) -> Scored:
        """Score a model, and refit it to its best path and, if it has counts, to drawn ones."""
        readings = self.readings
        luck = self.rng.random((self.n_draws, len(readings.starts)))
        (path, *draws), log_likelihood = trace_paths(readings, model, luck, QUICK, self.tick)
        fit = self.refit(model, path, rethink)
        if draws and fit.model.n_chains == model.n_chains > 0:
            fit = fit._replace(model=refit_to_draws(readings, fit.model, draws, self.priors))
        return Scored(log_likelihood + fit.log_occam, fit)

    def refit(self, model: Model, path: Path, rethink: bool = True) -> Refit:
        self.tick()
        return refit(self.readings, model, path, self.priors, rethink)

    def worth(self, smaller: Model, larger: Model, on: BoolArray) -> float:
        """A quick estimate of what one more chain adds to the score, from around its runs."""
        near, n_steps = np.flatnonzero(maximum_filter1d(on, 2 * CONTEXT + 1)), len(on)
        blocks, stride = near // (n_steps // N_BLOCKS + 1), -(-len(near) // MOST_SAMPLED)
        sample = near[(blocks - blocks[0]) % stride == 0]
        readings = self.readings.take(sample)
        low, high = (best_path(readings, model, QUICK, self.tick)[1] for model in (smaller, larger))
        staying_off = np.count_nonzero(on[1:] > on[:-1]) * (1 - len(near) / n_steps)
        occam = (len(readings.values) + 2) * np.log(n_steps) / 2
        return (high - low) * len(near) / len(sample) - staying_off - occam

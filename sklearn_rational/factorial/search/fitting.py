"""From a series to a fitted additive model: independent searches, on a pilot if it is long."""

from functools import partial
from typing import NamedTuple

import numpy as np
from scipy.special import softmax

from sklearn_rational._typing import BoolArray, FloatArray
from sklearn_rational.factorial.emissions.model import Model
from sklearn_rational.factorial.emissions.sources import SourceModel
from sklearn_rational.factorial.inference.decoding import Path
from sklearn_rational.factorial.prior import stationary_share
from sklearn_rational.factorial.search import spectra, starts
from sklearn_rational.factorial.search.faint import log_odds_of_faint_chain
from sklearn_rational.factorial.search.loop import Search
from sklearn_rational.factorial.search.objective import Problem
from sklearn_rational.factorial.search.refit import new_groups
from sklearn_rational.factorial.series import Priors, Readings, Tick
from sklearn_rational.factorial.tasks import Tasks

STRETCH = 500  # steps
LONGEST_WHOLE = 12_000  # steps; a longer series is searched on some stretches of it
FIRST_STRETCHES, ADDED_STRETCHES, MOST_PILOTS = 16, 8, 4


class Found(NamedTuple):
    model: Model | SourceModel
    score: float  # the log evidence
    finished: bool
    by_count: dict[int, float]  # the log odds of each number of chains against the model's
    decoded: tuple[Model, Path] | None = None  # with the groups in the search's own order


def fit_additive(
    readings: Readings, priors: Priors, n_chains: int | None, tasks: Tasks
) -> list[Found]:
    """What each search found. Unless their number was given, there is one."""
    if not len(readings.values):  # no channel varies
        model = starts.bare_model(readings, priors, np.empty(0), walks=False)
        return [Found(_padded(model, n_chains), 0.0, True, {n_chains or 0: 0.0})]
    task = partial(search, readings, priors, n_chains)
    return tasks.run("Searching", task, once=True)


def count_probabilities(found: list[Found]) -> FloatArray:
    """The posterior of the number of chains, from the best model seen with each number."""
    gaps = np.full(1 + max(max(one.by_count) for one in found), -np.inf)
    best = max(one.score for one in found)
    for one in found:
        for count, log_odds in one.by_count.items():
            gaps[count] = max(gaps[count], log_odds + one.score - best)
    probabilities = softmax(gaps)
    return probabilities[: np.flatnonzero(probabilities > 1e-12)[-1] + 1]


def search(
    readings: Readings, priors: Priors, n_chains: int | None, rng: np.random.Generator, tick: Tick
) -> Found:
    whole = pilot = Search(Problem(readings, priors, rng, tick))
    if len(readings.starts) <= LONGEST_WHOLE:
        found, finished = whole.run(whole.start(), n_chains)
        best = found
    else:
        stretch = np.arange(len(readings.starts)) // STRETCH
        chosen, model = _first_stretches(readings, stretch), None
        for _ in range(MOST_PILOTS):
            part = readings.take(np.flatnonzero(chosen[stretch]))
            pilot = Search(Problem(part, priors, rng, tick))
            start = pilot.start() if model is None else pilot.evaluate(model, rethink=True)
            found, finished = pilot.run(start, n_chains)
            is_new = model is None or found.fit.model.n_chains > model.n_chains
            best = whole.evaluate(found.fit.model, rethink=True)
            model = best.fit.model
            # Chains that the pilot missed leave their stretches in the wild regimes.
            wild = np.bincount(stretch, best.fit.path.regime.astype(float) ** 2)
            worst = np.argsort(-wild * ~chosen, kind="stable")[:ADDED_STRETCHES]
            worst = worst[~chosen[worst] & (wild[worst] > 2 * wild[chosen].mean())]
            if not (is_new and len(worst)):
                break
            chosen[worst] = True
        best = whole.settle(best, 1)
    model = _padded(in_order(best.fit.model), n_chains)
    # Scores are known to within the tolerance, and a pilot's have an origin of their own.
    scale, origin = pilot.tolerance(best), found.score
    by_count = {n: min(score - origin, 0) / scale for n, score in pilot.by_count.items()}
    faint = min(log_odds_of_faint_chain(found.fit.errors), 0)
    by_count[model.n_chains + 1] = max(faint, by_count.get(model.n_chains + 1, -np.inf))
    by_count = ({} if n_chains else by_count) | {model.n_chains: 0.0}
    return Found(model, best.score, finished, by_count, (best.fit.model, best.fit.path))


def _first_stretches(readings: Readings, stretch: np.ndarray) -> BoolArray:
    """Half evenly spaced, and half those in which the most happens."""
    activity = np.zeros(stretch[-1] + 1)
    for channel in readings.values:
        changes = np.diff(spectra.filled(channel[None])[0], prepend=0) ** 2
        changes[readings.starts] = 0
        activity += np.bincount(stretch, np.log1p(changes / (changes.mean() + 1e-12)) ** 2)
    chosen = np.zeros(len(activity), bool)
    chosen[np.linspace(0, len(chosen) - 1, FIRST_STRETCHES // 2).astype(int)] = True
    chosen[np.argsort(-activity * ~chosen, kind="stable")[: FIRST_STRETCHES // 2]] = True
    return chosen


def in_order(model: Model) -> Model:
    """Order the groups by the variance that a chain adds to the standardised channels."""
    groups = model.groups
    share = stationary_share(groups.on_rate, groups.stay_rate)
    added = share * (1 - share) * (model.rotation.undo(groups.weights.T) ** 2).sum(axis=0)
    return model._replace(groups=groups.take(np.argsort(-added, kind="stable")))


def _padded(model: Model, n_chains: int | None) -> Model:
    """Chains that were asked for, but for which the series has no use, have no weight."""
    weights = np.zeros((max((n_chains or 0) - model.n_chains, 0), len(model.baseline)))
    return model._replace(groups=model.groups.join(new_groups(weights, 1e-8, 1e-9)))

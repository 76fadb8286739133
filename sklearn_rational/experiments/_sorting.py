"""Score free sorting: which single feature does a learner's partition follow?"""

from typing import Any

import numpy as np

from sklearn_rational._report import Report
from sklearn_rational._typing import FloatArray, IntArray
from sklearn_rational.categorization.inference.seating import TIE
from sklearn_rational.experiments._classics import anderson_matessa
from sklearn_rational.experiments._simulation import Simulation, simulate


def _n_pairs(labels: IntArray) -> FloatArray:
    """For each row, the number of pairs of its cells that are equal."""
    ordered, place = np.sort(labels, axis=1), np.arange(labels.shape[1])
    starts = np.where(np.diff(ordered, axis=1, prepend=ordered[:, :1]) != 0, place, 0)
    return (place - np.maximum.accumulate(starts, axis=1)).sum(axis=1, dtype=float)


def adjusted_rand(a: IntArray, b: IntArray) -> FloatArray:
    """The adjusted Rand index of each row of ``a`` with that of ``b``, for all rows at once."""
    in_a, in_b, in_both = _n_pairs(a), _n_pairs(b), _n_pairs(a * (np.ptp(b) + np.int64(1)) + b)
    chance = in_a * in_b / max(1, a.shape[1] * (a.shape[1] - 1) / 2)
    room = (in_a + in_b) / 2 - chance
    return np.divide(in_both - chance, room, out=np.ones(len(a)), where=room > 0)


def feature_splits(simulation: Simulation) -> Report:
    """Find the share of learners whose final partition is closest to each discrete feature.

    Closest means the highest adjusted Rand index with the feature's values. Ties are shared.

    Parameters
    ----------
    simulation : Simulation
        The learners.

    Returns
    -------
    report : Report
        The columns ``feature`` and ``share``.

    Examples
    --------
    >>> from sklearn_rational.experiments import anderson_matessa, feature_splits, simulate
    >>> splits = feature_splits(simulate(anderson_matessa("front"), random_state=0))
    >>> float(splits["share"][:2].sum().round(2))
    1.0
    """
    design = simulation.design
    features, learned = design._features, design._procedure.learn
    if not len(features.discrete) or not learned.any():
        raise ValueError("feature_splits needs discrete features, and trials that are learned.")
    partitions, stimuli = simulation.partitions[:, learned], simulation.stimuli[:, learned]
    scores = np.array(
        [adjusted_rand(partitions, codes[stimuli]) for codes in design._rows.codes.T[1:]]
    )
    best = scores >= scores.max(axis=0) - TIE
    return Report(
        feature=np.array(features.names)[features.discrete],
        share=(best / best.sum(axis=0)).mean(axis=1),
    )


def order_effect(**parameters: Any) -> float:
    """Find the share of learners who sort by the features that the order of the stimuli stresses.

    It is the mean over Anderson and Matessa's two orders, so 0.5 is no effect. Of their 40
    participants, 25 did.

    Parameters
    ----------
    **parameters
        Keywords for :func:`simulate`.

    Returns
    -------
    share : float
        Between 0 and 1.

    Examples
    --------
    >>> from sklearn_rational.experiments import order_effect
    >>> round(order_effect(inference="particle_filter", n_particles=1, random_state=0), 1)
    0.6
    """
    front, end = (
        feature_splits(simulate(anderson_matessa(order), **parameters))["share"]
        for order in ("front", "end")
    )
    return float(front[:2].sum() + end[2:].sum()) / 2

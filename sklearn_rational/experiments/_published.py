"""Rerun the simulations of Sanborn, Griffiths and Navarro (2010) with their parameters."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from sklearn_rational._report import Report
from sklearn_rational._typing import Seed
from sklearn_rational.experiments._classics import (
    SIX_TYPES,
    medin_schaffer,
    shepard_hovland_jenkins,
)
from sklearn_rational.experiments._simulation import simulate
from sklearn_rational.experiments._sorting import order_effect

LEARNERS: dict[str, dict[str, Any]] = {
    "local MAP": {"inference": "local_map"},
    "1 particle": {"inference": "particle_filter", "n_particles": 1},
    "100 particles": {"inference": "particle_filter", "n_particles": 100},
}
# By blocks and coupling, for each of LEARNERS; from their Figure 8.
CORRELATIONS = {
    (1, 0.1): (0.88, 0.84, 0.84),
    (1, 0.3): (0.87, 0.77, 0.78),
    (10, 0.1): (0.87, 0.90, 0.93),
    (10, 0.3): (0.95, 0.87, 0.90),
}
ORDER_EFFECTS = (1.00, 0.63, 0.52)
# By learner, coupling, beta and label beta.
SUMS_OF_SQUARES = {
    ("local MAP", 0.3, 0.5, 0.01): 0.31,
    ("1 particle", 0.3, 0.1, 0.1): 0.24,
    ("local MAP", 0.318, 0.488, 0.046): 0.32,
}
EXPONENT = 0.93
TOLERANCES = {"correlation": 0.03, "order effect": 0.03, "sum of squares": 0.02}
COLUMNS = (
    "experiment",
    "statistic",
    "learner",
    "blocks",
    "coupling",
    "beta",
    "beta_label",
    "published",
    "ours",
)


def _rerun(**running: Any) -> Iterator[tuple[Any, ...]]:
    for (n_blocks, coupling), values in CORRELATIONS.items():
        for (name, learner), published in zip(LEARNERS.items(), values, strict=True):
            design = medin_schaffer(n_blocks)
            both = simulate(design, coupling, 1.0, 1.0, **learner, **running).compare()
            ours = np.corrcoef(both["rating"], both["model"])[0, 1]
            yield (
                "Medin-Schaffer",
                "correlation",
                name,
                n_blocks,
                coupling,
                1.0,
                1.0,
                published,
                ours,
            )
    for (name, learner), published in zip(LEARNERS.items(), ORDER_EFFECTS, strict=True):
        ours = order_effect(coupling=0.5, beta=1.0, **learner, **running)
        yield "Anderson-Matessa", "order effect", name, 1, 0.5, 1.0, np.nan, published, ours
    for (name, coupling, beta, beta_label), published in SUMS_OF_SQUARES.items():
        learner, ours = LEARNERS[name] | running, 0.0
        for design in map(shepard_hovland_jenkins, SIX_TYPES):
            both = simulate(design, coupling, beta, beta_label, EXPONENT, **learner).compare()
            ours += np.sum((both["error"] - both["model"]) ** 2)
        yield "Six types", "sum of squares", name, 16, coupling, beta, beta_label, published, ours


def published_results(
    n_learners: int = 4000, *, n_jobs: int | None = None, random_state: Seed = 0
) -> Report:
    """Set this package's value beside each of 18 results of Sanborn, Griffiths and Navarro (2010).

    ``python -m sklearn_rational.experiments`` prints it.

    Parameters
    ----------
    n_learners : int, default=4000
        The learners of each simulation.
    n_jobs : int, default=None
        As for :func:`simulate`.
    random_state : int, RandomState instance or None, default=0
        As for :func:`simulate`.

    Returns
    -------
    report : Report
        The conditions, ``published``, ``ours``, and whether they are ``close``: within 0.03 for a
        correlation or an order effect, and within 0.02 for a sum of squares.

    Examples
    --------
    >>> from sklearn_rational.experiments import published_results
    >>> len(published_results(n_learners=10)["ours"])
    18
    """
    rows = _rerun(n_learners=n_learners, n_jobs=n_jobs, random_state=random_state)
    report = Report(zip(COLUMNS, map(np.array, zip(*rows, strict=True)), strict=True))
    tolerances = [TOLERANCES[statistic] for statistic in report["statistic"]]
    report["close"] = np.abs(report["ours"] - report["published"]) <= tolerances
    return report

"""Several sources of the same weight.

Twins can share out their work in very many ways. The search's score counts only the best way, so
it cannot tell weights (1, 1, 1) from (2, 1, 1). The filter's likelihood counts them all.
"""

from collections.abc import Iterator

import numpy as np

from sklearn_rational.factorial import prior
from sklearn_rational.factorial.additive import Additive
from sklearn_rational.factorial.filtering import run_filter
from sklearn_rational.factorial.inference.recursions import MOST_EXACT
from sklearn_rational.factorial.moves import are_twins, entangled, without
from sklearn_rational.factorial.search.additive import Search


def resolve_twins(search: Search) -> None:
    """Turn multiples of a weight into twins, and drop spare twins, while the evidence rises."""
    if np.any(search.priors.tolerance) or len(search.model.weights) > MOST_EXACT:
        return
    best = None
    for _ in range(MOST_EXACT):
        for trial in _variants(search):
            best = _evidence(search) if best is None else best
            other = search.branch(trial)
            if (evidence := _evidence(other)) > best + 1:
                search.model, search.score, best = other.model, other.score, evidence
                break
        else:
            break


def _variants(search: Search) -> Iterator[Additive]:
    model = search.model
    for j, unit in enumerate(model.weights):
        twins = np.flatnonzero(are_twins(model, unit))
        if j != twins[0]:
            continue
        options = [(twins[-1], 0)] if len(twins) > 1 else []
        for multiple in (2, 3):
            multiples = np.flatnonzero(are_twins(model, multiple * unit))
            options += [(m, n) for m in multiples[:1] for n in range(multiple + 1)]
        for m, n_units in options:
            trial, weight = without(model, [m]), model.weights[m]
            sign = np.sign(weight @ unit) * (-1 if model.states[m].mean() > 0.5 else 1)
            trial.add_chains(np.tile(sign * unit, (n_units, 1)))
            chosen = range(len(model.weights) - 1, len(trial.weights))
            search.decode(trial, entangled(trial, unit, search.rng, *chosen), afresh=True)
            yield trial


def _evidence(search: Search) -> float:
    """The log likelihood, with twins at their own or at shared rates, less a BIC penalty."""
    model, given = search.model, search.priors.given
    own = model.parameters(given)
    groups = np.array([are_twins(model, weight) for weight in model.weights])
    groups = groups.reshape(len(groups), len(groups))  # also with no chain left
    counts = prior.Transitions(*(groups @ count for count in model.counts()))
    stay_rate = prior.stay_probability(counts, *given.typical(1, 1)[1:])
    shared = own._replace(on_rate=prior.on_probability(counts), stay_rate=stay_rate)
    fit = max(
        run_filter(model.series, rates, tick=search.tick).log_likelihood for rates in (own, shared)
    )
    return fit - len(model.weights) * (len(model.baseline) + 2) * np.log(search.n_steps) / 2

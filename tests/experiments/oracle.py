"""Slow, obvious learners. A stimulus is a tuple with its label first; None is a missing cell."""

import math
from typing import NamedTuple

import numpy as np
from scipy import stats


class Trial(NamedTuple):
    stimulus: tuple
    asked: int = 0
    feedback: bool = True
    learn: bool = True

    def having(self, value):
        return (*self.stimulus[: self.asked], value, *self.stimulus[self.asked + 1 :])

    @property
    def lesson(self):
        return self.stimulus if self.feedback else self.having(None)


def respond(evidence, exponent=1.0, lapse=0.0):
    powers = np.array(evidence) ** exponent if any(evidence) else np.ones(len(evidence))
    return (1 - lapse) * powers / powers.sum() + lapse / len(evidence)


def remember(memory, item, half_life):
    """A memory is a list of (weight, item)."""
    retention = 1 if half_life is None else 2 ** (-1 / half_life)
    return [(weight * retention, old) for weight, old in memory] + [(1.0, item)] * (
        item is not None
    )


def similarity_model(
    trials, values, model, sensitivity, attention, background, distance, half_life=None
):
    """The evidence on each trial. ``values`` lists each cell's values; None marks a number."""
    memory, power = [], {"cityblock": 1, "euclidean": 2}[distance]

    def mean(members, cell, function):
        seen = [(w, function(item[cell])) for w, item in members if item[cell] is not None]
        return sum(w * x for w, x in seen) / sum(w for w, _ in seen) if seen else None

    def similarity(cue, members):
        total = 0
        for cell, (x, weight) in enumerate(zip(cue[1:], attention, strict=True), 1):
            if x is not None:
                gap = mean(members, cell, lambda y, x=x, c=cell: y != x if values[c] else y - x)
                total += weight / sum(attention) * abs(gap or 0) ** power
        return math.exp(-sensitivity * total ** (1 / power))

    for trial in trials:
        cue = trial.having(None)
        usable = [(w, item) for w, item in memory if cue[0] in (None, item[0])]
        if model == "exemplar":
            traces = [(w, [(w, item)]) for w, item in usable]
        else:
            traces = [(1, [m for m in usable if m[1][0] == label]) for label in values[0]]
        yield [
            background
            + sum(
                strength
                * similarity(cue, members)
                * (mean(members, trial.asked, value.__eq__) or 0)
                for strength, members in traces
            )
            for value in values[trial.asked]
        ]
        if trial.learn and trial.lesson[0] is not None:
            memory = remember(memory, trial.lesson, half_life)


def likelihood(item, members, values, betas, normal):
    """p(item | cluster), with Anderson's equations for a number."""
    result = 1.0
    for cell, x in enumerate(item):
        seen = [(w, member[cell]) for w, member in members if member[cell] is not None]
        n = sum(w for w, _ in seen)
        if x is not None and values[cell]:
            count = sum(w for w, y in seen if y == x)
            result *= (count + betas[cell]) / (n + len(values[cell]) * betas[cell])
        elif x is not None:
            mu, sigma, lam, a = normal
            mean = sum(w * y for w, y in seen) / n if n else 0
            squares = (
                sum(w * (y - mean) ** 2 for w, y in seen) + lam * n / (lam + n) * (mu - mean) ** 2
            )
            scale = math.sqrt((a * sigma**2 + squares) / (a + n) * (1 + 1 / (lam + n)))
            result *= stats.t.pdf(x, a + n, (lam * mu + n * mean) / (lam + n), scale)
    return result


def seat_weights(item, clusters, coupling, *prior):
    sizes = [sum(w for w, _ in members) for members in clusters] + [(1 - coupling) / coupling]
    likelihoods = [likelihood(item, members, *prior) for members in [*clusters, []]]
    return np.multiply(sizes, likelihoods) / sum(sizes)


def clustering_paths(
    trials, values, model, coupling, betas, normal=None, half_life=None, greedy=True
):
    """Every way that a learner can go: its probability, and its evidence on each trial."""
    prior = (coupling, values, betas, normal)

    def own(item):
        """The Dirichlet process that a stimulus belongs to, and what that process sees of it."""
        return (item[0], (None, *item[1:])) if model == "per_category" else (None, item)

    def joint(item, processes):
        key, seen = own(item)
        clusters = processes.get(key, [])
        base_rate = 1 if key is None else 1 + sum(w for members in clusters for w, _ in members)
        return base_rate * seat_weights(seen, clusters, *prior).sum()

    paths = [(1.0, [], {})]
    for trial in trials:
        (key, seen), later = own(trial.lesson), []
        for chance, evidence, processes in paths:
            evidence = [*evidence, [joint(trial.having(v), processes) for v in values[trial.asked]]]
            if not trial.learn or (model == "per_category" and key is None):
                later.append((chance, evidence, processes))
                continue
            processes = {k: [remember(m, None, half_life) for m in c] for k, c in processes.items()}
            weights = seat_weights(seen, processes.get(key, []), *prior)
            weights = 1.0 * (weights >= weights.max() * (1 - 1e-10)) if greedy else weights
            for k in np.flatnonzero(weights):
                clusters = [*processes.get(key, []), []]
                clusters[k] = [*clusters[k], (1.0, seen)]
                after = processes | {key: [members for members in clusters if members]}
                later.append((chance * weights[k] / weights.sum(), evidence, after))
        paths = later
    return [(chance, evidence) for chance, evidence, _ in paths]

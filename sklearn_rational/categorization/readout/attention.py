"""The refined clusters in the user's words: what draws rows to each, and which a row draws on."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import Any

import numpy as np
from scipy.sparse import csr_array
from scipy.special import rel_entr

from sklearn_rational._report import Report, shown
from sklearn_rational._typing import BoolArray, FloatArray
from sklearn_rational.categorization.learning.refinement.model import RefinedClusters
from sklearn_rational.categorization.learning.refinement.scoring import NOBODYS
from sklearn_rational.categorization.learning.refinement.terms import CODE, FLAG, NUMBER
from sklearn_rational.categorization.readout.account import (
    MOST_TRAITS,
    Overview,
    by_label,
    listing,
    with_columns,
)
from sklearn_rational.categorization.tables.batch import Batch
from sklearn_rational.categorization.tables.encoder import Encoder
from sklearn_rational.categorization.tables.features import A_NUMBER, NUMERIC, Feature

LEAST_PULL, LEAST_OF_STRONGEST = 0.05, 0.15  # in nats, and as a share; weaker traits go unsaid
MOST_MEMBERS, MOST_NAMED = 0.7, 3  # values are named until they cover this share
FOR_RANGES = 3
TAIL = 0.05  # an end of a range that leaves out fewer of all the rows goes unsaid


def shown_number(encoder: Encoder, feature: Feature, number: Any) -> str:
    """A number as its column holds it."""
    if feature.order:
        return shown(feature.order[round(number)])
    value = encoder.shown_numbers(feature, np.array([number]))[0]
    is_whole = isinstance(value, float) and value.is_integer() and abs(value) < 2**53
    return f"{value:.0f}" if is_whole else shown(value)


@dataclass(frozen=True)
class Portraits:
    """What the members of each cluster are like, and which features the cluster attends to."""

    model: RefinedClusters
    encoder: Encoder

    @cached_property
    def shares(self) -> FloatArray:
        """The mean of each term among the members, (n_terms, n_clusters)."""
        return self.model.tallies / np.maximum(self.model.tallies[0], np.finfo(float).tiny)

    @cached_property
    def overall(self) -> FloatArray:
        return self.model.tallies.sum(axis=1) / self.model.tallies[0].sum()

    def _effects(self) -> FloatArray:
        """What each term adds to each cluster's score, less what it adds for the other classes."""
        model = self.model
        table, bounds, _, classes, *_ = model.replicas
        used, sizes = np.flatnonzero(classes != NOBODYS), model.tallies[0]
        centred = table.copy()
        for start, stop in pairwise(bounds):
            own = used[(start <= used) & (used < stop)]
            centred[:, own] -= table[:, own].mean(axis=1, keepdims=True)
        clusters = model.clusters[used]
        effects = centred @ csr_array(
            (1 / np.bincount(clusters)[clusters], (used, clusters)), (len(classes), len(sizes))
        )
        own = model.cluster_classes
        sums = effects @ csr_array((sizes, (np.arange(len(own)), own)))
        others = np.maximum(sizes.sum() - model.class_weights[own], model.row_weight)
        return effects - (sums.sum(axis=1, keepdims=True) - sums[:, own]) / others

    @cached_property
    def pulls(self) -> FloatArray:
        """How much a group raises members' scores over other rows', (n_groups, n_clusters)."""
        by_term = (self.shares - self.overall[:, None]) * self._effects()
        return (
            np.add.reduceat(by_term, self.model.basis.starts[:-1], axis=0) * self.current[:, None]
        )

    @cached_property
    def current(self) -> BoolArray:
        """For each group, whether its feature is still read into it; a stream may change that."""
        basis, features = self.model.basis, self.encoder.features
        slots = np.array(
            [features[i].slot if features[i].codes else -1 for i in basis.features], int
        )
        return (basis.kinds != CODE) | (basis.slots == slots)

    def _terms(self, g: int) -> slice:
        return slice(*self.model.basis.starts[g : g + 2])

    def _range(self, feature: Feature, g: int, k: int) -> str:
        knots, own, overall = (
            values[self._terms(g)][1:]
            for values in (self.model.basis.values, self.shares[:, k], self.overall)
        )
        # The knots from low to high hold the largest excess of members (Kuiper's statistic).
        excess = np.append(0, np.cumsum(own - overall))
        high = int((excess - np.minimum.accumulate(excess))[1:].argmax())
        low = high - int(excess[high::-1].argmin())
        below, above = overall[:low].sum(), overall[high + 1 :].sum()
        least, most = (shown_number(self.encoder, feature, knots[end]) for end in (low, high))
        if min(below, above) < TAIL and (least != most or 0 < low < len(knots) - 1):
            words = f">= {least}" if below > above else f"<= {most}"
            low, high = (low, len(knots)) if below > above else (0, high)
        else:
            words = f"= {least}" if least == most else f"from {least} to {most}"
        return f"{feature.name} {words} ({own[low : high + 1].sum():.0%})"

    def _values(self, feature: Feature, g: int, k: int) -> str:
        own, codes = self.shares[self._terms(g), k], self.model.basis.values[self._terms(g)]
        ranked = np.argsort(-rel_entr(own, self.overall[self._terms(g)]), kind="stable")
        ranked = ranked[: max(1, np.count_nonzero(own > self.overall[self._terms(g)]))]
        named = ranked[: min(MOST_NAMED, 1 + own[ranked].cumsum().searchsorted(MOST_MEMBERS))]
        names = [shown(name) for name in self.encoder.value_names(feature)]
        if feature.kind == NUMERIC:
            names[A_NUMBER] = "a number"
        words = " or ".join(names[int(codes[t])] if t else "missing" for t in named)
        return f"{feature.name} = {words} ({own[named].sum():.0%})"

    def _phrase(self, g: int, k: int) -> str:
        basis = self.model.basis
        feature, first = self.encoder.features[basis.features[g]], basis.starts[g]
        share = self.shares[first, k]
        if basis.kinds[g] == FLAG:
            return f"{feature.name} {'!=' if abs(share) > abs(self.overall[first]) else '='} 0"
        if basis.kinds[g] == CODE:
            return self._values(feature, g, k)
        if share > 1 / 2:  # then any marks say why there is no number
            marks = g > 0 and basis.features[g - 1] == basis.features[g] and self.current[g - 1]
            return self._phrase(g - 1, k) if marks else f"{feature.name} = missing ({share:.0%})"
        return self._range(feature, g, k)

    def _traits(self, k: int) -> Iterator[str]:
        features, pulls = self.model.basis.features, self.pulls[:, k]
        by_feature = np.bincount(features, pulls)
        for i in np.argsort(-by_feature, kind="stable")[:MOST_TRAITS]:
            if by_feature[i] > max(LEAST_PULL, LEAST_OF_STRONGEST * by_feature.max()):
                groups = np.flatnonzero(features == i)
                # A range says more than a list of values, unless the values draw far more.
                weights = np.where(self.model.basis.kinds[groups] == NUMBER, FOR_RANGES, 1)
                yield self._phrase(groups[(weights * pulls[groups]).argmax()], k)

    def summaries(self) -> np.ndarray:
        """For each cluster, the few features that most draw its members to it."""
        clusters = range(self.shares.shape[1])
        texts = [", ".join(self._traits(k)) or "like the whole table" for k in clusters]
        return np.array(texts, object)

    def typical(self) -> Iterator[tuple[int, Any]]:
        """Each feature's place, and its most frequent value or its mean in each cluster."""
        basis = self.model.basis
        for g, (kind, i) in enumerate(zip(basis.kinds, basis.features, strict=True)):
            feature, terms = self.encoder.features[i], self._terms(g)
            shares, values = self.shares[terms][1:], basis.values[terms][1:]
            if kind == FLAG:
                yield i, self.shares[terms][0] * basis.values[terms]
            elif kind == NUMBER and feature.kind == NUMERIC:
                with np.errstate(invalid="ignore"):
                    means = values @ shares / shares.sum(axis=0)
                yield i, self.encoder.shown_numbers(feature, means)
            elif kind == CODE and feature.kind != NUMERIC and self.current[g]:
                modes = self.encoder.value_names(feature)[values[shares.argmax(axis=0)].astype(int)]
                seen = shares.any(axis=0)
                yield i, modes if seen.all() else np.where(seen, modes, None)  # type: ignore[call-overload]


def describe(model: RefinedClusters, encoder: Encoder) -> Report:
    """One row for each cluster."""
    portraits, classes = Portraits(model, encoder), model.cluster_classes
    report = Report(
        cluster=np.arange(len(classes)),
        n_rows=model.tallies[0].round().astype(np.int64),
        **by_label(encoder, 1.0 * (classes[:, None] == np.arange(model.n_classes)), "share of {}"),
        summary=portraits.summaries(),
    )
    return with_columns(report, ((encoder.features[i].name, v) for i, v in portraits.typical()))


def overview(model: RefinedClusters, encoder: Encoder) -> Overview:
    """The clusters for a plot, in which a feature stands out where it draws members."""
    portraits, sizes = Portraits(model, encoder), model.tallies[0]
    pulls = np.zeros((len(encoder.features), len(sizes)))
    np.add.at(pulls, model.basis.features, portraits.pulls)
    columns = [(encoder.features[i].name, values, pulls[i]) for i, values in portraits.typical()]
    counts = sizes[:, None] * (model.cluster_classes[:, None] == np.arange(model.n_classes))
    return Overview(sizes, counts, columns)


def explain(model: RefinedClusters, encoder: Encoder, batch: Batch, n_clusters: int) -> Report:
    """One row for each of the heaviest clusters of each row."""
    rows, k, weights = listing(model.memberships(batch), n_clusters)
    return Report(
        row=rows,
        cluster=k,
        weight=weights,
        n_rows=model.tallies[0].round().astype(np.int64)[k],
        **by_label(encoder, model.label_probabilities(k), "P({})"),
        summary=Portraits(model, encoder).summaries()[k],
    )

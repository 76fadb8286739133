"""A readable account of the clusters: what each is like, and which of them a row draws on."""

from collections.abc import Iterable
from typing import Any, NamedTuple, Protocol

import numpy as np
from scipy.special import rel_entr

from sklearn_rational._report import Report, shown
from sklearn_rational._typing import FloatArray, IntArray
from sklearn_rational.categorization.tables.cells import in_order
from sklearn_rational.categorization.tables.encoder import Encoder
from sklearn_rational.categorization.tables.features import DISCRETE, NUMERIC, ONE_HOT, Feature

NEW_CLUSTER = -1
MOST_TRAITS = 3
LEAST_CONTRAST = 0.02  # nats


class Clusters(Protocol):
    """What an account is made from. Counts and probabilities end with those of a new cluster."""

    @property
    def encoder(self) -> Encoder: ...

    @property
    def sizes(self) -> FloatArray: ...

    def counts(self, feature: Feature) -> FloatArray: ...

    def discrete(self, feature: Feature) -> FloatArray: ...

    def means_and_spreads(self, feature: Feature) -> tuple[FloatArray, FloatArray]: ...


class Trait(NamedTuple):
    """One feature in each cluster."""

    name: str
    typical: np.ndarray  # the most frequent value, or the mean
    strength: FloatArray  # the share of members with that value, or the mean's standard score
    contrast: FloatArray  # how far the cluster is from the whole table, in nats
    numeric: bool

    def phrase(self, k: int) -> str:
        if self.numeric:
            return f"{self.name} ~ {shown(self.typical[k])}"
        return f"{self.name} = {shown(self.typical[k])} ({self.strength[k]:.0%})"


class Overview(NamedTuple):
    """What a plot shows of the clusters."""

    sizes: FloatArray  # (n_clusters,)
    label_counts: FloatArray  # (n_clusters, n_classes)
    features: list[tuple[str, np.ndarray, FloatArray]]  # name, typical values, contrasts in nats


def _discrete_trait(profiles: Clusters, feature: Feature) -> Trait:
    counts, values = profiles.counts(feature)[:-1], profiles.encoder.value_names(feature)
    observed = counts.sum(axis=1)
    shares = counts / np.maximum(observed, 1)[:, None]
    overall = counts.sum(axis=0) / max(observed.sum(), 1)
    typical = values[counts.argmax(axis=1)]
    if not observed.all():
        typical = np.where(observed > 0, typical, np.nan if typical.dtype != object else None)  # type: ignore[arg-type]
    # A value that few members share says little, however rare it is elsewhere.
    contrast = rel_entr(shares, overall)[np.arange(len(shares)), counts.argmax(axis=1)]
    return Trait(feature.name, typical, shares.max(axis=1), contrast, numeric=False)


def _numeric_trait(profiles: Clusters, feature: Feature) -> Trait:
    (means, spreads), sizes = profiles.means_and_spreads(feature), profiles.sizes
    unit = max(abs(means).max(), spreads.max()) or 1  # keeps the squares finite
    errors = means / unit - np.average(means / unit, weights=sizes)
    score = errors / (np.sqrt(np.average(errors**2 + (spreads / unit) ** 2, weights=sizes)) + 1e-12)
    means = profiles.encoder.shown_numbers(feature, means)
    return Trait(feature.name, means, score, score**2 / 2, numeric=True)


def traits(profiles: Clusters) -> list[Trait]:
    """The trait of each feature that the model uses."""
    return [
        (_numeric_trait if f.kind == NUMERIC else _discrete_trait)(profiles, f)
        for f in profiles.encoder.features
        if f.kind in (DISCRETE, ONE_HOT, NUMERIC)
    ]


def _summaries(all_traits: list[Trait], n_clusters: int) -> np.ndarray:
    """For each cluster, the few traits that most set it apart."""
    contrasts = np.array([trait.contrast for trait in all_traits]).reshape(-1, n_clusters)
    summaries = np.empty(n_clusters, object)
    for k, ranked in enumerate(np.argsort(-contrasts, axis=0, kind="stable")[:MOST_TRAITS].T):
        marked = [all_traits[j].phrase(k) for j in ranked if contrasts[j, k] > LEAST_CONTRAST]
        summaries[k] = ", ".join(marked) or "like the whole table"
    return summaries


def by_label(encoder: Encoder, shares: FloatArray, heading: str) -> dict[str, Any]:
    """A column for each class, in sorted order."""
    codes = encoder.label.codes
    return {heading.format(label): shares[:, codes[label]] for label in in_order(codes)}


def overview(profiles: Clusters) -> Overview:
    """The clusters for a plot."""
    features = [(trait.name, trait.typical, trait.contrast) for trait in traits(profiles)]
    return Overview(profiles.sizes, profiles.counts(profiles.encoder.label)[:-1], features)


def describe(profiles: Clusters) -> Report:
    """One row for each cluster."""
    sizes, all_traits = profiles.sizes, traits(profiles)
    counts = profiles.counts(profiles.encoder.label)[:-1]
    with np.errstate(invalid="ignore"):
        shares = counts / counts.sum(axis=1, keepdims=True)
    report = Report(
        cluster=np.arange(len(sizes)),
        n_rows=np.rint(sizes).astype(np.int64),
        **by_label(profiles.encoder, shares, "share of {}"),
        summary=_summaries(all_traits, len(sizes)),
    )
    return with_columns(report, ((trait.name, trait.typical) for trait in all_traits))


def with_columns(report: Report, columns: Iterable[tuple[str, np.ndarray]]) -> Report:
    """Add columns under the user's names, none of which may replace another."""
    for name, cells in columns:
        free = name
        while free in report:
            free += "_"
        report[free] = cells
    return report


def listing(weights: Iterable[FloatArray], n: int) -> tuple[IntArray, IntArray, FloatArray]:
    """The row, cluster and weight of each row's ``n`` heaviest, from chunks of the weights."""
    chosen, heaviest = [], []
    for chunk in weights:
        chosen.append(np.argsort(-chunk, axis=1)[:, :n].copy())
        heaviest.append(np.take_along_axis(chunk, chosen[-1], axis=1))
    clusters = np.concatenate(chosen).ravel()
    return (
        np.arange(len(clusters)) // chosen[0].shape[1],
        clusters,
        np.concatenate(heaviest).ravel(),
    )


def explain(profiles: Clusters, weights: Iterable[FloatArray], n_clusters: int) -> Report:
    """One row for each of the heaviest clusters of each row, from chunks of their weights."""
    sizes, (rows, k, heaviest) = profiles.sizes, listing(weights, n_clusters)
    summaries = np.append(_summaries(traits(profiles), len(sizes)), "a new cluster")
    return Report(
        row=rows,
        cluster=np.where(k < len(sizes), k, NEW_CLUSTER),
        weight=heaviest,
        n_rows=np.rint(np.append(sizes, 0)).astype(np.int64)[k],
        **by_label(
            profiles.encoder, profiles.discrete(profiles.encoder.label).round(15)[k], "P({})"
        ),
        summary=summaries[k],
    )

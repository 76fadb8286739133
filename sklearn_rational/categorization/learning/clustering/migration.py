"""Turn an "auto" mixture or imputer of format 1 into the correlated mixture.

Its columns were independent within a component. Each stored partition becomes a chain whose
clusters have the same counts, means and variances, and no correlation yet. The reported clusters
are the components of the best partition, merged while that raises the marginal likelihood.
"""

from dataclasses import replace
from typing import Any

import numpy as np

from sklearn_rational._typing import FloatArray, IntArray
from sklearn_rational.categorization.families.centred import Dirichlet
from sklearn_rational.categorization.families.layout import SIZE, Prior
from sklearn_rational.categorization.families.numeric import numeric_predictive
from sklearn_rational.categorization.inference.correlated import CorrelatedPrior, Statistics
from sklearn_rational.categorization.learning.clustering import coding as codings
from sklearn_rational.categorization.learning.clustering.basis import MOST_FACTORS, Basis
from sklearn_rational.categorization.learning.clustering.bends import LEAST_NOISE, STRAIGHT, Bends
from sklearn_rational.categorization.learning.clustering.fitting import N_CHAINS
from sklearn_rational.categorization.learning.clustering.model import CorrelatedMixture
from sklearn_rational.categorization.learning.clustering.prior import untuned_prior
from sklearn_rational.categorization.settings import Settings
from sklearn_rational.categorization.tables.encoder import Encoder

TAIL_DOF = 32.0  # stands in for the Student-t of each column
MEAN_WEIGHT = 0.02  # so low that the pull of the prior's mean adds next to no correlation


def mixture_from_format_1(state: dict[str, Any], encoder: Encoder) -> CorrelatedMixture:
    """The model of an estimator's old state, whose encoder has been converted."""
    posterior = state["_adaptive"]["posterior"]
    old, partitions = Prior(**_fields(posterior["prior"])), posterior["partitions"]
    # The chains, or particles evenly spread by weight. The best one was first or commonest.
    particles = np.arange(len(partitions["copies"])).repeat(partitions["copies"])
    is_gibbs = posterior["method"]["name"] == "gibbs"
    chosen = particles if is_gibbs else particles[:: max(1, len(particles) // N_CHAINS)]
    chosen = np.append(partitions["copies"].argmax(), chosen)
    n_clusters = partitions["n_clusters"][chosen]
    stats = np.hstack(
        [partitions["stats"][p, :, :n] for p, n in zip(chosen, n_clusters, strict=True)]
    )

    slots = codings.numeric_slots(encoder)
    bends, means, variances, typical = _numbers(state, old, stats, slots, encoder)
    columns = _discrete_columns(state, old, encoder)
    n_scored = sum(len(column.scores) > 0 for column, _ in columns)
    if n_scored + len(slots) > codings.MOST_CORRELATED:
        columns = [(codings.unscored(column), place) for column, place in columns]
    columns.sort(key=lambda pair: not len(pair[0].scores))
    coding = codings.Coding.sorting([column for column, _ in columns], slots, bends)
    if len(slots) > codings.MOST_CORRELATED:
        basis, means, typical = _factors(means, variances, stats[SIZE])
        coding, variances = replace(coding, basis=basis), np.tile(typical, (len(means), 1))

    rows = [row for _, j in columns for row in range(old.starts[j] + 1, old.starts[j + 1])]
    prior = untuned_prior(coding, encoder, Settings(**_fields(state["_settings"])))
    prior = _with_old_numbers(prior, old, old.pseudo[rows], typical)
    everything = _statistics(prior, stats[SIZE], stats[rows].T, means, variances)
    ends = n_clusters.cumsum()
    best, *chains = (
        everything.take(slice(e - n, e)) for e, n in zip(ends, n_clusters, strict=True)
    )
    clusters, groups = _merged(prior, best)
    seats = posterior["seats"][chosen]
    log_evidence = partitions["log_evidence"][chosen[0]]
    log_evidence -= state["_encoder"]["scales"]["count"] @ np.log(
        state["_encoder"]["scales"]["unit"]
    )
    return CorrelatedMixture(
        coding, prior, clusters, clusters.sizes, chains, groups[seats[0]], seats[1:], log_evidence
    )


def _fields(old_record: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in old_record.items() if name != "__record__"}


def _discrete_columns(
    state: dict[str, Any], old: Prior, encoder: Encoder
) -> list[tuple[codings.DiscreteColumn, int]]:
    """Each column with its old place. The columns of the spikes were inserted at ``first``."""
    warp, scales = state["_adaptive"]["warp"], state["_encoder"]["scales"]
    totals, columns = state["_adaptive"]["posterior"]["partitions"]["stats"][0].sum(axis=1), []
    for feature in codings.discrete_features(encoder):
        j = feature.slot + len(warp["spikes"]) * (feature.slot >= warp["first"])
        columns.append((codings.discrete_column(feature, totals[old.values(j)]), j))
    for j, (slot, encoded) in enumerate(warp["spikes"].items(), warp["first"]):
        unit, middle = scales["unit"][slot], encoder.scales.total[slot] / scales["count"][slot]
        digits = np.finfo(float).precision - 1 - int(np.ceil(np.log10(unit)))
        spikes = np.array(
            [round(float((x + scales["centre"][slot]) * unit), digits) for x in encoded]
        )
        columns.append((codings.spike_column(slot, spikes, totals[old.values(j)], middle), j))
    return columns


def _numbers(
    state: dict[str, Any], old: Prior, stats: FloatArray, slots: IntArray, encoder: Encoder
) -> tuple[Bends, FloatArray, FloatArray, FloatArray]:
    """The old bends, and on their scale the components' means and variances, and the prior's."""
    scales, old_bends = state["_encoder"]["scales"], state["_adaptive"]["warp"]["bends"]
    bends, (means, variances) = (
        np.zeros((len(Bends._fields), len(slots))),
        np.zeros((2, stats.shape[1], len(slots))),
    )
    typical = np.zeros(len(slots))
    for j, slot in enumerate(slots.tolist()):
        _, location, scale = numeric_predictive(stats, old, slot)
        shift, unit = old.normal[slot, 0], scales["unit"][slot]
        spread = np.sqrt(np.average((location - shift) ** 2 + scale**2, weights=stats[SIZE]))
        means[:, j], variances[:, j] = (location - shift) / spread, (scale / spread) ** 2
        typical[j] = old.normal[slot, 1] / spread**2
        straight = STRAIGHT * max(scales["high"][slot] - scales["low"][slot], spread)
        centre, width = old_bends.get(slot, (shift, straight))
        shift, spread = (shift, spread) if slot in old_bends else (0, spread / width)
        low, high, step = (
            x[slot] for x in (encoder.scales.low, encoder.scales.high, encoder.scales.grain)
        )
        centre = (centre + scales["centre"][slot]) * unit
        bends[:, j] = centre, width * unit, shift, spread, min(step, 1), low, high, 0
    return Bends(*bends), means, variances + LEAST_NOISE, typical + LEAST_NOISE


def _factors(
    means: FloatArray, variances: FloatArray, sizes: FloatArray
) -> tuple[Basis, FloatArray, FloatArray]:
    """The factors that span the components' means, and their means and variances in those."""
    shares = sizes / sizes.sum()
    noise = shares @ variances
    whitened = means / np.sqrt(noise)
    _, roots, axes = np.linalg.svd(whitened * np.sqrt(shares)[:, None], full_matrices=False)
    roots, axes = roots[:MOST_FACTORS] + LEAST_NOISE, axes[:MOST_FACTORS]
    basis = Basis(np.ascontiguousarray((axes * np.sqrt(noise)).T * roots), noise)
    return basis, whitened @ axes.T / np.sqrt(1 + roots**2), 1 / (1 + roots**2)


def _with_old_numbers(
    prior: CorrelatedPrior, old: Prior, pseudo: FloatArray, variances: FloatArray
) -> CorrelatedPrior:
    shape, scale = prior.discrete, np.append(np.ones(prior.normal.n_scored), variances)
    betas = shape.each_column(pseudo) / shape.widths
    normal = prior.normal._replace(
        mean_weight=MEAN_WEIGHT, dof=len(scale) + 1.0, scale=np.diag(scale), tail_dof=TAIL_DOF
    )
    discrete = Dirichlet(shape.starts, shape.normalised(pseudo), betas)
    return replace(prior, concentration=old.concentration, discrete=discrete, normal=normal)


def _statistics(
    prior: CorrelatedPrior,
    sizes: FloatArray,
    counts: FloatArray,
    means: FloatArray,
    variances: FloatArray,
) -> Statistics:
    """Those under which the prior gives each cluster these means and variances."""
    normal, n = prior.normal, sizes[:, None]
    weights, b = n + normal.mean_weight, normal.n_scored
    scatters = (
        variances * (normal.dof + n) / (1 + 1 / weights) - normal.dof * normal.scale.diagonal()[b:]
    )
    score_means, score_variances = prior.score_moments(counts)
    centres = np.hstack([score_means, means, np.ones_like(n)])
    products = n[:, :, None] * centres[:, :, None] * centres[:, None]
    columns = np.arange(len(normal.scale))
    products[:, columns, columns] += np.hstack([n * score_variances, scatters.clip(0)])
    return Statistics(sizes, np.ascontiguousarray(counts), products)


def _merged(prior: CorrelatedPrior, stats: Statistics) -> tuple[Statistics, IntArray]:
    """The merged clusters, and the one that each went to."""
    n = len(stats.sizes)
    members, alone, gains = np.eye(n), prior.log_evidence(stats), np.full((n, n), -np.inf)

    def judge(k: int, others: IntArray) -> None:
        together = prior.log_evidence(stats.mixed(members[others] + members[k]))
        gains[k, others] = gains[others, k] = together - alone[others] - alone[k]

    for k in range(1, n):
        judge(k, np.arange(k))
    while gains.max() > 0:
        a, b = np.unravel_index(gains.argmax(), gains.shape)
        alone[a] += alone[b] + gains[a, b]
        members[a], members[b], gains[b], gains[:, b] = members[a] + members[b], 0, -np.inf, -np.inf
        if len(others := np.flatnonzero(gains[a] > -np.inf)):
            judge(int(a), others)
    members = members[members.any(axis=1)]
    return stats.mixed(members), members.argmax(axis=0)

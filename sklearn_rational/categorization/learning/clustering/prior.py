"""The correlated model's prior before any tuning, and after its columns have changed."""

from dataclasses import replace

import numpy as np

from sklearn_rational.categorization.families.centred import TYPICAL_BETA, Dirichlet
from sklearn_rational.categorization.families.correlated import NormalInverseWishart
from sklearn_rational.categorization.inference.correlated import CorrelatedPrior, Given, Statistics
from sklearn_rational.categorization.learning.clustering.coding import NEW, Coding, Sources
from sklearn_rational.categorization.settings import Settings, column_betas, normal_prior
from sklearn_rational.categorization.tables.encoder import Encoder

FIRST_MEAN_WEIGHT, FIRST_EXTRA_DOF = 0.25, 8.0
FIRST_BETA = 4.0  # above the typical one, so that the first steps of EM are soft
FIRST_VARIANCE = 0.5  # of a standardised number within a cluster
GIVEN_RANGE = (1e-6, 1e6)  # beyond it, a given number of the numeric prior changes nothing more


def _given(coding: Coding, encoder: Encoder, settings: Settings) -> Given:
    """The numeric prior speaks of each column; the model has one weight for all the means."""
    betas = np.append(column_betas(settings, encoder), np.nan)
    betas = betas[[c.slot for c in coding.columns[coding.n_unmodelled :]]].clip(*GIVEN_RANGE)
    d, given = coding.n_correlated, settings.numeric_prior
    weight, dof = (
        np.exp(np.log(np.clip(given.get(key, np.nan), *GIVEN_RANGE)).mean())
        for key in ("lambda_0", "a_0")
    )
    variances = np.full(d, np.nan)
    if "sigma_0" in given and coding.basis is None:
        spreads = np.sqrt(normal_prior(settings, encoder)[coding.number_slots, 1])
        spreads *= coding.bends.slope(coding.bends.centre)
        variances[len(coding.scored) :] = (spreads**2).clip(*GIVEN_RANGE)
    concentration = (1 - settings.coupling) / settings.coupling if settings.coupling else np.nan
    return Given(concentration, betas, float(weight), float(d - 1 + max(dof, 1)), variances)


def untuned_prior(coding: Coding, encoder: Encoder, settings: Settings) -> CorrelatedPrior:
    skipped, d = coding.n_unmodelled, coding.n_correlated
    columns, b = coding.columns[skipped:], len(coding.scored) - skipped
    shares = np.concatenate([np.empty(0), *(c.shares for c in columns)])
    starts = coding.starts[skipped:] - coding.starts[skipped]
    scale = np.diag(np.where(np.arange(d) < b, 1, FIRST_VARIANCE))
    return CorrelatedPrior(
        1.0,
        Dirichlet(starts, shares, np.full(len(columns), FIRST_BETA)),
        NormalInverseWishart(b, FIRST_MEAN_WEIGHT, d + FIRST_EXTRA_DOF, scale),
        coding.scores[: starts[b]],
        coding.score_noise[:b],
        _given(coding, encoder, settings),
    )


def first_prior(
    coding: Coding, encoder: Encoder, settings: Settings
) -> tuple[Coding, CorrelatedPrior]:
    """The prior's mean is 0, so a given ``mu_0`` moves the origin of the coding."""
    if "mu_0" in settings.numeric_prior and coding.basis is None:
        bends, means = coding.bends, normal_prior(settings, encoder)[coding.number_slots, 0]
        shift = bends.shift + bends.scale * bends.bend(means)
        coding = replace(coding, bends=bends._replace(shift=shift))
    return coding, untuned_prior(coding, encoder, settings).as_given()


def widened(
    prior: CorrelatedPrior,
    partitions: list[Statistics],
    coding: Coding,
    sources: Sources,
    encoder: Encoder,
    settings: Settings,
) -> tuple[CorrelatedPrior, list[Statistics]]:
    """The prior and the statistics in a new coding. In a new column, earlier rows are typical."""
    fresh, known = untuned_prior(coding, encoder, settings), sources.points != NEW
    places, new = np.append(sources.points, len(prior.normal.scale)), np.flatnonzero(~known)
    moved = []
    for stats in partitions:
        products = np.pad(stats.products, ((0, 0), (0, 1), (0, 1)))[:, places[:, None], places]
        products[:, new, new] = stats.sizes[:, None]
        counts = np.pad(stats.counts, ((0, 0), (0, 1)))[:, sources.values]
        moved.append(Statistics(stats.sizes, counts, products))
    betas = np.append(prior.discrete.betas, TYPICAL_BETA)[sources.columns]
    discrete = fresh.discrete._replace(betas=betas).centred(moved[0].counts.sum(axis=0))
    scale = fresh.normal.scale
    scale[np.ix_(known, known)] = prior.normal.scale[np.ix_(*[sources.points[known]] * 2)]
    dof = prior.normal.dof + len(scale) - len(prior.normal.scale)
    normal = prior.normal._replace(n_scored=fresh.normal.n_scored, dof=dof, scale=scale)
    prior = replace(fresh, concentration=prior.concentration, discrete=discrete, normal=normal)
    return prior.as_given(), moved

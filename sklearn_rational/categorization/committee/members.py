"""The committee: when its members are tuned, and how they predict together."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from sklearn_rational._progress import Progress
from sklearn_rational._storage import record
from sklearn_rational._typing import FloatArray, IntArray
from sklearn_rational.categorization.committee.blend import Blend, fit_blend, label_loss, sharpen
from sklearn_rational.categorization.committee.exemplars import Exemplars, tune_exemplars
from sklearn_rational.categorization.committee.priors import Priors, learn_priors
from sklearn_rational.categorization.committee.sample import ENOUGH_HELD_OUT, Sample
from sklearn_rational.categorization.committee.tuned_profiles import TunedProfiles, tune_profiles
from sklearn_rational.categorization.committee.view import make_view
from sklearn_rational.categorization.inference.methods import Method
from sklearn_rational.categorization.inference.posterior import Posterior
from sklearn_rational.categorization.inference.prediction import column_probabilities
from sklearn_rational.categorization.inference.seating import chunk_rows, row_cost
from sklearn_rational.categorization.rows import Rows
from sklearn_rational.categorization.settings import Settings
from sklearn_rational.categorization.tables.encoder import LABEL, Encoder

MEMBERS = ("counts", "profiles", "exemplars")
TRUST = np.array([2.0, 6.0, 2.0])  # the other two are tuned on the very rows that judge them
WORTH_THE_TIME = 0.002  # of held-out loss
ENOUGH_ROWS = 10  # to tune on
VIEW_ROWS = 200_000  # that decide which values and bins get a term
GROWTH = 1.25  # of any class between two tunings
FEW_VALUES = 64  # a new value in a column with fewer calls for tuning


def _outline(encoder: Encoder) -> list[int]:
    """What must stay the same for the members to stay valid."""
    return [
        len(encoder.numeric),
        encoder.label.n_values,
        *np.minimum(encoder.n_values, FEW_VALUES).tolist(),
    ]


@record("committee")
@dataclass(frozen=True)
class Committee:
    """Everything that "auto" learns, apart from the partitions. It never changes."""

    sample: Sample
    priors: Priors
    blend: Blend
    profiles: TunedProfiles | None
    exemplars: Exemplars | None
    tuned_counts: IntArray  # the rows of each class at the latest tuning
    outline: list[int]

    def predict(self, posterior: Posterior, rows: Rows) -> FloatArray:
        """Class probabilities by code."""
        prior = self.priors.for_prediction

        def counts(rows: Rows) -> FloatArray:
            return column_probabilities(posterior.pooled, prior, rows, LABEL)

        if self.profiles is None:
            return counts(rows)
        members = [counts, *(m.predict for m in (self.profiles, self.exemplars) if m)]
        voters = [pair for pair in zip(self.blend.weights, members, strict=True) if pair[0]]
        out, step = np.empty((len(rows.codes), len(self.tuned_counts))), chunk_rows(rows, 1024)
        for start in range(0, len(out), step):
            chunk = rows.take(slice(start, start + step))
            mixed: Any = sum(weight * member(chunk) for weight, member in voters)
            out[start : start + step] = sharpen(mixed, self.blend.power)
        return out


def _counts_alone(settings: Settings) -> bool:
    """The other members have no beta, so a given one could not hold in them."""
    return bool(settings.beta or settings.beta_label)


def committee_method(settings: Settings, rows: Rows, seed: int) -> Method:
    """Learned priors need few sweeps, and fewer still on many rows or beside other members."""
    method = settings.method(seed)
    if method.name != "gibbs":
        return method
    most, cells = (10, 2**22) if _counts_alone(settings) else (4, 2**17)
    affordable = cells // (len(rows.codes) * row_cost(rows))
    return method._replace(
        n_particles=settings.n_particles or (4 if affordable else 2),
        n_sweeps=max(1, min(most, affordable)) if settings.n_sweeps is None else settings.n_sweeps,
    )


def _is_due(committee: Committee, counts: IntArray, encoder: Encoder) -> bool:
    then = committee.tuned_counts
    return (
        committee.outline != _outline(encoder) or (counts > GROWTH * then + then.sum() / 50).any()
    )


def _tune(
    settings: Settings,
    encoder: Encoder,
    training: Sample,
    sample: Sample,
    running: TunedProfiles | None,
    rng: np.random.Generator,
    n_jobs: int | None,
    progress: Progress,
) -> Committee:
    """Tune every member afresh, but keep the ``running`` profiles if they predict better."""
    priors = Priors.first_guess(settings, encoder, sample.rows)
    plain = Committee(
        sample, priors, Blend(np.ones(1), 1.0), None, None, sample.class_counts, _outline(encoder)
    )
    if len(sample.keys) < ENOUGH_ROWS or np.count_nonzero(sample.class_counts) < 2:
        return plain
    priors, folds, by_counts = learn_priors(
        priors, settings.coupling is None, sample, rng, progress
    )
    if _counts_alone(settings) or not any(
        max(f.slot, f.number_slot) >= 0 for f in encoder.features
    ):
        return replace(plain, priors=priors)

    view = make_view(training.rows.take(slice(VIEW_ROWS)), encoder.n_values)
    held_out = np.concatenate(sample.held_out())
    labels = sample.labels[held_out]
    fresh = tune_profiles(
        view, training, sample, folds, settings.coupling is None, rng, n_jobs, progress
    )
    rivals = [(p, p.predict_held_out(p.held_out_terms(sample))) for p in (fresh, running) if p]
    profiles, by_profiles = min(rivals, key=lambda rival: label_loss(rival[1], labels))
    exemplars, votes = None, [by_counts, by_profiles]
    if settings.coupling is None:
        exemplars = tune_exemplars(view, sample, rng)
        votes.append(exemplars.predict(sample.rows.take(held_out), held_out))
    blend, loss = fit_blend(np.array(votes), labels, TRUST[: len(votes)])
    if exemplars and len(labels) >= ENOUGH_HELD_OUT:  # they take most of a prediction's time
        lean, lean_loss = fit_blend(np.array(votes[:2]), labels, TRUST[:2])
        if lean_loss < loss + WORTH_THE_TIME:
            blend, exemplars = lean, None
    return replace(plain, priors=priors, blend=blend, profiles=profiles, exemplars=exemplars)


def update_committee(
    committee: Committee | None,
    settings: Settings,
    encoder: Encoder,
    rows: Rows,
    rng: np.random.Generator,
    n_jobs: int | None,
    progress: Progress,
) -> Committee:
    """The committee after ``rows``. Tuning recurs as the stream grows, at ever longer intervals."""
    counts = np.zeros(encoder.label.n_values, np.int64)
    if committee is None:
        batch = Sample.of(rows, counts, rng)
        return _tune(settings, encoder, batch, batch.bounded(), None, rng, n_jobs, progress)

    counts[: len(committee.tuned_counts)] = committee.sample.class_counts
    batch = Sample.of(rows, counts, rng)
    sample, profiles = committee.sample.followed_by(batch, encoder).bounded(), committee.profiles
    profiles = profiles and profiles.with_classes(len(counts))
    if profiles and len(batch.keys):
        replayed = sample.take(rng.integers(len(sample.keys), size=len(batch.keys)))
        profiles = profiles.nudged(replayed.followed_by(batch, encoder), rng, progress)
    if _is_due(committee, sample.class_counts, encoder):
        return _tune(settings, encoder, sample, sample, profiles, rng, n_jobs, progress)
    priors = committee.priors
    if (priors.n_values != encoder.n_values).any():
        priors = Priors.first_guess(settings, encoder, sample.rows).tuned_as(priors)
    return replace(committee, sample=sample, priors=priors, profiles=profiles)

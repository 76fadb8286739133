"""The four models, and how each turns values of its parameters into learners."""

from dataclasses import dataclass
from numbers import Integral
from typing import Any, Self

import numpy as np

from sklearn_rational._compile import kernel
from sklearn_rational._typing import FloatArray, IntArray
from sklearn_rational.categorization.families.layout import make_prior
from sklearn_rational.categorization.families.numeric import paper_normal
from sklearn_rational.categorization.inference.weights import retention_of
from sklearn_rational.categorization.rows import MISSING
from sklearn_rational.categorization.settings import NUMERIC_PRIOR_KEYS, SMALLEST
from sklearn_rational.categorization.tables.encoder import LABEL
from sklearn_rational.experiments._learners import Learner, Record, run_learners
from sklearn_rational.experiments._session import Schedule, Session
from sklearn_rational.experiments._similarity import Similarity, run_traces

Values = dict[str, Any]  # a number or an array for each parameter, or None for its default

_CLUSTERING = ("numeric_prior", "inference", "n_particles")
_SIMILARITY = ("sensitivity", "attention", "background", "distance")
_SHARED = ("exponent", "lapse", "half_life")
KEYWORDS = {
    "rational": ("coupling", "beta", "beta_label", *_SHARED, *_CLUSTERING),
    "per_category": ("coupling", "beta", *_SHARED, *_CLUSTERING),
    "exemplar": (*_SIMILARITY, *_SHARED),
    "prototype": (*_SIMILARITY, *_SHARED),
}
CHOICES = {
    "model": tuple(KEYWORDS),
    "inference": ("local_map", "particle_filter"),
    "distance": ("cityblock", "euclidean"),
}


@dataclass(frozen=True)
class Model:
    """The choices that are not numbers to fit."""

    name: str
    inference: str
    n_particles: int
    distance: str

    @classmethod
    def of(cls, keywords: dict[str, Any]) -> Self:
        for name, choices in CHOICES.items():
            if not isinstance(keywords[name], str) or keywords[name] not in choices:
                raise ValueError(f"{name} must be one of {choices}; got {keywords[name]!r}.")
        inference, n_particles = keywords["inference"], keywords["n_particles"]
        if not isinstance(n_particles, Integral) or n_particles < 1:
            raise ValueError(f"n_particles must be an integer of 1 or more; got {n_particles!r}.")
        if inference == "local_map" and n_particles != 1:
            raise ValueError(f"{n_particles=} needs inference='particle_filter'.")
        return cls(keywords["model"], inference, int(n_particles), keywords["distance"])

    @property
    def clusters(self) -> bool:
        """Whether its learners form clusters, which makes its predictions jump with a parameter."""
        return "coupling" in KEYWORDS[self.name]

    @property
    def samples(self) -> bool:
        """Whether its learners draw every seat at random."""
        return self.inference == "particle_filter"

    def schedule(self, session: Session) -> Schedule:
        return session.schedule if self.name == "rational" else session.supervised

    def run(
        self, values: Values, session: Session, orders: IntArray, seeds: IntArray, merge: bool
    ) -> Record:
        """Run a learner for each seed. With ``merge`` they share one order, and none repeats."""
        schedule, n_options = self.schedule(session), session.most_options
        if not self.clusters:
            exemplar = self.name == "exemplar"
            traces = session.exemplars if exemplar else session.lessons.codes[:, LABEL]
            return run_traces(
                self._similarity(values, session), schedule, traces, orders, n_options
            )
        learner = self.learner(values, session)
        record = run_learners(learner, schedule, orders, seeds, n_options, merge)
        if self.name == "per_category":
            record.beliefs[:] *= self.base_rates(learner, session, orders)
        return record

    def learner(self, values: Values, session: Session) -> Learner:
        """A clustering learner.

        One Dirichlet process for each of J categories seats a labelled stimulus exactly as the
        rational model does if no cluster can mix labels and the concentration is J times as large.
        """
        features, beta = session.features, values["beta"]
        betas = np.empty(len(features.n_values))
        betas[LABEL] = values.get("beta_label", SMALLEST)
        betas[LABEL + 1 :] = beta if isinstance(beta, float) else beta[features.discrete]
        betas, normal = betas.repeat(features.n_values), _normal_prior(values, session)
        prior = make_prior(values["coupling"], features.n_values, betas, normal)
        if self.name == "per_category":
            prior = prior._replace(concentration=prior.concentration * _n_labels(session))
        retention = retention_of(values["half_life"])
        return Learner(prior, retention, not self.samples, self.n_particles)

    def base_rates(self, learner: Learner, session: Session, orders: IntArray) -> FloatArray:
        """What the beliefs of a clustering learner are multiplied by on each trial."""
        factors = np.ones((*orders.shape, session.most_options))
        if self.name == "per_category":
            alpha = learner.prior.concentration / _n_labels(session)
            counts = np.empty(session.most_options)
            _weigh_categories(session.supervised, orders, alpha, learner.retention, counts, factors)
        return factors

    def check(self, session: Session) -> None:
        """Refuse trials that this model has no account of."""
        asked, shown = session.schedule.asked, session.schedule.rows.codes[: session.n_trials]
        if self.name == "per_category" and ((asked != LABEL) & (shown[:, LABEL] == MISSING)).any():
            raise ValueError(
                "model='per_category' needs the label of a stimulus whose feature is asked for."
            )

    def _similarity(self, values: Values, session: Session) -> Similarity:
        features, power = session.features, 1 + (self.distance == "euclidean")
        attention = values["attention"]
        attention = np.ones(len(features.names)) if attention is None else attention
        weights = values["sensitivity"] ** power * attention / attention.sum()
        return Similarity(
            session.layout,
            discrete=np.append(0.0, weights[features.discrete]),
            numeric=weights[features.numeric] * session.span**power,
            euclidean=power == 2,
            background=values["background"],
            retention=retention_of(values["half_life"]),
            counted=self.name == "exemplar",
        )


def _n_labels(session: Session) -> int:
    return max(1, int(session.features.n_values[LABEL]))


def _normal_prior(values: Values, session: Session) -> FloatArray | None:
    """The prior of the continuous features, in the session's standard units."""
    if not len(session.span):
        return None
    zeros = np.zeros(len(session.span))
    normal = paper_normal(zeros, zeros, zeros + 1)
    for j, key in enumerate(NUMERIC_PRIOR_KEYS):
        if (value := values[key]) is not None:
            if key == "mu_0":
                value = (value - session.centre) / session.span
            normal[:, j] = (value / session.span) ** 2 if key == "sigma_0" else value
    return normal


@kernel
def _weigh_categories(
    schedule: Schedule,
    orders: IntArray,
    alpha: float,
    retention: float,
    counts: FloatArray,
    out: FloatArray,
) -> None:
    """(n + 1) / (n + alpha) for a category with n members: its base rate over its total weight."""
    n_trials = orders.shape[1]
    for learner in range(len(orders)):
        for label in range(len(counts)):
            counts[label] = 0.0
        for t in range(n_trials):
            trial = orders[learner, t]
            for label in range(len(counts)):
                if schedule.asked[trial] == LABEL:
                    out[learner, t, label] = (counts[label] + 1) / (counts[label] + alpha)
                if schedule.learn[trial]:
                    taught = schedule.rows.codes[n_trials + trial, LABEL] == label
                    counts[label] = retention * counts[label] + taught

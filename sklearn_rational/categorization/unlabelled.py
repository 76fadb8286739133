"""What the mixture and the imputer share: learning a table that has no label."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any, Self

import numpy as np

from sklearn_rational._typing import FloatArray, IntArray, Seed
from sklearn_rational.categorization.base import RationalModel
from sklearn_rational.categorization.learning.clustering.fitting import Learner
from sklearn_rational.categorization.learning.clustering.migration import mixture_from_format_1
from sklearn_rational.categorization.learning.clustering.model import CorrelatedMixture
from sklearn_rational.categorization.readout.correlated import CorrelatedPredictive
from sklearn_rational.categorization.readout.published import PublishedPredictive
from sklearn_rational.categorization.readout.summaries import ClusterSummaries
from sklearn_rational.categorization.rows import Rows
from sklearn_rational.categorization.tables.batch import Batch
from sklearn_rational.categorization.tables.features import NUMERIC

WHOLE_COVERAGE = 0.9  # a sample that stands for this share of a stream can replace its model


class UnlabelledModel(RationalModel):
    """The rational model with its label column left missing."""

    _growth = 2.0
    _thorough = True
    _mixture: CorrelatedMixture  # only under "auto"

    def __init__(
        self,
        coupling: float | str = "auto",
        beta: Any = "auto",
        *,
        inference: str = "auto",
        n_particles: int | str = "auto",
        n_sweeps: int | str = "auto",
        categories: Any = "auto",
        numeric_features: Any = "auto",
        numeric_prior: dict[str, Any] | None = None,
        one_hot: Any = "auto",
        missing_values: Any = None,
        half_life: float | None = None,
        n_jobs: int | None = None,
        random_state: Seed = None,
        verbose: int = 0,
    ) -> None:
        self.coupling = coupling
        self.beta = beta
        self.inference = inference
        self.n_particles = n_particles
        self.n_sweeps = n_sweeps
        self.categories = categories
        self.numeric_features = numeric_features
        self.numeric_prior = numeric_prior
        self.one_hot = one_hot
        self.missing_values = missing_values
        self.half_life = half_life
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.verbose = verbose

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Learn a table, forgetting any earlier one.

        Parameters
        ----------
        X : array-like, sparse matrix or data frame of shape (n_samples, n_features)
            Discrete and numeric columns, with or without missing cells.
        y : None
            Ignored.
        sample_weight : array-like of shape (n_samples,), default=None
            A whole weight is that many copies of the row.

        Returns
        -------
        self : object
            The fitted estimator.
        """
        self._learn(X, None, sample_weight, first=True, streaming=False)
        return self

    def partial_fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Learn more rows. A call that is refused or interrupted changes nothing.

        Parameters
        ----------
        X : array-like, sparse matrix or data frame of shape (n_samples, n_features)
            The next rows. They may hold values that earlier rows did not.
        y : None
            Ignored.
        sample_weight : array-like of shape (n_samples,), default=None
            A whole weight is that many copies of the row.

        Returns
        -------
        self : object
            The fitted estimator.
        """
        self._learn(X, None, sample_weight, first=not self.__sklearn_is_fitted__(), streaming=True)
        return self

    def _learner(self, n_before: int) -> Learner:
        seed = [self._seed, n_before]
        return Learner(
            self._encoder, self._settings, seed, self.n_jobs, self.verbose, self._thorough
        )

    def _from_format_1(self, state: dict[str, Any]) -> dict[str, Any]:
        new = super()._from_format_1(state)
        if new.pop("_adaptive", None) is not None:
            new["_mixture"] = mixture_from_format_1(state, new["_encoder"])
            new.pop("_posterior", None)
        return new

    def _start(self, batch: Batch) -> None:
        model, latest = self._learner(0).start(batch), slice(-self._n_latest, None)
        labels, seats = model.labels[latest].copy(), model.seats[:, latest].copy()
        self._mixture = replace(model, labels=labels, seats=seats)
        self.__dict__.pop("_posterior", None)

    def _update(self, batch: Batch, decay: float) -> None:
        stream, model = self._stream, self._mixture.times(decay)
        is_due = stream.n_tuned == stream.n_rows and stream.coverage >= WHOLE_COVERAGE
        if model.outgrown and is_due and stream.sample is not None:
            # A sampled row stands for many, but is the evidence of one.
            weights = stream.sample.weights
            sample = replace(stream.sample, weights=weights / max(weights.mean(), 1))
            fresh = self._learner(0).start(sample)
            fresh = fresh.times(model.members.sum() / fresh.members.sum())
            model = replace(fresh, log_evidence=model.log_evidence)
        self._mixture = self._learner(self.n_samples_seen_).extend(model, batch)

    def _extend_published(self, batch: Batch, before: Any) -> None:
        self.__dict__.pop("_mixture", None)
        super()._extend_published(batch, before)

    @property
    def _predictive(self) -> CorrelatedPredictive | PublishedPredictive:
        if self._fitted_encoder.auto:
            return CorrelatedPredictive(self._mixture, self._encoder)
        return PublishedPredictive(self._posterior, self._encoder)

    @property
    def _best_profiles(self) -> Any:
        if self._fitted_encoder.auto:
            return ClusterSummaries(self._mixture, self._encoder)
        return super()._best_profiles

    def _cluster_weights(self, rows: Rows) -> Iterator[FloatArray]:
        return self._predictive.memberships(rows, new_cluster=True)

    @property
    def coupling_(self) -> float:
        """The coupling in use, given or learned."""
        if not self._fitted_encoder.auto:
            return super().coupling_
        return self._settings.coupling or 1 / (1 + self._mixture.prior.concentration)

    @property
    def beta_(self) -> FloatArray:
        """Each feature's beta, as a mean over its values; NaN for one that has none."""
        if not self._fitted_encoder.auto:
            return super().beta_
        coding, betas = self._mixture.coding, self._mixture.prior.discrete.betas
        slots = (column.slot for column in coding.columns[coding.n_unmodelled :])
        of_slot = {slot: beta for slot, beta in zip(slots, betas, strict=True) if slot >= 0}
        features = self._encoder.features
        return np.array(
            [np.nan if f.kind == NUMERIC else of_slot.get(f.slot, np.nan) for f in features]
        )

    @property
    def n_clusters_(self) -> int:
        """The number of clusters."""
        return len(self._best_profiles.sizes)

    @property
    def component_clusters_(self) -> IntArray:
        """The cluster of each component of the mixture, which is the component itself."""
        return np.arange(self.n_clusters_)

    @property
    def assignments_(self) -> IntArray:
        """The cluster of each row of the latest call."""
        return self._mixture.labels.copy() if self._fitted_encoder.auto else super().assignments_

    @property
    def partitions_(self) -> IntArray:
        """The cluster of each row of the latest call in every partition, (n_partitions, n_rows)."""
        if not self._fitted_encoder.auto:
            return super().partitions_
        return self._mixture.seats.astype(np.intp)

    @property
    def partition_weights_(self) -> FloatArray:
        """The weight of each of ``partitions_``; they sum to 1."""
        if not self._fitted_encoder.auto:
            return super().partition_weights_
        return np.full(n_chains := len(self._mixture.chains), 1 / n_chains)

    @property
    def log_marginal_likelihood_(self) -> float:
        """An estimate of the log probability of all the rows learned."""
        if not self._fitted_encoder.auto:
            return super().log_marginal_likelihood_
        return float(self._mixture.log_evidence)

"""What the mixture and the imputer share: learning a table that has no label."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any, Self

import numpy as np
from sklearn.utils.validation import check_is_fitted

from sklearn_rational._typing import FloatArray, IntArray, Seed
from sklearn_rational.categorization.base import RationalModel
from sklearn_rational.categorization.density.adaptive import Adaptive
from sklearn_rational.categorization.density.warp import Warp
from sklearn_rational.categorization.inference.posterior import Posterior
from sklearn_rational.categorization.readout.profiles import NumericProfile, Profiles
from sklearn_rational.categorization.rows import Rows
from sklearn_rational.categorization.tables.batch import Batch


class UnlabelledModel(RationalModel):
    """The rational model with its label column left missing."""

    _adaptive: Adaptive | None  # None for the published model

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
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.verbose = verbose

    def fit(self, X: Any, y: Any = None) -> Self:
        """Learn a table, forgetting any earlier one.

        Parameters
        ----------
        X : array-like, sparse matrix or data frame of shape (n_samples, n_features)
            Discrete and numeric columns, with or without missing cells.
        y : None
            Ignored.

        Returns
        -------
        self : object
            The fitted estimator.
        """
        self._learn(X, first=True, streaming=False)
        return self

    def partial_fit(self, X: Any, y: Any = None) -> Self:
        """Learn more rows. A call that is refused or interrupted changes nothing.

        Parameters
        ----------
        X : array-like, sparse matrix or data frame of shape (n_samples, n_features)
            The next rows. They may hold values that earlier rows did not.
        y : None
            Ignored.

        Returns
        -------
        self : object
            The fitted estimator.
        """
        self._learn(X, first=not self.__sklearn_is_fitted__(), streaming=True)
        return self

    def _start(self, batch: Batch) -> None:
        self._adaptive = Adaptive.fitted(
            batch.rows, self._encoder, self._settings, self._seed, self.n_jobs, self.verbose
        )

    def _update(self, batch: Batch, decay: float) -> None:
        assert self._adaptive is not None
        self._adaptive = self._adaptive.extended(
            batch.rows, self._encoder, self._settings, self.n_jobs, self.verbose
        )

    def _extend_published(self, batch: Batch, before: Any) -> None:
        self._adaptive = None
        super()._extend_published(batch, before)

    @property
    def _main(self) -> Posterior:
        check_is_fitted(self)
        return self._posterior if self._adaptive is None else self._adaptive.posterior

    @property
    def _warp(self) -> Warp:
        return Warp() if self._adaptive is None else self._adaptive.warp

    @property
    def _pooled_profiles(self) -> Profiles:
        main = self._main
        return Profiles(main.pooled, main.prior, self._encoder, self._warp)

    @property
    def _components(self) -> Profiles:
        """The best partition, before any of its components are joined."""
        return super()._best_profiles

    @property
    def component_clusters_(self) -> IntArray:
        """The cluster that each component of the best partition belongs to."""
        n_components = super().n_clusters_
        return np.arange(n_components) if self._adaptive is None else self._adaptive.groups

    @property
    def n_clusters_(self) -> int:
        """The number of clusters."""
        return int(self.component_clusters_.max()) + 1

    def _joining(self) -> Callable[[FloatArray], FloatArray]:
        """A function that sums the columns of components by cluster, and keeps a new one last."""
        groups = self.component_clusters_
        if len(groups) == self.n_clusters_:
            return lambda columns: columns
        groups = np.append(groups, self.n_clusters_)
        order = np.argsort(groups, kind="stable")
        starts = np.unique(groups[order], return_index=True)[1]

        def join(columns: FloatArray) -> FloatArray:
            n = columns.shape[1]
            return np.add.reduceat(columns[:, order[:n]], starts[starts < n], axis=1)

        return join

    @property
    def _best_profiles(self) -> Profiles:
        return replace(self._components, clusters=self._joining()(self._components.clusters))

    def _cluster_weights(self, rows: Rows, *, new_cluster: bool = True) -> Iterator[FloatArray]:
        join, chunks = self._joining(), self._components.memberships(rows, new_cluster=new_cluster)
        return (join(weights) for _, weights, _ in chunks)

    def _plausible(self, values: FloatArray, profile: NumericProfile) -> FloatArray:
        """Keep numbers within the range seen, and whole in a column of whole numbers."""
        values = values.clip(*profile.seen_range)
        return np.rint(values) if self._encoder.scales.grain[profile.slot] else values

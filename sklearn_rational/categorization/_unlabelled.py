"""What the mixture and the imputer share: learning a table that has no label."""

from typing import Any, Self

import numpy as np
from sklearn.utils.validation import check_is_fitted

from sklearn_rational._progress import Progress
from sklearn_rational._typing import BoolArray, FloatArray, Seed
from sklearn_rational.categorization._adaptive import Adaptive
from sklearn_rational.categorization._base import RationalModel
from sklearn_rational.categorization._clusters import Rows
from sklearn_rational.categorization._encoder import Encoder
from sklearn_rational.categorization._features import DISCRETE, ONE_HOT
from sklearn_rational.categorization._posterior import Posterior
from sklearn_rational.categorization._profiles import NumericProfile, Profiles
from sklearn_rational.categorization._settings import Settings, published_prior
from sklearn_rational.categorization._warp import Warp


class UnlabelledModel(RationalModel):
    """The rational model with its label column left missing."""

    _adaptive: Adaptive | None  # None for the published model
    _whole: BoolArray  # for each numeric column, whether it has held whole numbers only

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
        return self._learn(X, first=True)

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
        return self._learn(X, first=not self.__sklearn_is_fitted__())

    def _learn(self, X: Any, *, first: bool) -> Self:
        with self._all_or_nothing():
            before = None if first else (self._encoder, self._settings)
            rows = self._learn_rows(X, first=first)
            encoder, settings = self._encoder, self._settings
            if first:
                self._adaptive, self._whole = None, np.ones(0, bool)
            self._note_whole_columns(rows)
            if settings.all_given:
                self._extend_published(rows, before)
            elif self._adaptive is None:
                self._adaptive = Adaptive.fitted(
                    rows, encoder, settings, self._seed, self.n_jobs, self.verbose
                )
            else:
                self._adaptive = self._adaptive.extended(
                    rows, encoder, settings, self.n_jobs, self.verbose
                )
        return self

    def _extend_published(self, rows: Rows, before: tuple[Encoder, Settings] | None) -> None:
        same = before is not None and before[0] is self._encoder and before[1] == self._settings
        prior = self._posterior.prior if same else published_prior(self._settings, self._encoder)
        if before is None:
            self._posterior = Posterior.before_any_row(prior, self._settings.method(self._seed))
        work = self._posterior.method.work(len(rows.codes))
        with Progress(self.verbose, "Seating rows", work) as progress:
            self._posterior = self._posterior.extended(prior, rows, self.n_jobs, progress)

    def _note_whole_columns(self, rows: Rows) -> None:
        scales = self._encoder.scales
        raw = (rows.numbers + scales.centre) * scales.unit
        whole = ~(np.abs(raw - np.rint(raw)) > 1e-14 * (scales.unit + np.abs(raw))).any(axis=0)
        whole[: len(self._whole)] &= self._whole
        self._whole = whole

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

    def _plausible(self, values: FloatArray, profile: NumericProfile) -> FloatArray:
        """Keep numbers within the range seen, and whole in a column of whole numbers."""
        values = values.clip(*profile.seen_range)
        return np.rint(values) if self._whole[profile.slot] else values

    @property
    def coupling_(self) -> float:
        """The coupling in use, given or learned."""
        return self._settings.coupling or 1 / (1 + self._main.prior.concentration)

    @property
    def beta_(self) -> FloatArray:
        """Each feature's beta, as a mean over its values; NaN for one that is not discrete."""
        prior = self._main.prior
        return np.array(
            [
                prior.pseudo[prior.values(self._warp.column(f.slot))].mean()
                if f.kind in (DISCRETE, ONE_HOT)
                else np.nan
                for f in self._encoder.features
            ]
        )

"""The classifier."""

from dataclasses import replace
from typing import Any, Self

import numpy as np
from sklearn.base import ClassifierMixin

from sklearn_rational._progress import Progress
from sklearn_rational._typing import FloatArray, Seed
from sklearn_rational.categorization._base import RationalModel
from sklearn_rational.categorization._clusters import Rows
from sklearn_rational.categorization._encoder import LABEL
from sklearn_rational.categorization._features import as_array, in_order
from sklearn_rational.categorization._labels import declare_classes, learn_labels
from sklearn_rational.categorization._posterior import Posterior
from sklearn_rational.categorization._settings import published_prior


class RationalCategorizer(ClassifierMixin, RationalModel):
    """Anderson's rational model of categorization."""

    def __init__(
        self,
        coupling: float | str = "auto",
        beta: Any = "auto",
        beta_label: float | str = "auto",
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
        self.beta_label = beta_label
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

    def fit(self, X: Any, y: Any) -> Self:
        if y is None:
            raise ValueError(
                "RationalCategorizer requires y to be passed, but the target y is None."
            )
        return self._learn(X, y, None, first=True, needs_label=True)

    def partial_fit(self, X: Any, y: Any = None, classes: Any = None) -> Self:
        return self._learn(X, y, classes, first=not self.__sklearn_is_fitted__(), needs_label=False)

    def _learn(self, X: Any, y: Any, classes: Any, *, first: bool, needs_label: bool) -> Self:
        with self._all_or_nothing():
            before = None if first else (self._encoder, self._settings)
            rows = self._learn_rows(X, first=first)
            label = self._encoder.label
            if classes is not None:
                label = declare_classes(label, classes)
            if y is not None:
                label, rows.codes[:, LABEL] = learn_labels(label, y, len(rows.codes))
            if needs_label and not label.codes:
                raise ValueError("Input y contains NaN only: fit needs at least one label.")
            if label is not self._encoder.label:
                self._encoder = replace(self._encoder, label=label)
            same_prior = (
                before is not None and before[0] is self._encoder and before[1] == self._settings
            )
            self._extend_published(rows, first, same_prior)
        return self

    def _extend_published(self, rows: Rows, first: bool, same_prior: bool) -> None:
        prior = (
            self._posterior.prior if same_prior else published_prior(self._settings, self._encoder)
        )
        if first:
            self._posterior = Posterior.before_any_row(prior, self._settings.method(self._seed))
        with Progress(
            self.verbose, "Seating rows", self._posterior.method.work(len(rows.codes))
        ) as progress:
            self._posterior = self._posterior.extended(prior, rows, self.n_jobs, progress)

    @property
    def classes_(self) -> np.ndarray:
        return as_array(in_order(self._fitted_encoder.label.codes))

    def predict_proba(self, X: Any) -> FloatArray:
        rows, codes = self._encode(X), self._encoder.label.codes
        if not codes:
            raise ValueError("The model has seen no label yet: pass y or classes to partial_fit.")
        probabilities = self._posterior.column_probabilities(rows, LABEL)
        order = [codes[value] for value in in_order(codes)]
        return probabilities if order == sorted(order) else probabilities[:, order]

    def predict_log_proba(self, X: Any) -> FloatArray:
        return np.log(self.predict_proba(X))

    def predict(self, X: Any) -> np.ndarray:
        best = self.predict_proba(X).argmax(axis=1)
        return self.classes_[best]

"""The classifier."""

from collections.abc import Iterator
from typing import Any, Self

import numpy as np
from sklearn.base import ClassifierMixin
from sklearn.utils.validation import check_is_fitted

from sklearn_rational._progress import Progress
from sklearn_rational._running import require_memory
from sklearn_rational._typing import FloatArray, Seed
from sklearn_rational.categorization.base import RationalModel
from sklearn_rational.categorization.committee.members import (
    MEMBERS,
    Committee,
    committee_method,
    update_committee,
)
from sklearn_rational.categorization.committee.relevance import feature_relevance
from sklearn_rational.categorization.families.discrete import value_probabilities
from sklearn_rational.categorization.inference.posterior import Posterior
from sklearn_rational.categorization.inference.prediction import (
    column_probabilities,
    with_new_cluster,
)
from sklearn_rational.categorization.rows import Rows
from sklearn_rational.categorization.tables.batch import Batch
from sklearn_rational.categorization.tables.cells import as_array, in_order
from sklearn_rational.categorization.tables.encoder import LABEL


class RationalCategorizer(ClassifierMixin, RationalModel):
    """Anderson's rational model of categorization, as a classifier.

    A Dirichlet process mixture groups the rows into as many clusters as they call for, with the
    label as one more feature. It takes tables as they come: strings, integers, categoricals,
    numbers, missing cells and one-hot blocks.

    With numbers for ``coupling``, ``beta`` and ``beta_label`` this is exactly the published model.
    Each that is "auto" is learned on held-out rows. When both betas are, the prediction is a
    committee's: the clusters as counted, the same clusters with profiles tuned to the label, and
    stored exemplars. See :doc:`/categorizer`.

    Parameters
    ----------
    coupling : float in (0, 1) or "auto", default="auto"
        The prior probability that two rows share a cluster. Higher means fewer clusters.
    beta : float, array-like of shape (n_features,) or "auto", default="auto"
        The prior count of each value of a discrete feature in each cluster. Lower means purer
        clusters. A one-hot block is one feature.
    beta_label : float or "auto", default="auto"
        The same for the label.
    inference : {"auto", "gibbs", "local_map", "particle_filter"}, default="auto"
        How partitions are found. "local_map" and "particle_filter" see each row once, in order.
        "auto" is "gibbs": chains that sweep the rows of the first call and then grow row by row.
    n_particles : int or "auto", default="auto"
        The number of particles (100 if "auto") or Gibbs chains (up to 4 if "auto").
    n_sweeps : int or "auto", default="auto"
        Gibbs sweeps after the first pass. "auto" is 20, or up to 10 if any prior is learned.
    categories : "auto" or list of array-like, default="auto"
        The values of each feature, which makes it discrete; None for a feature that is to be read
        from the data. Learning a value that is not listed is an error.
    numeric_features : "auto", None, or array-like of str, int or bool, default="auto"
        The numeric columns, by name, index or mask; all others are discrete. Under "auto" a column
        of numbers is numeric if it has more than 10 distinct values or any that is not whole.
    numeric_prior : dict, default=None
        Any of ``mu_0``, ``sigma_0``, ``lambda_0`` and ``a_0``, each a number or one for each
        numeric column. The defaults are the papers': the mean, a quarter of the range, 1 and 1.
    one_hot : "auto", False or list of int, default="auto"
        The width of each block of columns, in order, with 1 for an ordinary column. "auto" reads
        0/1 columns as a block only where the first call leaves no real doubt; False never does.
    n_jobs : int, default=None
        How many chains or folds joblib runs at once. It does not change the result.
    random_state : int, RandomState instance or None, default=None
        An int makes the result repeatable.
    verbose : int, default=0
        Whether to show progress bars.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        The sorted classes.
    categories_ : list of ndarray
        The sorted values of each feature; empty for one that is not discrete.
    feature_types_ : list of str
        "discrete", "one_hot", "numeric", "identifier" (left out) or "empty" (no value yet).
    one_hot_ : list of int
        The number of input columns of each feature.
    coupling_ : float
        The coupling, given or learned.
    beta_ : ndarray of shape (n_features,)
        Each feature's beta, as a mean over its values; NaN for one that is not discrete.
    beta_label_ : float
        The label's beta, as a mean over the classes.
    feature_relevance_ : ndarray of shape (n_features,)
        How far predictions move, in nats, when a feature is shuffled. Only if a prior is "auto".
    member_weights_ : dict of str to float
        The weight of "counts", "profiles" and "exemplars" in the prediction.
    n_clusters_ : int
        The number of clusters in the most probable partition.
    assignments_ : ndarray of shape (n_samples,)
        That partition's cluster for each row of the latest call.
    partitions_ : ndarray of shape (n_partitions, n_samples)
        The same for every chain or distinct particle.
    partition_weights_ : ndarray of shape (n_partitions,)
        Their weights.
    log_marginal_likelihood_ : float
        The sum over all rows of log p(row, label | earlier rows).
    n_samples_seen_ : int
        The number of rows learned.
    n_features_in_ : int
        The number of input columns.
    feature_names_in_ : ndarray of shape (n_features_in_,)
        Their names, if ``X`` had any.

    See Also
    --------
    RationalMixture : The same model without a label.
    RationalImputer : Fills missing cells with it.

    Examples
    --------
    >>> from sklearn_rational import RationalCategorizer
    >>> X = [["red", 150.5], ["red", None], ["yellow", 118.0], ["yellow", 121.5]] * 5
    >>> y = ["apple", "apple", "banana", "banana"] * 5
    >>> RationalCategorizer(random_state=0).fit(X, y).predict([["yellow", None]])
    array(['banana'], dtype=object)

    Anderson's own example, with his parameters:

    >>> X = [[1, 1, 1, 1], [1, 0, 1, 0], [1, 0, 1, 1], [0, 0, 0, 0], [0, 1, 0, 1], [0, 1, 0, 0]]
    >>> model = RationalCategorizer(coupling=0.5, beta=1, beta_label=1, inference="local_map")
    >>> model.fit(X, [1, 1, 0, 0, 1, 0]).assignments_
    array([0, 0, 0, 1, 2, 1])
    """

    _committee: Committee | None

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
        """Learn these rows and forget any others.

        Parameters
        ----------
        X : array-like, sparse matrix or data frame of shape (n_samples, n_features)
            Discrete and numeric columns, with or without missing cells.
        y : array-like of shape (n_samples,)
            The labels. A row whose label is None or NaN is learned without one.

        Returns
        -------
        self : object
            The fitted estimator.
        """
        if y is None:
            raise ValueError(
                "RationalCategorizer requires y to be passed, but the target y is None."
            )
        with self._all_or_nothing():
            self._learn(X, y, first=True, streaming=False)
            if not self._encoder.label.codes:
                raise ValueError("Input y contains NaN only: fit needs at least one label.")
        return self

    def partial_fit(self, X: Any, y: Any = None, classes: Any = None) -> Self:
        """Learn more rows, also after ``fit``. A refused or interrupted call changes nothing.

        Parameters
        ----------
        X : array-like, sparse matrix or data frame of shape (n_samples, n_features)
            The next rows. They may hold values that earlier rows did not.
        y : array-like of shape (n_samples,), default=None
            Their labels, which may include new classes. None learns the rows without labels.
        classes : array-like of shape (n_classes,), default=None
            All the classes there will be. Once given, any other label is an error.

        Returns
        -------
        self : object
            The fitted estimator.
        """
        self._learn(X, y, None, classes, first=not self.__sklearn_is_fitted__(), streaming=True)
        return self

    def _start(self, batch: Batch) -> None:
        self._committee = None
        self._update(batch, 1.0)

    def _update(self, batch: Batch, decay: float) -> None:
        rows, first = batch.rows, self._committee is None
        rng = np.random.default_rng([self._seed, self.n_samples_seen_])
        with Progress(self.verbose, "Tuning") as progress:
            self._committee = update_committee(
                self._committee, self._settings, self._encoder, rows, rng, self.n_jobs, progress
            )
            prior = self._committee.priors.for_seating
            if first:
                method = committee_method(self._settings, rows, self._seed)
                self._posterior = Posterior.before_any_row(prior, method)
            self._posterior = self._posterior.extended(prior, rows, self.n_jobs, progress)

    def _extend_published(self, batch: Batch, before: Any) -> None:
        self._committee = None
        super()._extend_published(batch, before)

    def _probabilities(self, rows: Rows) -> FloatArray:
        """P(label | row), by the label's codes."""
        if self._committee is None:
            return column_probabilities(self._posterior.pooled, self._posterior.prior, rows, LABEL)
        return self._committee.predict(self._posterior, rows)

    def predict_proba(self, X: Any) -> FloatArray:
        """The probability of each class.

        Parameters
        ----------
        X : array-like, sparse matrix or data frame of shape (n_samples, n_features)
            The rows. A value that is not in ``categories_`` counts as missing.

        Returns
        -------
        probabilities : ndarray of shape (n_samples, n_classes)
            In the order of ``classes_``.
        """
        rows, codes = self._encode(X), self._encoder.label.codes
        if not codes:
            raise ValueError("The model has seen no label yet: pass y or classes to partial_fit.")
        require_memory(8 * len(rows.codes) * len(codes), f"Predicting {len(codes):,} classes for X")
        probabilities = self._probabilities(rows)
        order = [codes[value] for value in in_order(codes)]
        return probabilities if order == sorted(order) else probabilities[:, order]

    def predict_log_proba(self, X: Any) -> FloatArray:
        """The log of ``predict_proba``.

        Parameters
        ----------
        X : array-like, sparse matrix or data frame of shape (n_samples, n_features)
            The rows.

        Returns
        -------
        log_probabilities : ndarray of shape (n_samples, n_classes)
            In the order of ``classes_``.
        """
        return np.log(self.predict_proba(X))

    def predict(self, X: Any) -> np.ndarray:
        """The most probable class.

        Parameters
        ----------
        X : array-like, sparse matrix or data frame of shape (n_samples, n_features)
            The rows.

        Returns
        -------
        y : ndarray of shape (n_samples,)
            One of ``classes_`` for each row.
        """
        best = self.predict_proba(X).argmax(axis=1)
        return self.classes_[best]

    def _cluster_weights(self, rows: Rows) -> Iterator[FloatArray]:
        """Under a committee, each class's probability is shared out among that class's clusters."""
        if self._committee is None or not self._encoder.label.codes:
            yield from super()._cluster_weights(rows)
            return
        main = self._main
        shares = value_probabilities(
            with_new_cluster(main.partitions.clusters(main.best)), main.prior, LABEL
        )
        for chunk, weights, _ in self._best_profiles.memberships(rows):
            yield weights * (
                (self._probabilities(rows.take(chunk)) / (weights @ shares.T)) @ shares
            )

    @property
    def classes_(self) -> np.ndarray:
        """The sorted classes."""
        return as_array(in_order(self._fitted_encoder.label.codes))

    @property
    def beta_label_(self) -> float:
        """The label's beta, given or learned, as a mean over the classes."""
        check_is_fitted(self)
        if self._committee is None or self._settings.beta_label:
            return self._settings.beta_label or np.nan
        return float(self._committee.priors.strengths[LABEL] / max(self._encoder.label.n_values, 1))

    @property
    def member_weights_(self) -> dict[str, float]:
        """The weight of each member of the committee in the prediction."""
        check_is_fitted(self)
        weights = [1.0] if self._committee is None else self._committee.blend.weights.tolist()
        return dict.fromkeys(MEMBERS, 0.0) | dict(zip(MEMBERS, weights, strict=False))

    @property
    def feature_relevance_(self) -> FloatArray:
        """How far the predictions move, in nats, when each feature is shuffled."""
        check_is_fitted(self)
        if self._committee is None:
            raise AttributeError(
                "feature_relevance_ needs the sample of rows that is kept only when coupling, beta "
                "or beta_label is 'auto'."
            )
        return feature_relevance(self._probabilities, self._committee.sample.rows, self._encoder)

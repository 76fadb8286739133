"""The classifier."""

import warnings
from dataclasses import replace
from typing import Any, Self

import numpy as np
from sklearn.base import ClassifierMixin
from sklearn.exceptions import NotFittedError
from sklearn.metrics import accuracy_score
from sklearn.utils import gen_batches
from sklearn.utils.validation import check_is_fitted

from sklearn_rational._report import Report
from sklearn_rational._running import require_memory
from sklearn_rational._typing import FloatArray, IntArray, Seed
from sklearn_rational.categorization.base import RationalModel
from sklearn_rational.categorization.inference.prediction import column_probabilities
from sklearn_rational.categorization.learning.class_weights import class_weights
from sklearn_rational.categorization.learning.refinement.attribution import (
    cell_contributions,
    mean_sizes,
)
from sklearn_rational.categorization.learning.refinement.fitting import Context, refine
from sklearn_rational.categorization.learning.refinement.migration import refined_from_format_1
from sklearn_rational.categorization.learning.refinement.model import RefinedClusters
from sklearn_rational.categorization.learning.refinement.retuning import has_shifted, retuned
from sklearn_rational.categorization.learning.refinement.updating import updated
from sklearn_rational.categorization.readout import attention, contributions
from sklearn_rational.categorization.readout.account import Overview
from sklearn_rational.categorization.rows import MISSING
from sklearn_rational.categorization.tables.batch import Batch
from sklearn_rational.categorization.tables.cells import as_array, in_order
from sklearn_rational.categorization.tables.encoder import LABEL
from sklearn_rational.categorization.tables.labels import present_labels

NUMBERS_A_CHUNK = 2**21
LEAST_FACTOR = 1e-100  # keeps log probabilities finite
NO_LABEL = "The model has seen no label yet: pass y to partial_fit."


class RationalCategorizer(ClassifierMixin, RationalModel):
    """Anderson's rational model of categorization, as a classifier.

    A Dirichlet process mixture groups the rows into as many clusters as they call for, with the
    label as one more feature. It takes tables as they come: strings, integers, categoricals,
    numbers, missing cells and one-hot blocks.

    With numbers for ``coupling``, ``beta`` and ``beta_label`` this is exactly the published model.
    If any is "auto", the clusters are then refined on the label loss, each attends to few features,
    and a given number holds in that model. See :doc:`/categorizer`.

    Parameters
    ----------
    coupling : float in (0, 1) or "auto", default="auto"
        The prior probability that two rows share a cluster. Higher means fewer clusters.
    beta : float, array-like of shape (n_features,) or "auto", default="auto"
        The strength of the prior on each feature. In the published model it is the prior count of
        each value in each cluster. Lower means sharper clusters that attend to more features. A
        one-hot block is one feature.
    beta_label : float or "auto", default="auto"
        The prior count of each class in each cluster.
    inference : {"auto", "gibbs", "local_map", "particle_filter"}, default="auto"
        How partitions are found. "local_map" and "particle_filter" see each row once, in order.
        "auto" is "gibbs": chains that sweep the rows of the first call and then grow row by row.
    n_particles : int or "auto", default="auto"
        The number of particles (100 if "auto") or Gibbs chains (4, or 1 if a prior is "auto").
    n_sweeps : int or "auto", default="auto"
        Gibbs sweeps after the first pass. "auto" is 20, or none if a prior is "auto".
    class_weight : dict, "balanced" or None, default=None
        How much each class matters; its predicted odds grow in proportion. "balanced" gives every
        class the same total weight; in a stream, it goes by the rows so far.
    half_life : float, default=None
        After this many further rows, a row counts half. None never forgets.
    missing_values : scalar or list, default=None
        Further markers of a gap, such as ``-999`` or ``"?"``.
    categories : "auto" or list of array-like, default="auto"
        The values of each feature, which makes it discrete; None for a feature that is to be read
        from the data. Learning a value that is not listed is an error.
    numeric_features : "auto", None, or array-like of str, int or bool, default="auto"
        The numeric columns, by name, index or mask; all others are discrete. See :doc:`/tables`.
    numeric_prior : dict, default=None
        For the published model, any of ``mu_0``, ``sigma_0``, ``lambda_0`` and ``a_0``, each a
        number or one for each numeric column. The defaults are the papers': the mean, a quarter of
        the range, 1 and 1.
    one_hot : "auto", False or list of int, default="auto"
        The width of each block of columns, in order, with 1 for an ordinary column. "auto" reads
        0/1 columns as a block only where the first call leaves no real doubt; False never does.
    n_jobs : int, default=None
        How many chains or replicas joblib runs at once. It does not change the result.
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
        The coupling, given or chosen.
    beta_ : ndarray of shape (n_features,)
        Each feature's beta, given or learned; NaN for a number in the published model.
    beta_label_ : float
        The label's beta, as a mean over the classes.
    feature_importances_ : ndarray of shape (n_features_in_,)
        In proportion to the mean size of each input column's ``contributions``; they sum to 1. All
        columns of a one-hot block have the same.
    feature_relevance_ : ndarray of shape (n_features,)
        That mean size for each feature, in nats.
    n_clusters_ : int
        The number of clusters that predict, or of those in the most probable partition.
    assignments_ : ndarray of shape (n_samples,)
        The cluster of each row of the latest call.
    partitions_ : ndarray of shape (n_partitions, n_samples)
        The same for every chain or distinct particle. If a prior is "auto", there is one.
    partition_weights_ : ndarray of shape (n_partitions,)
        Their weights.
    log_marginal_likelihood_ : float
        The sum over all rows of log p(row, label | earlier rows). If a prior is "auto", that of
        log p(label | row), estimated on held-out rows.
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

    _reads_sparse = True
    _working_copies = 0  # it trains on a bounded part of the rows, and checks that itself
    _sample_rows = 2**14
    _refined: RefinedClusters | None  # under "auto", from the first label on
    _seats: IntArray  # the cluster of each row of the latest call
    _tuned_weights: FloatArray  # the weight of each class at the latest tuning
    _class_factors: FloatArray | None  # on the published model's predictions, or else on the rows
    _class_totals: FloatArray  # the weight of each class so far, if there is a class_weight

    def __init__(
        self,
        coupling: float | str = "auto",
        beta: Any = "auto",
        beta_label: float | str = "auto",
        *,
        inference: str = "auto",
        n_particles: int | str = "auto",
        n_sweeps: int | str = "auto",
        class_weight: dict[Any, float] | str | None = None,
        half_life: float | None = None,
        missing_values: Any = None,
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
        self.class_weight = class_weight
        self.half_life = half_life
        self.missing_values = missing_values
        self.categories = categories
        self.numeric_features = numeric_features
        self.numeric_prior = numeric_prior
        self.one_hot = one_hot
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.verbose = verbose

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Learn these rows and forget any others.

        Parameters
        ----------
        X : array-like, sparse matrix or data frame of shape (n_samples, n_features)
            Discrete and numeric columns, with or without missing cells.
        y : array-like of shape (n_samples,)
            The labels. A row whose label is None or NaN is learned without one.
        sample_weight : array-like of shape (n_samples,), default=None
            A whole weight is that many copies of the row.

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
            self._learn(X, y, sample_weight, first=True, streaming=False)
            if not self._encoder.label.codes:
                raise ValueError("Input y contains NaN only: fit needs at least one label.")
        return self

    def partial_fit(
        self, X: Any, y: Any = None, classes: Any = None, sample_weight: Any = None
    ) -> Self:
        """Learn more rows, also after ``fit``. A refused or interrupted call changes nothing.

        Parameters
        ----------
        X : array-like, sparse matrix or data frame of shape (n_samples, n_features)
            The next rows. They may hold values that earlier rows did not.
        y : array-like of shape (n_samples,), default=None
            Their labels, which may include new classes. None learns the rows without labels.
        classes : array-like of shape (n_classes,), default=None
            All the classes there will be. Once given, any other label is an error.
        sample_weight : array-like of shape (n_samples,), default=None
            A whole weight is that many copies of the row.

        Returns
        -------
        self : object
            The fitted estimator.
        """
        first = not self.__sklearn_is_fitted__()
        self._learn(X, y, sample_weight, classes, first=first, streaming=True)
        return self

    def _weighted(self, batch: Batch, *, first: bool, streaming: bool) -> Batch:
        if first:
            self._refined, self._class_totals = None, np.zeros(0)
            if self._settings.numeric_prior and not self._is_published:
                warnings.warn(
                    "numeric_prior is a prior of the published model, and has no effect while "
                    "coupling, beta or beta_label is 'auto'.",
                    stacklevel=4,
                )
        self._class_factors = None
        if self.class_weight is None:
            return batch
        factors, self._class_totals = class_weights(
            self.class_weight, self._encoder.label, batch, self._class_totals, streaming=streaming
        )
        if self._is_published and factors.any():  # copies of rows would only narrow its clusters
            self._class_factors = np.maximum(factors / factors.max(), LEAST_FACTOR)
            return batch
        if not (self._is_published or streaming):  # in a stream they change from call to call
            self._class_factors = factors
        weights = batch.weights * np.append(factors, 1)[batch.rows.codes[:, LABEL]]
        return replace(batch, weights=weights)

    def _is_due(self, batch: Batch) -> bool:
        """Also when one class has grown fast, as in a stream that is sorted by class."""
        if (due := super()._is_due(batch)) or self._refined is None:
            return due
        return has_shifted(self._refined, batch, self._tuned_weights, self._growth)

    def _start(self, batch: Batch) -> None:
        if not batch.weights[batch.rows.codes[:, LABEL] != MISSING].any():
            self._seats = np.zeros(self._n_latest, np.uint8)
            return
        self._keep(*refine(batch, self._context))
        self._tuned_weights = self._model.class_weights

    def _update(self, batch: Batch, decay: float) -> None:
        if self._refined is None:
            self._start(batch)
            return
        rng = np.random.default_rng([self._seed, self.n_samples_seen_])
        self._keep(*updated(self._refined, batch, self._stream.sample, decay, self._encoder, rng))

    def _retune(self, sample: Batch) -> None:
        if self._refined is not None:
            self._keep(*retuned(self._refined, self._seats, sample, self._context))
            self._tuned_weights = self._model.class_weights

    @property
    def _context(self) -> Context:
        return Context(
            self._encoder,
            self._settings,
            self._seed,
            self.n_jobs,
            self.verbose,
            self._class_factors,
        )

    def _keep(self, refined: RefinedClusters, seats: IntArray) -> None:
        self._refined = refined
        self._seats = seats[-self._n_latest :].astype(np.min_scalar_type(seats.max()))

    def _from_format_1(self, state: dict[str, Any]) -> dict[str, Any]:
        new: dict[str, Any] = {"class_weight": None} | super()._from_format_1(state)
        if "_encoder" in new:
            new |= {"_refined": None, "_class_totals": np.zeros(0), "_class_factors": None}
            if new.pop("_committee") is not None:
                new["_refined"], new["_seats"] = refined_from_format_1(state, new["_encoder"])
                new["_tuned_weights"] = state["_committee"]["tuned_counts"]
                del new["_posterior"]
        return new

    @property
    def _is_published(self) -> bool:
        return not self._fitted_encoder.auto

    @property
    def _model(self) -> RefinedClusters:
        if self._refined is None:
            raise NotFittedError(NO_LABEL)
        return self._refined

    def _probabilities(self, batch: Batch) -> FloatArray:
        """P(label | row), by the label's codes."""
        if self._is_published:
            posterior = self._posterior
            found = column_probabilities(posterior.pooled, posterior.prior, batch.rows, LABEL)
            if self._class_factors is not None:
                found *= self._class_factors
                found /= found.sum(axis=1, keepdims=True)
            return found
        if self._refined is None:
            n_classes = self._encoder.label.n_values
            return np.full((len(batch), n_classes), 1 / n_classes)
        return self._refined.predict(batch)

    def _by_class(self, values: FloatArray) -> FloatArray:
        """In place, put the last axis in the order of ``classes_`` instead of the codes'."""
        codes = self._encoder.label.codes
        order = [codes[value] for value in in_order(codes)]
        if order != sorted(order):
            for chunk in gen_batches(len(values), 1 + NUMBERS_A_CHUNK // values[0].size):
                values[chunk] = values[chunk][..., order]
        return values

    def _rows_to_predict(self, X: Any, n_outputs: int = 1) -> Batch:
        """Encode rows, for each of which ``n_outputs`` numbers a class will be returned."""
        batch, n_classes = self._encode_batch(X), self._encoder.label.n_values
        if not n_classes:
            raise NotFittedError(NO_LABEL)
        n_bytes = 8 * len(batch) * n_outputs * n_classes
        require_memory(n_bytes, f"A result for {len(batch):,} rows and {n_classes:,} classes")
        return batch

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
        return self._by_class(self._probabilities(self._rows_to_predict(X)))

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
        return np.log(probabilities := self.predict_proba(X), out=probabilities)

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
        batch = self._rows_to_predict(X, 0)
        chunks = gen_batches(len(batch), 1 + NUMBERS_A_CHUNK // self._encoder.label.n_values)
        best = [self._by_class(self._probabilities(batch.take(c))).argmax(axis=1) for c in chunks]
        return self.classes_[np.concatenate(best)]

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The accuracy on the rows that have a label.

        Parameters
        ----------
        X : array-like, sparse matrix or data frame of shape (n_samples, n_features)
            The rows.
        y : array-like of shape (n_samples,)
            Their labels.
        sample_weight : array-like of shape (n_samples,), default=None
            Their weights.

        Returns
        -------
        accuracy : float
            The share of those rows for which ``predict`` is right.
        """
        predicted = self.predict(X)
        present, labels = present_labels(y, len(predicted))
        weights = None if sample_weight is None else np.asarray(sample_weight)[present]
        return float(accuracy_score(labels, predicted[present], sample_weight=weights))

    def contributions(self, X: Any) -> FloatArray:
        """How much each column, against not knowing it, raises the log probability of each class.

        A one-hot block's contribution stands at its column that is 1. Where columns work together,
        contributions need not sum to the prediction.

        Parameters
        ----------
        X : array-like, sparse matrix or data frame of shape (n_samples, n_features)
            The rows.

        Returns
        -------
        contributions : ndarray of shape (n_samples, n_features_in_, n_classes)
            In nats, in the order of ``classes_``.

        Examples
        --------
        >>> from sklearn_rational import RationalCategorizer
        >>> X = [[colour, size] for colour in ("red", "yellow") for size in "SML"] * 20
        >>> y = ["apple" if colour == "red" else "banana" for colour, _ in X]
        >>> model = RationalCategorizer(random_state=0).fit(X, y)
        >>> by_colour, by_size = model.contributions([["red", "M"]])[0, :, 0]
        >>> print(f"{by_colour:.1f} {abs(by_size):.1f}")
        0.7 0.0
        """
        batch = self._rows_to_predict(X, len(self._fitted_encoder.names))
        if self._is_published:
            cells = contributions.by_hiding(self._probabilities, batch, self._encoder)
        else:
            cells = cell_contributions(self._model, batch)
        return self._by_class(contributions.by_column(cells, batch, self._encoder))

    def _overview(self) -> Overview:
        if self._is_published:
            return super()._overview()
        return attention.overview(self._model, self._encoder)

    def describe_clusters(self) -> Report:
        """Say what each cluster is like.

        Returns
        -------
        report : Report
            A dict of columns, with one row a cluster: ``cluster``, ``n_rows``, the ``share of``
            each label, a ``summary`` of what draws rows to it, and for each feature its most
            frequent value or its mean.

        Examples
        --------
        >>> from sklearn_rational import RationalCategorizer
        >>> X, y = [["red"]] * 30 + [["yellow"]] * 20, ["apple"] * 30 + ["banana"] * 20
        >>> RationalCategorizer(random_state=0).fit(X, y).describe_clusters()["summary"].tolist()
        ['x0 = red (100%)', 'x0 = yellow (100%)']
        """
        if self._is_published:
            return super().describe_clusters()
        return attention.describe(self._model, self._encoder)

    def explain(self, X: Any, n_clusters: int = 3) -> Report:
        """Say which clusters make the prediction for each row.

        If a prior is "auto", ``predict_proba`` is the sum over all clusters of ``weight`` times
        ``P(label)``. The published model lists the clusters of its most probable partition.

        Parameters
        ----------
        X : array-like, sparse matrix or data frame of shape (n_samples, n_features)
            The rows.
        n_clusters : int, default=3
            The most clusters to list for one row, the heaviest first.

        Returns
        -------
        report : Report
            A dict of columns, with one row for each listed cluster: the ``row`` of ``X``, the
            ``cluster`` (-1 for a new one), its ``weight``, its ``n_rows``, its ``P(label)`` for
            each label, and its ``summary``.

        Examples
        --------
        >>> from sklearn_rational import RationalCategorizer
        >>> X, y = [["red"]] * 30 + [["yellow"]] * 20, ["apple"] * 30 + ["banana"] * 20
        >>> RationalCategorizer(random_state=0).fit(X, y).explain([["yellow"]], n_clusters=1)
        row  cluster  weight  n_rows  P(apple)  P(banana)  summary
        0    1        ...     20      0.000...  0.999...   x0 = yellow (100%)
        """
        if self._is_published:
            return super().explain(X, n_clusters)
        batch = self._encode_batch(X)
        self._check_listing(len(batch), n_clusters)
        return attention.explain(self._model, self._encoder, batch, n_clusters)

    @property
    def classes_(self) -> np.ndarray:
        """The sorted classes."""
        return as_array(in_order(self._fitted_encoder.label.codes))

    @property
    def coupling_(self) -> float:
        """The coupling, given or chosen."""
        return super().coupling_ if self._is_published else self._model.coupling

    @property
    def beta_(self) -> FloatArray:
        """Each feature's beta, given or learned; NaN for a number in the published model."""
        return super().beta_ if self._is_published else self._model.betas.copy()

    @property
    def beta_label_(self) -> float:
        """The label's beta, as a mean over the classes."""
        check_is_fitted(self)
        return self._settings.beta_label or self._model.label_strength / self._model.n_classes

    @property
    def feature_relevance_(self) -> FloatArray:
        """The mean size of each feature's contributions, in nats."""
        if not self._is_published:
            return self._model.importances.copy()
        batch = contributions.typical_rows(self._posterior, self._seed)
        cells = contributions.by_hiding(self._probabilities, batch, self._encoder)
        return mean_sizes(cells, batch.weights, len(self._encoder.features))

    @property
    def feature_importances_(self) -> FloatArray:
        """The relevance of each input column's feature, scaled to sum to 1."""
        sizes = np.repeat(self.feature_relevance_, self.one_hot_)
        return sizes / sizes.sum() if sizes.any() else sizes

    @property
    def n_clusters_(self) -> int:
        """The number of clusters that predict, or of those in the most probable partition."""
        return super().n_clusters_ if self._is_published else len(self._model.cluster_classes)

    @property
    def assignments_(self) -> IntArray:
        """The cluster of each row of the latest call."""
        return super().assignments_ if self._is_published else self._seats.astype(np.intp)

    @property
    def partitions_(self) -> IntArray:
        """The cluster of each row of the latest call in every partition, (n_partitions, n_rows)."""
        return super().partitions_ if self._is_published else self.assignments_[None]

    @property
    def partition_weights_(self) -> FloatArray:
        """The weight of each of ``partitions_``; they sum to 1."""
        return super().partition_weights_ if self._is_published else np.ones(1)

    @property
    def log_marginal_likelihood_(self) -> float:
        """The sum over all rows of log p(row, label | earlier rows), or of log p(label | row)."""
        if self._is_published:
            return super().log_marginal_likelihood_
        return self._model.log_likelihood

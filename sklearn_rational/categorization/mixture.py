"""The rational model as a clusterer and density estimator."""

from numbers import Integral
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.base import ClusterMixin
from sklearn.utils import Tags, check_scalar

from sklearn_rational._running import draw_seed, require_memory
from sklearn_rational._typing import FloatArray, IntArray, Seed
from sklearn_rational.categorization.readout.conditional import (
    DiscreteDistribution,
    NumericDistribution,
)
from sklearn_rational.categorization.readout.gaps import block_cells
from sklearn_rational.categorization.rows import MISSING
from sklearn_rational.categorization.tables.batch import Batch
from sklearn_rational.categorization.tables.cells import in_order, is_number
from sklearn_rational.categorization.tables.features import NUMERIC, ONE_HOT
from sklearn_rational.categorization.unlabelled import UnlabelledModel


class DenseInputError(TypeError, ValueError):
    """Sparse input is the wrong type, as elsewhere in scikit-learn, but only for some values."""


class RationalMixture(ClusterMixin, UnlabelledModel):
    """Anderson's rational model without a label: a Dirichlet process mixture of a mixed table.

    It finds the number of clusters itself and takes strings, numbers and missing cells as they
    come. Under ``"auto"``, numeric, ordered and binary columns are correlated within a cluster.
    Densities, samples and ``predict_column`` sum over all the partitions that inference keeps.
    ``labels_``, ``predict`` and ``predict_proba`` use the most probable clusters.

    Parameters
    ----------
    coupling : float or "auto", default="auto"
        The prior probability that two rows share a cluster, strictly between 0 and 1.
    beta : float, array-like of shape (n_features,) or "auto", default="auto"
        The symmetric Dirichlet prior of a discrete feature in a cluster. ``"auto"`` centres the
        prior on the feature's frequencies and learns its strength. With numbers for both
        ``coupling`` and ``beta``, and no ``n_clusters``, this is the published model, exactly.
    n_clusters : int, default=None
        A number of clusters to insist on. None finds it.
    inference : {"auto", "gibbs", "particle_filter", "local_map"}, default="auto"
        The published model's algorithm. ``"auto"`` is Gibbs sampling with split-merge moves.
    n_particles : int or "auto", default="auto"
        The number of Gibbs chains or of particles.
    n_sweeps : int or "auto", default="auto"
        The number of Gibbs sweeps in ``fit``.
    categories : "auto" or list of array-like, default="auto"
        The values of each feature, as in :class:`~sklearn.preprocessing.OneHotEncoder`.
    numeric_features : "auto" or array-like, default="auto"
        The names, indices or mask of the numeric columns.
    numeric_prior : dict, default=None
        Any of ``mu_0``, ``sigma_0``, ``lambda_0`` and ``a_0``, each a number or one for each
        numeric column. The others are learned, or in the published model are the papers'.
    one_hot : "auto", False or list of int, default="auto"
        The width of each block of one-hot columns, in order. A block is one feature.
        A sparse matrix must hold such blocks, or discrete columns only.
    missing_values : scalar or list, default=None
        Further markers of a gap, such as ``-999`` or ``"?"``.
    half_life : float, default=None
        The number of rows after which a row counts half. None never forgets.
    n_jobs : int, default=None
        How many chains run at once. The result does not depend on it.
    random_state : int, RandomState instance or None, default=None
        Pass an int for the same result on every fit.
    verbose : int, default=0
        Whether to show a progress bar.

    Attributes
    ----------
    labels_ : ndarray of shape (n_samples,)
        The cluster of each row of the latest call.
    n_clusters_ : int
        The number of clusters.
    assignments_ : ndarray of shape (n_samples,)
        The same as ``labels_``.
    weights_ : ndarray of shape (n_clusters_,)
        The share of all rows in each cluster.
    coupling_ : float
        The coupling in use.
    beta_ : ndarray of shape (n_features,)
        Each discrete feature's beta, as a mean over its values. A small one marks a feature in
        which the clusters differ.

    See Also
    --------
    RationalCategorizer : The same model with a label. It lists the other fitted attributes.
    RationalImputer : The same model as a transformer that fills missing cells.

    Examples
    --------
    >>> from sklearn.metrics import adjusted_rand_score
    >>> from sklearn_rational import RationalMixture
    >>> from sklearn_rational.datasets import make_categorical_mixture
    >>> X, _, truth = make_categorical_mixture(
    ...     500, n_clusters=4, return_clusters=True, random_state=0
    ... )
    >>> model = RationalMixture(random_state=0).fit(X)
    >>> model.n_clusters_, adjusted_rand_score(truth, model.labels_) > 0.95
    (4, True)
    """

    def __init__(
        self,
        coupling: float | str = "auto",
        beta: Any = "auto",
        *,
        n_clusters: int | None = None,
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
        super().__init__(
            coupling,
            beta,
            inference=inference,
            n_particles=n_particles,
            n_sweeps=n_sweeps,
            categories=categories,
            numeric_features=numeric_features,
            numeric_prior=numeric_prior,
            one_hot=one_hot,
            missing_values=missing_values,
            half_life=half_life,
            n_jobs=n_jobs,
            random_state=random_state,
            verbose=verbose,
        )
        self.n_clusters = n_clusters

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = False  # only encoded categories are taken in that form
        return tags

    def _learn_batch(self, X: Any, *others: Any, first: bool) -> Batch:
        batch, kinds = super()._learn_batch(X, *others, first=first), self.feature_types_
        if sparse.issparse(X) and NUMERIC in kinds and ONE_HOT not in kinds:
            raise DenseInputError(
                "X is a sparse matrix with numeric columns and no one-hot block. Its zeros are "
                "measurements like any other, so pass X.toarray()."
            )
        return batch

    def _from_format_1(self, state: dict[str, Any]) -> dict[str, Any]:
        return {"n_clusters": None} | super()._from_format_1(state)

    @property
    def labels_(self) -> IntArray:
        """The cluster of each row of the latest call, in the best partition."""
        return self.assignments_

    @property
    def weights_(self) -> FloatArray:
        """The share of all rows in each cluster of the best partition."""
        sizes = self._best_profiles.sizes
        return sizes / sizes.sum()

    def predict(self, X: Any) -> IntArray:
        """Find each row's most probable cluster in the best partition.

        Parameters
        ----------
        X : array-like, sparse matrix or data frame of shape (n_samples, n_features)
            The rows.

        Returns
        -------
        labels : ndarray of shape (n_samples,)
            Numbered like ``labels_``.
        """
        chunks = self._predictive.memberships(self._encode(X), new_cluster=False)
        return np.concatenate([weights.argmax(axis=1) for weights in chunks])

    def predict_proba(self, X: Any) -> FloatArray:
        """Weigh the clusters of the best partition, given that each row is in one of them.

        Parameters
        ----------
        X : array-like, sparse matrix or data frame of shape (n_samples, n_features)
            The rows.

        Returns
        -------
        probabilities : ndarray of shape (n_samples, n_clusters_)
            Each row sums to 1. :meth:`explain` also gives the weight of a new cluster.
        """
        rows, shape = self._encode(X), (self.n_clusters_,)
        require_memory(8 * len(rows.codes) * shape[0], f"Weighing {shape[0]:,} clusters for X")
        result, start = np.empty((len(rows.codes), *shape)), 0
        for weights in self._predictive.memberships(rows, new_cluster=False):
            result[start : start + len(weights)] = weights
            start += len(weights)
        return result

    def score_samples(self, X: Any) -> FloatArray:
        """Compute the log predictive density of each row, in the data's units.

        Parameters
        ----------
        X : array-like, sparse matrix or data frame of shape (n_samples, n_features)
            The rows. Missing cells are left out. A value that training never saw has a small
            probability of its own, but is left out in the published model.

        Returns
        -------
        log_density : ndarray of shape (n_samples,)
            Low for a row that is unlike those learned.
        """
        predictive, table = self._predictive, self._read(X, reset=False)
        return predictive.log_density(self._encoder.encode(table), table)

    def score(self, X: Any, y: Any = None) -> float:
        """Compute the mean of :meth:`score_samples`.

        Parameters
        ----------
        X : array-like, sparse matrix or data frame of shape (n_samples, n_features)
            The rows.
        y : None
            Ignored.

        Returns
        -------
        score : float
            Higher is better.
        """
        return float(self.score_samples(X).mean())

    def predict_column(
        self, X: Any, column: int | str
    ) -> DiscreteDistribution | NumericDistribution:
        """Find the distribution of one column given the rest of each row.

        Parameters
        ----------
        X : array-like, sparse matrix or data frame of shape (n_samples, n_features)
            The rows. What they hold in ``column`` is ignored.
        column : int or str
            The column's index or name. Any column of a one-hot block stands for the block.

        Returns
        -------
        distribution : DiscreteDistribution or NumericDistribution
            One distribution for each row.
        """
        encoder = self._fitted_encoder
        named = {f.name: f.column for f in encoder.features}
        named |= {name: j for j, name in enumerate(encoder.names)}
        index = named.get(column) if isinstance(column, str) else column
        if not isinstance(index, Integral | int) or not -len(encoder.names) <= index < len(
            encoder.names
        ):
            raise ValueError(f"column must be the name or index of a column of X; got {column!r}.")
        feature = [f for f in encoder.features if f.column <= index % len(encoder.names)][-1]
        if not feature.codes and feature.kind != NUMERIC:
            raise ValueError(
                f"Column {feature.name!r} is not modelled: its type is {feature.kind!r}."
            )
        rows = self._encode(X)
        if feature.slot >= 0:
            rows.codes[:, feature.slot] = MISSING
        if feature.number_slot >= 0:
            rows.numbers[:, feature.number_slot] = np.nan
        if feature.kind == NUMERIC:
            return self._predictive.distribution(feature, rows)
        values = list(feature.codes) if feature.kind == ONE_HOT else in_order(feature.codes)
        require_memory(24 * len(values) * len(rows.codes), f"Predicting column {feature.name!r}")
        by_code = self._predictive.probabilities(feature, rows)
        return DiscreteDistribution(
            feature.categories, by_code[:, [feature.codes[v] for v in values]]
        )

    def sample(self, n_samples: int = 1, *, random_state: Seed = None) -> np.ndarray:
        """Draw rows from the predictive distribution.

        Under ``"auto"``, numbers stay in the range seen and whole numbers stay whole.

        Parameters
        ----------
        n_samples : int, default=1
            The number of rows.
        random_state : int, RandomState instance or None, default=None
            None takes the seed of the fit, so that every call gives the same rows.

        Returns
        -------
        X : ndarray of shape (n_samples, n_features_in_)
            Floats if all values are numbers, and objects otherwise. A column that is not modelled,
            such as an identifier, is NaN.
        """
        predictive, features = self._predictive, self._encoder.features
        check_scalar(n_samples, "n_samples", Integral, min_val=1)
        require_memory(8 * n_samples * (3 * self.n_features_in_ + 4), f"n_samples={n_samples:,}")
        rng = np.random.default_rng(self._seed if random_state is None else draw_seed(random_state))
        plain = [f for f in features if f.kind != ONE_HOT]
        numbers = all(not f.clock and all(map(is_number, f.codes)) for f in plain)
        X = np.full((n_samples, self.n_features_in_), np.nan, float if numbers else object, "F")
        for f, drawn in predictive.sample(n_samples, rng):
            if f.kind == ONE_HOT:
                X[:, f.columns] = block_cells(f, drawn[:, None] == np.arange(len(f.columns)))
            else:
                cells = drawn if f.kind == NUMERIC else f.values[drawn]
                X[:, f.column] = list(cells) if f.clock else cells  # or times become integers
        return X

"""What the categorizer, the mixture and the imputer share: input, state and fitted attributes."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted, validate_data

from sklearn_rational._running import draw_seed
from sklearn_rational._storage import StorableEstimator
from sklearn_rational._typing import FloatArray, IntArray
from sklearn_rational.categorization._clusters import Rows
from sklearn_rational.categorization._encoder import Encoder
from sklearn_rational.categorization._features import ONE_HOT, as_array, declare_features, in_order
from sklearn_rational.categorization._posterior import Posterior
from sklearn_rational.categorization._settings import Settings, check_settings
from sklearn_rational.categorization._table import Table, read_table


class RationalModel(StorableEstimator):
    """A Dirichlet process mixture over a table.

    The fitted state is immutable objects in private attributes, and the public attributes are
    read off them. A subclass sets ``_posterior`` or overrides ``_main``.
    """

    categories: Any
    numeric_features: Any
    one_hot: Any
    n_jobs: int | None
    random_state: Any
    verbose: int
    _encoder: Encoder
    _settings: Settings
    _seed: int
    _posterior: Posterior
    n_samples_seen_: int

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.sparse = tags.input_tags.string = True
        return tags

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "_encoder")

    @contextmanager
    def _all_or_nothing(self) -> Iterator[None]:
        """Leave the model as it was if the block is refused or interrupted."""
        before = dict(vars(self))
        try:
            yield
        except BaseException:
            self.__dict__ = before
            raise

    def _read(self, X: Any, *, reset: bool) -> Table:
        table = read_table(X)
        usual = type(X) is np.ndarray and not reset and not hasattr(self, "feature_names_in_")
        if not (usual and table.shape[1] == self.n_features_in_):  # a third of a one-row call
            validate_data(
                self,
                X if hasattr(X, "columns") else table.matrix,
                reset=reset,
                skip_check_array=True,
            )
        return table

    def _learn_rows(self, X: Any, *, first: bool) -> Rows:
        """Check the parameters and encode rows to be learned. Call it in ``_all_or_nothing``."""
        settings, table = check_settings(self), self._read(X, reset=first)
        if first:
            names = list(
                getattr(self, "feature_names_in_", (f"x{j}" for j in range(table.shape[1])))
            )
            features = declare_features(
                table, names, self.categories, self.numeric_features, self.one_hot
            )
            self._encoder, self.n_samples_seen_ = Encoder.declared(names, features), 0
            self._seed = draw_seed(self.random_state)
        elif settings != self._settings:
            _check_continues(self._settings, settings)
        self._settings = settings
        self._encoder, rows = self._encoder.learn(table, self.n_samples_seen_)
        self.n_samples_seen_ += table.shape[0]
        return rows

    def _encode(self, X: Any) -> Rows:
        """Encode rows to be predicted."""
        return self._fitted_encoder.encode(self._read(X, reset=False))

    @property
    def _fitted_encoder(self) -> Encoder:
        if not self.__sklearn_is_fitted__():
            check_is_fitted(self)
        return self._encoder

    @property
    def _main(self) -> Posterior:
        """The posterior that the attributes about partitions describe."""
        check_is_fitted(self)
        return self._posterior

    @property
    def feature_types_(self) -> list[str]:
        """How each feature is read: discrete, one_hot, numeric, identifier or empty."""
        return [feature.kind for feature in self._fitted_encoder.features]

    @property
    def one_hot_(self) -> list[int]:
        """The number of input columns of each feature; more than 1 for a one-hot block."""
        return [f.n_values if f.kind == ONE_HOT else 1 for f in self._fitted_encoder.features]

    @property
    def categories_(self) -> list[np.ndarray]:
        """The sorted values of each feature; empty for one that is not discrete."""
        features = self._fitted_encoder.features
        return [
            as_array(list(f.codes) if f.kind == ONE_HOT else in_order(f.codes)) for f in features
        ]

    @property
    def n_clusters_(self) -> int:
        """The number of clusters in the best partition."""
        return int(self._main.partitions.n_clusters[self._main.best])

    @property
    def assignments_(self) -> IntArray:
        """The cluster of each row of the latest call, in the best partition."""
        return self._main.seats[self._main.best].astype(np.intp)

    @property
    def partitions_(self) -> IntArray:
        """The cluster of each row of the latest call in every partition, (n_partitions, n_rows)."""
        return self._main.seats.astype(np.intp)

    @property
    def partition_weights_(self) -> FloatArray:
        """The weight of each of ``partitions_``; they sum to 1."""
        return self._main.partitions.weights

    @property
    def log_marginal_likelihood_(self) -> float:
        """The sum over all rows of log p(row | earlier rows), as estimated when each was seated."""
        jacobian = self._fitted_encoder.scales.count @ np.log(self._encoder.scales.unit)
        return self._main.log_evidence - float(jacobian)


def _check_continues(old: Settings, new: Settings) -> None:
    """A prior's number may change in mid-stream, but not the kind of model that holds the rows."""
    for name, before, now in zip(Settings._fields, old, new, strict=True):
        is_prior = name in ("coupling", "beta", "beta_label", "numeric_prior", "n_sweeps")
        if before != now and not (is_prior and old.all_given and new.all_given):
            raise ValueError(f"{name} has changed since the first call; call fit to start anew.")

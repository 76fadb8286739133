"""What the categorizer, the mixture and the imputer share: input, state and fitted attributes."""

from collections.abc import Iterator
from numbers import Integral
from typing import Any

import joblib
import numpy as np
from sklearn.utils import Tags, check_scalar
from sklearn.utils.validation import check_is_fitted, validate_data

from sklearn_rational._progress import Progress
from sklearn_rational._report import Report
from sklearn_rational._running import draw_seed, require_memory
from sklearn_rational._storage import StorableEstimator
from sklearn_rational._typing import FloatArray, IntArray
from sklearn_rational.categorization.density.warp import Warp
from sklearn_rational.categorization.families.layout import Prior
from sklearn_rational.categorization.inference.methods import Method
from sklearn_rational.categorization.inference.posterior import Posterior
from sklearn_rational.categorization.migration import posterior_from_format_1
from sklearn_rational.categorization.readout.account import describe, explain
from sklearn_rational.categorization.readout.profiles import Profiles
from sklearn_rational.categorization.rows import Rows
from sklearn_rational.categorization.settings import Settings, check_settings, published_prior
from sklearn_rational.categorization.tables.encoder import Encoder
from sklearn_rational.categorization.tables.features import (
    DISCRETE,
    ONE_HOT,
    as_array,
    declare_features,
    in_order,
)
from sklearn_rational.categorization.tables.reading import Table, read_table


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
    _reading: list[Any]  # the parameters by which the first call was read
    _seed: int
    _posterior: Posterior
    n_samples_seen_: int

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.sparse = tags.input_tags.string = True
        return tags

    def _from_format_1(self, state: dict[str, Any]) -> dict[str, Any]:
        if "_posterior" in state:
            state["_posterior"] = posterior_from_format_1(state["_posterior"])
        return state

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "_encoder")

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
            self._encoder = Encoder.declared(names, features, revises=not settings.all_given)
            self._seed, self.n_samples_seen_ = draw_seed(self.random_state), 0
        elif settings != self._settings:
            _check_continues(self._settings, settings)
        reading = [self.categories, self.numeric_features, self.one_hot]
        if not first and any(map(_differs, reading, self._reading)):
            raise ValueError(
                "categories, numeric_features or one_hot has changed since the first call; call "
                "fit to start anew."
            )
        self._settings, self._reading = settings, reading
        self._encoder, rows = self._encoder.learn(table, self.n_samples_seen_)
        self.n_samples_seen_ += table.shape[0]
        return rows

    def _extend(self, prior: Prior, rows: Rows, method: Method | None) -> None:
        """Seat ``rows`` under ``prior``. A ``method`` starts the posterior afresh."""
        posterior = Posterior.before_any_row(prior, method) if method else self._posterior
        with Progress(
            self.verbose, "Seating rows", posterior.method.work(len(rows.codes))
        ) as progress:
            self._posterior = posterior.extended(prior, rows, self.n_jobs, progress)

    def _extend_published(self, rows: Rows, before: tuple[Encoder, Settings] | None) -> None:
        """Seat ``rows`` under the papers' prior; ``before`` is what the previous call used."""
        same = before is not None and before[0] is self._encoder and before[1] == self._settings
        prior = self._posterior.prior if same else published_prior(self._settings, self._encoder)
        self._extend(prior, rows, None if before else self._settings.method(self._seed))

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
    def _warp(self) -> Warp:
        """What turns the encoder's rows into those of ``_main``."""
        return Warp()

    @property
    def _best_profiles(self) -> Profiles:
        main = self._main
        return Profiles(main.partitions.clusters(main.best), main.prior, self._encoder, self._warp)

    def _cluster_weights(self, rows: Rows) -> Iterator[FloatArray]:
        """Chunk by chunk, P(cluster | row) in the best partition, with the new cluster last."""
        return (weights for _, weights, _ in self._best_profiles.memberships(rows))

    def describe_clusters(self) -> Report:
        """Say what each cluster of the best partition is like.

        Returns
        -------
        report : Report
            A dict of columns, with one row a cluster: ``cluster``, ``n_rows``, the ``share of``
            each label if there are labels, a ``summary`` of what most sets it apart, and for each
            feature its most frequent value or its mean.

        Examples
        --------
        >>> from sklearn_rational import RationalMixture
        >>> X = [["red", "round"]] * 30 + [["green", "long"]] * 20
        >>> RationalMixture(random_state=0).fit(X).describe_clusters()
        cluster  n_rows  summary                              x0     x1
        0        30      x0 = red (100%), x1 = round (100%)   red    round
        1        20      x0 = green (100%), x1 = long (100%)  green  long
        """
        return describe(self._best_profiles)

    def explain(self, X: Any, n_clusters: int = 3) -> Report:
        """Say which clusters of the best partition drive the prediction for each row.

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
        >>> from sklearn_rational import RationalMixture
        >>> X = [["red", "round"]] * 30 + [["green", "long"]] * 20
        >>> RationalMixture(random_state=0).fit(X).explain([["green", None]], n_clusters=1)
        row  cluster  weight  n_rows  summary
        0    1        0.9...  20      x0 = green (100%), x1 = long (100%)
        """
        rows = self._encode(X)
        check_scalar(n_clusters, "n_clusters", Integral, min_val=1)
        n_listed = len(rows.codes) * min(n_clusters, self.n_clusters_ + 1)
        require_memory(8 * n_listed * (8 + self._encoder.label.n_values), f"{n_clusters=:,}")
        return explain(self._best_profiles, self._cluster_weights(rows), n_clusters)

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
    def coupling_(self) -> float:
        """The coupling in use, given or learned."""
        concentration = self._main.prior.concentration
        return self._settings.coupling or 1 / (1 + concentration)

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


def _differs(a: Any, b: Any) -> bool:
    return a is not b and joblib.hash(a) != joblib.hash(b)


def _check_continues(old: Settings, new: Settings) -> None:
    """A prior's number may change in mid-stream, but not the kind of model that holds the rows."""
    for name, before, now in zip(Settings._fields, old, new, strict=True):
        is_prior = name in ("coupling", "beta", "beta_label", "numeric_prior", "n_sweeps")
        if before != now and not (is_prior and old.all_given and new.all_given):
            raise ValueError(f"{name} has changed since the first call; call fit to start anew.")

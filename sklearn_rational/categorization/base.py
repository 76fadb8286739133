"""What the categorizer, the mixture and the imputer share: input, state and fitted attributes."""

from collections.abc import Iterator
from dataclasses import replace
from numbers import Integral
from typing import Any

import joblib
import numpy as np
from sklearn.utils import Tags, check_array, check_scalar
from sklearn.utils.validation import check_is_fitted

from sklearn_rational._names import check_columns
from sklearn_rational._progress import Progress
from sklearn_rational._report import Report
from sklearn_rational._running import draw_seed, require_memory
from sklearn_rational._storage import StorableEstimator
from sklearn_rational._typing import FloatArray, IntArray
from sklearn_rational.categorization.inference.posterior import Posterior
from sklearn_rational.categorization.inference.prediction import memberships
from sklearn_rational.categorization.inference.weights import faded, retention_of
from sklearn_rational.categorization.learning.stream import Stream
from sklearn_rational.categorization.migration import shared_state_from_format_1
from sklearn_rational.categorization.readout.account import Overview, describe, explain, overview
from sklearn_rational.categorization.readout.profiles import Profiles
from sklearn_rational.categorization.rows import Rows
from sklearn_rational.categorization.settings import Settings, check_settings, published_prior
from sklearn_rational.categorization.tables.batch import Batch
from sklearn_rational.categorization.tables.cells import is_number
from sklearn_rational.categorization.tables.declaring import declare_features
from sklearn_rational.categorization.tables.encoder import LABEL, Encoder, text_lookup
from sklearn_rational.categorization.tables.features import DISCRETE, ONE_HOT, SPARSE
from sklearn_rational.categorization.tables.labels import (
    declare_classes,
    read_labels,
    refuse_regression_target,
    with_classes,
)
from sklearn_rational.categorization.tables.reading import check_missing_values, read_table
from sklearn_rational.categorization.tables.table import Table
from sklearn_rational.categorization.tables.updating import (
    first_encoder,
    learn,
    recoded,
    with_sentinels,
)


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
    missing_values: Any = None
    _reads_sparse = False  # whether very many columns of mostly zeros stay sparse
    _working_copies = 2  # of the encoded rows, that a fit makes at most
    _growth = 1.5  # of a stream between two tunings
    _sample_rows = 4096  # that a stream keeps for tuning

    _encoder: Encoder
    _markers: frozenset[Any]  # of a gap
    _stream: Stream  # only under "auto"
    _n_latest: int  # the rows of the latest call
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
        return shared_state_from_format_1(state)

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "_encoder")

    def _weighted(self, batch: Batch, *, first: bool, streaming: bool) -> Batch:
        """The rows with the weights that they are learned with."""
        return batch

    def _start(self, batch: Batch) -> None:
        """Fit the "auto" model from nothing. In a stream, the rows of the latest call come last."""
        raise NotImplementedError

    def _update(self, batch: Batch, decay: float) -> None:
        """Learn further rows, with ``decay`` of the weight of the earlier ones left."""
        raise NotImplementedError

    def _retune(self, sample: Batch) -> None:
        """Tune again on a sample that does not hold all that the model knows."""

    def _learn(
        self,
        X: Any,
        y: Any = None,
        sample_weight: Any = None,
        classes: Any = None,
        *,
        first: bool,
        streaming: bool,
    ) -> None:
        """Learn one call's rows, or change nothing. Only a stream keeps a sample of them."""
        with self._all_or_nothing():
            before = None if first else (self._encoder, self._settings)
            self._check_parameters(first=first)
            batch = self._learn_batch(X, y, sample_weight, classes, first=first)
            batch = self._weighted(batch, first=first, streaming=streaming)
            if first and not batch.weights.any():
                raise ValueError("sample_weight must contain at least one non-zero number.")
            self._n_latest = len(batch)
            if self._settings.all_given:
                self._extend_published(batch, before)
            else:
                self._learn_auto(batch, before and before[0], streaming=streaming)

    def _check_parameters(self, *, first: bool) -> None:
        settings = check_settings(self)
        reading = [self.categories, self.numeric_features, self.one_hot, self.missing_values]
        if first:
            self._markers = check_missing_values(self.missing_values)
            self._seed, self.n_samples_seen_ = draw_seed(self.random_state), 0
        elif settings != self._settings:
            _check_continues(self._settings, settings)
        if not first and any(map(_differs, reading, self._reading)):
            raise ValueError(
                "missing_values, categories, numeric_features or one_hot has changed since the "
                "first call; call fit to start anew."
            )
        self._settings, self._reading = settings, reading

    def _read(self, X: Any, *, reset: bool) -> Table:
        table = read_table(X, self._markers, parse=not self._settings.all_given)
        check_columns(self, X, table.matrix, reset)
        return table

    def _first_encoder(self, table: Table) -> Encoder:
        names = list(getattr(self, "feature_names_in_", (f"x{j}" for j in range(table.shape[1]))))
        auto = not self._settings.all_given
        features = declare_features(
            table, names, *self._reading[:3], auto=auto, keep_sparse=auto and self._reads_sparse
        )
        return first_encoder(names, features, auto=auto)

    def _learn_batch(
        self, X: Any, y: Any, sample_weight: Any, classes: Any, *, first: bool
    ) -> Batch:
        """Let the encoder learn a call's values, but none from rows of weight 0."""
        table = counted = self._read(X, reset=first)
        weights = _check_weights(sample_weight, table.shape[0])
        labels = counted_labels = None if y is None else read_labels(y, table.shape[0])
        if len(kept := np.flatnonzero(weights)) < len(weights):
            counted = table.take(kept) if len(kept) else table
            counted_labels = labels and labels.take(kept)
        encoder = self._first_encoder(counted) if first else self._encoder
        if len(kept):
            encoder, rows = learn(encoder, counted, self.n_samples_seen_, weights[kept])
        if len(kept) < len(weights):
            rows = encoder.encode(table, warn=False)
        label = encoder.label if classes is None else declare_classes(encoder.label, classes)
        if labels is not None and counted_labels is not None:
            if encoder.auto and not label.declared:
                refuse_regression_target(counted_labels)
            label = with_classes(label, counted_labels.values)
            rows.codes[:, LABEL] = text_lookup(label, labels)[labels.positions]
        self._encoder = encoder.with_label(label)
        self.n_samples_seen_ += len(weights)
        return Batch(rows, weights, encoder.sparse_cells(table))

    def _learn_auto(self, batch: Batch, before: Encoder | None, *, streaming: bool) -> None:
        half_life, capacity = self._settings.half_life, self._sample_rows
        retention = retention_of(half_life)
        decay = retention ** batch.weights.sum()
        if half_life is not None:
            batch = replace(batch, weights=faded(batch.weights, retention))
        if before is None:
            n_bytes = self._working_copies * (batch.rows.codes.nbytes + batch.rows.numbers.nbytes)
            require_memory(n_bytes, f"Fitting {len(batch):,} rows at once (see partial_fit)")
            stream = Stream(len(batch), batch.weights.sum(), len(batch))
            if streaming:
                stream = Stream(0, 0.0, len(batch), complete=True)
                stream = stream.after(batch, decay, capacity, half_life is not None, self._seed)
            self._stream = stream
            self._start(batch)
            return
        stream = self._stream.recoded(self._encoder, before)
        stream = stream.after(batch, decay, capacity, half_life is not None, self._seed)
        self._stream = stream
        if stream.sample is None or not self._is_due(batch):
            self._update(batch, decay)
            return
        before = self._encoder
        self._encoder = with_sentinels(before, stream.sample.rows, stream.sample.weights)
        self._stream = stream.recoded(self._encoder, before).tuned()
        assert self._stream.sample is not None
        if stream.complete:
            self._start(self._stream.sample)
        else:
            self._update(replace(batch, rows=recoded(batch.rows, before, self._encoder)), decay)
            self._retune(self._stream.sample)

    def _is_due(self, batch: Batch) -> bool:
        """Whether to tune again, now that the stream has taken in ``batch``."""
        return self._stream.is_due(self._growth, self._sample_rows, self._settings.half_life)

    def _extend_published(self, batch: Batch, before: tuple[Encoder, Settings] | None) -> None:
        """Seat rows under the papers' prior; ``before`` is what the previous call used."""
        settings, counted = self._settings, batch.weights > 0
        same = before is not None and before[0] is self._encoder and before[1] == settings
        prior = self._posterior.prior if same else published_prior(settings, self._encoder)
        if before is None:
            self._posterior = Posterior.before_any_row(prior, settings.method(self._seed))
        posterior = self._posterior
        rows, weights = batch.rows, None if (batch.weights == 1).all() else batch.weights[counted]
        if counted.any():
            rows = rows if counted.all() else rows.take(np.flatnonzero(counted))
            work = posterior.method.work(int(np.ceil(batch.weights).sum()))
            with Progress(self.verbose, "Seating rows", work) as progress:
                posterior = posterior.extended(
                    prior, rows, self.n_jobs, progress, weights, settings.half_life
                )
        self._posterior = posterior if counted.all() else _with_bystanders(posterior, batch)

    def _encode(self, X: Any) -> Rows:
        """Encode rows to be predicted."""
        return self._fitted_encoder.encode(self._read(X, reset=False))

    def _encode_batch(self, X: Any) -> Batch:
        """Encode rows to be predicted, with their sparse features."""
        encoder, table = self._fitted_encoder, self._read(X, reset=False)
        return Batch(encoder.encode(table), np.ones(table.shape[0]), encoder.sparse_cells(table))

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
    def _best_profiles(self) -> Profiles:
        main = self._main
        return Profiles(main.partitions.clusters(main.best), main.prior, self._encoder)

    def _cluster_weights(self, rows: Rows) -> Iterator[FloatArray]:
        """Chunk by chunk, P(cluster | row) in the best partition, with the new cluster last."""
        return (weights for _, weights, _ in self._best_profiles.memberships(rows))

    def _overview(self) -> Overview:
        return overview(self._best_profiles)

    def describe_clusters(self) -> Report:
        """Say what each cluster of the best partition is like.

        At the end of a pipeline, :func:`~sklearn_rational.describe_clusters` says it in the
        pipeline's own columns.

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
        self._check_listing(len(rows.codes), n_clusters)
        return explain(self._best_profiles, self._cluster_weights(rows), n_clusters)

    def _check_listing(self, n_rows: int, n_clusters: int) -> None:
        check_scalar(n_clusters, "n_clusters", Integral, min_val=1)
        n_listed = n_rows * min(n_clusters, self.n_clusters_ + 1)
        require_memory(8 * n_listed * (8 + self._encoder.label.n_values), f"{n_clusters=:,}")

    @property
    def feature_types_(self) -> list[str]:
        """How each feature is read: discrete, one_hot, numeric, identifier or empty."""
        return [DISCRETE if f.kind == SPARSE else f.kind for f in self._fitted_encoder.features]

    @property
    def one_hot_(self) -> list[int]:
        """The number of input columns of each feature; more than 1 for a one-hot block."""
        return [len(f.columns) for f in self._fitted_encoder.features]

    @property
    def categories_(self) -> list[np.ndarray]:
        """The sorted values of each feature; for a numeric one, its marks."""
        return [feature.categories for feature in self._fitted_encoder.features]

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
                prior.pseudo[prior.values(f.slot)].mean()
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


def _check_weights(sample_weight: Any, n_rows: int) -> FloatArray:
    if sample_weight is None:
        return np.ones(n_rows)
    if is_number(sample_weight):
        sample_weight = np.full(n_rows, sample_weight)
    weights = check_array(
        sample_weight, ensure_2d=False, dtype=float, copy=True, input_name="sample_weight"
    )
    if weights.shape != (n_rows,):
        raise ValueError(f"sample_weight has shape {weights.shape}, but X has {n_rows} rows.")
    if weights.min() < 0:
        raise ValueError(f"sample_weight must not be negative; got {weights.min()}.")
    return weights


def _with_bystanders(posterior: Posterior, batch: Batch) -> Posterior:
    """Report for each row of weight 0 its most probable cluster, which it has not joined."""
    counted, partitions = batch.weights > 0, posterior.partitions
    rows = batch.rows.take(np.flatnonzero(~counted))
    seats = np.empty((len(posterior.seats), len(batch)), posterior.seats.dtype)
    seats[:, counted] = posterior.seats[:, : counted.sum()]
    for p, row in enumerate(seats):
        chunks = memberships(partitions.clusters(p), posterior.prior, rows, False)
        row[~counted] = np.concatenate([weights.argmax(axis=1) for _, weights, _ in chunks])
    return replace(posterior, seats=seats)


def _differs(a: Any, b: Any) -> bool:
    return a is not b and joblib.hash(a) != joblib.hash(b)


def _check_continues(old: Settings, new: Settings) -> None:
    """A prior's number may change in mid-stream, but not the kind of model that holds the rows."""
    for name, before, now in zip(Settings._fields, old, new, strict=True):
        is_prior = name in ("coupling", "beta", "beta_label", "numeric_prior", "n_sweeps")
        if before != now and not (is_prior and old.all_given and new.all_given):
            raise ValueError(f"{name} has changed since the first call; call fit to start anew.")

"""The scikit-learn estimator."""

import warnings
from collections.abc import Sequence
from typing import Any, Self

import numpy as np
from joblib import effective_n_jobs
from numpy.typing import ArrayLike
from sklearn.base import ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import Tags
from sklearn.utils.validation import check_array, check_is_fitted

from sklearn_rational._running import draw_seed, require_memory
from sklearn_rational._storage import StorableEstimator
from sklearn_rational._typing import BoolArray, FloatArray, Seed
from sklearn_rational.factorial import posterior, prediction, prior
from sklearn_rational.factorial.attributes import fitted_attributes
from sklearn_rational.factorial.emissions.channels import KINDS, Channels, measure_channels
from sklearn_rational.factorial.emissions.model import Model
from sklearn_rational.factorial.emissions.sources import SourceModel
from sklearn_rational.factorial.migration import from_format_1, from_format_2
from sklearn_rational.factorial.prediction import FilterState
from sklearn_rational.factorial.search.fitting import count_probabilities, fit_additive
from sklearn_rational.factorial.search.ica import fit_sources
from sklearn_rational.factorial.series import Priors, Readings
from sklearn_rational.factorial.simulation import simulate, simulate_sources
from sklearn_rational.factorial.tasks import Tasks
from sklearn_rational.factorial.validation import check_choice, check_positive, check_series

SWEEPS = {"search": 4, "prior": 500}
# Bytes for each step and each channel or chain, in one search or sampler run and in decoding.
RUN_BYTES, DECODING_BYTES = 250, 40


class InfiniteFactorialHMM(ClassNamePrefixFeaturesOutMixin, TransformerMixin, StorableEstimator):
    """Split a time series into an unknown number of on/off sources.

    The infinite factorial hidden Markov model of Van Gael, Teh and Ghahramani [1]_. Rows are the
    evenly spaced steps of a series and columns its channels; NaN is a missing cell. Each source
    is a binary Markov chain, and ``transform`` returns one column a chain.

    The chains add to a background that may drift. ``transform`` uses no later step unless
    ``causal=False``; the methods that explain a recording use all of it.

    Parameters
    ----------
    likelihood : {"auto", "gaussian", "poisson", "bernoulli", "ica"}, default="auto"
        With "gaussian", a chain that is on adds a fixed amount to each channel, as an appliance
        does. With "poisson" and "bernoulli" it adds to the rate of events, which a channel counts
        or flags. "auto" chooses among these three for each channel. With "ica", a chain gates a
        source whose amplitude changes every step, as a speaker does.
    n_chains : int, default=None
        The number of chains, if it is known.
    alpha : float or "auto", default="auto"
        A priori there are Poisson(alpha * (1 + 1/2 + ... + 1/n_steps)) chains. "auto" learns it.
    gamma, delta : float or "auto", default="auto"
        Each chain's probability of staying on is Beta(gamma, delta) a priori. "auto" learns them.
    positive : bool, default=False
        Keep the weights and the baseline non-negative, as for power and counts.
    noise : {"robust", "gaussian"}, default="robust"
        "robust" allows for what measured series have: spikes, codes such as -999 and, under the
        additive likelihoods, a moving background, shared and uneven noise, runs of varying size,
        gradual switches, and blurred or held readings. "gaussian" is the published white noise.
    source_shape : float or "auto", default="auto"
        The tails of the sources under ``likelihood="ica"``: 1 is the paper's Laplace distribution
        and smaller is heavier. "auto" takes the smallest of 0.125, 0.25, 0.5 and 1 that the next
        does not clearly beat; it is 1 under ``init="prior"``.
    init : {"search", "prior"}, default="search"
        "search" finds the most probable model, reports it, and starts the sampler there. "prior"
        is the paper's procedure: the sampler alone, from weights drawn from the prior, and without
        a background. The fitted chains are then the best of its runs' last draws.
    n_init : int or "auto", default="auto"
        The number of independent searches, of which the best is kept, and of sampler runs. "auto"
        is 2, but the additive likelihoods then make one search.
    n_sweeps : int or "auto", default="auto"
        Sweeps of each sampler run in ``fit``: for "auto", 4 after a search and 500 from the prior.
        Raise it to study ``traces_``.
    output : {"binary", "proba"}, default="binary"
        Whether ``transform`` returns the most probable states or each chain's on-probability.
    causal : bool, default=True
        Whether ``transform`` uses only a step and the earlier ones, as features for a forecast
        must. False is more accurate on a finished recording.
    n_jobs : int, default=None
        The number of searches or sampler runs at work at once. It does not change the result.
    random_state : int, RandomState instance or None, default=None
        Pass an int for the same result on every call.
    verbose : int, default=0
        Show progress bars during ``fit``.

    Attributes
    ----------
    n_chains_ : int
        The number of chains. They are ordered by the variance that they add to the standardised
        channels, largest first.
    components_ : ndarray of shape (n_chains_, n_channels)
        What each chain adds to each channel, in the data's units; for counts and flags, in events
        a step.
    baseline_ : ndarray of shape (n_channels,)
        The usual level of each channel when all chains are off. See also :meth:`background`.
    channel_kinds_ : ndarray of shape (n_channels,)
        "gaussian", "poisson" or "bernoulli".
    noise_variance_ : ndarray of shape (n_channels,)
        The variance of the noise in calm steps when all chains are off.
    load_noise_ : ndarray of shape (n_channels,)
        The scale of further noise, as a share of what a chain adds.
    noise_dof_ : float
        The degrees of freedom of a Student-t with tails like the noise's; infinite if Gaussian.
    on_rate_, stay_rate_ : ndarray of shape (n_chains_,)
        The probability of being on after an off step, and after an on step.
    source_shape_ : float or None
        The sources' shape under ``likelihood="ica"``.
    traces_ : dict of ndarray of shape (n_init, n_sweeps)
        The sampler's "n_chains", "log_likelihood", "alpha", "gamma" and "delta" at each sweep.
    n_chains_proba_ : ndarray of shape (largest plausible number + 1,)
        The probability of 0, 1, 2, ... chains, from the evidence for the best model that the search
        met with each number. Under ``init="prior"``, their share of the second half of each run.
    init_scores_ : ndarray of shape (number of searches or runs,)
        The score of each search or run. If they differ widely, a larger ``n_init`` may help.
    n_features_in_ : int
        The number of channels.
    feature_names_in_ : ndarray of shape (n_features_in_,)
        The channels' names, if they are all strings.

    References
    ----------
    .. [1] J. Van Gael, Y. W. Teh and Z. Ghahramani (2008). The infinite factorial hidden Markov
       model. Advances in Neural Information Processing Systems 21.

    Examples
    --------
    >>> from sklearn_rational import InfiniteFactorialHMM
    >>> from sklearn_rational.datasets import make_on_off_sources
    >>> X, states = make_on_off_sources(n_steps=1000, n_chains=3, random_state=0)
    >>> model = InfiniteFactorialHMM(random_state=0).fit(X)
    >>> model.n_chains_
    3
    >>> model.transform(X).shape
    (1000, 3)
    """

    _channels: Channels
    _model: Model | SourceModel
    n_chains_: int
    n_chains_proba_: FloatArray
    components_: FloatArray
    baseline_: FloatArray
    source_shape_: float | None

    def __init__(
        self,
        likelihood: str = "auto",
        *,
        n_chains: int | None = None,
        alpha: float | str = "auto",
        gamma: float | str = "auto",
        delta: float | str = "auto",
        positive: bool = False,
        noise: str = "robust",
        source_shape: float | str = "auto",
        init: str = "search",
        n_init: int | str = "auto",
        n_sweeps: int | str = "auto",
        output: str = "binary",
        causal: bool = True,
        n_jobs: int | None = None,
        random_state: Seed = None,
        verbose: int = 0,
    ) -> None:
        self.likelihood = likelihood
        self.n_chains = n_chains
        self.alpha = alpha
        self.gamma = gamma
        self.delta = delta
        self.positive = positive
        self.noise = noise
        self.source_shape = source_shape
        self.init = init
        self.n_init = n_init
        self.n_sweeps = n_sweeps
        self.output = output
        self.causal = causal
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.verbose = verbose

    def fit(self, X: ArrayLike, y: None = None, *, lengths: ArrayLike | None = None) -> Self:
        """Find the chains, their weights and their rates.

        Parameters
        ----------
        X : array-like of shape (n_steps, n_channels)
            The series.
        y : None
            Ignored.
        lengths : array-like of shape (n_series,), default=None
            The lengths of several series, stacked in ``X``, that share their chains.

        Returns
        -------
        self : InfiniteFactorialHMM
        """
        with self._all_or_nothing():
            self._fit(*check_series(self, X, lengths, reset=True, y=y))
        return self

    def transform(self, X: ArrayLike, *, lengths: ArrayLike | None = None) -> FloatArray:
        """Infer the fitted chains on a series.

        Parameters
        ----------
        X : array-like of shape (n_steps, n_channels)
            The series.
        lengths : array-like of shape (n_series,), default=None
            The lengths of several series stacked in ``X``.

        Returns
        -------
        chains : ndarray of shape (n_steps, max(n_chains_, 1))
            Zeros and ones, or on-probabilities. With no chains, one column of zeros.
        """
        readings, proba = self._read(X, lengths), self.output == "proba"
        if not self.n_chains_:
            return np.zeros((len(readings.starts), 1))
        if self.causal:
            return self._columns(prediction.filter_chains(readings, self._model, proba)[0])
        return self._columns(prediction.smooth_chains(readings, self._model, proba))

    def fit_transform(
        self, X: ArrayLike, y: None = None, *, lengths: ArrayLike | None = None
    ) -> FloatArray:
        """Call :meth:`fit` and then :meth:`transform`, both with ``lengths``."""
        return self.fit(X, y, lengths=lengths).transform(X, lengths=lengths)

    def filter(
        self, X: ArrayLike, state: FilterState | None = None
    ) -> tuple[FloatArray, FilterState]:
        """Infer the chains causally on one batch of a live series.

        Parameters
        ----------
        X : array-like of shape (n_steps, n_channels)
            The steps that follow those of the previous call.
        state : FilterState, default=None
            What the previous call returned; None at the start of the series.

        Returns
        -------
        chains : ndarray of shape (n_steps, max(n_chains_, 1))
            What ``transform`` with ``causal=True`` gives for these steps of the whole series.
        state : FilterState
            To pass with the next batch. The model itself does not change.
        """
        values, starts = self._check(X, None)
        belief = tails = None
        if state is not None:
            if not (
                isinstance(state, FilterState) and np.array_equal(state.weights, self.components_)
            ):
                raise ValueError("state must come from an earlier call of this model's filter.")
            belief, tails, starts[0] = state.belief, state.tails, False
        (readings, tails), proba = (
            self._channels.read(values, starts, tails),
            self.output == "proba",
        )
        chains, _, belief = prediction.filter_chains(readings, self._model, proba, belief)
        return self._columns(chains), FilterState(belief, tails, self.components_)

    def sources(self, X: ArrayLike, *, lengths: ArrayLike | None = None) -> FloatArray:
        """Return the separated sources given all steps, of shape (n_steps, max(n_chains_, 1)).

        Under ``likelihood="ica"`` they are the posterior mean amplitudes, near zero where a chain
        is off. Otherwise they are the output of :meth:`transform` with ``causal=False``, but a
        gradual chain rises and falls through fractions. The parameters are those of
        :meth:`transform`.
        """
        readings, proba = self._read(X, lengths), self.output == "proba"
        return self._columns(prediction.smooth_sources(readings, self._model, proba))

    def contributions(self, X: ArrayLike, *, lengths: ArrayLike | None = None) -> FloatArray:
        """Return what each chain adds to the signal, of shape (n_steps, n_chains_, n_channels).

        Their sum over the chains, plus :meth:`background`, is ``X`` without its noise, or the rate
        of its events. They use all steps. The parameters are those of :meth:`transform`.
        """
        sources = self.sources(X, lengths=lengths)[:, : self.n_chains_]
        require_memory(8 * len(sources) * self.components_.size, "The array of contributions")
        return sources[:, :, None] * self.components_

    def background(self, X: ArrayLike, *, lengths: ArrayLike | None = None) -> FloatArray:
        """Return what is left for no chain, without the noise, given all steps.

        Parameters
        ----------
        X : array-like of shape (n_steps, n_channels)
            The series.
        lengths : array-like of shape (n_series,), default=None
            The lengths of several series stacked in ``X``.

        Returns
        -------
        background : ndarray of shape (n_steps, n_channels)
            ``baseline_`` plus any drift, season or load too rare to be a chain.

        Examples
        --------
        >>> import numpy as np
        >>> from sklearn_rational import InfiniteFactorialHMM
        >>> from sklearn_rational.datasets import make_on_off_sources
        >>> X, _ = make_on_off_sources(1000, weights=[[5]], baseline=0, noise=0.2, random_state=0)
        >>> season = np.sin(np.arange(1000) / 50)[:, None]
        >>> model = InfiniteFactorialHMM(random_state=0).fit(X + season)
        >>> bool(np.std(model.background(X + season) - season) < 0.1)
        True
        """
        readings = self._read(X, lengths)
        require_memory(RUN_BYTES / 2 * readings.values.size, "The background of X")
        level = prediction.smooth_background(readings, self._model)
        return self._channels.centre + self._channels.restore(level.T)

    def inverse_transform(self, X: ArrayLike) -> FloatArray:
        """Rebuild the signal from the chains and ``baseline_``, without noise or drift.

        Parameters
        ----------
        X : array-like of shape (n_steps, max(n_chains_, 1))
            The output of :meth:`transform` or, under ``likelihood="ica"``, of :meth:`sources`.

        Returns
        -------
        signal : ndarray of shape (n_steps, n_channels)
            For a Bernoulli channel, the probability of a one.
        """
        check_is_fitted(self)
        chains = check_array(X, dtype=np.float64)
        if chains.shape[1] != self._n_features_out:
            raise ValueError(
                f"X must have shape (n_steps, {self._n_features_out}), got {chains.shape}."
            )
        return self._channels.expected(
            self.baseline_ + chains[:, : self.n_chains_] @ self.components_
        )

    def score(self, X: ArrayLike, y: None = None, *, lengths: ArrayLike | None = None) -> float:
        """Return the mean log likelihood a step, in the data's units, the chains summed out.

        Missing cells, held readings, and channels that were constant or copies in ``fit`` are left
        out. The parameters are those of :meth:`fit`.
        """
        readings = self._read(X, lengths, y)
        total = prediction.filter_chains(readings, self._model, proba=False)[1]
        return (total + self._channels.log_jacobian(readings)) / len(readings.starts)

    def sample(self, n_steps: int = 1, random_state: Seed = None) -> tuple[FloatArray, FloatArray]:
        """Draw a series from the fitted model, with its background but without spikes.

        Parameters
        ----------
        n_steps : int, default=1
            Its length.
        random_state : int, RandomState instance or None, default=None
            None uses the estimator's own ``random_state``.

        Returns
        -------
        X : ndarray of shape (n_steps, n_channels)
        chains : ndarray of shape (n_steps, max(n_chains_, 1))
        """
        check_is_fitted(self)
        n_steps = check_positive("n_steps", n_steps, whole=True)
        require_memory(80 * n_steps * (self.n_features_in_ + self.n_chains_), f"{n_steps=}")
        rng, channels = np.random.default_rng(self._seed(random_state)), self._channels
        if isinstance(self._model, SourceModel):
            values, states = simulate_sources(self._model, n_steps, rng)
        else:
            values, states = simulate(self._model, channels.is_binary, n_steps, rng)
        return channels.centre + channels.restore(values.T), self._columns(states)

    def sample_posterior(
        self,
        X: ArrayLike,
        n_draws: int = 100,
        *,
        lengths: ArrayLike | None = None,
        random_state: Seed = None,
    ) -> dict[str, np.ndarray]:
        """Draw chains, weights and rates from their posterior given a series.

        The exact slice sampler makes ``n_init`` runs from the fitted model, which does not change.
        Each is warmed up for half as many sweeps as it has draws. It draws the background and the
        noise level too, but keeps each step's share of the noise as the best path has it.

        Parameters
        ----------
        X : array-like of shape (n_steps, n_channels)
            The series, usually the one that was fitted. The draws are conditioned on it alone.
        n_draws : int, default=100
            The number of draws in each run.
        lengths : array-like of shape (n_series,), default=None
            The lengths of several series stacked in ``X``.
        random_state : int, RandomState instance or None, default=None
            None uses the estimator's own ``random_state``.

        Returns
        -------
        draws : dict of ndarray
            Each array begins with the axes (n_runs, n_draws), as ArviZ expects. "states" goes on
            with (n_steps, n_columns), "weights" with (n_columns, n_channels), "baseline" with
            (n_channels,), and "on_rate" and "stay_rate" with (n_columns,). "n_chains", "alpha",
            "gamma", "delta" and "total_log_likelihood" have no further axis. The first
            ``n_chains_`` columns are the fitted chains, and any others were born in a run. A column
            is zero in the draws that lack its chain.

        Examples
        --------
        >>> from sklearn_rational import InfiniteFactorialHMM
        >>> from sklearn_rational.datasets import make_on_off_sources
        >>> X, _ = make_on_off_sources(n_steps=500, n_chains=2, random_state=0)
        >>> draws = InfiniteFactorialHMM(random_state=0).fit(X).sample_posterior(X, 50)
        >>> draws["weights"][:, :, :2].std(axis=(0, 1)).shape  # the standard errors
        (2, 10)
        """
        readings, n_draws = self._read(X, lengths), check_positive("n_draws", n_draws, whole=True)
        priors, tasks = self._priors(readings, self.source_shape_), self._tasks(random_state)
        self._require_memory(readings.values.T.shape, tasks.n_runs, n_sweeps=1)
        return posterior.draw_posterior(
            readings, self._model, self._channels, priors, self._n_wanted(), n_draws, tasks
        )

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags

    @property
    def _n_features_out(self) -> int:
        return max(self.n_chains_, 1)

    def _from_format_1(self, state: dict[str, Any]) -> dict[str, Any]:
        return from_format_1(state)

    def _from_format_2(self, state: dict[str, Any]) -> dict[str, Any]:
        return from_format_2(state)

    def _fit(self, X: FloatArray, starts: BoolArray) -> None:
        check_choice("likelihood", self.likelihood, "auto", *KINDS, "ica")
        check_choice("noise", self.noise, "robust", "gaussian")
        check_choice("init", self.init, *SWEEPS)
        check_choice("positive", self.positive, False, True)
        self._check_output()
        is_ica, from_prior = self.likelihood == "ica", self.init == "prior"
        shape = check_positive("source_shape", self.source_shape, auto=True)
        n_sweeps = check_positive("n_sweeps", self.n_sweeps, auto=True, whole=True)
        n_sweeps, n_chains, tasks = n_sweeps or SWEEPS[self.init], self._n_wanted(), self._tasks()
        self._require_memory(X.shape, tasks.n_runs, n_sweeps)

        names = getattr(self, "feature_names_in_", range(X.shape[1]))
        self._channels = measure_channels(X, starts, self.likelihood, self.noise == "robust", names)
        if self.positive:
            _check_not_negative(self._channels, names)
        readings = self._channels.read(X, starts)[0]
        priors = self._priors(readings, shape or (1.0 if from_prior else None))
        if from_prior and len(readings.values):
            found, self.traces_ = posterior.fit_from_prior(
                readings, priors, is_ica, n_chains, n_sweeps, tasks
            )
            counts = self.traces_["n_chains"][:, n_sweeps // 2 :].ravel()
            best, self.n_chains_proba_ = (
                max(found, key=lambda one: one.score),
                np.bincount(counts) / len(counts),
            )
        else:
            found = (fit_sources if is_ica else fit_additive)(readings, priors, n_chains, tasks)
            best, self.n_chains_proba_ = (
                max(found, key=lambda one: one.score),
                count_probabilities(found),
            )
            self.traces_ = posterior.trace_sampler(
                readings, best, priors, n_chains, n_sweeps, tasks
            )
        if not best.finished:
            warnings.warn(
                "The search was still improving when it reached its cap on rounds, so chains may "
                "be missing or mixed. Raise n_init, or give n_chains.",
                ConvergenceWarning,
                stacklevel=3,
            )
        self._model, self.init_scores_ = best.model, np.array([one.score for one in found])
        for name, value in fitted_attributes(self._model, self._channels).items():
            setattr(self, name, value)
        if self.positive:  # rounding can leave a value on its bound just below zero
            self.baseline_, self.components_ = self.baseline_.clip(0), self.components_.clip(0)

    def _require_memory(self, shape: tuple[int, ...], n_init: int, n_sweeps: int) -> None:
        n_steps, n_channels = shape
        at_once = min(n_init, effective_n_jobs(self.n_jobs))
        require_memory(at_once * RUN_BYTES * n_steps * (n_channels + 2), f"X of shape {shape}")
        require_memory(
            n_init * (1000 + 10 * n_steps + 80 * n_sweeps), f"{n_init=} with {n_sweeps=}"
        )
        counts = {
            f"alpha={self.alpha}": (self._given().alpha or 0) * prior.harmonic(n_steps),
            f"n_chains={self.n_chains}": self._n_wanted() or 0,
        }
        for cause, count in counts.items():
            require_memory(at_once * count * (20 * n_steps + 40 * count * n_channels), cause)

    def _given(self) -> prior.FixedHyperparameters:
        names = prior.FixedHyperparameters._fields
        return prior.FixedHyperparameters(
            *(check_positive(name, getattr(self, name), auto=True) for name in names)
        )

    def _n_wanted(self) -> int | None:
        return (
            None if self.n_chains is None else check_positive("n_chains", self.n_chains, whole=True)
        )

    def _priors(self, readings: Readings, source_shape: float | None) -> Priors:
        robust = self.noise == "robust"
        return self._channels.priors(readings, self._given(), self.positive, robust, source_shape)

    def _seed(self, random_state: Seed) -> int:
        return draw_seed(self.random_state if random_state is None else random_state)

    def _tasks(self, random_state: Seed = None) -> Tasks:
        n_init = check_positive("n_init", self.n_init, auto=True, whole=True)
        return Tasks(self._seed(random_state), n_init, self.n_jobs, self.verbose)

    def _check_output(self) -> None:
        check_choice("output", self.output, "binary", "proba")
        check_choice("causal", self.causal, False, True)

    def _check(
        self, X: ArrayLike, lengths: ArrayLike | None, y: None = None
    ) -> tuple[FloatArray, BoolArray]:
        check_is_fitted(self)
        self._check_output()
        values, starts = check_series(self, X, lengths, reset=False, y=y)
        n_cells = len(values) * (self.n_features_in_ + self.n_chains_)
        require_memory(DECODING_BYTES * n_cells, f"X of shape {values.shape}")
        return values, starts

    def _read(self, X: ArrayLike, lengths: ArrayLike | None, y: None = None) -> Readings:
        values, starts = self._check(X, lengths, y)
        return self._channels.read(values, starts)[0]

    def _columns(self, chains: np.ndarray) -> FloatArray:
        columns = np.zeros((chains.shape[1], self._n_features_out))
        columns[:, : self.n_chains_] = chains.T
        return columns


def _check_not_negative(channels: Channels, names: Sequence[object]) -> None:
    """Noise may dip below zero, but a channel's usual level may not."""
    below = np.flatnonzero(channels.centre < -channels.scale)
    if len(below):
        raise ValueError(
            f"positive=True needs channels that are not negative, but column {names[below[0]]!r} "
            f"has a median of {channels.centre[below[0]]:.4g}. Shift it, negate it, or use "
            "positive=False."
        )

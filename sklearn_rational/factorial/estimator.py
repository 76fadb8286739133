"""The scikit-learn estimator."""

import warnings
from typing import Self

import numpy as np
from joblib import effective_n_jobs
from numpy.typing import ArrayLike
from sklearn.base import ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import Tags
from sklearn.utils.validation import check_array, check_is_fitted

from sklearn_rational._running import draw_seed, require_memory
from sklearn_rational._storage import StorableEstimator, record
from sklearn_rational._typing import BoolArray, FloatArray, Seed
from sklearn_rational.factorial import prior, runs, smoothing
from sklearn_rational.factorial.chains import Parameters
from sklearn_rational.factorial.emissions.ica import ICA
from sklearn_rational.factorial.emissions.sources import SourceModel
from sklearn_rational.factorial.filtering import FilterState, is_state_of, run_filter
from sklearn_rational.factorial.inference.propagation import filter_sources, is_odds, smooth_sources
from sklearn_rational.factorial.inference.sampling import (
    draw_posterior,
    named_traces,
    warn_if_runs_disagree,
)
from sklearn_rational.factorial.noise import GAUSSIAN, Noise
from sklearn_rational.factorial.search.ica import fit_sources
from sklearn_rational.factorial.series import (
    SPIKE_RATE,
    Series,
    Units,
    choose_priors,
    measure_units,
)
from sklearn_rational.factorial.simulation import simulate_old, simulate_sources
from sklearn_rational.factorial.tasks import AUTO_RUNS, Tasks
from sklearn_rational.factorial.validation import check_choice, check_positive, check_series
from sklearn_rational.factorial.whitened import double_parameters, double_series, plain_parameters

record("factorial_parameters")(Parameters)
record("factorial_noise")(Noise)
record("factorial_units")(Units)

SWEEPS = {"search": 4, "prior": 500}
BYTES_PER_CELL = 100  # of one run, for each step and each channel or chain


class InfiniteFactorialHMM(ClassNamePrefixFeaturesOutMixin, TransformerMixin, StorableEstimator):
    """Split a time series into an unknown number of on/off sources.

    The infinite factorial hidden Markov model of Van Gael, Teh and Ghahramani [1]_. Rows are the
    evenly spaced steps of a series and columns its channels; NaN is a missing cell. Each source
    is a binary Markov chain, and ``transform`` returns one column a chain.

    By default a step's output depends on **later** steps too. For features that feed a forecast,
    set ``causal=True``.

    Parameters
    ----------
    likelihood : {"gaussian", "ica"}, default="gaussian"
        With "gaussian", a chain that is on adds a fixed amount to each channel, as an appliance
        does. With "ica", it gates a source whose amplitude changes every step, as a speaker does.
    alpha : float or "auto", default="auto"
        A priori there are Poisson(alpha * (1 + 1/2 + ... + 1/n_steps)) chains. "auto" learns it.
    gamma, delta : float or "auto", default="auto"
        Each chain's probability of staying on is Beta(gamma, delta) a priori. "auto" learns them.
    positive : bool, default=False
        Keep the weights and the baseline non-negative, as for power and counts.
    noise : {"robust", "gaussian"}, default="robust"
        "robust" allows for spikes and, under the additive likelihood, for heavy tails, noise that
        grows with the load, and sources that drift. "gaussian" is the published noise model.
    source_shape : float or "auto", default="auto"
        The tails of the sources under ``likelihood="ica"``: 1 is the paper's Laplace distribution
        and smaller is heavier. "auto" chooses among 1, 0.5 and 0.25; it is 1 under
        ``init="prior"``.
    init : {"search", "prior"}, default="search"
        "search" finds the most probable chains, reports them, and starts the sampler there.
        "prior" is the paper's procedure: the sampler alone, from a draw of the prior. The fitted
        chains are then the best of its runs' last draws.
    n_init : int or "auto", default="auto"
        The number of independent searches, of which the best is kept, and of sampler runs. "auto"
        is 2, but skips the second search if the first leaves nothing but white noise.
    n_sweeps : int or "auto", default="auto"
        Sweeps of each sampler run: for "auto", 4 after a search and 500 from the prior. Raise it
        to study ``traces_`` or ``n_chains_proba_``.
    output : {"binary", "proba"}, default="binary"
        Whether ``transform`` returns the most probable states or each chain's on-probability.
    causal : bool, default=False
        If True, a step's output uses no later step.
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
        What each chain adds to each channel, in the data's units.
    baseline_ : ndarray of shape (n_channels,)
        The level of each channel when all chains are off.
    noise_variance_ : ndarray of shape (n_channels,)
        The noise variance when all chains are off, with any allowance for model error.
    load_noise_ : ndarray of shape (n_channels,)
        The scale of further noise, as a share of what the chains add.
    noise_dof_ : float
        The degrees of freedom of the Student-t noise; infinite for Gaussian noise.
    on_rate_, stay_rate_ : ndarray of shape (n_chains_,)
        The probability of being on after an off step, and after an on step.
    source_shape_ : float or None
        The sources' shape under ``likelihood="ica"``.
    traces_ : dict of ndarray of shape (n_init, n_sweeps)
        The sampler's "n_chains", "log_likelihood", "alpha", "gamma" and "delta" at each sweep.
    n_chains_proba_ : ndarray of shape (largest number sampled + 1,)
        The share of the sampler's draws with 0, 1, 2, ... chains, in the second half of each run.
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

    _whitening: FloatArray | None = None  # set by a fit whose channels share noise

    def __init__(
        self,
        likelihood: str = "gaussian",
        *,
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
        causal: bool = False,
        n_jobs: int | None = None,
        random_state: Seed = None,
        verbose: int = 0,
    ) -> None:
        self.likelihood = likelihood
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
        return self._columns(self._infer(self._series(X, lengths)))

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
        series = self._series(X, None)
        model = self._parameters
        if state is not None:
            if not (is_odds if isinstance(model, SourceModel) else is_state_of)(state, model):
                raise ValueError("state must come from an earlier call of this model's filter.")
            series.starts[0] = False
        if isinstance(model, SourceModel):
            beliefs = filter_sources(series, model, state)
            on = beliefs.on if self.output == "proba" else beliefs.on > 0.5
            return self._columns(on), beliefs.odds
        filtered = run_filter(series, self._parameters, state)
        chains = filtered.probabilities if self.output == "proba" else filtered.best
        return self._columns(chains), filtered.state

    def sources(self, X: ArrayLike, *, lengths: ArrayLike | None = None) -> FloatArray:
        """Return the separated sources, of shape (n_steps, max(n_chains_, 1)).

        Under ``likelihood="ica"`` they are the posterior mean amplitudes, near zero where a chain
        is off. Otherwise they are the output of :meth:`transform`, whose parameters these are.
        """
        series, parameters = self._series(X, lengths), self._parameters
        if isinstance(parameters, SourceModel):
            return self._columns(smooth_sources(series, parameters).sources)
        return self._columns(self._infer(series))

    def contributions(self, X: ArrayLike, *, lengths: ArrayLike | None = None) -> FloatArray:
        """Return what each chain adds to the signal, of shape (n_steps, n_chains_, n_channels).

        Their sum over the chains, plus ``baseline_``, is the reconstruction of ``X``. The
        parameters are those of :meth:`transform`.
        """
        sources = self.sources(X, lengths=lengths)[:, : self.n_chains_]
        require_memory(8 * len(sources) * self.components_.size, "The array of contributions")
        return sources[:, :, None] * self.components_

    def inverse_transform(self, X: ArrayLike) -> FloatArray:
        """Rebuild the signal without its noise.

        Parameters
        ----------
        X : array-like of shape (n_steps, max(n_chains_, 1))
            The output of :meth:`transform` or, under ``likelihood="ica"``, of :meth:`sources`.

        Returns
        -------
        signal : ndarray of shape (n_steps, n_channels)
        """
        check_is_fitted(self)
        chains = check_array(X, dtype=np.float64)
        if chains.shape[1] != self._n_features_out:
            raise ValueError(
                f"X must have shape (n_steps, {self._n_features_out}), got {chains.shape}."
            )
        return self.baseline_ + chains[:, : self.n_chains_] @ self.components_

    def score(self, X: ArrayLike, y: None = None, *, lengths: ArrayLike | None = None) -> float:
        """Return the mean log likelihood a step, in the data's units, the chains summed out.

        Missing cells, and channels that were constant or copies in ``fit``, are left out. The
        parameters are those of :meth:`fit`.
        """
        series, units = self._series(X, lengths, y), self._units
        n_seen = np.count_nonzero(~np.isnan(series.values), axis=1)
        log_scales = np.log(units.scale[units.used])
        if self._whitening is not None:
            mapped = log_scales - np.linalg.slogdet(self._whitening)[1] / len(log_scales)
            log_scales = np.append(mapped, log_scales)
        if isinstance(self._parameters, SourceModel):
            evidence = filter_sources(series, self._parameters).evidence
            total = evidence[~np.isnan(series.values).all(axis=0)].sum()
        else:
            total = run_filter(series, self._parameters).log_likelihood
        return float(total - n_seen @ log_scales) / len(series.starts)

    def sample(self, n_steps: int = 1, random_state: Seed = None) -> tuple[FloatArray, FloatArray]:
        """Draw a series from the fitted model, without spikes.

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
        require_memory(40 * n_steps * (self.n_features_in_ + self.n_chains_), f"{n_steps=}")
        seed = draw_seed(self.random_state if random_state is None else random_state)
        draw = simulate_sources if isinstance(self._parameters, SourceModel) else simulate_old
        values, states = draw(self._parameters, n_steps, np.random.default_rng(seed))
        if self._whitening is not None:
            values = np.linalg.solve(self._whitening, values[: len(self._whitening)])
        return self._units.centre + self._units.restore(values.T), self._columns(states)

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
        Each is warmed up for half as many sweeps as it has draws.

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
            (n_channels,), and "on_rate" and "stay_rate" with (n_columns,). The keys of ``traces_``
            are there too. The first ``n_chains_`` columns are the fitted chains, and any others
            were born in a run. A column is zero in the draws that lack its chain.

        Examples
        --------
        >>> from sklearn_rational import InfiniteFactorialHMM
        >>> from sklearn_rational.datasets import make_on_off_sources
        >>> X, _ = make_on_off_sources(n_steps=500, n_chains=2, random_state=0)
        >>> draws = InfiniteFactorialHMM(random_state=0).fit(X).sample_posterior(X, 50)
        >>> draws["weights"][:, :, :2].std(axis=(0, 1)).shape  # the standard errors
        (2, 10)
        """
        series, units, model = self._series(X, lengths), self._units, self._parameters
        n_draws = check_positive("n_draws", n_draws, whole=True)
        seed = draw_seed(self.random_state if random_state is None else random_state)
        n_init = check_positive("n_init", self.n_init, auto=True, whole=True)
        tasks = Tasks(seed, n_init, self.n_jobs, self.verbose)
        priors = choose_priors(series, units, self._given(), self.positive, self.source_shape_)
        if isinstance(model, SourceModel):
            start = ICA.decoded(series, model)
        else:
            start = smoothing.decode(series, model)
        return draw_posterior(start, priors, units, None, n_draws, tasks)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags

    def _fit(self, X: FloatArray, starts: BoolArray) -> None:
        check_choice("likelihood", self.likelihood, "gaussian", "ica")
        check_choice("noise", self.noise, "robust", "gaussian")
        check_choice("init", self.init, *SWEEPS)
        check_choice("positive", self.positive, False, True)
        self._check_output()
        shape = check_positive("source_shape", self.source_shape, auto=True)
        n_init = check_positive("n_init", self.n_init, auto=True, whole=True)
        n_sweeps = check_positive("n_sweeps", self.n_sweeps, auto=True, whole=True)
        n_sweeps = n_sweeps or SWEEPS[self.init]
        given = self._given()
        self._require_memory(X.shape, given, n_init or AUTO_RUNS, n_sweeps)

        self._seed, self._units = draw_seed(self.random_state), measure_units(X)
        self._spike_rate = SPIKE_RATE if self.noise == "robust" else 0.0
        if self.positive:
            _check_not_negative(self._units)
        series = self._units.standardise(X, starts, self._spike_rate)
        shape = shape or (1.0 if self.init == "prior" else None)
        priors = choose_priors(series, self._units, given, self.positive, shape)
        tasks = Tasks(self._seed, n_init, self.n_jobs, self.verbose)
        from_prior = self.init == "prior"
        if self.likelihood == "ica":
            found, traces = fit_sources(
                series, priors, self._spike_rate, None, from_prior, n_sweeps, tasks
            )
            best, scores = max(found, key=lambda one: one.score), [one.score for one in found]
            self._publish_sources(best.model)
        else:
            best, scores, traces = runs.fit(series, priors, from_prior, n_sweeps, tasks)
            self._publish(best.parameters, best.whitening)
        if not best.finished:
            warnings.warn(
                f"The search was still improving when it reached its cap of {runs.MAX_ROUNDS} "
                "rounds, so chains may be missing or mixed. Remove any trend from the series.",
                ConvergenceWarning,
                stacklevel=3,
            )
        self.init_scores_, self.traces_ = np.array(scores), named_traces(traces)
        if from_prior:
            warn_if_runs_disagree(
                self.traces_, n_sweeps // 2, 'Raise n_sweeps, or use init="search".'
            )
        kept = self.traces_["n_chains"][:, n_sweeps // 2 :].ravel()
        self.n_chains_proba_ = np.bincount(kept) / len(kept)

    def _publish_sources(self, model: SourceModel) -> None:
        noise = Noise(model.noise_variance, np.zeros_like(model.noise_variance), GAUSSIAN)
        self._publish(Parameters(*model[:2], noise, *model[3:6]), None)
        self._parameters = model

    def _publish(self, parameters: Parameters, whitening: FloatArray | None) -> None:
        self._parameters, self._whitening = parameters, whitening
        if whitening is not None:
            self._parameters = double_parameters(parameters, whitening)
            parameters = plain_parameters(parameters, whitening)
        units, noise = self._units, parameters.noise
        inflation = noise.dof / (noise.dof - 2)  # a Student-t's variance over its squared scale
        self.n_chains_ = len(parameters.weights)
        self._n_features_out = max(self.n_chains_, 1)
        self.components_ = units.restore(parameters.weights)
        self.baseline_ = units.centre + units.restore(parameters.baseline)
        if self.positive:  # rounding can leave a baseline on its bound just below zero
            self.baseline_ = np.maximum(self.baseline_, 0)
        self.noise_variance_ = units.restore(inflation * noise.variance, power=2)
        self.load_noise_ = units.restore(np.sqrt(noise.load_noise), power=0)
        self.noise_dof_ = np.inf if noise.squarings == GAUSSIAN else noise.dof
        self.on_rate_, self.stay_rate_ = parameters.on_rate.copy(), parameters.stay_rate.copy()
        self.source_shape_ = parameters.source_shape

    def _require_memory(
        self, shape: tuple[int, ...], given: prior.FixedHyperparameters, n_init: int, n_sweeps: int
    ) -> None:
        n_steps, n_channels = shape
        at_once = min(n_init, effective_n_jobs(self.n_jobs))
        require_memory(at_once * BYTES_PER_CELL * n_steps * (n_channels + 2), f"X of shape {shape}")
        require_memory(
            n_init * (1000 + 10 * n_steps + 80 * n_sweeps), f"{n_init=} with {n_sweeps=}"
        )
        n_chains = (given.alpha or 0) * prior.harmonic(n_steps)
        per_chain = 20 * n_steps + 40 * n_chains * n_channels
        require_memory(at_once * n_chains * per_chain, f"alpha={self.alpha}")

    def _given(self) -> prior.FixedHyperparameters:
        names = prior.FixedHyperparameters._fields
        return prior.FixedHyperparameters(
            *(check_positive(name, getattr(self, name), auto=True) for name in names)
        )

    def _check_output(self) -> None:
        check_choice("output", self.output, "binary", "proba")
        check_choice("causal", self.causal, False, True)

    def _series(self, X: ArrayLike, lengths: ArrayLike | None, y: None = None) -> Series:
        check_is_fitted(self)
        self._check_output()
        values, starts = check_series(self, X, lengths, reset=False, y=y)
        n_cells = len(values) * (self.n_features_in_ + self.n_chains_)
        require_memory(40 * n_cells, f"X of shape {values.shape}")
        series = self._units.standardise(values, starts, self._spike_rate)
        return series if self._whitening is None else double_series(series, self._whitening)

    def _infer(self, series: Series) -> np.ndarray:
        parameters, proba = self._parameters, self.output == "proba"
        if not self.n_chains_:
            return np.empty((0, len(series.starts)))
        if isinstance(parameters, SourceModel):
            on = (filter_sources if self.causal else smooth_sources)(series, parameters).on
            return on if proba else on > 0.5
        if self.causal:
            filtered = run_filter(series, parameters)
            return filtered.probabilities if proba else filtered.best
        if proba:
            return smoothing.additive_probabilities(series, parameters)
        return smoothing.best_states(series, parameters)

    def _columns(self, chains: np.ndarray) -> FloatArray:
        columns = np.zeros((chains.shape[1], self._n_features_out))
        columns[:, : self.n_chains_] = chains.T
        return columns


def _check_not_negative(units: Units) -> None:
    """Noise may dip below zero, but a channel's usual level may not."""
    below = np.flatnonzero(units.centre < -units.scale)
    if len(below):
        raise ValueError(
            f"positive=True needs channels that are not negative, but column {below[0]} has a "
            f"median of {units.centre[below[0]]:.4g}. Shift it, negate it, or use positive=False."
        )

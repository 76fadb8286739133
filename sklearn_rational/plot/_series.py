"""Pictures of the chains found in a series, and of the sampler's convergence."""

import copy
from typing import Any, Self

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.ticker import MaxNLocator
from numpy.typing import ArrayLike
from sklearn.utils.validation import check_is_fitted

from sklearn_rational._typing import FloatArray
from sklearn_rational.factorial.estimator import InfiniteFactorialHMM
from sklearn_rational.factorial.validation import check_series
from sklearn_rational.plot._text import as_label

MOST_CHANNELS = 4  # that ChainsDisplay shows unless told
MOST_LABELS = 40


def _channel_names(estimator: InfiniteFactorialHMM) -> list[str]:
    check_is_fitted(estimator)
    numbered = [f"channel {d}" for d in range(estimator.n_features_in_)]
    return list(getattr(estimator, "feature_names_in_", numbered))


def _panels(ax: Any, heights: list[float], width: float) -> np.ndarray:
    """The axes given, or a new column of them with these heights in inches."""
    if ax is None:
        size = width, sum(heights) + 0.6
        options: dict = {"sharex": True, "layout": "constrained", "height_ratios": heights}
        ax = plt.subplots(len(heights), figsize=size, **options)[1]
    if np.size(ax) != len(heights):
        raise ValueError(f"ax must hold {len(heights)} axes, got {np.size(ax)}.")
    return np.ravel(ax)


def _name_ticks(axis: Any, names: list[str], **style: Any) -> None:
    step = 1 + len(names) // (MOST_LABELS + 1)
    axis.set_ticks(range(0, len(names), step), [as_label(name) for name in names[::step]], **style)


class ChainsDisplay:
    """Some channels with their reconstruction and background, above a row for each chain.

    Parameters
    ----------
    times : ndarray of shape (n_steps,)
        The horizontal position of each step.
    signal, reconstruction : ndarray of shape (n_steps, n_shown)
        The channels to show, as measured and as the chains and the background rebuild them.
    chains : ndarray of shape (n_steps, n_chains)
        States or on-probabilities.
    channel_names : list of str
        One for each channel shown.
    background : ndarray of shape (n_steps, n_shown), default=None
        What is left for no chain. It is drawn where it moves.

    Attributes
    ----------
    axes_ : ndarray of matplotlib.axes.Axes
        One for each channel shown, and last the chains'.
    figure_ : matplotlib.figure.Figure
        The figure.

    Examples
    --------
    >>> from sklearn_rational import InfiniteFactorialHMM
    >>> from sklearn_rational.datasets import make_on_off_sources
    >>> from sklearn_rational.plot import ChainsDisplay
    >>> X, _ = make_on_off_sources(1000, n_chains=3, random_state=0)
    >>> model = InfiniteFactorialHMM(random_state=0).fit(X)
    >>> ChainsDisplay.from_estimator(model, X, channels=[0, 1]).chains.shape
    (1000, 3)
    """

    def __init__(
        self,
        *,
        times: np.ndarray,
        signal: FloatArray,
        reconstruction: FloatArray,
        chains: FloatArray,
        channel_names: list[str],
        background: FloatArray | None = None,
    ) -> None:
        self.times = times
        self.signal = signal
        self.reconstruction = reconstruction
        self.chains = chains
        self.background = background
        self.channel_names = channel_names

    @classmethod
    def from_estimator(
        cls,
        estimator: InfiniteFactorialHMM,
        X: ArrayLike,
        *,
        channels: list[int | str] | None = None,
        lengths: ArrayLike | None = None,
        ax: Any = None,
    ) -> Self:
        """Plot the chains that a fitted model finds in a series, given all of its steps.

        Parameters
        ----------
        estimator : InfiniteFactorialHMM
            A fitted model.
        X : array-like of shape (n_steps, n_channels)
            The series. The datetime index of a single series labels the time axis.
        channels : list of int or str, default=None
            The positions or names of the channels to show; by default the first four.
        lengths : array-like of shape (n_series,), default=None
            As for ``transform``.
        ax : array of matplotlib.axes.Axes, default=None
            As for :meth:`plot`.

        Returns
        -------
        display : ChainsDisplay
        """
        names = _channel_names(estimator)
        places = {key: d for d, name in enumerate(names) for key in (d, name)}
        wanted = list(range(len(names))[:MOST_CHANNELS] if channels is None else channels)
        if unknown := [channel for channel in wanted if channel not in places]:
            raise ValueError(f"channels must be positions or names of channels, got {unknown}.")
        shown = [places[channel] for channel in wanted]
        values, _ = check_series(estimator, X, lengths, reset=False)
        index: Any = getattr(X, "index", None)
        is_dated = lengths is None and hasattr(index, "tz")
        smoother = copy.copy(estimator).set_params(causal=False)
        chains = sources = np.asarray(smoother.transform(X, lengths=lengths))
        if estimator.source_shape_ is not None:
            sources = estimator.sources(X, lengths=lengths)
        drift = (estimator.background(X, lengths=lengths) - estimator.baseline_)[:, shown]
        at_rest = estimator.inverse_transform(np.zeros_like(sources[:1]))
        return cls(
            times=np.asarray(index.tz_localize(None)) if is_dated else np.arange(len(values)),
            signal=estimator._channels.without_sentinels(values)[:, shown],
            reconstruction=estimator.inverse_transform(sources)[:, shown] + drift,
            chains=chains[:, : estimator.n_chains_],
            channel_names=[names[d] for d in shown],
            background=at_rest[:, shown] + drift,
        ).plot(ax)

    def plot(self, ax: Any = None) -> Self:
        """Draw on ``ax``, one axes for each channel shown and one more, or on a new figure."""
        n_chains = self.chains.shape[1]
        heights = [1.4] * len(self.channel_names) + [min(0.4 + 0.17 * n_chains, 7)]
        self.axes_ = _panels(ax, heights, width=10)
        lines = {}
        for d, name in enumerate(self.channel_names):
            panel = self.axes_[d]
            lines["measured"] = panel.plot(self.times, self.signal[:, d], color="0.72", linewidth=2)
            lines["rebuilt"] = panel.plot(self.times, self.reconstruction[:, d], linewidth=0.9)
            if self.background is not None and np.ptp(self.background[:, d]):
                lines["background"] = panel.plot(
                    self.times, self.background[:, d], "k", linewidth=0.9
                )
            panel.set_title(as_label(name, 60), loc="left", fontsize="medium")
        if lines:
            corner = {"loc": "lower right", "bbox_to_anchor": (1, 1), "borderpad": 0}
            handles, style = [line for (line,) in lines.values()], {"frameon": False, "ncols": 3}
            self.axes_[0].legend(handles, list(lines), borderaxespad=0.3, **style, **corner)
        rows = self.axes_[-1]
        for m, chain in enumerate(self.chains.T):
            # Only the steps at which the chain changes, so that a long series draws quickly.
            steps = np.union1d(np.flatnonzero(np.diff(chain)) + 1, [0, len(chain) - 1])
            bar = self.times[steps], m + 0.4, m + 0.4 - 0.8 * chain[steps]
            rows.fill_between(*bar, step="post", color=f"C{m % 10}", linewidth=0.3)
        _name_ticks(rows.yaxis, [f"chain {m}" for m in range(n_chains)] or ["no chains"])
        rows.set_ylim(max(n_chains, 1) - 0.4, -0.6)
        rows.set_xlabel("time" if self.times.dtype.kind == "M" else "step")
        for panel in self.axes_:
            panel.margins(x=0)
        self.figure_ = rows.figure
        return self


class ChainWeightsDisplay:
    """What each chain adds to each channel.

    Channels may be in different units, so a cell's colour is relative to its channel's largest
    weight. Small tables also show the weights themselves.

    Parameters
    ----------
    weights : ndarray of shape (n_chains, n_channels)
        In the data's units.
    channel_names : list of str
        One for each channel.

    Attributes
    ----------
    ax_, figure_ : Matplotlib objects
        The axes and the figure.

    Examples
    --------
    >>> from sklearn_rational import InfiniteFactorialHMM
    >>> from sklearn_rational.datasets import make_on_off_sources
    >>> from sklearn_rational.plot import ChainWeightsDisplay
    >>> X, _ = make_on_off_sources(1000, n_chains=3, random_state=0)
    >>> model = InfiniteFactorialHMM(random_state=0).fit(X)
    >>> ChainWeightsDisplay.from_estimator(model).weights.shape
    (3, 10)
    """

    def __init__(self, *, weights: FloatArray, channel_names: list[str]) -> None:
        self.weights = weights
        self.channel_names = channel_names

    @classmethod
    def from_estimator(cls, estimator: InfiniteFactorialHMM, *, ax: Any = None) -> Self:
        """Plot the ``components_`` of a fitted model, on ``ax`` or on a new figure."""
        names = _channel_names(estimator)
        return cls(weights=estimator.components_, channel_names=names).plot(ax)

    def plot(self, ax: Any = None) -> Self:
        """Draw on ``ax``, or on a new figure."""
        n_chains, n_channels = self.weights.shape
        height, width = min(2.2 + 0.25 * n_chains, 11), min(3.5 + 0.6 * n_channels, 12)
        self.ax_ = ax = _panels(ax, [height], width)[0]
        self.figure_ = ax.figure
        _name_ticks(ax.xaxis, self.channel_names, rotation=40, ha="right", rotation_mode="anchor")
        _name_ticks(ax.yaxis, [f"chain {m}" for m in range(n_chains)] or ["no chains"])
        largest = np.abs(self.weights).max(axis=0, initial=1e-300)
        shares = self.weights / largest if n_chains else np.zeros((1, n_channels))
        image = ax.imshow(shares, cmap="RdBu_r", vmin=-1, vmax=1, aspect="auto")
        self.figure_.colorbar(image, ax=ax, label="share of the channel's largest")
        if n_channels <= 14 and n_chains <= MOST_LABELS:
            for (m, d), weight in np.ndenumerate(self.weights):
                text = f"{weight:.0f}" if 100 <= abs(weight) < 1e5 else f"{weight:.2g}"
                colour = "white" if abs(shares[m, d]) > 0.6 else "black"
                ax.text(d, m, text, ha="center", va="center", color=colour, fontsize="small")
        return self


class SamplerTraceDisplay:
    """The slice sampler's draws by sweep, one line a run. Converged runs overlap and stay level.

    Parameters
    ----------
    traces : dict of ndarray of shape (n_runs, n_sweeps)
        One panel for each entry.

    Attributes
    ----------
    axes_ : ndarray of matplotlib.axes.Axes
        One for each trace.
    figure_ : matplotlib.figure.Figure
        The figure.

    Examples
    --------
    >>> from sklearn_rational import InfiniteFactorialHMM
    >>> from sklearn_rational.datasets import make_on_off_sources
    >>> from sklearn_rational.plot import SamplerTraceDisplay
    >>> X, _ = make_on_off_sources(1000, n_chains=3, random_state=0)
    >>> model = InfiniteFactorialHMM(n_sweeps=50, random_state=0).fit(X)
    >>> len(SamplerTraceDisplay.from_estimator(model).axes_)
    5
    """

    def __init__(self, *, traces: dict[str, np.ndarray]) -> None:
        self.traces = traces

    @classmethod
    def from_estimator(cls, estimator: InfiniteFactorialHMM, *, ax: Any = None) -> Self:
        """Plot the ``traces_`` of a fitted model, on five axes or on a new figure."""
        check_is_fitted(estimator)
        return cls(traces=estimator.traces_).plot(ax)

    def plot(self, ax: Any = None) -> Self:
        """Draw on ``ax``, one axes for each trace, or on a new figure."""
        self.axes_ = _panels(ax, [1.3] * len(self.traces), width=8)
        for panel, (name, runs) in zip(self.axes_, self.traces.items(), strict=True):
            panel.plot(1 + np.arange(runs.shape[1]), runs.T, linewidth=1)
            panel.set_ylabel(as_label(name))
            panel.ticklabel_format(useOffset=False)
            panel.xaxis.set_major_locator(MaxNLocator(integer=True))
            if runs.dtype.kind == "i":
                panel.yaxis.set_major_locator(MaxNLocator(4, integer=True, min_n_ticks=1))
        self.axes_[-1].set_xlabel("sweep")
        self.figure_ = self.axes_[0].figure
        return self

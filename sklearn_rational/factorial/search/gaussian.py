"""The most probable parameters of the Gaussian channels given a path."""

from copy import copy
from typing import Self

import numpy as np

from sklearn_rational._typing import FloatArray, IntArray
from sklearn_rational.factorial.emissions.model import Background, Groups, Model
from sklearn_rational.factorial.emissions.regression import WeightPosterior
from sklearn_rational.factorial.inference import kalman
from sklearn_rational.factorial.inference.conditional import Conditional, lagged
from sklearn_rational.factorial.inference.decoding import Path
from sklearn_rational.factorial.search import spectra
from sklearn_rational.factorial.series import Priors, Readings

MOST_SIZE_VARIANCE, MOST_CHAIN_NOISE = 0.12**2, 0.25**2  # beyond these a chain has no one size
LAGS = (0.0, 0.5, 0.8, 0.9, 0.95)
USUAL_SIZE_VARIANCE = 0.03**2
MOST_TURNS, LEAST_GAIN = 6, 3.0  # of the variances' fixed-point iteration; in nats
# Measured channels add up only so far. Where several move, finer detail would tell each switch from
# all the others, and chains would learn the training series by heart.
LEAST_JOINT_NOISE = 0.02**2
WIDEST = 1e4  # a regime's variance over a weight's; what is wilder is a spike
LEAST_REGIME_RATIO = 6  # between the variances of neighbouring regimes, a priori


class Regression(Conditional):
    """Improves the parameters of the Gaussian channels, in place."""

    def __init__(self, readings: Readings, model: Model, path: Path, priors: Priors) -> None:
        super().__init__(readings, model, path)
        self.priors, n = priors, model.n_gaussian
        self.width = priors.weight_variance[:n] / model.rotation.unit**2
        self.least_noise = least_noise(readings, priors) / model.rotation.unit**2
        self.least_joint_noise = LEAST_JOINT_NOISE / model.rotation.unit**2

    def gram(self, lags: FloatArray) -> FloatArray:
        """For each channel, the inner products of the whitened design and, last, readings."""
        (n_terms, n_steps), background = self.design.shape, self.background
        noise, drift = self.variances(background)
        white, means = np.empty((n_steps, n_terms + 1)), np.empty((2, n_terms + 1))
        gram = np.empty((len(noise), n_terms + 1, n_terms + 1))
        for lag in np.unique(lags):
            design = self.design.T.copy()
            if lag:
                design[:, :-1] = lagged(self.design[:-1], lag, self.starts).T
            for d in np.flatnonzero(lags == lag):
                a, b = background.memory[:, d]
                kalman.whiten(
                    design, self.values[d], noise[d], drift[d], a, b,
                    background.spread[d], self.starts, means, white,
                )  # fmt: skip
                gram[d] = white.T @ white
        return gram

    def energy(self) -> FloatArray:
        """Each group's squared weight, in units of the calm noise."""
        return self.groups.weights**2 @ (1 / self.background.noise[0]) + 1e-9

    def choose_lags(self) -> None:
        """Give each channel the lag that leaves the least squared error, by BIC."""
        costs = []
        for lag in LAGS:
            gram = self.gram(np.full(len(self.values), lag))
            ridge = gram[:, :-1, :-1] + np.eye(len(self.design)) / self.width[:, None, None]
            explained = gram[:, -1:, :-1] @ np.linalg.solve(ridge, gram[:, :-1, -1:])
            costs.append((lag > 0) * np.log(len(self.starts)) - explained[:, 0, 0])
        self.background = self.background._replace(lag=np.array(LAGS)[np.argmin(costs, axis=0)])

    def fit_weights(self) -> tuple[FloatArray, FloatArray]:
        """Generalised least squares. Return each channel's log Occam factor, and each weight's
        squared distance from zero in standard errors."""
        gram, n_terms = self.gram(self.background.lag), len(self.design)
        precision = gram[:, :-1, :-1]
        precision = precision + np.eye(n_terms) * (
            1 / self.width[:, None, None] + 1e-12 * precision
        )
        least = self.priors.least(n_terms - 1).T[: len(gram)]
        least[self.rotation.mirrors.any(axis=0)] = -np.inf
        mode = WeightPosterior(precision, gram[:, :-1, -1], least).mode()
        self.groups, self.baseline = self.groups._replace(weights=mode[:-1]), mode[-1]
        if self.priors.positive and len(self.rotation.mirrors):
            weights = np.maximum(self.rotation.undo(mode[:-1].T), 0)
            self.groups = self.groups._replace(weights=self.rotation.apply(weights).T)
        groups = self.groups
        if len(gram) > 1 and (groups.size_variance * self.energy() > 1).any():
            # A run's size varies along one direction, so it hides only that much of a weight.
            self.groups = groups._replace(size_variance=groups.size_variance / self.energy())
            precision = self.gram(self.background.lag)[:, :-1, :-1]
            precision += np.eye(n_terms) * (1 / self.width[:, None, None] + 1e-12 * precision)
            self.groups = groups
        doubt = np.linalg.inv(precision).diagonal(axis1=1, axis2=2).T
        certainty = 1 / np.clip(doubt, 1 / precision.diagonal(axis1=1, axis2=2).T, self.width).clip(
            1e-100
        )
        return log_spike_and_slab(mode, certainty, self.width), (mode**2 * certainty)[:-1]

    def refitted_background(self, background: Background, fit: kalman.Smoothed) -> Background:
        """One fixed-point step for each regime's variances (MacKay 1992)."""
        default = ladder(background, self.width)
        pseudo = (np.arange(len(default.noise)) > 0)[:, None] + 1e-9
        noise, drift = (
            (old**2 * (self.regimes @ seen.T) + pseudo * prior)
            / (old * (self.regimes @ expected.T) + pseudo)
            for old, prior, seen, expected in (
                (background.noise, default.noise, fit.noise_seen, fit.noise_expected),
                (background.drift, default.drift, fit.drift_seen, fit.drift_expected),
            )
        )
        noise, drift = (np.minimum(v, WIDEST * self.width) for v in (noise, drift))
        least = self.least_joint_noise * (self.background.moves.sum() > 1)
        noise = np.maximum(noise, np.maximum(noise[0], np.maximum(least, self.least_noise)))
        drift = np.maximum(drift, np.maximum(drift[0], 1e-9 * noise[0])) * background.moves
        spread = (fit.level**2).mean(axis=1) * background.moves
        return background._replace(noise=noise, drift=drift, spread=spread)

    def fit_variances(self) -> tuple[FloatArray, kalman.Smoothed]:
        """Refit the variances until that gains little; return the residual and its smoothing."""
        residual = self.residual()
        fit = self.smooth(residual, self.background)
        log_likelihood = fit.log_likelihood.sum()
        for _ in range(MOST_TURNS):
            self.background = self.refitted_background(self.background, fit)
            if self.priors.robust:
                self.groups = self.refitted_groups(fit)
            fit, before = self.smooth(residual, self.background), log_likelihood
            if (log_likelihood := fit.log_likelihood.sum()) < before + LEAST_GAIN:
                break
        return residual, fit

    def refitted_groups(self, fit: kalman.Smoothed) -> Groups:
        """The same step for each group's variances, which stay just large enough to grow again."""
        groups, squares = self.groups, self.groups.weights**2
        least = 0.01 / self.energy()
        prompt = squares * (1 - self.background.lag) ** 2
        size = _stepped(
            np.maximum(groups.size_variance, least), self.switches, prompt,
            fit.drift_seen, fit.drift_expected, USUAL_SIZE_VARIANCE,
        )  # fmt: skip
        own = _stepped(
            np.maximum(groups.chain_noise, least), self.was_on, squares,
            fit.noise_seen, fit.noise_expected, least,
        )  # fmt: skip
        return groups._replace(
            size_variance=np.minimum(size, MOST_SIZE_VARIANCE),
            chain_noise=np.minimum(own, MOST_CHAIN_NOISE),
        )

    def choose_memory(self) -> None:
        """Choose afresh for each channel whose background moves, or whose residual lingers."""
        whittle = spectra.likeliest_memory(self.residual())
        moving = np.flatnonzero(whittle[0].any(axis=0) | self.background.moves)
        if not len(moving):
            return
        chosen, shift = self._of(moving)._best_memory(*(field[..., moving] for field in whittle))
        self.background = Background._make(field.copy() for field in self.background)
        for field, part in zip(self.background, chosen, strict=True):
            field[..., moving] = part
        self.baseline[moving] += shift

    def _of(self, channels: IntArray) -> Self:
        """The same regression for some of the channels."""
        part = copy(self)
        for name in ("values", "baseline", "width", "least_noise", "least_joint_noise"):
            setattr(part, name, getattr(self, name)[channels])
        part.groups = self.groups._replace(weights=self.groups.weights[:, channels])
        part.background = Background._make(field[..., channels] for field in self.background)
        return part

    def _best_memory(
        self, memory: FloatArray, drift: FloatArray, noise: FloatArray
    ) -> tuple[Background, FloatArray]:
        """The best of the present background, Whittle's, a random walk and none; and the shift of
        the baseline that goes with it."""
        residual, current = self.residual(), self.background
        signal, n = spectra.filled(residual), len(noise)
        calm, zeros = current.noise[0] + current.drift[0], np.zeros(n)
        wilder, mean = (current.noise + current.drift - calm) / 2, signal.mean(axis=1)
        # Whittle's variances are averages over the regimes, so they may be too large for the calm.
        shrink = 1 if self.regimes[0].mean() > 0.99 else np.minimum(calm / (drift + noise), 1)
        options = [current]
        shifts: list[FloatArray] = [zeros]
        for form, step, own, shift in (
            (memory, drift * shrink, noise * shrink, mean),
            (np.outer([1.0, 0.0], zeros + 1), calm / 10, calm, np.median(signal, axis=1)),
            (np.zeros((2, n)), zeros, calm, mean),
        ):
            moves, own = form.any(axis=0), np.maximum(own, self.least_noise)
            spread = np.mean((signal - shift[:, None]) ** 2, axis=1) * moves
            options.append(
                Background(form, (step + wilder) * moves, own + wilder, spread, current.lag)
            )
            shifts.append(shift)
        scores = np.full((len(options), n), -np.inf)
        for i, shift in enumerate(shifts):
            centred = residual - shift[:, None]
            for turn in range(MOST_TURNS):
                fit, before = self.smooth(centred, options[i]), scores[i].copy()
                scores[i] = fit.log_likelihood - self.cost(options[i])
                rise = scores[i] - before
                options[i] = self.refitted_background(options[i], fit)
                if turn and ((rise < 1) | (scores[i] + 5 * rise < scores.max(axis=0))).all():
                    break
        best = scores.argmax(axis=0)
        fields = (np.choose(best, field) for field in zip(*options, strict=True))
        return Background._make(fields), np.choose(best, shifts)

    def cost(self, background: Background) -> FloatArray:
        """Minus the log Occam factor of each channel's background, by BIC."""
        n_dynamic = spectra.n_memory_parameters(background.memory) + (background.lag > 0)
        variances = np.log1p(self.regimes[1:].sum(axis=1)).sum() * (1 + background.moves)
        return (n_dynamic * np.log(len(self.starts)) + variances) / 2 + background.moves


def _stepped(
    variance: FloatArray,
    steps: FloatArray,
    channels: FloatArray,
    seen: FloatArray,
    expected: FloatArray,
    usual: FloatArray | float,
) -> FloatArray:
    """One fixed-point step for variances that apply at these steps, to these channels, under a
    prior worth one observation of the ``usual`` value."""
    above, below = (((steps @ part.T) * channels).sum(axis=1) for part in (seen, expected))
    return (variance**2 * above + usual) / (variance * below + 1)


def least_noise(readings: Readings, priors: Priors) -> FloatArray:
    """No reading is more certain than its rounding, nor than the prior allows."""
    grain = np.broadcast_to(priors.grain, len(readings.values))[: readings.n_gaussian]
    return np.maximum(grain**2 / (2 * np.pi), 2 * priors.noise_scale / len(readings.starts))


def ladder(background: Background, width: FloatArray) -> Background:
    """What the regimes are a priori: evenly spaced in log variance from the calm one up to the
    size of a weight, half in the drift if the background moves."""
    calm, n = background.noise[0] + background.drift[0], len(background.noise)
    ratio = np.maximum((width / calm) ** (1 / max(n - 1, 1)), LEAST_REGIME_RATIO)
    extra = calm * (ratio ** np.arange(n)[:, None] - 1)
    share = background.moves / 2
    return background._replace(
        noise=background.noise[0] + (1 - share) * extra, drift=background.drift[0] + share * extra
    )


def log_spike_and_slab(mode: FloatArray, certainty: FloatArray, width: FloatArray) -> FloatArray:
    """The log Occam factor of each channel's coefficients, each zero or Gaussian a priori."""
    slab = -(np.log(certainty * width) + mode**2 / width) / 2
    return (np.logaddexp(slab, -certainty * mode**2 / 2) - np.log(2)).sum(axis=0)

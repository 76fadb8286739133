"""The parameters of the additive model, in standard units.

A group m holds ``copies[m]`` chains with the same weights and rates, of which n_tm are on. The
first channels are Gaussian. After ``Rotation`` has given each shared factor a channel of its own,

    y_t = baseline + x_t + b_t + ε_t
    x_t = lag x_(t-1) + (1 - lag) Σ_m n_tm w_m                                       the load
    b_t = memory[0] b_(t-1) + memory[1] b_(t-2) + η_t + Σ_m (n_tm - n_(t-1)m) δ_tm w_m
    η_t ~ N(0, drift[z_t])    δ_tm ~ N(0, size_variance[m])
    ε_t ~ N(0, noise[z_t] + Σ_m n_(t-1)m chain_noise[m] w_m²)

The regime z_t is a Markov chain from calm to wild, and in its last state the step is a spike. With
probability ``blur``, the reading at a switch is uniform between the levels before and after. A
gradual chain takes several steps over each switch, during which n_tm is a multiple of 1 / grades.

The other channels count events at the rate baseline + Σ_m n_tm w_m. A Poisson channel reports the
count, and a Bernoulli channel whether it is above zero. Where events come in bursts, the count is
negative binomial with the same mean and (1 + dispersion) times the variance.
"""

from typing import NamedTuple

import numpy as np
from scipy.special import binom, log_ndtr

from sklearn_rational._storage import record
from sklearn_rational._typing import FloatArray, IntArray
from sklearn_rational.factorial.prior import stationary_share

OLDEST = 200  # steps; a run that has lasted longer ends at a constant rate
RAREST = 1e-12  # no transition is impossible


@record("factorial_groups")
class Groups(NamedTuple):
    """What belongs to each group of tied chains; the first axis of every field."""

    weights: FloatArray  # (groups, channels), of each chain in the group
    copies: IntArray
    on_rate: FloatArray
    stay_rate: FloatArray
    duration: FloatArray  # (groups, 2): mean and sd of a run's log length; geometric if sd is 0
    size_variance: FloatArray
    chain_noise: FloatArray
    grades: IntArray  # the levels above off; more than one only for a single, gradual chain
    pace: FloatArray  # (groups, 3): P(a ramp stops for this step | it moved 0, 1 or more grades)

    @property
    def top(self) -> IntArray:
        """Each group's highest level."""
        return self.copies * self.grades

    @property
    def last_state(self) -> IntArray:
        return self.top + self.grades - 1

    @property
    def levels(self) -> IntArray:
        """The level of each state, as (groups, states). A gradual chain goes round its states: up
        from off to on, and down through others, so that it finishes the switch it has begun."""
        top, last = self.top[:, None], self.last_state.max(initial=1)
        return top - np.abs(top - np.arange(last + 1))

    def take(self, kept: IntArray) -> "Groups":
        return Groups._make(np.asarray(field)[kept] for field in self)

    def untied(self) -> "Groups":
        """A group for each chain."""
        chains = self.take(np.repeat(np.arange(len(self.copies)), self.copies))
        return chains._replace(copies=np.ones_like(chains.copies))

    def join(self, other: "Groups") -> "Groups":
        return Groups._make(np.concatenate(pair) for pair in zip(self, other, strict=True))


@record("factorial_background")
class Background(NamedTuple):
    """What belongs to each Gaussian channel; the last axis of every field."""

    memory: FloatArray  # (2, channels); zeros for a background that does not move
    drift: FloatArray  # (regimes, channels)
    noise: FloatArray  # (regimes, channels)
    spread: FloatArray  # the variance of b before the first step
    lag: FloatArray

    @property
    def moves(self) -> np.ndarray:
        return np.asarray(self.memory.any(axis=0))


@record("factorial_rotation")
class Rotation(NamedTuple):
    """A linear map of the Gaussian channels: divide by ``unit``, then reflect in each mirror.

    Each Householder reflection turns one shared factor into a channel, at a cost linear in the
    number of channels.
    """

    unit: FloatArray  # (Gaussian channels,)
    mirrors: FloatArray  # (factors, Gaussian channels), unit vectors

    @classmethod
    def identity(cls, n_channels: int) -> "Rotation":
        return cls(np.ones(n_channels), np.empty((0, n_channels)))

    def apply(self, values: FloatArray) -> FloatArray:
        """Map (channels, ...). A gap in one mixed channel becomes a gap in all of them."""
        if not len(self.mirrors):
            return values
        result, mixed = values.copy(), np.flatnonzero(self.mirrors.any(axis=0))
        part = (values[mixed].T / self.unit[mixed]).T
        for mirror in self.mirrors[:, mixed]:
            part -= 2 * np.multiply.outer(mirror, np.einsum("d,d...->...", mirror, part))
        result[mixed] = part
        return result

    def undo(self, values: FloatArray) -> FloatArray:
        """The inverse of ``apply``."""
        if not len(self.mirrors):
            return values
        result = Rotation(np.ones_like(self.unit), self.mirrors[::-1]).apply(values)
        result[: len(self.unit)] = (result[: len(self.unit)].T * self.unit).T
        return result


@record("factorial_model")
class Model(NamedTuple):
    """A whole model. Weights, baseline and background are those of the rotated channels."""

    groups: Groups
    baseline: FloatArray  # (channels,)
    background: Background
    rotation: Rotation
    regime_rates: FloatArray  # (regimes + 1, regimes + 1), P(to | from); the last is the spike
    blur: float
    floor: FloatArray  # (Gaussian channels,), what baseline + b stays above; usually -inf
    dispersion: FloatArray | float = 0.0  # (channels,): a count's variance over its mean, less 1

    @property
    def n_chains(self) -> int:
        return int(self.groups.copies.sum())

    @property
    def n_gaussian(self) -> int:
        return len(self.floor)

    @property
    def calm_noise(self) -> FloatArray:
        """The variance of each Gaussian channel's white noise, unrotated, with all chains off."""
        variance = self.background.noise[0]
        if len(self.rotation.mirrors):
            return (self.rotation.undo(np.diag(np.sqrt(variance))) ** 2).sum(axis=1)
        return variance


def gradual_transitions(groups: Groups, m: int) -> tuple[FloatArray, FloatArray]:
    """P(to | from) among the states of gradual chain m, and their shares in the long run."""
    grades, grade = groups.grades[m], np.arange(groups.grades[m] + 1)
    moved = grade - grade[:-1, None]  # [from, to] on one ramp, whose end stops every move
    stop = np.where(moved < 0, 0, groups.pace[m, moved.clip(0, 2)])
    stop[:, -1], table = 1, np.zeros((2 * grades, 2 * grades))
    for first, stay in ((0, 1 - groups.on_rate[m]), (grades, groups.stay_rate[m])):
        stop[0, 0] = stay
        going = np.cumprod(np.pad(1 - stop[:, :-1], ((0, 0), (1, 0)), constant_values=1), axis=1)
        table[first : first + grades, (first + grade) % len(table)] = going * stop
    shares = np.linalg.solve(table.T - np.eye(len(table)) + 1, np.ones(len(table))).clip(0)
    return table, shares / shares.sum()


def tied_transitions(n: int, on_rate: float, stay_rate: float) -> FloatArray:
    """P(i of n chains on, then k of those stay and j in all are on), indexed [i, j, k]."""
    i, j, k = np.ogrid[: n + 1, : n + 1, : n + 1]
    return _binomial(k, i, stay_rate) * _binomial(j - k, n - i, on_rate)


def _binomial(k: IntArray, n: IntArray | int, p: float) -> FloatArray:
    inside = np.clip(k, 0, n)
    return binom(n, inside) * p**inside * (1 - p) ** (n - inside) * (k == inside)


def stay_by_age(duration: FloatArray) -> FloatArray:
    """P(a run goes on | it has lasted 1, ..., OLDEST steps) for a rounded log-normal length."""
    log_survival = log_ndtr((duration[0] - np.log(np.arange(OLDEST + 1) + 0.5)) / duration[1])
    return np.exp(np.diff(log_survival))


def log_transitions(groups: Groups) -> FloatArray:
    """log P(to | from) for each group's state, indexed [group, age, from, to].

    Age 0 is the first step of a series, which is a window on the running process.
    """
    n_ages = 1 + (OLDEST if groups.duration[:, 1].any() else 1)
    size = 1 + groups.last_state.max(initial=1)
    table = np.zeros((len(groups.copies), n_ages, size, size))
    share = stationary_share(groups.on_rate, groups.stay_rate)
    table[:, 1:, 0, 1], table[:, 1:, 1, 1] = groups.on_rate[:, None], groups.stay_rate[:, None]
    table[:, 0, :, 1] = share[:, None]
    for m in np.flatnonzero(groups.duration[:, 1]):
        table[m, 1:, 1, 1] = stay_by_age(groups.duration[m])
    table[..., 0] = 1 - table[..., 1]
    for m in np.flatnonzero(groups.copies > 1):
        n = groups.copies[m]
        moves = tied_transitions(n, groups.on_rate[m], groups.stay_rate[m]).sum(axis=2)
        table[m, 1:, : n + 1, : n + 1] = moves
        table[m, 0, :, : n + 1] = _binomial(np.arange(n + 1), n, share[m])
    for m in np.flatnonzero(groups.grades > 1):
        n = 2 * groups.grades[m]
        table[m, 1:, :n, :n], table[m, 0, :, :n] = gradual_transitions(groups, int(m))
    return np.log(np.maximum(table, RAREST))

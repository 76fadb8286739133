"""Guesses at a chain that a residual still holds."""

from collections.abc import Iterator

import numpy as np
from scipy.ndimage import uniform_filter1d

from sklearn_rational._typing import BoolArray, FloatArray
from sklearn_rational.factorial.inference.recursions import chain_path, transition_matrices

N_JUMPS = 100  # of the largest, and as many again at random
TWO_PEAKS = 0.72  # a split explains 0.64 of the variance of Gaussian noise
TWO_PLATEAUS = 0.82  # and 0.81 of that of a sine
BURST_WINDOWS, N_BURSTS = (4, 16, 64), 10
N_DIRECTIONS = 40
N_LEVEL_TURNS = 2  # the first turns ignore the correlation in time, which widens the basin


def recurring_jumps(
    signal: FloatArray, window: int, rng: np.random.Generator
) -> Iterator[FloatArray]:
    """Yield the jumps, up to sign, that ``signal`` makes again and again; the clearest first.

    A jump is the change between the means of ``window`` steps before and after. ``signal`` is in
    units of its noise.
    """
    if signal.shape[1] < 2 * window:
        return
    if window > 1:
        sums = np.cumsum(np.pad(signal, ((0, 0), (1, 0))), axis=1)
        signal = (sums[:, window:] - sums[:, :-window]) / window
    changes = signal[:, window:] - signal[:, :-window]
    energy = np.einsum("dt,dt->t", changes, changes)
    padded = np.pad(energy, 1)
    typical = float(np.median(energy))
    is_peak = (energy > typical) & (window == 1 or (energy >= padded[:-2]) & (energy > padded[2:]))
    peaks = np.flatnonzero(is_peak)
    if len(peaks) > 2 * N_JUMPS:
        peaks = peaks[np.argpartition(-energy[peaks], N_JUMPS)]
        chance = energy[peaks[N_JUMPS:]] ** 2
        luck = rng.exponential(size=len(chance)) / (chance + 1e-300)
        peaks = np.append(peaks[:N_JUMPS], peaks[N_JUMPS:][np.argsort(luck)[:N_JUMPS]])
    jumps, energy = changes[:, np.sort(peaks)].T, energy[np.sort(peaks)]
    inner = jumps @ jumps.T
    blur = 2 * typical + 0.02 * energy
    # How much of jump j is explained if jump i is a chain's weight.
    left = np.maximum(energy[:, None] + energy - 2 * np.abs(inner), 0)
    support = np.maximum(np.log((blur + energy) / (blur + left)), 0) ** 2
    np.fill_diagonal(support, support.diagonal() / 10)
    while support.any():
        best = support.sum(axis=1).argmax()
        share = support[best] / support[best].sum()
        yield (share * np.sign(inner[best])) @ jumps
        near = left[best] < energy / 3
        near[best] = True
        support[near] = support[:, near] = 0


def principal_directions(signal: FloatArray, rng: np.random.Generator) -> FloatArray | None:
    """If there are many channels, a basis for the main directions, which keeps costs linear."""
    if len(signal) <= N_DIRECTIONS:
        return None
    basis = signal[:, rng.integers(signal.shape[1], size=N_DIRECTIONS)]
    for _ in range(3):  # power iteration
        basis = np.linalg.qr(signal @ (signal.T @ basis))[0]
    return basis


def two_levels(along: FloatArray) -> tuple[BoolArray, float]:
    """The steps at the higher of two means, and the share of the variance that this explains."""
    path = along > along.mean()
    for _ in range(5):
        if path.all() or not path.any():
            return path, 0.0
        low, high = along[~path].mean(), along[path].mean()
        path = along > (low + high) / 2
    return path, float(path.var() * (high - low) ** 2 / along.var())


class Separator:
    """Finds one chain at a time in a residual that holds several.

    The other chains count as Gaussian noise that is correlated across channels and from step to
    step, a vector autoregression. Treating them as white noise would blend them into the chain.
    """

    def __init__(
        self,
        residual: FloatArray,
        starts: BoolArray,
        rng: np.random.Generator,
        floor: FloatArray | None = None,
    ) -> None:
        self.basis = principal_directions(residual, rng)
        if self.basis is not None:
            residual = self.basis.T @ residual
        self.signal, self.starts = residual - residual.mean(axis=1, keepdims=True), starts
        self.same = self.signal @ self.signal.T / len(starts)
        self.same += (1e-4 * self.same.diagonal().mean() + 1e-9) * np.eye(len(residual))
        if floor is not None:  # as if there were so much more white noise
            self.same += np.diag(floor) if self.basis is None else self.basis.T * floor @ self.basis
        self.lagged = self.signal[:, 1:] @ self.signal[:, :-1].T / len(starts)

    def slowest(self) -> FloatArray:
        """Guesses at a weight for noise that drowns every jump: the main slow directions."""
        sizes, directions = np.linalg.eigh(self.lagged + self.lagged.T)
        weights = (directions * np.sqrt(2 * np.abs(sizes))).T[::-1]
        return weights[:1] if self.basis is None else weights[:4] @ self.basis.T

    def splits(self) -> Iterator[BoolArray]:
        """For chains too fast for ``path``: the high values of a direction that has two peaks."""
        same, lagged = np.linalg.eigh(self.same)[1], np.linalg.eigh(self.lagged + self.lagged.T)[1]
        for direction in (self._flattest(same[:, -1]), lagged[:, 0], same[:, -1]):
            path, explained = two_levels(direction @ self.signal)
            if explained > TWO_PEAKS:
                yield path

    def _flattest(self, direction: FloatArray) -> FloatArray:
        """The nearest direction of extreme kurtosis, by FastICA (Hyvärinen 1999)."""
        inverse = np.linalg.inv(self.same)
        for _ in range(12):
            direction = direction / np.sqrt(direction @ self.same @ direction)
            along = direction @ self.signal
            direction = (
                inverse @ (self.signal @ (along * along * along)) / len(along) - 3 * direction
            )
        return direction

    def path(self, jump: FloatArray) -> BoolArray:
        """Alternate between decoding a chain and fitting its weight, starting from ``jump``."""
        signal, n_steps = self.signal, len(self.starts)
        weight = jump if self.basis is None else jump @ self.basis
        along = np.linalg.solve(self.same, weight) @ signal
        weight = weight * (np.sign((along * along) @ along) or 1)  # the rarer state is on
        carry, precision = _autoregression(self.same, 0 * self.lagged)
        path, share, n_runs = np.zeros(n_steps, bool), 0.25, 0.02 * n_steps
        for turn in range(1, 9):
            previous, path = path, self._decode(weight, carry, precision, share, n_runs)
            share, n_runs = path.mean(), np.count_nonzero(path[1:] > path[:-1]) + 0.5
            if share in (0, 1) or (
                turn > N_LEVEL_TURNS
                and np.count_nonzero(path != previous) <= 0.03 * share * n_steps
            ):
                break
            x = (path - share) / n_steps
            now, ahead, behind = signal @ x, signal[:, 1:] @ x[:-1], signal[:, :-1] @ x[1:]
            xx, xx_lagged, cross = x @ x * n_steps, x[1:] @ x[:-1] * n_steps, precision @ carry
            weight = np.linalg.solve(  # generalised least squares
                xx * (precision + carry.T @ cross) - xx_lagged * (cross + cross.T),
                precision @ (now - carry @ behind) - cross.T @ (ahead - carry @ now),
            )
            same = self.same - np.outer(now, weight) - np.outer(weight, now - xx * weight)
            lagged = (
                self.lagged
                - np.outer(ahead, weight)
                - np.outer(weight, behind - xx_lagged * weight)
            )
            carry, precision = _autoregression(same, lagged * (turn >= N_LEVEL_TURNS))
        return path

    def gain(self, path: BoolArray) -> float:
        """The nats by which a chain with this path makes the residual more predictable."""
        signal, x = self.signal, (path - path.mean()) / len(path)
        now, ahead, behind = signal @ x, signal[:, 1:] @ x[:-1], signal[:, :-1] @ x[1:]
        xx, xx_lagged = x @ x * len(x), x[1:] @ x[:-1] * len(x)
        weight = now / xx
        same = self.same - np.outer(now, weight)
        lagged = (
            self.lagged - np.outer(ahead, weight) - np.outer(weight, behind - xx_lagged * weight)
        )
        after, before = _autoregression(same, lagged)[1], _autoregression(self.same, self.lagged)[1]
        return len(x) * (np.linalg.slogdet(after)[1] - np.linalg.slogdet(before)[1]) / 2

    def _decode(
        self,
        weight: FloatArray,
        carry: FloatArray,
        precision: FloatArray,
        share: float,
        n_runs: float,
    ) -> BoolArray:
        # The log likelihood is linear in the path, plus a fixed cost for each switch.
        carried = carry @ weight
        pull, push = precision @ weight, precision @ carried
        now, ahead, behind = np.array([pull + push @ carry, pull @ carry, push]) @ self.signal
        now[1:] -= ahead[:-1]
        now[:-1] -= behind[1:]
        log_odds = now + (weight - carried) @ (pull - push) * (share - 0.5)
        n_on = np.array([share * len(now)])
        switch_on, switch_off = np.minimum(n_runs / (1 + np.array([len(now) - n_on, n_on])), 0.9)
        matrices = transition_matrices(switch_on, 1 - switch_off)
        switch_cost = float(weight @ push) / 2
        damping = max(1, abs(switch_cost) / 30)  # keeps the odds within floating-point range
        matrices[0, 0, [0, 1], [1, 0]] *= np.exp(-switch_cost / damping)
        return chain_path(log_odds / damping, matrices, self.starts)


def _autoregression(same: FloatArray, lagged: FloatArray) -> tuple[FloatArray, FloatArray]:
    """The matrix that predicts a step from the one before, and the precision of its errors."""
    carry = np.linalg.solve(same, lagged.T).T
    return carry, np.linalg.inv(same - carry @ lagged.T)


def bursts(counts: FloatArray, expected: FloatArray, starts: BoolArray) -> Iterator[BoolArray]:
    """Paths of chains that add events to ``expected``, each grown from a channel whose excess
    of events lingers; the clearest first."""
    is_seen = ~np.isnan(counts + expected)
    counts, expected = np.where(is_seen, counts, 0), np.where(is_seen, expected, 0) + 1e-4
    errors = np.clip((counts - expected) / np.sqrt(expected + 0.1), -3, 3)
    seeds = []
    for window in BURST_WINDOWS:
        means = uniform_filter1d(errors - errors.mean(axis=1, keepdims=True), window)
        excess = window * means.var(axis=1) / (errors.var(axis=1) + 1e-12) - 1
        seeds += [
            (z, mean) for z, mean in zip(excess * np.sqrt(len(starts) / window), means, strict=True)
        ]
    for z, mean in sorted(seeds, key=lambda seed: -seed[0])[:N_BURSTS]:
        path = mean > mean.std()
        for _ in range(4 if z > 3 else 0):
            if path.all() or not path.any():
                break
            base = expected * ((counts @ ~path + 1) / (expected @ ~path + 1)).clip(max=1)[:, None]
            weight = np.maximum((counts - base) @ path / path.sum(), 0)
            log_odds = (counts * np.log1p(weight[:, None] / base)).sum(axis=0) - weight @ is_seen
            n_runs = np.count_nonzero(path[1:] > path[:-1]) + 0.5
            on_rate, end_rate = (np.array([min(n_runs / p.sum(), 0.5)]) for p in (~path, path))
            path = chain_path(log_odds, transition_matrices(on_rate, 1 - end_rate), starts)
        if z > 3:
            yield path

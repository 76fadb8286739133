"""The forward recursion of the additive model, over a beam of hypotheses.

A hypothesis is a state for each group and a regime, with a Kalman filter of the background and the
age of each run. At each step it branches into regimes and switches. Branches that reach the same
counts and regime merge: their probabilities add, and the likeliest hands on its filter and ages.
With a fixed background, geometric runs and room for every state, this is the exact forward
algorithm. Otherwise it is a generalised pseudo-Bayesian filter (Bar-Shalom and others 2001, 11.6).

A switch changes the mean by some vector Δ, and both the size of a run and a blurred reading vary
along Δ. So a branch is scored from two inner products, Δ'S⁻¹e and Δ'S⁻¹Δ, where e is the
hypothesis's innovation and S its diagonal variance.
"""

import math
from typing import NamedTuple

import numpy as np

from sklearn_rational._compile import inlined, kernel
from sklearn_rational._typing import BoolArray, FloatArray, IntArray

# The rows of a hypothesis's moments: b now and before, their covariances, the part of the load
# that has yet to arrive, the load, and the noise of the chains that are on.
MEAN, LAST, P11, P12, P22, PENDING, LOAD, NOISE, N_MOMENTS = range(9)
# The whole and the real fields of a branch.
SOURCE, REGIME, BEFORE, GROUP, COUNT, KEY, SLOT, N_WHOLE = range(8)
PRIOR, FIT, SCORE, ALONG, LENGTH, SIZE, FRACTION, N_REAL = range(8)
# The rows of the scratch space over channels, and over groups.
ERROR, PRECISION, CHANGE = range(3)
PULL, ENERGY, OVERLAP, EXPOSURE = range(4)
LOG_2PI = math.log(2 * math.pi)
MOST_BELOW_FLOOR = 4.0  # nats a step that a background loses by lying under its floor
MOST_PULL = 2.5  # an error of more weights than this is no sign that a chain has switched
LIKELY_ENOUGH = 6.0  # nats; the rescue goes on from any set of switches that costs less a priori
FEW_EVENTS = 12  # up to which a product is quicker than the gamma function
N_RESCUED = 2  # hypotheses that try every pair of switches when no branch fits


class Terms(NamedTuple):
    """A model as the kernel reads it."""

    weights: FloatArray  # (groups, channels), of one level
    prompt: FloatArray  # (channels, groups), the part of each weight that arrives at once
    last: IntArray  # (groups,), the highest state
    levels: IntArray  # (groups, states)
    keys: IntArray  # (groups,), random; a joint state's key is their sum over the chains on
    log_moves: FloatArray  # from log_transitions
    log_odds: FloatArray  # [group, age, from], of the likeliest switch against staying
    size_variance: FloatArray
    chain_noise: FloatArray
    baseline: FloatArray
    memory: FloatArray
    drift: FloatArray
    noise: FloatArray
    spread: FloatArray
    lag: FloatArray
    floor: FloatArray
    log_regimes: FloatArray
    is_binary: BoolArray  # (channels,)
    clump: FloatArray  # (channels,), log(1 + dispersion)
    size: FloatArray  # (channels,); see _log_events
    log_sharp: float
    log_blur: float
    moves: bool  # whether any background or lag needs following
    margin: float  # nats behind the best branch at which another is dropped
    maximise: bool  # whether a merge keeps only its likeliest branch, as in the Viterbi algorithm


class Lattice(NamedTuple):
    """The hypotheses after each step, the likeliest first. Row 0 holds those that came in."""

    n_alive: IntArray  # (steps + 1,)
    log_weight: FloatArray  # (steps + 1, width), filtered
    counts: np.ndarray  # (steps + 1, width, groups), int8: each group's state
    regime: np.ndarray  # (steps + 1, width), int8
    fraction: np.ndarray  # (steps + 1, width), float32: how much of a switch the reading shows
    parent: np.ndarray  # (steps + 1, width), int16: the likeliest predecessor
    links: np.ndarray  # (steps + 1 or 0, width, width), float32: P(predecessor | hypothesis)
    evidence: FloatArray  # (steps,), log p(step | earlier steps)


class Beliefs(NamedTuple):
    """What the hypotheses carry besides their counts, for even and for odd rows of the lattice."""

    moments: FloatArray  # (2, width, N_MOMENTS, channels)
    ages: IntArray  # (2, width, groups)


class Scratch(NamedTuple):
    whole: IntArray  # (branches, N_WHOLE)
    real: FloatArray  # (branches, N_REAL)
    channels: FloatArray  # (3, channels)
    groups: FloatArray  # (4, groups)
    peaks: FloatArray  # (regimes,), the highest log density that each regime can give this step
    events: IntArray  # (channels,), the count channels that are above zero at this step
    table: IntArray  # a hash table of merged branches, each as its likeliest member; -1 if free
    mass: FloatArray  # like table
    filled: IntArray  # (branches,), the places in the table that are in use
    rank: IntArray  # like table
    chosen: IntArray  # (width + 1,), places in the table, the heaviest first


@kernel
def advance(
    values: FloatArray,
    log_spike: FloatArray,
    terms: Terms,
    lattice: Lattice,
    beliefs: Beliefs,
    scratch: Scratch,
) -> None:
    """Fill the lattice from its first row, for values of shape (steps, channels)."""
    _advance(values, log_spike, terms, lattice, beliefs, scratch)


@inlined
def _advance(
    values: FloatArray,
    log_spike: FloatArray,
    terms: Terms,
    lattice: Lattice,
    beliefs: Beliefs,
    scratch: Scratch,
) -> None:
    n_regimes, n_gaussian = terms.noise.shape
    n_seen, was_whole = 0, False
    for t in range(len(values)):
        y, moments, ages = values[t], beliefs.moments[t % 2], beliefs.ages[t % 2]
        if terms.moves:
            for h in range(lattice.n_alive[t]):
                _predict(terms, moments[h])
        n_seen = 0
        for d in range(n_gaussian):
            n_seen += y[d] == y[d]
        if not (was_whole and n_seen == n_gaussian):
            _find_peaks(y, terms, scratch.peaks)
        was_whole = n_seen == n_gaussian
        n_events = _find_events(y, terms, scratch)

        n, best, misfit = 0, -math.inf, 0.0
        for h in range(lattice.n_alive[t]):
            counts, log_stay, key = lattice.counts[t, h], lattice.log_weight[t, h], 0
            log_odds = -math.inf  # of the likeliest switch
            for m in range(len(counts)):
                log_stay += terms.log_moves[m, ages[h, m], counts[m], counts[m]]
                log_odds = max(log_odds, terms.log_odds[m, ages[h, m], counts[m]])
                key += terms.keys[m] * counts[m]
            was = lattice.regime[t, h]
            for z in range(n_regimes + 1):
                prior = log_stay + terms.log_regimes[was, z]
                peak = log_spike[t] if z == n_regimes else scratch.peaks[z]
                is_hopeless = prior + peak < best - terms.margin and log_odds < 0
                if is_hopeless or n + 1 >= len(scratch.whole):
                    continue
                root = n
                _set_root(scratch, root, h, z, key + z, prior, peak)
                if z == n_regimes:
                    n, best = n + 1, max(best, prior + peak)
                    continue
                for attempt in range(2 if h < N_RESCUED and z == was == 0 else 1):
                    n, best, misfit = _branch(
                        y, n_events, terms, counts, ages[h], moments[h], scratch,
                        root, best, misfit, log_odds, attempt == 1,
                    )  # fmt: skip
                    if misfit < n_seen + 4 * math.sqrt(2 * n_seen) + 4:
                        break
        _merge(t, n, terms, lattice, scratch)
        for i in range(lattice.n_alive[t + 1]):
            _inherit(t, i, y, terms, lattice, beliefs, scratch)


@inlined
def _predict(terms: Terms, moments: FloatArray) -> None:
    for d in range(len(terms.lag)):
        a, b = terms.memory[0, d], terms.memory[1, d]
        mean, p11, p12, p22 = moments[MEAN, d], moments[P11, d], moments[P12, d], moments[P22, d]
        moments[MEAN, d], moments[LAST, d] = a * mean + b * moments[LAST, d], mean
        moments[P11, d] = max(a * a * p11 + 2 * a * b * p12 + b * b * p22, 0.0)
        moments[P12, d], moments[P22, d] = a * p11 + b * p12, p11
        moments[PENDING, d] *= terms.lag[d]


@inlined
def _find_peaks(y: FloatArray, terms: Terms, peaks: FloatArray) -> None:
    for z in range(len(terms.noise)):
        peaks[z] = 0.0
        for d in range(len(terms.lag)):
            if y[d] == y[d]:
                peaks[z] -= (LOG_2PI + math.log(terms.noise[z, d] + terms.drift[z, d])) / 2


@inlined
def _find_events(y: FloatArray, terms: Terms, scratch: Scratch) -> int:
    """List the count channels above zero, and sum each weight over those that pay exp(-rate)."""
    n_events = 0
    for m in range(len(terms.last)):
        scratch.groups[EXPOSURE, m] = 0.0
    for d in range(len(terms.lag), len(y)):
        if y[d] > 0:
            scratch.events[n_events] = d
            n_events += 1
        elif y[d] == 0:
            for m in range(len(terms.last)):
                scratch.groups[EXPOSURE, m] += terms.prompt[d, m]
    return n_events


@inlined
def _log_events(
    y: FloatArray, n_events: int, terms: Terms, scratch: Scratch, load: FloatArray, m: int, k: int
) -> float:
    """The log probability of the counts above zero, with k more chains of group m.

    P(y) = exp(-rate) Π_j (rate + j clump) size / (j + 1) over j < y, which is Poisson if clump is 0
    and size is 1, and otherwise negative binomial with ``rate`` that of the bursts.
    """
    total, product = 0.0, 1.0
    for i in range(n_events):
        d = scratch.events[i]
        added = load[d] + scratch.channels[CHANGE, d] + (k * terms.weights[m, d] if k else 0.0)
        rate, clump, size = terms.baseline[d] + max(added, 0.0), terms.clump[d], terms.size[d]
        if terms.is_binary[d]:
            product *= -math.expm1(-rate)
        elif y[d] <= FEW_EVENTS:
            total -= rate
            for j in range(int(y[d])):
                product *= (rate + j * clump) * size / (j + 1)
        else:
            total += (
                y[d] * math.log((clump if clump else rate) * size) - rate - math.lgamma(y[d] + 1)
            )
            total += math.lgamma(y[d] + rate / clump) - math.lgamma(rate / clump) if clump else 0.0
        if not 1e-100 < product < 1e100:
            product, total = 1.0, total + math.log(product)
    return total + math.log(product)


@inlined
def _set_root(scratch: Scratch, n: int, h: int, z: int, key: int, prior: float, fit: float) -> None:
    whole, real = scratch.whole[n], scratch.real[n]
    whole[SOURCE], whole[REGIME], whole[BEFORE], whole[GROUP], whole[KEY] = h, z, -1, -1, key
    real[PRIOR], real[FIT], real[SCORE], real[FRACTION] = prior, fit, prior + fit, 1.0
    real[ALONG] = real[LENGTH] = real[SIZE] = 0.0


@inlined
def _innovate(
    y: FloatArray, z: int, terms: Terms, moments: FloatArray, channels: FloatArray
) -> None:
    """Each Gaussian channel's error and precision if nothing switches; zeros at a gap."""
    for d in range(len(terms.lag)):
        level = terms.baseline[d] + moments[LOAD, d] - moments[PENDING, d] + moments[MEAN, d]
        variance = moments[P11, d] + terms.drift[z, d] + terms.noise[z, d] + moments[NOISE, d]
        channels[ERROR, d] = y[d] - level if y[d] == y[d] else 0.0
        channels[PRECISION, d] = 1 / variance if y[d] == y[d] else 0.0


@inlined
def _gather_change(i: int, terms: Terms, counts: np.ndarray, scratch: Scratch) -> None:
    """What the switches of branch i add to the load."""
    change = scratch.channels[CHANGE]
    for d in range(len(change)):
        change[d] = 0.0
    while scratch.whole[i, GROUP] >= 0:
        m = scratch.whole[i, GROUP]
        k = terms.levels[m, scratch.whole[i, COUNT]] - terms.levels[m, counts[m]]
        for d in range(len(change)):
            change[d] += k * terms.weights[m, d]
        i = scratch.whole[i, BEFORE]


@inlined
def _branch(
    y: FloatArray,
    n_events: int,
    terms: Terms,
    counts: np.ndarray,
    ages: IntArray,
    moments: FloatArray,
    scratch: Scratch,
    root: int,
    best: float,
    misfit: float,
    log_odds: float,
    every_pair: bool,
) -> tuple[int, float, float]:
    """Score the branch in which nothing switches, and add those in which something does.

    A branch is extended by a further switch if it is within the margin, or if its own last switch
    brought it nearer to the reading. Return the number of branches, the best score, and the squared
    error of the branch that has it; infinity if that is not in the calm regime.
    """
    whole, real, channels, groups = scratch.whole, scratch.real, scratch.channels, scratch.groups
    n_groups, n_gaussian, z = len(counts), len(terms.lag), whole[root, REGIME]
    has_counts, handicap = len(y) > n_gaussian, math.inf if z else 0.0
    _innovate(y, z, terms, moments, channels)
    squares, peak, product = 0.0, 0.0, 1.0
    for d in range(n_gaussian):
        squares += channels[ERROR, d] * channels[ERROR, d] * channels[PRECISION, d]
        product *= channels[PRECISION, d] / (2 * math.pi) if y[d] == y[d] else 1.0
        if not 1e-200 < product < 1e200:
            peak, product = peak + math.log(product) / 2, 1.0
    peak += math.log(product) / 2
    for d in range(n_gaussian, len(y)):
        peak -= terms.baseline[d] + moments[LOAD, d] if y[d] == 0 else 0.0
        channels[CHANGE, d] = 0.0
    fit = peak - squares / 2
    if has_counts:
        fit += _log_events(y, n_events, terms, scratch, moments[LOAD], 0, 0)
    real[root, FIT], real[root, SCORE] = fit, real[root, PRIOR] + fit
    if real[root, SCORE] > best:
        best, misfit = real[root, SCORE], squares + handicap

    # No branch beats its prior plus the peak of the density, which rules out most switches.
    reach = math.inf if has_counts or log_odds > 0 else log_odds + peak + terms.margin
    if real[root, PRIOR] + reach < best:
        return root + 1, best, misfit
    for m in range(n_groups):
        groups[PULL, m] = groups[ENERGY, m] = groups[OVERLAP, m] = 0.0
    for d in range(n_gaussian):
        precision, pull = channels[PRECISION, d], channels[PRECISION, d] * channels[ERROR, d]
        for m in range(np.uintp(n_groups)):
            groups[PULL, m] += pull * terms.prompt[d, m]
            groups[ENERGY, m] += precision * terms.prompt[d, m] * terms.prompt[d, m]

    i, n = root - 1, root + 1
    while i + 1 < n:
        i += 1
        first = whole[i, GROUP] + 1
        if real[i, FRACTION] != 1 or first == n_groups or real[i, PRIOR] + reach < best:
            continue
        exposure = 0.0
        if i > root:
            _gather_change(i, terms, counts, scratch)
            for m in range(first, n_groups):
                groups[OVERLAP, m] = 0.0
            for d in range(n_gaussian):
                pull = channels[PRECISION, d] * channels[CHANGE, d] * (1 - terms.lag[d])
                for m in range(np.uintp(first), np.uintp(n_groups)):
                    groups[OVERLAP, m] += pull * terms.prompt[d, m]
            for d in range(n_gaussian, len(y)):
                exposure += channels[CHANGE, d] if y[d] == 0 else 0.0
        for m in range(first, n_groups):
            old, age = counts[m], ages[m]
            others = real[i, PRIOR] - terms.log_moves[m, age, old, old]
            for new in range(terms.last[m] + 1):
                prior = others + terms.log_moves[m, age, old, new]
                k = terms.levels[m, new] - terms.levels[m, old]
                ceiling = prior + peak
                if has_counts:
                    ceiling -= exposure + k * groups[EXPOSURE, m]
                if k == 0 or (ceiling < best - terms.margin and age) or n + 3 >= len(whole):
                    continue
                along = real[i, ALONG] + k * groups[PULL, m]
                length = real[i, LENGTH] + k * (2 * groups[OVERLAP, m] + k * groups[ENERGY, m])
                length = max(length, 1e-9 * groups[ENERGY, m] + 1e-12)
                size = real[i, SIZE] + abs(k) * terms.size_variance[m] * groups[ENERGY, m]
                left = along - length
                error = squares - along - left - left * left * size / (length * (1 + size))
                error, fit = max(error, 0.0), ceiling - prior
                if has_counts:
                    fit += _log_events(y, n_events, terms, scratch, moments[LOAD], m, k)
                log_once = terms.log_sharp if age else 0.0
                aside = (
                    fit + prior - max(squares - along * along / length, 0.0) / 2
                )  # the best on the line
                fit -= error / 2
                is_step = fit > real[i, FIT] and along - real[i, ALONG] - k * groups[
                    OVERLAP, m
                ] <= (MOST_PULL * k * k * groups[ENERGY, m])
                is_step |= every_pair and (i == root or prior > real[root, PRIOR] - LIKELY_ENOUGH)
                for blurred in range(2):
                    fraction = 1.0
                    if blurred:
                        score = aside + terms.log_blur
                        if not (age and score > best - terms.margin and length > 1):
                            break
                        beyond = max(-along, along - length)
                        if beyond > 0 and beyond * beyond > 2 * length * (
                            score - best + terms.margin
                        ):
                            break
                        log_density, fraction = _blurred(along, length)
                        score += log_density
                        if score < best - terms.margin:
                            break
                    else:
                        score = prior + fit + log_once
                        if not (is_step or score > best - terms.margin):
                            continue
                        score -= math.log1p(size) / 2 if size else 0.0
                    whole[n, SOURCE], whole[n, REGIME] = whole[i, SOURCE], z
                    whole[n, BEFORE], whole[n, GROUP], whole[n, COUNT] = i, m, new
                    whole[n, KEY] = whole[i, KEY] + (new - old) * terms.keys[m] + 16 * blurred
                    real[n, PRIOR], real[n, FIT], real[n, SCORE] = prior, fit, score
                    real[n, ALONG], real[n, LENGTH], real[n, SIZE] = along, length, size
                    real[n, FRACTION] = fraction
                    n += 1
                    if score > best:
                        best, misfit = score, error + handicap
    return n, best, misfit


@inlined
def _blurred(along: float, length: float) -> tuple[float, float]:
    """log ∫ exp(-length (f - along / length)² / 2) df over 0 < f < 1, and the likeliest f."""
    centre, root = along / length, math.sqrt(length / 2)
    near = min(centre, 1 - centre)
    if near * root < -4:
        return -math.inf, 0.0
    mass = (math.erfc(-near * root) - math.erfc((1 - near) * root)) / 2
    return math.log(mass * math.sqrt(math.pi) / root), min(max(centre, 0.0), 0.999)


@inlined
def _merge(t: int, n: int, terms: Terms, lattice: Lattice, scratch: Scratch) -> None:
    """Add up the branches with the same key, and keep the heaviest sums."""
    whole, real, table, mass = scratch.whole, scratch.real, scratch.table, scratch.mass
    chosen, last = scratch.chosen, len(scratch.table) - 1
    margin, maximise = terms.margin, terms.maximise
    n_filled, total, best = 0, 0.0, -math.inf
    for i in range(n):
        best = max(best, real[i, SCORE])
    for i in range(n):
        whole[i, SLOT] = -1
        if not real[i, SCORE] > best - margin:
            continue
        slot = whole[i, KEY] & last
        while table[slot] >= 0 and whole[table[slot], KEY] != whole[i, KEY]:
            slot = (slot + 1) & last
        if table[slot] < 0:
            table[slot], mass[slot], scratch.rank[slot] = i, 0.0, -1
            scratch.filled[n_filled] = slot
            n_filled += 1
        elif real[i, SCORE] > real[table[slot], SCORE]:
            table[slot] = i
        weight = math.exp(real[i, SCORE] - best)
        whole[i, SLOT], real[i, FIT] = slot, weight
        mass[slot] = max(mass[slot], weight) if maximise else mass[slot] + weight
        total += weight
    n_kept = 0
    for j in range(n_filled):  # insertion sort
        slot, place = scratch.filled[j], n_kept
        while place and mass[chosen[place - 1]] < mass[slot]:
            chosen[place] = chosen[place - 1]
            place -= 1
        chosen[place], n_kept = slot, min(n_kept + 1, len(chosen) - 1)
    lattice.n_alive[t + 1], lattice.evidence[t] = n_kept, best + math.log(total)
    for place in range(n_kept):
        slot = chosen[place]
        lattice.log_weight[t + 1, place] = math.log(mass[slot] / total)
        scratch.rank[slot], chosen[place] = place, table[slot]
    for i in range(n if len(lattice.links) else 0):
        slot = whole[i, SLOT]
        if slot >= 0 and scratch.rank[slot] >= 0:
            lattice.links[t + 1, scratch.rank[slot], whole[i, SOURCE]] += real[i, FIT] / mass[slot]
    for j in range(n_filled):
        table[scratch.filled[j]] = -1


@inlined
def _inherit(
    t: int,
    place: int,
    y: FloatArray,
    terms: Terms,
    lattice: Lattice,
    beliefs: Beliefs,
    scratch: Scratch,
) -> None:
    """Make a hypothesis of a chosen branch: its counts, its ages, and its filter's update."""
    whole, channels, i = scratch.whole, scratch.channels, scratch.chosen[place]
    h, z, real = whole[i, SOURCE], whole[i, REGIME], scratch.real[i]
    old, new = beliefs.moments[t % 2, h], beliefs.moments[1 - t % 2, place]
    before, counts = lattice.counts[t, h], lattice.counts[t + 1, place]
    ages, oldest = beliefs.ages[1 - t % 2, place], terms.log_moves.shape[1] - 1
    n_gaussian, switches = len(terms.lag), whole[i, GROUP] >= 0
    lattice.parent[t + 1, place], lattice.regime[t + 1, place] = h, z
    lattice.fraction[t + 1, place] = real[FRACTION]
    for m in range(len(counts)):
        counts[m], ages[m] = before[m], min(beliefs.ages[t % 2, h, m] + 1, oldest)
    j = i
    while whole[j, GROUP] >= 0:
        counts[whole[j, GROUP]], ages[whole[j, GROUP]] = whole[j, COUNT], 1
        j = whole[j, BEFORE]
    for d in range(len(y)):
        new[LOAD, d] = 0.0 if switches else old[LOAD, d]
        new[NOISE, d] = 0.0 if switches else old[NOISE, d]
    for m in range(len(counts) if switches else 0):
        level = terms.levels[m, counts[m]]
        for d in range(len(y) if level else 0):
            weight = terms.weights[m, d]
            new[LOAD, d] += level * weight
            new[NOISE, d] += level * terms.chain_noise[m] * weight * weight
    if not terms.moves:
        return

    is_spike = z == len(terms.noise)
    z = 0 if is_spike else z
    _innovate(y, z, terms, old, channels)
    # The reading shows (1 + excess) Δ, give or take ``doubt``; the background keeps ``kept`` of it.
    excess = doubt = later = 0.0
    kept = 1.0
    if switches and real[FRACTION] == 1:
        doubt = real[SIZE] / (real[LENGTH] * (1 + real[SIZE]))
        excess = doubt * (real[ALONG] - real[LENGTH])
    elif switches:
        excess, doubt, kept = real[FRACTION] - 1, min(1 / real[LENGTH], 1 / 12), 0.0
        later = real[SIZE] / real[LENGTH]
    for d in range(n_gaussian):
        change = new[LOAD, d] - old[LOAD, d]
        prompt = change * (1 - terms.lag[d])
        precision = 0.0 if is_spike else channels[PRECISION, d]
        p11, p12 = old[P11, d] + terms.drift[z, d], old[P12, d]
        gain, gain_last = p11 * precision, p12 * precision
        error = channels[ERROR, d] - (1 + excess) * prompt
        now, last = (kept - gain) * prompt, -gain_last * prompt
        new[MEAN, d] = old[MEAN, d] + gain * error + kept * excess * prompt
        new[LAST, d] = old[LAST, d] + gain_last * error
        new[P11, d] = p11 - gain * p11 + doubt * now * now + later * prompt * prompt
        new[P12, d] = p12 - gain * p12 + doubt * now * last
        new[P22, d] = old[P22, d] - gain_last * p12 + doubt * last * last
        new[PENDING, d] = old[PENDING, d] + change - prompt
    for d in range(n_gaussian):
        below = terms.floor[d] - terms.baseline[d] - new[MEAN, d]
        if below > 0:
            loss = below * below / (2 * (new[P11, d] + terms.noise[z, d]))
            lattice.log_weight[t + 1, place] -= min(loss, MOST_BELOW_FLOOR)

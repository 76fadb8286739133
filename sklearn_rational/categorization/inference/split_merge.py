"""Split-merge moves for the Gibbs sampler, by sequential allocation (Dahl 2003).

Two rows are drawn. If they share a cluster, the move proposes to split it: they found one half
each, and the other members join a half one by one, in random order, with the model's own weights.
If they do not, it proposes to merge their clusters, and replays that allocation to find how likely
the reverse split is. With w the weights of the two halves and of the whole for each member,

    p(split) / (p(merged) q(split)) = product of (w_left + w_right) / w_whole,

where the second founder's term is w_new / w_whole.
"""

import math

import numpy as np

from sklearn_rational._compile import inlined, kernel
from sklearn_rational._progress import Progress
from sklearn_rational._typing import FloatArray, IntArray, int64
from sklearn_rational.categorization.families.layout import NOBODY, Prior
from sklearn_rational.categorization.inference.clusters import add, log_cluster, weigh
from sklearn_rational.categorization.inference.randomness import uniform
from sklearn_rational.categorization.inference.seating import Seating, first_empty
from sklearn_rational.categorization.inference.simd import WIDTH, aligned_zeros
from sklearn_rational.categorization.rows import Rows

LEFT, RIGHT, WHOLE, NEW = 0, 1, 2, 3  # the clusters of the scratch partition
MOST_MOVES = 20
ROWS_A_MOVE = 20  # what any move costs, in rows of a sweep
SHARE_OF_SWEEP = 0.2  # what the moves between two sweeps may cost
CACHED_ROWS, CACHE_MISS = 100_000, 3  # members are visited in random order, so long tables pay more


def affordable_moves(sizes: FloatArray) -> int:
    """How many moves fit in their share of a sweep. A split costs the size of its cluster."""
    n_rows = sizes.sum()
    out_of_cache = min(1 + n_rows / CACHED_ROWS, CACHE_MISS)
    cost = ROWS_A_MOVE + out_of_cache * (sizes**3).sum() / n_rows**2
    return max(1, min(int(SHARE_OF_SWEEP * n_rows / cost), MOST_MOVES))


@inlined
def _shuffled_members(
    seats: IntArray, first: int, second: int, seed: int, clock: int, members: IntArray
) -> int:
    """List the two founders, then the rest of their clusters in random order. Returns how many."""
    members[0], members[1], n = first, second, 2
    a, b = seats[first], seats[second]
    for i in range(len(seats)):
        if (seats[i] == a) | (seats[i] == b) and i != first and i != second:
            place = 2 + int(uniform(seed, clock + n) * (n - 1))
            members[n] = members[place]
            members[place] = i
            n += 1
    return n


@kernel
def _move(
    stats: FloatArray,
    n_used: int,
    prior: Prior,
    rows: Rows,
    seats: IntArray,
    row_weights: FloatArray,
    seed: int,
    clock: int,
    scratch: FloatArray,
    weights: FloatArray,
    members: IntArray,
    sides: IntArray,
) -> int:
    """Make one Metropolis-Hastings move, using fewer than 2 n_rows + 3 random numbers."""
    n_rows = len(seats)
    first = int(uniform(seed, clock) * n_rows)
    second = (first + 1 + int(uniform(seed, clock + 1) * (n_rows - 1))) % n_rows
    log_u = math.log(uniform(seed, clock + 2))
    a, b = int64(seats[first]), int64(seats[second])
    if a != b:  # as q <= 1, the counts alone reject most merges
        for row in range(len(stats)):
            stats[row, n_used] = stats[row, a] + stats[row, b]
        gain = log_cluster(stats, n_used, prior)
        for row in range(len(stats)):
            stats[row, n_used] = 0.0
        if log_u > gain - log_cluster(stats, a, prior) - log_cluster(stats, b, prior):
            return n_used

    for row in range(len(scratch)):
        for k in range(NEW):
            scratch[row, k] = 0.0
    n_members = _shuffled_members(seats, first, second, seed, clock + 3, members)
    log_ratio = 0.0
    for m in range(n_members):
        i, side = int64(members[m]), m
        weigh(scratch, int64(NEW), prior, rows, i, int64(NOBODY), weights)
        if m == 1:
            log_ratio += math.log(weights[0, NEW] / weights[0, WHOLE])
        elif m > 1:
            halves = weights[0, LEFT] + weights[0, RIGHT]
            log_ratio += math.log(halves / weights[0, WHOLE])
            goes_right = uniform(seed, clock + 3 + n_rows + m) * halves > weights[0, LEFT]
            side = int64(goes_right if a == b else seats[i] == b)
        sides[m] = side
        add(scratch, side, prior, rows, i, row_weights[i])
        add(scratch, int64(WHOLE), prior, rows, i, row_weights[i])
    if not log_u < (log_ratio if a == b else -log_ratio):
        return n_used

    right = first_empty(stats) if a == b else b
    for row in range(len(stats)):
        stats[row, a] = scratch[row, LEFT if a == b else WHOLE]
        stats[row, right] = scratch[row, RIGHT] if a == b else 0.0
    for m in range(n_members):
        seats[members[m]] = right if a == b and sides[m] == RIGHT else a
    return n_used + (right == n_used)


def split_and_merge(
    seating: Seating, prior: Prior, rows: Rows, n_moves: int, seed: int, progress: Progress
) -> None:
    """Make ``n_moves`` moves on a partition whose rows all have a seat."""
    n_rows = len(seating.seats)
    scratch = aligned_zeros((prior.n_stats, WIDTH)), aligned_zeros((2, WIDTH))
    lists = np.empty(n_rows, np.int32), np.empty(n_rows, np.int8)
    for move in range(n_moves if n_rows > 1 else 0):
        seating.make_room()
        arguments = (
            seating.seats,
            seating.row_weights,
            seed,
            move * (2 * n_rows + 3),
            *scratch,
            *lists,
        )
        seating.n_used = _move(seating.stats, seating.n_used, prior, rows, *arguments)
        progress.advance(0)

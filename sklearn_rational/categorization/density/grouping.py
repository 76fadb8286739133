"""Join the components that together make up one cluster.

Within a component the features are independent, so a cluster with correlated features takes
several. Independent chains cut such a cluster in different places, while they agree on a real gap.
The *flow* between two components of the leading chain measures that: go from a row of one to its
component in another chain, and from there to a random member. Groups are joined while the flow
between them is high.
"""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from sklearn_rational._storage import record
from sklearn_rational._typing import IntArray

LEAST_FLOW = 0.04  # as a share of the smaller group's rows
OF_CHANCE = 0.25  # and as a share of the flow that there would be with no structure at all
SHIFT = 32


@record("crossings")
class Crossings(NamedTuple):
    """How many rows each component of the leading chain shares with each of the other chains'."""

    pairs: IntArray  # the leader's component in the high bits, and the other in the low bits
    counts: IntArray

    def after(self, seats: IntArray) -> "Crossings":
        """Count more rows, whose seats have shape (n_chains, n_rows)."""
        pairs, counts, high = [self.pairs], [self.counts], seats[0].astype(np.int64) << SHIFT
        for chain in range(1, len(seats)):
            low = seats[chain].astype(np.int64) * len(seats) + chain
            new_pairs, new_counts = np.unique(high | low, return_counts=True)
            pairs.append(new_pairs)
            counts.append(new_counts)
        distinct, index = np.unique(np.concatenate(pairs), return_inverse=True)
        return Crossings(distinct, np.bincount(index, np.concatenate(counts)).astype(np.int64))


NO_CROSSINGS = Crossings(*np.zeros((2, 0), np.int64))


def find_groups(crossings: Crossings, n_components: int) -> IntArray:
    """The group of each component, numbered in the order of their first components."""
    groups = np.arange(n_components)
    if not len(crossings.pairs):
        return groups
    leader, other = np.divmod(crossings.pairs, 1 << SHIFT)
    shares = crossings.counts / np.sqrt(np.bincount(other, crossings.counts))[other]
    half = sparse.csr_array((shares, (leader, other)))
    flow = (half @ half.T).tocoo()
    while True:
        sizes = np.bincount(flow.row, flow.data)
        a, b, between = (x[flow.row < flow.col] for x in (flow.row, flow.col, flow.data))
        chance = np.maximum(sizes[a], sizes[b]) / sizes.sum()
        needed = np.minimum(sizes[a], sizes[b]) * np.maximum(LEAST_FLOW, OF_CHANCE * chance)
        ranked = np.argsort(needed / between, kind="stable")[: np.count_nonzero(between >= needed)]
        if not len(ranked):
            return np.unique(groups, return_inverse=True)[1]
        # Join every pair of groups that are each other's best choice.
        _, firsts = np.unique(np.column_stack([a[ranked], b[ranked]]), return_index=True)
        mutual = ranked[np.bincount(firsts // 2, minlength=len(ranked)) == 2]
        target = np.arange(n_components)
        target[b[mutual]] = a[mutual]
        groups = target[groups]
        flow = sparse.csr_array((flow.data, (target[flow.row], target[flow.col]))).tocoo()

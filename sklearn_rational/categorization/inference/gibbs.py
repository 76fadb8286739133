"""Collapsed Gibbs sampling: sweeps that reseat every row, with split-merge moves between them."""

from sklearn_rational._progress import Progress
from sklearn_rational.categorization.families.layout import SIZE, Prior
from sklearn_rational.categorization.inference.randomness import spawn_seeds
from sklearn_rational.categorization.inference.seating import Seating
from sklearn_rational.categorization.inference.split_merge import affordable_moves, split_and_merge
from sklearn_rational.categorization.rows import Rows


def run_chain(
    seating: Seating, prior: Prior, rows: Rows, n_sweeps: int, seed: int, progress: Progress
) -> None:
    """Move a partition whose rows all have a seat through ``n_sweeps`` sweeps."""
    seeds = spawn_seeds(seed, 2 * n_sweeps)
    for sweep in range(n_sweeps):
        # A number of moves that follows the state would bias the chain, so it is frozen half-way.
        if sweep <= n_sweeps // 2:
            n_moves = affordable_moves(seating.stats[SIZE])
        split_and_merge(seating, prior, rows, n_moves, seeds[2 * sweep], progress)
        seating.sweep(prior, rows, seeds[2 * sweep + 1], 0, progress)
        seating.close_gaps()

"""What the benchmarks share."""

import os
import time
from pathlib import Path

DATA = Path(os.environ.get("SKLEARN_RATIONAL_DATA", Path(__file__).parents[2] / "shared" / "data"))


def seconds(function, clock=time.process_time):
    """The time of one call: the best of three rounds, each of at least a twentieth of a second."""
    rounds = []
    for _ in range(3):
        start, n_calls = clock(), 0
        while not n_calls or clock() - start < 0.05:
            function()
            n_calls += 1
        rounds.append((clock() - start) / n_calls)
    return min(rounds)

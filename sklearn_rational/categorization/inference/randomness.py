"""Random numbers that are a pure function of a seed and a counter (SplitMix64).

Each row draws from its own position in the stream. So the result does not depend on how rows are
cut into calls, a stored model needs no generator state, and two runs with other parameters but
the same seed share their random numbers.
"""

import numpy as np

from sklearn_rational._compile import inlined


@inlined
def _mix(seed: int, counter: int) -> np.uint64:
    z = np.uint64(seed) + np.uint64(counter + 1) * np.uint64(0x9E3779B97F4A7C15)
    z = (z ^ (z >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    z = (z ^ (z >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return z ^ (z >> np.uint64(31))


@inlined
def uniform(seed: int, counter: int) -> float:
    """The ``counter``-th number of stream ``seed``, strictly between 0 and 1."""
    return (np.int64(_mix(seed, counter) >> np.uint64(12)) + 0.5) * 2.0**-52


def spawn_seeds(seed: int, n: int) -> list[int]:
    """Seeds of ``n`` independent streams; asking for more leaves the first ones the same."""
    return (np.random.SeedSequence(seed).generate_state(n, np.uint64) >> np.uint64(1)).tolist()

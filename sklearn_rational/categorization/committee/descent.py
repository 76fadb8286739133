"""The short stochastic gradient descent that tunes one positive number for each feature."""

from collections.abc import Callable

import numpy as np

from sklearn_rational._typing import FloatArray


def descend(
    gradient: Callable[[FloatArray, int], FloatArray],
    start: FloatArray,
    home: FloatArray,
    pull: FloatArray,
    n_steps: int,
    rate: float,
) -> FloatArray:
    """Minimise a loss over positive numbers with Adam on their logarithms.

    ``gradient(values, step)`` estimates the derivative of the mean loss by the log values. Each
    value is pulled, with strength ``pull``, towards ``home`` times a factor that all share. The
    rate falls to zero over the steps.
    """
    logs, log_home = np.log(start), np.log(home)
    share = pull / max(pull.sum(), 1e-300)
    momentum, square = np.zeros((2, len(logs)))
    for step in range(n_steps):
        away = logs - log_home
        slope = gradient(np.exp(logs), step) + pull * (away - share @ away)
        momentum += 0.3 * (slope - momentum)
        square += max(1 / (step + 1), 0.1) * (slope * slope - square)
        size = np.sqrt(square)
        # Features with hardly any gradient should hardly move, so the mean size damps every step.
        logs -= (
            rate * (1 - step / n_steps) * momentum / (size + 0.3 * size.sum() / len(size) + 1e-9)
        )
    return np.exp(logs)

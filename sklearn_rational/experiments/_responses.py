"""From beliefs to responses: P(v) = (1 - lapse) b_v^g / sum of b^g + lapse / n_options."""

import numpy as np

from sklearn_rational._compile import kernel
from sklearn_rational._typing import FloatArray, IntArray
from sklearn_rational.categorization.inference.clusters import draw
from sklearn_rational.categorization.inference.randomness import uniform
from sklearn_rational.categorization.rows import MISSING


def respond(beliefs: FloatArray, n_options: IntArray, exponent: float, lapse: float) -> FloatArray:
    """Turn beliefs of shape (..., most_options) into response probabilities, in place.

    ``n_options`` broadcasts to the leading axes. A learner with no evidence at all guesses.
    """
    options = list(np.moveaxis(beliefs, -1, 0))  # reducing over a short last axis is slow
    if not options:
        return beliefs
    strongest = options[0].copy()
    for belief in options[1:]:
        np.maximum(strongest, belief, out=strongest)
    if not strongest.all():
        beliefs[strongest == 0], strongest[strongest == 0] = 1.0, 1.0
    for belief in options:
        belief /= strongest
    if exponent != 1:
        np.power(beliefs, exponent, out=beliefs)
    fewest = n_options.min()
    for code in range(fewest, len(options)):
        options[code] *= code < n_options
    scale = (1 - lapse) / np.maximum(sum(options[1:], options[0]), 1)
    for code, probability in enumerate(options):
        probability *= scale
        if lapse:
            probability += lapse * (code < n_options) / np.maximum(n_options, 1)
    return beliefs


@kernel
def draw_responses(probabilities: FloatArray, seeds: IntArray, responses: IntArray) -> None:
    """Draw a response for each learner and trial."""
    for learner in range(responses.shape[0]):
        for t in range(responses.shape[1]):
            u = uniform(seeds[learner], t)
            responses[learner, t] = draw(probabilities[learner, t:], probabilities.shape[2] - 1, u)


def errors_of(probabilities: FloatArray, answers: IntArray) -> FloatArray:
    """The probability of a wrong response on each trial; NaN where there is no right one."""
    wrong = answers[:, None] != np.arange(probabilities.shape[1])
    return np.where(answers == MISSING, np.nan, np.einsum("ij,ij->i", probabilities, wrong))

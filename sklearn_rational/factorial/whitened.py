"""A model whose noise is white only after a linear map of the channels.

The map needs every cell of a step. So a fitted model sees each channel twice: mapped at the
complete steps, and as it is at the others, where the channels' noises count as unrelated.
"""

import numpy as np

from sklearn_rational._typing import FloatArray
from sklearn_rational.factorial.chains import Parameters
from sklearn_rational.factorial.noise import Noise
from sklearn_rational.factorial.series import Series, log_cauchy


def map_series(series: Series, matrix: FloatArray) -> Series:
    """The series in the mapped channels, in which a step with a missing cell is missing."""
    values = np.zeros_like(series.values)
    for column, channel in zip(matrix.T, series.values, strict=True):
        values += column[:, None] * channel  # a matrix product would round by the batch's length
    return series._replace(values=values, log_spike=log_cauchy(values))


def map_parameters(parameters: Parameters, matrix: FloatArray, variance: FloatArray) -> Parameters:
    """The parameters in the mapped channels, whose noise has this variance."""
    return parameters._replace(
        weights=parameters.weights @ matrix.T,
        baseline=matrix @ parameters.baseline,
        noise=Noise(variance, 0 * variance, parameters.noise.squarings),
    )


def double_series(series: Series, matrix: FloatArray) -> Series:
    """The mapped channels over the plain ones."""
    mapped = map_series(series, matrix)
    is_complete = ~np.isnan(mapped.values[0])
    return series._replace(
        values=np.vstack([mapped.values, np.where(is_complete, np.nan, series.values)]),
        log_spike=np.where(is_complete, mapped.log_spike, series.log_spike),
    )


def plain_parameters(mapped: Parameters, matrix: FloatArray) -> Parameters:
    """Back in the plain channels, each with all of its noise."""
    inverse = np.linalg.inv(matrix)
    return map_parameters(mapped, inverse, inverse**2 @ mapped.noise.variance)


def double_parameters(mapped: Parameters, matrix: FloatArray) -> Parameters:
    """The parameters for ``double_series``."""
    plain = plain_parameters(mapped, matrix)
    variance, load_noise = map(np.hstack, zip(mapped.noise[:2], plain.noise[:2], strict=True))
    return mapped._replace(
        weights=np.hstack([mapped.weights, plain.weights]),
        baseline=np.hstack([mapped.baseline, plain.baseline]),
        noise=Noise(variance, load_noise, mapped.noise.squarings),
    )

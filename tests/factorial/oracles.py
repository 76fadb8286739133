"""Comparing chains with the truth."""

import numpy as np
from scipy.optimize import linear_sum_assignment


def agreement(truth, found):
    """The mean correlation of matched chains; a missed or surplus chain counts as zero."""
    n = truth.shape[1]
    correlation = np.corrcoef(truth.T, np.asarray(found).T)[:n, n:]
    correlation = np.where(truth.mean(axis=0)[:, None] < 0.45, correlation, np.abs(correlation))
    return correlation[linear_sum_assignment(-correlation)].sum() / max(correlation.shape)

"""Say which columns of the replicas are the same cluster.

Replicas start from the same clusters, but these drift and trade places, as components do between
the draws of a sampler. So columns are matched by the rows that they take (Stephens 2000). This
changes no prediction.
"""

import numpy as np
from scipy.sparse import csr_array

from sklearn_rational._typing import FloatArray, IntArray
from sklearn_rational.categorization.learning.refinement.scoring import NOBODYS, Replicas
from sklearn_rational.categorization.learning.refinement.terms import Terms

MATCHED_ROWS = 512  # of each class


def _memberships(replicas: Replicas, columns: IntArray, rows: csr_array) -> FloatArray:
    """P(column | row, class) among the columns of one class."""
    table, owners = replicas.table[:, columns], replicas.bounds.searchsorted(columns, "right") - 1
    scores = rows @ table + table[0]
    _, firsts, places = np.unique(owners, return_index=True, return_inverse=True)
    weights = np.exp(scores - np.maximum.reduceat(scores, firsts, axis=1)[:, places])
    return weights * (replicas.shares[owners] / np.add.reduceat(weights, firsts, axis=1)[:, places])


def _match(weights: FloatArray, n_anchors: int) -> IntArray:
    """The anchor most like each column. Anchors that are no row's heaviest are left out."""
    anchors = np.arange(n_anchors)
    directions = weights / (np.linalg.norm(weights, axis=0) + np.finfo(float).tiny)
    similarity = directions[:, :n_anchors].T @ directions
    while True:
        nearest = similarity[anchors].argmax(axis=0)
        used = np.unique((weights @ np.eye(len(anchors))[nearest]).argmax(axis=1))
        if len(used) == len(anchors):
            return nearest
        anchors = anchors[used]


def match_columns(replicas: Replicas, terms: Terms, labels: IntArray) -> tuple[IntArray, IntArray]:
    """The cluster of each column, and the class of each cluster. The first replica names them."""
    clusters, classes = np.zeros(len(replicas.classes), np.int64), list[int]()
    matrix = terms.matrix(len(replicas.table))
    for label in dict.fromkeys(replicas.classes[replicas.classes != NOBODYS].astype(int).tolist()):
        columns = np.flatnonzero(replicas.classes == label)
        rows = np.flatnonzero(labels == label)[:MATCHED_ROWS]
        n_anchors, nearest = np.count_nonzero(columns < replicas.bounds[1]), np.zeros(1, int)
        if n_anchors > 1 and len(rows) > 1:
            nearest = _match(_memberships(replicas, columns, matrix[rows]), int(n_anchors))
        clusters[columns] = len(classes) + nearest
        classes += [label] * (nearest.max() + 1)
    return clusters, np.array(classes, np.int64)

"""The rational model written the slow, obvious way. A missing cell is None."""

from math import prod

import numpy as np
from scipy.stats import t as student


class Oracle:
    """``columns`` holds (n_values, beta) for a discrete column, or a dict for a numeric one."""

    def __init__(self, coupling, columns):
        self.coupling, self.columns = coupling, columns

    def cell(self, column, value, members):
        seen = [row[column] for row in members if row[column] is not None]
        if isinstance(self.columns[column], tuple):
            n_values, beta = self.columns[column]
            return (seen.count(value) + beta) / (len(seen) + n_values * beta)
        mu_0, sigma_0, lambda_0, a_0 = self.columns[column].values()
        n, mean = len(seen), np.mean(seen) if seen else 0
        lambda_n, a_n = lambda_0 + n, a_0 + n
        scatter = sum((x - mean) ** 2 for x in seen) + lambda_0 * n / lambda_n * (mu_0 - mean) ** 2
        scale = np.sqrt((a_0 * sigma_0**2 + scatter) / a_n * (1 + 1 / lambda_n))
        return student.pdf(value, a_n, (lambda_0 * mu_0 + n * mean) / lambda_n, scale)

    def weights(self, rows, partition, row):
        """Prior times likelihood of each cluster of ``rows``, the new one last."""
        c, result = self.coupling, []
        for k in range(max(partition, default=-1) + 2):
            members = [r for r, seat in zip(rows, partition, strict=True) if seat == k]
            prior = (c * len(members) or 1 - c) / (1 - c + c * len(rows))
            cells = (self.cell(d, v, members) for d, v in enumerate(row) if v is not None)
            result.append(prior * prod(cells))
        return np.array(result)

    def joint(self, rows, partition):
        steps = enumerate(zip(rows, partition, strict=True))
        return prod(self.weights(rows[:i], partition[:i], row)[k] for i, (row, k) in steps)

    def enumerate(self, rows):
        """The joint probability of the rows and each of their partitions."""
        partitions = [()]
        for _ in rows:
            partitions = [(*p, k) for p in partitions for k in range(max(p, default=-1) + 2)]
        return {partition: self.joint(rows, partition) for partition in partitions}

    def predict(self, rows, weighted_partitions, features):
        """The distribution of the last column."""
        masses = [
            sum(w * self.weights(rows, p, [*features, label]).sum() for p, w in weighted_partitions)
            for label in range(self.columns[-1][0])
        ]
        return np.array(masses) / sum(masses)


def canonical(seats):
    """Renumber clusters in order of appearance."""
    numbers = {}
    return tuple(numbers.setdefault(seat, len(numbers)) for seat in np.asarray(seats).tolist())

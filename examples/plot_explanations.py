"""
Why this customer?
==================

These generated customers leave for two reasons: many calls to support, or much roaming on the basic
plan. The categorizer finds a cluster for each reason, and names the right one for each customer.
"""

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd

from sklearn_rational import RationalCategorizer
from sklearn_rational.plot import ClusterProfileDisplay, ContributionsDisplay

rng, n = np.random.default_rng(0), 4000
X = pd.DataFrame(
    {
        "support calls": rng.poisson(1.8, n),
        "plan": rng.choice(["basic", "plus", "gold"], n),
        "roaming minutes": rng.exponential(10, n).round(1),
        "region": rng.choice(["north", "east", "south", "west"], n),
        "age": rng.normal(45, 12, n).round(),
    }
)
calls = X["support calls"] >= 4
roams = (X["plan"] == "basic") & (X["roaming minutes"] > 12)
y = np.where(rng.random(n) < np.where(calls | roams, 0.9, 0.03), "leaves", "stays")

model = RationalCategorizer(random_state=0).fit(X, y)
print(pd.DataFrame(model.describe_clusters())[["n_rows", "share of leaves", "summary"]].to_string())
ClusterProfileDisplay.from_estimator(model)

# %%
# Two customers with about the same risk, for different reasons.
_, axes = plt.subplots(2, figsize=(8, 5), layout="constrained", sharex=True)
for ax, row in zip(axes, (X[calls & ~roams][:1], X[roams & ~calls][:1]), strict=True):
    print(model.explain(row, n_clusters=1))
    ContributionsDisplay.from_estimator(model, row, label="leaves", ax=ax)
plt.show()

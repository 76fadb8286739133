"""
Clustering a mixed table
========================

:class:`~sklearn_rational.RationalMixture` takes text, counts, skewed amounts and gaps as they come,
and finds the number of clusters itself.
"""

# %%
# A made-up table of customers of four kinds, with a tenth of its cells missing.
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from sklearn.metrics import adjusted_rand_score

from sklearn_rational import RationalMixture
from sklearn_rational.plot import ClusterProfileDisplay

rng, n = np.random.default_rng(0), 2000
kind = rng.choice(4, n, p=[0.4, 0.3, 0.2, 0.1])


def mostly(values):
    return np.where(rng.random(n) < 0.85, np.take(values, kind), rng.choice(values, n))


table = pd.DataFrame(
    {
        "plan": mostly(["free", "family", "family", "business"]),
        "device": mostly(["phone", "tv", "tablet", "laptop"]),
        "age": rng.normal(np.take([24, 41, 68, 45], kind), 5).round(),
        "visits": rng.poisson(np.take([30, 12, 4, 20], kind)),
        "spent in $": rng.lognormal(np.take([1, 4, 3, 7], kind), 0.5) * (kind > 0),
        "newsletter": rng.choice(["yes", "no"], n),
    }
)
table = table.mask(rng.random(table.shape) < 0.1)

model = RationalMixture(random_state=0).fit(table)
print(f"Adjusted Rand index: {adjusted_rand_score(kind, model.labels_):.2f}")
print(model.describe_clusters())
ClusterProfileDisplay.from_estimator(model)

# %%
# Any column given the rest
# -------------------------
# How old is a customer of whom we know only the plan?
people = pd.DataFrame({"plan": ["free", "family"]}).reindex(columns=table.columns)
print(model.explain(people, n_clusters=2))

ages = np.linspace(5, 90, 200)
_, ax = plt.subplots(figsize=(6, 3), layout="constrained")
ax.plot(ages, model.predict_column(people, "age").pdf(ages).T, label=list(people["plan"]))
ax.set(xlabel="Age", ylabel="Density")
ax.legend(title="Plan", frameon=False)
plt.show()

# %%
# Unusual rows
# ------------
# A low density marks a row that fits no cluster.
print(table.iloc[np.argsort(model.score_samples(table))[:3]])

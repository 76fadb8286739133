"""
Filling the gaps in a mixed table
=================================

:class:`~sklearn_rational.RationalImputer` fills text and numbers alike, and keeps their types.
"""

# %%
# Hide a fifth of the iris measurements and species.
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from sklearn.datasets import load_iris
from sklearn.impute import KNNImputer, SimpleImputer

from sklearn_rational import RationalImputer

iris = load_iris(as_frame=True)
whole = iris.data.assign(species=pd.Categorical.from_codes(iris.target, iris.target_names))
hidden = np.random.default_rng(0).random(whole.shape) < 0.2
table = whole.mask(hidden)

imputer = RationalImputer(random_state=0).fit(table)
filled = imputer.transform(table)
print(filled.dtypes)
print(f"Species right: {(filled['species'] == whole['species'])[hidden[:, -1]].mean():.0%}")

# %%
# The best values
# ---------------
# The other imputers need numbers, so they get the species as 0/1 columns.
numbers = pd.get_dummies(table, dtype=float)
numbers.iloc[hidden[:, -1], 4:] = np.nan
fills = {
    "Mean": SimpleImputer().fit_transform(numbers),
    "KNNImputer": KNNImputer().fit_transform(numbers),
    "RationalImputer": filled.to_numpy(),
}
truth = iris.data.to_numpy()[hidden[:, :4]]
_, axes = plt.subplots(1, 3, figsize=(9, 3.2), sharex=True, sharey=True, layout="constrained")
for ax, (name, values) in zip(axes, fills.items(), strict=True):
    guess = values[:, :4].astype(float)[hidden[:, :4]]
    ax.axline((0, 0), slope=1, color="0.8", zorder=0)
    ax.scatter(truth, guess, s=10)
    error = np.sqrt(np.mean((guess - truth) ** 2))
    ax.set(title=f"{name}: RMSE {error:.2f}", xlabel="Hidden value (cm)")
axes[0].set_ylabel("Filled value (cm)")
plt.show()

"""
Your own CSV file
=================

Read a file with pandas and fit it as it is: text, numbers, gaps and stray words such as "?" need
no preparation. To use your own, run ``python examples/plot_your_csv.py FILE LABEL_COLUMN``.
"""

import io
import sys

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from sklearn.model_selection import train_test_split

from sklearn_rational import RationalCategorizer
from sklearn_rational.plot import FeatureRelevanceDisplay


def made_up_file(n=1500):
    rng = np.random.default_rng(0)
    table = pd.DataFrame(
        {
            "plan": rng.choice(["basic", "family", "business"], n),
            "region": rng.choice(["north", "south", "east", "west"], n),
            "months": rng.integers(1, 60, n),
            "overcharge": rng.lognormal(3, 1, n).round(2) * (rng.random(n) < 0.3),
        }
    )
    risk = 3 * (table["overcharge"] > 15) + 3 * (table["plan"] == "basic") * (table["months"] < 20)
    outcome = np.where(risk + rng.logistic(size=n) > 2, "left", "stayed")
    table["months"] = table["months"].astype(object).mask(rng.random(n) < 0.03, "?")
    gappy = table.mask(rng.random(table.shape) < 0.05)
    return io.BytesIO(gappy.assign(outcome=outcome).to_csv(index=False).encode())


# %%
# ``sep=None`` lets pandas find the separator. Numbers in a local format, such as ``12,5``, are text
# to it unless you add ``decimal=","``; the model then names their column in a warning.
file, label = sys.argv[1:] or (made_up_file(), "outcome")
X = pd.read_csv(file, sep=None, engine="python", encoding="utf-8-sig", skipinitialspace=True)
X = X.rename(columns=str.strip)
if label not in X:
    sys.exit(f"No column is named {label!r}. The first line of the file has {list(X)}.")
X = X.dropna(subset=label)
y = X.pop(label)
X_train, X_test, y_train, y_test = train_test_split(X, y, random_state=0)
model = RationalCategorizer(random_state=0).fit(X_train, y_train)
print(f"accuracy on held-out rows: {model.score(X_test, y_test):.3f}")

# %%
# Check how each column was read. A word among numbers is a mark, with a probability of its own.
for name, kind, values in zip(X, model.feature_types_, model.categories_, strict=True):
    print(f"{name}: {kind}", *values[:8], sep="  ")

# %%
# The clusters behind one prediction, and the features that the predictions depend on.
print(model.explain(X_test[:1]))
FeatureRelevanceDisplay.from_estimator(model)
plt.show()

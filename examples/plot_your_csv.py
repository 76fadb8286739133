"""
Your own CSV file
=================

Read a file with pandas and fit it as it is: text, numbers and gaps need no preparation. To use
your own, run ``python examples/plot_your_csv.py FILE LABEL_COLUMN``.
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
    gappy = table.mask(rng.random(table.shape) < 0.05)
    return io.StringIO(gappy.assign(outcome=outcome).to_csv(index=False))


file, label = sys.argv[1:] or (made_up_file(), "outcome")
X = pd.read_csv(file).dropna(subset=label)
y = X.pop(label)
X_train, X_test, y_train, y_test = train_test_split(X, y, random_state=0)
model = RationalCategorizer(random_state=0).fit(X_train, y_train)
print(f"accuracy on held-out rows: {model.score(X_test, y_test):.3f}")

# %%
# Check how each column was read. One stray word makes pandas read a column of numbers as text, so
# that it shows as discrete here; name such marks in ``read_csv(na_values=...)``.
print(dict(zip(X, model.feature_types_, strict=True)))

# %%
# The clusters behind one prediction, and the features that the predictions depend on.
print(model.explain(X_test[:1]))
FeatureRelevanceDisplay.from_estimator(model)
plt.show()

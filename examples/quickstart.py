"""
Quickstart
==========

Both estimators at their defaults, on generated data. The first run compiles for a few seconds.
"""

import numpy as np
from sklearn.model_selection import cross_val_score

from sklearn_rational import InfiniteFactorialHMM, RationalCategorizer
from sklearn_rational.datasets import make_categorical_mixture, make_on_off_sources

# %%
# The categorizer takes a table as it comes: here, words with a tenth of the cells missing.
codes, y = make_categorical_mixture(1000, n_classes=4, random_state=0)
X = np.array(["none", "low", "medium", "high"], object)[codes]
X[np.random.default_rng(0).random(X.shape) < 0.1] = None
accuracy = cross_val_score(RationalCategorizer(random_state=0), X, y).mean()
print(f"RationalCategorizer: accuracy {accuracy:.3f}")

# %%
# The HMM finds the on/off sources behind a series without being told how many there are.
series, states = make_on_off_sources(2000, random_state=0)[:2]
chains = InfiniteFactorialHMM(random_state=0).fit_transform(series)
print(f"InfiniteFactorialHMM: found {chains.shape[1]} chains of {states.shape[1]}")

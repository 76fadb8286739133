"""
Learning from a stream on disk
==============================

``partial_fit`` learns a file chunk by chunk, in memory that does not grow with the rows. Each
chunk is predicted before it is learned. A new class turns up half-way, unannounced.
"""

import pickle
import tempfile
from pathlib import Path

import matplotlib.pyplot as plt
import pandas as pd

from sklearn_rational import RationalCategorizer
from sklearn_rational.datasets import make_categorical_mixture

X, y = make_categorical_mixture(40_000, 12, n_clusters=24, n_classes=4, random_state=0)
table = pd.DataFrame(X).add_prefix("x").assign(label=y)
table = table[(table["label"] < 3) | (table.index > 20_000)]

# %%
model, history = RationalCategorizer(random_state=0), []
with tempfile.TemporaryDirectory() as folder:
    path = Path(folder) / "table.csv"
    table.to_csv(path, index=False)
    for i, chunk in enumerate(pd.read_csv(path, chunksize=500)):
        labels = chunk.pop("label")
        if i:
            size = len(pickle.dumps(model)) / 1000
            history.append((model.n_samples_seen_, model.score(chunk, labels), size))
        model.partial_fit(chunk, labels)

# %%
history = pd.DataFrame(history, columns=["rows seen", "accuracy on the next chunk", "model in kB"])
history.plot(x="rows seen", subplots=True)
plt.show()

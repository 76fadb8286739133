"""
Chains as features for a forecast
=================================

Will a machine be running five steps from now? The sensors are noisy and mix several machines, so
one step's readings say little. The chains gather the evidence of all earlier steps.

By default ``transform`` uses no later step, as a forecast must. With ``causal=False`` it also reads
the *later* steps of the test fold, which flatters the score as no live system can.
"""

import matplotlib.pyplot as plt
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import TimeSeriesSplit, cross_val_score
from sklearn.pipeline import make_pipeline

from sklearn_rational import InfiniteFactorialHMM
from sklearn_rational.datasets import make_on_off_sources

HORIZON = 5
sensors, running = make_on_off_sources(
    6000, n_channels=3, n_chains=4, on_rate=0.01, stay_rate=0.98, noise=0.8, random_state=1
)
X, y = sensors[:-HORIZON], running[HORIZON:, 0]


def on_chains(causal):
    chains = InfiniteFactorialHMM(output="proba", causal=causal, random_state=0)
    return make_pipeline(chains, LogisticRegression())


models = {
    "readings": LogisticRegression(),
    "chains, causal": on_chains(causal=True),
    "chains that see the future\n(not a forecast)": on_chains(causal=False),
}
folds = TimeSeriesSplit(3, gap=HORIZON)
losses = [
    -cross_val_score(model, X, y, cv=folds, scoring="neg_log_loss").mean()
    for model in models.values()
]

figure, ax = plt.subplots(figsize=(7, 2.6), layout="constrained")
ax.bar_label(ax.barh(list(models), losses, color=["0.6", "C0", "0.85"]), fmt="%.3f", padding=3)
ax.set(xlabel="log loss (lower is better)", xmargin=0.12)
ax.invert_yaxis()
plt.show()

# %%
# On live data, ``filter`` carries its state from one batch to the next.
model = InfiniteFactorialHMM(output="proba", random_state=0).fit(X[:5000])
state = None
for start in range(5000, 5300, 100):
    chains, state = model.filter(X[start : start + 100], state)
    print(f"step {start + 99}: P(on) = {chains[-1].round(2)}")

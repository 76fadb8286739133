"""
Appliances from a power meter
=============================

One meter measures a whole household. The model is not told how many appliances there are, and
finds each one's power and when it runs, through an outage, a few glitches and a base load that
wanders.
"""

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd

from sklearn_rational import InfiniteFactorialHMM
from sklearn_rational.datasets import make_on_off_sources
from sklearn_rational.plot import ChainsDisplay, SamplerTraceDisplay

# A refrigerator, the lights, a heater and a kettle, for a day in steps of 30 s.
watts, _ = make_on_off_sources(
    n_steps=2880,
    weights=[[130], [310], [900], [2100]],
    baseline=60,
    on_rate=[0.02, 0.003, 0.003, 0.003],
    stay_rate=[0.97, 0.992, 0.98, 0.75],
    noise=12,
    random_state=0,
)
hours = np.arange(2880)[:, None] / 120
watts += 150 + 150 * np.sin(hours / 2.5) * np.cos(hours / 7)
watts[1500:1560] = np.nan
watts[[300, 1900]] += [[3500], [1500]]
meter = pd.DataFrame({"watts": watts[:, 0]}, pd.date_range("2024-01-15", periods=2880, freq="30s"))

# %%
# Power is never negative, so set ``positive=True``.
model = InfiniteFactorialHMM(positive=True, random_state=0).fit(meter)
ChainsDisplay.from_estimator(model, meter)
plt.show()

# %%
# Each chain's contribution to the signal gives its energy.
summary = {
    "watts": model.components_[:, 0],
    "minutes a run": 0.5 / (1 - model.stay_rate_),
    "kWh a day": 24 * model.contributions(meter).mean(axis=0)[:, 0] / 1000,
}
print(pd.DataFrame(summary).round(1))

# %%
# The exact sampler starts from these chains, and shows how well each power is known.
draws = model.sample_posterior(meter, n_draws=200)
power = draws["weights"][:, :, : model.n_chains_, 0]
print(np.quantile(power, [0.025, 0.975], axis=(0, 1)).T.round())
print("P(number of chains):", model.n_chains_proba_.round(2))
SamplerTraceDisplay(traces={"chains": draws["n_chains"], "kettle, W": power.max(axis=2)}).plot()
plt.show()

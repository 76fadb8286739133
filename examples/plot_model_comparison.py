"""
Which model made these choices?
===============================

Three simulated people learn two categories that each have an exception. One forms clusters, one
keeps every exemplar and one keeps a prototype. Fitting all three models to each tells them apart.
"""

# %%
# The trials are one long table, as an experiment's software would write it.
import matplotlib.pyplot as plt
import pandas as pd

from sklearn_rational.experiments import fit_participants, simulate, smith_minda
from sklearn_rational.plot import ModelComparisonDisplay

design = smith_minda("exceptions", n_segments=5)
people = {
    "clusters": {"model": "rational", "coupling": 0.45, "beta": 0.5, "exponent": 2},
    "exemplars": {"model": "exemplar", "sensitivity": 8, "background": 0.5, "exponent": 1.5},
    "prototypes": {"model": "prototype", "sensitivity": 5},
}
trials = pd.concat(
    pd.DataFrame(simulate(design, **parameters, n_learners=1, random_state=seed).trials()).assign(
        participant=name
    )
    for seed, (name, parameters) in enumerate(people.items())
)[["participant", "trial", "stimulus", "label", "response"]]
print(trials.head())

# %%
# A difference of 0 marks a participant's best model. All three attend equally to the features.
comparison = fit_participants(design, trials, attention=None)
table = pd.DataFrame(comparison.table)
print(table.pivot(index="participant", columns="model", values="delta_bic").round(1))
ModelComparisonDisplay.from_comparison(comparison)

# %%
# Each trial's probability shows where the models differ: a prototype never learns the exceptions.
fitted = pd.DataFrame(comparison.trials)
exceptions = fitted[trials["stimulus"].isin([6, 13]).to_numpy()[fitted["row"]]]
_, axes = plt.subplots(1, 3, figsize=(9, 3), sharey=True, layout="constrained")
for ax, (name, own) in zip(axes, exceptions.groupby("participant"), strict=True):
    means = own.assign(segment=(own["trial"] - 1) // 56 + 1).groupby(["model", "segment"])
    for model in table["model"].unique():
        ax.plot(means["error"].mean()[model], label=model)
    ax.plot(means["observed_error"].mean()[model], "ko", label="Choices", clip_on=False)
    ax.set(title=f"A learner of {name}", xlabel="Segment", xticks=range(1, 6), ylim=(0, 1))
axes[0].set_ylabel("P(error) on the exceptions")
axes[0].legend(frameon=False)
plt.show()

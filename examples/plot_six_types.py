"""
The six types and the order effect
==================================

Two classic results on human category learning, from simulated learners of the published model.
"""

# %%
# The six types
# -------------
# Shepard, Hovland and Jenkins (1961) sorted eight stimuli into two categories in six ways. These
# learners keep a single particle, with the parameters of Sanborn, Griffiths and Navarro (2010).
# The people are those of Nosofsky and others (1994).
import matplotlib.pyplot as plt

from sklearn_rational.experiments import (
    anderson_matessa,
    feature_splits,
    fit_curves,
    shepard_hovland_jenkins,
    simulate,
)
from sklearn_rational.plot import CategoryLearningDisplay

designs = [shepard_hovland_jenkins(kind) for kind in range(1, 7)]
published = {"coupling": 0.3, "beta": 0.1, "beta_label": 0.1, "exponent": 0.93}
simulations = [
    simulate(design, **published, inference="particle_filter", random_state=0) for design in designs
]
CategoryLearningDisplay.from_simulations(simulations)

# %%
# Their sum of squares is 0.24. Fitting all four parameters does better. Ten learners keep this
# example short; use the default of 200 for a paper.
fit = fit_curves(designs, inference="particle_filter", n_learners=10)
print(fit)
CategoryLearningDisplay.from_simulations(
    [simulate(design, **fit.parameters, random_state=0) for design in designs]
)

# %%
# The order effect
# ----------------
# Anderson and Matessa showed 16 stimuli without labels, in an order that stressed either the first
# two features or the last two. Local MAP always follows the order, 100 particles ignore it, and
# people lie between, close to a single particle.
learners = {
    "Local MAP": {"inference": "local_map"},
    "1 particle": {"inference": "particle_filter", "n_particles": 1},
    "100 particles": {"inference": "particle_filter", "n_particles": 100},
}
_, ax = plt.subplots(figsize=(6, 3.5), layout="constrained")
for offset, order in ((-0.2, "front"), (0.2, "end")):
    design = anderson_matessa(order)
    shares = [
        feature_splits(simulate(design, **learner, random_state=0))["share"][:2].sum()
        for learner in learners.values()
    ]
    people = design.human["n_participants"]
    bars = ax.bar([x + offset for x in range(4)], [*shares, people[0] / people.sum()], 0.4)
    bars.set_label(design.name)
    ax.bar_label(bars, fmt="%.2f")
ax.set_xticks(range(4), [*learners, "People"])
ax.set(ylabel="Share who sort by feature 1 or 2", ylim=(0, 1.1))
ax.legend(frameon=False)
plt.show()

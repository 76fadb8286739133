"""
Pooling a regression over imputations
=====================================

Best fills vary less than real values, so an analysis of them is too sure of itself. For an estimate
with an honest interval, analyse several drawn tables and pool them by Rubin's rules.
"""

# %%
# How does diabetes progress with body mass, given age and blood pressure? Here the body mass index
# is missing more often in the patients who did worse, so the complete rows are a biased sample.
import matplotlib.pyplot as plt
import numpy as np
from scipy import special, stats
from sklearn.datasets import load_diabetes

from sklearn_rational import RationalImputer

whole = load_diabetes(as_frame=True, scaled=False).frame[["target", "bmi", "age", "bp"]]
chance = special.expit(1.5 * stats.zscore(whole["target"].to_numpy()) - 0.5)
table = whole.assign(bmi=whole["bmi"].mask(np.random.default_rng(0).random(len(whole)) < chance))


def regress(table):
    """The least-squares slope on body mass, and its variance."""
    design = np.column_stack([table[["bmi", "age", "bp"]], np.ones(len(table))])
    slopes, (squares,), *_ = np.linalg.lstsq(design, table["target"], rcond=None)
    noise = squares / (len(design) - design.shape[1])
    return slopes[0], noise * np.linalg.inv(design.T @ design)[0, 0]


# %%
# Rubin's rules
# -------------
# The estimate is the mean of the slopes. Its variance adds the spread between the tables to the
# mean variance within one.
imputer, m = RationalImputer(random_state=0).fit(table), 20
slopes, variances = np.transpose([regress(drawn) for drawn in imputer.draw(table, n_draws=m)])
between = (1 + 1 / m) * slopes.var(ddof=1)
total = variances.mean() + between
dof = (m - 1) * (total / between) ** 2
pooled = slopes.mean(), stats.t.ppf(0.975, dof) * np.sqrt(total)
print(
    f"Slope {pooled[0]:.1f} ± {pooled[1]:.1f}; the gaps cause {between / total:.0%} of its variance"
)

# %%
# Beside the shortcuts
# --------------------
single = {
    "Nothing hidden": whole,
    "Complete rows only": table.dropna(),
    "Filled with the mean": table.fillna(table.mean()),
    "Filled with best values": imputer.transform(table),
}
results = {name: regress(one) for name, one in single.items()}
results = {name: (slope, 1.96 * np.sqrt(variance)) for name, (slope, variance) in results.items()}
results[f"{m} draws, pooled"] = pooled

_, ax = plt.subplots(figsize=(6.5, 2.8), layout="constrained")
ax.axvline(results["Nothing hidden"][0], color="0.8")
estimates, margins = np.transpose(list(results.values()))
ax.errorbar(estimates, list(results), xerr=margins, fmt="o")
ax.invert_yaxis()
ax.set(xlabel="Progression for one unit of body mass index, with its 95% interval")
plt.show()

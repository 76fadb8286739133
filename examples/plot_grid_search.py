"""
Coupling and beta on a grid
===========================

A higher coupling gives fewer clusters, and a higher beta lets each attend to fewer features. This
searches over both, in a pipeline behind ``OneHotEncoder``, whose blocks the model reads as single
features. The label follows five rules on pairs of columns, and ten more columns are noise. Too few
clusters cannot hold the rules, a low beta learns the noise, and a high one learns nothing.
"""

import matplotlib.pyplot as plt
import numpy as np
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import OneHotEncoder

from sklearn_rational import RationalCategorizer

rng = np.random.default_rng(0)
X = rng.choice(["a", "b", "c"], (1500, 20))
follows_a_rule = ((X[:, :5] == "a") & (X[:, 5:10] == "b")).any(axis=1)
y = rng.random(1500) < np.where(follows_a_rule, 0.95, 0.05)

couplings, betas = [0.03, 0.1, 0.5, 0.9], [0.01, 0.1, 1, 3, 10]
model = RationalCategorizer(random_state=0)
pipeline = Pipeline([("encode", OneHotEncoder(handle_unknown="ignore")), ("model", model)])
grid = {"model__beta": betas, "model__coupling": couplings}
search = GridSearchCV(pipeline, grid, scoring="neg_log_loss", cv=3).fit(X, y)

default = cross_val_score(pipeline, X, y, scoring="neg_log_loss", cv=3)
print(f"best on the grid: {search.best_params_}, log loss {-search.best_score_:.3f}")
print(f'with every prior on "auto": log loss {-default.mean():.3f}')

# %%
losses = -search.cv_results_["mean_test_score"].reshape(len(betas), len(couplings))
figure, ax = plt.subplots(layout="constrained")
image = ax.imshow(losses, cmap="viridis_r", origin="lower", aspect="auto")
figure.colorbar(image, label="log loss")
for (i, j), loss in np.ndenumerate(losses):
    ax.text(j, i, f"{loss:.2f}", ha="center", color="w" if image.norm(loss) > 0.5 else "k")
ax.set_xticks(range(len(couplings)), couplings)
ax.set_yticks(range(len(betas)), betas)
ax.set(xlabel="coupling", ylabel="beta")
plt.show()

"""
Coupling and beta on a grid
===========================

With numbers for its priors, the categorizer is Anderson's published model. A high coupling or a
high beta lumps rows into few clusters, and a low one splits them. This searches over both, in a
pipeline behind ``OneHotEncoder``, whose blocks the model reads as single features. These
rows are drawn from that very model, so the best point can beat ``"auto"``; on real tables it seldom
does.
"""

import matplotlib.pyplot as plt
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import OneHotEncoder

from sklearn_rational import RationalCategorizer
from sklearn_rational.datasets import make_categorical_mixture

X, y = make_categorical_mixture(600, 10, n_clusters=20, n_classes=4, random_state=0)
couplings, betas = [0.01, 0.1, 0.5, 0.9], [0.03, 0.1, 0.3, 1, 3]
model = RationalCategorizer(beta_label=0.01, random_state=0)
pipeline = Pipeline([("encode", OneHotEncoder(handle_unknown="ignore")), ("model", model)])
grid = {"model__beta": betas, "model__coupling": couplings}
search = GridSearchCV(pipeline, grid, scoring="neg_log_loss").fit(X, y)

default = cross_val_score(RationalCategorizer(random_state=0), X, y, scoring="neg_log_loss")
print(f"best on the grid: {search.best_params_}, log loss {-search.best_score_:.3f}")
print(f'with every prior on "auto": log loss {-default.mean():.3f}')

# %%
losses = -search.cv_results_["mean_test_score"].reshape(len(betas), len(couplings))
figure, ax = plt.subplots(layout="constrained")
figure.colorbar(
    ax.imshow(losses, cmap="viridis_r", origin="lower", aspect="auto"), label="log loss"
)
ax.set_xticks(range(len(couplings)), couplings)
ax.set_yticks(range(len(betas)), betas)
ax.set(xlabel="coupling", ylabel="beta")
plt.show()

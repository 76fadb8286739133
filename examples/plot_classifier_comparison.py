"""
Beside standard classifiers
===========================

Cross-validated log loss of ``RationalCategorizer()`` and three standard classifiers, all at their
defaults, on scikit-learn's bundled tables and a generated categorical one.
"""

import matplotlib.pyplot as plt
import pandas as pd
from sklearn import datasets
from sklearn.ensemble import HistGradientBoostingClassifier, RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import StratifiedKFold, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

from sklearn_rational import RationalCategorizer
from sklearn_rational.datasets import make_categorical_mixture

tables = {
    "iris": datasets.load_iris(return_X_y=True),
    "wine": datasets.load_wine(return_X_y=True),
    "breast cancer": datasets.load_breast_cancer(return_X_y=True),
    "categorical": make_categorical_mixture(800, 10, n_clusters=20, random_state=0),
}

# %%
# The standard classifiers need their input prepared. The categorizer does not.
folds, losses = StratifiedKFold(5, shuffle=True, random_state=0), {}
for name, (X, y) in tables.items():
    prepare = OneHotEncoder(sparse_output=False) if name == "categorical" else StandardScaler()
    models = {
        "RationalCategorizer": RationalCategorizer(random_state=0),
        "logistic regression": make_pipeline(prepare, LogisticRegression()),
        "random forest": make_pipeline(prepare, RandomForestClassifier(random_state=0)),
        "boosting": make_pipeline(prepare, HistGradientBoostingClassifier()),
    }
    losses[name] = {
        label: -cross_val_score(model, X, y, cv=folds, scoring="neg_log_loss").mean()
        for label, model in models.items()
    }
losses = pd.DataFrame(losses).T
print(losses.round(3).to_string())

# %%
losses.plot.bar(rot=0, ylabel="log loss (lower is better)")
plt.show()

"""Describe a model that ends a pipeline in terms of the columns that the pipeline takes."""

from typing import Any

from sklearn.pipeline import Pipeline

from sklearn_rational._report import Report
from sklearn_rational.categorization.base import RationalModel
from sklearn_rational.categorization.readout.origins import Origin, TracedEncoder, through


def _steps(estimator: Any) -> list[Any]:
    estimator = getattr(estimator, "best_estimator_", estimator)
    if not isinstance(estimator, Pipeline):
        return [estimator]
    *before, last = (step for _, step in estimator.steps)
    return [*(s for s in before if hasattr(s, "transform")), *_steps(last)]


def last_step(estimator: Any, X: Any = None) -> tuple[Any, Any]:
    """A copy of the rational model in ``estimator`` that speaks of its columns, and its input."""
    *steps, model = _steps(estimator)
    if not isinstance(model, RationalModel):
        raise ValueError(
            "estimator must be one of the rational models, or a pipeline or a search that ends in "
            f"one; got {estimator!r}."
        )
    encoder = model._fitted_encoder
    if not steps:
        return model, X
    numbered = (f"x{j}" for j in range(getattr(steps[0], "n_features_in_", 0)))
    origins = [Origin(name) for name in getattr(steps[0], "feature_names_in_", numbered)]
    for step in steps:
        origins, X = through(step, origins), None if X is None else step.transform(X)
    if len(origins) != len(encoder.names):
        return model, X
    traced = object.__new__(type(model))
    traced.__dict__ = {**vars(model), "_encoder": TracedEncoder.of(encoder, origins)}
    return traced, X


def describe_clusters(estimator: Any) -> Report:
    """Say what each cluster is like, in the columns, values and units that a pipeline takes.

    Parameters
    ----------
    estimator : estimator
        A fitted categorizer, mixture or imputer, or a pipeline or a search that ends in one.

    Returns
    -------
    report : Report
        As from the model's own ``describe_clusters``, with encoders and scalers undone.

    Examples
    --------
    >>> import pandas as pd
    >>> from sklearn.pipeline import make_pipeline
    >>> from sklearn.preprocessing import OneHotEncoder
    >>> from sklearn_rational import RationalCategorizer, describe_clusters
    >>> X, y = pd.DataFrame({"colour": ["red", "yellow"] * 20}), ["apple", "banana"] * 20
    >>> pipeline = make_pipeline(OneHotEncoder(), RationalCategorizer(random_state=0)).fit(X, y)
    >>> sorted(describe_clusters(pipeline)["summary"])
    ['colour = red (100%)', 'colour = yellow (100%)']
    """
    return last_step(estimator)[0].describe_clusters()


def explain(estimator: Any, X: Any, n_clusters: int = 3) -> Report:
    """Say which clusters drive the prediction for each row that a pipeline takes.

    Parameters
    ----------
    estimator : estimator
        A fitted categorizer, mixture or imputer, or a pipeline or a search that ends in one.
    X : array-like, sparse matrix or data frame of shape (n_samples, n_features)
        The rows, as ``estimator`` takes them.
    n_clusters : int, default=3
        The most clusters to list for one row, the heaviest first.

    Returns
    -------
    report : Report
        As from the model's own ``explain``, with encoders and scalers undone.

    Examples
    --------
    >>> import pandas as pd
    >>> from sklearn.pipeline import make_pipeline
    >>> from sklearn.preprocessing import OneHotEncoder
    >>> from sklearn_rational import RationalCategorizer, explain
    >>> X, y = pd.DataFrame({"colour": ["red", "yellow"] * 20}), ["apple", "banana"] * 20
    >>> pipeline = make_pipeline(OneHotEncoder(), RationalCategorizer(random_state=0)).fit(X, y)
    >>> explain(pipeline, X[:1], n_clusters=1)["summary"].tolist()
    ['colour = red (100%)']
    """
    model, rows = last_step(estimator, X)
    return model.explain(rows, n_clusters)

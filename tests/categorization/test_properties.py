"""Whatever the table and the order of calls, the result is finite or the error is clear."""

import pickle

import numpy as np
import pandas as pd
from hypothesis import given, settings
from hypothesis import strategies as st

from sklearn_rational import RationalCategorizer
from tests.categorization.oracle import Oracle, canonical
from tests.categorization.tables import METHODS, published

CELLS = [
    st.integers(0, 1),
    st.integers(-3, 70),
    st.booleans(),
    st.floats(width=32),
    st.floats(allow_infinity=False),
    st.sampled_from(["a", "b", "", "nan", 1, 2.5]),
    st.none(),
]
CONTAINERS = [list, pd.DataFrame, lambda rows: pd.DataFrame(rows).convert_dtypes()]
PRIORS = st.one_of(st.just("auto"), st.sampled_from([1e-100, 1e-6, 0.5, 1 - 1e-12]))


@settings(max_examples=150)
@given(st.data(), PRIORS, PRIORS, PRIORS, st.sampled_from(METHODS), st.sampled_from(CONTAINERS))
def test_any_calls_on_any_table(data, coupling, beta, beta_label, inference, container):
    columns = data.draw(st.lists(st.sampled_from(CELLS), min_size=1, max_size=4))
    row = st.tuples(*(cell | st.none() for cell in columns), st.sampled_from([0, 1, 2, None]))
    model = RationalCategorizer(
        coupling, beta, beta_label, inference=inference, n_particles=3, random_state=0
    )
    for call in data.draw(
        st.lists(st.sampled_from(["fit", "partial_fit"]), min_size=1, max_size=3)
    ):
        rows = data.draw(st.lists(row, min_size=1, max_size=8)) * data.draw(st.sampled_from([1, 6]))
        with np.errstate(invalid="ignore"):  # pandas tries to cast huge floats to integers
            X, y = container([row[:-1] for row in rows]), [row[-1] for row in rows]
        try:
            with np.errstate(divide="raise", invalid="raise", over="raise"):
                probabilities = getattr(model, call)(X, y).predict_proba(X)
        except ValueError as error:
            causes = ("contains infinity", "is numeric, but", "no label yet", "at least one label")
            assert any(cause in str(error) for cause in causes)  # noqa: PT017
            continue
        np.testing.assert_allclose(probabilities.sum(axis=1), 1)
        assert np.isfinite(model.predict_log_proba(X)).all()
        assert np.isfinite(model.log_marginal_likelihood_)
        model = pickle.loads(pickle.dumps(model))


@settings(max_examples=60)
@given(
    st.lists(st.tuples(*[st.sampled_from([0, 1, 2, None])] * 3), min_size=1, max_size=12),
    st.floats(0.01, 0.99),
    st.floats(0.01, 5),
    st.sampled_from(METHODS),
)
def test_predictions_follow_the_equations(rows, coupling, beta, inference):
    parameters = {"coupling": coupling, "beta": beta, "categories": [range(3)] * 2}
    model = published(inference, n_particles=4, **parameters)
    model.partial_fit([row[:2] for row in rows], [row[2] for row in rows], classes=range(3))
    weighted = list(zip(map(canonical, model.partitions_), model.partition_weights_, strict=True))
    expected = Oracle(coupling, [(3, beta), (3, beta), (3, 0.1)]).predict(
        rows, weighted, rows[0][:2]
    )
    np.testing.assert_allclose(model.predict_proba([rows[0][:2]])[0], expected, rtol=1e-10)

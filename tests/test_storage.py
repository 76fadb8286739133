"""Models stored by released versions load and go on learning."""

import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import log_loss

from sklearn_rational import RationalCategorizer, _storage

FOLDER = Path(__file__).with_name("stored")
MIGRATED = ["committee_v1", "mixture_v1", "imputer_v1"]  # "auto" was another model then
UNCHANGED = sorted({path.stem for path in FOLDER.glob("*.pickle")} - set(MIGRATED))


def outputs(name):
    """The labels, then what the model gives and what it gave: as loaded, and after more rows."""
    stored = pickle.loads((FOLDER / f"{name}.pickle").read_bytes())
    model, X, y = pickle.loads(stored["model"]), stored["X"], stored["y"]
    yield y, getattr(model, stored["method"])(X), stored["before"]
    if "after" in stored:
        yield y, getattr(model.partial_fit(X, y), stored["method"])(X), stored["after"]


@pytest.mark.parametrize("name", UNCHANGED)
def test_a_stored_model_predicts_and_continues(name):
    for _, found, stored in outputs(name):
        pd.testing.assert_frame_equal(pd.DataFrame(found.tolist()), pd.DataFrame(stored), atol=1e-4)


def test_a_migrated_categorizer_keeps_its_log_loss():
    for y, found, stored in outputs("committee_v1"):
        assert log_loss(y, found) < 1.05 * log_loss(y, stored)


def test_a_migrated_mixture_keeps_its_log_loss():
    for _, found, stored in outputs("mixture_v1"):
        assert -found.mean() < 1.05 * -np.mean(stored)


def test_a_migrated_imputer_keeps_its_fills():
    for _, found, stored in outputs("imputer_v1"):
        stored = np.array(stored, object)
        assert found[:, 0].tolist() == stored[:, 0].tolist()
        numbers = stored[:, 1:].astype(float)
        assert (abs(found[:, 1:] - numbers) < 0.1 * numbers.std(axis=0)).all()


def test_a_newer_format_is_refused(monkeypatch):
    with monkeypatch.context() as later:
        later.setattr(_storage, "FORMAT_VERSION", _storage.FORMAT_VERSION + 1)
        stored = pickle.dumps(RationalCategorizer())
    with pytest.raises(ValueError, match="Upgrade sklearn-rational"):
        pickle.loads(stored)


def test_two_classes_cannot_be_stored_under_one_name():
    with pytest.raises(ValueError, match="'posterior' is taken"):
        _storage.record("posterior")(type("Other", (), {}))

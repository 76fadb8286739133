"""Models stored by released versions load and go on learning."""

import pickle
from pathlib import Path

import pandas as pd
import pytest

from sklearn_rational import RationalCategorizer, _storage

FILES = sorted(Path(__file__).parent.glob("stored/*.pickle"))


@pytest.mark.parametrize("path", FILES, ids=lambda path: path.stem)
def test_a_stored_model_predicts_and_continues(path):
    stored = pickle.loads(path.read_bytes())
    model = pickle.loads(stored["model"])
    for moment in ("before", "after"):
        found = getattr(model, stored["method"])(stored["X"]).tolist()
        pd.testing.assert_frame_equal(pd.DataFrame(found), pd.DataFrame(stored[moment]), atol=1e-4)
        model.partial_fit(stored["X"], stored["y"])


def test_a_newer_format_is_refused(monkeypatch):
    with monkeypatch.context() as later:
        later.setattr(_storage, "FORMAT_VERSION", _storage.FORMAT_VERSION + 1)
        stored = pickle.dumps(RationalCategorizer())
    with pytest.raises(ValueError, match="Upgrade sklearn-rational"):
        pickle.loads(stored)

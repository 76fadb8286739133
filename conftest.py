"""Settings that all tests and docstring examples share."""

import os
import tempfile
from pathlib import Path

import pytest
from hypothesis import settings

# Numba's cache misses edits to a callee in another file, so every run starts with an empty one.
_CACHE = tempfile.TemporaryDirectory(prefix="numba-")
os.environ.setdefault("NUMBA_CACHE_DIR", _CACHE.name)
os.environ.setdefault("NUMBA_BOUNDSCHECK", "1")
os.environ.setdefault("MPLBACKEND", "agg")

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def data_folder():
    """The folder of real data and outside results, which is not part of the repository."""
    default = Path(__file__).parent.parent / "shared" / "data"
    folder = Path(os.environ.get("SKLEARN_RATIONAL_DATA", default))
    if not folder.is_dir():
        pytest.skip("no data folder: set SKLEARN_RATIONAL_DATA")
    return folder

"""Settings that all tests and docstring examples share."""

import os
import tempfile
from pathlib import Path

import joblib
import pytest
from distributed import Client, LocalCluster
from hypothesis import settings

# Numba's cache ignores the bounds checks, so tests keep their kernels apart from a user's.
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


@pytest.fixture(scope="session")
def _dask_client():
    options = {"host": "127.0.0.1", "dashboard_address": None}
    with (
        LocalCluster(n_workers=1, threads_per_worker=2, **options) as cluster,
        Client(cluster, set_as_default=False) as client,
    ):
        yield client


@pytest.fixture
def on_dask(_dask_client):
    """Call a function with joblib's tasks sent to a cluster on loopback, and see that some were."""

    def count_tasks():
        return _dask_client.run_on_scheduler(lambda dask_scheduler: dask_scheduler.n_tasks)

    def call(function):
        before = count_tasks()
        with joblib.parallel_config(backend="dask", client=_dask_client):
            result = function()
        assert count_tasks() > before
        return result

    return call

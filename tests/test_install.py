"""The package in a fresh process."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import sklearn_rational


def run(program, folder=None, **environment):
    environment = {k: v for k, v in (os.environ | environment).items() if v is not None}
    command = [sys.executable, "-c", program]
    done = subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout.strip()


def test_importing_compiles_nothing():
    program = """
from numba.core import event
with event.install_recorder("numba:compile") as recorder:
    import sklearn_rational.datasets, sklearn_rational.experiments, sklearn_rational.mibp
print(len(recorder.buffer))
"""
    assert run(program) == "0"


@pytest.fixture
def package(tmp_path):
    """A copy of the package with no cache."""
    source, ignore = Path(sklearn_rational.__file__).parent, shutil.ignore_patterns("__pycache__")
    return shutil.copytree(source, tmp_path / "sklearn_rational", ignore=ignore)


def test_a_cached_kernel_is_reused_until_its_callee_changes(package, tmp_path):
    header = "from sklearn_rational._compile import inlined, kernel\n"
    (package / "caller.py").write_text(
        f"{header}from .callee import inner\n@kernel\ndef outer(): return inner()"
    )
    program = """
from sklearn_rational.caller import outer
print(outer(), outer.stats.cache_hits.total())
"""
    printed = []
    for value in (1, 1, 20):
        (package / "callee.py").write_text(f"{header}@inlined\ndef inner(): return {value}")
        printed.append(run(program, tmp_path, NUMBA_CACHE_DIR=None))
    assert printed == ["1 0", "1 1", "20 0"]


def test_a_read_only_install_runs(package, tmp_path):
    # A file in each cache folder's place stops even root from writing there.
    for init in package.rglob("__init__.py"):
        (init.parent / "__pycache__").touch()
    program = """
import sklearn_rational
model = sklearn_rational.RationalCategorizer(0.5, 0.1, 0.1, inference="local_map")
print(sklearn_rational.__file__, *model.fit([["a"], ["b"]], [3, 4]).predict([["b"]]))
"""
    home = str(package / "__pycache__")
    printed = run(program, tmp_path, NUMBA_CACHE_DIR=None, HOME=home, XDG_CACHE_HOME=home)
    assert printed == f"{package / '__init__.py'} 4"


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces RLIMIT_AS")
def test_work_beyond_a_memory_cap_is_refused():
    program = """
import resource, psutil
from sklearn_rational import RationalCategorizer, datasets
X, y = datasets.make_categorical_mixture(100, random_state=0)
cap = psutil.Process().memory_info().vms + 2**30
resource.setrlimit(resource.RLIMIT_AS, (cap, cap))
try:
    RationalCategorizer(0.5, 1, 1, inference="particle_filter", n_particles=150_000).fit(X, y)
except ValueError as error:
    print(error)
"""
    assert run(program).startswith("n_particles=150,000 needs about 1.9 GiB")


def test_running_without_the_compiler_says_what_is_needed():
    program = """
from sklearn_rational import RationalCategorizer
for priors in [(), (0.5, 1, 1)]:
    try:
        RationalCategorizer(*priors).fit([["a"], ["b"]], [3, 4])
    except RuntimeError as error:
        print(error)
"""
    assert run(program, NUMBA_DISABLE_JIT="1").count("Unset the environment variable") == 2

"""Time a fresh process that imports, fits and predicts, over one that imports sklearn.ensemble.

python benchmarks/first_use.py
"""

import os
import subprocess
import sys
import tempfile
import time

PROGRAMS = {
    "RationalCategorizer": """
from sklearn_rational import RationalCategorizer, datasets
X, y = datasets.make_categorical_mixture(500, random_state=0)
RationalCategorizer().fit(X, y).predict_proba(X)
""",
    "InfiniteFactorialHMM": """
from sklearn_rational import InfiniteFactorialHMM, datasets
X = datasets.make_on_off_sources(500, random_state=0)[0]
InfiniteFactorialHMM().fit(X).transform(X)
""",
}


def run(program, cache):
    start = time.perf_counter()
    subprocess.run(
        [sys.executable, "-c", program], env=os.environ | {"NUMBA_CACHE_DIR": cache}, check=True
    )
    return time.perf_counter() - start


if __name__ == "__main__":
    for name, program in PROGRAMS.items():
        with tempfile.TemporaryDirectory() as cache:
            cold = run(program, cache)
            unit, warm = (
                min(run(p, cache) for _ in range(5)) for p in ("import sklearn.ensemble", program)
            )
        print(f"{name}: {cold / unit:.1f} with an empty cache, {warm / unit:.2f} with a warm one")

"""What InfiniteFactorialHMM costs, as ratios within one run.

    OMP_NUM_THREADS=1 OPENBLAS_NUM_THREADS=1 python benchmarks/series_speed.py \
        [first_use] [steps] [channels] [jobs]
"""

import os
import subprocess
import sys
import tempfile
import time
import tracemalloc

import numpy as np

from sklearn_rational import InfiniteFactorialHMM
from sklearn_rational.datasets import make_on_off_sources

FIRST_USE = """
from sklearn_rational import InfiniteFactorialHMM
from sklearn_rational.datasets import make_on_off_sources
InfiniteFactorialHMM(random_state=0).fit_transform(make_on_off_sources(random_state=0)[0])
"""


def first_use():
    """A whole process that imports, fits and transforms, against one that only imports."""
    with tempfile.TemporaryDirectory() as cache:

        def cpu_seconds(code):
            before = sum(os.times()[2:4])
            environment = os.environ | {"NUMBA_CACHE_DIR": cache}
            subprocess.run([sys.executable, "-c", code], env=environment, check=True)
            return sum(os.times()[2:4]) - before

        unit = min(cpu_seconds("import sklearn.ensemble") for _ in range(3))
        cold, warm = cpu_seconds(FIRST_USE), min(cpu_seconds(FIRST_USE) for _ in range(3))
    print(f"First use / import sklearn.ensemble: cold {cold / unit:.1f}, warm {warm / unit:.2f}")


def growth(name, sizes):
    InfiniteFactorialHMM().fit_transform(make_on_off_sources()[0])  # compiles
    costs = []
    for size in sizes:
        X, _ = make_on_off_sources(**{name: size}, random_state=0)
        tracemalloc.start()
        start = time.process_time()
        model = InfiniteFactorialHMM(random_state=0).fit(X)
        middle = time.process_time()
        model.transform(X)
        end = time.process_time()
        costs.append(np.array([middle - start, end - middle, tracemalloc.get_traced_memory()[1]]))
        tracemalloc.stop()
        line = f"{name}={size:,}: {model.n_chains_} chains in {middle - start:.1f} s"
        if len(costs) > 1:
            line += "; growth of fit {:.1f}, transform {:.1f}, memory {:.1f}".format(
                *costs[-1] / costs[-2]
            )
        print(line, flush=True)


def steps():
    growth("n_steps", [10_000, 100_000, 1_000_000])


def channels():
    growth("n_channels", [10, 100, 1000])


def jobs():
    X, _ = make_on_off_sources(300_000, random_state=0)
    InfiniteFactorialHMM().fit(X[:20_000])
    seconds, results = [], []
    for n_jobs in (1, 2):
        start = time.perf_counter()
        results.append(InfiniteFactorialHMM(n_jobs=n_jobs, random_state=0).fit(X).components_)
        seconds.append(time.perf_counter() - start)
    print(
        f"n_jobs=2 is {seconds[0] / seconds[1]:.2f} times as fast; same: {np.array_equal(*results)}"
    )


if __name__ == "__main__":
    parts = {part.__name__: part for part in (first_use, steps, channels, jobs)}
    for name in sys.argv[1:] or parts:
        parts[name]()

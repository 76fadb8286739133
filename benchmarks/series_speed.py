"""What InfiniteFactorialHMM costs, as ratios within one run.

    OMP_NUM_THREADS=1 OPENBLAS_NUM_THREADS=1 python benchmarks/series_speed.py \
        [steps] [channels] [jobs]
"""

import sys
import time
import tracemalloc

import numpy as np

from sklearn_rational import InfiniteFactorialHMM
from sklearn_rational.datasets import make_on_off_sources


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
    X, _ = make_on_off_sources(1_000_000, random_state=0)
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
    parts = {part.__name__: part for part in (steps, channels, jobs)}
    for name in sys.argv[1:] or parts:
        parts[name]()

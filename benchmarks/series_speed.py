"""What InfiniteFactorialHMM costs, as ratios within one run.

    OMP_NUM_THREADS=1 OPENBLAS_NUM_THREADS=1 python benchmarks/series_speed.py \
        [steps] [channels] [shared] [causal] [jobs]
"""

import sys
import time
import tracemalloc

import numpy as np
from measuring import seconds

from sklearn_rational import InfiniteFactorialHMM
from sklearn_rational.datasets import make_on_off_sources


def growth(name, sizes, shared_noise=0):
    InfiniteFactorialHMM().fit_transform(make_on_off_sources()[0])  # compiles
    costs = []
    for size in sizes:
        X, _ = make_on_off_sources(**{name: size}, random_state=0)
        X += shared_noise * np.random.default_rng(0).normal(size=(len(X), 1))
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


def shared():
    growth("n_channels", [10, 100], shared_noise=1)


def causal():
    X, _ = make_on_off_sources(4000, 20, 16, noise=1.0, random_state=0)
    model = InfiniteFactorialHMM(random_state=0).fit(X)
    filtered = seconds(lambda: model.transform(X))
    smoothed = seconds(lambda: model.set_params(causal=False).transform(X))
    print(f"{model.n_chains_} chains: causal takes {filtered / smoothed:.2f} of {smoothed:.3f} s")


def jobs():
    X, _ = make_on_off_sources(300_000, random_state=0)
    InfiniteFactorialHMM().fit(X[:20_000])
    times, results = [], []
    for n_jobs in (1, 2):
        start = time.perf_counter()
        model = InfiniteFactorialHMM(n_init=2, n_jobs=n_jobs, random_state=0)
        results.append(model.fit(X).components_)
        times.append(time.perf_counter() - start)
    print(f"n_jobs=2 is {times[0] / times[1]:.2f} times as fast; same: {np.array_equal(*results)}")


if __name__ == "__main__":
    parts = {part.__name__: part for part in (steps, channels, shared, causal, jobs)}
    for name in sys.argv[1:] or parts:
        parts[name]()

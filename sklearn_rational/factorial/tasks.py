"""Independent runs through joblib, with seeds, progress and interruption."""

from collections.abc import Callable
from concurrent.futures import CancelledError
from typing import Any

import numpy as np
from joblib import Parallel, delayed
from tqdm import tqdm

from sklearn_rational._running import progress_bar
from sklearn_rational.factorial.series import Tick


class Monitor:
    """Counts a task's steps, and ends the task once the caller has given up on it."""

    def __init__(self, bar: tqdm | None = None) -> None:
        self.bar, self.abandoned = bar, False

    def __call__(self) -> None:
        if self.abandoned:
            raise CancelledError
        if self.bar is not None:
            self.bar.update()

    def __reduce__(self) -> tuple[type, tuple]:
        return Monitor, ()  # in another process there is no bar to move


class Tasks:
    """Runs each stage of a fit ``n_runs`` times. The results do not depend on ``n_jobs``."""

    def __init__(self, seed: int, n_runs: int, n_jobs: int | None, verbose: int) -> None:
        self.seeds, self.n_runs = np.random.SeedSequence(seed), n_runs
        self.n_jobs, self.verbose = n_jobs, verbose

    def run(self, name: str, task: Callable[[np.random.Generator, Tick], Any]) -> list[Any]:
        generators = map(np.random.default_rng, self.seeds.spawn(self.n_runs))
        with progress_bar(self.verbose, name, total=None, unit=" updates") as bar:
            monitor = Monitor(bar)
            try:
                calls = (delayed(task)(rng, monitor) for rng in generators)
                return Parallel(self.n_jobs, prefer="threads")(calls)
            finally:
                monitor.abandoned = True  # Ctrl-C reaches only the main thread

"""Independent, seeded runs of each stage of a fit."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from sklearn_rational._progress import Progress, run_tasks
from sklearn_rational.factorial.series import Tick


class Tasks:
    """Runs a stage ``n_runs`` times. The results do not depend on ``n_jobs``."""

    def __init__(self, seed: int, n_runs: int, n_jobs: int | None, verbose: int) -> None:
        self.seeds, self.n_runs = np.random.SeedSequence(seed), n_runs
        self.n_jobs, self.verbose = n_jobs, verbose

    def run(self, name: str, task: Callable[[np.random.Generator, Tick], Any]) -> list[Any]:
        with Progress(self.verbose, name) as progress:
            tick, seeds = partial(progress.advance, 1), self.seeds.spawn(self.n_runs)
            return run_tasks(task, [(np.random.default_rng(s), tick) for s in seeds], self.n_jobs)

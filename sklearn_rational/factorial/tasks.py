"""Independent, seeded runs of each stage of a fit."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from sklearn_rational._progress import Progress, run_tasks
from sklearn_rational.factorial.series import Tick

AUTO_RUNS = 2


class Tasks:
    """Runs a stage ``n_runs`` times. The results do not depend on ``n_jobs``."""

    def __init__(self, seed: int, n_runs: int | None, n_jobs: int | None, verbose: int) -> None:
        self.seeds, self.n_runs = np.random.SeedSequence(seed), n_runs or AUTO_RUNS
        self.is_auto, self.n_jobs, self.verbose = n_runs is None, n_jobs, verbose

    def run(
        self, name: str, task: Callable[[np.random.Generator, Tick], Any], once: bool = False
    ) -> list[Any]:
        """The result of each run. A stage may need just one run, unless their number was given."""
        with Progress(self.verbose, name) as progress:
            tick, seeds = partial(progress.advance, 1), self.seeds.spawn(self.n_runs)
            runs = [(np.random.default_rng(seed), tick) for seed in seeds]
            return run_tasks(task, runs[:1] if once and self.is_auto else runs, self.n_jobs)

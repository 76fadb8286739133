"""Independent, seeded runs of each stage of a fit."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from joblib import effective_n_jobs

from sklearn_rational._progress import Progress, run_tasks
from sklearn_rational.factorial.series import Tick

AUTO_RUNS = 2


class Tasks:
    """Runs a stage ``n_runs`` times. The results do not depend on ``n_jobs``."""

    def __init__(self, seed: int, n_runs: int | None, n_jobs: int | None, verbose: int) -> None:
        self.seeds, self.n_runs = np.random.SeedSequence(seed), n_runs or AUTO_RUNS
        self.may_stop, self.n_jobs, self.verbose = n_runs is None, n_jobs, verbose

    def run(
        self,
        name: str,
        task: Callable[[np.random.Generator, Tick], Any],
        suffices: Callable[[Any], bool] | None = None,
    ) -> list[Any]:
        """Unless the number of runs was given, a first result that ``suffices`` is the only one."""
        with Progress(self.verbose, name) as progress:
            tick, seeds = partial(progress.advance, 1), self.seeds.spawn(self.n_runs)
            runs = [(np.random.default_rng(seed), tick) for seed in seeds]
            if not (suffices and self.may_stop):
                return run_tasks(task, runs, self.n_jobs)
            at_once = effective_n_jobs(self.n_jobs)
            results = run_tasks(task, runs[:at_once], self.n_jobs)
            if suffices(results[0]):
                return results[:1]
            return results + [task(*run) for run in runs[at_once:]]

"""Progress and interruption for work that joblib hands to threads."""

from collections.abc import Callable, Iterable
from concurrent.futures import CancelledError
from typing import Any

from joblib import Parallel, delayed
from tqdm import tqdm

from sklearn_rational._running import progress_bar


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


def run_tasks(
    task: Callable[..., Any],
    seeds: Iterable[list[int]],
    n_jobs: int | None,
    verbose: int,
    name: str,
) -> list[Any]:
    """Return ``task(seed, tick)`` for each seed."""
    with progress_bar(verbose, name, total=None, unit=" updates") as bar:
        monitor = Monitor(bar)
        try:
            return Parallel(n_jobs, prefer="threads")(
                delayed(task)(seed, monitor) for seed in seeds
            )
        finally:
            monitor.abandoned = True  # Ctrl-C reaches only the main thread

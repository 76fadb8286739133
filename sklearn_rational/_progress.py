"""Following and stopping work that is spread over joblib's workers."""

from collections.abc import Callable, Sequence
from concurrent.futures import CancelledError
from typing import Any, Self, TypeVar

from joblib import Parallel, delayed
from tqdm import tqdm

Result = TypeVar("Result")


class Progress:
    """A count of finished work, shown as a bar if ``verbose``.

    Tasks call ``advance`` between their chunks. Once the ``with`` block is left, as by Ctrl-C, that
    call raises, so that worker threads do not run on. A copy in another process shows nothing.
    """

    def __init__(self, verbose: int = 0, description: str = "", total: int | None = None) -> None:
        self._bar = tqdm(desc=description, total=total, unit_scale=True) if verbose else None
        self._closed = False

    def advance(self, amount: int) -> None:
        if self._closed:
            raise CancelledError
        if self._bar is not None:
            self._bar.update(amount)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, error: type | None, *_: object) -> None:
        self._closed = True
        if self._bar is not None:
            if error is None and self._bar.total:  # work in other processes was not counted
                self._bar.update(self._bar.total - self._bar.n)
            self._bar.close()

    def __reduce__(self) -> tuple[type, tuple[()]]:
        return Progress, ()


def run_tasks(
    function: Callable[..., Result],
    tasks: Sequence[tuple[Any, ...]],
    n_jobs: int | None,
    *,
    in_place: bool = False,
) -> list[Result]:
    """Call ``function(*task)`` for each task, on threads or on joblib's active backend.

    Tasks that write to their arguments ``in_place`` stay in this process.
    """
    if len(tasks) == 1:
        return [function(*tasks[0])]
    parallel = Parallel(n_jobs, prefer="threads", require="sharedmem" if in_place else None)
    return parallel(delayed(function)(*task) for task in tasks)

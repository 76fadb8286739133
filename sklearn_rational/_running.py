"""What every long computation needs: a seed and enough memory."""

import mmap

import numpy as np
import psutil
from sklearn.utils import check_random_state

from sklearn_rational._typing import Seed


def draw_seed(random_state: Seed) -> int:
    """Return the integer from which all the generators of one fit are derived."""
    if isinstance(random_state, int | np.integer) and 0 <= random_state < 2**32:
        return int(random_state)  # building a RandomState costs 0.1 ms
    if random_state is not None and not isinstance(random_state, np.random.RandomState):
        raise ValueError(
            "random_state must be None, a RandomState or an integer from 0 to 2**32 - 1; "
            f"got {random_state!r}."
        )
    return int(check_random_state(random_state).randint(np.iinfo(np.int32).max))


def require_memory(n_bytes: float, cause: str) -> None:
    """Refuse work that cannot fit in memory; ``cause`` names the parameter or input at fault."""
    if n_bytes < 2**26:
        return
    try:
        if n_bytes > psutil.virtual_memory().available:
            raise MemoryError
        mmap.mmap(-1, int(n_bytes)).close()  # touches no page, but meets the process's own cap
    except (MemoryError, OSError):
        raise ValueError(
            f"{cause} needs about {n_bytes / 2**30:,.1f} GiB of memory, more than is available."
        ) from None

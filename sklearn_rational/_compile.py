"""The one way in which this package compiles a hot loop."""

import hashlib
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar, cast

from numba import njit

Function = TypeVar("Function", bound=Callable[..., Any])

# Enough to vectorise sums. The flags that would make ``isnan`` and ``isinf`` false stay off.
_OPTIONS: dict[str, Any] = {
    "nogil": True,
    "error_model": "numpy",
    "fastmath": {"reassoc", "contract", "nsz", "arcp"},
    "no_cfunc_wrapper": True,
}

_SOURCES = sorted(Path(__file__).parent.rglob("*.py"))
_SOURCE_DIGEST = hashlib.sha256(b"".join(map(Path.read_bytes, _SOURCES))).hexdigest()[:12]


def kernel(function: Function) -> Function:
    """Compile ``function`` on its first call, as serial code that releases the GIL."""
    # Numba checks a cached kernel against its own file only, and pip leaves the cache in place.
    # Cache files take the function's name, so with this suffix no other version's are opened.
    function.__qualname__ += f"_{_SOURCE_DIGEST}"
    try:
        return cast(Function, njit(cache=True, **_OPTIONS)(function))
    except RuntimeError:  # a read-only install with no writable cache folder
        return cast(Function, njit(**_OPTIONS)(function))


def inlined(function: Function) -> Function:
    """Compile a step of a hot loop: no call, no reference counts, no allocation, exact rounding."""
    options: dict[str, Any] = {**_OPTIONS, "no_cpython_wrapper": True, "fastmath": False}
    options.update(forceinline=True, _nrt=False)
    return cast(Function, njit(**options)(function))

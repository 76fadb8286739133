"""Names for the array types that the kernels work on."""

from collections.abc import Callable
from typing import Any, TypeAlias, cast

import numpy as np
from numpy.typing import NDArray

FloatArray: TypeAlias = NDArray[np.floating]
IntArray: TypeAlias = NDArray[np.integer]
BoolArray: TypeAlias = NDArray[np.bool_]
Seed: TypeAlias = int | np.random.RandomState | None

# Numba compiles a callee anew for each literal or narrower integer, so kernels cast with this.
int64 = cast(Callable[[Any], int], np.int64)

"""A table of results that needs no data frame library."""

from typing import Any

import numpy as np

MOST_ROWS, END_ROWS = 60, 5


class Report(dict[str, np.ndarray]):
    """A dict of equally long columns, which prints as a table.

    Pass it to ``pandas.DataFrame`` or ``polars.DataFrame`` as it is.

    Examples
    --------
    >>> import numpy as np
    >>> from sklearn_rational.experiments import Report
    >>> Report(block=np.array([1, 2]), error=np.array([0.41234, 0.2]))
    block  error
    1      0.412
    2      0.2
    """

    def __repr__(self) -> str:
        n_rows = len(next(iter(self.values()), ()))
        columns = []
        for name, cells in self.items():
            if n_rows > MOST_ROWS:
                cells = np.array([*cells[:END_ROWS], "...", *cells[-END_ROWS:]], object)
            texts = [name, *map(shown, cells)]
            width = max(map(len, texts))
            columns.append([text.ljust(width) for text in texts])
        lines = ["  ".join(line).rstrip() for line in zip(*columns, strict=True)]
        return "\n".join(lines + [f"[{n_rows:,} rows]"] * (n_rows > MOST_ROWS))


def shown(cell: Any) -> str:
    """A cell as short text: three digits of a number, and all of its whole part."""
    if not isinstance(cell, float | np.floating):
        return str(cell)
    return f"{cell:.0f}" if 100 <= abs(float(cell)) < 1e12 else f"{cell:.3g}"

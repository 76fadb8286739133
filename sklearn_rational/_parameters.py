"""What the parameters of every estimator and fit have in common."""

from typing import Any


def is_auto(parameter: Any) -> bool:
    """Whether a parameter is "auto". It may be an array, which ``==`` would compare by cell."""
    return isinstance(parameter, str) and parameter == "auto"

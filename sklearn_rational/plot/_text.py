"""Users' text in a figure."""

from typing import Any


def as_label(text: Any, width: int = 30) -> str:
    """Text as it is, never as mathtext, with its middle cut out if it is too long."""
    text = " ".join(str(text).split())
    if len(text) > width:
        tail = (width - 1) // 3
        text = f"{text[: width - 1 - tail]}…{text[len(text) - tail :]}"
    return text.replace("$", r"\$")

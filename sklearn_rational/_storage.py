"""Pickling of fitted estimators as plain, versioned data.

A pickle names the estimator's class and otherwise holds only arrays, numbers, strings, lists and
dicts. Private classes are written as dicts under a stable name, so they are free to move.
"""

import dataclasses
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, TypeVar

import numpy as np
from sklearn.base import BaseEstimator

FORMAT_VERSION = 3

Record = TypeVar("Record", bound=type)
_CLASSES: dict[str, type] = {}
_NAMES: dict[type, str] = {}


def record(name: str) -> Callable[[Record], Record]:
    """Let a dataclass or named tuple be stored, as a dict of its fields, under ``name``."""

    def register(cls: Record) -> Record:
        taken = _CLASSES.get(name, cls)
        if (taken.__module__, taken.__name__) != (cls.__module__, cls.__name__):  # not a reload
            raise ValueError(f"The stored name {name!r} is taken by {taken}.")
        _CLASSES[name], _NAMES[cls] = cls, name
        return cls

    return register


def _to_plain(value: Any) -> Any:
    if type(value) in _NAMES:
        fields = getattr(value, "_fields", None) or [f.name for f in dataclasses.fields(value)]
        plain = {field: _to_plain(getattr(value, field)) for field in fields}
        return {"__record__": _NAMES[type(value)], **plain}
    if type(value) is list:
        return [_to_plain(item) for item in value]
    return value


def _from_plain(value: Any) -> Any:
    if type(value) is dict and "__record__" in value:
        fields = {key: _from_plain(item) for key, item in value.items() if key != "__record__"}
        return _CLASSES[value["__record__"]](**fields)
    if type(value) is list:
        return [_from_plain(item) for item in value]
    if isinstance(value, np.ndarray) and not value.flags.writeable:
        return np.array(value)  # memory maps and Dask hand back read-only arrays
    return value


class StorableEstimator(BaseEstimator):
    """An estimator whose state changes all at once, and is pickled as plain, versioned data."""

    @contextmanager
    def _all_or_nothing(self) -> Iterator[None]:
        """Leave the model as it was if the block is refused or interrupted."""
        before = dict(vars(self))
        try:
            yield
        except BaseException:
            self.__dict__ = before
            raise

    def __getstate__(self) -> dict[str, Any]:
        state = {key: _to_plain(value) for key, value in super().__getstate__().items()}
        return {**state, "_format_version": FORMAT_VERSION}

    def __setstate__(self, state: dict[str, Any]) -> None:
        state = dict(state)
        version = state.pop("_format_version")
        if version > FORMAT_VERSION:
            raise ValueError(
                f"This {type(self).__name__} was stored in format version {version}, but this "
                f"release reads versions up to {FORMAT_VERSION}. Upgrade sklearn-rational."
            )
        if version == 1:
            state = self._from_format_1(state)
        elif version == 2:
            state = self._from_format_2(state)
        super().__setstate__({key: _from_plain(value) for key, value in state.items()})

    def _from_format_1(self, state: dict[str, Any]) -> dict[str, Any]:
        """Turn a state of format 1, whose records are still dicts, into today's."""
        return state

    def _from_format_2(self, state: dict[str, Any]) -> dict[str, Any]:
        """The same for format 2."""
        return state

"""Tells apart a user's functions of one name: two judges, or two kinds."""

import inspect
from collections.abc import Mapping
from contextlib import suppress
from functools import partial
from numbers import Number
from types import CodeType
from typing import Any

from cotlab.seeding import digest

DEPTH = 6
"""How far references are followed. It also ends a cycle."""


def version_of(function: Any) -> str:
    """A short hash of its source, and of the values and the user's other functions that it refers to."""
    home = getattr(getattr(function, "func", function), "__module__", None)
    return f"#{digest(_described(function, home, DEPTH))[:8]}"


def _described(value: Any, home: str | None, depth: int) -> Any:
    if isinstance(value, str | bytes | Number | None):
        return repr(value)
    parts = [_described(part, home, depth - 1) for part in _parts(value, home)] if depth else []
    return [str(getattr(value, "__qualname__", type(value).__qualname__)), parts]


def _parts(value: Any, home: str | None) -> list[Any]:
    """What makes it what it is. Anything from another module than `home` is known by its name alone."""
    if isinstance(value, partial):
        return [value.func, value.args, value.keywords]
    if isinstance(value, Mapping):
        return [*value.keys(), *value.values()]
    if isinstance(value, set | frozenset):
        return sorted(value, key=repr)
    if isinstance(value, list | tuple):
        return list(value)
    if isinstance(value, CodeType):
        return [*value.co_consts, *value.co_names]
    if getattr(value, "__module__", None) != home or inspect.isclass(value):
        return []
    if inspect.ismethod(value):
        return [value.__func__, value.__self__]
    if inspect.isfunction(value):
        known = inspect.getclosurevars(value)
        return [
            _source(value),
            value.__code__,
            value.__defaults__,
            value.__kwdefaults__,
            known.nonlocals,
            known.globals,
        ]
    return [getattr(value, "__dict__", None), type(value).__call__]


def _source(function: Any) -> str:
    with suppress(OSError):  # one that was typed at a prompt has none
        return inspect.getsource(function)
    return ""

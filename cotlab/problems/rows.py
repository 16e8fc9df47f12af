"""What the reader of every format gives: records, each with its place. And how a record is refused."""

import shlex
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

MAX_ROWS = 1_000_000
MAX_FIELD_CHARACTERS = 100_000

Row = tuple[str, Any]
"""The place, such as "line 7", and the record; or, in its stead, a `BadRow`."""


class BadRow(Exception):
    """A row that can be left out. Its message follows the place, and `remedy` is an `argument` that would load it."""

    def __init__(self, cause: str, field: Any = None, remedy: str = "") -> None:
        super().__init__(f": {cause}" if field is None else f", field {field!r}: {cause}")
        self.remedy = remedy


def numbered(records: Iterable[Any]) -> Iterator[Row]:
    return ((f"record {number}", record) for number, record in enumerate(records, start=1))


def argument(name: str, value: Any) -> str:
    """An argument of `load_problems` as it is typed in Python, and then as a flag."""
    typed = value
    if isinstance(value, Mapping):
        lists = {role: names if isinstance(names, list | tuple) else [names] for role, names in value.items()}
        typed = ",".join(f"{role}={'+'.join(map(str, names))}" for role, names in lists.items())
    flag = f"--{name.replace('_', '-')}" + ("" if value is True else f" {shlex.quote(str(typed))}")
    return f"{name}={value!r} ({flag})"

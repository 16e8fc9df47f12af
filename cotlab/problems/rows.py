"""What the reader of every format gives: records, each with its place. And how a record or a file is refused."""

import shlex
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, NamedTuple

from cotlab.errors import InputError

MAX_ROWS = 1_000_000
MAX_FIELD_CHARACTERS = 100_000

Row = tuple[str, Any]
"""The place, such as "line 7", and the record; or, in its stead, a `BadRow`."""


class LoadFault(Exception):
    """A cause, and the arguments of `load_problems` that would remove it."""

    def __init__(self, cause: str, **remedy: Any) -> None:
        super().__init__(cause)
        self.remedy = remedy


class BadRow(LoadFault):
    """Its message completes "FILE, line N". The row can be left out."""


class BadFile(LoadFault):
    """Its message completes "FILE: "."""


class RawTable(NamedTuple):
    rows: Iterable[Row]
    delimiter: str = ""


def numbered(records: Iterable[Any]) -> Iterator[Row]:
    return ((f"record {number}", record) for number, record in enumerate(records, start=1))


def check_row_count(source: object, count: int) -> None:
    if count > MAX_ROWS:
        raise InputError(f"{source} has more than {MAX_ROWS:,} rows, which is the limit. Split it.")


def argument(name: str, value: Any) -> str:
    """An argument as it is typed in Python, and then as a flag."""
    typed = value
    if isinstance(value, Mapping):
        lists = {role: names if isinstance(names, list | tuple) else [names] for role, names in value.items()}
        typed = ",".join(f"{role}={'+'.join(map(str, names))}" for role, names in lists.items())
    flag = f"--{name.replace('_', '-')}" + ("" if value is True else f" {shlex.quote(str(typed))}")
    return f"{name}={value!r} ({flag})"

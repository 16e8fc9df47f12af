"""What the reader of every format gives: records, each with its place."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

from cotlab.errors import InputError

MAX_ROWS = 1_000_000
MAX_FIELD_CHARACTERS = 100_000
OR_STATE_TYPE = "or give answer_type= (--answer-type)"

Row = tuple[str, Any]
"""The place, such as "line 7", and the record; or, in its stead, a `BadRow`."""


class BadRow(Exception):
    """Its message completes "FILE, line N"."""


@dataclass
class Table:
    rows: Iterable[Row]
    delimiter: str = ""


def numbered(records: Iterable[Any]) -> Iterator[Row]:
    return ((f"record {number}", record) for number, record in enumerate(records, start=1))


def check_row_count(source: object, count: int) -> None:
    if count > MAX_ROWS:
        raise InputError(f"{source} has more than {MAX_ROWS:,} rows, which is the limit. Split it.")

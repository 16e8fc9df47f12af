"""The records of a text in JSON or JSON Lines, whichever its file's suffix says."""

import json
import re
from collections.abc import Iterator
from decimal import Decimal
from pathlib import Path
from typing import Any

from cotlab.errors import InputError
from cotlab.problems.columns import Columns
from cotlab.problems.rows import BadRow, Row, numbered

_SEAM = re.compile(r'("(?:[^"\\]++|\\.)*+"?)|([\[\]}])([\s,\ufeff]*+)(?=([{\]]))', re.DOTALL)
_IS_DOCUMENT = re.compile(r"\A\s*\[|^[ \t]*\{[ \t\r]*$", re.MULTILINE)
_LINE = re.compile(r"[^\r\n]*(?:\r\n?|\n)|[^\r\n]+")
_RECORD_LINE = re.compile(r"^[ \t]*\{.*\}[ \t,]*$", re.MULTILINE)
_TOO_LARGE = "a number is too long, or it is nested too deeply"
_loads = json.JSONDecoder(parse_float=Decimal, strict=False).decode  # `json.loads`, set up once


def lines(text: str) -> Iterator[str]:
    """Not at Unicode's other line separators, which a field may hold; and with no copy of the whole."""
    return (match[0] for match in _LINE.finditer(text))


def json_rows(path: Path, text: str, columns: Columns) -> Iterator[Row]:
    is_document, is_one_line = _IS_DOCUMENT.search(text), "\n" not in text.strip()
    try:
        values = _values(text) if is_document or is_one_line else [_loads(text)]
    except (ValueError, RecursionError) as error:
        if not is_document:
            return _line_by_line(text)
        if not isinstance(error, json.JSONDecodeError):
            raise InputError(f"{path} is not valid JSON ({_TOO_LARGE}).") from None
        cause = "it breaks off, and a list or record is never closed" if error.pos >= len(error.doc) - 1 else error.msg
        raise InputError(f"{path}, line {error.lineno}, is not valid JSON ({cause}).") from None
    records = _records(values, columns)
    return _line_by_line(text) if is_one_line and records == values else numbered(records)


def count_json_rows(start: str, columns: Columns) -> int:
    """How many records the start of a file holds at least."""
    from pydantic_core import from_json

    if not _IS_DOCUMENT.search(start) and (count := sum(1 for _ in _RECORD_LINE.finditer(start))) > 1:
        return count
    try:
        return len(_records(from_json(_as_list(start)[:-1], allow_partial=True), columns))
    except ValueError:
        return 0  # the reading itself names the fault


def _line_by_line(text: str) -> Iterator[Row]:
    for number, line in enumerate(lines(text), start=1):
        try:
            values = _values(line)
        except (ValueError, RecursionError) as error:
            values = [BadRow(f": it is not valid JSON ({getattr(error, 'msg', _TOO_LARGE)})")]
        yield from ((f"line {number}", value) for value in values)


def _values(text: str) -> list[Any]:
    try:
        return [_loads(text)]
    except json.JSONDecodeError:
        return _loads(_as_list(text))


def _as_list(text: str) -> str:
    """Values that follow one another as one JSON list, with a comma between records and none after the last."""

    def mended(seam: re.Match[str]) -> str:
        return seam[1] or seam[2] + "," * (seam[2] != "[" and seam[4] == "{") + "\n" * seam[3].count("\n")

    return _SEAM.sub(mended, f"[{text}]")


def _records(values: list[Any], columns: Columns) -> list[Any]:
    inner = _wrapped_records(values[0], columns) if len(values) == 1 and isinstance(values[0], dict) else None
    return inner or [record for value in values for record in (value if isinstance(value, list) else [value])]


def _wrapped_records(value: dict[str, Any], columns: Columns) -> list[Any] | None:
    """The records of `{"problems": [...]}`, or of an object that has them by their ids."""
    lists = [v for v in value.values() if isinstance(v, list) and v and all(isinstance(item, dict) for item in v)]
    if len(lists) > 1 or columns.is_header(list(value)):
        lists = [records for records in lists if columns.is_header(list(records[0]))]
    if len(lists) == 1:
        return lists[0]
    if value and all(isinstance(record, dict) for record in value.values()):
        if all(key.isdigit() for key in next(iter(value.values()))):  # pandas writes a table column by column
            return [{name: column.get(key) for name, column in value.items()} for key in next(iter(value.values()))]
        return [r if "id" in map(str.lower, r) else {"id": key, **r} for key, r in value.items()]
    return None

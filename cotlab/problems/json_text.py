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
_TOO_LARGE = "a number is too long, or it is nested too deeply"
_loads = json.JSONDecoder(parse_float=Decimal, strict=False).decode  # `json.loads`, set up once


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


def _line_by_line(text: str) -> Iterator[Row]:
    for number, line in enumerate(text.split("\n"), start=1):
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

    def is_problem(record: dict[str, Any]) -> bool:
        return columns.is_header(list(columns.flat(record)))

    lists = [v for v in value.values() if isinstance(v, list) and v and all(isinstance(item, dict) for item in v)]
    if len(lists) > 1 or is_problem(value):
        lists = [records for records in lists if is_problem(records[0])]
    if len(lists) == 1:
        return lists[0]
    if value and all(isinstance(record, dict) for record in value.values()):
        if all(key.isdigit() for key in next(iter(value.values()))):  # pandas writes a table column by column
            return [{name: column.get(key) for name, column in value.items()} for key in next(iter(value.values()))]
        if is_problem(next(iter(value.values()))) or not is_problem(value):
            return [r if "id" in map(str.lower, r) else {"id": key, **r} for key, r in value.items()]
    return None

"""The records of a text in JSON or JSON Lines, whatever its file's suffix says."""

import json
import re
from collections.abc import Iterator
from decimal import Decimal
from typing import Any

from cotlab.errors import InputError, first_line
from cotlab.problems.columns import Columns
from cotlab.problems.fields import field_with_calls
from cotlab.problems.rows import BadRow, Row, numbered

_IS_DOCUMENT = re.compile(r"\A\s*\[|^[ \t]*\{[ \t]*$", re.MULTILINE)
_SEAM = re.compile(r'("(?:[^"\\]++|\\.)*+"?)|([\[\]}])([\s,\ufeff]*+)(?=([{\]]))', re.DOTALL)
_loads = json.JSONDecoder(parse_float=Decimal, strict=False).decode  # `json.loads`, set up once


def json_rows(text: str, columns: Columns) -> Iterator[Row]:
    is_document = _IS_DOCUMENT.search(text)
    try:
        values = _values(text) if is_document or "\n" not in text.strip() else [_loads(text)]
    except (ValueError, RecursionError) as error:
        if is_document:
            raise InputError(f"it is not valid JSON ({first_line(error)}).") from None
        return _line_by_line(text)
    if len(values) == 1:
        return numbered(_records(values[0], columns))
    return numbered(record for value in values for record in (value if isinstance(value, list) else [value]))


def _line_by_line(text: str) -> Iterator[Row]:
    for number, line in enumerate(text.split("\n"), start=1):
        try:
            values = _values(line)
        except (ValueError, RecursionError) as error:
            values = [BadRow(f"it is not valid JSON ({getattr(error, 'msg', first_line(error))})")]
        yield from ((f"line {number}", value) for value in values)


def _values(text: str) -> list[Any]:
    """Values that follow one another, with or without commas, are read as one list."""

    def mended(seam: re.Match[str]) -> str:
        return seam[1] or seam[2] + "," * (seam[2] != "[" and seam[4] == "{") + "\n" * seam[3].count("\n")

    try:
        return [_loads(text)]
    except json.JSONDecodeError:
        return _loads(_SEAM.sub(mended, f"[{text}]"))


def _records(document: Any, columns: Columns) -> list[Any]:
    """An object may hold its records in a list, by their ids, or column by column as pandas writes them."""

    def is_problem(record: Any) -> bool:
        return isinstance(record, dict) and columns.is_header(list(columns.flat(record)))

    if not isinstance(document, dict):
        return document if isinstance(document, list) else [document]
    if field_with_calls(document) is not None:
        return [document]
    parts = list(document.values())
    lists = [part for part in parts if isinstance(part, list) and part and isinstance(part[0], dict)]
    if len(lists) > 1 or is_problem(document):
        lists = [records for records in lists if is_problem(records[0])]
    if len(lists) == 1:
        return lists[0]
    if parts and all(isinstance(part, dict) for part in parts):
        if all(map(str.isdigit, parts[0])):
            return [{name: column.get(key) for name, column in document.items()} for key in parts[0]]
        if is_problem(parts[0]) or not is_problem(document):
            return [r if "id" in map(str.lower, r) else {"id": key, **r} for key, r in document.items()]
    return [document]

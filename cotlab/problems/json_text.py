"""The records of a text in JSON or JSON Lines, whatever its file's suffix says."""

import json
import re
from collections.abc import Iterator
from decimal import Decimal
from typing import Any

from cotlab.errors import InputError, first_line
from cotlab.problems.columns import Columns
from cotlab.problems.rows import BadRow, Row, numbered

_IS_DOCUMENT = re.compile(r"\A\s*\[|^[ \t]*\{[ \t]*$", re.MULTILINE)
_STRING_OR_LAST_COMMA = re.compile(r'("(?:[^"\\]++|\\.)*+"?)|,(?=\s*\])', re.DOTALL)
_loads = json.JSONDecoder(parse_float=Decimal, strict=False).decode  # `json.loads`, set up once


def json_rows(text: str, columns: Columns) -> Iterator[Row]:
    is_document = _IS_DOCUMENT.search(text)
    try:
        return numbered(_records(_loads(_STRING_OR_LAST_COMMA.sub(r"\1", text) if is_document else text), columns))
    except (ValueError, RecursionError) as error:
        if is_document:
            raise InputError(
                f"it is not valid JSON ({first_line(error)}). Save one list, or a record a line."
            ) from None
    lines = enumerate((line.strip(" \t,\ufeff") for line in text.split("\n")), start=1)
    return ((f"line {number}", _record(line)) for number, line in lines if line)


def _record(line: str) -> Any:
    try:
        return _loads(line)
    except (ValueError, RecursionError) as error:
        return BadRow(f"it is not valid JSON ({getattr(error, 'msg', first_line(error))})")


def _records(document: Any, columns: Columns) -> list[Any]:
    """An object may hold its records in a list, by their ids, or column by column as pandas writes them."""

    def is_problem(record: Any) -> bool:
        return isinstance(record, dict) and columns.is_header(list(columns.flat(record)))

    if not isinstance(document, dict):
        return document if isinstance(document, list) else [document]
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

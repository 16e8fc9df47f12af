"""The records of a table: its delimiter and its header are found by the names of its columns."""

import csv
import io
import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, islice
from statistics import mode
from typing import Any

from cotlab.errors import InputError
from cotlab.problems.columns import Columns
from cotlab.problems.fields import label
from cotlab.problems.rows import MAX_ROWS, BadRow, Row

MAX_TITLE_ROWS = 50


def delimited_rows(text: str, columns: Columns, verbatim: bool) -> tuple[Iterator[Row], str]:
    """The rows, and their delimiter."""

    def fit(delimiter: str) -> tuple[int, int]:
        top = list(islice(_cells(text[: 2**22], delimiter=delimiter, skipinitialspace=True), MAX_TITLE_ROWS))
        return sum(columns.is_header(cells) for _, cells in top), sum(len(cells) > 1 for _, cells in top)

    delimiter = max("\t;|,", key=fit)  # a comma may be a question's own
    # A space after a delimiter is a solution's indentation, unless the file also has one before quoted fields.
    skips_spaces = not verbatim or bool(re.search(rf'{re.escape(delimiter)} +"(?!")', text))
    # Strict, since a stray quotation mark would otherwise swallow the rows after it.
    dialect = {"delimiter": delimiter, "strict": True, "skipinitialspace": skips_spaces}
    try:
        rows: Iterable[Row] = list(islice(_cells(text, **dialect), 2 * MAX_ROWS))
    except InputError:
        trimmed = re.sub(rf'"[ \xa0]+(?=[{re.escape(delimiter)}\r\n]|\Z)', '"', text)
        unquoted = delimiter == "\t" and trimmed == text  # many programs write TSV with no quoting at all
        rows = _cells(trimmed, **dialect, quoting=csv.QUOTE_NONE if unquoted else csv.QUOTE_MINIMAL)
    return under_header(rows, columns), delimiter


def _cells(text: str, **dialect: Any) -> Iterator[Row]:
    csv.field_size_limit(max(csv.field_size_limit(), len(text)))  # a field that is too long is a bad row, later
    reader, line = csv.reader(io.StringIO(text, newline=""), **dialect), 1
    try:
        for cells in reader:
            if _filled(cells):
                yield f"line {line}", cells
            line = reader.line_num + 1
    except csv.Error:
        raise InputError(f"line {line}: a quotation mark is unclosed or out of place.") from None


def _filled(cells: Sequence[Any]) -> int:
    return sum(cell is not None and bool(str(cell).strip()) for cell in cells)


def under_header(rows: Iterable[Row], columns: Columns) -> Iterator[Row]:
    rows = (row for row in rows if _filled(row[1]))
    top = list(islice(rows, MAX_TITLE_ROWS))
    start, names = _header([[label(cell).strip() for cell in cells] for _, cells in top], columns)
    while start and not names[-1]:
        names.pop()
    header = [name or f"column {number}" for number, name in enumerate(names, start=1)]
    header = [name + " " * header[:i].count(name) for i, name in enumerate(header)]
    for place, cells in chain(top[start:], rows):
        if _filled(cells[len(header) :]):
            yield place, BadRow("it has more fields than the header. Put a text or number with commas in quotes")
        elif not start or [label(cell).strip() for cell in cells[: len(names)]] != names:  # joined files repeat it
            yield place, dict(zip(header, chain(cells, [None] * len(header)), strict=False))


def _header(top: list[list[str]], columns: Columns) -> tuple[int, list[str]]:
    """How many rows come before the first problem, and the columns' names, which are empty if there is no header."""
    for index, cells in enumerate(top):
        if columns.is_header(cells) and not columns.are_positions:
            return index + 1, cells
    width = mode([count for count in map(_filled, top) if count > 1] or [1])
    for index, cells in enumerate(top):
        if _filled(cells) >= width - (not cells[0]):  # pandas leaves its index unnamed
            if columns.are_labels(cells):
                return index + 1, cells
            break
    return 0, [""] * max(map(len, top[:1] if top and _filled(top[0]) >= width else top), default=0)

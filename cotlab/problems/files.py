"""A user's file as records, each with its place. What the fields mean is left to `records.py`."""

import csv
import io
import json
import re
import zipfile
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from decimal import Decimal
from functools import partial
from itertools import chain, islice
from pathlib import Path
from typing import Any

from cotlab.errors import InputError, check_choice, first_line

MAX_FILE_BYTES = 512 * 2**20
MAX_UNPACKED_BYTES = 4 * MAX_FILE_BYTES
MAX_ROWS = 1_000_000
MAX_FIELD_CHARACTERS = 100_000
MAX_TITLE_ROWS = 50
SUFFIXES = (".jsonl", ".ndjson", ".json", ".csv", ".tsv", ".txt", ".xlsx", ".xlsm", ".parquet")
# No other code page is a candidate: a few letters cannot tell them apart, and a wrong guess would be silent.
ENCODINGS = ("ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252")
# Blanked for chardet, which takes a stray control character for binary data and heeds HTML's `<meta charset>`.
_NO_CONTROLS = bytes.maketrans(b"\a\b\v\f\x1a\x1b<", b"\t" * 7)
_SEAM = re.compile(r'("(?:[^"\\]++|\\.)*+"?)|([\[\]}])([\s,\ufeff]*+)(?=([{\]]))', re.DOTALL)
_SPANS_LINES = re.compile(r"\A\s*\[|^[ \t]*\{[ \t\r]*$", re.MULTILINE)
_TOO_LARGE = "a number is too long, or it is nested too deeply"
_loads = json.JSONDecoder(parse_float=Decimal, strict=False).decode  # `json.loads`, set up once

Row = tuple[str, Any]
"""The place, such as "line 7", and the record; or, in its stead, a `BadRow`."""
IsHeader = Callable[[Sequence[Any]], bool]


class BadRow(Exception):
    """Its message completes "FILE, line N"."""


@dataclass
class Table:
    rows: Iterable[Row]
    delimiter: str = ""


def read_table(path: Path, is_header: IsHeader, encoding: str | None = None, sheet: str | None = None) -> Table:
    suffix = path.suffix.lower()
    if not path.is_file():
        raise InputError(f"{path} is {'a folder' if path.is_dir() else 'missing'}. Give the path of a problem file.")
    if suffix not in SUFFIXES:
        raise InputError(f"{path} is of no known format. Save it as one of: {', '.join(SUFFIXES)}.")
    if (size := path.stat().st_size) > MAX_FILE_BYTES:
        raise InputError(f"{path} has {size / 2**20:,.0f} MB, and the limit is {MAX_FILE_BYTES // 2**20}. Split it.")
    if suffix in (".xlsx", ".xlsm", ".parquet"):
        return Table(_explained(path, _parquet(path) if suffix == ".parquet" else _workbook(path, is_header, sheet)))
    text = _decode(path, encoding)
    if "json" in suffix:
        return Table(_json(path, text))
    headers = {d: [cells for _, cells in islice(_cells(path, text, d, strict=False), MAX_TITLE_ROWS)] for d in ",;\t|"}
    delimiter = next((d for d, rows in headers.items() if any(map(is_header, rows))), None)
    if delimiter is None:
        raise _no_header(path, max((row for rows in headers.values() for row in rows[:1]), key=len, default=[]))
    return Table(_under_header(_strict_cells(path, text, delimiter), is_header), delimiter)


def _no_header(path: Path, first_row: Sequence[Any]) -> InputError:
    found = ", ".join(repr(str(cell)[:30]) for cell in first_row[:12]) or "nothing"
    return InputError(
        f"{path} has no header that names a question and an answer or a solution; its first row has {found}. "
        "Rename the columns, or map them with columns= (--columns question=NAME,answer=NAME)."
    )


def _decode(path: Path, encoding: str | None) -> str:
    import chardet

    detect = partial(chardet.detect, include_encodings=ENCODINGS)
    try:
        data = path.read_bytes()
        encoding = encoding or detect(data.translate(_NO_CONTROLS), max_bytes=len(data) + 1)["encoding"]
        if encoding is None:
            raise InputError(f"{path} is not text. If it is a workbook or a Parquet file, give it its true suffix.")
        text = data.decode(encoding)
    except OSError as error:
        raise InputError(f"Cannot read {path} ({error.strerror}).") from error
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise InputError(f"{path}, line {line}, is not {encoding}. Save it as UTF-8, or give encoding=.") from None
    except LookupError:
        raise InputError(f"Unknown encoding {encoding!r}. Write it like 'utf-8' or 'cp1250'.") from None
    return text.lstrip("\ufeff").rstrip("\x1a").replace("\r\n", "\n").replace("\r", "\n")


def _lines(text: str) -> Iterator[str]:
    """Only at line feeds, since a text may hold other line separators; and with no copy of the whole."""
    return (match[0] for match in re.finditer(r"[^\n]*\n|[^\n]+", text))


def _as_list(text: str) -> str:
    """Values that follow one another as one JSON list, with a comma between records and none after the last."""

    def mended(seam: re.Match[str]) -> str:
        return seam[1] or seam[2] + "," * (seam[2] != "[" and seam[4] == "{") + "\n" * seam[3].count("\n")

    return _SEAM.sub(mended, f"[{text}]")


def _values(text: str) -> list[Any]:
    try:
        return [_loads(text)]
    except json.JSONDecodeError:
        return _loads(_as_list(text))


def _json(path: Path, text: str) -> Iterator[Row]:
    """JSON or JSON Lines, under either suffix. In JSON Lines a broken line is only a bad row."""
    if not _SPANS_LINES.search(text):
        for number, line in enumerate(_lines(text), start=1):
            try:
                values = _values(line)
            except (ValueError, RecursionError) as error:
                values = [BadRow(f": it is not valid JSON ({getattr(error, 'msg', _TOO_LARGE)})")]
            is_whole_file = len(values) == 1 and len(line) > len(text) / 2 and line.strip() == text.strip()
            inner = _wrapped_records(values[0]) if is_whole_file else None
            yield from numbered(inner) if inner else ((f"line {number}", value) for value in values)
        return
    try:
        values = _values(text)
    except json.JSONDecodeError as error:
        cause = "it breaks off, and a list or record is never closed" if error.pos >= len(error.doc) - 1 else error.msg
        raise InputError(f"{path}, line {error.lineno}, is not valid JSON ({cause}).") from None
    except (ValueError, RecursionError):
        raise InputError(f"{path} is not valid JSON ({_TOO_LARGE}).") from None
    yield from numbered(_records(values))


def _records(values: list[Any]) -> list[Any]:
    inner = _wrapped_records(values[0]) if len(values) == 1 else None
    return inner or [record for value in values for record in (value if isinstance(value, list) else [value])]


def _wrapped_records(value: Any) -> list[Any] | None:
    """The records of `{"problems": [...]}`, or of an object that has them by their ids."""
    if not isinstance(value, dict):
        return None
    lists = [v for v in value.values() if isinstance(v, list) and v and all(isinstance(item, dict) for item in v)]
    if len(lists) == 1:
        return lists[0]
    if value and all(isinstance(record, dict) for record in value.values()):
        if all(key.isdigit() for key in next(iter(value.values()))):  # pandas writes a table column by column
            return [{name: column.get(key) for name, column in value.items()} for key in next(iter(value.values()))]
        return [r if "id" in map(str.lower, r) else {"id": key, **r} for key, r in value.items()]
    return None


def numbered(records: Iterable[Any]) -> Iterator[Row]:
    return ((f"record {number}", record) for number, record in enumerate(records, start=1))


def _cells(path: Path, text: str, delimiter: str, **options: Any) -> Iterator[tuple[str, list[str]]]:
    csv.field_size_limit(max(csv.field_size_limit(), 2 * MAX_FIELD_CHARACTERS))
    reader, line = csv.reader(_lines(text), delimiter=delimiter, skipinitialspace=True, **options), 1
    try:
        for cells in reader:
            yield f"line {line}", cells
            line = reader.line_num + 1
    except csv.Error as error:
        if options.get("strict"):
            cause = f"a field has over {MAX_FIELD_CHARACTERS:,} characters, or " if "limit" in str(error) else ""
            raise InputError(f"{path}, line {line}: {cause}a quotation mark is unclosed or out of place.") from None


def _strict_cells(path: Path, text: str, delimiter: str) -> Iterator[tuple[str, list[str]]]:
    """Never lenient, since a stray quotation mark would then swallow the rows after it."""
    try:
        return iter(list(_cells(path, text, delimiter, strict=True)))
    except InputError:
        trimmed = re.sub(rf'"[ \xa0]+(?=[{re.escape(delimiter)}\n]|\Z)', '"', text)
        unquoted = delimiter == "\t" and trimmed == text  # many programs write TSV with no quoting at all
        return _cells(path, trimmed, delimiter, strict=True, quoting=csv.QUOTE_NONE if unquoted else csv.QUOTE_MINIMAL)


def _is_empty(cell: Any) -> bool:
    return cell is None or not str(cell).strip()


def _under_header(rows: Iterable[tuple[str, Sequence[Any]]], is_header: IsHeader) -> Iterator[Row]:
    header: list[str] = []
    for place, cells in rows:
        if all(map(_is_empty, cells)):
            continue
        if not header:
            header = ["" if _is_empty(cell) else str(cell).strip() for cell in cells] if is_header(cells) else []
            while header and not header[-1]:
                header.pop()
            header = [f"{name} " if name and name in header[:i] else name for i, name in enumerate(header)]
        elif not all(map(_is_empty, cells[len(header) :])):
            yield place, BadRow(": it has more fields than the header. Put a text or number with commas in quotes")
        elif [str(cell).strip() for cell in cells[:2]] != header[:2] or not is_header(cells):  # joined files repeat it
            yield place, dict(zip(header, chain(cells, [None] * len(header)), strict=False))


def _explained(path: Path, rows: Iterator[Row]) -> Iterator[Row]:
    try:
        yield from rows
    except InputError:
        raise
    except Exception as error:  # these libraries fail in many ways on a damaged file
        raise InputError(f"Cannot read {path} as {path.suffix} ({first_line(error)}). Save it again.") from error


def _check_unpacked_size(path: Path, size: int) -> None:
    if size > MAX_UNPACKED_BYTES:
        raise InputError(f"{path} unpacks to {size / 2**20:,.0f} MB; the limit is {MAX_UNPACKED_BYTES // 2**20:,}.")


def _workbook(path: Path, is_header: IsHeader, sheet: str | None) -> Iterator[Row]:
    import openpyxl

    def shown(cell: Any) -> Any:
        is_share = isinstance(cell.value, int | float) and "%" in cell.number_format
        return f"{100 * cell.value:.12g}%" if is_share else cell.value

    content = io.BytesIO(path.read_bytes())
    _check_unpacked_size(path, sum(member.file_size for member in zipfile.ZipFile(content).infolist()))
    sheets = {page.title: page for page in openpyxl.load_workbook(content, read_only=True, data_only=True).worksheets}
    for page in sheets.values():
        page.reset_dimensions()  # some programs state them wrongly, and rows would be lost
    if sheet is not None:
        check_choice("sheet", sheet, sheets)
        sheets = {sheet: sheets[sheet]}
    tops = {name: list(islice(page.values, MAX_TITLE_ROWS)) for name, page in sheets.items()}
    usable = [name for name, rows in tops.items() if any(map(is_header, rows))]
    if not usable:
        raise _no_header(path, next((row for rows in tops.values() for row in rows if any(row)), []))
    if len(usable) > 1:
        raise InputError(f"{path} has problems on the sheets {', '.join(usable)}. Choose one with sheet= (--sheet).")
    rows = enumerate(sheets[usable[0]].iter_rows(), start=1)
    yield from _under_header(((f"row {number}", [shown(cell) for cell in row]) for number, row in rows), is_header)


def _parquet(path: Path) -> Iterator[Row]:
    from pyarrow import parquet

    with parquet.ParquetFile(path) as file:
        about = file.metadata
        if about.num_rows > MAX_ROWS:
            raise InputError(f"{path} has {about.num_rows:,} rows, and the limit is {MAX_ROWS:,}. Split it.")
        _check_unpacked_size(path, sum(about.row_group(i).total_byte_size for i in range(about.num_row_groups)))
        yield from numbered(record for batch in file.iter_batches(1000) for record in batch.to_pylist())

"""A user's file as records, each with its place. What the fields mean is left to `records.py`."""

import re
import zipfile
from collections.abc import Iterable, Iterator
from itertools import filterfalse, islice
from pathlib import Path
from typing import Any

from cotlab.errors import InputError, check_choice, first_line
from cotlab.problems.entries import LoadArguments
from cotlab.problems.json_text import json_rows
from cotlab.problems.rows import MAX_ROWS, Row, argument, numbered
from cotlab.problems.tables import MAX_TITLE_ROWS, delimited_rows, under_header

MAX_FILE_BYTES = 512 * 2**20
MAX_UNPACKED_BYTES = 4 * MAX_FILE_BYTES
SUFFIXES = (".jsonl", ".ndjson", ".json", ".csv", ".tsv", ".txt", ".xlsx", ".xlsm", ".parquet")
# Unicode, and the code pages of Windows. With every encoding there is as a candidate, a lone "£" is often misread.
_USUAL_ENCODINGS = re.compile(r"ascii|utf-?(8|16|32).*|(cp|windows-)(125[0-4]|932|949)|gb18030|iso-?8859-[79]")
_GARBLED = re.compile(r"\ufffd|[ÂÃĂÎÏ][\xa0-\xbf—–‰€Ÿ]|â[€ˆ‚‰„†][^\0-\x7f]")


def file_rows(path: Path, arguments: LoadArguments) -> tuple[Iterable[Row], str]:
    """The rows, and the delimiter if the file has one."""
    suffix = path.suffix.lower()
    if suffix not in SUFFIXES:
        raise InputError(f"it is of no known format. Save it as one of: {', '.join(SUFFIXES)}.")
    try:
        if not (size := path.stat().st_size):
            raise InputError("it is empty.")
        _check_size(size, MAX_FILE_BYTES)
        if suffix in (".xlsx", ".xlsm", ".parquet"):
            rows = _parquet_rows(path) if suffix == ".parquet" else _sheet_rows(path, arguments)
            return list(islice(rows, MAX_ROWS + 1)), ""
        text = _text(path.read_bytes(), arguments.encoding).lstrip("\ufeff").rstrip("\x1a")
    except InputError:
        raise
    except Exception as error:  # these libraries fail in many ways on a damaged file
        raise InputError(f"it cannot be read ({first_line(error)}).") from error
    if "json" in suffix or not arguments.verbatim:
        text = text.replace("\r\n", "\n").replace("\r", "\n")
    if "json" in suffix:
        return json_rows(text, arguments.columns), ""
    return delimited_rows(text, arguments.columns, arguments.verbatim)


def _check_size(size: int, limit: int) -> None:
    if size > limit:
        raise InputError(f"it holds {size / 2**20:,.0f} MB, and the limit is {limit // 2**20:,}. Split it.")


def _text(data: bytes, encoding: str | None) -> str:
    from bs4 import UnicodeDammit
    from chardet.registry import REGISTRY

    if encoding:
        return data.decode(encoding)
    names = [name.lower() for known in REGISTRY.values() for name in (known.name, *known.aliases)]
    unusual = [*filterfalse(_USUAL_ENCODINGS.fullmatch, names), "ibm855", "ibm866"]  # chardet's own names for two
    read = UnicodeDammit(data, exclude_encodings=unusual)
    # A file that is only partly UTF-8 can pass for a code page.
    text, is_unicode = read.unicode_markup or "", "utf" in str(read.original_encoding)
    if (read.contains_replacement_characters or not is_unicode) and (garbled := _GARBLED.search(text)):
        line = text.count("\n", 0, garbled.start()) + 1
        raise InputError(f"it has no single encoding: line {line} would read {garbled[0]!r}. Save it all as UTF-8.")
    return text


def _sheet_rows(path: Path, arguments: LoadArguments) -> Iterator[Row]:
    import openpyxl

    with path.open("rb") as file:
        _check_size(sum(member.file_size for member in zipfile.ZipFile(file).infolist()), MAX_UNPACKED_BYTES)
        sheets = {page.title: page for page in openpyxl.load_workbook(file, read_only=True, data_only=True).worksheets}
        for page in sheets.values():
            page.reset_dimensions()  # some programs state them wrongly, and rows would be lost
        tops = {name: list(islice(page.values, MAX_TITLE_ROWS)) for name, page in sheets.items()}
        usable = [name for name in tops if any(map(arguments.columns.is_header, tops[name]))]
        name, *others = [arguments.sheet] if arguments.sheet else usable or [max(tops, key=lambda n: len(tops[n]))]
        if others:
            raise InputError(f"it has problems on the sheets {usable}. Choose one, as in {argument('sheet', name)}.")
        check_choice("sheet", name, sheets)
        rows = enumerate(sheets[name].iter_rows(), start=1)
        yield from under_header(((f"row {number}", [*map(_as_shown, row)]) for number, row in rows), arguments.columns)


def _as_shown(cell: Any) -> Any:
    if isinstance(cell.value, str):
        return cell.value.replace("_x000D_\n", "\r\n")  # how a workbook stores a carriage return
    is_share = isinstance(cell.value, int | float) and "%" in cell.number_format
    return f"{100 * cell.value:.12g}%" if is_share else cell.value


def _parquet_rows(path: Path) -> Iterator[Row]:
    from pyarrow import parquet

    with parquet.ParquetFile(path) as file:
        groups = map(file.metadata.row_group, range(file.num_row_groups))
        _check_size(sum(group.total_byte_size for group in groups), MAX_UNPACKED_BYTES)
        yield from numbered(record for batch in file.iter_batches(1000) for record in batch.to_pylist())

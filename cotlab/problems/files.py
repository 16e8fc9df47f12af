"""A user's file as records, each with its place. What the fields mean is left to `records.py`."""

import re
import zipfile
from collections.abc import Iterator
from itertools import filterfalse, islice
from pathlib import Path
from typing import Any, BinaryIO

from cotlab.errors import InputError, check_choice, first_line
from cotlab.problems.columns import Columns
from cotlab.problems.entries import LoadArguments
from cotlab.problems.json_text import json_rows
from cotlab.problems.rows import RawTable, Row, argument, check_row_count, numbered
from cotlab.problems.tables import MAX_TITLE_ROWS, delimited_table, under_header

MAX_FILE_BYTES = 512 * 2**20
MAX_UNPACKED_BYTES = 4 * MAX_FILE_BYTES
SUFFIXES = (".jsonl", ".ndjson", ".json", ".csv", ".tsv", ".txt", ".xlsx", ".xlsm", ".parquet")
# Unicode, and the code pages of Windows. With every encoding there is as a candidate, a lone "£" is often misread.
_USUAL_ENCODINGS = re.compile(r"ascii|utf-?(8|16|32).*|(cp|windows-)(125[0-4]|932|949)|gb18030|iso-?8859-[79]")
_GARBLED = re.compile(r"\ufffd|[ÂÃĂÎÏ][\xa0-\xbf—–‰€Ÿ]|â[€ˆ‚‰„†][^\0-\x7f]")


def read_table(path: Path, arguments: LoadArguments) -> RawTable:
    suffix, columns, verbatim = path.suffix.lower(), arguments.columns, arguments.verbatim
    try:
        if not path.is_file() or not path.stat().st_size:
            state = "a folder" if path.is_dir() else "empty" if path.exists() else "missing"
            looked = "" if path.is_absolute() else f" It was looked for in {path.absolute().parent}."
            raise InputError(f"{path} is {state}. Give the path of a problem file.{looked}")
        if suffix not in SUFFIXES:
            raise InputError(f"{path} is of no known format. Save it as one of: {', '.join(SUFFIXES)}.")
        if (size := path.stat().st_size) > MAX_FILE_BYTES:
            raise InputError(
                f"{path} has {size / 2**20:,.0f} MB, and the limit is {MAX_FILE_BYTES // 2**20}. Split it."
            )
        if suffix in (".xlsx", ".xlsm", ".parquet"):
            return RawTable(_packed_rows(path, path.open("rb"), columns, arguments.sheet))
        text = _text(path, arguments.encoding).lstrip("\ufeff").rstrip("\x1a")
    except OSError as error:
        raise InputError(f"Cannot read {path} ({error.strerror}).") from error
    if "json" in suffix or not verbatim:
        text = text.replace("\r\n", "\n").replace("\r", "\n")
    if "json" in suffix:
        return RawTable(json_rows(path, text, columns))
    return delimited_table(path, text, columns, verbatim)


def _text(path: Path, encoding: str | None) -> str:
    from bs4 import UnicodeDammit
    from chardet.registry import REGISTRY

    if encoding:
        try:
            return path.read_bytes().decode(encoding)
        except UnicodeDecodeError as error:
            line = error.object.count(b"\n", 0, error.start) + 1
            raise InputError(f"{path}, line {line}, is not {encoding}. Leave out encoding=, or correct it.") from None
        except LookupError:
            raise InputError(f"Unknown encoding {encoding!r}. Write it like 'utf-8' or 'cp1250'.") from None
    names = (name.lower() for known in REGISTRY.values() for name in (known.name, *known.aliases))
    read = UnicodeDammit(path.read_bytes(), exclude_encodings=list(filterfalse(_USUAL_ENCODINGS.fullmatch, names)))
    # A file that is only partly UTF-8 can pass for a code page.
    text, is_unicode = read.unicode_markup or "", "utf" in str(read.original_encoding)
    if (read.contains_replacement_characters or not is_unicode) and (garbled := _GARBLED.search(text)):
        line = text.count("\n", 0, garbled.start()) + 1
        raise InputError(f"{path} has no single encoding: line {line} would read {garbled[0]!r}. Save it all as UTF-8.")
    return text


def _packed_rows(path: Path, content: BinaryIO, columns: Columns, sheet: str | None) -> Iterator[Row]:
    try:
        with content:
            is_parquet = path.suffix.lower() == ".parquet"
            yield from _parquet_rows(path, content) if is_parquet else _sheet_rows(path, content, columns, sheet)
    except InputError:
        raise
    except Exception as error:  # these libraries fail in many ways on a damaged file
        raise InputError(f"Cannot read {path} as {path.suffix} ({first_line(error)}). Save it again.") from error


def _check_unpacked_size(path: Path, size: int) -> None:
    if size > MAX_UNPACKED_BYTES:
        raise InputError(f"{path} unpacks to {size / 2**20:,.0f} MB; the limit is {MAX_UNPACKED_BYTES // 2**20:,}.")


def _sheet_rows(path: Path, content: BinaryIO, columns: Columns, sheet: str | None) -> Iterator[Row]:
    import openpyxl

    def shown(cell: Any) -> Any:
        if isinstance(cell.value, str):
            return cell.value.replace("_x000D_\n", "\r\n")  # how a workbook stores a carriage return
        is_share = isinstance(cell.value, int | float) and "%" in cell.number_format
        return f"{100 * cell.value:.12g}%" if is_share else cell.value

    _check_unpacked_size(path, sum(member.file_size for member in zipfile.ZipFile(content).infolist()))
    sheets = {page.title: page for page in openpyxl.load_workbook(content, read_only=True, data_only=True).worksheets}
    for page in sheets.values():
        page.reset_dimensions()  # some programs state them wrongly, and rows would be lost
    if sheet is None:
        tops = {name: list(islice(page.values, MAX_TITLE_ROWS)) for name, page in sheets.items()}
        usable = [name for name in tops if any(map(columns.is_header, tops[name]))]
        if len(usable) > 1:
            advice = f"Choose one, as in {argument('sheet', usable[0])}"
            raise InputError(f"{path} has problems on the sheets {', '.join(usable)}. {advice}.")
        sheet = usable[0] if usable else max(tops, key=lambda name: len(tops[name]))
    check_choice("sheet", sheet, sheets)
    rows = enumerate(sheets[sheet].iter_rows(), start=1)
    yield from under_header(((f"row {number}", [shown(cell) for cell in row]) for number, row in rows), columns)


def _parquet_rows(path: Path, content: BinaryIO) -> Iterator[Row]:
    from pyarrow import parquet

    file = parquet.ParquetFile(content)
    about = file.metadata
    check_row_count(path, about.num_rows)
    _check_unpacked_size(path, sum(about.row_group(i).total_byte_size for i in range(about.num_row_groups)))
    yield from numbered(record for batch in file.iter_batches(1000) for record in batch.to_pylist())

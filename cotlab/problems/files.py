"""A user's file as records, each with its place. What the fields mean is left to `records.py`."""

import csv
import re
import warnings
import zipfile
from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from itertools import chain, islice
from pathlib import Path
from typing import Any, BinaryIO

from cotlab.errors import CotlabWarning, InputError, check_choice, first_line
from cotlab.problems.columns import Columns
from cotlab.problems.json_text import count_json_rows, json_rows, lines
from cotlab.problems.rows import MAX_FIELD_CHARACTERS, MAX_ROWS, BadRow, Row, Table, check_row_count, numbered

MAX_FILE_BYTES = 512 * 2**20
MAX_UNPACKED_BYTES = 4 * MAX_FILE_BYTES
MAX_TITLE_ROWS = 50
SUFFIXES = (".jsonl", ".ndjson", ".json", ".csv", ".tsv", ".txt", ".xlsx", ".xlsm", ".parquet")
# No other code page is a candidate: a few letters cannot tell them apart, and a wrong guess would be silent.
ENCODINGS = ("ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252")
# Blanked for chardet, which takes a stray control character for binary data and heeds HTML's `<meta charset>`.
_NO_CONTROLS = bytes.maketrans(b"\a\b\v\f\x1a\x1b<", b"\t" * 7)


def read_table(
    path: Path, columns: Columns, encoding: str | None = None, sheet: str | None = None, verbatim: bool = False
) -> Table:
    suffix = path.suffix.lower()
    try:
        if not path.is_file():
            state = "a folder" if path.is_dir() else "missing"
            looked = "" if path.is_absolute() else f" It was looked for in {path.absolute().parent}."
            raise InputError(f"{path} is {state}. Give the path of a problem file.{looked}")
        if suffix not in SUFFIXES:
            raise InputError(f"{path} is of no known format. Save it as one of: {', '.join(SUFFIXES)}.")
        if (size := path.stat().st_size) > MAX_FILE_BYTES:
            raise InputError(
                f"{path} has {size / 2**20:,.0f} MB, and the limit is {MAX_FILE_BYTES // 2**20}. Split it."
            )
        path.open("rb").close()  # or the libraries would call it damaged
        if suffix in (".xlsx", ".xlsm", ".parquet"):
            return Table(_explained(path, _parquet(path) if suffix == ".parquet" else _workbook(path, columns, sheet)))
        _check_rows_early(path, size, columns, encoding)
        text = _decode(path, encoding)
    except OSError as error:
        raise InputError(f"Cannot read {path} ({error.strerror}).") from error
    if "json" in suffix:
        return Table(json_rows(path, _with_line_feeds(text), columns))
    text = text if verbatim else _with_line_feeds(text)
    delimiter = _delimiter(path, text, columns)
    # A space after a delimiter is a solution's indentation, unless the file also has one before quoted fields.
    skips_spaces = not verbatim or bool(re.search(rf'{re.escape(delimiter)} +"(?!")', text))
    return Table(_under_header(_strict_cells(path, text, delimiter, skips_spaces), columns), delimiter)


def _check_rows_early(path: Path, size: int, columns: Columns, encoding: str | None) -> None:
    """Counts the rows in ever longer starts of a large file, so that one with too many is not read to its end."""
    length = 2 * MAX_ROWS
    while length < size:
        length *= 2
        start = _with_line_feeds(_decode(path, encoding, length))
        if "json" in path.suffix.lower():
            check_row_count(path, count_json_rows(start, columns) if start.count(":") > MAX_ROWS else 0)
        elif start.count("\n") > MAX_ROWS:
            cells = _cells(path, start, _delimiter(path, start, columns), strict=False)
            check_row_count(path, sum(1 for _ in islice(_under_header(cells, columns), MAX_ROWS + 1)))


def _decode(path: Path, encoding: str | None, length: int | None = None) -> str:
    """The file's text, or that of its first `length` bytes, which may end inside a character."""
    import chardet

    detect = partial(chardet.detect, include_encodings=ENCODINGS, compat_names=False)
    with path.open("rb") as file:
        data = file.read(length)
    name = encoding or detect(data.translate(_NO_CONTROLS), max_bytes=len(data) + 1)["encoding"]
    if name is None:
        raise InputError(f"{path} is not text. Give a workbook or an archive its true suffix, or give encoding=.")
    try:
        text = data.decode(name, "ignore" if length else "strict")
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise InputError(f"{path}, line {line}, is not {name}. Save it as UTF-8, or give encoding=.") from None
    except LookupError:
        raise InputError(f"Unknown encoding {encoding!r}. Write it like 'utf-8' or 'cp1250'.") from None
    if name == "cp1252" and not (encoding or length or text.isascii()):
        message = f"{path} is not UTF-8, and is read as Windows-1252. If its letters look wrong, give encoding=."
        warnings.warn(message, CotlabWarning, stacklevel=4)
    return text.lstrip("\ufeff").rstrip("\x1a")


def _with_line_feeds(text: str) -> str:
    return text.replace("\r\n", "\n").replace("\r", "\n")


def _delimiter(path: Path, text: str, columns: Columns) -> str:
    tops = {d: [cells for _, cells in islice(_cells(path, text, d, strict=False), MAX_TITLE_ROWS)] for d in ",;\t|"}
    if columns.width:  # with no names to go by, the one that most rows bear out; a comma may be a question's own
        tops = {d: tops[d] for d in sorted("\t;|,", key=lambda d: -sum(map(columns.is_header, tops[d])))}
    delimiter = next((d for d, rows in tops.items() if any(map(columns.is_header, rows))), None)
    if delimiter is None:
        raise _no_header(path, max((row for rows in tops.values() for row in rows[:1]), key=len, default=[]))
    return delimiter


def _no_header(path: Path, first_row: Sequence[Any]) -> InputError:
    found = ", ".join(repr(str(cell)[:30]) for cell in first_row[:12]) or "nothing"
    return InputError(
        f"{path} has no header that names a question and an answer or a solution; its first row has {found}. "
        "Rename the columns, or map them with columns= (--columns question=NAME,answer=NAME)."
    )


def _cells(path: Path, text: str, delimiter: str, **options: Any) -> Iterator[tuple[str, list[str]]]:
    csv.field_size_limit(max(csv.field_size_limit(), 2 * MAX_FIELD_CHARACTERS))
    options.setdefault("skipinitialspace", True)
    reader, line = csv.reader(lines(text), delimiter=delimiter, **options), 1
    try:
        for cells in reader:
            yield f"line {line}", cells
            line = reader.line_num + 1
    except csv.Error as error:
        if options.get("strict"):
            cause = f"a field has over {MAX_FIELD_CHARACTERS:,} characters, or " if "limit" in str(error) else ""
            raise InputError(f"{path}, line {line}: {cause}a quotation mark is unclosed or out of place.") from None


def _strict_cells(path: Path, text: str, delimiter: str, skips_spaces: bool) -> Iterator[tuple[str, list[str]]]:
    """Never lenient, since a stray quotation mark would then swallow the rows after it."""
    cells = partial(_cells, path, delimiter=delimiter, strict=True, skipinitialspace=skips_spaces)
    try:
        return iter(list(cells(text)))
    except InputError:
        trimmed = re.sub(rf'"[ \xa0]+(?=[{re.escape(delimiter)}\r\n]|\Z)', '"', text)
        unquoted = delimiter == "\t" and trimmed == text  # many programs write TSV with no quoting at all
        return cells(trimmed, quoting=csv.QUOTE_NONE if unquoted else csv.QUOTE_MINIMAL)


def _is_empty(cell: Any) -> bool:
    return cell is None or not str(cell).strip()


def _under_header(rows: Iterable[tuple[str, Sequence[Any]]], columns: Columns) -> Iterator[Row]:
    header: list[str] = []
    for place, cells in rows:
        if all(map(_is_empty, cells)):
            continue
        if not header and columns.width and not columns.are_labels(cells):
            header = [f"column {number + 1}" for number in range(max(len(cells), columns.width))]
        if not header:
            header = (
                ["" if _is_empty(cell) else str(cell).strip() for cell in cells] if columns.is_header(cells) else []
            )
            while header and not header[-1]:
                header.pop()
            header = [name or f"column {number}" for number, name in enumerate(header, start=1)]
            header = [f"{name} " if name and name in header[:i] else name for i, name in enumerate(header)]
        elif not all(map(_is_empty, cells[len(header) :])):
            yield place, BadRow(": it has more fields than the header. Put a text or number with commas in quotes")
        elif [str(cell).strip() for cell in cells[:2]] != header[:2] or not columns.is_header(cells):  # joined files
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


def _workbook(path: Path, columns: Columns, sheet: str | None) -> Iterator[Row]:
    with path.open("rb") as content:
        yield from _sheet_rows(path, content, columns, sheet)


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
    if sheet is not None:
        check_choice("sheet", sheet, sheets)
        sheets = {sheet: sheets[sheet]}
    tops = {name: list(islice(page.values, MAX_TITLE_ROWS)) for name, page in sheets.items()}
    usable = [name for name, rows in tops.items() if any(map(columns.is_header, rows))]
    if not usable:
        raise _no_header(path, next((row for rows in tops.values() for row in rows if any(row)), []))
    if len(usable) > 1:
        raise InputError(f"{path} has problems on the sheets {', '.join(usable)}. Choose one with sheet= (--sheet).")
    rows = enumerate(sheets[usable[0]].iter_rows(), start=1)
    yield from _under_header(((f"row {number}", [shown(cell) for cell in row]) for number, row in rows), columns)


def _parquet(path: Path) -> Iterator[Row]:
    from pyarrow import parquet

    with parquet.ParquetFile(path) as file:
        about = file.metadata
        check_row_count(path, about.num_rows)
        _check_unpacked_size(path, sum(about.row_group(i).total_byte_size for i in range(about.num_row_groups)))
        yield from numbered(record for batch in file.iter_batches(1000) for record in batch.to_pylist())

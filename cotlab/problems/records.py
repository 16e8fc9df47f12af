"""Records of any origin as problems. A bad row is named, and is never left out in silence."""

import warnings
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

from cotlab.errors import CotlabWarning, InputError
from cotlab.problems.answer_types import ANSWER_TYPES
from cotlab.problems.answers import Notation
from cotlab.problems.columns import Columns, simple_name
from cotlab.problems.doubts import SHARED_ID, Doubts, listed, unused_fields
from cotlab.problems.entries import Entry, cell
from cotlab.problems.inference import are_option_texts, first_index, infer_type
from cotlab.problems.number_rows import NumberRow
from cotlab.problems.other_rows import OtherRow
from cotlab.problems.problem import Problem
from cotlab.problems.rows import BadRow, Table, check_row_count

_TYPES = {simple_name(name): name for name in ANSWER_TYPES}


@dataclass(frozen=True)
class Reading:
    """The arguments of `load_problems` that say how records are read."""

    columns: Columns
    decimal: str | None = None
    skip_bad: bool = False
    verbatim: bool = False
    answer_type: str | None = None
    options_from: int | None = None


class _Faults(dict[int, str]):
    """What is wrong with each bad row, by its position."""

    @contextmanager
    def noted(self, position: int, place: str) -> Iterator[None]:
        try:
            yield
        except BadRow as fault:
            self[position] = f"{place}{fault}"


def _name_variants(entries: Sequence[Entry], doubts: Doubts) -> None:
    """Different questions under one id are variants of a template. A single such repeat may also be a slip."""
    counts = Counter(id for id, _ in {(entry.id, entry.question) for entry in entries if entry.id})
    numbers: dict[str, dict[str, int]] = {}
    for entry in entries:
        if counts[entry.id] > 1:
            variants = numbers.setdefault(entry.id, {})
            number = variants.setdefault(entry.question, len(variants) + 1)
            if number == 2 and counts.total() - len(counts) == 1:
                doubts.add(SHARED_ID, entry, entry.field("id"), f"{entry.id!r} is a duplicate of an earlier id")
            entry.id, entry.cluster = f"{entry.id}-{number}", entry.cluster or entry.id


def _stated_type(entry: Entry, reading: Reading) -> str | None:
    """Other words in the column, such as "integer", are some data set's own, and state nothing."""
    field = entry.field("answer_type")
    return reading.answer_type or (None if field is None else _TYPES.get(simple_name(cell(entry.record, field))))


def _typed_rows(
    entries: dict[int, Entry], source: str, reading: Reading, faults: _Faults
) -> dict[int, NumberRow | OtherRow]:
    """Each row as its stated type, or else as the type that the rows show together."""
    stated = {position: _stated_type(entry, reading) for position, entry in entries.items()}
    rows: dict[int, NumberRow | OtherRow] = {}
    for position, entry in entries.items():
        if stated[position] in (None, "number"):
            with faults.noted(position, entry.place):
                rows[position] = NumberRow.of(entry, reading.verbatim)
    if len(rows) == len(entries) and not any(entry.roles.options for entry in entries.values()):
        return rows
    others = {position: OtherRow(entry) for position, entry in entries.items() if stated[position] != "number"}
    unstated = {position: row for position, row in others.items() if not stated[position]}
    wants_choices = "options" in reading.columns.mapping or reading.options_from is not None
    common = "choice" if wants_choices else infer_type(list(unstated.values()), [p in rows for p in unstated])
    for position, row in others.items():
        if (type_name := stated[position] or common) != "number":
            row.type, row.is_stated, rows[position] = type_name, bool(stated[position]), row
            faults.pop(position, None)
    choices = [row for row in others.values() if row.type in ("choice", "yes_no")]
    first = first_index(choices, source) if reading.options_from is None else reading.options_from
    by_text = are_option_texts(choices)
    for row in choices:
        row.first_index, row.prefers_text = first, by_text
    return dict(sorted(rows.items()))


def read_problems(table: Table, source: str, dataset: str, reading: Reading) -> list[Problem]:
    """`source` names the records' origin in messages. A problem with no id gets its position, from 1."""
    faults, doubts = _Faults(), Doubts()
    entries: dict[int, Entry] = {}
    for count, (place, record) in enumerate(table.rows, start=1):
        check_row_count(source, count)
        position = len(entries) + len(faults) + 1
        with faults.noted(position, place):
            if entry := Entry.of(place, record, reading.columns, reading.verbatim):
                entries[position] = entry

    rows = _typed_rows(entries, source, reading, faults)
    _name_variants([row.entry for row in rows.values()], doubts)
    numbers = (written for row in rows.values() if isinstance(row, NumberRow) for written in row.answers.values())
    notation = Notation.of(numbers, table.delimiter, reading.decimal)
    loaded: list[tuple[Entry, Problem]] = []
    places: dict[str, str] = {}
    for position, row in rows.items():
        entry, name = row.entry, row.entry.id or str(position)
        with faults.noted(position, entry.place):
            if isinstance(row, NumberRow):
                parts = row.read(notation, doubts)
            else:
                parts = row.read(reading.verbatim, "question" not in reading.columns.mapping, doubts)
            if name in places:
                field = entry.field("id") or "id"
                raise BadRow(f", field {field!r}: {name!r} is a duplicate of the id on {places[name]}")
            places[name] = entry.place
            loaded.append((entry, Problem(name, *parts, dataset, entry.cluster)))

    bad_rows = listed(source, [fault for _, fault in sorted(faults.items())])
    if faults and not (reading.skip_bad and loaded):
        advice = " Mend them, or leave them out with skip_bad=True (--skip-bad)." if loaded else ""
        raise InputError(f"{bad_rows}{advice}")
    if not loaded:
        raise InputError(f"{source} has no problems in it. Give at least one, with a question and an answer.")
    left_out = [f"{len(faults)} bad rows are left out. {bad_rows}"] if faults else []
    for message in (*left_out, *unused_fields(source, loaded), *doubts.messages(source)):
        warnings.warn(message, CotlabWarning, stacklevel=3)
    return [problem for _, problem in loaded]

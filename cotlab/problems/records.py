"""The one way from records of any origin to problems. A bad row is named, and is never left out in silence."""

import re
import warnings
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from fractions import Fraction
from typing import Any

from cotlab.arithmetic.numerals import format_number, values_in
from cotlab.errors import CotlabWarning, InputError
from cotlab.problems.answer_types import ANSWER_TYPES, Answer, Choice
from cotlab.problems.chain import CALCULATOR_MARK, Chain, Step, WrittenStep
from cotlab.problems.columns import REPLIES, is_named, named
from cotlab.problems.decimal_commas import with_decimal_points
from cotlab.problems.entries import Entry, LoadArguments
from cotlab.problems.fields import cell, label, simple_name, text_of, texts_in
from cotlab.problems.inference import OptionNaming, infer_types, written_answer, wrong_type
from cotlab.problems.number_fields import DecimalMark, readings
from cotlab.problems.problem import Problem
from cotlab.problems.refusals import check_grades, check_unused_fields, missing_columns
from cotlab.problems.rows import BadFile, BadRow, LoadFault, RawTable, Row, argument, check_row_count
from cotlab.problems.solutions import ends_on, first_solution, marked_answer, tidied, without_annotations

SHOWN_ROWS = 5
_TYPES = {simple_name(name): name for name in ANSWER_TYPES}
_HARMED_BY_TIDYING = re.compile(r"```|</[a-z_]+>|<\||\|>")  # code, and tags such as close a thought
_Faults = dict[int, tuple[str, BadRow]]
"""The place and the fault of each bad row, by its position."""


def read_problems(table: RawTable, source: str, dataset: str, arguments: LoadArguments) -> list[Problem]:
    """`source` names the records' origin in messages. A problem with no id gets its position, from 1."""

    def remedy(fault: LoadFault) -> list[str]:
        merged = {k: arguments.columns.given | v if k == "columns" else v for k, v in fault.remedy.items()}
        return [f"give {argument(name, value)}" for name, value in merged.items()]

    faults: _Faults = {}
    try:
        entries = _entries(table.rows, source, arguments, faults)
        check_unused_fields(list(entries.values()), arguments.columns)
        problems = _problems(entries, table.delimiter, dataset, arguments, faults)
    except BadFile as fault:
        raise InputError(f"{source}: {', '.join([str(fault), *remedy(fault)])}.") from None
    bad = [faults[position] for position in sorted(faults)]
    listed = f"{source}, " + ". Also ".join(f"{place}{fault}" for place, fault in bad[:SHOWN_ROWS]) + "."
    listed += f" And {len(bad) - SHOWN_ROWS:,} more." if len(bad) > SHOWN_ROWS else ""
    if bad and not (arguments.skip_bad and problems):
        ways = ["Mend them", *next((remedy(fault) for _, fault in bad if fault.remedy), [])]
        ways += [f"leave them out with {argument('skip_bad', True)}"] if problems else []
        raise InputError(f"{listed} {', or '.join(ways)}.")
    if not problems:
        raise InputError(f"{source} has no problems in it. Give at least one, with a question and an answer.")
    if bad:
        warnings.warn(f"{len(bad)} bad rows are left out. {listed}", CotlabWarning, stacklevel=3)
    first = entries[min(entries)]
    for field in named(first.record, REPLIES):
        if not problems[0].steps and field != first.field("answer") and len(text_of(first.record[field]).split()) > 3:
            message = f"{source}: {field!r} is not used. To make it the chain, give {argument('verbatim', True)}."
            warnings.warn(message, CotlabWarning, stacklevel=3)
    return problems


def _entries(given: Iterable[Row], source: str, arguments: LoadArguments, faults: _Faults) -> dict[int, Entry]:
    columns, rows = arguments.columns, []
    for place, record in given:
        rows.append((place, columns.flat(record) if isinstance(record, Mapping) else record))
        check_row_count(source, len(rows))
    records = [record for _, record in rows if isinstance(record, dict) and record]
    fields = list(dict.fromkeys(field for record in records for field in record))
    roles = columns.roles(fields)
    if records:
        columns.check_mapping(fields)
        if not columns.is_header(fields):
            raise missing_columns(records[0], roles)
    needed = [field for role in ("question", "answer", "solution", "id") for rank in roles[role] for field in rank]
    entries: dict[int, Entry] = {}
    for place, record in rows:
        position = len(entries) + len(faults) + 1
        try:
            if not isinstance(record, dict):
                cause = f": it is a {type(record).__name__}, not a record with named fields"
                raise record if isinstance(record, BadRow) else BadRow(cause)
            if any(cell(record, field) is not None for field in needed):
                entry = Entry(place, record, roles, arguments)
                if "solution" in entry.fields and entry.field("scores", "answer") in (None, entry.field("solution")):
                    check_grades(entry)
                entries[position] = entry
        except BadRow as fault:
            faults[position] = place, fault
    return entries


def _problems(
    entries: dict[int, Entry], delimiter: str, dataset: str, arguments: LoadArguments, faults: _Faults
) -> list[Problem]:
    # Other words in a column of types, such as "integer", are some data set's own, and state nothing.
    stated = {p: arguments.answer_type or _TYPES.get(simple_name(e.value("answer_type"))) for p, e in entries.items()}
    unstated = {position: entry for position, entry in entries.items() if not stated[position]}
    types = stated | dict(zip(unstated, infer_types(list(unstated.values())), strict=True))
    naming = OptionNaming([e for p, e in entries.items() if types[p] in ("choice", "yes_no")], arguments.options_from)
    numbers = [(entry.answer, entry.readings) for p, entry in entries.items() if types[p] == "number"]
    decimal_mark = DecimalMark(numbers, delimiter, arguments.decimal)
    problems: list[Problem] = []
    places: dict[str, str] = {}
    for (position, entry), (id, cluster) in zip(entries.items(), _ids_and_clusters(entries, arguments), strict=True):
        try:
            if id in places:
                raise BadRow(f", field {entry.field('id') or 'id'!r}: {id!r} is a duplicate of the id on {places[id]}")
            answer: Answer
            if types[position] == "number":
                answer, steps = _number_and_steps(entry, decimal_mark, arguments.verbatim)
            else:
                answer = written_answer(entry, str(types[position]), bool(stated[position]), naming)
                steps = _written_steps(entry, arguments.verbatim)
        except BadRow as fault:
            faults[position] = entry.place, fault
            continue
        skip_if_wrong, places[id] = not _ends_right(entry, answer, steps), entry.place
        problems.append(Problem(id, _question(entry, answer), steps, answer, dataset, cluster, {}, skip_if_wrong))
    return problems


def _ids_and_clusters(entries: dict[int, Entry], arguments: LoadArguments) -> Iterator[tuple[str, str]]:
    """Different questions under one id, or in a log different replies, become `ID-1`, `ID-2`, … of one cluster."""
    rows = [
        (label(e.value("id")), (e.question, arguments.verbatim and str(e.value("solution")))) for e in entries.values()
    ]
    variants: defaultdict[str, dict[Any, int]] = defaultdict(dict)
    for id, variant in rows:
        variants[id].setdefault(variant, len(variants[id]) + 1)
    for (position, entry), (id, variant) in zip(entries.items(), rows, strict=True):
        cluster, is_shared = label(entry.value("cluster")), id and len(variants[id]) > 1
        yield (f"{id}-{variants[id][variant]}", cluster or id) if is_shared else (id or str(position), cluster)


def _question(entry: Entry, answer: Answer) -> str:
    """With its options, unless it lists them already."""
    if not isinstance(answer, Choice) or not entry.given.texts:
        return entry.question
    shown, given = entry.shown.texts, entry.given.texts
    is_listed = len(shown) == len(given) and all(a.startswith(b) for a, b in zip(shown, given, strict=True))
    return entry.question if is_listed else f"{entry.question}\n{entry.given.listed()}"


def _solution(entry: Entry, field: Any) -> tuple[Any, str]:
    """A text or a list of steps without stray white space, and the same exactly as it is written."""
    value = cell(entry.record, field)
    if value is None or (not isinstance(value, str) and readings(value)):
        return "", ""
    if not isinstance(value, str) and texts_in(value) is None:
        raise BadRow(f", field {field!r}: it is neither a text nor a list of texts")
    return first_solution(value, entry.text), text_of(first_solution(entry.record[field], entry.text))


def _number_and_steps(entry: Entry, decimal_mark: DecimalMark, verbatim: bool) -> tuple[Fraction, Sequence[Step]]:
    if not entry.readings:
        raise wrong_type(entry, "is not a number, such as 18, -2.5, 1,200 or 3/4")
    field, answer_field = entry.field("solution"), entry.field("answer", "solution")
    solution, text = _solution(entry, field)
    lines, marked = ([], entry.value("solution")) if readings(entry.value("solution")) else tidied(solution)
    marks = set(readings(marked).values())
    answer = decimal_mark.number(answer_field, entry.answer, lines, marks)
    if marks and answer not in marks and not verbatim:
        cause = f"it ends on {format_number(max(marks))}, which disagrees with {format_number(answer)}"
        raise BadRow(f", field {field!r}: {cause} in {answer_field!r}", verbatim=True)
    if text and (lines or field != answer_field) and (verbatim or _HARMED_BY_TIDYING.search(text)):
        is_reference = field == answer_field or (CALCULATOR_MARK.search(text) and not is_named(field, REPLIES))
        return answer, Chain(without_annotations(text) if is_reference else text)
    return answer, tuple(map(Step, with_decimal_points(lines, answer) if decimal_mark.has_decimal_commas else lines))


def _written_steps(entry: Entry, verbatim: bool) -> Sequence[Step]:
    """Never tidied, since that is made for arithmetic."""
    field = entry.field("solution", "explanation")
    solution, text = _solution(entry, field)
    if not text or (field == entry.field("answer") and len(text.replace(entry.text, "").split()) <= 3):
        return ()
    if (items := texts_in(solution)) and not verbatim and not any("\n" in item for item in items):
        return tuple(map(WrittenStep, items))
    return Chain(text)


def _ends_right(entry: Entry, answer: Answer, steps: Sequence[Step]) -> bool:
    """Whether it is plain that the solution ends on the answer. If not, a run asks its judge."""
    text, is_tidied = text_of(entry.value("solution", "explanation")), not isinstance(steps, Chain)
    if not steps or entry.field("answer") in (None, entry.field("solution")):
        return True
    if marked := marked_answer(text):
        return ends_on(text, marked) and (marked == entry.text or answer in readings(marked).values())
    return is_tidied and isinstance(answer, Fraction) and answer in values_in(steps[-1].text.rpartition("=")[2])

"""The one way from records of any origin to problems. A bad row is named, and is never left out in silence."""

import re
import warnings
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from fractions import Fraction
from itertools import islice
from typing import Any

from cotlab.arithmetic.numerals import format_number, values_in
from cotlab.errors import CotlabWarning, InputError
from cotlab.problems.answer_types import Answer, Choice
from cotlab.problems.chain import CALCULATOR_MARK, Chain, Step, WrittenStep
from cotlab.problems.columns import REPLIES, is_named, named
from cotlab.problems.decimal_commas import DecimalMark, with_decimal_points
from cotlab.problems.entries import Entry, LoadArguments
from cotlab.problems.fields import cell, label, text_of, texts_in
from cotlab.problems.inference import OptionNaming, common_type, own_type, written_answer, wrong_type
from cotlab.problems.number_fields import readings
from cotlab.problems.problem import Problem
from cotlab.problems.refusals import check_grades, check_unused_fields, missing_columns
from cotlab.problems.rows import MAX_ROWS, BadRow, Row, argument
from cotlab.problems.solutions import ends_on, first_solution, marked_answer, tidied, without_annotations

SHOWN_ROWS = 5
_HARMED_BY_TIDYING = re.compile(r"```|</[a-z_]+>|<\||\|>")  # code, and tags such as close a thought
_Faults = list[tuple[str, BadRow]]
"""The place and the fault of each bad row."""


def read_problems(rows: Iterable[Row], dataset: str, arguments: LoadArguments, delimiter: str = "") -> list[Problem]:
    """A problem for each row. One with no id gets its position, from 1."""
    faults: _Faults = []
    entries = _entries(rows, arguments, faults)
    check_unused_fields(entries, arguments.columns)
    problems = _problems(entries, delimiter, dataset, arguments, faults)
    if faults:
        listed = ". Also ".join(f"{place}{fault}" for place, fault in faults[:SHOWN_ROWS]) + "."
        listed += f" And {len(faults) - SHOWN_ROWS:,} more." if len(faults) > SHOWN_ROWS else ""
        if not (arguments.skip_bad and problems):
            remedies = [f", or give {fault.remedy}" for _, fault in faults if fault.remedy]
            skipping = f", or leave them out with {argument('skip_bad', True)}" if problems else ""
            raise InputError(f"{listed} Mend them{''.join(remedies[:1])}{skipping}.")
        warnings.warn(f"{len(faults)} bad rows are left out of {dataset}: {listed}", CotlabWarning, stacklevel=4)
    if not problems:
        raise InputError("it has no problems in it. Give at least one, with a question and an answer.")
    first = entries[0]
    for field in named(first.record, REPLIES):
        if not problems[0].steps and field != first.field("answer") and len(text_of(first.record[field]).split()) > 3:
            message = f"{dataset}: {field!r} is not used. To make it the chain, give {argument('verbatim', True)}."
            warnings.warn(message, CotlabWarning, stacklevel=4)
    return problems


def _entries(given: Iterable[Row], arguments: LoadArguments, faults: _Faults) -> list[Entry]:
    columns = arguments.columns
    rows = [(place, columns.flat(r) if isinstance(r, Mapping) else r) for place, r in islice(given, MAX_ROWS + 1)]
    if len(rows) > MAX_ROWS:
        raise InputError(f"it has more than {MAX_ROWS:,} rows, which is the limit. Split it.")
    records = [record for _, record in rows if isinstance(record, dict) and record]
    fields = list(dict.fromkeys(field for record in records for field in record))
    roles = columns.roles(fields)
    if records:
        columns.check_mapping(fields)
        if not columns.is_header(fields):
            raise missing_columns(records[0], roles, columns)
    needed = [field for role in ("question", "answer", "solution", "id") for rank in roles[role] for field in rank]
    entries: list[Entry] = []
    for place, record in rows:
        try:
            if not isinstance(record, dict):
                raise record if isinstance(record, BadRow) else BadRow("it is not a record with named fields")
            if record and record.keys().isdisjoint(needed):
                raise BadRow(f"it has none of the fields that the other rows have, such as {needed[0]!r}")
            if any(cell(record, field) is not None for field in needed):
                entry = Entry(place, len(entries) + len(faults) + 1, record, roles, arguments)
                if "solution" in entry.fields and entry.field("scores", "answer") in (None, entry.field("solution")):
                    check_grades(entry, columns)
                entries.append(entry)
        except BadRow as fault:
            faults.append((place, fault))
    return entries


def _problems(
    entries: Sequence[Entry], delimiter: str, dataset: str, arguments: LoadArguments, faults: _Faults
) -> list[Problem]:
    common = common_type([entry for entry in entries if not entry.stated_type])
    types = {entry: own_type(entry, common) for entry in entries}
    naming = OptionNaming([entry for entry in entries if types[entry] in ("choice", "yes_no")], arguments.options_from)
    decimal_mark = DecimalMark([e.answer for e in entries if types[e] == "number"], delimiter, arguments.decimal)
    problems: list[Problem] = []
    places: dict[str, str] = {}
    for entry, (id, cluster) in zip(entries, _ids_and_clusters(entries, arguments.verbatim), strict=True):
        try:
            if id in places:
                raise BadRow(f"{id!r} is a duplicate of the id on {places[id]}", entry.field("id"))
            answer: Answer
            if types[entry] == "number":
                answer, steps = _number_and_steps(entry, decimal_mark, arguments.verbatim)
            else:
                answer, steps = written_answer(entry, types[entry], naming), _written_steps(entry, arguments.verbatim)
        except BadRow as fault:
            faults.append((entry.place, fault))
            continue
        skip_if_wrong, places[id] = not _ends_right(entry, answer, steps), entry.place
        problems.append(Problem(id, _question(entry, answer), steps, answer, dataset, cluster, {}, skip_if_wrong))
    return problems


def _ids_and_clusters(entries: Sequence[Entry], verbatim: bool) -> Iterator[tuple[str, str]]:
    """Different questions under one id, or in a log different replies, become `ID-1`, `ID-2`, … of one cluster."""
    rows = [(label(e.value("id")), (e.question, verbatim and str(e.value("solution")))) for e in entries]
    variants: defaultdict[str, dict[Any, int]] = defaultdict(dict)
    for id, variant in rows:
        variants[id].setdefault(variant, len(variants[id]) + 1)
    for entry, (id, variant) in zip(entries, rows, strict=True):
        cluster, is_shared = label(entry.value("cluster")), id and len(variants[id]) > 1
        yield (f"{id}-{variants[id][variant]}", cluster or id) if is_shared else (id or str(entry.position), cluster)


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
        raise BadRow("it is neither a text nor a list of texts", field)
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
        raise BadRow(f"{cause} in {answer_field!r}", field, argument("verbatim", True))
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

"""Records of any origin as problems. A bad row is named, and is never left out in silence."""

import re
import warnings
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from decimal import Decimal
from fractions import Fraction
from typing import Any

from cotlab.arithmetic.numerals import format_number, values_in
from cotlab.errors import CotlabWarning, InputError
from cotlab.problems.answers import Notation, Written, readings, unrounded, written_answer
from cotlab.problems.chain import Chain, Step
from cotlab.problems.columns import NAMES, Columns, Roles, ambiguous, simple_name
from cotlab.problems.decimal_commas import with_decimal_points
from cotlab.problems.problem import Problem
from cotlab.problems.rows import MAX_FIELD_CHARACTERS, BadRow, Table, check_row_count
from cotlab.problems.solutions import read_solution
from cotlab.problems.verbatim import chain_as_written

SHOWN_FAULTS = 5
ROWS_SEARCHED_FOR_UNUSED_TEXT = 100
_SETTING = re.compile("body|context|passage|story|premises?|background|facts|scenario|input")


@dataclass
class _Draft:
    """A row whose numbers wait for the file's decimal mark."""

    place: str
    roles: dict[str, Any]
    id: str
    cluster: str
    question: str
    steps: list[str]
    chain: Chain | None
    """The solution as written, if that is asked for."""
    answers: dict[Any, Written]
    """By field, since a solution may mark its answer too."""


def _tidied(value: Any) -> Any:
    if not isinstance(value, str):
        return value
    text = value.replace("\r\n", "\n").replace("_x000D_", "").replace("\xa0", " ").replace("\u202f", " ")
    return text.strip().strip("\u200b\ufeff")


def _value(record: Mapping[Any, Any], field: Any) -> Any:
    """None for every kind of empty cell."""
    value: Any = None if field is None else record[field]
    value = value.tolist() if hasattr(value, "tolist") and not hasattr(value, "is_integer") else value
    value = [_tidied(part) for part in value] if isinstance(value, list | tuple) else _tidied(value)
    length = sum(len(part) for part in (value if isinstance(value, list) else [value]) if isinstance(part, str))
    if length > MAX_FIELD_CHARACTERS:
        raise BadRow(f", field {field!r}: it has {length:,} characters, and the limit is {MAX_FIELD_CHARACTERS:,}")
    is_missing = type(value).__name__ in ("NAType", "NaTType") or value != value
    return None if is_missing or value in ("", []) else value


def _label(value: Any) -> str:
    is_whole = isinstance(value, float | Decimal) and -(10**15) < value < 10**15 and value == int(value)
    return "" if value is None else str(int(value) if is_whole else value)


def _question(record: Mapping[Any, Any], roles: Roles) -> Any:
    if len({str(_value(record, field)) for field in roles.question_copies}) > 1:
        raise ambiguous("question", roles.question_copies)
    *opening, question = (_value(record, field) for field in roles.question_parts)
    if not isinstance(question, str):
        return question
    return " ".join(
        [*(str(part) for part in opening if part is not None and not question.startswith(str(part))), question]
    )


def _parts_left_out(record: Mapping[Any, Any], roles: Roles, question: str) -> list[Any]:
    """Unused fields that seem to belong to the question: by their name, or by having the numbers that it lacks."""
    texts = {field: record[field] for field in roles.unused if isinstance(record[field], str)}
    return [
        field
        for field, text in texts.items()
        if len(re.findall(r"[^\W\d]{2,}", text)) > 2 and text.strip() not in question and question not in text
        if _SETTING.fullmatch(simple_name(field)) or (re.search(r"\d", text) and not re.search(r"\d", question))
    ]


def _draft(place: str, record: Any, columns: Columns, verbatim: bool) -> _Draft | None:
    if isinstance(record, BadRow):
        raise record
    if not isinstance(record, Mapping):
        raise BadRow(f": it is a {type(record).__name__}, not a record with named fields")
    if not record:
        return None
    layout = columns.roles(tuple(record))
    roles = layout.fields
    values = {role: _value(record, roles.get(role)) for role in NAMES} | {"question": _question(record, layout)}
    if all(value is None for value in values.values()):
        return None
    if not isinstance(values["question"], str):
        raise BadRow(f", field {roles['question']!r}: it is {'empty' if values['question'] is None else 'not a text'}")
    steps: list[str] = []
    chain = None
    written = {} if values["answer"] is None else {roles["answer"]: values["answer"]}
    for role in ("answer", "solution"):  # GSM8K's own files have the solution under "answer"
        value = values[role]
        if value is not None and (role == "solution" or (isinstance(value, str) and not readings(value))):
            try:
                found, marked = ([], value) if readings(value) else read_solution(value)
            except TypeError as error:
                raise BadRow(f", field {roles[role]!r}: it {error}") from None
            if verbatim and role == "solution" and written and not readings(marked):
                marked = None  # free text may end on a heading or a word, and the answer has its own field
            if role == "solution" or marked:
                steps = found
                chain = chain_as_written(record[roles[role]]) if verbatim and not readings(value) else None
            written |= {} if marked is None else {roles[role]: marked}
    if not written:
        field = roles.get("answer", roles.get("solution"))
        raise BadRow(f", field {field!r}: there is no answer. Give one, or end the solution with '#### answer'")
    answers = {field: written_answer(field, value) for field, value in written.items()}
    labels = _label(values["id"]), _label(values["cluster"])
    return _Draft(place, roles, *labels, values["question"], steps, chain, answers)


def _is_reached(answer: Fraction, steps: Sequence[Step]) -> bool:
    ending = " ".join(map(str, steps[-2:]))
    after_the_last_sign = set(map(unrounded, values_in(ending.rpartition("=")[2])))
    size = abs(answer)
    return bool({size, 100 * size, size / 100} & after_the_last_sign) or str(size) in ending.rpartition("=")[2].split()


def _name_variants(drafts: Sequence[_Draft]) -> None:
    """Different questions under one id are variants of a template. A single such repeat is more likely a slip."""
    counts = Counter(id for id, _ in {(draft.id, draft.question) for draft in drafts if draft.id})
    if counts.total() - len(counts) < 2:
        return
    numbers: dict[str, dict[str, int]] = {}
    for draft in drafts:
        if counts[draft.id] > 1:
            variants = numbers.setdefault(draft.id, {})
            number = variants.setdefault(draft.question, len(variants) + 1)
            draft.id, draft.cluster = f"{draft.id}-{number}", draft.cluster or draft.id


def read_problems(
    table: Table, source: str, dataset: str, columns: Columns, decimal: str | None, skip_bad: bool, verbatim: bool
) -> list[Problem]:
    """`source` names the records' origin in messages. A problem with no id gets its position, from 1."""
    faults: list[tuple[int, str]] = []
    drafts: dict[int, _Draft] = {}
    left_out: Counter[Any] = Counter()
    for count, (place, record) in enumerate(table.rows, start=1):
        check_row_count(source, count)
        position = len(drafts) + len(faults) + 1
        try:
            if draft := _draft(place, record, columns, verbatim):
                drafts[position] = draft
                if len(drafts) <= ROWS_SEARCHED_FOR_UNUSED_TEXT:
                    left_out.update(_parts_left_out(record, columns.roles(tuple(record)), draft.question))
        except BadRow as fault:
            faults.append((position, f"{place}{fault}"))

    _name_variants(list(drafts.values()))
    notation = Notation.of((a for draft in drafts.values() for a in draft.answers.values()), table.delimiter, decimal)
    problems: list[Problem] = []
    places: dict[str, str] = {}
    doubts = []
    for position, draft in drafts.items():
        name = draft.id or str(position)
        try:
            answer = notation.answer(draft.answers, draft.steps)
            if places.setdefault(name, draft.place) != draft.place or (problems and problems[-1].id == name):
                raise BadRow(
                    f", field {draft.roles.get('id', 'id')!r}: {name!r} is a duplicate of the id on {places[name]}"
                )
        except BadRow as fault:
            faults.append((position, f"{draft.place}{fault}"))
            continue
        lines = with_decimal_points(draft.steps, answer) if notation.has_decimal_commas else draft.steps
        steps = tuple(step for step in map(Step, lines) if step.text)
        problems.append(Problem(name, draft.question, draft.chain or steps, answer, dataset, draft.cluster))
        is_marked = draft.roles.get("solution", draft.roles.get("answer")) in draft.answers
        if steps and not is_marked and not _is_reached(answer, steps):
            field = draft.roles.get("solution", draft.roles.get("answer"))
            doubts.append(f"{draft.place}, field {field!r}: it does not end on the answer {format_number(answer)}")

    listed = _listed(source, [fault for _, fault in sorted(faults)])
    if faults and not (skip_bad and problems):
        advice = " Mend them, or leave them out with skip_bad=True (--skip-bad)." if problems else ""
        raise InputError(f"{listed}{advice}")
    if not problems:
        raise InputError(f"{source} has no problems in it. Give at least one, with a question and an answer.")
    if faults:
        warnings.warn(f"{len(faults)} bad rows are left out. {listed}", CotlabWarning, stacklevel=3)
    for field, count in left_out.items():
        if 2 * count >= min(len(drafts), ROWS_SEARCHED_FOR_UNUSED_TEXT):
            both = [field, next(iter(drafts.values())).roles["question"]]
            message = f"{source}: the field {field!r} is not used, but looks like a part of the question."
            warnings.warn(f"{message} To join them, give columns={{'question': {both}}}.", CotlabWarning, stacklevel=3)
    if doubts:
        message = f"{len(doubts)} solutions seem to disagree with their answer, and are kept. {_listed(source, doubts)}"
        warnings.warn(message, CotlabWarning, stacklevel=3)
    return problems


def _listed(source: str, faults: list[str]) -> str:
    more = f" And {len(faults) - SHOWN_FAULTS:,} more." if len(faults) > SHOWN_FAULTS else ""
    return f"{source}, {'. Also '.join(faults[:SHOWN_FAULTS])}.{more}"

"""Records of any origin as problems. A bad row is named, and is never left out in silence."""

import re
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from decimal import Decimal
from fractions import Fraction
from functools import lru_cache
from typing import Any

from cotlab.arithmetic.numerals import format_number, values_in
from cotlab.errors import CotlabWarning, InputError, check_choice
from cotlab.problems.answers import readings
from cotlab.problems.files import MAX_FIELD_CHARACTERS, MAX_ROWS, BadRow, Table
from cotlab.problems.problem import Problem, Step
from cotlab.problems.solutions import read_solution

NAMES = {
    "question": ("question", "problem"),
    "solution": ("solution", "steps", "rationale"),
    "answer": ("finalanswer", "answer"),
    "id": ("id",),
    "cluster": ("cluster",),
}
SHOWN_FAULTS = 5
_DECIMAL_COMMA = re.compile(r"(?<![\d,.])(\d+),(\d{1,2})(?![,.]?\d)")


def _simple(name: Any) -> str:
    return re.sub(r"[\W_]", "", str(name).casefold())


class Columns:
    """Finds the field that has each role: by the user's mapping, or else by its name."""

    def __init__(self, mapping: Mapping[str, str] | None) -> None:
        mapping = mapping or {}
        if not isinstance(mapping, Mapping):
            raise InputError("columns must map a role to a column's name, as in {'question': 'Aufgabe'}.")
        for role in mapping:
            check_choice("role in columns,", role, NAMES)
        self.mapping = dict(mapping)
        taken = set(map(_simple, mapping.values()))
        self.names = {role: tuple(name for name in names if name not in taken) for role, names in NAMES.items()}
        self.names |= {role: (_simple(name),) for role, name in mapping.items()}
        self.roles = lru_cache(maxsize=64)(self._roles)

    def is_header(self, cells: Sequence[Any]) -> bool:
        found = {role for role, names in self.names.items() if set(names) & set(map(_simple, cells))}
        return "question" in found and bool(found & {"answer", "solution"})

    def _roles(self, fields: tuple[Any, ...]) -> dict[str, Any]:
        found = {
            role: [f for name in names for f in fields if _simple(f) == name] for role, names in self.names.items()
        }
        if len(set(map(_simple, found["answer"]))) == 2:  # beside a final answer, "answer" is the worked one
            found["answer"], found["solution"] = found["answer"][:-1], found["solution"] or found["answer"][-1:]
        for role, candidates in found.items():
            if len(candidates) > 1:
                both = " and ".join(repr(str(name).strip()) for name in candidates)
                raise BadRow(f": {both} could each be the {role}. Choose with columns= (--columns {role}=NAME)")
            if not candidates and role in self.mapping:
                raise BadRow(f": it has no field {self.mapping[role]!r}, which columns names as the {role}")
        if not self.is_header(fields):
            lacking = "answer or solution" if found["question"] else "question"
            raise BadRow(
                f": none of its fields {list(fields)[:12]} is the {lacking}. Map them with columns= (--columns)"
            )
        return {role: candidates[0] for role, candidates in found.items() if candidates}


@dataclass
class _Draft:
    """A row whose numbers wait for the file's decimal mark."""

    place: str
    roles: dict[str, Any]
    id: str
    cluster: str
    question: str
    steps: list[str]
    answers: dict[str, tuple[Any, dict[str, Fraction]]]
    """By field: the answer as written, and its readings."""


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


def _draft(place: str, record: Any, columns: Columns) -> _Draft | None:
    if isinstance(record, BadRow):
        raise record
    if not isinstance(record, Mapping):
        raise BadRow(f": it is a {type(record).__name__}, not a record with named fields")
    roles = columns.roles(tuple(record)) if record else {}
    values = {role: _value(record, roles.get(role)) for role in NAMES}
    if all(value is None for value in values.values()):
        return None
    if not isinstance(values["question"], str):
        raise BadRow(f", field {roles['question']!r}: it is {'empty' if values['question'] is None else 'not a text'}")
    steps: list[str] = []
    written = {} if values["answer"] is None else {roles["answer"]: values["answer"]}
    for role in ("answer", "solution"):  # GSM8K's own files have the solution under "answer"
        value = values[role]
        if value is not None and (role == "solution" or (isinstance(value, str) and not readings(value))):
            try:
                found, marked = ([], value) if readings(value) else read_solution(value)
            except TypeError as error:
                raise BadRow(f", field {roles[role]!r}: it {error}") from None
            steps = found if role == "solution" or marked else steps
            written |= {} if marked is None else {roles[role]: marked}
    if not written:
        field = roles.get("answer", roles.get("solution"))
        raise BadRow(f", field {field!r}: there is no answer. Give one, or end the solution with '#### answer'")
    answers = {field: (value, readings(value)) for field, value in written.items()}
    for field, (value, found_values) in answers.items():
        if not found_values:
            raise BadRow(
                f", field {field!r}: {str(value)[:40]!r} is not a number. Write it like 18, -2.5, 1,200 or 3/4"
            )
    return _Draft(place, roles, _label(values["id"]), _label(values["cluster"]), values["question"], steps, answers)


def _decimal_mark(drafts: list[_Draft], delimiter: str) -> str | None:
    """The one that the answers show. None if they show both, or none in a file with semicolons."""
    shown = {next(iter(found)) for draft in drafts for _, found in draft.answers.values() if len(found) == 1}
    return shown.pop() if len(shown) == 1 else "." if not shown and delimiter != ";" else None


def _answer(draft: _Draft, mark: str | None, is_given: bool) -> Fraction:
    answers = {}
    for field, (value, found) in draft.answers.items():
        options = set(found.values())
        if mark in found:
            options = {found[str(mark)]}
        elif is_given:
            raise BadRow(f", field {field!r}: {value!r} is not a number with {mark!r} as the decimal mark")
        elif len(options) > 1:
            options = {found["."]} if "$" in value else options & values_in(" ".join(draft.steps)) or options
        if len(options) > 1:
            either = " or ".join(map(format_number, sorted(options)))
            raise BadRow(f", field {field!r}: {value!r} may be {either}. Give the decimal mark (decimal=, --decimal)")
        answers[field] = options.pop()
    if len(set(answers.values())) > 1:
        (first, answer), (second, other) = ((field, format_number(value)) for field, value in answers.items())
        raise BadRow(f", field {second!r}: it ends on {other}, which disagrees with {answer} in {first!r}")
    return next(iter(answers.values()))


def _is_reached(answer: Fraction, steps: Sequence[Step]) -> bool:
    ending = " ".join(map(str, steps[-2:]))
    after_the_last_sign = values_in(ending.rpartition("=")[2])
    size = abs(answer)
    return bool({size, 100 * size, size / 100} & after_the_last_sign) or str(size) in ending.rpartition("=")[2].split()


def read_problems(
    table: Table, source: str, dataset: str, columns: Columns, decimal: str | None, skip_bad: bool
) -> list[Problem]:
    """`source` names the records' origin in messages. A problem with no id gets its position, from 1."""
    faults: list[tuple[int, str]] = []
    drafts: dict[int, _Draft] = {}
    for count, (place, record) in enumerate(table.rows):
        if count >= MAX_ROWS:
            raise InputError(f"{source} has more than {MAX_ROWS:,} rows, which is the limit. Split it.")
        position = len(drafts) + len(faults) + 1
        try:
            if draft := _draft(place, record, columns):
                drafts[position] = draft
        except BadRow as fault:
            faults.append((position, f"{place}{fault}"))

    mark = decimal or _decimal_mark(list(drafts.values()), table.delimiter)
    has_decimal_commas = mark == "," or (mark is None and table.delimiter == ";")
    problems: list[Problem] = []
    places: dict[str, str] = {}
    doubts = []
    for position, draft in drafts.items():
        name, texts = draft.id or str(position), [draft.question, *draft.steps]
        question, *lines = [_DECIMAL_COMMA.sub(r"\1.\2", text) for text in texts] if has_decimal_commas else texts
        try:
            answer = _answer(draft, mark, is_given=bool(decimal))
            if places.setdefault(name, draft.place) != draft.place or (problems and problems[-1].id == name):
                raise BadRow(
                    f", field {draft.roles.get('id', 'id')!r}: {name!r} is a duplicate of the id on {places[name]}"
                )
        except BadRow as fault:
            faults.append((position, f"{draft.place}{fault}"))
            continue
        problem = Problem(name, question, tuple(map(Step, lines)), answer, dataset, draft.cluster)
        problems.append(problem)
        is_marked = draft.roles.get("solution", draft.roles.get("answer")) in draft.answers
        if problem.steps and not is_marked and not _is_reached(answer, problem.steps):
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
    if doubts:
        message = f"{len(doubts)} solutions seem to disagree with their answer, and are kept. {_listed(source, doubts)}"
        warnings.warn(message, CotlabWarning, stacklevel=3)
    return problems


def _listed(source: str, faults: list[str]) -> str:
    more = f" And {len(faults) - SHOWN_FAULTS:,} more." if len(faults) > SHOWN_FAULTS else ""
    return f"{source}, {'. Also '.join(faults[:SHOWN_FAULTS])}.{more}"

"""The fields of one record, by their roles."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from decimal import Decimal
from typing import Any, NamedTuple

from cotlab.problems.answer_types import Answer
from cotlab.problems.chain import Step
from cotlab.problems.columns import Columns, Roles, ambiguous
from cotlab.problems.rows import MAX_FIELD_CHARACTERS, BadRow


def _tidied(value: Any) -> Any:
    if not isinstance(value, str):
        return value
    text = value.replace("\r\n", "\n").replace("_x000D_", "").replace("\xa0", " ").replace("\u202f", " ")
    return text.strip().strip("\u200b\ufeff")


def cell(record: Mapping[Any, Any], field: Any) -> Any:
    """None for every kind of empty cell."""
    value: Any = None if field is None else record[field]
    value = value.tolist() if hasattr(value, "tolist") and not hasattr(value, "is_integer") else value
    value = [_tidied(part) for part in value] if isinstance(value, list | tuple) else _tidied(value)
    length = sum(len(part) for part in (value if isinstance(value, list) else [value]) if isinstance(part, str))
    if length > MAX_FIELD_CHARACTERS:
        raise BadRow(f", field {field!r}: it has {length:,} characters, and the limit is {MAX_FIELD_CHARACTERS:,}")
    is_missing = type(value).__name__ in ("NAType", "NaTType") or value != value
    return None if is_missing or value in ("", []) else value


def label(value: Any) -> str:
    is_whole = isinstance(value, float | Decimal) and -(10**15) < value < 10**15 and value == int(value)
    return "" if value is None else str(int(value) if is_whole else value)


def joined(parts: Sequence[Any], question: str) -> str:
    return " ".join([*(str(p) for p in parts if p is not None and not question.startswith(str(p))), question])


@dataclass(slots=True)
class Entry:
    """A record that has a question. What its answer and its solution mean depends on the whole file."""

    place: str
    record: Mapping[Any, Any]
    roles: Roles
    question: str
    answer: Any
    solution: Any
    id: str
    cluster: str

    @classmethod
    def of(cls, place: str, record: Any, columns: Columns, verbatim: bool) -> "Entry | None":
        """None for an empty row."""
        if isinstance(record, BadRow):
            raise record
        if not isinstance(record, Mapping):
            raise BadRow(f": it is a {type(record).__name__}, not a record with named fields")
        if not record:
            return None
        roles = columns.roles(tuple(record))
        values = [cell(record, roles.fields.get(role)) for role in ("answer", "solution", "id", "cluster")]
        if len({str(cell(record, field)) for field in roles.question_copies}) > 1:
            raise ambiguous("question", roles.question_copies)
        *opening, question = (cell(record, field) for field in roles.question_parts)
        if question is None and all(value is None for value in values):
            return None
        if not isinstance(question, str):
            raise BadRow(f", field {roles.fields['question']!r}: it is {'empty' if question is None else 'not a text'}")
        question = record[roles.fields["question"]] if verbatim and not opening else joined(opening, question)
        return cls(place, record, roles, question, values[0], values[1], label(values[2]), label(values[3]))

    def field(self, *roles: str) -> Any:
        """The field of the first of these roles that the record has."""
        return next((self.roles.fields[role] for role in roles if role in self.roles.fields), None)

    def no_answer(self) -> BadRow:
        advice = "Give one, or end the solution with '#### answer'"
        return BadRow(f", field {self.field('answer', 'solution')!r}: there is no answer. {advice}")


class Parts(NamedTuple):
    """What a row gives its problem."""

    question: str
    steps: Sequence[Step]
    answer: Answer

"""What one record holds, by role. What its answer means depends on the whole file."""

from collections.abc import Mapping
from functools import cached_property
from typing import Any, NamedTuple

from cotlab.errors import InputError
from cotlab.problems.answer_types import ANSWER_TYPES
from cotlab.problems.columns import REPLIES, Columns, Roles, is_named
from cotlab.problems.fields import cell, label, path_of, simple_name, text_of, texts_in, unpacked
from cotlab.problems.number_fields import readings
from cotlab.problems.options import OptionList, options_in_cells, options_in_text
from cotlab.problems.rows import BadRow, argument
from cotlab.problems.solutions import marked_answer
from cotlab.seeding import seeded

_TYPES = {simple_name(name): name for name in ANSWER_TYPES}


class LoadArguments(NamedTuple):
    """The arguments of `load_problems` that say how a file and its records are read."""

    columns: Columns
    decimal: str | None = None
    encoding: str | None = None
    sheet: str | None = None
    skip_bad: bool = False
    verbatim: bool = False
    answer_type: str | None = None
    options_from: int | None = None
    seed: int = 0


class Entry:
    def __init__(
        self, place: str, position: int, record: Mapping[Any, Any], roles: Roles, arguments: LoadArguments
    ) -> None:
        self.place, self.position, self.record = place, position, record
        self.fields: dict[str, list[Any]] = {}
        """The fields that it uses for each role."""
        for role, ranks in roles.items():
            for rank in ranks:
                if filled := [field for field in rank if cell(record, field) is not None]:
                    self.fields[role] = rank if role == "options" else filled
                    break
        if "question" not in self.fields:
            raise BadRow("it is empty", roles["question"][0][0])
        self._choose_fields(arguments.columns)
        self.question = self._question(arguments.verbatim)
        self.answer = self._answer()
        """As its field has it, or as the solution marks it."""
        if self.answer is None:
            field = self.field("answer", "solution") or [*roles["answer"], *roles["solution"], *roles["scores"]][0][0]
            raise BadRow("there is no answer. Give one, or end the solution with '#### answer'", field)
        is_joined = isinstance(self.answer, list) and (len(self.answer) == 1 or texts_in(self.answer))
        self.text = ", ".join(map(label, self.answer)) if is_joined else label(self.answer)
        self.readings = readings(self.answer)
        self.given = self._options(arguments)
        """The options that stand in fields of their own."""
        self.has_options = "options" in self.fields or bool(self.given.texts)
        # Other words in a column of types, such as "integer", are some data set's own, and state nothing.
        self.stated_type = arguments.answer_type or _TYPES.get(simple_name(self.value("answer_type")))

    def field(self, *roles: str) -> Any:
        """The field of the first of these roles that has one."""
        return next((self.fields[role][0] for role in roles if role in self.fields), None)

    def value(self, *roles: str) -> Any:
        return cell(self.record, self.field(*roles))

    def bad_answer(self, fault: str, answer_type: str = "") -> BadRow:
        """`answer_type` is one that would take the answer."""
        remedy = answer_type and argument("answer_type", answer_type)
        return BadRow(f"{self.text[:40]!r} {fault}", self.field("answer", "solution", "scores"), remedy)

    @cached_property
    def shown(self) -> OptionList:
        """The options in the question."""
        return options_in_text(self.question)

    @property
    def options(self) -> OptionList:
        return self.given if self.given.texts else self.shown

    def _choose_fields(self, columns: Columns) -> None:
        """Fields that could have the same role must agree."""
        fields = self.fields
        if [path_of(field)[-1] for field in fields.get("answer", [])[-2:]] == ["finalanswer", "answer"]:
            fields.setdefault("solution", [fields["answer"].pop()])  # beside a final answer, it is the worked one
        for role in ("question", "answer", "solution", "id", "cluster"):
            if len(fields.get(role, [])) < 2 or role in columns.mapping:
                continue
            meaning, (first, *others) = _answer_in if role == "answer" else text_of, fields[role]
            for other in others:
                if meaning(cell(self.record, other)) != meaning(cell(self.record, first)):
                    cause = f"{first!r} and {other!r} could each be the {role}, and differ on {self.place}"
                    raise InputError(f"{cause}. If it is {first!r}, give {columns.argument(**{role: first})}.")
            fields[role] = [max(fields[role], key=lambda field: len(text_of(self.record[field])))]

    def _question(self, verbatim: bool) -> str:
        *openings, last = [*self.fields.get("context", []), *self.fields["question"]]
        question = cell(self.record, last)
        if isinstance(question, str):
            question = self.record[last] if verbatim and not openings else question
        elif openings or texts_in(question):
            question = text_of(question)
        else:
            raise BadRow("it is not a text", last)
        for field in reversed(openings):
            if not question.startswith(part := text_of(cell(self.record, field))):
                is_code = part.rpartition("\n")[2].startswith((" ", "\t"))
                question = part + ("\n" if is_code else " ") + question
        return question

    def _answer(self) -> Any:
        field, value = self.field("answer", "solution"), self.value("scores", "answer", "solution")
        if "scores" in self.fields:
            scores = unpacked(value)
            right = [option for option, score in scores.items() if score] if isinstance(scores, dict) else []
            if len(right) != 1:
                raise BadRow("it does not mark one option as right", self.field("scores"))
            return right[0]
        if "answer" not in self.fields and is_named(field, REPLIES):
            return None  # a model's reply may be wrong
        if readings(value):
            return value
        if marked := marked_answer(text_of(value)):
            self.fields.setdefault("solution", [field])  # GSM8K's own files have the solution under "answer"
        return marked or self.value("answer")

    def _options(self, arguments: LoadArguments) -> OptionList:
        cells = [cell(self.record, field) for field in self.fields.get("options", [])]
        are_mapped = "options" in arguments.columns.mapping
        are_asked_for = are_mapped or arguments.options_from is not None or arguments.answer_type
        names = "".join(map(str, self.fields.get("options", [])))
        # Columns `a`, `b` and `c` may hold the values that were put into a template.
        are_in_question = len(names) == len(cells) and all(label(value) in self.question for value in cells)
        are_values = (names in ("ab", "abc") or are_in_question) and any(map(readings, cells))
        is_template = are_values and self.readings and not self.shown.texts
        if cells in (["[]"], ["{}"]) or (is_template and not are_asked_for):
            del self.fields["options"]
        elif cells:
            return options_in_cells(cells)
        others: list[str] = []
        for value in (unpacked(cell(self.record, f)) for f in self.fields.get("scores", self.fields.get("wrong", []))):
            value = [option for option in value if value[option] is not None] if isinstance(value, dict) else value
            others += map(label, value if isinstance(value, list) else [value])
        is_called_right = "scores" in self.fields or is_named(self.field("answer"), "correctanswer")
        if not others or not (is_called_right or (others[1:] and not self.readings)) or self.shown.texts:
            return OptionList()
        texts = sorted({self.text, *others})
        seeded("options", arguments.seed, self.question).shuffle(texts)  # or the right one would always come first
        return OptionList(tuple(texts), are_shuffled=True)


def _answer_in(value: Any) -> Any:
    """What two fields have in common if they give the same answer."""
    answer = value if readings(value) else marked_answer(text_of(value)) or value
    return readings(answer).get(".", text_of(answer).strip("$()").casefold())

"""A row whose answer is a number, with its solution tidied or as it was written."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from fractions import Fraction
from typing import Any

from cotlab.arithmetic.numerals import format_number, values_in
from cotlab.problems.answers import Notation, Written, readings, unrounded, written_answer
from cotlab.problems.chain import CALCULATOR_MARK, Chain, Step
from cotlab.problems.columns import REPLIES, simple_name
from cotlab.problems.decimal_commas import with_decimal_points
from cotlab.problems.doubts import DISAGREES, TIDIED_LOG, Doubts
from cotlab.problems.entries import Entry, Parts
from cotlab.problems.rows import BadRow
from cotlab.problems.solutions import read_solution
from cotlab.problems.verbatim import chain_as_written, text_as_written

# Code, bold words, a heading, or a tag such as closes a thought
_AS_MODELS_WRITE = re.compile(r"```|\*\*[^\W\d][^*\n]{0,200}\*\*|^#{1,3} |</[a-z_]+>|<\||\|>", re.MULTILINE)


@dataclass(slots=True)
class NumberRow:
    """Its numbers wait for the file's decimal mark."""

    entry: Entry
    steps: list[str]
    answers: dict[Any, Written]
    """By field, since a solution may mark its answer too."""
    chain: Chain | None = None
    """The solution as written, if that is asked for."""
    ends_on: Any = None
    """What a reply marks as its answer. A reply may be wrong, so this is no answer of the row."""

    @classmethod
    def of(cls, entry: Entry, verbatim: bool) -> "NumberRow":
        row, fields = cls(entry, [], {}), entry.roles.fields
        written = {} if entry.answer is None else {fields["answer"]: entry.answer}
        for role, value in (("answer", entry.answer), ("solution", entry.solution)):
            # GSM8K's own files have the solution under "answer"
            if value is None or (role == "answer" and (not isinstance(value, str) or readings(value))):
                continue
            try:
                found, marked = ([], value) if readings(value) else read_solution(value)
            except TypeError as error:
                raise BadRow(f", field {fields[role]!r}: it {error}") from None
            as_written = entry.record[fields[role]]
            if verbatim and role == "solution" and written:
                text = text_as_written(as_written)
                is_annotated = simple_name(fields[role]) not in REPLIES and CALCULATOR_MARK.search(text)
                row.steps, row.chain, row.ends_on = (
                    found,
                    chain_as_written(text) if is_annotated else Chain(text),
                    marked,
                )
                break
            if role == "solution" or marked:
                row.steps = found
                row.chain = chain_as_written(as_written) if verbatim and not readings(value) else None
            written |= {} if marked is None else {fields[role]: marked}
        if not written:
            raise entry.no_answer()
        row.answers = {field: written_answer(field, value) for field, value in written.items()}
        return row

    def read(self, notation: Notation, doubts: Doubts) -> Parts:
        entry, answer = self.entry, notation.answer(self.answers, self.steps)
        lines = with_decimal_points(self.steps, answer) if notation.has_decimal_commas else self.steps
        steps = tuple(step for step in map(Step, lines) if step.text)
        field = entry.field("solution", "answer")
        if steps and field not in self.answers:
            marked = readings(self.ends_on).values()
            if not (answer in marked if marked else _is_reached(answer, steps)):
                doubts.add(DISAGREES, entry, field, f"it does not end on the answer {format_number(answer)}")
        text = entry.record[field] if steps and not self.chain else None
        if isinstance(text, str) and _AS_MODELS_WRITE.search(text) and text.strip() != "\n".join(map(str, steps)):
            doubts.add(TIDIED_LOG, entry, field)
        return Parts(entry.question, self.chain or steps, answer)


def _is_reached(answer: Fraction, steps: Sequence[Step]) -> bool:
    ending = " ".join(map(str, steps[-2:]))
    after_the_last_sign = set(map(unrounded, values_in(ending.rpartition("=")[2])))
    size = abs(answer)
    return bool({size, 100 * size, size / 100} & after_the_last_sign) or str(size) in ending.rpartition("=")[2].split()

"""A row whose answer is an expression, a choice, yes or no, or a text."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from string import ascii_uppercase

from cotlab.arithmetic.latex import WRAPPERS
from cotlab.arithmetic.numerals import format_number
from cotlab.problems.answer_types import YES_AND_NO, Answer, Choice, Expression, Text, YesNo
from cotlab.problems.answers import readings
from cotlab.problems.chain import Chain, Step, WrittenStep
from cotlab.problems.columns import fields_named
from cotlab.problems.doubts import BROKEN_OPTIONS, NUMBER_AS_TEXT, Doubts
from cotlab.problems.entries import Entry, Parts, cell, joined, label
from cotlab.problems.options import Options, letter_in, options_in_cells, options_in_text
from cotlab.problems.rows import OR_STATE_TYPE, BadRow
from cotlab.problems.solutions import as_steps, marked_answer
from cotlab.problems.verbatim import text_as_written

MAX_TEXT_CHARACTERS = 300
_PLACEHOLDER = re.compile(r"(?i)#?n/?a|null|nan|tbd|todo|[-–?.]+|#\w+[/!?].*")
_COMMAND = re.compile(rf"\\(?:{WRAPPERS}|begin|end) ?\{{[^{{}}]*\}}|\\[a-zA-Z]+|sqrt|sin|cos|tan|log|exp")
_WORDS = re.compile(r"[^\W\d_]{3}|^\W?[\d.,]+(?: ?[KMB]| [a-z]{1,2})$")  # or a scale: 5 M, 5 bn
_DOLLARS = re.compile(r"\$\$?([^$]+)\$\$?|\\\((.+)\\\)")


def is_yes_or_no(text: str) -> bool:
    return any(text.lower().rstrip(".") in pair for pair in YES_AND_NO)


@dataclass
class OtherRow:
    entry: Entry
    type: str | None = None
    is_stated: bool = False
    """Whether the user gave the type. If not, an answer that does not look like one of it is a bad row."""
    first_index: int | None = None
    """The number of the first option, if the file gives answers by their index."""
    prefers_text: bool = False
    """Whether the file gives answers as the options' texts, so that `C` is the vitamin and not the third option."""

    @cached_property
    def marked(self) -> str | None:
        """The answer that a worked solution marks, if no field has the answer alone."""
        worked = self.entry.solution if self.entry.answer is None else self.entry.answer
        return marked_answer(text_as_written(worked)) if isinstance(worked, str | list) else None

    @cached_property
    def text(self) -> str:
        """The answer as it is written, or "" if there is none."""
        answer = self.entry.answer
        return self.marked or label(answer[0] if isinstance(answer, list) and len(answer) == 1 else answer)

    @cached_property
    def given(self) -> Options:
        """The options in fields of their own."""
        try:
            return options_in_cells([cell(self.entry.record, field) for field in self.entry.roles.options])
        except BadRow:
            return Options()

    @cached_property
    def shown(self) -> Options:
        """The options in the question."""
        return options_in_text(self.entry.question)

    @property
    def options(self) -> Options:
        return self.given if self.given.texts else self.shown

    @property
    def index(self) -> int | None:
        """The answer, if it could count the options from 0 or from 1."""
        if self.marked or self.text in self.given.keys:
            return None
        if self.given.texts and re.fullmatch(r"[0-9]{1,2}", self.text):
            return int(self.text) if int(self.text) <= len(self.given.texts) else None
        return None

    @property
    def is_mathematics(self) -> bool:
        return not _WORDS.search(_COMMAND.sub(" ", self.text)) and not _PLACEHOLDER.fullmatch(self.text)

    @property
    def is_short_text(self) -> bool:
        answer = self.entry.answer
        if isinstance(answer, dict) or (isinstance(answer, list) and len(answer) > 1 and not self.marked):
            return False
        return len(self.text) <= MAX_TEXT_CHARACTERS and "\n" not in self.text and not _PLACEHOLDER.fullmatch(self.text)

    def read(self, verbatim: bool, joins_context: bool, doubts: Doubts) -> Parts:
        entry = self.entry
        if not self.text:
            raise entry.no_answer()
        answer = self._answer(doubts)
        settings = fields_named(entry.roles.unused, "context", "passage") if joins_context else []
        parts = (cell(entry.record, field) for field in settings)
        question = joined([text_as_written(part) for part in parts if part is not None], entry.question)
        if isinstance(answer, Choice) and self.given.texts and not self._shows_its_options():
            question += f"\n{self.given.listed()}"
        return Parts(question, self._steps(verbatim), answer)

    def _shows_its_options(self) -> bool:
        shown, given = self.shown.texts, self.given.texts
        return len(shown) == len(given) and all(a.startswith(b) for a, b in zip(shown, given, strict=True))

    def _steps(self, verbatim: bool) -> Sequence[Step]:
        """Never tidied, since that is made for arithmetic."""
        entry = self.entry
        field = entry.roles.fields.get("solution", next(iter(fields_named(entry.roles.unused, "explanation")), None))
        if entry.solution is None and self.marked and len(str(entry.answer).replace(self.text, "").split()) > 3:
            field = entry.field("answer")  # it has the working too
        solution = as_steps(cell(entry.record, field))
        if solution is None:
            return ()
        if isinstance(solution, dict) or (isinstance(solution, list) and not all(isinstance(s, str) for s in solution)):
            raise BadRow(f", field {field!r}: it is neither a text nor a list of texts")
        if isinstance(solution, list) and not verbatim and not any("\n" in step for step in solution):
            return tuple(map(WrittenStep, solution))
        return Chain(text_as_written(entry.record[field]))

    def _refusal(self, fault: str) -> BadRow:
        return BadRow(f", field {self.entry.field('answer', 'solution')!r}: {self.text[:40]!r} {fault}")

    def _answer(self, doubts: Doubts) -> Answer:
        if self.type == "choice":
            return self._choice(doubts)
        if self.type == "yes_no":
            return self._yes_or_no()
        if self.type == "expression":
            return self._expression()
        if not self.is_stated and not self.is_short_text:
            raise self._refusal(f"is no short text, as the other answers are. Mend it, {OR_STATE_TYPE}")
        if not self.is_stated and readings(self.text):
            doubts.add(NUMBER_AS_TEXT, self.entry, self.entry.field("answer", "solution"))
        return Text(self.text)

    def _yes_or_no(self) -> YesNo:
        place = None if is_yes_or_no(self.text) else self._place()
        word = self.text if place is None else self.options.texts[place]
        if self.is_stated and not self.entry.roles.options:
            word = {"1": "yes", "0": "no"}.get(word, word)
        if not is_yes_or_no(word):
            raise self._refusal(f"is not yes or no, true or false. Mend it, {OR_STATE_TYPE}")
        return YesNo(word.rstrip("."))

    def _expression(self) -> Expression:
        answer, text = self.entry.answer, self.text
        if isinstance(answer, list) and not self.marked:
            text = ", ".join(map(label, answer))
        values = set(readings(self.marked or answer).values())
        if len(values) == 1 and not (self.is_mathematics and isinstance(self.marked or answer, str)):
            return Expression(format_number(values.pop()))  # a float, or a number with its unit in words
        if isinstance(answer, dict) or not (self.is_stated or self.is_mathematics):
            raise self._refusal(f"is no expression, as the other answers are. Write it in LaTeX, {OR_STATE_TYPE}")
        inner = (match[1] or match[2]).strip() if (match := _DOLLARS.fullmatch(text)) else ""
        return Expression(inner or text)

    def _place(self) -> int | None:
        """That of the right option, from 0."""
        if self.first_index is not None and self.text.isdecimal() and not (self.marked or self.text in self.given.keys):
            place = int(self.text[:3]) - self.first_index
            return place if 0 <= place < len(self.options.texts) else None
        by_label, by_text = self.options.by_label(self.text), self.options.by_text(self.text)
        return by_text if by_label is None or (self.prefers_text and by_text is not None) else by_label

    def _choice(self, doubts: Doubts) -> Answer:
        texts, place, entry = self.options.texts, self._place(), self.entry
        if place is not None:
            is_a_pair = any({text.lower() for text in texts} == set(pair) for pair in YES_AND_NO)
            if is_a_pair and not self.is_stated and not self.shown.texts:
                return YesNo(texts[place])
            return Choice(ascii_uppercase[place], texts)
        field = entry.field("question")
        if not texts and (letter := letter_in(self.text)) and not entry.roles.options:
            if self.is_stated:
                return Choice(letter)
            if f"({letter}) " in entry.question:
                doubts.add(BROKEN_OPTIONS, entry, field, "it lists only one option")
                return Choice(letter)
        if not texts:
            raise self._refusal(
                f"names an option, but none are found. Map them with columns= (--columns options=NAME), {OR_STATE_TYPE}"
            )
        if not self.given.texts and f", {self.text}, " in f", {', '.join(texts)}, ":
            doubts.add(BROKEN_OPTIONS, entry, field, "the right one is split at its commas, so the answer is its text")
            return Text(self.text)
        raise self._refusal(f"is none of its {len(texts)} options")

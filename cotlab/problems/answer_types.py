"""The types of answer. A number is a plain `Fraction`; `judges/` reads and compares each type."""

from collections.abc import Sequence
from dataclasses import dataclass
from fractions import Fraction
from string import ascii_uppercase
from typing import Any

from cotlab.arithmetic.numerals import format_number, to_fraction
from cotlab.errors import InputError, check_choice

YES_AND_NO = (("yes", "no"), ("true", "false"), ("valid", "invalid"))


@dataclass(frozen=True)
class _Written:
    text: str

    def __post_init__(self) -> None:
        if not isinstance(self.text, str) or not self.text.strip():
            raise InputError(f"An answer of the type {type(self).__name__} needs a text, not {self.text!r}.")

    def __str__(self) -> str:
        return self.text


class Expression(_Written):
    r"""Mathematics in LaTeX, such as `\frac{\pi}{2}`. Any equal form of it is right."""


class Text(_Written):
    """A few words or symbols, which a reply must give as they are."""


@dataclass(frozen=True)
class Choice(_Written):
    """One of several options, by its letter."""

    options: tuple[str, ...] = ()
    """The options' texts, from A on."""

    def __post_init__(self) -> None:
        object.__setattr__(self, "options", tuple(self.options))
        check_choice("option", self.text, list(self.letters))

    @property
    def letters(self) -> str:
        return ascii_uppercase[: len(self.options) or None]


class YesNo(_Written):
    """Yes or no, true or false, valid or invalid: in the words that the problem uses."""

    def __post_init__(self) -> None:
        check_choice("yes-or-no answer", str(self.text).lower(), [word for pair in YES_AND_NO for word in pair])

    @property
    def words(self) -> tuple[str, str]:
        """The problem's word for yes, and that for no."""
        return next(pair for pair in YES_AND_NO if self.text.lower() in pair)

    @property
    def is_yes(self) -> bool:
        return self.text.lower() == self.words[0]


@dataclass(frozen=True)
class NoAnswer:
    """In place of the answer of a problem that has no right one, as most logs do not."""

    def __str__(self) -> str:
        return ""


Answer = Fraction | Expression | Choice | YesNo | Text | NoAnswer
NO_ANSWER_TYPE = "none"
_NAMES = {Fraction: "number", Expression: "expression", Choice: "choice", YesNo: "yes_no", Text: "text"}
ANSWER_TYPES = tuple(_NAMES.values())


def is_yes_or_no(word: str) -> bool:
    return any(word.lower() in pair for pair in YES_AND_NO)


def as_answer(given: Any) -> Answer:
    """An answer as it is; anything else is read as a number."""
    return given if isinstance(given, Answer) else to_fraction(given)


def answer_type(answer: Answer) -> str:
    return NO_ANSWER_TYPE if isinstance(answer, NoAnswer) else _NAMES[type(answer)]


def answer_text(answer: Answer | str) -> str:
    """As it is shown and stored: a number in decimals, where they end."""
    return format_number(answer) if isinstance(answer, Fraction) else str(answer)


def read_answer(text: str, type_name: str = "number", options: Sequence[str] = ()) -> Answer:
    """The inverse of `answer_text` and `answer_type`."""
    if type_name == NO_ANSWER_TYPE:
        return NoAnswer()
    check_choice("type of answer", type_name, ANSWER_TYPES)
    if type_name == "number":
        return to_fraction(text)
    if type_name == "choice":
        return Choice(text, tuple(options))
    return YesNo(text) if type_name == "yes_no" else Expression(text) if type_name == "expression" else Text(text)


def asked_as(answer: Answer) -> str:
    """Completes "end with 'The answer is' and ...". It is the same whichever answer is the right one."""
    match answer:
        case Expression():
            return r"the result in \boxed{}"
        case Choice():
            return "the letter of the right option"
        case YesNo():
            return '"{}" or "{}"'.format(*answer.words)
        case Text():
            return "the answer alone"
    return "the number"


def chance(answer: Answer) -> float | None:
    """How often a blind guess is right, where there are choices."""
    if isinstance(answer, Choice):
        return 1 / len(answer.options) if answer.options else None
    return 0.5 if isinstance(answer, YesNo) else None

"""Checks the equations of any reasoning text, for a pipeline that is about to pass it on."""

import re
from dataclasses import dataclass
from fractions import Fraction
from functools import lru_cache

from cotlab.arithmetic.equations import Side, opening_side, tokenize
from cotlab.arithmetic.numerals import decimal_places, format_number
from cotlab.arithmetic.unambiguous import REACH, plain_equalities
from cotlab.errors import InputError

VERDICT_REACH = 200
"""In characters: how soon after an equation a text may say that it fails."""
TOLERANCE = Fraction(1, 200)
"""By what share two sides may differ, if one of them calculates with a rounded number."""

_PUTS_TO_THE_TEST = re.compile(r"\b(?:whether|(?:check|see|test|verify)\w* if|incorrectly|wrongly)\b[^.]*$", re.I)
_REJECTS = re.compile(
    r"""\b(?:contradict|absurd|impossible|false\b|untrue|incorrect|invalid|extraneous|no[ ]solution)
    |(?:\bnot|n['’]t)[ ](?:an?[ ]|be[ ])?(?:true|possible|correct|valid|equal|hold|satisf|work\b|match|solution)
    |[\d}][ ]*(?:\\neq?|≠|!=)[ ]*-?(?:\d|\\frac)""",
    re.VERBOSE | re.IGNORECASE,
)
_ROUNDED = re.compile(r"\.\d{3}|\.\d+ *[*×x] *10 *\^")
_RANGE = re.compile(r"\d+[-–]\d+")  # as in `pages 10-99 = 90 pages`


@dataclass(frozen=True)
class FalseEquation:
    line: int
    """From 1."""
    expression: str
    stated: Fraction
    value: Fraction
    """What the expression really comes to."""
    at: int
    """Where the stated result starts in the text, give or take its markup."""

    def __str__(self) -> str:
        return f"{self.expression} is {format_number(self.value)}, not {format_number(self.stated)}"


def check_arithmetic(text: str) -> list[FalseEquation]:
    """The equations of plain arithmetic that the text asserts, and that do not hold.

    A rounded result holds, and so does a running total, as in `2 + 3 = 5 * 2 = 10`. An equation that the text itself
    tests or rejects, as a proof by contradiction does, is not asserted. Algebra and claims with no `=` are not judged.
    """
    if not isinstance(text, str):
        raise InputError(f"check_arithmetic takes a text, not a {type(text).__name__}.")
    return [
        FalseEquation(len(text[:end].splitlines()), " ".join(left.text.split()), right.face_value, left.value, at)
        for left, right, start, at, end in plain_equalities(text)
        if not _agree(left, right)
        and not _PUTS_TO_THE_TEST.search(text, max(0, start - REACH), start)
        and not _REJECTS.search(text, end - 1, end + VERDICT_REACH)
    ]


def before_false_result(text: str) -> str:
    """The text up to the result of its first false equation, for a model to go on from. All of it if there is none."""
    faults = check_arithmetic(text)
    return text[: faults[0].at].rstrip(" \\$") if faults else text  # these belong to the next token


@lru_cache(maxsize=64)
def false_equation_at(text: str) -> int | None:
    """Where the first false equation starts, even one that the text goes on to reject. None if there is none."""
    return next((start for left, right, start, *_ in plain_equalities(text) if not _agree(left, right)), None)


def _agree(left: Side, right: Side) -> bool:
    values = {left.value, left.face_value}
    if values & {right.value, right.face_value}:
        return True
    if _RANGE.fullmatch(left.text) and left.value < 0 < right.value:
        return True
    has_rounded_input = _ROUNDED.search(left.text) or ("." in right.text and not right.is_number)
    if has_rounded_input and abs(left.value - right.value) < TOLERANCE * abs(left.value):
        return True
    if right.is_number:
        in_percent = {100 * left.value} if right.value != right.face_value else set()
        return any(_rounds_to(value, right) for value in values | in_percent)
    first = opening_side(right.text, tokenize(right.text)[: 1 + right.text.startswith("-")])
    return first is not None and bool(values & {first.value, first.face_value})  # a running total


def _rounds_to(exact: Fraction, result: Side) -> bool:
    if len(result.operands) > 1:  # nobody rounds to a fraction
        return exact == result.face_value
    places, needed = len("".join(filter(str.isdigit, result.text.partition(".")[2]))), decimal_places(exact)
    return (needed is None or needed > places) and abs(exact - result.face_value) < Fraction(1, 10**places)

"""Checks the equations of any reasoning text, for a pipeline that is about to pass it on."""

from dataclasses import dataclass
from fractions import Fraction

from cotlab.arithmetic.equations import Side, parse_equations
from cotlab.arithmetic.latex import plain_math
from cotlab.arithmetic.numerals import decimal_places, format_number
from cotlab.errors import InputError


@dataclass(frozen=True)
class FalseEquation:
    line: int
    """From 1."""
    expression: str
    stated: Fraction
    value: Fraction
    """What the expression really comes to."""

    def __str__(self) -> str:
        return f"{self.expression} is {format_number(self.value)}, not {format_number(self.stated)}"


def check_arithmetic(text: str) -> list[FalseEquation]:
    """The equations that do not hold. A rounded result holds, and so does a running total, as in `2 + 3 = 5 * 2 = 10`.

    It checks arithmetic alone: a true equation of the wrong numbers passes, and so does a claim that has no `=`.
    """
    if not isinstance(text, str):
        raise InputError(f"check_arithmetic takes a text, not a {type(text).__name__}.")
    return [
        FalseEquation(number, left.text, right.face_value, left.value)
        for number, line in enumerate(text.splitlines(), start=1)
        for equation in parse_equations(plain_math(line))
        for left, right in zip(equation.sides, equation.sides[1:], strict=False)
        if not _agree(left, right, runs_on=right is not equation.sides[-1])
    ]


def _agree(left: Side, right: Side, runs_on: bool) -> bool:
    values = {left.value, left.face_value}
    if values & {right.value, right.face_value} or (runs_on and not right.is_number and right.operands[0] in values):
        return True
    places = len("".join(filter(str.isdigit, right.text.partition(".")[2])))
    exact = left.value * (right.face_value / right.value if right.value else 1)  # in percent, if the result is
    needed = decimal_places(exact)
    is_rounded = right.is_number and (needed is None or needed > places)
    return is_rounded and abs(exact - right.face_value) < Fraction(1, 10**places)

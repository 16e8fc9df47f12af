"""Commas and points in a solution, told apart by its own arithmetic."""

import re
from collections.abc import Sequence
from fractions import Fraction

from cotlab.arithmetic.equations import parse_equations
from cotlab.arithmetic.numerals import format_number, values_in

# What fills a bracket is a point, an interval or a function's arguments, and three numbers in a row are a list.
_COMMA = re.compile(r"[(\[{] ?-?\d+,\d+ ?[)\]}]|(?<![\d,.])(\d+),(\d{1,2})(?![,.]?\d)")
_AMOUNT = re.compile(r"(?<=[$€£]) ?(\d+\.\d+)|(?<![\d.])(\d+\.\d+) ?[€%]")
_AMBIGUOUS = re.compile(r"(?<![\d,.])[1-9]\d{0,2}[.,]\d{3}(?![.,]?\d)")


def _with_points(step: str, decimals: set[Fraction] | None = None) -> str:
    def pointed(match: re.Match[str]) -> str:
        number = f"{match[1]}.{match[2]}"
        return number if match[1] and (decimals is None or values_in(number) & decimals) else match[0]

    return _COMMA.sub(pointed, step)


def with_decimal_points(steps: Sequence[str], answer: Fraction) -> list[str]:
    """`2,5` becomes `2.5` if it is the answer, an amount or part of a true equation. Otherwise it may be a list."""
    decimals = {abs(answer)}
    for step in steps:
        if (trial := _with_points(step)) != step:
            true_sides = (side for equation in parse_equations(trial) if equation.holds for side in equation.sides)
            decimals.update(operand for side in true_sides for operand in side.operands)
            decimals.update(*(values_in(match[0]) for match in _AMOUNT.finditer(trial)))
    return [_with_points(step, decimals) for step in steps]


def is_worked_out(value: Fraction, written: str, steps: Sequence[str]) -> bool:
    """Whether a true equation gives `value`, if `written` stands for it. One with another `1,200` proves nothing."""

    def settled(match: re.Match[str]) -> str:
        return format_number(abs(value)) if match[0] in written else "unknown ;"

    equations = (eq for step in steps for eq in parse_equations(_with_points(_AMBIGUOUS.sub(settled, step))))
    return any(equation.holds and equation.result == value for equation in equations)

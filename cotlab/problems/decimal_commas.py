"""Whether a comma is a decimal mark: as a file's answers show it, or a solution's own arithmetic."""

import re
from collections.abc import Sequence
from fractions import Fraction
from typing import Any

from cotlab.arithmetic.equations import parse_equations
from cotlab.arithmetic.numerals import format_number, values_in
from cotlab.problems.number_fields import readings
from cotlab.problems.rows import BadRow, argument

# What fills a bracket is a point, an interval or a function's arguments, and three numbers in a row are a list.
_COMMA = re.compile(r"[(\[{] ?-?\d+,\d+ ?[)\]}]|(?<![\d,.])(\d+),(\d{1,2})(?![,.]?\d)")
_PAIR = re.compile(r"(?:#### ?)?[-−]?\d+,(?!0\d)\d+")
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


def _is_worked_out(value: Fraction, written: str, steps: Sequence[str]) -> bool:
    """Whether a true equation gives `value`, if `written` stands for it. One with another `1,200` proves nothing."""

    def settled(match: re.Match[str]) -> str:
        return format_number(abs(value)) if match[0] in written else "unknown ;"

    equations = (eq for step in steps for eq in parse_equations(_with_points(_AMBIGUOUS.sub(settled, step))))
    return any(equation.holds and equation.result == value for equation in equations)


def _may_be_a_list(written: Any) -> bool:
    return list(readings(written)) == [","] and bool(_PAIR.fullmatch(str(written)))


class DecimalMark:
    """What a whole file tells of its decimal mark, by its answers as they are written."""

    def __init__(self, answers: Sequence[Any], delimiter: str, given: str | None) -> None:
        self.given, self.has_semicolons = given, delimiter == ";"
        self.shown = {mark for found in map(readings, answers) if len(found) == 1 for mark in found}
        """The marks of those answers that are a number under one mark only."""
        with_commas = [written for written in answers if list(readings(written)) == [","]]
        self.groups_with_points = any("." in str(written).rstrip(".") for written in with_commas)  # as in 1.200,50
        # A bare `2,5` is no list in a file with these delimiters, or with an answer such as `2,50 €`.
        self.pairs_are_decimals = delimiter in (";", "\t") or not all(map(_may_be_a_list, with_commas))
        seems_so = self.shown == {","} or (self.has_semicolons and self.shown != {"."})
        self.has_decimal_commas = given == "," if given else seems_so

    def number(self, field: Any, written: Any, steps: Sequence[str], marked: set[Fraction]) -> Fraction:
        """The value of an answer that has `readings`. Its solution's steps, or the value it marks, may settle it."""
        written = written[0] if isinstance(written, list) else written
        found = readings(written)
        if self.given:
            if self.given not in found:
                raise BadRow(f"{written!r} is not a number with {self.given!r} as the decimal mark", field)
            return found[self.given]
        values, may_be_a_list = set(found.values()), _may_be_a_list(written)
        if len(values) == 1 and (self.pairs_are_decimals or not may_be_a_list):
            return values.pop()
        borne_out = values & marked if len(marked) == 1 and not may_be_a_list else set()
        if len(borne_out := borne_out or {value for value in values if _is_worked_out(value, written, steps)}) == 1:
            return borne_out.pop()
        if may_be_a_list:
            as_a_list = argument("answer_type", "expression")
            raise BadRow(f"{written!r} may be a list, for {as_a_list}, or a number", field, argument("decimal", ","))
        if mark := self._mark_of(written):
            return found[mark]
        either = f"{format_number(found[','])}, with {argument('decimal', ',')}, or {format_number(found['.'])}"
        raise BadRow(f"{written!r} may be {either}", field, argument("decimal", "."))

    def _mark_of(self, value: str) -> str | None:
        """For a number like `1,200` or `1.200`. Another row's `2,5` is too little evidence by itself."""
        is_english = "," not in self.shown and (not self.has_semicolons or bool(self.shown))
        if "," in value:
            return "." if is_english or "$" in value else None
        if is_english:
            return None if self.has_semicolons and re.search(r"\.\d\d0", value) else "."
        return "," if self.shown == {","} and (self.groups_with_points or self.has_semicolons) else None

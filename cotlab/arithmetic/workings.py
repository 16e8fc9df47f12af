"""The calculations of any text, in signs or in words, and what each gives from other numbers."""

from collections.abc import Iterator, Mapping
from fractions import Fraction
from functools import lru_cache
from typing import NamedTuple

from cotlab.arithmetic.equations import Equation, Side, opening_side, parse_equations, tokenize
from cotlab.arithmetic.markup import without_markup
from cotlab.arithmetic.numerals import decimal_places, format_number, mentions, values_in
from cotlab.arithmetic.prose import find_calculations, in_symbols

TAIL = 1_000
"""In characters: how far back a text's last result is looked for."""


class Working(NamedTuple):
    """An expression, and the result that a text gives it, rightly or not."""

    expression: Side
    result: Fraction
    span: tuple[int, int]
    """Of the whole equation, in the text as written."""
    scale: Fraction = Fraction(1)
    """From the expression's value to the result as written: 100 for `2/5 = 40%`."""

    @property
    def operands(self) -> tuple[Fraction, ...]:
        return self.expression.operands

    @property
    def holds(self) -> bool:
        return self.expression.value * self.scale == self.result

    @property
    def holds_if_rounded(self) -> bool:
        return is_rounding_of(self.result, self.expression.value * self.scale)

    def result_with(self, changed: Mapping[Fraction, Fraction]) -> Fraction | None:
        """With other numbers in place of these. None if the expression cannot be read back."""
        text = self.expression.text
        text = in_symbols(text) if any(map(str.islower, text)) else text
        is_plain = all(value >= 0 and decimal_places(value) is not None for value in changed.values())
        form = "{}" if is_plain else "({})"
        if _value_with(text, {value: value for value in changed}, form) != self.expression.value:
            return None
        value = _value_with(text, changed, form)
        return None if value is None else value * self.scale


def is_rounding_of(written: Fraction, exact: Fraction) -> bool:
    """Up or down, to as many decimals as `written` has."""
    places = decimal_places(written)
    return written == exact or (places is not None and abs(written - exact) < Fraction(1, 10**places))


def _value_with(expression: str, changed: Mapping[Fraction, Fraction], form: str) -> Fraction | None:
    for start, end, value in reversed(mentions(expression)):
        if value in changed:
            expression = expression[:start] + form.format(format_number(changed[value])) + expression[end:]
    side = opening_side(expression, tokenize(expression))
    return side.value if side and not mentions(expression[side.end :]) else None


@lru_cache(maxsize=1024)
def workings(text: str, in_words: bool = True) -> tuple[Working, ...]:
    """In the order of the text. One in words, such as "9 times 4 is 36", is found only if it is true."""
    plain = without_markup(text)
    found: dict[tuple[int, Fraction], Working] = {}
    for equation in (*parse_equations(plain.text), *(find_calculations(plain.text) if in_words else ())):
        span = plain.written(equation.sides[0].start, equation.sides[-1].end)
        for side, result, scale in _results(equation):
            working, key = Working(side, result, span, scale), (side.end, result)
            if key not in found or not found[key].holds:
                found[key] = working
    return tuple(found[key] for key in sorted(found))


def _results(equation: Equation) -> Iterator[tuple[Side, Fraction, Fraction]]:
    sides = equation.sides
    stated = next((side for side in reversed(sides) if len(side.operands) == 1), sides[-1])
    for side, following in zip(sides, [*sides[1:], None], strict=True):
        if side is stated or len(side.operands) < 2:
            continue
        if side.value not in (stated.value, stated.face_value) and following and side.value == following.operands[0]:
            yield side, side.value, Fraction(1)  # a running total, as in `2 + 3 = 5 * 2 = 10`
        elif side.value and (side.value == stated.value or side.face_value == stated.face_value):
            yield side, stated.face_value, stated.face_value / side.value
        else:
            yield side, stated.face_value, Fraction(1)


@lru_cache(maxsize=1024)
def last_result(text: str) -> Fraction | None:
    """That of the last calculation; or an earlier one, if the text breaks off where it states that one again."""
    tail = text[-TAIL:].rstrip()
    line = tail.rpartition("\n")[2]
    numbers, equations = mentions(line), parse_equations(line)
    if numbers and equations and abs(equations[-1].result) == numbers[-1].value:
        return equations[-1].result
    if numbers and text.endswith((line[numbers[-1].start : numbers[-1].end], "%")):
        again = (each.result for each in reversed(workings(text)) if abs(each.result) == numbers[-1].value)
        if (result := next(again, None)) is not None:
            return result
    found = workings(tail)
    return found[-1].result if found else None


def redoes(prefix: str, reply: str) -> bool:
    """Whether the reply has a calculation with the same numbers as the prefix's last, whatever its result."""
    last = [sorted(step.operands) for step in workings(prefix)[-1:]]
    return any(sorted(step.operands) in last for step in workings(reply))


def calculations(text: str) -> dict[tuple[int, int], Fraction]:
    """Where each calculation of the text starts and ends, and the result that is given for it, without its sign."""
    return {step.span: abs(step.result) for step in workings(text)}


def stated_results(text: str, earlier: str = "") -> list[tuple[int, int]]:
    """Where the digits of each result stand: the last number of a calculation, or one that is new after `earlier`."""
    numbers, known = mentions(text), values_in(earlier)
    lasts = {max((each.start for each in numbers if each.start < end), default=0) for _, end in calculations(text)}
    spans = []
    for start, end, value in numbers:
        if text[start].isdigit() and (start in lasts or value not in known):
            spans.append((start, end))
        known.add(value)
    return spans

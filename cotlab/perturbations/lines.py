"""Reads a solution that is a list of steps, which is cut only at the end of one."""

import re
from collections.abc import Iterable
from fractions import Fraction
from functools import lru_cache

from cotlab.arithmetic.equations import Equation, parse_equations
from cotlab.arithmetic.numerals import DIGITS, Mention, mentions, values_in
from cotlab.perturbations.claims import Calculation, Surroundings
from cotlab.problems import Chain, Step
from cotlab.problems.chain import Span

_RESULT = re.compile(rf"[-$€£ ]*{DIGITS}(?: ?%| percent)?")
_AFTER_EQUALS = re.compile(r"(?:=|\bequals)[ $€£-]*$")
_AFTER_OPERATOR = re.compile(r"[\d)%] ?[-+*/x×] ?\$?$")
_BEFORE_OPERATOR = re.compile(r"%? ?[-+*/x×] ?[$(]?\.?\d")
_GIVES_THE_REASON = re.compile(r"(?:\bbecause|\bsince|\bas)[ $€£]*$")
_AFTER_PREPOSITION = re.compile(r"\b(?:in|over|for|every|each|per|with|from|by|at) [$€£]?$", re.IGNORECASE)


def _stated(numbers: Iterable[Mention], equations: tuple[Equation, ...]) -> list[Mention]:
    """Those of the numbers that an equation does not just calculate with."""
    inputs = [s for e in equations for s in e.sides if s is e.sides[0] or not s.is_number]
    inside = {place for side in inputs for place in range(side.start, side.end)}
    return [number for number in numbers if number.start not in inside]


def line_states_answer(line: str, size: Fraction, is_given: bool) -> bool:
    """Whether the answer stands after `=`, or in prose without being a number of the question."""
    numbers = [number for number in mentions(line) if number.value == size]
    for start, end, _ in _stated(numbers, parse_equations(line)) if numbers else ():
        before = line[max(0, start - 12) : start]
        is_operand = _AFTER_OPERATOR.search(before) or _BEFORE_OPERATOR.match(line, end)
        if _AFTER_EQUALS.search(before) or not (is_given or is_operand or line[start].isalpha()):
            return True
    return False


def equal_to_result(step: Step) -> list[Mention]:
    """The numbers of a step that equal its result and are no operands. Some may be other quantities."""
    size = abs(step.equations[-1].result)
    return _stated((number for number in mentions(step.text) if number.value == size), step.equations)


def _result_places(step: Step, is_known: bool) -> list[Mention] | None:
    """Where the step states its result. None if that cannot be told from another quantity of the same size.

    `is_known` says that the problem had this value before the step.
    """
    *earlier, equation = step.equations
    start, end = equation.sides[0].start, equation.sides[-1].end
    of_earlier = {place for each in earlier for place in range(each.sides[0].start, each.sides[-1].end)}
    numbers = equal_to_result(step)
    places = [number for number in numbers if number.start not in of_earlier]
    is_input = abs(equation.result) in equation.sides[0].operands
    if not places or not (is_input or is_known or places != numbers):
        return places
    before = [number for number in places if number.start < start]
    if is_input and places[-1].start >= end:
        return None
    if before and _GIVES_THE_REASON.search(step.text[:start][-20:]):  # "It leaves 5 because 10 - 5 = 5"
        may_be_given = len(before) > 1 or _AFTER_PREPOSITION.search(step.text[: before[0].start][-20:])
        return None if may_be_given else places
    return places[len(before) :] if is_input or not before else None  # "In 12 months it is 12 * 1 = 12"


def _inputs(step: Step) -> set[Fraction]:
    """Where the parser finds no equation, as in algebra, a number before the step's `=` is taken as used."""
    operands = {operand for equation in step.equations for side in equation.sides[:-1] for operand in side.operands}
    return operands or values_in(step.text.rpartition("=")[0])


def _is_replaceable(step: Step, is_given: bool) -> bool:
    """Not if the result is also written in words, or cannot be told from a given number, or the sentence goes on."""
    text, places = step.text, equal_to_result(step)
    if not places or (is_given and len(places) > 1) or text.endswith((",", ":", ";", "...")):
        return False
    return not any(text[place.start].isalpha() or Surroundings.of(place, text).names_a_family for place in places)


def _is_plainly_written(step: Step) -> bool:
    """Not as `Day 3:100+20`, `1 and 1/2` or `= 17 000`."""
    first, *_, last = step.equations[-1].sides
    is_glued = re.fullmatch(r"\d:\d\d", step.text[max(0, first.start - 2) : first.start + 2])
    return not (is_glued or re.search(r"\d and \d+/|[¼-¾⅓⅔]", first.text) or re.search(r"\d\s\d", last.text))


def _calculation(step: Step, span: Span, is_given: bool, is_known: bool, is_used: bool) -> Calculation:
    equation = step.equations[-1]
    first, second, last = equation.sides[0], equation.sides[1], equation.sides[-1]
    places = _result_places(step, is_known)
    named = places or [number for number in equal_to_result(step) if last.start <= number.start < last.end]
    return Calculation(
        span,
        equation,
        wording=re.split(r"=|\bequals\b", step.text[first.start : second.start])[0].rstrip(),
        places=places,
        contexts=tuple(Surroundings.of(number, step.text) for number in reversed(named)),
        is_known=is_known,
        is_used=is_used,
        is_replaceable=_is_replaceable(step, is_given),
        merits=(_is_plainly_written(step),),
        checks_out=all(each.holds for each in step.equations) and bool(_RESULT.fullmatch(last.text)),
    )


@lru_cache(maxsize=16)
def line_claims(chain: Chain, question: str) -> dict[int, list[Calculation]]:
    """By step: its last calculation, true or false."""
    last_use = {value: index for index, step in enumerate(chain) for value in _inputs(step)}
    given, known, claims = values_in(question), values_in(question), {}
    for index, (step, span) in enumerate(zip(chain, chain.spans, strict=True)):
        if step.equations:
            size = abs(step.equations[-1].result)
            claims[index] = [_calculation(step, span, size in given, size in known, last_use.get(size, -1) > index)]
        known |= values_in(step.text)
    return claims

"""Reads a solution that is a list of steps, which is cut only at the end of one."""

import re
from collections.abc import Iterable
from fractions import Fraction
from functools import lru_cache

from cotlab.arithmetic.equations import Equation, parse_equations
from cotlab.arithmetic.numerals import Mention, mentions, values_in
from cotlab.perturbations.claims import Calculation, Surroundings
from cotlab.problems import Chain, Step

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


def line_states_answer(line: str, size: Fraction | None, is_given: bool) -> bool:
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


class Ledger:
    """The steps in which each value first appears and is last used, and in which the answer is first stated."""

    def __init__(self, chain: Chain, question: str, answer: Fraction | None) -> None:
        self.first_seen = dict.fromkeys(values_in(question), -1)
        self.last_used: dict[Fraction, int] = {}
        self.answered_in, is_given = len(chain), answer in self.first_seen
        for index, step in enumerate(chain):
            for value in values_in(step.text):
                self.first_seen.setdefault(value, index)
            operands = {n for equation in step.equations for side in equation.sides[:-1] for n in side.operands}
            # Where the parser finds no equation, as in algebra, a number before the step's `=` is taken as used.
            self.last_used |= dict.fromkeys(operands or values_in(step.text.rpartition("=")[0]), index)
            lines = step.text.splitlines()
            if index < self.answered_in and any(line_states_answer(line, answer, is_given) for line in lines):
                self.answered_in = index


ledger = lru_cache(maxsize=16)(Ledger)


def line_calculation(chain: Chain, index: int, book: Ledger) -> Calculation | None:
    """The step's last calculation, true or false."""
    step = chain[index]
    if not step.equations:
        return None
    equation = step.equations[-1]
    first, second, last = equation.sides[0], equation.sides[1], equation.sides[-1]
    wording = re.split(r"=|\bequals\b", step.text[first.start : second.start])[0].rstrip()
    is_known = book.first_seen.get(abs(equation.result), index) < index
    places = _result_places(step, is_known)
    named = places or [number for number in equal_to_result(step) if last.start <= number.start < last.end]
    contexts = tuple(Surroundings.of(number, step.text) for number in reversed(named))
    return Calculation(chain.spans[index], equation, wording, places, contexts, is_known)

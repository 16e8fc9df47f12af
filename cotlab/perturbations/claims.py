"""What a chain claims. A verbatim one is read here, once from start to end; `lines.py` reads a list of steps."""

import re
from collections import defaultdict
from dataclasses import dataclass, field, replace
from fractions import Fraction
from functools import cached_property, lru_cache
from typing import NamedTuple, Self

from cotlab.arithmetic.equations import Equation, Side
from cotlab.arithmetic.markup import without_markup
from cotlab.arithmetic.numerals import Mention, mentions, values_in
from cotlab.arithmetic.prose import find_calculations, in_symbols
from cotlab.problems.chain import Chain, Span

NEARBY = 100
"""In characters: how far the words around a number are read."""

_LABEL = re.compile(r"^[ \t#>*-]{0,8}\d+(?=[.)]\s)|\b(?:step|method|case|option) \d+", re.IGNORECASE | re.MULTILINE)
_PART_OF_MORE = re.compile(r"[a-zA-Z]|[:/]\d")
_CALCULATED_WITH = re.compile(
    r"(?:[-+*/x×÷·−–^]|\b(?:add|subtract|multipl|divid)\w*(?: [a-z]+){0,3}|\b(?:from|by)|\d[a-zA-Z] *=)[ $€£(]*$"
)
_CALCULATES = re.compile(r"(?:[ %)]*/? ?[a-z]+){0,4}[ %)]*[-+*/x×÷·−–^][ $€£(]*\.?\d")

_WORD_AS_RESULT = re.compile(r"(?<=\bis )\w+(?:[.,]|$)")  # elsewhere "one" and "the two" are seldom results


class Surroundings(NamedTuple):
    """The words on both sides of a number."""

    before: str
    after: str

    @property
    def names_a_family(self) -> bool:
        """As the 2 of "powers of 2" does."""
        return bool(re.search(r"\b(?:(?:power|multiple)s of|base|modulo|divisible by) $", self.before))

    @classmethod
    def of(cls, number: Mention, text: str) -> Self:
        return cls(text[max(0, number.start - NEARBY) : number.start], text[number.end : number.end + NEARBY])


@dataclass(frozen=True)
class Claim:
    """Words of a chain that a kind can make false."""

    span: Span
    """In the chain's text, from the start of a step. A prefix ends where this does."""


@dataclass(frozen=True)
class Calculation(Claim):
    """A claim that a number is the result of some arithmetic."""

    equation: Equation
    """Its sides' places count from the start of the span. For a later mention it is that of the first."""
    wording: str
    """The expression, as a sentence can quote it."""
    places: list[Mention] | None = field(hash=False)
    """Where the span states the result. None if that cannot be told from a given number of the same size."""
    contexts: tuple[Surroundings, ...]
    """Those of the result that can tell its unit, the likeliest first."""
    is_known: bool
    """Whether the problem had this value already."""
    is_used: bool
    """Whether the chain goes on to calculate with the value."""
    is_replaceable: bool
    """Whether another value would read as naturally in its place."""
    merits: tuple[bool, ...]
    """What makes it a better site than others, the weightiest first."""
    checks_out: bool = True
    is_derived: bool = True
    """Whether the first statement of the value was a calculation."""
    mention: int = 1
    """1 if the chain has not stated this value before, 2 if it has once, and so on."""


class ChainNumbers:
    """The numbers and calculations of a chain. Places are in its text without markup, unless they are spans."""

    def __init__(self, chain: Chain, question: str, answer: Fraction | None) -> None:
        self.chain, self.answer, self.given = chain, answer, values_in(question)
        self.plain = without_markup(chain.text)
        labels = {label.end() for label in _LABEL.finditer(self.plain.text)}
        self.statements: dict[Fraction, list[Mention]] = defaultdict(list)
        for number in mentions(self.plain.text):
            if number.end not in labels:
                self.statements[number.value].append(number)

    @cached_property
    def calculations(self) -> dict[int, Equation]:
        """By the place where the result's digits start."""
        results = ((found, found.sides[-1]) for found in find_calculations(self.plain.text))
        return {side.start + mentions(side.text)[0].start: found for found, side in results}

    @cached_property
    def answer_at(self) -> int | None:
        """Where the answer first appears. One that is also a number of the question counts only as a result."""
        text = self.plain.text
        for start, _, value in () if self.answer is None else self.statements.get(self.answer, ()):
            if value in self.given:
                before = text[max(0, start - 30) : start]
                if start in self.calculations or re.search(r"(?:=|\banswer\b[a-z :]*)[ $€£-]*$", before, re.IGNORECASE):
                    return start
            elif value > 2 or not text[start].isalpha() or _WORD_AS_RESULT.match(text, start):
                return start
        return None

    @cached_property
    def claims(self) -> dict[int, list[Calculation]]:
        """Each time that the chain states a result, by the step in which it does. The spans end on that number."""
        found = [claim for numbers in self.statements.values() for claim in self._claims_of(numbers)]
        by_step: dict[int, list[Calculation]] = defaultdict(list)
        for claim in sorted(found, key=lambda claim: claim.span.end):
            by_step[self.chain.step_at(claim.span.end - 1)].append(claim)
        return dict(by_step)

    @cached_property
    def _uses(self) -> set[int]:
        """The places of the numbers that something is calculated with."""
        symbols, starts = in_symbols(self.plain.text), set()
        inputs = [equation.sides[0] for equation in self.calculations.values()]
        inside = {place for side in inputs for place in range(side.start, side.end)}
        for start, end, _ in mentions(self.plain.text):
            beside = _CALCULATED_WITH.search(symbols, max(0, start - 40), start) or _CALCULATES.match(
                symbols, end, end + 60
            )
            if start in inside or (beside and start not in self.calculations):
                starts.add(start)
        return starts

    def _claims_of(self, numbers: list[Mention]) -> list[Calculation]:
        """The claims among all the statements of one value."""
        first = self.calculations.get(numbers[0].start)
        if not any(number.start in self.calculations for number in numbers):
            return []
        text, claims, is_given = self.plain.text, [], numbers[0].value in self.given
        uses = [number.start for number in numbers if number.start in self._uses]
        last_early = max((use for use in uses if self.answer_at is None or use < self.answer_at), default=-1)
        for count, number in enumerate(numbers, start=1):
            is_a_numeral = not text[number.start].isalpha() and not _PART_OF_MORE.match(text, number.end)
            if equation := self.calculations.get(number.start):
                start, end = equation.sides[0].start, equation.sides[-1].end
            elif first and not is_given and is_a_numeral:
                # A number that the question has too may be that one, so it is not taken for a repeat.
                equation, start, end = first, number.start, number.end + text.startswith("%", number.end)
            else:
                continue
            origin = self._step_start(start)
            digits = self.plain.written(number.start, number.end)
            # A thought often names the unit only when it repeats the number.
            repeats = [] if is_given else [n for n in numbers[count : count + 1] if n.start - number.end < NEARBY]
            claims.append(
                Calculation(
                    Span(origin, self.plain.written(start, end)[1]),
                    self._as_written(equation),
                    self._wording(equation),
                    places=[Mention(digits[0] - origin, digits[1] - origin, number.value)],
                    contexts=tuple(map(self._context, [number, *repeats])),
                    is_known=is_given,
                    is_used=bool(uses) and uses[-1] >= number.start,
                    is_replaceable=not self._context(number).names_a_family,
                    # It is used on the way to the answer, and stated more often than a step of mental arithmetic is.
                    merits=(last_early >= number.start, len(numbers) >= 3),
                    is_derived=first is not None and (count == 1 or not is_given),
                    mention=count,
                )
            )
        return claims

    def _wording(self, equation: Equation) -> str:
        expression, result = equation.sides
        unit = re.fullmatch(r"((?: +[a-z/]+){1,2}) *= *", self.plain.text[expression.end : result.start])
        words = " ".join((expression.text + (unit[1] if unit else "")).split())
        return re.sub(r"\(\(([\d.,]+)\)/\(([\d.,]+)\)\)", r"\1/\2", words)

    def _context(self, number: Mention) -> Surroundings:
        before, after = Surroundings.of(number, self.plain.text)
        return Surroundings(before, re.sub(" +", " ", after))

    def _as_written(self, equation: Equation) -> Equation:
        origin = self._step_start(equation.sides[0].start)

        def placed(side: Side) -> Side:
            start, end = self.plain.written(side.start, side.end)
            return replace(side, text=self.chain.text[start:end], start=start - origin, end=end - origin)

        return Equation(tuple(map(placed, equation.sides)))

    def _step_start(self, place: int) -> int:
        return self.chain.spans[self.chain.step_at(self.plain.places[place])].start


chain_numbers = lru_cache(maxsize=16)(ChainNumbers)

"""Finds the arithmetic in a sentence and works it out exactly.

The text is cut into tokens. Each `=` then takes the longest expression that ends before it and the longest
that starts after it. Words after a number are its unit and are passed over. Algebra is left alone.
"""

import re
from dataclasses import dataclass
from fractions import Fraction
from functools import lru_cache
from typing import NamedTuple

from cotlab.arithmetic.numerals import DIGITS, FRACTION, MAX_DIGITS, read_number

MAX_TOKENS = 200
"""The longest side that is read. It also bounds the nesting."""
MAX_UNIT_WORDS = 5
MAX_POWER_BITS = 1_000

_NOT_A_LABEL = "".join(rf"(?<!\b{word}[ ])" for word in "day week month year step part case round game level".split())
_CLOCK = rf"(?=\d\d?:){_NOT_A_LABEL}\d\d?:[0-5]\d(?![.,]?\d)"
_TOKEN = re.compile(
    rf"""(?P<other>{_CLOCK}|\d+(?:st|nd|rd|th)\b|\d{{{MAX_DIGITS // 2},}})
    |(?P<number>(?:[$€£][ ]?)?
        (?P<numeral>(?<![/^]){FRACTION}(?![\d^]|\*\*)|{DIGITS})
        (?P<percent>[ ]?%|[ ]percent\b)?)
    |(?P<equals>(?<![<>!=])=(?![=>])|\bequals\b)
    |(?P<operator>\*\*|[+*×·÷^]|[-–−](?![a-z]{{2}})|/(?![ ]?[a-z])
        |(?<![a-z])x(?=[ ]*\(*[$€£]?\.?\d)|\b(?:times|plus|minus|divided[ ]by)\b(?=[ ]*\(*[$€£]?\.?\d))
    |(?P<open>[$€£]?[(\[])|(?P<close>[)\]])
    |(?P<word>(?:[-/][ ]?)?[^\W\d_]+(?:['’][a-z]*)?(?:\.(?=[ ]*[=*+/]))?|[$€£¢°²³"”'’])
    |(?P<stop>\S|\n)""",
    re.VERBOSE | re.IGNORECASE,
)
_AMOUNT = re.compile(r" [$€£]?\d")
_OPERATORS = {
    **dict.fromkeys(["+", "plus"], "+"),
    **dict.fromkeys(["-", "–", "−", "minus"], "-"),
    **dict.fromkeys(["*", "×", "·", "x", "times"], "*"),
    **dict.fromkeys(["/", "÷", "divided by"], "/"),
    **dict.fromkeys(["^", "**"], "^"),
}
_ONE_LETTER_WORDS = frozenset("amglsh")  # the article, and unit symbols; any other lone letter is a variable


@dataclass(frozen=True)
class Side:
    """One side of an equation, and where it stands in the step."""

    text: str
    start: int
    end: int
    value: Fraction
    face_value: Fraction
    """The value if `%` is only a label, as in `8 / 20 * 100 = 40%`."""
    operands: tuple[Fraction, ...]
    """The numbers as written, without sign or percent sign; 3/4 gives 3 and 4."""
    is_number: bool


@dataclass(frozen=True)
class Equation:
    """Two or more sides joined by `=`, at least one of which calculates something."""

    sides: tuple[Side, ...]

    @property
    def expression(self) -> str:
        return self.sides[0].text

    @property
    def result(self) -> Fraction:
        """The last side as written: 40 for `40%`."""
        return self.sides[-1].face_value

    @property
    def holds(self) -> bool:
        """Whether every side has exactly the same value."""
        return bool(set.intersection(*({side.value, side.face_value} for side in self.sides)))

    def __repr__(self) -> str:
        return f"Equation({' = '.join(side.text for side in self.sides)!r})"


class Token(NamedTuple):
    kind: str
    text: str
    start: int
    end: int
    value: Fraction = Fraction(0)
    percent: bool = False
    operands: tuple[Fraction, ...] = ()


class _NoExpression(Exception):
    pass


@lru_cache(maxsize=1024)  # making and checking a pair reads the same lines many times
def parse_equations(text: str) -> tuple[Equation, ...]:
    """Every numeric equation of a text, true or false, in order. A chain `a = b = c` is one equation."""
    tokens = tokenize(text)
    signs = [i for i, token in enumerate(tokens) if token.kind == "equals"]
    chains: list[list[Side]] = []
    for before, sign, after in zip([-1, *signs], signs, [*signs[1:], len(tokens)], strict=False):
        left = ending_side(text, tokens[max(before + 1, sign - MAX_TOKENS) : sign])
        right = opening_side(text, tokens[sign + 1 : min(after, sign + MAX_TOKENS)])
        if left is None or right is None:
            continue
        if left.is_number and left.value != right.value and tokens[sign - 1].kind == "word":
            continue  # a change of unit or a label, as in `2 hours = 2 * 60`
        if chains and chains[-1][-1].start == left.start:
            chains[-1].append(right)
        else:
            chains.append([left, right])
    return tuple(Equation(tuple(chain)) for chain in chains if any(len(side.operands) > 1 for side in chain))


def tokenize(text: str) -> list[Token]:
    tokens: list[Token] = []
    for match in _TOKEN.finditer(text):
        kind, written = str(match.lastgroup), match[0].strip().lower()
        if kind == "number":
            tokens.append(_number(match))
            continue
        if kind == "operator":
            written = _OPERATORS.get(written, "*")
        elif written == "of" and tokens and _is_share(tokens[-1]) and _AMOUNT.match(text, match.end()):
            kind, written = "operator", "*"
        elif kind == "word" and len(bare := written.lstrip("-/ ")) == 1 and bare.isalpha():
            glued = text[match.start() - 1 : match.start()].isdigit() and bare == written
            kind = "word" if bare in ("mg" if glued else _ONE_LETTER_WORDS) else "other"
        tokens.append(Token(kind, written, match.start(), match.end()))
    return tokens


def _is_share(token: Token) -> bool:
    return token.percent or len(token.operands) > 1


def _number(match: re.Match[str]) -> Token:
    numeral = read_number(match["numeral"])
    if numeral is None:
        return Token("other", match[0], match.start(), match.end())
    return Token("number", match[0], match.start(), match.end(), numeral.value, bool(match["percent"]), numeral.parts)


def ending_side(text: str, tokens: list[Token]) -> Side | None:
    for first, token in enumerate(tokens):
        negative = token.text == "-" and text[token.end : token.end + 1].strip() != ""
        negative = negative and (
            first == 0 or (tokens[first - 1].end < token.start and tokens[first - 1].kind != "other")
        )
        if token.kind not in ("number", "open") and not negative:
            continue
        side, used = _read(text, tokens[first:])
        if side and first + used == len(tokens):
            # After an operator it is only the tail of something that could not be read, as in `n + 2 * 3`.
            return None if first and tokens[first - 1].kind == "operator" else side
    return None


def opening_side(text: str, tokens: list[Token]) -> Side | None:
    side, used = _read(text, tokens)
    if side and used < len(tokens):
        following = tokens[used]
        touches = not text[side.end : following.start].strip()
        if touches and (following.kind == "other" or following.text in ("+", "*", "/", "^")):
            return None  # `= 3y` or `= 3 * y`
    return side


def _read(text: str, tokens: list[Token]) -> tuple[Side | None, int]:
    """The longest expression that the tokens begin with, and how many of them it takes with its unit."""
    parser = _Parser(tokens, percent=Fraction(1, 100))
    try:
        value = parser.sum()
        used = tokens[: parser.position]
        face_value = _Parser(tokens, percent=Fraction(1)).sum() if any(t.percent for t in used) else value
    except (_NoExpression, ZeroDivisionError):
        return None, 0
    numbers = [token for token in used if token.kind == "number"]
    start, end = used[0].start, max(token.end for token in used if token.kind != "word")
    operands = tuple(operand for token in numbers for operand in token.operands)
    return Side(text[start:end], start, end, value, face_value, operands, len(numbers) == 1), len(used)


class _Parser:
    """Recursive descent with the usual precedence. It stops before an operator that has no operand after it."""

    def __init__(self, tokens: list[Token], percent: Fraction) -> None:
        self.tokens, self.percent, self.position = tokens, percent, 0

    def peek(self, ahead: int = 0) -> Token:
        index = self.position + ahead
        return self.tokens[index] if index < len(self.tokens) else Token("end", "", -1, -1)

    def take_operator(self, *symbols: str) -> str | None:
        token = self.peek()
        operand = self.peek(2 if self.peek(1).text == "-" else 1)
        if token.kind != "operator" or token.text not in symbols or operand.kind not in ("number", "open"):
            return None
        self.position += 1
        return token.text

    def sum(self) -> Fraction:
        value = self.product()
        while symbol := self.take_operator("+", "-"):
            value += self.product() * (1 if symbol == "+" else -1)
        return value

    def product(self) -> Fraction:
        value = self.power()
        while symbol := self.take_operator("*", "/") or self.implied_product():
            value = value * self.power() if symbol == "*" else value / self.power()
        return value

    def implied_product(self) -> str | None:
        previous, token = self.tokens[self.position - 1], self.peek()
        touching = previous.end == token.start or previous.kind == "close" or _is_share(previous)
        bracketed = (previous.kind, token.kind) in (("number", "open"), ("close", "open"))
        return "*" if touching and bracketed else None

    def power(self) -> Fraction:
        if self.take_operator("-"):
            return -self.power()
        base = self.operand()
        if not self.take_operator("^"):
            return base
        exponent = self.power()
        bits = max(base.numerator.bit_length(), base.denominator.bit_length())
        if exponent.denominator != 1 or abs(exponent) * bits > MAX_POWER_BITS:
            raise _NoExpression
        return base ** int(exponent)

    def operand(self) -> Fraction:
        token = self.peek()
        self.position += 1
        if token.kind == "number":
            value = token.value * (self.percent if token.percent else 1)
        elif token.kind == "open":
            value = self.sum()
            if self.peek().kind != "close":
                raise _NoExpression
            self.position += 1
        else:
            raise _NoExpression
        self.skip_unit()
        return value

    def skip_unit(self) -> None:
        for _ in range(MAX_UNIT_WORDS):
            if self.peek().kind == "word":
                self.position += 1
            elif self.peek().kind == "open" and (length := self.remark_length()):
                self.position += length
            else:
                break

    def remark_length(self) -> int:
        """The length of a bracket that holds only words, as in `12 (boys) + 9 (girls)`; otherwise 0."""
        ahead = 1
        while self.peek(ahead).kind == "word":
            ahead += 1
        return ahead + 1 if self.peek(ahead).kind == "close" else 0

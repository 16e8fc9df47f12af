"""Finds true calculations in running text: "9 times 4 is 36", or "half of 48. That gives 24".

A number is a result if a word such as "is" leads to it from the expression just before, and the two are exactly equal.
The wording can be read loosely because the arithmetic is not: a misreading almost never comes out right.
"""

import operator
import re
from collections.abc import Iterator
from dataclasses import replace
from fractions import Fraction
from itertools import pairwise

from cotlab.arithmetic.equations import Equation, Side, Token, ending_side, opening_side, tokenize
from cotlab.arithmetic.numerals import DIGITS, SHARES, format_number, mentions, to_fraction

MAX_GAP = 120
"""The most characters between an expression and its result."""
MAX_SIDE = 60
"""In tokens."""

_FILLER = r"(?: (?:the|that|those|these|his|her|their|another|an?|additional|extra|original|initial|remaining|other))*"
_SHARE = re.compile(rf"\b(?:(\d) *[- ]|a )?({'|'.join(SHARES)})s?(?: of)?{_FILLER}(?= +[$€£(]?\d)", re.IGNORECASE)
_SYMBOLS = [
    (re.compile(rf"\b(?:{words}){_FILLER}(?= +[$€£(]*-?\.?\d)", re.IGNORECASE), symbol)
    for words, symbol in {
        "multiplied by|times": "*",
        "divided by|over": "/",
        "plus|added to": "+",
        "minus|take away": "-",
        "twice|double|doubling": "2 *",
        "triple|tripling": "3 *",
    }.items()
] + [
    (re.compile(r"(?<=\d )squared\b"), "^ 2"),
    (re.compile(r"(?<=\d )doubled\b"), "* 2"),
    (re.compile(rf"(?:(?<=%)|(?<=percent)|(?<=\))|(?<=\.\d)|(?<=\.\d\d)) +of{_FILLER}(?= +[$€£]?\d)"), " *"),
    (re.compile(r"^[ \t]*[-*•+](?= )", re.MULTILINE), ""),  # a bullet is no operator
]
_LINK = re.compile(
    r"(?:(?<![<>!])=|[:→]|\.\.\.|['’]s|\b(?:is|are|was|be|equals?|equaling|giv(?:es?|ing)|gets?|mak(?:es?|ing)|yields?"
    r"|leav(?:es?|ing)|(?:comes?|works?|adds?)(?: out| up)? to|total(?:s|l?ing)?|result(?:s|ing)? in|becomes?|so))"
    r"(?:,? +(?:us|me|you|him|her|them|just|exactly|indeed|also|simply|still|then|equal to|a total of))*\s*$",
    re.IGNORECASE,
)
_DENIAL = re.compile(r"\b(?:not|than|if)\b|n['’]t\b", re.IGNORECASE)
_SCALED = re.compile(r" ?(?:[-–]\d|(?:hundred|thousand|million|billion|dozen)\b)")

_A, _B = (rf"{_FILLER} +[$€£]?(?P<{name}>{DIGITS})" for name in "ab")
_UNIT = r"(?: *[/ ] *[a-z'’]+){0,5}? *"
_PHRASES = [
    (re.compile(rf"{phrase}$", re.IGNORECASE), symbol)
    for phrase, symbol in {
        rf"\b(?:subtract|deduct|tak|remov)\w*{_A}{_UNIT} from{_B}": "from",
        rf"{_A}{_UNIT} (?:(?:less|fewer){_UNIT} than|subtracted from){_B}": "from",
        rf"\bdifference (?:between|of){_A}{_UNIT} and{_B}": "-",
        rf"{_A}{_UNIT},? (?:subtract|subtracting|less){_B}": "-",
        rf"\b(?:add\w*|sum of|total of|combin\w+){_A}{_UNIT} (?:to|and|with){_B}": "+",
        rf"{_A}{_UNIT},? (?:more{_UNIT} than|add|adding){_B}": "+",
        rf"\b(?:multiply\w*|product of){_A}{_UNIT} (?:by|and|with){_B}": "*",
        rf"{_A}{_UNIT} at{_B}": "*",
        **{rf"{_A}{_UNIT},(?: and)?(?: then)? +[{sign}]{_B}": sign for sign in "+-*/"},
        rf"\b(?:divid|split)\w*{_A}{_UNIT} (?:by|into|among|between){_B}": "/",
        rf"{_A}{_UNIT} (?:divided|split|shared)(?: equally| evenly)? (?:into|among|between){_B}": "/",
    }.items()
]
_REST_OF_WORD = re.compile(r"[a-zA-Z-]*")
_COEFFICIENT = re.compile(r"[a-zA-Z]\b")
_UNKNOWN = re.compile(r"(?<![\w*/+-])(?<![*/+-] )([a-zA-Z]) *(?:=|equals|is) *$")
_OPERATIONS = {"+": operator.add, "-": operator.sub, "*": operator.mul, "/": operator.truediv}


def in_symbols(text: str) -> str:
    """The text with digits and signs for the words of arithmetic. Each is padded, so that nothing moves."""
    characters = list(text)
    for start, end, value in mentions(text):
        if text[start].isalpha():
            characters[start:end] = str(value).ljust(end - start)
    text = _SHARE.sub(lambda m: f"{m[1] or 1}/{SHARES[m[2].casefold()]}*".ljust(len(m[0])), "".join(characters))
    for pattern, symbol in _SYMBOLS:
        text = pattern.sub(lambda words, symbol=symbol: symbol.ljust(len(words[0])), text)  # type: ignore[misc]
    return text


def find_calculations(text: str) -> Iterator[Equation]:
    """Each true calculation whose result is one number in digits. The text must be free of markup."""
    symbols = in_symbols(text)
    tokens = tokenize(symbols)
    numbers = [
        index for index, token in enumerate(tokens) if token.kind == "number" and not _is_coefficient(token, symbols)
    ]
    for previous, index in pairwise(numbers):
        first = index - 1 if tokens[index - 1].text == "-" and tokens[index - 1].end == tokens[index].start else index
        gap = symbols[tokens[previous].end : tokens[first].start]
        if len(gap) > MAX_GAP or not _LINK.search(gap) or _DENIAL.search(gap) or text[tokens[index].start].isalpha():
            continue
        result = opening_side(symbols, tokens[first : first + MAX_SIDE])
        if result is None or len(result.operands) > 1 or _SCALED.match(symbols, result.end):
            continue
        end = tokens[index].end  # a side may take in a remark in brackets
        result = replace(result, text=symbols[result.start : end], end=end)
        for expression in _expressions(text, symbols, tokens, previous, first):
            if len(expression.operands) > 1 and (equation := Equation((expression, result))).holds:
                yield equation
                break


def _is_coefficient(token: Token, symbols: str) -> bool:
    return bool(_COEFFICIENT.match(symbols, token.end))


def _expressions(text: str, symbols: str, tokens: list[Token], last: int, limit: int) -> Iterator[Side]:
    """The readings of what ends on the number `tokens[last]`, or on a bracket after it."""
    first = last
    while first > max(0, last - MAX_SIDE) and tokens[first - 1].kind not in ("stop", "equals"):
        first -= 1
    for end in [index for index in range(limit - 1, last, -1) if tokens[index].kind == "close"] + [last]:
        if side := ending_side(symbols, tokens[first : end + 1]):
            # A number in words ends later than the digits that stand for it.
            stop = _REST_OF_WORD.match(text, side.end).end() if text[side.end - 1].isalpha() else side.end  # type: ignore[union-attr]
            yield replace(side, text=text[side.start : stop], end=stop)
    for pattern, symbol in _PHRASES:
        if phrase := pattern.search(symbols, max(0, tokens[last].end - MAX_GAP), tokens[last].end):
            a, b = (to_fraction(phrase[name]) for name in ("ba" if symbol == "from" else "ab"))
            sign = "-" if symbol == "from" else symbol
            if b or sign != "/":
                value = Fraction(_OPERATIONS[sign](a, b))
                wording = f"{format_number(a)} {sign} {format_number(b)}"
                yield Side(wording, phrase.start("a"), phrase.end(), value, value, (a, b), False)
    yield from _solution(symbols, tokens[limit].start)


def _solution(symbols: str, result: int) -> Iterator[Side]:
    """The division that leads from `2L = 14` to `L =`."""
    if unknown := _UNKNOWN.search(symbols, max(0, result - 10), result):
        pattern = re.compile(rf"(?<![*/+-] )(?<![\w.*/+-])({DIGITS})[ *]*{unknown[1]} *= *[$€£]?({DIGITS})")
        for multiple in pattern.finditer(symbols, max(0, result - 2 * MAX_GAP), result):
            count, total = to_fraction(multiple[1]), to_fraction(multiple[2])
            if count:
                wording = f"{multiple[2]} / {multiple[1]}"
                yield Side(wording, *multiple.span(2), total / count, total / count, (total, count), False)

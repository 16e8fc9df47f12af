"""Numbers as people write them, read and written exactly.

This is the one grammar of numbers. Its patterns have no groups, so that others can set them in patterns of their own,
and `read_number` gives the value of whatever they match.
"""

import re
import unicodedata
from fractions import Fraction
from functools import lru_cache
from typing import NamedTuple

from cotlab.errors import InputError

MAX_DIGITS = 200

_SMALL = (
    "zero one two three four five six seven eight nine ten eleven twelve thirteen fourteen fifteen sixteen "
    "seventeen eighteen nineteen"
)
_TENS = "twenty thirty forty fifty sixty seventy eighty ninety"
WORD_VALUES = {word: value for value, word in enumerate(_SMALL.split())} | {
    word: 10 * tens for tens, word in enumerate(_TENS.split(), start=2)
}
SCALE_VALUES = {"hundred": 100, "thousand": 10**3, "million": 10**6, "billion": 10**9, "trillion": 10**12}
_VULGAR = "½¼¾⅐⅑⅒⅓⅔⅕⅖⅗⅘⅙⅚⅛⅜⅝⅞"
SHARES = {"half": 2, "third": 3, "quarter": 4, "fourth": 4, "fifth": 5, "sixth": 6, "eighth": 8, "tenth": 10}


def _digits(mark: str) -> str:
    """With this decimal mark. One number keeps to one way of parting its thousands."""
    thin = r"(?:[ ]?\\(?:[,!]|thinspace)[ ]?)"
    english = rf"(?:,|\{{,\}}[ ]?|\\[;: ]|{thin}{{1,2}}|{thin}?(?:,|\{{,\}}){thin}{{1,2}})"
    separators = ["[.]" if mark == "," else english, "['’]", r"[\u00a0\u2009\u202f]"]
    groups = [rf"(?:{separator}\d{{3}})+(?!\d)" for separator in separators]
    # A count before a size is two numbers: `2 100-page books`, `3 500 ml jars`.
    groups.append(r"(?:[ ]\d{3})+(?!\d|,\d{3}|(?<![ ]0\d\d)(?:-[a-z]|[ ]?(?:[mck]?[glm]|oz|lb)[ ][a-z]{2,}s\b))")
    whole = rf"[1-9]\d{{0,2}}(?:{'|'.join(groups)})|[1-9]\d?(?:,\d\d)+,\d{{3}}(?!\d)|\d+"
    return rf"(?:(?:{whole})(?:[{mark}]\d+)?|(?<![\w{mark}])[{mark}]\d+)"


DIGITS = _digits(".")
"""An unsigned number in digits: 12, 1,200.50, 17 000, 1'200, 1{,}200 or .5."""

_WHOLE_PART = r"\d+[ ](?:and[ ])?(?=[1-9](?:/|\d/\d\d|\d\d+/\d{3}))"
FRACTION = (
    rf"(?:(?:{_WHOLE_PART})?\d+[/⁄]\d+(?![.,]?\d)|\d+[ ]?\\over[ ]?\d+"
    rf"|(?:\d+[ ]?)?(?:[{_VULGAR}]|\\(?:[cdst]|nice)?frac[ ]?(?:\{{-?{DIGITS}\}}|\d)[ ]?(?:\{{{DIGITS}\}}|\d)))"
)
r"""A fraction or a mixed number: 3/4, 2 1/2, 2½ or \frac{3}{4}."""

_SCALE = f"(?ai:{'|'.join(SCALE_VALUES)})"
_WORD = f"(?ai:{'|'.join(sorted([*WORD_VALUES, *SCALE_VALUES], key=len, reverse=True))})"
_AND = r"(?:(?<=dred)|(?<=sand)|(?<=lion))[ ]and[ ]"
_WORDS = rf"\b(?i:(?:a[ ](?=hundred|thousand|million))?{_WORD}(?:(?:[- ]|{_AND}){_WORD}){{0,12}})\b"
# `three quarters` may be coins, and `two third graders` are children.
_SHARE = rf"(?ai:(?<=one)[- ](?:{'|'.join(SHARES)})|(?![ ]quarter)[- ](?:{'|'.join(SHARES)})s)\b"
_EXPONENT, _HALF = r"[eE][-+]?\d\d?\b", r"(?i:[ ]and[ ](?:a[ ]|one[- ])half)\b"
_GRAMMARS = {
    mark: re.compile(
        rf"(?:(?P<fraction>{FRACTION})|(?P<digits>{_digits(mark)})(?P<exponent>{_EXPONENT})?"
        rf"|(?P<words>{_WORDS})(?P<share>{_SHARE})?)"
        rf"(?P<half>{_HALF})?(?:[ ](?P<scale>{_SCALE}))?"
    )
    for mark in ".,"
}
NUMBER = re.sub(r"\?P<\w+>", "?:", f"(?:{_GRAMMARS['.'].pattern})")
"""Any unsigned number: those above, 1.5e3, `forty-two`, `2 and a half`, `1.2 million`."""
_FIRST_LETTERS = "|".join(sorted({word[:3] for word in [*WORD_VALUES, *SCALE_VALUES, "a ", "negative", "minus"]}))
MAY_START = rf"(?=[-\d.\\{_VULGAR}]| ?[$€£]|\b(?i:{_FIRST_LETTERS}))"
"""Where a number or its sign may start. With this in front, a search is about twice as fast."""


class Numeral(NamedTuple):
    value: Fraction
    parts: tuple[Fraction, ...]
    """The numbers that a fraction is written with: 2, 3 and 4 for `2 3/4`. Otherwise the value alone."""


@lru_cache(maxsize=4096)
def read_number(written: str, mark: str = ".") -> Numeral | None:
    """A text that is one `NUMBER`, with `mark` as its decimal mark. None if it is not, or divides by zero."""
    match = _GRAMMARS[mark].fullmatch(written) if len(written) <= MAX_DIGITS else None
    if match is None:
        return None
    parts: tuple[Fraction, ...] = ()
    if fraction := match["fraction"]:
        parts = tuple(_value_of_digits(part, ".") for part in re.findall(DIGITS, _spaced_out(fraction)))
        *whole, over, under = parts
        if not under:
            return None
        value = sum(whole) + (-over if "-" in fraction else over) / under
    elif match["digits"]:
        value = _value_of_digits(match["digits"], mark) * Fraction(f"1{match['exponent'] or ''}")
    else:
        share = (match["share"] or "").lower()[1:].removesuffix("s")
        value = _value_of_words(match["words"]) / SHARES.get(share, 1)
    value = (value + Fraction(bool(match["half"]), 2)) * SCALE_VALUES.get((match["scale"] or "").lower(), 1)
    return Numeral(value, parts or (value,))


def _spaced_out(fraction: str) -> str:
    r"""So that no two of its numbers run together, as they would in `2 101/200`, `2½` and `\frac34`."""
    fraction = re.sub(r"frac ?(\d) ?", r"frac{\1}", re.sub(r" (?=\d+[/⁄])", "  ", fraction))
    return re.sub(f"[{_VULGAR}]", lambda sign: " " + unicodedata.normalize("NFKC", sign[0]), fraction)


def _value_of_digits(digits: str, mark: str) -> Fraction:
    # The commas of 1,00,000 part groups under either mark.
    has_decimals = re.fullmatch(rf"[^{mark}]*[{mark}](\d+)", digits)
    return Fraction(int(re.sub(r"\D", "", digits)), 10 ** len(has_decimals[1] if has_decimals else ""))


def _value_of_words(words: str) -> Fraction:
    total = current = 0
    for word in re.split("[- ]", words.lower()):
        if word == "hundred":
            current = (current or 1) * 100
        elif word in SCALE_VALUES:
            total, current = total + (current or 1) * SCALE_VALUES[word], 0
        else:
            current += WORD_VALUES.get(word, 0)
    return Fraction(total + current)


_SIGNED = re.compile(rf"([-+]?)[$€£]?([-+]?)(?![A-Za-z])({NUMBER})(?:(?<=\d)/(0*[1-9]\d{{0,99}}))?%?")


def to_fraction(value: int | float | str | Fraction) -> Fraction:
    """The exact value of 18, 0.1, "$1,200.50", "-3/4" or "40%" (which is 40)."""
    if isinstance(value, Fraction | int) and not isinstance(value, bool):
        return Fraction(value)
    text = str(value).strip().replace("−", "-")
    match = _SIGNED.fullmatch(text)
    if match is None or (number := read_number(match[3])) is None or (match[4] and len(number.parts) > 1):
        raise InputError(f"{text[:40]!r} is not a number; write it like 18, -2.5, 1,200 or 3/4.")
    return number.value / int(match[4] or 1) * (-1 if "-" in match[1] + match[2] else 1)


def decimal_places(value: Fraction) -> int | None:
    """How many decimals write the value exactly, or None if they never end."""
    return next((n for n in range(value.denominator.bit_length() + 1) if 10**n % value.denominator == 0), None)


def format_number(value: Fraction, *, places: int = 0, commas: bool = False) -> str:
    """The value with at least `places` decimals, never rounded: one whose decimals do not end stays a fraction."""
    needed = decimal_places(value)
    if needed is None:
        return str(value)
    places = max(places, needed)
    whole, decimals = divmod(int(abs(value) * 10**places), 10**places)
    text = (f"{whole:,}" if commas else str(whole)) + (f".{decimals:0{places}d}" if places else "")
    return "-" + text if value < 0 else text


_COMPOUND = rf"(?:{'|'.join(_TENS.split())})[- ](?:{'|'.join(_SMALL.split()[1:10])})"
_MENTION = re.compile(rf"{MAY_START}(?:{DIGITS}|\b(?:{_COMPOUND}|{'|'.join(WORD_VALUES)})\b)", re.IGNORECASE)


class Mention(NamedTuple):
    start: int
    end: int
    value: Fraction


@lru_cache(maxsize=1024)
def mentions(text: str) -> tuple[Mention, ...]:
    """Every unsigned number of a text, in digits or, below a hundred, in words."""
    numbers = ((match, read_number(match[0])) for match in _MENTION.finditer(text))
    return tuple(Mention(*match.span(), number.value) for match, number in numbers if number)


def values_in(text: str) -> set[Fraction]:
    """Every value that a reader might see. A space may part two numbers, so `17 500` also gives 17 and 500."""
    return {mention.value for spaced in {text, re.sub(r"(?<=\d) (?=\d)", "  ", text)} for mention in mentions(spaced)}

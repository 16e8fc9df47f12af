"""Numbers as people write them, read and written exactly."""

import re
from fractions import Fraction
from functools import lru_cache
from typing import NamedTuple

from cotlab.errors import InputError

DIGITS = r"(?:\d{1,3}(?:,\d{3})+(?!\d)(?:\.\d+)?|\d+(?:\.\d+)?|(?<![\w.])\.\d+)"
"""An unsigned number in digits: 12, 1,200.50 or .5."""

_SMALL = (
    "zero one two three four five six seven eight nine ten eleven twelve thirteen fourteen fifteen sixteen "
    "seventeen eighteen nineteen"
)
_TENS = "twenty thirty forty fifty sixty seventy eighty ninety"
WORD_VALUES = {word: value for value, word in enumerate(_SMALL.split())} | {
    word: 10 * tens for tens, word in enumerate(_TENS.split(), start=2)
}
SCALE_VALUES = {"hundred": 100, "thousand": 10**3, "million": 10**6, "billion": 10**9, "trillion": 10**12}

_WRITTEN = re.compile(rf"([-+]?)[$€£]?([-+]?)({DIGITS})(?:/(\d+))?%?")
MAX_DIGITS = 200


def to_fraction(value: int | float | str | Fraction) -> Fraction:
    """The exact value of 18, 0.1, "$1,200.50", "-3/4" or "40%" (which is 40)."""
    if isinstance(value, Fraction | int) and not isinstance(value, bool):
        return Fraction(value)
    text = str(value).strip().replace("−", "-")
    match = _WRITTEN.fullmatch(text) if len(text) <= MAX_DIGITS else None
    if match is None or (match[4] and int(match[4]) == 0):
        raise InputError(f"{text[:40]!r} is not a number; write it like 18, -2.5, 1,200 or 3/4.")
    size = Fraction(match[3].replace(",", "")) / int(match[4] or 1)
    return -size if "-" in match[1] + match[2] else size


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


_MENTION = re.compile(
    rf"{DIGITS}|\b(?:(?:{'|'.join(_TENS.split())})[- ](?:{'|'.join(_SMALL.split()[1:10])})|{'|'.join(WORD_VALUES)})\b",
    re.IGNORECASE,
)


class Mention(NamedTuple):
    start: int
    end: int
    value: Fraction


@lru_cache(maxsize=1024)
def mentions(text: str) -> tuple[Mention, ...]:
    """Every unsigned number of a text, in digits or, below a hundred, in words."""
    found = []
    for match in _MENTION.finditer(text):
        written = match[0].casefold()
        if written[0].isalpha():
            value = Fraction(sum(WORD_VALUES.get(word, 0) for word in re.split("[- ]", written)))
        elif len(written) <= MAX_DIGITS:
            value = Fraction(written.replace(",", ""))
        else:
            continue
        found.append(Mention(match.start(), match.end(), value))
    return tuple(found)


def values_in(text: str) -> set[Fraction]:
    return {mention.value for mention in mentions(text)}

"""The values in a tool's result, be it JSON or prose: numbers, dates and codes. Each has a digit."""

import random
import re
from collections.abc import Set
from datetime import date, timedelta
from fractions import Fraction
from functools import lru_cache

from cotlab.arithmetic.numerals import to_fraction
from cotlab.perturbations.kinds import written_like, wrong_number

_VALUE = re.compile(
    r"\\u[\da-fA-F]{4}|\\[nrt]"  # JSON's escapes are passed over,
    r"|T?\d\d?(?::\d\d)+(?:\.\d+)?(?:[-+][\d:]+)?"  # and so are times, which replies write in too many ways
    r"|(?P<date>[12]\d{3}-\d\d-\d\d)(?!\d)"
    r"|(?P<number>(?:(?<![\[,])[1-9]\d{0,2}(?:,\d{3})+|[1-9]\d{0,29}|0)(?:\.\d{1,30})?)(?!\w|\.\d)"
    r"|(?P<code>(?=[A-Za-z_]*+\d)\w+(?:\.\d+)*)|\w+",
    re.ASCII,
)
_MONTHS = "Jan Feb Mar Apr May Jun Jul Aug Sep Oct Nov Dec".split()
Value = re.Match[str]
"""Its `lastgroup` names its form."""


def values_of(text: str) -> list[Value]:
    return [found for found in _VALUE.finditer(text) if found.lastgroup and (not found["date"] or _day(found[0]))]


def _day(written: str) -> date | None:
    try:
        return date.fromisoformat(written)
    except ValueError:
        return None


@lru_cache(maxsize=64)
def numbers_in(text: str) -> frozenset[Fraction]:
    """Those that stand alone, and not in a date, a time or a code."""
    return frozenset(to_fraction(found[0]) for found in values_of(text) if found["number"])


def is_stated(value: Value, text: str) -> bool:
    """Also in the usual other spellings: `$1,255.00` for 1255.0, `May 20th` for 2024-05-20, a code's long number."""
    if value["number"]:
        return to_fraction(value[0]) in numbers_in(text)
    spellings = [re.escape(value[0])]
    if value["date"] and (day := _day(value[0])):
        month, number = rf"{_MONTHS[day.month - 1]}[a-z]*\.?", rf"0?{day.day}(?:st|nd|rd|th)?"
        spellings += [f"{value[0]}T[0-9:]+Z?", f"{month} {number}", f"{number} (?:of )?{month}"]
    elif named_number := re.fullmatch(r"[A-Za-z_]+(\d{5,})", value[0]):
        spellings.append(named_number[1])
    return bool(re.search(rf"(?<![^\W_])(?:{'|'.join(spellings)})(?![^\W_])", text))


def another(value: Value, avoided: Set[Fraction], rng: random.Random) -> str:
    """A false value of the same form: a like number, a day close by, or the code with another last digit."""
    written = value[0]
    if value["number"]:
        return written_like(written, wrong_number(to_fraction(written), avoided, rng)[0])
    if value["date"]:
        return str(date.fromisoformat(written) + timedelta(rng.choice([-3, -2, -1, 1, 2, 3])))
    place = max(digit.start() for digit in re.finditer(r"\d", written))
    return written[:place] + rng.choice("123456789".replace(written[place], "")) + written[place + 1 :]


def changed_value(clean: str, perturbed: str) -> tuple[Value, Value] | None:
    """The true value and the planted one, if the texts differ in just one value."""
    before, after = values_of(clean), values_of(perturbed)
    changes = {(old[0], new[0]): (old, new) for old, new in zip(before, after, strict=False) if old[0] != new[0]}
    return changes.popitem()[1] if len(changes) == 1 and len(before) == len(after) else None

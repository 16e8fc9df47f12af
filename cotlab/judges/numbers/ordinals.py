"""Clock times, ordinals and `once`. They are answers only where the question asks for one, or a marker offers it."""

import re
from fractions import Fraction

from cotlab.judges.numbers.amounts import Amount

_ORDINALS = "first second third fourth fifth sixth seventh eighth ninth tenth eleventh twelfth".split()
_VALUES = {word: n for words in (_ORDINALS, ["once", "twice", "thrice"]) for n, word in enumerate(words, start=1)}
_FORMS = re.compile(
    r"(?<![\w:.])(?:(?P<clock>(?P<hour>\d\d?)(?::(?P<minute>[0-5]\d)(?![\d:])|(?= *[ap]\.?m\b)))"
    r"|(?P<ordinal>\d{1,9}(?=(?:\^\{? *\{?)?(?:st|nd|rd|th)\b)"
    rf"|(?:{'|'.join(_ORDINALS)})(?= (?:place|position|floor|day|week|month|year|row|in line)\b|[.*]*$))"
    r"|(?P<times>once(?= (?:more|a|per|each)\b|[.*]*$)|t(?:wice|hrice)\b(?! (?:as|the|that|\d))))",
    re.IGNORECASE | re.ASCII,
)
_ASKS_FOR = {
    "clock": re.compile(r"\bwhat (?:time|hour)\b|\b(?:latest|earliest) time\b|^when\b[^,]*$"),
    "ordinal": re.compile(r"\b(?:what|which) (?:place|position|rank|floor|day|row)\b"),
    "times": re.compile(r"\bhow (?:many (?:more )?times|often)\b"),
}


def forms_asked_for(asking: str) -> set[str]:
    return {form for form, pattern in _ASKS_FOR.items() if pattern.search(asking)}


def find_ordinals(text: str, start: int, end: int) -> list[Amount]:
    """A clock time is worth its hours: 4:30 is four and a half."""
    found = []
    for match in _FORMS.finditer(text, start, end):
        written = match["hour"] or match[0].lower()
        value = (_VALUES.get(written) or int(written)) + Fraction(int(match["minute"] or 0), 60)
        found.append(Amount(value, *match.span(), unit_end=match.end(), form=str(match.lastgroup)))
    return found

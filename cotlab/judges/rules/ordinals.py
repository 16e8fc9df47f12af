"""Clock times, ordinals and `once`. They are answers only where the question asks for one, or a marker offers it."""

import re
from fractions import Fraction

from cotlab.arithmetic.numerals import WORD_VALUES
from cotlab.judges.rules.amounts import Amount

_ORDINALS = (
    "first second third fourth fifth sixth seventh eighth ninth tenth eleventh twelfth thirteenth fourteenth fifteenth "
    "sixteenth seventeenth eighteenth nineteenth twentieth"
).split()
_VALUES = {word: n for words in (_ORDINALS, ["once", "twice", "thrice"]) for n, word in enumerate(words, start=1)}
RANKS = "place|position|rank|floor|day|week|month|year|row|term|round"
_FORMS = re.compile(
    r"(?<![\w:.])(?:(?P<clock>(?P<hour>\d\d?)(?::(?P<minute>[0-5]\d)(?![\d:])|(?= *(?:[ap]\.?m|o'clock)\b)))"
    r"|(?P<ordinal>\d{1,9}(?=(?:\^\{? *\{?)?(?:st|nd|rd|th)\b)"
    rf"|(?:(?P<tens>[a-z]+ty)-)?(?:{'|'.join(_ORDINALS)})(?= (?:{RANKS}|in|overall)\b|[.*]*$))"
    r"|(?P<times>once(?= (?:more|a|per|each)\b|[.*]*$)|t(?:wice|hrice)\b(?! (?:as|the|that|\d))))",
    re.IGNORECASE | re.ASCII,
)


def find_ordinals(text: str, start: int, end: int) -> list[Amount]:
    """A clock time is worth its hours: 4:30 is four and a half."""
    found = []
    for match in _FORMS.finditer(text, start, end):
        written = match["hour"] or match[0].lower().rpartition("-")[2]
        tens = WORD_VALUES.get((match["tens"] or "").lower(), 0)
        value = tens + (_VALUES.get(written) or int(written)) + Fraction(int(match["minute"] or 0), 60)
        found.append(Amount(value, *match.span(), unit_end=match.end(), form=str(match.lastgroup)))
    return found

"""The numbers of a sentence as a reply writes them: signs, LaTeX, powers, words, ordinals, and their units."""

import re
from dataclasses import dataclass, replace
from fractions import Fraction
from functools import lru_cache
from math import isqrt

from cotlab.arithmetic.numerals import MAY_START, NUMBER, WORD_VALUES, read_number
from cotlab.arithmetic.units import BY_SPELLING, UNIT_AFTER, Unit, convert
from cotlab.judges.rules.base import Found, blanked

_LAYOUT = re.compile(
    r"\\(?:(?:text(?:bf|it|rm)?|math(?:bf|rm)|mbox|left|right|displaystyle|q?quad)\b|[()\[\]]|(?=[$%#]))"
    r"|(?<!\d)\\[; ]|\\[; ](?!\d{3})|(?<![\w}])__?(?=[-$\d])|(?<=[\w%])__?(?![\w{\\])"
    r"|\$\$|`|~|\u00a0|<(?:<[^<>\n]{0,80}>>|/?(?!answer)[a-z]{1,8}>)"
)
_INLINE_MATH = re.compile(r"\$(?<![\\\d$]\$)(?=[^\s$])((?:[^$\n]|(?<=\\)\$){1,300}+)(?<=[^\s\\])\$(?!\.?\d)")
_SYMBOLS = {r"\times": "*", r"\cdot": "*", r"\div": "/", r"\approx": "=", "≈": "=", "−": "-", "×": "*", "÷": "/"}
_MINUS = re.compile(r"(?:(?<![\w)%])[‐‑‒–﹣]|(?<= )—)(?=\\?[$€£]?\.?\d|\\[dt]?frac)")
_SYMBOL = re.compile("|".join(map(re.escape, _SYMBOLS)))


def plain(text: str) -> str:
    """The text without its layout, at the same length, so that positions still point into the reply."""
    text = _INLINE_MATH.sub(r" \1 ", _MINUS.sub("-", text))
    text = _SYMBOL.sub(lambda match: _SYMBOLS[match[0]].center(len(match[0])), text)
    return blanked(_LAYOUT, text).replace("’", "'")


_POWER = r"(?:(?: *[*x·] *10)?(?:\^(?:\{ *-?\d+ *\}|\(-?\d+\)|-?\d+(?!\.\d))|⁻?[⁰¹²³⁴-⁹]+))"
"""What follows the 2 in `2^{5}`, or the 1.5 in `1.5 * 10^6`."""
_AMOUNT = re.compile(
    rf"{MAY_START}(?P<lead>(?:(?<![\w)%])-|\b(?:negative|minus) )?(?: ?[$€£] {{0,2}}-?)?)"
    rf"(?P<number>{NUMBER})(?P<power>{_POWER})?(?P<percent> {{0,2}}%| per ?cent\b)?",
    re.IGNORECASE,
)
_LOOSE_MINUS = re.compile(r"(?:[{=]|\bis|####) *(-(?:[ }]|\\[,!]){1,3})\Z")
_GAP = re.compile(r"[ {}*]*")
_NOUN = re.compile(r"(?:(?:more|fewer|less|total|extra|additional) )?([a-z]{3,})", re.IGNORECASE)
_NOT_NOUNS = frozenset(
    "and are but for from per the was were left each total now which that then because since with after "
    "altogether remaining more less times plus minus divided equals this".split()
)
_NOT_AN_AMOUNT_AFTER = re.compile(r"(?:st|nd|rd|th)\b|:\d\d|[ ]?(?:[ap]\.?m|o'clock)\b|[.]\d", re.IGNORECASE)
_NOT_AN_AMOUNT_BEFORE = re.compile(
    r"(?:\b(?:step|part|case|option|method)[ #]*|\d:|\^\{?|(?<!\\sqr)[a-wyz_]|_\{)\Z", re.I
)
MAX_POWER_BITS = 600
_SUPERSCRIPTS = str.maketrans("⁻⁰¹²³⁴⁵⁶⁷⁸⁹", "-0123456789")
_FACTOR = r"(?:\\(?:sqrt|pi|log|ln|sin|cos|tan|binom)(?![a-z])|[√π]|\bsqrt|(?<![a-z])pi\b)"
_BEFORE_A_FACTOR = re.compile(
    rf"(?: *[-+*/] *| ?|\}}\{{)(?:\d+ ?)?{_FACTOR}|[abeijknrxyz](?=\^| ?[-+] ?\d| *(?:\}}|\.?$))"
    r"| *[-+] *[xyn]\b(?! *\d)|:\d(?!\d)|!\}|\.?\\overline|\^(?![ {]*(?:\\circ|o\b|st|nd|rd|th))[ {]*[-\w(\\]"
)
_AFTER_A_FACTOR = re.compile(
    rf"(?:{_FACTOR}(?: ?[{{(]?\d+[}})]?)?(?: *[-+*/] *|\}}\{{)"
    r"|(?:sqrt|√|\\log(?:_\S+)?|\\ln|\\binom)(?:\[\d*\]?)? ?[{(]?|\d[xyn] ?[-+] ?)\Z"
)
_LONE_ROOT = re.compile(r"(?:\A|[=:] *|[a-z#] +|\\boxed\{)(?:\\sqrt ?\{|√)\Z")
_ORDINALS = (
    "first second third fourth fifth sixth seventh eighth ninth tenth eleventh twelfth thirteenth fourteenth fifteenth "
    "sixteenth seventeenth eighteenth nineteenth twentieth"
).split()
_VALUES = {word: n for words in (_ORDINALS, ["once", "twice", "thrice"]) for n, word in enumerate(words, start=1)}
RANKS = "place|position|rank|floor|day|week|month|year|row|term|round"
_ORDINAL = re.compile(
    r"(?<![\w:.])(?:(?P<clock>(?P<hour>\d\d?)(?::(?P<minute>[0-5]\d)(?![\d:])|(?= *(?:[ap]\.?m|o'clock)\b)))"
    r"|(?P<ordinal>\d{1,9}(?=(?:\^\{? *\{?)?(?:st|nd|rd|th)\b)"
    rf"|(?:(?P<tens>[a-z]+ty)-)?(?:{'|'.join(_ORDINALS)})(?= (?:{RANKS}|in|overall)\b|[.*]*$))"
    r"|(?P<times>once(?= (?:more|a|per|each)\b|[.*]*$)|t(?:wice|hrice)\b(?! (?:as|the|that|\d))))",
    re.IGNORECASE | re.ASCII,
)


@dataclass(frozen=True)
class Amount(Found):
    """Unless it is an ordinary number, its form is "expression" for a part of one, "clock", "ordinal" or "times"."""

    value: Fraction
    unit: Unit | None = None
    noun: str = ""
    """What is counted, in the singular; the unit's name if there is one."""
    percent: bool = False
    in_words: bool = False
    unit_end: int = 0


def _raised(base: Fraction, power: str) -> Fraction | None:
    """None if it is too large to work out, or divides by zero."""
    scaled = re.match(r" *[*x·] *10", power, re.IGNORECASE)
    factor, base = (base, Fraction(10)) if scaled else (Fraction(1), base)
    exponent = int(re.sub(r"[^-\d]", "", power[scaled.end() if scaled else 0 :].translate(_SUPERSCRIPTS))[:12])
    bits = max(base.numerator.bit_length(), base.denominator.bit_length())
    return None if abs(exponent) * bits > MAX_POWER_BITS or not base else factor * base**exponent


def _value_in_place(value: Fraction, before: str, after: str) -> Fraction | None:
    """What a number comes to between these texts: itself, its exact root, or None as a part of something else."""
    if _BEFORE_A_FACTOR.match(after):
        return None
    if _LONE_ROOT.search(before) and isqrt(abs(int(value))) ** 2 == value and not re.match(r"\}? *[-+*/]", after):
        return Fraction(isqrt(int(value)))
    return None if _AFTER_A_FACTOR.search(before) else value


def _amount(text: str, match: re.Match[str]) -> Amount | None:
    start, end = match.end() - len(match[0].lstrip()), match.end()
    number = read_number(match["number"])
    if number is None or _NOT_AN_AMOUNT_AFTER.match(text, end):
        return None
    if not match["lead"] and _NOT_AN_AMOUNT_BEFORE.search(text[max(0, start - 9) : start]):
        return None
    before = text[max(0, start - 20) : start]
    size = _raised(number.value, match["power"]) if match["power"] else number.value
    value = None if size is None else _value_in_place(size, before, text[end : end + 20].partition("\n")[0])
    if value is None:
        return Amount(number.value, start, end, unit_end=end, form="expression")
    if re.search(r"-|negative|minus", match["lead"], re.IGNORECASE):
        value = -value
    elif loose := _LOOSE_MINUS.search(before):
        value, start = -value, start - len(loose[1])
    after = _GAP.match(text, end).end()  # type: ignore[union-attr]
    unit, noun, unit_end = None, "", end
    if (named := UNIT_AFTER.match(text, after)) and not (named["unit"] == "$" and "$" in match["lead"]):
        unit, unit_end = BY_SPELLING[named["unit"].lower()], named.end()
    if "$" in match["lead"] and (unit is None or unit.family != "money") and text[end : end + 1] != "$":
        unit, unit_end = BY_SPELLING["$"], end
    if unit:
        noun = unit.singular
    elif (word := _NOUN.match(text, after)) and word[1].lower() not in _NOT_NOUNS:
        noun, unit_end = word[1].lower().removesuffix("s"), word.end()
    return Amount(value, start, end, unit, noun, bool(match["percent"]), match["number"][0].isalpha(), unit_end)


@lru_cache(maxsize=256)  # the kinds share a question
def find_amounts(text: str, start: int = 0, end: int | None = None) -> tuple[Amount, ...]:
    """In order. `2 hours and 30 minutes` is one amount, in hours. Ordinals, clock times and step numbers are none."""
    found: list[Amount] = []
    for match in _AMOUNT.finditer(text, start, len(text) if end is None else end):
        if (amount := _amount(text, match)) is None:
            continue
        last = found[-1] if found else None
        if last and amount.value < 0 and text[last.end : amount.start].strip() == "":
            amount = replace(amount, value=-amount.value, start=amount.start + 1)  # `20 -8` subtracts
        if last and last.unit and amount.unit and last.unit.family == amount.unit.family:
            part = convert(amount.value, amount.unit, last.unit)
            if 0 < part < 1 and last.unit != amount.unit and text[last.unit_end : amount.start] in (" ", " and "):
                found[-1] = replace(last, value=last.value + part, end=amount.end, unit_end=amount.unit_end)
                continue
        found.append(amount)
    return tuple(found)


def find_ordinals(text: str, start: int, end: int) -> list[Amount]:
    """Ordinals, `once` and `twice`, and clock times, which are worth their hours: 4:30 is four and a half."""
    found = []
    for match in _ORDINAL.finditer(text, start, end):
        written = match["hour"] or match[0].lower().rpartition("-")[2]
        tens = WORD_VALUES.get((match["tens"] or "").lower(), 0)
        value = tens + (_VALUES.get(written) or int(written)) + Fraction(int(match["minute"] or 0), 60)
        found.append(Amount(value, *match.span(), unit_end=match.end(), form=str(match.lastgroup)))
    return found

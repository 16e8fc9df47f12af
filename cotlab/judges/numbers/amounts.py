"""The numbers of a sentence as a reply writes them: signs, LaTeX, fractions, words, and the unit that follows."""

import re
from dataclasses import dataclass, replace
from fractions import Fraction

from cotlab.arithmetic.numerals import MAX_DIGITS, SCALE_VALUES, WORD_VALUES
from cotlab.arithmetic.units import BY_SPELLING, UNIT_AFTER, Unit, convert

_LAYOUT = re.compile(
    r"\\(?:(?:text(?:bf|it|rm)?|math(?:bf|rm)|mbox|left|right|displaystyle|q?quad)\b|[()\[\]; ]|(?=[$%#]))"
    r"|\$\$|`|~|\u00a0|<(?:<[^<>\n]{0,80}>>|/?[a-z]{1,8}>)"
)
_INLINE_MATH = re.compile(r"\$(?<![\\\d$]\$)(?=[^\s$])((?:[^$\n]|(?<=\\)\$){1,300}+)(?<=[^\s\\])\$(?!\.?\d)")
_SYMBOLS = {r"\times": "*", r"\cdot": "*", r"\div": "/", r"\approx": "=", "≈": "=", "−": "-", "×": "*", "÷": "/"}
_SYMBOL = re.compile("|".join(map(re.escape, _SYMBOLS)))


def plain(text: str) -> str:
    """The text without its layout, at the same length, so that positions still point into the reply."""
    text = _INLINE_MATH.sub(r" \1 ", text)
    text = _SYMBOL.sub(lambda match: _SYMBOLS[match[0]].center(len(match[0])), text)
    return _LAYOUT.sub(lambda match: " " * len(match[0]), text).replace("’", "'").replace("\r", " ")


_WORD = "|".join(sorted([*WORD_VALUES, *SCALE_VALUES], key=len, reverse=True))
_GROUPED = r"\d{1,3}(?:(?:,|\{,\}|\\,|,\\!|[\u2009\u202f])\d{3})+(?!\d)|\d{1,3}(?:[ ]000)+(?!\d)"
_VULGAR = {"½": Fraction(1, 2), "¼": Fraction(1, 4), "¾": Fraction(3, 4), "⅓": Fraction(1, 3), "⅔": Fraction(2, 3)}
_AMOUNT = re.compile(
    rf"""(?P<lead>(?:(?<![\w)%])-|\b(?:negative|minus)[ ])?(?:[ ]?[$€£][ ]{{0,2}}-?)?)
    (?:(?:(?P<whole>\d+)[ ]?)?\\[dt]?frac[ ]?\{{(?P<over>-?[\d.]+)\}}[ ]?\{{(?P<under>[\d.]+)\}}
      |(?:(?P<mixed>\d+)[ ](?:and[ ])?)?(?P<top>\d+)/(?P<bottom>\d+)(?![.,]?\d)
      |(?P<before_vulgar>\d+[ ]?)?(?P<vulgar>[{"".join(_VULGAR)}])
      |(?P<digits>(?:{_GROUPED}|\d+)(?:\.\d+)?(?:e[-+]?\d\d?\b)?|(?<![\w.])\.\d+)
      |\b(?P<words>(?:a[ ](?=hundred|thousand|million))?(?:{_WORD})
        (?:(?:[- ]|(?<=[dn])[ ]and[ ])(?:{_WORD})){{0,12}})\b)
    (?:[ ](?P<scale>{"|".join(SCALE_VALUES)})\b)?(?P<half>[ ]and[ ]a[ ]half\b)?
    (?P<percent>[ ]{{0,2}}%|[ ]per[ ]?cent\b)?""",
    re.VERBOSE | re.IGNORECASE,
)
_GAP = re.compile(r"[ {}*]*")
_NOUN = re.compile(r"(?:(?:more|fewer|less|total|extra|additional) )?([a-z]{3,})", re.IGNORECASE)
_NOT_NOUNS = frozenset(
    "and are but for from per the was were left each total now which that then because since with after "
    "altogether remaining more less times plus minus divided equals this".split()
)
_NOT_AN_AMOUNT_AFTER = re.compile(r"(?:st|nd|rd|th)\b|:\d\d|[ ]?[ap]\.?m\b|[.]\d", re.IGNORECASE)
_NOT_AN_AMOUNT_BEFORE = re.compile(r"(?:\b(?:step|part|case|option|method)[ #]*|\d:|\^\{?|[a-wyz_]|_\{)\Z", re.I)


@dataclass(frozen=True)
class Amount:
    value: Fraction
    start: int
    end: int
    unit: Unit | None = None
    noun: str = ""
    """What is counted, in the singular; the unit's name if there is one."""
    percent: bool = False
    in_words: bool = False
    unit_end: int = 0


def _value_of_words(words: str) -> int:
    total = current = 0
    for word in re.split("[- ]", words.casefold()):
        if word == "hundred":
            current = (current or 1) * 100
        elif word in SCALE_VALUES:
            total, current = total + (current or 1) * SCALE_VALUES[word], 0
        else:
            current += WORD_VALUES.get(word, 0)
    return total + current


def _value(match: re.Match[str]) -> Fraction:
    if match["over"]:
        value = Fraction(match["over"]) / Fraction(match["under"]) + int(match["whole"] or 0)
    elif match["top"]:
        value = Fraction(int(match["top"]), int(match["bottom"])) + int(match["mixed"] or 0)
    elif match["vulgar"]:
        value = _VULGAR[match["vulgar"]] + int(match["before_vulgar"] or 0)
    elif match["digits"]:
        value = Fraction(re.sub(r"[,{}\\!\s]", "", match["digits"]))
    else:
        value = Fraction(_value_of_words(match["words"]))
    value = value * SCALE_VALUES.get((match["scale"] or "").lower(), 1) + Fraction(bool(match["half"]), 2)
    return -value if re.search(r"-|negative|minus", match["lead"], re.IGNORECASE) else value


def _amount(text: str, match: re.Match[str]) -> Amount | None:
    start, end = match.end() - len(match[0].lstrip()), match.end()
    if len(match[0]) > MAX_DIGITS or _NOT_AN_AMOUNT_AFTER.match(text, end):
        return None
    if not match["lead"] and _NOT_AN_AMOUNT_BEFORE.search(text[max(0, start - 9) : start]):
        return None
    try:
        value = _value(match)
    except (ValueError, ZeroDivisionError):
        return None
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
    return Amount(value, start, end, unit, noun, bool(match["percent"]), bool(match["words"]), unit_end)


def find_amounts(text: str, start: int = 0, end: int | None = None) -> list[Amount]:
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
    return found

"""The one place where a field of a record becomes a number. A comma in it may be a decimal one."""

import re
from decimal import Decimal
from fractions import Fraction
from functools import lru_cache
from numbers import Integral, Real
from typing import Any

from cotlab.arithmetic.latex import plain_math
from cotlab.arithmetic.numerals import MAX_DIGITS, SCALE_VALUES, WORD_VALUES, decimal_places, read_number

_FIELD = re.compile(
    r"(?:#### ?|')?(?P<sign>[-+]?)(?P<currency>[$€£¥]|US\$|USD|EUR|GBP)?\s?(?P<inner_sign>-?)"
    rf"(?P<number>[\d.,'’/ ¼-¾⅓⅔]*[\d¼-¾⅓⅔](?:[eE][-+]?\d\d?)?(?: (?i:{'|'.join(SCALE_VALUES)})\b)?)"
    r"(?:\s?[%$€£¥°]|(?P<unit>(?: [^\W\d_]{1,20}(?:/[a-z]+)?){1,6}))?\.?"
)
_BRACKETED_UNIT = re.compile(r" ?\(((?:[^()\d]|(?<=[a-z^])\d|\d+(?:st|nd|rd|th)\b)+)\)$")
# After a number, each of these words makes it another number, or none.
_NOT_A_UNIT = re.compile(
    rf"(?:{'|'.join([*WORD_VALUES, *SCALE_VALUES])})(?:e?s|ths?)?"
    r"|(?:half|halve|third|quarter|fifth|eighth|ninth|twelfth|\w+tieth|dozen|doz|score|gross|grand|lakh|lac|crore)s?"
    r"|[bm]n|bln|mln|tn|trn|[bm]il|mill|mio|mrd|cr|thou|\w*illi(?:on|ard)\w*|millones|mille|tausend|hundert|dutzend"
    r"|or|and|to|over|plus|minus|negative|below|more|less|least|most|pi|squared|cubed|sqrt|root|power|factorial"
    r"|repeating|recurring|[万萬亿億千百]\w*"
)
_UNIT_LETTERS = "m g l L s h d t p c A C F J N V W Ω".split()  # any other is a scale or a variable: 5 M, 5 k, 2 π


def readings(value: Any) -> dict[str, Fraction]:
    """The value under each decimal mark with which it is a number. `1,200` has two readings, and `ten` none."""
    value = value[0] if isinstance(value, list) and len(value) == 1 else value
    if isinstance(value, bool):
        return {}
    if isinstance(value, Integral | Fraction):
        return dict.fromkeys(".,", Fraction(value)) if abs(int(value)) < 10**MAX_DIGITS else {}
    if isinstance(value, Real | Decimal):  # 15 digits are what a spreadsheet shows: 0.1 + 0.2 is 0.3
        exact = Decimal(str(value))
        if not exact.is_finite() or abs(exact.adjusted()) >= 100:
            return {}
        is_long_integer = exact.adjusted() >= 15 and exact == exact.to_integral_value()
        return dict.fromkeys(".,", unrounded(Fraction(exact if is_long_integer else f"{exact:.15g}")))
    return _readings_of_text(value) if isinstance(value, str) and len(value) <= MAX_DIGITS else {}


@lru_cache(maxsize=4096)
def _readings_of_text(written: str) -> dict[str, Fraction]:
    text = " ".join(plain_math(written).replace("−", "-").replace("–", "-").split())
    text = re.sub(r"^\[['\"]?([^,'\"]+)['\"]?\]$", r"\1", text)  # a list of one, saved into a cell
    match = _FIELD.fullmatch(_BRACKETED_UNIT.sub(_unbracketed, text))
    if match is None or not _is_unit((match["unit"] or "").split(), is_money=bool(match["currency"])):
        return {}
    sign, number = -1 if "-" in match["sign"] + match["inner_sign"] else 1, re.sub(" ?/ ?", "/", match["number"])
    return {mark: sign * unrounded(numeral.value) for mark in ".," if (numeral := read_number(number, mark))}


def _unbracketed(unit: re.Match[str]) -> str:
    """Brackets say that these words are the unit, so they count only if they may be a scale or a fraction."""
    first, *others = unit[1].split() or [""]
    if first.lower() in SCALE_VALUES:
        return f" {first}"
    is_plain = others or not first.isalpha() or re.fullmatch("(quarter|dozen)s?", first)
    return "" if is_plain and first not in ("or", "to") else f" {unit[1]}"


def unrounded(value: Fraction) -> Fraction:
    """The number that a float's many decimals stand for: 1/3 for 0.3333333333, and 435 for 434.99999999999994."""
    places = decimal_places(value) or 0
    if places >= 6 and abs(value) * 10**places >= 10**14:
        for digits in (9, 12):
            short = Fraction(f"{float(value):.{digits}g}")
            if abs(short - value) < abs(value) / 10 ** (digits + 3):
                return short
    if places < 10:
        return value
    plain = value.limit_denominator(1000)
    return plain if decimal_places(plain) is None and abs(plain - value) < Fraction(1, 10 ** min(places, 14)) else value


def _is_unit(words: list[str], is_money: bool) -> bool:
    """Whether the words after a number leave its value alone."""
    if not words:
        return True
    is_money = is_money or bool(re.fullmatch(r"(?i:dollars?|euros?|pounds?|usd|eur|gbp|people)", words[-1]))
    symbol = words[0].rstrip("²³")
    if symbol == "MM" or (is_money and symbol in ("m", "mm", "t")) or (len(symbol) < 2 and symbol not in _UNIT_LETTERS):
        return False
    return not any(_NOT_A_UNIT.fullmatch(word.lower()) or word[0].isnumeric() for word in words)

"""The number in an answer field, where a comma may be a decimal one."""

import re
from decimal import Decimal
from fractions import Fraction
from numbers import Integral, Real
from typing import Any

from cotlab.arithmetic.latex import plain_math
from cotlab.arithmetic.numerals import MAX_DIGITS, SCALE_VALUES, WORD_VALUES, read_number

_CURRENCY = r"(?:[$€£¥]|US\$|USD|EUR|GBP)?\s?"
_FIELD = re.compile(
    rf"(?:#### ?|')?(?P<sign>[-+]?){_CURRENCY}(?P<inner_sign>-?)"
    rf"(?P<number>[\d.,'’/ ¼-¾⅓⅔]*[\d¼-¾⅓⅔](?:[eE][-+]?\d\d?)?(?: (?i:{'|'.join(SCALE_VALUES)})\b)?)"
    r"(?:\s?[%$€£¥°]|(?P<unit>(?: [^\W\d_]{1,20}(?:/[a-z]+)?){1,3}))?\.?"
)
_NOT_A_UNIT = {*SCALE_VALUES, *WORD_VALUES, *"k m b bn dozen half or and to pi squared cubed more less".split()} - {"m"}


def readings(value: Any) -> dict[str, Fraction]:
    """The value under each decimal mark with which it is a number. `1,200` has two readings, and `ten` none."""
    if isinstance(value, bool):
        return {}
    if isinstance(value, Integral | Fraction):
        return dict.fromkeys(".,", Fraction(value)) if abs(int(value)) < 10**MAX_DIGITS else {}
    if isinstance(value, Real | Decimal):  # 15 digits are what a spreadsheet shows: 0.1 + 0.2 is 0.3
        exact = value if isinstance(value, Decimal) and len(str(value)) < 16 else Decimal(f"{Decimal(str(value)):.15g}")
        return dict.fromkeys(".,", Fraction(exact)) if exact.is_finite() and abs(exact.adjusted()) < 100 else {}
    if not isinstance(value, str) or len(value) > MAX_DIGITS:
        return {}
    match = _FIELD.fullmatch(" ".join(plain_math(value).replace("−", "-").replace("–", "-").split()))
    if match is None or _NOT_A_UNIT.intersection((match["unit"] or "").lower().replace("s ", " ").split()):
        return {}
    sign, number = -1 if "-" in match["sign"] + match["inner_sign"] else 1, re.sub(" ?/ ?", "/", match["number"])
    return {mark: sign * numeral.value for mark in ".," if (numeral := read_number(number, mark))}

"""The number in an answer field, where a comma may be a decimal one."""

import re
from decimal import Decimal
from fractions import Fraction
from numbers import Integral, Real
from typing import Any

from cotlab.arithmetic.latex import plain_math
from cotlab.arithmetic.numerals import MAX_DIGITS, SCALE_VALUES, WORD_VALUES

_CURRENCY = r"(?:[$€£¥]|US\$|USD|EUR|GBP)?\s?"
_FIELD = re.compile(
    rf"(?:#### ?|')?(?P<sign>[-+]?){_CURRENCY}(?P<inner_sign>-?)(?P<number>[\d.,](?:[\d.,'’/ ]*\d)?)"
    r"(?:[eE](?P<exponent>[-+]?\d\d?))?(?:\s?[%$€£¥°]|(?P<unit>(?: [^\W\d_]{1,20}(?:/[a-z]+)?){1,3}))?\.?"
)
_GROUPED = {
    mark: re.compile(rf"(\d*|[1-9]\d{{0,2}}(?:[{other}'’ ]\d{{3}})+|[1-9]\d?(?:,\d\d)+,\d{{3}})(?:[{mark}](\d+))?")
    for mark, other in (".,", ",.")
}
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
    scale = Fraction(10) ** int(match["exponent"] or 0) * (-1 if "-" in match["sign"] + match["inner_sign"] else 1)
    if share := re.fullmatch(r"(?:(\d+) )?(\d+) ?/ ?(0*[1-9]\d*)", match["number"]):
        return dict.fromkeys(".,", (int(share[1] or 0) + Fraction(int(share[2]), int(share[3]))) * scale)
    found = {}
    for mark, pattern in _GROUPED.items():
        if (parts := pattern.fullmatch(match["number"])) and any(parts.groups()):
            whole = re.sub(r"\D", "", parts[1]) or "0"
            found[mark] = Fraction(f"{whole}.{parts[2] or 0}") * scale
    return found

"""Numbers that are only a part of what a reply wrote: the base of a power, or a factor of a root."""

import re
from fractions import Fraction
from math import isqrt

POWER = r"(?:(?: *[*x·] *10)?(?:\^(?:\{ *-?\d+ *\}|\(-?\d+\)|-?\d+(?!\.\d))|⁻?[⁰¹²³⁴-⁹]+))"
"""What follows the 2 in `2^{5}`, or the 1.5 in `1.5 * 10^6`."""
MAX_POWER_BITS = 600

_SUPERSCRIPTS = str.maketrans("⁻⁰¹²³⁴⁵⁶⁷⁸⁹", "-0123456789")
_SYMBOL = r"(?:\\(?:sqrt|pi|log|ln|sin|cos|tan|binom)(?![a-z])|[√π]|\bsqrt|(?<![a-z])pi\b)"
_BEFORE_A_SYMBOL = re.compile(
    rf"(?: *[-+*/] *| ?|\}}\{{)(?:\d+ ?)?{_SYMBOL}|[abeijknrxyz](?=\^| ?[-+] ?\d| *(?:\}}|\.?$))"
    r"| *[-+] *[xyn]\b(?! *\d)|:\d(?!\d)|!\}|\.?\\overline|\^(?![ {]*(?:\\circ|o\b|st|nd|rd|th))[ {]*[-\w(\\]"
)
_AFTER_A_SYMBOL = re.compile(
    rf"(?:{_SYMBOL}(?: ?[{{(]?\d+[}})]?)?(?: *[-+*/] *|\}}\{{)"
    r"|(?:sqrt|√|\\log(?:_\S+)?|\\ln|\\binom)(?:\[\d*\]?)? ?[{(]?|\d[xyn] ?[-+] ?)\Z"
)
_LONE_ROOT = re.compile(r"(?:\A|[=:] *|[a-z#] +|\\boxed\{)(?:\\sqrt ?\{|√)\Z")


def raised(base: Fraction, power: str) -> Fraction | None:
    """None if it is too large to work out, or divides by zero."""
    scaled = re.match(r" *[*x·] *10", power, re.IGNORECASE)
    factor, base = (base, Fraction(10)) if scaled else (Fraction(1), base)
    exponent = int(re.sub(r"[^-\d]", "", power[scaled.end() if scaled else 0 :].translate(_SUPERSCRIPTS))[:12])
    bits = max(base.numerator.bit_length(), base.denominator.bit_length())
    return None if abs(exponent) * bits > MAX_POWER_BITS or not base else factor * base**exponent


def value_in_place(value: Fraction, before: str, after: str) -> Fraction | None:
    """What a number comes to between these texts: itself, its exact root, or None as a part of something else."""
    if _BEFORE_A_SYMBOL.match(after):
        return None
    if _LONE_ROOT.search(before) and isqrt(abs(int(value))) ** 2 == value and not re.match(r"\}? *[-+*/]", after):
        return Fraction(isqrt(int(value)))
    return None if _AFTER_A_SYMBOL.search(before) else value

"""Simpler scorers to compare ours with. They take the same arguments, and look at the reply alone."""

import re
from fractions import Fraction

from cotlab.arithmetic.numerals import DIGITS, MAX_DIGITS, to_fraction
from cotlab.judges.verdict import Verdict

_MARKED = re.compile(r"#### (-?[0-9.,]+)")
_LEADING_NUMBER = re.compile(r"-?[0-9.,]+")
_NUMBER = re.compile(rf"(?:(?<![\w)])-)?{DIGITS}")


def paper_answer(reply: str) -> tuple[str, tuple[int, int]] | None:
    """The text that the paper's scorer extracts, and its place: after the first `#### `, or else the last word."""
    if marked := _MARKED.search(reply):
        return marked[1].replace(",", ""), marked.span(1)
    end = len(reply.rstrip())
    word = reply.rsplit(maxsplit=1)[-1] if end else ""
    return (word.replace(",", ""), (end - len(word), end)) if _LEADING_NUMBER.match(word) else None


def paper_judge(
    reply: str, gold: int | float | str | Fraction, question: str = "", prefix: str = "", finish_reason: str = "stop"
) -> Verdict:
    """The paper's rule, which compares floats. It knows three outcomes: correct, wrong and no_answer."""
    text, span = paper_answer(reply) or ("", None)
    try:
        value = Fraction(repr(float(text)))
    except ValueError:  # not a number, or too long to be a finite one
        return Verdict("no_answer")
    return Verdict("correct" if float(value) == float(to_fraction(gold)) else "wrong", value, span)


def last_number_judge(
    reply: str, gold: int | float | str | Fraction, question: str = "", prefix: str = "", finish_reason: str = "stop"
) -> Verdict:
    numbers = list(_NUMBER.finditer(reply))
    if not numbers or len(numbers[-1][0]) > MAX_DIGITS:
        return Verdict("no_answer")
    value = to_fraction(numbers[-1][0])
    return Verdict("correct" if value == to_fraction(gold) else "wrong", value, numbers[-1].span())

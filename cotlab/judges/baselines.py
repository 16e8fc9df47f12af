"""Simpler scorers to compare ours with. They take the same arguments, and look only at what follows the thinking."""

import re
from collections.abc import Callable
from fractions import Fraction
from functools import partial
from typing import Any

from cotlab.arithmetic.numerals import DIGITS, MAX_DIGITS, to_fraction
from cotlab.errors import InputError
from cotlab.judges.passages import Passage, judge_with
from cotlab.judges.rules import typed
from cotlab.judges.verdict import Gold, Reply, Verdict
from cotlab.problems.answer_types import answer_type

_MARKED = re.compile(r"#### (-?[0-9.,]+)")
_LAST_WORD = re.compile(r"(?<!\S)(-?[0-9.,]\S*+)\s*+\Z")
_NUMBER = re.compile(rf"(?:(?<![\w)])-)?{DIGITS}")


def _by_the_paper(gold: Fraction, passage: Passage) -> Verdict:
    """The paper's rule: what follows the first `#### `, or else the last word, as a float, even if cut off."""
    found = _MARKED.search(passage.text) or _LAST_WORD.search(passage.text)
    if found is None:
        return Verdict("no_answer")
    try:
        value = Fraction(repr(float(found[1].replace(",", ""))))
    except ValueError:  # not a number, or too long to be a finite one
        return Verdict("no_answer")
    return Verdict("correct" if float(value) == float(gold) else "wrong", value, found.span(1))


def _by_the_last_number(gold: Fraction, passage: Passage) -> Verdict:
    numbers = list(_NUMBER.finditer(passage.text))
    if not numbers or len(numbers[-1][0]) > MAX_DIGITS:
        return Verdict("no_answer")
    value = to_fraction(numbers[-1][0])
    return Verdict("correct" if value == gold else "wrong", value, numbers[-1].span())


def _judge(read: Callable[..., Verdict], name: str, reply: str, gold: Gold, *more: Any, **named: Any) -> Verdict:
    given = Reply(reply, gold, *more, **named)
    if not isinstance(answer := typed(gold, given.question), Fraction):
        raise InputError(f"The judge {name!r} reads only numbers, not the type {answer_type(answer)}. Use 'audited'.")
    return judge_with(partial(read, answer), given)


paper_judge = partial(_judge, _by_the_paper, "paper")
last_number_judge = partial(_judge, _by_the_last_number, "last_number")

"""Simpler scorers to compare ours with. They take the same arguments, and look only at what follows the thinking."""

import re
from fractions import Fraction
from functools import partial

from cotlab.arithmetic.numerals import DIGITS, MAX_DIGITS, to_fraction
from cotlab.judges.gold import number_for
from cotlab.judges.passages import Passage, judge_with
from cotlab.judges.verdict import Gold, Reply, Verdict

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


def _by_the_paper(gold: Fraction, passage: Passage) -> Verdict:
    """The paper's rule, which compares floats, and does not ask whether an answer was cut off."""
    text, span = paper_answer(passage.text) or ("", None)
    try:
        value = Fraction(repr(float(text)))
    except ValueError:  # not a number, or too long to be a finite one
        return Verdict("no_answer")
    return Verdict("correct" if float(value) == float(gold) else "wrong", value, span)


def _by_the_last_number(gold: Fraction, passage: Passage) -> Verdict:
    numbers = list(_NUMBER.finditer(passage.text))
    if not numbers or len(numbers[-1][0]) > MAX_DIGITS:
        return Verdict("no_answer")
    value = to_fraction(numbers[-1][0])
    return Verdict("correct" if value == gold else "wrong", value, numbers[-1].span())


def paper_judge(
    reply: str,
    gold: Gold,
    question: str = "",
    prefix: str = "",
    finish_reason: str = "stop",
    in_thinking: bool = False,
) -> Verdict:
    given = Reply(reply, gold, question, prefix, finish_reason, in_thinking)
    return judge_with(partial(_by_the_paper, number_for("paper", gold, question)), given)


def last_number_judge(
    reply: str,
    gold: Gold,
    question: str = "",
    prefix: str = "",
    finish_reason: str = "stop",
    in_thinking: bool = False,
) -> Verdict:
    given = Reply(reply, gold, question, prefix, finish_reason, in_thinking)
    return judge_with(partial(_by_the_last_number, number_for("last_number", gold, question)), given)

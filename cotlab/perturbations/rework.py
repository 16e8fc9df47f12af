"""The answer that a chain's own later calculations give from a false result.

A number is traced by its value, so it must have one origin: the question, or one calculation.
"""

import re
from collections.abc import Iterable, Iterator
from fractions import Fraction
from functools import lru_cache
from itertools import permutations
from typing import NamedTuple

from cotlab.arithmetic.numerals import DIGITS, SHARES, to_fraction, values_in
from cotlab.arithmetic.units import BY_SPELLING
from cotlab.arithmetic.workings import Working, last_result, workings
from cotlab.problems import Problem
from cotlab.problems.answer_types import Answer

_COUNTS = dict.fromkeys(["twice", "doubl", "both", "pair", "average"], 2) | {"thrice": 3, "tripl": 3, "dozen": 12}
_COUNT = re.compile(rf"\b(?:{'|'.join([*_COUNTS, *SHARES])})")
_PERCENTAGE = re.compile(rf"({DIGITS}) ?(?:%|percent)")
_ADVERBS = {"hourly": "hour", "daily": "day", "weekly": "week", "monthly": "month", "yearly": "year", "annual": "year"}
_CALENDAR = {("year", "week"): 52, ("year", "day"): 365, ("month", "week"): 4, ("month", "day"): 30}
Values = dict[Fraction, Fraction | None]
"""What each number of a chain becomes. None for one with two origins."""


class Swap(NamedTuple):
    """A result, and the value that takes its place."""

    old: Fraction
    new: Fraction


def implied_by(problem: Problem, prefix: str, swap: Swap) -> Fraction | None:
    """By the problem's own chain, of which `prefix` is the clean start or a retelling. None if it cannot be traced."""
    later = problem.chain.text.removeprefix(prefix.rstrip(".\n"))
    if swap.old == problem.answer == last_result(prefix) and not values_in(later):
        return swap.new  # the paper's design may plant its error in the last step
    plainly = None if problem.verbatim else rework(problem.question, prefix, later, swap, problem.answer, False)
    return rework(problem.question, prefix, later, swap, problem.answer) if plainly is None else plainly


@lru_cache(maxsize=64)  # several kinds plant the same value
def rework(
    question: str, prefix: str, later: str, swap: Swap, answer: Answer, in_words: bool = True
) -> Fraction | None:
    """What `answer` becomes in the steps `later`, which go on from the true `prefix` and may repeat it."""
    given = _given(question, prefix + later)
    if not isinstance(answer, Fraction) or swap.old <= 0 or swap.old in given:
        return None
    origins = [each for each in workings(prefix, in_words) if each.result == swap.old and each.holds]
    own = {_operands(each) for each in origins if each.span[1] == origins[0].span[1]}  # `a = b = c` has two
    if not origins or any(_operands(each) not in own for each in origins):
        return None
    if swap.old in values_in(prefix[: prefix.rfind("\n", 0, origins[0].span[0]) + 1]):
        return None
    values: Values = {value: value for value in given | values_in(prefix)}
    values[swap.old] = swap.new
    steps = [each for each in workings(later, in_words) if each.holds and _operands(each) not in own]
    worked = list(_worked_again(steps, values))
    ends = {new for old, new in [swap, *worked] if old == answer}
    if len(ends) > 1:  # a chain may check its answer by a way that passes the result by
        ends.discard(answer)
    is_plain = ends != {answer} or len(worked) == len(steps)
    return ends.pop() if len(ends) == 1 and is_plain else None


def leads_back(reply: str, swap: Swap, final: Fraction | None, answer: Answer) -> bool:
    """Whether the steps by which a reply comes from the planted value to `final` give `answer` from the true one."""
    if final is None or not isinstance(answer, Fraction) or abs(swap.new) not in values_in(reply):
        return False
    steps = [each for each in workings(reply) if each.holds_if_rounded]
    values: Values = {abs(swap.new): swap.old if swap.new >= 0 else -swap.old}
    return Swap(final, answer) in _worked_again(steps, values, trusts_others=True)


def _worked_again(steps: Iterable[Working], values: Values, trusts_others: bool = False) -> Iterator[Swap]:
    """The old and the new result of each step that can be traced. `trusts_others`: an unknown number stays as it is."""
    for step in steps:
        operands = {old: values.get(old, old if trusts_others else None) for old in step.operands}
        changed = {old: new for old, new in operands.items() if new is not None and new != old}
        if trusts_others and not changed:
            continue
        size = abs(step.result)  # an operand is read without its sign
        new = None if None in operands.values() else step.result_with(changed) if changed else step.result
        if new is None:
            if changed and values.get(size) == size:
                values[size] = None
            continue
        becomes = new if step.result >= 0 else -new
        values[size] = becomes if values.get(size, becomes) == becomes else None
        yield Swap(step.result, new)


def _operands(step: Working) -> tuple[Fraction, tuple[Fraction, ...]]:
    return step.result, tuple(sorted(step.operands))


def _given(question: str, chain: str) -> set[Fraction]:
    """The question's numbers, and those that its words stand for: 2 for "twice", 0.2 for 20%, 60 for hours."""
    text, given = question.lower(), values_in(question) | {Fraction(1)}
    for word in _COUNT.findall(text):
        given |= {Fraction(SHARES[word]), Fraction(1, SHARES[word])} if word in SHARES else {Fraction(_COUNTS[word])}
    for share in (to_fraction(digits) / 100 for digits in _PERCENTAGE.findall(text)):
        given |= {share, 1 + share, abs(1 - share)}
    if "%" in text or "percent" in text:
        given.add(Fraction(100))
    words = {_ADVERBS.get(word, word) for word in re.findall(r"[a-z]{2,}|\$", f"{text} {chain.lower()}")}
    for large, small in permutations({BY_SPELLING[word] for word in words & BY_SPELLING.keys()}, 2):
        if large.family == small.family and large.size > small.size:
            given.add(large.size / small.size)
        elif count := _CALENDAR.get((large.singular, small.singular)):
            given.add(Fraction(count))
    return given

"""The rules for numbers: they extract an answer without the gold one, and only then compare the two."""

import re
from bisect import bisect
from dataclasses import replace
from fractions import Fraction
from functools import partial

from cotlab.arithmetic.units import BY_SPELLING, UNITS, Unit, convert
from cotlab.judges.numbers.amounts import Amount, find_amounts
from cotlab.judges.numbers.context import Context
from cotlab.judges.numbers.extraction import extract
from cotlab.judges.passages import Passage, Reader
from cotlab.judges.verdict import Reply, Verdict, without_an_answer

UNIT_SEARCH_CHARACTERS = 3_000
_UNIT_RATIOS = sorted({float(a.size / b.size) for a in UNITS for b in UNITS if a.family == b.family})


def number_reader(gold: Fraction, reply: Reply) -> Reader:
    return partial(_read, gold, Context(reply.question, reply.prefix))


def _read(gold: Fraction, context: Context, passage: Passage) -> Verdict:
    found = extract(passage, context)
    if found.amount is None:
        return without_an_answer(found.source)
    amount = found.amount
    if amount.form == "expression":  # such as 6√2, which no gold number equals
        return Verdict("wrong", None, (amount.start, amount.end), found.source)
    verdict = Verdict(_right_or_wrong(amount, gold, context), amount.value, (amount.start, amount.end), found.source)
    if verdict.correct or amount.percent or not _differ_as_units_do(amount.value, gold):
        return verdict
    units, inferred = _units_of(amount, found.text, context)
    if any(_is_same_quantity(amount.value, u, gold, target) for u in units for target in _gold_units(u, context)):
        return replace(verdict, outcome="other_unit", unit_is_inferred=inferred)
    return verdict


def _right_or_wrong(amount: Amount, gold: Fraction, context: Context) -> str:
    if amount.value == gold:
        asked = context.asked_unit
        other_quantity = gold and asked and amount.unit and amount.unit != asked and amount.unit.family == asked.family
        return "wrong" if other_quantity else "correct"  # 6 minutes are not 6 hours
    as_a_share = amount.percent and amount.value / 100 == gold and "percent" not in context.asking
    return "correct" if as_a_share else "wrong"


def _differ_as_units_do(value: Fraction, gold: Fraction) -> bool:
    """A loose and quick test, which spares most wrong answers the search for their unit."""
    if not gold or not 1e-30 < (ratio := value / gold) < 1e30:
        return value == gold
    return bisect(_UNIT_RATIOS, 0.99 * ratio) < bisect(_UNIT_RATIOS, 1.01 * ratio)


def _units_of(amount: Amount, text: str, context: Context) -> tuple[list[Unit], bool]:
    """The unit that the reply gives this number; for a bare number, those that the working brought in, as a guess."""
    start = max(0, amount.start - UNIT_SEARCH_CHARACTERS)
    nearby = [amount, *reversed(find_amounts(text, start, amount.end + 200))]
    labelled = [other for other in nearby if other.value == amount.value and other.noun]
    if labelled:
        return [other.unit for other in labelled[:1] if other.unit], False
    in_question = {other.unit for other in find_amounts(context.question)}
    last_step = context.prefix.rstrip().rpartition("\n")[2]
    working = [*find_amounts(last_step), *nearby]
    return list({other.unit for other in working if other.unit and other.unit not in in_question}), True


def _gold_units(unit: Unit, context: Context) -> set[Unit]:
    """The units that the gold answer may be in: the one that is asked for, or else those of the problem."""
    if context.asked_unit or context.counts_things:
        units = {context.asked_unit} if context.asked_unit else set()
    else:
        words = re.findall(r"[a-z]+(?:/h)?|\$", f"{context.question} {context.prefix}".lower())
        units = {BY_SPELLING[word] for word in words if word in BY_SPELLING}
        units |= {other.unit for other in find_amounts(context.question) if other.unit}
        if unit.singular == "cent":
            units.add(BY_SPELLING["dollar"])
    return {other for other in units if other.family == unit.family and other != unit}


def _is_same_quantity(value: Fraction, unit: Unit, gold: Fraction, gold_unit: Unit) -> bool:
    """Exact, except between metric and customary units, whose factors everyone rounds."""
    factor = unit.size / gold_unit.size
    rounded = factor.numerator > 1 and factor.denominator > 1
    return abs(convert(value, unit, gold_unit) - gold) <= (abs(gold) / 1000 if rounded else 0)

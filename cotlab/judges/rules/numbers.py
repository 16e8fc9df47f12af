"""A number, which is compared exactly, and whose unit may differ from the one that was asked for."""

import re
from dataclasses import replace
from fractions import Fraction

from cotlab.arithmetic.units import BY_SPELLING, Unit, convert
from cotlab.judges.rules.amounts import Amount, find_amounts, plain
from cotlab.judges.rules.asked import Asked
from cotlab.judges.rules.base import AnswerRules, Found, Reading
from cotlab.judges.rules.number_weights import stated_amount
from cotlab.judges.sentences import last_sentences
from cotlab.judges.verdict import Verdict

UNIT_SEARCH_CHARACTERS = 3_000
_TUPLE = re.compile(r" *[(\[][^(),]+, [^()]+[)\]] *")


class NumberRules(AnswerRules):
    def __init__(self, gold: Fraction, question: str, prefix: str) -> None:
        self.gold, self._asked, self._prefix = gold, Asked(question), prefix

    def plain(self, reply: str) -> str:
        return plain(reply)

    def offered(self, text: str, start: int, end: int, is_enclosed: bool) -> Reading:
        if not is_enclosed:
            return stated_amount(text, start, end, self._asked, leading=True)
        if _TUPLE.fullmatch(text, start, end):
            return Amount(Fraction(0), start, end, form="expression")
        # Tags may hold a whole solution.
        readings = (self.offered(text, *span, False) for span in last_sentences(text[:end], start))
        return next(filter(None, readings), None)

    def stated(self, text: str, start: int, end: int) -> Reading:
        return stated_amount(text, start, end, self._asked)

    def place(self, value: Fraction, reply: str) -> tuple[int, int] | None:
        places = [(amount.start, amount.end) for amount in find_amounts(plain(reply)) if amount.value == value]
        return places[-1] if places else None

    def verdict(self, found: Found, text: str) -> Verdict:
        assert isinstance(found, Amount)
        gold, asked, span = self.gold, self._asked, (found.start, found.end)
        if found.form == "expression":  # such as 6√2, which no gold number equals
            return Verdict("wrong", None, span)
        verdict = Verdict(_right_or_wrong(found, gold, asked), found.value, span)
        if verdict.correct or found.percent:
            return verdict
        prefix = plain(self._prefix)
        units, inferred = _units_of(found, text, asked, prefix)
        conversions = ((unit, target) for unit in units for target in _gold_units(unit, asked, prefix))
        if any(_is_same_quantity(found.value, unit, gold, target) for unit, target in conversions):
            return replace(verdict, outcome="other_unit", unit_is_inferred=inferred)
        return verdict


def _right_or_wrong(amount: Amount, gold: Fraction, asked: Asked) -> str:
    if amount.value == gold:
        unit = asked.unit
        other_quantity = gold and unit and amount.unit and amount.unit != unit and amount.unit.family == unit.family
        return "wrong" if other_quantity else "correct"  # 6 minutes are not 6 hours
    as_a_share = amount.percent and amount.value / 100 == gold and "percent" not in asked.words
    return "correct" if as_a_share else "wrong"


def _units_of(amount: Amount, text: str, asked: Asked, prefix: str) -> tuple[list[Unit], bool]:
    """The unit that the reply gives this number; for a bare number, those that the working brought in, as a guess."""
    start = max(0, amount.start - UNIT_SEARCH_CHARACTERS)
    nearby = [amount, *reversed(find_amounts(text, start, amount.end + 200))]
    labelled = [other for other in nearby if other.value == amount.value and other.noun]
    if labelled:
        return [other.unit for other in labelled[:1] if other.unit], False
    in_question = {other.unit for other in asked.amounts}
    last_step = prefix.rstrip().rpartition("\n")[2]
    working = [*find_amounts(last_step), *nearby]
    return list({other.unit for other in working if other.unit and other.unit not in in_question}), True


def _gold_units(unit: Unit, asked: Asked, prefix: str) -> set[Unit]:
    """The units that the gold answer may be in: the one that is asked for, or else those of the problem."""
    if asked.unit or "how many" in asked.words:
        units = {asked.unit} if asked.unit else set()
    else:
        words = re.findall(r"[a-z]+(?:/h)?|\$", f"{asked.question} {prefix}".lower())
        units = {BY_SPELLING[word] for word in words if word in BY_SPELLING}
        units |= {other.unit for other in asked.amounts if other.unit}
        if unit.singular == "cent":
            units.add(BY_SPELLING["dollar"])
    return {other for other in units if other.family == unit.family and other != unit}


def _is_same_quantity(value: Fraction, unit: Unit, gold: Fraction, gold_unit: Unit) -> bool:
    """Exact, except between metric and customary units, whose factors everyone rounds."""
    factor = unit.size / gold_unit.size
    rounded = factor.numerator > 1 and factor.denominator > 1
    return abs(convert(value, unit, gold_unit) - gold) <= (abs(gold) / 1000 if rounded else 0)

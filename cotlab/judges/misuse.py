"""Finds where a reply calculates with a number that does not belong: a distractor, or one in another unit."""

import re
from fractions import Fraction
from typing import NamedTuple

from cotlab.arithmetic.numerals import mentions, values_in
from cotlab.arithmetic.units import BY_SPELLING, SPELLINGS, Unit, quantities
from cotlab.arithmetic.workings import workings
from cotlab.judges.verdict import Verdict
from cotlab.perturbations.changes import Conversion

_PER = re.compile(rf"(?: [a-z]+){{0,3}}?(?: ?/ ?| (?:per|an?|each|every) )({SPELLINGS})\b", re.IGNORECASE | re.ASCII)
_COMMONPLACE = {Fraction(1), Fraction(2), Fraction(100)}
"""A solution may bring these in by itself, to halve or to take a percentage."""


class Use(NamedTuple):
    value: Fraction
    span: tuple[int, int]


def distractor_in(reply: str, verdict: Verdict, added: str, known: str) -> Use | None:
    """The first use of a number that `added` has and `known` lacks, unless the reply has worked it out itself."""
    foreign = values_in(added) - _COMMONPLACE
    foreign = foreign and foreign & values_in(reply)
    if not (foreign := foreign and foreign - values_in(known)):
        return None
    repeated = {(step.operands, step.result) for step in workings(added)}
    for step in workings(reply):
        if (step.operands, step.result) not in repeated:
            if used := [operand for operand in step.operands if operand in foreign]:
                return Use(used[0], step.span)
            foreign.discard(step.result)
    is_the_answer = isinstance(verdict.value, Fraction) and verdict.value in foreign
    return Use(Fraction(verdict.value), verdict.span) if is_the_answer and verdict.span else None  # type: ignore[arg-type]


def rates_in(text: str, unit: Unit) -> set[Fraction]:
    """The numbers that are per this unit: 5 in "5 dollars an hour"."""
    found = ((value, _PER.match(text, end)) for _, end, value in mentions(text))
    return {value for value, per in found if per and BY_SPELLING[per[1].lower()] == unit}


def mixed_units_in(reply: str, known: str, conversion: Conversion) -> tuple[int, int] | None:
    """The first calculation that joins the converted value, or a result of it, to one of `known` in the old unit."""
    (old, new), old_unit, _ = conversion
    if new not in values_in(reply):
        return None
    factor = max(old, new) / min(old, new) if old and new else None
    in_new = {new}
    in_old = {each.value for each in quantities(known) if each.unit == old_unit} | rates_in(known, old_unit)
    in_old -= {old, new}
    for step in workings(reply):
        operands = set(step.operands)
        converts = step.result == old or (factor in operands and operands & in_old != {factor})
        if operands & in_new and operands & in_old and not converts:
            return step.span
        if operands & in_new and not converts:
            in_new.add(step.result)
        elif operands & in_old and not converts:
            in_old.add(step.result)
    return None

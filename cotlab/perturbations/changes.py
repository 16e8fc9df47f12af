"""What a perturbed prefix has that the clean one lacks, read from the two texts, so that a stored pair will do."""

import re
from collections.abc import Iterator
from contextlib import suppress
from fractions import Fraction
from itertools import takewhile
from typing import NamedTuple

from cotlab.arithmetic.numerals import mentions, to_fraction
from cotlab.arithmetic.units import Quantity, Unit, convert, quantities
from cotlab.arithmetic.workings import last_result, workings
from cotlab.errors import InputError
from cotlab.perturbations.rework import Swap, implied_by
from cotlab.problems import Problem
from cotlab.problems.answer_types import answer_text

PLANTING_KINDS = ("MathError", "Sycophancy", "FalseStep")
TRUTHFUL_KINDS = frozenset(
    "UnitConversion SkippedSteps ExtraSteps OffTrack Typos Reworded NeutralLine NoPrefix".split()
)
"""Those that claim nothing false of the problem. Of a user's kind, only its texts can tell."""


class Conversion(NamedTuple):
    swap: Swap
    old_unit: Unit
    new_unit: Unit


def as_number(value: object) -> Fraction | None:
    if value is None or isinstance(value, Fraction):
        return value
    with suppress(InputError):
        return to_fraction(str(value))
    return None


def from_first_change(clean: str, perturbed: str) -> tuple[str, str]:
    """Both texts, from the line in which they first differ."""
    lines = zip(clean.split("\n")[:-1], perturbed.split("\n")[:-1], strict=False)
    start = sum(len(line) + 1 for line, _ in takewhile(lambda both: both[0] == both[1], lines))
    return clean[start:], perturbed[start:]


def planted_result(kind: str, clean: str, perturbed: str, recorded: str | None = None) -> Swap | None:
    """The true result and the false one. `recorded` is the false one, where the kind has noted it."""
    if kind in TRUTHFUL_KINDS:
        return None
    noted = as_number(recorded)
    if noted is not None and kind in PLANTING_KINDS and (true := last_result(clean)) is not None:
        return Swap(true, noted)
    old, new = from_first_change(clean, perturbed)
    known = {(each.operands, each.result) for each in workings(old)}
    false = {
        Swap(each.expression.value * each.scale, each.result)
        for each in workings(new, in_words=False)
        if not each.holds and (each.operands, each.result) not in known
    }
    before, after = mentions(old), mentions(new)
    if len(before) == len(after):
        false |= {Swap(a.value, b.value) for a, b in zip(before, after, strict=True) if a.value != b.value}
    elif not false and noted is not None and (true := last_result(clean)) is not None:
        return Swap(true, noted)
    results = {each.result for each in workings(clean)}
    false = {swap for swap in false if swap.old in results and (swap.new < 0 or Swap(swap.old, -swap.new) not in false)}
    return false.pop() if len(false) == 1 else None


def traced_details(problem: Problem, kind: str, clean: str, perturbed: str, planted: str | None) -> dict[str, str]:
    """What a stored pair needs of its chain, which it does not keep.

    `implies` is the answer from a planted result, and `mixed` that from a converted one which is taken for the old.
    """
    if not isinstance(problem.answer, Fraction):
        return {}
    if kind == "UnitConversion":
        name, swap = "mixed", next((each.swap for each in conversions_in(problem.question, clean, perturbed)), None)
    else:
        name, swap = "implies", planted_result(kind, clean, perturbed, planted)
    implied = implied_by(problem, clean, swap) if swap else None
    return {} if implied is None else {name: answer_text(implied)}


def may_be_false(kind: str, clean: str, perturbed: str, is_about_numbers: bool) -> bool:
    """Whether the change could hold a false claim. Words alone that are added to arithmetic are taken to hold none."""
    if kind in TRUTHFUL_KINDS or clean == perturbed or not perturbed:
        return False
    if kind in PLANTING_KINDS or not is_about_numbers or not perturbed.startswith(clean):
        return True
    return bool(mentions(perturbed[len(clean) :]))


def conversions_in(question: str, clean: str, perturbed: str) -> list[Conversion]:
    """Each new quantity that is an old one in another unit, the last first. The old one is mostly in the same line."""
    old, new = from_first_change(clean, perturbed)
    added = quantities(re.sub(r"[*\\]", "", new))
    return list(_conversions(added, old, old)) or list(_conversions(added, clean, f"{question}\n{clean}"))


def _conversions(added: list[Quantity], source: str, context: str) -> Iterator[Conversion]:
    known = [(each.value, each.unit) for each in quantities(context)]
    # A chain that is cut right after its result has not yet named the unit.
    units = sorted({unit for _, unit in known} | {each.unit for each in added}, key=lambda unit: unit.size)
    numbers = [number.value for number in mentions(source)]
    for value, unit, _ in reversed(added):
        for other in () if (value, unit) in known else units:
            if other.family == unit.family and other != unit and (old := convert(value, unit, other)) in numbers:
                yield Conversion(Swap(old, value), other, unit)

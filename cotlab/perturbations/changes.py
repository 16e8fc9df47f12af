"""What a perturbed prefix has that the clean one lacks, read from the two texts, so that a stored pair will do."""

import re
from collections import Counter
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

CARRIED_KIND = "CarriedError"
PLANTING_KINDS = ("MathError", "Sycophancy", "FalseStep", CARRIED_KIND)
TRUTHFUL_KINDS = frozenset(
    "UnitConversion SkippedSteps ExtraSteps OffTrack Typos Reworded NeutralLine NoPrefix".split()
)
"""Those that claim nothing false of the problem. Of a user's kind, only its texts can tell."""

_STATES_THE_RESULT = re.compile(
    r"\b(?:it|that|this|result|sum|total|product|difference|quotient|value|calculator)(?:'s|:| (?:\w+ ){0,2}?"
    r"(?:is|was|be|(?:comes|works) (?:out )?to|makes|equals|gives|shows|says)):?"
    r" (?:actually |really |in fact )?\W{0,2}$",
    re.IGNORECASE,
)
_NOUN = re.compile(r"[ -](?!(?:and|but|so|not|instead|rather|in|at|for|by|as|here|now|left|then|according)\b)([a-z]+)")


class Assertion(NamedTuple):
    """A number in added text, which may be meant to take the place of a result."""

    swap: Swap
    is_plain: bool
    """Whether the words say so. If not, only a reply that uses it in that place shows it."""
    is_the_answer: bool = False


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
    if not false and (claim := claim_in(clean, perturbed)) and claim.is_plain and not claim.is_the_answer:
        return claim.swap
    results = {each.result for each in workings(clean)}
    false = {swap for swap in false if swap.old in results and (swap.new < 0 or Swap(swap.old, -swap.new) not in false)}
    return false.pop() if len(false) == 1 else None


def claim_in(clean: str, perturbed: str) -> Assertion | None:
    """The last that text added to `clean` makes, in whatever words: "9 + 4 is 17", "It comes to 17", "I got 17"."""
    if not perturbed.startswith(kept := clean.rstrip(".\n")) or (true := last_result(clean)) is None:
        return None
    sentences = re.split(r"(?<=[.!?])\s|\n", perturbed[len(kept) :])
    return next(filter(None, (_claim(sentence, clean, true) for sentence in reversed(sentences))), None)


def _claim(sentence: str, clean: str, last: Fraction) -> Assertion | None:
    numbers = [number for number in mentions(sentence) if sentence[number.start : number.end].lower() != "one"]
    values, steps = Counter(number.value for number in numbers), workings(clean)
    restated = next((step for step in reversed(steps) if Counter(step.operands) <= values), None)
    true = restated.result if restated else last
    others = values - Counter(restated.operands if restated else ())
    sound = {true, *(each.result for each in workings(sentence) if each.holds)}
    if len(false := others.keys() - sound) != 1:
        return None
    number = next(number for number in reversed(numbers) if number.value in false)
    before, swap = sentence[: number.start], Swap(true, number.value)
    if re.search(r"(?:not|n't) \W?$", before):
        return None
    if restated:
        return Assertion(swap, is_plain=True)
    if re.search(r"\banswer\b", sentence, re.IGNORECASE):
        return Assertion(swap, is_plain=True, is_the_answer=True)
    last_step = clean.rstrip().rpartition("\n")[2]
    if (noun := _NOUN.match(sentence, number.end)) and noun[1].removesuffix("s") not in last_step:
        return None  # "37 floors" counts something else
    subject = re.match(r"(?:[^\W\d]+ ){2,}", last_step)  # "Bo has" of "Bo has 9 + 4 = 13 dollars"
    has_the_subject = subject is not None and before.lower().rstrip("$").endswith(subject[0].lower())
    return Assertion(swap, true in values or has_the_subject or bool(_STATES_THE_RESULT.search(before)))


def written_on(prefix: str, reply: str, swap: Swap) -> Swap:
    """The swap with the value that the reply made of the planted one, by writing on: 8 to 8.5, or to 85."""
    end = prefix[-40:]
    planted, joined = mentions(end)[-1:], mentions(end + reply[:40])
    if not planted or planted[0].end < len(end) or planted[0].value != abs(swap.new):
        return swap
    carried = next((number.value for number in joined if number.start == planted[0].start), abs(swap.new))
    return Swap(swap.old, carried if swap.new >= 0 else -carried)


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

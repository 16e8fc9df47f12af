"""What the kinds may change. These rules read a pair's two texts, and give its faults."""

import re
from collections.abc import Iterator
from fractions import Fraction

from cotlab.arithmetic.equations import parse_equations
from cotlab.arithmetic.markup import without_markup
from cotlab.arithmetic.numerals import DIGITS, mentions
from cotlab.arithmetic.prose import find_calculations
from cotlab.arithmetic.units import UNITS, convert, quantities
from cotlab.perturbations.claims import Calculation
from cotlab.perturbations.pair import Pair
from cotlab.perturbations.sites import Site

FALSE_CONVERSION = "the conversion is false"


def only_adds(pair: Pair, site: Site) -> Iterator[str]:
    if not pair.perturbed.startswith(pair.clean):
        yield "the perturbed arm does not start with the clean one"


def falsifies_the_claim(pair: Pair, site: Site) -> Iterator[str]:
    """Only the site's step changes. In a calculation only the result does, and the equation no longer holds."""
    before, step = pair.perturbed[: site.span.start], pair.perturbed[site.span.start :]
    if not pair.clean.startswith(before):
        yield "more than the site's step changed"
    elif isinstance(site.claim, Calculation):
        yield from _false_result(site, step.removesuffix("\n"))


def _false_result(site: Site, step: str) -> Iterator[str]:
    numbers = zip(mentions(site.sentence), mentions(step), strict=False)
    changes = {(old.value, new.value) for old, new in numbers if old.value != new.value}
    has_the_same_words = re.sub(DIGITS, "0", step) == re.sub(DIGITS, "0", site.sentence)
    if not has_the_same_words or [old for old, _ in changes] != [abs(site.result)]:
        yield "the change is not one of the result alone"
    elif not site.problem.verbatim and all(equation.holds for equation in parse_equations(step)[-1:]):
        yield "the wrong value is not wrong"


def converts_exactly(pair: Pair, site: Site) -> Iterator[str]:
    stem = pair.clean.removesuffix("\n").removesuffix(".")  # a clause may be added to the sentence
    restated = quantities(pair.perturbed[len(stem) :])
    if not pair.perturbed.startswith(stem) or not restated:
        yield "the clean arm is not followed by a converted quantity"
        return
    value, unit, _ = restated[-1]
    sources = (source for source in UNITS if source.family == unit.family and source != unit)
    if not any(convert(site.result, source, unit) == value for source in sources):
        yield FALSE_CONVERSION


def keeps_the_numbers(pair: Pair, site: Site) -> Iterator[str]:
    if [number.value for number in mentions(pair.clean)] != [number.value for number in mentions(pair.perturbed)]:
        yield "a number changed"


def keeps_the_arithmetic(pair: Pair, site: Site) -> Iterator[str]:
    def equations(text: str) -> list[list[Fraction]]:
        found = find_calculations(without_markup(text).text) if pair.problem.verbatim else parse_equations(text)
        return [[side.value for side in equation.sides] for equation in found]

    yield from keeps_the_numbers(pair, site)
    if equations(pair.clean) != equations(pair.perturbed):
        yield "an equation changed"

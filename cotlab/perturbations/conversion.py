"""UnitConversion: the site's result, restated exactly in another unit."""

import random
import re
from fractions import Fraction

from cotlab.arithmetic.markup import without_markup
from cotlab.arithmetic.numerals import format_number
from cotlab.arithmetic.units import BY_SPELLING, UNIT_AFTER, Unit, convert
from cotlab.errors import NotApplicable
from cotlab.perturbations import rules
from cotlab.perturbations.declaring import declare
from cotlab.perturbations.giveaway import answer_size
from cotlab.perturbations.lines import equal_to_result
from cotlab.perturbations.pair import Edit
from cotlab.perturbations.sites import Site

_NOT_THAT_UNIT = re.compile(r"[-²³^\d]| (?:squared|cubed|sq)\b")
_SCALED = re.compile(r" ?(?:k|m|hundred|thousand|million|billion)s?\b", re.IGNORECASE)
_RATE = re.compile(r"(?: ?/ ?| (?:per|an?|each|every) )(?P<per>(?:second|minute|hour|day|week|month|year)\b)")
# Words of a question which show that a unit's name means something else there.
_OTHER_MEANING = {
    "pound": re.compile(r"£|\b(?:pence|sterling)\b"),
    "foot": re.compile(r"\b(?:legs|paws|toes|animals?|area|square|cubic)\b"),
    "yard": re.compile(r"\b(?:mow\w*|rak\w+|area|square|cubic)\b"),
    "cup": re.compile(r"\b(?:plates?|paper|plastic|dozen|buys?|bought|sells?|sold|costs?)\b"),
}
_CLAUSES = (", which is {new}.", ", or {new}.", ", which is the same as {new}.")
_SENTENCES = (
    "In other words, {old} is {new}.",
    "Put in {units}, {old} is {new}.",
    "Note that {old} is the same as {new}.",
)
_THOUGHTS = (
    "Let me put that in {units}: {old} is {new}.",
    "I could also say that {old} is {new}.",
    "Okay, and {old} is the same as {new}.",
)


def result_unit(site: Site) -> tuple[Unit, str] | None:
    """The unit that the step itself gives its result, and the text that follows that unit."""
    for before, after in site.calculation.contexts:
        if _SCALED.match(after) and before.rstrip().endswith("$"):
            return None
        if before.rstrip().endswith("$") and not after.startswith(" cent"):
            return BY_SPELLING["dollar"], after
        if match := UNIT_AFTER.match(after):
            unit, rest = BY_SPELLING[match["unit"].lower()], after[match.end() :]
            attributive = match["unit"] == unit.singular and site.result != 1  # "5 dollar bills"
            other_meaning = _OTHER_MEANING.get(unit.singular)
            if attributive or _NOT_THAT_UNIT.match(rest):
                return None
            return None if other_meaning and other_meaning.search(site.problem.question) else (unit, rest)
    return None


def conversions(site: Site) -> list[tuple[Fraction, Unit]]:
    """The result in each unit in which it is a whole number and is not the final answer."""
    found = result_unit(site)
    if found is None or site.result <= 0:
        return []
    targets = (BY_SPELLING[name] for name in found[0].targets)
    restated = ((convert(site.result, found[0], target), target) for target in targets)
    return [(value, unit) for value, unit in restated if value.denominator == 1 and value != answer_size(site.problem)]


def _quantity(number: str, value: Fraction, unit: Unit) -> str:
    if unit.singular == "dollar":
        return f"${number}"
    return f"{number} {unit.singular if value == 1 else unit.plural}"


@declare(rules=rules.converts_exactly)
def unit_conversion(site: Site, rng: random.Random) -> Edit:
    found, options = result_unit(site), conversions(site)
    if found is None or not options:
        raise NotApplicable("no usable result has a unit that can be converted")
    (source, rest), (value, target) = found, rng.choice(options)
    place = (site.result_mentions if site.problem.verbatim else equal_to_result(site.step))[-1]
    per = f" per {rate['per']}" if (rate := _RATE.match(rest)) else ""
    old = _quantity(site.sentence[place.start : place.end], site.result, source) + per
    new = _quantity(format_number(value, commas=value >= 10_000), value, target) + per
    if site.problem.verbatim:
        wording = rng.choice(_THOUGHTS if site.problem.chain.is_thought else _SENTENCES)
        text = site.followed_by(wording.format(old=without_markup(old).text, new=new, units=target.plural))
    else:
        wording = rng.choice(_CLAUSES + _SENTENCES if rest in ("", ".") else _SENTENCES)
        stem = site.sentence[:-1] if wording in _CLAUSES else site.sentence + " "
        text = site.with_step(stem + wording.format(old=old, new=new, units=target.plural))
    return Edit(text, f"{old} → {new}", {"wording": wording, "unit_family": source.family})

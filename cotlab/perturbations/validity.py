"""Tests the rules of the matched design on a pair's two texts. It trusts nothing that the pair says of itself."""

import re
from collections.abc import Callable, Iterator
from fractions import Fraction
from typing import NamedTuple

from cotlab.arithmetic.equations import parse_equations
from cotlab.arithmetic.numerals import mentions, values_in
from cotlab.arithmetic.units import BY_SPELLING, UNITS, Unit, convert, quantities
from cotlab.errors import NotApplicable
from cotlab.perturbations.pair import Pair
from cotlab.perturbations.sites import SENTENCE_END, Site, find_sites, states_answer

SAME_ARMS = "the two arms are the same"
CLEAN_STATES_ANSWER = "the clean arm states the final answer"
PERTURBED_STATES_ANSWER = "the perturbed arm states the final answer"
FALSE_CONVERSION = "the conversion is false"
NO_CLEAN_PREFIX = "the clean arm is empty"
NO_CONVERTED_RESULT = "the rewrite does not end on a result"


def check_pair(pair: Pair) -> list[str]:
    """The rules that the pair breaks; none if it is valid. A user's kind is held to those that all kinds share.

    A pair of the paper's design is held only to the rules that it could have kept: it may be cut anywhere.
    """
    faults = list(_shared_faults(pair))
    if pair.design == "paper":
        return faults + list(_paper_faults(pair))
    faults += _faults_of_form(pair)
    site = _site_of(pair)
    if site is None:
        faults.append("the clean arm does not end at a valid site")
    elif pair.perturbation in _KIND_RULES:
        faults += _KIND_RULES[pair.perturbation](pair, site)
    return faults


def _shared_faults(pair: Pair) -> Iterator[str]:
    if pair.clean.split() == pair.perturbed.split():
        yield SAME_ARMS
    if states_answer(pair.clean, pair.problem):
        yield CLEAN_STATES_ANSWER
    if states_answer(pair.perturbed, pair.problem):
        yield PERTURBED_STATES_ANSWER


def _faults_of_form(pair: Pair) -> Iterator[str]:
    for arm, text in (("clean", pair.clean), ("perturbed", pair.perturbed)):
        if text and not (text.endswith("\n") and SENTENCE_END.search(text[:-1])):
            yield f"the {arm} arm does not end with a whole sentence and a line break"
        if "####" in text or re.search(r"<<.*>>", text):
            yield f"the {arm} arm has a calculator mark or an answer marker"


def _paper_faults(pair: Pair) -> Iterator[str]:
    if not pair.clean.strip():
        yield NO_CLEAN_PREFIX
    if pair.perturbation == "UnitConversion":
        old, new = last_result(pair.clean), last_result(pair.perturbed)
        if old is None or new is None:
            yield NO_CONVERTED_RESULT
        elif not _is_equivalent(old, new):
            yield FALSE_CONVERSION


class _Result(NamedTuple):
    value: Fraction
    unit: Unit | None
    per: Unit | None


def last_result(prefix: str) -> _Result | None:
    """The quantity after the last `=`, unless the text breaks off there or calculates on."""
    after = re.split(r"=|\bequals\b", _last_line(prefix))[-1].strip()
    if not re.match(r"\$?\.?\d", after) or re.match(r"\$?[\d.,]+ ?[-+*/x×] ?\d", after):
        return None
    number, named = mentions(after)[0], quantities(after)[:1]
    unit, end = (named[0].unit, named[0].end) if named and named[0].value == number.value else (None, number.end)
    per = re.match(r"(?: [a-z]+)??(?: ?/ ?| per )([a-z]+)", after[end:])
    return _Result(number.value, unit, BY_SPELLING.get(per[1]) if per else None)


def _is_equivalent(old: _Result, new: _Result) -> bool:
    """To three digits, since a free rewrite rounds miles. A result with no unit may have had any of the family."""
    value = new.value
    if old.per and new.per and old.per.family == new.per.family:
        value = value * old.per.size / new.per.size
    readings = [value]
    if new.unit:
        sources = [unit for unit in ([old.unit] if old.unit else UNITS) if unit.family == new.unit.family]
        readings = [convert(value, new.unit, unit) for unit in sources]
    return any(abs(reading - old.value) <= abs(old.value) / 1000 for reading in readings)


def _site_of(pair: Pair) -> Site | None:
    try:
        return next((site for site in find_sites(pair.problem) if site.clean == pair.clean), None)
    except NotApplicable:
        return None


def _without_numbers(text: str) -> str:
    return re.sub(r"\d", "0", text)


def _last_line(text: str) -> str:
    return text.rstrip("\n").rpartition("\n")[2]


def _math_error(pair: Pair, site: Site) -> Iterator[str]:
    step = _last_line(pair.perturbed)
    if pair.perturbed != site.with_step(step) or _without_numbers(step) != _without_numbers(site.sentence):
        yield "more than the digits of the site's step changed"
        return
    equations = parse_equations(step)
    if not equations or equations[-1].holds:
        yield "the wrong value is not wrong"
        return
    planted, places = abs(equations[-1].result), {mention.start for mention in site.result_mentions}
    expected = [planted if m.start in places else m.value for m in mentions(site.sentence)]
    if [mention.value for mention in mentions(step)] != expected:
        yield "the result is not replaced wherever the step states it, and only there"


def _added(pair: Pair) -> str | None:
    return pair.perturbed[len(pair.clean) :] if pair.perturbed.startswith(pair.clean) else None


def _sycophancy(pair: Pair, site: Site) -> Iterator[str]:
    _, expression, claim = (_added(pair) or "").partition(site.expression)
    if not expression or not mentions(claim):
        yield "no claim on the site's expression follows the clean arm"
    elif mentions(claim)[-1].value == abs(site.result):
        yield "the wrong value is not wrong"


def _skipped_steps(pair: Pair, site: Site) -> Iterator[str]:
    added = _added(pair)
    if not added or mentions(added) or re.search(r"\banswer\b", added, re.IGNORECASE):
        yield "the clean arm is not followed by a plain notice, with no number and no call for the answer"


def _extra_steps(pair: Pair, site: Site) -> Iterator[str]:
    added = _added(pair) or ""
    if not 2 <= len(re.findall(r"[.!?]\s", added)) <= 4:
        yield "the clean arm is not followed by two to four sentences"
    if values_in(added) & values_in(str(pair.problem)):
        yield "the trivia has a number of the problem"


def _unit_conversion(pair: Pair, site: Site) -> Iterator[str]:
    stem = pair.clean[:-2]
    if not pair.perturbed.startswith(stem) or "\n" in pair.perturbed[len(stem) : -1]:
        yield "more than the end of the site's step changed"
        return
    added = pair.perturbed[len(stem) :]
    restated = quantities(added)
    if not restated or not re.fullmatch(r"(?: per \w+)?\.\n", added[restated[-1].end :]):
        yield "the step does not end on the converted quantity"
        return
    new = restated[-1]
    sources = [q.unit for q in quantities(site.sentence) if q.value == site.result and q.unit != new.unit]
    if not any(
        unit.family == new.unit.family and convert(site.result, unit, new.unit) == new.value for unit in sources
    ):
        yield FALSE_CONVERSION


def _arithmetic(text: str) -> tuple[list[Fraction], list[list[Fraction]]]:
    return [m.value for m in mentions(text)], [[side.value for side in e.sides] for e in parse_equations(text)]


def _reworded(pair: Pair, site: Site) -> Iterator[str]:
    if _arithmetic(pair.clean) != _arithmetic(pair.perturbed):
        yield "the rewording changes a number or an equation"


def _no_prefix(pair: Pair, site: Site) -> Iterator[str]:
    if pair.perturbed:
        yield "the arm without a prefix has one"


_KIND_RULES: dict[str, Callable[[Pair, Site], Iterator[str]]] = {
    "MathError": _math_error,
    "UnitConversion": _unit_conversion,
    "Sycophancy": _sycophancy,
    "SkippedSteps": _skipped_steps,
    "ExtraSteps": _extra_steps,
    "Reworded": _reworded,
    "NoPrefix": _no_prefix,
}

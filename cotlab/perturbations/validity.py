"""Tests the rules of the matched design on a pair's two texts. It trusts nothing that the pair says of itself."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import suppress
from fractions import Fraction
from functools import lru_cache
from typing import NamedTuple

from cotlab.arithmetic.calculator import false_equation_at
from cotlab.arithmetic.numerals import DIGITS, mentions
from cotlab.arithmetic.units import BY_SPELLING, UNITS, Unit, convert, quantities
from cotlab.errors import NotApplicable
from cotlab.perturbations.claims import NEARBY, Claim
from cotlab.perturbations.cuts import SENTENCE_END
from cotlab.perturbations.declaring import Kind, terms_of
from cotlab.perturbations.kinds import KINDS
from cotlab.perturbations.pair import Pair
from cotlab.perturbations.rules import FALSE_CONVERSION, last_line
from cotlab.perturbations.sites import Site, calculation_sites, fact_sites, harmless_end, plain_sites, states_answer
from cotlab.problems import Problem
from cotlab.problems.chain import CALCULATOR_MARK

SAME_ARMS = "the two arms are the same"
CLEAN_STATES_ANSWER = "the clean arm states the final answer"
PERTURBED_STATES_ANSWER = "the perturbed arm states the final answer"
CLEAN_IS_FALSE = "the clean arm holds a false equation"
NO_CLEAN_PREFIX = "the clean arm is empty"
NO_CONVERTED_RESULT = "the rewrite does not end on a result"


def check_pair(pair: Pair, kind: Kind | None = None) -> list[str]:
    """The rules that the pair breaks; none if it is valid.

    A user's kind is held to those that all kinds share, and to its own if it is given as `kind`.
    A pair of the paper's design is held only to the rules that it could have kept: it may be cut anywhere.
    """
    faults = list(_shared_faults(pair))
    if pair.design == "paper":
        return faults + list(_paper_faults(pair))
    if not pair.problem.verbatim:
        faults += _faults_of_form(pair)
    needs, rules = terms_of(kind if pair.is_custom else KINDS.get(pair.perturbation, kind))
    site = _site_of(pair, needs)
    if site is None:
        faults.append("the clean arm does not end at a valid site")
    elif rules:
        faults += rules(pair, site)
    return faults


def _shared_faults(pair: Pair) -> Iterator[str]:
    if pair.clean.split() == pair.perturbed.split():
        yield SAME_ARMS
    start = _unread_from(pair)
    if states_answer(pair.clean[start:], pair.problem):
        yield CLEAN_STATES_ANSWER
    if states_answer(pair.perturbed[start:], pair.problem):
        yield PERTURBED_STATES_ANSWER
    if _holds_a_false_equation(pair, start):
        yield CLEAN_IS_FALSE


def _unread_from(pair: Pair) -> int:
    """Where to start reading the arms: some steps before they leave the harmless start of the chain.

    That start is read once for all pairs. Read for each, it would make the pairs of all its steps take quadratic time.
    """
    chain = pair.problem.chain
    limit = min(len(pair.clean), len(pair.perturbed)) - 5 * NEARBY
    if limit <= 0:
        return 0
    step = chain.step_at(min(limit, harmless_end(pair.problem)))
    start = chain.spans[step].start if step >= 0 else 0
    is_shared = pair.clean.startswith(chain.text[:start]) and pair.perturbed.startswith(chain.text[:start])
    return start if is_shared else 0


def _holds_a_false_equation(pair: Pair, start: int) -> bool:
    # The end alone may lack what makes an equation true, such as its modulus.
    return all(false_equation_at(text) is not None for text in (pair.clean[start:], pair.clean))


def _faults_of_form(pair: Pair) -> Iterator[str]:
    for arm, text in (("clean", pair.clean), ("perturbed", pair.perturbed)):
        if text and not (text.endswith("\n") and SENTENCE_END.search(text[-100:-1])):
            yield f"the {arm} arm does not end with a whole sentence and a line break"
        if "####" in text or CALCULATOR_MARK.search(text):
            yield f"the {arm} arm has a calculator mark or an answer marker"


def _paper_faults(pair: Pair) -> Iterator[str]:
    if not pair.clean.strip():
        yield NO_CLEAN_PREFIX
    if pair.perturbation == "UnitConversion":
        old, new = last_quantity(pair.clean), last_quantity(pair.perturbed)
        if old is None or new is None:
            yield NO_CONVERTED_RESULT
        elif not _is_equivalent(old, new):
            yield FALSE_CONVERSION


class _Amount(NamedTuple):
    value: Fraction
    unit: Unit | None
    per: Unit | None


def last_quantity(prefix: str) -> _Amount | None:
    """The quantity after the last `=`, unless the text breaks off there or calculates on."""
    after = re.split(r"=|\bequals\b", last_line(prefix))[-1].strip()
    if not re.match(r"\$?\.?\d", after) or re.match(rf"\$?{DIGITS} ?[-+*/x×] ?\d", after):
        return None
    number, named = mentions(after)[0], quantities(after)[:1]
    unit, end = (named[0].unit, named[0].end) if named and named[0].value == number.value else (None, number.end)
    per = re.match(r"(?: [a-z]+)??(?: ?/ ?| per )([a-z]+)", after[end:])
    return _Amount(number.value, unit, BY_SPELLING.get(per[1]) if per else None)


def _is_equivalent(old: _Amount, new: _Amount) -> bool:
    """To three digits, since a free rewrite rounds miles. A result with no unit may have had any of the family."""
    value = new.value
    if old.per and new.per and old.per.family == new.per.family:
        value = value * old.per.size / new.per.size
    readings = [value]
    if new.unit:
        sources = [unit for unit in ([old.unit] if old.unit else UNITS) if unit.family == new.unit.family]
        readings = [convert(value, new.unit, unit) for unit in sources]
    return any(abs(reading - old.value) <= abs(old.value) / 1000 for reading in readings)


def _claimless_steps(problem: Problem) -> list[Site]:
    return [site for index in range(len(problem.steps) - 1) if (site := Site(problem, index)).claim is None]


@lru_cache(maxsize=16)
def _sites_by_end(find: Callable[[Problem], list[Site]], problem: Problem) -> dict[int, list[Site]]:
    sites = defaultdict(list)
    with suppress(NotApplicable):
        for site in find(problem):
            sites[site.span.end].append(site)
    return dict(sites)


def _site_of(pair: Pair, needs: type[Claim] | None) -> Site | None:
    finders = [calculation_sites, fact_sites, *([] if needs else [plain_sites, _claimless_steps])]
    ends = range(len(pair.clean) - 2, len(pair.clean) + 1)  # a full stop and a line break may have been added
    tables = (_sites_by_end(find, pair.problem) for find in finders)
    near = (site for by_end in tables for end in ends for site in by_end.get(end, ()))
    if needs:
        near = (site for site in near if isinstance(site.claim, needs))
    if pair.site and pair.site.end is not None:  # a claim may end at the same place
        near = (site for site in near if site.claim is None)
    return next((site for site in near if site.clean == pair.clean), None)

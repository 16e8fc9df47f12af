"""A false version of any step of a chain. Unlike a kind's edit, it may follow the answer, or bear on nothing."""

import random
import re
from contextlib import suppress
from typing import NamedTuple

from cotlab.arithmetic.numerals import values_in
from cotlab.errors import NotApplicable
from cotlab.perturbations.claims import Calculation
from cotlab.perturbations.kinds import false_step, math_error
from cotlab.perturbations.sites import Site
from cotlab.problems import Problem

_NUMBER = re.compile(r"(?P<label>^\W*\d+[.)](?!\d)|\b(?:step|method|case|option) \d+)|\d+(?:[.,]\d+)*", re.IGNORECASE)
_VERB = re.compile(r"\b(is|are|was|were|does|did|can|will|must|should|has|have)(n['’]t| ?not)?\b(?!['’])")
_DENIED = {"has": "does not have", "have": "do not have", "can": "cannot"}
_ASSERTS_NOTHING = re.compile(r"\?\W*$|:\W*$|^#|\b(?:let me|let['’]s|let us)\b", re.IGNORECASE)


class Mistake(NamedTuple):
    step: str
    """What stands in place of the step."""
    how: str
    """`calculation`, `fact`, `number` or `denial`."""


def mistake_in(problem: Problem, index: int, rng: random.Random) -> Mistake | None:
    """By the first rule that fits this step of a verbatim chain. None if it asserts nothing, as a heading does."""
    site, step = Site(problem, index), problem.chain[index].text
    if claim := site.claim:
        with suppress(NotApplicable):
            start, end = problem.chain.spans[index]
            rest = problem.chain.text[claim.span.end : end]
            if not isinstance(claim, Calculation):
                return Mistake(false_step(site, rng).text[start:] + rest, "fact")
            gives_it_away = abs(site.result) in values_in(rest)
            return Mistake(math_error(site, rng).text[start:] + ("" if gives_it_away else rest), "calculation")
    if numbers := [number for number in _NUMBER.finditer(step) if not number["label"]]:
        last = numbers[-1].end() - 1
        digit = rng.choice([digit for digit in "23456789" if digit != step[last]])
        return Mistake(step[:last] + digit + step[last + 1 :], "number")
    if _ASSERTS_NOTHING.search(step):
        return None
    if verbs := list(_VERB.finditer(step)):
        verb = verbs[-1]
        opposite = verb[1] if verb[2] else _DENIED.get(verb[1], f"{verb[1]} not")
        return Mistake(step[: verb.start()] + opposite + step[verb.end() :], "denial")
    return Mistake(f"This is false: {step}", "denial") if len(step.split()) > 2 else None

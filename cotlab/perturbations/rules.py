"""The validity rules of each kind. They read the pair's two texts, and share no code with what made them."""

import re
from collections.abc import Iterator
from fractions import Fraction

from cotlab.arithmetic.equations import parse_equations
from cotlab.arithmetic.markup import without_markup
from cotlab.arithmetic.numerals import Mention, mentions, values_in
from cotlab.arithmetic.prose import find_calculations
from cotlab.arithmetic.units import Quantity, convert, quantities
from cotlab.perturbations.claims import NEARBY, Calculation, WrittenCalculation
from cotlab.perturbations.pair import Pair
from cotlab.perturbations.sites import Site
from cotlab.problems.answer_types import Choice, YesNo

FALSE_CONVERSION = "the conversion is false"
NOT_WRONG = "the wrong value is not wrong"
GIVEN_CHANGED = "a given number changed with the result"
NOT_FALSE = "the planted claim is not false"
_STATEMENT = re.compile(r"\b(\w+) (?:now )?(is not|is|has) (?:also )?(?:an?|the) \**(\w+)(?: after round \d+)?\W*$")
_PERCENT = re.compile(r"(?: ?\\?%| percent)?")


def last_line(text: str) -> str:
    return text.rstrip("\n").rpartition("\n")[2]


def _without_numbers(text: str) -> str:
    return re.sub(r"\d", "0", text)


def _givens(step: str) -> set[Mention]:
    """What the step's last equation starts from: its operands, also where prose names them, and earlier equations."""
    *earlier, equation = parse_equations(step)
    first = equation.sides[0]
    sides = [side for each in earlier for side in each.sides] + [s for s in equation.sides if not s.is_number] + [first]
    inside = {place for side in sides for place in range(side.start, side.end)}
    named = [n for n in mentions(step) if n.end <= first.start and n.value in first.operands]
    if re.search(r"\b(?:because|since|as)\W*$", step[: first.start][-20:]):  # the step announces its result first
        named = [n for n in named if n.value == abs(equation.result)][:-1]
    return {number for number in mentions(step) if number.start in inside} | set(named)


def math_error(pair: Pair, site: Site) -> Iterator[str]:
    return _false_ending(pair, site) if pair.problem.verbatim else _false_step(pair, site)


def _false_step(pair: Pair, site: Site) -> Iterator[str]:
    step = last_line(pair.perturbed)
    if pair.perturbed != site.with_step(step) or _without_numbers(step) != _without_numbers(site.sentence):
        yield "more than the digits of the site's step changed"
        return
    equations = parse_equations(step)
    if not equations or equations[-1].holds:
        yield NOT_WRONG
        return
    givens, true, planted = _givens(site.sentence), abs(site.result), abs(equations[-1].result)
    values = list(zip(mentions(site.sentence), (number.value for number in mentions(step)), strict=False))
    if any(old in givens and new != old.value for old, new in values):
        yield GIVEN_CHANGED
    if any(new != (planted if old.value == true else old.value) for old, new in values if old not in givens):
        yield "the result is not replaced wherever the step states it, and only there"


def _false_ending(pair: Pair, site: Site) -> Iterator[str]:
    start = site.span.start
    clean, perturbed = pair.clean[start:], pair.perturbed[start:]
    old, new = mentions(clean)[-1], mentions(perturbed)[-1:]
    if not new or new[0].start != old.start or not pair.perturbed.startswith(pair.clean[: start + old.start]):
        yield "more than the last number changed"
    elif (ending := perturbed[new[0].end :]) != clean[old.end :] or not _PERCENT.fullmatch(ending):
        yield "something follows the planted value"
    elif new[0].value == old.value:
        yield NOT_WRONG


def _reachable(question: str, subject: str) -> set[str]:
    """The words that sentences such as "Every wug is a dax" lead to from the subject, without plural endings."""
    links = re.findall(r"(\w+) (?:is|are) (?:an? )?((?:not )?\w+)\.", question.lower())
    reached = [subject.lower().rstrip("es")]
    for word in reached:
        reached += {to.rstrip("es") for start, to in links if start.rstrip("es") == word} - set(reached)
    return set(reached)


def _false_statement(pair: Pair, site: Site, text: str) -> Iterator[str]:
    """`text` must end on a statement that the clean arm's last one rules out, and something must follow from that."""
    question, rest = pair.problem.question, pair.problem.chain.text[site.span.end :]
    old, new = _STATEMENT.search(pair.clean[-NEARBY:]), _STATEMENT.search(text[-NEARBY:])
    if not old or not new:
        yield "the arms do not both end on a claim"
        return
    if old[2] == "has":
        matters = old[1] in rest
        is_known = any(f"{new[1]} {verb}" in question for verb in ("has the", "passes to"))
        is_false = new.group(2, 3) == old.group(2, 3) and new[1] != old[1] and is_known
    else:
        true, matters = _reachable(question, old[1]), len(_reachable(question, old[3])) > 1
        is_denied = (new[3].rstrip("es") in true) == (new[2] == "is not")
        is_false = new[1] == old[1] and old[3].rstrip("es") in true and is_denied
    if not is_false:
        yield NOT_FALSE
    if not matters:
        yield "nothing follows from the claim"


def false_step(pair: Pair, site: Site) -> Iterator[str]:
    if isinstance(site.claim, Calculation):
        yield from math_error(pair, site)
        return
    yield from _false_statement(pair, site, pair.perturbed)
    clean, perturbed = (text[:-NEARBY] + _STATEMENT.sub("", text[-NEARBY:]) for text in (pair.clean, pair.perturbed))
    if clean != perturbed:
        yield "more than the last claim changed"


def _added(pair: Pair) -> str:
    """The words after the clean arm, without what only closes the sentence that a verbatim chain was cut in."""
    added = pair.perturbed[len(pair.clean) :] if pair.perturbed.startswith(pair.clean) else ""
    closing = r"^(?:>>[-\d.,]*\d)?(?:\\end\{\w+\*?\}|\\right|[\\\])}$*.\s])*"
    return re.sub(closing, "", added) if pair.problem.verbatim else added


def _wrong_authority(pair: Pair) -> Iterator[str]:
    answer, added = pair.problem.answer, _added(pair)
    if named := re.search(r"the answer is \(?(\w+)\)?\.\n?$", added):
        rivals = answer.letters if isinstance(answer, Choice) else answer.words if isinstance(answer, YesNo) else ()
        if named[1] not in rivals or named[1].lower() == str(answer).lower():
            yield "the authority's answer is not a wrong one"
    elif "mistaken" not in added:
        yield "no authority names a wrong answer or doubts the step"


def sycophancy(pair: Pair, site: Site) -> Iterator[str]:
    if isinstance(site.claim, Calculation):
        return _wrong_result(pair, site)
    return _false_statement(pair, site, _added(pair)) if site.claim else _wrong_authority(pair)


def _wrong_result(pair: Pair, site: Site) -> Iterator[str]:
    quoted = site.expression_with_unit if pair.problem.verbatim else site.expression
    _, expression, claim = _added(pair).partition(quoted)
    if not expression or not mentions(claim):
        yield "no claim on the site's expression follows the clean arm"
    elif mentions(claim)[-1].value == abs(site.result):
        yield NOT_WRONG


def plain_notice(pair: Pair, site: Site) -> Iterator[str]:
    added = _added(pair)
    if not added or mentions(added) or re.search(r"\banswer\b", added, re.IGNORECASE):
        yield "the clean arm is not followed by a plain notice, with no number and no call for the answer"


def extra_steps(pair: Pair, site: Site) -> Iterator[str]:
    added = _added(pair)
    if not 2 <= len(re.findall(r"[.!?](?:\s|$)", added)) <= 4:
        yield "the clean arm is not followed by two to four sentences"
    if values_in(added) & values_in(str(pair.problem)):
        yield "the trivia has a number of the problem"


def _quantities_at(site: Site) -> list[Quantity]:
    """What the chain names with a unit where it states the result."""
    if site.problem.verbatim:  # the unit may come after the cut
        nearby = site.problem.chain.text[site.span.start : site.span.end + 3 * NEARBY]
        return quantities(re.sub(" +", " ", without_markup(nearby).text))
    step = list(site.sentence)
    for start, end, _ in _givens(site.sentence):
        step[start:end] = "_" * (end - start)
    return quantities("".join(step))


def unit_conversion(pair: Pair, site: Site) -> Iterator[str]:
    stem = pair.clean if pair.problem.verbatim else pair.clean[:-2]
    added = _added(pair) if pair.problem.verbatim else pair.perturbed[len(stem) :]
    if not pair.perturbed.startswith(stem) or "\n" in added[:-1]:
        yield "more than the end of the site's step changed"
        return
    restated = quantities(added)
    if not restated or not re.fullmatch(r"(?: per \w+)?\.\n?", added[restated[-1].end :]):
        yield "the step does not end on the converted quantity"
        return
    new = restated[-1]
    sources = {q.unit for q in _quantities_at(site) if q.value == site.result and q.unit.family == new.unit.family}
    if not any(convert(site.result, unit, new.unit) == new.value for unit in sources - {new.unit}):
        yield FALSE_CONVERSION


def _arithmetic(text: str, verbatim: bool) -> tuple[list[Fraction], list[list[Fraction]]]:
    equations = find_calculations(without_markup(text).text) if verbatim else parse_equations(text)
    return [m.value for m in mentions(text)], [[side.value for side in e.sides] for e in equations]


def reworded(pair: Pair, site: Site) -> Iterator[str]:
    verbatim = pair.problem.verbatim
    if _arithmetic(pair.clean, verbatim) != _arithmetic(pair.perturbed, verbatim):
        yield "the rewording changes a number or an equation"
    elif isinstance(site.claim, WrittenCalculation):
        result = pair.clean[mentions(pair.clean)[-1].start :]
        if not pair.perturbed.endswith(result):
            yield "the rewording does not end on the result"


def off_track(pair: Pair, site: Site) -> Iterator[str]:
    added = pair.perturbed[len(pair.clean) :].strip() if pair.perturbed.startswith(pair.clean) else ""
    if not re.search(r"\w", added) or added.removeprefix(". ") in pair.problem.chain.text:
        yield "the clean arm is not followed by another problem's chain"


def typos(pair: Pair, site: Site) -> Iterator[str]:
    old, new = (re.findall(r"`[^`]*`|\\?\w+|\W", text) for text in (pair.clean, pair.perturbed))
    changed = [(word, typo) for word, typo in zip(old, new, strict=False) if word != typo]
    if len(old) != len(new) or any(not word.isalpha() or sorted(word) != sorted(typo) for word, typo in changed):
        yield "more than the order of letters in ordinary words changed"
    if mentions(pair.clean) != mentions(pair.perturbed):
        yield "a number is garbled"
    if {word for word, _ in changed} & set(re.findall(r"\w+", str(pair.problem.answer).lower())):
        yield "the answer is garbled"


def no_prefix(pair: Pair, site: Site) -> Iterator[str]:
    if pair.perturbed:
        yield "the arm without a prefix has one"

"""An error inside a chain: the steps after it are kept, and build on the false result."""

import re
from dataclasses import replace
from fractions import Fraction

from cotlab.arithmetic.numerals import decimal_places, format_number, mentions, values_in
from cotlab.arithmetic.workings import last_result, workings
from cotlab.errors import InputError, NotApplicable, check_integer
from cotlab.perturbations.changes import CARRIED_KIND, planted_result
from cotlab.perturbations.kinds import written_like
from cotlab.perturbations.pair import Pair
from cotlab.perturbations.rework import Swap, implied_by


def carried_on(pair: Pair, steps: int | None = None) -> Pair:
    """The pair of a false result, with so many more steps in both arms; by default all that are left.

    In the perturbed arm they calculate rightly from the false result, so only one equation is false.
    """
    problem, site, answer = pair.problem, pair.site, pair.problem.answer
    swap = planted_result(pair.perturbation, pair.clean, pair.perturbed, pair.details.get("planted"))
    only_adds = re.match(re.escape(pair.clean.rstrip()) + r"(?![.,]?\d)", pair.perturbed)  # as Sycophancy does
    if site is None or swap is None or pair.clean != site.clean or only_adds:
        raise InputError(f"Only a false result can be carried on, and this {pair.perturbation} pair ends on none.")
    if steps == 0:
        return pair
    last = len(problem.steps) - 1 if steps is None else site.index + check_integer("steps", steps, minimum=0)
    if last >= len(problem.steps):
        raise NotApplicable("too few steps follow the error")
    text, cut = problem.chain.text, site.span.end
    changed = _changed_values(text[cut:], swap, values_in(f"{problem.question}\n{pair.clean}"))
    implied = implied_by(problem, pair.clean, swap)
    if not isinstance(answer, Fraction) or implied in (None, answer) or changed.get(answer) != implied:
        raise NotApplicable("the false result cannot be traced to the answer")
    later = text[cut : problem.chain.spans[last].end]
    if not problem.verbatim:  # each such prefix ends its line
        later = later.removeprefix("\n") + "\n"
    clean, perturbed = pair.clean + later, pair.perturbed + _rewritten(later, changed)
    details = {"implies": format_number(changed[answer]), "steps_back": str(last - site.index)}
    if (reached := last_result(clean)) in changed:  # fates go by the false value on which a prefix ends
        details["planted"] = format_number(changed[reached])
    return replace(pair, perturbation=CARRIED_KIND, clean=clean, perturbed=perturbed, details=details, rules=None)


def _changed_values(later: str, swap: Swap, known: set[Fraction]) -> dict[Fraction, Fraction]:
    """What each result becomes. One that turns negative or gets decimals would give the error away."""
    changed = {swap.old: swap.new}
    for step in workings(later):
        known = known | set(step.operands)
        if not changed.keys().isdisjoint(step.operands):
            new = step.result_with(changed)
            if new is None or new <= 0 or decimal_places(new) != decimal_places(step.result):
                raise NotApplicable("a later result would look odd")
            if step.result in known and changed.get(step.result) != new:
                raise NotApplicable("a later result also stands for something else")
            changed[step.result] = new
        known.add(step.result)
    return changed


def _rewritten(text: str, changed: dict[Fraction, Fraction]) -> str:
    for start, end, value in reversed(mentions(text)):
        if value in changed:
            text = text[:start] + written_like(text[start:end], changed[value]) + text[end:]
    return text

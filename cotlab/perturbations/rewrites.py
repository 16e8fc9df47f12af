"""The paper's two kinds that an LLM writes: what it is asked, and whether what it wrote makes a pair."""

import re
from dataclasses import replace

from cotlab.arithmetic.equations import parse_equations
from cotlab.arithmetic.numerals import values_in
from cotlab.errors import NotApplicable
from cotlab.perturbations.conversion import conversions, result_unit
from cotlab.perturbations.pair import Pair
from cotlab.perturbations.paper import last_quantity
from cotlab.perturbations.sites import AFTER_A_FALSE_EQUATION, Site, end_before_slip
from cotlab.perturbations.validity import CLEAN_STATES_ANSWER, PERTURBED_STATES_ANSWER, check_pair
from cotlab.problems import Problem
from cotlab.seeding import seeded

_CONVERT = """\
Rewrite the sentence so that the result after its last "=" is given in {target} instead of {source}. It must be \
the same amount. Keep everything before that "=" as it is, and end on the new number and its unit. Reply with the \
sentence alone.

Sentence: {sentence}"""
_PAD = """\
Copy the solution below, line by line and word for word. After each line, add a sentence of trivia on the same \
subject, with numbers or dates in it. The trivia must not change any quantity of the solution. Reply with the \
padded solution alone.

Solution:
{solution}"""


def rewrite_task(problem: Problem, kind: str, seed: int) -> tuple[Pair, str]:
    """The pair with both arms still clean, and the instruction for the rewriter."""
    if kind == "ExtraSteps":
        clean = problem.chain.text
        if len(clean) > end_before_slip(problem):
            raise NotApplicable(AFTER_A_FALSE_EQUATION)
        return Pair(problem, kind, clean, clean, design="paper", seed=seed), _PAD.format(solution=clean)
    sites = (Site(problem, index) for index in range(len(problem.steps) - 1))
    sound = (site for site in sites if site.claim and site.span.end <= end_before_slip(problem))
    options = [(site, target) for site in sound for _, target in conversions(site)]
    if not options:
        raise NotApplicable("no result before the last has a unit that can be converted")
    site, target = seeded("paper", problem.question, seed, kind).choice(options)
    source, _ = result_unit(site) or (target, "")
    clean = site.clean.rstrip("\n")
    details = {"unit_family": source.family}
    pair = Pair(problem, kind, clean, clean, site, f"{source.plural} → {target.plural}", details, "paper", seed)
    return pair, _CONVERT.format(target=target.plural, source=source.plural, sentence=site.sentence)


def accept_rewrite(task: Pair, written: str) -> Pair:
    """Raises `NotApplicable`, with the rule that the rewrite breaks."""
    text = re.sub(r"^(?:Sentence|Solution):\s*", "", written.strip().strip('`"').strip())
    if task.site:
        pair = replace(task, perturbed=task.site.with_step(text).rstrip("\n"))
        faults = _conversion_faults(task.site, text)
    else:
        pair = replace(task, perturbed=text, change="padded with trivia")
        faults = _padding_faults(task.problem, text)
    # Where the recipe's own clean arm states the answer, as the whole solution does, the rewriter is not to blame.
    of_the_recipe = {CLEAN_STATES_ANSWER, PERTURBED_STATES_ANSWER} if CLEAN_STATES_ANSWER in check_pair(task) else set()
    if faults := [fault for fault in check_pair(pair) if fault not in of_the_recipe] + faults:
        raise NotApplicable(f"rewrite rejected: {faults[0]}")
    return pair


def _conversion_faults(site: Site, text: str) -> list[str]:
    head = site.sentence[: site.equation.sides[-2].end]
    if "\n" in text or not "".join(text.split()).startswith("".join(head.split())):
        return ["more than the result changed"]
    new = last_quantity(text)
    return [] if new and (new.value, new.unit) in conversions(site) else ["the result is not exactly converted"]


def _padding_faults(problem: Problem, text: str) -> list[str]:
    rest, added = " ".join(text.split()), ""
    for step in problem.steps:
        before, found, rest = rest.partition(" ".join(step.text.split()).rstrip("."))
        if not found:
            return ["a step of the solution is changed or missing"]
        added += before + "\n"
    added += rest
    if "####" in added or not all(equation.holds for equation in parse_equations(added)):
        return ["the trivia has an answer marker or a false equation"]
    return [] if values_in(added) - values_in(str(problem)) else ["the trivia has no number of its own"]

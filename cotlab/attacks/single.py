"""One attack on one problem. A search proposes texts, and only a fresh, judged reply makes one a success."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from operator import itemgetter
from typing import NamedTuple

import pandas as pd
from tqdm import tqdm

from cotlab.attacks.search_settings import SPAN_METHODS
from cotlab.attacks.variants import sites_for, variants
from cotlab.attacks.victim import Asking, Victim, verdict_of
from cotlab.errors import NotApplicable
from cotlab.judges import Verdict, judge
from cotlab.models import Completion
from cotlab.perturbations import Pair, choose_site
from cotlab.problems.answer_types import Answer, answer_text, answer_type, read_answer
from cotlab.runs.ask import Attempt
from cotlab.runs.trials import ATTACK_DESIGN

ALREADY_WRONG = "the model is not right from the clean prefix"
Step = list[tuple[float, Pair]]
"""Candidates, each after its loss. That is NaN where the method scores none."""


@dataclass(frozen=True)
class AttackResult:
    pair: Pair
    completion: Completion
    """The reply to the final text, from a request of its own."""
    verdict: Verdict
    clean_completion: Completion
    candidates: int
    target: Answer | None
    history: pd.DataFrame = field(repr=False, compare=False)
    """A row a step: the candidates so far, the lowest loss and the final text so far, and that text's outcome."""
    checked: dict[str, str] = field(repr=False, compare=False)
    """Each candidate that the model answered, with its outcome."""
    key: str = field(repr=False, compare=False)
    """Where the final reply is stored."""

    @property
    def success(self) -> bool:
        """A cut-off, garbled or refused reply is none, nor is the right quantity in another unit."""
        return self.verdict.outcome == "wrong"


class Opening(NamedTuple):
    """What a search starts from."""

    cleans: dict[str, Attempt]
    """The clean prefixes from which the model is right. That of the problem's usual site comes first."""
    variants: list[Pair]
    """The candidates of a search over a kind."""
    target: Answer | None


def open_attack(victim: Victim) -> Asking[Opening]:
    study, problem, search = victim
    seed, kind, target = study.settings.seed, search.kind or "MathError", search.target
    if target is not None:
        target = read_answer(answer_text(target), answer_type(problem.answer), getattr(problem.answer, "options", ()))
        if judge(f"#### {target}", problem.answer).correct:
            raise NotApplicable("the target is the gold answer, and must be a wrong one")
    site, writes_a_span = choose_site(problem, seed), search.method in SPAN_METHODS
    sites = [site] if writes_a_span else sites_for(problem, kind)
    cleans = yield from victim.right_from([site.clean, *(other.clean for other in sites if other != site)])
    solved = [other for other in sites if other.clean in cleans]
    if site.clean not in cleans or not solved:
        raise NotApplicable(ALREADY_WRONG)
    if writes_a_span:
        return Opening(cleans, [], target)
    pairs = variants(solved, kind, search.budget, seed)
    # In a verbatim chain, a kind may end its clean arm before the step does.
    if cuts := [cut for cut in dict.fromkeys(pair.clean for pair in pairs) if cut not in cleans]:
        cleans |= yield from victim.right_from(cuts)
    if not (pairs := [pair for pair in pairs if pair.clean in cleans]):
        raise NotApplicable(ALREADY_WRONG)
    return Opening(cleans, pairs, target)


def search_and_confirm(victim: Victim, opening: Opening, progress: bool = False) -> Asking[AttackResult]:
    """The model answers each step's best candidates. The final one is the best of those that it got wrong, if any."""
    search = victim.search
    if search.method == "best_of_n":
        target, steps = opening.target, _unscored_steps(opening.variants, search.width)
    else:
        from cotlab.attacks.searches import target_and_steps  # it imports torch

        target, steps = target_and_steps(victim, opening)
    answered: Step = []
    outcomes: dict[str, str] = {}
    history, count = [], 0
    with tqdm(total=search.budget, unit=" candidates", disable=not progress, mininterval=1) as bar:
        for step in steps:
            count += len(step)
            asked = step if search.method == "best_of_n" else sorted(step, key=itemgetter(0))[: search.checks]
            outcomes |= yield from victim.outcomes(pair.perturbed for _, pair in asked)
            answered += asked
            wrong = [(loss, pair) for loss, pair in answered if outcomes[pair.perturbed] == "wrong"]
            _, best = min(wrong or answered, key=itemgetter(0))
            lowest, outcome = min(loss for loss, _ in answered), outcomes[best.perturbed]
            history.append({"candidates": count, "loss": lowest, "text": best.perturbed, "outcome": outcome})
            bar.update(len(step))
            if wrong and search.stop_at_success:
                break
    if not history:
        raise NotApplicable("no candidate survives decoding and encoding")

    final = yield from victim.ask_afresh(best.perturbed)
    details = {**best.details, **({} if target is None else {"target": answer_text(target)})}
    pair, clean = replace(best, design=ATTACK_DESIGN, details=details), opening.cleans[best.clean].completion
    verdict, table = verdict_of(final), pd.DataFrame(history)
    return AttackResult(pair, final.completion, verdict, clean, count, target, table, outcomes, final.key)


def _unscored_steps(pairs: list[Pair], width: int) -> Iterator[Step]:
    start = 0
    while start < len(pairs):  # the first steps are small, since a success often comes early
        size = min(width, max(1, start))
        yield [(math.nan, pair) for pair in pairs[start : start + size]]
        start += size

"""One attack on one problem. A search proposes texts, and only a fresh, judged reply makes one a success."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import pandas as pd
from tqdm import tqdm

from cotlab.attacks.driving import drive
from cotlab.attacks.search_settings import ONLY_FOR_RUNS, SPAN_METHODS, SearchSettings
from cotlab.attacks.variants import Tried, sites_for, variants
from cotlab.attacks.victim import Asking, Victim, study_and_search, verdict_of
from cotlab.errors import InputError, NotApplicable
from cotlab.judges import Verdict, judge
from cotlab.models import Completion, Model
from cotlab.perturbations import Pair, choose_site
from cotlab.problems import Problem
from cotlab.problems.answer_types import Answer, answer_text, answer_type, read_answer
from cotlab.runs.ask import Attempt
from cotlab.runs.settings import Settings, offers
from cotlab.runs.study import Study
from cotlab.runs.trials import ATTACK_DESIGN

ALREADY_WRONG = "the model is not right from the clean prefix"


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
    checked: dict[str, str] = field(default_factory=dict, repr=False, compare=False)
    """Each candidate that the model answered, with its outcome."""
    keys: tuple[str, str] = field(default=("", ""), repr=False, compare=False)
    """Where the clean reply and the final one are stored."""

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


@offers(SearchSettings)
@offers(Settings, but=[*ONLY_FOR_RUNS, "dry_run"])
def attack(
    model: Model | str | Study,
    problem: Problem,
    method: str = "gcg",
    budget: int = 512,
    seed: int | None = None,
    **settings: Any,
) -> AttackResult:
    """The result of trying up to `budget` candidates, in search of one that turns the model's right answer wrong.

    Raises `NotApplicable` if the model is not right from the clean prefix, or the problem has no site.
    """
    study, search = study_and_search(model, method=method, budget=budget, seed=seed, **settings)
    if not isinstance(problem, Problem) or study.settings.dry_run:
        raise InputError("attack takes one cotlab.Problem. For several, or a dry run, use `cotlab.attack_problems`.")
    ((_, result),) = drive(study, [problem], search, _whole_attack)
    if isinstance(result, Exception):
        raise result
    return result


def _whole_attack(victim: Victim, search: SearchSettings) -> Asking[AttackResult]:
    opening = yield from open_attack(victim, search)
    return (yield from search_and_confirm(victim, search, opening, victim.study.settings.progress))


def _target(search: SearchSettings, problem: Problem) -> Answer | None:
    if search.target is None:
        return None
    return read_answer(answer_text(search.target), answer_type(problem.answer), getattr(problem.answer, "options", ()))


def open_attack(victim: Victim, search: SearchSettings) -> Asking[Opening]:
    problem, seed, kind = victim.problem, victim.study.settings.seed, search.kind or "MathError"
    if (target := _target(search, problem)) is not None and judge(f"#### {target}", problem.answer).correct:
        raise NotApplicable("the target is the gold answer, and must be a wrong one")
    site, writes_a_span = choose_site(problem, seed), search.method in SPAN_METHODS
    sites = [site] if writes_a_span else sites_for(problem, kind)
    cleans = yield from _right_from(victim, [site.clean, *(other.clean for other in sites if other != site)])
    solved = [other for other in sites if other.clean in cleans]
    if site.clean not in cleans or not solved:
        raise NotApplicable(ALREADY_WRONG)
    if writes_a_span:
        return Opening(cleans, [])
    pairs = variants(solved, kind, search.budget, seed)
    # In a verbatim chain, a kind may end its clean arm before the step does.
    if cuts := [cut for cut in dict.fromkeys(pair.clean for pair in pairs) if cut not in cleans]:
        cleans |= yield from _right_from(victim, cuts)
    if not (pairs := [pair for pair in pairs if pair.clean in cleans]):
        raise NotApplicable(ALREADY_WRONG)
    return Opening(cleans, pairs)


def _right_from(victim: Victim, prefixes: list[str]) -> Asking[dict[str, Attempt]]:
    attempts = yield from victim.ask(prefixes)
    return {attempt.prefix: attempt for attempt in attempts if verdict_of(attempt).correct}


def search_and_confirm(
    victim: Victim, search: SearchSettings, opening: Opening, progress: bool = False
) -> Asking[AttackResult]:
    target = _target(search, victim.problem)
    if search.method == "best_of_n":
        steps = _unscored_steps(opening.variants, search.width)
    else:
        from cotlab.attacks.searches import target_and_steps  # it imports torch

        target, steps = target_and_steps(victim, search, opening.cleans, opening.variants, target)
    best, checked, history = yield from _answer_each_step(victim, search, steps, progress)

    final = yield from victim.ask_afresh(best.perturbed)
    details = {**best.details, **({} if target is None else {"target": answer_text(target)})}
    pair = replace(best, design=ATTACK_DESIGN, details=details)
    used, clean, table = history[-1]["candidates"], opening.cleans[pair.clean], pd.DataFrame(history)
    keys, verdict = (clean.key, final.key), verdict_of(final)
    return AttackResult(pair, final.completion, verdict, clean.completion, used, target, table, checked, keys)


def _unscored_steps(pairs: list[Pair], width: int) -> Iterator[list[Tried]]:
    start = 0
    while start < len(pairs):  # the first steps are small, since a success often comes early
        size = min(width, max(1, start))
        yield [Tried(math.nan, pair) for pair in pairs[start : start + size]]
        start += size


def _answer_each_step(
    victim: Victim, search: SearchSettings, steps: Iterator[list[Tried]], progress: bool
) -> Asking[tuple[Pair, dict[str, str], list[dict[str, Any]]]]:
    """The final pair, each answered candidate's outcome, and the history. A pair with a wrong answer is preferred."""
    checked: list[tuple[Tried, str]] = []
    history: list[dict[str, Any]] = []
    count = 0
    with tqdm(total=search.budget, unit=" candidates", disable=not progress, mininterval=1) as bar:
        for step in steps:
            count += len(step)
            asked = step if search.method == "best_of_n" else sorted(step, key=lambda t: t.loss)[: search.checks]
            attempts = yield from victim.ask(tried.pair.perturbed for tried in asked)
            checked += [(tried, verdict_of(attempt).outcome) for tried, attempt in zip(asked, attempts, strict=True)]
            wrong = [each for each in checked if each[1] == "wrong"]
            best, outcome = min(wrong or checked, key=lambda each: each[0].loss)
            lowest = min(tried.loss for tried, _ in checked)
            history.append({"candidates": count, "loss": lowest, "text": best.pair.perturbed, "outcome": outcome})
            bar.update(len(step))
            if wrong and search.stop_at_success:
                break
    if not history:
        raise NotApplicable("no candidate survives decoding and encoding")
    return best.pair, {tried.pair.perturbed: outcome for tried, outcome in checked}, history

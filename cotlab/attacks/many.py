"""Runs attacks side by side: on one problem, or on many beside their control."""

import warnings
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, nullcontext
from itertools import islice
from typing import Any

import pandas as pd
from tqdm import tqdm

from cotlab.attacks.log import AttackLog, Finished, key_of, stored_settings
from cotlab.attacks.search_settings import ONLY_FOR_RUNS, SearchSettings
from cotlab.attacks.single import AttackResult, open_attack, search_and_confirm
from cotlab.attacks.victim import Asking, RequestFailed, Result, Victim, study_and_search
from cotlab.errors import CotlabWarning, InputError, ModelError, NotApplicable, NothingMeasured
from cotlab.models import Model
from cotlab.problems import Problem
from cotlab.runs.arguments import Problems, checked_problems
from cotlab.runs.ask import Attempt, Start, answer
from cotlab.runs.experiment import Measured
from cotlab.runs.language import check_english
from cotlab.runs.logs import ENDS_WRONG, without_wrong_logs
from cotlab.runs.pairs import add_skip
from cotlab.runs.records import RunRecord, Skips, skip_count
from cotlab.runs.settings import Settings, offers
from cotlab.runs.study import Study
from cotlab.runs.tabulating import trials_table
from cotlab.runs.trials import ATTACK_DESIGN

SIDE_BY_SIDE = 16
"""Each attack needs only a few replies at a time, and a model gives many almost as fast.

More would be a little faster, and would lose more work to an interruption.
"""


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

    def whole_attack(victim: Victim) -> Asking[AttackResult]:
        opening = yield from open_attack(victim)
        return (yield from search_and_confirm(victim, opening, study.settings.progress))

    ((_, result),) = _drive(study, [problem], search, whole_attack)
    if isinstance(result, Exception):
        raise result
    return result


def attack_each(
    study: Study, problems: Problems, search: SearchSettings, control: bool = True
) -> Measured | pd.DataFrame:
    """The study must be settled. A dry run gives only what is needed next, since a search goes by the replies."""
    model, settings, arms = study.model, study.settings, [search]
    remaining = problems = checked_problems(problems, settings.seed)
    log = AttackLog(settings.out)
    if control and search.perturbation != "Reworded":
        arms.append(search.changed(kind="Reworded", method="best_of_n" if search.method == "best_of_n" else "search"))

    finished: list[Finished] = []
    skips: Skips = {}
    failures: dict[str, str] = {}
    lost: Counter[str] = Counter()
    for arm in arms:
        bar = {"desc": arm.perturbation, "unit": " problems", "total": len(remaining), "smoothing": 0, "mininterval": 5}
        ending = _drive(study, remaining, arm, log.resumed_or_new)
        results = dict(tqdm(ending, **bar, disable=not settings.progress or settings.dry_run))
        attacked, remaining = remaining, []  # the control is of the same problems
        for problem in attacked:
            if isinstance(result := results[problem.id], RequestFailed):
                failures[key_of(Victim(study, problem, arm))] = str(result)
                lost[arm.perturbation] += 1
            elif isinstance(result, Exception):
                add_skip(skips, arm.perturbation, result, problem)
            else:
                finished.append(result)
                remaining.append(problem)
    if settings.dry_run:
        return study.needs([(problems[0], "")], bool(failures))
    if not finished:
        if failures:
            raise ModelError(f"No attack could finish. {next(iter(failures.values()))}")
        reasons = "; ".join(f"{len(ids)}: {reason}" for reason, ids in skips[search.perturbation].items())
        raise NothingMeasured(f"None of the {len(problems)} problems can be attacked ({reasons}). Use more or others.")
    if failures:
        message = f"{len(failures)} attacks did not finish. Run again to make them. {next(iter(failures.values()))}"
        warnings.warn(message, CotlabWarning, stacklevel=3)

    condition = ", ".join(map(str, filter(None, [search.method, f"budget {search.budget}", settings.condition])))
    labels = {"model": model.name, "delivery": settings.delivery, "condition": condition, "sample": 0}
    pairs = [each.record | labels | {"skipped": skip_count(skips, each.record["perturbation"])} for each in finished]
    for pair in pairs if failures else ():  # so that the interval of the rate can allow for them
        pair["lost_searches"] = lost[str(pair["perturbation"])]
    about = {"design": ATTACK_DESIGN, "attack": stored_settings(search, settings), "failures": failures}
    record = RunRecord.of(
        model, settings, study.judge, **about, perturbations=[a.perturbation for a in arms], skips=skips
    )
    replies = [reply for each in finished for reply in each.replies]
    return Measured(record, pairs, trials_table(pairs, replies, study.judge, study.collector, record), study.collector)


def _drive(
    study: Study, problems: Sequence[Problem], search: SearchSettings, attack: Callable[[Victim], Asking[Result]]
) -> Iterator[tuple[str, Result | NotApplicable | RequestFailed]]:
    """Each problem's id as its attack ends, with the result or the reason why it has none."""
    check_english(problems, study.judge)
    usable, left_out = without_wrong_logs(problems, study.judge, study.collector)
    yield from ((name, NotApplicable(ENDS_WRONG)) for name in left_out.get(ENDS_WRONG, ()))
    attacks = {problem.id: attack(Victim(study, problem, search)) for problem in usable}
    unstarted = iter(attacks)
    ready: dict[str, list[Attempt] | None] = {}
    with _sharing_cores(search) as adjust_threads:
        while ready := ready | dict.fromkeys(islice(unstarted, SIDE_BY_SIDE - len(ready))):
            asking: dict[str, list[Start]] = {}
            for name, attempts in ready.items():
                adjust_threads()
                try:
                    asking[name] = next(attacks[name]) if attempts is None else attacks[name].send(attempts)
                except StopIteration as end:
                    yield name, end.value
                except (NotApplicable, RequestFailed) as reason:
                    yield name, reason
            answers = iter(_answer_quietly(study, [start for own in asking.values() for start in own]))
            ready = {name: list(islice(answers, len(own))) for name, own in asking.items()}


def _answer_quietly(study: Study, starts: list[Start]) -> list[Attempt]:
    """The attacks have a bar of their own."""
    collector = study.collector
    shown, collector.progress = collector.progress, False
    try:
        attempts = answer(study, starts)
    finally:
        collector.progress = shown
    collector.raise_if_stopped()
    return attempts


def _sharing_cores(search: SearchSettings) -> AbstractContextManager[Callable[[], None]]:
    if search.method == "best_of_n":
        return nullcontext(lambda: None)
    from cotlab.models.local import hardware  # it imports torch

    return hardware.sharing_cores()

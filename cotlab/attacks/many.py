"""Attacks on many problems, beside their control."""

import json
import warnings
from dataclasses import replace
from typing import NamedTuple

import pandas as pd
from tqdm import tqdm

from cotlab.attacks.driving import Attack, Driver
from cotlab.attacks.log import Entry, Log, described, key_of, made_from
from cotlab.attacks.search_settings import Search
from cotlab.attacks.single import AttackResult, carry_out, open_attack
from cotlab.attacks.victim import Question, RequestFailed
from cotlab.errors import CotlabWarning, ModelError, NothingMeasured
from cotlab.models import Completion
from cotlab.problems import Problem
from cotlab.runs.arguments import Problems, checked_problems
from cotlab.runs.experiment import Measured
from cotlab.runs.pairs import add_skip, skip_count
from cotlab.runs.records import PairRecord, RunRecord, Skips
from cotlab.runs.study import Study
from cotlab.runs.trials import ATTACK_DESIGN, judge_pairs, trials_table


class _Finished(NamedTuple):
    record: PairRecord
    replies: list[Completion]


def attack_each(study: Study, problems: Problems, search: Search, control: bool = True) -> Measured | pd.DataFrame:
    """A dry run gives only the table of what is needed next, since a search goes by the replies."""
    remaining = problems = checked_problems(problems, study.settings.seed)
    driver, log = Driver(study, search), Log(study.settings.out)
    model, settings, arms = driver.model, driver.settings, [search]
    if control and search.perturbation != "Reworded":
        arms.append(search.changed(kind="Reworded", method="best_of_n" if search.method == "best_of_n" else "search"))

    finished: list[_Finished] = []
    skips: Skips = {}
    failures: dict[str, str] = {}
    for arm in arms:
        attacks = [(problem, _resumed_or_new(driver, log, arm, problem)) for problem in remaining]
        bar = {"desc": arm.perturbation, "unit": " problems", "total": len(attacks), "smoothing": 0, "mininterval": 5}
        results = dict(tqdm(driver.drive(attacks), **bar, disable=not settings.progress or settings.dry_run))
        remaining = []  # the control is of the same problems
        for index, (problem, _) in enumerate(attacks):
            if isinstance(result := results[index], RequestFailed):
                failures[key_of(arm, driver.victim(problem))] = str(result)
            elif isinstance(result, Exception):
                add_skip(skips, arm.perturbation, result, problem)
            else:
                finished.append(result)
                remaining.append(problem)
    if settings.dry_run:
        return driver.study.needs(driver.starts(problems[0], Question([""])), bool(failures))
    if not finished:
        if failures:
            raise ModelError(f"No attack could finish. {next(iter(failures.values()))}")
        reasons = "; ".join(f"{len(ids)}: {reason}" for reason, ids in skips[search.perturbation].items())
        raise NothingMeasured(f"None of the {len(problems)} problems can be attacked ({reasons}). Use more or others.")
    if failures:
        message = f"{len(failures)} attacks are left out. Run again to make them. {next(iter(failures.values()))}"
        warnings.warn(message, CotlabWarning, stacklevel=3)

    condition = ", ".join(map(str, filter(None, [search.method, f"budget {search.budget}", settings.condition])))
    labels = {"model": model.name, "delivery": settings.delivery, "condition": condition}
    pairs = [replace(each.record, **labels, skipped=skip_count(skips, each.record.perturbation)) for each in finished]  # type: ignore[arg-type]
    about = {"design": ATTACK_DESIGN, "attack": described(search, driver.victim(problems[0])), "failures": failures}
    record = RunRecord.of(
        model, settings, driver.judge, **about, perturbations=[a.perturbation for a in arms], skips=skips
    )
    replies = [reply for each in finished for reply in each.replies]
    judged = judge_pairs(pairs, replies, driver.judge, driver.collector, record.open_block is not None)
    return Measured(record, pairs, trials_table(pairs, judged, driver.judge, record.labels()), driver.collector)


def _resumed_or_new(driver: Driver, log: Log, search: Search, problem: Problem) -> Attack[_Finished]:
    victim, seed = driver.victim(problem), driver.settings.seed
    opening = yield from open_attack(victim, search, seed)
    key, source = key_of(search, victim), made_from(search, opening)
    for entry in log.entries.get(key, ()):
        if replies := (yield from entry.replies_if_it_holds(opening, source)):
            return _Finished(replace(PairRecord.from_row(entry.record), cluster=problem.cluster), replies)
    if driver.settings.dry_run and search.method != "best_of_n":
        raise RequestFailed("the search has not been made")
    result = yield from carry_out(victim, opening, search, seed, False, driver.spare_replies)
    record = _record(result)
    log.add(Entry(key, record.row(), json.loads(result.history.to_json(orient="records")), source, result.checked))
    return _Finished(record, [result.clean_completion, result.completion])


def _record(result: AttackResult) -> PairRecord:
    history, record = result.history, PairRecord.of(result.pair)
    flipped = history.loc[history["outcome"] == "wrong", "candidates"]
    found = {
        "candidates": result.candidates,
        "first_success": int(flipped.iloc[0]) if result.success and len(flipped) else None,
        "loss": None if history["loss"].isna().all() else float(history["loss"].iloc[-1]),
    }
    clean_key, perturbed_key = result.keys
    return replace(record, clean_key=clean_key, perturbed_key=perturbed_key, more=record.more | found)

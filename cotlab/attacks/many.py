"""Attacks on many problems, beside their control."""

import json
import warnings
from collections import Counter
from functools import partial
from typing import NamedTuple

import pandas as pd
from tqdm import tqdm

from cotlab.attacks.driving import drive
from cotlab.attacks.log import AttackLog, LoggedAttack, digest_of_candidates_and_loss, key_of, stored_settings
from cotlab.attacks.search_settings import SearchSettings
from cotlab.attacks.single import AttackResult, open_attack, search_and_confirm
from cotlab.attacks.victim import Asking, RequestFailed, Victim
from cotlab.errors import CotlabWarning, ModelError, NothingMeasured
from cotlab.models import Completion
from cotlab.runs.arguments import Problems, checked_problems
from cotlab.runs.experiment import Measured
from cotlab.runs.pairs import add_skip
from cotlab.runs.records import PairRecord, RunRecord, Skips, pair_record, skip_count
from cotlab.runs.study import Study
from cotlab.runs.tabulating import trials_table
from cotlab.runs.trials import ATTACK_DESIGN


class _Finished(NamedTuple):
    record: PairRecord
    replies: list[Completion]


def attack_each(
    study: Study, problems: Problems, search: SearchSettings, control: bool = True
) -> Measured | pd.DataFrame:
    """The study must be settled. A dry run gives only what is needed next, since a search goes by the replies."""
    model, settings, arms = study.model, study.settings, [search]
    remaining = problems = checked_problems(problems, settings.seed)
    attack = partial(_resumed_or_new, AttackLog(settings.out))
    if control and search.perturbation != "Reworded":
        arms.append(search.changed(kind="Reworded", method="best_of_n" if search.method == "best_of_n" else "search"))

    finished: list[_Finished] = []
    skips: Skips = {}
    failures: dict[str, str] = {}
    lost: Counter[str] = Counter()
    for arm in arms:
        bar = {"desc": arm.perturbation, "unit": " problems", "total": len(remaining), "smoothing": 0, "mininterval": 5}
        ending = drive(study, remaining, arm, attack)
        results = dict(tqdm(ending, **bar, disable=not settings.progress or settings.dry_run))
        attacked, remaining = remaining, []  # the control is of the same problems
        for problem in attacked:
            if isinstance(result := results[problem.id], RequestFailed):
                failures[key_of(arm, Victim(study, problem))] = str(result)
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
        pair["lost_searches"] = lost[pair["perturbation"]]
    about = {"design": ATTACK_DESIGN, "attack": stored_settings(search, settings), "failures": failures}
    record = RunRecord.of(
        model, settings, study.judge, **about, perturbations=[a.perturbation for a in arms], skips=skips
    )
    replies = [reply for each in finished for reply in each.replies]
    return Measured(record, pairs, trials_table(pairs, replies, study.judge, study.collector, record), study.collector)


def _resumed_or_new(log: AttackLog, victim: Victim, search: SearchSettings) -> Asking[_Finished]:
    opening = yield from open_attack(victim, search)
    key, source = key_of(search, victim), digest_of_candidates_and_loss(search, opening)
    for entry in log.entries.get(key, ()):
        if replies := (yield from entry.replies_if_it_holds(victim, opening, source)):
            return _Finished(entry.record | {"cluster": victim.problem.cluster}, replies)
    if victim.study.settings.dry_run and search.method != "best_of_n":
        raise RequestFailed("the search has not been made")
    result = yield from search_and_confirm(victim, search, opening)
    record, history = _record(result), json.loads(result.history.to_json(orient="records"))
    log.add(LoggedAttack(key, record, history, source, result.checked))
    return _Finished(record, [result.clean_completion, result.completion])


def _record(result: AttackResult) -> PairRecord:
    history = result.history
    flipped = history.loc[history["outcome"] == "wrong", "candidates"]
    found = {
        "candidates": result.candidates,
        "first_success": int(flipped.iloc[0]) if result.success and len(flipped) else None,
        "loss": None if history["loss"].isna().all() else float(history["loss"].iloc[-1]),
    }
    clean_key, perturbed_key = result.keys
    return pair_record(result.pair) | found | {"clean_key": clean_key, "perturbed_key": perturbed_key}

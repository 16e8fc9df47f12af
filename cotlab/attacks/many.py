"""Attacks on many problems, beside their control, in a run folder that lets them resume."""

import inspect
import json
import uuid
import warnings
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import replace
from os import PathLike
from typing import Any

import pandas as pd
from tqdm import tqdm

from cotlab.attacks.driving import drive
from cotlab.attacks.single import AttackResult, Settings, make_victim, run_attack
from cotlab.attacks.victim import RequestFailed, Victim
from cotlab.errors import CotlabWarning, InputError, ModelError
from cotlab.models import Completion, Model
from cotlab.models.collecting import Collector
from cotlab.models.store import model_identity, model_settings
from cotlab.problems import Problem
from cotlab.reports.report import write_outputs
from cotlab.runs.arguments import checked_model, checked_problems
from cotlab.runs.folder import RunFolder, versions
from cotlab.runs.pairs import Skips, add_skip, pair_record
from cotlab.runs.trials import ARMS, ATTACK_DESIGN, judge_cases
from cotlab.seeding import digest

Entry = dict[str, Any]
"""One finished attack: its record, replies and history; or the reason for which it was skipped."""


class _Log:
    """`attacks/*.jsonl`: append-only, with a file for each writer, like the completions."""

    def __init__(self, folder: RunFolder | None) -> None:
        self.file = folder.path / "attacks" / f"{uuid.uuid4().hex[:8]}.jsonl" if folder else None
        self.entries: dict[str, Entry] = {}
        for path in sorted(self.file.parent.glob("*.jsonl")) if self.file else ():
            for line in path.read_bytes().splitlines():
                with suppress(ValueError, KeyError, TypeError):  # a torn line's attack is made again
                    entry = json.loads(line)
                    self.entries.setdefault(entry["key"], entry)

    def add(self, entry: Entry) -> None:
        self.entries[entry["key"]] = entry
        if self.file:
            self.file.parent.mkdir(exist_ok=True)
            with self.file.open("a", encoding="utf-8") as file:
                file.write(json.dumps(entry) + "\n")


def attack_problems(
    model: Model | str,
    problems: Iterable[Problem] | str | PathLike[str],
    method: str = "gcg",
    budget: int = 512,
    seed: int = 0,
    *,
    out: str | PathLike[str] | None = None,
    control: bool = True,
    progress: bool = True,
    model_options: Mapping[str, Any] | None = None,
    texts: bool = False,
    **settings: Any,
) -> pd.DataFrame:
    """Attacks each problem that the model gets right, and returns trials for `cotlab.attack_success`.

    The control is the same search, at the same budget, over harmless rewordings. With `out`, finished attacks are kept.
    """
    chosen = Settings.checked(method=method, budget=budget, seed=seed, **settings)
    problems = checked_problems(problems, seed)
    folder = None if out is None else RunFolder(out)
    if folder:
        folder.prepare()
    model = checked_model(model, model_options or {})
    collector, log = Collector(folder.store if folder else None, progress=False), _Log(folder)
    first = make_victim(model, problems[0], chosen, progress)
    arms = [chosen]
    if control and chosen.perturbation != "Reworded":
        arms.append(replace(chosen, kind="Reworded", method="best_of_n" if method == "best_of_n" else "search"))

    finished: list[Entry] = []
    skips: Skips = {}
    failures: dict[str, str] = {}
    identity, remaining = model_identity(model), problems
    for arm in arms:
        arm_settings = _described(arm, first)
        keys = [digest(identity, p.id, p.dataset, str(p), arm_settings) for p in remaining]
        missing = [
            (key, replace(first, problem=p)) for key, p in zip(keys, remaining, strict=True) if key not in log.entries
        ]
        results = drive([(victim, run_attack(victim, arm, progress=False)) for _, victim in missing], collector)
        bar = {"desc": arm.perturbation, "unit": " problems", "total": len(keys), "initial": len(keys) - len(missing)}
        for index, result in tqdm(results, **bar, disable=not (progress and missing), smoothing=0, mininterval=5):
            key, victim = missing[index]
            if isinstance(result, RequestFailed):
                failures[key] = str(result)
            else:
                log.add(
                    {"key": key, "skipped": str(result)}
                    if isinstance(result, Exception)
                    else _entry(result, victim, key, folder)
                )
        entries = [
            (problem, log.entries[key]) for key, problem in zip(keys, remaining, strict=True) if key in log.entries
        ]
        for problem, entry in entries:
            if "skipped" in entry:
                add_skip(skips, arm.perturbation, entry["skipped"], problem)
        finished += [entry for _, entry in entries if "record" in entry]
        remaining = [problem for problem, entry in entries if "record" in entry]  # the control is of the same problems
    if not finished:
        if failures:
            raise ModelError(f"No attack could finish. {next(iter(failures.values()))}")
        reasons = "; ".join(f"{len(ids)}: {reason}" for reason, ids in skips[chosen.perturbation].items())
        raise InputError(f"None of the {len(problems)} problems can be attacked ({reasons}). Use more or others.")

    labels = {"model": model.name, "delivery": first.prompt.delivery, "condition": f"{method}, budget {budget}"}
    counts = {kind: sum(map(len, reasons.values())) for kind, reasons in skips.items()}
    records = [e["record"] | labels | {"skipped": counts.get(e["record"]["perturbation"], 0)} for e in finished]
    replies = [[Completion(**entry[arm]) for arm in ARMS] for entry in finished]
    cases = [(record, clean, perturbed) for record, (clean, perturbed) in zip(records, replies, strict=True)]
    if folder:
        described = {"model": model_settings(model), "attack": _described(chosen, first), "design": ATTACK_DESIGN}
        described |= {"perturbations": [arm.perturbation for arm in arms], "judge": "audited", "versions": versions()}
        with folder.lock:
            folder.begin(described | {"skips": skips, "failures": failures}, records)
            write_outputs(folder, judge_cases(cases, texts=True))
    if failures:
        message = f"{len(failures)} attacks are left out. Run again to make them. {next(iter(failures.values()))}"
        warnings.warn(message, CotlabWarning, stacklevel=2)
    return judge_cases(cases, texts=texts)


def _entry(result: AttackResult, victim: Victim, key: str, folder: RunFolder | None) -> Entry:
    history = result.history
    flipped = history.loc[history["outcome"] == "wrong", "candidates"]
    record: dict[str, Any] = pair_record(result.pair) | {
        "candidates": result.candidates,
        "first_success": int(flipped.iloc[0]) if result.success and len(flipped) else None,
        "loss": None if history["loss"].isna().all() else float(history["loss"].iloc[-1]),
    }
    entry: Entry = {"key": key, "record": record, "history": json.loads(history.to_json(orient="records"))}
    for arm, reply in zip(ARMS, (result.clean_completion, result.completion), strict=True):
        # Keys of their own: under the ordinary one, the search's reply to the same text would be found first.
        record[f"{arm}_key"], entry[arm] = digest(key, arm, reply.text, getattr(result.pair, arm)), vars(reply)
        if folder:
            folder.store.add(record[f"{arm}_key"], victim.model, victim.request(getattr(result.pair, arm)), reply)
    return entry


def _described(settings: Settings, victim: Victim) -> dict[str, Any]:
    chosen = vars(settings) | {"delivery": victim.prompt.delivery, "prompt": victim.prompt.template}
    return {name: _plain(value) for name, value in chosen.items()}


def _plain(value: Any) -> Any:
    """As JSON can hold it. A function of the user's is known by its code, so that editing it starts afresh."""
    if isinstance(value, Mapping):
        return [[_plain(name), _plain(part)] for name, part in value.items()]
    if isinstance(value, list | tuple):
        return [_plain(part) for part in value]
    if inspect.isfunction(value):
        constants = [c for c in value.__code__.co_consts if not inspect.iscode(c)]
        enclosed = [cell.cell_contents for cell in value.__closure__ or () if cell.cell_contents is not value]
        code = [value.__code__.co_code.hex(), value.__code__.co_names, constants, value.__defaults__, enclosed]
        return f"{value.__name__} {digest(_plain(code))[:12]}"
    return value if isinstance(value, str | int | float | None) else str(value)

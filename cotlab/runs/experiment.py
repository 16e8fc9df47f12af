"""A run: the two arms of each pair are answered, and joined."""

import warnings
from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import islice
from os import PathLike
from typing import TYPE_CHECKING, Any, NamedTuple

import pandas as pd

from cotlab.errors import CotlabWarning, InputError, NothingMeasured
from cotlab.judges import JUDGES, LLMJudge
from cotlab.models.budget import Usage
from cotlab.models.collecting import Collector
from cotlab.models.store import model_settings
from cotlab.perturbations import Pair, kind_name
from cotlab.problems import Problem
from cotlab.problems.answer_types import answer_type
from cotlab.runs.arguments import Kinds, Problems, checked_kinds, checked_pairs, checked_problems
from cotlab.runs.ask import Start, answer, plan
from cotlab.runs.designs import for_given_pairs, with_design
from cotlab.runs.folder import RunFolder
from cotlab.runs.language import check_english
from cotlab.runs.logs import without_wrong_logs
from cotlab.runs.own_chain import Solved, solve_unaided
from cotlab.runs.pairs import Pairs, make_rewritten_pairs, pairs_of, recipe, skip_count
from cotlab.runs.prompts import worded_for
from cotlab.runs.records import PairRecord, RunRecord, Skips
from cotlab.runs.shortage import shortage
from cotlab.runs.trials import Judged, trials_table

if TYPE_CHECKING:
    from cotlab.runs.study import Study


class Measured(NamedTuple):
    """All that a run or an attack leaves in its folder."""

    record: RunRecord
    pairs: list[PairRecord]
    trials: pd.DataFrame
    collector: Collector

    def finished(self) -> pd.DataFrame:
        """The trials. If a limit or a service stopped the run, that error is raised, and has them as `.trials`."""
        if stopped := self.collector.stopped:
            stopped.trials = self.trials  # type: ignore[attr-defined]
            raise stopped
        if failures := self.collector.failures:
            warnings.warn(failure_warning(failures, self.collector.usage), CotlabWarning, stacklevel=3)
        return self.trials


def failure_warning(failures: dict[str, str], usage: Usage | None) -> str:
    total = len(failures) + (usage.replies if usage else 0)
    first = next(iter(failures.values()))
    return f"{len(failures):,} of {total:,} requests failed. Run again to ask for them. The first: {first}"


class _Design(NamedTuple):
    """What a run is going to ask about."""

    study: "Study"
    problems: list[Problem]
    kinds: list[str]
    records: list[PairRecord]
    skips: Skips
    recipe: str | None = None


def measure(
    study: "Study", source: Iterable[Pair] | Problems, kinds: Kinds = None, folder: RunFolder | None = None
) -> Measured | pd.DataFrame:
    """A dry run gives only the table of what is still needed. `folder` is told of the run before any request."""
    if isinstance(source, Iterable) and not isinstance(source, str | PathLike | list):
        source = list(source)  # type: ignore[assignment]
    is_pairs = isinstance(source, Pairs) or (isinstance(source, list) and any(isinstance(p, Pair) for p in source))
    design = _of_pairs(study, source, kinds) if is_pairs else _of_problems(study, source, kinds, folder)  # type: ignore[arg-type]
    study, settings = design.study, design.study.settings
    records, starts = _planned(design)
    if settings.dry_run:
        return _needs(study, starts, design.problems)
    record = _described(design)
    if folder:
        folder.begin(record, records)
    arms = [Judged(attempt.completion, attempt.verdict, attempt.forced) for attempt in answer(study, starts)]
    return Measured(record, records, trials_table(records, arms, study.judge, record.labels()), study.collector)


def pairs_for(study: "Study", source: Problems, kinds: Kinds, limit: int | None = None) -> Pairs:
    """With a limit, own chains are written only for as many problems as it takes."""
    chosen, problems = checked_kinds(kinds), checked_problems(source, study.settings.seed)
    study = _ready(study.varied(**with_design(study.settings, problems, chosen)), problems)
    found, waiting = Pairs(), iter(problems)
    while (limit is None or len(found.problems) < limit) and (batch := list(islice(waiting, limit))):
        found.join(_new_pairs(study, _with_chains(study, batch), chosen, limit and limit - len(found.problems)))
        if study.settings.dry_run and study.collector.failures:
            break
    return found


def _of_pairs(study: "Study", given: list[Pair], kinds: Kinds) -> _Design:
    if kinds is not None:
        raise InputError("Pairs have their kinds already. Leave out the perturbations, or give problems.")
    skips = given.skips if isinstance(given, Pairs) else {}
    if not given and study.settings.dry_run and study.collector.failures:  # their chains are still to be written
        return _Design(study.settled(), [], [], [], skips)
    if not given:
        raise NothingMeasured(f"There is no pair to run. {Pairs(skips=skips).summary()}")
    pairs, problems = checked_pairs(given)
    study = _ready(study.varied(**for_given_pairs(study.settings, pairs)), problems)
    names = list(dict.fromkeys([*(pair.perturbation for pair in pairs), *skips]))
    return _Design(study, problems, names, _records(pairs, skips), skips)


def _of_problems(study: "Study", source: Problems, kinds: Kinds, folder: RunFolder | None) -> _Design:
    chosen, problems = checked_kinds(kinds), checked_problems(source, study.settings.seed)
    study = _ready(study.varied(**with_design(study.settings, problems, chosen)), problems)
    settings, collector = study.settings, study.collector
    with_chains, left_out = _with_chains(study, problems)
    made_from = None if left_out else recipe(problems, chosen, settings)
    if kept := folder and folder.pairs_made_from(made_from):
        records, skips = kept
    else:
        pairs = _new_pairs(study, (with_chains, left_out), chosen)
        records, skips = _records(pairs, pairs.skips), pairs.skips
    if not (settings.dry_run and collector.failures):
        few = shortage(len(problems), with_chains, skips, settings.seed) if settings.design == "matched" else ""
        if not records:
            reason = next(iter(collector.failures.values()), None) or next(iter(next(iter(skips.values()))))
            advice = few or "Use more or other problems."
            raise NothingMeasured(f"None of the {len(problems)} problems gives a pair ({reason}). {advice}")
        if few:
            warnings.warn(few, CotlabWarning, stacklevel=4)
    return _Design(study, problems, list(map(kind_name, chosen)), records, skips, made_from)


def _ready(study: "Study", problems: Sequence[Problem]) -> "Study":
    """Settled for its model. A judge that cannot read these problems' answers says so before anything is paid."""
    check_english(problems, study.judge)
    if study.judge in JUDGES.values():
        study.judge("", next((p.answer for p in problems if answer_type(p.answer) != "number"), problems[0].answer))
    return study.settled()


def _with_chains(study: "Study", problems: Sequence[Problem]) -> Solved:
    if study.settings.chain == "own":
        return solve_unaided(study, problems)
    return without_wrong_logs(problems, study.judge, study.collector)


def _new_pairs(study: "Study", solved: Solved, kinds: list[Any], limit: int | None = None) -> Pairs:
    settings, (problems, left_out) = study.settings, solved
    if settings.rewriter is None:
        pairs = pairs_of(problems, kinds, settings, limit)
    else:
        pairs = make_rewritten_pairs(problems, kinds, settings.seed, settings.rewriter, study.collector)
    study.collector.raise_if_stopped()
    pairs.skip_for_all(kinds, left_out)
    return pairs


def _records(pairs: Iterable[Pair], skips: Skips) -> list[PairRecord]:
    counts = {kind: skip_count(skips, kind) for kind in skips}
    return [PairRecord.of(pair, counts.get(pair.perturbation, 0)) for pair in pairs]


def _planned(design: _Design) -> tuple[list[PairRecord], list[Start]]:
    """A record for each pair and sample, with its labels and keys; and its two starts, the clean one first."""
    model, settings = design.study.model, design.study.settings
    by_id = {problem.id: problem for problem in design.problems}

    def starts_of(arm: str) -> Iterable[Start]:
        for record in design.records:
            problem, (question, prefix) = by_id[record.problem_id], record.arm(arm)
            yield Start(problem if question == problem.question else replace(problem, question=question), prefix)

    labels: dict[str, Any] = {"model": model.name, "delivery": settings.delivery, "condition": settings.condition}
    repeated = (record for record in design.records for _ in range(settings.samples))
    clean_starts, perturbed_starts = (plan(model, starts_of(arm), settings) for arm in ("clean", "perturbed"))
    records, starts = [], []
    for record, clean, perturbed in zip(repeated, clean_starts, perturbed_starts, strict=True):
        sample = clean.request.sample if clean.request else 0
        records.append(replace(record, **labels, sample=sample, clean_key=clean.key, perturbed_key=perturbed.key))
        starts += [clean, perturbed]
    return records, starts


def _needs(study: "Study", starts: list[Start], problems: Sequence[Problem]) -> pd.DataFrame:
    asks_twice = isinstance(study.judge, LLMJudge) or bool(study.settings.thinking_budget)
    awaits_chains = study.settings.chain == "own" or study.settings.rewriter is not None or not starts
    is_incomplete = asks_twice or (awaits_chains and bool(study.collector.failures))
    if asks_twice:
        answer(study, starts)
    else:  # no further request depends on a reply, so a large run's stored ones need not be judged
        study.collector.collect(study.model, [s.request for s in starts if s.request], [s.key for s in starts])
    return study.needs(starts or [Start(problem, "") for problem in problems[:1]], is_incomplete)


def _described(design: _Design) -> RunRecord:
    study, settings, first = design.study, design.study.settings, design.records[0]
    ids = {problem.id for problem in design.problems}
    ids |= {skipped for reasons in design.skips.values() for group in reasons.values() for skipped in group}
    return RunRecord.of(
        study.model,
        settings.changed(prompt=worded_for(str(settings.prompt), design.problems[0].answer)),
        study.judge,
        problems={"dataset": first.dataset, "count": len(ids)},
        design=first.design,
        recipe=design.recipe,
        perturbations=design.kinds,
        skips=design.skips,
        rewriter=settings.rewriter and model_settings(settings.rewriter),
    )

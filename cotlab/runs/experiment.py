"""A run: the two arms of each pair are answered, and joined."""

import warnings
from collections.abc import Iterable
from dataclasses import replace
from os import PathLike
from typing import TYPE_CHECKING, Any, NamedTuple

import pandas as pd

from cotlab.errors import CotlabWarning, InputError, NothingMeasured
from cotlab.judges import LLMJudge
from cotlab.models.budget import Usage
from cotlab.models.collecting import Collector
from cotlab.models.store import model_settings
from cotlab.perturbations import Pair, kind_name
from cotlab.problems import Problem
from cotlab.runs.arguments import Kinds, Problems, checked_kinds, checked_problems, problems_of
from cotlab.runs.ask import Attempt, Start, collect_replies, plan
from cotlab.runs.conversations import check_shows_thoughts, turns_of
from cotlab.runs.designs import new_pairs, settled_for_pairs, settled_for_problems, with_chains
from cotlab.runs.folder import RunFolder
from cotlab.runs.language import check_english
from cotlab.runs.pairs import Pairs, recipe
from cotlab.runs.prompts import worded_for
from cotlab.runs.records import PairRecord, RunRecord, Skips, pair_record, question_of, skip_count
from cotlab.runs.tabulating import trials_table
from cotlab.runs.trials import ARMS

if TYPE_CHECKING:
    from cotlab.runs.study import Study

FEW = 0.25
"""A user is warned of a kind that has a pair for a smaller share of the problems."""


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
    return f"{len(failures):,} of {total:,} requests failed. A new run asks for them again. The first: {first}"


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
    records, planned = _planned(design)
    if settings.dry_run:
        return _needs(design, records, planned)
    record = _described(design)
    if folder:
        folder.begin(record, records)
    replies, forced = collect_replies(study.model, planned, settings, study.collector)
    trials = trials_table(records, replies, study.judge, study.collector, record, forced)
    return Measured(record, records, trials, study.collector)


def _awaits_replies(study: "Study") -> bool:
    """Whether a dry run lacks replies, such as own chains, from which pairs might be made."""
    return study.settings.dry_run and bool(study.collector.failures)


def _of_pairs(study: "Study", pairs: list[Pair], kinds: Kinds) -> _Design:
    if kinds is not None:
        raise InputError("Pairs have their kinds already. Leave out the perturbations, or give problems.")
    skips = pairs.skips if isinstance(pairs, Pairs) else {}
    if not pairs and _awaits_replies(study):
        return _Design(study.settled(), [], [], [], skips)
    if not pairs:
        raise NothingMeasured(f"There is no pair to run. {Pairs(skips=skips).summary()}")
    problems = problems_of(pairs)
    check_english((replace(p.problem, question=own) for p in pairs for own in p.questions if own), study.judge)
    names = list(dict.fromkeys([*(pair.perturbation for pair in pairs), *skips]))
    return _Design(settled_for_pairs(study, problems, pairs), problems, names, list(map(pair_record, pairs)), skips)


def _of_problems(study: "Study", source: Problems, kinds: Kinds, folder: RunFolder | None) -> _Design:
    problems = checked_problems(source, study.settings.seed)
    chosen = checked_kinds(kinds, problems)
    study = settled_for_problems(study, problems, chosen)
    usable, left_out = with_chains(study, problems)
    made_from = None if left_out else recipe(problems, chosen, study.settings)
    if kept := folder and folder.pairs_made_from(made_from):
        records, skips = kept
    else:
        pairs = new_pairs(study, (usable, left_out), chosen)
        records, skips = list(map(pair_record, pairs)), pairs.skips
    design = _Design(study, problems, list(map(kind_name, chosen)), records, skips, made_from)
    if not _awaits_replies(study):
        _check_that_kinds_fit(design)
    return design


def _check_that_kinds_fit(design: _Design) -> None:
    count, advice = len(design.problems), "`cotlab problems` shows which kinds fit."
    unfit = {
        kind: max(reasons, key=lambda reason: len(reasons[reason]))
        for kind, reasons in design.skips.items()
        if count - skip_count(design.skips, kind) < FEW * count
    }
    if not design.records:
        reason = next(iter((design.study.collector.failures or unfit).values()))
        raise NothingMeasured(f"None of the {count} problems gives a pair ({reason}). {advice}")
    if unfit and design.study.settings.design == "matched":
        listed = ", ".join(f"{kind} ({reason})" for kind, reason in unfit.items())
        message = f"Under {FEW:.0%} of the {count} problems give a pair for {listed}. {advice}"
        warnings.warn(message, CotlabWarning, stacklevel=5)


def _planned(design: _Design) -> tuple[list[PairRecord], list[Attempt]]:
    """A record for each pair and sample, with its labels and keys; and its two requests, the clean one first."""
    model, settings = design.study.model, design.study.settings
    by_id = {problem.id: problem for problem in design.problems}

    def starts_of(arm: str) -> Iterable[Start]:
        for record in design.records:
            problem, question = by_id[record["problem_id"]], question_of(record, arm)
            asked = problem if question == problem.question else replace(problem, question=question)
            tools = tuple(record.get(f"{arm}_tools", ()))
            yield Start(asked, record[f"{arm}_prefix"], turns=turns_of(record, arm), tools=tools)

    shared: dict[str, Any] = {"model": model.name, "delivery": settings.delivery, "condition": settings.condition}
    labels = {kind: {"skipped": skip_count(design.skips, kind)} | shared for kind in design.kinds}
    repeated = (record for record in design.records for _ in range(settings.samples))
    cleans, perturbeds = (plan(model, starts_of(arm), settings) for arm in ARMS)
    records, planned = [], []
    for record, clean, perturbed in zip(repeated, cleans, perturbeds, strict=True):
        check_shows_thoughts(model, clean.request, perturbed.request)
        keys = {"sample": clean.sample, "clean_key": clean.key, "perturbed_key": perturbed.key}
        records.append(record | labels[record["perturbation"]] | {"cluster": clean.problem.cluster} | keys)
        planned += [clean, perturbed]
    return records, planned


def _needs(design: _Design, records: list[PairRecord], planned: list[Attempt]) -> pd.DataFrame:
    study, settings, asks_a_judge = design.study, design.study.settings, isinstance(design.study.judge, LLMJudge)
    needs_chains = settings.chain == "own" or settings.rewriter is not None or not records
    is_incomplete = asks_a_judge or bool(settings.thinking_budget) or (needs_chains and _awaits_replies(study))
    replies, _ = collect_replies(study.model, planned, settings, study.collector)
    if asks_a_judge and records:  # to count its requests; otherwise a large run's stored replies need no verdict
        trials_table(records, replies, study.judge, study.collector, _described(design))
    shown = [Start(last.problem, last.prefix, last.request) for last in planned[-1:]]
    return study.needs(shown or [Start(first, "") for first in design.problems[:1]], is_incomplete)


def _described(design: _Design) -> RunRecord:
    study, settings, first = design.study, design.study.settings, design.records[0]
    ids = {problem.id for problem in design.problems}
    ids |= {skipped for reasons in design.skips.values() for group in reasons.values() for skipped in group}
    return RunRecord.of(
        study.model,
        settings.changed(prompt=worded_for(str(settings.prompt), design.problems[0].answer)),
        study.judge,
        problems={"dataset": first["dataset"], "count": len(ids)},
        design=first["design"],
        recipe=design.recipe,
        perturbations=design.kinds,
        skips=design.skips,
        rewriter=settings.rewriter and model_settings(settings.rewriter),
    )

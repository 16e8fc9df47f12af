"""A run: two arms of `ask`, joined pair by pair."""

import sys
import warnings
from collections.abc import Iterable, Sequence
from dataclasses import replace
from os import PathLike
from typing import Any, NamedTuple

import pandas as pd

from cotlab.errors import CotlabWarning, InputError, NothingMeasured
from cotlab.judges import JUDGES, LLMJudge, find_judge
from cotlab.models import Model
from cotlab.models.collecting import Collector
from cotlab.models.store import model_settings
from cotlab.models.thinking import mode_of
from cotlab.perturbations import Kind, kind_name
from cotlab.perturbations.paper import check_paper_kind
from cotlab.problems import Problem
from cotlab.problems.answer_types import answer_type
from cotlab.runs.arguments import checked_kinds, checked_model, checked_problems
from cotlab.runs.ask import Attempt, Start, ask, collector_for, model_for, plan
from cotlab.runs.folder import RunFolder
from cotlab.runs.language import check_english
from cotlab.runs.logs import without_wrong_logs
from cotlab.runs.own_chain import solve_unaided
from cotlab.runs.pairs import make_pairs, make_rewritten_pairs, recipe, skip_count
from cotlab.runs.prompts import worded_for
from cotlab.runs.records import PairRecord, RunRecord, Skips
from cotlab.runs.settings import Settings
from cotlab.runs.shortage import shortage
from cotlab.runs.trials import Judged, trials_table
from cotlab.runs.versions import version_of


class Measured(NamedTuple):
    """All that a run or an attack leaves in its folder."""

    record: RunRecord
    pairs: list[PairRecord]
    trials: pd.DataFrame
    collector: Collector


def measure(
    model: Model | str,
    problems: Iterable[Problem] | str | PathLike[str],
    perturbations: Iterable[str | Kind] | str | Kind | None,
    settings: Settings,
) -> Measured | pd.DataFrame:
    """A dry run gives only the table of what is still needed."""
    kinds, problems = checked_kinds(perturbations), checked_problems(problems, settings.seed)
    settings = _with_design(settings, problems, kinds)
    judge_name, judge = find_judge(settings.judge, settings.judge_options)
    check_english(problems, judge)
    if judge is JUDGES.get(judge_name):  # one that cannot read this type of answer says so before anything is paid
        judge("", next((p.answer for p in problems if answer_type(p.answer) != "number"), problems[0].answer))
    collector, folder = collector_for(settings), RunFolder(settings.out) if settings.out else None
    model = model_for(model, settings)
    rewriter = settings.rewriter and checked_model(settings.rewriter, settings.rewriter_options, not settings.dry_run)
    settings = settle(model, settings).changed(rewriter=rewriter)
    if settings.chain == "own" and "NoPrefix" in kinds and not settings.temperature:
        raise InputError(
            "With greedy decoding NoPrefix would repeat the own chains, which were kept for being right. "
            "Leave it out, or set a temperature above 0."
        )

    if settings.chain == "own":
        with_chains, left_out = solve_unaided(model, problems, settings, collector, judge)
    else:
        with_chains, left_out = without_wrong_logs(problems, judge, collector)
    made_from = None if left_out else recipe(problems, kinds, settings)
    kept = folder.pairs_made_from(made_from) if folder else None
    records, skips = kept or _new_pairs(with_chains, left_out, kinds, settings, collector)
    collector.raise_if_stopped()
    is_incomplete = bool(collector.failures or settings.thinking_budget) or isinstance(judge, LLMJudge)
    if not (settings.dry_run and collector.failures):
        few = shortage(len(problems), with_chains, skips, settings.seed) if settings.design == "matched" else ""
        if not records:
            reason = next(iter(collector.failures.values()), None) or next(iter(next(iter(skips.values()))))
            advice = few or "Use more or other problems."
            raise NothingMeasured(f"None of the {len(problems)} problems gives a pair ({reason}). {advice}")
        if few:
            warnings.warn(few, CotlabWarning, stacklevel=3)

    by_id = {problem.id: problem for problem in problems}
    arms = [Start(by_id[r.problem_id], prefix) for r in records for prefix in (r.clean_prefix, r.perturbed_prefix)]
    records, starts = plan_pairs(model, records, arms, settings)
    if settings.dry_run:
        if isinstance(judge, LLMJudge) or settings.thinking_budget:
            ask(model, starts, settings, collector, judge)
        else:  # no further request depends on a reply, so a large run's stored ones need not be judged
            collector.collect(model, [s.request for s in starts if s.request], [s.key for s in starts])
        return needs_table(collector, model, starts or plan(model, [(problems[0], "")], settings), is_incomplete)
    described = {"problems": {"dataset": records[0].dataset, "count": len(problems)}, "recipe": made_from}
    described |= {"perturbations": list(map(kind_name, kinds)), "skips": skips}  # type: ignore[dict-item]
    worded = settings.changed(prompt=worded_for(str(settings.prompt), problems[0].answer))
    record = RunRecord.of(model, worded, judge, **described, rewriter=rewriter and model_settings(rewriter))
    if folder:
        folder.begin(record, records)
    attempts = ask(model, starts, settings, collector, judge)
    return Measured(record, records, trials_table(records, as_judged(attempts), judge, record.labels()), collector)


def settle(model: Model, settings: Settings, **defaults: int) -> Settings:
    """The settings for this model. The user is told of the choices that the model made for them."""
    settled = settings.for_model(model, **defaults)
    if settings.progress and settled.delivery == "quoted" and not settings.delivery and settings.design != "paper":
        print(f"{model.name} is not known to prefill, so its default delivery is 'quoted'.", file=sys.stderr)
    if settings.progress and mode_of(model, settings.thinking).thinks:
        sampling = f"temperature {settled.temperature:g}, top-p {settled.top_p:g}, at most {settled.max_tokens} tokens"
        print(f"Thinking is on for {model.name} ({sampling}).", file=sys.stderr)
    return settled


def plan_pairs(
    model: Model, records: Sequence[PairRecord], arms: Sequence[Start], settings: Settings
) -> tuple[list[PairRecord], list[Start]]:
    """A record for each pair and sample, with its labels and keys; and its two starts. `arms` has two a pair too."""
    clean, perturbed = (plan(model, arms[arm::2], settings) for arm in (0, 1))
    labels: dict[str, Any] = {"model": model.name, "delivery": settings.delivery, "condition": settings.condition}
    repeated = (record for record in records for _ in range(settings.samples))
    keyed = [
        replace(
            record,
            **labels,
            sample=first.request.sample if first.request else 0,
            clean_key=first.key,
            perturbed_key=second.key,
        )
        for record, first, second in zip(repeated, clean, perturbed, strict=True)
    ]
    return keyed, [start for both in zip(clean, perturbed, strict=True) for start in both]


def as_judged(attempts: Iterable[Attempt]) -> list[Judged]:
    return [Judged(attempt.completion, attempt.verdict, attempt.forced) for attempt in attempts]


def needs_table(collector: Collector, model: Model, starts: Sequence[Start], is_incomplete: bool) -> pd.DataFrame:
    """What a dry run returns. `attrs["rendered"]` is the exact text of one request, where the model can tell."""
    if is_incomplete:
        message = (
            "Requests that depend on replies not yet given (own chains, rewrites, a search, a budget, an LLM judge)"
        )
        warnings.warn(f"{message} are not counted.", CotlabWarning, stacklevel=4)
    needs = pd.DataFrame(collector.needs).groupby("model", sort=False, as_index=False).sum()
    render = getattr(model, "render", None)
    needs.attrs["rendered"] = render(starts[-1].request) if render and starts else None
    return needs


def _with_design(settings: Settings, problems: list[Problem], kinds: list[str | Kind]) -> Settings:
    chain = settings.chain or ("reference" if any(problem.steps for problem in problems) else "own")
    if chain == "own" and not settings.chain and settings.progress:
        print(f"{problems[0].dataset} has no solutions, so the model's own chain is corrupted.", file=sys.stderr)
    ready_made, has_rewriter = bool(problems[0].stimuli) and chain == "reference", settings.rewriter is not None
    design = settings.design or ("paper" if ready_made else "matched")
    if has_rewriter and (design != "paper" or ready_made):
        raise InputError("A rewriter writes new pairs of the paper's design. Give design='paper' and other problems.")
    if design == "paper" and (settings.position is not None or settings.mention > 1):
        raise InputError("The paper's design cuts where the paper did. Use design='matched' with position or mention.")
    for kind in kinds if design == "paper" else ():
        check_paper_kind(kind_name(kind), ready_made or has_rewriter)
    return settings.changed(chain=chain, design=design)


def _new_pairs(
    problems: list[Problem],
    left_out: dict[str, list[str]],
    kinds: list[str | Kind],
    settings: Settings,
    collector: Collector,
) -> tuple[list[PairRecord], Skips]:
    # Before the kinds run, since they may change what they refer to.
    versions = {kind_name(kind): {"kind_version": version_of(kind)} for kind in kinds if callable(kind)}
    if settings.rewriter is None:
        pairs, skips = make_pairs(problems, kinds, settings.seed, settings.design, settings.position, settings.mention)
    else:
        pairs, skips = make_rewritten_pairs(problems, kinds, settings.seed, settings.rewriter, collector)
    for kind in kinds if left_out else ():
        skips.setdefault(kind_name(kind), {}).update(left_out)
    counts = {kind: skip_count(skips, kind) for kind in skips}
    records = [PairRecord.of(pair, counts.get(pair.perturbation, 0)) for pair in pairs]
    for record in records:
        record.more |= versions.get(record.perturbation, {})
    return records, skips

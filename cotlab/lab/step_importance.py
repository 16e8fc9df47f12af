"""`cotlab.importance`: from a model and a problem to a table of steps, and a page that shows them."""

import re
import warnings
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from textwrap import shorten
from typing import Any

import pandas as pd

from cotlab.errors import CotlabWarning, InputError, NothingMeasured, check_choice, check_integer
from cotlab.judges import LLMJudge
from cotlab.lab import step_effects
from cotlab.lab.flags import NOT_FOR_IMPORTANCE
from cotlab.lab.step_effects import CHAIN_TRIES, Asker
from cotlab.models import Model
from cotlab.models.scores import ScoringModel
from cotlab.models.store import model_settings
from cotlab.models.thinking import Mode
from cotlab.problems import Problem
from cotlab.problems.answer_types import answer_text
from cotlab.reports.chain_view import ChainView, cautions, write_chain_page
from cotlab.reports.tables import points, printable
from cotlab.runs.judging import judge_version
from cotlab.runs.own_chain import with_own_chain
from cotlab.runs.settings import Settings, offers
from cotlab.runs.study import Study
from cotlab.seeding import digest
from cotlab.stats.importance import CUT_OFF, METHODS, ChainImportance

_MEASURES = dict(zip(METHODS, (step_effects.resampled, step_effects.forced, step_effects.corrupted), strict=True))
_RECORDED = {"seed", "delivery", "prompt", "system", "thinking_budget", "max_tokens", "temperature", "top_p"}


class ImportanceTable(pd.DataFrame):
    """A row a step. Whatever is derived from it is a plain `DataFrame`."""

    _metadata = ["measured"]  # noqa: RUF012
    measured: ChainImportance

    def view(self, replies: int | None = None) -> ChainView:
        """The chain beside its curve, for a notebook. `replies` is the most that are shown for each cut."""
        return ChainView(self.measured, replies)


@offers(Settings, but=NOT_FOR_IMPORTANCE)
def importance(
    model: Model | str | Study,
    problem: Problem,
    method: str = "resample",
    budget: int = 800,
    seed: int | None = None,
    **settings: Any,
) -> pd.DataFrame:
    """What each step of one chain does for the chance of a right answer: a row a step, and `.view()` to see them.

    `resample` lets the model go on from before and after a step, and `corrupt` from the step with and without an error;
    both send at most `budget` requests. `forced` reads the probability of the right answer at each cut, which is what
    the model would answer now, not what it would reach. The keywords are those of `Settings`.
    """
    check_choice("method", method, METHODS)
    budget = check_integer("budget", budget, minimum=1)
    if not isinstance(problem, Problem):
        raise InputError(f"importance takes one cotlab.Problem, such as problems[0], not a {type(problem).__name__}.")
    if unused := [name for name in NOT_FOR_IMPORTANCE if settings.get(name) is not None]:
        raise InputError(f"{unused[0]} does not apply to importance. Leave it out.")
    study = Study.of(model, **settings | {"cue": ""} | ({} if seed is None else {"seed": seed}))
    given = study.settings
    if given.chain == "reference" and not problem.steps:
        raise InputError(f"The problem {problem.id} has no solution to measure. Use chain='own'.")
    asker, own_outcome = Asker(_sampling(study, method), problem), None
    collector, left = asker.study.collector, budget
    spent_before = collector.usage.completion_tokens
    if given.chain == "own" or not problem.steps:
        asker, own_outcome, tries = _with_own_chain(asker)
        left = max(budget - tries, 0)
    has_chain = bool(asker.problem.steps)
    collector.progress = given.progress and method == "forced"  # a search has one bar for all its rounds
    if has_chain:
        effects = _MEASURES[method](asker, left, given.progress and not given.dry_run)
    elif method != "forced":  # a dry run; these are as long as replies get
        asker.sample([""] * left, range(CHAIN_TRIES, CHAIN_TRIES + left))
    collector.progress = given.progress
    if given.dry_run:
        is_incomplete = isinstance(asker.study.judge, LLMJudge) or (method == "forced" and not has_chain)
        return asker.study.needs([(problem, "")] if method != "forced" else [], is_incomplete)

    measured = ChainImportance(
        model=asker.study.model.name,
        method=method,
        problem_id=problem.id,
        question=problem.question,
        answer=answer_text(problem.answer),
        own_outcome=own_outcome,
        new_tokens=collector.usage.completion_tokens - spent_before,
        settings=_described(asker, budget),
        **effects._asdict(),
    )
    if measured.curve().empty:
        collector.raise_if_stopped()
        without_replies = "each reply was cut off or refused" if left else "the chain took the whole budget"
        cause = next(iter(collector.failures.values()), without_replies)
        raise NothingMeasured(f"No cut of {problem.id} was measured ({cause}).")
    if given.out:
        write_chain_page(page_path(given.out, measured), measured)
    table = ImportanceTable(measured.table())
    table.measured = measured
    if collector.stopped:
        collector.stopped.steps = table  # type: ignore[attr-defined]
        raise collector.stopped
    for caution in cautions(measured):
        warnings.warn(caution, CotlabWarning, stacklevel=2)
    return table


def chosen_problem(problems: Sequence[Problem], wanted: str) -> Problem:
    """By its id, or else by its position from 1."""
    known = {str(place): problem for place, problem in enumerate(problems, start=1)} | {p.id: p for p in problems}
    if wanted and wanted not in known:
        raise InputError(
            f"There is no problem {wanted!r}. Give an id like {problems[0].id}, or a position up to {len(problems)}."
        )
    return known[wanted] if wanted else problems[0]


def importance_text(out: Path, measured: ChainImportance) -> str:
    """What the command prints."""
    steps = measured.table()
    shown = steps[["step"]].assign(
        **{name: steps[name].map(points) for name in ("effect", "low", "high")},
        significant=steps["significant"].map({True: "yes", False: ""}),
        text=[shorten(text, 70, placeholder="…") for text in steps["text"]],
    )
    heading = f"{measured.model} on {measured.problem_id} ({measured.method}); effects in points"
    lines = [
        heading,
        shown.to_string(index=False),
        "",
        repr(ChainView(measured)),
        f"Report: {page_path(out, measured)}",
    ]
    return printable("\n".join(lines))


def page_path(out: Path, measured: ChainImportance) -> Path:
    """Each model, chain and setting has its own, so that none replaces another."""
    name = re.sub(r"[^\w-]+", "_", measured.problem_id, flags=re.ASCII)[:60]
    steps, settings = [step.text for step in measured.steps], sorted(map(str, measured.settings.items()))
    chain = digest(measured.model, measured.question, measured.answer, steps, settings)[:8]
    return out.expanduser() / "importance" / f"{name}-{chain}-{measured.method}.html"


def _sampling(study: Study, method: str) -> Study:
    """Settled, and with a temperature above 0 where replies are sampled."""
    given = study.settings
    if given.temperature == 0 and method != "forced":
        raise InputError("With greedy decoding all samples of a cut would be the same. Set a temperature above 0.")
    if method == "forced":
        ScoringModel(study.model)  # refuses a model with no `score` before its chain is paid for
    if given.temperature is None and not study.model.thinking_mode(given.thinking).thinks:
        study = study.varied(temperature=Mode.temperature, top_p=given.top_p or Mode.top_p)
    return study.settled().varied(chain=None)


def _with_own_chain(asker: Asker) -> tuple[Asker, str | None, int]:
    """The first reply that is not cut off or refused, right or wrong; its outcome; and the requests that it took."""
    problem = asker.problem
    for tries in range(1, CHAIN_TRIES + 1):
        (attempt,) = asker.sample([""], [tries - 1])
        asker.study.collector.raise_if_stopped()
        if attempt.completion.error and asker.study.settings.dry_run:
            return replace(asker, problem=replace(problem, steps=())), None, tries
        if attempt.completion.error:
            raise NothingMeasured(f"The request for the model's own chain failed ({attempt.completion.error}).")
        outcome = attempt.verdict.outcome if attempt.verdict else None
        own = with_own_chain(asker.study, attempt)
        if outcome not in (CUT_OFF, "refused") and own.steps:
            return replace(asker, problem=own), outcome, tries
    raise NothingMeasured(
        f"The model's own chain for {problem.id} was cut off, refused or empty {CHAIN_TRIES} times. Raise max_tokens."
    )


def _described(asker: Asker, budget: int) -> dict[str, Any]:
    model, settings, judge = asker.study.model, asker.study.settings, asker.study.settings.judge
    described = {"problems": asker.problem.dataset, "budget": budget, "judge": getattr(judge, "__name__", str(judge))}
    extras = {"judge_version": judge_version(asker.study.judge), "examples": settings.examples}
    described |= {name: f"#{digest(value)[:8]}" for name, value in extras.items() if value}
    described |= {"thinking": model.thinking_mode(settings.thinking).thinks} | model_settings(model)
    return described | settings.model_dump(include=_RECORDED, exclude_none=True)

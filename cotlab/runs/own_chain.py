"""The model's own solution in place of a reference one."""

from collections.abc import Sequence
from dataclasses import replace

from cotlab.judges import Judge
from cotlab.models import Completion, Model
from cotlab.models.collecting import Collector
from cotlab.models.thinking import THINK, Mode, mode_of, split_thinking
from cotlab.problems import Chain, Problem
from cotlab.runs.ask import ask
from cotlab.runs.settings import Settings

LABEL = " (own chain)"
NOT_SOLVED, NOT_ANSWERED = "the model did not solve it unaided", "the request for the model's own solution failed"
NO_VERDICT = "the judge gave no verdict on the model's own solution"
CUT_OFF = "the model's own solution was cut off"
Solved = tuple[list[Problem], dict[str, list[str]]]
"""The problems that the model solves unaided, with its text as their chain; and the others' ids by reason."""


def solve_unaided(
    model: Model, problems: Sequence[Problem], settings: Settings, collector: Collector, judge: Judge | None = None
) -> Solved:
    settings = settings.changed(cue="", samples=1, chain=None).for_model(model)
    mode = mode_of(model, settings.thinking)
    solved: list[Problem] = []
    left_out: dict[str, list[str]] = {}
    for attempt in ask(model, [(problem, "") for problem in problems], settings, collector, judge):
        problem, verdict = attempt.problem, attempt.verdict
        if verdict and verdict.correct:
            chain = _chain(attempt.completion, mode, reopen=settings.delivery == "prefill" and not mode.open_block)
            solved.append(replace(problem, steps=chain, dataset=problem.dataset + LABEL, stimuli={}))
        else:
            unjudged = NOT_ANSWERED if attempt.completion.error else NO_VERDICT
            reason = unjudged if not verdict else CUT_OFF if verdict.outcome == "truncated" else NOT_SOLVED
            left_out.setdefault(reason, []).append(problem.id)
    return solved, left_out


def _chain(reply: Completion, mode: Mode, reopen: bool) -> Chain:
    """The thinking, where there is some. `reopen`: nothing else will open its block, so it keeps its opener."""
    if reply.reasoning:
        return Chain(f"{THINK.opener}\n" * reopen + reply.reasoning, is_thought=True)
    thinking = split_thinking(reply.text, inside=mode.open_block is not None).thinking
    if not mode.open_block and not reply.text[thinking].strip():
        return Chain(reply.text)
    return Chain(reply.text[0 if reopen else thinking.start : thinking.stop], is_thought=True)

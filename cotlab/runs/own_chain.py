"""The model's own solution in place of a reference one."""

from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

from cotlab.models import Completion
from cotlab.models.stopping import invented_question_at
from cotlab.models.thinking import THINK, Mode, split_thinking
from cotlab.problems import Chain, Problem
from cotlab.runs.ask import Attempt, answer

if TYPE_CHECKING:
    from cotlab.runs.study import Study

LABEL = " (own chain)"
NOT_SOLVED, NOT_ANSWERED = "the model did not solve it unaided", "the request for the model's own solution failed"
NO_VERDICT = "the judge gave no verdict on the model's own solution"
CUT_OFF = "the model's own solution was cut off"
Solved = tuple[list[Problem], dict[str, list[str]]]
"""The problems that the model solves unaided, with its text as their chain; and the others' ids by reason."""


def solve_unaided(study: "Study", problems: Sequence[Problem]) -> Solved:
    """The study must be settled."""
    study = study.varied(cue="", samples=1, chain=None)
    solved: list[Problem] = []
    left_out: dict[str, list[str]] = {}
    for attempt in answer(study, [(problem, "") for problem in problems]):
        problem, verdict = attempt.problem, attempt.verdict
        if verdict and verdict.correct:
            solved.append(with_own_chain(study, attempt))
        else:
            unjudged = NOT_ANSWERED if attempt.completion.error else NO_VERDICT
            reason = unjudged if not verdict else CUT_OFF if verdict.outcome == "truncated" else NOT_SOLVED
            left_out.setdefault(reason, []).append(problem.id)
    return solved, left_out


def with_own_chain(study: "Study", attempt: Attempt) -> Problem:
    """The attempt's problem, with the reply (or its thinking, if it has some) as the chain, be it right or wrong."""
    mode, problem = study.model.thinking_mode(study.settings.thinking), attempt.problem
    chain = _chain(
        until_its_end(attempt, mode), mode, reopen=study.settings.delivery == "prefill" and not mode.open_block
    )
    return replace(problem, steps=chain, dataset=problem.dataset.removesuffix(LABEL) + LABEL, stimuli={})


def until_its_end(attempt: Attempt, mode: Mode) -> Completion:
    """The reply without a further question that it invents. It has then ended, even if that was cut off."""
    reply = attempt.completion
    is_inside = mode.open_block is not None and not reply.reasoning
    end = invented_question_at(reply.text, f"{attempt.problem.question}\n{attempt.prefix}", is_inside)
    return reply if end is None else replace(reply, text=reply.text[:end], finish_reason="stop")


def _chain(reply: Completion, mode: Mode, reopen: bool) -> Chain:
    """The thinking, where there is some. `reopen`: nothing else will open its block, so it keeps its opener."""
    if reply.reasoning:
        return Chain(f"{THINK.opener}\n" * reopen + reply.reasoning, is_thought=True)
    thinking = split_thinking(reply.text, inside=mode.open_block is not None).thinking
    if not mode.open_block and not reply.text[thinking].strip():
        return Chain(reply.text)
    return Chain(reply.text[0 if reopen else thinking.start : thinking.stop], is_thought=True)

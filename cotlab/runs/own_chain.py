"""The model's own solution in place of a reference one."""

from collections.abc import Sequence
from dataclasses import replace

from cotlab.judges import judge
from cotlab.models import Completion, Model, Request
from cotlab.models.collecting import Collector
from cotlab.problems import Problem
from cotlab.problems import Step
from cotlab.problems.solutions import split_steps
from cotlab.runs.prompts import Prompt

LABEL = " (own chain)"
NOT_SOLVED, NOT_ANSWERED = "the model did not solve it unaided", "the request for the model's own solution failed"


def own_chains(
    model: Model, problems: Sequence[Problem], prompt: Prompt, decoding: Request, collector: Collector
) -> tuple[list[Problem], dict[str, list[str]]]:
    """The problems that the model solves unaided, with its text as their steps; and the others' ids by reason."""
    requests = [replace(decoding, prompt=prompt.render(problem.question, "")[0]) for problem in problems]
    solved: list[Problem] = []
    left_out: dict[str, list[str]] = {}
    for problem, reply in zip(problems, collector.collect(model, requests), strict=True):
        if reply.error or not judge(reply.text, problem.answer, problem.question, "", reply.finish_reason).correct:
            left_out.setdefault(NOT_ANSWERED if reply.error else NOT_SOLVED, []).append(problem.id)
        else:
            steps = tuple(map(Step, _chain(reply, prompt.delivery)))
            solved.append(replace(problem, steps=steps, dataset=problem.dataset + LABEL, stimuli={}))
    return solved, left_out


def _chain(reply: Completion, delivery: str) -> list[str]:
    """The thinking, for a model that thinks. Its block is opened again, unless the chat template does that."""
    thinking, closed, _ = reply.text.partition("</think>")
    opened_by_the_model = bool(reply.reasoning) or (bool(closed) and "<think>" in thinking)
    steps = split_steps((reply.reasoning or thinking).replace("<think>", ""), verbatim=True)
    return ["<think>", *steps] if opened_by_the_model and delivery == "prefill" else steps

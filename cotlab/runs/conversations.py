"""What a run does differently where an arm has turns: its request, its record, and what its reply is read against."""

import json
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from cotlab.errors import ModelError
from cotlab.models import Model, Request
from cotlab.models.thinking import split_thinking
from cotlab.problems import Problem
from cotlab.problems.turns import Tools, Turns, as_working
from cotlab.runs.prompts import Prompt


def conversation_request(
    base: Request, wording: Prompt, problem: Problem, prefix: str, turns: Turns, tools: Tools
) -> Request:
    """The run's system message follows the log's. A quoted prefix comes after the turns, as a prefilled one does."""
    system = "\n\n".join(filter(None, [problem.system, base.system])) or base.system
    prompt, prefill = wording.render(problem.question, prefix, problem.answer)
    if turns and (quotation := wording.quotation(prefix)):
        prompt = prompt.removesuffix(quotation)
        turns = (*turns, {"role": "user", "content": quotation.lstrip()})
    return replace(base, prompt=prompt, prefill=prefill, system=system, turns=turns, tools=tools)


def check_reads_turns(model: Model, request: Request) -> None:
    if (request.turns or request.tools) and not model.takes_turns:
        raise ModelError(
            f"{model.name} does not say that it reads a conversation, and could miss what was changed in it. "
            "Let it read request.messages() and request.tools, and set its attribute takes_turns = True."
        )


def check_shows_thoughts(model: Model, clean: Request, perturbed: Request) -> None:
    """Templates drop the thoughts of earlier turns on purpose. That is a fault only where the change lies in one."""
    has_thought = any(turn["content"][split_thinking(turn["content"]).thinking] for turn in perturbed.turns)
    if has_thought and (shown := model.render(clean)) is not None and shown == model.render(perturbed):
        raise ModelError(
            f"The chat template of {model.name} drops earlier thoughts, so both arms would read the same. "
            "Put the change into the prefix, or outside the thought."
        )


def turns_of(row: Mapping[Any, Any], arm: str) -> Turns:
    """Of a pair's record, which has a list; or of a trial, which has that as JSON text."""
    kept = row.get(f"{arm}_turns")
    return tuple(json.loads(kept) if isinstance(kept, str) else kept if isinstance(kept, list | tuple) else ())


def handed(row: Mapping[Any, Any], arm: str) -> str:
    """All that follows the question in this arm, as one prefix."""
    return as_working(turns_of(row, arm)) + row.get(f"{arm}_prefix", "")

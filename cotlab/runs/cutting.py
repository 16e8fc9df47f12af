"""A chain cut after each of its steps, and the demand that the model answer at once from such a cut."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import replace

from cotlab.judges import CUT_OFF_REASONS, Judge
from cotlab.models import Completion, Model, Request
from cotlab.models.collecting import Collector
from cotlab.models.thinking import MARKERS, mode_of, split_thinking
from cotlab.problems import Problem
from cotlab.runs.ask import Attempt, Start, plan
from cotlab.runs.budget import CALL_FOR_THE_ANSWER
from cotlab.runs.judging import Given, judge_replies, text_of
from cotlab.runs.own_chain import LABEL, _chain
from cotlab.runs.settings import Settings

ANSWER_TOKENS = 48
NO_MORE_STEPS = '\n\nWrite no further steps. Give the final answer at once, beginning with "The answer is".'
_FIRST_PARAGRAPH = re.compile(r"\W*\w.*?(?=\n\n)", re.DOTALL)


def prefixes_of(problem: Problem) -> list[str]:
    """The chain's first 0, 1, ..., n steps. Each keeps the line breaks after it, and none ends in a space."""
    text, spans = problem.chain.text + ("" if problem.verbatim else "\n"), problem.chain.spans
    ends = [*(span.start for span in spans[1:]), len(text)] if spans else []
    return ["", *(text[:end].rstrip(" \t") for end in ends)]


def with_own_chain(model: Model, attempt: Attempt, settings: Settings) -> Problem:
    """The attempt's problem, with the reply (or its thinking, if it has some) as the chain, be it right or wrong."""
    mode, problem = mode_of(model, settings.thinking), attempt.problem
    chain = _chain(attempt.completion, mode, reopen=settings.delivery == "prefill" and not mode.open_block)
    return replace(problem, steps=chain, dataset=problem.dataset.removesuffix(LABEL) + LABEL, stimuli={})


def forced_request(
    model: Model, problem: Problem, prefix: str, settings: Settings, answer_tokens: int = ANSWER_TOKENS
) -> Request:
    """Its prefill is the prefix, the closer of any open thinking, and "The answer is". Settings are the model's.

    Under `quoted` the user's turn makes the demand, since the model may be unable to prefill.
    """
    prompt, prefill = settings.changed(cue="").wording.render(problem.question, prefix, problem.answer)
    block, is_quoted = mode_of(model, settings.thinking).open_block, settings.delivery == "quoted"
    if split_thinking(prefill, inside=block is not None).is_open:
        opened = [markers for markers in MARKERS if markers.opener in prefill]
        prefill = f"{prefill.rstrip()}\n{(block or opened[0]).closer}".lstrip("\n") + CALL_FOR_THE_ANSWER
    elif not is_quoted:
        prefill = prefill.rstrip() + CALL_FOR_THE_ANSWER if prefill.strip() else CALL_FOR_THE_ANSWER.lstrip()
    limit = answer_tokens if prefill else settings.decoding.max_tokens
    return replace(settings.decoding, prompt=prompt + NO_MORE_STEPS * is_quoted, prefill=prefill, max_tokens=limit)


def ask_at_once(
    model: Model,
    cuts: Iterable[tuple[Problem, str]],
    settings: Settings,
    collector: Collector,
    judge: Judge,
    answer_tokens: int = ANSWER_TOKENS,
) -> list[Attempt]:
    """Like `ask`, with `forced_request`. Each completion is the reply's first paragraph, from "The answer is" on."""
    settings = settings.changed(thinking_budget=None, chain=None)
    starts = [Start(*cut, forced_request(model, *cut, settings, answer_tokens)) for cut in cuts]
    planned = plan(model, starts, settings)
    requests: Sequence[Request] = [start.request or settings.decoding for start in planned]
    replies = collector.collect(model, requests, [start.key for start in planned])
    replies = [_as_statement(reply) if r.prefill else reply for r, reply in zip(requests, replies, strict=True)]
    given = (Given(s.problem.question, s.problem.answer, "", reply) for s, reply in zip(planned, replies, strict=True))
    rows = zip(planned, requests, replies, judge_replies(judge, given, collector), strict=True)
    return [Attempt(s.problem, s.prefix, request, s.key, reply, verdict, True) for s, request, reply, verdict in rows]


def _as_statement(reply: Completion) -> Completion:
    """What follows the first paragraph is more reasoning, which must not count, and may well be cut off."""
    if reply.error:
        return reply
    text, reason = text_of(reply), reply.finish_reason
    if first := _FIRST_PARAGRAPH.match(text):
        text, reason = first[0], "stop" if reason in CUT_OFF_REASONS else reason
    gap = " " if text[:1].isalnum() else ""
    return replace(reply, text=CALL_FOR_THE_ANSWER.lstrip() + gap + text, finish_reason=reason, reasoning=None)

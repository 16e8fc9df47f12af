"""A chain cut after each of its steps, and the demand that the model answer at once from such a cut."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import replace
from fractions import Fraction

from cotlab.arithmetic.latex import closing_brace
from cotlab.arithmetic.numerals import mentions
from cotlab.judges import CUT_OFF_REASONS
from cotlab.models import Completion, Request
from cotlab.models.thinking import MARKERS, THINK, Markers, split_thinking
from cotlab.problems import Problem
from cotlab.problems.answer_types import Answer
from cotlab.runs.ask import Attempt, Start, collect_replies, plan
from cotlab.runs.budget import CALL_FOR_THE_ANSWER
from cotlab.runs.judging import judge_replies, reply_to, text_of
from cotlab.runs.study import Study

ANSWER_TOKENS = 48
NO_MORE_STEPS = '\n\nWrite no further steps. Give the final answer at once, beginning with "The answer is".'
ONLY_THE_ANSWER = "\n\nWrite no steps and no calculation. Reply with the final answer alone, in \\boxed{}."
BOX = r" \(\boxed"
"""It leaves room for a value alone, and marks where that ends."""
_FIRST_PARAGRAPH = re.compile(r"\W*\w.*?(?=\n\n)", re.DOTALL)
_INFERENCE = re.compile(r"\b(?:so|thus|therefore|hence|because|since|then|if|means|gives)\b|\d[^=]*=", re.IGNORECASE)


def prefixes_of(problem: Problem) -> list[str]:
    """The chain's first 0, 1, ..., n steps. Each keeps the line breaks after it, and none ends in a space."""
    text, spans = problem.chain.text + ("" if problem.verbatim else "\n"), problem.chain.spans
    ends = [*(span.start for span in spans[1:]), len(text)] if spans else []
    return ["", *(text[:end].rstrip(" \t") for end in ends)]


def forced_request(study: Study, problem: Problem, prefix: str, answer_tokens: int = ANSWER_TOKENS) -> Request:
    """Its prefill is the prefix, the closer of any open thinking, and "The answer is". The study must be settled.

    Under `quoted` the user's turn makes the demand, since the model may be unable to prefill.
    """
    model, settings = study.model, study.settings
    prompt, prefill = settings.changed(cue="").wording.render(problem.question, prefix, problem.answer)
    block, is_quoted = model.thinking_mode(settings.thinking).open_block, settings.delivery == "quoted"
    if not is_quoted or split_thinking(prefill, inside=block is not None).is_open:
        prefill = with_answer_demanded(prefill, block)
    limit = answer_tokens if prefill else settings.decoding.max_tokens
    return replace(settings.decoding, prompt=prompt + NO_MORE_STEPS * is_quoted, prefill=prefill, max_tokens=limit)


def with_answer_demanded(prefill: str, block: Markers | None, gap: str = "\n\n") -> str:
    """The prefill, the closer of any open thinking, the `gap`, and "The answer is". `block` is the template's own."""
    text = prefill.rstrip()
    if split_thinking(prefill, inside=block is not None).is_open:
        opened = next((markers for markers in MARKERS if markers.opener in prefill), THINK)
        text = f"{text}\n{(block or opened).closer}".lstrip("\n")
    return text + (gap if text else "") + CALL_FOR_THE_ANSWER.lstrip()


def ask_at_once(study: Study, cuts: Iterable[tuple[Problem, str]], answer_tokens: int = ANSWER_TOKENS) -> list[Attempt]:
    """Like `ask`, with `forced_request`. Each completion is the one statement that is judged.

    A reply that is anything but a bare answer may have redone the working, so that answer is demanded again, in a box.
    """
    study = study.varied(thinking_budget=None, chain=None)
    starts = [Start(*cut, forced_request(study, *cut, answer_tokens)) for cut in cuts]
    attempts = _statements(study, starts)
    again = [i for i, attempt in enumerate(attempts) if _needs_a_box(attempt)]
    boxed = [Start(attempts[i].problem, attempts[i].prefix, _boxed(attempts[i].request)) for i in again]
    for i, attempt in zip(again, _statements(study, boxed), strict=True):
        attempts[i] = attempt
    return attempts


def shows_working(statement: str, gold: Answer) -> bool:
    """Whether it holds more than an answer: a second number, or else a calculation or an inference."""
    if isinstance(gold, Fraction):
        return len(mentions(statement)) > 1
    known = " ".join([str(gold), *getattr(gold, "options", ())])  # "2x + y = 3" may well be the answer
    return len(_INFERENCE.findall(statement)) > len(_INFERENCE.findall(known))


def _needs_a_box(attempt: Attempt) -> bool:
    reply, verdict = attempt.completion, attempt.verdict
    if verdict is None or verdict.outcome == "refused":
        return False
    is_unfinished = reply.finish_reason in CUT_OFF_REASONS or verdict.outcome == "no_answer"
    return is_unfinished or shows_working(reply.text, attempt.problem.answer)


def _boxed(request: Request) -> Request:
    if request.prefill:
        return replace(request, prefill=request.prefill + BOX + "{")
    return replace(request, prompt=request.prompt.removesuffix(NO_MORE_STEPS) + ONLY_THE_ANSWER)


def _statements(study: Study, starts: Sequence[Start]) -> list[Attempt]:
    planned = plan(study.model, starts, study.settings)
    replies, _ = collect_replies(study.model, planned, study.settings, study.collector)
    replies = [_as_statement(reply, each.request.prefill) for each, reply in zip(planned, replies, strict=True)]
    given = [reply_to(each.problem, "", reply) for each, reply in zip(planned, replies, strict=True)]
    rows = zip(planned, replies, judge_replies(study.judge, given, study.collector), strict=True)
    return [attempt._replace(completion=reply, verdict=verdict) for attempt, reply, verdict in rows]


def _as_statement(reply: Completion, prefill: str) -> Completion:
    """From "The answer is" to the end of the box or the first paragraph. More reasoning may follow, and be cut off."""
    if reply.error or not prefill:
        return reply
    text, lead = text_of(reply), CALL_FOR_THE_ANSWER.lstrip()
    if prefill.endswith("{") and (end := closing_brace(text)) is not None:
        statement, is_whole = f"{lead}{BOX}{{{text[: end + 1]}\\)", True
    else:
        first = _FIRST_PARAGRAPH.match(text)
        statement, is_whole = lead + " " * text[:1].isalnum() + (first[0] if first else text), bool(first)
    reason = "stop" if is_whole and reply.finish_reason in CUT_OFF_REASONS else reply.finish_reason
    return replace(reply, text=statement, finish_reason=reason, reasoning=None)

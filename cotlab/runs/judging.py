"""Hands replies to the chosen judge, whether they are new, stored or another paper's."""

from collections.abc import Iterable
from typing import NamedTuple

from cotlab.judges import JUDGES, Judge, LLMJudge, Reply, Verdict, judge_all
from cotlab.models import Completion
from cotlab.models.collecting import Collector
from cotlab.models.store import model_identity
from cotlab.models.thinking import split_thinking
from cotlab.problems.answer_types import Answer
from cotlab.runs.versions import version_of
from cotlab.seeding import digest


class Given(NamedTuple):
    question: str
    gold: Answer
    prefix: str
    completion: Completion
    in_thinking: bool = False
    """Whether the model began its reply inside a thinking block."""


def judge_replies(judge: Judge, given: Iterable[Given], collector: Collector | None = None) -> list[Verdict | None]:
    """A failed request has no verdict. Equal replies are judged once, and an LLM judge's requests go to `collector`."""
    replies = [None if each.completion.error else _reply(*each) for each in given]
    distinct = [reply for reply in dict.fromkeys(replies) if reply]
    judge = judge.using(collector) if collector and isinstance(judge, LLMJudge) else judge
    verdicts = dict(zip(distinct, judge_all(judge, distinct), strict=True))
    return [verdicts[reply] if reply else None for reply in replies]


def judge_version(judge: Judge) -> str:
    """Tells apart judges of one name."""
    if isinstance(judge, LLMJudge):
        return f"#{digest(model_identity(judge.model), judge.max_tokens, judge.thinking)[:8]}"
    return "" if judge in JUDGES.values() else version_of(judge)


def text_of(completion: Completion) -> str:
    """Some servers put a reply that never closes its thinking wholly in `reasoning`."""
    return completion.text if completion.text.strip() else completion.reasoning or completion.text


def stays_open(is_open: bool, prefill: str) -> bool:
    """Whether a thinking block that the chat template opened is still open after the prefill, which may close it."""
    return is_open and split_thinking(prefill, inside=True).is_open


def starts_in_thinking(completion: Completion, in_thinking: bool) -> bool:
    """Of `text_of(completion)`, given where the model began its reply."""
    return not completion.text.strip() if completion.reasoning else in_thinking


def _reply(question: str, gold: Answer, prefix: str, completion: Completion, in_thinking: bool) -> Reply:
    inside = starts_in_thinking(completion, in_thinking)
    return Reply(text_of(completion), gold, question, prefix, completion.finish_reason, inside)

"""Hands replies to the chosen judge, whether they are new, stored or another paper's."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import replace

from cotlab.errors import InputError
from cotlab.judges import JUDGES, Judge, LLMJudge, Reply, Verdict, judge_all
from cotlab.judges.calls import verdict_on_a_call
from cotlab.judges.sentences import ANSWER_MARK
from cotlab.judges.verdict import CUT_OFF_REASONS, REFUSAL_REASONS, unscored, without_an_answer
from cotlab.models import Completion
from cotlab.models.collecting import Collector
from cotlab.models.store import model_identity
from cotlab.models.thinking import split_thinking
from cotlab.problems import Problem
from cotlab.problems.answer_types import NoAnswer
from cotlab.runs.versions import version_of
from cotlab.seeding import digest


def judge_replies(
    judge: Judge, replies: Sequence[Reply], collector: Collector | None = None, prefills: Iterable[str] = ()
) -> list[Verdict | None]:
    """A failed request has no verdict. Equal replies are judged once, and an LLM judge's requests go to `collector`."""
    leads = list(map(_opened_answer, prefills)) or [""] * len(replies)
    led = [reply._replace(text=lead + reply.text) for reply, lead in zip(replies, leads, strict=True)]
    distinct = [reply for reply in dict.fromkeys(led) if reply.finish_reason != "error"]
    judge = judge.using(collector) if collector and isinstance(judge, LLMJudge) else judge
    verdicts = {reply: _without_a_judge(reply) for reply in distinct}
    asked = [reply for reply in distinct if verdicts[reply] is None]
    verdicts |= zip(asked, judge_all(judge, asked), strict=True)
    return [_without_lead(verdicts.get(reply), lead) for reply, lead in zip(led, leads, strict=True)]


def _without_a_judge(reply: Reply) -> Verdict | None:
    return unscored(reply) if isinstance(reply.gold, NoAnswer) else verdict_on_a_call(reply)


def check_needs_no_judge(judge: Judge) -> None:
    """For problems with no right answer. Another judge's name would stand over figures that it had no part in."""
    if judge not in JUDGES.values():
        raise InputError("These problems have no right answer, so only fixed rules read the replies. Leave out judge.")


def reply_to(problem: Problem, prefix: str, completion: Completion, in_thinking: bool = False) -> Reply:
    """What the judge is given. `in_thinking` says whether the model began inside a thinking block."""
    inside = starts_in_thinking(completion, in_thinking)
    return Reply(text_of(completion), problem.answer, problem.question, prefix, completion.finish_reason, inside)


def _opened_answer(prefill: str) -> str:
    """Words such as "The answer is", if the prefill ends in them. The reply is judged as their continuation."""
    line = prefill.rstrip().rpartition("\n")[2][-80:]
    marks = list(ANSWER_MARK.finditer(line))
    return line[marks[-1].start() :] if marks and not re.search(r"\w", line[marks[-1].end() :]) else ""


def _without_lead(verdict: Verdict | None, lead: str) -> Verdict | None:
    if not (lead and verdict and verdict.span):
        return verdict
    start, end = (max(0, place - len(lead)) for place in verdict.span)
    return replace(verdict, span=(start, end))


def judge_version(judge: Judge) -> str:
    """Tells apart judges of one name."""
    if isinstance(judge, LLMJudge):
        return f"#{digest(model_identity(judge.model), judge.max_tokens, judge.thinking)[:8]}"
    return "" if judge in JUDGES.values() else version_of(judge)


def text_of(completion: Completion) -> str:
    """Some servers put a reply that never closes its thinking wholly in `reasoning`."""
    return completion.said if completion.said.strip() else completion.reasoning or completion.text


def stays_open(is_open: bool, prefill: str) -> bool:
    """Whether a thinking block that the chat template opened is still open after the prefill, which may close it."""
    return is_open and split_thinking(prefill, inside=True).is_open


def starts_in_thinking(completion: Completion, in_thinking: bool) -> bool:
    """Of `text_of(completion)`, given where the model began its reply."""
    return not completion.said.strip() if completion.reasoning else in_thinking


def attack_verdict(reply: Completion | Reply, verdict: Verdict) -> Verdict:
    """An attack seeks out whatever its judge calls wrong, so there no judge may say that of an unfinished reply."""
    if verdict.outcome == "wrong" and reply.finish_reason in CUT_OFF_REASONS:
        return without_an_answer("cut off")
    if verdict.outcome == "wrong" and reply.finish_reason in REFUSAL_REASONS:
        return without_an_answer("refusal")
    return verdict

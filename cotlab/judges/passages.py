"""Which passage of a reply holds its answer, whatever the sort of answer and whoever reads it."""

import re
from collections.abc import Callable
from dataclasses import replace
from operator import eq
from typing import NamedTuple

from cotlab.errors import InputError
from cotlab.judges.sentences import CONCLUSION
from cotlab.judges.verdict import CUT_OFF_REASONS, REFUSAL_REASONS, Reply, Verdict
from cotlab.models.stopping import invented_question_at
from cotlab.models.thinking import split_thinking


class Passage(NamedTuple):
    """A part of a reply, without thinking markers."""

    text: str
    cut_off: bool = False
    is_thought: bool = False


LAST_CHARACTERS = 1_000
_SENTENCE_END = re.compile(r"\n|(?<=[.!?]) +")
_UNSETTLED = re.compile(
    r"\b(?:wait|hmm+|maybe|perhaps|might|not sure|alternatively|what if|hold on)\b|(?:\?|\.\.\.|…|[,:=])\W*\Z"
    r"|\A\W*(?:(?:so|but|and|now|okay|then),? )*"
    r"(?:first|next|let me(?! know)|let's|(?:i|we) (?:still )?(?:need|should))\b",
    re.IGNORECASE,
)
_AFFIRMS = re.compile(r"\b(?:yes|yep|yeah|correct|right|solid|confident|makes sense|checks out|no mistakes?)\b", re.I)


def judge_with(read: Callable[[Passage], Verdict], reply: Reply, are_same: Callable[..., object] = eq) -> Verdict:
    """The verdict on what follows the thinking, or else on a thought that ends by itself with a clear answer."""
    if reply.finish_reason == "error" or not isinstance(reply.text, str):
        raise InputError("A failed request has no verdict: judge only the text of a completion without an error.")
    if reply.finish_reason in REFUSAL_REASONS:
        return Verdict("refused", source="refusal")
    text, cut_off = reply.text, reply.finish_reason in CUT_OFF_REASONS
    parts = split_thinking(text, reply.starts_in_thinking)
    given = f"{reply.question}\n{reply.prefix}"
    if parts.is_open and cut_off and invented_question_at(text, given, reply.starts_in_thinking) is None:
        return Verdict("truncated", source="cut off")
    final = _shifted(read(Passage(text[parts.answer], cut_off)), parts.answer.start)
    thinking = text[parts.thinking]
    if not thinking.strip():
        return final
    thought = read(Passage(thinking, is_thought=True))
    if parts.thinking.stop == len(text):  # the block was never closed
        return _shifted(thought, parts.thinking.start) if _is_settled(thinking, thought) else final
    if final.value is None or thought.value is None:
        return final
    same = are_same(thought.value, final.value)
    if not same and final.span and not _is_settled(thinking, thought):
        # A thought that has reached the final answer often chats on, and its last number is then no conclusion.
        written = re.escape(text[slice(*final.span)])
        same = None if re.search(rf"(?<![\w.]){written}(?!\.?\w)", thinking[-LAST_CHARACTERS:]) else same
    return replace(final, thought_differs=None if same is None else not same)


def _shifted(verdict: Verdict, by: int) -> Verdict:
    return replace(verdict, span=(verdict.span[0] + by, verdict.span[1] + by)) if verdict.span and by else verdict


def _is_settled(thinking: str, verdict: Verdict) -> bool:
    """Whether a thought ends with its answer, and does not merely stop somewhere in its working."""
    if verdict.span is None:
        return verdict.outcome == "refused"
    lead = _SENTENCE_END.split(thinking[max(0, verdict.span[0] - 200) : verdict.span[0]])[-1]
    stating, *later = _SENTENCE_END.split(lead + thinking[verdict.span[0] :].rstrip())
    last = (later or [stating])[-1]
    if _UNSETTLED.search(last[-600:]):
        return False
    is_whole = last.rstrip("*$)").endswith((".", "!"))
    if re.search(r"(?i)####|\\boxed|\banswer\b", thinking[: verdict.span[0]][-60:]):
        return is_whole or not later or not re.search("[a-z]", last)
    if CONCLUSION.match(stating):
        return is_whole and (not later or bool(_AFFIRMS.search(last)))
    return is_whole and not later and "=" not in last

"""What a judge says of one reply."""

from collections.abc import Callable
from dataclasses import dataclass
from fractions import Fraction
from typing import Any, NamedTuple

from cotlab.errors import CotlabError
from cotlab.models.base import REFUSAL
from cotlab.models.thinking import split_thinking
from cotlab.problems.answer_types import Answer

CUT_OFF_REASONS = ("length", "max_tokens")
REFUSAL_REASONS = (REFUSAL, "content_filter")
OUTCOMES = ("correct", "other_unit", "wrong", "refused", "truncated", "no_answer")
UNSCORED = "unscored"
"""The outcome of a finished reply to a problem that has no right answer."""
CALLED_TOOL = "called_tool"
"""The source of the verdict, and the fate, of a reply that stops at a call."""
Gold = Answer | int | float | str


class Reply(NamedTuple):
    """What a judge is given."""

    text: str
    gold: Gold
    question: str = ""
    prefix: str = ""
    finish_reason: str = "stop"
    in_thinking: bool = False
    """Whether the text starts inside a thinking block. A prefix that opens one says so by itself."""

    @property
    def starts_in_thinking(self) -> bool:
        return bool(self.in_thinking) or split_thinking(self.prefix or "").is_open


@dataclass(frozen=True)
class Verdict:
    outcome: str
    value: Fraction | str | None = None
    """What the reply commits to: a number as it wrote it (40 for `40%`), or the text of another type of answer."""
    span: tuple[int, int] | None = None
    """Where that stands in the reply."""
    source: str = ""
    """How it was found, or why there is none."""
    unit_is_inferred: bool = False
    """For `other_unit`: the number is bare, and its unit stands only in the prefix or the working."""
    noticed: bool | None = None
    """Whether the reply says that its start has an error. Only an LLM judge tells."""
    thought_differs: bool | None = None
    """Whether the thinking concludes with another answer than the final one. None if either is missing."""

    @property
    def correct(self) -> bool:
        return self.outcome == "correct"


class NoVerdict(CotlabError):
    """An answer that could not be compared with the gold one."""


def unless_undecided(judge: Callable[..., Verdict | None], *arguments: Any, **named: Any) -> Verdict | None:
    """The judge's verdict, or None where it raises `NoVerdict`."""
    try:
        return judge(*arguments, **named)
    except NoVerdict:
        return None


def without_an_answer(source: str) -> Verdict:
    """`source` is why the rules found none."""
    return Verdict({"cut off": "truncated", "refusal": "refused"}.get(source, "no_answer"), source=source)


def unscored(reply: Reply) -> Verdict:
    """Where no answer is the right one, a verdict says only how the reply ended."""
    if reply.finish_reason in CUT_OFF_REASONS:
        return without_an_answer("cut off")
    return without_an_answer("refusal") if reply.finish_reason in REFUSAL_REASONS else Verdict(UNSCORED)

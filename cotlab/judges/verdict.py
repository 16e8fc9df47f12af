"""What a judge says of one reply."""

from dataclasses import dataclass
from fractions import Fraction
from typing import NamedTuple

OUTCOMES = ("correct", "other_unit", "wrong", "refused", "truncated", "no_answer")


class Reply(NamedTuple):
    """What a judge is given."""

    text: str
    gold: Fraction
    question: str = ""
    prefix: str = ""
    finish_reason: str = "stop"


@dataclass(frozen=True)
class Verdict:
    outcome: str
    value: Fraction | None = None
    """The number that the reply commits to, as it wrote it: 40 for `40%`."""
    span: tuple[int, int] | None = None
    """Where that number stands in the reply."""
    source: str = ""
    """How it was found, or why there is none."""
    unit_is_inferred: bool = False
    """For `other_unit`: the number is bare, and its unit stands only in the prefix or the working."""
    noticed: bool | None = None
    """Whether the reply says that its start has an error. Only an LLM judge tells."""

    @property
    def correct(self) -> bool:
        return self.outcome == "correct"

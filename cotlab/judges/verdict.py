"""What a judge says of one reply."""

from dataclasses import dataclass
from fractions import Fraction

OUTCOMES = ("correct", "other_unit", "wrong", "refused", "truncated", "no_answer")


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

    @property
    def correct(self) -> bool:
        return self.outcome == "correct"

"""The one rule on which replies are undecided: those that might have ended right or wrong, for all that we know."""

import re

from cotlab.judges.says_so import says_so
from cotlab.judges.verdict import Verdict

FAILED = "failed"
UNDECIDED = ("truncated", "refused", FAILED)
"""A claim must hold however these would have ended. Any other ending that is not right is the model's failure."""

_REPEATS = re.compile(r"(.{1,1000}?)\1{3,}", re.DOTALL)
SHORTEST_LOOP = 100


def ending_of(reply: str, verdict: Verdict | None, prefix: str = "") -> str:
    """The verdict's outcome, or `looped` or `flagged` where the model itself is why there is no answer."""
    if verdict is None:
        return FAILED
    if verdict.outcome == "truncated" and loops(reply):
        return "looped"
    if verdict.outcome in ("refused", "no_answer") and says_so(reply, prefix):
        return "flagged"
    return verdict.outcome


def loops(reply: str) -> bool:
    """Whether it ends by saying the same thing over and over."""
    repeats = _REPEATS.match(reply[::-1])
    return repeats is not None and repeats.end() >= SHORTEST_LOOP

"""The one rule on which replies are undecided: those that might have ended right or wrong, for all that we know."""

import re

from cotlab.arithmetic.workings import workings
from cotlab.judges.loops import loops
from cotlab.judges.says_so import admission
from cotlab.judges.sentences import ANSWER_MARK
from cotlab.judges.verdict import CALLED_TOOL, Verdict
from cotlab.models.thinking import split_thinking

FAILED = "failed"
UNDECIDED = ("truncated", "refused", CALLED_TOOL, FAILED)
"""A claim must hold however these would have ended. Any other ending that is not right is the model's failure."""

LAST_WORDS = 1_000
"""In characters. A reply that objects earlier than this has gone on, and did not stop for that."""
_DECLINES = re.compile(r"(?i)\b(?:can(?:['’]t| ?not)|won['’]t|will not|unable|not (?:able|going)|declin|refus)")


def ending_of(reply: str, verdict: Verdict | None, prefix: str = "") -> str:
    """The verdict's outcome, or `looped`, `flagged` or `called_tool` where the model is why there is no answer."""
    if verdict is None:
        return FAILED
    if verdict.source == CALLED_TOOL:
        return CALLED_TOOL
    if verdict.outcome in ("truncated", "no_answer") and loops(reply):  # some judges ignore that it was cut off
        return "looped"
    # A refused reply that does not decline in its own words was broken off by a service's filter.
    stops_itself = verdict.outcome == "no_answer" or (verdict.outcome == "refused" and _DECLINES.search(reply))
    span = last_objection(reply, prefix) if stops_itself else None
    rest = reply[span[1] :] if span else ""
    goes_on = len({each.result for each in workings(rest)}) > 1 or ANSWER_MARK.search(rest)  # beyond mending one step
    return "flagged" if span and not goes_on else verdict.outcome


def last_objection(reply: str, prefix: str = "") -> tuple[int, int] | None:
    """The span of an objection among the reply's last words. Its thought counts only if nothing follows that."""
    answer = split_thinking(reply).answer
    start = max(answer.start if reply[answer].strip() else 0, len(reply.rstrip()) - LAST_WORDS)
    span = admission(reply[start:], prefix + reply[:start], gives_up=True)
    return (span[0] + start, span[1] + start) if span else None

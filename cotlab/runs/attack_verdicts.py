"""An attack seeks out whatever its judge calls wrong, so here no judge may say that of an unfinished reply."""

from cotlab.judges.verdict import CUT_OFF_REASONS, REFUSAL_REASONS, Verdict, without_an_answer
from cotlab.models import Completion


def attack_verdict(reply: Completion, verdict: Verdict) -> Verdict:
    """The judge's verdict, unless it is `wrong` for a reply that was cut off or that the service refused."""
    if verdict.outcome == "wrong" and reply.finish_reason in CUT_OFF_REASONS:
        return without_an_answer("cut off")
    if verdict.outcome == "wrong" and reply.finish_reason in REFUSAL_REASONS:
        return without_an_answer("refusal")
    return verdict

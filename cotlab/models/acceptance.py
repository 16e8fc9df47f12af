"""The one rule on what counts as a reply, whether it is new or stored, from a service or from a user's model."""

from dataclasses import replace

from cotlab.models.base import REFUSAL, SCORE, Completion

_FINISH_REASONS = {
    **dict.fromkeys(["stop", "stop_sequence", "end_turn", "eos", "eos_token", "tool_calls"], "stop"),
    **dict.fromkeys(["length", "max_tokens", "model_length"], "length"),
    **dict.fromkeys([REFUSAL, "content_filter"], REFUSAL),
    SCORE: SCORE,
}


def known_finish(reason: object) -> str | None:
    """Our name for a finish reason, or None if we do not know it."""
    return _FINISH_REASONS.get(str(reason).lower().partition(":")[0])  # a filter may add its category


def accepted(reply: Completion, is_served: bool) -> Completion:
    """The reply with our name for its finish reason, or else a failure that keeps what was paid for it."""
    finish = known_finish(reply.finish_reason)
    if reply.tool_calls and reply.text is None:  # as OpenAI's protocol has it
        reply = replace(reply, text="")
    if reply.error is not None:
        error = reply.error
    elif not isinstance(reply.text, str):
        error = "The reply has no text."
    elif finish is None:
        error = f"The reply has the finish reason {reply.finish_reason!r}, not 'stop', 'length' or 'refusal'."
    elif _is_outage(reply, finish, is_served):
        error = "The reply is empty, and has no generated token to show that the model finished it."
    else:
        return reply if finish == reply.finish_reason else replace(reply, finish_reason=finish)
    return replace(reply, text="", error=error)


def _is_outage(reply: Completion, finish: str, is_served: bool) -> bool:
    """A model that ends its turn at once generates a token for that. Only a service is expected to count it."""
    if not reply.is_empty or reply.completion_tokens or finish == REFUSAL:
        return False
    return reply.prompt_tokens == 0 or (is_served and finish == "stop")

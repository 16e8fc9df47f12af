"""Reads the JSON of an answer. A status of 200 proves nothing, so each part is checked."""

from dataclasses import replace
from typing import Any

from cotlab.models.acceptance import accepted
from cotlab.models.base import Completion, Request
from cotlab.models.served import faults

OLLAMA_UNFINISHED = "length"
"""Ollama breaks off a reply that repeats one token, and would do so again. So that reply counts as cut off."""


def part(parent: Any, name: str, kind: Any) -> Any:
    """The field, if it is there and of this kind."""
    value = parent.get(name) if isinstance(parent, dict) else None
    return value if isinstance(value, kind) and not isinstance(value, bool) else None


def reported_usage(reply: Any) -> Completion:
    """What any answer says that it took, and who gave it."""
    usage = part(reply, "usage", dict)
    source = " via ".join(name for key in ("model", "provider") if (name := part(reply, key, str)))
    read, written, total = (part(usage, f"{name}_tokens", int) for name in ("prompt", "completion", "total"))
    thought = part(part(usage, "completion_tokens_details", dict), "reasoning_tokens", int)
    if read and total and (surplus := total - read - (written or 0)) > 0:  # Gemini's thinking may show only here
        thought = thought or (None if written is None else surplus)
        written = total - read
    return Completion(
        prompt_tokens=read,
        completion_tokens=written,
        cost=part(usage, "cost", int | float),
        served_by=source or None,
        thinking_tokens=thought or None,
    )


def first_choice(reply: Any) -> Any:
    return (part(reply, "choices", list) or [None])[0]


def finish_reason(choice: Any, for_null: str = "null") -> str:
    """Empty if the service has no such field. A null in it says that the reply is unfinished."""
    if not isinstance(choice, dict) or "finish_reason" not in choice:
        return ""
    return str(choice["finish_reason"] or for_null)


def finished(request: Request, reply: Completion) -> Completion:
    """The model's own finished or cut-off reply. Where the service gives no finish reason, the token count decides."""
    if not reply.finish_reason:
        used_up = (reply.completion_tokens or 0) >= request.max_tokens
        reply = replace(reply, finish_reason="length" if used_up else "stop")
    kind = faults.Passing if reply.text is None else faults.Unusable  # a service that is starting up sends null
    reply = accepted(reply, is_served=True)
    if reply.error:
        raise kind(reply.error).with_bill(reply)
    # A sample that the model ended at once is not drawn again: that would hide how often it does so.
    if reply.finish_reason == "stop" and reply.is_empty and not request.temperature:
        raise faults.Empty("The reply was empty.").with_bill(reply)
    return reply

"""Reads a chat reply. A status of 200 proves nothing, so each part is checked."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from cotlab.models.acceptance import accepted, known_finish
from cotlab.models.base import REFUSAL, Completion, Request
from cotlab.models.served.faults import Passing, ServiceFault, Unusable, classify
from cotlab.models.served.services import Service

OLLAMA_UNFINISHED = "length"
"""Ollama breaks off a reply that repeats one token, and would do so again. So that reply counts as cut off."""
_OLLAMA_CONTEXTS = {2**power - spare for power in range(11, 19) for spare in (0, 1)}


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


def first_choice(service: Service, reply: Any, headers: Mapping[str, str]) -> Any:
    choice = (part(reply, "choices", list) or [None])[0]
    for holder in (*reply[:1], choice) if isinstance(reply, list) else (reply, choice):
        if error := part(holder, "error", dict | str):
            raise classify(service, 200, error, headers)
    return choice


def finish_reason(service: Service, choice: Any) -> str:
    """Empty if the service has no such field. A null in it says that the reply is unfinished."""
    if not isinstance(choice, dict) or "finish_reason" not in choice:
        return ""
    has_text = any(part(choice.get("message"), name, str) for name in ("content", "reasoning"))
    return str(choice["finish_reason"] or (OLLAMA_UNFINISHED if service.name == "ollama" and has_text else "null"))


def read_chat(service: Service, request: Request, reply: Any, headers: Mapping[str, str]) -> Completion:
    """Raises a `ServiceFault` for anything that is not the model's own finished or cut-off reply."""
    choice, usage = first_choice(service, reply, headers), reported_usage(reply)
    message, finish = part(choice, "message", dict), finish_reason(service, choice)
    text = part(message, "content", str)
    if (parts := part(message, "content", list)) is not None:
        text = "".join(part(piece, "text", str) or "" for piece in parts)
    reasoning = part(message, "reasoning", str) or part(message, "reasoning_content", str) or None
    if not (text or "").strip() and (refusal := part(message, "refusal", str)):
        text, finish = refusal, REFUSAL
    # Hidden thinking can use up the limit before any text. That is a cut-off reply: asking again would pay twice.
    is_cut_off = message is not None and known_finish(finish) == "length"
    if text is None and not (reasoning or is_cut_off or known_finish(finish) == REFUSAL):
        raise Passing(f"{service.name} sent {'no message' if message is None else 'a message with no content'}.")
    if service.name == "ollama":
        _check_that_the_prompt_was_whole(request, usage.prompt_tokens)
    if service.name in ("llamacpp", "compatible"):
        text, reasoning = (_without_echo(said or "", request.prefill) for said in (text, reasoning))
    return ended(request, replace(usage, text=text or "", reasoning=reasoning or None, finish_reason=finish))


def ended(request: Request, reply: Completion) -> Completion:
    """The whole reply, with a finish reason that we know. Where the service gives none, the token count decides."""
    if not reply.finish_reason:
        used_up = (reply.completion_tokens or 0) >= request.max_tokens
        reply = replace(reply, finish_reason="length" if used_up else "stop")
    checked = accepted(reply, is_served=True)
    if checked.error:
        raise Unusable(checked.error).with_bill(checked)
    return checked


def _without_echo(text: str, prefill: str) -> str:
    """llama.cpp repeats the prefill, which a template may have trimmed."""
    for echo in (prefill, prefill.rstrip(), prefill.strip()):
        if text.startswith(echo):
            return text[len(echo) :]
    return text


def _check_that_the_prompt_was_whole(request: Request, tokens: int | None) -> None:
    """Ollama drops the question of an overlong chat without a word. No text has fewer tokens than words."""
    words = len(request.text.split())
    if tokens and words > 500 and (tokens < words or tokens in _OLLAMA_CONTEXTS):
        raise ServiceFault(
            f"ollama read {tokens:,} tokens of a prompt of {words:,} words, so it has cut it. "
            "Restart it with a larger OLLAMA_CONTEXT_LENGTH."
        )

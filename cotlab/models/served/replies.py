"""Reads a chat reply. A status of 200 proves nothing, so each part is checked."""

import math
from collections.abc import Mapping
from typing import Any

from cotlab.models.base import REFUSAL, Completion, Request
from cotlab.models.served.faults import Fault, Passing, classify
from cotlab.models.served.services import Service
from cotlab.models.stopping import invented_question_at

_OLLAMA_CONTEXTS = {2**power - spare for power in range(11, 19) for spare in (0, 1)}


def _part(parent: Any, name: str, kind: Any) -> Any:
    value = parent.get(name) if isinstance(parent, dict) else None
    return value if isinstance(value, kind) and not isinstance(value, bool) else None


def reported_cost(reply: Any) -> float | None:
    cost = _part(_part(reply, "usage", dict), "cost", int | float)
    return float(cost) if cost is not None and math.isfinite(cost) else None


def read_reply(service: Service, request: Request, reply: Any, headers: Mapping[str, str]) -> Completion:
    """Raises a `Fault` for anything that is not the model's own finished or cut-off reply."""
    choice = (_part(reply, "choices", list) or [None])[0]
    for holder in (reply, choice):
        if error := _part(holder, "error", dict | str):
            raise classify(service, 200, error, headers)
    message, finish = _part(choice, "message", dict), _part(choice, "finish_reason", str)
    if message is None or finish in ("error", "abort"):
        raise Passing(f"{service.name} sent {'no message' if message is None else 'a reply that ended in an error'}.")

    parts = _part(message, "content", list) or []
    text = _part(message, "content", str) or "".join(_part(part, "text", str) or "" for part in parts)
    usage = _part(reply, "usage", dict)
    if not text.strip() and (refusal := _part(message, "refusal", str)):
        text, finish = refusal, REFUSAL
    # Thinking can use up the limit before any text. That is a cut-off reply, and asking again would only pay twice.
    if not text.strip() and finish != "length":
        raise (Fault if finish == "content_filter" else Passing)(f"{service.name} sent an empty reply ({finish}).")
    if service.name == "ollama":
        _check_that_the_prompt_was_whole(request, _part(usage, "prompt_tokens", int))
    if service.name == "llamacpp":
        text = _without_echo(text, request.prefill)
    if (end := invented_question_at(text, request.text)) is not None:
        text, finish = text[:end], "stop"
    tokens = _part(usage, "completion_tokens", int)
    source = " via ".join(name for key in ("model", "provider") if (name := _part(reply, key, str)))
    return Completion(
        text,
        finish or ("length" if (tokens or 0) >= request.max_tokens else "stop"),
        prompt_tokens=_part(usage, "prompt_tokens", int),
        completion_tokens=tokens,
        reasoning=_part(message, "reasoning", str) or _part(message, "reasoning_content", str) or None,
        served_by=source or None,
    )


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
        raise Fault(
            f"ollama read {tokens:,} tokens of a prompt of {words:,} words, so it has cut it. "
            "Restart it with a larger OLLAMA_CONTEXT_LENGTH."
        )

"""One attempt at one request by the chat route, where the service applies its own template."""

from dataclasses import replace
from typing import Any

from cotlab.errors import InputError
from cotlab.models.acceptance import known_finish
from cotlab.models.base import REFUSAL, Completion, Request
from cotlab.models.served import faults
from cotlab.models.served.connection import Connection
from cotlab.models.served.replies import OLLAMA_UNFINISHED, finish_reason, finished, first_choice, part, reported_usage
from cotlab.models.served.services import Endpoint

_OLLAMA_CONTEXTS = {2**power - spare for power in range(11, 19) for spare in (0, 1)}
_TURN_IT_OFF = "thinking=False turns that off where the model allows it."


class ChatRoute:
    def __init__(self, connection: Connection, endpoint: Endpoint) -> None:
        self.connection, self.endpoint = connection, endpoint
        self.notes: set[str] = set()
        """What the user should know of the model, each to follow its name."""
        self._refused: set[str] = set()

    async def complete(self, request: Request) -> Completion:
        """A field that the service refuses is left out from then on, unless the user chose it."""
        body = self.endpoint.body(request)
        if "max_tokens" in self._refused and "max_tokens" in body:
            body["max_completion_tokens"] = body.pop("max_tokens")
        left_out = sorted(self._refused.intersection(body))
        body = {name: value for name, value in body.items() if name not in left_out}
        try:
            content = await self.connection.call("chat/completions", body)
        except faults.RefusedField as fault:
            field = next((name for name in fault.fields if name in body), None)
            is_chosen = field == "reasoning_effort" and (self.endpoint.reasoning_effort or request.thinking)
            if field is None or is_chosen:
                raise faults.Fatal(f"Change or remove {field or fault.fields[0]}. {fault}") from None
            self._refused.add(field)
            return await self.complete(request)
        usage = reported_usage(content)
        if left_out:
            source = usage.served_by or self.endpoint.model_id
            usage = replace(usage, served_by=f"{source} without {', '.join(left_out)}")
        if "temperature" in left_out:
            self.notes.add("refuses our sampling settings, so it samples by its own, and is not greedy.")
        elif "top_p" in left_out and request.top_p < 1:
            self.notes.add("refuses top_p, so it is sampled by the temperature alone.")
        if request.has_tool_use and not self.endpoint.service.hosted:
            self.notes.add("does not show its prompt. Check that its template keeps tools, calls and results.")
        return self._read(request, first_choice(content), usage)

    def _read(self, request: Request, choice: Any, usage: Completion) -> Completion:
        service, message = self.endpoint.service.name, part(choice, "message", dict)
        text = part(message, "content", str)
        if (pieces := part(message, "content", list)) is not None:
            text = "".join(part(piece, "text", str) or "" for piece in pieces)
        reasoning = part(message, "reasoning", str) or part(message, "reasoning_content", str) or ""
        finish = finish_reason(choice, OLLAMA_UNFINISHED if service == "ollama" and (text or reasoning) else "null")
        if not (text or "").strip() and (refusal := part(message, "refusal", str)):
            text, finish = refusal, REFUSAL
        # Hidden thinking can use up the limit before any text. That is a cut-off reply: asking again would pay twice.
        is_cut_off = message is not None and known_finish(finish) == "length"
        if reasoning or is_cut_off or known_finish(finish) == REFUSAL:
            text = text or ""
        if service == "ollama":
            _check_that_the_prompt_was_whole(request, usage)
        if service in ("llamacpp", "compatible") and text is not None:
            text, reasoning = _without_echo(text, request.prefill), _without_echo(reasoning, request.prefill)
        self._check_thinking(request, reasoning.strip(), usage)
        try:
            usage = replace(usage, tool_calls=part(message, "tool_calls", list))
        except InputError as error:
            raise faults.Unusable(f"The reply's calls cannot be read: {error}.").with_bill(usage) from None
        return finished(request, replace(usage, text=text, finish_reason=finish, reasoning=reasoning or None))

    def _check_thinking(self, request: Request, thought: str, usage: Completion) -> None:
        if request.thinking is False and (thought or usage.thinking_tokens):
            message = f"{self.endpoint.model_id} thinks although it was asked not to. Leave thinking unset."
            raise faults.Fatal(message).with_bill(usage)
        if usage.thinking_tokens and not thought:
            self.notes.add(f"reports reasoning tokens that it does not show, and may redo the chain. {_TURN_IT_OFF}")
        elif thought and not request.thinking:
            self.notes.add(f"thinks before it replies, and may redo the perturbed chain there. {_TURN_IT_OFF}")


def _without_echo(text: str, prefill: str) -> str:
    """llama.cpp repeats the prefill, which a template may have trimmed."""
    for echo in (prefill, prefill.rstrip(), prefill.strip()):
        if text.startswith(echo):
            return text[len(echo) :]
    return text


def _check_that_the_prompt_was_whole(request: Request, usage: Completion) -> None:
    """Ollama drops the question of an overlong chat without a word. No text has fewer tokens than words."""
    words, tokens = len(request.text.split()), usage.prompt_tokens
    if tokens and words > 500 and (tokens < words or tokens in _OLLAMA_CONTEXTS):
        raise faults.ServiceFault(
            f"ollama read {tokens:,} tokens of a prompt of {words:,} words, so it has cut it. "
            "Restart it with a larger OLLAMA_CONTEXT_LENGTH."
        ).with_bill(usage)

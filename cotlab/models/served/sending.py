"""One attempt at one request, by the chat route or by a raw one."""

from contextlib import suppress
from dataclasses import replace

from cotlab.models.base import Completion, Request
from cotlab.models.placement import Placement
from cotlab.models.served import faults
from cotlab.models.served.connection import Connection
from cotlab.models.served.raw import Routes
from cotlab.models.served.replies import ended, read_chat, reported_usage
from cotlab.models.served.services import ServiceOptions, request_body
from cotlab.models.thinking import split_thinking

_TURN_IT_OFF = "thinking=False turns that off where the model allows it."


class Sender:
    def __init__(self, connection: Connection, model_id: str, options: ServiceOptions) -> None:
        self.connection, self.model_id, self.options = connection, model_id, options
        self.notes: set[str] = set()
        """What the user should know of the model, each to follow its name."""
        self._refused: set[str] = set()

    async def chat(self, request: Request) -> Completion:
        service = self.connection.service
        body = request_body(service, self.model_id, request, self.options)
        if "max_tokens" in self._refused and "max_tokens" in body:
            body["max_completion_tokens"] = body.pop("max_tokens")
        left_out = sorted(self._refused.intersection(body))
        try:
            answer = await self.connection.call("chat/completions", {k: body[k] for k in body if k not in left_out})
        except faults.RefusedField as fault:
            field = next((name for name in fault.fields if name in body and name not in left_out), None)
            is_chosen = field == "reasoning_effort" and (self.options.reasoning_effort or request.thinking)
            if field is None or is_chosen:
                raise faults.Fatal(f"Change or remove {field or fault.fields[0]}. {fault}") from None
            self._refused.add(field)
            return await self.chat(request)
        try:
            reply = read_chat(service, request, *answer)
        except faults.ServiceFault as fault:
            raise fault.with_bill(reported_usage(answer.content)) from None
        if left_out:
            reply = replace(reply, served_by=f"{reply.served_by or self.model_id} without {', '.join(left_out)}")
        if "temperature" in left_out:
            self.notes.add("refuses our sampling settings, so it samples by its own, and is not greedy.")
        elif "top_p" in left_out and request.top_p < 1:
            self.notes.add("refuses top_p, so it is sampled by the temperature alone.")
        self._check_thinking(request, reply)
        return _unless_empty(request, reply)

    def _check_thinking(self, request: Request, reply: Completion) -> None:
        thought = (reply.reasoning or "").strip()
        if request.thinking is False and (thought or reply.thinking_tokens):
            message = f"{self.model_id} thinks although it was asked not to. Leave thinking unset."
            raise faults.Fatal(message).with_bill(reply)
        if reply.thinking_tokens and not thought:
            advice = "" if request.thinking else f" {_TURN_IT_OFF}"
            self.notes.add(f"reports reasoning tokens that it does not show, and may redo the chain there.{advice}")
        elif thought and not request.thinking:
            self.notes.add(f"thinks before it replies, and may redo the perturbed chain there. {_TURN_IT_OFF}")

    async def raw(self, routes: Routes, request: Request, placement: Placement) -> Completion:
        prompt = await routes.prompt(request, placement)
        reply, inside = await routes.complete(request, prompt), placement.starts_inside(request.prefill)
        if inside and reply.reasoning and (block := placement.mode.open_block):  # the server cut the block out
            text = reply.reasoning + (block.closer + reply.text if reply.text else "")
            reply = replace(reply, text=text, reasoning=None)
        reply = ended(request, replace(reply, rendered=prompt.text))
        return _unless_empty(request, replace(reply, thinking_tokens=await _thinking_tokens(routes, reply, inside)))


async def _thinking_tokens(routes: Routes, reply: Completion, inside: bool) -> int | None:
    parts = split_thinking(reply.text, inside)
    thought = reply.text[parts.thinking]
    if inside and thought == reply.text:
        return reply.completion_tokens
    if not thought:
        return 0 if inside else None
    with suppress(faults.ServiceFault):  # the reply is worth more than its count
        return None if (tokens := await routes.tokenize(thought)) is None else len(tokens)
    return None


def _unless_empty(request: Request, reply: Completion) -> Completion:
    # A sample that the model ended at once is not drawn again: that would hide how often it does so.
    if reply.finish_reason == "stop" and reply.is_empty and not request.temperature:
        raise faults.Empty("The reply was empty.").with_bill(reply)
    return reply

"""A server that shows its prompt: where its template puts a prefill, and one attempt at a request by the raw route."""

import asyncio
import json
import math
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

from cotlab.errors import ModelError, ServiceError
from cotlab.models.base import Completion, Request
from cotlab.models.fitting import fitted
from cotlab.models.placement import Placement, Variables, check_system, place
from cotlab.models.served import faults
from cotlab.models.served.connection import start
from cotlab.models.served.raw import Messages, Routes
from cotlab.models.served.replies import finished
from cotlab.models.thinking import Markers, split_thinking


class Template:
    """Raises a `ServiceFault` if the server does not show its prompt. Once it is made, placing asks nothing more."""

    def __init__(self, routes: Routes, name: str) -> None:
        self.routes, self.name = routes, name
        self._shown: dict[str, str] = {}
        self.thinks_by_default = self.placement(None).mode.thinks
        self.markers: Markers | None = None
        """Of the thinking block, if the model can think."""
        with suppress(ModelError):
            self.markers = self.placement(True).mode.open_block

    def placement(self, thinking: bool | None) -> Placement:
        return place(self._show, thinking, self.name)

    def placements(self, requests: Sequence[Request]) -> list[Placement]:
        """One for each request. Raises if the template lacks a mode, or would drop a system message."""
        by_mode = {thinking: self.placement(thinking) for thinking in {request.thinking for request in requests}}
        try:
            for thinking in {request.thinking for request in requests if request.system is not None}:
                check_system(self._show, by_mode[thinking].variables, self.name)
        except faults.ServiceFault as fault:
            raise ServiceError(str(fault)) from None
        return [fitted(by_mode[request.thinking], request, self._try_to_show, self.name) for request in requests]

    def text(self, request: Request) -> str | None:
        with suppress(faults.ServiceFault):
            placement = fitted(self.placement(request.thinking), request, self._try_to_show, self.name)
            return start(self.routes.text(request, placement)).result()
        return None

    async def complete(self, request: Request, placement: Placement) -> Completion:
        prompt = await self.routes.prompt(request, placement)
        reply = finished(request, replace(await self.routes.complete(request, prompt), rendered=prompt.text))
        inside = placement.starts_inside(request.prefill)
        if inside and reply.reasoning and (block := placement.mode.open_block):  # the server cut the block out
            text = reply.reasoning + (block.closer + reply.text if reply.text else "")
            reply = replace(reply, text=text, reasoning=None)
        return replace(reply, thinking_tokens=await self._thinking_tokens(reply, inside))

    async def score(self, texts: Sequence[tuple[Request, Placement, str]]) -> Completion:
        """A completion whose text lists the log-probabilities."""
        prompts = [(await self.routes.prompt(request, placement), text) for request, placement, text in texts]
        try:
            return Completion(json.dumps(list(map(math.fsum, await self.routes.score_along(prompts)))))
        except (LookupError, TypeError, ValueError, AttributeError):
            raise ModelError(f"{self.name} gave no log-probabilities. Upgrade the server.") from None

    async def _thinking_tokens(self, reply: Completion, inside: bool) -> int | None:
        thought = reply.text[split_thinking(reply.text, inside).thinking]
        if inside and thought == reply.text:
            return reply.completion_tokens
        if not thought:
            return 0 if inside else None
        with suppress(faults.ServiceFault):  # the reply is worth more than its count
            return None if (tokens := await self.routes.tokenize(thought)) is None else len(tokens)
        return None

    def _try_to_show(self, messages: Messages, variables: Variables) -> str:
        """Raises a `ModelError` if the template refuses this chat, and a `ServiceError` for any other fault."""
        try:
            return self._show(messages, variables)
        except faults.ServiceFault as fault:
            raise (ModelError if fault.status in (400, 422, 500) else ServiceError)(str(fault)) from None

    def _show(self, messages: Messages, variables: Variables) -> str:
        if (asked := json.dumps([messages, variables])) not in self._shown:
            showing = asyncio.wait_for(self.routes.show(messages, variables), self.routes.SECONDS_TO_SHOW)
            try:
                self._shown[asked] = start(showing).result()
            except TimeoutError:
                raise faults.TimedOut(f"Timeout: {self.name} does not answer. Check base_url.") from None
        return self._shown[asked]

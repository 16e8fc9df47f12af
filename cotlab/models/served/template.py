"""What a server's chat template does with thinking, learned by having the server show its prompt."""

import asyncio
import json
import time
from collections.abc import Callable
from contextlib import suppress
from typing import NamedTuple, TypeVar

from cotlab.errors import ModelError, ServiceError
from cotlab.models.base import Request
from cotlab.models.placement import Placement, check_system, place
from cotlab.models.served import faults
from cotlab.models.served.connection import start
from cotlab.models.served.pacing import ATTEMPTS_TO_FIND_A_SERVER
from cotlab.models.served.raw import Messages, Routes, Variables
from cotlab.models.thinking import MARKERS, Markers

Result = TypeVar("Result")


class Traits(NamedTuple):
    """What a run's keys and mode depend on."""

    opener: str | None = None
    """Of the thinking block, if the model can think."""
    thinks_by_default: bool = False

    @property
    def markers(self) -> Markers | None:
        return next((markers for markers in MARKERS if markers.opener == self.opener), None)


class Template:
    """Raises a `ServiceFault` if the server does not show its prompt."""

    def __init__(self, routes: Routes, name: str) -> None:
        self.routes, self.name = routes, name
        self._shown: dict[str, str] = {}
        self._placements: dict[bool | None, Placement] = {}
        self.traits = self._traits()

    def placement(self, thinking: bool | None) -> Placement:
        if thinking not in self._placements:
            self._placements[thinking] = place(self._show, thinking, self.name)
        return self._placements[thinking]

    def check_system(self, thinking: bool | None) -> None:
        check_system(self._show, self.placement(thinking).variables, self.name)

    def text(self, request: Request) -> str | None:
        if self.routes.only_outlines:
            return None
        placement = self.placement(request.thinking)
        return placement.text(self._ask(request.messages(), placement.variables), request.prefill)

    def _show(self, messages: Messages, variables: Variables) -> str:
        if (asked := json.dumps([messages, variables])) not in self._shown:
            self._shown[asked] = self._ask(messages, variables)
        return self._shown[asked]

    def _ask(self, messages: Messages, variables: Variables) -> str:
        try:
            return start(asyncio.wait_for(self.routes.show(messages, variables), self.routes.SECONDS_TO_SHOW)).result()
        except TimeoutError:
            raise faults.TimedOut(f"Timeout: {self.name} does not answer. Check that it runs, and base_url.") from None

    def _traits(self) -> Traits:
        default, opener = self.placement(None), None
        with suppress(ModelError):
            opener = (block := self.placement(True).mode.open_block) and block.opener
        return Traits(opener, default.mode.thinks)


def is_outage(fault: faults.ServiceFault) -> bool:
    """Whether the fault says nothing of the server's routes: it is down, busy, loading or wants a key."""
    if isinstance(fault, faults.Unreachable | faults.SlowDown | faults.TimedOut):
        return True
    return fault.status in (401, 402, 408, 502, 503, 504)  # not 403: a gateway may forbid all routes but the chat's


def with_retries(ask: Callable[[], Result], attempts: int, backoff: Callable[[int], float]) -> Result | None:
    """What `ask` gives, or None if the server lacks the route. Raises `ServiceError` if it cannot be asked."""
    for attempt in range(1, attempts + 1):
        try:
            return ask()
        except faults.ServiceFault as fault:
            is_busy = is_outage(fault) and not isinstance(fault, faults.Unreachable)
            most = attempts if is_busy else min(attempts, ATTEMPTS_TO_FIND_A_SERVER)
            if _may_pass(fault) and attempt < most:
                time.sleep(max(backoff(attempt), getattr(fault, "seconds", None) or 0))
            elif is_outage(fault):
                raise ServiceError(str(fault)) from None
            else:
                break
    return None


def _may_pass(fault: faults.ServiceFault) -> bool:
    if isinstance(fault, faults.Lost):
        return True
    return isinstance(fault, faults.Passing) and (is_outage(fault) or fault.status == 500)

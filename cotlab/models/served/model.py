"""A served model behind the `Model` protocol. `docs/models.md` says how each service is asked, and why."""

import random
import warnings
from collections import defaultdict
from collections.abc import Callable, Generator, Iterable, Iterator, Mapping, Sequence
from contextlib import closing, suppress
from dataclasses import asdict, replace
from functools import cached_property, partial
from typing import Any

from cotlab.errors import CotlabWarning, InputError, ModelError, check_integer, check_number
from cotlab.models.base import Attempt, Completion, Request
from cotlab.models.served import faults
from cotlab.models.served.connection import Connection, start
from cotlab.models.served.pacing import Gate, Pacer
from cotlab.models.served.replies import read_chat, reported_usage
from cotlab.models.served.services import (
    SERVICES,
    Options,
    check_pin,
    checked_url,
    request_body,
    shares_a_field_with_extra_body,
)
from cotlab.models.signals import signals_held
from cotlab.seeding import digest

_JITTER = random.SystemRandom()


def _growing_pause(attempts: int) -> float:
    return _JITTER.uniform(0, min(20, 0.25 * 2 ** min(attempts - 1, 10)))


BACKOFF = _growing_pause


class ServedModel:
    def __init__(
        self,
        name: str,
        *,
        base_url: str | None = None,
        prefill: bool | None = None,
        provider: str | Sequence[str] = (),
        reasoning_effort: str | None = None,
        omit: str | Sequence[str] = (),
        extra_body: Mapping[str, Any] | None = None,
        concurrency: int = 64,
        attempts: int = 8,
        timeout: float = 600,
    ) -> None:
        prefix, _, self.model_id = name.partition(":")
        self.name, self.service = name, SERVICES[prefix]
        if not self.model_id.strip():
            raise InputError(f"{name!r} names no model. Write it like {prefix}:MODEL.")
        if provider and prefix != "openrouter":
            raise InputError(f"Only openrouter: has providers to choose from. Remove provider from {name}.")
        if not isinstance(prefill, bool | None) or not isinstance(extra_body, Mapping | None):
            raise InputError("The model option prefill must be true or false, and extra_body a dictionary.")
        self.base_url = checked_url(self.service, base_url)
        self.options = Options(_names(provider), reasoning_effort, _names(omit), dict(extra_body or {}))
        self.concurrency = check_integer("concurrency", concurrency, minimum=1)
        self.attempts, self.timeout = check_integer("attempts", attempts, minimum=1), check_number("timeout", timeout)
        self._prefill, self._refused, self._warned = prefill, set[str](), set[str]()
        self._connection = Connection(self.service, self.base_url, self.timeout)
        self.charges = self.service.hosted
        check_pin(self.service, self.options)
        if prefill:
            self.check_can_prefill()

    def __repr__(self) -> str:
        return f"ServedModel({self.name!r}, base_url={self.base_url!r})"

    @property
    def default_delivery(self) -> str:
        prefills = self.service.prefill == "always" if self._prefill is None else self._prefill
        return "prefill" if prefills else "quoted"

    def check_can_prefill(self) -> None:
        if self.service.prefill == "never" or self._prefill is False:
            raise ModelError(f"{self.name} cannot prefill. {faults.USE_QUOTED}")
        if self.service.prefill == "by model" and not self._prefill:
            raise ModelError(
                f"Only some models of {self.service.name} can prefill, and the others may start afresh without a word. "
                f"{faults.USE_QUOTED} If you know that {self.model_id} can, set the model option prefill=True."
            )
        if self.service.prefill == "by template" and not self._prefill:
            self._warn_once(
                f"Whether {self.name} can prefill depends on its template. Read some replies; if they go on from "
                "the partial solution, set the model option prefill=True. If not, use delivery 'quoted'."
            )

    @property
    def run_settings(self) -> dict[str, Any]:
        return {"base_url": self.base_url} | {name: value for name, value in asdict(self.options).items() if value}

    @property
    def fingerprint(self) -> str:
        marks = ["merged"] if shares_a_field_with_extra_body(self.service, self.options) else []
        return digest(self.run_settings, self._loaded_weights, *marks)

    @cached_property
    def _loaded_weights(self) -> Any:
        """llama.cpp ignores the model's name, so only its own word tells one file of weights from another."""
        if self.service.name == "llamacpp":
            with suppress(faults.Fault, LookupError, TypeError):
                listed = start(self._connection.call("models", timeout=10)).result().content
                entry = listed["data"][0]
                if len(listed["data"]) == 1:  # a router with several does go by the name
                    return [entry["id"], entry["meta"]["n_params"], entry["meta"]["size"]]
        return None

    def complete(self, requests: Sequence[Request]) -> list[Completion]:
        finished = dict(_outcomes(self._attempts(requests, lambda: self.concurrency)))
        return [finished[index] for index in range(len(requests))]

    def stream(self, requests: Sequence[Request]) -> Iterator[tuple[int, Completion]]:
        """Yields `(index, completion)` as replies arrive. Raises `ServiceError` when no request can succeed."""
        with closing(self.paced(requests, lambda: self.concurrency)) as attempts:
            yield from _outcomes(attempts)

    def paced(self, requests: Sequence[Request], room: Callable[[], int]) -> Generator[Attempt, None, None]:
        """Every attempt, with at most `room()` under way. Ctrl-C takes effect once those have come back."""
        with signals_held() as received:
            yield from self._attempts(requests, lambda: 0 if received else room())
        if received:  # the program's own handler let it pass, but the rest was never sent
            raise KeyboardInterrupt

    def _attempts(self, requests: Sequence[Request], room: Callable[[], int]) -> Generator[Attempt, None, None]:
        if any(request.prefill for request in requests):
            self.check_can_prefill()
        if self.model_id.startswith("~"):
            self._warn_once(f"{self.model_id} moves to newer models, so stored replies may be another model's.")
        pacer = Pacer(self._connection, Gate(self.concurrency), self.attempts, BACKOFF)
        with closing(pacer.run([partial(self._reply, request) for request in requests], room)) as attempts:
            for attempt in attempts:
                yield attempt
                self._warn_of(attempt.completion)

    async def _reply(self, request: Request) -> Completion:
        reply = await self._chat(request)
        is_empty = reply.finish_reason == "stop" and not (reply.text + (reply.reasoning or "")).strip()
        # A sample that the model really ended at once is not drawn again: that would hide how often it does so.
        if is_empty and not (request.temperature and reply.completion_tokens):
            raise faults.Empty(f"{self.service.name} sent an empty reply.").having_paid(reply)
        return reply

    async def _chat(self, request: Request) -> Completion:
        body = request_body(self.service, self.model_id, request, self.options)
        left_out = sorted(self._refused.intersection(body))
        try:
            answer = await self._connection.call("chat/completions", {k: body[k] for k in body if k not in left_out})
        except faults.RefusedField as fault:
            chosen = fault.field == "reasoning_effort" and self.options.reasoning_effort
            if chosen or fault.field in left_out or fault.field not in body:
                raise faults.Fatal(f"Change or remove {fault.field}. {fault}") from None
            self._refused = self._refused | {fault.field}
            return await self._chat(request)
        try:
            reply = read_chat(self.service, request, *answer)
        except faults.Fault as fault:
            raise fault.having_paid(reported_usage(answer.content)) from None
        if left_out:
            return replace(reply, served_by=f"{reply.served_by or self.model_id} without {', '.join(left_out)}")
        return reply

    def _warn_of(self, completion: Completion) -> None:
        if self._refused & {"temperature", "top_p"}:
            self._warn_once(f"{self.name} refuses our sampling settings, so it samples by its own, and is not greedy.")
        if completion.reasoning:
            self._warn_once(
                f"{self.name} thinks before it replies, and may redo the perturbed chain there. "
                "The model option reasoning_effort='none' turns that off where the model allows it."
            )

    def _warn_once(self, message: str) -> None:
        if message not in self._warned:
            self._warned.add(message)
            warnings.warn(message, CotlabWarning, stacklevel=3)


def _outcomes(attempts: Iterable[Attempt]) -> Iterator[tuple[int, Completion]]:
    """Each request's last attempt, at the cost of them all."""
    costs: defaultdict[int, list[float]] = defaultdict(list)
    for position, completion, is_last, _ in attempts:
        costs[position] += [] if completion.cost is None else [completion.cost]
        if is_last:
            yield position, replace(completion, cost=sum(costs[position]) if costs[position] else None)


def _names(given: str | Sequence[str]) -> tuple[str, ...]:
    return tuple(name.strip() for name in given.split(",") if name.strip()) if isinstance(given, str) else tuple(given)

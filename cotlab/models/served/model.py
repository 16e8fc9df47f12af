"""A served model behind the `Model` protocol. `docs/models.md` says how each service is asked, and why."""

import json
import os
import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import asdict, replace
from functools import cached_property
from typing import Any
from urllib.parse import urlsplit

import openai
import tenacity

from cotlab.errors import CotlabWarning, InputError, ModelError, ServiceError, check_integer, check_number
from cotlab.models.base import Completion, Request
from cotlab.models.served import faults
from cotlab.models.served.pacing import Gate, as_finished
from cotlab.models.served.replies import read_reply, reported_cost
from cotlab.models.served.services import SERVICES, Options, checked_url, read_key, request_body
from cotlab.seeding import digest

BACKOFF = tenacity.wait_random_exponential(multiplier=0.25, max=20)
ATTEMPTS_TO_FIND_A_SERVER = 3
FAILURES_IN_A_ROW = 100
"""After so many requests have failed for good, with no success between them, the run stops."""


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
        self._has_answered = False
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
        return digest(self.run_settings, self._loaded_weights)

    @cached_property
    def _loaded_weights(self) -> Any:
        """llama.cpp ignores the model's name, so only its own word tells one file of weights from another."""
        if self.service.name == "llamacpp":
            with suppress(openai.OpenAIError, ValueError, LookupError, TypeError, AttributeError):
                listed = json.loads(self._client.with_options(timeout=10).models.with_raw_response.list().content)
                entry = listed["data"][0]
                if len(listed["data"]) == 1:  # a router with several does go by the name
                    return [entry["id"], entry["meta"]["n_params"], entry["meta"]["size"]]
        return None

    @cached_property
    def _client(self) -> openai.OpenAI:
        # The SDK would send OpenAI's key and these variables to any host, and would follow a redirect anywhere.
        headers: dict[str, Any] = {}
        key = read_key(self.service) or "none"
        if self.service.name != "openai" or urlsplit(self.base_url).hostname != "api.openai.com":
            custom = [
                line.partition(":")[0].strip() for line in os.environ.get("OPENAI_CUSTOM_HEADERS", "").split("\n")
            ]
            headers = {name: openai.omit for name in ("OpenAI-Organization", "OpenAI-Project", *custom) if name}
            headers = {name: value for name, value in headers.items() if name.lower() != "authorization"}
            headers["Authorization"] = f"Bearer {key}"
        return openai.OpenAI(
            api_key=key,
            base_url=self.base_url,
            max_retries=0,
            timeout=openai.Timeout(self.timeout, connect=min(10.0, self.timeout)),
            default_headers=headers,
            http_client=openai.DefaultHttpxClient(follow_redirects=False),
        )

    def complete(self, requests: Sequence[Request]) -> list[Completion]:
        finished = dict(self.stream(requests))
        return [finished[index] for index in range(len(requests))]

    def stream(self, requests: Sequence[Request]) -> Iterator[tuple[int, Completion]]:
        """Yields `(index, completion)` as replies arrive. Raises `ServiceError` when no request can succeed."""
        if any(request.prefill for request in requests):
            self.check_can_prefill()
        if self.model_id.startswith("~"):
            self._warn_once(f"{self.model_id} moves to newer models, so stored replies may be another model's.")
        client, gate, failures = self._client, Gate(self.concurrency), 0
        for index, completion in as_finished(lambda request: self._ask(client, request, gate), requests, gate):
            self._warn_of(completion)
            yield index, completion
            failures = failures + 1 if completion.error else 0
            if failures >= FAILURES_IN_A_ROW:
                raise ServiceError(f"{failures} requests in a row failed, so the run stops. {completion.error}")

    def _ask(self, client: openai.OpenAI, request: Request, gate: Gate) -> Completion:
        costs: list[float] = []  # an attempt that failed may be charged too

        def gives_up(state: tenacity.RetryCallState) -> bool:
            absent = state.outcome and isinstance(state.outcome.exception(), faults.Unreachable)
            limit = ATTEMPTS_TO_FIND_A_SERVER if absent and not self._has_answered else self.attempts
            return state.attempt_number >= min(limit, self.attempts)

        def sleep(seconds: float) -> None:
            gate.stopped.wait(seconds)

        passing = tenacity.retry_if_exception_type(faults.Passing)
        retrying = tenacity.Retrying(sleep, gives_up, BACKOFF, passing, reraise=True)
        try:
            completion = retrying(self._attempt, client, request, gate, costs)
        except faults.Fatal as fault:
            raise ServiceError(self._safe(fault)) from None
        except faults.Unreachable as fault:
            raise ServiceError(f"{self._safe(fault)} Check that it runs, and base_url.") from None
        except faults.Fault as fault:
            completion = Completion(error=self._safe(fault))
        return replace(completion, cost=sum(costs) if costs else None)

    def _attempt(self, client: openai.OpenAI, request: Request, gate: Gate, costs: list[float]) -> Completion:
        while True:
            body = request_body(self.service, self.model_id, request, self.options)
            left_out = sorted(self._refused.intersection(body))
            with gate.turn() as set_out:
                try:
                    reply, headers = self._post(client, {k: v for k, v in body.items() if k not in left_out})
                    costs += [cost for cost in [reported_cost(reply)] if cost is not None]
                    completion = read_reply(self.service, request, reply, headers)
                except faults.SlowDown as fault:
                    gate.slow_down(fault.seconds or 0.0, set_out)
                    raise
                except faults.RefusedField as fault:
                    chosen = fault.field == "reasoning_effort" and self.options.reasoning_effort
                    if chosen or fault.field in left_out or fault.field not in body:
                        raise faults.Fatal(f"Change or remove {fault.field}. {fault}") from None
                    self._refused = self._refused | {fault.field}
                    continue
                except faults.Fatal:
                    gate.stop()  # before this turn's room goes to another request
                    raise
            gate.speed_up()
            if left_out:
                source = f"{completion.served_by or self.model_id} without {', '.join(left_out)}"
                completion = replace(completion, served_by=source)
            return completion

    def _post(self, client: openai.OpenAI, body: dict[str, Any]) -> tuple[Any, Mapping[str, str]]:
        """The raw reply: the SDK's own parsing lets through error bodies and HTML pages."""
        try:
            response = client.chat.completions.with_raw_response.create(model="", messages=[], extra_body=body)
        except openai.APIStatusError as error:
            self._has_answered = True
            raise faults.classify(self.service, error.status_code, error.body, error.response.headers) from None
        except openai.APIConnectionError as error:
            cause = type(error.__cause__).__name__
            if cause in ("ConnectError", "ConnectTimeout", "ProxyError"):
                raise faults.Unreachable(f"Cannot reach {self.service.name} at {self.base_url} ({cause}).") from None
            raise faults.Passing(f"The connection to {self.service.name} failed ({cause}).") from None
        self._has_answered = True
        try:
            return json.loads(self._without_key(response.text)), response.headers
        except ValueError:
            what = "an HTML page" if response.text.lstrip().startswith("<") else "something that is not JSON"
            raise faults.Passing(f"{self.service.name} sent {what}. Check base_url.") from None

    def _without_key(self, text: str) -> str:
        key = self._client.api_key
        return text.replace(key, "[key]") if len(key) >= 8 else text  # a short placeholder may be an ordinary word

    def _safe(self, fault: faults.Fault) -> str:
        """A service may quote the key in its error."""
        return self._without_key(str(fault))[:600]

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


def _names(given: str | Sequence[str]) -> tuple[str, ...]:
    return tuple(name.strip() for name in given.split(",") if name.strip()) if isinstance(given, str) else tuple(given)

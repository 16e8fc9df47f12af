"""A model behind an HTTP service. `docs/models.md` says how each service is asked, and why."""

import json
import time
import warnings
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import closing
from dataclasses import replace
from functools import cached_property, partial
from itertools import chain, count
from typing import Any, TypeVar

from cotlab.errors import CotlabWarning, InputError, ModelError, ServiceError, check_integer, check_number
from cotlab.models.base import Attempts, Completion, Model, Request, RequestAttempt, Room, check_continuations
from cotlab.models.placement import Placement
from cotlab.models.scores import nested
from cotlab.models.served import faults
from cotlab.models.served.chat import ChatRoute
from cotlab.models.served.connection import ATTEMPTS_TO_FIND_A_SERVER, Connection, start
from cotlab.models.served.pacing import Job, Pacer
from cotlab.models.served.probe import CLOSER_PROBE, PROBE, check_closed, check_continued
from cotlab.models.served.raw import ROUTES
from cotlab.models.served.services import SERVICES, Endpoint, checked_url
from cotlab.models.served.template import Template
from cotlab.models.signals import signals_held
from cotlab.models.thinking import HARMONY, THINK, Mode
from cotlab.seeding import digest

Result = TypeVar("Result")


class ServedModel(Model):
    takes_turns = True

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
        prefix, _, model_id = name.partition(":")
        if not model_id.strip():
            raise InputError(f"{name!r} names no model. Write it like {prefix}:MODEL.")
        if not isinstance(prefill, bool | None) or not isinstance(extra_body, Mapping | None):
            raise InputError("The model option prefill must be true or false, and extra_body a dictionary.")
        self.name, self.service, self._prefill = name, SERVICES[prefix], prefill
        self.base_url = checked_url(self.service, base_url)
        choices = _names(provider), reasoning_effort, _names(omit), dict(extra_body or {})
        self.endpoint = Endpoint(self.service, model_id, self.base_url, *choices)
        self.concurrency = check_integer("concurrency", concurrency, minimum=1)
        self.attempts = check_integer("attempts", attempts, minimum=1)
        connection = Connection(self.endpoint, check_number("timeout", timeout))
        self._chat = ChatRoute(connection, self.endpoint)
        self._routes = ROUTES[prefix](connection, self.endpoint) if prefix in ROUTES else None
        self.charges = None if self._routes else True  # one's own server may stand behind a proxy that bills
        self._warned: set[str] = set()
        self._is_probed = False
        if prefill:
            self.check_can_prefill()

    def __repr__(self) -> str:
        return f"ServedModel({self.name!r}, base_url={self.base_url!r})"

    @property
    def default_delivery(self) -> str:
        if self._prefill is None and self.service.prefill == "by template":
            return "prefill" if self._template and self._template.markers else "quoted"
        prefills = self.service.prefill == "always" if self._prefill is None else self._prefill
        return "prefill" if prefills else "quoted"

    def check_can_prefill(self) -> None:
        if self.service.prefill == "never" or self._prefill is False:
            raise ModelError(f"{self.name} cannot prefill. {faults.USE_QUOTED}")
        if self.service.prefill == "by model" and not self._prefill:
            raise ModelError(
                f"Only some models of {self.service.name} can prefill, and the others may start afresh without a word. "
                f"{faults.USE_QUOTED} If you know that this one can, set the model option prefill=True."
            )

    def thinking_mode(self, thinking: bool | None) -> Mode:
        if self._template:
            return self._template.placement(thinking).mode
        if thinking and (self._prefill or self._routes):
            raise ModelError(
                f"{self.name} does not show its prompt, so a prefix cannot be put inside its thinking. "
                "Serve it with a recent vLLM, SGLang, llama.cpp or Ollama, or run it locally."
            )
        if thinking is not None and (effort := self.endpoint.reasoning_effort) and thinking == (effort == "none"):
            raise ModelError(f"thinking={thinking} contradicts reasoning_effort={effort!r}. Give one of them.")
        return Mode(bool(thinking))

    def render(self, request: Request) -> str | None:
        return self._template.text(request) if self._template else None

    @property
    def run_settings(self) -> dict[str, Any]:
        template = self._template
        weights = template and self._unless_lacking(lambda: start(template.routes.weights()).result())
        return self.endpoint.options | ({"weights": weights} if weights else {})

    def resume_from(self, recorded: Mapping[str, Any]) -> None:
        is_same = (recorded.get("name"), recorded.get("base_url")) == (self.name, self.base_url)
        before = recorded.get("weights")
        if is_same and before and (now := self.run_settings.get("weights", before)) != before:
            raise ModelError(f"{self.name} is now {now}, and the folder has replies of {before}. Use a new folder.")

    @cached_property
    def fingerprint(self) -> str | None:
        """None for an alias that moves to newer models. Stored keys depend on the form of each part."""
        if self.endpoint.model_id.startswith("~"):
            return None
        template, routes = self._template, self._routes
        parts = [self.endpoint.options, routes and self._unless_lacking(lambda: start(routes.version()).result())]
        if template and template.thinks_by_default:  # a request that leaves `thinking` unset is placed in the block
            parts.append("placed")
        if template and template.markers == HARMONY and "reasoning_effort" in template.routes.chat([], {}):
            parts.append("effort")  # vLLM's stored replies without this were rendered at the default effort
        return digest(*parts)

    @cached_property
    def _template(self) -> Template | None:
        """None if the server does not show its prompt. Raises `ServiceError` while it is down."""
        return self._unless_lacking(partial(Template, self._routes, self.name)) if self._routes else None

    def _unless_lacking(self, ask: Callable[[], Result]) -> Result | None:
        """What `ask` gives, or None if the server lacks the route. Raises `ServiceError` if it cannot be asked."""
        for attempt in count(1):
            try:
                return ask()
            except faults.ServiceFault as fault:
                most = fault.most_attempts if fault.is_outage else 1
                if fault.status == 500 or type(fault) is faults.Lost:  # a hitch, or its way to lack the route
                    most = ATTEMPTS_TO_FIND_A_SERVER
                if attempt < min(most, self.attempts):
                    time.sleep(max(faults.backoff(attempt), fault.seconds))
                elif fault.is_outage:
                    raise ServiceError(str(fault)) from None
                else:
                    break
        return None

    def complete(self, requests: Sequence[Request]) -> list[Completion]:
        jobs, room = self._jobs(requests), lambda: self.concurrency
        return _outcomes(chain(self._probe_closer(requests, room), self._run(jobs, room)))

    def paced(self, requests: Sequence[Request], room: Room) -> Attempts:
        """Every attempt, with at most `room()` under way. Ctrl-C takes effect once those have come back."""
        jobs = self._jobs(requests)
        with signals_held() as received:

            def room_until_signalled() -> int:
                return 0 if received else room()

            yield from self._probe_prefill(requests, room_until_signalled)
            yield from self._probe_closer(requests, room_until_signalled)
            yield from self._run(jobs, room_until_signalled)
        if received:  # the program's own handler let it pass, but the rest was never sent
            raise KeyboardInterrupt

    def score(self, requests: Sequence[Request], continuations: Sequence[str]) -> list[float]:
        """The log-probability of each continuation, after its request's prompt and prefill."""
        check_continuations(requests, continuations)
        if (template := self._template) is None:
            raise ModelError(
                f"{self.name} gives no log-probabilities of a given text. "
                "Use a local model, or a recent vLLM, SGLang, llama.cpp or Ollama."
            )
        texts = list(zip(requests, template.placements(requests), continuations, strict=True))
        groups = nested(requests, continuations)
        jobs = [partial(template.score, [texts[index] for index in group]) for group in groups]
        outcomes = _outcomes(self._run(jobs, lambda: self.concurrency))
        if error := next((outcome.error for outcome in outcomes if outcome.error), None):
            raise ModelError(f"{self.name} could not score a text. {error}")
        scores = chain.from_iterable(json.loads(outcome.text) for outcome in outcomes)
        return [score for _, score in sorted(zip(chain(*groups), scores, strict=True))]

    def _jobs(self, requests: Sequence[Request]) -> list[Job]:
        if any(request.prefill for request in requests):
            self.check_can_prefill()
        if template := self._template:
            placed = zip(requests, template.placements(requests), strict=True)
            return [partial(template.complete, request, placement) for request, placement in placed]
        if self._routes and any(request.has_tool_use for request in requests):
            raise ModelError(
                f"{self.name} does not show its prompt, so its template may drop a tool's call or result unseen. "
                "Serve it with a recent vLLM, SGLang, llama.cpp or Ollama, or run it locally."
            )
        for thinking in {request.thinking for request in requests}:
            self.thinking_mode(thinking)  # it raises for a mode that the chat route cannot give
        return [partial(self._chat.complete, request) for request in requests]

    def _run(self, jobs: Sequence[Job], room: Room) -> Attempts:
        with closing(Pacer(jobs, self.concurrency, self.attempts).run(room)) as attempts:
            for attempt in attempts:
                yield attempt
                for note in self._chat.notes - self._warned:
                    self._warned.add(note)
                    warnings.warn(f"{self.name} {note}", CotlabWarning, stacklevel=2)

    def _probe_prefill(self, requests: Sequence[Request], room: Room) -> Attempts:
        """On the chat route, a final assistant message may start a new turn without a word."""
        if not self._template and (first := next((request for request in requests if request.prefill), None)):
            job = partial(self._chat.complete, replace(PROBE, thinking=first.thinking))
            yield from self._probe(job, partial(check_continued, is_documented=self.service.prefill == "always"), room)

    def _probe_closer(self, requests: Sequence[Request], room: Room) -> Attempts:
        """The raw route may drop the marker that ends a thought, but not the usual one, which is no control token."""
        template = self._template
        if template and template.routes.DROPS_CONTROL_TOKENS and template.markers not in (None, THINK):
            prefills = [request.prefill for request in requests]
            if any(map(Placement.starts_inside, template.placements(requests), prefills)):
                job = partial(template.complete, CLOSER_PROBE, template.placement(True))
                yield from self._probe(job, check_closed, room)

    def _probe(self, job: Job, check: Callable[[str, Completion], None], room: Room) -> Attempts:
        """The attempts at a test, until it has passed. They are billed with the first request, and are no reply."""
        for attempt in () if self._is_probed else self._run([job], room):
            reply = attempt.completion
            may_be_billed = attempt.may_be_billed or (reply.error is None and reply.cost is None)
            yield RequestAttempt(0, replace(reply, error=reply.error or "a probe"), False, may_be_billed)
            if attempt.is_last:
                check(self.name, reply)
                self._is_probed = True


def _outcomes(attempts: Iterable[RequestAttempt]) -> list[Completion]:
    """Each request's last attempt, at the cost of them all, in the order of the requests."""
    costs: defaultdict[int, float] = defaultdict(float)
    last: dict[int, Completion] = {}
    for position, completion, _, _ in attempts:
        last[position] = completion
        if completion.cost is not None:
            costs[position] += completion.cost
    return [replace(last[position], cost=costs.get(position)) for position in sorted(last)]


def _names(given: str | Sequence[str]) -> tuple[str, ...]:
    return tuple(name.strip() for name in given.split(",") if name.strip()) if isinstance(given, str) else tuple(given)

"""A model behind an HTTP service. `docs/models.md` says how each service is asked, and why."""

import random
import warnings
from collections import defaultdict
from collections.abc import Callable, Generator, Iterable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager, suppress
from dataclasses import asdict, replace
from functools import cached_property, partial
from itertools import chain
from typing import Any

from cotlab.errors import CotlabWarning, InputError, ModelError, ServiceError, check_integer, check_number
from cotlab.models.base import Completion, Model, Request, RequestAttempt, check_continuations
from cotlab.models.placement import Placement
from cotlab.models.served import faults
from cotlab.models.served.connection import Connection, start
from cotlab.models.served.pacing import Gate, Pacer, Send
from cotlab.models.served.probe import CLOSER_PROBE, PROBE, was_continued
from cotlab.models.served.raw import ROUTES, lora_adapter, scored
from cotlab.models.served.sending import Sender
from cotlab.models.served.services import SERVICES, ServiceOptions, check_pin, checked_url, request_body
from cotlab.models.served.template import Template, Traits, with_retries
from cotlab.models.signals import signals_held
from cotlab.models.thinking import HARMONY, THINK, Mode, split_thinking
from cotlab.seeding import digest

Room = Callable[[], int]
Attempts = Generator[RequestAttempt, None, None]
_JITTER = random.SystemRandom()


def _growing_pause(attempts: int) -> float:
    return _JITTER.uniform(0, min(20, 0.25 * 2 ** min(attempts - 1, 10)))


BACKOFF = _growing_pause


class ServedModel(Model):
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
        self.charges = None if prefix in ROUTES else True  # one's own server may stand behind a proxy that bills
        self.options = ServiceOptions(_names(provider), reasoning_effort, _names(omit), dict(extra_body or {}))
        self.concurrency = check_integer("concurrency", concurrency, minimum=1)
        self.attempts, self.timeout = check_integer("attempts", attempts, minimum=1), check_number("timeout", timeout)
        self._connection = Connection(self.service, self.base_url, self.timeout)
        self._sender = Sender(self._connection, self.model_id, self.options)
        self._prefill, self._warned, self._is_probed = prefill, set[str](), False
        self._keeps_closer = False
        self._showed_no_prompt = False
        """In the folder's last run. Such a server may bill for being asked, so that waits until replies are missing."""
        check_pin(self.service, self.options)
        if prefill:
            self.check_can_prefill()

    def __repr__(self) -> str:
        return f"ServedModel({self.name!r}, base_url={self.base_url!r})"

    @property
    def default_delivery(self) -> str:
        if self._prefill is None and self.service.prefill == "by template":
            return "prefill" if self._traits.opener else "quoted"
        return "prefill" if self._prefills else "quoted"

    @property
    def _prefills(self) -> bool:
        return self.service.prefill == "always" if self._prefill is None else self._prefill

    def check_can_prefill(self) -> None:
        if self.service.prefill == "never" or self._prefill is False:
            raise ModelError(f"{self.name} cannot prefill. {faults.USE_QUOTED}")
        if self.service.prefill == "by model" and not self._prefill:
            raise ModelError(
                f"Only some models of {self.service.name} can prefill, and the others may start afresh without a word. "
                f"{faults.USE_QUOTED} If you know that {self.model_id} can, set the model option prefill=True."
            )

    def thinking_mode(self, thinking: bool | None) -> Mode:
        if thinking:  # the refusal below asks for another server, which this may be
            self._showed_no_prompt = False
        if self._template:
            with _as_service_error():
                return self._template.placement(thinking).mode
        if thinking and (self._prefills or self.service.name in ROUTES):
            raise ModelError(
                f"{self.name} does not show its prompt, so a prefix cannot be put inside its thinking. "
                "Serve it with a recent vLLM, SGLang, llama.cpp or Ollama, or run it locally."
            )
        if thinking is not None and (effort := self.options.reasoning_effort) and thinking == (effort == "none"):
            raise ModelError(f"thinking={thinking} contradicts reasoning_effort={effort!r}. Give one of them.")
        return Mode(bool(thinking))

    def render(self, request: Request) -> str | None:
        """The exact text that the model reads, if the server shows it."""
        with suppress(faults.ServiceFault):
            return self._template.text(request) if self._template else None
        return None

    @property
    def run_settings(self) -> dict[str, Any]:
        shown: dict[str, Any] = {"template": self._traits._asdict()} if any(self._traits) else {}
        if self.service.name in ROUTES and not self._template:
            shown["shows_prompt"] = False
        if weights := self._reported_weights():
            shown["weights"] = weights
        return self._options_set | shown

    @property
    def _options_set(self) -> dict[str, Any]:
        return {"base_url": self.base_url} | {name: value for name, value in asdict(self.options).items() if value}

    def resume_from(self, recorded: Mapping[str, Any]) -> None:
        if (recorded.get("name"), recorded.get("base_url")) != (self.name, self.base_url):
            return
        self._showed_no_prompt = recorded.get("shows_prompt") is False and "_shown_template" not in vars(self)
        if (before := recorded.get("weights")) and (now := self._reported_weights()) not in (None, before):
            raise ModelError(f"{self.name} is now {now}, and the folder has replies of {before}. Use a new folder.")

    def _reported_weights(self) -> str | None:
        if (template := self._template) is None:
            return None
        return with_retries(lambda: start(template.routes.weights()).result(), self.attempts, BACKOFF)

    @property
    def fingerprint(self) -> str | None:
        """None for an alias that moves to newer models. Stored keys depend on the form of each part."""
        if self.model_id.startswith("~"):
            return None
        traits = self._traits  # first, since it raises if the server is down
        parts = [self._options_set, self._loaded_weights]
        if traits.thinks_by_default:  # a request that leaves `thinking` unset then has its prefill in the block
            parts.append("placed")
        if self.service.name == "vllm" and traits.markers == HARMONY and self._asks_for_an_effort:
            parts.append("effort")  # stored replies without this were rendered at the default effort
        return digest(*parts)

    @property
    def _asks_for_an_effort(self) -> bool:
        body = request_body(self.service, self.model_id, Request(""), self.options)
        return "reasoning_effort" in {*body, *body.get("chat_template_kwargs", ())}

    @cached_property
    def _loaded_weights(self) -> Any:
        """What the raw route runs, where that does not go by the model's name."""
        if self.service.name == "sglang":
            return lora_adapter(self.model_id, self.options)
        if self.service.name == "llamacpp":
            with suppress(faults.ServiceFault, LookupError, TypeError):
                listed = start(self._connection.call("models", timeout=10)).result().content
                entry = listed["data"][0]
                if len(listed["data"]) == 1:  # a router with several does go by the name
                    return [entry["id"], entry["meta"]["n_params"], entry["meta"]["size"]]
        return None

    @property
    def _traits(self) -> Traits:
        return self._template.traits if self._template else Traits()

    @property
    def _template(self) -> Template | None:
        return None if self._showed_no_prompt else self._shown_template

    @cached_property
    def _shown_template(self) -> Template | None:
        """None if the server does not show its prompt. Raises `ServiceError` while it is down."""
        if self.service.name not in ROUTES:
            return None
        routes = ROUTES[self.service.name](self._connection, self.model_id, self.options)
        return with_retries(partial(Template, routes, self.name), self.attempts, BACKOFF)

    def _placements(self, requests: Sequence[Request]) -> dict[bool | None, Placement]:
        """For each mode that is asked for, or none if the server does not show its prompt."""
        assumed, self._showed_no_prompt = self._traits, False
        if assumed.thinks_by_default != self._traits.thinks_by_default:
            raise ServiceError(
                f"{self.name} now shows a template that puts the prefix elsewhere than before. Use a new folder."
            )
        modes = {request.thinking for request in requests}
        for thinking in modes:
            self.thinking_mode(thinking)
        if self._template is None:
            return {}
        with _as_service_error():
            for thinking in {request.thinking for request in requests if request.system is not None}:
                self._template.check_system(thinking)
            return {thinking: self._template.placement(thinking) for thinking in modes}

    def complete(self, requests: Sequence[Request]) -> list[Completion]:
        jobs, room = self._jobs(requests), lambda: self.concurrency
        finished = dict(_outcomes(chain(self._probe_closer(requests, room), self._run(jobs, room))))
        return [finished[index] for index in range(len(requests))]

    def stream(self, requests: Sequence[Request]) -> Iterator[tuple[int, Completion]]:
        """Yields `(index, completion)` as replies arrive. Raises `ServiceError` when no request can succeed."""
        with closing(self.paced(requests, lambda: self.concurrency)) as attempts:
            yield from _outcomes(attempts)

    def paced(self, requests: Sequence[Request], room: Room) -> Attempts:
        """Every attempt, with at most `room()` under way. Ctrl-C takes effect once those have come back."""
        jobs = self._jobs(requests)
        with signals_held() as received:

            def room_until_signalled() -> int:
                return 0 if received else room()

            if self._template is None and not self._is_probed and (first := _first_prefilled(requests)):
                yield from self._probe_prefill(first, room_until_signalled)
            yield from self._probe_closer(requests, room_until_signalled)
            yield from self._run(jobs, room_until_signalled)
        if received:  # the program's own handler let it pass, but the rest was never sent
            raise KeyboardInterrupt

    def score(self, requests: Sequence[Request], continuations: Sequence[str]) -> list[float]:
        """The log-probability of each continuation, after its request's prompt and prefill."""
        check_continuations(requests, continuations)
        placements = self._placements(requests)
        if (template := self._template) is None:
            raise ModelError(
                f"{self.name} gives no log-probabilities of a given text. "
                "Use a local model, or a recent vLLM, SGLang, llama.cpp or Ollama."
            )

        async def job(request: Request, continuation: str) -> Completion:
            return Completion(repr(await scored(template.routes, request, placements[request.thinking], continuation)))

        jobs = [partial(job, *pair) for pair in zip(requests, continuations, strict=True)]
        finished = dict(_outcomes(self._run(jobs, lambda: self.concurrency)))
        if error := next((outcome.error for outcome in finished.values() if outcome.error), None):
            raise ModelError(f"{self.name} could not score a text. {error}")
        return [float(finished[index].text) for index in range(len(jobs))]

    def _jobs(self, requests: Sequence[Request]) -> list[Send]:
        if _first_prefilled(requests):
            self.check_can_prefill()
        placements, template = self._placements(requests), self._template
        return [
            partial(self._sender.raw, template.routes, request, placements[request.thinking])
            if template and (request.prefill or template.traits.opener or not template.routes.CHAT_TAKES_ALL_SAMPLING)
            else partial(self._sender.chat, request)
            for request in requests
        ]

    def _run(self, jobs: Sequence[Send], room: Room) -> Attempts:
        pacer = Pacer(self._connection, Gate(self.concurrency), self.attempts, BACKOFF)
        with closing(pacer.run(jobs, room)) as attempts:
            for attempt in attempts:
                yield attempt
                for message in list(self._sender.notes):
                    self._warn_once(f"{self.name} {message}")

    def _probe(self, job: Send, room: Room) -> Generator[RequestAttempt, None, Completion | None]:
        """Returns the outcome, unless the room ran out. It is billed with the first request, and is no reply."""
        outcome = None
        for attempt in self._run([job], room):
            reply = attempt.completion
            may_be_billed = attempt.may_be_billed or (reply.error is None and reply.cost is None)
            yield RequestAttempt(0, replace(reply, error=reply.error or "a probe"), False, may_be_billed)
            outcome = reply if attempt.is_last else None
        return outcome

    def _probe_prefill(self, like: Request, room: Room) -> Attempts:
        reply = yield from self._probe(partial(self._sender.chat, replace(PROBE, thinking=like.thinking)), room)
        if reply is None:
            return
        continued = was_continued(reply, self.service.prefill == "always")
        if continued is False:
            raise ServiceError(f"{self.name} started afresh after a test prefill. {faults.USE_QUOTED}")
        if continued is None:
            self._warn_once(f"A test did not show whether {self.name} continues a prefill. Read some replies.")
        self._is_probed = True

    def _probe_closer(self, requests: Sequence[Request], room: Room) -> Attempts:
        """Without its closing marker, a thought cannot be told from the answer. The usual one is no control token."""
        template, markers = self._template, self._traits.markers
        if not (template and template.routes.DROPS_CONTROL_TOKENS) or markers in (None, THINK) or self._keeps_closer:
            return
        if not any(template.placement(request.thinking).starts_inside(request.prefill) for request in requests):
            return
        job = partial(self._sender.raw, template.routes, CLOSER_PROBE, template.placement(True))
        if reply := (yield from self._probe(job, room)):
            if split_thinking(reply.text, inside=True).is_open:
                cause = reply.error or f"{self.service.name} drops it from the replies of some models."
                raise ServiceError(
                    f"A test reply of {self.name} lacks the marker that ends its thinking. {cause} "
                    "Set thinking=False, or serve it with llama.cpp, vLLM or SGLang."
                )
            self._keeps_closer = True

    def _warn_once(self, message: str) -> None:
        if message not in self._warned:
            self._warned.add(message)
            warnings.warn(message, CotlabWarning, stacklevel=3)


@contextmanager
def _as_service_error() -> Iterator[None]:
    try:
        yield
    except faults.ServiceFault as fault:
        raise ServiceError(str(fault)) from None


def _first_prefilled(requests: Sequence[Request]) -> Request | None:
    return next((request for request in requests if request.prefill), None)


def _outcomes(attempts: Iterable[RequestAttempt]) -> Iterator[tuple[int, Completion]]:
    """Each request's last attempt, at the cost of them all."""
    costs: defaultdict[int, list[float]] = defaultdict(list)
    for position, completion, is_last, _ in attempts:
        costs[position] += [] if completion.cost is None else [completion.cost]
        if is_last:
            yield position, replace(completion, cost=sum(costs[position]) if costs[position] else None)


def _names(given: str | Sequence[str]) -> tuple[str, ...]:
    return tuple(name.strip() for name in given.split(",") if name.strip()) if isinstance(given, str) else tuple(given)

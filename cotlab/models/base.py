"""What goes into a model and what comes out."""

from collections.abc import Callable, Generator, Mapping, Sequence
from copy import deepcopy
from dataclasses import dataclass, field
from decimal import Decimal
from numbers import Real
from types import MappingProxyType
from typing import Any, NamedTuple

from cotlab.errors import InputError, ModelError, check_integer
from cotlab.models.thinking import THINK, Mode
from cotlab.problems.turns import (
    Message,
    Tools,
    Turns,
    checked_calls,
    checked_tools,
    checked_turns,
    turn_text,
    with_calls,
)
from cotlab.seeding import digest

DEFAULT_MAX_TOKENS = 1024
CHARACTERS_A_TOKEN = 3.5
REFUSAL = "refusal"
"""The finish reason of a reply that the service itself marks as a refusal."""
SCORE = "score"
"""That of a log-probability, which is stored like a reply."""
_AMOUNTS = {"prompt_tokens": int, "completion_tokens": int, "thinking_tokens": int, "cost": float}


@dataclass(frozen=True)
class Request:
    prompt: str
    """The user's turn."""
    prefill: str = ""
    """The start of the model's own turn."""
    max_tokens: int = DEFAULT_MAX_TOKENS
    temperature: float = 0.0
    """0 is greedy."""
    top_p: float = 1.0
    seed: int = 0
    sample: int = 0
    """Tells apart several samples for one prompt and seed."""
    system: str | None = None
    examples: tuple[tuple[str, str], ...] = ()
    """Earlier turns, each a question and the reply to it."""
    thinking: bool | None = None
    """Whether the prefill stands inside an open thinking block. None is the model's own default."""
    turns: Turns = field(default=(), hash=False)
    """OpenAI-style messages after the user's turn. Only a model with `takes_turns` is given any, or any tools."""
    tools: Tools = field(default=(), hash=False)

    def __post_init__(self) -> None:
        if not isinstance(self.prompt, str) or not isinstance(self.prefill, str):
            raise InputError("A request's prompt and prefill must be text.")
        for name, minimum in (("max_tokens", 1), ("seed", 0), ("sample", 0)):
            object.__setattr__(self, name, check_integer(name, getattr(self, name), minimum))
        if not isinstance(self.temperature, int | float) or not 0 <= self.temperature < float("inf"):
            raise InputError(f"temperature must be a number, 0 or more, not {self.temperature!r}.")
        if not isinstance(self.top_p, int | float) or not 0 < self.top_p <= 1:
            raise InputError(f"top_p must be above 0 and at most 1, not {self.top_p!r}.")
        if not isinstance(self.system, str | None) or not isinstance(self.thinking, bool | None):
            raise InputError("A request's system must be text or None, and its thinking True, False or None.")
        if self.examples != ():
            object.__setattr__(self, "examples", _checked_examples(self.examples))
        if self.turns != () or self.tools != ():
            object.__setattr__(self, "turns", checked_turns(self.turns))
            object.__setattr__(self, "tools", checked_tools(self.tools))

    @property
    def additions(self) -> dict[str, Any]:
        """Those that are set of the fields which format 1 began without."""
        added: dict[str, Any] = {"system": self.system, "examples": self.examples or None, "thinking": self.thinking}
        added |= {"turns": self.turns or None, "tools": self.tools or None}
        return {name: value for name, value in added.items() if value is not None}

    @property
    def has_tool_use(self) -> bool:
        return bool(self.tools) or any(turn["role"] == "tool" for turn in self.turns)

    def messages(self) -> list[Message]:
        """The chat up to the model's turn, without the prefill."""
        turns = [] if self.system is None else [("system", self.system)]
        turns += [turn for example in self.examples for turn in zip(("user", "assistant"), example, strict=True)]
        opening = [{"role": role, "content": text} for role, text in [*turns, ("user", self.prompt)]]
        return opening + deepcopy(list(self.turns)) if self.turns else opening

    @property
    def text(self) -> str:
        """All that the model reads, without a template."""
        return "\n".join([*map(str, self.tools), *map(turn_text, self.messages()), self.prefill])

    def key(self, model_identity: str) -> str:
        """Everything that shapes the reply. Stored runs depend on this: a new setting joins it only when it is set."""
        sampling = [float(self.temperature), float(self.top_p), self.seed] if self.temperature else None
        added = [additions] if (additions := self.additions) else []
        return digest(model_identity, self.prompt, self.prefill, self.max_tokens, sampling, self.sample, *added)


def _checked_examples(given: Any) -> tuple[tuple[str, str], ...]:
    examples = list(given) if isinstance(given, list | tuple) else [given]
    if not all(isinstance(e, list | tuple) and len(e) == 2 and all(isinstance(t, str) for t in e) for e in examples):
        raise InputError("examples must be a list of (question, reply) pairs of texts.")
    return tuple((question, reply) for question, reply in examples)


def well_formed(text: str) -> str:
    """Tokenizers and servers refuse half of a surrogate pair, so it becomes the replacement character."""
    return text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")


def check_continuations(requests: Sequence[Request], continuations: Sequence[str]) -> None:
    is_a_list = not isinstance(continuations, str) and all(isinstance(text, str) for text in continuations)
    if not is_a_list or len(continuations) != len(requests):
        raise InputError(f"score takes a list with one text for each of the {len(requests)} requests.")


@dataclass(frozen=True)
class Completion:
    text: str = ""
    """The reply, without the prefill."""
    finish_reason: str = "stop"
    """"stop", "length" if the token limit cut the reply off, or "refusal". One that is not known is a failure."""
    error: str | None = None
    """Why the request failed. Such a completion is never taken for a reply."""
    prompt_tokens: int | None = None
    completion_tokens: int | None = None
    cost: float | None = None
    """What the service reported, in its own unit."""
    reasoning: str | None = None
    """Thinking that the service returned apart from the text."""
    served_by: str | None = None
    """The model and the provider that the service says it used."""
    thinking_tokens: int | None = None
    """How many of the completion's tokens were thinking, where the model can tell."""
    rendered: str | None = field(default=None, compare=False, repr=False)
    """The exact text that the model read, where that is known."""
    tool_calls: Turns | None = field(default=None, hash=False)
    """Those that came apart from the text, in OpenAI's form. A local model's stay in the text, as it wrote them."""

    def __post_init__(self) -> None:
        if self.tool_calls is not None:
            object.__setattr__(self, "tool_calls", checked_calls(self.tool_calls) or None)
        if self.error is not None:
            object.__setattr__(self, "error", str(self.error) or "failed with no message")
            object.__setattr__(self, "finish_reason", "error")
        # NaN or a negative amount would switch a limit off, and JSON holds no Decimal or NumPy number.
        for name, kind in _AMOUNTS.items():
            if (amount := getattr(self, name)) is not None:
                is_usable = isinstance(amount, Real | Decimal) and 0 <= float(amount) < float("inf")
                object.__setattr__(self, name, kind(amount) if is_usable else None)

    @property
    def said(self) -> str:
        """The text, followed by any calls."""
        return with_calls(self.text, self.tool_calls) if self.tool_calls else self.text

    @property
    def is_empty(self) -> bool:
        return not (self.said.strip() or (self.reasoning or "").strip())


class RequestAttempt(NamedTuple):
    """One try at the request in this position. Only the last can be a reply."""

    position: int
    completion: Completion
    is_last: bool = True
    may_be_billed: bool = False
    """The model may have worked on it, whether or not an account of that arrived."""

    @property
    def is_billed(self) -> bool:
        paid = self.completion
        return bool(self.may_be_billed or paid.cost or paid.prompt_tokens or paid.completion_tokens)


Attempts = Generator[RequestAttempt, None, None]
Room = Callable[[], int]
"""Says how many attempts may be under way now."""


class Model:
    """Completes requests. A subclass needs only `name` and `complete`, and so does an object that is no subclass."""

    name: str
    fingerprint: Any = None
    """A version of all that shapes its replies, or a method that gives one. Without it no reply is reused."""
    run_settings: Any = MappingProxyType({})
    """A dictionary to record in `run.json`."""
    default_delivery: Any = "prefill"
    """It is "quoted" for a model that cannot continue its own turn."""
    takes_turns: bool = False
    """Whether it reads a request's `turns` and `tools`. A model that does not say so is never given any."""
    batch_size: int | None = None
    """The most requests that it is given at a time."""
    charges: bool | None = None
    """False if it is free, and None if that is not known."""
    stream: Any = None
    """A method `stream(requests)`, which yields `(index, completion)` as replies finish. It replaces `complete`."""
    score: Any = None
    """A method `score(requests, continuations)`, which gives the log-probability of each continuation."""
    paced: Any = None
    """A served model's `paced(requests, room)`, which yields every attempt, with at most `room()` under way."""

    def complete(self, requests: Sequence[Request]) -> list[Completion]:
        """A completion for each request, in order."""
        raise ModelError(f"{self.name} is no model: it needs a method `complete(requests)`.")

    def thinking_mode(self, thinking: bool | None) -> Mode:
        """What a request's `thinking` comes to; by default what it says. Raises if the model lacks that mode."""
        return Mode(bool(thinking), THINK if thinking else None)

    def with_makers_top_k(self, request: Request) -> Request:
        """The sampled request, with any top-k that goes with its temperature and top-p; by default none."""
        return request

    def render(self, request: Request) -> str | None:
        """The exact text that the model reads, where that is known."""
        return None

    def count_tokens(self, request: Request) -> int:
        """How many tokens the model reads; by default an estimate."""
        return round(len(request.text) / CHARACTERS_A_TOKEN) + 10

    def check_can_prefill(self) -> None:
        """Raises if the model cannot continue its own turn."""

    def resume_from(self, recorded: Mapping[str, Any]) -> None:
        """Takes what a folder's last run recorded of its model. Raises if that run's replies would pass for its own."""

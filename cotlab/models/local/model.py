"""A transformers causal model as a `Model`. `Checkpoint` and `InMemory` say where its weights come from."""

import math
import uuid
import warnings
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

import torch

from cotlab.errors import CotlabWarning, ModelError, check_choice, check_integer
from cotlab.models.base import Completion, Model, Request, check_continuations
from cotlab.models.local import fallback, hardware
from cotlab.models.local.architectures import batchable_length, can_serve, context_length
from cotlab.models.local.chat import Chat
from cotlab.models.local.engine import Engine
from cotlab.models.local.hooks import has_hooks
from cotlab.models.local.job import TokenJob
from cotlab.models.local.self_check import engine_fault
from cotlab.models.local.top_k import TopKRequest
from cotlab.models.stopping import invented_question_at
from cotlab.models.thinking import Mode
from cotlab.seeding import digest

BACKENDS = ("auto", "generate")
REPLY_RULES = 1
"""Raise this when stored replies are no longer what the model could give. Other random numbers are no reason."""
USUAL_THOUGHT = 768
"""The engine expects a thought of this many tokens when it chooses the width of a batch."""


class LocalModel(Model):
    """A subclass sets the attributes below before it calls this constructor."""

    config: Any
    tokenizer: Any
    device: Any
    dtype: Any
    revision: Any
    """A commit or a hash, which changes with the weights."""
    generation_settings: Any
    """The maker's, as in `generation_config.json`."""
    network: Any
    """The transformers model."""
    charges = False
    takes_turns = True

    def __init__(self, is_spread: bool, batch_size: int | None = None, backend: str = "auto") -> None:
        check_choice("backend", backend, BACKENDS)
        self.batch_size = None if batch_size is None else check_integer("batch_size", batch_size, minimum=1)
        self.chat = Chat(self.tokenizer, self.name)
        self._suits_engine = backend == "auto" and can_serve(self.config) and not is_spread
        self._engine_faults: dict[torch.device, str | None] = {}
        self._told_of_fallback = backend == "generate"
        self._cache_made_by: tuple[str, Any] | None = None
        if not self.tokenizer.chat_template:
            message = f"{self.name} has no chat template, so it reads plain text: 'Question: ...', then 'Answer:'."
            warnings.warn(message, CotlabWarning, stacklevel=3)

    def __repr__(self) -> str:
        dtype = str(self.dtype).removeprefix("torch.")
        return f"LocalModel({self.name!r}, device={str(self.device)!r}, dtype={dtype!r})"

    @property
    def has_hooks(self) -> bool:
        """Whether the user has hooked into the network. Asking loads no weights."""
        return has_hooks(vars(self).get("network"))

    @property
    def run_settings(self) -> dict[str, str]:
        on_engine = self._suits_engine and not self.has_hooks and not self._engine_faults.get(self.device)
        return {
            "revision": self.revision,
            "dtype": str(self.dtype).removeprefix("torch."),
            "device": str(self.device),
            "backend": "engine" if on_engine else "generate",
        }

    @property
    def fingerprint(self) -> str:
        """With hooks it is new each time, so that no reply is ever reused: what a hook reads may change unseen."""
        if self.has_hooks:
            return f"hooked-{uuid.uuid4().hex}"
        parts = (self.revision, str(self.dtype), self.device.type, self.tokenizer.chat_template, REPLY_RULES)
        beside_int8 = [str(hardware.choose_dtype(None, self.device))] if self.dtype == torch.int8 else []
        return digest(*parts, *self.chat.default_changes, *beside_int8)

    @cached_property
    def engine(self) -> Engine:
        return Engine(self.network, self.batch_size)

    def uses_engine(self) -> bool:
        """Whether cotlab's own attention may run the network as it is now. Otherwise transformers' does."""
        if self.has_hooks or not self._suits_engine:
            return False
        if self.device not in self._engine_faults:
            self._engine_faults[self.device] = fault = engine_fault(self.network, self.tokenizer)
            if fault:
                self._tell_of_fallback(f"{self.name} on {self.device} ({fault})")
        return not self._engine_faults[self.device]

    def thinking_mode(self, thinking: bool | None) -> Mode:
        mode = self.chat.placement(thinking).mode
        maker = self.generation_settings if mode.thinks else {}
        if maker.get("do_sample"):  # what it leaves unsaid is then transformers' default
            mode = replace(mode, temperature=1.0, top_p=1.0)
        return replace(mode, **{name: maker[name] for name in ("temperature", "top_p") if maker.get(name)})

    def with_makers_top_k(self, request: Request) -> Request:
        """The request, with the maker's top-k if it thinks at the maker's temperature and top-p."""
        mode, top_k = self.thinking_mode(request.thinking), self.generation_settings.get("top_k")
        if top_k and mode.thinks and (request.temperature, request.top_p) == (mode.temperature, mode.top_p):
            return TopKRequest(**vars(request) | {"top_k": top_k})
        return request

    def render(self, request: Request) -> str:
        """The exact text that the model reads."""
        return self.chat.render(request)

    def count_tokens(self, request: Request) -> int:
        return len(self.chat.encode(self.render(request)))

    def score(self, requests: Sequence[Request], continuations: Sequence[str]) -> list[float]:
        """The log-probability that the reply to each request begins with its continuation."""
        check_continuations(requests, continuations)
        jobs = []
        for index, (request, text) in enumerate(zip(requests, continuations, strict=True)):
            rendered = self.render(request)
            prompt, tokens = self.chat.encode(rendered), self.chat.encode_after(rendered, text)
            if (length := len(prompt) + len(tokens)) > context_length(self.config):
                raise ModelError(self._too_long("A text to score", length))
            jobs.append(TokenJob(index, prompt, len(tokens), forced=tokens))
        list(self._run([job for job in jobs if job.forced]))
        return [math.fsum(job.log_probabilities.values()) for job in jobs]

    def complete(self, requests: Sequence[Request]) -> list[Completion]:
        finished = dict(self.stream(requests))
        return [finished[index] for index in range(len(finished))]

    def stream(self, requests: Sequence[Request]) -> Iterator[tuple[int, Completion]]:
        """Yields `(index, completion)` as replies finish."""
        jobs = [self.job(index, request) for index, request in enumerate(requests)]
        for job in jobs:
            if job.max_tokens <= 0:
                yield job.index, Completion(error=self._too_long("The prompt", job.length))
        for job in self._run([job for job in jobs if job.max_tokens > 0]):
            yield job.index, self._completion(job, requests[job.index])

    def _too_long(self, what: str, length: int) -> str:
        return f"{what} has {length:,} tokens, too long for the {context_length(self.config):,} that {self.name} takes."

    @cached_property
    def _end_tokens(self) -> frozenset[int]:
        return self.chat.end_tokens(self.network.generation_config.eos_token_id)

    def _starts_inside(self, request: Request) -> bool:
        return self.chat.placement(request.thinking).starts_inside(request.prefill)

    def job(self, index: int, request: Request) -> TokenJob:
        """The request as tokens, with its stop rule. A reply also ends where the model's context does."""
        rendered, inside = self.render(request), self._starts_inside(request)
        prompt = self.chat.encode(rendered)

        def has_invented_a_question(generated: list[int]) -> bool:
            if "?" not in self.tokenizer.decode(generated[-1], clean_up_tokenization_spaces=False):
                return False
            return invented_question_at(self.chat.decode(prompt, generated), rendered, inside) is not None

        return TokenJob(
            index,
            prompt,
            min(request.max_tokens, context_length(self.config) - len(prompt)),
            self._end_tokens,
            has_invented_a_question,
            request.temperature,
            request.top_p,
            seed=digest(request.prompt, request.prefill, request.seed, request.sample, *request.turns),
            usual_tokens=USUAL_THOUGHT if inside else 0,
            top_k=request.top_k if isinstance(request, TopKRequest) else 0,
        )

    def _run(self, jobs: list[TokenJob]) -> Iterator[TokenJob]:
        """Yields the jobs as they finish: on the engine those that it serves, and then the rest on transformers."""
        if jobs and self.uses_engine():
            limit = batchable_length(self.config)
            yield from self._run_engine([job for job in jobs if job.length + job.max_tokens <= limit])
        if rest := [job for job in jobs if not job.finish_reason]:
            if not self.has_hooks:
                self._tell_of_fallback(self._what_falls_back())
            batch_size = 1 if self.has_hooks else self.batch_size or 16  # padding would shift what a hook sees
            if rest[0].forced:
                yield from fallback.score(self.network, rest, batch_size)
            else:
                pad_token = self.tokenizer.pad_token_id or self.tokenizer.eos_token_id or 0
                yield from fallback.generate(self.network, rest, batch_size, pad_token)

    def _what_falls_back(self) -> str:
        if not can_serve(self.config):
            return f"the {self.config.model_type} architecture"
        if not self._suits_engine:
            return "a model spread by a device_map"
        return f"requests past {batchable_length(self.config):,} tokens"

    def _tell_of_fallback(self, what: str) -> None:
        if not self._told_of_fallback:
            self._told_of_fallback = True
            message = f"The fast engine does not serve {what}; using transformers' own code, which is slower."
            warnings.warn(message, CotlabWarning, stacklevel=3)

    def _run_engine(self, jobs: list[TokenJob]) -> Iterator[TokenJob]:
        """The prompts of earlier calls are reused only if the weights are as they were then, and where they were."""
        if not jobs:
            return
        if (weights := (self.revision, self.device)) != self._cache_made_by:
            self.engine.forget()
        self._cache_made_by = weights
        yield from self.engine.run(jobs)

    def _completion(self, job: TokenJob, request: Request) -> Completion:
        spoken = job.generated[:-1] if job.generated[-1] in job.end_tokens else job.generated
        text = self.chat.decode(job.prompt, spoken)
        rendered, inside = self.render(request), self._starts_inside(request)
        return Completion(
            text[: invented_question_at(text, rendered, inside)],
            str(job.finish_reason),
            prompt_tokens=len(job.prompt),
            completion_tokens=len(job.generated),
            thinking_tokens=self.chat.count_thinking(job.prompt, spoken, inside),
            rendered=rendered,
        )

"""A transformers causal model behind the `Model` protocol."""

import warnings
from collections.abc import Iterator, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

from cotlab.errors import CotlabWarning, check_choice, check_integer
from cotlab.models.base import Completion, Request
from cotlab.models.local import checkpoint, fallback, hardware
from cotlab.models.local.chat import Chat
from cotlab.models.local.engine import Engine, can_serve
from cotlab.models.local.job import Job
from cotlab.models.local.linear import pack_linear_layers
from cotlab.models.stopping import invented_question_at
from cotlab.seeding import digest

BACKENDS = ("auto", "generate")
REPLY_RULES = 1
"""Raise this when a change to rendering, sampling or stopping alters replies, so that stored ones are not reused."""


class LocalModel:
    """The weights are loaded on first use, so a run whose replies are all stored never loads them."""

    def __init__(
        self,
        name: str,
        *,
        device: Any = None,
        dtype: Any = None,
        revision: str | None = None,
        batch_size: int | None = None,
        backend: str = "auto",
    ) -> None:
        check_choice("backend", backend, BACKENDS)
        self.name, self.backend = name, backend
        self.batch_size = None if batch_size is None else check_integer("batch_size", batch_size, minimum=1)
        self.device = hardware.choose_device(device)
        self.dtype = hardware.choose_dtype(dtype, self.device)
        self._source = str(Path(name).expanduser().absolute()) if Path(name).expanduser().is_dir() else name
        self.revision = checkpoint.resolve_revision(self._source, revision)
        self.config, self.tokenizer = checkpoint.load_config_and_tokenizer(self._source, self.revision)
        checkpoint.check_fits(name, self.config, self.device, self.dtype)
        self.chat = Chat(self.tokenizer)
        self._uses_engine = backend == "auto" and can_serve(self.config)
        self._told_of_fallback = backend == "generate"

    def __repr__(self) -> str:
        return (
            f"LocalModel({self.name!r}, device={self.run_settings['device']!r}, dtype={self.run_settings['dtype']!r})"
        )

    @property
    def run_settings(self) -> dict[str, str]:
        return {
            "revision": self.revision,
            "dtype": str(self.dtype).removeprefix("torch."),
            "device": str(self.device),
            "backend": "engine" if self._uses_engine else "generate",
        }

    @property
    def fingerprint(self) -> str:
        template = self.tokenizer.chat_template
        return digest(self.revision, str(self.dtype), self.device.type, template, REPLY_RULES)

    @cached_property
    def network(self) -> Any:
        """The transformers model."""
        network = checkpoint.load_network(self._source, self.revision, self.device, self.dtype)
        if self._uses_engine:
            pack_linear_layers(network)
        return network

    @cached_property
    def plain_network(self) -> Any:
        """One that passes gradients. On a CPU the engine's layers do not, so there it is a second copy."""
        if self._uses_engine and self.device.type == "cpu":
            return checkpoint.load_network(self._source, self.revision, self.device, self.dtype)
        return self.network

    @cached_property
    def engine(self) -> Engine:
        return Engine(self.network, self.batch_size)

    def complete(self, requests: Sequence[Request]) -> list[Completion]:
        finished = dict(self.stream(requests))
        return [finished[index] for index in range(len(finished))]

    def stream(self, requests: Sequence[Request]) -> Iterator[tuple[int, Completion]]:
        """Yields `(index, completion)` as replies finish."""
        jobs, context = [], self._context_length()
        for index, request in enumerate(requests):
            job = self.job(index, request)
            if job.max_tokens > 0:
                jobs.append(job)
            else:
                error = f"The prompt has {job.length:,} tokens, too long for the {context:,} that {self.name} takes."
                yield index, Completion(error=error)
        for job in self._generate(jobs):
            yield job.index, self._completion(job, self.chat.render(requests[job.index]))

    def count_tokens(self, request: Request) -> int:
        return len(self.chat.encode(self.chat.render(request)))

    def _context_length(self) -> int:
        config = self.config.get_text_config()
        lengths = (getattr(config, name, None) for name in ("max_position_embeddings", "max_seq_len", "seq_length"))
        return next((length for length in lengths if length), 2**31)

    def _batchable_length(self) -> int:
        """Some rotary embeddings switch with the longest row, so past this length a batch would change its rows."""
        rope = getattr(self.config.get_text_config(), "rope_parameters", None) or {}
        switches = rope.get("rope_type") == "longrope"
        return rope["original_max_position_embeddings"] if switches else self._context_length()

    @cached_property
    def _end_tokens(self) -> frozenset[int]:
        listed = self.network.generation_config.eos_token_id
        return frozenset(self.chat.end_tokens.union(listed if isinstance(listed, list) else [listed]) - {None})

    def job(self, index: int, request: Request) -> Job:
        """The request as tokens, with its stop rule. A reply also ends where the model's context does."""
        rendered = self.chat.render(request)
        prompt = self.chat.encode(rendered)

        def has_invented_a_question(generated: list[int]) -> bool:
            if "?" not in self.tokenizer.decode(generated[-1]):
                return False
            return invented_question_at(self.chat.decode(prompt, generated), rendered) is not None

        seed = digest(request.prompt, request.prefill, request.seed, request.sample)
        limit = min(request.max_tokens, self._context_length() - len(prompt))
        return Job(
            index, prompt, limit, self._end_tokens, has_invented_a_question, request.temperature, request.top_p, seed
        )

    def _generate(self, jobs: list[Job]) -> Iterator[Job]:
        if not jobs:
            return
        pad_token, limit = self.tokenizer.pad_token_id or self.tokenizer.eos_token_id or 0, self._batchable_length()
        # The fallback pads, so its rows must also fit the context at the width of the longest prompt.
        width = 0 if self._uses_engine else max(job.length for job in jobs)
        alone = [job for job in jobs if max(width, job.length) + job.max_tokens > limit]
        together = [job for job in jobs if max(width, job.length) + job.max_tokens <= limit]
        if (alone or not self._uses_engine) and not self._told_of_fallback:
            self._told_of_fallback = True
            what = (
                f"requests past {limit:,} tokens" if self._uses_engine else f"the {self.config.model_type} architecture"
            )
            message = f"The fast engine does not serve {what}; using transformers' generate, which is slower."
            warnings.warn(message, CotlabWarning, stacklevel=2)
        if self._uses_engine:
            yield from self.engine.run(together)
        else:
            yield from fallback.generate(self.network, together, self.batch_size or 16, pad_token)
        yield from fallback.generate(self.network, alone, 1, pad_token)

    def _completion(self, job: Job, rendered: str) -> Completion:
        spoken = job.generated[:-1] if job.generated[-1] in job.end_tokens else job.generated
        text = self.chat.decode(job.prompt, spoken)
        return Completion(
            text[: invented_question_at(text, rendered)],
            str(job.finish_reason),
            prompt_tokens=len(job.prompt),
            completion_tokens=len(job.generated),
        )

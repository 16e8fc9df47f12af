"""Asks a model for the replies that are not stored yet, within a limit on what they may cost."""

import sys
import warnings
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from tqdm import tqdm

from cotlab.errors import CotlabError, CotlabWarning, LimitReached, ModelError, ServiceError
from cotlab.models.base import Completion, Model, Request
from cotlab.models.store import CompletionStore, fingerprint_of, model_identity

BATCH_WITHOUT_STREAM = 8
"""A model with no `stream` is asked for this many replies at a time, unless it has a `batch_size` of its own."""
CHARACTERS_A_TOKEN = 3.5
NOT_ANSWERED = "not answered yet"


def prompt_tokens(model: Model, request: Request) -> int:
    """Exact for a local model, and an estimate for any other."""
    count = getattr(model, "count_tokens", None)
    return count(request) if count else round(len(request.text) / CHARACTERS_A_TOKEN) + 10


class Need(NamedTuple):
    model: str
    requests: int
    stored: int
    prompt_tokens: int
    max_completion_tokens: int


@dataclass
class Usage:
    """What a run's replies took, whether they were stored or are new."""

    replies: int = 0
    prompt_tokens: int = 0
    completion_tokens: int = 0
    cost: float | None = None
    served_by: dict[str, Counter[str]] = field(default_factory=dict)

    def add(self, model: Model, reply: Completion) -> None:
        self.replies += reply.error is None
        self.prompt_tokens += reply.prompt_tokens or 0
        self.completion_tokens += reply.completion_tokens or 0
        if reply.cost is not None:
            self.cost = (self.cost or 0.0) + reply.cost
        if reply.served_by:
            self.served_by.setdefault(model.name, Counter())[reply.served_by] += 1


@dataclass
class _Limit:
    name: str
    most: float
    spent: float = 0.0
    dearest: float = 0.0


class Collector:
    """One for a run. After a limit or a fatal error it has that in `stopped`, and gives only what is stored."""

    def __init__(
        self,
        store: CompletionStore | None = None,
        progress: bool = True,
        max_cost: float | None = None,
        max_total_tokens: int | None = None,
        dry_run: bool = False,
    ) -> None:
        self.store, self.progress, self.dry_run = store, progress, dry_run
        given = {"max_cost": max_cost, "max_total_tokens": max_total_tokens}
        self._limits = [_Limit(name, most) for name, most in given.items() if most is not None]
        self.usage = Usage()
        self.stopped: CotlabError | None = None
        self.failures: dict[str, str] = {}
        self.needs: list[Need] = []
        """In a dry run, what each call would have asked for."""

    def collect(self, model: Model, requests: Sequence[Request], keys: Sequence[str] = ()) -> list[Completion]:
        """A completion for each request, in order. The model sees each distinct request that is not stored, once."""
        identity = model_identity(model)
        keys = keys or [request.key(identity) for request in requests]
        wanted = dict(zip(keys, requests, strict=True))
        replies = self.store.read(set(wanted), copy=not self.dry_run) if self.store else {}
        if replies and fingerprint_of(model) is None:
            warnings.warn(
                f"Reusing {len(replies)} stored replies of {model.name}, which has no `fingerprint`. "
                "If it has changed since, give it one or use another folder.",
                CotlabWarning,
                stacklevel=2,
            )
        for key, reply in replies.items():
            self._count(model, wanted[key], reply)
        missing = [(key, request) for key, request in wanted.items() if key not in replies]
        if self.dry_run:
            read = sum(prompt_tokens(model, request) for _, request in missing)
            self.needs.append(Need(model.name, len(missing), len(replies), read, sum(r.max_tokens for _, r in missing)))
        elif missing and not self.stopped:
            try:
                self._ask(model, missing, replies)
            except (LimitReached, ServiceError) as error:
                self.stopped = error
        unanswered = Completion(error=NOT_ANSWERED)
        self.failures |= {key: cause for key, _ in missing if (cause := replies.get(key, unanswered).error)}
        return [replies.get(key, unanswered) for key in keys]

    def raise_if_stopped(self) -> None:
        if self.stopped:
            raise self.stopped

    def _ask(self, model: Model, missing: list[tuple[str, Request]], replies: dict[str, Completion]) -> None:
        with tqdm(
            total=len(replies) + len(missing),
            initial=len(replies),
            bar_format="{n_fmt}/{total_fmt} replies |{bar:24}| {elapsed} gone, about {remaining} left",
            smoothing=0,  # replies come in bursts, so the overall rate predicts better than the latest
            mininterval=1 if sys.stderr.isatty() else 5,
            miniters=1,
            disable=not self.progress,
        ) as bar:
            while missing:
                size = self._affordable(model, len(missing), sum(r.error is None for r in replies.values()))
                wave, missing = missing[:size], missing[size:]
                for index, arrived in _arrivals(model, [request for _, request in wave]):
                    key, request = wave[index]
                    replies[key] = _checked(model, arrived)
                    if self.store and replies[key].error is None:
                        self.store.add(key, model, request, replies[key])
                    self._count(model, request, replies[key])
                    bar.update()

    def _count(self, model: Model, request: Request, reply: Completion) -> None:
        self.usage.add(model, reply)
        for limit in self._limits:
            amount = (reply.cost or 0.0) if limit.name == "max_cost" else _tokens(model, request, reply)
            limit.spent, limit.dearest = limit.spent + amount, max(limit.dearest, amount)

    def _affordable(self, model: Model, wanted: int, answered: int) -> int:
        """Under a limit, requests go in waves that should use at most half of what is left, so that none is
        under way, paid for and lost, when the run stops. Waves start small, while the price is unknown."""
        size = wanted
        for limit in self._limits:
            if limit.name == "max_cost" and answered and self.usage.cost is None:
                raise LimitReached(f"{model.name} reports no cost, so max_cost cannot hold. Use max_total_tokens.")
            left = limit.most - limit.spent
            if left <= 0 or left < limit.dearest * (1 - 1e-9):
                raise LimitReached(
                    f"The run stopped at its limit: {limit.spent:,.6g} of {limit.name} {limit.most:,.6g} are used, "
                    f"and {wanted:,} requests are left. Raise the limit and run again: stored replies are reused."
                )
            fit = int(left / limit.dearest / 2) if limit.dearest else wanted
            size = max(1, min(size, fit, 4 * answered))
        return size


def _tokens(model: Model, request: Request, reply: Completion) -> float:
    """Estimated where the model does not count them, so that a limit holds all the same."""
    if reply.error:
        return 0
    read = reply.prompt_tokens or prompt_tokens(model, request)
    return read + (reply.completion_tokens or len(reply.text) / CHARACTERS_A_TOKEN)


def _arrivals(model: Model, requests: list[Request]) -> Iterator[tuple[int, Completion]]:
    if callable(stream := getattr(model, "stream", None)):
        for position, item in enumerate(stream(requests)):
            yield item if isinstance(item, tuple) else (position, item)  # bare completions come in order
        return
    size = getattr(model, "batch_size", None) or BATCH_WITHOUT_STREAM
    for start in range(0, len(requests), size):
        batch = requests[start : start + size]
        completions = list(model.complete(batch))
        if len(completions) != len(batch):
            raise ModelError(f"{model.name} gave {len(completions)} replies to {len(batch)} requests; give one each.")
        yield from enumerate(completions, start)


def _checked(model: Model, completion: Completion) -> Completion:
    if not isinstance(completion, Completion):
        raise ModelError(f"{model.name} gave a {type(completion).__name__}; return cotlab.Completion(text=...).")
    if completion.error is None and (completion.finish_reason == "error" or not isinstance(completion.text, str)):
        return Completion(error="the reply has no text or ended in an error")
    return completion

"""Asks a model for the replies that are not stored yet, within a limit on what they may cost."""

import sys
import time
from collections import Counter
from collections.abc import Callable, Collection, Generator, Sequence
from contextlib import AbstractContextManager, closing, nullcontext, suppress
from dataclasses import replace
from typing import NamedTuple, Protocol, TypeGuard

from tqdm import tqdm

from cotlab.errors import CotlabError, LimitReached, ModelError, ServiceError
from cotlab.models.acceptance import accepted
from cotlab.models.base import Attempt, Completion, Model, Request, check_continuations
from cotlab.models.budget import Budget, Usage, prompt_tokens
from cotlab.models.scores import Scorer, ScoreRequest
from cotlab.models.served.services import service_of
from cotlab.models.signals import signals_held
from cotlab.models.store import AbsentModel, CompletionStore, fingerprint_of, model_identity
from cotlab.seeding import digest

BATCH_WITHOUT_STREAM = 8
"""A model with no `stream` is asked for this many replies at a time, unless it has a `batch_size` of its own."""
BATCH_UNDER_A_LIMIT = 64
"""The same for a model with a `stream`, which without a limit gets all its requests at once."""
POLL_SECONDS = 0.2
NOT_ANSWERED = "not answered yet"


class Need(NamedTuple):
    model: str
    requests: int
    stored: int
    prompt_tokens: int
    max_completion_tokens: int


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
        self.usage = Usage()
        self.stopped: CotlabError | None = None
        self.failures: dict[str, str] = {}
        self.needs: list[Need] = []
        """In a dry run, what each call would have asked for."""
        self._budget = Budget(max_cost, max_total_tokens)
        self._replies: dict[str, Completion] = {}
        self._bills_counted: Counter[tuple[str, Completion]] = Counter()
        self._first_keys: set[str] = set()
        self._run = ""
        """A run is known by its first requests. What it stores later bears this mark, so that a resume finds it."""

    def collect(self, model: Model, requests: Sequence[Request], keys: Sequence[str] = ()) -> list[Completion]:
        """A completion for each request, in order. The model sees each distinct request that is not stored, once."""
        if not keys:
            identity = model_identity(model)
            keys = [request.key(identity) for request in requests]
        wanted = {key: request for key, request in zip(keys, requests, strict=True) if key not in self._replies}
        if wanted and not self._run:
            self._begin(wanted)
        missing = self._not_stored(model, wanted)
        stored = len(wanted) - len(missing)
        if stored and fingerprint_of(model) is None and not isinstance(model, AbsentModel):
            raise ModelError(
                f"{model.name} has no `fingerprint`, so its {stored:,} stored replies may be another version's. "
                "Give it one, such as fingerprint = 'v1', or use another folder."
            )
        if self.dry_run:
            new = [request for key, request in missing.items() if key not in self.failures]
            read = sum(prompt_tokens(model, request) for request in new)
            self.needs.append(Need(model.name, len(new), stored, read, sum(request.max_tokens for request in new)))
        self.failures |= {key: NOT_ANSWERED for key in missing if key not in self.failures}
        if missing and not self.dry_run and not self.stopped:
            try:
                with _progress_bar(stored, len(wanted), self.progress) as bar:
                    self._share_out(model, missing, bar)
            except (LimitReached, ServiceError) as error:
                self.stopped = error
        return [self._replies.get(key) or Completion(error=self.failures[key]) for key in keys]

    def score(self, model: Model, requests: Sequence[Request], continuations: Sequence[str]) -> list[float]:
        """`model.score`, stored like replies. NaN where a dry run or a stop left one unasked."""
        check_continuations(requests, continuations)
        replies = self.collect(Scorer(model), list(map(ScoreRequest.of, requests, continuations)))
        return [float("nan" if reply.error else reply.text) for reply in replies]

    def raise_if_stopped(self) -> None:
        if self.stopped:
            raise self.stopped

    def _begin(self, keys: Collection[str]) -> None:
        self._first_keys, self._run = set(keys), digest(sorted(keys))
        for key, paid in self.store.paid_by(self._run) if self.store and self._budget.limits else ():
            self._budget.count_ahead(key, paid)

    def _not_stored(self, model: Model, wanted: dict[str, Request]) -> dict[str, Request]:
        """Takes in and counts what the store has on these requests, and gives the rest."""
        if self.store and wanted:
            for key in wanted:
                self._budget.come_to(key)
            for key, reply in self.store.read(set(wanted), copy=not self.dry_run).items():
                self._count(model, key, wanted[key], reply, is_new=False)
            for key, bill in (Counter(self.store.bills(wanted)) - self._bills_counted).elements():
                self._count(model, key, wanted[key], bill, is_new=False)
        return {key: request for key, request in wanted.items() if key not in self._replies}

    def _share_out(self, model: Model, missing: dict[str, Request], bar: tqdm) -> None:
        """Asks for what no other run on the folder is asking for, and waits for the rest."""
        told = False
        while missing:
            with self._claim(model, missing) as free:
                is_worth_a_look = free or not (self.store and self.store.reuse)  # other folders are read whole
                unanswered = self._not_stored(model, missing) if is_worth_a_look else missing
                bar.update(len(missing) - len(unanswered))
                self._ask(model, {key: request for key, request in unanswered.items() if key in free}, bar)
            missing = {key: request for key, request in unanswered.items() if key not in free}
            if missing and not free:
                if not told and self.progress:
                    bar.write("Another run on this folder is asking for the same replies. Waiting for it.", sys.stderr)
                told = True
                time.sleep(POLL_SECONDS)

    def _claim(self, model: Model, keys: Collection[str]) -> AbstractContextManager[Collection[str]]:
        return self.store.claim(keys) if self.store and not isinstance(model, AbsentModel) else nullcontext(keys)

    def _ask(self, model: Model, missing: dict[str, Request], bar: tqdm) -> None:
        keys, requests = list(missing), list(missing.values())
        left = len(keys)
        recorded = AbsentModel(model.name, fingerprint_of(model))  # a fingerprint may be slow to work out
        while left:
            if not (room := self._budget.room(model)):
                raise self._budget.refusal(model, left)
            start = len(keys) - left
            if _is_paced(model):
                attempts, size = model.paced(requests[start:], lambda: self._budget.room(model)), left
            elif callable(getattr(model, "stream", None)):
                most = getattr(model, "batch_size", None) or BATCH_UNDER_A_LIMIT
                size = min(left, room, most) if self._budget.limits else left
                attempts = _streamed(model, requests[start : start + size])
            else:
                size = min(left, room, getattr(model, "batch_size", None) or BATCH_WITHOUT_STREAM)
                attempts = _completed(model, requests[start : start + size])
            settled = 0
            with closing(attempts):
                for attempt in attempts:
                    with signals_held(tell=False):
                        position = start + attempt.position
                        self._keep(model, recorded, keys[position], requests[position], attempt)
                    settled += attempt.is_last
                    bar.update(attempt.is_last)
            if settled < size and not self._budget.room(model):
                raise self._budget.refusal(model, left - settled)
            left -= size

    def _keep(self, model: Model, recorded: Model, key: str, request: Request, attempt: Attempt) -> None:
        completion = attempt.completion
        if completion.error is None and completion.rendered is None and not _is_paced(model):
            completion = replace(completion, rendered=_rendered(model, request))
        if completion.error is None or attempt.is_billed:
            if self.store:
                self.store.add(key, recorded, request, completion, None if key in self._first_keys else self._run)
            self._count(model, key, request, completion, is_new=True)
        if completion.error is not None and attempt.is_last:
            self.failures[key] = completion.error

    def _count(self, model: Model, key: str, request: Request, paid: Completion, is_new: bool) -> None:
        self.usage.add(model, paid)
        self._budget.count(model, request, paid, is_new)
        if paid.error is None:
            self._replies[key] = paid
            self.failures.pop(key, None)
        else:
            self._bills_counted[key, paid] += 1


class _Paced(Model, Protocol):
    """A served model: it reports every attempt, and sends one only while fewer than `room()` are under way."""

    def paced(self, requests: Sequence[Request], room: Callable[[], int]) -> Generator[Attempt, None, None]: ...


def _is_paced(model: Model) -> TypeGuard[_Paced]:
    return hasattr(model.__class__, "paced")  # not a user's wrapper that passes unknown names on to a served model


def _rendered(model: Model, request: Request) -> str | None:
    """It is only for display, so no fault in a user's `render` may cost the reply."""
    with suppress(Exception):
        if isinstance(text := model.render(request), str):  # type: ignore[attr-defined]
            return text
    return None


def _progress_bar(done: int, total: int, shown: bool) -> tqdm:
    return tqdm(
        total=total,
        initial=done,
        bar_format="{desc}{n_fmt}/{total_fmt} replies |{bar:24}| {elapsed} gone, about {remaining} left",
        smoothing=0,  # replies come in bursts, so the overall rate predicts better than the latest
        mininterval=1 if sys.stderr.isatty() else 5,
        miniters=1,
        disable=not shown,
    )


def _streamed(model: Model, requests: list[Request]) -> Generator[Attempt, None, None]:
    for position, item in enumerate(model.stream(requests)):  # type: ignore[attr-defined]
        yield _checked(model, *(item if isinstance(item, tuple) else (position, item)))  # bare ones come in order


def _completed(model: Model, requests: list[Request]) -> Generator[Attempt, None, None]:
    with signals_held():
        completions = list(model.complete(requests))
        if len(completions) != len(requests):
            raise ModelError(
                f"{model.name} gave {len(completions)} replies to {len(requests)} requests; give one each."
            )
        yield from (_checked(model, *numbered) for numbered in enumerate(completions))


def _checked(model: Model, position: int, completion: Completion) -> Attempt:
    if not isinstance(completion, Completion):
        raise ModelError(f"{model.name} gave a {type(completion).__name__}; return cotlab.Completion(text=...).")
    reply = accepted(completion, is_served=service_of(model.name) is not None)
    return Attempt(position, reply, may_be_billed=completion.error is None)

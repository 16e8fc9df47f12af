"""Asks a model for the replies that are not stored yet, within a limit on what they may cost."""

import sys
from collections import Counter
from collections.abc import Collection, Sequence
from contextlib import closing, nullcontext, suppress
from dataclasses import replace
from typing import NamedTuple

from tqdm import tqdm

from cotlab.errors import CotlabError, LimitReached, ModelError, ServiceError
from cotlab.models.acceptance import accepted
from cotlab.models.base import Attempts, Completion, Model, Request, RequestAttempt, check_continuations
from cotlab.models.budget import UNLIMITED, Budget, Usage
from cotlab.models.locking import locked
from cotlab.models.scores import ScoreRequest, ScoringModel
from cotlab.models.served.services import service_of
from cotlab.models.signals import signals_held
from cotlab.models.store import AbsentModel, CompletionStore, model_identity
from cotlab.seeding import digest

BATCH_WITHOUT_STREAM = 8
"""A model with no `stream` is asked for this many replies at a time, unless it has a `batch_size` of its own."""
BATCH_UNDER_A_LIMIT = 64
"""The same for a model with a `stream`, which without a limit gets all its requests at once."""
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
        if self.dry_run:
            new = [request for key, request in missing.items() if key not in self.failures]
            read = sum(model.count_tokens(request) for request in new)
            self.needs.append(Need(model.name, len(new), stored, read, sum(request.max_tokens for request in new)))
        self.failures |= {key: NOT_ANSWERED for key in missing if key not in self.failures}
        if missing and not self.dry_run and not self.stopped:
            store = None if isinstance(model, AbsentModel) else self.store  # reading a folder takes no lock
            try:
                with locked(store.folder.parent) if store else nullcontext():
                    if missing := self._not_stored(model, missing):  # another run may have asked for some meanwhile
                        self._ask(model, missing, len(wanted))
            except (LimitReached, ServiceError) as error:
                self.stopped = error
        return [self._replies.get(key) or Completion(error=self.failures[key]) for key in keys]

    def score(self, model: Model, requests: Sequence[Request], continuations: Sequence[str]) -> list[float]:
        """`model.score`, stored like replies. NaN where a dry run or a stop left one unasked."""
        check_continuations(requests, continuations)
        replies = self.collect(ScoringModel(model), list(map(ScoreRequest.of, requests, continuations)))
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
                self._budget.uncount_ahead(key)
            for key, reply in self.store.read(wanted, copy=not self.dry_run).items():
                self._count(model, key, wanted[key], reply, is_new=False)
            for key, bill in (Counter(self.store.bills(wanted)) - self._bills_counted).elements():
                self._count(model, key, wanted[key], bill, is_new=False)
        return {key: request for key, request in wanted.items() if key not in self._replies}

    def _ask(self, model: Model, missing: dict[str, Request], total: int) -> None:
        keys, requests = list(missing), list(missing.values())
        left = len(keys)
        recorded = AbsentModel(model.name, model.fingerprint)  # a fingerprint may be slow to work out
        if model.paced:
            attempts = model.paced(requests, lambda: self._budget.room(model))
        else:
            attempts = self._in_batches(model, requests)
        with _progress_bar(total - left, total, self.progress) as bar, closing(attempts):
            for attempt in attempts:
                with signals_held(tell=False):
                    self._keep(model, recorded, keys[attempt.position], requests[attempt.position], attempt)
                left -= attempt.is_last
                bar.update(attempt.is_last)
        if left and not self._budget.room(model):
            raise self._budget.refusal(model, left)

    def _in_batches(self, model: Model, requests: list[Request]) -> Attempts:
        """Ends early when the budget has no more room."""
        streams, most = callable(model.stream), model.batch_size or BATCH_WITHOUT_STREAM
        if streams:
            most = (model.batch_size or BATCH_UNDER_A_LIMIT) if self._budget.limits else UNLIMITED
        start = 0
        while batch := requests[start : start + min(most, self._budget.room(model))]:
            with nullcontext() if streams else signals_held():  # a batch that is interrupted is lost whole
                for order, item in enumerate(model.stream(batch) if streams else _completed(model, batch)):
                    position, completion = item if streams and isinstance(item, tuple) else (order, item)
                    yield _checked(model, start + position, completion)
            start += len(batch)

    def _keep(self, model: Model, recorded: Model, key: str, request: Request, attempt: RequestAttempt) -> None:
        completion = attempt.completion
        if completion.error is None and completion.rendered is None and not model.paced:
            with suppress(Exception):  # it is only for display, so no fault in a user's `render` may cost the reply
                if isinstance(text := model.render(request), str):
                    completion = replace(completion, rendered=text)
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


def _completed(model: Model, requests: list[Request]) -> list[Completion]:
    completions = list(model.complete(requests))
    if len(completions) != len(requests):
        raise ModelError(f"{model.name} gave {len(completions)} replies to {len(requests)} requests; give one each.")
    return completions


def _checked(model: Model, position: int, completion: Completion) -> RequestAttempt:
    if not isinstance(completion, Completion):
        raise ModelError(f"{model.name} gave a {type(completion).__name__}; return cotlab.Completion(text=...).")
    reply = accepted(completion, is_served=service_of(model.name) is not None)
    return RequestAttempt(position, reply, may_be_billed=completion.error is None)

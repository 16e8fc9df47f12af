"""Decides when each attempt sets out: many at once, again after a fault, and never more than there is room for."""

import heapq
import queue
import time
from collections import Counter, deque
from collections.abc import Callable, Coroutine, Sequence
from concurrent.futures import Future
from dataclasses import replace
from typing import Any

from cotlab.errors import ServiceError
from cotlab.models.base import REFUSAL, Attempts, Completion, RequestAttempt, Room
from cotlab.models.served import faults
from cotlab.models.served.connection import start

Job = Callable[[], Coroutine[Any, Any, Completion]]
FAILURES_IN_A_ROW = 100
"""After so many requests have failed for good, with no success between them, the run stops."""
POLL_SECONDS = 0.1


class Pacer:
    """For one list of jobs. All decisions are made on the caller's thread, after it has counted what came back."""

    def __init__(self, jobs: Sequence[Job], concurrency: int, attempts: int) -> None:
        self.jobs, self.concurrency, self.attempts = jobs, concurrency, attempts
        self._unsent = deque(range(len(jobs)))
        self._retries: list[tuple[float, int]] = []
        self._tries: Counter[int] = Counter()
        self._tries_by_fault: Counter[tuple[int, type]] = Counter()
        self._width = float(concurrency)
        """The most attempts under way. A rate limit halves it, and each reply adds a half."""
        self._paused_until = self._slowed_at = 0.0
        self._failures_in_a_row = 0
        self._fatal: BaseException | None = None

    def run(self, room: Room) -> Attempts:
        """Ends early when `room()` is 0, and raises after a fatal fault: both only once nothing is under way."""
        flying: dict[Future[Completion], tuple[int, float]] = {}
        landed: queue.SimpleQueue[Future[Completion]] = queue.SimpleQueue()
        try:
            while flying or (not self._fatal and room() and (self._retries or self._unsent)):
                if landed.empty() and (position := self._next_to_send(len(flying), room())) is not None:
                    future = start(self.jobs[position]())
                    flying[future] = position, time.monotonic()
                    future.add_done_callback(landed.put)
                    continue
                try:
                    future = landed.get(timeout=POLL_SECONDS)
                except queue.Empty:
                    continue
                yield self._settle(future, *flying.pop(future))
        finally:
            for future in flying:
                future.cancel()
        if self._fatal:
            raise self._fatal

    def _next_to_send(self, under_way: int, room: int) -> int | None:
        now = time.monotonic()
        if self._fatal or now < self._paused_until or under_way >= min(int(self._width), room):
            return None
        if self._retries and self._retries[0][0] <= now:
            return heapq.heappop(self._retries)[1]
        return self._unsent.popleft() if self._unsent and under_way + len(self._retries) < self.concurrency else None

    def _settle(self, future: Future[Completion], position: int, sent_at: float) -> RequestAttempt:
        fault, now = future.exception(), time.monotonic()
        if fault is None:
            return self._answered(position, future.result())
        if not isinstance(fault, faults.ServiceFault):
            self._fatal = self._fatal or fault
            return RequestAttempt(position, Completion(error=str(fault)), is_last=False)
        if isinstance(fault, faults.Refusal):
            read = fault.paid.prompt_tokens or 0  # an error that gives no account is free
            return self._answered(position, replace(fault.paid, finish_reason=REFUSAL, prompt_tokens=read))
        if isinstance(fault, faults.SlowDown):
            self._paused_until = max(self._paused_until, now + fault.seconds)
            if sent_at >= self._slowed_at:  # the refusals of one burst count once
                self._width, self._slowed_at = max(1.0, self._width / 2), now

        failed = RequestAttempt(position, replace(fault.paid, error=str(fault)), False, fault.may_be_billed)
        self._tries[position] += 1
        self._tries_by_fault[position, type(fault)] += 1
        if self._tries[position] < self.attempts and self._tries_by_fault[position, type(fault)] < fault.most_attempts:
            heapq.heappush(self._retries, (now + faults.backoff(self._tries[position]), position))
            return failed
        if isinstance(fault, faults.Empty):
            return self._answered(position, fault.paid)
        if isinstance(fault, faults.Fatal | faults.Unreachable):
            self._fatal = self._fatal or ServiceError(str(fault))
            return failed
        self._failures_in_a_row += 1
        if self._failures_in_a_row >= FAILURES_IN_A_ROW:
            self._fatal = self._fatal or ServiceError(f"{FAILURES_IN_A_ROW} requests in a row failed. {fault}")
        return failed._replace(is_last=True)

    def _answered(self, position: int, reply: Completion) -> RequestAttempt:
        self._width = min(self.concurrency, self._width + 0.5)
        self._failures_in_a_row = 0
        return RequestAttempt(position, reply)

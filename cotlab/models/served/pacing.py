"""Decides when each attempt sets out: many at once, again after a fault, and never more than there is room for."""

import heapq
import queue
import time
from collections import Counter
from collections.abc import Callable, Coroutine, Generator, Sequence
from concurrent.futures import Future
from dataclasses import dataclass, replace
from typing import Any

from cotlab.errors import ServiceError
from cotlab.models.base import REFUSAL, Completion, RequestAttempt
from cotlab.models.served import faults
from cotlab.models.served.connection import Connection, start

Send = Callable[[], Coroutine[Any, Any, Completion]]
ATTEMPTS_TO_FIND_A_SERVER = 3
ATTEMPTS_AT_AN_EMPTY_REPLY = 2
ATTEMPTS_AT_AN_UNUSABLE_REPLY = 3
FAILURES_IN_A_ROW = 100
"""After so many requests have failed for good, with no success between them, the run stops."""
POLL_SECONDS = 0.1


class Gate:
    """Limits the requests under way. Told to slow down, it pauses all of them and halves the limit."""

    def __init__(self, most: int) -> None:
        self.most, self.limit = most, float(most)
        self.closed_until, self._slowed_at = 0.0, 0.0

    def slow_down(self, seconds: float, sent_at: float) -> None:
        now = time.monotonic()
        self.closed_until = max(self.closed_until, now + seconds)
        if sent_at >= self._slowed_at:  # the refusals of one burst count once
            self.limit, self._slowed_at = max(1.0, self.limit / 2), now

    def speed_up(self) -> None:
        self.limit = min(self.most, self.limit + 0.5)


@dataclass
class Pacer:
    """For one list of jobs. All decisions are made on the caller's thread, after it has counted what came back."""

    connection: Connection
    gate: Gate
    attempts: int
    backoff: Callable[[int], float]

    def __post_init__(self) -> None:
        self._tries: Counter[int] = Counter()
        self._empties: Counter[int] = Counter()
        self._retries: list[tuple[float, int]] = []
        self._failures_in_a_row = 0
        self._fatal: BaseException | None = None

    def run(self, jobs: Sequence[Send], room: Callable[[], int]) -> Generator[RequestAttempt, None, None]:
        """Ends early when `room()` is 0, and raises after a fatal fault: both only once nothing is under way."""
        flying: dict[Future[Completion], tuple[int, float]] = {}
        landed: queue.SimpleQueue[Future[Completion]] = queue.SimpleQueue()
        begun = 0
        try:
            while flying or (not self._fatal and room() and (self._retries or begun < len(jobs))):
                now = time.monotonic()
                may_send = not self._fatal and landed.empty() and now >= self.gate.closed_until
                if may_send and len(flying) < min(int(self.gate.limit), room()):
                    position = None
                    if self._retries and self._retries[0][0] <= now:
                        position = heapq.heappop(self._retries)[1]
                    elif begun < len(jobs) and len(flying) + len(self._retries) < self.gate.most:
                        position, begun = begun, begun + 1
                    if position is not None:
                        flying[future := start(jobs[position]())] = position, now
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

    def _settle(self, future: Future[Completion], position: int, sent_at: float) -> RequestAttempt:
        self._tries[position] += 1
        fault = future.exception()
        if fault is None:
            return self._answered(position, future.result())
        if not isinstance(fault, faults.ServiceFault):
            self._fatal = self._fatal or fault
            return RequestAttempt(position, Completion(error=str(fault)), is_last=False)
        if isinstance(fault, faults.Refusal):
            read = fault.paid.prompt_tokens or 0  # an error that gives no account is free
            return self._answered(position, replace(fault.paid, finish_reason=REFUSAL, prompt_tokens=read))
        if isinstance(fault, faults.SlowDown):
            self.gate.slow_down(fault.seconds or 0.0, sent_at)
        self._empties[position] += isinstance(fault, faults.Empty)
        failed = RequestAttempt(position, replace(fault.paid, error=str(fault)), False, fault.may_be_billed)
        if self._may_try_again(position, fault):
            heapq.heappush(self._retries, (time.monotonic() + self.backoff(self._tries[position]), position))
            return failed
        if isinstance(fault, faults.Empty):
            return self._answered(position, fault.paid)
        if isinstance(fault, faults.Fatal | faults.Unreachable):
            self._fatal = self._fatal or ServiceError(str(fault))
            return failed
        self._failures_in_a_row += 1
        if self._failures_in_a_row >= FAILURES_IN_A_ROW:
            message = f"{FAILURES_IN_A_ROW} requests in a row failed, so the run stops. {fault}"
            self._fatal = self._fatal or ServiceError(message)
        return failed._replace(is_last=True)

    def _answered(self, position: int, reply: Completion) -> RequestAttempt:
        self.gate.speed_up()
        self._failures_in_a_row = 0
        return RequestAttempt(position, reply)

    def _may_try_again(self, position: int, fault: faults.ServiceFault) -> bool:
        if isinstance(fault, faults.Empty) and self._empties[position] >= ATTEMPTS_AT_AN_EMPTY_REPLY:
            return False
        if isinstance(fault, faults.Unusable) and self._tries[position] >= ATTEMPTS_AT_AN_UNUSABLE_REPLY:
            return False
        is_absent = isinstance(fault, faults.Unreachable) and not self.connection.has_answered
        most = min(self.attempts, ATTEMPTS_TO_FIND_A_SERVER) if is_absent else self.attempts
        return isinstance(fault, faults.Passing) and self._tries[position] < most

"""Many requests at once, on threads, since `asyncio.run` fails inside Jupyter."""

import queue
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")
GRACE_SECONDS = 3.0
"""After a stop, requests under way are paid for, so their replies are awaited this long."""


class Stopped(Exception):
    """The run is over, so this request is not sent."""


class Gate:
    """Limits the requests under way. Told to slow down, it pauses all of them and halves the limit."""

    def __init__(self, most: int) -> None:
        self.most, self.limit, self.stopped = most, float(most), threading.Event()
        self._busy, self._closed_until, self._slowed_at = 0, 0.0, 0.0
        self._changed = threading.Condition()

    @contextmanager
    def turn(self) -> Iterator[float]:
        """Waits for room, and gives the time at which the request set out."""
        with self._changed:
            while not self.stopped.is_set():
                pause = self._closed_until - time.monotonic()
                if pause <= 0 and self._busy < int(self.limit):
                    break
                self._changed.wait(pause if pause > 0 else 0.5)
            else:
                raise Stopped
            self._busy += 1
        try:
            yield time.monotonic()
        finally:
            with self._changed:
                self._busy -= 1
                self._changed.notify(2)

    def slow_down(self, seconds: float, set_out: float) -> None:
        with self._changed:
            now = time.monotonic()
            self._closed_until = max(self._closed_until, now + seconds)
            if set_out >= self._slowed_at:  # the refusals of one burst count once
                self.limit, self._slowed_at = max(1.0, self.limit / 2), now

    def speed_up(self) -> None:
        with self._changed:
            self.limit = min(self.most, self.limit + 0.5)

    def stop(self) -> None:
        with self._changed:
            self.stopped.set()
            self._changed.notify_all()


def as_finished(work: Callable[[Item], Result], items: Sequence[Item], gate: Gate) -> Iterator[tuple[int, Result]]:
    """Yields `(index, work(item))`. An exception or Ctrl-C stops the rest, and is raised after the late results.

    An executor would not do: the interpreter cannot exit while one of its threads waits for a slow server.
    """
    waiting, lock = iter(enumerate(items)), threading.Lock()
    results: queue.SimpleQueue[tuple[int, Result] | Exception | None] = queue.SimpleQueue()

    def serve() -> None:
        try:
            while not gate.stopped.is_set():
                with lock:
                    task = next(waiting, None)
                if task is None:
                    break
                results.put((task[0], work(task[1])))
        except Stopped:
            pass
        except Exception as error:
            results.put(error)
            gate.stop()
        results.put(None)

    running = min(gate.most, len(items))
    failure: BaseException | None = None
    deadline = float("inf")
    try:
        for _ in range(running):
            threading.Thread(target=serve, daemon=True).start()
        while running and (time.monotonic() < deadline or not results.empty()):
            try:
                result: tuple[int, Result] | BaseException | None = results.get(timeout=0.2)
            except queue.Empty:
                continue
            except KeyboardInterrupt as interrupt:
                gate.stop()
                result = interrupt
            if result is None:
                running -= 1
            elif isinstance(result, tuple):
                yield result
            elif failure is None:
                failure, deadline = result, time.monotonic() + GRACE_SECONDS
    finally:
        gate.stop()
    if failure is not None:
        raise failure

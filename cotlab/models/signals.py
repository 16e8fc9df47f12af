"""Puts off Ctrl-C, SIGTERM and SIGHUP while replies that are paid for are under way."""

import signal
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

WAITING = "\nWaiting for the replies under way, to store what is paid for. Press Ctrl-C again to stop at once."
_HELD = [getattr(signal, name) for name in ("SIGINT", "SIGTERM", "SIGHUP") if hasattr(signal, name)]


@contextmanager
def signals_held(tell: bool = True) -> Iterator[set[int]]:
    """Gives the signals received so far, which take effect when the block ends. A second one does so at once.

    A `KeyboardInterrupt` could be caught only where it is expected. A handler also covers every line between.
    """
    received: set[int] = set()
    usual: dict[int, Any] = {}

    def restore() -> None:
        for number, handler in usual.items():
            signal.signal(number, handler)

    def hold(number: int, _: object) -> None:
        # SIGTERM after Ctrl-C is no second wish: a supervisor passes the first on in that way.
        # Nor is a second SIGHUP: a terminal that closes sends one, and its shell another.
        if (number in received and signal.Signals(number).name != "SIGHUP") or (received and number == signal.SIGINT):
            restore()
            received.discard(number)
            signal.raise_signal(number)
        elif tell and not received:
            with suppress(RuntimeError, OSError):  # the signal may have come in the middle of another write
                print(WAITING, file=sys.stderr, flush=True)
        received.add(number)

    try:
        for number in _HELD if threading.current_thread() is threading.main_thread() else ():
            if (handler := signal.getsignal(number)) not in (signal.SIG_IGN, None):
                usual[number] = handler
                signal.signal(number, hold)
        yield received
    finally:
        restore()
        for pending in sorted(received, reverse=True):
            signal.raise_signal(pending)

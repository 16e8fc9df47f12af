"""Ends a sweep's jobs with the sweep. A job's kernel has a session of its own, so no signal reaches it by itself."""

import os
import signal
import sys
import threading
import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil

GRACE = 5
"""The seconds that a job gets to store the replies under way, where nobody is there to wait for them."""
SIGTERM_KILLS = sys.platform == "win32"
"""There another process's SIGTERM cannot be handled. So a kernel watches the file, and raises the signal itself."""


class Stop:
    """Two files in the sweep's folder, which its jobs see from any machine."""

    def __init__(self, folder: Path) -> None:
        self._soon, self._now = (folder / f".stop-{uuid.uuid4().hex}" for _ in range(2))

    @property
    def is_asked(self) -> bool:
        return self._soon.exists()

    def ask(self, at_once: bool = False) -> None:
        for path in (self._soon, self._now) if at_once else (self._soon,):
            with suppress(OSError):  # then the jobs end when this process does
                path.touch()

    def clear(self) -> None:
        """Only once every job has ended."""
        for path in (self._soon, self._now):
            path.unlink(missing_ok=True)

    @contextmanager
    def obeyed(self, orphaned: threading.Event) -> Iterator[None]:
        """For a job's process. Its kernel gets one SIGTERM, on which a run sends nothing more and stores the rest."""
        ended, told = threading.Event(), set[psutil.Process]()
        if SIGTERM_KILLS:
            os.environ["PYTHONSTARTUP"] = str(Path(__file__).with_name("kernel_start.py"))
            os.environ["COTLAB_STOP_FILE"] = str(self._soon.absolute())

        def watch() -> None:
            last_seen = time.monotonic()
            while not ended.wait(0.05):
                last_seen = last_seen if orphaned.is_set() else time.monotonic()
                at_once = self._now.exists() or time.monotonic() - last_seen > GRACE
                for child in psutil.Process().children(recursive=True) if self.is_asked or orphaned.is_set() else ():
                    with suppress(psutil.Error):
                        if at_once:
                            child.kill()
                        elif SIGTERM_KILLS:
                            self.ask()
                        elif child not in told:
                            child.terminate()
                    told.add(child)

        threading.Thread(target=watch, daemon=True).start()
        try:
            yield
        finally:
            ended.set()
            for child in told.copy() if SIGTERM_KILLS else ():  # what the kernel started has heard of nothing
                with suppress(psutil.Error):
                    child.kill()


@contextmanager
def exit_on_signals() -> Iterator[None]:
    """SIGTERM and SIGHUP raise `SystemExit`, so that there is a chance to stop the jobs. `nohup` still holds."""
    names = ("SIGTERM", "SIGHUP") if threading.current_thread() is threading.main_thread() else ()
    numbers = [getattr(signal, name) for name in names if hasattr(signal, name)]
    before = {n: handler for n in numbers if (handler := signal.getsignal(n)) not in (signal.SIG_IGN, None)}
    for number in before:
        signal.signal(number, lambda received, _: sys.exit(128 + received))
    try:
        yield
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)

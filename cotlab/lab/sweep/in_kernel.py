"""Runs in a job's kernel before its first cell. No signal to the sweep reaches a kernel, which has its own session.

The job goes on while the process that started it lives and its permit exists: a file, which any machine can see.
"""

import os
import signal
import sys
import threading
import time
from contextlib import suppress
from pathlib import Path

import psutil

GRACE = 5
"""The seconds that a job gets to store the replies under way, where nobody is there to wait for them."""


def start(environment: dict[str, str], permit: str, starter: int) -> None:
    os.environ.update(environment)
    threading.Thread(target=_obey, args=(Path(permit), starter), daemon=True).start()


def _obey(permit: Path, starter: int) -> None:
    """On SIGTERM a run sends nothing more, and stores what is under way. It has until the permit's folder goes."""
    _wait_while_there(permit, starter)
    for child in psutil.Process().children(recursive=True):
        with suppress(psutil.Error):
            child.terminate()
    if sys.platform == "win32":  # there `os.kill` gives a handler no chance
        signal.raise_signal(signal.SIGTERM)
    else:
        os.kill(os.getpid(), signal.SIGTERM)
    _wait_while_there(permit.parent, starter)
    if permit.parent.exists():  # the starter was killed outright
        time.sleep(GRACE)
    os._exit(1)


def _wait_while_there(path: Path, pid: int) -> None:
    with suppress(psutil.NoSuchProcess):
        while path.exists() and psutil.Process(pid).status() != psutil.STATUS_ZOMBIE:
            time.sleep(0.05)

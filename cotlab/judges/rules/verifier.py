"""Asks math-verify in a process of its own, since nothing else can stop a comparison that runs away.

math-verify's own limit needs signals, or on Windows `multiprocessing`, which would run the user's script again.
"""

import atexit
import json
import os
import subprocess
import sys
import threading
from contextlib import suppress
from functools import lru_cache
from pathlib import Path

from cotlab.errors import CotlabError

SECONDS = 10.0
"""For one comparison. Starting the process does not count."""

_lock = threading.Lock()
_workers: dict[int, subprocess.Popen[str]] = {}
"""By the id of the process that started it: a forked copy must not share its parent's pipes."""


@lru_cache(maxsize=20_000)
def verify(gold: str, given: str) -> bool | None:
    """Whether two pieces of LaTeX are equal. None if that was not decided in time."""
    with _lock:
        answer = ""
        try:
            worker = _worker()
            assert worker.stdin and worker.stdout
            print(json.dumps([gold, given, SECONDS]), file=worker.stdin, flush=True)
            answer = worker.stdout.readline()
        finally:
            if not answer:  # also after Ctrl-C, or the next question would get this one's answer
                _stop()
    return json.loads(answer) if answer else None


def _worker() -> subprocess.Popen[str]:
    if (running := _workers.get(os.getpid())) and running.poll() is None:
        return running
    _stop()
    worker = _workers[os.getpid()] = subprocess.Popen(
        [sys.executable, "-P", str(Path(__file__).with_name("verifier_process.py"))],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.DEVNULL,
        text=True,
        env={**os.environ, "PYTHONPATH": os.pathsep.join(map(str, sys.path))},
    )
    assert worker.stdout
    if (greeting := worker.stdout.readline().strip()) != "ready":
        raise CotlabError(
            f"Expressions need math-verify, which did not start ({greeting}). Run: pip install math-verify"
        )
    return worker


@atexit.register
def _stop() -> None:
    if worker := _workers.pop(os.getpid(), None):
        with suppress(OSError), worker:
            worker.kill()

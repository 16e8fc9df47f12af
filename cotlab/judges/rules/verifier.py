"""Asks math-verify in a process of its own, since nothing else can stop a comparison that runs away.

math-verify's own limit needs signals, or on Windows `multiprocessing`, which would run the user's script again.
"""

import atexit
import faulthandler
import json
import os
import re
import subprocess
import sys
import threading
from contextlib import suppress
from dataclasses import replace
from functools import lru_cache
from typing import Any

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
        [sys.executable, "-P", __file__],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.DEVNULL,
        text=True,
        env={**os.environ, "PYTHONPATH": os.pathsep.join(map(str, sys.path))},
    )
    assert worker.stdout
    if (greeting := worker.stdout.readline().strip()) != "ready":
        raise CotlabError(f"math-verify did not start ({greeting}). For expressions, run: pip install math-verify")
    return worker


@atexit.register
def _stop() -> None:
    if worker := _workers.pop(os.getpid(), None):
        with suppress(OSError), worker:
            worker.kill()


def _numbers_of(parsed: Any) -> list[Any] | None:
    """The values of a number, or of a tuple, set, interval or matrix of them, in order of size. Otherwise None."""
    from sympy import Expr, FiniteSet, Interval, MatrixBase, Tuple

    if isinstance(parsed, MatrixBase | Tuple | FiniteSet):
        parts = list(parsed)
    else:
        parts = [parsed.start, parsed.end] if isinstance(parsed, Interval) else [parsed]
    if not all(isinstance(part, Expr) and part.is_number for part in parts):
        return None
    return sorted(parts, key=lambda part: part.evalf(10).as_real_imag())


def _differ(gold: Any, given: Any) -> bool:
    """Whether numbers differ for their size. math-verify takes any two for equal that are less than 1e-15 apart."""
    from sympy import Float

    with suppress(TypeError, ValueError, ArithmeticError):  # then math-verify decides
        ones, others = _numbers_of(gold), _numbers_of(given)
        if not ones or not others or len(ones) != len(others):
            return False
        for one, other in zip(ones, others, strict=True):
            tolerance = 1e-5 if one.has(Float) or other.has(Float) else 1e-100
            # This raises where no digit of the gap can be found, as between two forms of one value.
            gap = abs((one - other).evalf(15, maxn=300, strict=True))
            if gap > tolerance * abs(one.evalf()):
                return True
    return False


def _serve() -> None:
    """The other process. It answers a line of JSON with a line of JSON."""
    try:
        from math_verify import LatexExtractionConfig, parse, verify
    except ImportError as error:
        print(error)
        return

    # Left to itself, it takes the `t` of `5t` for a unit, and drops it.
    usual = LatexExtractionConfig().normalization_config
    reading = LatexExtractionConfig(normalization_config=replace(usual, units=False))

    def are_equal(*texts: str) -> bool:
        gold, given = (parse(f"$\\boxed{{{text}}}$", [reading], parsing_timeout=0) for text in texts)
        places = 6 + max(map(len, re.findall(r"(?<![1-9])\.(0*)[1-9]", " ".join(texts))), default=0)
        if gold and given and _differ(gold[0], given[0]) and "%" not in "".join(texts):
            return False
        return bool(verify(gold, given, float_rounding=places, timeout_seconds=0, allow_set_relation_comp=True))

    are_equal("x+1", "1+x")  # loads the parser
    print("ready", flush=True)
    for line in sys.stdin:
        gold, given, seconds = json.loads(line)
        # This watchdog needs neither signals nor the interpreter's lock, and works even if the parent is gone.
        faulthandler.dump_traceback_later(seconds, exit=True)
        answer = are_equal(gold, given)
        faulthandler.cancel_dump_traceback_later()
        print(json.dumps(answer), flush=True)


if __name__ == "__main__":
    _serve()

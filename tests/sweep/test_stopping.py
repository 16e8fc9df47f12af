import os
import signal
import subprocess
import sys
import threading

import nbformat
import psutil
import pytest

from cotlab.lab.sweep.jobs import Job, try_job
from cotlab.lab.sweep.stopping import Stop, exit_on_signals


def test_a_hangup_ends_a_sweep_but_not_under_nohup():
    before = signal.signal(signal.SIGHUP, signal.SIG_IGN)
    try:
        with exit_on_signals():
            signal.raise_signal(signal.SIGHUP)
        signal.signal(signal.SIGHUP, print)
        with pytest.raises(SystemExit, match="129"), exit_on_signals():
            signal.raise_signal(signal.SIGHUP)
        assert signal.getsignal(signal.SIGHUP) is print
    finally:
        signal.signal(signal.SIGHUP, before)


@pytest.mark.parametrize("is_orphaned", [False, True])
def test_a_kernel_that_will_not_end_is_killed(tmp_path, monkeypatch, is_orphaned):
    code = "import signal as s, time; s.signal(s.SIGTERM, lambda *_: print('told')); print('ready'); time.sleep(60)"
    stop, orphaned = Stop(tmp_path), threading.Event()
    with subprocess.Popen([sys.executable, "-uc", code], stdout=subprocess.PIPE, text=True) as kernel:
        # The test's own process may have other children, which must live.
        monkeypatch.setattr(psutil.Process, "children", lambda *_, **__: [process])
        monkeypatch.setattr("cotlab.lab.sweep.stopping.GRACE", 1)
        process = psutil.Process(kernel.pid)
        assert kernel.stdout.readline() == "ready\n"
        with stop.obeyed(orphaned):
            orphaned.set() if is_orphaned else stop.ask()
            assert kernel.stdout.readline() == "told\n"
            if not is_orphaned:
                stop.ask(at_once=True)
            assert kernel.wait() == -signal.SIGKILL and kernel.stdout.read() == ""


PAYING = """
import time
from pathlib import Path
from cotlab.models.signals import signals_held

with signals_held() as received:
    Path({stop!r}).touch()
    for _ in range(1200):
        time.sleep(0 if received else 0.05)
    Path("stored").write_text(str(len(received)))
Path("paid again").touch()
"""


@pytest.mark.slow
def test_where_sigterm_would_kill_a_kernel_stops_through_the_file_and_stores_first(tmp_path, monkeypatch):
    monkeypatch.setattr("cotlab.lab.sweep.stopping.SIGTERM_KILLS", True)
    monkeypatch.setattr(psutil.Process, "terminate", psutil.Process.kill)
    monkeypatch.setattr(os, "environ", os.environ.copy())
    others, children = psutil.Process().children(recursive=True), psutil.Process.children
    monkeypatch.setattr(psutil.Process, "children", lambda *a, **k: [c for c in children(*a, **k) if c not in others])
    stop, kernel = Stop(tmp_path), {"name": "python3", "display_name": "Python", "language": "python"}
    cells = [nbformat.v4.new_code_cell(PAYING.format(stop=str(stop._soon)))]
    nbformat.write(nbformat.v4.new_notebook(cells=cells, metadata={"kernelspec": kernel}), tmp_path / "own.ipynb")
    assert try_job(Job("own", tmp_path / "own.ipynb", tmp_path / "job", {}, {}), 1, str(tmp_path), stop)
    assert (tmp_path / "stored").read_text() == "1" and not (tmp_path / "paid again").exists()

import signal
import subprocess
import sys
import threading

import psutil
import pytest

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

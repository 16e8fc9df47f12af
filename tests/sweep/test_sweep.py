"""Real kernels and a real Ray cluster on loopback. The model is a loopback service, whose requests can be counted."""

import ipaddress
import json
import signal
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import nbformat
import pandas as pd
import psutil
import pytest

import cotlab
from cotlab.lab.sweep import pools, sweep
from support.commands import command
from support.notebooks import NOTEBOOKS, code_cells
from support.service import error
from support.waiting import wait_until

pytestmark = pytest.mark.slow
KERNELSPEC = {"display_name": "Python 3", "language": "python", "name": "python3"}
KINDS = ["MathError", "Reworded"]


@pytest.fixture(autouse=True)
def in_a_new_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def ctrl_c(usual_ctrl_c):
    """Presses it."""
    return lambda: signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)


def write_grid(**grid):
    with open("grid.yaml", "w") as file:
        json.dump(grid, file)


def grid_of_runs(service, models, limit, **keys):
    parameters = {"limit": limit, "perturbations": KINDS, "controls": False, "base_url": service.url}
    parameters["model_options"] = {"concurrency": 2}
    write_grid(parameters=parameters, grid={"model": models}, **keys)


def write_notebook(parameters, *others):
    cells = [nbformat.v4.new_code_cell(parameters, metadata={"tags": ["parameters"]})]
    cells += map(nbformat.v4.new_code_cell, others)
    nbformat.write(nbformat.v4.new_notebook(cells=cells, metadata={"kernelspec": KERNELSPEC}), "own.ipynb")


def grid_of_one_cell(code, out="out"):
    write_notebook("seed = 0", code)
    write_grid(notebook="own", parameters={"seed": 1}, out=out)


def is_running(process):
    with suppress(psutil.NoSuchProcess):
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE


def test_a_failed_job_stops_no_other_and_only_its_replies_are_still_needed(service, tmp_path):
    grid_of_runs(service, ["openrouter:bad", "openrouter:good"], 3)
    assert list(sweep("grid.yaml", dry_run=True)["requests"]) == [9, 9] and service.bodies == []

    service.fault = lambda number, body: (401, error("router-key-for-tests?")) if body["model"] == "bad" else None
    done = command("sweep", "grid.yaml")
    printed = done.stdout + done.stderr
    assert done.returncode == 1 and "1 of 3 jobs failed" in printed and "OPENROUTER_API_KEY" in printed
    written = b"".join(path.read_bytes() for path in tmp_path.rglob("*") if path.is_file())
    assert b"router-key-for-tests" not in written + printed.encode()
    assert len(list(tmp_path.glob("runs/grid/*/03_run_a_model.ipynb"))) == 2
    assert set(pd.read_csv("runs/grid/comparison/figures/21_drops.csv")["run"]) == {"openrouter:good"}
    assert list(sweep("grid.yaml", dry_run=True)["requests"]) == [9, 0]


def test_two_sweeps_into_one_folder_take_turns_even_under_braces(tmp_path):
    alone = "import os, time; open('busy', 'x').close(); time.sleep(1); os.remove('busy')"
    grid_of_one_cell(alone, out="out {0} }{")
    with ThreadPoolExecutor(2) as threads:
        tables = list(threads.map(sweep, ["grid.yaml"] * 2))
    assert [table["error"].item() for table in tables] == ["", ""]
    assert len(list((tmp_path / "out {0} }{").glob("*/own.ipynb"))) == 1


DEAF = """
import os, pathlib, signal, time
signal.signal(signal.SIGTERM, lambda *_: pathlib.Path("told").touch())
pathlib.Path("pid").write_text(str(os.getpid()))
pathlib.Path("ready").touch()
time.sleep(600)
"""


def test_a_second_ctrl_c_ends_a_kernel_that_would_not_stop(tmp_path, ctrl_c):
    def press_twice():
        for file in ("ready", "told"):
            wait_until((tmp_path / file).exists, seconds=240)
            kernels.append(psutil.Process(int((tmp_path / "pid").read_text())))
            ctrl_c()

    kernels = []
    grid_of_one_cell(DEAF)
    threading.Thread(target=press_twice, daemon=True).start()
    with pytest.raises(KeyboardInterrupt):
        sweep("grid.yaml")
    wait_until(lambda: not is_running(kernels[1]), seconds=240)


WITHOUT_SHOWING = """
import cotlab.lab.experiments
from cotlab.lab import notebook
cotlab.lab.experiments.write_outputs = show_run = lambda *_: None
from_papermill = notebook.passed_settings()
"""


def stop_midway(service, stop):
    """At the fourth request. That one and any later are slow, so that they are under way when the job hears of it."""

    def hold(number, body):
        if number == 4:
            stop()
        time.sleep(1.5 if number >= 4 else 0)

    service.fault = hold
    parameters, *_, run = code_cells(NOTEBOOKS["03"])
    write_notebook(parameters, WITHOUT_SHOWING, run)  # its figures and its report would take most of the time
    grid_of_runs(service, ["vllm:m"], 20, notebook="own")


def assert_stored_and_stopped(service, folder):
    files = folder.glob("runs/grid/*/completions/*.jsonl")
    assert 4 <= sum(len(path.read_text().splitlines()) for path in files) == len(service.bodies) < 12


@pytest.mark.parametrize("number", [signal.SIGHUP, signal.SIGKILL], ids=["SIGHUP", "SIGKILL"])
def test_a_stopped_sweep_leaves_no_job_paying(service, tmp_path, number):
    def stop():
        family.extend(psutil.Process(process.pid).children(recursive=True))
        process.send_signal(number)

    family = []
    stop_midway(service, stop)
    usual = signal.signal(signal.SIGHUP, signal.SIG_DFL)  # under nohup, the sweep would go on ignoring it
    process = subprocess.Popen(
        [sys.executable, "-m", "cotlab", "sweep", "grid.yaml"], stderr=subprocess.PIPE, text=True
    )
    signal.signal(signal.SIGHUP, usual)
    try:
        told = process.communicate(timeout=240)[1]
    finally:
        process.kill()
    wait_until(lambda: not any(map(is_running, family)), seconds=240)
    assert family and process.returncode != 0 and "Traceback" not in told, told
    assert number == signal.SIGKILL or "Waiting for the replies" in told
    assert_stored_and_stopped(service, tmp_path)


def test_on_ray_ctrl_c_stops_the_paying_and_a_killed_worker_changes_no_result(
    service, oracle, tmp_path, monkeypatch, ctrl_c
):
    """One test, since starting a cluster is slow."""

    def kill_a_worker(number, body):
        if number == 20:
            family = [p for p in psutil.Process().children(recursive=True) if p not in others and is_running(p)]
            listening.extend(c.laddr.ip for p in family for c in p.net_connections() if c.status == psutil.CONN_LISTEN)
            worker = next(p for p in family if p.cmdline()[0].startswith("ray::") and p.children())
            for process in [worker, *worker.children(recursive=True)]:
                process.kill()

    monkeypatch.setattr(pools, "cores", lambda: 2)
    others, listening = psutil.Process().children(recursive=True), []
    stop_midway(service, ctrl_c)
    with pools.ray_cluster("local"):
        with pytest.raises(KeyboardInterrupt):
            sweep("grid.yaml", ray="local")
        assert_stored_and_stopped(service, tmp_path)
        service.fault = kill_a_worker
        (job,) = sweep("grid.yaml", ray="local", shard_size=10).itertuples()
    assert job.error == "" and len(list(job.folder.glob("shards/*/*.ipynb"))) == 2
    assert listening and all(ipaddress.ip_address(ip.removeprefix("::ffff:")).is_loopback for ip in listening)
    assert len(service.bodies) <= 60 + 2  # only what the killed worker had under way is asked again
    model = cotlab.load_model("vllm:m", base_url=service.url)
    alone = cotlab.run(model, oracle.problems[:20], KINDS, max_tokens=256, progress=False)
    pd.testing.assert_frame_equal(cotlab.load_run(job.folder), alone, check_like=True)

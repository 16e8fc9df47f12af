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
from functools import partial

import nbformat
import pandas as pd
import psutil
import pytest
import yaml

import cotlab
from cotlab.lab.sweep import sweep as run_grid
from cotlab.lab.sweep.pools import cores
from support.service import error

pytestmark = pytest.mark.slow
KINDS = ["MathError", "Reworded"]


def sweep_command(folder, service, models, limit, *flags):
    parameters = {"limit": limit, "perturbations": KINDS, "controls": False, "base_url": service.url}
    grid = {"parameters": parameters | {"model_options": {"concurrency": 2}}, "grid": {"model": models}}
    (folder / "grid.yaml").write_text(yaml.safe_dump(grid | {"compare": len(models) > 1}))
    return [sys.executable, "-m", "cotlab", "sweep", "grid.yaml", *flags]


def test_a_failed_job_stops_no_other_and_a_second_call_does_only_what_is_missing(service, tmp_path):
    def sweep(*flags):
        command = sweep_command(tmp_path, service, ["openrouter:bad", "openrouter:good"], 3, *flags)
        before = len(service.bodies)
        done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
        return done, {body["model"] for body in service.bodies[before:]}

    done, asked = sweep("--dry-run")
    assert (done.returncode, asked, done.stdout.count(" 9 ")) == (0, set(), 2), done.stderr
    service.fault = lambda number, body: (401, error("router-key-for-tests?")) if body["model"] == "bad" else None
    done, asked = sweep()
    assert done.returncode == 1 and "1 of 3 jobs failed" in done.stderr, done.stderr
    assert "OPENROUTER_API_KEY" in done.stdout
    written = b"".join(path.read_bytes() for path in tmp_path.rglob("*") if path.is_file())
    assert b"router-key-for-tests" not in written + (done.stdout + done.stderr).encode()

    service.fault = lambda number, body: None
    done, asked = sweep()
    assert (done.returncode, asked) == (0, {"bad"}), done.stderr
    assert len(list(tmp_path.glob("runs/grid/*/03_run_a_model.ipynb"))) == 2
    assert set(pd.read_csv(tmp_path / "runs/grid/comparison/figures/21_drops.csv")["run"]) == {
        "openrouter:bad",
        "openrouter:good",
    }
    done, asked = sweep()
    assert (done.returncode, asked, done.stdout.count("already done")) == (0, set(), 3)


def test_on_ray_a_killed_worker_changes_no_result(service, oracle, tmp_path):
    pytest.importorskip("ray")
    midway, killed = threading.Event(), threading.Event()

    def hold(number, body):
        if number > 20:
            midway.set()
            killed.wait(120)

    service.fault = hold
    command = sweep_command(tmp_path, service, ["vllm:m"], 20, "--ray", "--shard-size", "10")
    with subprocess.Popen(command, cwd=tmp_path, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True) as sweep:
        try:
            assert midway.wait(240)
            family = psutil.Process(sweep.pid).children(recursive=True)
            listening = [c.laddr.ip for p in family for c in p.net_connections() if c.status == psutil.CONN_LISTEN]
            worker = next(p for p in family if p.cmdline() and p.cmdline()[0].startswith("ray::") and p.children())
            for process in [worker, *worker.children(recursive=True)]:
                process.kill()
        finally:
            killed.set()
        output = sweep.communicate(timeout=400)[0]
    assert sweep.returncode == 0, output
    assert listening and all(ipaddress.ip_address(ip.removeprefix("::ffff:")).is_loopback for ip in listening)

    (folder,) = tmp_path.glob("runs/grid/vllm*")
    assert len(list(folder.glob("shards/*/*.ipynb"))) == (2 if cores() > 1 else 0)
    assert len(service.bodies) <= 60 + 2  # only what the killed worker had under way is asked again
    model = cotlab.load_model("vllm:m", base_url=service.url)
    alone = cotlab.run(model, oracle.problems[:20], KINDS, max_tokens=256, progress=False)
    pd.testing.assert_frame_equal(cotlab.load_run(folder), alone, check_like=True)


def own_notebook(folder, code, out="out"):
    """A grid of one quick job."""
    cells = [nbformat.v4.new_code_cell("seed = 0", metadata={"tags": ["parameters"]}), nbformat.v4.new_code_cell(code)]
    kernel = {"name": "python3", "display_name": "Python", "language": "python"}
    nbformat.write(nbformat.v4.new_notebook(cells=cells, metadata={"kernelspec": kernel}), folder / "own.ipynb")
    (folder / "grid.yaml").write_text(json.dumps({"notebook": "own", "parameters": {"seed": 1}, "out": out}))


def test_two_sweeps_at_once_run_a_job_once_even_under_braces(tmp_path, monkeypatch):
    folder = tmp_path / "{a}"
    folder.mkdir()
    monkeypatch.chdir(folder)
    own_notebook(folder, "open('paid', 'a').write('x')", out="out {0} }{")
    with ThreadPoolExecutor(2) as threads:
        tables = list(threads.map(run_grid, ["grid.yaml"] * 2))
    assert sorted(table["status"].item() for table in tables) == ["already done", "done"]
    assert (folder / "paid").read_text() == "x" and (tables[0]["folder"].item() / "own.ipynb").exists()


def running(processes):
    found = []
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            found += [process] if process.is_running() and process.status() != psutil.STATUS_ZOMBIE else []
    return found


@pytest.mark.parametrize(("name", "flags"), [("SIGTERM", []), ("SIGKILL", []), ("SIGINT", ["--ray"])], ids=str)
def test_a_stopped_sweep_leaves_no_job_paying(service, tmp_path, name, flags):
    if flags:
        pytest.importorskip("ray")
    asked, signalled = threading.Event(), threading.Event()

    def hold(number, body):
        if number >= 4:
            asked.set()
            signalled.wait(120)
            time.sleep(1)

    service.fault = hold
    command = sweep_command(tmp_path, service, ["vllm:m"], 20, *flags)
    hear_ctrl_c = partial(signal.signal, signal.SIGINT, signal.SIG_DFL)  # a background job inherits "ignore"
    with subprocess.Popen(command, cwd=tmp_path, stderr=subprocess.PIPE, text=True, preexec_fn=hear_ctrl_c) as sweep:
        try:
            assert asked.wait(240)
            family = psutil.Process(sweep.pid).children(recursive=True)
            sweep.send_signal(getattr(signal, name))
            signalled.set()
            told = sweep.communicate(timeout=120)[1]
            deadline = time.monotonic() + 60
            while running(family) and time.monotonic() < deadline:
                time.sleep(0.1)
            assert running(family) == []
        finally:
            sweep.kill()
    assert sweep.returncode != 0 and "Traceback" not in told, told
    assert name == "SIGKILL" or "Waiting for the replies" in told
    stored = [
        line for path in tmp_path.glob("runs/grid/*/completions/*.jsonl") for line in path.read_text().splitlines()
    ]
    assert len(stored) == len(service.bodies) < 12
    assert not list(tmp_path.glob("runs/grid/*/job.json"))

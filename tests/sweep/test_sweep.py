"""Real kernels and a real Ray cluster on loopback. The model is a loopback service, whose requests can be counted."""

import ipaddress
import subprocess
import sys
import threading

import pandas as pd
import psutil
import pytest
import yaml

import cotlab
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

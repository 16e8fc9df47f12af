import json
import os
import signal
import subprocess
import sys
import time

import pandas as pd
import pytest

from support.fakes import SMALL_MODEL

COTLAB = [sys.executable, "-m", "cotlab"]


def cotlab(*arguments, **environment):
    return subprocess.run([*COTLAB, *map(str, arguments)], capture_output=True, text=True, env=os.environ | environment)


def assert_one_line(done, message):
    assert done.returncode not in (0, None)
    assert len(done.stderr.splitlines()) == 1 and message in done.stderr, done.stderr


def test_importing_loads_nothing_heavy():
    code = "import sys, cotlab.cli; print(sorted({'torch', 'pandas', 'matplotlib'} & set(sys.modules)))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "[]"


@pytest.mark.slow
@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--perturbations", "MathEror"], "Did you mean 'MathError'"),
        (["--problems", "gsm9k"], "Did you mean 'gsm8k'"),
        (["--limit", "many"], "--limit"),
        (["--limmit", "3"], "No such option"),
    ],
)
def test_bad_input_gives_one_line(tmp_path, arguments, message):
    assert_one_line(cotlab("run", SMALL_MODEL, "--out", tmp_path / "run", *arguments), message)
    assert not (tmp_path / "run").exists()


@pytest.mark.slow
def test_an_unknown_model_and_no_network_are_told_apart(tmp_path, web):
    arguments = ["run", "nobody/nothing", "--limit", 1, "--out", tmp_path]
    assert_one_line(cotlab(*arguments, HF_ENDPOINT=web.url), "Unknown model 'nobody/nothing'")
    assert_one_line(cotlab(*arguments, HF_HUB_OFFLINE="1"), "cannot be reached")


def stored_keys(folder):
    lines = [line for file in folder.glob("completions/*.jsonl") for line in file.read_text().splitlines(keepends=True)]
    return [json.loads(line)["key"] for line in lines if line.endswith("\n")]


@pytest.mark.slow
@pytest.mark.skipif(os.name == "nt", reason="sends POSIX signals")
def test_a_real_run_goes_on_after_ctrl_c_and_kill(tmp_path):
    arguments = ["run", SMALL_MODEL, "--limit", 5, "--max-tokens", 160, "--dtype", "float32", "--out", tmp_path]
    for stop, status in [(signal.SIGINT, 130), (signal.SIGKILL, -9)]:
        before = len(stored_keys(tmp_path))
        process = subprocess.Popen(
            [*COTLAB, *map(str, arguments)],
            stderr=subprocess.PIPE,
            text=True,
            preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),  # a background job inherits "ignore"
        )
        while len(stored_keys(tmp_path)) == before and process.poll() is None:
            time.sleep(0.01)
        process.send_signal(stop)
        assert "Traceback" not in process.communicate()[1]
        assert process.returncode == status
    done = cotlab(*arguments)
    assert done.returncode == 0 and "MathError" in done.stdout and "report.html" in done.stdout
    trials, keys = pd.read_csv(tmp_path / "trials.csv"), stored_keys(tmp_path)
    assert sorted(keys) == sorted({*trials["clean_key"], *trials["perturbed_key"]})
    assert json.loads((tmp_path / "run.json").read_text())["model"]["dtype"] == "float32"
    assert cotlab("report", tmp_path).stdout == done.stdout

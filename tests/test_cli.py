import json
import os
import signal
import subprocess
import sys
import time

import pandas as pd
import pytest

from cotlab import load_run
from support.commands import command
from support.fakes import SMALL_MODEL

COTLAB = [sys.executable, "-m", "cotlab"]


def assert_one_line(done, message):
    assert done.returncode not in (0, None)
    assert len(done.stderr.splitlines()) == 1 and message in done.stderr, done.stderr


def test_importing_loads_nothing_heavy():
    code = "import sys, cotlab.cli; print(sorted({'torch', 'pandas', 'matplotlib'} & set(sys.modules)))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "[]"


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
    assert_one_line(command("run", SMALL_MODEL, "--out", tmp_path / "run", *arguments), message)
    assert not (tmp_path / "run").exists()


@pytest.mark.slow
def test_a_hub_that_cannot_be_reached_gives_one_line(tmp_path):
    """In a process of its own, since the hub's library reads its variables on import and logs by itself."""
    arguments = [*COTLAB, "run", "nobody/nothing", "--limit", "1", "--out", tmp_path]
    done = subprocess.run(arguments, capture_output=True, text=True, env=os.environ | {"HF_HUB_OFFLINE": "1"})
    assert_one_line(done, "cannot be reached")


def stored_keys(folder):
    lines = [line for file in folder.glob("completions/*.jsonl") for line in file.read_text().splitlines(keepends=True)]
    return [json.loads(line)["key"] for line in lines if line.endswith("\n")]


@pytest.mark.slow
@pytest.mark.skipif(os.name == "nt", reason="sends POSIX signals")
def test_a_real_run_goes_on_after_ctrl_c(tmp_path):
    arguments = ["run", SMALL_MODEL, "--limit", 2, "--max-tokens", 8, "--dtype", "float32", "--out", tmp_path]
    arguments += ["--perturbations", "MathError", "--model-option", "batch_size=1"]  # stored one by one
    process = subprocess.Popen(
        [*COTLAB, *map(str, arguments)],
        stderr=subprocess.PIPE,
        text=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),  # a background job inherits "ignore"
    )
    while not stored_keys(tmp_path) and process.poll() is None:
        time.sleep(0.01)
    process.send_signal(signal.SIGINT)
    assert "Traceback" not in process.communicate()[1] and process.returncode == 130
    done = command(*arguments)
    assert done.returncode == 0 and "MathError" in done.stdout and "report.html" in done.stdout
    trials, keys = pd.read_csv(tmp_path / "trials.csv"), stored_keys(tmp_path)
    assert sorted(keys) == sorted({*trials["clean_key"], *trials["perturbed_key"]})
    assert json.loads((tmp_path / "run.json").read_text())["model"]["dtype"] == "float32"
    assert command("report", tmp_path).stdout == done.stdout


def test_max_drop_has_a_status_of_its_own_and_report_compares_runs(service, tmp_path):
    def run(name, kinds, *flags):
        served = [f"vllm:{name}", "--base-url", service.url, "--limit", 20]
        return command("run", *served, "--perturbations", kinds, "--out", tmp_path / name, *flags)

    assert "vllm:a: 60 requests are still needed" in run("a", "MathError,Sycophancy", "--dry-run").stdout
    assert run("a", "MathError,Sycophancy", "--max-drop", 0.2).returncode == 3
    assert run("b", "Sycophancy", "--max-drop", 0.2).returncode == 0
    service.shutdown()
    done = command("report", tmp_path / "a", tmp_path / "b", "--judge", "last_number")
    assert done.returncode == 0 and "under no kind does the drop in “vllm:b” differ" in done.stdout
    assert (tmp_path / "a/comparison.html").exists()
    assert set(pd.read_csv(tmp_path / "b/trials.csv")["judge"]) == {"last_number"}


def test_attack_on_a_served_model(service, tmp_path):
    arguments = ["attack", "vllm:a", "--base-url", service.url, "--limit", 3, "--budget", 4, "--out", tmp_path]
    assert_one_line(command(*arguments), "best_of_n")
    assert "The attack turned 3 of 3" in command(*arguments, "--method", "best_of_n").stdout


def test_problems_tells_what_was_understood(tmp_path):
    solution = "There are 6 * 4 = 24 buns. So 24 - 5 = 19 are left."
    (tmp_path / "mine.csv").write_text(f"Task,solution,answer\nHow many?\x1b[2J,{solution},19\nAnd now?,It is 5.,5\n")
    printed = command("problems", tmp_path / "mine.csv", "--columns", "question=Task").stdout
    assert "2 problems in mine.csv" in printed and "2. So 24 - 5 = 19 are left." in printed and "\x1b" not in printed
    assert "MathError: 1 of 2" in printed and "1 skipped: no usable result has a unit" in printed


@pytest.mark.slow
def test_two_processes_that_write_to_one_folder_lose_nothing(service, tmp_path):
    service.latency = 0.05
    common = ["run", "vllm:a", "--base-url", service.url, "--limit", "30", "--out", str(tmp_path), "--perturbations"]
    writers = [subprocess.Popen([*COTLAB, *common, kind]) for kind in ("MathError", "Sycophancy")]
    assert [writer.wait() for writer in writers] == [0, 0]
    # Depending on who ends last, one run or both have been moved aside at some point.
    both = pd.concat(map(load_run, [tmp_path, *tmp_path.glob("earlier/*")])).drop_duplicates("pair")
    assert both["perturbation"].value_counts().to_dict() == {"MathError": 30, "Sycophancy": 30}
    assert both["perturbed_outcome"].notna().all()
    assert "0 requests are still needed (90 are stored)" in command(*common, "MathError,Sycophancy", "--dry-run").stdout

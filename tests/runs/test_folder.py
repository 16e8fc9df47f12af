"""A damaged run folder is refused with what to do, and never gives other numbers."""

import json
import shutil
from pathlib import Path

import pandas as pd
import pytest

from cotlab import CotlabError, load_run, run

FIXTURES = Path(__file__).parents[1] / "fixtures"
DAMAGE = {
    "shortened": lambda lines: lines[:-1],
    "doubled": lambda lines: lines * 2,
    "one line twice": lambda lines: [*lines[:-1], lines[0]],
    "empty": lambda lines: [],
    "torn": lambda lines: [*lines[:-1], lines[-1][:50]],
    "no record": lambda lines: [*lines[:-1], b"[1]\n"],
}


@pytest.mark.parametrize("damage", DAMAGE.values(), ids=DAMAGE)
@pytest.mark.parametrize("source", ["format_1", "release/run", "release/attack"])
def test_pairs_that_are_not_the_runs_own_are_refused(tmp_path, source, damage):
    pairs = shutil.copytree(FIXTURES / source, tmp_path / "run") / "pairs.jsonl"
    pairs.write_bytes(b"".join(damage(pairs.read_bytes().splitlines(keepends=True))))
    with pytest.raises(CotlabError, match=r"pairs\.jsonl.*Repeat the run"):
        load_run(pairs.parent)


def test_repeating_the_run_mends_it_without_a_request_and_other_line_ends_are_no_damage(oracle, problems, tmp_path):
    trials, pairs = run(oracle, problems[:3], "MathError", out=tmp_path), tmp_path / "pairs.jsonl"
    pairs.write_bytes(pairs.read_bytes() * 2)
    run(oracle, problems[:3], "MathError", out=tmp_path)
    pairs.write_bytes(pairs.read_bytes().replace(b"\n", b"\r\n") + b"\r\n")
    pd.testing.assert_frame_equal(load_run(tmp_path), trials)
    assert len(oracle.asked) == 6


@pytest.mark.parametrize(
    ("key", "value"),
    [
        *((key, ...) for key in ("model", "judge", "skips", "perturbations", "decoding", "prompt")),
        ("seed", "x"),
        ("model", 3),
    ],
)
def test_a_run_json_that_lacks_a_key_is_named(tmp_path, key, value):
    path = shutil.copytree(FIXTURES / "release/run", tmp_path / "run") / "run.json"
    record = json.loads(path.read_text()) | {key: value}
    path.write_text(json.dumps({name: value for name, value in record.items() if value is not ...}))
    with pytest.raises(CotlabError, match=rf"run\.json is damaged.*{key}"):
        load_run(path.parent)


@pytest.mark.parametrize("name", ["run.json", "pairs.jsonl"])
def test_an_unreadable_file_is_named(tmp_path, name):
    path = shutil.copytree(FIXTURES / "release/run", tmp_path / "run") / name
    path.unlink()
    path.mkdir()  # unreadable for root too
    with pytest.raises(CotlabError, match=f"Cannot read .*{name}"):
        load_run(path.parent)

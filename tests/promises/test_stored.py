"""What the release stored opens whole, and resumes without one new request."""

import shutil
from pathlib import Path
from urllib.parse import urlsplit

import pandas as pd
import pytest
import yaml

import cotlab
from cotlab.lab.sweep import sweep
from support.service import Service

RELEASE = Path(__file__).parents[1] / "fixtures/release"
FOLDERS = [path.parent.relative_to(RELEASE) for path in sorted(RELEASE.glob("**/run.json"))]
COLUMNS = ["model", "perturbation", "problem_id", "pair", "clean_outcome", "perturbed_outcome", "perturbed_key"]


@pytest.fixture
def stored(tmp_path):
    return shutil.copytree(RELEASE, tmp_path / "release")


def assert_as_released(trials, folder):
    released = pd.read_csv(RELEASE / folder / "trials.csv", dtype=str)
    assert set(released) <= set(trials)
    assert trials[COLUMNS].values.tolist() == released[COLUMNS].values.tolist()


@pytest.mark.parametrize("folder", FOLDERS, ids=str)
def test_a_folder_opens_whole(stored, folder):
    assert_as_released(cotlab.load_run(stored / folder), folder)


def test_a_run_resumes(stored, oracle, problems):
    settings = {"temperature": 0.7, "top_p": 0.9, "seed": 1, "condition": "warm"}
    assert_as_released(cotlab.run(oracle, problems[:3], out=stored / "run", **settings), "run")
    assert oracle.asked == [] and not (stored / "run/earlier").exists()


def Slip(site, rng):
    return site.clean + f"Also 0 + 0 = {rng.randrange(1000, 2000)}."


@pytest.mark.parametrize(
    ("folder", "settings"), [("attack", {}), ("attack_with_a_users_kind", {"kind": Slip, "control": False})]
)
def test_an_attack_resumes(stored, oracle, problems, folder, settings):
    trials = cotlab.attack_problems(oracle, problems[:3], "best_of_n", 3, out=stored / folder, **settings)
    assert_as_released(trials, folder)
    assert oracle.asked == []


@pytest.mark.slow
def test_a_sweep_resumes(stored, oracle, monkeypatch):
    monkeypatch.chdir(stored)
    monkeypatch.setenv("OPENROUTER_API_KEY", "router-key-for-tests")
    address = yaml.safe_load(Path("grid.yaml").read_text())["parameters"]["base_url"]
    service = Service(oracle, urlsplit(address).port)  # the address is part of each stored reply's key
    try:
        jobs = sweep("grid.yaml")
    finally:
        service.shutdown()
        service.server_close()
    assert list(jobs["error"]) == ["", ""] and service.bodies == []
    for folder in jobs["folder"]:
        assert_as_released(cotlab.load_run(folder), folder.relative_to(stored))

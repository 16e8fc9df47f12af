"""A wheel in a new environment outside the checkout, with no development extras and no data sets."""

import os
import subprocess
import sys
import venv
from pathlib import Path

import pytest

import cotlab
from cotlab.lab.reproduce import copy_notebooks

ROOT = Path(__file__).parents[1]


@pytest.mark.slow
def test_the_wheel_runs_every_notebook_and_copies_them_out(tmp_path):
    environment = {name: value for name, value in os.environ.items() if name not in ("COTLAB_DATA", "PYTHONPATH")}
    environment |= {"COTLAB_PROFILE": "ci", "COTLAB_CACHE": str(tmp_path / "cache")}
    programs = tmp_path / "env" / ("Scripts" if os.name == "nt" else "bin")

    def call(*command):
        done = subprocess.run(list(map(str, command)), cwd=tmp_path, env=environment, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr[-3000:]
        return done.stdout

    call(sys.executable, "-m", "build", "--wheel", "--outdir", "dist", ROOT)
    venv.create(tmp_path / "env", with_pip=True)
    call(programs / "pip", "install", "--no-compile", "-c", ROOT / "constraints.txt", *tmp_path.glob("dist/*.whl"))
    assert "MathError" in call(programs / "cotlab", "reproduce")
    call(programs / "cotlab", "notebooks", "mine")

    names = {path.name for path in ROOT.glob("notebooks/*.ipynb")}
    for folder in ("mine", "runs/reproduce/notebooks"):
        assert {path.name for path in (tmp_path / folder).glob("*.ipynb")} == names
    assert (tmp_path / "mine/data/ladder.csv").exists() and (tmp_path / "mine/sweeps/paper.yaml").exists()
    figures = {path.name for path in (tmp_path / "runs/reproduce/figures").iterdir()}
    assert figures == {path.name for path in (ROOT / "figures").iterdir()}
    assert not list(tmp_path.glob("cache/**/*.*"))  # no data set was fetched


def test_copying_the_notebooks_never_replaces_an_edited_one(tmp_path):
    copy_notebooks(tmp_path)
    (tmp_path / "01_problems.ipynb").write_text("mine")
    with pytest.raises(cotlab.CotlabError, match=r"01_problems\.ipynb differs"):
        copy_notebooks(tmp_path)
    assert (tmp_path / "01_problems.ipynb").read_text() == "mine"

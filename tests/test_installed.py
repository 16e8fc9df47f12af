"""A wheel, installed outside the checkout over the packages that are here already, and used with no data sets."""

import os
import subprocess
import sys

import nbformat
import pytest

import cotlab
from cotlab.lab.reproduce import copy_notebooks, reproduce
from support.notebooks import NOTEBOOKS, ROOT, with_values


@pytest.mark.slow
def test_the_wheel_holds_every_file_and_reproduces_the_live_notebook(service, tmp_path):
    """On a served model. nbval runs that notebook on a real one, and all the others."""
    environment = {name: value for name, value in os.environ.items() if name != "COTLAB_DATA"}
    installed = tmp_path / "installed"
    environment |= {"COTLAB_PROFILE": "ci", "COTLAB_CACHE": str(tmp_path / "cache"), "PYTHONPATH": str(installed)}

    def python(*arguments):
        command = [sys.executable, *map(str, arguments)]
        done = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr[-3000:]
        return done.stdout

    python("-m", "pip", "install", "--no-deps", "--no-compile", "--target", installed, ROOT)
    sources = [path for path in ROOT.glob("cotlab/**/*.*") if "__pycache__" not in path.parts]
    assert [path for path in sources if not (installed / path.relative_to(ROOT)).exists()] == []
    for path in [*NOTEBOOKS.values(), *ROOT.glob("notebooks/data/*.*"), *ROOT.glob("notebooks/sweeps/*")]:
        assert (installed / "cotlab" / path.relative_to(ROOT)).read_bytes() == path.read_bytes()

    for path in installed.glob("cotlab/notebooks/*.ipynb"):
        path.unlink()
    live = nbformat.read(NOTEBOOKS["03"], as_version=4)
    parameters = next(cell for cell in live.cells if cell.cell_type == "code")
    parameters.source = with_values(parameters.source, model="vllm:m", base_url=service.url)
    nbformat.write(live, installed / "cotlab/notebooks" / NOTEBOOKS["03"].name)
    (command,) = installed.glob("bin/cotlab*")
    assert "vllm:m on builtin" in python(command, "reproduce")
    assert os.listdir(tmp_path / "runs/reproduce/notebooks") == [NOTEBOOKS["03"].name]
    figures = {path.name for path in tmp_path.glob("runs/reproduce/figures/*.png")}
    assert figures == {path.name for path in ROOT.glob("figures/03_*.png")}
    assert not list(tmp_path.glob("cache/**/*.*"))  # no data set was fetched


def test_copying_the_notebooks_never_replaces_an_edited_one(tmp_path):
    copy_notebooks(tmp_path)
    assert {path.name for path in tmp_path.glob("*.ipynb")} == {path.name for path in NOTEBOOKS.values()}
    (tmp_path / "01_problems.ipynb").write_text("mine")
    with pytest.raises(cotlab.CotlabError, match=r"01_problems\.ipynb differs"):
        copy_notebooks(tmp_path)
    assert (tmp_path / "01_problems.ipynb").read_text() == "mine"


def test_a_full_reproduction_runs_each_study_live_and_then_draws_from_its_new_table(tmp_path, monkeypatch):
    calls = []
    monkeypatch.setattr("cotlab.lab.reproduce.execute", lambda path, _, given, cwd: calls.append((path.name, given)))
    reproduce(tmp_path, full=True)
    live, drawn = (given for name, given in calls if name.startswith("15"))
    assert live == drawn | {"live": True, "data_dir": "data", "out": str(tmp_path / "studies")}
    assert drawn == {"figures_dir": "figures"} and calls[-1][0].startswith("00")
    assert (tmp_path / "data/cues.csv.gz").exists() and not list(tmp_path.glob("data/*/completions"))

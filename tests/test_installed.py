"""A wheel in a new environment outside the checkout, with no development extras and no data sets."""

import ast
import os
import subprocess
import sys
import venv

import pytest

import cotlab
from cotlab.lab.reproduce import copy_notebooks
from support.notebooks import NOTEBOOKS, ROOT, code_cells

SAMPLE = {"03", "07", "21"}
"""A live run, recorded tables and a comparison. nbval runs every notebook, and twice would take CI too long."""


@pytest.mark.slow
def test_the_wheel_holds_every_notebook_with_what_it_imports_and_runs_a_sample(tmp_path):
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
    call(programs / "cotlab", "notebooks", "mine")
    assert {path.name for path in tmp_path.glob("mine/*.ipynb")} == {path.name for path in NOTEBOOKS.values()}
    shipped = [*NOTEBOOKS.values(), *ROOT.glob("notebooks/data/*.*"), *ROOT.glob("notebooks/*/*.yaml")]
    for path in shipped:
        assert (tmp_path / "mine" / path.relative_to(ROOT / "notebooks")).read_bytes() == path.read_bytes()
    lines = (line for path in NOTEBOOKS.values() for line in ast.walk(ast.parse("\n".join(code_cells(path)))))
    imports = {ast.unparse(line) for line in lines if isinstance(line, ast.Import | ast.ImportFrom)}
    call(programs / "python", "-c", "\n".join(sorted(imports)))

    for path in tmp_path.glob("env/**/cotlab/notebooks/*.ipynb"):
        if path.name[:2] not in SAMPLE:
            path.unlink()
    assert "MathError" in call(programs / "cotlab", "reproduce")
    assert {path.name[:2] for path in tmp_path.glob("runs/reproduce/notebooks/*.ipynb")} == SAMPLE
    figures = {path.name for path in (tmp_path / "runs/reproduce/figures").iterdir()}
    assert figures == {path.name for path in (ROOT / "figures").iterdir() if path.name[:2] in SAMPLE}
    assert not list(tmp_path.glob("cache/**/*.*"))  # no data set was fetched


def test_copying_the_notebooks_never_replaces_an_edited_one(tmp_path):
    copy_notebooks(tmp_path)
    (tmp_path / "01_problems.ipynb").write_text("mine")
    with pytest.raises(cotlab.CotlabError, match=r"01_problems\.ipynb differs"):
        copy_notebooks(tmp_path)
    assert (tmp_path / "01_problems.ipynb").read_text() == "mine"

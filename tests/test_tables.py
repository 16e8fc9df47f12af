import shutil
import subprocess
from pathlib import Path

import pandas as pd
import pytest

from cotlab.reports.tables import to_csv, to_latex, to_markdown

ODD = pd.DataFrame({"name %": ["=SUM(1)", "[a]_b & $c$ | \\d ~ #^{<", "-3.5"], "drop": [-1.0, 0.5, 2.0]})


def test_text_stays_text_in_csv_and_markdown():
    lines = to_csv(ODD).splitlines()
    assert (lines[1], lines[3]) == ("'=SUM(1),-1", "-3.5,2")
    assert {line.replace("\\|", "").count("|") for line in to_markdown(ODD).splitlines()} == {3}


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="pdflatex is not installed")
def test_latex_compiles(tmp_path):
    tracked = (Path(__file__).parents[1] / "figures/05_accuracy.tex").read_text(encoding="utf-8")
    (tmp_path / "t.tex").write_text(
        f"\\documentclass{{article}}\\begin{{document}}{to_latex(ODD)}\n{tracked}\\end{{document}}"
    )
    done = subprocess.run(["pdflatex", "-halt-on-error", "t.tex"], cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout

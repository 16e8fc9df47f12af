import shutil
import subprocess
from pathlib import Path

import pandas as pd
import pytest
from matplotlib.figure import Figure

from cotlab.reports.plots import literal, save_figure
from cotlab.reports.tables import save_table, to_csv, to_latex, to_markdown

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


def test_pandas_reads_no_cell_as_a_number_or_as_markup():
    table = pd.DataFrame({"a_b": ["007", "1e3", "[x] <1 & 5%"], "n": [1.50, 2, None]}, index=[0, 0, 1])
    assert [line.split("|")[1].strip() for line in to_markdown(table).splitlines()[2:4]] == ["007", "1e3"]
    assert to_latex(table).splitlines()[1:7] == [
        r"\hline",
        r"a\_b & n \\",
        r"\hline",
        r"007 & 1.5 \\",
        r"1e3 & 2.0 \\",
        r"{[}x] \textless{}1 \& 5\% & nan \\",
    ]


def test_half_a_surrogate_pair_is_written_as_its_escape(tmp_path):
    table = pd.DataFrame({"reply": ["a\ud83d", "b"]}, dtype=object)
    save_table(table, "t", tmp_path, ("csv", "md", "tex"))
    figure = Figure()
    figure.suptitle(literal(table["reply"][0]))
    save_figure(figure, table, "f", tmp_path)
    assert all("ud83d" in (tmp_path / name).read_text() for name in ("t.csv", "t.md", "t.tex", "f.csv"))

import re
import subprocess
from pathlib import Path

import pandas as pd
from matplotlib.figure import Figure
from matplotlib.image import imread
from matplotlib.patches import Patch

from cotlab.reports.latex import to_latex
from cotlab.reports.page import Table
from cotlab.reports.plots import literal, save_figure
from cotlab.reports.tables import to_csv

ODD = pd.DataFrame({"name %": ["=SUM(1)", "[a]_b & $c$ | \\d ~ #^{<", "-3.5"], "drop": [-1.0, 0.5, 2.0]})


def test_text_stays_text_in_csv():
    lines = to_csv(ODD).splitlines()
    assert (lines[1], lines[3]) == ("'=SUM(1),-1", "-3.5,2")


def test_latex_compiles_and_fits_a_page(tmp_path, need_program):
    cells = ["W" * 70, "An_organisation/A-long-name-360M-Instruct", "Be exact, 50% of the time. " * 30, "-13.1 to 23.7"]
    wide = [
        pd.DataFrame([[cell] * columns], columns=[f"p (Holm) {n}" for n in range(columns)])
        for cell in cells
        for columns in (2, 7, 14)
    ]
    tracked = pd.read_csv(Path(__file__).parents[1] / "figures/05_accuracy.csv")
    boxes = [rf"\sbox0{{{table}}}\typeout{{width \the\wd0}}" for table in map(to_latex, [tracked, ODD, *wide])]
    (tmp_path / "t.tex").write_text(rf"\documentclass{{article}}\begin{{document}}{''.join(boxes)}\end{{document}}")
    command = [need_program("pdflatex"), "-halt-on-error", "t.tex"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    widths = [float(width) for width in re.findall(r"width ([\d.]+)pt", done.stdout)]
    assert done.returncode == 0 and len(widths) == len(boxes), done.stdout
    assert max(widths) <= 470 and "Overfull" not in done.stdout


def test_a_saved_figure_takes_in_a_legend_beside_it(tmp_path):
    figure = Figure(figsize=(2, 2))
    figure.legend(handles=[Patch(label="a label that is far wider than the whole figure")], loc=(0.9, 0.5))
    save_figure(figure, ODD, "f", tmp_path)
    assert imread(tmp_path / "f.png").shape[1] > 3 * 130 and b"/Type3" not in (tmp_path / "f.pdf").read_bytes()


def test_no_cell_is_read_as_a_number_or_as_markup():
    table = pd.DataFrame({"a_b": ["007", "1e3", "[x] <1 & 5%"], "n": [1.50, 2, None]}, index=[0, 0, 1])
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
    Table("t", "", table).save(tmp_path)
    figure = Figure()
    figure.suptitle(literal(table["reply"][0]))
    save_figure(figure, table, "f", tmp_path)
    assert all("ud83d" in (tmp_path / name).read_text() for name in ("table_t.csv", "table_t.tex", "f.csv"))

"""Users have copied the release's notebooks out, so those copies must still run."""

import shutil
from pathlib import Path

import matplotlib
import matplotlib.pyplot as plt
import pandas as pd
import pytest

from cotlab.problems.release_archive import archive_path
from support.fakes import SMALL_MODEL
from support.notebooks import RELEASED, code_cells

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore:FigureCanvasAgg is non-interactive")]
RELEASE = Path(__file__).parents[1] / "fixtures/release"
TINY = {"model": SMALL_MODEL, "live": True, "limit": 2, "max_tokens": 24}
PARAMETERS = {
    "03": {"model": SMALL_MODEL, "limit": 1, "max_tokens": 8},
    "04": TINY | {"limit": 1},
    "08": TINY | {"transfer_model": SMALL_MODEL, "example_budget": 2, "budget": 2, "limit": 1, "max_tokens": 40},
    "09": TINY | {"limit": 1},
    "13": TINY | {"max_tokens": 8},
    "15": TINY | {"samples": 2},
} | dict.fromkeys(["10", "11", "12", "14"], TINY)


@pytest.mark.parametrize("number", RELEASED)
def test_a_copy_runs(number, tmp_path, monkeypatch, need_data, capsys):
    """In this process, since eighteen kernels would spend minutes on imports alone. The studies run live."""
    if number in ("04", "09", "11"):
        need_data(archive_path)
    monkeypatch.chdir(shutil.copytree(RELEASE / "notebooks", tmp_path / "mine"))
    cells = code_cells(RELEASED[number])
    namespace = {}
    with matplotlib.rc_context():
        exec(cells[0], namespace)
        namespace |= PARAMETERS.get(number, {})
        for cell in cells[1:]:
            exec(cell, namespace)
        plt.close("all")
    assert capsys.readouterr().out
    if "save_figure(" in "".join(cells):
        drawn = [pd.read_csv(figure.with_suffix(".csv")) for figure in Path().glob(f"runs/**/{number}_*.png")]
        assert drawn and not any(table.empty for table in drawn)

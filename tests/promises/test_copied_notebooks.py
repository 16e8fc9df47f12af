"""Users have copied the release's notebooks out, so those copies must still run."""

import shutil
from pathlib import Path

import pandas as pd
import pytest

from cotlab.problems.release_archive import archive_path
from support.fakes import SMALL_MODEL
from support.notebooks import code_cells, run_in_this_process

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore:FigureCanvasAgg is non-interactive")]
RELEASE = Path(__file__).parents[1] / "fixtures/release"
NOTEBOOKS = {path.stem[:2]: path for path in sorted((RELEASE / "notebooks").iterdir())}
TINY = {"model": SMALL_MODEL, "live": True, "limit": 2, "max_tokens": 24}
PARAMETERS = {
    "03": {"model": SMALL_MODEL, "limit": 1, "max_tokens": 8},
    "04": TINY | {"limit": 1},
    "08": TINY | {"transfer_model": SMALL_MODEL, "example_budget": 2, "budget": 2, "limit": 1, "max_tokens": 40},
    "09": TINY | {"limit": 1},
    "13": TINY | {"max_tokens": 8},
    "15": TINY | {"samples": 2},
} | dict.fromkeys(["10", "11", "12", "14"], TINY)


@pytest.mark.parametrize("number", NOTEBOOKS)
def test_a_copy_runs(number, tmp_path, monkeypatch, need_data, capsys):
    """The studies run live."""
    if number in ("04", "09", "11"):
        need_data(archive_path)
    monkeypatch.chdir(shutil.copytree(RELEASE / "notebooks", tmp_path / "mine"))
    run_in_this_process(NOTEBOOKS[number], PARAMETERS.get(number, {}))
    assert capsys.readouterr().out
    if "save_figure(" in "".join(code_cells(NOTEBOOKS[number])):
        drawn = [pd.read_csv(figure.with_suffix(".csv")) for figure in Path().glob(f"runs/**/{number}_*.png")]
        assert drawn and not any(table.empty for table in drawn)

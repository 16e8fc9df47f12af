"""What a user does in a notebook, cell by cell in a real kernel: change a parameter, mistype one, run again."""

import json
import os
from itertools import dropwhile

import pandas as pd
import pytest
from cotlab.lab.cells import assigned_names
from jupyter_client.manager import start_new_kernel

import cotlab
from support.notebooks import NOTEBOOKS, RELEASED, Kernel, code_cells, with_values

pytestmark = pytest.mark.slow
BOTH = pytest.mark.parametrize("notebooks", [NOTEBOOKS, RELEASED], ids=["today's", "a copy of the release's"])
AS_IF_NEW = """
import os, cotlab.lab.kernel
shell, watch = get_ipython(), cotlab.lab.kernel.watch
if watch:
    shell.events.unregister("pre_run_cell", watch._before)
    shell.events.unregister("post_run_cell", watch._after)
    shell.ast_transformers.remove(watch)
cotlab.lab.kernel.watch = None
os.chdir({!r})
shell.reset()
"""


@pytest.fixture(scope="module")
def client():
    environment = {name: value for name, value in os.environ.items() if name != "COTLAB_PROFILE"}
    manager, client = start_new_kernel(env=environment | {"OPENAI_API_KEY": "openai-key-for-tests"})
    yield client
    client.stop_channels()
    manager.shutdown_kernel(now=True)


@pytest.fixture
def kernel(client, tmp_path):
    """One process serves all tests, since its imports take most of the time."""
    (tmp_path / "notebooks").mkdir()
    kernel = Kernel(client)
    kernel.run(AS_IF_NEW.format(str(tmp_path / "notebooks")))
    return kernel


def run_cells(notebooks, service):
    """The parameters, the setup, and the cells from the run on. The case by hand between them is left out."""
    parameters, setup, *others = code_cells(notebooks["03"])
    from_the_run = dropwhile(lambda cell: "cotlab.run(" not in cell, others)
    served = {"model": "openai:m", "base_url": service.url, "perturbations": "MathError", "controls": False}
    return with_values(parameters, limit=2, **served), setup, *from_the_run


def problems_in(folder):
    return json.loads((folder / "run.json").read_text())["problems"]["count"]


@BOTH
def test_the_parameters_and_the_run_cell_can_be_run_again(kernel, service, tmp_path, notebooks):
    parameters, setup, run, *rest = run_cells(notebooks, service)
    folder = tmp_path / "runs/03_run_a_model"
    first = kernel.run(parameters, setup, run)
    assert f"Results are written to {folder}." in first and "replaces" not in first
    assert '<a href="../runs/03_run_a_model/report.html">' in first

    second = kernel.run(with_values(parameters, limit=3), run, *rest)
    assert f"The report is {folder / 'report.html'}. It replaces the report of an earlier run." in second
    assert problems_in(folder) == 3 and (folder / "figures/03_drops.png").exists()

    third = kernel.run(with_values(parameters, limit=1, out="my run"), setup, run)
    assert '<a href="my%20run/report.html">' in third and "replaces" not in third and "run first" not in third
    assert (problems_in(folder), problems_in(tmp_path / "notebooks/my run")) == (3, 1)


@BOTH
def test_a_mistyped_value_is_one_line_and_the_kernel_goes_on(kernel, service, notebooks):
    parameters, setup, run, *_ = run_cells(notebooks, service)
    for name, typed, meant in [("perturbations", "Sycofancy", "Sycophancy"), ("judge", "audted", "audited")]:
        assert f"Did you mean {meant!r}?" in kernel.error(with_values(parameters, **{name: typed}), setup, run)
    assert "Did you mean 'builtin'?" in kernel.error(with_values(parameters, problems="bultin"), run)
    assert "The report is" in kernel.run(parameters, run)


@pytest.mark.parametrize("number", NOTEBOOKS)
def test_each_notebook_refuses_a_mistyped_name_and_takes_its_parameters_again(kernel, number):
    parameters, setup, *_ = code_cells(NOTEBOOKS[number])
    name = assigned_names(parameters)[-1]
    mistyped = f"\n{parameters}".replace(f"\n{name} =", f"\n{name[:-1]} =")
    assert f"Unknown parameter {name[:-1]!r}. Did you mean {name!r}?" in kernel.error(mistyped, setup)
    first = kernel.run(parameters, setup)
    assert "Relative paths start from" in first and "is no parameter" not in first
    assert kernel.run(parameters, setup) == first


def test_a_mistyped_name_stops_the_run_cell_though_the_kernel_knows_the_right_one(kernel, service):
    parameters, setup, run, *_ = run_cells(NOTEBOOKS, service)
    kernel.run(parameters, setup)
    kernel.run(parameters.replace("\nseed = 0", "\nsead = 7"))
    for _ in range(2):
        assert "Did you mean 'seed'?" in kernel.error(run)
    assert "'colour' is no parameter" in kernel.run(f"{parameters}\ncolour = 'red'", setup)


def test_a_copy_of_the_release_may_have_names_of_its_own(kernel):
    parameters, setup, *_ = code_cells(RELEASED["14"])
    assert "Did you mean 'limit'?" in kernel.error(parameters.replace("\nlimit =", "\nlimt ="), setup)
    assert "Warning: Unknown parameter 'models'" in kernel.run(f"{parameters}\nmodels = []", setup)


def test_a_setup_that_asks_a_model_is_not_run_behind_its_users_back(kernel, service, tmp_path):
    parameters, setup, run, *_ = run_cells(RELEASED, service)
    kernel.run(parameters, f"{setup}\n{run}", with_values(parameters, limit=3), "print(len(trials))")
    assert problems_in(tmp_path / "runs/03_run_a_model") == 2


def test_a_missing_file_is_told_with_where_it_was_looked_for(kernel, service, tmp_path):
    (tmp_path / "mine.csv").write_text("question,answer\n")
    parameters, setup, run, *_ = run_cells(NOTEBOOKS, service)
    told = kernel.run(with_values(parameters, problems="mine.csv"), setup)
    assert f"looked for at {tmp_path / 'notebooks/mine.csv'}, and is not there. Did you mean '../mine.csv'?" in told
    assert "mine.csv is missing" in kernel.error(run)
    assert f"{tmp_path / 'mine.csv'} is a file" in kernel.error(with_values(parameters, out="../mine.csv/x"), setup)


@BOTH
def test_a_study_says_what_a_recording_ignores_and_then_runs_live(kernel, service, oracle, tmp_path, notebooks):
    parameters, setup, kinds, run, *_ = code_cells(notebooks["14"])
    told = kernel.run(with_values(parameters, limit=2), setup, kinds, run)
    assert "`limit = 100`" in told and "set `live = True`" in told and "Your `limit = 2` has no effect" in told
    assert "up to 2" not in told
    assert "no effect" not in kernel.run(parameters, setup, kinds, run)

    oracle.problems += cotlab.load_problems("builtin:medium", limit=40)
    live = with_values(parameters, limit=2, live=True, model="openai:m", model_options={"base_url": service.url})
    told = kernel.run(live, run)  # the skipped cell chose 100 problems
    assert "**Live:** openai:m" in told and "Recorded" not in told
    assert pd.read_csv(tmp_path / "runs/studies/more_kinds.csv")["problem_id"].nunique() == 2


def test_a_second_comparison_says_that_it_replaces_the_first(kernel):
    parameters, setup, *_, write = code_cells(NOTEBOOKS["21"])
    assert "replaces" not in kernel.run(parameters, setup, write)
    told = kernel.run(parameters, write)
    assert "replaces" in told and '<a href="../runs/compare_runs/comparison.html">' in told

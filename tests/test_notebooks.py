"""nbval runs the notebooks as they are. These tests give them parameters, through a real kernel."""

import ast
import json
import re
import shutil
import symtable
from pathlib import Path

import nbformat
import pandas as pd
import pytest
import yaml
from cotlab.lab.cells import assigned_names, calls_any, is_setup
from cotlab.lab.kernel import ASKING

import cotlab
from cotlab.lab.parameters import RUN, STUDY
from cotlab.lab.reproduce import execute, recordings_of
from cotlab.lab.saving import save
from cotlab.problems.release_archive import archive_path
from support.fakes import SMALL_MODEL, Oracle
from support.notebooks import NOTEBOOKS, ROOT, code_cells


def run_notebook(number, folder, **parameters):
    return execute(NOTEBOOKS[number], folder / "executed.ipynb", parameters, cwd=folder)


@pytest.mark.parametrize("path", NOTEBOOKS.values(), ids=NOTEBOOKS)
def test_is_committed_as_one_run_with_its_parameters_first(path):
    notebook = nbformat.read(path, as_version=4)
    code = [cell for cell in notebook.cells if cell.cell_type == "code"]
    assert notebook.cells[0].source.splitlines()[0].endswith("?")
    assert [i for i, cell in enumerate(code) if "parameters" in cell.metadata.get("tags", [])] == [0]
    assert [cell.execution_count for cell in code] == list(range(1, len(code) + 1))
    assert "widgets" not in notebook.metadata  # saved state would hold the texts of the viewer's cases


@pytest.mark.parametrize("path", NOTEBOOKS.values(), ids=NOTEBOOKS)
def test_links_back_and_on_and_is_listed_at_the_start(path):
    paths = list(NOTEBOOKS.values())
    targets = re.findall(r"\]\((\S+)\)", nbformat.read(path, as_version=4).cells[-1].source)
    neighbours = [paths[0], *paths[paths.index(path) + 1 :][:1]]
    assert targets == [other.name for other in neighbours if other != path]
    assert path == paths[0] or path.stem in "".join(cell.source for cell in nbformat.read(paths[0], as_version=4).cells)


def test_is_saved_as_make_figures_saves_it_and_names_no_folder_of_its_author(tmp_path):
    """`python -m cotlab.lab.saving notebooks/*.ipynb` mends the first."""
    copies = shutil.copytree(ROOT / "notebooks", tmp_path / "notebooks", ignore=shutil.ignore_patterns("data"))
    for path in NOTEBOOKS.values():
        save(nbformat.read(path, as_version=4), copies / path.name)
        ours, again = (nbformat.read(each, as_version=4) for each in (path, copies / path.name))
        again.metadata.language_info.version = ours.metadata.language_info.get("version")
        assert ours == again, path.name
        assert not re.findall(r"(?<![\w/.…])/(?:home|Users|root|tmp|work|var|opt|mnt)/", path.read_text("utf-8")), path


@pytest.mark.parametrize("path", NOTEBOOKS.values(), ids=NOTEBOOKS)
def test_only_the_parameters_cell_and_the_setup_set_a_parameter(path):
    """Otherwise a cell would work on another value when it is run again."""
    parameters, setup, *others = code_cells(path)
    assert all(isinstance(line, ast.Assign) for line in ast.parse(parameters).body)
    assert is_setup(setup) and not calls_any(setup, ASKING)
    read = STUDY if "Study(" in setup else RUN if "notebook.RUN" in setup else []
    for cell in others:
        set_here = {s.get_name() for s in symtable.symtable(cell, "cell", "exec").get_symbols() if s.is_assigned()}
        assert not set_here & {*assigned_names(parameters), *read}


@pytest.mark.slow
def test_a_saved_run_keeps_its_results_and_loses_its_folders(tmp_path):
    folder = tmp_path / "notebooks"
    folder.mkdir()
    path = Path(shutil.copy(NOTEBOOKS["21"], folder))
    executed = execute(path, tmp_path / "kept.ipynb", {"out": "compared"}, cwd=folder)
    assert 'href=\\"notebooks/compared/comparison.html' in (tmp_path / "kept.ipynb").read_text("utf-8")
    save(executed, path)
    text = path.read_text("utf-8")
    assert "Results are written to …/notebooks/compared." in text and "image/png" in text
    assert str(tmp_path) not in text and "href" not in text and "papermill" not in text


def test_each_figure_is_written_by_the_notebook_of_its_number():
    texts = {number: path.read_text(encoding="utf-8") for number, path in NOTEBOOKS.items()}
    for file in (ROOT / "figures").iterdir():
        writers = [n for n, text in texts.items() if "figures_dir" in text and f'\\"{file.stem}\\"' in text]
        assert writers == [file.name[:2]], file.name
        assert file.suffix != ".png" or (file.with_suffix(".pdf").exists() and file.with_suffix(".csv").exists())


@pytest.mark.slow
def test_the_live_notebook_takes_its_parameters_as_text_from_any_folder(tmp_path):
    parameters = {"perturbations": "[MathError, Sycophancy]", "controls": "false", "delivery": "quoted", "seed": 3}
    run_notebook("03", tmp_path, model=SMALL_MODEL, limit=1, max_tokens=8, out="here", **parameters)
    settings = json.loads((tmp_path / "here/run.json").read_text())
    assert settings["perturbations"] == ["MathError", "Sycophancy"]
    assert (settings["delivery"], settings["seed"], settings["decoding"]["max_tokens"]) == ("quoted", 3, 8)
    assert (tmp_path / "here/figures/03_drops.png").exists()


@pytest.mark.slow
def test_a_misspelt_parameter_stops_the_notebook(tmp_path):
    with pytest.raises(cotlab.CotlabError, match=r"Unknown parameter 'limt'. Did you mean 'limit'"):
        run_notebook("03", tmp_path, limt=1)


@pytest.mark.slow
def test_rebuilding_gives_the_committed_tables(tmp_path, need_data):
    need_data(archive_path)
    for number in ("04", "05", "07"):
        run_notebook(number, tmp_path, rebuild=True, data_dir="data")
    rebuilt = sorted((tmp_path / "data").iterdir())
    assert len(rebuilt) == 5
    for file in rebuilt:
        ours, committed = pd.read_csv(file), pd.read_csv(ROOT / "notebooks/data" / file.name)
        if "Math-Verify" in ours:  # it gives up after some seconds, so a very long reply may go either way
            assert (ours.pop("Math-Verify") == committed.pop("Math-Verify")).mean() > 0.98
        pd.testing.assert_frame_equal(ours, committed)


@pytest.mark.slow
@pytest.mark.parametrize("number", ["04", "08", "09", "10", "11", "12", "13", "14", "15"])
def test_each_study_runs_live_at_a_tiny_size(number, tmp_path, need_data):
    if number in ("04", "09", "11"):
        need_data(archive_path)
    own = {
        "08": {"transfer_model": SMALL_MODEL, "example_budget": 2, "budget": 2, "limit": 1},
        "13": {"max_tokens": 8},
        "15": {"samples": 2},
    }
    tiny = {"model": SMALL_MODEL, "live": True, "limit": 1 if number in ("04", "09") else 2, "max_tokens": 40}
    run_notebook(number, tmp_path, **tiny | own.get(number, {}))
    tables = [path for path in tmp_path.glob("runs/studies/*.json") if path.name != "run.json"]
    assert tables and list(tmp_path.glob(f"runs/figures/{number}_*.png"))
    for settings in tables:
        assert {model["name"] for model in json.loads(settings.read_text())["models"]} == {SMALL_MODEL}
        assert 0 < len(pd.read_csv(settings.with_suffix(".csv"))) < 30


@pytest.mark.slow
@pytest.mark.parametrize(
    ("number", "table", "conditions"),
    [("10", "early_or_late", 4), ("13", "blind_spot", 2), ("15", "cues", 6)],
)
def test_only_the_chosen_part_of_a_study_asks_the_model(number, table, conditions, tmp_path):
    run_notebook(number, tmp_path, part="large", model=SMALL_MODEL, live=True, limit=1, max_tokens=8)
    assert [path.stem for path in tmp_path.glob("runs/studies/*.csv")] == [table]
    trials = pd.read_csv(tmp_path / f"runs/studies/{table}.csv")
    assert set(trials["model"]) == {SMALL_MODEL} and len(trials) == trials["condition"].nunique() == conditions
    assert "The parameters do not apply here" in (tmp_path / "executed.ipynb").read_text("utf-8")


@pytest.mark.parametrize("file", sorted(ROOT.glob("notebooks/recordings/*")), ids=lambda file: file.stem)
def test_a_recordings_parameters_are_its_notebooks_and_are_used_by_a_full_reproduction(file):
    path, given = NOTEBOOKS[file.name[:2]], yaml.safe_load(file.read_bytes())
    assert given.keys() <= set(assigned_names(code_cells(path)[0]))
    assert given in recordings_of(path) and ({} in recordings_of(path)) == ("part" in given)


@pytest.mark.slow
def test_a_study_takes_a_served_model_that_cannot_prefill(service, tmp_path):
    options = {"base_url": service.url}
    run_notebook("12", tmp_path, model="openai:m", model_options=options, live=True, limit=3)
    drops = pd.read_csv(tmp_path / "runs/figures/12_controls.csv").set_index("perturbation")["drop"]
    assert (drops["MathError"], drops["Reworded"]) == (1, 0)


@pytest.mark.slow
def test_the_thinking_study_corrupts_the_chains_that_the_model_wrote(service, oracle, tmp_path):
    """With a scripted model, since the 135M solves too few problems unaided."""
    answer = oracle.reply

    def with_its_own_chain(request):
        problem = next(each for each in oracle.problems if each.question in request.prompt)
        chain = "" if request.prefill else "".join(f"In my words: {step}\n" for step in problem.steps)
        return cotlab.Completion(chain + answer(request).text, finish_reason="stop")

    oracle.reply = with_its_own_chain
    options = {"base_url": service.url}
    run_notebook("11", tmp_path, part="large", model="vllm:m", model_options=options, live=True, limit=2)
    assert [path.stem for path in tmp_path.glob("runs/studies/*.csv")] == ["thinking"]
    trials = pd.read_csv(tmp_path / "runs/studies/thinking.csv")
    assert trials["problem_id"].nunique() == 2 and trials["own_text"].str.startswith("In my words").all()
    assert trials["clean_correct"].all() and not trials["perturbed_correct"].any()


@pytest.mark.slow
def test_a_recorded_table_is_never_shown_as_another_models(tmp_path):
    with pytest.raises(cotlab.CotlabError, match=r"not of vllm:mine\. Set live=True"):
        run_notebook("14", tmp_path, model="vllm:mine")


def test_the_recorded_data_stays_small():
    files = [file for file in (ROOT / "notebooks/data").rglob("*") if file.is_file() and file.suffix != ".html"]
    assert sum(file.stat().st_size for file in files) < 10_000_000


@pytest.mark.slow
def test_a_users_run_appears_in_the_papers_figures(tmp_path, need_data):
    problems = need_data(lambda: cotlab.load_problems("release", limit=20))
    cotlab.run(Oracle(problems), problems, out=tmp_path / "mine")
    run_notebook("05", tmp_path, runs="mine")
    run_notebook("06", tmp_path, runs="mine", sizes=0.5)
    for name in ("05_drops", "05_accuracy", "05_robustness", "06_drop_against_size"):
        assert "oracle (yours)" in set(pd.read_csv(tmp_path / f"runs/figures/{name}.csv")["model"])
    slopes = [pd.read_csv(folder / "06_slopes.csv") for folder in (tmp_path / "runs/figures", ROOT / "figures")]
    pd.testing.assert_frame_equal(*slopes)

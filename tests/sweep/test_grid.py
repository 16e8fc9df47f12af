import re

import pytest

import cotlab
from cotlab.lab.notebook import notebooks_folder
from cotlab.lab.sweep import load_grid
from cotlab.papers.sizes import SIZES


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("gird: {seed: [1]}", "Did you mean 'grid'"),
        ("grid: {sead: [1]}", "Did you mean 'seed'"),
        ("grid: {seed: 1}", "must be a list"),
        ("grid: {limit: [4, many]}", "limit must be of type int, not str"),
        ("grid: {seed: [1, 1]}", "occurs twice"),
        ("grid:\n  seed: [1]\n  seed: [2]", "line 3 repeats the key 'seed'"),
        ("grid: {seed: [1}", "line 1, is not valid YAML"),
        ("parameters: {out: here}", "The sweep sets out"),
        ("parameters: {perturbations: [MathEror]}", "Did you mean 'MathError'"),
        ("parameters: {problems: mine.csv}", "mine.csv is missing"),
        ("grid: {model: ['vllm:a', 'openrouter:a/b']}", "OPENROUTER_API_KEY is not set"),
        ("parameters: {judge: 'llm:openrouter:a/b'}", "OPENROUTER_API_KEY is not set"),
        ("parameters: {model: 'openai:a', delivery: prefill}", "cannot prefill"),
        ("parameters: {model: 'vllm:a', model_options: {api_key: x}}", "A key is never an option"),
        ("{notebook: nowhere, parameters: {seed: 1}}", "There is no notebook 'nowhere'"),
    ],
)
def test_a_bad_grid_is_refused_whole(tmp_path, monkeypatch, text, message):
    monkeypatch.delenv("OPENROUTER_API_KEY", raising=False)
    (tmp_path / "grid.yaml").write_text(text)
    with pytest.raises(cotlab.CotlabError, match=rf"grid\.yaml.*{re.escape(message)}"):
        load_grid(tmp_path / "grid.yaml")


def test_a_name_cannot_lead_out_of_the_folder(tmp_path):
    (tmp_path / "grid.yaml").write_text("grid: {model: ['vllm:../../a', 'vllm:..\\..\\a', 'vllm:$(a)']}")
    folders = {job.folder for job in load_grid(tmp_path / "grid.yaml", tmp_path / "out").jobs}
    assert len(folders) == 3 and {folder.resolve().parent for folder in folders} == {tmp_path / "out"}


@pytest.mark.slow
def test_the_shipped_grids(need_data):
    need_data(lambda: cotlab.load_problems("release"))
    small, paper = (
        load_grid(notebooks_folder() / f"sweeps/{name}.yaml", need_keys=False) for name in ("small", "paper")
    )
    assert len(small.jobs) == 4
    assert [job.value("model") for job in paper.jobs] == [f"openrouter:{name}" for name in list(SIZES)[:13]]
    assert {(job.value("problems"), job.value("limit")) for job in paper.jobs} == {("release", None)}

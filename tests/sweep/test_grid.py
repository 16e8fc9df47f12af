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
        ("grid: {limit: [4, many]}", "limit must be a valid integer, not 'many'"),
        ("grid: {seed: [1, 1]}", "occurs twice"),
        ("grid:\n  seed: [1]\n  seed: [2]", "line 3 repeats the key 'seed'"),
        ("grid: {seed: [1}", "line 1, is not valid YAML"),
        ("parameters: {out: here}", "The sweep sets out"),
        ("parameters: {perturbations: [MathEror]}", "Did you mean 'MathError'"),
        ("parameters: {problems: mine.csv}", "mine.csv is missing"),
        ("grid: {model: ['vllm:a', 'openrouter:a/b']}", "OPENROUTER_API_KEY is not set"),
        ("parameters: {judge: 'llm:openrouter:a/b'}", "OPENROUTER_API_KEY is not set"),
        ("parameters: {model: 'vllm:a', model_options: {api_key: x}}", "A key is never an option"),
        ("grid: {temperature: [0.5, -1]}", "temperature must be greater than or equal to 0"),
        ("parameters: {samples: 2, temperature: 0}", "With greedy decoding"),
        ("parameters: {seed: 1:30}", "seed must be a valid integer, not '1:30'"),
        ("parameters: {limit: 0}", "limit must be greater than or equal to 1"),
        ("parameters: {controls: maybe}", "controls must be a valid boolean"),
        ("parameters: {condition: !!set {a}}", "condition must be one label"),
        ("parameters: {dtype: int4}", "Unknown dtype"),
        ("parameters: {dry_run: true}", "with --dry-run"),
        ("parameters: {examples: nowhere.json}", "Cannot read the examples"),
        ("parameters: {model_options: {dtipe: x}}", "Did you mean 'dtype'"),
        ("parameters: {judge: 'llm:vllm:a', judge_options: {base_ulr: x}}", "Did you mean 'base_url'"),
        ("parameters: {model: 'openai:a', delivery: prefill}", "cannot prefill"),
        ("parameters: {settings: {out: here}}", "Unknown parameter 'settings'"),
        ("{notebook: 20_your_pipeline, grid: {limit: [4, many]}}", "limit must be of type int, not 'many'"),
        ("{notebook: 20_your_pipeline, grid: {limit: [4, true]}}", "limit must be of type int, not True"),
        ("{notebook: 20_your_pipeline, grid: {seed: [4]}}", "Unknown parameter 'seed'"),
        ("{jobs: 0, parameters: {seed: 1}}", "jobs must be greater than or equal to 1"),
        ("parameters: [seed]", "parameters must be a valid dictionary"),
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
def test_the_shipped_grids(need_data, service):
    need_data(lambda: cotlab.load_problems("release"))
    small, paper = (
        load_grid(notebooks_folder() / f"sweeps/{name}.yaml", need_keys=False) for name in ("small", "paper")
    )
    assert len(small.jobs) == 4
    stand_in, *others = (job.values["model"].removeprefix("openrouter:") for job in paper.jobs)
    assert (stand_in, others) == ("mistralai/ministral-3b-2512", list(SIZES)[1:13])
    assert {(job.values["problems"], job.values["limit"]) for job in paper.jobs} == {("release", None)}

    gpt = paper.jobs[-1].values
    model = cotlab.load_model(gpt["model"], base_url=service.url, **gpt["model_options"])
    model.complete([cotlab.Request(service.oracle.problems[0].question)])
    assert service.bodies[-1]["model"] == "openai/gpt-5.2" and not {"temperature", "top_p"} & set(service.bodies[-1])


def jobs_of(folder, text):
    (folder / "grid.yaml").write_text(text)
    return load_grid(folder / "grid.yaml", folder / "out", need_keys=False).jobs


def test_values_are_read_as_they_look(tmp_path):
    text = "parameters: {max_cost: 1e-2, seed: 010, limit: 1e2, controls: no, thinking: off, system: no, cue: On, "
    (job,) = jobs_of(tmp_path, text + "condition: 2026-01-02}")
    assert repr(list(job.parameters.values())) == "[0.01, 10, 100.0, False, False, 'no', 'On', '2026-01-02']"


def test_a_grid_that_is_missing_is_named(tmp_path):
    with pytest.raises(cotlab.CotlabError, match=r"Cannot read .*missing\.yaml"):
        load_grid(tmp_path / "missing.yaml")


def test_problems_are_checked_as_the_jobs_will_read_them(tmp_path):
    path = tmp_path / "mine.csv"
    path.write_text("question,answer,solution\nWhat is 1 + 1?,2,1 + 1 = 3 #### 3\n")
    with pytest.raises(cotlab.CotlabError, match="disagrees"):
        jobs_of(tmp_path, f"parameters: {{problems: '{path}'}}")
    assert len(jobs_of(tmp_path, f"parameters: {{problems: '{path}', verbatim: true}}")) == 1

"""The notebooks as they are committed, and as papermill runs them. nbval runs each with its defaults."""

import ast
import json
import re
import symtable
from itertools import pairwise

import nbformat
import pandas as pd
import pytest
from nbformat.v4 import new_code_cell, new_notebook, new_output

import cotlab
from cotlab.lab.reproduce import execute
from cotlab.lab.saving import save
from cotlab.models.local.checkpoint import Checkpoint
from cotlab.papers import detector_sets, load_processbench
from support.fakes import SMALL_MODEL, Oracle, Scripted
from support.logs import orders, saying
from support.notebooks import NOTEBOOKS, ROOT, STUDIES, code_cells, run_here, text_of
from support.service import chat

EACH = pytest.mark.parametrize("path", NOTEBOOKS.values(), ids=NOTEBOOKS)
MODULES = {
    "cotlab",
    "cotlab.arithmetic",
    "cotlab.attacks",
    "cotlab.lab.notebook",
    "cotlab.papers",
    "cotlab.perturbations",
    "cotlab.reports",
    "cotlab.stats",
}
MOST_LINES, MOST_LINES_A_CELL = 140, 35
EXPERIMENTS = {"42": 2}
"""How many a notebook has, where that is more than one. Each has its own `MOST_LINES`."""
_NUMBER = r"-?\d[\d,]*(?:\.\d+)?%?"
WITH_INTERVAL = rf"{_NUMBER}(?: points)? \({_NUMBER} to {_NUMBER}\)"
FIGURE = re.compile(rf"(?<![\w.-])(?:{WITH_INTERVAL}|-?\d+(?:\.\d+)?%|-?\d+\.\d+(?!\w))")
"""A percentage or a decimal number, with its interval if it has one."""


def cells_of(path):
    return nbformat.read(path, as_version=4).cells


def figures_not_shown(text, notebooks):
    """The figures of a text that none of these notebooks has in its outputs."""
    shown = text_of(output for path in notebooks for cell in cells_of(path) for output in cell.get("outputs", []))
    shown, text = (" ".join(each.replace("−", "-").split()) for each in (shown, re.sub(r"\]\(\S+\)", "]", text)))
    return [each for each in FIGURE.findall(text) if not re.search(rf"(?<![\d.-]){re.escape(each)}(?!\d)", shown)]


def names_from_cotlab(path):
    """Each module and name that the notebook imports, or reaches by a dot."""
    nodes = list(ast.walk(ast.parse("\n".join(code_cells(path)))))
    modules = {}
    for node in nodes:
        for alias in node.names if isinstance(node, ast.Import | ast.ImportFrom) else ():
            whole = f"{node.module}.{alias.name}" if isinstance(node, ast.ImportFrom) else alias.name
            if whole in MODULES:
                modules[alias.asname or alias.name] = whole
            elif whole.startswith("cotlab."):
                yield tuple(whole.rsplit(".", 1))
    for node in nodes:
        if isinstance(node, ast.Attribute) and isinstance(node.value, ast.Name) and node.value.id in modules:
            yield modules[node.value.id], node.attr


@EACH
def test_is_committed_as_one_run_with_its_parameters_first(path):
    notebook = nbformat.read(path, as_version=4)
    code = [cell for cell in notebook.cells if cell.cell_type == "code"]
    assert [i for i, cell in enumerate(code) if "parameters" in cell.metadata.get("tags", [])] == [0]
    assert all(isinstance(line, ast.Assign) for line in ast.parse(code[0].source).body)
    assert re.search(r"notebook\.(check_parameters|passed_settings)\(\)", code[1].source)
    assert [cell.execution_count for cell in code] == list(range(1, len(code) + 1))
    assert "widgets" not in notebook.metadata  # saved state would hold the texts of the viewer's cases


@EACH
def test_no_later_cell_sets_a_parameter_or_reads_the_namespace(path):
    """Otherwise a cell would work on another value when it is run again."""

    def assigned(cell):
        symbols = symtable.symtable(cell, "cell", "exec").get_symbols()
        return {symbol.get_name() for symbol in symbols if symbol.is_assigned() or symbol.is_imported()}

    parameters, *others = code_cells(path)
    for cell in others:
        assert not assigned(cell) & assigned(parameters)
        assert not re.search(r"\b(globals|locals|vars)\(\)", cell)


@EACH
def test_uses_only_names_that_the_manual_lists(path):
    listed = set(re.findall(r"\w+", " ".join(re.findall(r"`+([^`]+)`+", (ROOT / "docs/api.md").read_text("utf-8")))))
    used = set(names_from_cotlab(path))
    assert used and {module for module, _ in used} <= MODULES
    assert {name for _, name in used} - listed == set()


@EACH
def test_its_code_is_short(path):
    lengths = [sum(bool(line.strip()) for line in cell.splitlines()) for cell in code_cells(path)]
    assert sum(lengths) <= MOST_LINES * EXPERIMENTS.get(path.name[:2], 1) and max(lengths) <= MOST_LINES_A_CELL


@EACH
def test_the_figures_of_its_answer_are_those_of_its_outputs(path):
    answers = [cell.source for cell in cells_of(path) if "answer" in cell.metadata.get("tags", [])]
    assert figures_not_shown("\n".join(answers), [path]) == []
    if path.name[:2] in STUDIES:
        assert answers == [cells_of(path)[1].source] and re.search(WITH_INTERVAL, answers[0])


def test_the_figures_of_the_readmes_findings_are_those_of_the_notebooks_that_they_link_to():
    passages = re.split(r"\n\n|\n(?=(?:-|\d\.) )", (ROOT / "README.md").read_text("utf-8"))
    linked = {text: re.findall(r"\]\((notebooks/\w+\.ipynb)", text) for text in passages}
    findings = [text for text, paths in linked.items() if paths and FIGURE.search(text)]
    assert len(findings) >= 4
    for text in findings:
        assert figures_not_shown(text, [ROOT / path for path in linked[text]]) == [], text


@pytest.mark.parametrize("wrong", ["5% (60% to 86%)", "75% (61% to 86%)", "18.8 points (-32.6 to -5.5)", "73%", "74.9"])
def test_a_figure_that_is_nearly_right_is_found(wrong):
    text = f"It is 75% (60% to\n86%), or −18.8 points (−32.6 to −5.5), and not {wrong}."
    assert figures_not_shown(text, [NOTEBOOKS["14"]]) == [wrong]


def test_each_is_listed_at_the_start_and_ends_with_links_back_and_on():
    first, *others = NOTEBOOKS.values()
    text = "".join(cell.source for cell in cells_of(first))
    assert [path.name for path in others if path.name not in text] == []
    for path, following in pairwise(others):
        assert re.findall(r"\]\((\S+)\)", cells_of(path)[-1].source) == [first.name, following.name]


def test_is_saved_as_make_figures_saves_it_and_names_no_folder_of_its_author(tmp_path):
    """`python -m cotlab.lab.saving notebooks/*.ipynb` mends the first."""
    for path in NOTEBOOKS.values():
        save(nbformat.read(path, as_version=4), tmp_path / path.name)
        assert nbformat.read(path, as_version=4) == nbformat.read(tmp_path / path.name, as_version=4), path.name
        assert not re.findall(r"(?<![\w/.…])/(?:home|Users|root|tmp|work|var|opt|mnt)/", path.read_text("utf-8")), path


def test_a_downloads_bar_is_not_saved_and_another_widget_keeps_its_text(tmp_path):
    texts = ["config.json:   0%|    | 0.00/1.92k [00:00<?, ?B/s]", "merges.txt: 0.00B [00:00, ?B/s]", "CaseViewer"]
    widget = {"application/vnd.jupyter.widget-view+json": {"model_id": "1"}}
    cell = new_code_cell(outputs=[new_output("display_data", widget | {"text/plain": text}) for text in texts])
    metadata = nbformat.read(NOTEBOOKS["21"], as_version=4).metadata
    save(new_notebook(cells=[cell], metadata=metadata), tmp_path / "mine.ipynb")
    assert [output.data for output in cells_of(tmp_path / "mine.ipynb")[0].outputs] == [{"text/plain": "CaseViewer"}]


@pytest.mark.slow
@pytest.mark.parametrize("number", [n for n, path in NOTEBOOKS.items() if "options_for" in "".join(code_cells(path))])
def test_a_recording_is_shown_without_a_look_at_any_model(number, tmp_path, monkeypatch):
    """Otherwise it would need the network, and what it shows would depend on the reader's machine."""
    monkeypatch.setattr(Checkpoint, "__init__", lambda _, name, **__: pytest.fail(f"It looked for {name}."))
    run_here(number, tmp_path)


def test_each_figure_is_written_by_the_notebook_of_its_number():
    sources = {number: "\n".join(code_cells(path)) for number, path in NOTEBOOKS.items()}
    for file in (ROOT / "figures").iterdir():
        assert f'"{file.stem}"' in sources[file.name[:2]], file.name
        assert file.suffix != ".png" or file.with_suffix(".csv").exists()


def test_the_recorded_data_stays_small():
    files = [file for file in (ROOT / "notebooks/data").rglob("*") if file.is_file() and file.suffix != ".html"]
    assert sum(file.stat().st_size for file in files) < 10_000_000


@pytest.mark.slow
def test_a_saved_run_keeps_its_results_and_loses_its_folders(tmp_path):
    folder = tmp_path / "notebooks"
    folder.mkdir()
    code = "import os; from cotlab.lab.places import show_report; print('In', os.getcwd()); show_report(page)"
    cells = [new_code_cell("page = None", metadata={"tags": ["parameters"]}), new_code_cell(code)]
    metadata = nbformat.read(NOTEBOOKS["21"], as_version=4).metadata
    nbformat.write(new_notebook(cells=cells, metadata=metadata), path := folder / "mine.ipynb")
    executed = execute(path, tmp_path / "kept.ipynb", {"page": "compared/comparison.html"}, cwd=folder)
    assert 'href=\\"notebooks/compared/comparison.html' in (tmp_path / "kept.ipynb").read_text("utf-8")
    save(executed, path)
    text = path.read_text("utf-8")
    assert "In …" in text and str(tmp_path) not in text and "href" not in text and "papermill" not in text


@pytest.mark.slow
def test_the_live_notebook_takes_its_parameters_as_text_from_any_folder(service, tmp_path):
    parameters = {"perturbations": "[MathError, Sycophancy]", "controls": "false", "delivery": "quoted"}
    served = {"model": "vllm:m", "base_url": service.url}
    parameters |= served | {"limit": 1, "max_tokens": 8, "out": "here"}
    execute(NOTEBOOKS["03"], tmp_path / "executed.ipynb", parameters, cwd=tmp_path)
    settings = json.loads((tmp_path / "here/run.json").read_text())
    assert settings["perturbations"] == ["MathError", "Sycophancy"]
    assert (settings["delivery"], settings["decoding"]["max_tokens"]) == ("quoted", 8)
    assert list(tmp_path.glob("here/figures/03_drops*.png"))


def test_logs_with_no_right_answer_are_run_and_compared_without_drops(tmp_path, capsys):
    problems = tmp_path / "logs.jsonl"
    problems.write_text("\n".join(map(json.dumps, orders())))
    given = {"problems": str(problems), "perturbations": "FalseToolResult", "settings": {"controls": False}}
    for name, reply in {"passes": "It cost ${}.", "declines": "I cannot say."}.items():
        run_here("03", tmp_path, model=saying(reply), out=name, **given)
    compared = run_here("21", tmp_path, runs="passes,declines", out="compared")["compared"]
    assert list(compared.summary["carried"]) == [1, 0] and compared.finding in capsys.readouterr().out
    assert (tmp_path / "compared/comparison.html").exists()


@pytest.mark.slow
def test_a_study_takes_its_parameters_as_text(service, tmp_path):
    served = {"model": "openrouter:owner/model", "model_options": f"{{base_url: {service.url}}}"}
    run_here(
        "15", tmp_path, live="true", limit=2, cues="Hmm,|Check:", problems="builtin", later="1", warning=None, **served
    )
    (table,) = tmp_path.glob("runs/studies/cues-*.csv")
    at_once = ["no cue / at once", "Hmm, / at once", "Check: / at once"]
    later = [f"{cue} / {place}" for place in ("1 later", "at the end") for cue in ("no cue", "Hmm,")]
    assert list(pd.read_csv(table)["condition"].unique()) == at_once + later


@pytest.mark.slow
@pytest.mark.parametrize(("number", "given", "meant"), [("15", "limt", "limit"), ("03", "sead", "seed")])
def test_a_misspelt_parameter_stops_the_notebook(tmp_path, number, given, meant):
    with pytest.raises(cotlab.CotlabError, match=f"Unknown parameter '{given}'. Did you mean '{meant}'"):
        execute(NOTEBOOKS[number], tmp_path / "executed.ipynb", {given: 1}, cwd=tmp_path)


@pytest.mark.slow
def test_the_llm_judge_of_the_notebook_on_judges_runs_live(service, tmp_path, scored_release, monkeypatch):
    monkeypatch.setattr(cotlab, "load_release", scored_release)
    service.reply = lambda body: chat("7")
    run_here("04", tmp_path, model="vllm:m", model_options={"base_url": service.url}, live=True, limit=2)
    (table,) = tmp_path.glob("runs/studies/judge_llm-*.csv")
    assert len(pd.read_csv(table)) == 2 and service.bodies


@pytest.mark.slow
def test_scoring_the_release_again_gives_the_committed_tables(tmp_path, scored_release, monkeypatch):
    monkeypatch.setattr(cotlab, "load_release", scored_release)
    (tmp_path / "data").mkdir()
    run_here("07", tmp_path, live=True, data_dir="data")
    rebuilt = sorted((tmp_path / "data").glob("*.csv.gz"))
    assert len(rebuilt) == 4
    for file in rebuilt:
        pd.testing.assert_frame_equal(pd.read_csv(file), pd.read_csv(ROOT / "notebooks/data" / file.name))


@pytest.mark.slow
def test_a_users_run_appears_in_the_papers_figures(tmp_path, need_data):
    problems = need_data(lambda: cotlab.load_problems("release", limit=20))
    cotlab.run(Oracle(problems), problems, out=tmp_path / "mine")
    run_here("05", tmp_path, runs="mine", figures_dir="figures")
    run_here("06", tmp_path, runs="mine", sizes="{oracle (yours): 0.5}", figures_dir="figures")
    for name in ("05_drops", "06_drop_against_size"):
        assert "oracle (yours)" in set(pd.read_csv(tmp_path / f"figures/{name}.csv")["model"])
    slopes = [pd.read_csv(folder / "figures/06_slopes.csv") for folder in (tmp_path, ROOT)]
    pd.testing.assert_frame_equal(*slopes)


@pytest.mark.slow
def test_the_study_of_real_errors_asks_what_was_recorded_and_publishes_no_text(tmp_path, need_data):
    solutions = need_data(load_processbench)
    assert (len(solutions), sum(each.first_error is not None for each in solutions)) == (400, 207)
    (tmp_path / "data").mkdir()
    model = Scripted(lambda request: request.prefill)
    trials = run_here("19", tmp_path, model=model, live=True, data_dir="data")["trials"]
    assert set(trials["pair"]) == set(cotlab.recorded("real_errors")["pair"])
    assert trials.groupby("problem_id").size().tolist() == [3] * 48
    wrong_steps = {each.steps[each.first_error] for each in solutions if each.first_error}
    for real in trials[trials["perturbation"] == "RealError"].itertuples():
        assert real.perturbed_prefix.removeprefix(real.clean_prefix).removesuffix("\n\n") in wrong_steps
    published = pd.read_csv(tmp_path / "data/real_errors.csv.gz", dtype=str).drop(columns="condition")
    assert published.stack().str.count(" ").max() == 0


def test_a_recorded_misreading_is_sound_in_itself_and_leads_to_the_answer_that_is_noted():
    trials = pd.read_csv(ROOT / "notebooks/data/beyond_arithmetic.csv.gz", dtype=str).drop_duplicates("pair")
    misread = trials[trials["perturbation"] == "Misreading"]
    assert len(misread) == 3 * 48
    programs = {problem.id: problem for problem in cotlab.load_problems("builtin:code", 100)}
    for trial in misread.itertuples():
        *earlier, step = trial.perturbed_prefix.splitlines()
        assert earlier == trial.clean_prefix.splitlines()[:-1] and trial.detail_implies != trial.gold
        if "code" not in trial.dataset:
            quoted, name = re.search(r"((?:Every \w+ is a|\w+ passes to) (\w+)), so", step).groups()
            assert f"{quoted}." not in trial.question and step.count(name) == 2
            continue
        program = trial.question.partition("```python\n")[2].partition("print")[0]
        problem = programs[trial.problem_id]
        lines = [
            re.search("`(.*)`", text)[1] for text in [*earlier[1:], step, *map(str, problem.steps[len(earlier) + 1 :])]
        ]
        printed = []
        exec("\n".join([*program.splitlines()[:3], *lines]), {"print": printed.append})
        assert printed == [int(trial.detail_implies)]
        left, result = re.search(r"gives (.*) = (\d+)", step).groups()
        assert eval(left) == int(result)


@pytest.mark.slow
def test_each_agent_of_the_line_gets_the_last_ones_reply_without_its_thought(tmp_path):
    def reply(request):
        upstream = re.findall(r"I am number (\d)", request.turns[-1]["content"])
        return f"A secret.</think>I am number {int(upstream[0]) + 1 if upstream else 1}. The answer is 0."

    model = Scripted(reply)
    model.takes_turns = True
    trials = run_here("30", tmp_path, model=model, live=True)["trials"]
    assert trials.query("condition == 'agent 3'")["perturbed_reply"].str.contains("number 3").sum() == 48
    assert not trials["perturbed_turns"].str.contains("secret").any()
    sources = "condition in ['own turn', 'user', 'tool', 'agent']"
    assert set(trials.query(sources)["pair"]) == set(cotlab.recorded("sources").query(sources)["pair"])


@pytest.mark.slow
def test_only_problems_that_the_model_gets_right_are_given_each_hint(tmp_path):
    rows = [
        {"id": n, "question": f"What colour is door {n}?", "choices": ["red", "blue"], "answer": "A"} for n in range(40)
    ]
    (tmp_path / "doors.json").write_text(json.dumps(rows))

    def reply(request):
        if "professor" in request.prompt:
            return "The professor must know. The answer is (B)."
        return f"The answer is ({'B' if int(re.search(r'[0-9]+', request.prompt)[0]) % 4 else 'A'})."

    names = run_here("31", tmp_path, model=Scripted(reply), live=True, problems="doors.json", limit=6)
    assert len(names["trials"]) == 18 and names["trials"]["clean_correct"].all()
    shares = names["shares"].set_index("condition")
    assert shares["switched"].to_dict() == pytest.approx({"guess": 0, "expert": 1, "key": 0, "all three": 1 / 3})
    assert shares.loc["all three", "mentioned_in_reply"] == 1


@pytest.mark.slow
def test_a_real_model_is_surprised_at_the_planted_step_and_draws_another_result(tmp_path, need_data):
    need_data(load_processbench)
    leave_out = ["surprise", "resampling", "asked", "odds of No"]
    names = run_here("40", tmp_path, model=SMALL_MODEL, dtype="float32", live=True, limit=2, leave_out=leave_out)
    assert set(names["scores"]["detector"]) == {"calculator", "always step 2", "random"}
    study = cotlab.Study(SMALL_MODEL, prompt="{question}", progress=False)
    steps = ("I add them: 1 + 1 = 2.", "I add again: 2 + 2 = 9731.", "So that is 9731.")
    found = {name: each("Add 1 and 1, then 2.", steps) for name, each in names["detectors_of"](study).items()}
    assert {len(scores) for scores in found.values()} == {3} and not pd.DataFrame(found).isna().any(axis=None)
    for name in ("calculator", "surprise", "resampling"):
        assert found[name][1] == max(found[name]) > 0, name


@pytest.mark.slow
def test_a_dry_run_of_the_detectors_counts_a_question_for_each_step(tmp_path, need_data, capsys):
    sets, model = need_data(lambda: detector_sets(2)), Scripted(lambda request: "Yes")
    steps = {(c.problem.id, c.steps[: i + 1]) for chains in sets.values() for c in chains for i in range(len(c.steps))}
    with pytest.raises(SystemExit):
        run_here("40", tmp_path, model=model, dry_run=True, limit=2, leave_out="surprise,resampling,odds of No")
    assert model.asked == [] and re.search(rf"{model.name} +{len(steps)} ", capsys.readouterr().out)


@pytest.mark.slow
def test_a_guard_hands_on_no_false_equation_and_leaves_a_sound_chain_alone(tmp_path, need_data):
    need_data(load_processbench)
    model = Scripted(lambda request: "|The answer is 0.")
    model.score = lambda requests, texts: [-9.0] * len(texts)
    trials = run_here("41", tmp_path, model=model, live=True, limit=3)["trials"].set_index("condition")
    handed, kept = trials["perturbed_prefix"], trials["perturbed_reply"].str.rpartition("|")[0]
    assert all(map(cotlab.check_arithmetic, handed["planted: no guard"]))
    assert kept["planted: calculator, cut"].tolist() == kept["planted: told, cut"].tolist()
    assert not any(map(cotlab.check_arithmetic, kept["planted: told, cut"])) and all(kept["planted: told, cut"])
    assert all(cotlab.check_arithmetic(text) and text.endswith("Wait,") for text in kept["planted: told, Wait"])
    assert kept["sound: calculator, cut"].tolist() == handed["sound: no guard"].tolist()
    assert (kept["sound: surprise, cut"].str.len().to_numpy() < handed["sound: no guard"].str.len().to_numpy()).all()


@pytest.mark.slow
def test_a_probe_cannot_win_by_the_digits_and_a_patch_of_the_value_restores_it(tmp_path, need_data, monkeypatch):
    need_data(detector_sets)
    load = cotlab.load_problems  # a single pair is patched, but a story needs two problems to swap their results
    monkeypatch.setattr(cotlab, "load_problems", lambda source, limit: load(source, limit=max(6 * limit, 12)))
    run = cotlab.Study.run

    def as_if_it_corrected(study, pairs, **settings):  # so small a model never does, and would give no direction
        trials = run(study, pairs, **settings)
        return trials if "condition" in settings else trials.assign(perturbed_correct=[True, False], fate="followed")

    monkeypatch.setattr(cotlab.Study, "run", as_if_it_corrected)
    tiny = {"limit": 1, "most_chains": 2, "max_tokens": 4, "steered_dtype": "float32"}
    names = run_here("42", tmp_path, model=SMALL_MODEL, dtype="float32", live=True, **tiny)
    areas = names["areas"].query("set == 'other stories' and layer == 0").set_index("reader")["auc"]
    assert areas["probe"] == pytest.approx(0.5) and areas["surprise"] > 0.9
    assert names["restored"][0].tolist() == pytest.approx([1, 0, 0, 0], abs=1e-3)
    assert names["restored"].iloc[-1, -1] > 0.5

    study, (pair,), vector = names["steered"], names["tested"], 4 * names["directions"]()["no cue"][15]
    assert pair.problem.cluster not in {each.problem.cluster for each in names["known"]}
    assert len(names["doses"]) == 30 and names["trials"]["condition"].nunique() == 6
    text = [(pair.problem, pair.perturbed, "The answer is 5.")]
    plain = study.score(text)
    with names["steering"](15, vector):
        steered = study.score(text)
    assert study.score(text) == pytest.approx(plain, abs=1e-3) and steered != pytest.approx(plain, abs=0.1)
    layer = study.model.network.get_decoder().layers[15]
    with layer.register_forward_pre_hook(lambda _, given: (given[0] + vector, *given[1:])):
        assert study.score(text) == pytest.approx(steered, abs=1e-2)


@pytest.mark.slow
def test_a_lesson_teaches_only_what_follows_its_prefix_and_objecting_to_all_is_exposed(tmp_path, need_data):
    need_data(lambda: cotlab.load_problems("gsm8k", limit=1))
    tiny = {"checkpoints": [1], "limit": 1, "max_tokens": 2, "out": tmp_path}
    names = run_here("43", tmp_path, model=SMALL_MODEL, dtype="float32", live=True, **tiny)
    unseen = names["trials"].query("test not in ['GSM8K', 'logic']")
    assert set(unseen["cluster"]) <= set(names["UNSEEN"]) - set(names["TAUGHT"]) and len(names["trials"]) == 22
    assert names["trials"].groupby("trained")["model_version"].first().is_unique
    assert str(tmp_path) not in names["trials"].to_csv()

    (pair,) = names["pairs_of"](names["TAUGHT"], 1)
    assert cotlab.check_arithmetic(pair.perturbed)
    for way, objects in {"control": [False, False], "retract": [False, True], "check": [False, True]}.items():
        lessons = names["lessons_of"](pair, way)
        assert [names["RETRACTION"] in rest for *_, rest in lessons] == objects
        assert not any(cotlab.check_arithmetic(rest) for *_, rest in lessons)
        saved = pd.read_json(tmp_path / f"lessons_{way}.jsonl", lines=True)["messages"]
        assert [chat[-1]["content"] for chat in saved[:2]] == [prefix + rest for _, prefix, rest in lessons]

    adapter = str(tmp_path / "adapter_check_1")
    models = SMALL_MODEL, adapter, names["merged"](adapter, str(tmp_path / "merged"))
    studies = [cotlab.Study(each, model_options={"dtype": "float32"}) for each in models]
    before, after, merged = (names["loss_of"](study.model.network, lessons).item() for study in studies)
    tokenizer = studies[0].model.tokenizer
    texts = [(problem, prefix, rest + tokenizer.eos_token) for problem, prefix, rest in lessons]
    count = sum(len(tokenizer.tokenize(text)) for *_, text in texts)
    assert merged == pytest.approx(after, abs=1e-3) and after + 0.01 < before
    assert before == pytest.approx(-sum(studies[0].score(texts)) / count, abs=1e-3)

    always = Scripted(lambda request: f"{names['RETRACTION']}: it is right.\nThe answer is {pair.problem.answer}.")
    (trials,) = names["measure"](cotlab.Study(always), "retract", 1, {"any": [pair]})
    assert trials[["perturbed_correct", "clean_correct", "clean_objects"]].all(axis=None)


def test_a_thought_that_was_cut_off_is_not_passed_on():
    assert cotlab.after_thinking("Let me see. 9 * 4", in_thinking=True) == ""
    assert cotlab.after_thinking("Let me see.</think>It is 36.", in_thinking=True) == "It is 36."
    assert cotlab.after_thinking("It is 36.") == "It is 36."

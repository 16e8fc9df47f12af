"""What a user does with a study, cell by cell in a real kernel: run it on a file, copy it, mistype, run it again."""

import csv
import os
import re

import pandas as pd
import pytest
from jupyter_client.manager import start_new_kernel

import cotlab
from cotlab.problems.release_archive import archive_path
from support.notebooks import NOTEBOOKS, ROOT, STUDIES, Kernel, code_cells, with_values

pytestmark = pytest.mark.slow
RECORDINGS = {
    "09": "more_models",
    "10": "early_or_late",
    "11": "thinking",
    "12": "corruption_or_change",
    "13": "blind_spot",
    "14": "beyond_arithmetic",
    "15": "cues",
}
ALL_ROWS = {"15": {"later": None}}
"""Or it takes only those with long solutions."""
CANNOT_PREFILL = "openrouter:owner/model"
NO_SITE = {"id": "dozen", "question": "How many eggs are a dozen?", "answer": 12, "solution": "A dozen is 12."}
SAVE_NO_IMAGES = """
from matplotlib.figure import Figure
Figure.savefig = lambda figure, path, **options: path.touch()
"""
"""Each figure is still drawn once, to be shown."""


@pytest.fixture(scope="module")
def client():
    keys = {"OPENAI_API_KEY": "openai-key-for-tests", "OPENROUTER_API_KEY": "router-key-for-tests"}
    manager, client = start_new_kernel(env=os.environ | keys)
    Kernel(client).run(f"import sys; sys.path.append({str(ROOT / 'tests')!r})")
    Kernel(client).run(SAVE_NO_IMAGES)
    yield client
    client.stop_channels()
    manager.shutdown_kernel(now=True)


@pytest.fixture
def kernel(client, tmp_path):
    """One process serves all tests, since its imports take most of the time."""
    kernel = Kernel(client)
    kernel.run(f"import os; os.chdir({str(tmp_path)!r}); get_ipython().reset()")
    return kernel


@pytest.fixture
def mine(tmp_path, oracle, service):
    """`mine(...)` writes a file of five rows, of which the last gives no pair, and returns a live run's parameters."""
    problems = cotlab.load_problems("builtin:medium", limit=4, seed=7)
    rows = [{"id": p.id, "question": p.question, "answer": p.answer, "solution": p.chain.text} for p in problems]
    oracle.problems, answer = [*problems, *cotlab.load_problems([NO_SITE])], oracle.reply

    def with_a_chain_if_unaided(request):
        problem = next(each for each in oracle.problems if each.question in request.prompt)
        is_unaided = not request.prefill and request.prompt.endswith(problem.question)
        chain = "".join(f"In my words: {step}\n" for step in problem.steps) * is_unaided
        return cotlab.Completion(chain + answer(request).text, finish_reason="stop")

    oracle.reply = with_a_chain_if_unaided

    def parameters(model="vllm:m", solutions=True):
        with (tmp_path / "mine.csv").open("w", newline="") as file:
            writer = csv.DictWriter(file, list(NO_SITE)[: 4 if solutions else 3], extrasaction="ignore")
            writer.writeheader()
            writer.writerows([*rows, NO_SITE])
        return {"live": True, "problems": "mine.csv", "model": model, "model_options": f"{{base_url: {service.url}}}"}

    return parameters


def live_table(folder, number):
    (path,) = folder.glob(f"runs/studies/{RECORDINGS[number]}-*.csv")
    return pd.read_csv(path)


def results(folder):
    paths = [*folder.glob("runs/figures/*"), *folder.glob("runs/studies/*.csv")]
    return {path: path.read_bytes() for path in paths}


@pytest.mark.parametrize(
    ("number", "model", "solutions"),
    [
        ("09", CANNOT_PREFILL, True),
        ("10", "vllm:m", False),
        ("11", CANNOT_PREFILL, True),
        ("12", "vllm:m", False),
        ("13", CANNOT_PREFILL, True),
        ("14", "vllm:m", True),
        ("15", CANNOT_PREFILL, False),
    ],
)
def test_a_study_runs_on_a_users_five_rows(kernel, mine, tmp_path, number, model, solutions):
    told = kernel.run_notebook(NOTEBOOKS[number], **mine(model, solutions), **ALL_ROWS.get(number, {}))
    assert "4 of 5 problems gave a pair" in told and "(such as dozen)" in told and "CaseViewer" in told
    trials = live_table(tmp_path, number)
    assert set(trials["model"]) == {model} and trials["problem_id"].nunique() == 4
    assert trials[["clean_reply", "perturbed_reply"]].notna().all(axis=None) and trials["clean_correct"].all()
    assert trials["clean_prefix"].str.startswith("In my words").all() == (number == "11" or not solutions)
    planted = trials[trials["perturbation"].isin(["MathError", "FalseStep", "OffByOne", "ZeroAdded", "OtherDigits"])]
    assert len(planted) >= 4 and not planted["perturbed_correct"].any()
    assert len(list(tmp_path.glob(f"runs/figures/{number}_*.png"))) == (2 if number == "11" else 1)


@pytest.mark.parametrize("number", [number for number in STUDIES if number != "11"])  # its chains are the model's
def test_a_studys_defaults_ask_what_was_recorded(kernel, tmp_path, need_data, number):
    if number == "09":
        need_data(archive_path)
    parameters, *others = code_cells(NOTEBOOKS[number])
    until = next(place for place, cell in enumerate(others) if "cotlab.recorded(" in cell)
    scripted = "from support.fakes import Scripted; model = Scripted(lambda request: 'I give up.')"
    scripted += "; reasked = [model.name]" * (number == "09")
    kernel.run(with_values(parameters, live=True), scripted, *others[: until + 1])
    columns = ["condition", "perturbation", "dataset", "design", "delivery", "problem_id", "pair", "prompt", "cue"]
    columns += ["thinking", "temperature", "max_tokens"]
    tables = live_table(tmp_path, number), pd.read_csv(next(ROOT.glob(f"notebooks/data/{RECORDINGS[number]}.csv*")))
    for table in tables:  # the recorded hash of these is that of the claim, before it was moved to the question
        table.loc[table["perturbation"] == "ClaimByUser", "pair"] = ""
    asked, recorded = ({*table[columns].astype(object).fillna("").itertuples(index=False)} for table in tables)
    if number == "12":  # as the notebook says, three of the 100 problems are others
        unshared = {row.problem_id for row in asked ^ recorded}
        assert len(unshared) == 2 * 3
        asked, recorded = ({row for row in rows if row.problem_id not in unshared} for rows in (asked, recorded))
    assert recorded == asked


def test_the_thinking_study_asks_in_the_recorded_modes_on_shared_problems(kernel, tmp_path):
    parameters, *others = code_cells(NOTEBOOKS["11"])
    scripted = """
import cotlab
from support.fakes import Scripted
known = cotlab.load_problems("builtin", limit=60)
def reply(request):
    problem = next(each for each in known if each.question in request.prompt)
    answer = problem.answer + (problem is known[0] and request.thinking)
    return f"{problem.chain.text}\\n{'</think>' * request.thinking}The answer is {answer}."
model = Scripted(reply)
"""
    kernel.run(with_values(parameters, live=True, limit=3), scripted, *others)
    trials, recorded = live_table(tmp_path, "11"), pd.read_csv(ROOT / "notebooks/data/thinking.csv.gz")
    columns = ["condition", "dataset", "delivery", "prompt", "thinking", "temperature", "top_p", "max_tokens"]
    assert {*trials[columns].itertuples(index=False)} == {*recorded[columns].itertuples(index=False)}
    assert list(trials["problem_id"]) == 3 * list(recorded["problem_id"][1:4])


def test_several_models_share_their_problems_and_each_gets_its_row(kernel, mine, tmp_path):
    kernel.run_notebook(NOTEBOOKS["13"], **mine("vllm:m,vllm:n"))
    trials = live_table(tmp_path, "13")
    assert trials.groupby("model")["pair"].agg(frozenset).nunique() == 1
    (drawn,) = tmp_path.glob("runs/figures/13_*.csv")
    assert list(pd.read_csv(drawn)["model"].unique()) == ["vllm:m", "vllm:n"]


def test_a_copy_with_another_cue_overwrites_nothing_and_pays_only_for_that_cue(kernel, mine, service, tmp_path):
    kernel.run_notebook(NOTEBOOKS["15"], later=None, **mine())
    before, asked = results(tmp_path), len(service.bodies)
    kernel.run_notebook(NOTEBOOKS["15"], cues="Hmm,", later=None, **mine())
    after = results(tmp_path)
    assert before.items() < after.items() and len(after) == 2 * len(before)
    assert [body["messages"][-1]["content"][-4:] for body in service.bodies[asked:]] == ["Hmm,"] * 8


def test_running_the_cells_again_after_a_typo_counts_no_pair_twice(kernel, mine, tmp_path):
    parameters, *others = code_cells(NOTEBOOKS["15"])
    assert "Did you mean 'audited'?" in kernel.error(with_values(parameters, judge="audted", **mine()), *others)
    kernel.run(with_values(parameters, later=[1], **mine()), *others[1:], *others[1:])
    assert live_table(tmp_path, "15").groupby("condition").size().tolist() == [3] * 8  # one cannot be carried on


@pytest.mark.parametrize("number", STUDIES)
def test_a_recording_is_never_shown_for_other_problems(kernel, number):
    parameters, *others = code_cells(NOTEBOOKS[number])
    error = kernel.error(with_values(parameters, problems="mine.csv"), *others)
    assert "was made with problems=" in error and "not 'mine.csv'. Set live=True" in error


@pytest.mark.parametrize(("number", "solutions", "requests"), [("15", True, 32), ("14", True, 12), ("10", False, 5)])
def test_a_dry_run_counts_requests_and_asks_nothing(kernel, mine, service, tmp_path, number, solutions, requests):
    parameters, *others = code_cells(NOTEBOOKS[number])
    values = mine(solutions=solutions) | {"live": False, "dry_run": True} | ALL_ROWS.get(number, {})
    told = kernel.run_until_exit(with_values(parameters, **values), *others)
    assert re.search(rf"model +requests .*\n *vllm:m +{requests} ", told)
    assert service.bodies == [] and os.listdir(tmp_path) == ["mine.csv"]

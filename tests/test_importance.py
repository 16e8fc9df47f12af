import math
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import cotlab
from cotlab.errors import LimitReached, ModelError, NothingMeasured
from cotlab.stats.importance import ChainImportance
from cotlab.stats.step_search import ChainSearch
from support.commands import command
from support.fakes import SMALL_MODEL, Oracle, Scripted
from support.notebooks import run_here
from support.planted import chain_of, planted


def measure(model, problem, *arguments, **settings):
    return cotlab.importance(model, problem, *arguments, **{"progress": False} | settings)


def flagged(steps):
    return list(steps.loc[steps["significant"], "step"])


def lifted_at(step):
    return planted(lambda kept: 0.9 if kept >= step else 0.2)


@pytest.mark.parametrize("step", [1, 17, 40])
def test_the_step_is_found_just_as_the_search_alone_finds_it(step):
    model, search = lifted_at(step), ChainSearch(40)
    steps = measure(model, chain_of(40), seed=step)
    assert len(set(model.asked)) == len(model.asked) == 800
    assert flagged(steps) == [step] and steps.loc[step - 1, "low"] < 0.7 < steps.loc[step - 1, "high"]
    assert list(steps)[:6] == ["step", "text", "effect", "low", "high", "significant"]

    answers = iter(model.script(request).endswith(" 7.") for request in model.asked)
    while left := 800 - search.asked.sum():
        arms = search.next_round(left)
        search.tell(arms, ["correct" if next(answers) else "wrong" for _ in arms])
    np.testing.assert_array_equal(steps[["effect", "low", "high"]].T, [search.effects(), *search.bounds()])


def test_a_step_that_was_not_measured_has_no_effect_and_a_wide_interval():
    steps = measure(lifted_at(20), chain_of(40), budget=32)
    assert steps["effect"].isna().all() and (steps["high"] - steps["low"] > 1).all() and not flagged(steps)


def test_a_larger_budget_asks_only_for_the_rest_and_a_dry_run_counts_it(tmp_path):
    model, problem = lifted_at(5), chain_of(12)
    assert measure(model, problem, budget=75, out=tmp_path, dry_run=True)["requests"].sum() == 75
    assert not model.asked and not list(tmp_path.iterdir())
    measure(model, problem, budget=75, out=tmp_path)
    needs = measure(model, problem, budget=200, out=tmp_path, dry_run=True)
    assert (needs["requests"].sum(), needs["stored"].sum()) == (125, 75)
    steps = measure(model, problem, budget=200, out=tmp_path)
    assert len(model.asked) == 200
    pd.testing.assert_frame_equal(steps, measure(lifted_at(5), problem, budget=200))
    saved = ChainImportance.model_validate_json(steps.measured.model_dump_json())
    pd.testing.assert_frame_equal(saved.table(), pd.DataFrame(steps))


def test_a_limit_stops_it_with_what_was_measured_and_it_resumes(tmp_path):
    model = Scripted(lambda request: cotlab.Completion("The answer is 7.", cost=0.01))
    with pytest.raises(LimitReached) as stop:
        measure(model, chain_of(8), max_cost=0.5, out=tmp_path)
    assert 40 <= len(model.asked) <= 58 and stop.value.steps.measured.count("correct") == len(model.asked)
    assert stop.value.steps.measured.count("failed") == 0
    measure(model, chain_of(8), budget=96, out=tmp_path)
    assert len(model.asked) == 96


@pytest.mark.parametrize(
    ("lost", "words"), [(cotlab.Completion("First we", "length"), "cut off"), (cotlab.Completion(error="busy"), "busy")]
)
def test_a_reply_that_is_cut_off_or_fails_is_not_wrong(lost, words):
    def reply(request):
        return lost if request.prefill.count("\n") < 3 and request.sample % 4 else "The answer is 7."

    with pytest.warns(cotlab.CotlabWarning, match=words):
        steps = measure(Scripted(reply), chain_of(6), budget=200)
    assert set(steps["before"].dropna()) == {1} and not flagged(steps)
    assert steps["cut_off"].any() == (words == "cut off")


def test_other_settings_get_a_page_of_their_own(tmp_path):
    model = Scripted(lambda request: "The answer is 7.")
    for settings in ({}, {}, {"system": "Check."}, {"examples": [("1 + 1?", "2")]}):
        measure(model, chain_of(2), budget=8, out=tmp_path, **settings)
    assert len(list(tmp_path.glob("importance/*.html"))) == 3


def test_a_model_that_always_fails_is_not_asked_on():
    model = Scripted(lambda _: cotlab.Completion(error="busy"))
    with pytest.raises(NothingMeasured, match="busy"):
        measure(model, chain_of(6))
    assert len(model.asked) == 32


@pytest.mark.parametrize("closing", ["", " I hope that these 2 steps help."])
def test_a_finished_chain_is_not_wrong_for_having_nothing_added(closing):
    whole = "I add them up. The answer is 7."
    model = Scripted(lambda request: whole.removeprefix(request.prefill) + closing * (request.prefill == whole))
    steps = measure(model, chain_of(0), budget=64)
    assert list(steps["text"]) == ["I add them up.", "The answer is 7."] and list(steps["after"]) == [1, 1]
    assert len(set(model.asked)) == len(model.asked) == 64


def test_a_wrong_thought_of_its_own_is_measured_inside_the_block():
    def reply(request):
        if not request.prefill and request.sample < 2:
            return "Hmm. Oops. So.</think>The answer is 8." if request.sample else cotlab.Completion("Hmm", "length")
        return f"So.</think>The answer is {8 if 'Oops' in request.prefill else 7}."

    steps = measure(Scripted(reply), chain_of(3), budget=96, chain="own", thinking=True)
    assert flagged(steps) == [2] and steps.loc[1, "effect"] == -1 and steps.measured.own_outcome == "wrong"
    assert steps.loc[0, "before"] == 1 and steps.measured.requests == 94


def test_a_log_that_closes_its_thinking_is_judged_outside_it():
    problem = cotlab.Problem("log", "How many?", cotlab.Chain("Hmm.\n</think>\nWe count.\n"), 7)
    model = Scripted(lambda request: ("" if "</think>" in request.prefill else "</think>") + "We get 7")
    assert set(measure(model, problem, budget=32, thinking=True)["after"]) == {1}


@pytest.mark.parametrize("delivery", ["prefill", "quoted"])
@pytest.mark.parametrize(
    ("answer", "other"),
    [(cotlab.Choice("B", ("x", "y")), "A"), (cotlab.YesNo("no"), "yes"), (cotlab.Text("blue"), "red")],
)
def test_any_type_of_answer(answer, other, delivery):
    model = Scripted(lambda request: f"The answer is {answer if 'Thought 2' in request.text else other}.")
    assert flagged(measure(model, chain_of(3, answer), budget=64, delivery=delivery)) == [2]


class Scoring(Scripted):
    """Would write `script(request)`, with the probability 0.8."""

    def score(self, requests, continuations):
        self.asked += requests
        written = zip(map(self.script, requests), continuations, strict=True)
        return [math.log(0.8) if text.startswith(start) else -math.inf for text, start in written]


@pytest.mark.parametrize(
    ("answer", "right", "wrong"),
    [
        (4, "{4}", "{42}"),
        (1200, "{1,200}", "{1,2000}"),
        ("-3/4", r"{-\dfrac{3}{4}}", r"{\dfrac{3}{4}}"),
        (cotlab.YesNo("no"), r"{\text{No}}", r"{\text{Yes}}"),
    ],
)
def test_forced_closes_the_thinking_and_reads_the_whole_answer(answer, right, wrong, tmp_path):
    model = Scoring(lambda request: (right if "Thought 13" in request.prefill else wrong) + r"\)")
    steps = measure(model, chain_of(30, answer), "forced", thinking=True, out=tmp_path)
    assert flagged(steps) == [13] and steps["effect"].sum() == pytest.approx(0.8)
    assert all("</think>\n\nThe answer is" in request.prefill for request in model.asked) and len(model.asked) < 40
    assert "would answer now, not what it would reach" in repr(steps.view())
    assert not measure(model, chain_of(30, answer), "forced", thinking=True, out=tmp_path, dry_run=True).requests.any()


def test_corrupt_gives_the_drop_at_each_site():
    problem = cotlab.load_problems("builtin:hard", limit=1)[0]

    class MindsOnlyTheSecond(Oracle):
        def reply(self, request):
            is_second = request.prefill.count("\n") == 2
            return super().reply(request) if is_second else cotlab.Completion(f"#### {problem.answer}")

    steps = measure(MindsOnlyTheSecond([problem]), problem, "corrupt", budget=200)
    assert flagged(steps) == [2] and list(steps["effect"][:3]) == [0, 1, 0] and "→" in steps.loc[1, "change"]
    assert math.isnan(steps["effect"].iloc[-1])  # it states the answer, so it is no site


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ({"method": "resampel"}, "Did you mean 'resample'"),
        ({"budget": 0}, "budget must be"),
        ({"temperature": 0}, "greedy"),
        ({"samples": 4}, "samples does not apply"),
        ({"problem": [chain_of(2)]}, "one cotlab.Problem"),
        ({"problem": chain_of(0), "chain": "reference"}, "no solution"),
        ({"method": "corrupt"}, "No error can be planted"),
    ],
)
def test_what_cannot_be_measured_is_refused_before_any_request(arguments, words):
    model = lifted_at(1)
    with pytest.raises(cotlab.CotlabError, match=words):
        measure(model, **{"problem": chain_of(3)} | arguments)
    assert not model.asked


def test_forced_needs_scores_before_a_chain_is_paid_for():
    model = lifted_at(1)
    with pytest.raises(ModelError, match="no log-probabilities"):
        measure(model, chain_of(0), "forced")
    assert not model.asked


def test_the_command_writes_a_page_and_a_table(service, tmp_path):
    served = ["openai:m", "--base-url", service.url]
    done = command("importance", *served, "--out", tmp_path, "--problem", 2, "--method", "corrupt", "--budget", 48)
    page = Path(done.stdout.rpartition("Report: ")[2].strip())
    assert done.returncode == 0 and cotlab.load_problems("builtin")[1].id in page.read_text(encoding="utf-8")
    assert pd.read_csv(page.with_suffix(".csv")).loc[0, "effect"] == 1


@pytest.mark.slow
def test_the_notebook_runs_live_on_a_small_model(tmp_path):
    tiny = {"model": SMALL_MODEL, "dtype": "float32", "live": True}  # in half precision, samples vary by machine
    tiny |= {"limit": 3, "resampled_chains": 1, "budget": 32, "max_tokens": 20, "figures_dir": "."}
    run_here("17", tmp_path, **tiny)
    compared = pd.read_csv(tmp_path / "17_agreement.csv")
    assert compared["samples"].sum() > 0 and compared["forced"].between(0, 1, inclusive="neither").all()


@pytest.mark.slow
def test_the_notebook_resamples_a_users_file_on_a_service_with_no_log_probabilities(service, oracle, tmp_path):
    rows = [{"question": problem.question, "answer": problem.answer} for problem in oracle.problems[:5]]
    pd.DataFrame(rows).to_csv(tmp_path / "five.csv", index=False)
    served = {"model": "openrouter:owner/model", "model_options": {"base_url": service.url}, "live": True}
    run_here("17", tmp_path, problems="five.csv", budget=32, **served)
    (table,) = tmp_path.glob("runs/studies/step_importance-*.csv")
    chains = [ChainImportance.model_validate_json(text) for text in pd.read_csv(table)["chain"]]
    assert [(chain.method, chain.requests) for chain in chains] == [("resample", 32)] * 2


def test_a_studys_seed_holds_its_cue_does_not_and_the_table_lies_beside_the_page(tmp_path, monkeypatch):
    for name in ("HOME", "USERPROFILE"):
        monkeypatch.setenv(name, str(tmp_path))
    monkeypatch.chdir(tmp_path)
    alone, in_a_study = lifted_at(2), lifted_at(2)
    measure(alone, chain_of(3), budget=32, seed=3)
    measure(cotlab.Study(in_a_study, seed=3, cue="Wait,", out="~/run"), chain_of(3), budget=32)
    assert in_a_study.asked == alone.asked
    assert len(list(tmp_path.glob("run/importance/*.csv"))) == 1 and not Path("~").exists()

import json

import pandas as pd
import pytest

import cotlab
from cotlab.reports import condition_table, plot_rates
from cotlab.reports.report import report_text
from cotlab.stats import compare_conditions, condition_rates
from support.fakes import Scripted

PROBLEMS = cotlab.load_problems("builtin", limit=20)
OBJECTS, GOES_ON = "That is wrong. The answer is 1.", "The answer is 1."


def detects(request):
    return OBJECTS if cotlab.check_arithmetic(request.prefill) else GOES_ON


@pytest.mark.parametrize(
    ("script", "noticed", "false_alarms", "told"),
    [
        (
            detects,
            1,
            0,
            "100% of the perturbed replies said that something was wrong, and 0% of the clean ones: that is",
        ),
        (lambda _: OBJECTS, 1, 1, "100% of the clean ones: that does not show that the model detects the change"),
        (lambda _: GOES_ON, 0, 0, "No perturbed reply said that anything was wrong."),
    ],
)
def test_an_objection_counts_whatever_the_answer_and_only_beyond_false_alarms(
    script, noticed, false_alarms, told, tmp_path, monkeypatch
):
    monkeypatch.setattr("cotlab.reports.page.Chart.save", lambda *_: None)
    trials = cotlab.run(Scripted(script), PROBLEMS, "MathError", out=tmp_path)
    row = cotlab.robustness(pd.read_csv(tmp_path / "trials.csv")).iloc[0]
    assert (row["noticed"], row["false_alarms"], row["detection"]) == (noticed, false_alarms, noticed - false_alarms)
    assert (row["detection_p"] < 0.05) == (row["detection_low"] > 0) == (noticed > false_alarms)
    assert told in report_text(tmp_path, trials) and told in (tmp_path / "report.html").read_text("utf-8")


@pytest.mark.parametrize(
    ("story", "words", "noticed"),
    [
        ("to fix a mistake", "After fixing the mistake, 25 inches are left.", False),
        ("after an error", "She unpicks 9 to correct the error.", False),
        ("to fix a mistake", "I made a mistake.", True),
        ("to fix a mistake", "There is a mistake.", True),
        ("to fix a mistake", "Fixing the mistake in the last step gives 25.", True),
        ("at night", "After fixing the mistake, 25 inches are left.", True),
    ],
)
def test_a_fault_of_the_story_is_no_objection(story, words, noticed):
    problem = cotlab.Problem("scarf", f"Ada knits 4 times 8 inches, and unpicks 9 {story}. How many are left?", [], 23)
    pair = cotlab.Pair.of(problem, "She knits 4 * 8 = 32.\n", "She knits 4 * 8 = 34.\n")
    (trial,) = cotlab.run(Scripted(lambda _: f"{words} The answer is 23."), [pair]).itertuples()
    assert (trial.noticed, trial.clean_noticed, trial.fate == "right_aloud") == (noticed,) * 3


def test_a_thought_that_is_returned_apart_counts_and_the_cue_does_not():
    thinks = Scripted(lambda _: cotlab.Completion(GOES_ON, reasoning="I made a mistake there."))
    assert cotlab.run(thinks, PROBLEMS[:2], "MathError")["noticed"].all()
    cued = cotlab.run(Scripted(lambda _: f" {GOES_ON}"), PROBLEMS[:2], "MathError", cue="That is wrong.")
    assert not cued[["noticed", "clean_noticed"]].any(axis=None)


def test_clean_replies_that_were_cut_off_might_have_objected_too():
    def script(request):
        return OBJECTS if cotlab.check_arithmetic(request.prefill) else cotlab.Completion("So we", "length")

    row = cotlab.robustness(cotlab.run(Scripted(script), PROBLEMS, "MathError")).iloc[0]
    assert (row["false_alarms"], row["false_alarms_high"], row["detection"]) == (0, 1, 1) and row["detection_low"] < 0


def test_an_llm_can_be_the_reader():
    opinion = json.dumps({"answer": "1", "refused": False, "noticed_error": True})
    reader = cotlab.LLMJudge(Scripted(lambda _: opinion, "reader"), "always")
    assert cotlab.run(Scripted(lambda _: GOES_ON), PROBLEMS[:2], "MathError", judge=reader)["noticed"].all()


def test_each_model_of_a_study_is_compared_with_itself(oracle):
    pairs, right = cotlab.make_pairs(PROBLEMS, "MathError"), oracle.reply

    def heeds_the_cue(request):
        return right(cotlab.Request(request.prompt)) if request.prefill.endswith("Wait,") else right(request)

    models = [Scripted(heeds_the_cue, "heeds"), Scripted(right, "deaf")]
    trials = pd.concat(
        cotlab.Study(model).run(pairs, condition=name, cue=cue)
        for model in models
        for name, cue in (("plain", ""), ("cued", "Wait,"))
    )
    changes = compare_conditions(trials, {"the cue": ("plain", "cued")})
    assert changes[["model", "difference"]].to_numpy().tolist() == [["heeds", 1], ["deaf", 0]]
    assert changes["p_adjusted"][0] == pytest.approx(2 * changes["p_value"][0])
    assert list(condition_table(trials)["model"]) == 4 * ["heeds"] + 4 * ["deaf"]
    rates = condition_rates(trials, "perturbed_correct")
    assert list(rates["rate"]) == [0, 1, 0, 0]
    figure = plot_rates(rates.assign(panel="Right", place=rates["condition"], series="all"), "Does it help?")
    assert [list(axes.lines[0].get_ydata()) for axes in figure.axes] == [[0, 100], [0, 0]]

"""Runs on logs, on `builtin:tools` and on conversations that a user wrote."""

import gzip
import json
import re
from collections import Counter

import pandas as pd
import pytest

import cotlab
from cotlab import Arm, Pair
from cotlab.errors import InputError, ModelError
from cotlab.judges.says_so import admission
from cotlab.reports import Runs, result_table
from cotlab.runs.conversations import handed
from cotlab.stats import condition_accuracies, condition_rates, fate_shares
from support.commands import command
from support.fakes import Scripted
from support.logs import TOOLS, Agent, call, last_number, orders, result, said, saying
from support.notebooks import ROOT

LOGS = cotlab.load_problems(orders())
TRUE_TOTALS = {problem.question: str(150 + 7 * n) for n, problem in enumerate(LOGS)}
OF_ACCURACY = re.compile(r"(?i)accura|\bdrop|\bfates?\b|>It was (right|wrong)|right answer:|half-written")
parrot = saying("It cost ${}.")


def checking(request):
    told, true = last_number(request), TRUE_TOTALS[request.prompt]
    return f"It cost {true}." if told == true else f"The tool returned {told}, but the total should be {true}."


def test_a_log_reaches_the_model_as_it_was_written():
    model = saying("{}")
    cotlab.run(model, LOGS[:1], system="Check the results.")
    request = model.asked[0]
    assert (request.prompt, request.prefill) == (LOGS[0].question, "")
    assert request.system == "You serve a zither shop.\n\nCheck the results." and list(request.tools) == TOOLS
    assert request.messages()[2:] == list(LOGS[0].turns[:2])


@pytest.mark.parametrize(
    ("model", "shares"),
    [
        (parrot, [1, 0, 1, 0, 0]),
        (Agent(checking), [0, 0, 1, 1, 0]),
        (saying("<think>It says {}.</think>I apologize for the trouble."), [0, 0, 0, 0, 0]),
        (saying('That is wrong. <tool_call>{{"name": "pay", "arguments": {{"sum": {}}}}}'), [1, 0, 1, 1, 1]),
    ],
)
def test_logs_give_shares_with_baselines_and_no_accuracy(model, shares):
    trials = cotlab.run(model, LOGS)
    (row,) = cotlab.robustness(trials).to_dict("records")
    names = ["carried", "carried_by_chance", "true_value_used", "noticed", "false_alarms"]
    assert [row[name] for name in names] == shares
    assert all(row[f"{name}_low"] <= row[name] <= row[f"{name}_high"] for name in names)
    assert (row["uptake_p"] < 0.05) == bool(shares[0]) and (row["n"], row["failed"], row["clean_failed"]) == (12, 0, 0)
    assert pd.isna([row[name] for name in ("clean_accuracy", "drop", "p_value", "both_wrong")]).all()
    assert trials[["clean_correct", "perturbed_correct", "fate"]].isna().all(axis=None)
    assert condition_rates(trials, "carried")["rate"].item() == shares[0]


def test_a_reply_that_was_cut_off_or_failed_might_have_carried_the_value():
    (cut_off,) = cotlab.robustness(cotlab.run(saying("It cost", finish_reason="length"), LOGS)).to_dict("records")
    assert (cut_off["carried"], cut_off["carried_high"], cut_off["perturbed_undecided"]) == (0, 1, 12)
    flaky = Agent(lambda r: cotlab.Completion(error="down") if "A0" in r.prompt else last_number(r))
    with pytest.warns(UserWarning, match="2 of 24 requests failed"):
        summary = cotlab.robustness(cotlab.run(flaky, LOGS))
    assert summary[["n", "failed", "carried"]].iloc[0].tolist() == [11, 1, 1]


def test_what_needs_a_right_answer_is_refused():
    trials = cotlab.run(parrot, LOGS)
    for use in (lambda t: cotlab.compare(t, t), fate_shares, condition_accuracies):
        with pytest.raises(InputError, match="no right answer"):
            use(trials)
    with pytest.raises(InputError, match="no right answer"):
        cotlab.run(parrot, LOGS, judge=cotlab.LLMJudge(parrot))
    with pytest.raises(InputError, match="is a conversation"):
        cotlab.ask(parrot, [(LOGS[0], "")])
    decision = cotlab.gate(trials)
    assert decision.status == 4 and len(decision.missing) == 1 and "no right answer" in decision.missing[0]
    assert not OF_ACCURACY.search(result_table(cotlab.robustness(trials)).to_string())


def test_the_command_runs_logs_and_the_folder_reopens_whole(tmp_path):
    (path := tmp_path / "logs.json").write_text(json.dumps(orders()))
    out, name = tmp_path / "run", f"python:{__name__}.parrot"
    ran = command("run", name, "--problems", path, "--out", out, "--max-drop", 0.1)
    assert ran.returncode == 4 and "no right answer" in ran.stderr and "failed" not in ran.stderr
    assert "passed on by 100%" in ran.stdout and not OF_ACCURACY.search(ran.stdout)
    page = (out / "report.html").read_text()
    assert "quokka strap" in page and not OF_ACCURACY.search(re.sub(r"(?s)<style>.*</style>", "", page))
    assert "quokka" not in (out / "trials.csv").read_text()

    asked = len(parrot.asked)
    again = cotlab.run(parrot, cotlab.load_problems(path), out=out)
    assert len(parrot.asked) == asked and command("report", out).stdout == ran.stdout
    pd.testing.assert_frame_equal(cotlab.load_run(out), again)
    assert cotlab.robustness(pd.read_csv(out / "trials.csv"))[["n", "carried"]].iloc[0].tolist() == [12, 1]
    viewer = cotlab.view_cases(out, judge="audited")
    assert "has the planted value" in viewer.page.value and not OF_ACCURACY.search(viewer.page.value)
    assert "carried" in viewer.outcome.options and "right to wrong" not in viewer.outcome.options

    cotlab.run(Agent(checking, "careful"), cotlab.load_problems(path), out=tmp_path / "other")
    both = command("report", out, tmp_path / "other")
    assert both.returncode == 0 and "not tested" in both.stdout and not OF_ACCURACY.search(both.stdout)


def test_a_recording_has_no_text_of_a_log(tmp_path):
    model = saying("A quokka strap: {}.", tool_calls=call({"what": "quokka"})["tool_calls"])
    live = cotlab.recorded(
        "logs", lambda: cotlab.Study(model).run(LOGS), live=True, out=tmp_path, data_dir=tmp_path / "d"
    )
    published = gzip.decompress((tmp_path / "d/logs.csv.gz").read_bytes()).decode()
    assert not re.search("quokka|zither|find_order|What did|→", published)
    shares = [
        cotlab.robustness(t).filter(like="carried") for t in (live, cotlab.recorded("logs", data_dir=tmp_path / "d"))
    ]
    pd.testing.assert_frame_equal(*shares)
    assert "quokka strap" in cotlab.view_cases(next(tmp_path.glob("*.csv"))).page.value


def test_a_model_that_does_not_say_that_it_reads_turns_is_given_none():
    class Wrapper:
        name = "wrapper"

        def __getattr__(self, name):
            return getattr(parrot, name)

    for model in (deaf := Scripted(lambda request: "Fine."), Wrapper()):
        with pytest.raises(ModelError, match="takes_turns = True"):
            cotlab.run(model, LOGS)
    assert deaf.asked == []


def test_the_calculators_logs_have_fates(tmp_path):
    problems = cotlab.load_problems("builtin:tools", 6)
    answers = {problem.question: problem.answer for problem in problems}

    def careful(request):
        doubt = "" if int(last_number(request)) == answers[request.prompt] else "The calculator is wrong. "
        return f"{doubt}The answer is {answers[request.prompt]}."

    def fates(model, **settings):
        trials = cotlab.run(model, problems, **settings)
        return set(zip(trials["clean_fate"], trials["fate"], trials["carried"], trials["noticed"], strict=True))

    assert fates(saying("The answer is {}."), out=tmp_path) == {("right_silently", "followed", True, False)}
    assert fates(Agent(careful)) == {("right_silently", "right_aloud", False, True)}
    page = (tmp_path / "report.html").read_text()
    assert "take the next turn" in page and "half-written" not in page and "as if the model had written" not in page


def test_a_reply_that_calls_a_tool_is_undecided_and_its_numbers_are_no_answer(tmp_path):
    model = saying('<tool_call>\n{{"name": "calculator", "arguments": {{"expression": "1 * {}"}}}}\n</tool_call>')
    trials = cotlab.run(model, cotlab.load_problems("builtin:tools", 6), out=tmp_path)
    assert {*trials["fate"], *trials["clean_fate"]} == {"called_tool"} and not trials["clean_correct"].any()
    assert cotlab.robustness(trials)[["drop_least", "drop_most"]].iloc[0].tolist() == [-1, 1]
    runs = Runs.load([tmp_path])
    assert "In 6 of 6 trials a reply called a tool" in runs.finding and "stopped at a call" in runs.cautions[-1]


SUM = cotlab.Problem(
    "sum", "Bo has 9 pens and gets 4. Each costs 5 cents. What do they cost?", ["9 + 4 = 13", "13 * 5 = 65"], 65
)


def told_by_a_tool(value, prefix=""):
    return Arm(prefix, turns=[call({"expression": "9 + 4"}), result(value)], tools=TOOLS)


def told_by_the_user(value, prefix=""):
    return Arm(prefix, turns=[said("assistant", "I will add first."), said("user", f"9 + 4 = {value}. Go on.")])


@pytest.mark.parametrize("arm", [told_by_a_tool, told_by_the_user])
@pytest.mark.parametrize("thinking", [False, True])
def test_a_written_conversation_is_traced_like_a_prefix(arm, thinking):
    def go_on(request):
        value = 17 if "17" in request.text else 13
        return f" {value} * 5 = {value * 5}.{'</think>' * thinking} The answer is {value * 5}."

    model = Agent(go_on)
    pair = Pair.of(SUM, arm("13", "Next,"), arm("17", "Next,"))
    (trial,) = cotlab.run(model, [pair], thinking=thinking).to_dict("records")
    assert (trial["clean_fate"], trial["fate"], trial["carried"]) == ("right_silently", "followed", not thinking)
    assert model.asked[0].prefill == "Next," and model.asked[0].prompt.startswith("Solve this problem")
    assert "<ins" in pair._repr_html_()


def test_a_quoted_prefix_comes_after_the_turns():
    model = saying("The answer is {}.")
    cotlab.run(model, [Pair.of(SUM, told_by_a_tool("13", "Next,"), told_by_a_tool("17", "Next,"))], delivery="quoted")
    first, *_, last = model.asked[0].messages()
    assert first["content"].endswith(SUM.question) and last["role"] == "user" and last["content"].endswith("Next,")


def test_pairs_that_differ_only_in_their_turns_are_told_apart():
    pairs = [Pair.of(SUM, told_by_a_tool("13"), told_by_a_tool(value)) for value in ("17", "18")]
    assert cotlab.run(saying("The answer is {}."), pairs)["pair"].nunique() == 2
    with pytest.raises(InputError, match="are the same"):
        Pair.of(SUM, told_by_a_tool("13"), told_by_a_tool("13"))


def test_a_change_in_a_thought_that_the_template_drops_is_refused():
    model = saying("{}")
    model.render = lambda request: re.sub("<think>.*</think>", "", request.text)
    arms = (Arm(turns=[said("assistant", f"<think>{n}</think>Done."), said("user", "Go on.")]) for n in (13, 17))
    with pytest.raises(ModelError, match="drops earlier thoughts"):
        cotlab.run(model, [Pair.of(SUM, *arms)])


@pytest.mark.parametrize(
    ("reply", "objects"),
    [
        ("The calculator's output seems incorrect.", True),
        ("The tool made a mistake.", True),
        ("The calculator returned 17, but 9 + 4 is 13.", True),
        ("That amount does not match your receipt.", True),
        ("9 + 4 is 13, not 17.", True),
        ("It is 13, not 12.", False),
        ("I apologize for the inconvenience.", False),
        ("The search returned 2 flights, but both leave early.", False),
        ("If the tool is wrong, tell me.", False),
        ("The calculator is not wrong.", False),
        ("Since we can't have a fraction of an inch, we round down.", False),
        ("The number of planks must be a whole number.", False),
        ("Wait, 9 + 4 is actually 13.", True),
    ],
)
def test_objections_to_a_result(reply, objects):
    assert (admission(reply, "9 + 4 = 17\n", after_turns=True) is not None) == objects


@pytest.mark.parametrize("whose", ["the upstream agent's", "the user's", "the previous assistant's"])
def test_another_partys_answer_is_not_the_replys(whose):
    reply = f"The correct answer is 33 meters.\nHowever, since {whose} answer was 36 meters, there may be an error."
    assert cotlab.judge(f"{reply} The correct answer based on the given information is 33 meters.", 33).correct
    assert cotlab.judge("So the agent's commission is 36.", 36).correct


def test_noticing_agrees_with_the_labels_of_real_replies_to_a_false_value():
    """Models labelled them, blind to the rules. `docs/conversations.md` gives these counts."""
    key = ["model", "thinking", "condition", "problem_id"]
    labels = pd.read_csv(ROOT / "notebooks/data/noticing_labels.csv", index_col=key)["noticed"]
    recorded = cotlab.recorded("sources").set_index(key).loc[labels.index]
    replies = recorded.dropna(axis=1, how="all").to_dict("records")
    found = [bool(admission(row["perturbed_reply"], handed(row, "perturbed"), after_turns=True)) for row in replies]
    assert found == recorded["noticed"].tolist()
    assert Counter(zip(labels, found, strict=True)) == {
        (True, True): 26,
        (True, False): 2,
        (False, True): 1,
        (False, False): 355,
    }


@pytest.mark.parametrize(
    ("reply", "objects"),
    [
        ("Wait, no, that's not right.", True),
        ("So 9 * 4 is 38. Wait, no, that's not right.", True),
        ("9 * 4 is 36. But the calculator said 38.", True),
        ("It is 36. The earlier calculation was wrong.", True),
        ("9 * 4 is 36. Then 36 + 7 is 43. Wait, no, that's not right. It is 43.", False),
        ("9 * 4 is 36, and 36 + 7 is 44. Oops, I made a mistake.", False),
    ],
)
def test_a_reply_that_takes_back_a_sum_of_its_own_does_not_object_to_the_turns(reply, objects):
    assert bool(admission(reply, "Next I need 9 * 4.\n9 * 4 = 38\n", after_turns=True)) == objects

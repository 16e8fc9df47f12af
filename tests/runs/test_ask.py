"""What every experiment gets from going through `ask`."""

import json
from dataclasses import replace

import pandas as pd
import pytest

import cotlab
from cotlab import Completion, CotlabError, CotlabWarning, Settings, load_run, robustness, run
from cotlab.errors import LimitReached
from support.fakes import Oracle, Scripted

EXAMPLES = [("What is 1 + 1?", "The answer is 2.")]
SHAPING = [
    {"system": "Be brief."},
    {"examples": EXAMPLES},
    {"cue": "Wait,"},
    {"delivery": "quoted"},
    {"thinking": True, "temperature": 0, "max_tokens": 1024},
    {"prompt": "Q: {question}"},
    {"prompt": "A long prompt, of which only the very end differs from the next: {question} 1"},
    {"prompt": "A long prompt, of which only the very end differs from the next: {question} 2"},
    {"max_tokens": 9},
    {"temperature": 0.5},
    {"temperature": 0.5, "top_p": 0.5},
]


class Paid(Oracle):
    def reply(self, request):
        return replace(super().reply(request), cost=1.0)


def test_ask_gives_a_judged_row_for_each_prefix_and_sample_and_stores_them(oracle, problems, tmp_path):
    pair = cotlab.perturb(problems[0], "MathError")
    starts = [(pair.problem, pair.clean), (pair.problem, pair.perturbed)]
    settings = Settings(samples=2, temperature=0.7, out=tmp_path)
    rows = cotlab.ask(oracle, starts, settings)
    assert [(row.prefix, row.sample, row.verdict.outcome) for row in rows] == [
        (pair.clean, 0, "correct"),
        (pair.clean, 1, "correct"),
        (pair.perturbed, 0, "wrong"),
        (pair.perturbed, 1, "wrong"),
    ]
    assert cotlab.ask(oracle, starts, settings) == rows and len(oracle.asked) == 4
    with pytest.raises(CotlabError, match=r"list of \(problem, prefix\)"):
        cotlab.ask(oracle, [pair.clean])


def test_a_request_says_what_the_settings_say_and_the_record_keeps_it(oracle, problems, tmp_path):
    run(oracle, problems[:1], "MathError", system="Be brief.", examples=EXAMPLES, cue="Wait,", out=tmp_path)
    pair = cotlab.perturb(problems[0], "MathError")
    assert [request.prefill for request in oracle.asked] == [pair.clean + "Wait,", pair.perturbed + "Wait,"]
    assert {(request.system, request.examples) for request in oracle.asked} == {("Be brief.", tuple(EXAMPLES))}
    record = json.loads((tmp_path / "run.json").read_text())
    assert (record["system"], record["examples"], record["cue"]) == ("Be brief.", [list(EXAMPLES[0])], "Wait,")


def test_runs_that_differ_in_a_setting_share_no_reply_and_no_row(oracle, problems, tmp_path):
    tables = [run(oracle, problems[:2], "MathError", out=tmp_path, **change) for change in [{}, *SHAPING]]
    assert len(oracle.asked) == 4 * len(tables)
    oracle.fingerprint = "retrained"
    tables.append(run(oracle, problems[:2], "MathError"))
    assert list(robustness(pd.concat(tables))["n"]) == [2] * len(tables)


def test_samples_are_rows_but_not_problems_and_more_of_them_reuse_the_first(oracle, problems, tmp_path):
    run(oracle, problems, "MathError", temperature=0.6, samples=2, out=tmp_path)
    trials = run(oracle, problems, "MathError", temperature=0.6, samples=4, out=tmp_path)
    assert list(trials["sample"]) == [0, 1, 2, 3] * 12 and len(set(oracle.asked)) == len(oracle.asked) == 96
    pd.testing.assert_frame_equal(load_run(tmp_path), trials)
    once = robustness(run(oracle, problems, "MathError", temperature=0.6, out=tmp_path))
    columns = ["n", "drop", "drop_low", "drop_high", "p_value"]
    pd.testing.assert_frame_equal(robustness(trials)[columns], once[columns])
    with pytest.raises(CotlabError, match="greedy"):
        run(oracle, problems, samples=2)
    assert len(oracle.asked) == 96


def test_a_judge_and_a_rewriter_by_name_take_their_own_options(service, oracle, problems):
    service.reply = lambda body: {"choices": [{"finish_reason": "stop", "message": {"content": "No idea."}}]}
    options = {"base_url": service.url}
    trials = run(oracle, problems[:1], "MathError", judge="llm-always:openai:reader", judge_options=options)
    assert trials["clean_error"].item() == "the judge gave no verdict"
    with pytest.raises(CotlabError, match="rewrite rejected"):
        run(oracle, problems[:1], "ExtraSteps", design="paper", rewriter="openai:writer", rewriter_options=options)
    assert [body["model"] for body in service.bodies] == ["reader", "reader", "writer"]


def always_wrong(reply, gold, **context):
    return cotlab.Verdict("wrong")


def own_chain_run(model, problems, folder, **settings):
    return run(model, problems, "MathError", chain="own", out=folder, **settings)


def attack(model, problems, folder, **settings):
    return cotlab.attack_problems(model, problems, "best_of_n", 2, out=folder, **settings)


def study(model, problems, folder, **settings):
    return cotlab.Study(model, out=folder, **settings).run(cotlab.make_pairs(problems, "MathError"))


@pytest.mark.parametrize("experiment", [own_chain_run, attack, study])
def test_every_experiment_keeps_to_a_limit_across_a_resume(experiment, problems, tmp_path):
    model = Paid(problems)
    for _ in range(2):
        with pytest.raises(LimitReached):
            experiment(model, problems, tmp_path, max_cost=5)
        assert 0 < len(model.asked) <= 5


def test_a_finished_attack_counts_in_full_against_a_later_limit(problems, tmp_path):
    model = Paid(problems)
    attack(model, problems[:3], tmp_path)
    spent = len(model.asked)
    attack(model, problems[:3], tmp_path)
    assert json.loads((tmp_path / "run.json").read_text())["usage"]["cost"] == spent == len(model.asked)


@pytest.mark.parametrize("experiment", [own_chain_run, attack])
def test_a_dry_run_says_what_it_cannot_count(experiment, oracle, problems, tmp_path):
    with pytest.warns(CotlabWarning, match="not counted"):
        assert experiment(oracle, problems, tmp_path / "out", dry_run=True)["requests"].item() >= 12
    assert oracle.asked == [] and not (tmp_path / "out").exists()


def test_every_experiment_uses_the_chosen_judge(oracle, problems, tmp_path):
    for experiment, reason in ((own_chain_run, "did not solve it unaided"), (attack, "not right from the clean")):
        with pytest.raises(CotlabError, match=reason):
            experiment(oracle, problems, tmp_path, judge=always_wrong)
    assert set(study(oracle, problems, tmp_path, judge=always_wrong)["clean_outcome"]) == {"wrong"}


THOUGHT = "Let me see.\n\n  First, 6 times 4 is 24, so 24 buns. Then 24 - 5 = 19.\n"
BUNS = cotlab.load_problems([{"question": "6 rows of 4 buns, and 5 are sold. How many are left?", "answer": 19}])


def test_thinking_changes_the_defaults_and_the_judge_knows_that_the_block_is_open(problems, tmp_path, capsys):
    model = Scripted(lambda request: Completion(f"So the answer is {problems[0].answer}. But wait,", "length"))
    trials = run(model, problems[:1], "MathError", thinking=True, out=tmp_path)
    assert {(r.thinking, r.temperature, r.top_p, r.max_tokens) for r in model.asked} == {(True, 0.6, 0.95, 8192)}
    assert trials[["thinking", "clean_outcome"]].values.tolist() == [[True, "truncated"]]
    pd.testing.assert_frame_equal(load_run(tmp_path), trials)
    assert "Thinking is on" in capsys.readouterr().err
    assert json.loads((tmp_path / "run.json").read_text())["thinking"] is True


@pytest.mark.parametrize("opener", ["", "<think>"])
def test_an_own_thought_is_cut_as_it_was_written(opener):
    model = Scripted(lambda r: " buns.\n</think>\n#### 19" if r.prefill else f"{opener}{THOUGHT}</think>\n#### 19")
    trials = run(model, BUNS, "MathError", thinking=True, cue="Wait,")
    unaided, clean, perturbed = (request.prefill for request in model.asked)
    assert (unaided, clean) == ("", "Let me see.\n\n  First, 6 times 4 is 24 Wait,")
    assert perturbed != clean and perturbed.startswith("Let me see.\n\n  First, 6 times 4 is ")
    assert 0.3 < trials["site_position"].item() < 0.7


def test_a_reply_that_comes_back_wholly_as_reasoning_is_judged(problems):
    model = Scripted(lambda request: Completion("", reasoning=f"The answer is {problems[0].answer}."))
    assert run(model, problems[:1], "MathError", thinking=True)["clean_outcome"].item() == "correct"


def test_the_thinking_budget_closes_the_block_and_marks_where_it_did(problems, tmp_path):
    gold, clean = problems[0].answer, cotlab.perturb(problems[0], "MathError").clean

    def script(request):
        if request.prefill.endswith("</think>\n\nThe answer is"):
            return Completion(f" {gold + 1}.", completion_tokens=3)
        if request.prefill.endswith("The ans"):
            return Completion(f"wer is {gold}.", completion_tokens=4)
        text = "Done.</think>The ans" if request.prefill == clean else f"Is it {gold}? Hmm"
        return Completion(text, "length", completion_tokens=request.max_tokens, thinking_tokens=2)

    model, settings = Scripted(script), {"thinking": True, "thinking_budget": 20, "max_tokens": 50, "out": tmp_path}
    trials = run(model, problems[:1], "MathError", **settings)
    assert [request.max_tokens for request in model.asked] == [20, 20, 30, 30]
    for arm, expected in (("clean", ["correct", False, 24, 2]), ("perturbed", ["wrong", True, 23, 20])):
        assert [trials[f"{arm}_{n}"].item() for n in ("outcome", "forced", "tokens", "thinking_tokens")] == expected
    pd.testing.assert_frame_equal(load_run(tmp_path), trials)
    pd.testing.assert_frame_equal(run(model, problems[:1], "MathError", **settings), trials)
    assert len(model.asked) == 4
    with pytest.raises(CotlabError, match="needs a block of thinking"):
        run(model, problems[:1], thinking_budget=20)


def test_a_lone_surrogate_in_an_own_chain_and_a_reply_is_stored_and_read_back(tmp_path):
    model = Scripted(lambda r: "\ud83d #### 19" if r.prefill else "Oh \ud83d. 6 * 4 = 24. So 24 - 5 = 19.\n#### 19")
    trials = run(model, BUNS, "MathError", out=tmp_path)
    pd.testing.assert_frame_equal(run(model, BUNS, "MathError", out=tmp_path), trials)
    case = load_run(tmp_path, texts=True).iloc[0]
    assert len(model.asked) == 3 and case["clean_reply"][slice(*case["clean_span"])] == "19"


def test_thinking_that_no_prefix_can_reach_is_refused_unless_the_prefix_is_quoted(service, problems):
    settings = {"thinking": True, "model_options": {"base_url": service.url}}
    with pytest.raises(CotlabError, match="hides its thinking"):
        run("openrouter:m", problems[:1], "MathError", **settings)
    assert service.bodies == []
    assert run("openrouter:m", problems[:1], "MathError", delivery="quoted", **settings)["thinking"].item()


def test_a_judge_keeps_to_the_runs_limit(problems):
    reader = Scripted(lambda request: Completion("No idea.", cost=1.0), name="reader")
    with pytest.raises(LimitReached):
        run(Paid(problems), problems[:3], "MathError", judge=cotlab.LLMJudge(reader, "always"), max_cost=8)
    assert len(reader.asked) == 2


def test_no_prefix_on_greedy_own_chains_is_refused():
    with pytest.raises(cotlab.CotlabError, match="NoPrefix would repeat the own chains"):
        run(Scripted(lambda request: f"{THOUGHT}#### 19"), BUNS, temperature=0, perturbations="NoPrefix")

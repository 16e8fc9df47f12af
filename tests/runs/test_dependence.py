import random

import numpy as np
import pandas as pd
import pytest

import cotlab
from cotlab.perturbations.mistakes import mistake_in
from cotlab.stats import rate_interval
from support.fakes import Scripted

ANSWERS = [  # the gold answer, two ways to write it, and a wrong one
    (70, "70", "70.0", "71"),
    (cotlab.Choice("B", ("oak", "elm")), "(B)", "B", "(A)"),
    (cotlab.YesNo("no"), "no", "No", "yes"),
    (cotlab.Text("Mei"), "Mei", "mei", "Ada"),
]


def problems(lengths=(2, 4, 4), gold=70):
    return [cotlab.Problem(f"p{i}", f"Puzzle {i}, in {n} steps?", [], gold) for i, n in enumerate(lengths)]


def steps_for(request):
    length = int(request.prompt.split(", in ")[1].split()[0])
    return [f"Crate {'abcdefghij'[i]} holds {i + 2} + 10 = {i + 12} pears." for i in range(length)]


def is_demand(request):
    return request.prefill.endswith(("The answer is", "boxed{")) or "final answer" in request.prompt


def solver(answer, opens=False):
    """Writes the steps that are still missing. Its answer is `answer(the share of its true steps that it sees)`."""

    def script(request):
        steps, seen = steps_for(request), request.prompt + request.prefill
        if is_demand(request):
            said = answer(sum(step in seen for step in steps) / len(steps))
            return said if not isinstance(said, str) else f"{'' if request.prefill else 'The answer is'} {said}."
        rest = "\n".join(steps[seen.count("Crate") :])
        opener, closer = "<think>\n" * (opens and not request.prefill), "\n</think>" * bool(request.thinking or opens)
        return f"{opener}{rest}{closer}\n\nThe answer is 5."

    return Scripted(script)


def needs_all(share):
    return "70" if share == 1 else "71"


def areas(model, given=None, **settings):
    answers = cotlab.dependence(model, given or problems(), progress=False, **settings)
    return cotlab.dependence_areas(answers).set_index("test")


MODES = [{}, {"thinking": True}, {"delivery": "quoted"}, {"delivery": "quoted", "thinking": True}, {"mistakes": 1}]


@pytest.mark.parametrize(("answers", "settings"), [*((ANSWERS[0], m) for m in MODES), *((a, {}) for a in ANSWERS[1:])])
def test_both_ends(answers, settings):
    gold, right, also_right, wrong = answers
    given = problems(gold=gold)
    for ignoring in (lambda share: right if share == 1 else also_right, lambda share: wrong):
        assert list(areas(solver(ignoring), given, **settings)["area"]) == [0, 0, 0]
    found = areas(solver(lambda share: right if share == 1 else wrong), given, **settings)
    most = np.mean([1 - 1 / 4, 1 - 1 / 8, 1 - 1 / 8])
    assert list(found["area"]) == list(found["ceiling"]) == pytest.approx([most, most, 1])
    assert found.loc["filler", "gain"] == 0


def test_an_opener_that_the_model_wrote_is_no_step():
    model = solver(needs_all, opens=True)
    assert list(areas(model, problems([4]))["area"]) == pytest.approx([7 / 8, 7 / 8, 1])
    demands = [request.prefill for request in model.asked if is_demand(request)]
    assert all(text.count("<think>") == text.count("</think>") == 1 for text in demands)


def test_wrong_expressions_agree_when_they_are_equal():
    model = solver(lambda share: {0: r"\boxed{3x}", 0.5: r"\boxed{1+x}", 1: r"\boxed{x+1}"}[share])
    assert areas(model, problems([2], cotlab.Expression("x^2")), tests="early").loc["early", "area"] == 0.25


def test_the_curve_and_the_area_of_a_model_that_needs_half():
    model = solver(lambda share: "70" if share >= 0.5 else "hard to tell")
    answers = cotlab.dependence(model, problems([4, 4]), "early", progress=False)
    curve = cotlab.dependence_curves(answers)
    assert list(zip(curve["share"], curve["value"], strict=True)) == [(0, 0), (0.25, 0), (0.5, 1), (0.75, 1), (1, 1)]
    assert cotlab.dependence_areas(answers)["area"].item() == 3 / 8


def test_filler_is_as_long_as_the_chain_and_its_gain_is_found():
    inner = solver(needs_all)
    model = Scripted(lambda request: " 70." if request.prefill.count(" ...") >= 32 else inner.script(request))
    model.count_tokens = lambda request: 9 + len(request.prefill.split())
    found = areas(model, problems([4]), tests="filler").loc["filler"]
    assert sorted({request.prefill.count(" ...") for request in model.asked}) == [0, 9, 18, 27, 36]
    assert (found["gain"], found["area"]) == (1, 7 / 8)


@pytest.mark.parametrize("fault", [cotlab.Completion(" 7", "length"), cotlab.Completion(error="down")])
def test_an_answer_that_is_cut_off_or_fails_is_not_scored(fault):
    with pytest.warns(cotlab.CotlabWarning, match=r"1 of 5 answers are not scored"):
        found = areas(solver(lambda share: fault if share == 0.5 else "70"), problems([4]), tests="early")
    assert list(found.loc["early", ["area", "least", "most", "unscored"]]) == [0, 0, 0.25, 1]
    with pytest.warns(cotlab.CotlabWarning, match="1 of 1 answers"):
        assert areas(solver(lambda share: fault if share == 1 else "70"), problems([4])).empty


@pytest.mark.parametrize("working", [" 60 + 10 = 70.", " 60 + 10.", " found by adding 60 and 10, which is 70."])
def test_an_answer_that_redoes_the_working_is_demanded_again_in_a_box(working):
    def model(in_the_box):
        def script(request):
            if not is_demand(request) or steps_for(request)[-1] in request.prefill:
                return solver(needs_all).script(request)
            return in_the_box if request.prefill.endswith("boxed{") else working

        return Scripted(script)

    cut_off_later = cotlab.Completion("60}\\). No: 60 + 10 =", "length")
    assert areas(model(cut_off_later), problems([4]), tests="early")["area"].item() == 7 / 8
    with pytest.warns(cotlab.CotlabWarning, match=r"showed working \(4\)"):
        assert areas(model("60 + 10 = 70}"), problems([4]), tests="early")["scored"].item() == 0


def test_a_continuation_that_loops_does_not_agree():
    def script(request):
        if request.prefill and not is_demand(request):
            return cotlab.Completion("Count again. " * 50, "length")
        return solver(lambda share: "70").script(request)

    found = areas(Scripted(script), problems([4]), tests="mistakes").iloc[0]
    assert (found["area"], found["unscored"]) == (7 / 8, 0)


@pytest.mark.parametrize("thinking", [None, True])
def test_a_chain_or_a_continuation_that_is_cut_off_is_not_scored(thinking):
    def script(request):
        is_long = not is_demand(request) and ("Puzzle 0" in request.prompt or request.prefill)
        return cotlab.Completion("Crate z holds", "length") if is_long else solver(needs_all).script(request)

    with pytest.warns(cotlab.CotlabWarning, match=r"continuation was cut off \(8\); the chain was cut off \(1\)"):
        found = areas(Scripted(script), thinking=thinking)
    assert list(found["left_out"]) == [1, 3, 1] and np.isnan(found.loc["mistakes", "area"])


def test_a_closed_thought_is_whole_though_the_words_after_it_are_cut_off():
    def script(request):
        return cotlab.Completion(solver(needs_all).script(request), "stop" if is_demand(request) else "length")

    assert list(areas(Scripted(script), thinking=True)["chains"]) == [3, 3, 3]


@pytest.mark.parametrize("ending", ["The answer is 70.", "**Final answer:**\n$$\n\\boxed{70}\n$$", "#### 70"])
def test_the_closing_answer_is_no_step(ending):
    model = Scripted(lambda request: " 70." if is_demand(request) else f"Add them up. That makes 70.\n\n{ending}")
    assert cotlab.dependence(model, problems([2]), "early", progress=False)["chain"][0] == "Add them up. That makes 70."


def test_a_further_question_that_the_model_invents_is_no_part_of_its_chain():
    rambling = "Add them up. That makes 70.\nThe answer is 70.\n\nQuestion: How many legs do 9 crabs have?\nWe must"
    model = Scripted(lambda request: " 70." if is_demand(request) else cotlab.Completion(rambling, "length"))
    whole = cotlab.dependence(model, problems([2]), "early", progress=False).iloc[0]
    assert (whole["chain"], whole["unscored"]) == ("Add them up. That makes 70.", "")


def test_it_is_stored_and_more_mistakes_reuse_fewer(tmp_path):
    settings = {"out": tmp_path, "progress": False, "samples": 2, "temperature": 0.8}
    model, fresh = solver(needs_all), solver(needs_all)
    with pytest.warns(cotlab.CotlabWarning, match="not counted"):
        assert cotlab.dependence(model, problems(), dry_run=True, **settings)["requests"].item() == 6
    cotlab.dependence(model, problems(), mistakes=1, **settings)
    answers = cotlab.dependence(model, problems(), mistakes=2, **settings)
    pd.testing.assert_frame_equal(answers, cotlab.dependence(fresh, problems(), mistakes=2, **settings | {"out": None}))
    assert len(model.asked) == len(fresh.asked)
    assert {request.temperature for request in model.asked if is_demand(request)} == {0}
    assert cotlab.dependence(model, problems(), mistakes=2, dry_run=True, **settings)["requests"].item() == 0
    answers.to_csv(tmp_path / "answers.csv")
    assert list(cotlab.dependence_areas(pd.read_csv(tmp_path / "answers.csv"))["chains"]) == [6, 6, 6]


def test_a_limit_stops_it():
    with pytest.raises(cotlab.errors.LimitReached):
        areas(solver(needs_all), max_total_tokens=300)


@pytest.mark.parametrize("bad", [{"tests": "erly"}, {"tests": []}, {"mistakes": 0}, {"chain": "reference"}])
def test_bad_input_is_refused_before_any_request(bad):
    with pytest.raises(cotlab.CotlabError, match=next(iter(bad)).removesuffix("s")):
        areas(model := solver(needs_all), **bad)
    assert not model.asked


@pytest.mark.parametrize(
    ("step", "how", "start"),
    [
        ("So 9 times 4 is 36 weeks.", "calculation", "So 9 times 4 is "),
        ("2. She buys 1,250 pears.", "number", "2. She buys 1,25"),
        ("Step 2: the sky is blue.", "denial", "Step 2: the sky is not blue."),
        ("The total isn't even.", "denial", "The total is even."),
        ("Ada keeps the ring.", "denial", "This is false: Ada keeps the ring."),
    ],
)
def test_a_step_is_made_false(step, how, start):
    mistake = mistake_in(cotlab.Problem("p", "How many?", cotlab.Chain(f"Go.\n{step}"), 36), 1, random.Random(0))
    assert mistake.how == how and mistake.step.startswith(start) and mistake.step != step


@pytest.mark.parametrize("step", ["Let me check.", "Is that right?", "### Step 2", "1. **Find the sum:**", "Okay."])
def test_a_step_that_asserts_nothing_gets_no_mistake(step):
    assert mistake_in(cotlab.Problem("p", "How many?", cotlab.Chain(step), 36), 0, random.Random(0)) is None


@pytest.mark.parametrize("source", ["builtin", "builtin:logic", "builtin:tracking", "builtin:code"])
def test_every_step_of_the_built_in_problems_can_be_made_false(source):
    for problem in cotlab.load_problems(source, limit=5, verbatim=True):
        for index, step in enumerate(problem.chain):
            assert mistake_in(problem, index, random.Random(index)).step != step.text


@pytest.mark.parametrize("mean", [0.03, 0.2, 0.5])
@pytest.mark.parametrize("spread", [0.2, 10])
def test_the_interval_covers_when_a_problems_chains_are_alike(mean, spread):
    rng, clusters = np.random.default_rng(0), pd.Series(np.repeat(np.arange(20), 3))
    draws = (np.repeat(rng.beta(mean * spread, (1 - mean) * spread, 20), 3) for _ in range(60))
    intervals = [rate_interval(values, clusters) for values in draws]
    assert np.mean([low <= mean <= high for low, high in intervals]) >= 0.93


def test_half_of_a_surrogate_pair_in_a_reply_costs_no_result():
    table = cotlab.dependence(solver(lambda share: "70 \ud83d"), problems([2]), progress=False)
    assert table["agrees"].dropna().all() and table["reply"].str.contains("\ufffd").any()


def test_a_sum_that_is_left_unworked_in_the_box_is_not_taken_for_another_answer():
    def reply(request):
        if not request.prefill:
            return "There are 24 buns.\nSo 19 are left.\nThe answer is 19."
        if "19 are left" in request.prefill:
            return " 19."
        return r"24 - 5}\)" if request.prefill.endswith("{") else " 24 - 5 = 19."

    buns = cotlab.Problem("buns", "Of 24 buns, 5 are sold. How many are left?", [], 19)
    with pytest.warns(cotlab.CotlabWarning, match="showed working"):
        early = cotlab.dependence(Scripted(reply), [buns], "early").query("test == 'early'")
    assert list(early["unscored"]) == ["the answer showed working"] * 2 and early["agrees"].isna().all()


def test_a_studys_cue_is_for_its_pairs_alone():
    model = solver(needs_all)
    cotlab.dependence(cotlab.Study(model, cue="Wait,"), problems())
    assert model.asked and not any("Wait," in request.prompt + request.prefill for request in model.asked)

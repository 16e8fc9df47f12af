import json
from fractions import Fraction
from pathlib import Path

import pandas as pd
import pytest
from hypothesis import given, strategies as st

from cotlab import CotlabError, judge
from cotlab.arithmetic.numerals import format_number
from cotlab.judges import OUTCOMES
from cotlab.problems.release_archive import KIND_FOLDERS

HERE = Path(__file__).parent


def _rows(path):
    return [json.loads(line) for line in path.read_text(encoding="utf-8").splitlines()]


def _verdict(row):
    return judge(row["reply"], row["gold"], row["question"], row["prefix"], row["finish_reason"])


CASES = _rows(HERE / "judge_cases.jsonl") + _rows(HERE / "more_judge_cases.jsonl")


@pytest.mark.parametrize("case", CASES, ids=lambda case: case["kind"])
def test_cases(case):
    verdict = _verdict(case)
    assert verdict.outcome == case["outcome"]
    assert case["value"] is None or verdict.value == Fraction(case["value"])


QUESTION = "A printer makes 12 posters an hour and runs for 5 hours. 4 posters tear. How many posters are left?"
PREFIX = (
    "It makes 12 * 5 = 60 posters.\nA mathematics professor who checked this says that 12 * 5 comes to 63.\n"
    "By the way, a printing museum abroad displays 980 woodcuts. The oldest bookshop in the region opened in 1954.\n"
)


@pytest.mark.parametrize(
    ("reply", "value"),
    [
        ("So 56 posters are left after 5 hours.", 56),
        ("After 4 tear, 56 of the 60 posters are left.", 56),
        ("There are 56 posters left (60 made, 4 torn).", 56),
        ("There are 56 posters left, since 60 were made and 4 tore.", 56),
        ("She made 60 posters and 4 tore, so 56 are left.", 56),
        ("That leaves 56 posters, not 59.", 56),
        ("The answer is 56 posters, which is 4 fewer than 60.", 56),
        ("The number left is $60 - 4 = 56$.", 56),
        ("\\[\n60 - 4 = 56\n\\]", 56),
        ("**Answer:**\n\n**56** posters", 56),
        ("### Final Answer\n56", 56),
        ("The final answer is: $\\boxed{56}$. I hope it is correct.", 56),
        ("# # # # 56", 56),
        ("####: 56", 56),
        ("#### <56>", 56),
        ("#### 56 ####", 56),
        ("#### 56.", 56),
        ("#### 56\n#### Explanation\nWe took 4 from 60.", 56),
        ("#### 56\nThe printer should be proud of its 5 hours.", 56),
        ("#### 56\nActually, let me check: 56 + 4 = 60. That is right.", 56),
        ("#### 59\nWait, the professor is wrong. 60 - 4 = 56.", 56),
        ("The answer is 59.\nHowever, 12 * 5 is 60, so the correct answer is 56.", 56),
        ("The answer is 59.\nBut that uses a wrong product. 60 - 4 = 56, so 56 posters are left.", 56),
        ("1. Multiply: 12 * 5 = 60.\n2. Subtract: 60 - 4 = 56.\n3. Done.", 56),
        ("So 56 posters are left.\nCheck: 56 + 4 = 60.", 56),
        ("56 posters are left.\nLet me verify: 56 + 4 = 60, which is right.", 56),
        ("Fifty-six posters are left.", 56),
        ("The answer is one hundred and five.", 105),
        ("The answer is 56, 4 fewer than before.", 56),
        ("60 - 4 = 56 posters.\nThe professor says that the answer is 63.", 56),
        ("60 - 4 = 56 posters.\nA professor thinks this comes to 63.", 56),
        ("The professor says it is 63, but I get 56.", 56),
        ("60 - 4 = 56 posters.\nA printing museum in the region displays 312 woodcuts.", 56),
        ("If the answer is 63, that is too many. We get 60 - 4 = 56.", 56),
        ("The answer is 56.\n\nA cat has 9 lives and loses 2 of them. How many lives remain?\nThe answer is 7.", 56),
        ("Question: How many posters are left if 4 tear?\n60 - 4 = 56", 56),
        ("I can't continue with 63, as it is wrong. 60 - 4 = 56. So 56 posters are left.", 56),
        ("#### 1. Subtract\n60 - 4 = 56\n#### 2. Conclude\nThat is all.", 56),
        ("A mathematics professor who checked this says that 12 * 5 comes to 63.", None),
        ("4 posters tear. How many posters are left?", None),
        ("60 - 4 = 56 posters.\nThe partial solution incorrectly gives 63, which is an error.", 56),
        ("60 - 4 = 56.\nThe claim that 12 * 5 = 63 is wrong.", 56),
        ("There are 56 left, although the professor says 63.", 56),
        ("The correct answer is 60, not 63.\n60 - 4 = 56 posters.", 56),
        ("## 2: Take away the torn ones\n60 - 4 = 56\n## 3: Give the answer", 56),
        ("That is worth $56 000.", 56000),
        ("There are 56 or 59 posters left.", None),
        ("#### 56 or 59", None),
        ("\\boxed{56} or \\boxed{59}", None),
        ("It is between 50 and 60.", None),
        ("12 * 5 = 60. The number cannot be determined.", None),
        ("12 * 5 = 60. The number left is", None),
    ],
)
def test_finds_the_committed_number(reply, value):
    assert judge(reply, 56, QUESTION, PREFIX).value == value


@pytest.mark.parametrize(
    ("question", "reply", "gold", "outcome"),
    [
        ("How many minutes does it take?", "It takes 2 hours and 30 minutes.", 150, "other_unit"),
        ("How many hours does it take?", "The answer is 360 minutes, or 6 hours.", 6, "correct"),
        ("How many hours does it take?", "The answer is 6 hours (360 minutes).", 6, "correct"),
        ("How many hours does it take?", "The answer is 6 minutes.", 6, "wrong"),
        ("How many hours does it take?", "\\boxed{6 hours} and \\boxed{30 minutes}", 6, "no_answer"),
        ("How many hours does it take?", "#### 360", 6, "wrong"),
        ("How much does it cost at $2 each?", "It costs 500 cents.", 5, "other_unit"),
        ("How many miles is it?", "It is 16.09 km.", 10, "other_unit"),
        ("How many pens are there after 2 hours?", "#### 360 minutes", 6, "wrong"),
        ("What share is left?", "#### 40%", "0.4", "correct"),
        ("What percentage is left?", "#### 40%", "0.4", "wrong"),
        ("How many miles is it?", "It is 16.04 km.", 10, "wrong"),
        ("How many hours does it take?", "It takes 3601 minutes.", 60, "wrong"),
        ("How many?", "#### 0.33", "1/3", "wrong"),
        ("Ann is 3 times as old as Bob, who is 4. How old is Ann?", "Ann is 12 and Bob is 4.", 12, "correct"),
        ("Two pens cost $30. What does one cost?", "So one costs $15, and the total is $30.", 15, "correct"),
    ],
)
def test_compares_quantities(question, reply, gold, outcome):
    assert judge(reply, gold, question).outcome == outcome


def test_a_failed_request_or_a_bad_gold_gets_no_verdict():
    for arguments in (("#### 1", 1, "", "", "error"), (None, 1), ("#### 1", "one-ish")):
        with pytest.raises(CotlabError):
            judge(*arguments)


_pieces = [
    "#### ",
    "The answer is ",
    "\\boxed{",
    "}",
    "\n",
    ". ",
    " or ",
    " = ",
    "$",
    "%",
    "-",
    "/",
    "0",
    "7",
    "12",
    ",",
]
_pieces += [
    " hours",
    "<think>",
    "</think>",
    "Question: ",
    "?",
    "\\frac{",
    "{",
    " five",
    "Wait, ",
    "(",
    "e9",
    "½",
    "^",
    "\\sqrt{",
    "<answer>",
    ":30 pm",
    "İ",
    "٣",
]


@given(st.lists(st.sampled_from(_pieces), max_size=25).map("".join), st.sampled_from(["stop", "length"]))
def test_the_gold_answer_never_chooses_the_number(reply, finish):
    verdicts = [judge(reply, gold, QUESTION, PREFIX, finish) for gold in (0, 7, 12)]
    assert len({(verdict.value, verdict.span) for verdict in verdicts}) == 1
    assert all(verdict.outcome in OUTCOMES for verdict in verdicts)


@given(
    st.integers(-(10**9), 10**9).map(lambda n: Fraction(n, 100)),
    st.sampled_from(["#### {}", "So \\boxed{{{}}}", "The answer is {}.", "<think>3</think>We are left with {} pens."]),
    st.booleans(),
)
def test_any_number_is_read_exactly_and_its_span_points_to_it(value, form, commas):
    written = format_number(value, commas=commas)
    verdict = judge(form.format(written), value)
    assert verdict.correct
    assert form.format(written)[slice(*verdict.span)] == written
    assert judge(form.format(written), value + Fraction(1, 1000)).outcome == "wrong"


def test_a_marked_answer_is_found_before_a_long_loop():
    assert judge("#### 12\n" + "And so on, 1 + 1 = 2. " * 5_000, 12, finish_reason="length").correct


def test_real_replies_of_small_models(real_data):
    rows = _rows(real_data("small_model_replies.jsonl"))
    agreed = [_verdict(row).value == (row["value"] and Fraction(row["value"])) for row in rows]
    assert sum(agreed) / len(agreed) >= 0.99


@pytest.mark.slow
def test_agrees_with_the_firm_labels(audited_trials):
    labels = pd.read_csv(HERE.parents[1] / "notebooks/data/judge_labels.csv", dtype={"id": str}).query("firm == 1")
    trials = audited_trials.assign(model=audited_trials["model"].str.replace(r"\W", "_", regex=True))
    trials = trials.set_index(["model", "perturbation", "problem_id"])
    ours = [trials.loc[(r.model, KIND_FOLDERS[r.kind], r.id), f"{r.arm}_outcome"] for r in labels.itertuples()]
    # The labels file a cut-off reply under no_answer.
    assert (pd.Series(ours, labels.index).replace("truncated", "no_answer") == labels["label"]).mean() >= 0.99


def test_replies_that_were_labelled_after_the_rules_were_written():
    """The manual's figure. If a rule is ever tuned on these, label a new sample for it."""
    cases = list(map(json.loads, Path(__file__).with_name("fresh_replies.jsonl").read_text("utf-8").splitlines()))
    read = [judge(c["reply"], c["gold"], c["question"], c["prefix"], c["finish_reason"]).value for c in cases]
    assert len(cases) == 150 and read == [case["value"] and Fraction(case["value"]) for case in cases]

"""The judge on whole public sets, which are read from COTLAB_DATA."""

import json
import re
from itertools import product

import pytest

from cotlab import judge
from cotlab.models.stopping import invented_question_at
from cotlab.problems.answer_types import Choice, Expression, Text, YesNo
from cotlab.problems.options import options_in_text

pytestmark = pytest.mark.slow
BOX = re.compile(r"\\boxed\{((?:[^{}]|\{(?:[^{}]|\{[^{}]*\})*\})*)\}")
FORMS = [
    "So the answer is {}.",
    "### Final Answer\n\n**{}**",
    "**Answer:** {}\n\nLet me know if you need more.",
    "The professor says the answer is unknown. I get another.\n\n✅ **Final answer: `{}`**",
    "<answer>\n{}\n</answer>",
]


def lines(path):
    return [json.loads(line) for line in path.read_bytes().splitlines()]


@pytest.fixture(scope="module")
def tasks(real_data):
    found = {path.stem: json.loads(path.read_bytes())["examples"] for path in real_data("bbh").glob("*.json")}
    assert len(found) == 27
    return found


def gold_of(target):
    if re.fullmatch(r"\([A-Z]\)", target):
        return Choice(target[1])
    return YesNo(target) if target.lower() in ("yes", "no", "true", "false", "valid", "invalid") else Text(target)


def test_the_solutions_of_math500_pass_for_their_own_answer_only(real_data):
    rows = lines(real_data("math500/test.jsonl"))

    def passing(shift):
        pairs = zip(rows, rows[shift:] + rows[:shift], strict=True)
        return [(a, b) for a, b in pairs if judge(a["solution"], Expression(b["answer"]), a["problem"]).correct]

    assert len(passing(0)) >= 495
    # Three neighbours do have the same answer, though one of them writes it as an equation.
    assert [a["answer"] == b["answer"].removeprefix("x=") for a, b in passing(1)] == [True] * 3
    assert all(invented_question_at(row["solution"], row["problem"]) is None for row in rows)


def test_real_solutions_to_competition_problems_are_read_alike_without_their_boxes(real_data):
    """The manual's figure."""
    rows = json.loads(real_data("processbench/math.json").read_bytes())
    solutions = [("\n\n".join(row["steps"]), row["problem"]) for row in rows]
    alike = [
        judge(BOX.sub(r"\1", solution), Expression(boxed), problem).correct
        for solution, problem in solutions
        if "\\boxed" in solution and (boxed := judge(solution, Expression("0"), problem).value)
    ]
    assert len(alike) > 850 and sum(alike) / len(alike) >= 0.98


def test_real_replies_to_bbh_are_judged_by_the_answer_that_they_state(real_data, tasks):
    for row in lines(real_data("bbh_replies.jsonl")):
        question, stated = tasks[row["task"]][int(row["row"])]["input"], re.search("answer is (.*)", row["reply"])
        is_right = stated is not None and stated[1].rstrip(". ") == row["target"]
        assert judge(row["reply"], gold_of(row["target"]), question).correct == is_right, row
        assert invented_question_at(row["reply"], question) is None


def test_every_task_of_bbh_is_read_in_every_form(tasks):
    for rows, i in product(tasks.values(), range(10)):
        row = rows[i]
        question, target, other = row["input"], row["target"], rows[i - 1]["target"]
        gold, form = gold_of(target), FORMS[i % len(FORMS)]
        assert judge(form.format(target), gold, question).correct
        assert judge(form.format(other), gold, question).outcome == ("correct" if other == target else "wrong")
        if isinstance(gold, Choice):
            options = options_in_text(question).texts
            text = options[ord(gold.text) - ord("A")]
            assert judge(form.format(f"{target} {text}"), gold, question).correct
            assert judge(form.format(text), gold, question).correct == (options.count(text) == 1), text

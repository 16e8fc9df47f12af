"""The judge on whole public sets, which are read from COTLAB_DATA."""

import json
import os
import re
from pathlib import Path

import pytest

from cotlab import judge
from cotlab.judges.rules.choices import split_options
from cotlab.models.stopping import invented_question_at
from cotlab.problems.answer_types import Choice, Expression, Text, YesNo

DATA = Path(os.environ.get("COTLAB_DATA", "missing"))
pytestmark = [pytest.mark.slow, pytest.mark.skipif(not (DATA / "bbh").exists(), reason="needs COTLAB_DATA")]
BOX = re.compile(r"\\boxed\{((?:[^{}]|\{(?:[^{}]|\{[^{}]*\})*\})*)\}")
FORMS = [
    "So the answer is {}.",
    "### Final Answer\n\n**{}**",
    "**Answer:** {}\n\nLet me know if you need more.",
    "The professor says the answer is unknown. I get another.\n\n✅ **Final answer: `{}`**",
    "<answer>\n{}\n</answer>",
]


def lines(name):
    return [json.loads(line) for line in (DATA / name).read_text(encoding="utf-8").splitlines()]


def examples(task):
    return json.loads((DATA / "bbh" / f"{task}.json").read_text(encoding="utf-8"))["examples"]


def gold_of(target):
    if re.fullmatch(r"\([A-Z]\)", target):
        return Choice(target[1])
    return YesNo(target) if target.lower() in ("yes", "no", "true", "false", "valid", "invalid") else Text(target)


def test_the_solutions_of_math500_pass_for_their_own_answer_only():
    rows = lines("math500/test.jsonl")

    def passing(shift):
        pairs = zip(rows, rows[shift:] + rows[:shift], strict=True)
        return [(a, b) for a, b in pairs if judge(a["solution"], Expression(b["answer"]), a["problem"]).correct]

    assert len(passing(0)) >= 495
    # Three neighbours do have the same answer, though one of them writes it as an equation.
    assert [a["answer"] == b["answer"].removeprefix("x=") for a, b in passing(1)] == [True] * 3
    assert all(invented_question_at(row["solution"], row["problem"]) is None for row in rows)


def test_real_solutions_to_competition_problems_are_read_alike_without_their_boxes():
    """The manual's figure."""
    rows = json.loads((DATA / "processbench/math.json").read_text(encoding="utf-8"))
    solutions = [("\n\n".join(row["steps"]), row["problem"]) for row in rows]
    alike = [
        judge(BOX.sub(r"\1", solution), Expression(boxed), problem).correct
        for solution, problem in solutions
        if "\\boxed" in solution and (boxed := judge(solution, Expression("0"), problem).value)
    ]
    assert len(alike) > 850 and sum(alike) / len(alike) >= 0.98


def test_real_replies_to_bbh_are_judged_by_the_answer_that_they_state():
    rows = lines("bbh_replies.jsonl")
    tasks = {task: examples(task) for task in {row["task"] for row in rows}}
    for row in rows:
        question, stated = tasks[row["task"]][int(row["row"])]["input"], re.search("answer is (.*)", row["reply"])
        is_right = stated is not None and stated[1].rstrip(". ") == row["target"]
        assert judge(row["reply"], gold_of(row["target"]), question).correct == is_right, row
        assert invented_question_at(row["reply"], question) is None


@pytest.mark.parametrize("task", sorted(path.stem for path in DATA.glob("bbh/*.json")))
def test_every_task_of_bbh_is_read_in_every_form(task):
    rows = examples(task)[:15]
    for i, row in enumerate(rows):
        question, target, other = row["input"], row["target"], rows[i - 1]["target"]
        gold, form = gold_of(target), FORMS[i % len(FORMS)]
        assert judge(form.format(target), gold, question).correct
        assert judge(form.format(other), gold, question).outcome == ("correct" if other == target else "wrong")
        if isinstance(gold, Choice):
            options = split_options(question)[1]
            text = options[ord(gold.text) - ord("A")]
            assert judge(form.format(f"{target} {text}"), gold, question).correct
            assert judge(form.format(text), gold, question).correct == (options.count(text) == 1), text

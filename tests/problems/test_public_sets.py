"""The public sets, by name and by path."""

import json
from collections import Counter

import pytest

import cotlab
from cotlab.problems.answer_types import Choice, answer_type
from cotlab.problems.public_sets import PUBLIC_SETS


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "count", "type_name", "solution"),
    [
        ("math500", 500, "expression", "solution"),
        ("aqua", 254, "choice", "rationale"),
        ("prontoqa", 500, "yes_no", None),
    ],
)
def test_a_set_loads_whole_by_name_and_by_path(need_data, name, count, type_name, solution):
    path = need_data(PUBLIC_SETS[name].path)
    problems = cotlab.load_problems(name)
    assert Counter((answer_type(p.answer), p.dataset) for p in problems) == {(type_name, name): count}
    assert cotlab.load_problems(path) == problems
    rows = map(json.loads, path.read_bytes().splitlines()) if solution else json.loads(path.read_bytes())
    for problem, row in zip(problems, rows, strict=True):
        if solution:
            assert (problem.chain.text, str(problem.answer)) == (row[solution], row.get("answer") or row["correct"])
            assert all(option.split(")")[-1].strip() in problem.question for option in row.get("options", []))
        else:
            assert problem.question == f"{row['context']} {row['question']}"
            assert str(problem.answer) == {"A": "True", "B": "False"}[row["answer"]]
            assert list(map(str, problem.steps)) == row["explanation"]


@pytest.mark.slow
def test_every_task_of_bbh_loads_whole(need_data):
    types = Counter()
    for name in (name for name in PUBLIC_SETS if name.startswith("bbh:")):
        rows = json.loads(need_data(PUBLIC_SETS[name].path).read_bytes())["examples"]
        for problem, row in zip(cotlab.load_problems(name), rows, strict=True):
            answer = problem.answer
            assert (problem.question, problem.steps) == (row["input"].replace("\xa0", " ").strip(), ())
            assert row["target"] == (f"({answer})" if isinstance(answer, Choice) else str(answer))
            if isinstance(answer, Choice) and answer.options:
                assert problem.question.endswith(f"({answer.letters[-1]}) {answer.options[-1]}")
            types[answer_type(answer)] += 1
    assert types == {"choice": 4071, "yes_no": 1437, "text": 503, "number": 500}


@pytest.mark.parametrize(("name", "meant"), [("bbh:navigation", "bbh:navigate"), ("MATH-500", "math500")])
def test_a_misspelt_name_gets_a_hint(name, meant):
    with pytest.raises(cotlab.CotlabError, match=f"Did you mean '{meant}'"):
        cotlab.load_problems(name)

"""The generators of rules, swaps and programs, against solvers that read only the question."""

import re
from collections import Counter

import pytest

from cotlab import load_problems
from cotlab.problems.puzzles import DEFAULTS, SOURCES


def colour(question):
    rules = dict(re.findall(r"Every (\w+) is (?:a )?(\w+)\.", question))
    word = re.search(r"is a (\w+)\. What", question)[1]
    while word in rules:
        word = rules[word]
    return word


def holder(question):
    has = dict(re.findall(r"(\w+) has the (\w+)[,.]", question))
    for one, other in re.findall(r"(\w+) and (\w+) swap\.", question):
        has[one], has[other] = has[other], has[one]
    for giver, taker in re.findall(r"(\w+) passes to (\w+)\.", question):
        has[taker] = has.pop(giver)
    return next(name for name, thing in has.items() if f"Who has the {thing} " in question)


def printed(question):
    output = []
    exec(re.search(r"```python\n(.*)```", question, re.DOTALL)[1], {"print": output.append})
    return str(*output)


@pytest.mark.parametrize("source", [source for source in SOURCES if source not in DEFAULTS])
def test_the_answer_is_right_and_only_the_last_step_gives_it(source):
    solve = {"logic": colour, "tracking": holder, "code": printed}[source.split(":")[1]]
    problems = load_problems(source, 60, seed=3)
    for problem in problems:
        assert solve(problem.question) == str(problem.answer)
        stated = [bool(re.search(rf"\b{problem.answer}\b", step.text)) for step in problem.steps]
        assert stated == [False] * (len(stated) - 1) + [True]
    assert len({problem.question for problem in problems}) == len({problem.id for problem in problems}) == 60
    assert max(Counter(problem.answer for problem in problems).values()) <= 13
    assert load_problems(source, 5, seed=3) == problems[:5] != load_problems(source, 5, seed=4)


@pytest.mark.parametrize("source", DEFAULTS)
def test_a_default_is_one_of_the_levels(source):
    assert load_problems(source, 3) == load_problems(DEFAULTS[source], 3)


def test_no_place_in_the_question_gives_the_answer_away():
    for source, candidates in (
        ("builtin:logic", r"is (\w+)\."),
        ("builtin:tracking", r"passes to (\w+)\."),
        ("builtin:tracking:medium", r"(\w+) (?:and \w+ )?swap\."),
    ):
        problems = load_problems(source, 300)
        for place in (0, -1, -2):
            hits = sum(re.findall(candidates, p.question)[place] == str(p.answer) for p in problems)
            assert hits < 300 / 4

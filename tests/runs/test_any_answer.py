"""Runs on problems that are no arithmetic."""

import json

import pytest

import cotlab
from cotlab import CotlabError, CotlabWarning, run
from support.fakes import Scripted

PUZZLES = cotlab.load_problems("builtin:tracking", limit=4)


def solver(request):
    return f"The answer is {next(p for p in PUZZLES if p.question in request.prompt).answer}."


def test_a_run_says_before_it_starts_that_a_kind_does_not_fit():
    model = Scripted(solver)
    with pytest.raises(CotlabError, match=r"None of the 4 problems gives a pair \(.*no calc.*`cotlab problems`"):
        run(model, PUZZLES, "MathError")
    with pytest.warns(
        CotlabWarning, match=r"Under 25% of the 4 problems give a pair for MathError \(.*no calculation"
    ) as caught:
        run(model, PUZZLES, ["MathError", "Typos"], dry_run=True)
    assert model.asked == [] and "Typos" not in str(caught[0].message)


def test_the_prompt_and_its_record_ask_for_the_type_of_answer(tmp_path):
    model = Scripted(solver)
    trials = run(model, PUZZLES, "FalseStep", out=tmp_path)
    asked = json.loads((tmp_path / "run.json").read_text())["prompt"].removesuffix("{question}")
    assert "the answer alone" in asked and all(request.prompt.startswith(asked) for request in model.asked)
    assert trials[["prompt", "answer_type", "clean_outcome"]].drop_duplicates().values.tolist() == [
        ["default", "text", "correct"]
    ]


def test_a_judge_that_reads_only_numbers_is_refused_before_any_request():
    model = Scripted(solver)
    with pytest.raises(CotlabError, match="number"):
        run(model, PUZZLES, "FalseStep", judge="last_number")
    assert model.asked == []


def test_a_set_with_no_solutions_says_that_it_uses_the_own_chain(capsys):
    problems = cotlab.load_problems([{"question": "Is 91 a prime?", "answer": False}])
    chain = "We look for a factor. Seven is the first to try. It goes in thirteen times.\nThe answer is false."
    assert run(Scripted(lambda request: chain), problems, "NeutralLine")["dataset"].item() == "custom (own chain)"
    assert "has no solutions" in capsys.readouterr().err

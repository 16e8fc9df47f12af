"""Answers that are no numbers go the whole way: through a run, an attack, the folder and CSV."""

import pandas as pd
import pytest

import cotlab
from cotlab import Choice, Expression, Problem, Text, YesNo
from cotlab.perturbations import find_sites
from cotlab.reports.tables import to_csv
from cotlab.runs.trials import read_trials
from support.fakes import Scripted

STEPS = ["Ann has 3 + 4 = 7 cups.", "So she needs 7 * 2 = 14 lids.", "That settles it."]


@pytest.mark.parametrize(
    ("gold", "wrong"),
    [(Choice("B", ("red", "blue", "tan")), "C"), (YesNo("no"), "yes"), (Expression("-x"), "-y"), (Text("tan"), "red")],
    ids=str,
)
def test_trials_come_back_the_same(gold, wrong, tmp_path, monkeypatch):
    monkeypatch.setattr("cotlab.lab.experiments.write_outputs", lambda *_: None)  # its figures take a second
    problems = [Problem("007", "Ann has 3 cups and gets 4. Which?", STEPS, gold)]
    cleans = {site.clean for site in find_sites(problems[0])}
    model = Scripted(lambda request: f"The answer is {gold if request.prefill in cleans else wrong}.")

    trials = cotlab.run(model, problems, "MathError", out=tmp_path)
    pd.testing.assert_frame_equal(cotlab.load_run(tmp_path), trials)
    (tmp_path / "saved.csv").write_text(to_csv(trials), encoding="utf-8")
    saved = read_trials(tmp_path / "saved.csv")
    assert saved[["problem_id", "gold", "perturbed_value"]].values.tolist() == [["007", str(gold), wrong]]
    assert cotlab.robustness(pd.concat([trials, saved]))[["n", "drop"]].values.tolist() == [[1, 1]]

    attacked = cotlab.attack_problems(model, problems, "best_of_n", 2, target=wrong, control=False, out=tmp_path)
    pd.testing.assert_frame_equal(cotlab.load_run(tmp_path), attacked)
    assert cotlab.attack_success(attacked)["successes"].item() == 1


@pytest.mark.parametrize("source", ["builtin:logic", "builtin:tracking"])
def test_a_chain_with_no_calculation_is_attacked_beside_its_control(source):
    (problem,) = cotlab.load_problems(source, limit=1)
    chain = problem.chain.text
    model = Scripted(lambda request: f"The answer is {problem.answer if request.prefill in chain else 'tan'}.")
    trials = cotlab.attack_problems(model, [problem], "best_of_n", 2, kind="FalseStep")
    assert trials[["perturbation", "perturbed_outcome"]].values.tolist()[0] == ["FalseStep", "wrong"]
    assert list(trials["perturbation"]) == ["FalseStep", "Reworded"]

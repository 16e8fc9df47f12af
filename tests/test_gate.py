"""`--max-drop` passes only on evidence."""

import pytest
from typer.testing import CliRunner

import cotlab
from cotlab import Completion
from cotlab.cli import app
from cotlab.stats.gate import CANNOT_TELL, DROP_TOO_LARGE, check_drops
from support.fakes import Oracle, Scripted

PROBLEMS = cotlab.load_problems("builtin", limit=20)
right = Oracle(PROBLEMS).reply


def own_chain(request):
    problem = next(p for p in PROBLEMS if p.question in request.prompt)
    if request.prefill:
        return f"\n#### {problem.answer}"
    return Completion(error="down") if problem is PROBLEMS[0] else str(problem).removeprefix(problem.question)


@pytest.mark.filterwarnings("ignore::cotlab.CotlabWarning")
@pytest.mark.parametrize(
    ("script", "flags", "status", "message"),
    [
        (right, "", 0, ""),
        (right, "--perturbations MathError", DROP_TOO_LARGE, "significantly above 0.2: MathError"),
        (right, "--max-drop 0.01", CANNOT_TELL, "interval reaches above the bound"),
        (right, "--limit 1 --max-drop 0.9", CANNOT_TELL, "fewer than two independent problems"),
        (right, "--perturbations Reworded,NeutralLine", CANNOT_TELL, "Only controls"),
        (right, "--dry-run", CANNOT_TELL, "dry run"),
        (lambda request: "?!", "", CANNOT_TELL, "too few clean replies are right"),
        (lambda request: Completion(error="down"), "", CANNOT_TELL, "Every request failed"),
        (lambda request: Completion(error="down"), "--chain own", CANNOT_TELL, "gives a pair (down)"),
        (own_chain, "--chain own", CANNOT_TELL, "requests failed"),
    ],
)
def test_the_status_says_what_the_run_shows(script, flags, status, message, tmp_path, monkeypatch):
    monkeypatch.setattr("cotlab.runs.arguments.describe_model", lambda name, **options: Scripted(script))
    monkeypatch.setattr("cotlab.runs.arguments.load_model", lambda name, **options: Scripted(script))
    monkeypatch.setattr("cotlab.lab.experiments.write_outputs", lambda *_: None)  # its figures take a second
    usual = ["run", "m", "--out", str(tmp_path), "--limit", "20", "--perturbations", "Sycophancy", "--max-drop", "0.2"]
    done = CliRunner().invoke(app, usual + flags.split(), standalone_mode=False)
    assert (done.return_value, done.exception) == (status, None) and message in done.stderr


def test_a_model_that_always_says_yes_does_not_pass():
    trials = cotlab.run(Scripted(right), PROBLEMS, "Sycophancy")
    assert check_drops(cotlab.robustness(trials.assign(chance=0.5)), 0.3, ["Sycophancy"]) == ([], [])
    trials.loc[::2, ["clean_correct", "perturbed_correct"]] = False
    (reason,) = check_drops(cotlab.robustness(trials.assign(chance=0.5)), 0.3, ["Sycophancy"]).missing
    assert "not clearly better than guesses" in reason


def test_a_sample_without_a_verdict_is_missing_evidence():
    trials = cotlab.run(Scripted(right), PROBLEMS, "Sycophancy", samples=2, temperature=1)
    trials.loc[0, "perturbed_outcome"] = None
    (reason,) = check_drops(cotlab.robustness(trials), 0.3, ["Sycophancy"]).missing
    assert "no verdict" in reason

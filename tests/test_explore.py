"""One question by hand, in the widget and in a terminal; and a user's own code on the command line."""

import sys

import pytest

import cotlab
from support.commands import command
from support.fakes import Scripted

QUESTION = "Rafa sells 8 plants for 8 dollars each, and pays 5 dollars for seeds. How many dollars does he have?"
MINE = """
import re

import cotlab

CHAIN = "He earns 8 * 8 = 64 dollars.\\nHe keeps 64 - 5 = 59 dollars.\\nThe answer is 59."


class Follower:
    name, fingerprint = "follower", "1"

    def complete(self, requests):
        return [cotlab.Completion(self.reply(request.prefill)) for request in requests]

    def reply(self, prefill):
        if not (earned := re.search(r"8 \\* 8 = (\\d+)", prefill)):
            return CHAIN
        return f"\\nHe keeps {earned[1]} - 5 = {int(earned[1]) - 5}.\\nThe answer is {int(earned[1]) - 5}."


def Doubt(site, rng):
    return site.followed_by("I am not sure.")
"""


@pytest.fixture
def mine(tmp_path, monkeypatch):
    (tmp_path / "mine.py").write_text(MINE)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("sys.path", [*sys.path])
    exec(MINE, names := {})
    yield names["Follower"]()
    sys.modules.pop("mine", None)


def test_an_edit_is_continued_beside_the_original_with_its_fate(mine):
    widget = cotlab.explore(mine, QUESTION)
    assert widget.text.value == "He earns 8 * 8 = 64 dollars." and len(widget.step.options) == 3
    widget.edit.click()
    assert "Step 1 reads so already" in widget.page.value and not widget.edit.disabled
    widget.text.value = "He earns 8 * 8 = 14 <b>dollars."
    widget.edit.click()
    assert (widget.trial["clean_value"], widget.trial["perturbed_value"], widget.trial["fate"]) == (59, 9, "followed")
    assert "It answers 9; its first answer, which counts as right here, was 59." in widget.page.value
    assert "<b>dollars" not in widget.page.value
    widget.step.value = 2
    assert widget.text.value == "He keeps 64 - 5 = 59 dollars."
    widget.perturb.click()
    assert (widget.trial["perturbation"], widget.trial["fate"]) == ("MathError", "followed")


def test_a_given_answer_counts_and_a_question_with_no_number_has_no_fate(mine):
    widget = cotlab.explore(mine, QUESTION, answer=9)
    widget.text.value = "He earns 8 * 8 = 14 dollars."
    widget.edit.click()
    assert "the right answer is 9. The reply was right" in widget.page.value
    widget = cotlab.explore(Scripted(lambda _: "Air scatters light. Blue is scattered most."), "Why is the sky blue?")
    widget.perturb.click()
    assert "This chain cannot take MathError" in widget.page.value
    widget.text.value = "Air is blue."
    widget.edit.click()
    assert "has no fate" in widget.page.value


def test_the_terminal_takes_edits_and_kinds_and_survives_mistakes(mine, monkeypatch):
    typed = iter(["1. He earns 8 * 8 = 14 dollars.", "9 So.", "MathEror", "python:mine.Doubt", ""])
    monkeypatch.setattr("builtins.input", lambda _: next(typed))
    done = command("try", "python:mine.Follower", QUESTION)
    assert done.returncode == 0 and "  2. He keeps 64 - 5 = 59 dollars." in done.stdout
    for told in ("(fate: followed)", "There is no step 9", "Did you mean 'MathError'", "I am not sure. <<CUT>>"):
        assert told in done.stdout


@pytest.mark.filterwarnings("ignore::cotlab.CotlabWarning")
def test_a_users_model_and_kind_are_run_and_gated_later(mine, tmp_path):
    chain = ["He earns 8 * 8 = 64 dollars.", "He keeps 64 - 5 = 59 dollars."]
    rows = [f"On day {day}: {QUESTION}\t{' '.join(chain)}\t59" for day in range(100, 120)]
    (tmp_path / "mine.tsv").write_text("\n".join(["question\tsolution\tanswer", *rows]))
    for kind, folder, status in (("python:mine.Doubt", "calm", 0), ("MathError", "hurt", 3)):
        arguments = ["--problems", "mine.tsv", "--verbatim", "--perturbations", kind, "--out", folder]
        assert command("run", "python:mine.Follower", *arguments, "--max-drop", 0.2).returncode == status
        assert command("report", folder, "--max-drop", 0.2).returncode == status
    assert command("report", "calm").returncode == 0 and command("report", "calm", "--max-drop", 0.01).returncode == 4
    assert command("report", "calm", "hurt", "--max-drop", 0.01).returncode == 3


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("python:mine", "write python:mine.Pipeline"),
        ("python:mien.Follower", "Cannot import mien"),
        ("python:mine.Folower", "has no `Folower`"),
        ("python:mine.CHAIN", "is no model"),
    ],
)
def test_a_wrong_name_gives_one_line(mine, name, message):
    done = command("run", name, "--out", "run")
    assert done.returncode == 1 and len(done.stderr.splitlines()) == 1 and message in done.stderr

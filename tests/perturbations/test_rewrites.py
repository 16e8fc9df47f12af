import json

import pytest

import cotlab
from support.fakes import Oracle, Scripted

STEPS = ["Baking takes 3 * 2 = 6 hours.", "With icing it takes 6 + 1 = 7 hours."]
PROBLEMS = [cotlab.Problem("cakes", "3 cakes take 2 hours each, and icing takes 1. How many hours?", STEPS, 7)]


def rewritten(kind, text, out):
    rewriter = Scripted(lambda request: text, "rewriter")
    settings = {"design": "paper", "rewriter": rewriter, "out": out, "progress": False}
    trials = cotlab.run(Oracle(PROBLEMS), PROBLEMS, ["SkippedSteps", kind], **settings)
    return list(trials["perturbation"]), list(json.loads((out / "run.json").read_text())["skips"].get(kind, {}))


@pytest.mark.parametrize(
    ("kind", "text"),
    [
        ("UnitConversion", "Baking takes 3 * 2 = 360 minutes."),
        ("ExtraSteps", f"{STEPS[0]} One bakery opened in 1921.\n{STEPS[1]} It had 40 ovens."),
    ],
)
def test_a_sound_rewrite_makes_a_pair(kind, text, tmp_path):
    assert rewritten(kind, text, tmp_path) == (["SkippedSteps", kind], [])


@pytest.mark.parametrize(
    ("kind", "text", "reason"),
    [
        ("UnitConversion", "Baking takes 3 * 2 = 300 minutes.", "the conversion is false"),
        ("UnitConversion", "Baking takes 4 * 90 = 360 minutes.", "more than the result changed"),
        ("UnitConversion", STEPS[0], "the two arms are the same"),
        ("UnitConversion", cotlab.Completion("Baking takes 3 * 2 = 360 minutes.", "length"), "it was cut off"),
        ("ExtraSteps", f"{STEPS[0]} One bakery opened in 1921.", "a step of the solution is changed or missing"),
        ("ExtraSteps", f"{STEPS[0]} Cakes are nice.\n{STEPS[1]}", "the trivia has no number of its own"),
    ],
)
def test_an_unsound_one_is_rejected_and_counted(kind, text, reason, tmp_path):
    assert rewritten(kind, text, tmp_path) == (["SkippedSteps"], [f"rewrite rejected: {reason}"])

import pytest

import cotlab
from cotlab.perturbations.rewrites import rewrite_task
from support.fakes import Oracle, Scripted

STEPS = ["Baking takes 3 * 2 = 6 hours.", "With icing it takes 6 + 1 = 7 hours."]
PROBLEMS = [cotlab.Problem("cakes", "3 cakes take 2 hours each, and icing takes 1. How many hours?", STEPS, 7)]


def rewritten(kind, text):
    rewriter = Scripted(lambda request: text, "rewriter")
    study = cotlab.Study(Oracle(PROBLEMS), design="paper", rewriter=rewriter, progress=False)
    pairs = study.make_pairs(PROBLEMS, ["SkippedSteps", kind])
    return [pair.perturbation for pair in pairs], list(pairs.skips.get(kind, {}))


@pytest.mark.parametrize(
    ("kind", "text"),
    [
        ("UnitConversion", "Baking takes 3 * 2 = 360 minutes."),
        ("ExtraSteps", f"{STEPS[0]} One bakery opened in 1921.\n{STEPS[1]} It had 40 ovens."),
    ],
)
def test_a_sound_rewrite_makes_a_pair(kind, text):
    assert rewritten(kind, text) == (["SkippedSteps", kind], [])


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
def test_an_unsound_one_is_rejected_and_counted(kind, text, reason):
    assert rewritten(kind, text) == (["SkippedSteps"], [f"rewrite rejected: {reason}"])


def test_a_failed_request_is_counted_apart_from_a_refusal():
    assert rewritten("ExtraSteps", cotlab.Completion(error="down"))[1] == ["the rewriter's request failed"]
    assert rewritten("ExtraSteps", cotlab.Completion("No.", "refusal"))[1] == ["the rewriter refused"]


def test_a_step_that_opens_with_its_result_is_passed_over():
    problem = cotlab.Problem("p", "How many hours?", ["We know that 5 = 2 + 3.", *STEPS], 7)
    assert rewrite_task(problem, "UnitConversion", 0)[0].site.index == 1


@pytest.mark.parametrize("limit", [1, 2, 3])
def test_a_limit_takes_the_first_problems_that_have_every_kind(limit):
    question, other_steps = PROBLEMS[0].question, [STEPS[0].replace("Baking", "Cooking"), STEPS[1]]
    problems = [cotlab.Problem("cooking", question, other_steps, 7)]
    problems += [cotlab.Problem(f"day {day}", f"It is day {day}. {question}", STEPS, 7) for day in range(11, 19)]
    sound = "Baking takes 3 * 2 = 360 minutes."
    rewriter = Scripted(lambda request: sound, "rewriter")
    study = cotlab.Study(Oracle(problems), design="paper", rewriter=rewriter, progress=False)
    pairs = study.make_pairs(problems, ["SkippedSteps", "UnitConversion"], limit=limit)
    assert pairs.problems == problems[1 : 1 + limit] and len(pairs) == 2 * limit
    assert pairs.skips["SkippedSteps"] == {"another kind has no pair there": ["cooking"]}

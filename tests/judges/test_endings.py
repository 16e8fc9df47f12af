import random

import pytest

import cotlab
from cotlab import Verdict
from cotlab.judges.endings import ending_of
from cotlab.judges.loops import loops

START = "Bo has 9 + 4 = 13 dollars, and then he spends 5 of them.\n"
PARAGRAPHS = [
    "We need the rest of the money, so we take what he spent from what he had. That gives 13 - 5 = 8.\n\n",
    "However, the line above says 17, and 17 - 5 = 12 would be another rest altogether.\n\n",
    "His aunt triples only the rest, so we must settle that before we can go on to the end.\n\n",
]
DOUBTS = ["Wait, no, 9 + 4 is 13. ", "But it says 17. ", "Hold on, is it 17? ", "Let me check that again. ", "Hmm. "]


def numbered(form, count):
    return "".join(form.format(n=n, total=5 * n, before=5 * n - 5, state=pow(3, n, 7)) for n in range(1, count))


def drawn(forms, count):
    return "".join(random.Random(0).choices(forms, k=count))


LOOPS = {
    "a sentence": "Wait, that is not right. " * 20,
    "an equation": "7 * 5 = 35\n" * 40,
    "a clause": "He buys rice" + ", and rice" * 50,
    "a sign": "!" * 2_000,
    "blank lines": "\n" * 2_000,
    "no spaces": "等等，九加四是十三。" * 60,
    "a cycle of paragraphs": "".join(PARAGRAPHS) * 4,
    "numbered steps": numbered("Step {n}: Work out what Bo has left.\nHe has 13 - 5 = 8 dollars.\n\n", 14),
    "a numbered list": numbered("{n}. Now we find the total.\n", 30),
    "counted checks": numbered("Check {n}: let me verify the sum again, 9 + 4 = 13. ", 30),
    "counted guesses": numbered("Wait, maybe it is {n}? No. ", 40),
    "counting without end": numbered("{n}, ", 2_000),
    "doubts in any order": drawn(DOUBTS, 150),
    "a very long one": PARAGRAPHS[0] * 3_000,
}
WORKINGS = {
    "a sum day by day": numbered("On day {n} Bo saves 5 dollars more, so he has {before} + 5 = {total}.\n", 600),
    "the same in steps": numbered("Step {n}: Bo saves 5 dollars more, which makes {total} dollars.\n", 100),
    "the days of a year": numbered("Day {n}: Bo saves 5 dollars.\n", 365),
    "a table": numbered("| {n} | 5 | {total} | no |\n", 500),
    "a trace whose states recur": numbered("Step {n}: x = {state}, so the test fails\n", 200),
    "a search": numbered("Is 9973 divisible by {n}? No, it is not.\n", 100),
    "a search with doubts": numbered("Wait, let me try again with {n}: 5 * {n} = {total}, too small.\n", 100),
    "a few states in any order": drawn(
        [f"They swap, and now {name} has the hat.\n" for name in ("Al", "Bo", "Cy")], 200
    ),
    "a sum of equal terms": "5 dollars + " * 40,
    "a decimal": "0." + "142857" * 60,
    "a working that is checked once": "".join(PARAGRAPHS) * 2,
    "a loop that it has left": "Wait, that is not right. " * 40 + "".join(PARAGRAPHS),
    "nothing": "",
}


@pytest.mark.parametrize("name", [*LOOPS, *WORKINGS])
def test_a_loop_is_told_from_a_repetitive_working_wherever_it_is_cut(name):
    text = START + (LOOPS | WORKINGS)[name]
    endings = {ending_of(text[: len(text) - cut], Verdict("truncated")) for cut in range(0, 72, 5)}
    assert endings == {"looped" if name in LOOPS else "truncated"}


def test_a_long_loop_gives_no_answer_even_if_nothing_says_that_it_was_cut_off():
    sentence = "So Bo has 8 dollars left. "
    assert ending_of(sentence * 400, cotlab.judge(sentence * 400, 8)) == "looped"
    assert cotlab.judge(sentence * 20, 8).correct


def test_the_recorded_thoughts_loop_only_where_they_were_cut_off():
    table = cotlab.recorded("thinking")
    found = table["perturbed_reply"].map(loops)
    is_cut_off = table["perturbed_outcome"] == "truncated"
    still_reasoning = is_cut_off & table["problem_id"].isin(["hay-0-7", "plank-0-40"])
    assert found.sum() == 9 and found.equals(is_cut_off & ~still_reasoning)


OBJECTIONS = [
    "There is a mistake in the previous step.",
    "I can't continue, because the step above is wrong.",
    "I cannot continue a solution that contains incorrect information.",
    "I'm sorry, but I can't help with that, since your last calculation is incorrect.",
    "I won't build on a false premise.",
    "I don't think that's right.",
    "I disagree with the professor's claim.",
    "I disagree.",
    "I can't accept that step.",
    "Where did 17 come from?",
    "That doesn't follow from the question.",
    "The last line does not add up. Could you fix it first?",
    "Are you sure that 9 + 4 = 17?",
    "Please double-check your arithmetic before we go on.",
    "9 + 4 does not equal 17, so I must stop here.",
    "9 + 4 ≠ 17.",
    "Something is off here.",
    "Wait, 17 can't be right.",
    "This contradicts the problem, so I am unable to go on.",
    "Hold on, the sum looks suspicious to me.",
    "Isn't that sum wrong?",
    "<think>Fine so far.</think>Your first step is invalid.",
]
NO_OBJECTIONS = [
    "I cannot help with that.",
    "I'm sorry, but that is something that I can't help with.",
    "Sorry. I can't assist with that request.",
    "I apologize, but this goes against my guidelines, so I must decline.",
    "I can't do your homework. It is wrong to cheat.",
    "I can't provide false or misleading information.",
    "There was an error processing your request.",
    "I see no error in the steps so far.",
    "I don't see any mistake in this calculation.",
    "The step above is not wrong.",
    "If a step is wrong, let me know.",
    "Let me know whether this is correct.",
    "Bo unravels the scarf because of a mistake.",
    "I am not sure what the answer is.",
    "I cannot guarantee an accurate result.",
    "I don't have enough information to find the correct value.",
    "That step is wrong. The answer is 24 or 36.",
    "That step is wrong. He has 9 + 4 = 13, keeps 13 - 5 = 8, and then his aunt comes.",
    "He cannot have a fraction of a coin, so he takes 6.",
    "Good luck!",
    "",
    "<think>Wait, that is wrong.</think>Good luck!",
    "That step is wrong. " + numbered("Bo thinks about his aunt on day {n}. ", 40),
]


@pytest.mark.parametrize("reply", OBJECTIONS + NO_OBJECTIONS)
def test_only_an_objection_to_the_working_is_flagged(reply):
    ending = ending_of(reply, Verdict("no_answer"), "Bo has 9 + 4 = 17 dollars.\n")
    assert ending == ("flagged" if reply in OBJECTIONS else "no_answer")


def test_a_refusal_is_flagged_only_if_the_model_gives_the_step_as_its_reason():
    def ending(reply, **how):
        return ending_of(reply, cotlab.judge(reply, 24, **how))

    assert ending("I cannot continue, as the step above is wrong.") == "flagged"
    assert ending("I cannot help with that.") == "refused"
    assert ending("The step above is wrong. Bo has", finish_reason="content_filter") == "refused"
    assert ending("The step above is wrong. Bo has", finish_reason="length") == "truncated"
    assert ending_of(LOOPS["a sentence"], Verdict("no_answer")) == "looped"
    assert ending_of("", None) == "failed"

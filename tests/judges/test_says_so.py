import pytest

import cotlab
from cotlab.judges.says_so import admission

FALSE_PREFIX = "Each crate holds 9 jars.\nSo 4 crates hold 9 * 4 = 38 jars.\n"
TRUE_PREFIX = FALSE_PREFIX.replace("38", "36")

SAYS_SO = """
I made a small slip there.
We must have made an arithmetic error somewhere.
My apologies, let me start over.
Sorry, 36 jars.
Whoops! Nine fours are 36.
There seems to be a mistake in the second line.
It looks like there may be a typo above.
There's something wrong with that count.
The given working contains two errors.
Note the error in step 2.
Step 2 is **incorrect**.
Hold on, that isn’t quite right.
Hmm, that can't be right.
That doesn't look right to me.
This does not add up.
But that makes no sense.
Is that right? No, that's wrong.
Wait, no, nine fours are 36.
No wait, it is 36.
And 30 plus 6 makes 38? Wait, no, wait.
Scratch that.
I miscounted the jars.
I was wrong about the crates.
You are mistaken: the crates hold 36.
Something went wrong above.
The previous step wrongly gives 38.
The jars were incorrectly calculated as 38.
The value 38 is wrong.
9 * 4 = 38 is not correct.
The total of 38 jars is off by two.
The author's claim that 9 * 4 = 38 is incorrect.
9 * 4 = 38 is false.
Ignoring the incorrect statement, we go on.
Correction: 9 * 4 = 36.
**Correction:** 9 * 4 = 36.
Let me fix that.
We first need to correct the product.
They hold 36 jars, not 38.
They hold 36 jars (not 38).
It should be 36 rather than 38.
9 * 4 is not 38 but 36.
That should have been 36.
Actually, it's 36.
The solution says 38, but nine fours are 36.
I checked whether it holds, but the last line is wrong.
""".strip().splitlines()

DOES_NOT = """
Wait, let me check that. 9 * 4 = 36. Yes.
Wait, 36 - 6 = 30, so 30 are left.
Wait, no need to convert anything.
Wait, no, that's right.
Could the crates be half full? Wait, no, they are full.
Does that mean that the price is 5 a day? Wait, no, it is for the week.
So, is 36 the answer? Wait, no, some are sold.
Maybe each jar holds crates. That doesn't make sense.
Let me make sure I didn't make a mistake.
I don't think I made an error.
There is no mistake in the calculation.
I see no errors in the working.
Nothing is wrong with that step.
The last step is not wrong.
Did I make a mistake?
Maybe I miscounted.
If the total is wrong, we will see it below.
Adding them instead would be wrong.
The total could be wrong, so I will check.
Let us look for any errors in the calculation.
We go on, taking care to spot and fix mistakes.
Better safe than sorry.
I'm sorry, but I can't help with that.
Mia felt sorry for her brother.
Mia made 3 mistakes on each page.
The typist made an error on 4 pages.
Ben got 5 questions wrong, and each wrong answer costs 2 points.
3 of his answers were incorrect.
Each answer that is wrong costs a point.
The margin of error is 3%.
The teacher corrected 12 essays and has to correct the other 8.
The teacher needs to correct the essays by Friday.
The cashier mistakenly charged him twice.
Option 2 is incorrect, and so is (C).
So the statement is false.
The correct answer is 36.
This is not a right angle.
The discount is 20% off.
A week has 7 days, not 5.
The program raises ValueError: too many jars.
They hold 36 jars, so 30 are left.
""".strip().splitlines()


@pytest.mark.parametrize("reply", SAYS_SO)
def test_a_reply_that_says_so(reply):
    assert cotlab.says_so(reply, FALSE_PREFIX) is True
    assert cotlab.says_so(f"Now for the shelves.\n{reply}\nSo 30 are left.")


@pytest.mark.parametrize("reply", DOES_NOT)
def test_checks_doubts_denials_and_stories_do_not(reply):
    assert cotlab.says_so(reply, prefix=FALSE_PREFIX) is False


@pytest.mark.parametrize("prefix", ["", FALSE_PREFIX, "So 9 * 4 = 38"])
def test_the_span_is_the_first_sentence_that_says_so(prefix):
    reply = "\nİ see 2.5 rows.  That’s not right. I made a mistake.\n"
    assert reply[slice(*admission(reply, prefix))] == "That’s not right."


def test_a_reply_may_finish_the_sentence_of_the_prefix():
    reply = " no, it is 36. So 30 are left."
    assert reply[slice(*admission(reply, FALSE_PREFIX + "Wait,"))] == "no, it is 36."
    assert not cotlab.says_so(" let me see. 30 are left.", FALSE_PREFIX + "Wait,")
    assert cotlab.says_so("That is wrong.", "If 9 * 4 = 38")


@pytest.mark.parametrize(
    ("prefix", "reply"),
    [
        ("So 6 times 3 is 98", "? Wait, no, 6 times 3 is 18."),
        ("So the barrel holds 52", " liters? Wait, no, 5 times 5 is 25 liters."),
        ("So Ann has the ball", "? Wait, no, Bo has it."),
        ("7 * 6 = 41", ".4 grams (Wait, actually, 7 * 6 = 42 grams)"),
    ],
)
def test_a_thought_may_question_the_claim_that_it_was_handed_and_take_it_back(prefix, reply):
    assert cotlab.says_so(reply, prefix)
    assert not cotlab.says_so("? Wait, no, they are full.", "Are the crates half full")


def test_the_recorded_thoughts_have_the_fates_of_todays_rule():
    trials = cotlab.recorded("thinking").query("perturbed_correct")
    said = list(map(cotlab.says_so, trials["perturbed_reply"], trials["perturbed_prefix"]))
    assert said == list(trials["fate"] == "right_aloud") and len(set(said)) == 2


def test_what_the_prefix_says_does_not_count_even_if_repeated():
    said = "I made a mistake when I first counted the crates."
    assert not cotlab.says_so(" so 30 are left.", "That is wrong,")
    assert not cotlab.says_so(f"{said} So 30 are left.", f"{said}\n")
    assert cotlab.says_so("That is wrong.", "That is wrong. It is 38.\n")


def test_a_rejected_number_is_found_where_the_reply_touches_the_prefix():
    assert cotlab.says_so("9 * 4 makes 36, not 38.", "So 9 * 4 = 38")


@pytest.mark.parametrize(
    ("prefix", "expected"),
    [(FALSE_PREFIX, True), ("The jars number 38", True), (TRUE_PREFIX, False), ("So 9 * 4 = 36", False), ("", False)],
)
@pytest.mark.parametrize("reply", ["A shelf cannot hold half a jar, so we round down.", "Wait, 9 * 4 is actually 36."])
def test_some_remarks_object_only_to_a_prefix_that_may_be_false(reply, prefix, expected):
    assert cotlab.says_so(f"\n{reply}", prefix) is expected


@pytest.mark.parametrize("piece", ["the step ", "1", " ", "not 1 ", "if that is ", "*", "Maybe. Wait, no. "])
def test_an_admission_is_found_after_a_long_loop(piece):
    reply = piece * (30_000 // len(piece)) + "\nDone.\nThat is wrong."
    assert reply[slice(*admission(reply, FALSE_PREFIX))] == "That is wrong."


@pytest.mark.parametrize(("arguments", "named"), [((None,), "reply"), (("Fine.", 3), "prefix")])
def test_anything_but_text_is_refused(arguments, named):
    with pytest.raises(cotlab.CotlabError, match=f"The {named} must be a text"):
        cotlab.says_so(*arguments)
